"""This module holds what the formats share."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from hansard._attribution.verdict import Attribution
from hansard._model.events import AgentAction, Event
from hansard._queries.view import ActionRecord, View
from hansard._views.transcript import verdict_json

T = TypeVar("T")
Entry = tuple[Event, Attribution | None, ActionRecord | None]
Line = tuple[Event, str]
"""An event, and what a text format writes for it."""

_A_PIECE = 500


def with_actions(view: View) -> Iterator[Entry]:
    """Each event with its verdict, and with its record if it is an action."""
    actions = view.stream_actions()
    return ((event, verdict, next(actions) if type(event) is AgentAction else None) for event, verdict in view.walk())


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
