"""Answers for the leads and sources of one session."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, TypeVar, cast

from hansard._attribution.facts import SessionFacts
from hansard._attribution.tracing.leads import Leads
from hansard._attribution.tracing.records import Lead, Origin, Source
from hansard._attribution.tracing.sources import Sources
from hansard._attribution.tracing.visitor import Calls, ThreadVisitor
from hansard._model.events import Event, in_batches
from hansard._model.ids import split_reference

K = TypeVar("K")

MAX_NESTED_SESSIONS = 32
_lookups = ContextVar("_lookups", default=0)
"""How many sessions are waiting on the current look-up, each to be traced as far as its launcher."""


@dataclass
class _Cursor(Generic[K]):
    """Takes a visitor as far as a question needs, with a pass of its own if `Tracer.follow` has not."""

    visitor: ThreadVisitor[Any, K]
    replay: Callable[[], Iterable[Event]]
    busy: bool = False
    """Whether the visitor is in the middle of an event, and so cannot be taken further."""
    _events: Iterator[Event] = field(default_factory=lambda: iter(()))
    _passed: int = 0

    def take(self, event: Event) -> None:
        self.busy = True
        try:
            self.visitor.take(event)
        finally:
            self.busy = False

    def at(self, id: str) -> K | None:
        if id not in self.visitor.found and not self._advance_to(id):
            self._events, self._passed = iter(self.replay()), 0  # the log has grown since the last pass began
            self._advance_to(id)
        return self.visitor.found.get(id)

    def _advance_to(self, id: str) -> bool:
        visitor = self.visitor
        try:
            for event in islice(self._events, visitor.position - self._passed, None):
                self.take(event)
                if id in visitor.found:
                    return True
        finally:
            self._passed = visitor.position
        return False


class Tracer:
    """Finds leads and sources. `replay` reads the events behind `facts`, from the start each time that it is called.

    Questions may come in any order, and take linear time in all. Nothing is traced until its kind is first asked for,
    and tracing starts again when the facts are revised.
    """

    def __init__(self, replay: Callable[[], Iterable[Event]], facts: SessionFacts) -> None:
        self._replay, self._facts = replay, facts
        self._revision = facts.timeline.revision
        self._only: set[str | None] | None = set()
        facts.source_at = self._source_at
        self._leads: _Cursor[Lead] | None = None
        self._sources: _Cursor[list[Source]] | None = None

    def follow(self, events: Iterable[Event], start: int = 0) -> Iterator[list[Event]]:
        """Batches of the events after the first `start`. Asking about the latest batch needs no second pass."""
        self._drop_if_outdated()
        self._trace_all_threads()
        for batch in in_batches(events):
            self._offer(batch, start)
            yield batch
            self._offer(batch, start)  # a question may have begun a trace that stopped inside this batch
            start += len(batch)

    def trace_only(self, threads: set[str | None]) -> None:
        """Say which threads will be asked about, so that the others are passed over until one of them is."""
        self._only, self._leads, self._sources = threads, None, None

    def lead(self, id: str) -> Lead | None:
        """The person whom the content of an action or output points to."""
        self._prepare_for(id)
        self._leads = self._leads or _Cursor(Leads(Calls(self._facts), self._only), self._replay)
        return self._leads.at(id)

    def sources(self, id: str) -> list[Source]:
        """Where each distinctive value of an action's arguments first appeared. An output has none."""
        self._prepare_for(id)
        cursor = self._sources_cursor()
        found = cursor.at(id)
        if cursor is not self._sources:  # a delegation led out of the one thread that it traced
            found = self._sources_cursor().at(id)
        return list(found or ())

    def _offer(self, batch: list[Event], start: int) -> None:
        """Take each trace that has reached a batch, which follows `start` events, to the end of it."""
        for cursor in (self._leads, self._sources):
            if cursor and cursor.visitor.position >= start:
                for event in batch[cursor.visitor.position - start :]:
                    cursor.take(event)

    def _sources_cursor(self) -> _Cursor[list[Source]]:
        self._sources = self._sources or _Cursor(Sources(Calls(self._facts), self._look_up, self._only), self._replay)
        return self._sources

    def _look_up(self, reference: str, path: str, value: str) -> tuple[Source, Sequence[str]]:
        """A value's source as of a cited event, in this session or another."""
        sid, id = split_reference(reference)
        home = self._facts.session_called(sid) if sid else self._facts
        if not (home and home.source_at and home.find(id)) or _lookups.get() >= MAX_NESTED_SESSIONS:
            return Source(path, value, Origin.NOT_TRACED), ()
        token = _lookups.set(_lookups.get() + 1)
        try:
            found, launchers = home.source_at(id, path, value)
        finally:
            _lookups.reset(token)

        def respell(id: str) -> str:
            return (id if "/" in id else f"{home.sid}/{id}").removeprefix(f"{self._facts.sid}/")

        return found.with_ids(respell), [*map(respell, launchers)]

    def _source_at(self, id: str, path: str, value: str) -> tuple[Source, Sequence[str]]:
        self._drop_if_outdated()
        was_busy = self._sources is not None and self._sources.busy
        self._trace_all_threads()
        if was_busy and self._sources is None:  # `sources` starts again, so this answer is not used
            return Source(path, value, Origin.NOT_TRACED), ()
        cursor = self._sources_cursor()
        if not was_busy:
            cursor.at(id)
        return cast(Sources, cursor.visitor).source_at(id, path, value)

    def _prepare_for(self, id: str) -> None:
        """Trace only the thread of the first event that is asked about, and all threads once a second is."""
        self._drop_if_outdated()
        step = self._facts.steps.get(id)
        if self._only is not None and step and (thread := step.turn.thread) and thread.name not in self._only:
            if self._only:
                self._trace_all_threads()
            else:
                self._only, self._leads, self._sources = {thread.name}, None, None

    def _trace_all_threads(self) -> None:
        if self._only is not None:
            self._only = self._leads = self._sources = None

    def _drop_if_outdated(self) -> None:
        if self._revision != self._facts.timeline.revision:
            self._revision, self._leads, self._sources = self._facts.timeline.revision, None, None
