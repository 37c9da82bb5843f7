"""This module holds what the formats share."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hansard._attribution.verdict import Attribution
from hansard._model.events import AgentAction, Event
from hansard._queries.view import View
from hansard._views.transcript import verdict_json

T = TypeVar("T")
Line = tuple[Event, str]
"""An event, and what a text format writes for it."""

_A_PIECE = 500


class Action(NamedTuple):
    """An Action is an action's event with what became of it: its last status, and the arguments that ran."""

    event: AgentAction
    thread: str | None
    status: str | None
    args: dict[str, Any]


Entry = tuple[Event, Attribution | None, Action | None]


def with_actions(view: View) -> Iterator[Entry]:
    """Each event with its verdict, and with what became of it if it is an action."""
    steps = view._facts.steps
    for event, verdict in view.walk():
        if type(event) is not AgentAction:
            yield event, verdict, None
            continue
        step = steps[event.id]
        thread, args = step.turn.thread, event.args if (changed := step.changed_args) is None else changed
        yield event, verdict, Action(event, thread.name if thread else None, step.status, args)


def attribution_json(verdict: Attribution) -> dict[str, Any]:
    """Return a verdict as plain values, with its lead and its sources."""
    return verdict_json(verdict) | {"sources": [source.to_json_dict() for source in verdict.sources]}


def batched(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _A_PIECE)), [])


def storable(text: str) -> str:
    """`text` with escapes for lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def write_text(pieces: Iterable[str], output: Path | None) -> None:
    if output is None:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()  # so that a failure is known before a cursor advances
    else:
        with open(output, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines(pieces)
