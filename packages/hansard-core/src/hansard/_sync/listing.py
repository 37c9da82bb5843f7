"""Keeps a root's list of segments up to date, for one `stat` of each folder and file that has not changed.

`SessionFinder` gives the same sessions. It is not used here since a sidecar asks every second, and needs the files too.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from hansard._integrity.pruned import FOLDER as PRUNED
from hansard._store.layout import SUFFIX, claimed, lookalikes, segments, session_id_of
from hansard._store.storage import FileState, is_past, plain_name
from hansard._sync.copies import SEGMENT_NAME, Copy, Report

MakeCopy = Callable[[Path, str, FileState], Copy]


@dataclass
class Folder:
    """What one folder holds. `sid` is None if it holds no log."""

    modified_ns: int | None = None
    """None while the folder is too new for its time to show a further change."""
    sid: str | None = None
    names: dict[Path, str] = field(default_factory=dict)
    """Each segment's file, with the name that its writer gave it."""
    strays: list[Path] = field(default_factory=list)
    """The files that look like segments, and cannot be copied."""
    subfolders: list[str] = field(default_factory=list)
    has_writers_files: bool = False
    copies: list[Copy] = field(default_factory=list)
    states: dict[Path, FileState] = field(default_factory=dict)


class Listing:
    """A listing remembers each folder under a root, and reads one again only if its time has changed."""

    def __init__(self, root: Path, make_copy: MakeCopy) -> None:
        self._root, self._make_copy = os.fspath(root), make_copy
        self._folders: dict[str, Folder] = {}

    def logs(self, report: Report) -> dict[str, Folder]:
        """The folders that hold a session or a record of pruning, by path. Raises OSError if the root is not there."""
        found: dict[str, Folder] = {}
        waiting, seen = [self._root], set()
        for path in waiting:
            try:
                status = os.stat(path)
                if (identity := (status.st_dev, status.st_ino)) not in seen:  # links may lead in a circle
                    seen.add(identity)
                    folder = found[path] = self.folder(path, status)
                    waiting += folder.subfolders
            except OSError as error:
                if path == self._root:
                    raise
                if not isinstance(error, FileNotFoundError):
                    report(f"{path} cannot be listed: {error.strerror or error}")
        self._folders = found
        return {path: each for path, each in found.items() if each.sid and not _has_only_exports(path, found)}

    def folder(self, path: str, status: os.stat_result) -> Folder:
        """One folder as it is now."""
        folder = self._folders.get(path)
        if folder is None or folder.modified_ns != status.st_mtime_ns:
            folder = self._folders[path] = _read(path, status.st_mtime_ns)
        states = {}
        for file in folder.names:
            try:
                states[file] = FileState.of(file)
            except FileNotFoundError:  # it was pruned or compressed a moment ago
                continue
        if states != folder.states:
            folder.copies = [self._make_copy(file, folder.names[file], state) for file, state in states.items()]
            folder.states = states
        return folder


def _read(path: str, modified_ns: int) -> Folder:
    folder = Folder(modified_ns if is_past(modified_ns) else None)
    files: list[str] = []
    has_links = False
    with os.scandir(path) as entries:
        for entry in entries:
            has_links |= entry.is_symlink()
            leads_up = entry.is_symlink() and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(entry))
            if not leads_up and (not entry.name.startswith(".") or entry.name == PRUNED):
                (folder.subfolders if entry.is_dir() else files).append(entry.path)
    if not files:
        return folder
    place, paths = Path(path), [Path(file) for file in sorted(files)]
    folder.has_writers_files = any(SEGMENT_NAME.match(file.name) for file in paths)
    if not has_links and all(SEGMENT_NAME.fullmatch(file.name) for file in paths):
        folder.names = {file: file.name for file in paths}
    else:
        names = {file: _segment_name(file) for file in segments(place)}
        folder.names = {file: name for file, name in names.items() if SEGMENT_NAME.fullmatch(name)}
        unread = [file for file, writer in lookalikes(place).items() if writer + SUFFIX not in names.values()]
        folder.strays = [*unread, *(names.keys() - folder.names.keys())]
    if folder.names or folder.has_writers_files:
        folder.sid = PRUNED if place.name == PRUNED else session_id_of(place, [*folder.names])
    return folder


def _segment_name(path: Path) -> str:
    name = plain_name(path.name)
    return name if SEGMENT_NAME.fullmatch(name) else f"{claimed(path, 'w')}{SUFFIX}"


def _has_only_exports(path: str, folders: dict[str, Folder]) -> bool:
    """Whether a folder's files of events are under names that no writer gives, and lie beside sessions."""
    if folders[path].has_writers_files or not folders[path].subfolders:
        return False
    return any(each.sid and other.startswith(os.path.join(path, "")) for other, each in folders.items())
