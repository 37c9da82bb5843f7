"""The single way from a caller's values to the bytes of an event."""

from collections.abc import Iterable
from json.encoder import c_make_encoder, encode_basestring  # type: ignore[attr-defined]
from typing import Any

from hansard._model.objects import MAX_INT, Serialize
from hansard._model.redaction import Redactor
from hansard._model.values import MAX_DEPTH, MAX_STRING_BYTES, JsonWriter, to_utf8

# `json.dumps` builds this anew on every call, which takes longer than encoding a small event.
_encode_plain = c_make_encoder(None, None, encode_basestring, None, ":", ",", False, False, False)

_PLAIN_ROOM = MAX_STRING_BYTES // 6
"""Characters that fit every limit, however they are escaped."""
_ITEM = 32
_MIN_INT = -MAX_INT


def encode(fields: dict[str, object], redactor: Redactor | None, serialize: Serialize | None) -> bytes:
    """Return `fields` as one line of strict JSON, with every value made safe, redacted and cut to the limits.

    The keys are kept as they are. A last member, `redacted`, lists the kinds of any secrets that were removed.
    `serialize` may turn objects from outside the standard library into other values. No value makes this raise.
    """
    try:
        # Most events are plain and clean. The text that is checked is the text that is returned, so another thread
        # cannot slip a secret in between.
        if _room_after(fields.values(), _PLAIN_ROOM, MAX_DEPTH) >= 0:
            json = "".join(_encode_plain(fields, 0))
            if len(json) <= _PLAIN_ROOM and (redactor is None or not redactor.finder.suspects(json)):
                return to_utf8(json)
    except (ValueError, TypeError, RuntimeError):
        pass  # NaN, a lone surrogate, a stack that is nearly full, or a value that another thread has just changed.
    screen = redactor.screen() if redactor else None
    data = JsonWriter(screen, serialize).fields(fields)
    if screen and screen.kinds:
        return b'%b,"redacted":%b}' % (data[:-1], "".join(_encode_plain(list(screen.kinds), 0)).encode())
    return data


def _room_after(values: Iterable[Any], room: int, depth: int) -> int:
    """Take the rough size of some values from `room`. Negative unless they fit and are all of JSON's own types."""
    for value in values:
        kind = type(value)
        if kind is str:
            room -= len(value)
        elif kind is dict or kind is list or kind is tuple:
            room -= _ITEM * len(value)
            if room < 0 or not depth:
                return -1
            if kind is dict:
                for key in value:
                    if type(key) is not str:
                        return -1
                    room -= len(key)
                value = value.values()
            room = _room_after(value, room, depth - 1)
            if room < 0:
                return -1
        elif not (_MIN_INT < value < MAX_INT if kind is int else value is None or kind is bool or kind is float):
            return -1
    return room
