"""Reads one folder of a local root: which session it holds, in which files, and what lies below it."""

import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from hansard._integrity.pruned import FOLDER as PRUNED
from hansard._store.layout import SUFFIX, claimed, lookalikes, segments, session_id_of
from hansard._store.storage import FileState, is_past, plain_name
from hansard._sync.copies import SEGMENT_NAME


@dataclass
class Folder:
    """What one folder holds. `sid` is None if it holds no log."""

    path: str
    version: str | None
    """Its `folder_version`, or None while what it holds may change without that showing."""
    entries: int = 0
    """Its `entries_checksum`."""
    sid: str | None = None
    names: dict[str, str] = field(default_factory=dict)
    """The name of each segment's file, with the name that its writer gave it."""
    has_writers_files: bool = False
    is_ordinary: bool = False
    """Whether it is named after its session, and holds nothing but segments as their writers named them."""
    strays: list[Path] = field(default_factory=list)
    """The files that look like segments, and cannot be copied."""
    subfolders: list[str] = field(default_factory=list)
    states: dict[str, FileState] = field(default_factory=dict)
    """What `file_states` gave when it was last looked at."""

    def file_states(self) -> dict[str, FileState]:
        """Return the state that each segment's file has now, by its name."""
        states = {}
        for name in self.names:
            try:
                states[name] = FileState.of(f"{self.path}{os.sep}{name}")
            except FileNotFoundError:  # it was pruned or compressed a moment ago
                continue
        return states


def folder_version(status: os.stat_result) -> str:
    """Return a text that differs once a folder's entries have changed, or another folder has taken its place."""
    return f"{status.st_ino} {status.st_nlink} {status.st_mtime_ns} {status.st_ctime_ns}"


def entries_checksum(names: Iterable[str]) -> int:
    """Return a number for the names in a folder. Some file systems, such as a mounted bucket, give no other sign."""
    return zlib.crc32(os.fsencode("/".join(sorted(filter(is_visible, names)))))


def is_visible(name: str) -> bool:
    """Return False for a hidden name, but not for the record of pruning."""
    return not name.startswith(".") or name == PRUNED


def read_folder(path: str, status: os.stat_result) -> Folder:
    """List a folder whose status has just been taken. The states of its files are left for the caller to take."""
    with os.scandir(path) as found:
        entries = [entry for entry in found if is_visible(entry.name)]
    version = folder_version(status) if is_past(status.st_ctime_ns) else None
    folder = Folder(path, version, entries_checksum(entry.name for entry in entries))
    files: list[str] = []
    for entry in entries:
        if entry.is_symlink() and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(entry)):
            continue  # it leads back up
        if (entry.is_symlink() or SUFFIX in entry.name) and _is_still_to_come(entry):
            folder.version = None
        if entry.is_dir():
            folder.subfolders.append(entry.path)
        else:
            files.append(entry.name)
    if files:
        _add_files(folder, sorted(files), has_links=any(entry.is_symlink() for entry in entries))
    return folder


def _is_still_to_come(entry: os.DirEntry[str]) -> bool:
    """Return whether a file is empty, and so names no session yet, or a link leads to a volume that is not there."""
    try:
        return entry.stat().st_size == 0
    except OSError:
        return True


def _add_files(folder: Folder, files: list[str], *, has_links: bool) -> None:
    place = Path(folder.path)
    folder.has_writers_files = any(map(SEGMENT_NAME.match, files))
    only_segments = not has_links and all(SEGMENT_NAME.fullmatch(plain_name(file)) for file in files)
    if only_segments:
        folder.names = {file: plain_name(file) for file in files}
    else:
        names = {file.name: _segment_name(file) for file in segments(place)}
        folder.names = {file: name for file, name in names.items() if SEGMENT_NAME.fullmatch(name)}
        unread = [file for file, writer in lookalikes(place).items() if writer + SUFFIX not in names.values()]
        folder.strays = [*unread, *(place / file for file in names.keys() - folder.names.keys())]
    if folder.names or folder.has_writers_files:
        folder.sid = PRUNED if place.name == PRUNED else session_id_of(place, [place / file for file in folder.names])
    folder.is_ordinary = only_segments and not folder.subfolders and folder.sid == place.name


def _segment_name(path: Path) -> str:
    name = plain_name(path.name)
    return name if SEGMENT_NAME.fullmatch(name) else f"{claimed(path, 'w')}{SUFFIX}"
