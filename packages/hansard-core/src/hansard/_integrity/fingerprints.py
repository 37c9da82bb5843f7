"""A digest of a segment's lines that needs no chain and no key, and that line ends do not change."""

from hashlib import sha256
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from hansard._model.schema import LAST_MOMENT
from hansard._store.layout import folder_name, segments
from hansard._store.log import last_event
from hansard._store.reader import Damage, SegmentReader


class Fingerprint(NamedTuple):
    """The SHA-256 of the first `lines` lines that are not blank, each ended with one line feed."""

    lines: int
    sha256: str


class SessionPrint(NamedTuple):
    """What a session held at one moment. Seals and the record of pruning are made of these."""

    sid: str
    last_at: float
    """The time of its last event, in seconds since the epoch."""
    segments: dict[str, Fingerprint]

    def to_json_dict(self) -> dict[str, Any]:
        segments = {name: each._asdict() for name, each in self.segments.items()}
        return {"sid": self.sid, "last_at": self.last_at, "segments": segments}


def print_from_json(stored: Any) -> SessionPrint:
    """The inverse of `SessionPrint.to_json_dict`. Raises ValueError for anything else."""
    match stored:
        case {"sid": str(sid), "last_at": int(at) | float(at), "segments": dict(segments)} if 0 <= at < LAST_MOMENT:
            return SessionPrint(sid, at, {name: _fingerprint_from_json(each) for name, each in segments.items()})
    raise ValueError("a session needs sid, last_at and segments")


def session_print(folder: Path) -> SessionPrint:
    """A session as it stands. Segments that hold no line yet are left out."""
    paths = segments(folder)
    # The times come first, so that a seal never dates a session later than the lines that it covers.
    last = max(filter(None, map(last_event, paths)), key=attrgetter("at"), default=None)
    prints = {path.name: found for path in paths if (found := fingerprint(path)).lines}
    return SessionPrint(last.sid, last.at, prints) if last else SessionPrint(folder_name(folder), 0, prints)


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


def _fingerprint_from_json(stored: Any) -> Fingerprint:
    match stored:
        case {"lines": int(lines), "sha256": str(digest)} if lines > 0:
            return Fingerprint(lines, digest)
    raise ValueError("a segment needs lines and sha256")


def _refuse(damage: Damage) -> None:
    if not damage.line:
        raise OSError(str(damage))
