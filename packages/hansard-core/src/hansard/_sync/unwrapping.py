"""Finds the lines that `mirror=` wrote in a log collector's output, whatever the collector put around them."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any, NamedTuple

from hansard._store import chain
from hansard._store.reader import MAX_LINE_BYTES
from hansard._sync.copies import Line

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_START = re.compile(rf'\{{"v":\d+,"sid":({_STRING}),"w":({_STRING}),"seq":([1-9]\d{{0,14}}),')
_QUOTED_START = re.compile(r'\{(?:\\+"|\\+u0022)v(?:\\+"|\\+u0022):\d')
_PLACE = [
    re.compile(rf"""["']{name}[\\"']+\s*:\s*[\\"']*({value})""")
    for name, value in (("w", "w_[0-9a-f]+"), ("sid", r"""[^\\"']+"""), ("seq", r"[1-9]\d{0,14}"))
]
"""These find a line's writer, session and number, however it has been quoted, spaced or reordered."""
_STRINGS = re.compile(_STRING)
_CRI = re.compile(r"\d{4}-\d\d-\d\dT\S+ (stdout|stderr) ([PF])\S* (.*)", re.DOTALL)
_DOCKER_FIELDS = {"log", "stream", "time", "attrs"}
_DOCKER_PIECE_CHARS = 4096
"""Docker cuts at 16 KiB, so a piece has at least this many characters. A shorter text has only lost its line end."""
_MAX_WRAPPINGS = 4
_MOST_JOININGS = 16
_decoder = json.JSONDecoder()


class Found(NamedTuple):
    """A line, and the session and writer that it names. Neither name has been checked."""

    sid: str
    writer: str
    line: Line
    piece: "Piece | None" = None
    """Set if the row held only a piece of the line, which is then only known to exist."""


class Piece(NamedTuple):
    """One of the numbered pieces in which `mirror=` sends a long line to standard output."""

    number: int
    of: int
    text: str


class Unwrapper:
    """An unwrapper reads one file of a collector's, and joins the pieces into which long lines were cut."""

    def __init__(self) -> None:
        self._pieces: dict[str, bytearray] = {}

    def feed(self, row: bytes) -> Iterator[Found]:
        """The lines that one row of the file completes."""
        stream, text, more = _payload(row.decode(errors="surrogateescape").lstrip("\ufeff").rstrip("\r\n"))
        if more or stream in self._pieces:
            pieces = self._pieces.setdefault(stream, bytearray())
            pieces += _encoded(text)
            if more and len(pieces) <= MAX_LINE_BYTES:
                return
            text = self._pieces.pop(stream).decode(errors="surrogateescape")
        yield from list(_lines_in(text)) or _reformatted(text)

    def finish(self) -> Iterator[Found]:
        """The lines in pieces that nothing completed."""
        while self._pieces:
            yield from _lines_in(self._pieces.popitem()[1].decode(errors="surrogateescape"))


def joined(pieces: Iterable[Piece]) -> Iterator[Found]:
    """The lines that the pieces of one line make. There are several only if pieces differ, and the chain then picks."""
    texts: dict[int, dict[int, list[str]]] = {}
    for piece in pieces:
        texts.setdefault(piece.of, {}).setdefault(piece.number, []).append(piece.text)
    for of, by_number in texts.items():
        if len(by_number) == of:
            for choice in islice(product(*(by_number[number] for number in sorted(by_number))), _MOST_JOININGS):
                yield from islice(_bare_lines("".join(choice)), 1)


def _payload(row: str) -> tuple[str, str, bool]:
    """The stream that a row belongs to, what the program wrote, and whether the stream's next row continues it."""
    if cri := _CRI.match(row):
        return cri[1], cri[3], cri[2] == "P"
    record: Any = None
    if row.startswith("{") and not _START.match(row):
        with suppress(ValueError, RecursionError):
            record = json.loads(row)
    match record:
        case {"log": str(text), "partial_message": "true"}:  # Docker's fluentd driver
            return str(record.get("partial_id")), text, record.get("partial_last") != "true"
        case {"log": str(text), "stream": str(stream)} if record.keys() <= _DOCKER_FIELDS:
            return stream, text, len(text) >= _DOCKER_PIECE_CHARS and not text.endswith("\n")
        case {"MESSAGE": str() | list() as message}:  # journald
            stream = str(record.get("CONTAINER_PARTIAL_ID") or record.get("_STREAM_ID"))
            more = record.get("CONTAINER_PARTIAL_MESSAGE") == "true" or record.get("_LINE_BREAK") == "line-max"
            with suppress(TypeError, ValueError):
                return (
                    stream,
                    message if isinstance(message, str) else bytes(message).decode(errors="surrogateescape"),
                    more,
                )
    return "", row, False


def _lines_in(text: str, wrappings: int = 0) -> Iterator[Found]:
    """The lines that stand in a text as they are, or else inside its JSON strings."""
    for row in text.split("\n"):
        if _START.search(row):
            yield from _bare_lines(row)
        elif wrappings < _MAX_WRAPPINGS and _QUOTED_START.search(row):
            for string in filter(_QUOTED_START.search, _STRINGS.findall(row)):
                yield from _lines_in(_unquoted(string), wrappings + 1)


def _reformatted(row: str) -> list[Found]:
    """A line whose bytes a collector has changed. It is known only to exist, so that its loss is reported."""
    writer = _PLACE[0].search(row)
    if writer and (sid := _PLACE[1].search(row)) and (seq := _PLACE[2].search(row)):
        return [Found(sid[1], writer[1], Line(int(seq[1]), "", "", b""))]
    return []


def _bare_lines(row: str) -> Iterator[Found]:
    """The lines in a row. Nothing inside a line is taken for another, since its values may be anyone's."""
    end = 0
    while start := _START.search(row, end):
        sid, writer, seq = _unquoted(start[1]), _unquoted(start[2]), int(start[3])
        try:
            record, end = _decoder.raw_decode(row, start.start())
        except (ValueError, RecursionError):
            record, end = {}, len(row)
        data = _encoded(row[start.start() : end]) + b"\n"
        whole = record.get("seq") == seq and chain.split_line(data)
        line = Line(seq, str(record.get("id")), str(record.get("type")), data if whole else b"")
        match record:
            case {"piece": int(number), "of": int(of), "text": str(text)} if not whole and 0 < number <= of:
                yield Found(sid, writer, line, Piece(number, of, text))
            case _:
                yield Found(sid, writer, line)


def _unquoted(string: str) -> str:
    try:
        return str(json.loads(string))
    except ValueError:
        return ""


def _encoded(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # a wrapper held half of a pair
        return text.encode(errors="replace")
