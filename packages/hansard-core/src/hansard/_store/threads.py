"""Follows a session as it is written, and sorts its checked events by thread."""

import os
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import dropwhile, groupby
from math import inf
from pathlib import Path
from typing import TypeVar

from hansard._model import events as ev
from hansard._model.damage import Damage
from hansard._store.chain import Keys
from hansard._store.corrections import apply_to
from hansard._store.layout import StoredSession, change_stamp
from hansard._store.log import Log, merged
from hansard._store.reader import SegmentReader
from hansard._store.segment import Segment, WrittenLine

MAX_OWNERS = 10_000
MAX_UNTHREADED = 1000
RECENT_MESSAGES = 200
"""The recent part of a thread holds at least this many of its messages."""
OF_EVERY_THREAD = (ev.Gap, ev.Erasure)
_STRETCH_BYTES = 32 * 2**10
_HELD_BYTES = 64 * 2**10
_MOVES_AN_EVENT = ("thread", "turn_id", "action_id")
_PARENT_FIELDS: dict[type[ev.Event], str] = {
    **dict.fromkeys((ev.AgentAction, ev.AgentOutput, ev.TurnEnd), "turn_id"),
    **dict.fromkeys((ev.AgentActionResult, ev.Review), "action_id"),
}

V = TypeVar("V")
Thread = str | None


@dataclass(eq=False, slots=True)
class _Stretch:
    """A stretch is some whole lines of a segment. `start` is a reader that stands before them, with their chain."""

    start: SegmentReader
    stop: int = 0
    latest: float = -inf
    """None of its events has a later time."""


@dataclass(eq=False, slots=True)
class ThreadEntry:
    """An entry holds where a thread's events are, and who has spoken in it."""

    name: Thread
    stretches: list[_Stretch] = field(default_factory=list)
    speakers: set[str] = field(default_factory=set)
    messages: int = 0
    starts: tuple[float, float] = (-inf, -inf)
    """The time at which its recent part starts, and the one that takes its place after `RECENT_MESSAGES` more."""
    cites_unthreaded: bool = False
    stateless: bool = False
    """Whether the model of its latest turn saw nothing from before that turn."""

    @property
    def recent_start(self) -> float:
        """The time from which its recent part can be read alone, or -inf if only all of it can."""
        return -inf if self.cites_unthreaded else self.starts[0]

    def note_message(self, message: ev.Message) -> None:
        self.speakers.add(message.user_id)
        self.messages += 1
        if not self.messages % RECENT_MESSAGES:
            self.starts = self.starts[1], message.at


Sorted = tuple[ev.Event, ThreadEntry | None, bool]
"""An event, its thread, and whether it is the thread's first.

It has no thread if it is a correction, bears on every thread, or follows a forgotten event.
"""


@dataclass(slots=True)
class _Growing:
    """A segment that may yet grow, with the stretch that its next lines join."""

    reader: SegmentReader
    stretch: _Stretch | None = None
    ended: bool = False
    held: dict[int, WrittenLine] = field(default_factory=dict)
    """The first unread lines by their offsets, if this process wrote them."""

    def hold(self, line: WrittenLine) -> None:
        if line.stop - self.reader.offset <= _HELD_BYTES:
            self.held[line.start] = line

    def read(self, size: int) -> Iterator[tuple[_Stretch, list[ev.Event]]]:
        """Yield the events up to `size` in batches. The file is read only for the lines that are not held."""
        stretch = self.stretch = self.stretch or _Stretch(self.reader.copy())
        for events in self._batches(size):
            stretch.stop = self.reader.offset
            self.ended = bool(events) and type(events[-1]) is ev.WriterEnd
            yield stretch, events
            if stretch.stop - stretch.start.offset >= _STRETCH_BYTES:
                stretch = self.stretch = _Stretch(self.reader.copy())

    def _batches(self, size: int) -> Iterator[list[ev.Event]]:
        reader, lines = self.reader, []
        reader.size, offset = size, reader.offset
        while (line := self.held.get(offset)) and line.stop <= size:
            lines.append(self.held.pop(offset))
            offset = line.stop
        if lines:
            yield reader.take_written(lines)
        if offset != size:
            self.held.clear()
            yield from (events for _, events in reader.numbered_events())


class ThreadReader:
    """A thread reader parses each line of a session once, and notes which stretches hold each thread.

    `read` parses one thread's stretches again, and checks their chain again.
    """

    def __init__(self, session: StoredSession, keys: Keys) -> None:
        self.unsure_until = -inf
        """The time of the latest damage, or correction that moved an event. Either may bear on any thread."""
        self.moved_into: set[Thread] = set()
        """The threads that a correction has moved an event into, whether or not they had begun."""
        self.is_irregular = False
        """Whether anything was damaged, erased, moved, given to another user, or reviewed before it was requested."""
        self.outdated = False
        """Whether it has met an erasure, or lines that it had read already, as a copy of a segment holds.

        Neither can be applied to the events that an earlier call gave out.
        """
        self.corrections: dict[str, list[ev.Correction]] = {}
        self._folder = os.fspath(session.folder)
        self._listed = change_stamp(session.folder)
        self._log = Log(session, keys)
        self._damage: list[Damage] = list(self._log.unread)
        self._growing: dict[str, _Growing] = {}
        self._own: Segment | None = None
        self._last_seq: dict[str, int] = {}
        self._latest = -inf
        self._entries: dict[Thread, ThreadEntry] = {}
        self._of_any_thread: list[_Stretch] = []
        self._owners: dict[str, ThreadEntry] = {}
        """The thread of each of the latest turns and actions."""
        self._unplaced_reviews: dict[str, list[ev.Review]] = {}
        self._unthreaded: OrderedDict[str, tuple[ev.Message, _Stretch]] = OrderedDict()
        self._follow(self._log.files)

    def entry(self, thread: Thread) -> ThreadEntry:
        return self._entries.get(thread) or ThreadEntry(thread)

    def news(self, own: Segment | None) -> Iterator[list[Sorted]] | None:
        """Return the events written since the last call, as they were written, in batches. Read them to the end.

        `own` is the segment that this process writes, which hands its lines over from now on. None means that the
        files have changed other than by growing, and that this reader is of no more use.
        """
        grown = []
        try:
            if os.stat(self._folder).st_mtime_ns != self._listed:
                self._list()
            for path, segment in list(self._growing.items()):
                if segment.ended:
                    del self._growing[path]
                    continue
                size, known = os.stat(path).st_size, segment.reader.size or 0
                if size < known:
                    return None
                if size > known:
                    grown.append(segment.read(size))
        except (FileNotFoundError, _Rewritten):
            return None
        if own and own is not self._own and (written := self._growing.get(os.fspath(own.path))):
            self._own, own.on_line = own, written.hold
        return self._sorted(grown[0] if len(grown) == 1 else _interleaved(grown))

    def read(self, entry: ThreadEntry, since: float) -> Iterator[ev.Event]:
        """Yield a thread's corrected events from a time on, with what it cites of no thread and what bears on all."""
        thread = entry.name
        stretches = [each for each in (*entry.stretches, *self._of_any_thread) if each.latest >= since]
        own: set[str | None] = set()
        unthreaded: OrderedDict[str, ev.Message] = OrderedDict()
        early: dict[str, list[ev.Review]] = {}
        for event in map(self.corrected, dropwhile(lambda event: event.at < since, _reread(stretches))):
            if event.thread == thread if isinstance(event, ev.Message | ev.TurnStart) else parent_of(event) in own:
                if unthreaded:
                    yield from (unthreaded.pop(id) for id in cited_by(event) if id in unthreaded)
                own.add(id_of(event))
                yield from early.pop(event.id, ())
                yield event
            elif isinstance(event, OF_EVERY_THREAD):
                yield event
            elif isinstance(event, ev.Review):  # another writer's clock may put it before its action
                early.setdefault(event.action_id, []).append(event)
            elif isinstance(event, ev.Message) and event.thread is None:
                remember(unthreaded, event.id, event, MAX_UNTHREADED)
        self._note_damage()

    def corrected(self, event: ev.Event) -> ev.Event:
        """Return an event with the corrections that have been read so far."""
        return apply_to(event, self.corrections[event.id]) if event.id in self.corrections else event

    def _list(self) -> None:
        stamp, log = change_stamp(self._log.session.folder), Log(self._log.session, self._log.keys)
        if not log.extends(self._log):
            raise _Rewritten
        added = log.files.keys() - self._log.files.keys()
        self._log, self._listed = log, stamp
        self._follow(added)

    def _follow(self, paths: Iterable[Path]) -> None:
        for path in paths:
            reader = self._log.reader(path, self._damage.append, _STRETCH_BYTES)
            reader.size = 0
            self._growing[os.fspath(path)] = _Growing(reader)

    def _sorted(self, batches: Iterator[tuple[_Stretch, list[ev.Event]]]) -> Iterator[list[Sorted]]:
        for stretch, events in batches:
            if events:
                self.outdated |= events[0].seq <= self._last_seq.get(events[0].w, 0)
                self._last_seq[events[-1].w] = events[-1].seq
            yield self._sort(events, stretch)
            stretch.latest = self._latest
            if len(self._owners) > 2 * MAX_OWNERS:
                self._owners = dict(list(self._owners.items())[-MAX_OWNERS:])
        if self._damage:
            self._note_damage()

    def _sort(self, events: list[ev.Event], stretch: _Stretch) -> list[Sorted]:
        found: list[Sorted] = []
        entry: ThreadEntry | None
        for event in events:
            if event.at > self._latest:
                self._latest = event.at
            kind, fields = type(event), vars(event)
            if kind is ev.Message or kind is ev.TurnStart:
                name = fields.get("thread")
                entry = self._entries.get(name) or self._entries.setdefault(name, ThreadEntry(name))
            elif not (kind in _PARENT_FIELDS and (entry := self._owners.get(fields[_PARENT_FIELDS[kind]]))):
                found += self._of_no_thread(event, stretch)
                continue
            if self._unthreaded and entry.name is not None:
                found += self._adopted(event, entry)
            found.append((event, entry, not entry.stretches))
            if stretch not in entry.stretches[-4:]:
                entry.stretches.append(stretch)
            if type(event) is ev.Message:
                entry.note_message(event)
                if entry.name is None:
                    remember(self._unthreaded, event.id, (event, stretch), MAX_UNTHREADED)
            elif kind is ev.TurnStart:
                self._owners[fields["turn_id"]], entry.stateless = entry, fields.get("history") is False
            elif kind is ev.AgentAction:
                self._owners[event.id] = entry
                if event.id in self._unplaced_reviews:  # another writer's clock put them first
                    self.is_irregular = True
                    found += [(review, entry, False) for review in self._unplaced_reviews.pop(event.id)]
        return found

    def _adopted(self, event: ev.Event, entry: ThreadEntry) -> Iterator[Sorted]:
        """Yield the messages that an event cites, and that were recorded before their thread was known."""
        for message, stretch in filter(None, map(self._unthreaded.get, cited_by(event))):
            yield message, entry, not entry.stretches
            entry.cites_unthreaded = True
            if stretch not in entry.stretches[-4:]:
                entry.stretches.append(stretch)

    def _of_no_thread(self, event: ev.Event, stretch: _Stretch) -> Iterator[Sorted]:
        if isinstance(event, ev.Correction):
            self.corrections.setdefault(event.target_id, []).append(event)
            self.unsure_until = max(self.unsure_until, event.at if event.field in _MOVES_AN_EVENT else -inf)
            self.is_irregular |= event.field in (*_MOVES_AN_EVENT, "user_id")
            if event.field == "thread" and isinstance(event.value, str | None):
                self.moved_into.add(event.value)
            yield event, None, False
        elif parent_of(event) or isinstance(event, OF_EVERY_THREAD):
            if isinstance(event, ev.Erasure):
                self.is_irregular = self.outdated = True
            if isinstance(event, ev.Review):
                self._unplaced_reviews.setdefault(event.action_id, []).append(event)
            if stretch not in self._of_any_thread[-4:]:
                self._of_any_thread.append(stretch)
            yield event, None, False

    def _note_damage(self) -> None:
        for damage in self._damage:
            if damage.is_problem:  # with no writer, nothing says when it was written
                self.is_irregular = True
                self.unsure_until = max(self.unsure_until, self._latest if damage.writer else inf)
        self._damage.clear()


class _Rewritten(Exception):
    """A segment was replaced, compressed, cut short or removed."""


def id_of(event: ev.Event) -> str:
    """Return the id by which other events name this one."""
    return event.turn_id if type(event) is ev.TurnStart else event.id


def parent_of(event: ev.Event) -> str | None:
    """Return the id of the turn or action that an event belongs to."""
    return vars(event)[_PARENT_FIELDS[type(event)]] if type(event) in _PARENT_FIELDS else None


def cited_by(event: ev.Event) -> list[str]:
    """Return the ids in an event's hints."""
    if type(event) is ev.AgentAction or type(event) is ev.AgentOutput:
        return event.caused_by or event.context_message_ids or []
    return event.context_message_ids or [] if type(event) is ev.TurnStart else []


def remember(held: OrderedDict[str, V], id: str, value: V, limit: int) -> None:
    """Add to `held`, and forget its oldest entry past the limit."""
    held[id] = value
    if len(held) > limit:
        held.popitem(last=False)


def _interleaved(
    segments: list[Iterator[tuple[_Stretch, list[ev.Event]]]],
) -> Iterator[tuple[_Stretch, list[ev.Event]]]:
    """Yield the batches of several segments, cut so that their events come in the order of a reading."""
    places: dict[int, _Stretch] = {}

    def placed(batches: Iterator[tuple[_Stretch, list[ev.Event]]]) -> Iterator[ev.Event]:
        for stretch, events in batches:
            places.update(dict.fromkeys(map(id, events), stretch))
            yield from events

    for stretch, events in groupby(merged(list(map(placed, segments))), lambda event: places.pop(id(event))):
        yield stretch, list(events)


def _reread(stretches: list[_Stretch]) -> Iterator[ev.Event]:
    by_segment: dict[Path, list[_Stretch]] = {}
    for stretch in sorted(set(stretches), key=lambda each: each.start.offset):
        by_segment.setdefault(stretch.start.path, []).append(stretch)
    return merged([_events_in(each) for each in by_segment.values()])


def _events_in(stretches: list[_Stretch]) -> Iterator[ev.Event]:
    for stretch in stretches:
        reader = stretch.start.copy()
        reader.size = stretch.stop
        for _, events in reader.numbered_events():
            yield from events
            if reader.offset >= stretch.stop:  # `size` does not stop a compressed file
                break
