"""Digests of segments and sessions, which need no chain or key and which outlast compression and erasure."""

from collections.abc import Iterable
from hashlib import sha256
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from hansard._model.damage import Damage
from hansard._model.schema import LAST_MOMENT
from hansard._store.chain import erased_line
from hansard._store.layout import StoredSession, folder_name
from hansard._store.log import last_event
from hansard._store.reader import SegmentReader
from hansard._store.storage import plain_name


class SegmentDigest(NamedTuple):
    """The SHA-256 of the first `lines` lines that are not blank, each in its erased form with one line feed."""

    lines: int
    sha256: str


class SessionDigest(NamedTuple):
    """What a session held at one moment. Seals and the record of pruning are made of these."""

    sid: str
    last_at: float
    """The time of its last event, in seconds since the epoch."""
    segments: dict[str, SegmentDigest]

    def to_json_dict(self) -> dict[str, Any]:
        segments = {name: each._asdict() for name, each in self.segments.items()}
        return {"sid": self.sid, "last_at": self.last_at, "segments": segments}


def digest_from_json(stored: Any) -> SessionDigest:
    """The inverse of `SessionDigest.to_json_dict`. Raises ValueError for anything else."""
    match stored:
        case {"sid": str(sid), "last_at": int(at) | float(at), "segments": dict(segments)} if 0 <= at < LAST_MOMENT:
            return SessionDigest(sid, at, {name: _segment_from_json(each) for name, each in segments.items()})
    raise ValueError("a session needs sid, last_at and segments")


def session_digest(session: StoredSession) -> SessionDigest:
    """A session as it stands. Segments that hold no line yet are left out, and of copies the longest counts."""
    paths = session.segments()
    # The times come first, so that a seal never dates a session later than the lines that it covers.
    last = max(filter(None, map(last_event, paths)), key=attrgetter("at"), default=None)
    shortest_first = sorted((segment_digest(path), plain_name(path.name)) for path in paths)
    digests = dict(sorted({name: digest for digest, name in shortest_first if digest.lines}.items()))
    return SessionDigest(session.sid, last.at if last else 0, digests)


def by_folder_name(sessions: Iterable[tuple[Path, SessionDigest]]) -> dict[str, SessionDigest]:
    """Digests by the names of their sessions' folders. Where two folders have one name, the session's id is added."""
    named: dict[str, SessionDigest] = {}
    for folder, digest in sessions:
        name = folder_name(folder)
        named[f"{name}/{digest.sid}" if name in named else name] = digest
    return named


def segment_digest(path: Path, limit: int | None = None) -> SegmentDigest:
    """The digest of a segment, or of its first `limit` lines, without a torn last line, which may yet be finished."""
    digest, total = sha256(), 0
    for lines in SegmentReader(path, _refuse).lines():
        if limit is not None:
            del lines[limit - total :]
        total += len(lines)
        digest.update(b"".join(map(erased_line, lines)))
        if total == limit:
            break
    return SegmentDigest(total, digest.hexdigest())


def _segment_from_json(stored: Any) -> SegmentDigest:
    match stored:
        case {"lines": int(lines), "sha256": str(digest)} if lines > 0:
            return SegmentDigest(lines, digest)
    raise ValueError("a segment needs lines and sha256")


def _refuse(damage: Damage) -> None:
    if not damage.line:
        raise OSError(str(damage))
