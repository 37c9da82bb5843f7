"""Follows sessions while they are being written."""

from __future__ import annotations

import time
from collections import Counter, OrderedDict
from collections.abc import Generator, Iterator
from pathlib import Path
from sys import intern
from typing import NamedTuple

from hansard._attribution import wording
from hansard._attribution.ledger import Cause
from hansard._attribution.verdict import Attribution
from hansard._model import events as ev
from hansard._model.errors import HansardError
from hansard._model.events import Event
from hansard._model.ids import is_session_id
from hansard._queries.playback import TRACED_BYTES
from hansard._queries.scan import Unreadable
from hansard._queries.tail import Changes, LiveSiblings, Sizes, Tail
from hansard._store.layout import PathLike, root_of, sessions, subfolders
from hansard._store.reader import Damage

_AWAKE_SESSIONS = 256
_AWAITED_CAUSES = 256
_IDLE_SHARE = 0.1
"""The most of one core to spend on looking for news, in a root so large that looking takes a while."""


class Arrival(NamedTuple):
    """A new event, with its verdict as it now stands. Past the first MiB of a session, `sources` is left empty."""

    folder: Path
    event: Event
    verdict: Attribution | None


class Revision(NamedTuple):
    """A verdict that has changed since it was given, after an edit, a correction or an event that came late."""

    folder: Path
    verdict: Attribution
    was: str
    """The statement that it replaces."""


News = Arrival | Revision | Damage | Unreadable


class Follower:
    """Watches a session or a root, which may still be empty, for new events, segments and sessions.

    The first `poll` gives all that is there, and each later one what is new. With `raw`, corrections are not applied.
    """

    def __init__(self, path: PathLike, *, raw: bool = False) -> None:
        self._root, self._raw = Path(path).expanduser(), raw
        if not self._root.is_dir():
            next(sessions(path))  # which says what is wrong with it
        self._relisted = Changes(self._root)
        self._siblings = LiveSiblings(raw=raw)
        self._watches: dict[str, _Watch] = {}
        self._awake: OrderedDict[_Watch, None] = OrderedDict()
        self._looking_s = 0.0

    def poll(self) -> Iterator[News]:
        """What has happened since the last call. Read it to its end before calling again."""
        began, quiet = time.process_time(), True
        self._list()
        self._siblings.catch_up_all()
        for watch in self._watches.values():
            if watch.has_news():
                quiet = False
                yield from watch.poll()
                self._awake[watch] = None
                self._awake.move_to_end(watch)
                if len(self._awake) > _AWAKE_SESSIONS:
                    self._awake.popitem(last=False)[0].forget()
        self._looking_s = time.process_time() - began if quiet else self._looking_s

    def wait(self, seconds: float = 0.2) -> None:
        """Sleep until it is time to poll again."""
        time.sleep(max(seconds, self._looking_s / _IDLE_SHARE))

    def _list(self) -> None:
        if self._relisted():
            self._watches = {
                name: self._watches.get(name) or _Watch(self._root / name, self._raw, self._siblings)
                for name in ("", *subfolders(self._root))
            }


class _Reading:
    """One reading of a session from its first line."""

    def __init__(self, tail: Tail, era: int) -> None:
        from hansard._queries.live_tracer import LiveTracer  # a program that only records need not load tracing

        self.tail, self.era = tail, era
        self.verdicts: dict[str, Attribution] = {}
        self.tracer = LiveTracer(self.verdicts)
        self.seen: Counter[str] = Counter()

    def judge(self, id: str) -> Attribution:
        tracer = self.tracer
        self.verdicts[id] = verdict = Attribution(self.tail.ledger.steps[id], lambda: tracer)
        return verdict


class _Watch:
    """What has been told of one session. That outlives a reading, so that a new reading can be compared with it."""

    def __init__(self, folder: Path, raw: bool, siblings: LiveSiblings) -> None:
        self._folder, self._raw, self._siblings = folder, raw, siblings
        self._sizes = Sizes(folder)
        self._reading: _Reading | None = None
        self._era = siblings.era
        self._holding = False
        self._cited: set[Path] = set()
        self._told: Counter[str] = Counter()
        self._said: dict[str, tuple[str, str]] = {}
        self._awaited: OrderedDict[str, str] = OrderedDict()
        self._problems: list[Damage | Unreadable] = []
        self._reported: set[Damage | Unreadable] = set()

    def has_news(self) -> bool:
        before = self._sizes.now
        try:
            changed = self._sizes.refresh()
        except FileNotFoundError:  # removed while we looked; the next listing settles it
            return False
        except OSError as error:
            self._report(Unreadable(self._folder, str(error)))
            return bool(self._problems)
        for path, size in before.items() if changed else ():
            if self._sizes.now.get(path, -1) < size and not self._lost_only_a_fragment(path):
                self._report(Damage(path, 0, "it was cut short or removed while it was being followed"))
        if changed or self._holding:
            return True
        return bool(self._cited) and (self._era != self._siblings.era or bool(self._arrived()))

    def poll(self) -> Iterator[News]:
        try:
            while self._sizes.now and not (yield from self._read()):
                self.forget()
        except (HansardError, OSError) as error:
            self.forget()
            self._report(Unreadable(self._folder, str(error)))
        self._era = self._siblings.era
        self._holding = self._reading is not None and bool(self._reading.tail.held)
        problems, self._problems = self._problems, []
        yield from problems

    def forget(self) -> None:
        """Free the reading. The next news starts another."""
        self._reading = None

    def _read(self) -> Generator[News, None, bool]:
        """Returns whether the reading held to the end."""
        if self._reading is None:
            tail = Tail(self._folder, raw=self._raw, siblings=self._sibling, on_damage=self._report)
            self._reading = _Reading(tail, self._siblings.era)
        reading, tail = self._reading, self._reading.tail
        for batch in tail.read(self._sizes.now):
            for folder in self._cited:
                self._siblings.catch_up(folder)
            if self._is_outdated(reading):
                return False
            yield from self._tell(batch, reading)
        if tail.stale or self._is_outdated(reading):
            return False
        for id in self._arrived():
            tail.reopen(self._awaited.pop(id))
        reopened, tail.reopened = tail.reopened, []
        for id in dict.fromkeys(reopened):
            was, verdict = self._said.get(id), reading.judge(id)
            if was and was != self._note(verdict):
                yield Revision(self._folder, verdict, was[0])
        return True

    def _tell(self, batch: list[Event], reading: _Reading) -> Iterator[Arrival]:
        traced = sum(self._sizes.now.values()) <= TRACED_BYTES
        for event in batch:
            verdict = reading.judge(event.id) if isinstance(event, ev.AgentAction | ev.AgentOutput) else None
            reading.tracer.take(event, sources=traced)
            reading.seen[event.w] += 1
            if reading.seen[event.w] > self._told[event.w]:
                self._told[event.w] += 1
                if verdict and event.id not in self._said:
                    self._note(verdict)
                yield Arrival(self._folder, event, verdict)
            elif verdict:
                reading.tail.reopened.append(event.id)

    def _note(self, verdict: Attribution) -> tuple[str, str]:
        if verdict.missing and self._reading:
            for id in verdict.cited or ():
                if not self._reading.tail.ledger.find(id):
                    self._awaited.setdefault(id, verdict.event_id)
            while len(self._awaited) > _AWAITED_CAUSES:
                self._awaited.popitem(last=False)
        said = (intern(verdict.statement()), intern(f"{wording.how(verdict)} {verdict.confidence}"))
        self._said[verdict.event_id] = said
        return said

    def _arrived(self) -> list[str]:
        """The causes that were missing when they were cited, and are there now."""
        return [id for id in self._awaited if self._reading and self._reading.tail.ledger.find(id)]

    def _is_outdated(self, reading: _Reading) -> bool:
        if not self._cited:
            reading.era = self._siblings.era
        return reading.era != self._siblings.era

    def _lost_only_a_fragment(self, path: Path) -> bool:
        """A writer takes back a line that it could not finish, which was never read."""
        return self._reading is not None and self._sizes.now.get(path, -1) >= self._reading.tail.offset(path)

    def _sibling(self, sid: str, id: str) -> Cause | None:
        if not is_session_id(sid):
            return None
        root = root_of(self._folder)
        self._cited.add(root / sid)
        return self._siblings.find(root, sid, id)

    def _report(self, problem: Damage | Unreadable) -> None:
        if problem not in self._reported:
            self._reported.add(problem)
            self._problems.append(problem)
