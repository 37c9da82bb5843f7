"""Finding the few places in a text where a rule could apply, at the speed of one C loop.

Every rule names the literals that it starts from. `re` is quick only when a pattern begins with one fixed byte, so the
text is translated first: lower case, with each of a few rare characters (the anchors) turned into the same byte. One
pattern, derived from the rules, then looks for that byte and the rest of any literal around it. Every
character outside ASCII becomes "?".
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hansard._model.patterns import lazy

Span = tuple[int, int, str]
"""Where a secret starts and ends, and its kind."""


class Rule(NamedTuple):
    """One way in which a secret shows. Both functions take a text and the start and end of a trigger in it."""

    triggers: tuple[str, ...]
    """ASCII literals of two characters or more, matched in any case."""
    follow: str
    """A pattern for what comes after a trigger, in a text and in its JSON. It sees the text as `fold` spells it."""
    find: Callable[[str, int, int], list[Span]]
    suspects: Callable[[str, int, int], object]
    """Given JSON: true whenever the value that it encodes could hold a secret here."""


class _Branch(NamedTuple):
    folded: str
    rest: str
    follow: str


_ANCHORS = "kxjzfgbpucyv-_"
_SECOND_CHOICE = "si"
"""What the few words without an anchor have in common, so that one more pass finds them all: ASIA, sessionid."""
_FOLD = bytes(ord("k") if chr(byte) in _ANCHORS else byte for byte in bytes(range(256)).lower())


def fold(literal: str) -> str:
    """Spell a literal as a rule's `follow` sees it."""
    return literal.encode().translate(_FOLD).decode()


class Scanner:
    """Finds the triggers of some rules."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        anchors = _anchors({fold(trigger) for rule in rules for trigger in rule.triggers})
        self._by_anchor: dict[str, list[tuple[str, int, re.Pattern[bytes], Rule]]] = defaultdict(list)
        by_first: dict[str, list[_Branch]] = defaultdict(list)
        for rule in rules:
            follow = lazy(rule.follow.encode())
            for trigger in map(str.lower, rule.triggers):
                folded = fold(trigger)
                at = anchors[folded]
                self._by_anchor[trigger[at : at + 2]].append((trigger, at, follow, rule))
                by_first[folded[at]].append(_Branch(folded, folded[at + 1 :], rule.follow))
        # A trigger without an anchor begins with a byte of its own, and costs one more pass.
        self._searches = [
            re.compile((re.escape(first) + _tree(branches)).encode()).search for first, branches in by_first.items()
        ]

    def hits(self, text: str) -> Iterator[tuple[int, int, Rule]]:
        """Yield the start, end and rule of each trigger. One rule's hits of one trigger come in order."""
        folded = text.encode("ascii", "replace").translate(_FOLD)
        for search in self._searches:
            match = search(folded)
            while match:
                anchor = match.start()
                for trigger, at, follow, rule in self._by_anchor.get(text[anchor : anchor + 2].lower(), ()):
                    start, end = anchor - at, anchor - at + len(trigger)
                    if text[start:end].lower() == trigger and follow.match(folded, end):
                        yield start, end, rule
                match = search(folded, anchor + 1)


def _anchors(triggers: set[str]) -> dict[str, int]:
    """Choose where each trigger is found from. The fewer bytes can follow an anchor, the sooner text is passed over."""
    choices = {word: [at for at, byte in enumerate(word[:-1]) if byte == "k"] for word in triggers}
    needed = {word[places[0] + 1] for word, places in choices.items() if len(places) == 1}
    chosen = {}
    for word, places in choices.items():
        best = [at for at in places if word[at + 1] in needed] or places
        chosen[word] = best[0] if best else max(word.find(_SECOND_CHOICE), 0)
    return chosen


def _tree(branches: list[_Branch]) -> str:
    """Branch on one byte at a time, which `re` rejects without entering the branch, then look back at the whole."""
    by_next: dict[str, list[_Branch]] = defaultdict(list)
    ended = []
    for branch in dict.fromkeys(branches):
        if branch.rest:
            by_next[branch.rest[0]].append(branch._replace(rest=branch.rest[1:]))
        else:
            ended.append(f"(?<={re.escape(branch.folded)}){branch.follow}")
    options = [re.escape(byte) + _tree(rest) for byte, rest in by_next.items()] + ended
    return f"(?:{'|'.join(options)})"
