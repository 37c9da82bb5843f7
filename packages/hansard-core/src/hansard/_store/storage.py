"""Gives the bytes of a segment, whether its file is plain or compressed."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

COMPRESSIONS = {".gz": "gzip", ".xz": "lzma"}
"""The standard module for each ending. They load on first use, since some builds of Python lack `lzma`."""

_TYPICAL_COMPRESSION = 10


@dataclass(frozen=True)
class FileState:
    """What shows that a file has changed, without reading it."""

    size: int
    modified_ns: int
    changed_ns: int
    """The time of the last change of any kind, which no program can set back."""
    inode: int

    @classmethod
    def of(cls, path: Path | str) -> "FileState":
        status = os.stat(path)
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)

    def is_settled(self) -> bool:
        """Whether another change to the file would give another state."""
        return is_past(self.changed_ns)


def is_past(stamp_ns: int) -> bool:
    """Whether a file system's clock, which moves in ticks, has moved on since it gave this time stamp."""
    return abs(time.time_ns() - stamp_ns) > (50_000_000 if stamp_ns % 10**9 else 2 * 10**9)


def is_compressed(path: Path) -> bool:
    return path.suffix in COMPRESSIONS


def plain_name(name: str) -> str:
    """The name that a file had before it was compressed."""
    stem, ending = os.path.splitext(name)
    return stem if ending in COMPRESSIONS else name


def expected_bytes(path: Path, size: int) -> int:
    """Roughly how many bytes of lines a file of this size holds."""
    return size * _TYPICAL_COMPRESSION if is_compressed(path) else size


class SegmentFile:
    """A file that is read piece by piece. It is closed between pieces, so any number can be read at once.

    `ending` stands in for the ending of its name, which says how it is compressed.
    """

    def __init__(self, path: Path, ending: str | None = None) -> None:
        self._path = path
        self._compression = COMPRESSIONS.get(path.suffix if ending is None else ending)
        self._expanded: io.BufferedReader | None = None

    @contextmanager
    def at(self, offset: int) -> Iterator[io.BufferedReader]:
        """The uncompressed bytes from `offset` on. Any failure to read them raises OSError."""
        if self._compression is None:
            with open(self._path, "rb") as file:
                file.seek(offset)
                yield file
            return
        try:
            self._expanded = self._expanded or import_module(self._compression).open(_ClosedBetweenReads(self._path))
            self._expanded.seek(offset)
            yield self._expanded
        except Exception as error:  # each module has its own errors for a file that is cut short or corrupt
            self._expanded = None
            raise OSError(getattr(error, "strerror", None) or str(error)) from error


class _ClosedBetweenReads(io.RawIOBase):
    """A file that holds no descriptor, so that a decompressor can keep its place in it."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (self._offset if whence == os.SEEK_CUR else 0)
        return self._offset

    def readinto(self, buffer: Any) -> int:
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            count = file.readinto(buffer)
        self._offset += count
        return count
