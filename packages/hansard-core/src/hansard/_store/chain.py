"""The hash chain that ties each line of a segment to all the lines before it."""

import os
from collections.abc import Callable

from hansard._model.errors import UsageError

PLAIN = "sha256"
KEYED = "hmac-sha256"

Key = str | bytes | None
"""A key as a caller gives it. None stands for `HANSARD_KEY`."""

Link = Callable[[bytes], bytes]
"""Maps the previous line's `h`, followed by this line's body, to this line's `h`."""

_OPENING = b',"h":"'
_CLOSING = b'"}'
_AT_CLOSING = slice(-len(_CLOSING), None)
_AT_DIGEST = slice(_AT_CLOSING.start - 64, _AT_CLOSING.start)
_AT_OPENING = slice(_AT_DIGEST.start - len(_OPENING), _AT_DIGEST.start)
_AT_BODY = slice(_AT_OPENING.start)


def find_key(key: Key) -> bytes | None:
    """The given key, or else `HANSARD_KEY`. Space around a text key is dropped, as files and shells tend to add it."""
    if key is None:
        return os.fsencode(os.environ.get("HANSARD_KEY", "").strip()) or None
    if not isinstance(key, str | bytes):
        raise TypeError(f"key must be str or bytes, not {type(key).__name__}")
    found = os.fsencode(key.strip()) if isinstance(key, str) else key
    if not found:
        raise UsageError("key is empty: pass a secret, or None for a plain chain")
    return found


def linker(key: bytes | None) -> Link:
    from hashlib import sha256  # slow to import, and most commands hash nothing

    if key is None:
        return lambda data: sha256(data).hexdigest().encode()
    import hmac

    primed = hmac.new(key, digestmod="sha256")  # a copy costs much less than preparing the key again

    def link(data: bytes) -> bytes:
        mac = primed.copy()
        mac.update(data)
        return mac.hexdigest().encode()

    return link


def join_line(body: bytes, digest: bytes) -> bytes:
    """A whole line from its body, which is a JSON object without the closing brace."""
    return b"".join((body, _OPENING, digest, _CLOSING, b"\n"))


def split_line(line: bytes) -> tuple[bytes, bytes] | None:
    """The body and `h` of a line without its line feed, or None if it is not chained."""
    line = line.rstrip(b"\r")
    if line[_AT_CLOSING] == _CLOSING and line[_AT_OPENING] == _OPENING:
        return line[_AT_BODY], line[_AT_DIGEST]
    return None
