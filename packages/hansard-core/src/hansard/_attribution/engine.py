"""From events to verdicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from hansard._attribution.ledger import AMBIGUITY_WINDOW_S, Ledger
from hansard._attribution.verdict import Attribution
from hansard._model.errors import UsageError
from hansard._model.events import Event
from hansard._store.corrections import apply_corrections, held_events

if TYPE_CHECKING:
    from hansard._attribution.tracing import Tracer


class Verdicts:
    """The verdicts on a ledger. `events` reads the same events again, for the tracer, which needs their text."""

    def __init__(self, ledger: Ledger, events: Callable[[], Iterable[Event]]) -> None:
        self._events = events

        def tracer() -> Tracer:
            return self.tracer

        self.by_id = {id: Attribution(step, tracer) for id, step in ledger.steps.items()}

    @cached_property
    def tracer(self) -> Tracer:
        from hansard._attribution.tracing import Tracer

        return Tracer(self._events, self.by_id)


def attribute(
    events: Iterable[Event], *, ambiguity_window_s: float = AMBIGUITY_WINDOW_S, use_corrections: bool = True
) -> dict[str, Attribution]:
    """Map the id of each action and output in one session's events to its verdict, in the order of the log.

    A message that came within `ambiguity_window_s` before a turn stays a candidate, even if an earlier turn was
    inferred to have taken it.
    """
    if not (isinstance(ambiguity_window_s, int | float) and ambiguity_window_s >= 0):
        raise UsageError("ambiguity_window_s must be a number of seconds, 0 or more")
    held = list(apply_corrections(events)) if use_corrections else held_events(events)
    ledger = Ledger(ambiguity_window_s)
    for event in held:
        ledger.observe(event)
    return Verdicts(ledger, lambda: held).by_id
