"""Decides whether one session may be pruned, and removes it."""

import os
from dataclasses import dataclass
from pathlib import Path

from hansard._integrity.digests import SessionDigest, session_digest
from hansard._integrity.holds import why_held
from hansard._integrity.keys import own_keys
from hansard._model import platform
from hansard._model.damage import Damage, ignore
from hansard._model.errors import CorruptLogError
from hansard._model.events import RECORDS, Event, WriterEnd, WriterStart
from hansard._store.chain import Keys
from hansard._store.layout import SUMMARY, UNENDED, StoredSession, unended_marker
from hansard._store.log import Log, first_event, last_event
from hansard._store.reader import SegmentReader
from hansard._store.segment import has_live_writer

Listing = dict[str, tuple[int, int]]
"""The size and modification time of everything in a folder, by name."""


@dataclass(frozen=True)
class PruneCheck:
    """A session's age. `digest` and `listings` are set if it may be pruned. If not, `obstacle` may say why."""

    last_at: float
    obstacle: str | None = None
    digest: SessionDigest | None = None
    listings: tuple[Listing, ...] = ()
    """One for each of its folders."""


def check_for_pruning(session: StoredSession, cutoff: float, keys: Keys, *, unended: bool) -> PruneCheck:
    """Whether a session's last event was before `cutoff`, and nothing in it speaks against removing it.

    With `unended`, the writer of a copy that has no `writer.end` is taken to be gone.
    Raises if the session's age cannot be trusted, or if it needs another key.
    """
    listings = tuple(map(_list, session.folders))
    paths = [path for path in session.segments() if not path.is_symlink()]
    ends = {path: last_event(path) for path in paths}
    recorded = [path for path in paths if not _is_about_the_log(path)]
    last = max(filter(None, map(ends.get, recorded)), key=lambda event: event.at, default=None)
    if last is None:
        raise CorruptLogError("it holds no event that can be read, so its age is not known")
    if last.at >= cutoff:
        return PruneCheck(last.at)
    if held := why_held(Log(session, None)):
        return PruneCheck(last.at, held)
    if any(_is_open(path, end) for path, end in ends.items()):
        return PruneCheck(last.at, "a writer still has it open")
    if not unended and any(unended_marker(path).exists() for path in paths if not isinstance(ends[path], WriterEnd)):
        return PruneCheck(last.at, "sync copied it before its writer ended: give --unended if that writer is gone")
    listed = {folder / name for folder, names in zip(session.folders, listings, strict=True) for name in names}
    listed = {path for path in listed if not (path.name.startswith(SUMMARY) or path.match(f".w_*{UNENDED}"))}
    if others := sorted(listed - {path for path in paths if _belongs(path, session.sid)}):
        return PruneCheck(last.at, f"it holds {others[0].name}, which is not one of its segments")
    latest = max(map(_latest, recorded))
    if latest >= cutoff:
        return PruneCheck(latest)
    if broken := Log(session, own_keys(paths, keys)).problems():
        raise CorruptLogError(f"it was tampered with, which deleting it would hide: {broken[0]}")
    digest = session_digest(session)
    return PruneCheck(latest, None, digest._replace(last_at=max(latest, digest.last_at)), listings)


def remove(folder: Path, listing: Listing) -> None:
    """Delete a folder of a session, unless it has changed since it was checked. No symbolic link is followed."""
    with platform.open_folder(folder) as fd:
        if _list(fd) != listing:
            raise OSError("it changed while prune was running")
        for name in listing:
            platform.remove_from(fd, name)
    folder.rmdir()


def _list(folder: Path | int) -> Listing:
    with os.scandir(folder) as entries:
        found = {entry.name: entry.stat(follow_symlinks=False) for entry in entries}
    return {name: (status.st_size, status.st_mtime_ns) for name, status in found.items()}


def _belongs(path: Path, sid: str) -> bool:
    """Whether one of this session's writers made the file, even if it was stopped within its first line."""
    if first := first_event(path):
        return first.sid == sid
    with open(path, "rb") as file:
        return b'{"v":'.startswith(file.read(5))


def _is_about_the_log(path: Path) -> bool:
    """Whether a segment records only erasures or holds. Those do not start a session's retention afresh."""
    kinds = set()
    for event in SegmentReader(path, ignore, block=1024).events():
        if type(event) not in (WriterStart, WriterEnd, *RECORDS):
            return False
        kinds.add(type(event))
    return not kinds.isdisjoint(RECORDS)


def _latest(path: Path) -> float:
    """The time of a segment's newest event, which is not its last if a clock stepped back."""
    damage: list[Damage] = []
    latest = max((event.at for event in SegmentReader(path, damage.append).events()), default=None)
    if serious := [each for each in damage if each.is_problem]:
        raise CorruptLogError(f"it is damaged, so its age is not known: {serious[0]}")
    # A crash took the last event's time with it, and the file's own is the nearest thing.
    return max(latest or 0, path.stat().st_mtime) if damage or latest is None else latest


def _is_open(path: Path, end: Event | None) -> bool:
    if isinstance(end, WriterEnd):
        return False
    if has_live_writer(path):
        return True
    # Writers that keep no chain take no lock either, so their process is all there is to go by.
    start = first_event(path)
    if isinstance(start, WriterStart) and start.chain is None and start.meta.get("host") == platform.host_name():
        return _is_running(start.meta.get("pid"))
    return False


def _is_running(pid: object) -> bool:
    return type(pid) is int and 0 < pid < 2**31 and platform.may_be_running(pid)
