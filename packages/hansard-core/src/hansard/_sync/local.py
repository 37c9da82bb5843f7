"""A root on a disk, as a source or a destination of `sync`."""

import heapq
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from hansard._integrity.pruned import FOLDER as PRUNED
from hansard._model import platform
from hansard._model.damage import Damage, ignore
from hansard._model.phrases import brief
from hansard._store.chain_check import WasErased
from hansard._store.layout import SUFFIX, SessionFinder, StoredSession, change_stamp, claimed, lookalikes, segments
from hansard._store.reader import SegmentReader
from hansard._store.rewriting import erase_from, files_with_lines, remove_unfinished, replace_lines, survey
from hansard._store.segment import has_live_writer, make_folders, open_private
from hansard._store.storage import FileState, is_compressed, plain_name
from hansard._sync.copies import (
    RECORD_TYPES,
    SEGMENT_NAME,
    ChangedError,
    Copy,
    Line,
    Report,
    Stamp,
    batches,
    by_seq,
    declares_key,
    parse_lines,
    refuse,
    unreported,
)


@dataclass(frozen=True)
class _End:
    """Where a file's whole lines ended when it was last read or written, and the highest number among them."""

    inode: int
    seq: int
    offset: int


@dataclass(frozen=True)
class LocalCopy:
    """A segment's file, with the size that it had when it was listed."""

    path: Path
    name: str
    state: FileState
    ends: dict[Path, _End] = field(compare=False, repr=False)
    """Its root's notes, by which a file that grows is read on from where it ended."""

    @property
    def where(self) -> str:
        return str(self.path)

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
        self.ends[self.path] = _End(self.state.inode, last, reader.offset)

    def continues(self, earlier: "LocalCopy", seq: int) -> bool:
        return self.state.inode == earlier.state.inode and self.state.size > earlier.state.size

    def _end(self) -> _End | None:
        end = self.ends.get(self.path)
        fits = end and end.inode == self.state.inode and end.offset <= self.state.size
        return end if fits and not is_compressed(self.path) else None


@dataclass(frozen=True)
class _Folder:
    """The segments in a folder with their names, and the files that look like segments and cannot be copied."""

    stamp: int | None
    names: dict[Path, str]
    strays: list[Path]


class LocalRoot:
    """A local root keeps plain segments, so that every command reads it. New sessions go directly under it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._finder: SessionFinder | None = None
        self._sessions: dict[str, list[Path]] = {}
        self._folders: dict[Path, _Folder] = {}
        self._ends: dict[Path, _End] = {}

    def has_segments(self) -> bool:
        """Whether `sessions` found a file that a writer named, which a folder of collected lines does not have."""
        folders = self._folders.values()
        return any(SEGMENT_NAME.match(path.name) for each in folders for path in (*each.names, *each.strays))

    def sessions(self, report: Report) -> dict[str, list[Copy]]:
        self._find()
        earlier, self._folders = self._folders, {}
        found: dict[str, list[Copy]] = {}
        for sid, folders in self._sessions.items():
            for folder in folders:
                try:
                    listed = self._folders[folder] = _list(folder, earlier.get(folder))
                except OSError as error:
                    report(f"{folder} cannot be listed: {error.strerror or error}")
                    continue
                found.setdefault(sid, []).extend(self._copies(listed))
                for path in listed.strays:
                    report(f"{path} was not copied: a segment must be plain, gzip or xz, and named after its writer")
        return found

    def prepare(self, sessions: int, *, first: bool) -> None:
        platform.require_posix()
        if first:
            make_folders(self._root)
            self._find()

    def copies(self, sid: str) -> list[Copy]:
        os.stat(self._root)  # a volume that has gone must not pass for an empty one
        return [copy for folder in self._folders_of(sid) for copy in self._copies(_list(folder, None))]

    def add(self, sid: str, name: str, stored: Copy | None, lines: list[Line], stamp: Stamp | None) -> Copy:
        old = stored if isinstance(stored, LocalCopy) else None
        path = self._inside(old.path if old else self._root / sid / name)
        made = make_folders(path.parent)
        with platform.locked_folder(path.parent):
            if (FileState.of(path) if path.exists() else None) != (old.state if old else None):
                raise ChangedError(f"{path} is being changed by another process")
            if old and has_live_writer(path):
                raise OSError(f"a writer has {path} open")
            end = old._end() if old else _End(0, 0, 0)
            if end and end.seq < lines[0].seq:
                self._append(path, end.offset, lines)
            else:
                self._ends.pop(path, None)
                replace_lines(path, _with_lines(path, lines))
            if stamp:
                os.utime(path, ns=(stamp[1], stamp[1]))
            for changed in () if old else (path.parent, *(new.parent for new in made)):
                platform.sync_folder(changed)
            return LocalCopy(path, name, FileState.of(path), self._ends)

    def erase(self, sid: str, was_erased: WasErased, *, apply: bool) -> int:
        session, found = StoredSession(sid, tuple(self._folders_of(sid))), set()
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

    def _find(self) -> None:
        self._finder = self._finder or SessionFinder(self._root)
        found: dict[str, list[Path]] = {}
        for sid, folder in self._finder.folders():
            found.setdefault(sid, []).append(folder)
        records = (folder / PRUNED for folder in self._finder.folders_without_a_log())
        self._sessions = found | {PRUNED: [folder for folder in records if folder.is_dir()]}

    def _folders_of(self, sid: str) -> list[Path]:
        return [folder for folder in dict.fromkeys((*self._sessions.get(sid, ()), self._root / sid)) if folder.is_dir()]

    def _copies(self, folder: _Folder) -> Iterator[Copy]:
        for path, name in folder.names.items():
            try:
                yield LocalCopy(path, name, FileState.of(path), self._ends)
            except FileNotFoundError:  # it was pruned or compressed a moment ago
                continue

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
        self._ends[path] = _End(status.st_ino, lines[-1].seq, status.st_size)


@dataclass(frozen=True)
class _ErasedIds:
    """The ids that are erased from one segment, as a container."""

    was_erased: WasErased
    keyed: bool

    def __contains__(self, id: object) -> bool:
        return self.was_erased(str(id), self.keyed)


def _list(folder: Path, earlier: _Folder | None) -> _Folder:
    with suppress(FileNotFoundError):
        stamp = change_stamp(folder)
        if earlier and stamp is not None and stamp == earlier.stamp:
            return earlier
        names = {path: _segment_name(path) for path in segments(folder)}
        unread = [path for path, writer in lookalikes(folder).items() if writer + SUFFIX not in names.values()]
        usable = {path: name for path, name in names.items() if SEGMENT_NAME.fullmatch(name)}
        return _Folder(stamp, usable, [*unread, *(path for path in names if path not in usable)])
    return _Folder(None, {}, [])


def _segment_name(path: Path) -> str:
    name = plain_name(path.name)
    return name if SEGMENT_NAME.fullmatch(name) else f"{claimed(path, 'w')}{SUFFIX}"


def _first_lines(path: Path, count: int) -> Iterator[Line]:
    blocks = SegmentReader(path, ignore, block=1024).lines()
    return parse_lines(islice(chain.from_iterable(blocks), count), unreported)


def _with_lines(path: Path, new: list[Line]) -> Iterator[bytes]:
    """A file's lines as they are, damaged ones too, with new ones at their places."""
    raw = chain.from_iterable(SegmentReader(path, refuse, live=True).lines())
    stored = (next(parse_lines([data], unreported), Line(0, "", "", data)) for data in raw)
    return (line.data for line in heapq.merge(stored, new, key=by_seq))
