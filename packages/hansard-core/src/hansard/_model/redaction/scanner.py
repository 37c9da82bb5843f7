"""Finding the few places in a text where a rule could apply, without a Python step for each character.

Every rule names the literals that it starts from. `re` is quick only when a pattern begins with one fixed byte, so each
literal is found from one of its rarer characters, its anchor. There is one pattern for each anchor.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from itertools import accumulate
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

_ANCHORS = "vkxgpybu:cif/"
"""The characters to find a trigger from, best first. Each one that is used costs a pass over the text, and a
trigger that has none of them before its last character costs another."""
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
            (ord(anchor), re.compile((re.escape(anchor) + _tree(rest)).encode()).search)
            for anchor, rest in branches.items()
        ]

    def hits(self, texts: Set[str]) -> dict[str, list[Hit]]:
        """Return the triggers, in order, of each text that has any.

        They are searched together, since starting a search takes longer than reading a short text.
        """
        lower = (END.join(texts) + END).encode("ascii", "replace").lower()
        anchors = []
        for block in range(0, len(lower), _BLOCK):
            part, limit = lower[block : block + _BLOCK], block + _BLOCK + _OVERLAP
            for byte, search in self._searches:
                match = search(lower, block, limit) if byte in part else None
                while match and (anchor := match.start()) < block + _BLOCK:
                    anchors.append(anchor)
                    match = search(lower, anchor + 1, limit)
        return self._hits_at(anchors, list(texts), lower) if anchors else {}

    def _hits_at(self, anchors: list[int], texts: list[str], lower: bytes) -> dict[str, list[Hit]]:
        starts = list(accumulate([len(text) + 1 for text in texts], initial=0))
        found: dict[str, list[Hit]] = {}
        for anchor in sorted(anchors):
            index = bisect_right(starts, anchor) - 1
            first, limit = starts[index], min(starts[index + 1], anchor + _BLOCK + _OVERLAP)
            for trigger, at, follow, rule in self._by_anchor[lower[anchor : anchor + 2]]:
                start, end = anchor - at, anchor - at + len(trigger)
                if lower[start:end] == trigger and follow.match(lower, end, limit):
                    found.setdefault(texts[index], []).append((start - first, end - first, rule))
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
