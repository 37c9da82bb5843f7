"""A session made ready to be replayed, whole or for one person."""

from collections.abc import Iterator
from functools import partial

from hansard._attribution.verdict import Attribution, CorrectionNote
from hansard._model import events as ev
from hansard._model.events import Event
from hansard._queries.counts import SessionCounts
from hansard._queries.lookup import short_length
from hansard._queries.scan import Unreadable, scan
from hansard._queries.view import View, load
from hansard._store.chain import Key
from hansard._store.layout import PathLike, is_session

TRACED_BYTES = 2**20
"""Tracing values to their sources holds all of a session's text, so a replay does it only up to this size."""


class Replay:
    """A session to be replayed. Making one reads the session once, and `entries` reads it again."""

    def __init__(self, view: View, *, user: str | None = None) -> None:
        self.view, self.user = view, user
        ids: list[str] = []
        self.counts = SessionCounts(_noting_ids(view.stream(), ids))
        self.id_chars = short_length(ids)
        self.traced = view._log.expected_bytes <= TRACED_BYTES

    def entries(self) -> Iterator[tuple[Event, Attribution | None]]:
        """Each event with its verdict. For one person, only the events that concern them."""
        if self.user is None:
            return self.view.walk()
        wanted = UserFilter(self.user)
        for event, verdict in self.view.walk():  # a turn's start comes before what shows that it concerns them
            wanted.admits(event, verdict)
        return (entry for entry in self.view.walk() if wanted.admits(*entry))


class UserFilter:
    """Picks out what one person said, reviewed, corrected or may have caused. Show it the events in order."""

    def __init__(self, user: str) -> None:
        self._user, self._spelled = user, CorrectionNote.spell("user_id", user)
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
        if any(note.field == "user_id" and note.previous == self._spelled for note in verdict.corrections):
            return True
        if self._user in verdict.people or any(review.user_id == self._user for review in verdict.reviews):
            return True
        return (lead := verdict.lead) is not None and lead.user_id == self._user

    def _is_related(self, event: Event) -> bool:
        fields = vars(event)
        if fields.get("user_id") == self._user or isinstance(event, ev.Gap):  # what was lost may have been theirs
            return True
        if isinstance(event, ev.AgentActionResult | ev.Review):
            return event.action_id in self._ids
        if isinstance(event, ev.TurnStart | ev.TurnEnd):
            return event.turn_id in self._ids
        return isinstance(event, ev.Correction) and (
            event.target_id in self._ids or (event.field == "user_id" and event.value == self._user)
        )

    def _was_theirs(self, event: Event) -> bool:
        return any(change["field"] == "user_id" and change["from"] == self._user for change in event.corrections)


def replays(path: PathLike, *, user: str | None, raw: bool, key: Key) -> Iterator[Replay | Unreadable]:
    """The sessions at `path`, one at a time. A lone session that cannot be read raises."""
    if is_session(path):
        return iter([Replay(load(path, raw=raw, key=key), user=user)])
    outcomes = scan(path, partial(Replay, user=user), raw=raw, key=key)
    return (outcome if isinstance(outcome, Unreadable) else outcome.value for outcome in outcomes)


def _noting_ids(events: Iterator[Event], ids: list[str]) -> Iterator[Event]:
    for event in events:
        ids.append(event.id)
        yield event
