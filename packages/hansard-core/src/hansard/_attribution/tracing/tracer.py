"""Answers for the leads and sources of one session."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from hansard._attribution.tracing.records import Lead, Link, Origin, Source, shown
from hansard._model import events
from hansard._model.events import Event

if TYPE_CHECKING:
    from hansard._attribution.verdict import Attribution

_VALUE = re.compile(r"[\w.@/-]*\d[\w.@/-]*\w")


class Tracer:
    """`events` reads the session's events, from the start each time that it is called."""

    def __init__(self, events: Callable[[], Iterable[Event]], verdicts: Mapping[str, Attribution]) -> None:
        self._events, self._verdicts = events, verdicts
        self._sources: dict[str, list[Source]] = {}

    def follow(self) -> Iterator[Event]:
        """A pass over the events, during which the one just yielded can be asked about with no second pass."""
        first: dict[tuple[str | None, str], Source] = {}
        threads: dict[str, str | None] = {}
        names: dict[str, str] = {}
        for event in self._events():
            if isinstance(event, events.Message):
                source = Source("", "", Origin.MESSAGE, event.id, (), event.user_id, event.id)
                for value in _VALUE.findall(event.text):
                    first.setdefault((event.thread, value), source)
            elif isinstance(event, events.TurnStart):
                threads[event.turn_id] = event.thread
            elif isinstance(event, events.AgentActionResult):
                link = Link(names.get(event.action_id, ""), event.action_id, event.id)
                source = Source("", "", Origin.RESULT, event.id, (link,), tool_only=True)
                for value in _VALUE.findall(str(event.output)):
                    first.setdefault((threads.get(event.turn_id), value), source)
            elif isinstance(event, events.AgentAction):
                names[event.id], thread, nowhere = (
                    event.name,
                    threads.get(event.turn_id),
                    Source("", "", Origin.NOWHERE),
                )
                self._sources[event.id] = [
                    first.get((thread, value), nowhere)._replace(path=path, value=value)
                    for path, argument in event.args.items()
                    for value in _VALUE.findall(str(argument))
                ]
            elif isinstance(event, events.AgentOutput):
                self._sources[event.id] = []
            yield event

    def lead(self, id: str) -> Lead | None:
        """The person whom the content of an action or output points to."""
        written = {source.user_id: source for source in self.sources(id) if source.user_id}
        if len(written) != 1 or self._verdicts[id].people == tuple(written):
            return None
        user, source = written.popitem()
        return Lead(user, f"{shown(source.value)} is {source.provenance()}")

    def sources(self, id: str) -> list[Source]:
        """Where each distinctive value of an action's arguments first appeared. An output has none."""
        if id not in self._sources and id in self._verdicts:
            deque(self.follow(), maxlen=0)
        return self._sources.setdefault(id, [])

    def tool_only(self, id: str) -> list[Source]:
        """The sources of an action's values that a tool returned and no person had written."""
        return [source for source in self.sources(id) if source.tool_only]
