"""The hash chain that ties each line of a segment to all the lines before it."""

import hmac
import os
from collections.abc import Callable
from hashlib import sha256

from hansard._model.errors import UsageError

PLAIN = "sha256"
KEYED = "hmac-sha256"

Link = Callable[[bytes], bytes]
"""Maps the previous line's `h`, followed by this line's body, to this line's `h`."""

_OPENING = b',"h":"'
_CLOSING = b'"}'
_TRAILER = len(_OPENING) + 64 + len(_CLOSING)


def find_key(key: str | bytes | None) -> bytes | None:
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
    if key is None:
        return lambda data: sha256(data).hexdigest().encode()
    return lambda data: hmac.digest(key, data, "sha256").hex().encode()


def join_line(body: bytes, digest: bytes) -> bytes:
    """A whole line from its body, which is a JSON object without the closing brace."""
    return b"".join((body, _OPENING, digest, _CLOSING, b"\n"))


def split_line(line: bytes) -> tuple[bytes, bytes] | None:
    """The body and `h` of a line without its line feed, or None if it is not chained."""
    line = line.rstrip(b"\r")
    if line.endswith(_CLOSING) and line.startswith(_OPENING, -_TRAILER):
        return line[:-_TRAILER], line[len(_OPENING) - _TRAILER : -len(_CLOSING)]
    return None
