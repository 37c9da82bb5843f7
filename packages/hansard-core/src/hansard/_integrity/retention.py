"""Decides whether one session may be pruned, and removes it."""

import os
from pathlib import Path
from typing import NamedTuple

from hansard._integrity.fingerprints import SessionPrint, session_print
from hansard._integrity.keys import key_objection, opened_with
from hansard._integrity.references import Siblings
from hansard._integrity.verify import check_session
from hansard._model import platform
from hansard._model.errors import CorruptLogError, UsageError
from hansard._model.events import Event, WriterEnd, WriterStart
from hansard._store.layout import segments
from hansard._store.log import first_event, last_event
from hansard._store.reader import Damage, SegmentReader
from hansard._store.segment import has_live_writer

Listing = dict[str, tuple[int, int]]
"""The size and modification time of everything in a folder, by name."""


class Survey(NamedTuple):
    """A session's age. If it may be pruned, `held` and `listing` say what it holds; if not, `obstacle` may say why."""

    sid: str
    last_at: float
    obstacle: str | None = None
    held: SessionPrint | None = None
    listing: Listing | None = None


def survey(folder: Path, cutoff: float, key: bytes | None) -> Survey | None:
    """Whether a session's last event was before `cutoff`, and nothing speaks against removing it.

    None for a symbolic link. Raises if the session's age cannot be trusted, or if it needs another key.
    """
    if folder.is_symlink():
        return None
    listing = _list(folder)
    paths = [path for path in segments(folder) if not path.is_symlink()]
    ends = {path: last_event(path) for path in paths}
    last = max(filter(None, ends.values()), key=lambda event: event.at, default=None)
    if last is None:
        raise CorruptLogError("it holds no event that can be read, so its age is not known")
    if last.at >= cutoff:
        return Survey(last.sid, last.at)
    if any(_is_open(path, end) for path, end in ends.items()):
        return Survey(last.sid, last.at, "a writer still has it open")
    if others := sorted(listing.keys() - {path.name for path in paths if _belongs(path, last.sid)}):
        return Survey(last.sid, last.at, f"it holds {others[0]}, which is not one of its segments")
    latest = max(map(_latest, paths))
    if latest >= cutoff:
        return Survey(last.sid, latest)
    if objection := key_objection(paths, key):
        raise UsageError(objection)
    checked = check_session(folder, key if any(opened_with(path, key) for path in paths) else None, Siblings())
    if broken := [problem for problem in checked.problems if problem.kind in ("chain", "key")]:
        raise CorruptLogError(f"it was tampered with, which deleting it would hide: {broken[0]}")
    return Survey(last.sid, latest, None, session_print(folder)._replace(last_at=latest), listing)


def remove(folder: Path, listing: Listing) -> None:
    """Delete a session, unless it has changed since it was surveyed. No symbolic link is followed."""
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
