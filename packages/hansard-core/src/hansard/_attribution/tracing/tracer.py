"""Answers for the leads and sources of one session."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import inf
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from hansard._attribution.facts import SessionFacts
from hansard._attribution.tracing.records import Lead, Origin, Source
from hansard._attribution.tracing.visitor import Calls, ThreadVisitor
from hansard._model.events import Event, in_batches
from hansard._model.ids import split_reference

if TYPE_CHECKING:
    from hansard._attribution.tracing.leads import Leads
    from hansard._attribution.tracing.sources import Sources

V = TypeVar("V", bound=ThreadVisitor[Any, Any])


@dataclass
class _Cursor(Generic[V]):
    """Takes a visitor as far as a question needs, with a pass of its own if `Tracer.follow` has not."""

    visitor: V
    replay: Callable[[], Iterable[Event]]
    _events: Iterator[Event] = field(default_factory=lambda: iter(()))
    _passed: int = 0

    def at(self, id: str) -> V:
        """The visitor, once it has taken the event `id` or the whole log."""
        if id not in self.visitor.found and not self._advance_to(id):
            self._events, self._passed = iter(self.replay()), 0  # the log has grown since the last pass began
            self._advance_to(id)
        return self.visitor

    def _advance_to(self, id: str) -> bool:
        visitor = self.visitor
        try:
            for batch in in_batches(islice(self._events, visitor.position - self._passed, None)):
                visitor.take(batch)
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
        self._leads: _Cursor[Leads] | None = None
        self._sources: _Cursor[Sources] | None = None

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
        if self._only is not None and not threads <= self._only:
            self._only, self._leads, self._sources = threads, None, None

    def begin_leads(self, threads: set[str | None] | None) -> None:
        """Find the leads of some threads, or of all, while the facts are gathered. They stand until a revision."""
        self._only = threads
        self._leads_cursor()

    def keep_up(self, batch: list[Event]) -> None:
        """Take the events that the facts have just been given."""
        self._drop_if_outdated()
        self._offer(batch, self._facts.timeline.index - len(batch))

    def trace_up_to(self, id: str) -> None:
        """Take leads and sources as far as an action in one pass, where asking for each would take two."""
        self._prepare_for(id)
        leads, start = self._leads_cursor().visitor, 0
        self._sources_cursor()
        for batch in in_batches(self._replay()):
            self._offer(batch, start)
            start += len(batch)
            if id in leads.found:
                break

    def lead(self, id: str) -> Lead | None:
        """The person whom the content of an action or output points to."""
        self._prepare_for(id)
        return self._leads_cursor().at(id).found.get(id)

    def sources(self, id: str) -> list[Source]:
        """Where each distinctive value of an action's arguments first appeared. An output has none."""
        self._prepare_for(id)
        return self._sources_cursor().at(id).of(id)

    def _offer(self, batch: list[Event], start: int) -> None:
        """Take each trace that has reached a batch, which follows `start` events, to the end of it."""
        for cursor in (self._leads, self._sources):
            if cursor and cursor.visitor.position >= start:
                cursor.visitor.take(batch[cursor.visitor.position - start :])

    def _leads_cursor(self) -> _Cursor[Leads]:
        if self._leads is None:
            from hansard._attribution.tracing.leads import Leads  # inspect traces nothing, and need not load this

            self._leads = _Cursor(Leads(Calls(self._facts), self._only), self._replay)
        return self._leads

    def _sources_cursor(self) -> _Cursor[Sources]:
        if self._sources is None:
            from hansard._attribution.tracing.sources import Sources

            self._sources = _Cursor(Sources(Calls(self._facts), self._look_up, self._only), self._replay)
        return self._sources

    def _look_up(self, reference: str, path: str, value: str, latest: float) -> tuple[Source, Sequence[str]]:
        """A value's source as of a cited event, in this session or another."""
        sid, id = split_reference(reference)
        home = self._facts.session_called(sid) if sid else self._facts
        if not (home and home.source_at and home.find(id)):
            return Source(path, value, Origin.NOT_TRACED), ()
        found, launchers = home.source_at(id, path, value, latest if home is self._facts else inf)

        def respell(id: str) -> str:
            return (id if "/" in id else f"{home.sid}/{id}").removeprefix(f"{self._facts.sid}/")

        return found.with_ids(respell), [*map(respell, launchers)]

    def _source_at(self, id: str, path: str, value: str, latest: float) -> tuple[Source, Sequence[str]]:
        self._drop_if_outdated()
        self._trace_all_threads()
        return self._sources_cursor().at(id).source_at(id, path, value, latest)

    def _prepare_for(self, id: str) -> None:
        """Trace only the thread of the first event that is asked about, and all threads once a second is."""
        self._drop_if_outdated()
        step = self._facts.steps.get(id)
        if self._only is not None and step and (thread := step.turn.thread) and thread.name not in self._only:
            if self._only:
                self._trace_all_threads()
            else:
                self.trace_only({thread.name})

    def _trace_all_threads(self) -> None:
        if self._only is not None:
            self._only = self._leads = self._sources = None

    def _drop_if_outdated(self) -> None:
        if self._revision != self._facts.timeline.revision:
            self._revision, self._leads, self._sources = self._facts.timeline.revision, None, None
