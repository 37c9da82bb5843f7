"""Reads one thread's events out of a session's log, without parsing the rest."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from hansard._model import events
from hansard._store.layout import segments
from hansard._store.log import ignore, merged
from hansard._store.reader import OnDamage, SegmentReader

if TYPE_CHECKING:
    from sqlite3 import Connection

_SCHEMA = """
CREATE TABLE spans (thread BLOB, segment INTEGER, start INTEGER, stop INTEGER, running TEXT);
CREATE INDEX spans_by_thread ON spans (thread);
"""
_threads_in = re.compile(rb'"thread":("[^"]{0,200})').findall
"""Finds how each thread's name begins. A false match costs only the parsing of one more block."""
_NO_THREAD = b""
_GAP = b'"type":"gap"'

Span = tuple[int, int, int, str]
"""A segment's number, a range of its bytes, and the ids of the thread's turns that are open at the start."""


class Spans:
    """Searches each new block of the log once for the threads that it names, and keeps that in `db` until asked."""

    def __init__(self, folder: Path, db: Connection) -> None:
        self.last_gap = 0.0
        """When events were last reported lost."""
        self._folder, self._db = folder, db
        self._numbers: dict[Path, int] = {}
        self._searches: list[SegmentReader] = []
        db.executescript(_SCHEMA)

    def unread(self, thread: str | None, on_damage: OnDamage) -> Iterator[events.Event]:
        """What is new in `thread` since it was last asked for. Steps of other threads' turns may come with it."""
        self._search()
        key = _NO_THREAD if thread is None else _threads_in(b'"thread":' + json.dumps(thread).encode())[0]
        query = "SELECT segment, start, stop, running FROM spans WHERE thread = ? ORDER BY segment, start"
        spans = self._db.execute(query, (key,)).fetchall()
        self._db.execute("DELETE FROM spans WHERE thread = ?", (key,))
        by_segment = [list(group) for _, group in groupby(spans, itemgetter(0))]
        return merged([self._read(thread, key, group, on_damage) for group in by_segment])

    def _search(self) -> None:
        for path in segments(self._folder):
            if (number := self._numbers.setdefault(path, len(self._searches))) == len(self._searches):
                self._searches.append(SegmentReader(path, ignore, live=True))
            search = self._searches[number]
            if path.exists() and path.stat().st_size > search.offset:
                self._db.executemany("INSERT INTO spans VALUES (?, ?, ?, ?, '')", self._found(search, number))

    def _found(self, search: SegmentReader, number: int) -> Iterator[tuple[bytes, int, int, int]]:
        start = search.offset
        for data in search.blocks():
            for key in {_NO_THREAD, *_threads_in(data)}:
                yield key, number, start, search.offset
            start = search.offset
            if _GAP in data:
                suspects = search.decode_lines([line for line in data.split(b"\n") if _GAP in line])
                self.last_gap = max([self.last_gap, *(event.at for event in suspects if event.type == "gap")])

    def _read(self, thread: str | None, key: bytes, spans: list[Span], on_damage: OnDamage) -> Iterator[events.Event]:
        """Only a turn's first line names the thread, so reading goes on past a span until its turns have ended."""
        number = spans[0][0]
        search = self._searches[number]
        reader = SegmentReader(search.path, on_damage, size=search.offset, live=True)
        running: set[str] = set()
        for _, start, stop, still_open in spans:
            running.update(still_open.split())
            reader.offset = max(reader.offset, start)
            while (running or reader.offset < stop) and (records := next(reader.records(), None)) is not None:
                for event in reader.decode(records):
                    if isinstance(event, events.Message | events.TurnStart) and event.thread != thread:
                        continue
                    if isinstance(event, events.TurnStart):
                        running.add(event.turn_id)
                    elif isinstance(event, events.TurnEnd):
                        running.discard(event.turn_id)
                    yield event
        if running:
            rest = (key, number, reader.offset, " ".join(running))
            self._db.execute("INSERT INTO spans VALUES (?1, ?2, ?3, ?3, ?4)", rest)
