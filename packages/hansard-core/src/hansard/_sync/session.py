"""Brings one session up to date at the destination."""

import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from hansard._integrity.pruned import FOLDER as PRUNED
from hansard._model.events import Erasure
from hansard._store.chain import Keys
from hansard._sync.copies import BATCH_BYTES, Copy, Destination, Line, Receipt, unreported
from hansard._sync.merge import Merge, Position
from hansard._sync.records import Erasures, Pruned, PruneRecords, read_erasures

_PROBLEMS_PER_SEGMENT = 10
_RECENT_S = 3600.0
"""A destination that lacks a segment this new has simply not been sent it. An older one it may have got rid of."""


@dataclass
class Counts:
    """How many lines were stored, events erased, and segments left out as pruned."""

    lines: int = 0
    erased: int = 0
    pruned: int = 0


@dataclass(frozen=True)
class _Cursor:
    """Two copies of a segment that is still growing, and the line up to which they were found to agree."""

    offered: Copy
    stored: Copy
    position: Position


@dataclass
class SessionSync:
    """This remembers what of one session has been dealt with, so that a later round looks only at what is new."""

    sid: str
    dest: Destination
    keys: Keys
    prune_records: PruneRecords
    offered: list[Copy] = field(default_factory=list)
    """The source's copies as they were when the last round succeeded."""
    receipt: Receipt = field(default_factory=dict)
    """What the destination then had of them. It is empty if the session has a problem."""
    is_routine: bool = False
    """False if every run must look at the session, since some of it was erased or pruned."""
    problems: dict[str, list[str]] = field(default_factory=dict)
    """What is wrong with each of the source's copies."""
    _done: dict[Copy, Copy | None] = field(default_factory=dict)
    """Each of the source's copies that has been dealt with, and the destination's as it then was."""
    _offers_erasure: bool = False
    _cursors: dict[str, _Cursor] = field(default_factory=dict)
    _erased_for: frozenset[Copy] = frozenset()
    """The stored records whose erasures have been carried out."""

    @property
    def is_unfinished(self) -> bool:
        """Whether a segment is still growing, or has a problem."""
        return bool(self._cursors or self.problems)

    def run(self, offered: list[Copy], pruned: Pruned, counts: Counts) -> None:
        """Copy what is new, and carry out erasures. Raises OSError if it must be tried again."""
        found, pruned = self._look(offered, pruned)
        stored, erased = _by_name(found), counts.erased
        if self._done and self.problems:  # a file that has been taken away is no longer a problem
            self.problems = {copy.where: self.problems[copy.where] for copy in offered if copy.where in self.problems}
        changed = [copy for copy in offered if not self._is_done(copy, stored.get(copy.name))]
        if changed:
            self._offers_erasure |= any(Erasure.type in copy.record_types() for copy in changed)
            erasures = read_erasures(self.sid, [*changed, *found], self.keys)
            failures = list(self._copy_each(changed, stored, erasures, pruned, counts))
            # The second listing shows an erasure that another process recorded while these lines were on their way.
            if found or erasures.from_plain:
                self._erase(self.dest.copies(self.sid), counts)
            if failures:
                raise failures[0]
        elif len(found) > len(offered):
            self._erase(found, counts)
        if counts.erased > erased:
            stored = _by_name(self.dest.copies(self.sid))
        self.offered, self._done = offered, {copy: stored.get(copy.name) for copy in offered}
        kept = [stored[copy.name] for copy in offered if copy.name in stored]
        self.is_routine = not self._offers_erasure and len(kept) == len(offered)
        self.receipt = {} if self.problems else self.dest.receipt(kept)

    def forget_offer(self) -> None:
        """Let go of the source's copies, as when they are collected lines, which no later round offers again."""
        self.offered, self._done = [], {}

    def _look(self, offered: list[Copy], pruned: Pruned) -> tuple[list[Copy], Pruned]:
        """Return the destination's copies and what it has pruned, making sure of both if it lacks an old segment."""
        found = self.dest.copies(self.sid)
        names = {copy.name for copy in found}
        if any(copy.name not in names and (self.sid, copy.name) not in pruned and _is_old(copy) for copy in offered):
            if not self.dest.is_remote:
                found = self.dest.copies(self.sid, search=True)
            # `prune` writes its record before it deletes, so a record that is read now explains all that was missing.
            pruned = self.prune_records.pruned(self.dest.copies(PRUNED))
        return found, pruned

    def _is_done(self, offered: Copy, stored: Copy | None) -> bool:
        if offered in self._done and self._done[offered] == stored:
            return True
        return stored is not None and offered.stamp is not None and offered.stamp == stored.stamp

    def _copy_each(
        self, changed: list[Copy], stored: dict[str, Copy], erasures: Erasures, pruned: Pruned, counts: Counts
    ) -> Iterator[OSError]:
        """Copy segments, and yield each one's failure, so that a bad file stops no other."""
        # Records go first, so that the destination never has an erased line without one.
        for copy in sorted(changed, key=lambda copy: not copy.record_types()):
            try:
                self._copy(copy, stored, erasures, pruned.get((self.sid, copy.name), 0), counts)
            except OSError as error:
                if copy.record_types():
                    raise
                self.dest.copies(self.sid)  # this raises if the store is down
                yield error

    def _copy(self, copy: Copy, stored: dict[str, Copy], erasures: Erasures, pruned: int, counts: Counts) -> None:
        problems: dict[str, None] = {}

        def report(problem: str) -> None:
            if len(problems) < _PROBLEMS_PER_SEGMENT:
                problems[f"{copy.where}: {problem}"] = None

        def store(lines: list[Line], *, last: bool) -> None:
            # A record gets no stamp, so that every run looks at it, and finishes an erasure that another began.
            alike = last and not (problems or pruned or merge.stored_has_more or copy.record_types())
            stored[copy.name] = self.dest.add(
                self.sid, copy.name, stored.get(copy.name), lines, copy.stamp if alike else None
            )
            counts.lines += len(lines)

        old = stored.get(copy.name)
        start = self._start(copy, old, pruned)
        counts.pruned += bool(pruned and not old)
        merge = Merge(start, self.keys, erasures.was_erased, report)
        batch: list[Line] = []
        size = 0
        have: Iterable[Line] = old.lines(start.seq, unreported, copy) if old else ()
        for line in merge.new_lines(have, copy.lines(start.seq, report, old)):
            if size >= BATCH_BYTES and merge.stored_was_read:
                store(batch, last=False)
                batch, size = [], 0
            batch.append(line)
            size += len(line.data)
        if batch:
            store(batch, last=True)
        self.problems[copy.where] = list(problems)
        if not problems:
            del self.problems[copy.where]
        if not (problems or merge.at.ended or merge.stored_has_more) and copy.name in stored:
            self._cursors[copy.where] = _Cursor(copy, stored[copy.name], merge.at)

    def _start(self, copy: Copy, stored: Copy | None, pruned: int) -> Position:
        cursor = self._cursors.pop(copy.where, None)
        usable = cursor and cursor.stored == stored and cursor.position.seq >= pruned
        if cursor and usable and copy.continues(cursor.offered, cursor.position.seq):
            return cursor.position
        return Position(pruned, None) if pruned else Position()

    def _erase(self, stored: list[Copy], counts: Counts) -> None:
        records = frozenset(copy for copy in stored if Erasure.type in copy.record_types())
        if records <= self._erased_for:
            return
        erasures = read_erasures(self.sid, self.dest.copies(self.sid, search=True), self.keys)
        if erasures.from_plain:
            events = self.dest.erase(self.sid, erasures.was_erased, apply=not erasures.obstacle)
            if events and erasures.obstacle:
                raise OSError(f"an erasure was not carried out, since {erasures.obstacle}")
            counts.erased += events
        self._erased_for = records


def _is_old(copy: Copy) -> bool:
    since = time.time() - _RECENT_S
    if copy.stamp:
        return copy.stamp[1] < since * 1e9
    times = (str(json.loads(line.data).get("ts")) for line in copy.lines(0, unreported) if line.data)
    return next(times, "") < time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(since))


def _by_name(copies: list[Copy]) -> dict[str, Copy]:
    """Return the longest copy of each segment."""
    return {copy.name: copy for copy in sorted(copies, key=lambda copy: copy.stamp or (0, 0))}
