"""Takes content out of a session's files. Nothing else changes a line that is stored."""

import json
import os
import shutil
from codecs import BOM_UTF8
from collections.abc import Container, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from hansard._model import platform
from hansard._store import chain
from hansard._store.layout import StoredSession, claimed, lookalikes
from hansard._store.segment import open_private
from hansard._store.storage import COMPRESSIONS, SegmentFile

_UNFINISHED = ".erasing"


@dataclass
class Survey:
    """What one file still holds of the events that are to be erased."""

    ids: set[str] = field(default_factory=set)
    fragments: list[bytes] = field(default_factory=list)
    """The lines that hold content but are cut short, as a crash leaves the last one."""
    obstacle: str | None = None


def files_with_lines(session: StoredSession) -> list[Path]:
    """A session's segments, and the copies of them that lie beside them under other names."""
    others = [path for folder in session.folders for path in lookalikes(folder)]
    return [*session.segments(), *(path for path in others if not path.name.endswith(_UNFINISHED))]


def survey(path: Path, ids: Container[str]) -> Survey:
    """Find which of `ids` have content in a file, and whether it can be taken out."""
    found = Survey()
    if ids and path.stat().st_size and not claimed(path, "w") and not _begins_as_a_line(path):
        found.obstacle = f"{path} is named like a segment and cannot be read: unpack it, or delete it"
        return found
    for line in _lines(path):
        record = _record(line)
        if record is None:
            found.fragments += [line] if _erased(line, ids) != line else []
        elif (id := str(record.get("id"))) in ids and not chain.is_erased(line):
            found.ids.add(id)
            if record.get("v") == 3:
                found.obstacle = f"{path} is in format 3, from which nothing can be erased: prune the session instead"
            elif not (_record(chain.erased_line(line)) or {}).get("erased"):
                found.obstacle = f"{path} has a line that is not as its writer left it: restore the file, or delete it"
    return found


def erase_from(path: Path, ids: Container[str]) -> None:
    """Replace a file, all at once, by one in which these events are erased, and cut-off lines end before their content.

    The new file is written beside the old, under a hidden name, and never holds what is being erased.
    """
    with platform.locked_folder(path.resolve().parent):  # or two erasures at once could each undo the other
        replace_lines(path, (_erased(line, ids) for line in _lines(path)))


def replace_lines(path: Path, lines: Iterable[bytes]) -> None:
    """Replace a file, all at once, by one with these lines and the same compression. Its folder must be locked."""
    compression, real = COMPRESSIONS.get(path.suffix), path.resolve()
    unfinished = real.with_name(f".{real.name}{_UNFINISHED}")
    before, line = real.stat(), b"\n"
    unfinished.unlink(missing_ok=True)
    try:
        with open(unfinished, "xb", opener=open_private) as file:
            with import_module(compression).open(file, "wb") if compression else nullcontext(file) as packed:
                for line in lines:
                    packed.write(line)
            file.flush()
            platform.sync_file(file.fileno())
        shutil.copymode(real, unfinished)
        with suppress(PermissionError):
            shutil.chown(unfinished, before.st_uid, before.st_gid)
        if not line.endswith(b"\n"):  # `prune` takes the time of a crash from the file
            os.utime(unfinished, ns=(before.st_atime_ns, before.st_mtime_ns))
        os.replace(unfinished, real)
    finally:
        unfinished.unlink(missing_ok=True)
    platform.sync_folder(real.parent)


def remove_unfinished(session: StoredSession) -> None:
    """Delete the files that an erasure was writing when it was killed. Another erasure may be for what they hold."""
    for folder in session.folders:
        if any(folder.glob(f".*{_UNFINISHED}")):
            with platform.locked_folder(folder):
                for path in folder.glob(f".*{_UNFINISHED}"):
                    path.unlink()


def _lines(path: Path) -> Iterator[bytes]:
    with SegmentFile(path).at(0) as file:
        yield file.readline().removeprefix(BOM_UTF8)
        yield from file


def _begins_as_a_line(path: Path) -> bool:
    return b'{"v":'.startswith(next(_lines(path))[:5])


def _record(line: bytes) -> dict[str, object] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _erased(line: bytes, ids: Container[str]) -> bytes:
    if (record := _record(line)) is None:
        return line if line.endswith(b"\n") else chain.before_salt(line)
    return chain.erased_line(line) if str(record.get("id")) in ids else line
