"""What a session's log says about each thread: who spoke, who is unanswered, and what is unfinished."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from hansard._model import events
from hansard._model.damage import Damage
from hansard._model.errors import HansardError
from hansard._model.forks import watch_forks
from hansard._model.ids import UNKNOWN
from hansard._recorder.session import Session
from hansard.kit._causes import OLDER_MESSAGES
from hansard.kit._index import Cursor, ThreadIndex
from hansard.kit._recent import Recent

MAX_HISTORIES = 256
REOPENED = "reopened"
"""The status of an empty turn that records that its messages are unanswered again."""


@dataclass(frozen=True, slots=True)
class StoredMessage:
    """A stored message identifies a message in the log. `words` is the hash of its text, unless erased."""

    id: str
    user_id: str
    key: str | None = None
    words: int | None = None
    from_history: bool = False


@dataclass(slots=True)
class StoredCall:
    """A stored call holds a request in the log, with its last result and its last edit."""

    request: events.AgentAction
    status: str | None = None
    meta: Mapping[str, Any] | None = None
    edit: tuple[str, Mapping[str, Any]] | None = None


@dataclass(slots=True)
class StoredTurn:
    """A stored turn holds a turn that has not ended `ok`. `status` is None if it has not ended at all.

    `began` and `at` are the times of its first and last events, and `first` and `last` their places in the thread.
    """

    began: float
    at: float
    first: int
    last: int
    status: str | None = None
    meta: Mapping[str, Any] | None = None
    position: str | None = None
    causes: dict[str, None] = field(default_factory=dict)
    calls: list[StoredCall] = field(default_factory=list)
    replies: tuple[int, ...] = ()


class ThreadHistory:
    """A history takes one thread's corrected events in order, and keeps what the next run needs to know of them."""

    def __init__(self) -> None:
        self.messages: dict[str, StoredMessage] = {}
        self.answered: set[str] = set()
        self.unanswered: dict[str, None] = {}
        """What turns have cited since it was last answered, oldest first."""
        self.unfinished: dict[str, StoredTurn] = {}
        """The turns that did not end `ok`, and that no `ok` turn began after."""
        self.pauses: dict[str, list[StoredTurn]] = {}
        """The turns that were paused at each position, with the calls that waited, whatever has happened since."""
        self.replies: list[tuple[int, ...]] = []
        """The hashes of the replies of each turn that has ended with any."""
        self.last_meta: tuple[Mapping[str, Any] | None, int] = (None, 0)
        """The `meta` of the last turn to end with any, and its place."""
        self.position: str | None = None
        """Where the last turn to give a position left the thread."""
        self.places: dict[str, int] = {}
        """Where each of the thread's events falls among them, by its id."""
        self.damaged_at: int | None = None
        """The place of an unreadable line that no `ok` turn began after."""
        self.needed_since = 0.0
        """When the last stretch of events began that left nothing unanswered or unfinished."""
        self.is_whole = True
        """Whether it began with the thread's first event, and not at an earlier history's `needed_since`."""
        self._busy_since: float | None = None
        self._by_key_or_words: dict[str | int | None, list[StoredMessage]] = {}
        self._uncited: dict[str, None] = {}
        self._calls: dict[str, StoredCall] = {}
        self._paused_calls: dict[str, StoredCall] = {}
        self._older_messages = hash(f"[{OLDER_MESSAGES}]")

    def add(self, event: events.Event) -> None:
        """Take in an event. Steps of turns that are not this thread's are passed over."""
        place = len(self.places)
        match event:
            case _ if event.id in self.places:  # a segment may have been saved under a second name
                return
            case events.Message():
                self._add_message(event)
            case events.TurnStart():
                started = self.unfinished[event.turn_id] = StoredTurn(event.at, event.at, place, place)
                context = event.context_message_ids
                if event.answered_elsewhere:
                    self._answer_elsewhere(event)
                self._cite(started, [event.turn_id] if context is None else context)  # a turn reads as a missing cause
            case events.AgentAction() | events.AgentOutput() | events.TurnEnd() if event.turn_id in self.unfinished:
                turn = self.unfinished[event.turn_id]
                turn.last, turn.at = place, event.at
                if isinstance(event, events.TurnEnd):
                    self._end(turn, event)
                else:
                    self._add_step(turn, event)
            case events.AgentActionResult() if call := self._call(event.action_id):
                call.status, call.meta = event.status, event.meta
            case events.Review() if call := self._call(event.action_id):
                call.edit = call.edit if event.args is None else (event.user_id, event.args)
            case _:
                return
        self.places[event.id] = place
        self._busy_since = self._busy_since or event.at
        at_rest = not (self.unanswered or self.unfinished) and self.damaged_at is None
        if at_rest and isinstance(event, events.TurnEnd):
            self.needed_since, self._busy_since = self._busy_since, None

    def add_damage(self, damage: Damage) -> None:
        """Take in a line that could not be read, which may have been this thread's."""
        self.damaged_at = len(self.places)

    def find(self, key: str | None, user: str | None, words: int | None) -> StoredMessage | None:
        """Return the newest message that matches whatever is given."""
        for message in reversed(self._by_key_or_words.get(key or words, ())):
            if user in (None, message.user_id) and (words in (None, message.words) or message.words is None):
                return message
        return None

    def count(self, user: str, words: int) -> int:
        """Return how many of a user's messages have these words."""
        return sum(message.user_id == user for message in self._by_key_or_words.get(words, ()))

    def _call(self, id: str) -> StoredCall | None:
        return self._calls.get(id) or self._paused_calls.get(id)

    def _add_message(self, event: events.Message) -> None:
        words = None if event.erased else hash(event.text)
        from_history = events.is_from_history(event)
        message = StoredMessage(event.id, event.user_id, event.external_id, words, from_history)
        self.messages[event.id] = message
        for name in (message.key, message.words):
            if name is not None:
                self._by_key_or_words.setdefault(name, []).append(message)
        if event.position is not None:  # the thread has run elsewhere, where its calls may have ended
            for turn in self.unfinished.values():
                turn.calls = []
            self._calls.clear()
        if from_history:  # it came with its answer
            self.answered.add(event.id)
        else:
            self._uncited[event.id] = None

    def _add_step(self, turn: StoredTurn, event: events.AgentAction | events.AgentOutput) -> None:
        if event.basis != "delegation":  # someone may have cut in
            self._cite(turn, event.caused_by or event.context_message_ids or ())
        if isinstance(event, events.AgentAction):
            turn.calls.append(self._calls.setdefault(event.id, StoredCall(event)))
        else:
            turn.replies += (hash(event.text),)

    def _cite(self, turn: StoredTurn, causes: Iterable[str]) -> None:
        for id in causes:
            turn.causes[id] = None
            self._uncited.pop(id, None)
            self._reopen(id)

    def _reopen(self, id: str) -> None:
        if id in self.messages or id not in self.places:  # the thread's own calls are nobody's words
            self.unanswered[id] = None
            self.answered.discard(id)

    def _end(self, turn: StoredTurn, event: events.TurnEnd) -> None:
        turn.status, turn.meta = event.status, event.meta
        if turn.replies:
            self.replies.append(turn.replies)
        if event.meta:
            self.last_meta = (event.meta, turn.last)
        turn.position, self.position = event.position, event.position or self.position
        if event.status == "paused" and event.position is not None:
            waiting = list(filter(None, map(self._call, event.open_calls)))
            self._paused_calls.update((call.request.id, call) for call in waiting)
            self.pauses.setdefault(event.position, []).append(replace(turn, calls=waiting))
        if event.status == "ok":
            self._answer(turn)
            for id in [id for id, other in self.unfinished.items() if other is turn or other.last < turn.first]:
                self._drop(id)
            return
        for id in [*turn.causes, *self._heard_during(turn)]:
            self._reopen(id)
        if event.status == REOPENED:
            self._drop(event.turn_id)

    def _heard_during(self, turn: StoredTurn) -> Iterator[str]:
        """Someone who cut in just before a run broke off is cited by none of its steps."""
        for id in reversed(self._uncited):
            if self.places[id] < turn.first:
                return
            yield id

    def _answer(self, turn: StoredTurn) -> None:
        if self.damaged_at is not None and self.damaged_at <= turn.first:
            self.damaged_at = None
        answered = list(turn.causes)
        cited = filter(None, map(self.messages.get, answered))
        if any(message.user_id == UNKNOWN and message.words == self._older_messages for message in cited):
            answered += [id for id in self.unanswered if self.places.get(id, 0) < turn.first]
        for id in answered:
            self.unanswered.pop(id, None)
        self.answered.update(answered)

    def _answer_elsewhere(self, start: events.TurnStart) -> None:
        for id in start.answered_elsewhere:
            self.unanswered.pop(id, None)
        self.answered.update(start.answered_elsewhere)
        for id in self.unfinished.keys() - {start.turn_id}:
            self._drop(id)

    def _drop(self, turn_id: str) -> None:
        for call in self.unfinished.pop(turn_id).calls:
            self._calls.pop(call.request.id, None)


@dataclass
class Version:
    """A version counts what may have changed a thread. `changes` is 0 while the log does not name it."""

    changes: int = 0
    corrections: int = 0
    forks: int = 0


@dataclass
class _Loaded:
    history: ThreadHistory
    cursor: Cursor
    corrections_applied: int


class Histories:
    """The histories of one session's threads are read from its log on demand, and shared by all of its kits."""

    def __init__(self, session: Session) -> None:
        self._folder, self._events = session.dir, session._event_writer
        self._forks = 0
        self._others: Cursor | None = None
        self._start_afresh()
        watch_forks(self)
        with suppress(OSError, HansardError):  # the first use meets the same error, and reports it
            self._search(include_own=True)

    @property
    def last_gap(self) -> float:
        """The time at which events were last reported lost."""
        return self._index.last_gap

    def version(self, bucket: int) -> Version:
        """Return a value that changes whenever a thread in `bucket` does.

        This parses nothing, and searches only what other writers have added.
        """
        with self._lock:
            self._search(include_own=self._own_corrections != self._events.corrections)
            return Version(self._index.changes_to(bucket), len(self._index.corrections), self._forks)

    def count_change(self, bucket: int) -> None:
        """Note that this process has changed a thread in `bucket`."""
        with self._lock:
            self._index.changes.add(bucket)

    @contextmanager
    def read(self, thread: str | None, *, whole: bool = False) -> Iterator[ThreadHistory]:
        """Give a thread's history, up to date and locked. Unless `whole`, it may lack what was answered long ago."""
        with self._lock:
            self._search(include_own=True)
            loaded = self._loaded.pop(thread)  # if reading fails halfway, it starts again next time
            if loaded is None or self._was_corrected(loaded) or (whole and not loaded.history.is_whole):
                loaded = self._load(thread, whole=whole)
            else:
                self._read_on(loaded)
            if not loaded.history.is_whole and self._reaches_back(loaded):
                loaded = self._load(thread, whole=True)
            yield self._loaded.put(thread, loaded).history

    def written_by_others(self) -> Iterator[events.Event]:
        """Yield what other writers have added to the session since this was last called."""
        with self._lock:
            self._search(include_own=self._own_corrections != self._events.corrections)
            self._others = self._others or self._index.cursor(None, whole=True)
            segment = self._events.writer.last_segment
            yield from self._index.read_others(self._others, segment.path if segment else None)

    def after_fork(self) -> None:
        self._forks += 1
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        self._index = ThreadIndex(self._folder)
        self._loaded: Recent[str | None, _Loaded] = Recent(MAX_HISTORIES)
        self._own_corrections: int | None = None
        self._others = None

    def _search(self, *, include_own: bool) -> None:
        # What the host wrote before the first search was counted by no kit.
        segment = self._events.writer.last_segment
        own = segment.path if segment and self._own_corrections is not None else None
        corrections = self._events.corrections
        self._index.search(own, include_own=include_own)
        self._own_corrections = corrections

    def _load(self, thread: str | None, *, whole: bool) -> _Loaded:
        loaded = _Loaded(ThreadHistory(), self._index.cursor(thread and self._events.label(thread), whole=whole), 0)
        loaded.history.is_whole = not loaded.cursor.since
        self._read_on(loaded)
        if loaded.history.is_whole or not self._reaches_back(loaded):
            self._index.note_rest(loaded.cursor, loaded.history.needed_since)
        return loaded

    def _read_on(self, loaded: _Loaded) -> None:
        loaded.corrections_applied = len(self._index.corrections)
        for event in self._index.read(loaded.cursor, loaded.history.add_damage):
            loaded.history.add(event)

    def _reaches_back(self, loaded: _Loaded) -> bool:
        """Return whether a cause or a correction may refer to the part of a thread that was passed over."""
        targets = (each.target_id for each in self._index.corrections if each.at >= loaded.cursor.since)
        return any(id not in loaded.history.places for id in (*loaded.history.unanswered, *targets))

    def _was_corrected(self, loaded: _Loaded) -> bool:
        new = self._index.corrections[loaded.corrections_applied :]
        return any(each.target_id in loaded.history.places or each.field == "thread" for each in new)


_histories: WeakKeyDictionary[Session, Histories] = WeakKeyDictionary()


def histories_of(session: Session) -> Histories:
    """Return the histories of a session. The first call searches its log."""
    return _histories.get(session) or _histories.setdefault(session, Histories(session))
