"""The verdict on one action or output, and how it reads. Nothing parses these sentences."""

import json
from collections.abc import Callable
from dataclasses import InitVar, dataclass, field, fields
from enum import StrEnum, auto
from typing import Any, NamedTuple, Protocol

from hansard._attribution.tracing.records import EarlierRequest, Lead, Source
from hansard._model.events import HINTS, Event
from hansard._model.ids import RECORDER, UNKNOWN
from hansard._model.phrases import brief, quoted, series


class Method(StrEnum):
    """The rule that matched."""

    EXPLICIT = auto()
    RECORDED_NO_CAUSE = auto()
    TURN_CONTEXT = auto()
    RECORDED_EMPTY_CONTEXT = auto()
    CASCADE = auto()
    TEMPORAL = auto()
    CONTESTED = auto()
    UNATTRIBUTED = auto()


class Relation(StrEnum):
    """What a verdict says of its people: all of them, at least one, or exactly one."""

    JOINT = auto()
    SOME_OF = auto()
    ONE_OF = auto()


class Marker(StrEnum):
    """A circumstance of an event that a reviewer should know, whichever rule matched."""

    ALTERED = auto()
    SELF_APPROVED = auto()
    UNAPPROVED_ARGS = auto()
    RAN_UNAPPROVED = auto()
    CROSS_SEGMENT = auto()
    ARRIVED_MID_TURN = auto()
    POSSIBLE_CONFLICT = auto()
    AFTER_FAILED_ACTION = auto()
    INHERITED_CONTESTED = auto()
    UNRESOLVED_REFERENCE = auto()
    VIA_CORRECTION = auto()
    DELEGATED = auto()
    EARLIER_REQUEST = auto()
    SHARED_HISTORY = auto()
    EVENTS_LOST = auto()
    CLOCK_STEPPED = auto()
    MISSING_TURN = auto()
    DUPLICATE_ID = auto()


HOW = {
    Method.EXPLICIT: "recorded cause",
    Method.RECORDED_NO_CAUSE: "recorded cause",
    Method.TURN_CONTEXT: "recorded context",
    Method.RECORDED_EMPTY_CONTEXT: "recorded context",
    Method.CASCADE: "guessed from the failed attempt",
    Method.TEMPORAL: "guessed from timing",
    Method.CONTESTED: "guessed from timing",
    Method.UNATTRIBUTED: "nothing recorded",
}
_CAUTIONS = {
    Marker.SELF_APPROVED: "self-approved: everyone who approved it is also among those who may have asked for it",
    Marker.UNAPPROVED_ARGS: "what ran is not what was approved",
    Marker.RAN_UNAPPROVED: "it ran after a denial, or before its approval",
    Marker.UNRESOLVED_REFERENCE: "a cause that it cites is not in the log, and may be anyone's",
    Marker.EVENTS_LOST: "events were lost near here, and one may have been a message",
    Marker.CLOCK_STEPPED: "a clock stepped back near here, so the order of messages is not known",
    Marker.MISSING_TURN: "the start of its turn is not in the log",
    Marker.DUPLICATE_ID: "two events have this id, so neither can be attributed",
}
ORDINARY_MARKERS = {
    Marker.CROSS_SEGMENT: "a cause was recorded by another writer, whose clock may differ",
    Marker.ARRIVED_MID_TURN: "a message arrived after the turn began and before this event",
    Marker.AFTER_FAILED_ACTION: "this came straight after an action failed",
    Marker.INHERITED_CONTESTED: "it takes its causes from an action whose own are contested",
    Marker.DELEGATED: "an earlier action handed this work on",
    Marker.SHARED_HISTORY: "other people spoke earlier in the thread",
}
"""What the markers that ordinary traffic sets mean. A report flags every other marker on the event's row."""
MARKER_MEANINGS = {
    Marker.ALTERED: "it rests on a part of the log that is not as it was written",
    Marker.EARLIER_REQUEST: "the newest message does not stand by itself: it sets off what someone else had asked for",
    Marker.POSSIBLE_CONFLICT: "someone else spoke while an earlier instruction was in flight",
    Marker.VIA_CORRECTION: "this event, or one that the verdict rests on, was corrected",
    **ORDINARY_MARKERS,
    **_CAUTIONS,
}
_FIELDS_WITHOUT_CONTENT = {
    *HINTS,
    "user_id",
    "action_id",
    "turn_id",
    "thread",
    "name",
    "kind",
    "status",
    "decision",
    "basis",
}
_NOBODY = {
    Method.RECORDED_NO_CAUSE: "The agent recorded that no message caused this.",
    Method.RECORDED_EMPTY_CONTEXT: "The agent recorded that it was acting on no message.",
    Method.UNATTRIBUTED: "No cause was recorded, and no message was waiting when the turn began.",
}


class Candidate(NamedTuple):
    """A person who may have caused an event, and their message: `sid/id` if it is in another session.

    For someone who edited the action, `message_id` is their review.
    """

    user_id: str
    message_id: str


class ReviewNote(NamedTuple):
    """A person's decision on an action."""

    user_id: str
    decision: str
    review_id: str


@dataclass(frozen=True)
class CorrectionNote:
    """A change that someone made to an event that a verdict rests on."""

    event_id: str
    """The corrected event: `sid/id` if it is in another session."""
    event_type: str
    field: str
    previous: str | None
    """The value before, as JSON. A verdict holds no content, so this is None for a field such as `text` or `args`."""
    value: str | None
    user_id: str

    @classmethod
    def all_of(cls, event: Event, sid: str | None = None) -> tuple["CorrectionNote", ...]:
        """Return a note for each correction that was applied to an event. Given `sid`, it is named `sid/id`."""
        notes, name = [], f"{sid}/{event.id}" if sid else event.id
        for change in event.corrections:
            if change["applied"]:
                previous, value = (cls.spell(change["field"], change[side]) for side in ("from", "to"))
                notes.append(cls(name, event.type, change["field"], previous, value, change["by_user"]))
        return tuple(notes)

    @staticmethod
    def spell(field: str, value: object) -> str | None:
        """A field's value as `previous` and `value` hold it."""
        return brief(json.dumps(value, ensure_ascii=False)) if field in _FIELDS_WITHOUT_CONTENT else None

    def __str__(self) -> str:
        subject = f"{self.event_type.removeprefix('agent.').replace('action_', '')} {quoted(self.event_id)}"
        change = "" if self.previous is None else f" from {self.previous} to {self.value}"
        return f"{quoted(self.user_id)} corrected {quoted(self.field)} of {subject}{change}"


class Traces(Protocol):
    """Answers for a verdict's `lead` and `sources`, which need the log's text."""

    def lead(self, id: str) -> Lead | None: ...

    def sources(self, id: str) -> list[Source]: ...


@dataclass(frozen=True)
class _Traced:
    """The lead and sources of a verdict that has been parted from its log."""

    found_lead: Lead | None = None
    found_sources: tuple[Source, ...] = ()

    def lead(self, id: str) -> Lead | None:
        return self.found_lead

    def sources(self, id: str) -> list[Source]:
        return list(self.found_sources)


@dataclass
class Attribution:
    """Who caused an event, and how that is known. It is derived on every read and never stored."""

    event_id: str
    method: Method
    confidence: float
    """Fixed by the method: it says how the verdict was reached, and is no probability."""
    relation: Relation | None
    """`joint` for one person too, and None for nobody."""
    people: tuple[str, ...]
    """The candidates' user ids, each once."""
    candidates: list[Candidate]
    missing: int
    """How many cited causes are not in the log. Each may be anyone's."""
    guessed: bool
    """Whether the verdict rests on timing and order, as opposed to a recorded hint."""
    markers: list[Marker]
    basis: str | None
    """How an adapter arrived at the event's `caused_by`."""
    retry_of: str | None
    """The failed action that a `cascade` verdict inherits from."""
    reviews: list[ReviewNote]
    corrections: tuple[CorrectionNote, ...]
    altered_at: tuple[str, ...]
    """The first few events that it rests on whose lines fail the chain or follow a missing one."""
    earlier_request: EarlierRequest | None
    """The earlier messages that it also answers, where the newest does not stand by itself."""
    interrupted_by: tuple[str, ...] = field(repr=False)
    """The people who spoke during the turn, while someone else's instruction was in flight."""
    earlier_speaker: str | None = field(repr=False)
    """The latest person outside the verdict to speak in the thread before the turn."""
    continues_turn: bool = field(repr=False)
    """Whether no message was waiting, so that a guess rests on the turn before."""
    cited: list[str] | None
    """The ids in the hint that applies: `caused_by`, or else the context. None if there is no hint."""
    traces: InitVar[Traces]
    """Its link to the log, which is no field, so that `asdict` gives plain values."""

    def __post_init__(self, traces: Traces) -> None:
        self._traces = traces

    @property
    def altered(self) -> bool:
        """Whether it rests on a part of the log that is not as it was written."""
        return bool(self.altered_at)

    @property
    def uncertain(self) -> bool:
        """Whether it is altered or guessed, leaves a choice of people, includes UNKNOWN or has a missing cause."""
        return bool(self.altered_at) or leaves_doubt(self.people, self.relation, self.missing, self.guessed)

    @property
    def sole_person(self) -> str | None:
        """The user id, where exactly one identified person is on record."""
        return self.people[0] if len(self.people) == 1 and not self.uncertain else None

    @property
    def lead(self) -> Lead | None:
        """The person whom the content points to. It is a hint, and never changes the verdict."""
        if self.altered_at:
            return None
        if self.earlier_request is None:
            return self._traces.lead(self.event_id)
        user, asked = self._requester(), self.earlier_request
        if user == UNKNOWN or self.missing or asked.unweighed:
            return None
        return Lead(user, f"{quoted(user)} had asked, in {asked.message_ids[0]}: {asked.quote}")

    @property
    def sources(self) -> list[Source]:
        """Where each distinctive argument value first appeared."""
        return self._traces.sources(self.event_id)

    def statement(self, name: Callable[[str], str] = quoted) -> str:
        """Who it was: "caused by a and b", "one or more of a, b" or "one of a or b". `name` spells a user id."""
        return state(self, name)

    @property
    def how(self) -> str:
        """How the verdict is known, in a few words."""
        if self.altered_at:
            return "from an altered record"
        if self.corrections and not self.guessed and self._correctors():
            return "from a correction"
        if Marker.DELEGATED in self.markers and self.method is not Method.CASCADE:
            return "delegated, from a guess" if self.guessed else "delegated, on record"
        return "with an earlier request" if self.earlier_request else HOW[self.method]

    @property
    def cautions(self) -> list[str]:
        """What a reader of the verdict should be warned of. Markers that ordinary traffic sets are left out."""
        found = [_CAUTIONS[marker] for marker in self.markers if marker in _CAUTIONS]
        if self.interrupted_by:
            others = series([quoted(user) for user in self.interrupted_by])
            found.insert(0, f"possible conflict: {others} spoke while this turn was running")
        if self.altered_at:
            found.insert(0, f"altered: {self._alteration()}")
        if self.corrections:
            found += map(str, self.corrections)
        return found

    @property
    def evidence(self) -> str:
        """What was observed, in sentences."""
        edits = {review.review_id: quoted(review.user_id) for review in self.reviews if review.decision == "edited"}
        people = [*{quoted(user): None for user, message in self.candidates if message not in edits}]
        sentences = [self._observation(series(people) if people else "")]
        if self.missing:
            sentences.append("A cause that was cited is not in the log, and may be anyone's.")
        if edits:
            sentences.append(f"The arguments were edited by {series([*dict.fromkeys(edits.values())])}.")
        if self.earlier_request and self.earlier_request.unweighed:
            sentences.append("Earlier words in the thread were erased or not logged, so they cannot be ruled out.")
        elif self.earlier_request and not self.altered_at:
            sentences.append(f"Earlier, {quoted(self._requester())} had said {self.earlier_request.quote}.")
        elif self.basis == "sole_new_voice" and self.earlier_speaker:
            sentences.append(f"Others spoke earlier in the thread, most recently {quoted(self.earlier_speaker)}.")
        return " ".join([*sentences, *(f"{note}." for note in self.corrections)])

    def to_json_dict(self) -> dict[str, Any]:
        """The verdict as plain values, without `lead` and `sources`."""
        return {
            "method": self.method.value,
            "confidence": self.confidence,
            "candidates": [{"user_id": user, "message_id": message} for user, message in self.candidates],
            "relation": self.relation and self.relation.value,
            "statement": self.statement(),
            "how": self.how,
            "uncertain": self.uncertain,
            "missing": self.missing,
            "basis": self.basis,
            "markers": [marker.value for marker in self.markers],
            "cautions": self.cautions,
            "evidence": self.evidence,
            "reviews": [review._asdict() for review in self.reviews],
            "corrections": [dict(vars(note)) for note in self.corrections],
        }

    def __hash__(self) -> int:
        return hash(self.event_id)

    def __reduce__(self) -> tuple[object, ...]:
        """A pickled or copied verdict takes its lead and sources along, and nothing else of its log."""
        values = tuple(getattr(self, each.name) for each in fields(self))
        return Attribution, (*values, _Traced(self.lead, tuple(self.sources)))

    def _requester(self) -> str:
        """Who wrote the first message of the earlier request."""
        first = self.earlier_request and self.earlier_request.message_ids[0]
        return next((user for user, message in self.candidates if message == first), UNKNOWN)

    def _alteration(self) -> str:
        return f"a line was changed or is missing at {series([quoted(id) for id in self.altered_at])}"

    def _correctors(self) -> list[str]:
        """The people who corrected a hint, or the name on a cause."""
        causes = {candidate.message_id for candidate in self.candidates}
        deciding = [
            note
            for note in self.corrections
            if note.field in HINTS or (note.field == "user_id" and note.event_id in causes)
        ]
        return [*{quoted(note.user_id): None for note in deciding if note.user_id != RECORDER}]

    def _observation(self, people: str) -> str:
        if self.altered_at:
            return f"The log is not as it was written, so it cannot say who caused this: {self._alteration()}."
        if Marker.DUPLICATE_ID in self.markers:
            return "Two events in the log have this id, so neither can be attributed."
        if self.method is Method.UNATTRIBUTED and Marker.MISSING_TURN in self.markers:
            return "No cause was recorded, and the start of the turn is not in the log."
        if self.cited is None:
            return self._guess(people)
        if correctors := self._correctors():
            origin = people or "no known person"
            return f"A correction by {series(correctors)} gave the causes, which go back to {origin}."
        return _NOBODY.get(self.method) or self._record(people)

    def _guess(self, people: str) -> str:
        if self.method is Method.UNATTRIBUTED:
            return _NOBODY[self.method]
        if self.method is Method.CASCADE:
            return "This came straight after a failed action, with no message between, and keeps that action's causes."
        if self.continues_turn:
            return f"Nothing new was waiting, and the turn came straight after one that followed {people}."
        only = "only " if self.method is Method.TEMPORAL else ""
        return f"No cause was recorded. When the turn began, {only}{people} had a message waiting."

    def _record(self, people: str) -> str:
        if Marker.DELEGATED in self.markers:
            origin = people or "no known person"
            return f"The agent recorded an earlier action as a cause, and the causes go back to {origin}."
        if not people:
            return "The agent recorded its causes."
        if self.earlier_request:
            return f"The newest message does not account for this by itself, and the agent had heard from {people}."
        if self.method is Method.TURN_CONTEXT:
            return f"The agent recorded that it was acting on messages from {people}."
        if self.basis == "sole_new_voice":
            return f"Only {people} had an unanswered message in front of the model."
        return f"The agent recorded that it did this for {people}."


class Stated(Protocol):
    """The fields that a statement is made of, which a verdict has and so does a hit of `find`."""

    @property
    def people(self) -> tuple[str, ...]: ...
    @property
    def relation(self) -> str | None: ...
    @property
    def missing(self) -> int: ...
    @property
    def guessed(self) -> bool: ...
    @property
    def altered(self) -> bool: ...


def state(verdict: Stated, name: Callable[[str], str] = quoted) -> str:
    """Who it was, in one of the phrases that never stand in for one another. `name` spells a user id."""
    names = [name(person) for person in verdict.people]
    if verdict.altered:
        return f"not known: the log was altered, and now names {series(names or ['nobody'])}"
    missing = "a message that is missing" if verdict.missing == 1 else "messages that are missing"
    if not names:
        return (
            f"caused by {missing}"
            if verdict.missing
            else "no cause found"
            if verdict.guessed
            else "caused by no person"
        )
    if verdict.relation == Relation.ONE_OF:
        phrase = f"one of {series(names, 'or')}"
    elif verdict.relation == Relation.SOME_OF:
        phrase = f"one or more of {', '.join(names)}"
    else:
        phrase = f"caused by {series(names)}"
    return f"{phrase}, and {missing}" if verdict.missing else phrase


def leaves_doubt(people: tuple[str, ...], relation: Relation | None, missing: int, guessed: bool) -> bool:
    """Whether a verdict with these fields leaves any doubt about who it was."""
    return guessed or missing > 0 or relation in (Relation.SOME_OF, Relation.ONE_OF) or UNKNOWN in people
