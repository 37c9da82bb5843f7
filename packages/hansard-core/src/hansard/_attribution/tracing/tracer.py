"""Answers for the leads and sources of one session."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, TypeVar

from hansard._attribution.facts import SessionFacts
from hansard._attribution.tracing.leads import Leads
from hansard._attribution.tracing.records import Lead, Source
from hansard._attribution.tracing.sources import Sources
from hansard._attribution.tracing.visitor import Calls, ThreadVisitor
from hansard._attribution.verdict import Attribution
from hansard._model.events import Event

K = TypeVar("K")


@dataclass
class _Cursor(Generic[K]):
    """Takes a visitor as far as a question needs, with a pass of its own if `Tracer.follow` has not."""

    visitor: ThreadVisitor[Any, K]
    replay: Callable[[], Iterable[Event]]
    _events: Iterator[Event] = field(default_factory=lambda: iter(()))
    _passed: int = 0

    def at(self, id: str) -> K | None:
        if id not in self.visitor.found and not self._advance_to(id):
            self._events, self._passed = iter(self.replay()), 0  # the log has grown since the last pass began
            self._advance_to(id)
        return self.visitor.found.get(id)

    def _advance_to(self, id: str) -> bool:
        visitor = self.visitor
        try:
            for event in islice(self._events, visitor.position - self._passed, None):
                visitor.take(event)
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

    def __init__(
        self,
        replay: Callable[[], Iterable[Event]],
        facts: SessionFacts,
        verdict_on: Callable[[str], Attribution | None],
    ) -> None:
        self._replay, self._facts, self._verdict_on = replay, facts, verdict_on
        self._revision = facts.timeline.revision
        self._leads: _Cursor[Lead] | None = None
        self._sources: _Cursor[list[Source]] | None = None

    def follow(self, events: Iterable[Event], start: int = 0) -> Iterator[Event]:
        """A pass over the events after the first `start`, in which asking about the latest needs no second pass."""
        self._drop_if_outdated()
        for position, event in enumerate(events, start):
            for cursor in (self._leads, self._sources):
                if cursor and cursor.visitor.position == position:
                    cursor.visitor.take(event)
            yield event

    def lead(self, id: str) -> Lead | None:
        """The person whom the content of an action or output points to."""
        self._drop_if_outdated()
        self._leads = self._leads or _Cursor(Leads(Calls(self._facts), self._verdict_on), self._replay)
        return self._leads.at(id)

    def sources(self, id: str) -> list[Source]:
        """Where each distinctive value of an action's arguments first appeared. An output has none."""
        self._drop_if_outdated()
        self._sources = self._sources or _Cursor(Sources(Calls(self._facts)), self._replay)
        return list(self._sources.at(id) or ())

    def _drop_if_outdated(self) -> None:
        if self._revision != self._facts.timeline.revision:
            self._revision, self._leads, self._sources = self._facts.timeline.revision, None, None
