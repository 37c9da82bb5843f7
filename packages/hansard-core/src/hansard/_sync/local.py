"""A root on a disk, as a source or a destination of `sync`."""

import heapq
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from hansard._integrity.pruned import FOLDER as PRUNED
from hansard._model import platform
from hansard._model.damage import Damage, ignore
from hansard._model.events import WriterEnd
from hansard._model.phrases import brief
from hansard._store.chain_check import WasErased
from hansard._store.layout import StoredSession, unended_marker
from hansard._store.reader import SegmentReader
from hansard._store.rewriting import erase_from, files_with_lines, remove_unfinished, replace_lines, survey
from hansard._store.segment import has_live_writer, make_folders, open_private
from hansard._store.storage import FileState, is_compressed
from hansard._sync.copies import (
    RECORD_TYPES,
    ChangedError,
    Copy,
    Line,
    Receipt,
    Report,
    Stamp,
    batches,
    by_seq,
    declares_key,
    parse_lines,
    refuse,
    unreported,
)
from hansard._sync.folders import Folder, read_folder
from hansard._sync.listing import Listing
from hansard._sync.notes import cached_notes
from hansard._sync.places import Places

_MOST_ENDS = 100_000
"""A sidecar outlives many prunings, so past this many files it forgets where they ended."""


@dataclass(frozen=True)
class _End:
    """Where a file's whole lines ended when it was last read or written, and the highest number among them."""

    inode: int
    seq: int
    offset: int
    size: int
    """The file's size then, with any part of a line that followed."""


@dataclass(frozen=True)
class LocalCopy:
    """A segment's file, with the size that it had when it was listed."""

    where: str
    name: str
    state: FileState
    ends: dict[Path, _End] = field(compare=False, repr=False)
    """Its root's notes, by which a file that grows is read on from where it ended."""

    @property
    def path(self) -> Path:
        return Path(self.where)

    @property
    def version(self) -> str:
        return f"{self.name} {self.state.size} {self.state.modified_ns}"

    @property
    def stamp(self) -> Stamp:
        return self.state.size, self.state.modified_ns

    def record_types(self) -> frozenset[str]:
        # `erase` and `hold` each start a segment for their records, so the line after `writer.start` tells.
        return RECORD_TYPES.intersection(line.type for line in _first_lines(self.path, 2))

    def lines(self, after: int, report: Report, like: Copy | None = None) -> Iterator[Line]:
        def on_damage(damage: Damage) -> None:
            if not damage.line:
                refuse(damage)
            report(damage.reason)

        reader, last = SegmentReader(self.path, on_damage, size=self.state.size, live=True), 0
        if (end := self._end()) and end.seq <= after:
            reader.offset, last = end.offset, end.seq
        for batch in batches(parse_lines(chain.from_iterable(reader.lines()), report)):
            batch.sort(key=by_seq)
            last = max(last, batch[-1].seq)
            yield from (line for line in batch if line.seq > after)
        self.ends[self.path] = _End(self.state.inode, last, reader.offset, self.state.size)

    def continues(self, earlier: "LocalCopy", seq: int) -> bool:
        return self.state.inode == earlier.state.inode and self.state.size > earlier.state.size

    def _end(self) -> _End | None:
        end = self.ends.get(self.path)
        fits = end and end.inode == self.state.inode and end.offset <= self.state.size
        return end if fits and not is_compressed(self.path) else None


class LocalSource:
    """A local source offers the segments under a root. With `follow` it has the system say what has changed."""

    def __init__(self, root: Path, *, follow: bool) -> None:
        self.has_segments = False
        """Whether it has found a file that a writer named, which a folder of collected lines has not."""
        self._ends: dict[Path, _End] = {}
        self._listing = Listing(root, cached_notes("folders", os.path.abspath(root)), watch=follow)

    def changes(self, report: Report, *, everywhere: bool) -> dict[str, list[Copy]]:
        """Return the copies of each session that may have changed since the last call. One that is gone has none."""
        changed = self._listing.look(report, everywhere=everywhere)
        self._listing.save()
        return self._sessions(changed)

    def everything(self) -> dict[str, list[Copy]]:
        return self._sessions(self._listing.session_ids())

    def close(self) -> None:
        self._listing.close()

    def _sessions(self, sids: list[str]) -> dict[str, list[Copy]]:
        found: dict[str, list[Copy]] = {}
        for sid in sids:
            copies = found[sid] = []
            for folder in self._listing.folders_of(sid):
                self.has_segments |= folder.has_writers_files
                copies += _copies(folder, folder.states, self._ends)
        if len(self._ends) > _MOST_ENDS:
            self._ends.clear()
        return found


class LocalRoot:
    """A local root keeps plain segments, so that every command reads it. New sessions go directly under it."""

    is_remote = False

    def __init__(self, root: Path, *, search: bool) -> None:
        self._root, self._search_first = root, search
        self._ends: dict[Path, _End] = {}
        self._places = Places(root)
        self._lock = threading.Lock()
        self._is_made = False

    def prepare(self) -> list[Copy]:
        platform.require_posix()
        if not self._is_made:  # only once, since a volume that has gone must not pass for an empty one
            make_folders(self._root)
            self._is_made = True
        if len(self._ends) > _MOST_ENDS:
            self._ends.clear()
        if self._search_first:
            self._places.look()
        else:
            self._places.update()
        self._search_first = False
        return self.copies(PRUNED)

    def layout(self) -> str:
        return self._places.layout

    def expect(self, sessions: int) -> None:
        """Do nothing, since a disk gives no quicker answer for all sessions than for each."""

    def copies(self, sid: str, *, search: bool = False) -> list[Copy]:
        with self._lock:
            if search and not self._places.has_looked:
                self._places.look()
            found = self._folders_of(sid)
        if not found:
            os.stat(self._root)
        return [copy for folder in found for copy in _copies(folder, folder.file_states(), self._ends)]

    def receipt(self, copies: Iterable[Copy]) -> Receipt:
        below = len(os.path.join(self._root, ""))
        states = {copy.where[below:]: copy.state for copy in copies if isinstance(copy, LocalCopy)}
        return {path: [state.size, state.modified_ns, state.inode] for path, state in states.items()}

    def still_has(self, sid: str, receipt: Receipt) -> bool:
        try:
            for path, state in receipt.items():
                status = os.stat(f"{self._root}{os.sep}{path}")
                if [status.st_size, status.st_mtime_ns, status.st_ino] != state:
                    return False
        except OSError:
            return False
        return True

    def finish(self) -> None:
        self._places.finish()

    def add(self, sid: str, name: str, stored: Copy | None, lines: list[Line], stamp: Stamp | None) -> Copy:
        old = stored if isinstance(stored, LocalCopy) else None
        path = self._inside(old.path if old else self._root / sid / name)
        with self._lock:
            made = self._places.make(path.parent)
        with platform.locked_folder(path.parent):
            if (FileState.of(path) if path.exists() else None) != (old.state if old else None):
                raise ChangedError(f"{path} is being changed by another process")
            if old and has_live_writer(path):
                raise OSError(f"a writer has {path} open")
            end = old._end() if old else _End(0, 0, 0, 0)
            if old and end and end.size != old.state.size:  # it has grown, and was not read to its end since
                end = None
            is_ended = lines[-1].type == WriterEnd.type
            if not (is_ended or (end and end.seq > lines[-1].seq)):  # `prune` cannot see the original's writer
                os.close(open_private(str(self._inside(unended_marker(path))), os.O_WRONLY | os.O_CREAT))
            if end and end.seq < lines[0].seq:
                self._append(path, end.offset, lines)
            else:
                self._ends.pop(path, None)
                replace_lines(path, _with_lines(path, lines))
            if is_ended and old:
                unended_marker(path).unlink(missing_ok=True)
            if stamp:
                os.utime(path, ns=(stamp[1], stamp[1]))
            for changed in () if old else (path.parent, *(new.parent for new in made)):
                platform.sync_folder(changed)
            return LocalCopy(str(path), name, FileState.of(path), self._ends)

    def erase(self, sid: str, was_erased: WasErased, *, apply: bool) -> int:
        with self._lock:
            folders = self._folders_of(sid)
        session, found = StoredSession(sid, tuple(Path(folder.path) for folder in folders)), set()
        if apply:
            remove_unfinished(session)
        for path in files_with_lines(session):
            ids = _ErasedIds(was_erased, declares_key(next(_first_lines(path, 1), None)))
            held = survey(path, ids)
            found |= held.ids
            if apply and (held.ids or held.fragments or held.obstacle):
                if has_live_writer(path):
                    if held.ids:
                        raise OSError(f"an erasure must wait, since a writer has {path} open")
                    continue
                if held.obstacle:
                    raise OSError(f"an erasure cannot be carried out: {held.obstacle}")
                self._ends.pop(path, None)
                erase_from(self._inside(path), ids)
        return len(found)

    def _folders_of(self, sid: str) -> list[Folder]:
        found, own = [], os.path.join(self._root, sid)
        for path in dict.fromkeys((own, *self._places.of(sid))):
            with suppress(FileNotFoundError, NotADirectoryError):
                found.append(read_folder(path, os.stat(path)))
        return [folder for folder in found if folder.path == own or folder.sid == sid]

    def _inside(self, path: Path) -> Path:
        if not path.resolve().is_relative_to(self._root.resolve()):
            raise OSError(f"{brief(str(path))} leads out of {self._root}, through a symbolic link")
        return path

    def _append(self, path: Path, offset: int, lines: list[Line]) -> None:
        """Write lines at `offset`, in place of any part of a line that a killed run left there."""
        with open(path, "a+b", opener=open_private) as file:
            file.truncate(offset)
            if offset and os.pread(file.fileno(), 1, offset - 1) != b"\n":
                file.write(b"\n")
            file.writelines(line.data for line in lines)
            file.flush()
            platform.sync_file(file.fileno())
            status = os.fstat(file.fileno())
        self._ends[path] = _End(status.st_ino, lines[-1].seq, status.st_size, status.st_size)


@dataclass(frozen=True)
class _ErasedIds:
    """The ids that are erased from one segment, as a container."""

    was_erased: WasErased
    keyed: bool

    def __contains__(self, id: object) -> bool:
        return self.was_erased(str(id), self.keyed)


def _copies(folder: Folder, states: dict[str, FileState], ends: dict[Path, _End]) -> list[Copy]:
    return [
        LocalCopy(f"{folder.path}{os.sep}{file}", folder.names[file], state, ends) for file, state in states.items()
    ]


def _first_lines(path: Path, count: int) -> Iterator[Line]:
    blocks = SegmentReader(path, ignore, block=1024).lines()
    return parse_lines(islice(chain.from_iterable(blocks), count), unreported)


def _with_lines(path: Path, new: list[Line]) -> Iterator[bytes]:
    """A file's lines as they are, damaged ones too, with new ones at their places."""
    raw = chain.from_iterable(SegmentReader(path, refuse, live=True).lines())
    stored = (next(parse_lines([data], unreported), Line(0, "", "", data)) for data in raw)
    return (line.data for line in heapq.merge(stored, new, key=by_seq))
