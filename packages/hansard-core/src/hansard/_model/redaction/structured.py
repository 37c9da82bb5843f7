"""Removing the secrets from a plain value, in which a key or a neighbour may say that a part is a secret."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from hansard._model.redaction.assignments import is_flag
from hansard._model.redaction.commands import suggests_command
from hansard._model.redaction.finder import Finder
from hansard._model.redaction.heuristics import LOOK
from hansard._model.redaction.key_names import (
    ANY,
    DECLARED_KEYS,
    Name,
    inherited,
    named_by_neighbours,
    paired,
    plain_key,
)
from hansard._model.redaction.scanner import Span
from hansard._model.values import PlainCopy, distinct

_MAX_ARGUMENTS = 64
_NEEDS_QUOTES = re.compile(r"[\s<>]|[;&|][^;&|]|[^;&|][;&|]")  # An operator by itself ends the command.
_PRINTABLE = re.compile(r"[ -~\s]{6}")
_COLUMN_KEYS = ("columns", "headers", "header", "fields")


def redact(finder: Finder, copy: PlainCopy) -> list[str]:
    """Remove the secrets from a copy's fields, and return their kinds. The names of the fields say nothing."""
    found = finder.examine([text for text in copy.texts if type(text) is str] if copy.has_binary else copy.texts)
    if not found and not copy.has_binary:
        return []
    removal = _Removal(finder, found)
    for key, value in copy.fields.items():
        copy.fields[key] = removal.value(value, None)
    return list(removal.kinds)


def replaced(text: str, spans: list[Span]) -> str:
    """Return a text with a mark in place of each secret."""
    pieces: list[str] = []
    done = 0
    for start, end, kind in spans:
        pieces += text[done:start], f"[REDACTED:{kind}]"
        done = end
    return "".join([*pieces, text[done:]])


class _Removal:
    """One pass over a value, which replaces its secrets in place and notes their kinds."""

    def __init__(self, finder: Finder, found: dict[str, list[Span]]) -> None:
        self.kinds: dict[str, None] = {}
        self._finder = finder
        self._found = found
        self._redacted: dict[str, str] = {}

    def value(self, value: Any, name: Name | None) -> Any:
        """Return a value without its secrets. `name` is what its surroundings say about it."""
        kind = type(value)
        if kind is dict:
            return value if not name and self._passes_over(value, value.items()) else self._mapping(value, name)
        if kind is list:
            is_table = value and type(value[0]) is list
            return (
                self._list(value, name) if name or is_table or not self._passes_over(value, enumerate(value)) else value
            )
        if kind is str:
            return self._text(value, name)
        if name and name.takes == ANY and kind is not bool and value is not None:
            return self._replaced("", [(0, 0, name.kind)])
        return self._binary(value) if kind is bytes else value

    def _passes_over(self, container: Any, items: Iterable[tuple[Any, Any]]) -> bool:
        """Redact only what is nested in a container, unless one of its own keys or strings holds or names a secret."""
        found, nested = self._found, []
        for place, item in items:
            kind = type(item)
            if place in found or (kind is str and item in found):
                return False
            if kind is dict or kind is list or kind is bytes:
                if place in _COLUMN_KEYS:
                    return False
                nested.append(place)
        for place in nested:
            container[place] = self.value(container[place], None)
        return True

    def _replaced(self, text: str, spans: list[Span]) -> str:
        self.kinds.update((kind, None) for _, _, kind in spans)
        return replaced(text, spans)

    def _text(self, text: str, name: Name | None) -> str:
        spans = self._found.get(text)
        if name and name.accepts(text) and not (spans and spans[0][:2] == (0, len(text))):
            return self._replaced("", [(0, 0, name.kind)])
        if spans and text not in self._redacted:
            self._redacted[text] = self._replaced(text, spans)
        return self._redacted[text] if spans else text

    def _binary(self, data: bytes) -> bytes:
        """Remove the secrets from any text in binary data. A name followed by noise is there by chance."""
        text = data.decode("latin-1")
        spans = [span for span in self._finder.spans(text) if span[2] == "log_key" or _PRINTABLE.match(text, *span[:2])]
        return self._replaced(text, spans).encode("latin-1") if spans else data

    def _mapping(self, mapping: dict[str, Any], name: Name | None) -> dict[str, Any]:
        """Redact each value under what names it: a neighbour, its key, or the mapping's own name."""
        name_of = self._finder.name_of_key
        keys = [plain_key(key[-LOOK:]) for key in mapping]
        named = (
            {}
            if DECLARED_KEYS.isdisjoint(keys)
            else named_by_neighbours(zip(keys, mapping.values(), strict=True), name_of)
        )
        heading = next((mapping[key] for key in _COLUMN_KEYS if key in mapping), None)
        values = []
        for plain, (key, item) in zip(keys, mapping.items(), strict=True):
            if heading and type(item) is list:
                self._columns(heading, item)
            own = name if name and name.is_declared else named.get(plain) or name_of(key) or inherited(name, key)
            values.append(self.value(item, own))
        return dict(zip(distinct([self._text(key, None) for key in mapping]), values, strict=True))

    def _list(self, items: list[Any], name: Name | None) -> list[Any]:
        """Redact each item under what names it: an option or a header's name before it, or the list's own name."""
        if len(items) > 1 and type(items[0]) is list and (len(items[0]) > 2 or self._is_heading_pair(items[0])):
            self._columns(items[0], items[1:])
        names = [name] * len(items)
        for index, (label, item) in enumerate(pairwise(items), 1):
            if type(label) is not str or label not in self._found:
                continue
            if label.startswith("-"):
                if is_flag(label) and not (type(item) is str and item.startswith("--")):
                    names[index] = self._finder.name_of_key(label) or name
            elif len(items) == 2 and not name:
                names[index] = paired(self._finder.name_of_key(label), label)
        arguments = self._arguments(items)
        return [
            self._replaced(item, arguments[index]) if index in arguments and not name else self.value(item, name)
            for index, (item, name) in enumerate(zip(items, names, strict=True))
        ]

    def _is_heading_pair(self, pair: list[Any]) -> bool:
        """Whether two items head two columns. If the first were the sensitive one, it would name the second."""
        return len(pair) == 2 and type(pair[0]) is str and pair[0] not in self._found

    def _columns(self, heading: object, rows: list[Any]) -> None:
        """Redact the cells of a table's rows that stand under a sensitive title."""
        if type(heading) is not list or not all(type(title) is str and title.isidentifier() for title in heading):
            return
        for index, title in enumerate(heading):
            if name := self._finder.name_of_key(title):
                for row in rows:
                    if type(row) is list and len(row) == len(heading):
                        row[index] = self.value(row[index], name)

    def _arguments(self, items: list[Any]) -> dict[int, list[Span]]:
        """Read a list as the command line that it stands for, and return the secrets in its items."""
        words = [item if type(item) is str else "0" for item in items[:_MAX_ARGUMENTS]]
        if not any(word in self._found and suggests_command(word) for word in words):
            return {}
        quoted = [f"'{word}'" if _NEEDS_QUOTES.search(word) else word for word in words]
        spans = self._finder.spans(" ".join(quoted))
        secrets, at = {}, 0
        for index, (word, written) in enumerate(zip(words, quoted, strict=True)):
            first, last = at + (written != word), at + (written != word) + len(word)
            inside = [span for span in spans if span[0] < last and span[1] > first]
            if inside and type(items[index]) is str:
                own = [(start + first, end + first, kind) for start, end, kind in self._found.get(word, ())]
                start, end = min(span[0] for span in inside + own), max(span[1] for span in inside + own)
                secrets[index] = [(max(start - first, 0), end - first, inside[0][2])]
            at += len(written) + 1
        return secrets
