"""A `Mirror` copies each stored line to a stream, for a log collector to pick up."""

import io
import logging
import re
import sys
import threading
from contextlib import nullcontext
from typing import Any, Protocol

from hansard._model import platform

_logger = logging.getLogger("hansard")
_PIPE_BYTES = 4096
_PREFIX = b"hansard "
_PLACE = re.compile(rb'.*?,"seq":\d+,')
"""This matches the start of a line, which gives its session, writer and number."""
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
        standard = [each for text in (sys.stdout, sys.stderr) for each in (text, getattr(text, "buffer", None))]
        self._is_standard = any(stream is each for each in standard)
        self._failing = False

    def send(self, line: bytes) -> None:
        try:
            with nullcontext() if sys.is_finalizing() else _lock:
                for row in _collector_rows(line) if self._is_standard else (line,):
                    self._write(row)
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


def _collector_rows(line: bytes) -> list[bytes]:
    """Return a line as rows that reach a platform's log store unchanged.

    Cloud Logging parses a row that is JSON, and loses its bytes. Docker and CloudWatch cut a long row, even within a
    character, and a pipe mixes it with other processes' rows.
    """
    if len(_PREFIX) + len(line) <= _PIPE_BYTES or not (place := _PLACE.match(line)):
        return [_PREFIX + line]
    form = b'%b%b"piece":%d,"of":%d,"text":"%b"}\n'
    room = (_PIPE_BYTES - len(form % (_PREFIX, place[0], len(line), len(line), b""))) // 2  # escaping may double it
    pieces = re.findall(rb".{1,%d}(?![\x80-\xbf])" % room, line)
    escaped = (piece.replace(b"\\", b"\\\\").replace(b'"', b'\\"') for piece in pieces)
    return [form % (_PREFIX, place[0], number, len(pieces), text) for number, text in enumerate(escaped, 1)]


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
