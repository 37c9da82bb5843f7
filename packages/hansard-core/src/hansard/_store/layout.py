"""Which folders are sessions, and which files are their segments."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path

from hansard._model.errors import NoSuchFolderError, UsageError

SUFFIX = ".jsonl"
_PREFIX = "w_"

PathLike = str | os.PathLike[str]


def segments(folder: PathLike) -> list[Path]:
    """The segments in a folder, by name. Stray files are left out."""
    with os.scandir(folder) as entries:
        return [Path(path) for path in sorted(entry.path for entry in entries if _is_segment(entry))]


def other_files(folder: PathLike) -> list[Path]:
    """The regular files in a folder that are not segments."""
    with os.scandir(folder) as entries:
        return sorted(Path(entry.path) for entry in entries if entry.is_file() and not _is_segment(entry))


def claimed_writer(path: PathLike) -> str | None:
    """The writer that a file's first lines name, if they look like events."""
    try:
        with open(path, "rb") as file:
            head = file.read(4096).removeprefix(BOM_UTF8)
    except OSError:
        return None
    found = b'"v"' in head and b'"seq"' in head and re.search(rb'(?m)^\s*\{.*?"w"\s*:\s*"([^"/\0]+)"', head)
    return found[1].decode(errors="replace") if found else None


def session_segments(folder: PathLike) -> list[Path]:
    """The segments of a folder that must be a session."""
    if found := segments(_folder(folder)):
        return found
    example = next(sessions(folder))
    raise UsageError(f"{folder} holds sessions but is not one: name one of them, such as {example}")


def sessions(path: PathLike) -> Iterator[Path]:
    """The sessions at `path`: the folder itself if it has segments, then those directly in it, by name.

    A folder that cannot be listed is included, so that whoever reads it reports it.
    """
    root = _folder(path)
    children = filter(_may_be_session, map(root.joinpath, subfolders(root)))
    first = next(children, None)
    # Beside sessions, a file of events under any name but a writer's is an export, and makes no session of the root.
    if _may_be_session(root) and (first is None or any(path.name.startswith(_PREFIX) for path in segments(root))):
        yield root
    elif first is None:
        raise UsageError(f"no log in {path}: give a session folder, or the folder that holds the sessions")
    if first is not None:
        yield first
        yield from children


def has_log(path: PathLike) -> bool:
    """Whether `path` is a session, or a root with at least one."""
    try:
        return any(sessions(path))
    except UsageError:
        return False


def is_session(path: PathLike) -> bool:
    """Whether `path` is a single session, as opposed to a root."""
    found = sessions(path)
    return next(found) == _folder(path) and next(found, None) is None


def folder_name(folder: PathLike) -> str:
    """A folder's own name, even when it is given as `.` or `..`."""
    return os.path.basename(os.path.abspath(folder))


def root_of(folder: PathLike) -> Path:
    """The folder that holds a session and its siblings, even when the session is given as `.` or `..`."""
    return Path(os.path.abspath(folder)).parent


def subfolders(root: Path) -> list[str]:
    """The names of the folders in `root` that are not hidden, in order."""
    with os.scandir(root) as entries:
        return sorted(entry.name for entry in entries if entry.is_dir() and not entry.name.startswith("."))


def folder_bytes(folder: Path) -> int:
    """Roughly how much there is to read in a session."""
    try:
        with os.scandir(folder) as entries:
            return sum(entry.stat().st_size for entry in entries if entry.name.endswith(SUFFIX))
    except OSError:
        return 0


def _folder(path: PathLike) -> Path:
    folder = Path(path).expanduser()
    if folder.is_dir():
        return folder
    if folder.exists():
        raise UsageError(f"{path} is a file: give the folder of its session, {folder.parent}")
    raise NoSuchFolderError(f"no such folder: {path}")


def _may_be_session(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(map(_is_segment, entries))
    except FileNotFoundError:
        return False
    except OSError:
        return True


def _is_segment(entry: os.DirEntry[str]) -> bool:
    if not entry.name.endswith(SUFFIX) or entry.name.startswith(".") or not entry.is_file():
        return False
    if entry.name.startswith(_PREFIX):
        return True
    if not os.access(entry, os.R_OK):
        return True
    # An export or a backup beside the segment that it came from is not a second segment.
    writer = claimed_writer(entry)
    own_name = f"{writer}{SUFFIX}"
    return writer is not None and (entry.name == own_name or not os.path.isfile(Path(entry).parent / own_name))
