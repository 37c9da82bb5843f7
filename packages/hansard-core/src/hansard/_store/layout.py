"""Which folders are sessions, and which files are their segments."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from hansard._model.errors import NoSuchFolderError, UsageError
from hansard._store.storage import COMPRESSIONS, SegmentFile, expected_bytes, is_past, plain_name

SUFFIX = ".jsonl"
SUMMARY = ".threads"
"""The name of the kit's summary of a folder's segments, which is no part of the log."""
PLACES = ".sync"
"""The name of the folder in which `sync` notes where a root keeps its sessions. It is no part of the log either."""
UNENDED = ".unended"
"""The ending of the empty, hidden file by which `sync` marks a segment that it copied before its writer ended it."""
MAX_DEPTH = 64
_PREFIX = "w_"
_HEAD_BYTES = 4096
_NAMED_AS_A_SEGMENT = re.compile(r"(w_[^.]+)\.jsonl")
_ENVELOPE_FIELD = {
    name: re.compile(rb'(?m)^\W*\{.*?"%b"\s*:\s*("(?:[^"\\/\0]|\\.)+")' % name.encode()) for name in ("w", "sid", "ts")
}

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class StoredSession:
    """The folders that hold one session. There are several where replicas' logs were gathered under one root."""

    sid: str
    folders: tuple[Path, ...]

    @property
    def folder(self) -> Path:
        """The folder by which the session is known: the first."""
        return self.folders[0]

    def segments(self) -> list[Path]:
        """The segments in all of its folders."""
        return [path for folder in self.folders for path in segments(folder)]

    def expected_bytes(self) -> int:
        """Roughly how much there is to read."""
        try:
            return sum(expected_bytes(path, path.stat().st_size) for path in self.segments())
        except OSError:
            return 0

    def absolute(self) -> "StoredSession":
        return StoredSession(self.sid, tuple(folder.absolute() for folder in self.folders))


@dataclass
class _Listing:
    """What one folder holds. `sid` is None if it holds no log."""

    stamp: int | None = None
    sid: str | None = None
    only_exports: bool = False
    """Whether its files of events are all under names that no writer gives."""
    subfolders: list[tuple[str, bool]] = field(default_factory=list)
    """The name of each that is not hidden, and whether it is a symbolic link."""


class SessionFinder:
    """Finds the sessions at any depth under a root. Asked again, it lists only the folders that have changed."""

    def __init__(self, root: PathLike, *, most_folders: int | None = None) -> None:
        self.root = _folder(root)
        self._most_folders = most_folders
        self._listings: dict[Path, _Listing] = {}

    def sessions(self) -> list[StoredSession]:
        """The sessions, in the order of their first folders' paths."""
        found: dict[str, list[Path]] = {}
        for sid, folder in self.folders():
            found.setdefault(sid, []).append(folder)
        return [StoredSession(sid, tuple(folders)) for sid, folders in found.items()]

    def folders(self) -> Iterator[tuple[str, Path]]:
        """Each folder that holds a log, with its session's id. One that cannot be listed counts, to be reported."""
        earlier, self._listings = self._listings, {}
        return self._walk(self.root, earlier, (os.path.realpath(self.root),))

    def _walk(self, folder: Path, earlier: dict[Path, _Listing], above: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
        if len(above) > MAX_DEPTH:
            raise UsageError(f"{folder} is more than {MAX_DEPTH} folders deep: give a root that is nearer to the logs")
        listing = self._listings[folder] = _list(folder, earlier.get(folder))
        below = chain.from_iterable(
            self._walk(path, earlier, (*above, real)) for path, real in self._below(folder, above)
        )
        if listing.only_exports and (first := next(below, None)):  # an export beside sessions makes no session
            yield first
        elif listing.sid is not None:
            yield listing.sid, folder
        yield from below

    def _below(self, folder: Path, above: tuple[str, ...]) -> Iterator[tuple[Path, str]]:
        """Each subfolder with its real path, but for a link that leads back up."""
        for name, is_link in self._listings[folder].subfolders:
            if self._most_folders is not None and len(self._listings) >= self._most_folders:
                return
            real = os.path.realpath(folder / name) if is_link else os.path.join(above[-1], name)
            if not is_link or not any(Path(each).is_relative_to(real) for each in above):
                yield folder / name, real


def find_sessions(path: PathLike) -> list[StoredSession]:
    """The sessions at `path`, which is a session's folder or a root. Raises UsageError if there is none."""
    if found := SessionFinder(path).sessions():
        return found
    raise UsageError(f"no log in {path}: give a session folder, or the folder that holds the sessions")


def find_session(path: PathLike, sid: str | None = None) -> StoredSession:
    """The session that `path` stands for: the one with this id, the folder's own, or the only one under it."""
    found = find_sessions(path)
    if sid is not None:
        found = [session for session in found if session.sid == sid]
        if not found:
            raise UsageError(f"no session under {path} has the id {sid}")
    if len(found) > 1 and found[0].folder != _folder(path):
        raise UsageError(f"{path} holds sessions but is not one: name one of them, such as {found[0].folder}")
    return found[0]


def sessions(path: PathLike) -> Iterator[Path]:
    """The session folders at any depth under `path`, itself included, in the order of their paths."""
    yield from sorted(folder for session in find_sessions(path) for folder in session.folders)


def has_log(path: PathLike) -> bool:
    """Whether `path` is a session, or a root with at least one."""
    try:
        return any(SessionFinder(path).folders())
    except UsageError:
        return False


def is_session(path: PathLike) -> bool:
    """Whether `path` is the folder of a single session, as opposed to a root. Raises UsageError if it is neither."""
    finder = SessionFinder(path)
    folders = finder.folders()
    own_sid, first = next(folders, ("", None))
    if first is None:
        find_sessions(path)
    return first == finder.root and all(sid == own_sid for sid, _ in folders)


def session_in(folder: Path) -> StoredSession | None:
    """The session whose folder this is, if it is one."""
    if _list(folder, None).sid is None:
        return None
    return find_session(folder)


def segments(folder: PathLike) -> list[Path]:
    """The segments in a folder, by name. Stray files are left out."""
    with os.scandir(folder) as entries:
        return [Path(path) for path in sorted(entry.path for entry in entries if is_segment(entry))]


def lookalikes(folder: Path) -> dict[Path, str]:
    """The files in a folder that are not read although they look like segments, each with the writer that it names."""
    with os.scandir(folder) as entries:
        others = sorted(Path(entry.path) for entry in entries if _stands_for_a_file(entry) and not is_segment(entry))
    writers = {path: claimed(path, "w") or _writer_in_name(path.name) for path in others}
    return {path: writer for path, writer in writers.items() if writer}


def claimed(path: Path, name: str) -> str | None:
    """The `w`, `sid` or `ts` that a file's first lines give, if they look like events."""
    with suppress(OSError, ValueError), SegmentFile(path).at(0) as file:
        head = file.read1(_HEAD_BYTES)
        if b'"v"' in head and b'"seq"' in head and (found := _ENVELOPE_FIELD[name].search(head)):
            return str(json.loads(found[1]))
    return None


def unended_marker(segment: Path) -> Path:
    """The file that marks a segment as a copy whose writer may still be adding to the original."""
    return segment.with_name(f".{plain_name(segment.name)}{UNENDED}")


def folder_name(folder: PathLike) -> str:
    """A folder's own name, even when it is given as `.` or `..`."""
    return os.path.basename(os.path.abspath(folder))


def root_of(folder: PathLike) -> Path:
    """The folder that holds a session and its siblings, even when the session is given as `.` or `..`."""
    return Path(os.path.abspath(folder)).parent


def change_stamp(folder: Path) -> int | None:
    """A number that differs once a folder's entries have changed, or None while it is too new to tell."""
    stamp = os.stat(folder).st_mtime_ns
    return stamp if is_past(stamp) else None


def _folder(path: PathLike) -> Path:
    folder = Path(path).expanduser()
    if folder.is_dir():
        return folder
    if folder.exists():
        raise UsageError(f"{path} is a file: give the folder of its session, {folder.parent}")
    raise NoSuchFolderError(f"no such folder: {path}")


def _list(folder: Path, earlier: _Listing | None) -> _Listing:
    try:
        stamp = change_stamp(folder)
        if earlier and stamp is not None and stamp == earlier.stamp:
            return earlier
        with os.scandir(folder) as scan:
            entries = sorted((entry for entry in scan if not entry.name.startswith(".")), key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return _Listing()
    except OSError:
        return _Listing(sid=folder_name(folder))
    listing = _Listing(stamp, subfolders=[(entry.name, entry.is_symlink()) for entry in entries if entry.is_dir()])
    logs = [each for each in entries if is_segment(each) or (_writer_in_name(each.name) and _stands_for_a_file(each))]
    if logs:
        listing.sid = session_id_of(folder, [Path(entry.path) for entry in logs])
        listing.only_exports = not any(entry.name.startswith(_PREFIX) for entry in logs)
    return listing


def session_id_of(folder: Path, files: list[Path]) -> str:
    """The id that a folder's files carry. That is the folder's name, unless someone renamed it."""
    name, others = folder_name(folder), {}
    for path in files:
        if (sid := claimed(path, "sid")) == name:
            return name
        if sid:
            others[path] = sid
    counts = Counter(others.values())
    if len(counts) > 1:  # the commonest, or else the oldest
        counts = Counter(others[path] for path in sorted(others, key=lambda path: claimed(path, "ts") or ""))
    return max(counts, key=counts.__getitem__, default=name)


def _stands_for_a_file(entry: os.DirEntry[str]) -> bool:
    """Whether an entry is a file, or a link to something that is gone, as on a volume that is not mounted."""
    return entry.is_file() or (entry.is_symlink() and not os.path.exists(entry))


def _writer_in_name(name: str) -> str | None:
    found = _NAMED_AS_A_SEGMENT.match(name)
    return found[1] if found else None


def is_segment(entry: os.DirEntry[str] | Path) -> bool:
    """Whether a file in a session's folder is read as a segment."""
    name = plain_name(entry.name)
    if not name.endswith(SUFFIX) or name.startswith(".") or not entry.is_file():
        return False
    if name.startswith(_PREFIX) or not os.access(entry, os.R_OK):
        return True
    # An export or a backup beside the segment that it came from is not a second segment.
    path = Path(entry)
    if (writer := claimed(path, "w")) is None:
        return False
    own_names = [f"{writer}{SUFFIX}{ending}" for ending in ("", *COMPRESSIONS)]
    return entry.name in own_names or not any(os.path.isfile(path.parent / own) for own in own_names)
