"""A `Writer` appends to a session from any thread, across forks, signals, write failures and Python's exit."""

import atexit
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from hansard._model import platform
from hansard._model.errors import SessionClosedError, WriterError
from hansard._model.forks import watch_forks
from hansard._model.ids import new_id
from hansard._model.times import timestamp
from hansard._store import chain
from hansard._store.mirror import Mirror
from hansard._store.segment import (
    Fields,
    Segment,
    SegmentClosedError,
    SegmentGoneError,
    SegmentLostError,
    SegmentMovedError,
)

_writers: weakref.WeakSet["Writer"] = weakref.WeakSet()


@dataclass(frozen=True)
class _Loss:
    """A loss holds the fields of a gap event that is still to be written."""

    lost: int
    since: str
    reason: str


class Writer:
    """A writer keeps a segment open, starts another when it must, and writes a gap event for what was lost.

    `encode` turns an event's data into one JSON object, and `meta` describes the process for `writer.start`.
    A `lazy` writer starts no segment before its first event.
    """

    def __init__(
        self,
        folder: Path,
        sid: str,
        *,
        meta: Callable[[], Fields],
        encode: Callable[[Fields], bytes],
        key: bytes | None,
        fsync: bool,
        clock: Callable[[], float],
        mirror: Mirror | None = None,
        lazy: bool = False,
    ) -> None:
        platform.require_posix()
        self._folder, self._meta, self._encode = folder, meta, encode
        self._chain = {"chain": chain.PLAIN} if key is None else {"chain": chain.KEYED, "key_id": chain.key_id(key)}
        self._new_segment = partial(Segment, folder, sid, chain.linker(key), clock, mirror, fsync=fsync)
        self._close_reason: str | None = None
        self._lock = threading.RLock()
        self._writing = False
        self._segment: Segment | None = None
        self._owed: _Loss | None = None
        # If the open segment goes, so do its gap events. The next gap event has to cover what they reported.
        self._covered_since = ""
        self._uncounted = 0
        self.last_segment: Segment | None = None
        self.segments_gone = 0
        """How many segments were moved, deleted or cut short while it wrote them."""
        self.on_use: Callable[[], None] | None = None
        """This is called, outside the lock, after anything that may have left a file open or a gap event owed."""
        if not lazy:
            self.latest()
        watch_forks(self)
        _writers.add(self)

    def latest(self) -> Segment:
        """Return the segment that was last written to, starting one if there has been none."""
        try:
            with self._locked():
                return self.last_segment or self._ready()
        except OSError as error:
            raise WriterError(f"cannot start a log in {self._folder}: {error.strerror or error}") from error
        finally:
            self._note_use()

    def append(self, id: str, type: str, ids: Fields, data: Fields | None) -> None:
        """Write one event, after a gap event if any were lost. Raise WriterError if it did not reach the system."""
        try:
            encoded = self._encode(data) if data else b""
        except Exception as error:  # as when Python is exiting, and has taken away something that the encoder needs
            reason = f"its data could not be encoded ({error.__class__.__name__})"
            self.lose(reason)
            raise WriterError(f"cannot write an event to the log in {self._folder}: {reason}") from error
        try:
            with self._locked():
                if self._close_reason:
                    raise SessionClosedError(f"the session in {self._folder} is closed: open it again to record more")
                if self._writing:  # a signal handler or a finalizer has interrupted this thread's own write
                    self._append_aside(id, type, ids, encoded)
                    return
                try:
                    self._write(lambda segment: segment.append(id, type, ids, encoded), events=1)
                except SegmentClosedError:
                    self._append_aside(id, type, ids, encoded)
                finally:
                    if self._close_reason or sys.is_finalizing():  # nothing else would end a segment that just began
                        self.end_segment(self._close_reason or "exit")
        finally:
            self._note_use()

    def lose(self, reason: str, events: int = 1) -> None:
        """Count events that will never be written. The next write reports them, or this call if there can be none."""
        with self._locked():
            self._owe(events, timestamp(), reason)
            if self._close_reason or sys.is_finalizing():
                with suppress(WriterError):
                    self._flush_late()
        self._note_use()

    def flush(self) -> None:
        """Write the gap event that is owed, if any."""
        if not self._owed:
            return
        with self._locked(), suppress(SegmentClosedError):
            if not self._owed or self._writing:
                return
            self._write(lambda segment: None, events=0)
        self._note_use()

    def close(self, reason: str) -> None:
        """End the segment, and refuse later events."""
        with self._locked():
            self._close_reason = self._close_reason or reason
            self.end_segment(self._close_reason)

    def end_segment(self, reason: str) -> None:
        """Write `writer.end`, even from a signal handler that interrupted a write and may never return to it."""
        data = self._encode({"reason": reason})
        with self._locked():
            try:
                if self._writing and (interrupted := self._segment):
                    with suppress(OSError, ValueError):  # the write that follows finds what is wrong with the file
                        interrupted.settle()
                if self._segment or self._owed:
                    with suppress(SegmentClosedError):
                        self._write(lambda segment: segment.end(data), events=0)
            finally:
                self._drop_segment()

    def after_fork(self) -> None:
        self._drop_segment()
        self._lock = threading.RLock()
        self._writing, self._owed = False, None

    def _note_use(self) -> None:
        if self.on_use and not sys.is_finalizing():
            self.on_use()

    def _locked(self) -> AbstractContextManager[object]:
        """Return the lock, unless Python is exiting: it then stops other threads for good, even one that holds it."""
        return nullcontext() if sys.is_finalizing() else self._lock

    def _write(self, work: Callable[[Segment], None], *, events: int) -> None:
        """Run `work` on the open segment. If it fails, count `events` as lost and raise WriterError."""
        was_writing = self._writing
        try:
            self._writing = True
            try:
                work(self._ready())
            except SegmentLostError as error:
                # Moving a file is housekeeping. Other changes raise, unless no later write could report them.
                if events and not isinstance(error, SegmentMovedError):
                    raise
                self._abandon_segment(error)
                work(self._ready())
        except OSError as error:
            if isinstance(error, SegmentLostError):
                self._abandon_segment(error)
            raise self._failure(error, events) from error
        finally:
            self._writing = was_writing

    def _ready(self) -> Segment:
        """Return the open segment, after starting it and writing the owed gap event where that is needed."""
        segment = self._segment
        if segment is None:
            self._covered_since, self._uncounted = timestamp(), -1  # `writer.start` is no loss
            segment = self._segment = self.last_segment = self._start_segment()
        if owed := self._owed:
            segment.append(new_id("e"), "gap", {}, self._encode(asdict(owed)))
            self._owed = None
            self._covered_since = min(self._covered_since, owed.since)
            self._uncounted += owed.lost - 1
        return segment

    def _start_segment(self) -> Segment:
        meta = self._encode({"meta": self._meta()})
        segment = self._new_segment()
        try:
            segment.append(segment.id, "writer.start", {"writer_id": segment.id, **self._chain}, meta)
        except BaseException:
            segment.discard()
            raise
        return segment

    def _append_aside(self, id: str, type: str, ids: Fields, data: bytes) -> None:
        """Write one event into a segment of its own, because a signal got in the way of the open one."""
        try:
            with closing(self._start_segment()) as segment:
                segment.append(id, type, ids, data)
                segment.end(self._encode({"reason": "complete"}))
        except OSError as error:
            raise self._failure(error, events=1) from error

    def _flush_late(self) -> None:
        """Write a gap event after the session's end. All such gaps share a segment, which ends with this writer."""
        was_open = self._segment
        self.flush()
        if sys.is_finalizing():
            self.end_segment("exit")
        elif self._segment and self._segment is not was_open:
            ending = weakref.finalize(self, _end_quietly, self._segment, self._encode({"reason": "complete"}))
            ending.atexit = False  # `_ExitHook` does that, under the lock

    def _abandon_segment(self, error: SegmentLostError) -> None:
        if self._segment and isinstance(error, SegmentGoneError):
            self.segments_gone += 1
            self._owe(self._segment.lines + self._uncounted, self._covered_since, str(error.strerror))
        self._drop_segment()

    def _drop_segment(self) -> None:
        segment, self._segment = self._segment, None
        if segment:
            segment.close()

    def _failure(self, error: OSError, events: int) -> WriterError:
        """Count the events that `error` cost, and return the exception for the caller."""
        reason = error.strerror or str(error)
        self._owe(events, timestamp(), reason)
        lost = self._owed.lost if self._owed else 0
        return WriterError(f"cannot write to the log in {self._folder}: {reason} ({lost} lost so far)")

    def _owe(self, events: int, since: str, reason: str) -> None:
        if events:
            owed = self._owed or _Loss(0, since, reason)
            self._owed = _Loss(owed.lost + events, min(owed.since, since), owed.reason)


def _end_quietly(segment: Segment, data: bytes) -> None:
    with closing(segment), suppress(OSError):
        segment.end(data)


class _ExitHook:
    """This hook ends every open segment as Python exits.

    Hooks that were registered earlier run later, and may record. `atexit` lets go of its hooks when the last has run,
    even of one registered too late to be called, so the work is done again in `__del__`.
    """

    def __call__(self) -> None:
        for writer in list(_writers):
            with suppress(WriterError):
                writer.end_segment("exit")

    __del__ = __call__


atexit.register(_ExitHook())
