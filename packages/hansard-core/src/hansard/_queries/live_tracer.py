"""Leads and sources for a session that is still being written."""

from collections.abc import Mapping

from hansard._attribution.tracing import Tracer
from hansard._attribution.verdict import Attribution
from hansard._model.events import Event


class LiveTracer(Tracer):
    """Is handed each event as it comes. It cannot read ahead, so it traces arguments as they were requested."""

    def __init__(self, verdicts: Mapping[str, Attribution]) -> None:
        super().__init__(tuple, verdicts)

    def take(self, event: Event, *, sources: bool) -> None:
        self._leads.reading.take(event)
        if sources:
            self._sources.reading.take(event)
