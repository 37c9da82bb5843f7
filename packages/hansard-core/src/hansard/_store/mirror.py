"""A `Mirror` copies each stored line to a stream, for a log collector to pick up."""

import io
import logging
import sys
import threading
from contextlib import nullcontext
from typing import Any, Protocol

from hansard._model import platform

_logger = logging.getLogger("hansard")
_PIPE_BYTES = 4096
_lock = threading.RLock()
"""This lock keeps lines apart when several sessions share a stream."""


class Stream(Protocol):
    """A stream takes text or bytes. It is flushed if it has a `flush` method."""

    def write(self, line: Any, /) -> object: ...


class Mirror:
    """A mirror sends lines to a stream. It logs the stream's failures and never raises them."""

    def __init__(self, stream: Stream) -> None:
        if not callable(getattr(stream, "write", None)):
            raise TypeError(f"mirror must be a stream, not {type(stream).__name__}: pass sys.stdout or an open file")
        self._stream = stream
        self._takes_bytes = isinstance(stream, io.RawIOBase | io.BufferedIOBase)
        self._failing = False

    def send(self, line: bytes) -> None:
        try:
            with nullcontext() if sys.is_finalizing() else _lock:
                self._write(line)
            self._failing = False
        except Exception as error:
            if not self._failing:
                self._failing = True
                _logger.error("Hansard's mirror failed, so lines are only on disk until it works again: %r", error)

    def _write(self, line: bytes) -> None:
        stream = self._stream
        if isinstance(stream, io.TextIOWrapper):  # its encoding and its line ends could change the bytes
            stream.flush()
            _write_bytes(stream.buffer, line)
            return
        if not self._takes_bytes:
            try:
                stream.write(line.decode())
            except TypeError:  # a wrapper, such as a temporary file, need not say which it takes
                self._takes_bytes = True
            else:
                _flush(stream)
                return
        _write_bytes(stream, line)


def _write_bytes(stream: Stream, line: bytes) -> None:
    # A short line that failed would stay in the buffer, and for sys.stdout that makes Python exit with status 120.
    # A pipe takes a short line in one piece. A long one needs the buffer's lock to keep other threads' output away.
    if type(stream) is io.BufferedWriter and len(line) <= _PIPE_BYTES:
        stream.flush()
        stream = stream.raw
    if isinstance(stream, io.RawIOBase):
        while line:
            if not (written := stream.write(line)):
                raise BlockingIOError("the stream is full")
            line = line[written:]
    else:
        stream.write(line)
        _flush(stream)


def _flush(stream: Stream) -> None:
    if hasattr(stream, "flush"):
        stream.flush()


def _replace_lock() -> None:
    global _lock
    _lock = threading.RLock()


platform.on_fork(_replace_lock)
