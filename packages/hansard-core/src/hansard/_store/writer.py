"""Appends to a session from any thread, across forks and write failures."""

import atexit
import contextlib
import copy
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from weakref import WeakSet

from hansard._model.errors import SessionClosedError, WriterError
from hansard._model.forks import watch_forks
from hansard._model.ids import new_id
from hansard._model.times import timestamp
from hansard._store import chain
from hansard._store.segment import Fields, Segment, SegmentLostError

Encode = Callable[[dict[str, object]], bytes]
"""An encoder turns an event's data into one JSON object."""

_open_writers: WeakSet["Writer"] = WeakSet()


class Writer:
    """Keeps a segment open, starts another when it must, and owns up to what it could not write."""

    _segment: Segment | None
    _busy: bool
    _lost: int
    _gap: tuple[str, str] | None

    def __init__(
        self,
        folder: Path,
        sid: str,
        *,
        meta: Callable[[], dict[str, object]],
        encode: Encode,
        key: bytes | None,
        fsync: bool,
        clock: Callable[[], float],
    ) -> None:
        self._folder, self._meta, self._encode = folder, meta, encode
        self._chain = chain.PLAIN if key is None else chain.KEYED
        self._new_segment = partial(Segment, folder, sid, chain.linker(key), clock, fsync=fsync)
        self._closed = False
        self._start_afresh()
        try:
            self.latest = self._ready()
        except OSError as error:
            raise WriterError(f"cannot start a log in {folder}: {error.strerror or error}") from error
        watch_forks(self)
        _open_writers.add(self)

    def append(self, id: str, type: str, ids: Fields, data: Fields | None) -> None:
        """Write one event, after a gap event if any were lost. Raises WriterError if it did not reach the system."""
        encoded = self._encode(data) if data else b""
        with self._lock:
            if self._closed:
                raise SessionClosedError(f"the session in {self._folder} is closed: open it again to record more")
            if self._busy:
                self._append_aside(id, type, ids, data)
                return
            try:
                self._busy = True
                self._ready().append(id, type, ids, encoded)
            except OSError as error:
                raise self._failed(error, events=1) from error
            finally:
                self._busy = False

    def lose(self, reason: str, events: int = 1) -> None:
        """Count events that will never be written. The next write that succeeds reports them."""
        with self._lock:
            self._gap = self._gap or (timestamp(), reason)
            self._lost += events

    def flush(self) -> None:
        """Write the gap event that is owed, if any."""
        if self._lost:
            self._between_appends(self._ready)

    def close(self, reason: str) -> None:
        with self._lock:
            try:
                self.end_segment(reason)
            finally:
                self._closed = True

    def end_segment(self, reason: str) -> None:
        """Write `writer.end`. A later event would start a new segment."""

        def end() -> None:
            try:
                if self._segment or self._lost:
                    self._ready().append(new_id("e"), "writer.end", {}, self._encode({"reason": reason}))
            finally:
                self._drop_segment()

        self._between_appends(end)

    def _between_appends(self, work: Callable[[], object]) -> None:
        with self._lock:
            if self._busy or self._closed:
                return
            try:
                self._busy = True
                try:
                    work()
                except SegmentLostError as error:  # there may be no later write to report this one
                    self._failed(error, events=0)
                    work()
            except OSError as error:
                raise self._failed(error, events=0) from error
            finally:
                self._busy = False

    def _ready(self) -> Segment:
        segment = self._segment or self._start_segment()
        if self._gap:
            since, reason = self._gap
            segment.append(new_id("e"), "gap", {}, self._encode({"lost": self._lost, "since": since, "reason": reason}))
            self._lost, self._gap = 0, None
        return segment

    def _start_segment(self) -> Segment:
        meta = self._encode({"meta": self._meta()})
        segment = self._new_segment()
        try:
            segment.append(segment.id, "writer.start", {"writer_id": segment.id, "chain": self._chain}, meta)
        except BaseException:
            segment.discard()
            raise
        self._segment = self.latest = segment
        return segment

    def _append_aside(self, id: str, type: str, ids: Fields, data: Fields | None) -> None:
        """A signal handler or a finalizer interrupted an append, so its event goes into a segment of its own."""
        aside = copy.copy(self)
        aside._start_afresh()
        try:
            aside.append(id, type, ids, data)
        except WriterError as error:
            self.lose(str(error))
            raise
        aside.close("complete")

    def _failed(self, error: OSError, *, events: int) -> WriterError:
        reason = error.strerror or str(error)
        if isinstance(error, SegmentLostError):
            events += error.events
            if error.events:  # the loss reaches back to the segment's first event
                self._gap = (error.since, reason)
            self._drop_segment()
        if events:
            self.lose(reason, events)
        return WriterError(f"cannot write to the log in {self._folder}: {reason} ({self._lost} lost so far)")

    def _drop_segment(self) -> None:
        if self._segment:
            self._segment.close()
            self._segment = None

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        self._busy = False
        self._segment = None
        self._lost = 0
        self._gap = None

    def after_fork(self) -> None:
        self._drop_segment()
        self._start_afresh()


@atexit.register
def _end_open_segments() -> None:
    for writer in list(_open_writers):
        with contextlib.suppress(WriterError):
            writer.end_segment("exit")
