"""Copying any Python value into JSON's own types, and writing the copy as JSON within the limits of size."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain, islice
from math import isfinite
from typing import Any

from hansard._model.objects import MAX_INT, Members, Serialize, as_text, simplify

MAX_PAYLOAD_BYTES = 32 * 2**20
MAX_STRING_BYTES = 8 * 2**20
MAX_DEPTH = 100
MAX_ITEMS = 4_000_000
"""How many items the lists and mappings of one payload may hold together."""
MAX_REPEATED_ITEMS = 500_000
"""How many more items a payload may hold in repeats of a shared list or mapping than in everything else."""

_SHARED_BYTES = MAX_PAYLOAD_BYTES - 2 * 2**20
_FIELD_BYTES = 32 * 2**10
"""The room left for each field, however large those before it were. What `_SHARED_BYTES` leaves over pays for it."""
_FIELD_ITEMS = 1000
_SMALL = 256
_SLICE = 2**14
"""About how many bytes of JSON are made in one call, during which no other thread can run."""
_ITEM_BYTES = 8
"""About how many bytes of JSON an item takes, besides its text."""
_TABLE_ROWS = 8
_SCALARS = frozenset((str, int, float, bool, type(None)))
_SURROGATE = re.compile("[\ud800-\udfff]")


class PlainCopy:
    """A copy of an event's fields that holds only JSON's types, and `bytes` for binary data. Nobody else refers to it.

    `texts` lists every string and nested key in `fields`, and the binary data if `has_binary`. `items` counts what
    its lists and mappings hold.
    """

    def __init__(self, fields: dict[str, object], serialize: Serialize | None) -> None:
        self.texts: list[Any] = []
        self.has_binary = False
        self._serialize = serialize
        self.items = self._repeated = 0
        self._seen: dict[int, object] = {}  # An entry keeps its object alive, so no id is used again.
        self._simplified: dict[int, object] = {}
        self.fields: dict[str, Any] = fields.copy()
        for key, value in fields.items():
            if type(value) is str:
                self.texts.append(value)
            elif value is not None:
                self.items = min(self.items, MAX_ITEMS - _FIELD_ITEMS)
                self.fields[key] = self._copy(value, ())

    def _copy(self, value: Any, parents: tuple[int, ...]) -> Any:
        """Return the plain copy of any value. `parents` has the ids of the containers that it is in."""
        identity, kind = id(value), type(value)
        is_repeat, self._seen[identity] = identity in self._seen, value
        if kind is not dict and kind is not list:
            if not is_repeat:
                self._simplified[identity] = simplify(value, self._serialize)
            value = self._simplified[identity]
            kind = type(value)
            if kind not in (dict, list, tuple, Members):
                if kind is str or kind is bytes:
                    self.texts.append(value)
                    self.has_binary |= kind is bytes
                return value
        if is_repeat and value:
            if identity in parents:
                return "[CUT: cycle]"
            if 2 * self._repeated > MAX_REPEATED_ITEMS + self.items:
                return _cut("repeated", value, parents)
            self._repeated += len(value)
        try:
            if len(parents) < MAX_DEPTH:
                return self._container(value, (*parents, identity))
        except RecursionError:  # The caller was already near the end of the stack.
            pass
        return _cut("too deep", value, parents)

    def _container(self, value: Any, parents: tuple[int, ...]) -> Any:
        """Copy a container in one step, which no other thread can interrupt, and then make its items plain."""
        texts, kind = self.texts, type(value)
        copy: Any = value.copy() if kind is dict else Members(value) if kind is Members else list(value)
        self.items += len(copy)
        if self.items > MAX_ITEMS:
            copy = _first_items(copy, max(len(copy) - (self.items - MAX_ITEMS), 0))
        if kind is dict or kind is Members:
            for key in copy:
                if type(key) is not str or not key.isascii():
                    copy = self._with_text_keys(copy, parents)
                    break
            copy = copy or {}
            texts += copy
        elif len(copy) >= _TABLE_ROWS and (rows := self._table(copy, parents)):
            return rows
        for place, item in copy.items() if type(copy) is dict else enumerate(copy):
            kind = type(item)
            if kind is str:
                texts.append(item)
            elif kind is int:
                if abs(item) >= MAX_INT:
                    copy[place] = self._copy(item, parents)
            elif not (kind is bool or item is None or (kind is float and isfinite(item))):
                copy[place] = self._copy(item, parents)
        return copy

    def _table(self, rows: list[Any], parents: tuple[int, ...]) -> list[Any] | None:
        """Return the copy of distinct dicts that hold only short keys and plain scalars, or None for any other list.

        This is how a query's result looks. Each check here covers all the rows in one call, which halves the time.
        """
        if set(map(type, rows)) != {dict} or not _SCALARS.issuperset(map(type, list(rows[0].values()))):
            return None
        seen, size = dict(zip(map(id, rows), rows, strict=True)), sum(map(len, rows))
        if len(seen) < len(rows) or not self._seen.keys().isdisjoint(seen):
            return None
        if self.items + size > MAX_ITEMS or len(parents) >= MAX_DEPTH:
            return None
        rows = list(map(dict.copy, rows))
        keys, values = set().union(*rows), list(chain.from_iterable(map(dict.values, rows)))
        if not all(type(key) is str and key.isascii() and len(key) < _SMALL for key in keys):
            return None
        if not _SCALARS.issuperset(map(type, values)):
            return None
        if not all(abs(value) < MAX_INT for value in values if type(value) is int or type(value) is float):
            return None
        self._seen |= seen
        self.items += size
        self.texts += keys
        self.texts += [value for value in values if type(value) is str]
        return rows

    def _with_text_keys(self, mapping: Any, parents: tuple[int, ...]) -> dict[str, object]:
        """Spell each key that is not a string as its JSON."""
        members = list(mapping.items()) if type(mapping) is dict else mapping
        keys = [key if type(key) is str else self._copy(key, parents) for key, _ in members]
        spelled = [key if type(key) is str else as_text(key) if type(key) is bytes else _spell_key(key) for key in keys]
        valid = [key.encode("utf-8", "backslashreplace").decode() for key in spelled]
        return dict(zip(distinct(valid), (item for _, item in members), strict=True))


def _cut(why: str, container: Any, parents: tuple[int, ...]) -> object:
    """Return the mark for a container that is left out. A field that was a mapping stays one."""
    mark = f"[CUT: {why}, {len(container)} items]"
    return {mark: None} if not parents and type(container) in (dict, Members) else mark


def _first_items(container: Any, count: int) -> Any:
    """Return the start of a container, with a last item or key that says how much is left out."""
    mark = f"[CUT: too large, {len(container) - count} more items]"
    if type(container) is dict:
        return dict(islice(container.items(), count)) | {mark: None}
    return type(container)([*container[:count], (mark, None) if type(container) is Members else mark])


def distinct(keys: list[str]) -> list[str]:
    """Number the keys that became the same when they were converted or redacted, so that no value is lost."""
    taken = set(keys)
    if len(taken) == len(keys):
        return keys
    counts: dict[str, int] = {}
    numbered = []
    for key in keys:
        counts[key] = counts.get(key, 0) + 1
        while counts[key] > 1 and f"{key} ({counts[key]})" in taken:
            counts[key] += 1
        numbered.append(key if counts[key] == 1 else f"{key} ({counts[key]})")
    return numbered


def _data_url(data: bytes) -> str:
    return f"data:application/octet-stream;base64,{b64encode(data).decode()}"


_spell_key = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_text).encode
_dumps = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"), default=_data_url).encode


def to_json(copy: PlainCopy) -> bytes:
    """Return the copy's fields as one line of JSON. Redact it first, so that no cut or digest gives a secret away."""
    characters = sum(map(len, copy.texts))
    if characters <= MAX_PAYLOAD_BYTES:
        line = _line(copy.fields, characters + _ITEM_BYTES * copy.items)
        if len(line) <= MAX_STRING_BYTES:
            return line
    fields, used = {}, 0
    for key, value in copy.fields.items():
        fields[key], size = _fitted(value, max(_SHARED_BYTES - used, _FIELD_BYTES))
        used += size
    return _line(fields, used)


def _line(value: object, size: int = 0) -> bytes:
    """Return a plain value as JSON in which nothing counts as the end of a line. `size` is its expected length."""
    if size > _SLICE:
        return b"".join(_in_slices(value, size))
    text = _dumps(value)
    if text.isascii():
        return text.encode()
    text = text.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    try:
        return text.encode()
    except UnicodeEncodeError:  # A lone surrogate is spelled out, since many parsers refuse its JSON escape.
        return _SURROGATE.sub(lambda match: f"\\\\u{ord(match[0]):04x}", text).encode()


def _in_slices(value: Any, size: int) -> Iterator[bytes]:
    """Yield the bytes of `_line(value)` in pieces, so that a large value does not hold up an event loop.

    The items of a list or mapping are taken to have equal shares of its `size`.
    """
    value = _data_url(value) if type(value) is bytes else value
    if type(value) is str and len(value) > _SLICE:
        yield b'"'
        yield from (_line(value[at : at + _SLICE])[1:-1] for at in range(0, len(value), _SLICE))
        yield b'"'
    elif type(value) in (dict, list) and value and size > _SLICE:
        is_mapping, step = type(value) is dict, max(len(value) * _SLICE // size, 1)
        items = iter(value.items() if is_mapping else value)
        for at in range(0, len(value), step):
            yield b"," if at else b"{" if is_mapping else b"["
            if step > 1:
                yield _line(type(value)(islice(items, step)))[1:-1]
            elif is_mapping:
                key, item = next(items)
                yield _line(key) + b":"
                yield from _in_slices(item, size // len(value))
            else:
                yield from _in_slices(next(items), size // len(value))
        yield b"}" if is_mapping else b"]"
    else:
        yield _line(value)


def _fitted(value: Any, room: int) -> tuple[Any, int]:
    """Return a plain value cut to about `room` bytes of JSON, and its size."""
    if type(value) is str or type(value) is bytes:
        text = _data_url(value) if isinstance(value, bytes) else value
        return _fitted_text(text, min(max(room, _SMALL), MAX_STRING_BYTES))
    if type(value) is not dict and type(value) is not list:
        return value, len(repr(value))
    keys: list[str] = []
    items: list[object] = []
    size = 2
    for key, item in value.items() if type(value) is dict else (("", item) for item in value):
        if size >= room:
            mark = f"[CUT: too large, {len(value) - len(items)} more items]"
            keys.append(mark)
            items.append(None if type(value) is dict else mark)
            size += _SMALL
            break
        key, key_size = _fitted(key, room - size) if type(value) is dict else (key, 0)
        item, item_size = _fitted(item, room - size - key_size)
        keys.append(key)
        items.append(item)
        size += key_size + item_size + 2
    return dict(zip(keys, items, strict=True)) if type(value) is dict else items, size


def _fitted_text(text: str, room: int) -> tuple[str, int]:
    size = len(_line(text[:room], min(len(text), room)))
    excess = size - 2 - room
    if len(text) <= room and excess <= 0:
        return text, size
    kept = max(min(len(text), room) - max(excess, 0), room // 7)  # A character takes from one byte to seven.
    digest = sha256(text.encode("utf-8", "backslashreplace")).hexdigest()
    cut = f"{text[:kept]}[CUT: too long, {len(text)} characters, sha256:{digest}]"
    return cut, len(_line(cut, len(cut)))
