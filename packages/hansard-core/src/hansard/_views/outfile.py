"""Writes an output file whole or not at all, and never over a log."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hansard._model import platform
from hansard._model.errors import UsageError
from hansard._store.chain import split_line
from hansard._store.layout import SUFFIX, PathLike, segments
from hansard._store.reader import BLOCK_BYTES
from hansard._store.storage import plain_name


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """An empty private file, which takes the place of `path` if the block succeeds and is removed if it does not.

    A symbolic link is followed. A device, a pipe or an open descriptor such as /dev/stdout stays what it is, and is
    sent the finished content. Raises `UsageError`, before the block runs, for a path that must not be written.
    """
    given = Path(path).expanduser()
    target = Path(os.path.realpath(given))
    _check(path, given, target)
    stream = _is_stream(given)
    try:
        descriptor, name = tempfile.mkstemp(prefix=".hansard-", suffix=".tmp", dir=None if stream else target.parent)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    os.close(descriptor)
    temporary = Path(name)
    try:
        yield temporary
        if stream:
            with open(temporary, "rb") as finished, open(given, "ab") as receiver:
                shutil.copyfileobj(finished, receiver)
        else:
            with open(temporary, "ab") as finished:  # Windows syncs only a writable file, and renames no open one
                platform.sync_file(finished.fileno())
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _check(path: PathLike, given: Path, target: Path) -> None:
    if given.is_dir() or os.fspath(path).endswith(os.sep):
        raise UsageError(f"{os.fspath(path) or '.'} is a folder: give the name of a file to write")
    if not target.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {target.parent}")
    if _is_segment(given) or _is_segment(target):
        raise UsageError(f"{path} is part of a session's log, and is never overwritten: choose another file")
    for file in (given, target):
        if plain_name(file.name).endswith(SUFFIX) and any(map(_is_segment, segments(file.parent))):
            raise UsageError(f"{path} would be read as part of the session in {file.parent}: choose another folder")


def _is_stream(path: Path) -> bool:
    """A descriptor counts even if it leads to a plain file, which the shell may have opened for appending."""
    if path.exists() and not path.is_file():
        return True
    seen = set()
    while path not in seen:
        seen.add(path)
        folder = Path(os.path.realpath(path.parent))
        if folder.match("/dev/fd") or folder.match("/proc/*/fd"):
            return True
        if path.is_symlink():
            path = folder / path.readlink()
    return False


def _is_segment(file: Path) -> bool:
    """Whether a writer made the file. An earlier JSONL export holds events too, but may be replaced."""
    if not file.is_file():
        return False
    if Path(plain_name(file.name)).match(f"w_*{SUFFIX}"):
        return True
    try:
        with open(file, "rb") as opened:
            line = opened.readline(BLOCK_BYTES).strip()
        first = json.loads(line)
    except (OSError, ValueError, RecursionError):
        return False
    if not isinstance(first, dict) or not first.keys() >= {"v", "w", "seq"}:
        return False
    in_place = first["w"] == file.stem or first.get("sid") == file.absolute().parent.name
    return in_place or split_line(line) is not None or file.stat().st_nlink > 1
