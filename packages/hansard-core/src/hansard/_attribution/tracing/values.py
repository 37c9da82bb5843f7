"""Picks out the values of a call that are worth tracing."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from hansard._attribution.tracing.terms import is_identifier, is_unspaced, leaves, unmarked
from hansard._model.patterns import lazy

LONGEST_VALUE = 200
MAX_VALUES = 64
MAX_PARTS = 16
_SEARCHED_CHARS = 20_000
_LETTER_OR_DIGIT = lazy(r"[^\W_]")
_SPACE = lazy(r"\s")
_RUN = lazy(r"""[^\s"'`<>(){}\[\],;=|\u0e00-\u0fff\u3000-\u9fff\uff00-\uffef]+""")


def values(args: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The distinctive strings and numbers in some arguments, each after its path."""
    pieces = ((path, piece.strip()) for path, text in leaves(args) for piece in unmarked(text))
    return islice((pair for pair in pieces if is_distinctive(pair[1])), MAX_VALUES)


def is_distinctive(value: str) -> bool:
    """Whether finding it in a text says anything, which is not so of `2`, `yes` or `----`. A code like `JFK` counts."""
    if len(value) < 4 and not (is_unspaced(value) and len(value) > 1) and (len(value) < 3 or value.islower()):
        return False
    return value.isalnum() or _LETTER_OR_DIGIT.search(value) is not None


def opening(value: str) -> str:
    """As much of a value as is looked for."""
    if len(value) <= LONGEST_VALUE:
        return value
    head = value[:LONGEST_VALUE]
    return head.rsplit(None, 1)[0] if _SPACE.search(head) else head


def parts(value: str) -> list[str]:
    """The addresses, paths and ids inside a longer value, such as a command or a letter."""
    runs = dict.fromkeys(run.strip(".:!?*#") for run in _RUN.findall(value, 0, _SEARCHED_CHARS))
    named = (run for run in runs if run != value and (is_identifier(run) or "/" in run[:-3]) and is_distinctive(run))
    return [opening(run) for run in islice(named, MAX_PARTS)]
