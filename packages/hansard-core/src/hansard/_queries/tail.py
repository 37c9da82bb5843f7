"""Keeps a session's ledger up with its files as they grow."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from math import inf
from pathlib import Path

from hansard._attribution.ledger import Cause, Ledger, Siblings
from hansard._model import events as ev
from hansard._model.errors import HansardError
from hansard._model.events import Event
from hansard._model.ids import is_session_id
from hansard._store.corrections import apply_to
from hansard._store.layout import segments
from hansard._store.log import Log, ignore, merged
from hansard._store.reader import OnDamage, SegmentReader

_BATCH_EVENTS = 4096
_BLOCK_BYTES = 16 * 2**10
_SETTLING_S = 0.05
_COARSE_CLOCK_NS = 2 * 10**9
_DECIDING_FIELDS = frozenset(("user_id", "caused_by", "context_message_ids", "turn_id", "action_id", "decision"))
_GUESSING_FIELDS = frozenset(("thread", "status", "name", "args"))


class Changes:
    """Tells whether a folder's list of entries may have changed, for the price of one `stat`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stamp: int | None = None

    def __call__(self) -> bool:
        stamp, seen = os.stat(self._folder).st_mtime_ns, self._stamp
        # Two changes within one tick of the file system's clock leave the same stamp.
        self._stamp = stamp if abs(time.time_ns() - stamp) > _COARSE_CLOCK_NS else None
        return stamp != seen


class Sizes:
    """The size of each segment of a session, as of the last `refresh`."""

    def __init__(self, folder: Path) -> None:
        self.now: dict[Path, int] = {}
        self._folder, self._relisted = folder, Changes(folder)

    def refresh(self) -> bool:
        """Whether anything changed."""
        before = self.now
        self.now = {path: os.stat(path).st_size for path in (segments(self._folder) if self._relisted() else before)}
        return self.now != before


class Tail:
    """Reads each line once. If news changes what earlier lines mean it turns `stale`, and must be replaced."""

    def __init__(self, folder: Path, *, raw: bool, siblings: Siblings, on_damage: OnDamage) -> None:
        self.ledger = Ledger(siblings=siblings)
        self.stale = False
        self.reopened: list[str] = []
        """Actions and outputs whose findings were dropped, since an edit or a late cause may change them."""
        self.held: dict[Path, list[Event]] = {}
        """Events so new that another segment may yet receive an earlier one. They wait for the next read."""
        self._raw, self._on_damage = raw, on_damage
        self._readers: dict[Path, SegmentReader] = {}
        self._aimed: dict[str, dict[str, ev.Correction]] = {}
        self._latest = -inf
        self._guessing = self._disordered = False
        for correction in [] if raw else Log(folder).corrections():
            self._aimed.setdefault(correction.target_id, {})[correction.id] = correction

    def read(self, sizes: dict[Path, int]) -> Iterator[list[Event]]:
        """The new events, corrected, in batches that the ledger has already seen."""
        for path in sizes.keys() - self._readers.keys():
            self._readers[path] = SegmentReader(path, self._on_damage, block=_BLOCK_BYTES, live=True)
        horizon = time.time() - _SETTLING_S if len(sizes) > 1 else inf
        grown = [path for path, size in sizes.items() if size > self._readers[path].offset or path in self.held]
        events = merged([self._settled(path, horizon) for path in grown])
        read_before = self._latest
        while batch := list(islice(events, _BATCH_EVENTS)):
            self._disordered |= len(sizes) > 1 and any(event.at <= read_before for event in batch)
            self._latest = max(self._latest, *(event.at for event in batch))
            batch = self._corrected(batch)
            self._observe(batch)
            self.stale |= self._disordered and self._guessing  # only a guess depends on the order
            if self.stale:
                return
            yield batch

    def offset(self, path: Path) -> int:
        """How much of a segment has been read."""
        return self._readers[path].offset if path in self._readers else 0

    def reopen(self, first: str | None = None) -> None:
        """Drop the findings from an event onwards, or all of them. Only later events can rest on an earlier one."""
        later = []
        for id, step in reversed(self.ledger.steps.items()):
            if step.finding:
                later.append(id)
            step.finding = step.turn.finding = None
            if id == first:
                break
        self.reopened += reversed(later)

    def _settled(self, path: Path, horizon: float) -> Iterator[Event]:
        yield from self.held.pop(path, ())
        events = self._readers[path].events()
        for event in events:
            if horizon < event.at < horizon + 1:
                self.held[path] = [event, *events]
            else:
                yield event

    def _corrected(self, batch: list[Event]) -> list[Event]:
        aimed = self._aimed
        news = [e for e in batch if isinstance(e, ev.Correction) and e.id not in aimed.get(e.target_id, ())]
        at_hand = {event.id for event in batch} if news else set()
        for correction in [] if self._raw else news:
            aimed.setdefault(correction.target_id, {})[correction.id] = correction
            if correction.target_id not in at_hand:
                self.stale |= correction.field in _DECIDING_FIELDS
                self._disordered |= correction.field in _GUESSING_FIELDS
        return [apply_to(event, [*aimed[event.id].values()]) if event.id in aimed else event for event in batch]

    def _observe(self, batch: list[Event]) -> None:
        ledger, doubts = self.ledger, self._doubts()
        for event in batch:
            ledger.observe(event)
            if isinstance(event, ev.AgentAction | ev.AgentOutput):
                self._guessing |= ledger.steps[event.id].cited is None
            elif isinstance(event, ev.Review) and event.decision == "edited":
                step = ledger.steps.get(event.action_id)
                if step and step.finding:
                    self.reopen(step.id)
        if self._doubts() > doubts:
            self.reopen()

    def _doubts(self) -> int:
        """A count of the findings that can cast doubt on earlier verdicts."""
        return len(self.ledger.duplicates) + len(self.ledger.timeline.losses)


class LiveSiblings:
    """The sessions that others cite. `era` goes up when a verdict that was drawn from them may no longer hold."""

    def __init__(self, *, raw: bool) -> None:
        self.era = 0
        self._raw = raw
        self._tails: dict[Path, tuple[Sizes, Tail]] = {}

    def find(self, root: Path, sid: str, id: str) -> Cause | None:
        folder = root / sid
        if folder not in self._tails and is_session_id(sid):
            self.catch_up(folder)
        return self._tails[folder][1].ledger.find(id) if folder in self._tails else None

    def catch_up_all(self) -> None:
        for folder in list(self._tails):
            if folder in self._tails:
                self.catch_up(folder)

    def catch_up(self, folder: Path) -> None:
        known = self._tails.get(folder)
        try:
            sizes, tail = self._tails[folder] = known or self._open(folder)
            if sizes.refresh() or tail.held:
                for _ in tail.read(sizes.now):
                    pass
            changed = tail.stale or bool(tail.reopened)
        except (HansardError, OSError):  # whatever cites it then reads as citing a missing message
            self._tails.pop(folder, None)
            changed = known is not None
        if changed:
            self._tails.clear()
            self.era += 1

    def _open(self, folder: Path) -> tuple[Sizes, Tail]:
        return Sizes(folder), Tail(folder, raw=self._raw, siblings=partial(self.find, folder.parent), on_damage=ignore)
