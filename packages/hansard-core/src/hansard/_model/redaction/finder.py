"""Running the rules over texts."""

import re
from collections.abc import Collection

from hansard._model.redaction import assignments, commands, documents, token_formats
from hansard._model.redaction.heuristics import LOOK
from hansard._model.redaction.key_names import (
    ANY,
    DECLARING_WORDS,
    END_OF_NAME,
    STEMS,
    Name,
    name_around,
    name_of_key,
    words_of,
)
from hansard._model.redaction.known_values import KnownValues, occurrences
from hansard._model.redaction.scanner import END, Hit, Rule, Scanner, Span

_EDGE = 96
"""A trigger this near either end of a secret may be the secret's own prefix, or the name of the next one."""
_FEW = 16
"""Among more texts than this, there are likely to be repeats, such as the keys of a table's rows."""

RULES = (*token_formats.RULES, *assignments.RULES, *commands.RULES, *documents.RULES)
_DECLARING = tuple(sorted(DECLARING_WORDS))
_WORDS = commands.PROGRAMS + _DECLARING
# A key or an argument that holds no secret itself may end in a word that makes one of its neighbour.
_ENDINGS = (Rule(STEMS, r"[\]:]{0,2}\0", lambda *_: [], END_OF_NAME), Rule(_WORDS, r"\0", lambda *_: []))
_SCANNER = Scanner(RULES + _ENDINGS)
_STEM = re.compile("|".join(STEMS))
_OWN_KEY = Name("sensitive_key", ANY)


class Finder:
    """Finds secrets by known values and the built-in rules, and by a user's own patterns and key names."""

    def __init__(self, patterns: dict[str, re.Pattern[str]], keys: frozenset[str], known: KnownValues) -> None:
        self._patterns = patterns
        self._known = known
        spellings = "|".join("[_. -]?".join(words_of(key)) for key in sorted(keys, key=len, reverse=True))
        self._keys = (
            re.compile(rf"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=[a-z])(?=[A-Z]))(?i:{spellings})\b") if keys else None
        )

    def name_of_key(self, key: str) -> Name | None:
        """Return what the key of a mapping says about its value."""
        if self._keys and any(match.end() == len(key) for match in self._keys.finditer(key)):
            return _OWN_KEY
        return name_of_key(key)

    def examine(self, texts: Collection[str]) -> dict[str, list[Span]]:
        """Return the secrets of each text that holds any, and an empty list for each that may name another's."""
        distinct = set(texts) if len(texts) > _FEW else texts
        joined = END.join(distinct)
        hits = _SCANNER.hits(distinct, joined)
        if self._patterns or self._keys:  # These may match anywhere, and depend on where a text starts and ends.
            hits = {text: hits.get(text, []) for text in distinct}
        for value in self._known.current():
            if value in joined:
                hits = {text: [] for text in distinct if value in text} | hits
        found = {}
        for text in hits:
            if (spans := self._spans(text, hits[text])) or self._may_name_another(text[-LOOK:]):
                found[text] = spans
        return found

    def _may_name_another(self, text: str) -> bool:
        lower = text.lower()
        if commands.suggests_command(lower) or lower.endswith(_DECLARING):
            return True
        if "/secrets/" in lower or lower.startswith("kubernetes.io/"):
            return True
        return bool((self._keys or _STEM.search(lower[-56:])) and self.name_of_key(text))

    def spans(self, text: str) -> list[Span]:
        """Return the secrets in a text, in order and with overlapping ones joined."""
        return self._spans(text, _SCANNER.hits([text], text).get(text, []))

    def _spans(self, text: str, hits: list[Hit]) -> list[Span]:
        if self._keys:
            hits += ((*key.span(), rule) for key in self._keys.finditer(text) for rule in _OWN_KEY_RULES)
        found = occurrences(text, self._known.current())
        if around := [hit for hit in hits if not hit[2].find]:
            found += documents.secrets(text, around, self.name_of_key)
        found += _found(text, hits)
        for kind, pattern in self._patterns.items():
            group = pattern.groupindex.get("secret", 0)
            found += ((*match.span(group), kind) for match in pattern.finditer(text) if match[group])
        return _joined(found) if found else found


class KnownValueFinder(Finder):
    """Finds known values, and nothing else."""

    def name_of_key(self, key: str) -> None:
        return None

    def examine(self, texts: Collection[str]) -> dict[str, list[Span]]:
        return {text: spans for text in set(texts) if (spans := self.spans(text))}

    def spans(self, text: str) -> list[Span]:
        return _joined(occurrences(text, self._known.current()))


def _found(text: str, hits: list[Hit]) -> list[Span]:
    found: list[Span] = []
    first = last = 0  # All the text between these is already known to be secret.
    for start, end, rule in hits:
        # Reading on from every trigger inside one long secret would be quadratic.
        if rule.find and not first + _EDGE < start < last - _EDGE and (spans := rule.find(text, start, end)):
            found += spans
            since, until, _ = spans[-1]
            first, last = (first, max(last, until)) if first <= since <= last else (since, until)
    return found


def _after_own_key(text: str, start: int, end: int) -> list[Span]:
    return assignments.values_after(text, end, name_around(text, start, end)[0], _OWN_KEY)


_OWN_KEY_RULES = (Rule((), "", _after_own_key), documents.AROUND_NAME)


def _joined(spans: list[Span]) -> list[Span]:
    """Join overlapping spans. Of two that start together, the one found last names the kind: a shape after a name."""
    joined: list[Span] = []
    for start, end, kind in sorted(spans, key=lambda span: span[0], reverse=True)[::-1]:
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]), joined[-1][2])
        elif start < end:
            joined.append((start, end, kind))
    return joined
