"""Running the rules over a text."""

import re
from collections.abc import Iterable
from functools import cache

from hansard._model.redaction import assignments, commands, shapes
from hansard._model.redaction.names import ANY, Name, name_around, name_of_key, words_of
from hansard._model.redaction.scanner import Rule, Scanner, Span

_EDGE = 96
"""A trigger this near either end of a secret may be the secret's own prefix, or the name of the next one."""


@cache
def _scanner() -> Scanner:
    return Scanner((*shapes.RULES, *assignments.RULES, *commands.RULES))


class Finder:
    """The built-in rules, with a user's own patterns and key names."""

    def __init__(self, patterns: dict[str, re.Pattern[str]], keys: frozenset[str]) -> None:
        self._hits = _scanner().hits
        self._patterns = patterns
        spellings = "|".join("[_. -]?".join(words_of(key)) for key in sorted(keys, key=len, reverse=True))
        self._keys = (
            re.compile(rf"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=[a-z])(?=[A-Z]))(?i:{spellings})\b") if keys else None
        )

    def suspects(self, json: str) -> bool:
        """Whether the value that `json` encodes could hold a secret. It is never false of one that does."""
        if self._patterns or self._keys:
            return True  # A user's pattern was written for text, and says nothing about its JSON.
        for start, end, rule in self._hits(json):  # noqa: SIM110 - any() costs more than the scan of a short event.
            if rule.suspects(json, start, end):
                return True
        return False

    def name_of_key(self, key: str) -> Name | None:
        """What the key of a mapping says about its value."""
        if self._keys and any(match.end() == len(key) for match in self._keys.finditer(key)):
            return _OWN_KEY
        return name_of_key(key)

    def spans(self, text: str) -> list[Span]:
        """Return the secrets in a text, in order and with overlapping ones joined."""
        found = _found(text, self._hits(text))
        if self._keys:
            found += _found(text, ((*match.span(), _OWN_KEY_RULE) for match in self._keys.finditer(text)))
        for kind, pattern in self._patterns.items():
            group = pattern.groupindex.get("secret", 0)
            found += ((*match.span(group), kind) for match in pattern.finditer(text) if match[group])
        return _joined(found) if len(found) > 1 else found


def _found(text: str, hits: Iterable[tuple[int, int, Rule]]) -> list[Span]:
    found: list[Span] = []
    first = last = 0  # All the text between these is already known to be secret.
    for start, end, rule in hits:
        # Reading on from every trigger inside one long secret would be quadratic.
        if not first + _EDGE < start < last - _EDGE and (spans := rule.find(text, start, end)):
            found += spans
            since, until, _ = spans[-1]
            first, last = (first, max(last, until)) if first <= since <= last else (since, until)
    return found


def _after_own_key(text: str, start: int, end: int) -> list[Span]:
    return assignments.values_after(text, end, name_around(text, start, end)[0], _OWN_KEY)


_OWN_KEY = Name("sensitive_key", ANY)
_OWN_KEY_RULE = Rule((), "", _after_own_key, lambda *_: True)


def _joined(spans: list[Span]) -> list[Span]:
    """Join overlapping spans. Of two that start together, the one found last names the kind: a shape after a name."""
    joined: list[Span] = []
    for start, end, kind in sorted(spans, key=lambda span: span[0], reverse=True)[::-1]:
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]), joined[-1][2])
        else:
            joined.append((start, end, kind))
    return joined
