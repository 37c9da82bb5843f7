"""Runs `sync`: checks its arguments, opens both ends, and makes one round or many."""

import io
import os
import re
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from hansard._model.errors import NoSuchFolderError, UsageError
from hansard._store.chain import Key, find_keys
from hansard._store.layout import PathLike
from hansard._sync.copies import Destination
from hansard._sync.local import LocalRoot
from hansard._sync.remote import RemoteRoot
from hansard._sync.rounds import Rounds, Source, Synced

_URL = re.compile(r"[A-Za-z][\w+.-]*(?:::[\w+.-]+)*://")
_FILE_URL = "file://"


def sync(
    source: PathLike | BinaryIO,
    dest: PathLike,
    *,
    key: Key = None,
    follow: bool = False,
    full: bool = False,
    interval_s: float = 1.0,
    stop: threading.Event | None = None,
    on_round: Callable[[Synced], object] | None = None,
) -> Synced:
    """Copy to `dest` the lines that only `source` has, and carry out the erasures that they record.

    Each is a root or an fsspec URL, and `source` may be a file, a folder or a binary stream of collected lines. With
    `follow` it goes on in rounds until `stop` is set or the stream ends, and then makes a last one. `on_round` gets
    each round's result. A conflict, a missing line and a store that is down are all among the result's `problems`.
    With `full` it begins by comparing every session, whatever earlier runs have noted.
    """
    if not 0 < interval_s < threading.TIMEOUT_MAX:
        raise UsageError(f"the interval must be more than 0 seconds, not {interval_s}")
    origin = _place(source) if isinstance(source, str | os.PathLike) else source
    target = _place(dest)
    _check(origin, target, follow=follow)
    reading = Source(origin, follow=follow)
    writing: Destination = LocalRoot(target, search=full) if isinstance(target, Path) else RemoteRoot(target)
    rounds = Rounds(reading, writing, find_keys(key), [_name(origin), _name(target)], full=full)
    total, stop = Synced(), stop or threading.Event()
    with closing(rounds):
        while True:
            last = not follow or stop.is_set()
            result = rounds.run(last=last)
            total._add(result)
            total.problems = result.problems
            if on_round:
                on_round(result)
            if last or (reading.exhausted and rounds.caught_up):
                return total
            stop.wait(interval_s)


def _place(given: PathLike) -> Path | str:
    """A local path, or else a URL."""
    if not (text := os.fspath(given)):
        raise UsageError("a path is empty: give a folder or a URL")
    if _URL.match(text) and not text.startswith(_FILE_URL):
        return text
    return Path(text.removeprefix(_FILE_URL)).expanduser()


def _name(end: Path | str | BinaryIO) -> str:
    """What tells one end from another in the cache."""
    return os.path.abspath(end) if isinstance(end, Path) else end if isinstance(end, str) else "-"


def _check(source: Path | str | BinaryIO, dest: Path | str, *, follow: bool) -> None:
    if isinstance(source, io.TextIOBase):
        raise TypeError("source must be a binary stream, such as sys.stdin.buffer")
    if isinstance(dest, Path) and dest.exists() and not dest.is_dir():
        raise UsageError(f"{dest} is a file: give a folder or a URL to copy into")
    if isinstance(source, Path) and not follow and not source.exists():
        raise NoSuchFolderError(f"no such file or folder: {source}")
    if isinstance(source, Path) and source.exists() and not (source.is_dir() or source.is_file()):
        raise UsageError(f"{source} is not a regular file: give - and send it to standard input")
    if isinstance(source, Path) and isinstance(dest, Path) and not source.is_file():
        first, second = source.resolve(), dest.resolve()
        if first.is_relative_to(second) or second.is_relative_to(first):
            raise UsageError(f"{source} and {dest} overlap: neither may be inside the other")
