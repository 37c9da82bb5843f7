"""How much time has passed in a log, and the stretches of it in which timing cannot be trusted."""

from bisect import bisect_right
from datetime import UTC, datetime
from itertools import accumulate
from math import inf
from operator import attrgetter
from typing import NamedTuple

from hansard._attribution.facts import Said
from hansard._attribution.terms import Marker
from hansard._attribution.waiting import LAPSE_S
from hansard._model.events import Event, Gap, WriterEnd
from hansard._model.ids import UNKNOWN

_ORDINARY_SKEW_S = 2.0


class BlindSpot(NamedTuple):
    """A stretch of time stamps in which a message may have come that is not where it should be."""

    start: float
    end: float
    nobody: Said
    marker: Marker


class Timeline:
    """Show it every event, with `advance`."""

    def __init__(self) -> None:
        self.now = 0.0
        """Seconds on a clock that never steps back."""
        self.index = 0
        self.loss: Said | None = None
        """The latest place where a message may be missing."""
        self.losses: list[int] = []
        self._latest: dict[str, Event] = {}
        self._previous: Event | None = None
        self._highest = 0.0
        self._spots: list[BlindSpot] = []
        self._sorted: tuple[int, list[float], list[BlindSpot]] = (0, [], [])

    def advance(self, event: Event) -> None:
        self.index += 1
        at, own = event.at, self._latest.get(event.w)
        if own and at < own.at:
            self._step_back(own, event)
        elif own and own is self._previous:
            self.now += at - own.at
        elif at > self._highest:
            self.now += at - self._highest
        if at > self._highest:
            self._highest = at
        self._latest[event.w] = self._previous = event
        if event.seq > (own.seq if own else 0) + 1:
            self._lose(event, own.at if own else -inf)

    def note_gap(self, gap: Gap) -> None:
        try:
            since = datetime.fromisoformat(gap.since or gap.ts)
            self._lose(gap, since.replace(tzinfo=since.tzinfo or UTC).timestamp())
        except ValueError:
            self._lose(gap, gap.at)

    def note_damage(self, writer: str, line: int, *, torn: bool) -> None:
        """After the last event: a line could not be read. Only at a segment's end does `seq` not show that."""
        last = self._latest.get(writer)
        known = last or self._previous
        if known and (last is None or (line > last.seq and not torn and not isinstance(last, WriterEnd))):
            self._spots.append(BlindSpot(last.at if last else -inf, inf, self._nobody(known), Marker.EVENTS_LOST))

    def blind_spot(self, at: float) -> BlindSpot | None:
        if not self._spots:
            return None
        if self._sorted[0] != len(self._spots) + len(self._latest):
            # One writer's order does not depend on its clock.
            spots = [spot for spot in self._spots if spot.marker is Marker.EVENTS_LOST or len(self._latest) > 1]
            spots.sort(key=attrgetter("start"))
            longest = accumulate(spots, _later_ending)
            self._sorted = (len(self._spots) + len(self._latest), [spot.start for spot in spots], list(longest))
        _, starts, reaching = self._sorted
        position = bisect_right(starts, at)
        return reaching[position - 1] if position and at <= reaching[position - 1].end else None

    def _step_back(self, before: Event, event: Event) -> None:
        """The writer's monotonic clock says how much time really passed."""
        passed = event.mono - before.mono if 0 < event.mono - before.mono < 1e9 else 0.0
        if before is self._previous:
            self.now += passed
        if before.at - event.at > _ORDINARY_SKEW_S:
            end = before.at + passed + LAPSE_S
            self._spots.append(BlindSpot(event.at - passed, end, self._nobody(event), Marker.CLOCK_STEPPED))

    def _lose(self, event: Event, since: float) -> None:
        self.loss = self._nobody(event)
        self.losses.append(self.index)
        self._spots.append(BlindSpot(since, event.at, self.loss, Marker.EVENTS_LOST))

    def _nobody(self, event: Event) -> Said:
        return Said(UNKNOWN, event.id, event.sid, event.w, self.now, self.index)


def _later_ending(one: BlindSpot, other: BlindSpot) -> BlindSpot:
    return one if one.end >= other.end else other
