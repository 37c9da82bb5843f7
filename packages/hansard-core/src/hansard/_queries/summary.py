"""Who took part in one session or many, and how the verdicts were reached."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hansard._attribution.advice import advice, doubts
from hansard._attribution.verdict import Attribution
from hansard._model.damage import Damage
from hansard._model.people import PeopleSource
from hansard._queries.counts import SessionCounts, by_name
from hansard._queries.scan import Progress, Unreadable, damage_as_given, scan
from hansard._queries.view import View, load
from hansard._store.chain import Key
from hansard._store.layout import PathLike, is_session

if TYPE_CHECKING:
    from concurrent.futures import Executor


class Summary:
    """Counts for a session, or their totals for a root. `sid`, `writers` and `damage` are a session's only."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sid: str | None = None
        self.writers: list[str] = []
        self.damage: list[Damage] = []
        self.first, self.last = inf, -inf
        """The times of the earliest and latest event, in seconds since the epoch."""
        self.event_counts: Counter[str] = Counter()
        self.method_counts: Counter[str] = Counter()
        self.people: dict[str, Counter[str]] = {}
        """For each person, their `messages`, and the verdicts in which they are `certain` or only `possible`."""
        self.names: dict[str, str] = {}
        """What those people are called, where that is known."""
        self.doubts: Counter[str] = Counter()
        """How many verdicts leave each kind of doubt: `altered`, `guessed`, `several`, `unknown` and `missing`."""
        self.counts: Counter[str] = Counter()
        """`sessions`, `writers`, `uncertain`, `lost_events`, `unfinished_actions`, `unfinished_turns`,
        `damaged_sessions`, `unreadable_sessions` and `sessions_needing_a_key`."""
        self._confidence_percent = 0  # whole numbers add up to the same total in any order

    @property
    def verdicts(self) -> int:
        return self.method_counts.total()

    @property
    def guessed(self) -> int:
        """How many verdicts rest on timing and order. The rest are recorded."""
        return self.doubts["guessed"]

    @property
    def average_confidence(self) -> float:
        return self._confidence_percent / (100 * self.verdicts) if self.verdicts else 0.0

    @property
    def advice(self) -> list[str]:
        """What to wire up so that more verdicts are certain, the most useful first."""
        total = self.verdicts
        return [advice(doubt, count, total) for doubt, count in self.doubts.most_common()]

    @property
    def has_problems(self) -> bool:
        """Whether anything could not be read or fails the chain. A torn last line does not count."""
        return self.counts["damaged_sessions"] + self.counts["unreadable_sessions"] > 0

    def to_json_dict(self) -> dict[str, Any]:
        total, guessed, hints = self.verdicts, self.guessed, self.advice
        people = by_name(self.people)
        session = {
            "session_dir": str(self.path),
            "sid": self.sid,
            "view": "corrected",
            "writers": self.writers,
            "damage": [damage.to_json_dict() for damage in self.damage],
        }
        counts = ("uncertain", "lost_events", "unfinished_actions", "unfinished_turns")
        totals = ("sessions", "damaged_sessions", "unreadable_sessions")
        return {
            **({name: self.counts[name] for name in totals} if self.sid is None else session),
            "altered": self.doubts["altered"],
            "needs_key": self.counts["sessions_needing_a_key"] > 0,
            "participants": people,
            "event_counts": dict(self.event_counts),
            "total_events": self.event_counts.total(),
            "duration_seconds": round(max(self.last - self.first, 0.0), 6),
            "attributable_count": total,
            "method_counts": dict(self.method_counts),
            "average_confidence": self.average_confidence,
            "recorded": total - guessed,
            "guessed": guessed,
            "recorded_share": (total - guessed) / total if total else None,
            **{name: self.counts[name] for name in counts},
            "people": {user: {n: self.people[user][n] for n in ("messages", "certain", "possible")} for user in people},
            "names": self.names,
            "nudge": hints[0] if hints else None,
            "advice": hints,
        }

    def _add_session(self, other: Summary) -> None:
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.event_counts.update(other.event_counts)
        self.method_counts.update(other.method_counts)
        self.doubts.update(other.doubts)
        self.names |= other.names
        self.counts.update(other.counts)
        self._confidence_percent += other._confidence_percent
        for user, counts in other.people.items():
            self._person(user).update(counts)

    def _add_verdicts(self, like: Attribution, count: int) -> None:
        self.method_counts[like.method.value] += count
        self._confidence_percent += round(100 * like.confidence) * count
        self.counts["uncertain"] += like.uncertain * count
        for doubt in doubts(like):
            self.doubts[doubt] += count
        role = "possible" if like.uncertain else "certain"
        for user in like.people:
            self._person(user)[role] += count

    def _person(self, user: str) -> Counter[str]:
        if user not in self.people:
            self.people[user] = Counter()
        return self.people[user]


def summarize(
    path: PathLike,
    *,
    key: Key = None,
    people: PeopleSource = None,
    each: Callable[[Summary | Unreadable], object] | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Summary:
    """The summary of a session, or the totals of a root.

    For a root, `each` is called with every session's summary in turn, and none is kept. `executor` and `progress` are
    as for `scan`.
    """
    if is_session(path):
        return _of_session(load(path, key=key, people=people))
    totals = Summary(Path(path))
    for outcome in scan(path, _of_one_of_many, key=key, people=people, executor=executor, progress=progress):
        if isinstance(outcome, Unreadable):
            totals.counts["unreadable_sessions"] += 1
        else:
            outcome.value.path = outcome.folder  # a worker saw it as an absolute path
            outcome.value.damage = [damage_as_given(damage, path) for damage in outcome.value.damage]
            totals._add_session(outcome.value)
        if each:
            each(outcome if isinstance(outcome, Unreadable) else outcome.value)
    return totals


def _of_one_of_many(view: View) -> Summary:
    summary = _of_session(view)
    view._forget()
    return summary


def _of_session(view: View) -> Summary:
    counted, summary = SessionCounts(view, view.stream()), Summary(view.folder)
    summary.sid, summary.writers, summary.damage = view.sid, counted.writers, view.damage
    summary.first, summary.last = counted.first, counted.last
    summary.event_counts.update(counted.types)
    summary.people = {user: Counter(messages=count) for user, count in counted.messages.items()}
    summary.counts.update(
        sessions=1,
        writers=len(counted.writers),
        lost_events=counted.lost,
        unfinished_actions=len(counted.unfinished_actions),
        unfinished_turns=len(counted.unfinished_turns),
        damaged_sessions=int(any(damage.is_problem for damage in summary.damage)),
        sessions_needing_a_key=int(view.needs_key),
    )
    for verdict, count in view._attributor.tally():
        summary._add_verdicts(verdict, count)
    names = view.names
    summary.names = {user: names[user] for user in summary.people if user in names}
    return summary
