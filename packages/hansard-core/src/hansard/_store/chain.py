"""The hash chain ties each line of a segment to all the lines before it."""

import hmac
import os
from codecs import BOM_UTF8
from collections.abc import Callable
from hashlib import sha256

from hansard._model.errors import UsageError

PLAIN = "sha256"
KEYED = "hmac-sha256"

Key = str | bytes | None
"""A key as a caller gives it. None stands for `HANSARD_KEY_FILE` or `HANSARD_KEY`."""

Link = Callable[[bytes], bytes]
"""A link maps the previous line's `h`, followed by this line's body, to this line's `h`."""

_MAX_KEY_BYTES = 2**16
_OPENING = b',"h":"'
_CLOSING = b'"}'
_AT_CLOSING = slice(-len(_CLOSING), None)
_AT_DIGEST = slice(_AT_CLOSING.start - 64, _AT_CLOSING.start)
_AT_OPENING = slice(_AT_DIGEST.start - len(_OPENING), _AT_DIGEST.start)
_AT_BODY = slice(_AT_OPENING.start)


def find_key(key: Key) -> bytes | None:
    """Return the given key, or else the one that `HANSARD_KEY_FILE` or `HANSARD_KEY` gives, or else None."""
    if key is None:
        return _key_from_environment()
    if not isinstance(key, str | bytes):
        raise TypeError(f"key must be str or bytes, not {type(key).__name__}")
    found = _text_key(key) if isinstance(key, str) else key
    if not found:
        raise UsageError("key is empty: pass a secret, or None for a plain chain")
    return found


def read_key_file(path: str, setting: str) -> bytes:
    """Return the key in a text file. Errors name the `setting` and not `path`, which may be a misplaced key."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(_MAX_KEY_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{setting} cannot be read: {error.strerror}") from None
    key = _text_key(os.fsdecode(data.removeprefix(BOM_UTF8)))
    if not key or b"\0" in key or len(data) > _MAX_KEY_BYTES:
        raise UsageError(f"{setting} must hold the key as UTF-8 text, of at most {_MAX_KEY_BYTES >> 10} KiB")
    return key


def _key_from_environment() -> bytes | None:
    direct = _text_key(os.environ.get("HANSARD_KEY", ""))
    if not (path := os.environ.get("HANSARD_KEY_FILE", "").strip()):
        return direct or None
    key = read_key_file(path, "HANSARD_KEY_FILE")
    if direct and direct != key:
        raise UsageError("HANSARD_KEY_FILE and HANSARD_KEY give different keys: unset one of them")
    return key


def _text_key(text: str) -> bytes:
    """Return a text key's bytes, without the space that files and shells tend to add around it."""
    return os.fsencode(text.strip())


def linker(key: bytes | None) -> Link:
    """Return the function that computes each line's `h`, with the key if there is one."""
    if key is None:
        return lambda data: sha256(data).hexdigest().encode()
    primed = hmac.new(key, digestmod="sha256")  # a copy costs much less than preparing the key again

    def link(data: bytes) -> bytes:
        mac = primed.copy()
        mac.update(data)
        return mac.hexdigest().encode()

    return link


def join_line(body: bytes, digest: bytes) -> bytes:
    """Make a whole line from its body, which is a JSON object without the closing brace."""
    return b"".join((body, _OPENING, digest, _CLOSING, b"\n"))


def split_line(line: bytes) -> tuple[bytes, bytes] | None:
    """Return the body and `h` of a line, or None if it is not chained."""
    line = line.rstrip(b"\r\n")
    if line[_AT_CLOSING] == _CLOSING and line[_AT_OPENING] == _OPENING:
        return line[_AT_BODY], line[_AT_DIGEST]
    return None


def last_hash(lines: list[bytes], previous: bytes, link: Link) -> bytes | None:
    """Return the last `h` of lines that are just as a writer leaves them and follow `previous`, or else None.

    This is the quick way through an untouched log. `split_line` also takes other line ends.
    """
    body_ends = _AT_BODY.stop - 1
    for line in lines:
        previous = link(previous + line[:body_ends])
        if not line.endswith(_OPENING + previous + b'"}\n'):
            return None
    return previous
