"""How much time has passed in a log, and the stretches of it that cannot be trusted."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate
from math import inf
from operator import attrgetter
from sys import intern

from hansard._attribution.verdict import Marker
from hansard._attribution.waiting import LAPSE_S, MessageFact
from hansard._model.damage import Damage
from hansard._model.events import Event, Gap, WriterEnd
from hansard._model.ids import UNKNOWN

_ORDINARY_SKEW_S = 2.0


@dataclass(frozen=True)
class BlindSpot:
    """A stretch of time stamps in which a message may have come that is not where it should be."""

    start: float
    end: float
    nobody: MessageFact
    marker: Marker


@dataclass(frozen=True)
class Hole:
    """A place where a line was removed or cannot be read: after one index, and before another."""

    after: float
    before: float
    name: str
    """The id of an event next to it, or else the name of the file."""


class Timeline:
    """Keeps the clock of a session, and its losses. Show it every event, with `follow`."""

    def __init__(self) -> None:
        self.now = 0.0
        """Seconds on a clock that never steps back."""
        self.index = 0
        self.writer = ""
        """The writer of the latest event."""
        self.lowest, self.highest = inf, 0.0
        """The earliest and the latest time stamp so far."""
        self.revision = 0
        """A number that goes up whenever something casts doubt on earlier verdicts."""
        self.loss: MessageFact | None = None
        """The latest place where a message may be missing."""
        self.troubled = False
        """Whether there is any loss or hole. Most logs have none, and need no further question."""
        self._losses: list[int] = []
        self._holes: list[Hole] = []
        """Holes within segments, in order, without those that lie inside a later one."""
        self._end_holes: list[Hole] = []
        self._latest: dict[str, tuple[Event, int]] = {}
        self._only_records: set[str] = set()
        """The writers of erasures and holds, whose clocks say nothing of when anyone spoke."""
        self._spots: list[BlindSpot] = []
        self._sorted: tuple[int, list[float], list[BlindSpot]] = (0, [], [])

    @property
    def writers(self) -> list[str]:
        return sorted(self._latest)

    def follow(self, events: Iterable[Event]) -> Iterator[Event]:
        """Yield each event once the clock has reached it."""
        before, seq, then = self._latest.get(self.writer, (None, 0))[0], 0, inf
        if before:
            seq, then = before.seq, before.at
        for event in events:
            at = event.at
            if at >= then and event.seq == seq + 1 and event.w == self.writer and not event.altered:
                self.now += at - then
                self.index, seq = self.index + 1, seq + 1
            else:
                self._note_latest(before)
                self._break_sequence(event)
                seq = event.seq
            if at > self.highest:
                self.highest = at
            before, then = event, at
            yield event
        self._note_latest(before)

    def note_gap(self, gap: Gap) -> None:
        try:
            since = datetime.fromisoformat(gap.since or gap.ts)
            self._lose(gap, since.replace(tzinfo=since.tzinfo or UTC).timestamp())
        except ValueError:
            self._lose(gap, gap.at)

    def note_record(self, record: Event) -> None:
        """Take note of an erasure or a hold."""
        self._only_records.add(record.w)
        self.revision += 1

    def note_replaced(self, event: Event) -> None:
        """Count the latest event's line as missing, since it may have said something quite different."""
        self._add_hole(Hole(self.index - 1, self.index + 1, event.id))

    def note_damage(self, damage: Damage, sid: str) -> None:
        """Count what is unreadable after a segment's last event. Anywhere else, `seq` and the chain show it."""
        last, index = self._latest.get(damage.writer or "") or (None, 0)
        if damage.event_id is not None or not damage.is_problem or isinstance(last, WriterEnd):
            return
        name = last.id if last else damage.path.name
        nobody = MessageFact(UNKNOWN, name, sid, damage.writer or "", altered=True)
        self._spots.append(BlindSpot(last.at if last else -inf, inf, nobody, Marker.EVENTS_LOST))
        self._end_holes.append(Hole(index, index + 1, name) if last else Hole(-inf, inf, name))
        self.troubled = True
        self.revision += 1

    def blind_spot(self, at: float) -> BlindSpot | None:
        """A blind spot that covers this time stamp."""
        if not self._spots:
            return None
        if self._sorted[0] != self.revision:
            # One writer's order does not depend on its clock.
            several = len(self._latest) - len(self._only_records) > 1
            spots = [spot for spot in self._spots if spot.marker is Marker.EVENTS_LOST or several]
            spots.sort(key=attrgetter("start"))
            longest = accumulate(spots, _later_ending)
            self._sorted = (self.revision, [spot.start for spot in spots], list(longest))
        _, starts, reaching = self._sorted
        position = bisect_right(starts, at)
        return reaching[position - 1] if position and at <= reaching[position - 1].end else None

    def lost_between(self, first: int, last: float) -> bool:
        """Whether events were lost from one index to another."""
        position = bisect_left(self._losses, first)
        return position < len(self._losses) and self._losses[position] <= last

    def hole_between(self, first: int, last: float) -> Hole | None:
        """A hole that may lie between two indexes."""
        position = bisect_right(self._holes, first, key=attrgetter("before"))
        near = [*self._holes[position : position + 1], *self._end_holes]
        return next((hole for hole in near if hole.after < last and hole.before > first), None)

    def _note_latest(self, event: Event | None) -> None:
        if event:
            self._latest[self.writer] = (event, self.index)

    def _break_sequence(self, event: Event) -> None:
        """Move on to an event that is not simply the next from the same writer."""
        at, index = event.at, self.index + 1
        own, own_index = self._latest.get(event.w) or (None, 0)
        self.index, self.writer = index, intern(event.w)
        if at < self.lowest:
            self.lowest = at
        if own and (passed := at - own.at) < 0:
            self._step_back(own, event, adjacent=own_index == index - 1)
        elif own and own_index == index - 1:
            self.now += passed
        elif at > self.highest:
            self.now += at - self.highest
        if own is None and self._spots:  # a clock that stepped back matters once there is a second writer
            self.revision += 1
        if event.seq > (own.seq if own else 0) + 1:
            self._lose(event, own.at if own else -inf, altered=True)
            self._add_hole(Hole(own_index if own or event.seq > 2 else index - 1, index, event.id))
        elif event.altered:  # it may have been anyone's message, in any thread
            self._lose(event, own.at if own else -inf, altered=True)

    def _step_back(self, before: Event, event: Event, *, adjacent: bool) -> None:
        """Measure the time that really passed by the writer's monotonic clock."""
        passed = event.mono - before.mono if 0 < event.mono - before.mono < 1e9 else 0.0
        if adjacent:
            self.now += passed
        if before.at - event.at > _ORDINARY_SKEW_S:
            end = before.at + passed + LAPSE_S
            self._spots.append(BlindSpot(event.at - passed, end, self._nobody(event), Marker.CLOCK_STEPPED))
            self.revision += 1

    def _lose(self, event: Event, since: float, *, altered: bool = False) -> None:
        self.loss = self._nobody(event)
        self.loss.altered = altered or event.altered
        self._losses.append(self.index)
        self._spots.append(BlindSpot(since, event.at, self.loss, Marker.EVENTS_LOST))
        self.troubled = True
        self.revision += 1

    def _add_hole(self, hole: Hole) -> None:
        while self._holes and self._holes[-1].after >= hole.after:
            self._holes.pop()
        self._holes.append(hole)

    def _nobody(self, event: Event) -> MessageFact:
        return MessageFact(UNKNOWN, event.id, event.sid, event.w, self.now, self.index)


def _later_ending(one: BlindSpot, other: BlindSpot) -> BlindSpot:
    return one if one.end >= other.end else other
