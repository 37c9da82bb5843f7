"""Finds one thread's events in a session's log, without parsing the rest."""

import json
import os
import re
import time
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from zlib import crc32

from hansard._model.damage import OnDamage, ignore
from hansard._model.events import Correction, Event, Gap, Message, TurnEnd, TurnStart
from hansard._store.corrections import apply_to
from hansard._store.layout import is_segment
from hansard._store.log import merged
from hansard._store.reader import SegmentReader
from hansard._store.storage import is_compressed
from hansard.kit._summary import Summary, digest_of

_THREAD_NAME = re.compile(rb'"thread": ?("[^"]{0,200})')
"""How each thread's name begins. A false match costs only the parsing of one more block."""
_SESSION_WIDE = re.compile(rb'"type": ?"(?:gap|correction|writer\.end)"')
_PLAIN_NAME = re.compile(r"[\w.-]+", re.ASCII)
_BLOCK_BYTES = 64 * 2**10
"""A resume parses whole blocks, so these are smaller than a reader's."""
_MANY_SEGMENTS = 32
"""A folder with fewer has no summary."""
_SUMMARISED_AFTER = 8
"""This many segments may be read needlessly before the summary is written again."""
_BUCKETS = 2**18
_BUCKETS_PER_PAGE = 256
_EVERY_BLOCK = -1
"""The bucket of the session's own thread, which no line names."""


def bucket_of(thread: str | None) -> int:
    """Return the number under which the index files a thread. Threads may share one, which keeps the index small."""
    return _EVERY_BLOCK if thread is None else _buckets_in(b'"thread":' + json.dumps(thread).encode()).pop()


def _buckets_in(data: bytes) -> set[int]:
    return {crc32(name) % _BUCKETS for name in _THREAD_NAME.findall(data)}


class BucketCounts:
    """The counts take 1 KiB for one thread, and about 1 MiB for any number of them."""

    def __init__(self) -> None:
        self._pages: dict[int, array[int]] = {}

    def __getitem__(self, bucket: int) -> int:
        page, place = divmod(bucket, _BUCKETS_PER_PAGE)
        return self._pages[page][place] if page in self._pages else 0

    def add(self, bucket: int) -> None:
        page, place = divmod(bucket, _BUCKETS_PER_PAGE)
        if page not in self._pages:
            self._pages[page] = array("I", [0]) * _BUCKETS_PER_PAGE
        self._pages[page][place] += 1


@dataclass(frozen=True, slots=True)
class _Block:
    path: Path
    start: int
    stop: int


@dataclass
class Cursor:
    """A cursor holds how far one thread has been read."""

    thread: str | None
    since: float = 0.0
    """Events before this time are passed over."""
    blocks_read: int = 0
    offsets: dict[Path, int] = field(default_factory=dict)
    open_turns: dict[Path, set[str]] = field(default_factory=dict)


class ThreadIndex:
    """The index searches each block of a log once, and notes which threads it names.

    `changes` counts, for each bucket, the times that its threads may have changed.
    """

    def __init__(self, folder: Path) -> None:
        self.changes = BucketCounts()
        self.corrections: list[Correction] = []
        self.last_gap = 0.0
        self._folder = folder
        self._listed_at: int | None = None
        self._searched: dict[Path, int] = {}
        self._growing: dict[Path, SegmentReader] = {}
        self._compressed: set[Path] = set()
        """The segments that have a compressed copy, which is read in their place once they are gone."""
        self._blocks: dict[int, list[_Block]] = {}
        self._corrections_to: dict[str, list[Correction]] = {}
        self._moved_into: set[int] = set()
        self._summary: Summary | None = None
        self._asked_of_summary = BucketCounts()
        self._ended: dict[Path, float] = {}
        """When each segment ended, if it can be summarised and the summary that was read lacks it."""
        self._session_wide: set[Path] = set()
        self._summarised = 0
        """How many of `_ended` have been written to the summary."""
        self._tried_at: int | None = None

    def changes_to(self, bucket: int) -> int:
        """Return how many times the threads in `bucket` may have changed. It is 0 only if the log names none."""
        if self._summary and self._summary.names and not self._asked_of_summary[bucket]:
            self._asked_of_summary.add(bucket)
            if any(self._summary.naming(bucket)):
                self.changes.add(bucket)
        return self.changes[bucket]

    def cursor(self, thread: str | None, *, whole: bool) -> Cursor:
        """Return a cursor at a thread's start, or unless `whole`, where the summary says that it was last at rest."""
        summary = self._summary or Summary()
        cursor = Cursor(thread, 0.0 if whole else summary.since(thread))
        bucket = bucket_of(thread)
        for name in summary.naming(_EVERY_BLOCK if bucket in self._moved_into else bucket, cursor.since):
            if (path := self._folder / name) not in self._searched:
                self._search_segment(path, SegmentReader(path, ignore, block=_BLOCK_BYTES, live=True), counts=False)
        return cursor

    def note_rest(self, cursor: Cursor, needed_since: float) -> None:
        """Let later processes start a thread at `needed_since`, if that spares them many segments."""
        many = len(cursor.offsets) >= _SUMMARISED_AFTER
        if self._summary and many and needed_since > self._summary.since(cursor.thread):
            self._summary.needed_since[digest_of(cursor.thread)] = needed_since
            self._write_summary()

    def search(self, own: Path | None, *, include_own: bool) -> None:
        """Search what is new. This costs one `stat` for the folder and one for each segment that has not ended.

        Lines in the segment `own` do not count as changes, since the kit counted them as it wrote them.
        """
        self._list_segments()
        for path, reader in list(self._growing.items()):
            if (include_own or path != own) and _size(path) != self._searched[path]:
                self._search_segment(path, reader, counts=path != own)
        if len(self._ended) - self._summarised >= _SUMMARISED_AFTER:
            self._write_summary()

    def read(self, cursor: Cursor, on_damage: OnDamage) -> Iterator[Event]:
        """Yield the corrected events that are new in the cursor's thread. Other threads' steps may come with them."""
        bucket = bucket_of(cursor.thread)
        blocks = self._blocks.get(_EVERY_BLOCK if bucket in self._moved_into else bucket, [])
        by_segment: dict[Path, list[_Block]] = {path: [] for path, turns in cursor.open_turns.items() if turns}
        for block in blocks[cursor.blocks_read :]:
            by_segment.setdefault(block.path, []).append(block)
        cursor.blocks_read = len(blocks)
        paths = [path for path in by_segment if path not in self._compressed or path.exists()]
        return merged([self._read_segment(cursor, path, by_segment[path], on_damage) for path in paths])

    def read_others(self, cursor: Cursor, own: Path | None) -> Iterator[Event]:
        """Yield the events of every thread that are new to a cursor on the whole log, except those in `own`."""
        blocks = self._blocks.get(_EVERY_BLOCK, [])
        while cursor.blocks_read < len(blocks):
            block = blocks[cursor.blocks_read]
            if block.path != own and block.path.exists():
                reader = SegmentReader(block.path, ignore, block=_BLOCK_BYTES, live=True)
                reader.offset = block.start
                data = next(reader.blocks(), b"")[: block.stop - block.start]
                yield from map(self._corrected, reader.decode_lines(data.split(b"\n")))
            cursor.blocks_read += 1  # only now, so that a read that failed is tried again

    def _list_segments(self) -> None:
        if not (self._summary or self._folder.exists()):  # a thread's own folder is made with its first event
            return
        modified = self._folder.stat().st_mtime_ns
        if modified == self._listed_at:
            return
        # A file system's clock moves in ticks, and a file made later in the same tick would leave the time as it is.
        tick_ns = 50_000_000 if modified % 10**9 else 2 * 10**9
        settled = time.time_ns() - modified > tick_ns
        if modified == self._tried_at and not settled and self._has_many_segments():
            return  # a long listing is repeated once, when the tick is over
        present = os.listdir(self._folder)
        if self._summary:
            others = self._summary.lacking(present)
        else:
            self._summary, others = Summary.read(self._folder, present)
        for name in sorted(others):
            if (path := self._folder / name) not in self._searched and is_segment(path):
                self._searched[path], self._growing[path] = (
                    0,
                    SegmentReader(path, ignore, block=_BLOCK_BYTES, live=True),
                )
                if is_compressed(path):
                    self._compressed.add(path.with_suffix(""))
        self._listed_at, self._tried_at = modified if settled else None, modified

    def _has_many_segments(self) -> bool:
        return self._summary is not None and len(self._summary.names) + len(self._ended) >= _MANY_SEGMENTS

    def _write_summary(self) -> None:
        if self._summary is None or not self._has_many_segments():
            return
        named: dict[Path, set[int]] = {path: set() for path in self._ended}
        for bucket, blocks in self._blocks.items():
            for block in blocks:
                if block.path in named:
                    named[block.path].add(bucket)
        self._summary.write(self._folder, ((path.name, at, named[path]) for path, at in self._ended.items()))
        self._summarised = len(self._ended)

    def _search_segment(self, path: Path, reader: SegmentReader, *, counts: bool) -> None:
        size, start = _size(path), reader.offset
        for data in reader.blocks():
            block, buckets = _Block(path, start, reader.offset), {_EVERY_BLOCK, *_buckets_in(data)}
            start = reader.offset
            for bucket in buckets:
                self._blocks.setdefault(bucket, []).append(block)
                if counts:
                    self.changes.add(bucket)
            if _SESSION_WIDE.search(data):
                self._note(path, reader.decode_lines(list(filter(_SESSION_WIDE.search, data.split(b"\n")))))
        self._searched[path] = size

    def _note(self, path: Path, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Gap | Correction):
                self._session_wide.add(path)
            if isinstance(event, Gap):
                self.last_gap = max(self.last_gap, event.at)
            elif isinstance(event, Correction):
                self.corrections.append(event)
                aimed = self._corrections_to.setdefault(event.target_id, [])
                aimed.append(event)
                aimed.sort(key=lambda correction: correction.at)
                if event.field == "thread" and isinstance(event.value, str):
                    self._moved_into.add(bucket_of(event.value))
                    self.changes.add(bucket_of(event.value))
            elif event.type == "writer.end" and path in self._growing:
                del self._growing[path]
                self._note_end(path, event.at)

    def _note_end(self, path: Path, at: float) -> None:
        if path not in self._session_wide and _PLAIN_NAME.fullmatch(path.name):
            self._ended[path] = at

    def _read_segment(self, cursor: Cursor, path: Path, blocks: list[_Block], on_damage: OnDamage) -> Iterator[Event]:
        """Only a turn's first line names the thread, so reading goes on past a block until its turns have ended."""
        reader = SegmentReader(path, on_damage, block=_BLOCK_BYTES, live=True)
        reader.offset = cursor.offsets.get(path, 0)
        open_turns = cursor.open_turns.setdefault(path, set())
        for block in [_Block(path, 0, 0), *blocks]:
            reader.offset = max(reader.offset, block.start)
            while (open_turns or reader.offset < block.stop) and (data := next(reader.blocks(), None)) is not None:
                # One line at a time, so that damage is reported in its place among the events.
                decoded = (event for line in data.split(b"\n") if line for event in reader.decode_lines([line]))
                for event in map(self._corrected, decoded):
                    if isinstance(event, Message | TurnStart) and event.thread != cursor.thread:
                        continue
                    if event.at < cursor.since:
                        continue
                    if isinstance(event, TurnStart):
                        open_turns.add(event.turn_id)
                    elif isinstance(event, TurnEnd):
                        open_turns.discard(event.turn_id)
                    yield event
        cursor.offsets[path] = reader.offset

    def _corrected(self, event: Event) -> Event:
        corrections = self._corrections_to.get(event.id)
        return apply_to(event, corrections) if corrections else event


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
