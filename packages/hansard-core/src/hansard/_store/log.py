"""Reads a whole session: its segments merged into one stream."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from pathlib import Path

from hansard._model.events import Correction, Event
from hansard._store.layout import PathLike, session_segments
from hansard._store.reader import BLOCK_BYTES, Damage, OnDamage, SegmentReader

CORRECTION_NEEDLES = (b'"correction"', rb"\u006", rb"\u007")
"""A correction's line holds one of these, since JSON may spell any letter as an escape."""

_BUFFERED_BYTES = 2 * 2**20
_SMALLEST_BLOCK = 2**10
_SEARCHED_BLOCK = 2**17
_ORDER = attrgetter("at", "w", "seq")


class Log:
    """A session's segments as long as they were when this was made, so that every pass sees the same events."""

    def __init__(self, folder: PathLike) -> None:
        self.sizes = {path: path.stat().st_size for path in session_segments(folder)}

    def events(self, on_damage: OnDamage) -> Iterator[Event]:
        """Every event as it was written."""
        block = max(_SMALLEST_BLOCK, min(BLOCK_BYTES, _BUFFERED_BYTES // len(self.sizes)))
        readers = (SegmentReader(path, on_damage, size=size, block=block) for path, size in self.sizes.items())
        return merged([reader.events() for reader in readers])

    def corrections(self) -> list[Correction]:
        """The corrections, found without parsing the rest."""
        found = []
        for path, size in self.sizes.items():
            reader = SegmentReader(path, ignore, size=size, block=min(size, _SEARCHED_BLOCK))
            found.append([event for event in reader.search(*CORRECTION_NEEDLES) if event.type == "correction"])
        return [event for event in merged(found) if isinstance(event, Correction)]


def read_session(
    directory: PathLike, *, on_damage: OnDamage | None = None, on_truncated: Callable[[str], object] | None = None
) -> Iterator[Event]:
    """Stream a session's events as they were written, ordered by `(ts, w, seq)` and within a writer by `seq`.

    A line that cannot be read hides no other. It goes to `on_damage`, or else to the `hansard` logger; a torn last
    line goes to `on_truncated` as text, if that is given.
    """
    return Log(directory).events(partial(_report, on_damage, on_truncated))


def read_events(
    path: PathLike, on_truncated: Callable[[str], object] | None = None, *, on_damage: OnDamage | None = None
) -> Iterator[Event]:
    """`read_session` for one segment."""
    return SegmentReader(Path(path), partial(_report, on_damage, on_truncated), size=Path(path).stat().st_size).events()


def first_event(path: Path) -> Event | None:
    """The first event of a segment that can be read."""
    return next(SegmentReader(path, ignore, block=_SMALLEST_BLOCK).events(), None)


def last_event(path: Path) -> Event | None:
    """The last event of a segment that can be read, found without reading the rest."""
    size, tail = path.stat().st_size, _SMALLEST_BLOCK
    while True:
        reader = SegmentReader(path, ignore, size=size)
        reader.offset = max(size - tail, 0)
        if (last := deque(reader.events(), maxlen=1)) or tail >= size:
            return last[0] if last else None
        tail *= 16


def merged(streams: list[Iterator[Event]] | list[list[Event]]) -> Iterator[Event]:
    """Interleave segments by time, leaving each one's own order alone."""
    if len(streams) == 1:
        return iter(streams[0])
    from heapq import merge

    return _without_copies(merge(*streams, key=_ORDER))


def ignore(damage: Damage) -> None:
    """For a pass over a log whose damage another pass reports."""


def _without_copies(events: Iterable[Event]) -> Iterator[Event]:
    """A segment that was also saved under a second name is read once."""
    previous = None
    for event in events:
        if previous is None or event.id != previous.id or event != previous:
            yield event
        previous = event


def _report(on_damage: OnDamage | None, on_truncated: Callable[[str], object] | None, damage: Damage) -> None:
    if damage.torn and on_truncated:
        on_truncated(str(damage))
    elif on_damage:
        on_damage(damage)
    else:
        import logging

        logging.getLogger("hansard").warning("%s", damage)
