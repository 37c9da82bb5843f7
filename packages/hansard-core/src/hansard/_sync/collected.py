"""What a log collector gathered from `mirror=`, as a source of `sync`."""

import gzip
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from hansard._model.ids import is_session_id
from hansard._model.phrases import brief
from hansard._store.layout import SUFFIX
from hansard._store.reader import MAX_LINE_BYTES
from hansard._store.storage import FileState, SegmentFile
from hansard._sync.copies import RECORD_TYPES, SEGMENT_NAME, Copy, Line, Report
from hansard._sync.unwrapping import Found, Piece, Unwrapper, joined

_MAX_ROW_BYTES = 4 * MAX_LINE_BYTES
_GZIP = b"\x1f\x8b"
_ENDINGS = {_GZIP: ".gz", b"\xfd7zXZ": ".xz"}
_UNREADABLE = {
    b"BZh": "bzip2",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"\x04\x22\x4d\x18": "LZ4",
    b"PK\x03\x04": "zip",
    b"PAR1": "Parquet",
    b"\xff\xfe": "UTF-16",
    b"\xfe\xff": "UTF-16",
}
"""The first bytes of files that may hold lines, none of which a search would find."""


@dataclass(frozen=True)
class CollectedCopy:
    """The lines of one segment that have been collected and not yet stored. It may have several with one number."""

    sid: str
    name: str
    found: frozenset[Line] = field(repr=False)
    stamp: None = None
    version: str = ""

    @property
    def where(self) -> str:
        return f"{self.sid}/{self.name}"

    def record_types(self) -> frozenset[str]:
        return RECORD_TYPES.intersection(line.type for line in self.found)

    def lines(self, after: int, report: Report, like: Copy | None = None) -> Iterator[Line]:
        return iter(sorted(line for line in self.found if line.seq > after))

    def continues(self, earlier: "CollectedCopy", seq: int) -> bool:
        return min(self.found).seq > seq


@dataclass
class _File:
    """How far one of a collector's files has been read."""

    state: FileState | None = None
    offset: int = 0
    last_row: bytes = b""
    """The end of the row before `offset`. If the file has other bytes there, it was emptied and filled again."""
    unwrapper: Unwrapper = field(default_factory=Unwrapper)


class Collected:
    """This gathers lines from a file, a folder of files or a stream, and holds them until they are stored."""

    def __init__(self, source: Path | BinaryIO, *, follow: bool) -> None:
        self.exhausted = False
        """Whether a stream has ended, and all of it has been handed out."""
        self._source, self._follow = source, follow
        self._files: dict[tuple[int, int], _File] = {}
        self._lines: dict[str, dict[str, set[Line]]] = {}
        self._pieces: dict[tuple[str, str, int], set[Piece]] = {}
        """The pieces of each long line, by its session, writer and number, until all have come."""
        self._problems: dict[str, None] = {}
        self._lock = threading.Lock()
        self._reader: threading.Thread | None = None

    def sessions(self, report: Report) -> dict[str, list[Copy]]:
        if isinstance(self._source, Path):
            self._read_files(self._source, report)
        else:
            if self._reader is None:  # a thread keeps a pipe flowing while the store is slow
                self._reader = threading.Thread(target=self._read_stream, args=[self._source], daemon=True)
                self._reader.start()
            self._reader.join(0 if self._follow else None)
            self.exhausted = not self._reader.is_alive()
        self._join_pieces()
        with self._lock:
            for problem in self._problems:
                report(problem)
            return {
                sid: [CollectedCopy(sid, name, frozenset(lines)) for name, lines in segments.items()]
                for sid, segments in self._lines.items()
            }

    def release(self, copies: Iterable[Copy]) -> None:
        """Let go of lines that have been dealt with."""
        with self._lock:
            for copy in (copy for copy in copies if isinstance(copy, CollectedCopy)):
                segments = self._lines[copy.sid]
                segments[copy.name] -= copy.found
                if not segments[copy.name]:
                    del segments[copy.name]
                if not segments:
                    del self._lines[copy.sid]

    def _join_pieces(self) -> None:
        with self._lock:
            lines = {place: list(joined(pieces)) for place, pieces in self._pieces.items()}
            self._pieces = {place: pieces for place, pieces in self._pieces.items() if not lines[place]}
        for found in lines.values():
            self._keep(found)

    def _read_stream(self, stream: BinaryIO) -> None:
        unwrapper = Unwrapper()
        try:
            for row in _rows(stream):
                self._keep(unwrapper.feed(row))
        except Exception as error:  # or the thread would end as if the stream had
            with self._lock:
                self._problems[f"the stream cannot be read: {error}"] = None
        self._keep(unwrapper.finish())

    def _read_files(self, top: Path, report: Report) -> None:
        earlier, self._files = self._files, {}
        walk = os.walk(top, onerror=lambda error: report(str(error)))
        paths = [Path(folder, name) for folder, _, names in walk for name in names] if top.is_dir() else [top]
        for path in filter(Path.is_file, sorted(paths)):
            try:
                status = path.stat()
                identity = status.st_dev, status.st_ino  # which stays the same when a collector rotates the file
                self._read_file(path, self._files.setdefault(identity, earlier.get(identity) or _File()))
            except OSError as error:
                report(f"{path} cannot be read: {error.strerror or error}")

    def _read_file(self, path: Path, file: _File) -> None:
        state = FileState.of(path)
        if state == file.state:
            return
        ending = _ending_of(path)
        if file.offset and (ending or not _goes_on(path, file) or (file.state and state.size <= file.state.size)):
            file.offset, file.unwrapper = 0, Unwrapper()
        with SegmentFile(path, ending).at(file.offset) as opened:
            for row in _rows_unpacked_again(opened) if ending and opened.peek(2).startswith(_GZIP) else _rows(opened):
                if self._follow and not (ending or row.endswith(b"\n")) and len(row) < _MAX_ROW_BYTES:
                    self._keep(each for each in Unwrapper().feed(row) if each.line.data)  # the rest may yet come
                    break
                file.offset, file.last_row = file.offset + len(row), row[-1024:]
                self._keep(file.unwrapper.feed(row))
        self._keep(() if self._follow else file.unwrapper.finish())
        file.state = state

    def _keep(self, found: Iterable[Found]) -> None:
        for sid, writer, line, piece in found:
            with self._lock:
                if is_session_id(sid) and SEGMENT_NAME.fullmatch(writer + SUFFIX):
                    self._lines.setdefault(sid, {}).setdefault(writer + SUFFIX, set()).add(line)
                    if piece:
                        self._pieces.setdefault((sid, writer, line.seq), set()).add(piece)
                elif len(self._problems) < 100:
                    names = f"session {brief(sid)!r} and writer {brief(writer)!r}"
                    self._problems[f"a line was left out, since {names} cannot name a file"] = None


def _goes_on(path: Path, file: _File) -> bool:
    with SegmentFile(path, "").at(file.offset - len(file.last_row)) as opened:
        return opened.read(len(file.last_row)) == file.last_row


def _rows(file: BinaryIO | gzip.GzipFile) -> Iterator[bytes]:
    return iter(partial(file.readline, _MAX_ROW_BYTES), b"")


def _rows_unpacked_again(file: BinaryIO) -> Iterator[bytes]:
    """The rows of a file that was compressed twice, as when Firehose compresses what CloudWatch gave it."""
    with gzip.open(file) as inner:
        yield from _rows(inner)


def _ending_of(path: Path) -> str:
    """The ending that a file's compression would have, told by its first bytes since collectors name files freely."""
    with open(path, "rb") as file:
        head = file.read(8)
    for start, name in _UNREADABLE.items():
        if head.startswith(start):
            raise OSError(f"it is {name}, and must be UTF-8 text: plain, gzip or xz")
    return next((ending for start, ending in _ENDINGS.items() if head.startswith(start)), "")
