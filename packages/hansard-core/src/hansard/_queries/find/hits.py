"""What a search finds, and counts of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from enum import StrEnum, auto
from itertools import product
from operator import attrgetter
from pathlib import Path
from typing import Any

from hansard._attribution.tracing.records import Source
from hansard._attribution.verdict import Attribution, Marker, ReviewNote, state
from hansard._model.errors import UsageError
from hansard._model.people import People, PeopleSource, find_people


class Role(StrEnum):
    """How the person who was searched for is connected with an action."""

    CAUSE = auto()
    """It is on record that they caused it, alone or with others."""
    CANDIDATE = auto()
    """They are one of several who may have, or the verdict is a guess or is altered."""
    REVIEWER = auto()
    LEAD = auto()
    CORRECTED = auto()
    """They had another role as the log was first written, and a correction took it away."""


@dataclass(frozen=True)
class VerdictSummary:
    """A VerdictSummary holds what a hit shows of a verdict. The fields are those of `Attribution`."""

    people: tuple[str, ...]
    relation: str | None
    method: str
    confidence: float
    missing: int
    guessed: bool
    uncertain: bool
    markers: tuple[str, ...]
    cautions: tuple[str, ...]
    """What a reader should be warned of, in words."""
    reviews: tuple[ReviewNote, ...]

    @property
    def altered(self) -> bool:
        return Marker.ALTERED in self.markers

    @property
    def statement(self) -> str:
        return state(self)


_summarised = attrgetter(*(each.name for each in fields(VerdictSummary)))


def summary_values(verdict: Attribution) -> tuple[Any, ...]:
    """Return the values of a verdict's summary, in order."""
    values: tuple[Any, ...] = _summarised(verdict)
    return values


def summary_from(values: Sequence[Any]) -> VerdictSummary:
    """Return the summary with these values, which may have been through JSON."""
    people, *rest, markers, cautions, reviews = values
    typed: list[Any] = [tuple(people), *rest, tuple(markers), tuple(cautions), tuple(map(ReviewNote._make, reviews))]
    return VerdictSummary(*typed)


@dataclass(frozen=True)
class Hit(VerdictSummary):
    """An action that passed every filter."""

    folder: Path
    session: str
    thread: str | None
    id: str
    at: float
    """Seconds since the epoch."""
    name: str
    args: dict[str, Any]
    """The arguments that really ran."""
    status: str | None
    """The last result's, or None if there is no result."""
    roles: tuple[Role, ...]
    """Those of the people who were searched for, and empty if nobody was."""
    corrected: bool
    """Whether it passes a filter only by a value that a correction has since replaced."""
    names: dict[str, str]
    """What its people and reviewers are called, where that is known."""
    needs_key: bool
    """Whether its session is chained with a key that was not given, so that an edit would not be seen."""
    sources: tuple[Source, ...] | None
    """Where its arguments came from, or None if that was not asked for."""

    @property
    def ref(self) -> str:
        """What `why` takes, with the path that was searched."""
        return f"{self.session}/{self.id}"

    def to_json_dict(self) -> dict[str, Any]:
        record = dict(vars(self))
        ts = datetime.fromtimestamp(record.pop("at"), UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
        record |= {name: [*map(str, record[name])] for name in ("people", "markers", "cautions", "roles")}
        record["reviews"] = [review._asdict() for review in self.reviews]
        record["sources"] = self.sources and [source.to_json_dict() for source in self.sources]
        first = {"ref": self.ref, "session_dir": str(record.pop("folder")), "ts": ts, "statement": self.statement}
        return first | record


@dataclass
class Count:
    """How many hits have some values. By `user`, a hit counts once for each of its people."""

    values: tuple[str | None, ...]
    certain: int = 0
    uncertain: int = 0


_VALUES: dict[str, Callable[[Hit, People], Iterable[str | None]]] = {
    "user": lambda hit, people: {people.ids_of(user)[0] for user in hit.people},
    "reviewer": lambda hit, people: {people.ids_of(review.user_id)[0] for review in hit.reviews},
    "tool": lambda hit, _: [hit.name],
    "status": lambda hit, _: [hit.status],
    "thread": lambda hit, _: [hit.thread],
    "session": lambda hit, _: [hit.session],
    "marker": lambda hit, _: map(str, hit.markers),
    "day": lambda hit, _: [f"{datetime.fromtimestamp(hit.at, UTC):%Y-%m-%d}"],
}


def count_hits(found: Iterable[object], by: Sequence[str], *, people: PeopleSource = None) -> list[Count]:
    """Count the hits among what `find` yields, for each combination of the values named in `by`, the most first.

    A hit that has no such value, such as one that no person caused, counts under None.
    """
    if not by or not set(by) <= _VALUES.keys():
        raise UsageError(f"--count-by takes one or more of {', '.join(_VALUES)}, with commas between")
    known, counts = find_people(people), dict[tuple[str | None, ...], Count]()
    for hit in (each for each in found if isinstance(each, Hit)):
        for values in product(*([*_VALUES[name](hit, known)] or [None] for name in by)):
            count = counts.get(values) or counts.setdefault(values, Count(values))
            count.certain, count.uncertain = count.certain + (not hit.uncertain), count.uncertain + hit.uncertain
    return sorted(counts.values(), key=lambda count: (-count.certain - count.uncertain, str(count.values)))
