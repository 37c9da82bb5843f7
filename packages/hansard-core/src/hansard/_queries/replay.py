"""A session made ready to be replayed, whole or for some people or threads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from hansard._attribution.verdict import Attribution, CorrectionNote
from hansard._model import events as ev
from hansard._model.events import Event
from hansard._model.people import People
from hansard._model.phrases import quoted, series
from hansard._queries.counts import SessionCounts
from hansard._queries.find.filters import AnyOf, any_of
from hansard._queries.lookup import short_length
from hansard._queries.scan import Unreadable, scan
from hansard._queries.view import View, load
from hansard._store.chain import Key
from hansard._store.layout import PathLike, is_session

TRACED_BYTES = 2**20
"""Tracing values to their sources holds all of a session's text, so a replay does it only up to this size."""


@dataclass(frozen=True)
class Selection:
    """Which people and threads a replay is kept to. It is false if it keeps everything."""

    users: tuple[str, ...]
    """The people as they were asked for."""
    ids: tuple[str, ...]
    """All of those people's ids."""
    threads: tuple[str, ...]

    @classmethod
    def of(cls, user: AnyOf, thread: AnyOf, people: People) -> "Selection":
        users = any_of("user", user)
        return cls(users, tuple(id for each in users for id in people.ids_of(each)), any_of("thread", thread))

    def __bool__(self) -> bool:
        return bool(self.users or self.threads)

    def __str__(self) -> str:
        threads = [f"thread {quoted(thread)}" for thread in self.threads]
        return " in ".join(series(names, "or") for names in ([*map(quoted, self.users)], threads) if names)


class Replay:
    """A session to be replayed. Making one reads the session once, and `entries` reads it again."""

    def __init__(self, view: View, *, selection: Selection) -> None:
        self.view, self.selection = view, selection
        view._expect_leads()
        ids: list[str] = []
        self.counts = SessionCounts(view, _noting_ids(view.stream(), ids))
        self.id_chars = short_length(ids)
        self.traced = view._log.expected_bytes <= TRACED_BYTES

    def entries(self) -> Iterator[tuple[Event, Attribution | None]]:
        """Each event that is selected, with its verdict."""
        if not self.selection:
            return self.view.walk()
        wanted = EventFilter(self.selection)
        for event, verdict in self.view.walk():  # a turn's start comes before what shows that it concerns them
            wanted.admits(event, verdict)
        return (entry for entry in self.view.walk() if wanted.admits(*entry))


class EventFilter:
    """Picks out the events of a selection. Show it the events in order."""

    def __init__(self, selection: Selection) -> None:
        self._people = UserFilter(selection.ids) if selection.ids else None
        self._threads = selection.threads
        self._in_threads: set[str] = set()

    def admits(self, event: Event, verdict: Attribution | None) -> bool:
        return self._is_in_threads(event) and (self._people is None or self._people.admits(event, verdict))

    def admits_revised(self, verdict: Attribution) -> bool:
        """Whether a verdict that has changed was selected before, or is now."""
        in_threads = not self._threads or verdict.event_id in self._in_threads
        return in_threads and (self._people is None or self._people.admits_revised(verdict))

    def _is_in_threads(self, event: Event) -> bool:
        if not self._threads or isinstance(event, ev.Gap) or event.altered:  # these may have been in any thread
            return True
        if isinstance(event, ev.Message | ev.TurnStart):
            earlier = [change["from"] for change in event.corrections if change["field"] == "thread"]
            inside = any(thread in self._threads for thread in (event.thread, *earlier))
        else:
            about = [vars(event).get(name) for name in ("turn_id", "action_id", "target_id")]
            inside = any(isinstance(id, str) and id in self._in_threads for id in about)
        if inside:
            self._in_threads.update([event.id, event.turn_id] if isinstance(event, ev.TurnStart) else [event.id])
        return inside


class UserFilter:
    """Picks out what some people said, reviewed, corrected or may have caused. Show it the events in order."""

    def __init__(self, users: tuple[str, ...]) -> None:
        self._users, self._spelled = users, [CorrectionNote.spell("user_id", user) for user in users]
        self._ids: set[str] = set()

    def admits(self, event: Event, verdict: Attribution | None) -> bool:
        if not (self._involved_in(verdict) if verdict else self._is_related(event)) and not self._was_theirs(event):
            return False
        self._ids.add(event.id)
        if isinstance(event, ev.AgentAction | ev.AgentOutput):
            self._ids.add(event.turn_id)
        return True

    def admits_revised(self, verdict: Attribution) -> bool:
        """Whether a verdict that has changed concerned them before, or does now."""
        if self._involved_in(verdict):
            self._ids.add(verdict.event_id)
        return verdict.event_id in self._ids

    def _involved_in(self, verdict: Attribution) -> bool:
        """Whether they are a candidate, a reviewer or the lead, or were named until a correction."""
        if any(note.field == "user_id" and note.previous in self._spelled for note in verdict.corrections):
            return True
        if any(user in self._users for user in (*verdict.people, *(review.user_id for review in verdict.reviews))):
            return True
        return (lead := verdict.lead) is not None and lead.user_id in self._users

    def _is_related(self, event: Event) -> bool:
        fields = vars(event)
        if fields.get("user_id") in self._users or isinstance(event, ev.Gap):  # what was lost may have been theirs
            return True
        if isinstance(event, ev.AgentActionResult | ev.Review):
            return event.action_id in self._ids
        if isinstance(event, ev.TurnStart | ev.TurnEnd):
            return event.turn_id in self._ids
        return isinstance(event, ev.Correction) and (
            event.target_id in self._ids or (event.field == "user_id" and event.value in self._users)
        )

    def _was_theirs(self, event: Event) -> bool:
        return any(change["field"] == "user_id" and change["from"] in self._users for change in event.corrections)


def replays(
    path: PathLike, selection: Selection, *, raw: bool, key: Key, people: People
) -> Iterator[Replay | Unreadable]:
    """The sessions at `path`, one at a time. A lone session that cannot be read raises."""
    if is_session(path):
        return iter([Replay(load(path, raw=raw, key=key, people=people), selection=selection)])
    outcomes = scan(path, partial(Replay, selection=selection), raw=raw, key=key, people=people)
    return (outcome if isinstance(outcome, Unreadable) else outcome.value for outcome in outcomes)


def _noting_ids(events: Iterator[Event], ids: list[str]) -> Iterator[Event]:
    for event in events:
        ids.append(event.id)
        yield event
