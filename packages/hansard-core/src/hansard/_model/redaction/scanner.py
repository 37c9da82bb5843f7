"""Finding the few places in a text where a rule could apply, without a Python step for each character.

Every rule names the literals that it starts from. `re` is quick only when a pattern begins with one fixed byte, so each
literal is found from one of its rarer characters, its anchor. There is one pattern for each anchor.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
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
    rest: str = ""
    """A pattern for the rest of the trigger's word, before `follow`. Rules that share it have it matched once."""


Hit = tuple[int, int, Rule]
"""Where a trigger starts and ends, and its rule."""
END = "\0"
_Search = Callable[..., re.Match[bytes] | None]

_ANCHORS = "$-vkxgpy/bu:cif"
"""The characters to find a trigger from, best first. Each one that is used costs a pass over the text, and a
trigger that has none of them before its last character costs another."""
_BLOCK = 2**17
"""How much text one search reads. `re` holds the interpreter's lock, so other threads run only between searches."""
_BEHIND, _AHEAD = 64, 2**13
"""How much of the text on either side of a block its triggers may depend on."""


class Scanner:
    """Finds the triggers of some rules."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        by_trigger: dict[str, list[Rule]] = defaultdict(list)
        for rule in rules:
            for trigger in dict.fromkeys(map(str.lower, rule.triggers)):
                by_trigger[trigger].append(rule)
        self._by_anchor: dict[bytes, list[tuple[bytes, int, list[Rule]]]] = defaultdict(list)
        branches: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for trigger, own in by_trigger.items():
            at = next((trigger.index(anchor) for anchor in _ANCHORS if anchor in trigger[:-1]), 0)
            self._by_anchor[trigger[at : at + 2].encode()].append((trigger.encode(), at, own))
            after = "|".join(
                f"{rest}(?:{'|'.join(rule.follow for rule in own if rule.rest == rest)})"
                for rest in dict.fromkeys(rule.rest for rule in own)
            )
            branches[trigger[at]].append((trigger[at + 1 :], f"(?<={re.escape(trigger)})(?:{after})"))
        self._searches = [
            (ord(anchor), re.compile((re.escape(anchor) + _tree(rest)).encode()).search)
            for anchor, rest in branches.items()
        ]

    def hits(self, texts: Collection[str], joined: str) -> dict[str, list[Hit]]:
        """Return the triggers, in order, of each text that has any. `joined` is the texts with `END` between them.

        They are searched together, since starting a search takes longer than reading a short text.
        """
        searches = self._searches
        if len(joined) <= _BLOCK:  # Nearly every event ends here.
            lower = joined.encode("ascii", "replace").lower() + b"\0"
            searches = [(byte, search) for byte, search in searches if byte in lower and search(lower)]
            if not searches:
                return {}
        ends = list(accumulate([len(text) + 1 for text in texts]))
        found: dict[int, list[Hit]] = defaultdict(list)
        for block in range(0, len(joined), _BLOCK):
            offset = max(block - _BEHIND, 0)
            lower = joined[offset : block + _BLOCK + _AHEAD].encode("ascii", "replace").lower() + b"\0"
            for anchor in sorted(_anchors(searches, lower, block - offset)):
                index = bisect_right(ends, offset + anchor)
                shift, limit = offset - (ends[index - 1] if index else 0), ends[index] - offset
                for trigger, at, rules in self._by_anchor[lower[anchor : anchor + 2]]:
                    if lower.startswith(trigger, start := anchor - at):
                        end = start + len(trigger)
                        matched = [rule for rule in rules if _follows(rule.rest, rule.follow)(lower, end, limit)]
                        found[index] += [(start + shift, end + shift, rule) for rule in matched]
        listed = list(texts)
        return {listed[index]: hits for index, hits in found.items() if hits}


@cache
def _follows(rest: str, follow: str) -> _Search:
    """Compile what must come after a trigger, when that trigger is first seen."""
    return re.compile(f"{rest}(?:{follow})".encode()).match


def _anchors(searches: list[tuple[int, _Search]], lower: bytes, start: int) -> Iterator[int]:
    """Yield where the searches match in the block that begins at `start`."""
    for byte, search in searches:
        match = search(lower, start) if byte in lower else None
        while match and (anchor := match.start()) < start + _BLOCK:
            yield anchor
            match = search(lower, anchor + 1)


def _tree(branches: list[tuple[str, str]]) -> str:
    """Join pairs of a literal and a pattern. It branches on one byte at a time, which `re` rejects quickly."""
    by_next: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for literal, pattern in branches:
        if literal:
            by_next[literal[0]].append((literal[1:], pattern))
    options = [re.escape(byte) + _tree(rest) for byte, rest in by_next.items()]
    options += (pattern for literal, pattern in branches if not literal)
    return f"(?:{'|'.join(options)})"
