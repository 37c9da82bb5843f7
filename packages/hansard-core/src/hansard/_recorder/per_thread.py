"""`ThreadSessions` keeps a session for each thread, with few files open."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from types import TracebackType
from typing import Self
from weakref import WeakValueDictionary

from hansard._model.errors import WriterError
from hansard._model.forks import watch_forks
from hansard._recorder import arguments
from hansard._recorder.event_writer import EventWriter
from hansard._recorder.session import Session

_logger = logging.getLogger("hansard")


def thread_session_id(prefix: str, thread: str | None) -> str:
    """Return the id of a thread's session. It is a digest, so it suits any file system and gives no secret away."""
    name = "none" if thread is None else sha256(thread.encode(errors="surrogatepass")).hexdigest()[:24]
    return f"{prefix}_{name}"


class ThreadSessions:
    """This holds one session for each thread, and is made by `hansard.per_thread`. Threads and forks may share it.

    An idle session's file is ended and closed, but the session stays usable: its next event starts a new segment.
    """

    def __init__(self, make_writer: Callable[[str], EventWriter], prefix: str, max_open: int, idle_s: float) -> None:
        self._make_writer, self._prefix, self._max_open, self._idle_s = make_writer, prefix, max_open, idle_s
        self._sessions: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._writers: WeakValueDictionary[str, EventWriter] = WeakValueDictionary()
        """A turn or an action keeps its writer in use after its session has been let go."""
        self._close_reason: str | None = None
        self.after_fork()
        watch_forks(self)

    def session(self, thread: object = None) -> Session:
        """Return the session of a thread with an id of any type. None gives the one for what belongs to no thread."""
        sid = thread_session_id(self._prefix, None if thread is None else arguments.usable_id(str(thread)))
        with self._lock:
            if (found := self._sessions.get(sid)) is None:
                found = self._sessions[sid] = Session(self._writers.get(sid) or self._new_writer(sid))
            return found

    def close(self, reason: str = "complete") -> None:
        """Close every session. Closing again does nothing."""
        with self._lock:
            self._close_reason = self._close_reason or arguments.word("reason", reason)
            writers = list(self._writers.values())
            self._open.clear()
            self._unended.clear()
            self._closing.set()
        failures = []
        for each in writers:
            try:
                each.writer.close(reason)
            except WriterError as error:
                failures.append(error)
        if failures:
            raise failures[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self.close()
        else:
            with suppress(WriterError):  # the block's own exception matters more
                self.close("error")

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._open: OrderedDict[EventWriter, float] = OrderedDict()
        """The writers that may have a file open, each with the time of its last use, least recent first."""
        self._unended: set[EventWriter] = set()
        """The writers that have no file open, and owe a gap event that could not be written."""
        self._closing = threading.Event()
        self._timer: threading.Thread | None = None

    def _new_writer(self, sid: str) -> EventWriter:
        new = self._writers[sid] = self._make_writer(sid)
        new.writer.on_use = partial(self._note_use, new)
        if self._close_reason:
            new.writer.close(self._close_reason)
        return new

    def _note_use(self, used: EventWriter) -> None:
        with self._lock:
            if self._close_reason:
                return
            self._open[used] = time.monotonic()
            self._open.move_to_end(used)
            surplus = self._open.popitem(last=False)[0] if len(self._open) > self._max_open else None
            if self._timer is None:
                with suppress(RuntimeError):  # Python is exiting, which ends every segment
                    timer = threading.Thread(target=self._end_idle, name="hansard-idle", daemon=True)
                    timer.start()
                    self._timer = timer
        if surplus:
            self._end_segment(surplus)

    def _end_idle(self) -> None:
        while not self._closing.wait(self._idle_s / 4):
            with self._lock:
                idle = [each for each, used in self._open.items() if time.monotonic() - used >= self._idle_s]
                for each in idle:
                    del self._open[each]
                idle += self._unended
                if not (idle or self._open):
                    self._timer = None
                    return
            for each in idle:
                self._end_segment(each)

    def _end_segment(self, idle: EventWriter) -> None:
        try:
            idle.writer.end_segment("idle")
        except WriterError as error:
            if idle not in self._unended:
                _logger.error("Hansard could not end an idle segment, and will try again: %s", error)
            with self._lock:
                self._unended.add(idle)
        else:
            with self._lock:
                self._unended.discard(idle)
