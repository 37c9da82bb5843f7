"""Answers for the leads and sources of one session."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from hansard._attribution.tracing.calls import Calls
from hansard._attribution.tracing.leads import Lead, Leads
from hansard._attribution.tracing.sources import Source, Sources
from hansard._attribution.tracing.threads import ThreadVisitor
from hansard._model.events import Event

if TYPE_CHECKING:
    from hansard._attribution.verdict import Attribution

K = TypeVar("K")


class _Cursor(Generic[K]):
    """Takes a reading as far as a question needs, with a pass of its own if `follow` has not brought it there."""

    def __init__(self, reading: ThreadVisitor[Any, K], calls: Calls) -> None:
        self.reading = reading
        self._events = calls.events()
        self._passed = 0

    def at(self, id: str) -> K | None:
        reading = self.reading
        if id not in reading.found:
            try:
                for event in islice(self._events, reading.position - self._passed, None):
                    reading.take(event)
                    if id in reading.found:
                        break
            finally:
                self._passed = reading.position
        return reading.found.get(id)


class Tracer:
    """`events` reads the session's events, from the start each time that it is called.

    Questions may come in any order, and take linear time in all. Nothing is traced until its kind is first asked for.
    """

    def __init__(self, events: Callable[[], Iterable[Event]], verdicts: Mapping[str, Attribution]) -> None:
        self._verdicts = verdicts
        self._calls = Calls(events, verdicts)
        self._readings: list[ThreadVisitor[Any, Any]] = []

    def follow(self) -> Iterator[Event]:
        """A pass over the events, during which the one just yielded can be asked about with no second pass."""
        readings = self._readings
        for position, event in enumerate(self._calls.events()):
            for reading in readings:
                if reading.position == position:
                    reading.take(event)
            yield event

    def lead(self, id: str) -> Lead | None:
        """The person whom the content of an action or output points to."""
        return self._leads.at(id) if id in self._verdicts else None

    def sources(self, id: str) -> list[Source]:
        """Where each distinctive value of an action's arguments first appeared. An output has none."""
        return list(self._sources.at(id) or ()) if id in self._verdicts else []

    @cached_property
    def _leads(self) -> _Cursor[Lead]:
        return self._start(Leads(self._calls, self._verdicts))

    @cached_property
    def _sources(self) -> _Cursor[list[Source]]:
        return self._start(Sources(self._calls))

    def _start(self, reading: ThreadVisitor[Any, K]) -> _Cursor[K]:
        self._readings.append(reading)
        return _Cursor(reading, self._calls)
