"""Reads one segment, a block at a time, holding no file open between blocks."""

import json
import os
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import DEFAULT_BUFFER_SIZE
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from hansard._model.errors import CorruptLogError, SchemaVersionError
from hansard._model.events import Event
from hansard._model.schema import event_from_json

MAX_LINE_BYTES = 64 * 2**20
BLOCK_BYTES = 32 * 2**10  # with more, what a block holds outlives young garbage collections, which is slower
_MAX_REPORTS = 100

_decoder = json.JSONDecoder(parse_constant=str)

# Parsing a block in one call is about twice as fast. With a number between the lines that no file can foresee, the
# values line up only if each line holds exactly one.
_MARK = int.from_bytes(os.urandom(7))
_BETWEEN_LINES = b"\n,%d," % _MARK


class Damage(NamedTuple):
    """Something in a segment that could not be read as it should. `line` is 0 if it concerns the whole file."""

    path: Path
    line: int
    reason: str
    torn: bool = False
    """The file ends in part of a line, as it does when its writer is stopped in the middle of one."""

    @property
    def is_problem(self) -> bool:
        """A torn last line is none: any writer that is stopped may leave one."""
        return not self.torn

    def to_json_dict(self) -> dict[str, Any]:
        return {"file": str(self.path), "line": self.line, "reason": self.reason, "torn": self.torn}

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.reason}" if self.line else f"{self.path}: {self.reason}"


OnDamage = Callable[[Damage], object]
Record = tuple[int, bytes, Any]
"""A line's number, its bytes before the line feed, and its JSON value."""
_Parsed = tuple[Sequence[int], list[Any]]
"""The numbers of some lines, and their JSON values."""


class SegmentReader:
    """A position in a segment. Reading again continues from there.

    It stops at `size` bytes if that is given. With `live`, a last line that has no line end is left for next time.
    """

    def __init__(
        self, path: Path, on_damage: OnDamage, *, size: int | None = None, block: int = BLOCK_BYTES, live: bool = False
    ) -> None:
        self.path = path
        self.offset = 0
        self._on_damage, self._size, self._block, self._live = on_damage, size, block, live
        self._lines = 0
        self._seq = 0
        self._reports = 0
        self._explained = False

    def events(self) -> Iterator[Event]:
        """The events in `seq` order."""
        return chain.from_iterable(self._in_sequence(*self._parse(data, _decoder)) for data in self.blocks())

    def search(self, *needles: bytes) -> Iterator[Event]:
        """The events whose lines hold any of `needles`, without parsing or numbering the other lines."""
        for data in self.blocks():
            if present := [needle for needle in needles if needle in data]:
                wanted = [line for line in data.split(b"\n") if any(map(line.__contains__, present))]
                yield from self.decode_lines(wanted)

    def lines(self) -> Iterator[list[bytes]]:
        """Each block's lines, unparsed and without their line ends. Blank lines and a torn last one are left out."""
        for data in self.blocks():
            lines = data.split(b"\n")
            if lines[-1] and _is_torn(lines[-1]):
                lines.pop()
            yield [line.rstrip(b"\r") for line in lines if line.strip()]

    def decode_lines(self, lines: list[bytes]) -> list[Event]:
        """The events in lines whose numbers are not known."""
        return self._decode((0, value) for value in self._parse_each(0, lines, ended=True)[1])

    def decode(self, records: list[Record]) -> list[Event]:
        """The events among `records`. The rest are reported, unless the whole segment is in another format."""
        return self._decode((number, value) for number, _, value in records)

    def records(self, decoder: json.JSONDecoder = _decoder) -> Iterator[list[Record]]:
        """Each block's lines that hold JSON. Blank lines are skipped and the others reported."""
        for data in self.blocks():
            first, lines = self._lines + 1, data.split(b"\n")
            numbers, values = self._parse(data, decoder)
            yield [(number, lines[number - first], value) for number, value in zip(numbers, values, strict=True)]

    def blocks(self) -> Iterator[bytes]:
        """The bytes of whole lines, without a byte order mark. A line past the limit is reported and left out."""
        while self._size is None or self.offset < self._size:
            start = self.offset
            try:
                with open(self.path, "rb", DEFAULT_BUFFER_SIZE) as file:  # with a size, it asks for no terminal
                    data = self._read_block(file)
            except OSError as error:
                self._report(0, f"cannot be read: {error.strerror}")
                return
            if self.offset == start:
                return
            yield data if start else data.removeprefix(BOM_UTF8)

    def _read_block(self, file: BinaryIO) -> bytes:
        file.seek(self.offset)
        data = file.read(self._block)
        if not data.endswith(b"\n"):
            whole = data.rfind(b"\n") + 1
            data = data[:whole] if whole else data + file.readline(MAX_LINE_BYTES + 1 - len(data))
        if len(data) > MAX_LINE_BYTES:
            while data and b"\n" not in data:
                data = file.read(2**20)
            self.offset = file.tell() - len(data.partition(b"\n")[2])
            self._report(self._lines + 1, f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
            return b"\n"
        if self._size is not None:
            data = data[: self._size - self.offset]
        if self._live and not data.endswith(b"\n"):
            return b""
        self.offset += len(data)
        return data

    def _parse(self, data: bytes, decoder: json.JSONDecoder) -> _Parsed:
        first, ended = self._lines + 1, data.endswith(b"\n")
        if ended and (values := _parse_block(data, decoder)):
            self._lines += len(values)
            return range(first, self._lines + 1), values
        lines = data.removesuffix(b"\n").split(b"\n") if data else []
        self._lines += len(lines)
        return self._parse_each(first, lines, ended=ended, decoder=decoder)

    def _parse_each(
        self, first: int, lines: list[bytes], *, ended: bool, decoder: json.JSONDecoder = _decoder
    ) -> _Parsed:
        numbers, values = [], []
        for number, line in enumerate(lines, first):
            try:
                if line.strip():
                    values.append(decoder.decode(line.decode()))
                    numbers.append(number)
            except (ValueError, RecursionError) as error:
                if not ended and number == first + len(lines) - 1 and _is_torn(line):
                    self._report(number, "the last line is incomplete", torn=True)
                else:
                    self._report(number, _UNREADABLE.get(type(error), "not valid JSON"))
        return numbers, values

    def _decode(self, numbered: Iterable[tuple[int, Any]]) -> list[Event]:
        events = []
        refused = []
        for number, value in numbered:
            try:
                events.append(event_from_json(value))
            except (CorruptLogError, SchemaVersionError) as error:
                refused.append((number, type(error), str(error)))
        for number, kind, reason in refused:
            if number == 1 and not events and kind is SchemaVersionError:
                raise SchemaVersionError(f"{self.path}: {reason}")
            self._report(number, reason)
        return events

    def _in_sequence(self, numbers: Sequence[int], values: list[Any]) -> list[Event]:
        events = self._decode(zip(numbers, values, strict=True))
        if [event.seq for event in events] != list(range(self._seq + 1, self._seq + 1 + len(events))):
            for event in events:
                if event.seq != self._seq + 1 and not self._explained:
                    line = next(number for number, value in zip(numbers, values, strict=True) if value is vars(event))
                    self._report(line, f"seq {event.seq} follows {self._seq}: lines were removed, added or moved")
                self._seq = event.seq
            runs = (sorted(run, key=attrgetter("seq")) for _, run in groupby(events, attrgetter("w")))
            events = [event for run in runs for event, _ in groupby(run)]
        if events:
            self._seq = events[-1].seq
            self._explained = self._explained and vars(events[-1]) is not values[-1]
        return events

    def _report(self, line: int, reason: str, *, torn: bool = False) -> None:
        self._explained = True
        self._reports += 1
        if self._reports <= _MAX_REPORTS:
            self._on_damage(Damage(self.path, line, reason, torn))
        elif self._reports == _MAX_REPORTS + 1:
            self._on_damage(Damage(self.path, line, "further damage, from here on, is not listed"))


def _parse_block(data: bytes, decoder: json.JSONDecoder) -> list[Any] | None:
    marked = data.replace(b"\n", _BETWEEN_LINES)
    lines = (len(marked) - len(data)) // (len(_BETWEEN_LINES) - 1)
    if lines == 1:  # it may be very long, and is parsed with fewer copies alone
        return None
    try:
        values: list[Any] = decoder.decode(b"".join((b"[", marked, b"0]")).decode())
    except (ValueError, RecursionError):
        return None
    return values[:-1:2] if len(values) == 2 * lines + 1 and values[1::2].count(_MARK) == lines else None


def _is_torn(line: bytes) -> bool:
    """Whether a line with no line end stops short. One that goes on after a whole value was not left by a crash."""
    try:
        _decoder.raw_decode(line.decode(errors="replace").lstrip())
    except (ValueError, RecursionError):
        return True
    return False


_UNREADABLE: dict[type, str] = {UnicodeDecodeError: "not UTF-8 text", RecursionError: "nested too deeply"}
