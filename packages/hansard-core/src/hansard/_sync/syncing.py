"""Runs `sync`: opens both ends, and goes through the sessions that have changed, once or in rounds."""

import io
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from hansard._integrity.pruned import FOLDER as PRUNED
from hansard._model.errors import HansardError, NoSuchFolderError, UsageError
from hansard._model.ids import is_session_id
from hansard._model.phrases import brief
from hansard._store.chain import Key, Keys, find_keys
from hansard._store.layout import PathLike
from hansard._sync.collected import Collected
from hansard._sync.copies import ChangedError, Copy, Destination, Report
from hansard._sync.local import LocalRoot
from hansard._sync.records import Pruned, read_pruned
from hansard._sync.remote import RemoteRoot
from hansard._sync.session import Counts, SessionSync

_URL = re.compile(r"[A-Za-z][\w+.-]*(?:::[\w+.-]+)*://")
_FILE_URL = "file://"
_PARALLEL_SESSIONS = 8
_ATTEMPTS = 5


@dataclass
class Synced:
    """What `sync` did, and what is still wrong."""

    lines: int = 0
    """The lines that were stored."""
    erased: int = 0
    """The events whose content was removed from the destination."""
    pruned: int = 0
    """The segments that were left out because the destination has pruned them."""
    problems: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """The destination has all that the source had, but for what was erased or pruned."""
        return not self.problems

    def _add(self, counts: "Counts | Synced") -> None:
        self.lines += counts.lines
        self.erased += counts.erased
        self.pruned += counts.pruned


def sync(
    source: PathLike | BinaryIO,
    dest: PathLike,
    *,
    key: Key = None,
    follow: bool = False,
    interval_s: float = 1.0,
    stop: threading.Event | None = None,
    on_round: Callable[[Synced], object] | None = None,
) -> Synced:
    """Copy to `dest` the lines that only `source` has, and carry out the erasures that they record.

    Each is a root or an fsspec URL, and `source` may be a file, a folder or a binary stream of collected lines. With
    `follow` it goes on in rounds until `stop` is set or the stream ends, and then makes a last one. `on_round` gets
    each round's result. A conflict, a missing line and a store that is down are all among the result's `problems`.
    """
    if not 0 < interval_s < threading.TIMEOUT_MAX:
        raise UsageError(f"the interval must be more than 0 seconds, not {interval_s}")
    origin = _place(source) if isinstance(source, str | os.PathLike) else source
    target = _place(dest)
    _check(origin, target, follow=follow)
    reading = _Source(origin, follow=follow)
    rounds = _Rounds(reading, LocalRoot(target) if isinstance(target, Path) else RemoteRoot(target), find_keys(key))
    total, stop = Synced(), stop or threading.Event()
    while True:
        last = not follow or stop.is_set()
        result = rounds.run()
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


class _Source:
    """This reads a source of any kind. A folder counts as collected lines for as long as it holds no segment."""

    def __init__(self, place: Path | str | BinaryIO, *, follow: bool) -> None:
        self._place, self._follow = place, follow
        self.is_remote = isinstance(place, str)
        self._root: RemoteRoot | LocalRoot | None = None
        self.collected: Collected | None = None
        if isinstance(place, str):
            self._root = RemoteRoot(place)
        else:
            self._root = LocalRoot(place) if isinstance(place, Path) else None
            self.collected = Collected(place, follow=follow)

    @property
    def exhausted(self) -> bool:
        return bool(self.collected and self.collected.exhausted)

    def sessions(self, report: Report) -> dict[str, list[Copy]]:
        found: dict[str, list[Copy]] = {}
        problems: list[str] = []
        if self._root and not (isinstance(self._place, Path) and self._place.is_file()):
            found = self._root.sessions(problems.append)
            if isinstance(self._root, LocalRoot) and self._root.has_segments:
                self.collected = None
        if self.collected:
            problems.clear()
            found = self.collected.sessions(problems.append)
        if not (found or problems or self._follow or self._is_empty_folder()):
            problems.append("the source holds no log: neither a segment nor a line that `mirror=` wrote")
        for problem in problems:
            report(problem)
        return found

    def listed_again(self, copies: list[Copy]) -> list[Copy]:
        """A session's copies as they are now, if their parts may have been joined since."""
        return self._root.listed_again(copies) if isinstance(self._root, RemoteRoot) else copies

    def _is_empty_folder(self) -> bool:
        return isinstance(self._place, Path) and self._place.is_dir() and not any(self._place.iterdir())


class _Rounds:
    """This keeps what one round has learnt for the next. Nothing is kept on a disk, so nothing can be out of date."""

    def __init__(self, source: _Source, dest: Destination, keys: Keys) -> None:
        self.caught_up = False
        """Whether the last round left nothing that another try could mend."""
        self._source, self._dest, self._keys = source, dest, keys
        self._sessions: dict[str, SessionSync] = {}
        self._prune_records: list[Copy] = []
        self._pruned: Pruned = {}
        self._first = True

    def run(self) -> Synced:
        result = Synced()
        try:
            self.caught_up = self._copy(self._source.sessions(result.problems.append), result)
        except (OSError, HansardError) as error:
            self.caught_up = False
            result.problems.append(f"not caught up: {error}")
        for session in self._sessions.values():
            for problems in session.problems.values():
                result.problems += problems
        return result

    def _copy(self, offered: dict[str, list[Copy]], result: Synced) -> bool:
        # Collected lines are offered only once, so their sessions are kept for as long as they are unfinished.
        self._sessions = {
            sid: session
            for sid, session in self._sessions.items()
            if sid in offered or (self._source.collected and session.is_unfinished)
        }
        changed = {}
        for sid, copies in offered.items():
            if not copies or (sid in self._sessions and self._sessions[sid].done == copies):
                continue
            if sid == PRUNED or is_session_id(sid):
                changed[sid] = copies
            else:
                result.problems.append(f"session {brief(sid)!r} was left out, since its id cannot name a folder")
        if not changed and not self._first:
            return True
        self._dest.prepare(len(changed), first=self._first)
        if (records := self._dest.copies(PRUNED)) != self._prune_records:
            self._pruned, self._prune_records = read_pruned(records), records
        self._first = False
        # The record of pruning goes last. Once there, it would keep out what a failed round had yet to copy.
        record = {PRUNED: changed.pop(PRUNED)} if PRUNED in changed else {}
        failed = self._copy_each(changed, result)
        if record and not (failed and failed & {sid for sid, _ in read_pruned(record[PRUNED])}):
            failed |= self._copy_each(record, result)
        return not failed

    def _copy_each(self, offered: dict[str, list[Copy]], result: Synced) -> set[str]:
        """Bring sessions up to date, and return the ids of those that must be tried again."""
        counts, failed = {sid: Counts() for sid in offered}, set()
        for sid in offered.keys() - self._sessions.keys():
            self._sessions[sid] = SessionSync(sid, self._dest, self._keys)
        pool = ThreadPoolExecutor(_PARALLEL_SESSIONS)
        try:
            # Threads hide a store's delays. On a disk they would only contend for the interpreter.
            each = map if isinstance(self._dest, LocalRoot) and not self._source.is_remote else pool.map
            for sid, failure in zip(
                offered, each(self._copy_one, offered, offered.values(), counts.values()), strict=True
            ):
                if failure:
                    self._dest.copies(PRUNED)  # this raises if the store is down, which ends the round
                    result.problems.append(failure)
                    failed.add(sid)
        finally:
            pool.shutdown(cancel_futures=True)
            for some in counts.values():
                result._add(some)
        return failed

    def _copy_one(self, sid: str, copies: list[Copy], counts: Counts) -> str | None:
        """Bring a session up to date, or return why that failed."""
        failure = None
        for _ in range(_ATTEMPTS):
            try:
                self._sessions[sid].run(copies, self._pruned, counts)
            except ChangedError as error:
                failure = error
                copies = self._source.listed_again(copies)
            except (OSError, HansardError) as error:
                return f"session {sid}: {error}"
            else:
                if self._source.collected:
                    self._source.collected.release(copies)
                    self._sessions[sid].done = []
                return None
        return f"session {sid}: {failure}"
