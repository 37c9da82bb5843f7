"""Reads a whole session: its segments, checked and merged into one stream."""

import heapq
import json
import re
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import chain, product
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from hansard._model.damage import Damage, OnDamage, ignore
from hansard._model.events import Correction, Erasure, Event, Message
from hansard._model.ids import split_reference
from hansard._model.phrases import brief
from hansard._store.chain import Key, Keys, find_keys
from hansard._store.chain_check import ChainCheck
from hansard._store.joins import RESTATED
from hansard._store.layout import SUFFIX, PathLike, StoredSession, claimed, find_session, lookalikes
from hansard._store.reader import BLOCK_BYTES, CORRECTION, SegmentReader
from hansard._store.storage import FileState, expected_bytes, is_compressed

_TEXT = rb'"(?:[^"\\\n]|\\.)*+"'
_WITH_A_SLASH = rb'(?=(?:\[(?:\s*"[^"\\/]*+"\s*,)*+\s*)?"[^"\\/]*+[\\/])'
# A search that starts at the underscore, which is rare, is four times as quick as one for each whole name.
_NAME_OF_A_HINT = rb"_(?:by(?<=caused_by)|ids(?<=context_message_ids))"
_HINTS, _CORRECTED = (
    re.compile(rb'%b"\s*:\s*%b(\[(?:\s*%b\s*,?)*+\s*\]|%b)' % (name, _WITH_A_SLASH, _TEXT, _TEXT))
    for name in (_NAME_OF_A_HINT, b'"value')
)
"""These find the values that may cite another session, in hints and in corrections."""

R = TypeVar("R", bound=Event)

_BUFFERED_BYTES = 2 * 2**20
_SMALLEST_BLOCK = 2**10


class Log:
    """A session's files as they were when this was made, so that every pass over them sees the same events."""

    def __init__(self, session: StoredSession, keys: Keys) -> None:
        self.session, self.keys = session, keys
        self.files = {path: FileState.of(path) for path in session.segments()}
        self.settled = all(state.is_settled() for state in self.files.values())
        """Whether any later change to a file will show in its state."""
        self.unread = _unread_files(session, self.files)
        """The damage of each file that looks like a segment and is not read."""

    @property
    def expected_bytes(self) -> int:
        return sum(expected_bytes(path, state.size) for path, state in self.files.items())

    def events(self, *, known_sound: bool = False) -> Iterator[Event]:
        """Every event as it was written, for a pass whose damage another pass reports.

        If that pass found none, say that the log is `known_sound`: files that have not changed are not hashed again.
        """
        unchanged = known_sound and all(FileState.of(path) == state for path, state in self.files.items())
        return LogReader(ignore, checks=not unchanged).read(self)

    def reader(self, path: Path, on_damage: OnDamage, block: int = BLOCK_BYTES) -> SegmentReader:
        """A reader of one of the segments that checks its lines."""
        check, size = self.chain_check(), self.files[path].size
        return SegmentReader(path, on_damage, check=check, sid=self.session.sid, size=size, block=block)

    def chain_check(self) -> ChainCheck:
        """A new check for one of the segments, which knows the session's keys and erasures."""
        return ChainCheck(self.keys, self.was_erased)

    def was_erased(self, id: str, keyed: bool) -> bool:
        """Whether a valid record lists an event as erased. If its segment is `keyed`, so must the record's be."""
        return id in self._erased_ids[keyed]

    @cached_property
    def _erased_ids(self) -> dict[bool, set[str]]:
        ids: dict[bool, set[str]] = {False: set(), True: set()}
        for record, check in self.records(Erasure):
            if not record.altered and (check.kind or check.needs_key):
                ids[False].update(record.event_ids)
                ids[True].update(record.event_ids if check.needs_key or check.key else ())
        return ids

    def records(self, kind: type[R]) -> Iterator[tuple[R, ChainCheck]]:
        """The events of a type that is rare, found without parsing the rest, each with its segment's check."""
        needle = b'"%b"' % kind.type.encode()
        for path, state in self.files.items():
            blocks = SegmentReader(path, ignore, size=state.size).blocks()
            if any(needle in data for data in blocks):
                check = ChainCheck(self.keys)
                reader = SegmentReader(path, ignore, check=check, sid=self.session.sid, size=state.size)
                yield from ((event, check) for event in reader.search(needle) if isinstance(event, kind))

    def threads_of(self, users: Sequence[str]) -> set[str | None]:
        """The threads of some people's messages, found without parsing the rest. It is unchecked, and may miss some."""
        found: set[str | None] = set()
        for (path, state), user in product(self.files.items(), users):
            events = SegmentReader(path, ignore, size=state.size).search(b'"user_id":' + json.dumps(user).encode())
            found.update(event.thread for event in events if type(event) is Message)
        return found

    def corrections(self) -> list[Correction]:
        """The corrections, found without parsing the rest."""
        marked = (self.reader(path, ignore).search(CORRECTION) for path in self._marked[CORRECTION])
        found = [[event for event in events if event.type == Correction.type] for events in marked]
        return [event for event in merged(found) if isinstance(event, Correction)]

    @property
    def may_need_joining(self) -> bool:
        """Whether one of several writers may have restated something, told without parsing."""
        return len(self.files) > 1 and bool(self._marked[RESTATED])

    @cached_property
    def _marked(self) -> dict[bytes, list[Path]]:
        """The segments in which each of the bytes that call for a look ahead occur."""
        marks = (CORRECTION, RESTATED) if len(self.files) > 1 else (CORRECTION,)
        found: dict[bytes, dict[Path, None]] = {mark: {} for mark in marks}
        for path, state in self.files.items():
            for data in SegmentReader(path, ignore, size=state.size).blocks():
                for mark in marks:
                    if mark in data:
                        found[mark][path] = None
        return {mark: list(paths) for mark, paths in found.items()}

    def blocks(self) -> Iterator[bytes]:
        """The bytes of all its lines, unchecked and in no order of time."""
        for path, state in self.files.items():
            yield from SegmentReader(path, ignore, size=state.size).blocks()

    def problems(self) -> list[Damage]:
        """The damage that any reader would report, but for torn lines. A log that the chain covers is not parsed."""
        damage: list[Damage] = []
        if not self.passes_the_chain():
            deque(LogReader(damage.append).read(self), maxlen=0)
        return [each for each in damage if each.is_problem]

    def passes_the_chain(self) -> bool:
        """Whether every line is read, and passes a chain that can be checked. That is told without parsing."""
        return not self.unread and all(map(self._is_covered, self.files))

    def extends(self, earlier: "Log") -> bool:
        """Whether all that has happened since `earlier` is that files were added or have grown."""
        return self.unread == earlier.unread and all(
            now == then or (now and now.size > then.size and now.inode == then.inode and not is_compressed(path))
            for path, then in earlier.files.items()
            for now in [self.files.get(path)]
        )

    def _is_covered(self, path: Path) -> bool:
        """Whether a segment is this session's, and every one of its lines passes a chain that can be checked."""
        damage: list[Damage] = []
        check, reader = self.chain_check(), SegmentReader(path, damage.append, size=self.files[path].size, live=True)
        if any(map(check.failures, reader.lines())) or damage or check.kind is None:
            return False
        first = first_event(path)
        return first is not None and first.sid == self.session.sid


class LogReader:
    """A position in each segment of a session. Given a later `Log` that extends the last, it reads what is new."""

    def __init__(self, on_damage: OnDamage, *, checks: bool = True) -> None:
        self._on_damage, self._checks = on_damage, checks
        self._readers: dict[Path, SegmentReader] = {}
        self._states: dict[Path, FileState] = {}
        self._begun = False

    @property
    def needs_key(self) -> bool:
        """Whether any segment is chained with a key that was not given."""
        return any(reader.check and reader.check.needs_key for reader in self._readers.values())

    def line_offsets(self, path: Path) -> Sequence[int]:
        """Where each line of a segment begins, of those that have been read and are not blank."""
        return self._readers[path].line_offsets or ()

    def read(self, log: Log) -> Iterator[Event]:
        """The events that have not been read yet, in the order of time."""
        for damage in () if self._begun else log.unread:
            self._on_damage(damage)
        self._begun = True
        block = max(_SMALLEST_BLOCK, min(BLOCK_BYTES, _BUFFERED_BYTES // max(len(log.files), 1)))
        grown = [path for path, state in log.files.items() if self._states.get(path) != state]
        for path in grown:
            if path not in self._readers:
                self._readers[path] = log.reader(path, self._on_damage, block)
                if self._checks:
                    self._readers[path].line_offsets = array("q")
                else:
                    self._readers[path].check = None
            self._readers[path].size = log.files[path].size
        self._states = log.files
        return merged([self._readers[path].events() for path in grown])


def read_session(
    directory: PathLike,
    *,
    key: Key = None,
    on_damage: OnDamage | None = None,
    on_truncated: Callable[[str], object] | None = None,
) -> Iterator[Event]:
    """Stream a session's events as they were written, ordered by `(ts, w, seq)` and within a writer by `seq`.

    The chain is checked on the way, with `key` or the environment's. A line that fails it, or cannot be read, hides no
    other. It goes to `on_damage`, or else to the `hansard` logger; a torn last line goes to `on_truncated` as text,
    if that is given.
    """
    log = Log(find_session(directory), find_keys(key))
    found: list[Damage] = []
    return with_damage(LogReader(partial(_report, found, on_damage, on_truncated)).read(log), found)


def read_events(
    path: PathLike,
    on_truncated: Callable[[str], object] | None = None,
    *,
    key: Key = None,
    on_damage: OnDamage | None = None,
) -> Iterator[Event]:
    """`read_session` for one segment. Its folder is searched for the record of any erased line."""
    found: list[Damage] = []
    report, size = partial(_report, found, on_damage, on_truncated), Path(path).stat().st_size
    keys, folder = find_keys(key), Path(path).parent
    beside = cache(lambda: Log(StoredSession(claimed(Path(path), "sid") or "", (folder,)), keys))
    check = ChainCheck(keys, lambda id, keyed: beside().was_erased(id, keyed))
    return with_damage(SegmentReader(Path(path), report, check=check, size=size).events(), found)


def with_damage(events: Iterable[Event], damage: list[Damage]) -> Iterator[Event]:
    """The same events, each holding the list that the damage of their log goes into."""
    for event in events:
        event.log_damage = damage
        yield event


def cited_session_ids(data: bytes) -> set[str]:
    """The other sessions that the hints in some lines cite, found without parsing the lines. It may give too many."""
    found: set[str | None] = set()
    for field in (_HINTS, _CORRECTED) if CORRECTION in data else (_HINTS,):
        for hint in field.findall(data):
            with suppress(ValueError):
                ids = json.loads(hint)
                found.update(split_reference(id)[0] for id in (ids if isinstance(ids, list) else [ids]))
    return set(filter(None, found))


def first_event(path: Path) -> Event | None:
    """The first event of a segment that can be read."""
    return next(SegmentReader(path, ignore, block=_SMALLEST_BLOCK).events(), None)


def last_event(path: Path) -> Event | None:
    """The last event of a segment that can be read. In a plain file it is found without reading the rest."""
    size = path.stat().st_size
    tail = size if is_compressed(path) else _SMALLEST_BLOCK
    while True:
        reader = SegmentReader(path, ignore, size=size)
        reader.offset = max(size - tail, 0)
        if (last := deque(reader.events(), maxlen=1)) or tail >= size:
            return last[0] if last else None
        tail *= 16


def merged(segments: list[Iterator[Event]] | list[list[Event]]) -> Iterator[Event]:
    """Interleave segments by time, leaving each one's own order alone. Copies of a segment are read as one."""
    return iter(segments[0]) if len(segments) == 1 else _interleaved(segments)


def _interleaved(segments: list[Iterator[Event]] | list[list[Event]]) -> Iterator[Event]:
    by_writer: dict[str, list[Iterator[Event]]] = {}
    for segment in segments:
        events = iter(segment)
        if first := next(events, None):
            by_writer.setdefault(first.w, []).append(chain([first], events))
    streams = [copies[0] if len(copies) == 1 else _as_one(copies) for copies in by_writer.values()]
    yield from heapq.merge(*streams, key=attrgetter("at", "w", "seq"))


def _as_one(copies: list[Iterator[Event]]) -> Iterator[Event]:
    """The events of several files from one writer, with those that are the same given once."""
    last = None
    for event in heapq.merge(*copies, key=lambda event: (event.seq, event.altered, not event.erased)):
        if last is None or not (event == last or _was_erased_as(event, last)):
            yield (last := event)


def _was_erased_as(event: Event, erased: Event) -> bool:
    """Whether `erased` is what an erasure has made of `event` in another copy of its segment."""
    return bool(erased.erased) and not event.altered and vars(event).get("h") == vars(erased).get("h")


def _unread_files(session: StoredSession, segments: Iterable[Path]) -> list[Damage]:
    others = {path: writer for folder in session.folders for path, writer in lookalikes(folder).items()}
    writers = {claimed(path, "w") for path in segments} if others else set()
    advice = "holds events that are not read under this name: it must be plain, gzip or xz, and named"
    return [
        Damage(path, 0, f"{advice} {brief(writer)}{SUFFIX}" if path.exists() else "links to a missing file", "hidden")
        for path, writer in others.items()
        if writer not in writers
    ]


def _report(
    found: list[Damage], on_damage: OnDamage | None, on_truncated: Callable[[str], object] | None, damage: Damage
) -> None:
    found.append(damage)
    if damage.torn and on_truncated:
        on_truncated(str(damage))
    elif on_damage:
        on_damage(damage)
    else:
        import logging

        logging.getLogger("hansard").warning("%s", damage)
