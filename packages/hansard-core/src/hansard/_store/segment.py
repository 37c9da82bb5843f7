"""A `Segment` is one file of a session, open for appending."""

from __future__ import annotations

import contextlib
import errno
import io
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hansard._model import platform
from hansard._model.events import FORMAT
from hansard._model.ids import new_id
from hansard._model.times import timestamp
from hansard._store.chain import Link, next_line
from hansard._store.layout import SUFFIX

if TYPE_CHECKING:
    from hansard._store.mirror import Mirror

FILE_MODE = 0o600
FOLDER_MODE = 0o700

Fields = dict[str, object]

_WITHOUT_CONTENT = frozenset(("writer.end", "gap", "prune"))
"""The types of event whose data outlives erasure, and so needs no salt."""

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class SegmentLostError(OSError):
    """The file at the segment's path is no longer what its writer wrote, so the segment cannot go on."""


class SegmentGoneError(SegmentLostError):
    """The segment was deleted or cut short, and the session has lost its events."""


class SegmentMovedError(SegmentGoneError):
    """The segment's events are in a file somewhere else."""


class SegmentClosedError(Exception):
    """A signal handler closed the segment before the line in hand was written."""


@dataclass(slots=True)
class _Tail:
    """A tail describes a segment's last line. It is replaced as a whole, whatever interrupts an append."""

    seq: int = 0
    id: str = ""
    type: str = ""
    digest: bytes = b""
    file_size: int = 0


@dataclass(slots=True)
class WrittenLine:
    """A written line holds what a line was made of, so that its own process need not parse it."""

    start: int
    stop: int
    fields: Fields
    """Its fields from `seq` to its ids, in JSON's own types. Nothing may change them afterwards."""
    content: bytes
    """The rest as a JSON object, or nothing."""
    digest: bytes


class Segment:
    """A segment is a new file that holds an advisory lock until it is closed. Threads must not share it."""

    def __init__(
        self, folder: Path, sid: str, link: Link, clock: Callable[[], float], mirror: Mirror | None, *, fsync: bool
    ) -> None:
        self.id = new_id("w")
        self.path = folder / f"{self.id}{SUFFIX}"
        self._link, self._clock, self._mirror, self._fsync = link, clock, mirror, fsync
        self._opening = _to_json({"v": FORMAT, "sid": sid, "w": self.id})[:-1]  # the same on every line
        self._began = clock()
        self._tail = self._attempted = _Tail()
        self._settled_id = ""
        self.on_line: Callable[[WrittenLine], None] | None = None
        """This is given each line once it is written. Guards set it."""
        made = make_folders(folder)
        self._file = io.FileIO(os.fspath(self.path), "xb", opener=open_private)  # `open` is gone when Python exits
        self._inode = os.fstat(self._file.fileno()).st_ino
        platform.lock(self._file.fileno())
        if fsync:
            for changed in (folder, *(new.parent for new in made)):
                platform.sync_folder(changed)

    @property
    def lines(self) -> int:
        return self._tail.seq

    def append(self, id: str, type: str, ids: Fields, data: bytes) -> None:
        """Write one line, whole or not at all. `data` is its content: an encoded JSON object, or empty."""
        before = self._tail
        seq = before.seq + 1
        mono = round((self._clock() - self._began) * 1e6) / 1e6
        fields = {"seq": seq, "id": id, "ts": timestamp(), "mono": mono, "type": type, **ids}
        head, content = f"{self._opening},{_to_json(fields)[1:-1]}".encode(), data[1:-1]
        if content and type in _WITHOUT_CONTENT:
            head, content = b",".join((head, content)), b""
        line, digest = next_line(before.digest, head, content, self._link)
        try:
            self._check_file(before.file_size)
            self._write(line, before, _Tail(seq, id, type, digest, before.file_size + len(line)))
        except (OSError, ValueError):
            if not self._file.closed:
                raise
            if self._settled_id != id:
                raise SegmentClosedError from None
        if self.on_line:
            self.on_line(WrittenLine(before.file_size, before.file_size + len(line), fields, data, digest))
        if self._mirror:
            self._mirror.send(line)

    def settle(self) -> None:
        """Keep the line of an interrupted append if it is whole, and cut it off if not. Only `end` may follow."""
        size = os.fstat(self._file.fileno()).st_size
        if size == self._attempted.file_size:
            self._tail, self._settled_id = self._attempted, self._attempted.id
        elif size < self._attempted.file_size:
            self._take_back(self._tail)

    def end(self, data: bytes) -> None:
        """Write `writer.end` unless it is there already, and close the file."""
        if not self._file.closed and self._tail.type != "writer.end":
            self.append(new_id("e"), "writer.end", {}, data)
        self.close()

    def close(self) -> None:
        self._file.close()

    def discard(self) -> None:
        """Remove a segment whose first line could not be written."""
        self.close()
        with contextlib.suppress(OSError):
            self.path.unlink()

    def _write(self, line: bytes, before: _Tail, after: _Tail) -> None:
        self._attempted = after
        try:
            written = self._file.write(line)
            while written < len(line):
                written += self._file.write(line[written:])
            if self._fsync:
                platform.sync_file(self._file.fileno())
            self._tail = after
        except BaseException:
            if not self._file.closed:
                self._take_back(before)
            raise

    def _take_back(self, tail: _Tail) -> None:
        """Cut off the part of a line that a failed append left behind."""
        self._tail = tail
        try:
            if os.fstat(self._file.fileno()).st_size > tail.file_size:
                self._file.truncate(tail.file_size)
        except OSError as error:
            raise SegmentLostError(errno.ESTALE, f"a torn line could not be removed ({error.strerror})") from error

    def _check_file(self, size: int) -> None:
        """Raise `SegmentLostError` unless the segment's path still leads to the open file, with `size` bytes in it."""
        try:
            at_path = os.stat(self._file.name)
            if at_path.st_ino == self._inode and at_path.st_size == size:
                return
        except (FileNotFoundError, NotADirectoryError):
            at_path = None
        except OSError:  # a process that has dropped its privileges can still write to the file
            at_path = os.fstat(self._file.fileno())
        own = os.fstat(self._file.fileno())
        in_place = at_path is not None and os.path.samestat(own, at_path)
        if own.st_nlink and not in_place:
            raise SegmentMovedError(errno.ESTALE, "the segment was moved")
        if at_path is None:
            raise SegmentGoneError(errno.ESTALE, "the segment was deleted")
        if at_path.st_size < size:
            raise SegmentGoneError(errno.ESTALE, "the segment was truncated")
        if at_path.st_size > size or not in_place or not own.st_nlink:
            raise SegmentLostError(errno.ESTALE, "another program changed the segment")


def has_live_writer(path: Path) -> bool:
    """Return whether some process is seen to have the segment open for appending."""
    return platform.is_locked(path)


def open_private(path: str, flags: int) -> int:
    """Open a file for appending, and let only its owner read it if it is new."""
    return os.open(path, flags | os.O_APPEND, FILE_MODE)


def make_folders(folder: Path) -> list[Path]:
    """Make a folder and any above it that are missing, for their owner alone, and return those."""
    missing = [path for path in (folder, *folder.parents) if not path.is_dir()]
    for path in reversed(missing):
        path.mkdir(FOLDER_MODE, exist_ok=True)
    return missing
