"""The live verdict: who is behind a call of a session that is being written."""

import threading
from collections import OrderedDict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from hansard._attribution.attributor import Attributor
from hansard._attribution.tracing.records import Lead, Source
from hansard._attribution.verdict import Attribution, Marker
from hansard._model import events as ev
from hansard._model.errors import CorruptLogError
from hansard._model.forks import watch_forks
from hansard._model.people import People
from hansard._queries.guarding import Request, RequestFacts
from hansard._queries.view import CitedSessions, View
from hansard._store.chain import Keys
from hansard._store.layout import StoredSession
from hansard._store.threads import OF_EVERY_THREAD, Thread, ThreadReader, cited_by, id_of, parent_of, remember

MAX_HELD_EVENTS = 60_000
"""How many events the threads in memory may hold between them. The least recently used thread goes first."""
MAX_THREAD_EVENTS = 300
MAX_THREAD_MESSAGES = 20_000
"""No earlier request is found further back than this."""
_MAX_PENDING = 64


class _LiveThread:
    """A live thread holds an attributor that is given one thread's events, and forgets the oldest of them."""

    def __init__(self, people: People) -> None:
        self.attributor, self.facts = Attributor(tuple, people=people), RequestFacts()
        self.pending: list[ev.Event] = []
        """The events that it has yet to take, so that a correction which follows at once costs nothing."""
        self.first_at, self.last_at, self.last_writer = inf, -inf, ""
        self._events: OrderedDict[str, None] = OrderedDict()
        self._messages: OrderedDict[str, None] = OrderedDict()
        self._taken: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._events) + len(self._messages)

    def __contains__(self, id: object) -> bool:
        return id in self._events or id in self._messages

    def take(self, event: ev.Event) -> None:
        if event.id in self._messages:  # an unthreaded message comes each time that it is cited
            return
        if not isinstance(event, OF_EVERY_THREAD):
            self.first_at = min(self.first_at, event.at)
        # The attributor takes a jump in `seq` for a removed line. Real ones are in `ThreadReader.unsure_until`.
        event.seq = self._taken[event.w] = self._taken.get(event.w, 0) + 1
        self.attributor.add(event)
        self.facts.add(event)
        for id in (parent_of(event), *cited_by(event)):  # a long turn or delegation keeps its start
            if id and id in self._events:
                self._events.move_to_end(id)
        facts = self.attributor.facts
        if isinstance(event, ev.Message):
            facts.messages.pop(remember(self._messages, event.id, None, MAX_THREAD_MESSAGES) or "", None)
        elif oldest := remember(self._events, id_of(event), None, MAX_THREAD_EVENTS):
            for held in (facts.steps, facts.turns, self.facts.events):
                held.pop(oldest, None)


@dataclass(frozen=True)
class _LateTraces:
    """The lead and the sources of a live verdict, which are found by reading the session when they are asked for."""

    session: StoredSession
    keys: Keys
    people: People

    def view(self) -> View:
        return View(self.session, CitedSessions(self.session.folder, self.keys, self.people))

    def lead(self, id: str) -> Lead | None:
        return self.view()._attributor.tracer.lead(id)

    def sources(self, id: str) -> list[Source]:
        return self.view()._attributor.tracer.sources(id)


class LiveRequests:
    """Live requests are made from a session's log by reading only what is new. Any thread may ask for one.

    Each thread has an attributor of its own. Where that cannot vouch for a verdict, the whole session is read.
    """

    _reader: ThreadReader | None

    def __init__(self, session: StoredSession, keys: Keys, people: People) -> None:
        self._whole = _LateTraces(session, keys, people)
        self.after_fork()
        watch_forks(self)

    def request(
        self, thread: Thread, action_id: str, args: Mapping[str, Any], people: People, unlogged: Iterable[str]
    ) -> Request:
        """Return the request for an action, whose `args` are given as the log would hold them.

        `unlogged` is who spoke in the thread in words that the log lacks.
        """
        with self._lock:
            try:
                reader = self.catch_up()
                live = self._up_to_date(thread, reader)
            except BaseException:
                self._reader = None  # it may have stopped halfway
                raise
            verdict = live.attributor.verdict(action_id)
            if verdict and _is_whole(verdict) and reader.unsure_until < live.first_at:
                verdict = live.facts.with_unlogged(replace(verdict, traces=self._whole), unlogged)
                if request := live.facts.request(verdict, args, people):
                    return request
        view, facts = self._whole.view(), RequestFacts()
        deque(map(facts.add, view.stream()), maxlen=0)
        verdict = view.verdict(action_id)
        if verdict and (request := facts.request(facts.with_unlogged(verdict, unlogged), args, people)):
            return request
        raise CorruptLogError(f"the action {action_id} is no longer in the log in {view.folder}")

    def catch_up(self) -> ThreadReader:
        """Read what has been written since the last call, or everything if the files were replaced."""
        with self._lock:
            reader, self._reader = self._reader, None
            if reader is not None and (news := reader.news()) is not None:
                for event, threads in news:
                    self._hand_out(event, threads, reader)
            else:
                reader = ThreadReader(self._whole.session, self._whole.keys)
                self._threads.clear()
                self._held = 0
                deque(reader.news() or (), maxlen=0)
            self._reader = reader
            return reader

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._reader = None
        self._threads: OrderedDict[Thread, _LiveThread] = OrderedDict()
        self._held = 0

    def _hand_out(self, event: ev.Event, threads: tuple[Thread, ...], reader: ThreadReader) -> None:
        if isinstance(event, ev.Correction):
            for name in [name for name, live in self._threads.items() if event.target_id in live]:
                self._drop(name)
            return
        if threads and not reader.has(threads[0]) and threads[0] not in self._threads:
            self._threads[threads[0]] = _LiveThread(self._whole.people)
        for name in threads or self._concerned_with(event):
            if (live := self._threads.get(name)) is None:
                continue
            if event.at < live.last_at and event.w != live.last_writer:  # a reading would put it earlier
                self._drop(name)
                continue
            live.last_at, live.last_writer = max(event.at, live.last_at), event.w
            live.pending.append(event if threads == (name,) and not isinstance(event, ev.Message) else _copy(event))
            self._held += 1
            if len(live.pending) > _MAX_PENDING:
                self._take_pending(live, reader)
        while self._held > MAX_HELD_EVENTS and len(self._threads) > 1:
            self._drop(next(iter(self._threads)))

    def _concerned_with(self, event: ev.Event) -> list[Thread]:
        parent = parent_of(event)
        return [
            name
            for name, live in self._threads.items()
            if parent is None or parent in live or parent in map(id_of, live.pending)
        ]

    def _up_to_date(self, thread: Thread, reader: ThreadReader) -> _LiveThread:
        if (live := self._threads.get(thread)) is None:
            live = self._threads[thread] = _LiveThread(self._whole.people)
            for event in reader.read(thread):
                live.take(event)
                live.last_at, live.last_writer = max(event.at, live.last_at), event.w
            self._held += len(live)
        self._threads.move_to_end(thread)
        self._take_pending(live, reader)
        return live

    def _take_pending(self, live: _LiveThread, reader: ThreadReader) -> None:
        self._held -= len(live) + len(live.pending)
        for event in live.pending:
            live.take(reader.corrected(event))
        live.pending.clear()
        self._held += len(live)

    def _drop(self, thread: Thread) -> None:
        live = self._threads.pop(thread)
        self._held -= len(live) + len(live.pending)


def _is_whole(verdict: Attribution) -> bool:
    """Whether a verdict needs nothing from another thread or session, and nothing that has been forgotten."""
    return not (verdict.missing or verdict.guessed or Marker.MISSING_TURN in verdict.markers)


def _copy(event: ev.Event) -> ev.Event:
    """Return a copy of an event that several threads take, since each numbers it anew."""
    copy = type(event)()
    copy.__dict__ = dict(vars(event))
    copy.at, copy.altered, copy.corrections, copy.log_damage = event.at, event.altered, (), ()
    return copy
