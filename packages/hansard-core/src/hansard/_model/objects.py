"""Turning one Python object into the nearest of JSON's types. What it holds is left for the caller to turn."""

import sys
from collections import UserList, deque
from collections.abc import Callable, Iterable, Mapping, MappingView, Set
from contextlib import suppress
from enum import Enum
from itertools import islice
from math import isfinite
from types import SimpleNamespace
from typing import Any, cast

Serialize = Callable[[object], object]

MAX_INT = 10**600
"""Python refuses to parse longer integers, at the lowest limit that a program can set."""

_HIDDEN = "[HIDDEN]"
_MAX_HOPS = 8
_MAX_PRINTED = 10_000
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\r"))
_BLOCK = 2**16


class Members(list[tuple[object, object]]):
    """A mapping whose keys may repeat."""


Simple = str | bytes | int | float | bool | None | list[Any] | tuple[Any, ...] | dict[Any, Any]


def simplify(value: object, serialize: Serialize | None) -> Simple:
    """Return a JSON scalar, binary data, or a list, tuple, dict or `Members`. It never raises, and consumes nothing."""
    for _ in range(_MAX_HOPS):
        if is_simple(value):
            return value  # type: ignore[return-value]
        if type(value) is bytes:
            return value if is_binary(value) else as_text(value)
        value = _step(value, serialize)
    return _describe(value)


def is_simple(value: Any) -> bool:
    """Whether `simplify` would return the value as it is."""
    kind = type(value)
    if kind is int:
        return bool(-MAX_INT < value < MAX_INT)
    if kind is float:
        return isfinite(value)
    return (
        kind is str or kind is dict or kind is list or kind is tuple or kind is bool or value is None or kind is Members
    )


def is_binary(data: bytes) -> bool:
    """Whether so many of the bytes are control codes or invalid UTF-8 that the data is not stored as text."""
    allowed = max(len(data) // 16, 256)
    for start in range(0, len(data), _BLOCK):
        block = data[start : start + _BLOCK]
        allowed -= len(block) - len(block.decode("utf-8", "ignore").encode().translate(None, _CONTROL_BYTES))
        if allowed < 0:
            return True
    return False


def as_text(data: bytes) -> str:
    """Return bytes as UTF-8 text, with an escape for each byte that is not."""
    return data.decode("utf-8", "backslashreplace")


def _step(value: object, serialize: Serialize | None) -> object:
    for convert in (_scalar, _collection, serialize, _record):
        # Any of these may run the caller's code, and that may raise anything.
        with suppress(Exception):
            if convert is None or (convert is serialize and _is_standard(value)):
                continue
            result = convert(value)
            if result is not None and result is not value:
                return result
    return _describe(value)


def _is_standard(value: object) -> bool:
    return type(value).__module__.partition(".")[0] in sys.stdlib_module_names


def _scalar(value: Any) -> object:
    if isinstance(value, Enum):
        return value.name if value.value is None or type(value.value) is object else value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        number = int.__int__(value)
        return number if is_simple(number) else hex(number)
    if isinstance(value, float):
        real = float.__float__(value)
        return real if isfinite(real) else {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}[repr(real)]
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(memoryview(value))
    if isinstance(value, BaseException):
        return None
    return _library_scalar(value)


def _library_scalar(value: Any) -> object:
    # By module name, so that recording imports none of them.
    modules = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    if "urllib" in modules and isinstance(value, tuple):
        return value.geturl()  # type: ignore[attr-defined]  # In parts, its password would not be recognised.
    if "numpy" in modules and getattr(value, "shape", None) == ():
        return value.item()
    if "datetime" in modules and hasattr(value, "isoformat"):
        return value.isoformat()
    return (
        None if modules.isdisjoint(("datetime", "decimal", "fractions", "uuid", "pathlib", "ipaddress")) else str(value)
    )


def _collection(value: Any) -> object:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return Members(zip(value._fields, value, strict=True))
    if isinstance(value, dict) or (isinstance(value, Mapping) and _is_standard(value)):
        return _members(value)
    if isinstance(value, list | tuple | deque | UserList | Set | MappingView) and _is_stored(value):
        items = list(cast("Iterable[Any]", value))
        if isinstance(value, set | frozenset):
            with suppress(TypeError):
                return sorted(items)
        return items
    return None


def _is_stored(value: object) -> bool:
    """Whether iterating over a collection runs the standard library's code, which neither consumes nor fetches."""
    owner = next(kind for kind in type(value).__mro__ if "__iter__" in vars(kind))
    return owner.__module__.partition(".")[0] in sys.stdlib_module_names


def _members(mapping: Mapping[object, object]) -> Members:
    for _ in range(3):
        with suppress(RuntimeError, KeyError):  # Another thread is changing it.
            return Members((key, value) for key, value in islice(mapping.items(), 2 * len(mapping) + 1024))
    return Members(dict.items(mapping))  # type: ignore[arg-type]


def _record(value: Any) -> object:
    kind: Any = type(value)
    if isinstance(value, BaseException):
        return _exception(value)
    if hasattr(kind, "__dataclass_fields__"):
        return _attributes(value, sys.modules["dataclasses"].fields(value))
    if hasattr(kind, "model_dump"):
        return value.model_dump()
    if hasattr(kind, "__attrs_attrs__"):
        return _attributes(value, kind.__attrs_attrs__)
    if isinstance(value, Mapping):
        return _members(value)
    # A class that writes its own repr has chosen what to show.
    if kind is SimpleNamespace or (kind.__repr__ is object.__repr__ and not _is_standard(value)):
        return {name: item for name, item in vars(value).copy().items() if not name.startswith("_")} or None
    return None


def _attributes(value: object, fields: Any) -> dict[str, object]:
    """`repr=False` is how a class keeps a field out of logs."""
    return {field.name: getattr(value, field.name, None) if field.repr else _HIDDEN for field in fields}


def _exception(error: BaseException) -> object:
    name = type(error).__name__
    if _holds_too_much(error.args):
        return {"type": name, "args": error.args}
    message = str(error)
    if isinstance(error, BaseExceptionGroup):
        message = f"{error.message} ({'; '.join(str(simplify(inner, None)) for inner in error.exceptions[:20])})"
    return f"{name}: {message}" if message else name


def _holds_too_much(args: tuple[object, ...]) -> bool:
    """Whether printing these could take for ever, as a list that holds one list many times over does."""
    pending: list[Any] = list(args)
    for _ in range(_MAX_PRINTED):
        if not pending:
            return False
        item = pending.pop()
        if type(item) in (dict, list, tuple):
            pending += item.values() if type(item) is dict else item
        if len(pending) > _MAX_PRINTED:
            break
    return True


def _describe(value: object) -> str:
    try:
        return str.__str__(repr(value))
    except Exception as error:
        return f"<{type(value).__name__} whose repr raised {type(error).__name__}>"
