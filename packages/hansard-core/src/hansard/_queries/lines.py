"""This module reads single events of an undamaged session again, from the lines where they are stored."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter

from hansard._model.damage import ignore
from hansard._model.events import Event
from hansard._queries.view import View
from hansard._store.layout import claimed
from hansard._store.log import Log, last_event
from hansard._store.reader import SegmentReader

Place = tuple[int, int]
"""The number of a segment among a session's, and the offset of a line in it."""


def places_of(view: View, events: Iterable[tuple[str, int]]) -> list[Place]:
    """Return where the events with these writers and `seq`s are. Raises LookupError if copies of a segment differ."""
    paths, segments = list(view._log.files), dict[str | None, tuple[int, Sequence[int]]]()
    for number, path in enumerate(paths):
        offsets = view._state.read().reader.line_offsets(path)
        first, first_offsets = segments.setdefault(claimed(path, "w"), (number, offsets))
        # The hash on a last line stands for all the lines before it.
        if first != number and (first_offsets != offsets or last_event(paths[first]) != last_event(path)):
            raise LookupError(path)
    return [(segments[writer][0], segments[writer][1][seq - 1]) for writer, seq in events]


def events_at(log: Log, places: list[Place]) -> list[Event]:
    """Return the event at each place, unchecked and as it was written. Raises OSError or ValueError if one is gone."""
    paths, events = list(log.files), dict[Place, Event]()
    for number, group in groupby(sorted(places), itemgetter(0)):
        ordered = list(group)
        found = SegmentReader(paths[number], ignore).events_at([offset for _, offset in ordered])
        events.update(zip(ordered, found, strict=True))
    return [events[place] for place in places]
