"""Goes through the sessions that have changed at the source, a round at a time."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from hansard._integrity.pruned import FOLDER as PRUNED
from hansard._model.errors import HansardError
from hansard._model.ids import is_session_id
from hansard._model.phrases import brief
from hansard._store.chain import Keys
from hansard._sync.collected import Collected
from hansard._sync.copies import ChangedError, Copy, Destination, Report
from hansard._sync.ledger import Ledger
from hansard._sync.local import LocalSource
from hansard._sync.notes import cached_notes
from hansard._sync.records import Pruned, PruneRecords, listed_in
from hansard._sync.remote import RemoteRoot
from hansard._sync.session import Counts, SessionSync

_PARALLEL_SESSIONS = 8
_ATTEMPTS = 5
_MANY_UNCHANGED = 100
"""A round that finds this many sessions up to date, with as many to go, has no ledger and will ask about them all."""
_CHECK_S = 60.0
"""A sidecar that has nothing to copy checks its ledger against the destination this often."""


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


class Source:
    """This reads a source of any kind. A folder counts as collected lines for as long as it holds no segment."""

    def __init__(self, place: Path | str | BinaryIO, *, follow: bool) -> None:
        self._place, self._follow = place, follow
        self.is_remote = isinstance(place, str)
        self._root: RemoteRoot | LocalSource | None = None
        self.collected: Collected | None = None
        if isinstance(place, str):
            self._root = RemoteRoot(place)
        else:
            self._root = LocalSource(place, follow=follow) if isinstance(place, Path) else None
            self.collected = Collected(place, follow=follow)

    @property
    def exhausted(self) -> bool:
        return bool(self.collected and self.collected.exhausted)

    def changes(self, report: Report, *, everywhere: bool) -> dict[str, list[Copy]]:
        """The copies of each session that may have changed since the last call, or all that is still collected."""
        found: dict[str, list[Copy]] = {}
        problems: list[str] = []
        if self._root and not (isinstance(self._place, Path) and self._place.is_file()):
            found = self._root.changes(problems.append, everywhere=everywhere)
            if isinstance(self._root, LocalSource) and self._root.has_segments:
                self.collected = None
        if self.collected:
            problems.clear()
            found = self.collected.sessions(problems.append)
        if not (any(found.values()) or problems or self._follow or self._is_empty_folder()):
            problems.append("the source holds no log: neither a segment nor a line that `mirror=` wrote")
        for problem in problems:
            report(problem)
        return found

    def everything(self) -> dict[str, list[Copy]]:
        """All that a root held at the last call of `changes`."""
        return self._root.everything() if self._root and not self.collected else {}

    def close(self) -> None:
        if self._root:
            self._root.close()

    def listed_again(self, copies: list[Copy]) -> list[Copy]:
        """A session's copies as they are now, if their parts may have been joined since."""
        return self._root.listed_again(copies) if isinstance(self._root, RemoteRoot) else copies

    def _is_empty_folder(self) -> bool:
        return isinstance(self._place, Path) and self._place.is_dir() and not any(self._place.iterdir())


class Rounds:
    """This keeps what one round has learnt for the next, so that a round's work follows what has changed."""

    def __init__(self, source: Source, dest: Destination, keys: Keys, names: list[str], *, full: bool) -> None:
        self.caught_up = False
        """Whether the last round left nothing that another try could mend."""
        self._source, self._dest, self._keys = source, dest, keys
        self._ledger = Ledger(dest, cached_notes("ledger", *names))
        if full:
            self._ledger.clear()
        self._prune_records = PruneRecords(None if full else cached_notes("pruned", names[1]))
        self._sessions: dict[str, SessionSync] = {}
        self._waiting: dict[str, list[Copy]] = {}
        """The copies of the sessions that are still to be brought up to date."""
        self._problems: dict[str, list[str]] = {}
        """What is wrong with each session, and stays so until it changes."""
        self._pruned: Pruned = {}
        self._first = True
        self._check_at = 0.0

    def run(self, *, last: bool) -> Synced:
        result = Synced()
        try:
            changes = self._source.changes(result.problems.append, everywhere=last)
            is_due = last or time.monotonic() >= self._check_at
            first, self._first = self._first, False
            if first:
                self._ledger.keep_only(changes)
            elif is_due and not self._dest.is_remote:  # a root is cheap to ask about every session
                changes |= self._source.everything()
            gone = sorted(sid for sid in self._waiting if changes.get(sid) == [])
            result.problems += [f"session {sid} left the source before its copy was known to be whole" for sid in gone]
            self._offer(changes)
            if self._waiting or is_due:
                self._copy(result, is_due=is_due)
            if last and not (first or self._source.collected):  # a sidecar's disk may go once it has stopped
                self._start_afresh()
                self._copy(result, is_due=True)
            self.caught_up = not self._waiting
        except (OSError, HansardError) as error:
            self.caught_up = False
            result.problems.append(f"not caught up: {error}")
        for problems in self._problems.values():
            result.problems += problems
        result.problems = list(dict.fromkeys(result.problems))
        return result

    def close(self) -> None:
        self._source.close()
        self._dest.finish()

    def _offer(self, changes: dict[str, list[Copy]]) -> None:
        for sid, copies in changes.items():
            self._waiting.pop(sid, None)
            if self._ledger.has(sid, copies):
                continue
            if not copies:
                self._sessions.pop(sid, None)
                self._problems.pop(sid, None)
            elif sid != PRUNED and not is_session_id(sid):
                self._problems[sid] = [f"session {brief(sid)!r} was left out, since its id cannot name a folder"]
            elif not (session := self._sessions.get(sid)) or session.offered != copies or session.receipt:
                self._waiting[sid] = copies

    def _start_afresh(self) -> None:
        """Forget what the destination is known to have, so that every session is compared."""
        self._ledger.clear()
        self._sessions, self._problems = {}, {}
        self._offer(self._source.everything())

    def _copy(self, result: Synced, *, is_due: bool) -> None:
        records = self._dest.prepare()
        if not self._source.collected and not self._ledger.is_borne_out(first_too=is_due):
            self._start_afresh()
        if self._waiting:
            self._pruned = self._prune_records.pruned(records)
        self._copy_each({sid: copies for sid, copies in self._waiting.items() if sid != PRUNED}, result)
        # The record of pruning goes last. Once there, it would keep out what a failed round had yet to copy.
        if record := self._waiting.get(PRUNED):
            failed = self._waiting.keys() - {PRUNED}
            if not (failed and failed & {sid for sid, _, _ in listed_in(record)}):
                self._copy_each({PRUNED: record}, result)
        if is_due:
            self._ledger.save()
            self._check_at = time.monotonic() + _CHECK_S

    def _copy_each(self, offered: dict[str, list[Copy]], result: Synced) -> None:
        """Bring sessions up to date. Those that must be tried again go on waiting."""
        counts = {sid: Counts() for sid in offered}
        for sid in offered:
            self._sessions.setdefault(sid, SessionSync(sid, self._dest, self._keys, self._prune_records))
        unchanged = 0
        pool = ThreadPoolExecutor(_PARALLEL_SESSIONS)
        try:
            # Threads hide a store's delays. On a disk they would only contend for the interpreter.
            each = pool.map if self._dest.is_remote or self._source.is_remote else map
            for sid, failure in zip(
                offered, each(self._copy_one, offered, offered.values(), counts.values()), strict=True
            ):
                if failure:
                    self._dest.copies(PRUNED)  # this raises if the store is down, which ends the round
                    result.problems.append(failure)
                    continue
                del self._waiting[sid]
                unchanged += not counts[sid].lines
                if unchanged == _MANY_UNCHANGED and len(self._waiting) > _MANY_UNCHANGED:
                    self._dest.expect(len(self._waiting))
        finally:
            pool.shutdown(cancel_futures=True)
            # The ledger's last entry must be the likeliest to be missing from an older state of the destination.
            for sid in sorted(offered, key=lambda sid: (counts[sid].lines > 0, _newest(offered[sid]))):
                result._add(counts[sid])
                self._note(self._sessions[sid], was_sent=counts[sid].lines > 0)

    def _note(self, session: SessionSync, *, was_sent: bool) -> None:
        """Keep what came of copying a session."""
        self._problems.pop(session.sid, None)
        if session.problems:
            self._problems[session.sid] = [problem for some in session.problems.values() for problem in some]
        if session.sid in self._waiting:
            session.offered = []
        elif not self._source.collected:
            self._ledger.add(
                session.sid, session.offered, session.receipt, was_sent=was_sent, is_lasting=session.is_routine
            )
        else:  # collected lines are offered only once, so their session is kept for as long as it is unfinished
            self._source.collected.release(session.offered)
            session.forget_offer()
            if not session.is_unfinished:
                del self._sessions[session.sid]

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
                return None
        return f"session {sid}: {failure}"


def _newest(copies: list[Copy]) -> int:
    return max(copy.stamp[1] if copy.stamp else 0 for copy in copies)
