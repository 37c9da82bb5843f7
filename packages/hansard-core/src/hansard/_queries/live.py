"""The live verdict: who is behind a call of a session that is being written."""

import threading
from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from math import inf

from hansard._attribution.attributor import Attributor
from hansard._attribution.facts import Step
from hansard._attribution.tracing.records import Lead, Source
from hansard._attribution.tracing.words import ResultTimes
from hansard._attribution.verdict import Attribution
from hansard._model import events as ev
from hansard._model.errors import CorruptLogError
from hansard._model.forks import watch_forks
from hansard._model.ids import RECORDER
from hansard._model.people import People
from hansard._queries.guarding import LoggedRequest, RequestFacts
from hansard._queries.view import CitedSessions, View
from hansard._store.chain import Keys
from hansard._store.layout import StoredSession
from hansard._store.segment import Segment
from hansard._store.threads import (
    OF_EVERY_THREAD,
    Sorted,
    Thread,
    ThreadEntry,
    ThreadReader,
    id_of,
    parent_of,
)

MAX_HELD_EVENTS = 60_000
"""How many events the threads in memory may hold between them. The least recently used thread goes first."""
MAX_THREAD_EVENTS = 300
"""A thread holds this many of its latest events besides messages, and up to twice as many before it forgets."""
MAX_THREAD_MESSAGES = 20_000
"""No earlier request is found further back than this."""
_MAX_PENDING = 64


class _LiveThread:
    """A live thread holds an attributor that is given one thread's events, and forgets the oldest of them."""

    def __init__(self, people: People, results: ResultTimes, *, partial: bool) -> None:
        self.attributor, self.facts = Attributor(tuple, people=people), RequestFacts()
        self.partial = partial
        """Whether it looks for no earlier request, and may have been given only the thread's recent part."""
        if partial:
            self.attributor.facts.skip_earlier_requests()
        else:
            self.attributor.facts.follow_one_thread(results)
        self.pending: list[ev.Event] = []
        """The events that it has yet to take, so that a correction which follows at once costs nothing."""
        self.size = 0
        """How many events it holds, with the pending ones."""
        self.first_at, self.last_at, self.last_writer = inf, -inf, ""
        self._ids: dict[str, None] = {}
        """The ids of its latest events besides messages."""
        self._taken: dict[str, int] = {}

    def holds(self, id: str) -> bool:
        """Return whether it has taken an event, and has not forgotten it."""
        return id in self._ids or id in self.attributor.facts.messages or id in self.facts.events

    def take(self, events: Iterable[ev.Event]) -> None:
        messages = self.attributor.facts.messages
        new: list[ev.Event] = []
        for event in events:
            if type(event) is not ev.Message:
                self._ids[event.id] = None
            elif event.thread is None and (event.id in messages or event.id in [each.id for each in new]):
                continue  # an unthreaded message comes each time that it is cited
            if event.at < self.first_at and not isinstance(event, OF_EVERY_THREAD):
                self.first_at = event.at
            # The attributor takes a jump in `seq` for a removed line. Real ones are in `ThreadReader.unsure_until`.
            event.seq = self._taken[event.w] = self._taken.get(event.w, 0) + 1
            self.facts.add(event)
            new.append(event)
        self.attributor.add_all(new)
        if len(self._ids) > 2 * MAX_THREAD_EVENTS or len(messages) > MAX_THREAD_MESSAGES + MAX_THREAD_EVENTS:
            self._forget()
        self.size = len(self._ids) + len(messages)

    def whole_verdict(self, action_id: str) -> Attribution | None:
        """Return a verdict that needs nothing from another thread or session, and nothing that has been forgotten."""
        verdict, action = self.attributor.verdict(action_id), self.facts.events.get(action_id)
        if verdict is None or verdict.missing or verdict.guessed or not isinstance(action, ev.AgentAction):
            return None
        return verdict if action.turn_id in self.facts.events else None

    def needs_older_events(self, verdict: Attribution, speakers: set[str]) -> bool:
        """Return whether a partial thread's whole verdict could change with what came before its turn."""
        if verdict.people and verdict.earlier_speaker is None and not speakers.issubset(verdict.people):
            return True
        facts = self.attributor.facts
        chain, since = [facts.steps[verdict.event_id]], facts.timeline.index - MAX_THREAD_EVENTS
        for step in chain:
            if step.turn.first <= since or self.facts.may_answer_earlier(step.id):
                return True
            for cause in map(facts.find, step.cited or ()):
                if isinstance(cause, Step):
                    chain += [] if cause in chain else [cause]
                elif cause is None or cause.index <= since:  # earlier actions with this cause may be forgotten
                    return True
        return False

    def _forget(self) -> None:
        """Keep the latest events and whatever they belong to or cite, so that a long turn keeps its start."""
        facts = self.attributor.facts
        self._ids = dict.fromkeys(list(self._ids)[-MAX_THREAD_EVENTS:])
        since = facts.timeline.index - MAX_THREAD_EVENTS
        steps = [step for step in facts.steps.values() if step.last > since]
        turns = {turn for turn in facts.turns.values() if turn.first > since}
        hints = [*(step.cited for step in steps), *(turn.context for turn in turns)]
        steps += [facts.steps[id] for hint in hints for id in hint or () if id in facts.steps]
        turns.update(step.turn for step in steps)
        kept = {id for id, turn in facts.turns.items() if turn in turns}
        kept.update(id for step in steps for id in (step.id, *(review.id for review, _ in step.reviews)))
        kept.update(id for id in self.facts.events if id in facts.messages and facts.messages[id].index > since)
        for held in (facts.steps, facts.turns, self.facts.events):
            for id in [id for id in held if id not in kept]:
                del held[id]
        for id in list(islice(facts.messages, max(len(facts.messages) - MAX_THREAD_MESSAGES, 0))):
            del facts.messages[id]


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
    """Live requests are made from a session's log by taking only what is new. Any thread may ask for one.

    Each thread has an attributor of its own, which starts from the thread's recent part. Where that cannot vouch for a
    verdict, the whole thread is read, and then the whole session.
    """

    _reader: ThreadReader | None
    _results: ResultTimes

    def __init__(self, session: StoredSession, keys: Keys, people: People) -> None:
        self._whole = _LateTraces(session, keys, people)
        self.after_fork()
        watch_forks(self)

    def request(self, thread: Thread, action_id: str, unlogged: Sequence[str], own: Segment | None) -> LoggedRequest:
        """Return what the log holds of an action's request.

        `unlogged` is who spoke in the thread in words that the log lacks, and `own` is the segment being written.
        """
        with self._lock:
            try:
                request = self._from_thread(thread, action_id, unlogged, self.catch_up(own))
            except BaseException:
                self._reader = None  # it may have stopped halfway
                raise
        if request:
            return request
        view, facts = self._whole.view(), RequestFacts()
        deque(map(facts.add, view.stream()), maxlen=0)
        verdict = view.verdict(action_id)
        if verdict and (request := facts.request(facts.with_unlogged(verdict, unlogged))):
            return request
        raise CorruptLogError(f"the action {action_id} is no longer in the log in {view.folder}")

    def catch_up(self, own: Segment | None) -> ThreadReader:
        """Take what has been written since the last call, or everything if earlier lines were changed or copied."""
        with self._lock:
            reader, self._reader = self._reader, None
            if reader is None or not self._take_news(reader, own):
                reader = ThreadReader(self._whole.session, self._whole.keys)
                self._threads.clear()
                self._held, self._results = 0, ResultTimes()
                for batch in reader.news(own) or ():
                    self._results.add([event for event, _, _ in batch if type(event) is ev.AgentActionResult])
                reader.outdated = False
            self._reader = reader
            return reader

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._reader = None
        self._threads: OrderedDict[Thread, _LiveThread] = OrderedDict()
        self._held, self._results = 0, ResultTimes()

    def _take_news(self, reader: ThreadReader, own: Segment | None) -> bool:
        """Give each thread what is new, and return whether that has brought them up to date."""
        if (news := reader.news(own)) is None:
            return False
        for batch in news:
            self._results.add([event for event, _, _ in batch if type(event) is ev.AgentActionResult])
            self._hand_out(batch, reader)
        return not reader.outdated

    def _from_thread(
        self, thread: Thread, action_id: str, unlogged: Sequence[str], reader: ThreadReader
    ) -> LoggedRequest | None:
        """Return an action's request, if its thread's own events settle it."""
        entry = reader.entry(thread)
        live = self._threads.get(thread) or self._read(entry, reader, partial=_starts_partial(entry, reader))
        self._threads.move_to_end(thread)
        self._take_pending(live, reader)
        verdict = live.whole_verdict(action_id)
        if live.partial and (not verdict or reader.is_irregular or live.needs_older_events(verdict, entry.speakers)):
            self._drop(thread)
            live = self._read(entry, reader, partial=False)
            verdict = live.whole_verdict(action_id)
        if verdict is None or reader.unsure_until >= live.first_at or thread in reader.moved_into:
            return None
        verdict._traces = self._whole
        return live.facts.request(live.facts.with_unlogged(verdict, unlogged))

    def _hand_out(self, batch: list[Sorted], reader: ThreadReader) -> None:
        for event, entry, is_first in batch:
            if entry is not None:
                if is_first and entry.name not in self._threads:
                    self._start(entry, partial=_starts_partial(entry, reader))
                is_shared = type(event) is ev.Message and event.thread is None
                self._give(entry.name, _copy(event) if is_shared else event, reader)
            elif isinstance(event, ev.Correction):
                # A person may correct an event that its thread has forgotten, and whose words it still weighs.
                for name, live in list(self._threads.items()):
                    if event.user_id != RECORDER or live.holds(event.target_id):
                        self._drop(name)
            else:
                for name in self._concerned_with(event):
                    self._give(name, _copy(event), reader)
        while self._held > MAX_HELD_EVENTS and len(self._threads) > 1:
            self._drop(next(iter(self._threads)))

    def _give(self, thread: Thread, event: ev.Event, reader: ThreadReader) -> None:
        if (live := self._threads.get(thread)) is None:
            return
        if event.at >= live.last_at:
            live.last_at, live.last_writer = event.at, event.w
        elif event.w != live.last_writer:  # a reading would put it earlier
            self._drop(thread)
            return
        live.pending.append(event)
        live.size += 1
        self._held += 1
        if len(live.pending) > _MAX_PENDING:
            self._take_pending(live, reader)

    def _concerned_with(self, event: ev.Event) -> list[Thread]:
        parent = parent_of(event)
        return [
            name
            for name, live in self._threads.items()
            if parent is None or parent in live.facts.events or parent in map(id_of, live.pending)
        ]

    def _start(self, entry: ThreadEntry, *, partial: bool) -> _LiveThread:
        live = self._threads[entry.name] = _LiveThread(self._whole.people, self._results, partial=partial)
        return live

    def _read(self, entry: ThreadEntry, reader: ThreadReader, *, partial: bool) -> _LiveThread:
        live = self._start(entry, partial=partial)
        for events in ev.in_batches(reader.read(entry, entry.recent_start if partial else -inf)):
            live.take(events)
            live.last_at, live.last_writer = max(live.last_at, *(event.at for event in events)), events[-1].w
        self._held += live.size
        return live

    def _take_pending(self, live: _LiveThread, reader: ThreadReader) -> None:
        events, live.pending = live.pending, []
        self._held -= live.size
        live.take(map(reader.corrected, events) if reader.corrections else events)
        self._held += live.size

    def _drop(self, thread: Thread) -> None:
        self._held -= self._threads.pop(thread).size


def _starts_partial(entry: ThreadEntry, reader: ThreadReader) -> bool:
    """Return whether a thread is too long to read needlessly, or unlikely ever to need its earlier words."""
    return not reader.is_irregular and (entry.recent_start > -inf or entry.stateless)


def _copy(event: ev.Event) -> ev.Event:
    """Return a copy of an event that several threads take, since each numbers it anew."""
    copy = type(event)()
    copy.__dict__ = dict(vars(event))
    copy.at, copy.altered, copy.corrections, copy.log_damage = event.at, event.altered, (), ()
    return copy
