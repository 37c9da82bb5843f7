"""Finding the few places in a text where a rule could apply, without a Python step for each character.

Every rule names the literals that it starts from. `re` is quick only when a pattern begins with one fixed byte, so each
literal is found from one of its rarer characters, its anchor. There is one pattern for each anchor.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

Span = tuple[int, int, str]
"""Where a secret starts and ends, and its kind."""


class Rule(NamedTuple):
    """One way in which a secret shows."""

    triggers: tuple[str, ...]
    """ASCII literals of two characters or more, matched in any case."""
    follow: str
    """A pattern for what comes after a trigger. It sees the text in lower case, with "?" for each character
    outside ASCII and `END` after it."""
    find: Callable[[str, int, int], list[Span]] | None
    """Takes a text and the start and end of a trigger. None if the lines around the trigger must be read instead."""


Hit = tuple[int, int, Rule]
"""Where a trigger starts and ends, and its rule."""
END = "\0"


_ANCHORS = "k_-:pcuyfvgb"
"""The characters to find a trigger from, best first. Each one that is used costs a pass over the text."""
_BLOCK = 2**17
"""How much text one search reads. `re` holds the interpreter's lock, so other threads run only between searches."""
_OVERLAP = 2**13


class Scanner:
    """Finds the triggers of some rules."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._by_anchor: dict[bytes, list[tuple[bytes, int, re.Pattern[bytes], Rule]]] = defaultdict(list)
        follows: dict[tuple[str, int], list[str]] = defaultdict(list)
        for rule in rules:
            follow = re.compile(rule.follow.encode())
            for trigger in map(str.lower, rule.triggers):
                at = next((trigger.index(anchor) for anchor in _ANCHORS if anchor in trigger[:-1]), 0)
                self._by_anchor[trigger[at : at + 2].encode()].append((trigger.encode(), at, follow, rule))
                follows[trigger, at].append(rule.follow)
        branches: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for (trigger, at), options in follows.items():
            branches[trigger[at]].append((trigger[at + 1 :], f"(?<={re.escape(trigger)})(?:{'|'.join(options)})"))
        self._searches = [
            re.compile((re.escape(anchor) + _tree(rest)).encode()).search for anchor, rest in branches.items()
        ]

    def hits(self, text: str) -> list[Hit]:
        """Return every trigger in a text. One rule's hits of one trigger come in order."""
        lower = (text + END).encode("ascii", "replace").lower()
        found: list[Hit] = []
        for block in range(0, len(lower), _BLOCK):
            limit = block + _BLOCK + _OVERLAP
            for search in self._searches:
                match = search(lower, block, limit)
                while match and (anchor := match.start()) < block + _BLOCK:
                    for trigger, at, follow, rule in self._by_anchor[lower[anchor : anchor + 2]]:
                        start, end = anchor - at, anchor - at + len(trigger)
                        if lower[start:end] == trigger and follow.match(lower, end, limit):
                            found.append((start, end, rule))
                    match = search(lower, anchor + 1, limit)
        return found


def _tree(branches: list[tuple[str, str]]) -> str:
    """Join pairs of a literal and a pattern. It branches on one byte at a time, which `re` rejects quickly."""
    by_next: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for literal, pattern in branches:
        if literal:
            by_next[literal[0]].append((literal[1:], pattern))
    options = [re.escape(byte) + _tree(rest) for byte, rest in by_next.items()]
    options += (pattern for literal, pattern in branches if not literal)
    return f"(?:{'|'.join(options)})"
