"""Writing any Python value as JSON of bounded size and depth."""

from collections.abc import Iterator, Sequence
from json.encoder import encode_basestring
from typing import Any, NamedTuple, Protocol

from hansard._model.objects import Members, Serialize, Simple, is_simple, simplify

MAX_PAYLOAD_BYTES = 32 * 2**20
MAX_STRING_BYTES = 8 * 2**20
MAX_DEPTH = 100
MAX_REPEATED_BYTES = 2 * 2**20
"""How much more a payload may hold in repeats of a shared list or mapping than in everything else."""

_SHARED_BYTES = MAX_PAYLOAD_BYTES - 2 * 2**20
_FIELD_BYTES = 32 * 2**10
"""Left for each field however large those before it were. What `_SHARED_BYTES` leaves over pays for it."""
_SMALL = 256
_MAX_DIGESTED = 100_000
"""Containers read for digests in one payload. Objects can make up new ones for ever."""


class Screen(Protocol):
    """What removes secrets. A `name` is whatever it wants to be told again about a part of a value."""

    def text(self, text: str, name: Any) -> str: ...
    def number(self, name: Any) -> str | None: ...
    def members(self, keys: Sequence[str], values: Sequence[object], name: Any) -> Sequence[Any]: ...
    def items(self, values: Sequence[object], name: Any) -> Sequence[Any]: ...


class _Parts(NamedTuple):
    """A container as it was at one moment. A list has no keys."""

    keys: list[str] | None
    values: list[Simple]
    names: Sequence[Any]


def to_utf8(json: str) -> bytes:
    """Encode JSON so that nothing in it counts as the end of a line."""
    if not json.isascii():
        json = json.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    return json.encode()


def _quoted(text: str) -> bytes:
    return to_utf8(encode_basestring(text))


def _sha256(data: bytes) -> Any:
    from hashlib import sha256  # Loading OpenSSL takes milliseconds, and cuts are rare.

    return sha256(data)


def _is_container(value: object) -> bool:
    return isinstance(value, dict | list | tuple)


class JsonWriter:
    """Writes one payload. Text is screened before it is cut or digested, so neither can give a secret away."""

    def __init__(self, screen: Screen | None, serialize: Serialize | None) -> None:
        self._screen = screen
        self._serialize = serialize
        self._out = bytearray()
        self._limit = _SHARED_BYTES
        self._repeated = 0
        self._digested = 0
        self._open: set[int] = set()
        # Each entry of these keeps its object alive, since a freed object's id is used again.
        self._simplified: dict[int, tuple[object, Simple]] = {}
        self._screened: dict[tuple[int, Any], tuple[str, str]] = {}
        self._written: dict[tuple[int, Any], tuple[object, int, int, int]] = {}
        self._digests: dict[tuple[int, Any], tuple[object, bytes]] = {}

    def fields(self, fields: dict[str, object]) -> bytes:
        """Return a JSON object with the same keys."""
        out = self._out
        for key, value in fields.items():
            out += (b"," if out else b"{") + _quoted(key) + b":"
            self._limit = max(_SHARED_BYTES, len(out) + _FIELD_BYTES)
            self._write(self._simple(value), None, 0)
        return bytes(out + b"}") if out else b"{}"

    def _simple(self, value: Any) -> Simple:
        if is_simple(value):
            return value  # type: ignore[no-any-return]
        if id(value) not in self._simplified:
            self._simplified[id(value)] = value, simplify(value, self._serialize)
        return self._simplified[id(value)][1]

    def _write(self, value: Any, name: Any, depth: int) -> None:
        if type(value) is str:
            self._out += self._fitted(self._text(value, name))
        elif _is_container(value):
            start = len(self._out)
            try:
                self._container(value, name, depth)
            except RecursionError:  # The caller was already near the end of the stack.
                del self._out[start:]
                self._written.clear()
                self._out += self._cut(value, name, "too deep", depth)
        else:
            self._out += self._scalar(value, name)

    def _scalar(self, value: object, name: Any) -> bytes:
        if value is None or type(value) is bool:
            return b"null" if value is None else b"true" if value else b"false"
        mark = self._screen.number(name) if name and self._screen else None
        return _quoted(mark) if mark else repr(value).encode()

    def _text(self, text: str, name: Any) -> str:
        """Return the text as valid Unicode, screened."""
        key = id(text), name
        if key in self._screened:
            return self._screened[key][1]
        # A lone surrogate is spelled out, since many parsers refuse its JSON escape.
        clean = text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()
        clean = self._screen.text(clean, name) if self._screen else clean
        self._screened[key] = text, clean
        return clean

    def _fitted(self, text: str) -> bytes:
        room = min(MAX_STRING_BYTES, max(self._limit - len(self._out), _SMALL))
        head = text[:room]
        quoted = _quoted(head)
        excess = len(quoted) - 2 - room
        if len(text) <= room and excess <= 0:
            return quoted
        # A character takes from one byte to six.
        head = head[: max(len(head) - max(excess, 0), room // 6)]
        return _quoted(f"{head}[CUT: too long, {len(text)} characters, sha256:{_sha256(text.encode()).hexdigest()}]")

    def _container(self, value: Any, name: Any, depth: int) -> None:
        out, key = self._out, (id(value), name)
        if id(value) in self._open:
            out += b'"[CUT: cycle]"'
            return
        if depth >= MAX_DEPTH:
            out += self._cut(value, name, "too deep", depth)
            return
        if depth and key in self._written and self._repeat(value, name, depth):
            return
        start = len(out)
        self._open.add(id(value))
        try:
            self._parts(self._take_apart(value, name, depth), depth)
        finally:
            self._open.discard(id(value))
        if len(out) - start > _SMALL:
            self._written[key] = value, start, len(out), depth

    def _repeat(self, value: object, name: Any, depth: int) -> bool:
        """Copy or cut a container that was written before. False if it has to be written afresh."""
        out = self._out
        _, start, end, first_depth = self._written[id(value), name]
        size = end - start
        if self._repeated + size > MAX_REPEATED_BYTES + len(out) - self._repeated:
            out += self._cut(value, name, "repeated", depth)
            return True
        if depth > first_depth or len(out) + size > self._limit:
            return False
        self._repeated += size
        out += out[start:end]
        return True

    def _take_apart(self, value: Any, name: Any, depth: int) -> _Parts:
        screen, simple = self._screen, self._simple
        # Copying a dict or a list is one step, which no other thread can interrupt.
        if type(value) is dict:
            value = value.copy()
            raw_keys, values = list(value), list(value.values())
        elif type(value) is Members:
            raw_keys, values = [key for key, _ in value], [item for _, item in value]
        else:
            values = [item if type(item) is str else simple(item) for item in value[:]]
            return _Parts(None, values, screen.items(values, name) if screen else [None] * len(values))
        keys = [key if type(key) is str else self._key(key, depth) for key in raw_keys]
        values = [item if type(item) is str else simple(item) for item in values]
        return _Parts(keys, values, screen.members(keys, values, name) if screen else [None] * len(values))

    def _key(self, key: object, depth: int) -> str:
        """Spell a key that is not a string as its JSON."""
        key = self._simple(key)
        if type(key) is str:
            return key
        saved = self._out, self._written, self._limit, self._repeated
        self._out, self._written, self._limit, self._repeated = bytearray(), {}, _FIELD_BYTES, 0
        try:
            self._write(key, None, depth + 1)
            return self._out.decode()
        finally:
            self._out, self._written, self._limit, self._repeated = saved

    def _parts(self, parts: _Parts, depth: int) -> None:
        out = self._out
        keys = None if parts.keys is None else _distinct([self._text(key, None) for key in parts.keys])
        out += b"[" if keys is None else b"{"
        for index, value in enumerate(parts.values):
            if index:
                out += b","
            if len(out) >= self._limit:
                rest = _Parts(parts.keys and parts.keys[index:], parts.values[index:], parts.names[index:])
                mark = _quoted(f"[CUT: too large, {len(rest.values)} more items, sha256:{self._digest(rest).hex()}]")
                out += mark if keys is None else mark + b":null"
                break
            if keys is not None:
                out += self._fitted(keys[index]) + b":"
            self._write(value, parts.names[index], depth + 1)
        out += b"]" if keys is None else b"}"

    def _cut(self, value: Any, name: Any, why: str, depth: int) -> bytes:
        digest = self._digest(_Parts(None, [value], [name])).hex()
        mark = _quoted(f"[CUT: {why}, {len(value)} items, sha256:{digest}]")
        return b"{%b:null}" % mark if depth == 0 and type(value) in (dict, Members) else mark

    def _digest(self, parts: _Parts) -> bytes:
        """Hash what is cut. Each container is read once, and without recursion, as it may be of any depth."""
        digests = self._digests
        stack: list[tuple[Any, Any, Any, Iterator[tuple[Simple, Any]]]] = [(None, None, *self._begin_digest(parts))]
        while True:
            container, container_name, state, rest = stack[-1]
            for value, name in rest:
                key = id(value), name
                if type(value) is str:
                    if key not in digests:
                        digests[key] = value, _sha256(self._text(value, name).encode()).digest()
                elif not _is_container(value):
                    state.update(self._scalar(value, name) + b",")
                    continue
                elif key not in digests:
                    digests[key] = value, b"..."  # What a cycle back to it is hashed as.
                    self._digested += 1
                    if self._digested <= _MAX_DIGESTED:
                        stack.append((value, name, *self._begin_digest(self._take_apart(value, name, MAX_DEPTH - 8))))
                        break
                state.update(digests[key][1])
            else:
                stack.pop()
                if not stack:
                    return bytes(state.digest())
                digests[id(container), container_name] = container, state.digest()
                stack[-1][2].update(state.digest())

    def _begin_digest(self, parts: _Parts) -> tuple[Any, Iterator[tuple[Simple, Any]]]:
        keys = parts.keys and [self._text(key, None) for key in parts.keys]
        return _sha256(ascii(keys).encode()), zip(parts.values, parts.names, strict=True)


def _distinct(keys: list[str]) -> list[str]:
    """Number the keys that became the same when they were converted or redacted, so that no value is lost."""
    taken = set(keys)
    if len(taken) == len(keys):
        return keys
    counts: dict[str, int] = {}
    distinct = []
    for key in keys:
        counts[key] = counts.get(key, 0) + 1
        while counts[key] > 1 and f"{key} ({counts[key]})" in taken:
            counts[key] += 1
        distinct.append(key if counts[key] == 1 else f"{key} ({counts[key]})")
    return distinct
