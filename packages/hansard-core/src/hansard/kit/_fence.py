"""Keeps a recording failure out of the agent."""

import logging
import threading
from types import TracebackType

from hansard._model.errors import RecordingError, Refused, SessionClosedError, WriterError
from hansard._model.forks import watch_forks
from hansard._store.writer import Writer

_logger = logging.getLogger("hansard")
_ALWAYS_LOGGED = 10


class Fence:
    """A block that holds the adapter's lock. An exception in it is logged, counted and owed to the log as a gap.

    It nests, and only `RecordingError` and `Refused` pass through it. The gap goes to the session that it last used.
    """

    def __init__(self, writer: Writer) -> None:
        self.failures = 0
        self.writer = self._default_writer = writer
        self._depth = 0
        self._lock = threading.RLock()
        watch_forks(self)

    def __enter__(self) -> None:
        self._lock.acquire()
        self._depth += 1

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        try:
            if error is None or not isinstance(error, Exception) or isinstance(error, RecordingError | Refused):
                return False
            self._report(error)
            return True
        finally:
            self._depth -= 1
            if not self._depth:
                self.writer = self._default_writer
            self._lock.release()

    def use(self, writer: Writer) -> None:
        """Have `writer` report a failure in the current block. Outside a block, this does nothing."""
        if self._lock.acquire(blocking=False):
            self.writer = writer if self._depth else self.writer
            self._lock.release()

    def is_held_here(self) -> bool:
        """Return whether the calling thread is inside the block."""
        if not self._lock.acquire(blocking=False):
            return False
        held = self._depth > 0
        self._lock.release()
        return held

    def _report(self, error: Exception) -> None:
        self.failures += 1
        expected = isinstance(error, WriterError)  # which the writer has counted already
        if isinstance(error, SessionClosedError):
            self.writer.lose("the session was closed while the agent ran")
        elif not expected:
            self.writer.lose(f"the adapter failed with {type(error).__name__}")
        if self.failures <= _ALWAYS_LOGGED or self.failures % 1000 == 0:
            message = "Hansard could not record an event (failure %d), and the agent carries on: %s"
            _logger.error(message, self.failures, error, exc_info=None if expected else error)

    def after_fork(self) -> None:
        self._lock, self._depth = threading.RLock(), 0
