"""The hash chain ties each line of a segment to all the lines before it.

From format 4 on, it covers each line in its erased form, where a digest stands for the salt and the content after it.
"""

import hmac
import os
from binascii import hexlify
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from hashlib import sha256

from hansard._model.errors import UsageError

PLAIN = "sha256"
KEYED = "hmac-sha256"

Key = str | bytes | Sequence[str | bytes] | None
"""A key as a reader is given it, or several. None stands for `HANSARD_KEY_FILE` or `HANSARD_KEY`."""

Keys = tuple[bytes, ...] | None
"""The keys that were found, or None if there is none."""

Link = Callable[[bytes], bytes]
"""A link maps the previous line's `h`, followed by this line's erased body, to this line's `h`."""

_MAX_KEY_BYTES = 2**16
_SALT_BYTES = 16
_FORMAT_4 = b'{"v":4,'
_SALT = b',"salt":"'
_ERASED = b',"erased":"'
_OPENING = b',"h":"'
_CLOSING = b'"}'
_AT_CLOSING = slice(-len(_CLOSING), None)
_AT_DIGEST = slice(_AT_CLOSING.start - 64, _AT_CLOSING.start)
_AT_OPENING = slice(_AT_DIGEST.start - len(_OPENING), _AT_DIGEST.start)
_AT_BODY = slice(_AT_OPENING.start)
_AT_ERASED = slice(_AT_OPENING.start - 66 - len(_ERASED), _AT_OPENING.start - 66)
"""Where an erased line, with its line feed, has the name of its digest: before 64 digits and a quote."""


def find_keys(key: Key) -> Keys:
    """Return the given keys, or else the one that the environment gives, or else None."""
    several = key if isinstance(key, list | tuple) and key and None not in key else [key]
    return tuple(dict.fromkeys(filter(None, map(find_key, several)))) or None


def find_key(key: object) -> bytes | None:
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


def key_id(key: bytes) -> str:
    """Return the name by which a segment says which key it used. It tells no more of the key than any `h` does."""
    return hmac.new(key, b"hansard key id", "sha256").hexdigest()[:16]


def linker(key: bytes | None) -> Link:
    """Return the function that computes each line's `h`, with the key if there is one."""
    if key is None:
        return lambda data: hexlify(sha256(data).digest())
    primed = hmac.new(key, digestmod="sha256")  # a copy costs much less than preparing the key again

    def link(data: bytes) -> bytes:
        mac = primed.copy()
        mac.update(data)
        return mac.hexdigest().encode()

    return link


def next_line(previous: bytes, head: bytes, content: bytes, link: Link) -> tuple[bytes, bytes]:
    """Return the line that follows the `h` in `previous`, and its own `h`.

    `head` has the members that outlive erasure. `content` has any that erasure removes, and gets a new salt.
    """
    if not content:
        digest = link(previous + head)
        return join_line(head, digest), digest
    salted = b"".join((hexlify(os.urandom(_SALT_BYTES)), b'",', content))
    digest = link(previous + _with_digest(head, salted))
    return b"".join((head, _SALT, salted, _OPENING, digest, _CLOSING, b"\n")), digest  # content may be megabytes


def erased_body(body: bytes) -> bytes:
    """Return a body with a digest in place of its salt and content. One that has no salt is returned as it is."""
    head, has_salt, salted = body.partition(_SALT)
    return _with_digest(head, salted) if has_salt and head.startswith(_FORMAT_4) else body


def _with_digest(head: bytes, salted: bytes) -> bytes:
    return b"".join((head, _ERASED, hexlify(sha256(salted).digest()), b'"'))


def erased_line(line: bytes) -> bytes:
    """Return a line as erasure leaves it, ended with one line feed. The chain and seals cover this form of it."""
    if line.startswith(_FORMAT_4) and (parts := split_line(line)):
        return join_line(erased_body(parts[0]), parts[1])
    return line.rstrip(b"\r\n") + b"\n"


def before_salt(fragment: bytes) -> bytes:
    """Return the start of a line that was cut short, without any of its content."""
    return fragment.partition(_SALT)[0] if fragment.startswith(_FORMAT_4) else fragment


def is_erased(line: bytes) -> bool:
    """Return whether a line has a digest in place of its content."""
    return _ERASED in line and _SALT not in line and line.startswith(_FORMAT_4)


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

    This is the quick way through an untouched log. `split_line` also takes other line ends, and no erased line passes.
    """
    body_ends = _AT_BODY.stop - 1
    for line in lines:
        head, salted, rest = line.partition(_SALT)
        if salted and head.startswith(_FORMAT_4):
            content = hexlify(sha256(rest[:body_ends]).digest())
            previous = link(b"".join((previous, head, _ERASED, content, b'"')))
        elif line[_AT_ERASED] == _ERASED:
            return None
        else:
            previous = link(previous + line[:body_ends])
        if not line.endswith(_OPENING + previous + b'"}\n'):
            return None
    return previous
