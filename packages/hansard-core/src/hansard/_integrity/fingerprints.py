"""A digest of a segment's lines that needs no chain and no key, and that line ends do not change."""

from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from hansard._store.reader import Damage, SegmentReader


class Fingerprint(NamedTuple):
    """The SHA-256 of the first `lines` lines that are not blank, each ended with one line feed."""

    lines: int
    sha256: str


def fingerprint(path: Path, limit: int | None = None) -> Fingerprint:
    """Of the whole segment, or of its first `limit` lines. A torn last line is left out, as it may yet be finished."""
    digest, total = sha256(), 0
    for lines in SegmentReader(path, _refuse).lines():
        if limit is not None:
            del lines[limit - total :]
        total += len(lines)
        digest.update(b"\n".join([*lines, b""]))
        if total == limit:
            break
    return Fingerprint(total, digest.hexdigest())


def _refuse(damage: Damage) -> None:
    if not damage.line:
        raise OSError(str(damage))
