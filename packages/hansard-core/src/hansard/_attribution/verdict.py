"""The verdict on one action or output."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from hansard._attribution import wording
from hansard._attribution.facts import Step
from hansard._attribution.hints import is_uncertain
from hansard._attribution.judge import judge
from hansard._attribution.markers import markers_of
from hansard._attribution.terms import Candidate, Marker, Method, Relation, ReviewNote

if TYPE_CHECKING:
    from hansard._attribution.tracing import Lead, Source, Tracer


class Attribution:
    """Who caused an event, and how that is known. It is derived on every read and never stored."""

    __slots__ = ("_finding", "_step", "_tracer")

    def __init__(self, step: Step, tracer: Callable[[], Tracer]) -> None:
        self._step, self._finding, self._tracer = step, judge(step), tracer

    @property
    def event_id(self) -> str:
        return self._step.id

    @property
    def method(self) -> Method:
        return self._finding.method

    @property
    def confidence(self) -> float:
        """Fixed by the method: it says how the verdict was reached, and is no probability."""
        return self._finding.confidence

    @property
    def candidates(self) -> list[Candidate]:
        sid = self._step.ledger.sid
        return [Candidate(s.user, s.id if s.sid == sid else f"{s.sid}/{s.id}") for s in self._finding.causes]

    @property
    def people(self) -> tuple[str, ...]:
        """The candidates' user ids, each once."""
        return self._finding.people

    @property
    def relation(self) -> Relation | None:
        """`joint` for one person too, and None for nobody."""
        return self._finding.relation

    @property
    def missing(self) -> int:
        """How many cited causes are not in the log. Each may be anyone's."""
        return self._finding.missing

    @property
    def guessed(self) -> bool:
        """Whether the verdict rests on timing and order, as opposed to a recorded hint."""
        return self._finding.guessed

    @property
    def uncertain(self) -> bool:
        """Whether it is guessed, leaves a choice of people, includes UNKNOWN or cites something that is missing."""
        return is_uncertain(self._finding)

    @property
    def sole_person(self) -> str | None:
        """The user id, where exactly one identified person is on record."""
        people = self._finding.people
        return people[0] if len(people) == 1 and not self.uncertain else None

    @property
    def basis(self) -> str | None:
        """How an adapter arrived at the event's `caused_by`."""
        return self._step.basis

    @property
    def retry_of(self) -> str | None:
        """The failed action that a `cascade` verdict inherits from."""
        retry = self._step.retry
        return retry.attempt.id if retry and self.method is Method.CASCADE else None

    @property
    def cited(self) -> list[str] | None:
        """The ids in the hint that applies: `caused_by`, or else the context. None if there is no hint."""
        return self._step.cited

    @property
    def markers(self) -> list[Marker]:
        return markers_of(self._step, self._finding)

    @property
    def evidence(self) -> str:
        return wording.evidence(self._step, self._finding)

    @property
    def reviews(self) -> list[ReviewNote]:
        reviews = self._step.ledger.reviews.get(self._step.id)
        return [note for note, _ in reviews] if reviews else []

    @property
    def lead(self) -> Lead | None:
        """The person whom the content points to. A hint that never changes the verdict."""
        return self._tracer().lead(self._step.id)

    @property
    def sources(self) -> list[Source]:
        """Where each distinctive argument value first appeared."""
        return self._tracer().sources(self._step.id)

    def statement(self, name: Callable[[str], str] = wording.quoted) -> str:
        """Who it was: "caused by a and b", "one or more of a, b" or "one of a or b". `name` spells a user id."""
        return wording.statement(self._finding, name)

    def to_json_dict(self) -> dict[str, Any]:
        """The verdict as plain values, without `lead` and `sources`."""
        return {
            "method": self.method.value,
            "confidence": self.confidence,
            "candidates": [{"user_id": user, "message_id": message} for user, message in self.candidates],
            "relation": self.relation and self.relation.value,
            "statement": self.statement(),
            "uncertain": self.uncertain,
            "missing": self.missing,
            "basis": self.basis,
            "markers": [marker.value for marker in self.markers],
            "evidence": self.evidence,
            "reviews": [review._asdict() for review in self.reviews],
        }

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Attribution)
            and self.event_id == other.event_id
            and self.to_json_dict() == other.to_json_dict()
        )

    def __hash__(self) -> int:
        return hash(self.event_id)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a verdict holds on to its whole session, so it cannot be pickled or copied: use to_json_dict()"
        )

    def __repr__(self) -> str:
        return f"<Attribution {self.event_id}: {self.statement()}, {self.method}, {self.confidence}>"
