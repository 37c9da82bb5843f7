"""Follows a session as it is written, and sorts its checked events by thread."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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

MAX_OWNERS = 10_000
MAX_UNTHREADED = 1000
OF_EVERY_THREAD = (ev.Gap, ev.Erasure)
_STRETCH_BYTES = 32 * 2**10
_MOVES_AN_EVENT = ("thread", "turn_id", "action_id")

V = TypeVar("V")
Thread = str | None
Sorted = tuple[ev.Event, tuple[Thread, ...]]
"""An event with its thread. It has none if it is a correction, bears on every thread, or follows a forgotten event."""


@dataclass(eq=False, slots=True)
class _Stretch:
    """A stretch is some whole lines of a segment. `start` is a reader that stands before them, with their chain."""

    start: SegmentReader
    stop: int = 0


@dataclass(slots=True)
class _Segment:
    """A segment that may yet grow, with the stretch that its next lines join."""

    reader: SegmentReader
    stretch: _Stretch | None = None


class ThreadReader:
    """A thread reader parses each line of a session once, and notes which stretches hold each thread.

    `read` parses one thread's stretches again, and checks their chain again.
    """

    def __init__(self, session: StoredSession, keys: Keys) -> None:
        self.unsure_until = -inf
        """The time of the latest damage, or correction that moved an event. Either may bear on any thread."""
        self._listed = change_stamp(session.folder)
        self._log = Log(session, keys)
        self._damage: list[Damage] = list(self._log.unread)
        self._growing: dict[Path, _Segment] = {}
        self._latest = -inf
        self._corrections: dict[str, list[ev.Correction]] = {}
        self._stretches: dict[Thread, list[_Stretch]] = {}
        self._of_any_thread: list[_Stretch] = []
        self._owners: OrderedDict[str, tuple[Thread]] = OrderedDict()
        self._unthreaded: OrderedDict[str, tuple[ev.Message, _Stretch]] = OrderedDict()
        self._follow(self._log.files)

    def has(self, thread: Thread) -> bool:
        """Return whether `news` has given any event of a thread, before the one that it gave last."""
        return thread in self._stretches

    def news(self) -> Iterator[Sorted] | None:
        """Return the events written since the last call, as they were written. Read them to the end.

        None means that the files have changed other than by growing, and that this reader is of no more use.
        """
        try:
            if (stamp := change_stamp(self._log.session.folder)) is None or stamp != self._listed:
                self._list(stamp)
            sizes = {path: path.stat().st_size for path in self._growing}
        except (FileNotFoundError, _Rewritten):
            return None
        if any(size < (self._growing[path].reader.size or 0) for path, size in sizes.items()):
            return None
        return self._sorted({path: size for path, size in sizes.items() if size != self._growing[path].reader.size})

    def read(self, thread: Thread) -> Iterator[ev.Event]:
        """Yield a thread's corrected events, with the unthreaded messages that it cites and those of every thread."""
        own: set[str | None] = set()
        unthreaded: OrderedDict[str, ev.Message] = OrderedDict()
        for event in map(self.corrected, self._reread([*self._stretches.get(thread, ()), *self._of_any_thread])):
            if event.thread == thread if isinstance(event, ev.Message | ev.TurnStart) else parent_of(event) in own:
                yield from (unthreaded.pop(id) for id in cited_by(event) if id in unthreaded)
                own.add(id_of(event))
                yield event
            elif isinstance(event, OF_EVERY_THREAD):
                yield event
            elif isinstance(event, ev.Message) and event.thread is None:
                remember(unthreaded, event.id, event, MAX_UNTHREADED)
        self._note_damage()

    def corrected(self, event: ev.Event) -> ev.Event:
        """Return an event with the corrections that have been read so far."""
        return apply_to(event, self._corrections[event.id]) if event.id in self._corrections else event

    def _list(self, stamp: int | None) -> None:
        log = Log(self._log.session, self._log.keys)
        if not log.extends(self._log):
            raise _Rewritten
        added = log.files.keys() - self._log.files.keys()
        self._log, self._listed = log, stamp
        self._follow(added)

    def _follow(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._growing[path] = _Segment(self._log.reader(path, self._damage.append, _STRETCH_BYTES))
            self._growing[path].reader.size = 0

    def _sorted(self, sizes: dict[Path, int]) -> Iterator[Sorted]:
        places: dict[int, _Stretch] = {}
        for event in merged([self._new_events(path, size, places) for path, size in sizes.items()]):
            self._latest = max(self._latest, event.at)
            yield from self._sort(event, places.pop(id(event)))
        self._note_damage()

    def _new_events(self, path: Path, size: int, places: dict[int, _Stretch]) -> Iterator[ev.Event]:
        """Yield a segment's new events, and put the stretch of each in `places`."""
        segment = self._growing[path]
        reader, reader.size = segment.reader, size
        stretch = segment.stretch = segment.stretch or _Stretch(reader.copy())
        for _, events in reader.numbered_events():
            stretch.stop = reader.offset
            for event in events:
                places[id(event)] = stretch
                yield event
            if events and isinstance(events[-1], ev.WriterEnd):
                self._growing.pop(path, None)
            if stretch.stop - stretch.start.offset >= _STRETCH_BYTES:
                stretch = segment.stretch = _Stretch(reader.copy())

    def _sort(self, event: ev.Event, stretch: _Stretch) -> Iterator[Sorted]:
        parent = parent_of(event)
        owner = (event.thread,) if isinstance(event, ev.Message | ev.TurnStart) else self._owners.get(parent or "")
        for id in cited_by(event) if owner and owner != (None,) and self._unthreaded else ():
            if owner and (heard := self._unthreaded.get(id)):
                yield heard[0], owner
                _file(heard[1], self._stretches.setdefault(owner[0], []))
        if isinstance(event, ev.Correction):
            self._corrections.setdefault(event.target_id, []).append(event)
            self.unsure_until = max(self.unsure_until, event.at if event.field in _MOVES_AN_EVENT else -inf)
            yield event, ()
        elif owner:
            yield event, owner
            _file(stretch, self._stretches.setdefault(owner[0], []))
            if isinstance(event, ev.TurnStart | ev.AgentAction):
                remember(self._owners, id_of(event), owner, MAX_OWNERS)
            elif isinstance(event, ev.Message) and event.thread is None:
                remember(self._unthreaded, event.id, (event, stretch), MAX_UNTHREADED)
        elif parent or isinstance(event, OF_EVERY_THREAD):
            yield event, ()
            _file(stretch, self._of_any_thread)

    def _reread(self, stretches: list[_Stretch]) -> Iterator[ev.Event]:
        by_segment: dict[Path, list[_Stretch]] = {}
        for stretch in sorted(set(stretches), key=lambda each: each.start.offset):
            by_segment.setdefault(stretch.start.path, []).append(stretch)
        return merged([_events_in(each) for each in by_segment.values()])

    def _note_damage(self) -> None:
        for damage in self._damage:
            if damage.is_problem:  # with no writer, nothing says when it was written
                self.unsure_until = max(self.unsure_until, self._latest if damage.writer else inf)
        self._damage.clear()


class _Rewritten(Exception):
    """A segment was replaced, compressed, cut short or removed."""


def id_of(event: ev.Event) -> str:
    """Return the id by which other events name this one."""
    return event.turn_id if isinstance(event, ev.TurnStart) else event.id


def parent_of(event: ev.Event) -> str | None:
    """Return the id of the turn, action or corrected event that an event belongs to."""
    if isinstance(event, ev.AgentAction | ev.AgentOutput | ev.TurnEnd):
        return event.turn_id
    if isinstance(event, ev.AgentActionResult | ev.Review):
        return event.action_id
    return event.target_id if isinstance(event, ev.Correction) else None


def cited_by(event: ev.Event) -> list[str]:
    """Return the ids in an event's hints, or in a correction of one."""
    if isinstance(event, ev.AgentAction | ev.AgentOutput):
        return event.caused_by or event.context_message_ids or []
    if isinstance(event, ev.Correction) and event.field in ev.HINTS and isinstance(event.value, list):
        return [id for id in event.value if isinstance(id, str)]
    return event.context_message_ids or [] if isinstance(event, ev.TurnStart) else []


def remember(held: OrderedDict[str, V], id: str, value: V, limit: int) -> str | None:
    """Add to `held`. Past the limit, forget its oldest entry and return that id."""
    held[id] = value
    return held.popitem(last=False)[0] if len(held) > limit else None


def _file(stretch: _Stretch, stretches: list[_Stretch]) -> None:
    if stretch not in stretches[-4:]:
        stretches.append(stretch)


def _events_in(stretches: list[_Stretch]) -> Iterator[ev.Event]:
    for stretch in stretches:
        reader = stretch.start.copy()
        reader.size = stretch.stop
        for _, events in reader.numbered_events():
            yield from events
            if reader.offset >= stretch.stop:  # `size` does not stop a compressed file
                break
