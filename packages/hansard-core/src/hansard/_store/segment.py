"""One segment, open for appending."""

import contextlib
import errno
import fcntl
import json
import os
from collections.abc import Callable
from pathlib import Path

from hansard._model.events import FORMAT
from hansard._model.ids import new_id
from hansard._model.times import timestamp
from hansard._store.chain import Link, join_line
from hansard._store.layout import SUFFIX

FILE_MODE = 0o600
FOLDER_MODE = 0o700

Fields = dict[str, object]

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class SegmentLostError(OSError):
    """The file is no longer what this writer wrote, so the segment cannot go on."""

    def __init__(self, reason: str, events: int, since: str = "") -> None:
        super().__init__(errno.ESTALE, reason)
        self.events, self.since = events, since


class Segment:
    """A new file that holds an advisory lock until it is closed. Not safe across threads."""

    def __init__(self, folder: Path, sid: str, link: Link, clock: Callable[[], float], *, fsync: bool) -> None:
        self.id = new_id("w")
        self.path = folder / f"{self.id}{SUFFIX}"
        self._link, self._clock, self._fsync = link, clock, fsync
        self._began, self._since = clock(), timestamp()
        self._sid = sid
        self._tail = (0, b"", 0)  # seq, h and file size change as one, whatever interrupts an append
        made = _make_folders(folder)
        self._file = open(self.path, "xb", buffering=0, opener=_open_private)  # noqa: SIM115
        self._fd = self._file.fileno()
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(self._fd, fcntl.LOCK_EX)
        if fsync:
            for changed in (folder, *(new.parent for new in made)):
                _sync_folder(changed)

    def append(self, id: str, type: str, ids: Fields, data: bytes) -> None:
        """Write one line, whole or not at all. `data` is an encoded JSON object, or empty."""
        seq, previous, size = tail = self._tail
        seq += 1
        mono = round(self._clock() - self._began, 6)
        envelope = {"v": FORMAT, "sid": self._sid, "w": self.id, "seq": seq, "id": id, "ts": timestamp(), "mono": mono}
        body = _to_json({**envelope, "type": type, **ids}).encode()[:-1]
        if data:
            body += b"," + data[1:-1]
        digest = self._link(previous + body)
        line = join_line(body, digest)
        try:
            written = os.write(self._fd, line)
            while written < len(line):
                written += os.write(self._fd, line[written:])
            if self._fsync:
                os.fsync(self._fd)
            self._tail = (seq, digest, size + written)
        except BaseException:
            self._take_back(tail)
            raise
        status = os.fstat(self._fd)
        if status.st_nlink == 0 or status.st_size != size + written:
            raise self._loss(status, seq, size + written)

    def close(self) -> None:
        self._file.close()

    def discard(self) -> None:
        """Remove a segment whose first line could not be written."""
        self.close()
        with contextlib.suppress(OSError):
            self.path.unlink()

    def _take_back(self, tail: tuple[int, bytes, int]) -> None:
        """Cut off the part of a line that a failed append left behind."""
        self._tail = tail
        try:
            if os.fstat(self._fd).st_size > tail[2]:
                os.ftruncate(self._fd, tail[2])
        except OSError as error:
            raise SegmentLostError(f"a torn line could not be removed ({error.strerror})", 0) from error

    def _loss(self, status: os.stat_result, seq: int, size: int) -> SegmentLostError:
        earlier = max(seq - 2, 0)  # neither writer.start nor the event in hand
        if status.st_nlink == 0 and not self.path.exists():
            return SegmentLostError("the segment was deleted", earlier, self._since)
        if status.st_size < size:
            return SegmentLostError("the segment was truncated", earlier, self._since)
        return SegmentLostError("another program changed the segment", 0)


def has_live_writer(path: Path) -> bool:
    """Whether some process still has the segment open for appending."""
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_APPEND, FILE_MODE)


def _make_folders(folder: Path) -> list[Path]:
    missing = [path for path in (folder, *folder.parents) if not path.is_dir()]
    for path in reversed(missing):
        path.mkdir(FOLDER_MODE, exist_ok=True)
    return missing


def _sync_folder(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
