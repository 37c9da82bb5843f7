"""Reads one segment a block at a time, and checks its lines on the way."""

import json
import os
from array import array
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from io import BufferedReader, BytesIO
from itertools import accumulate, chain, compress, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from hansard._model.damage import Damage, OnDamage
from hansard._model.errors import CorruptLogError, SchemaVersionError
from hansard._model.events import FORMAT, Correction, Event
from hansard._model.phrases import brief
from hansard._model.schema import event_as_recorded, event_from_json, events_after
from hansard._store.chain_check import Break, ChainCheck
from hansard._store.segment import WrittenLine
from hansard._store.storage import SegmentFile, is_compressed

MAX_LINE_BYTES = 64 * 2**20
BLOCK_BYTES = 120 * 2**10
"""Smaller blocks take longer, and from 128 KiB the allocator asks the system for new memory for each."""
MAX_REPORTS = 100
_PARSED_BYTES = 48 * 2**10
"""A block that is parsed is smaller, so that its events are still in a CPU's cache when they are used and freed."""
CORRECTION = b'"correction"'
"""The bytes by which corrections are found without parsing. No JSON tool spells them another way."""

_DIVIDER = int.from_bytes(os.urandom(7))
"""A number that no log can foresee, which `_values_in` puts between lines."""
_decoder = json.JSONDecoder(parse_constant=str)


class SegmentReader:
    """A position in a segment. Reading again continues from there.

    With `check`, an event on a line that fails the chain is marked `altered`, and so is one from a session other than
    `sid`. A plain file is read up to `size` bytes, if that is given. A torn last line is left for next time, and is
    reported unless the segment is `live`.
    """

    decoder = _decoder

    def __init__(
        self,
        path: Path,
        on_damage: OnDamage,
        *,
        check: ChainCheck | None = None,
        sid: str | None = None,
        size: int | None = None,
        block: int = BLOCK_BYTES,
        live: bool = False,
    ) -> None:
        self.path, self.check, self.size = path, check, size
        self.offset = 0
        self.line_offsets: array[int] | None = None
        """If it is given an array: where each line begins that has been read, and is not blank."""
        self._file = SegmentFile(path)
        self._on_damage, self._sid, self._block, self._live = on_damage, sid, block, live
        self._line_ends = self._reports = self._seq = 0
        self._writer: str | None = None
        self._out_of_order = self._foreign = False
        self._unplaced: list[Damage] = []
        """Lines that held no event. They are reported once it is known which event comes next."""

    def copy(self) -> "SegmentReader":
        """A reader at the same place in the segment and in its chain, which goes on by itself."""
        other = copy(self)
        other.check, other._file, other._unplaced = copy(self.check), SegmentFile(self.path), [*self._unplaced]
        return other

    def events(self) -> Iterator[Event]:
        """The events, in `seq` order."""
        return chain.from_iterable(self._in_order(events) for _, events in self.numbered_events())

    def numbered_events(self) -> Iterator[tuple[Sequence[int], list[Event]]]:
        """Each block's line numbers and events, in the order of the file."""
        for data in self.blocks(_PARSED_BYTES):
            yield self._decode(*self._split(data))

    def take_written(self, lines: list[WrittenLine]) -> list[Event]:
        """Move past the next lines, which this process wrote and still holds, and return their events unchecked.

        They have no `salt` or `h`. The segment's first line must have been read from its file.
        """
        events, opening = [], {"v": FORMAT, "sid": self._sid, "w": self._writer}
        for line in lines:
            content = _decoder.raw_decode(line.content.decode())[0] if line.content else {}
            events.append(event_as_recorded(line.fields | opening, content))
        self.offset, self._line_ends, self._seq = lines[-1].stop, self._line_ends + len(lines), events[-1].seq
        if self.check:
            self.check.continue_after(lines[-1].digest)
        return events

    def search(self, needle: bytes) -> Iterator[Event]:
        """The events whose lines hold `needle`. The other lines are not parsed."""
        for data in self.blocks():
            present = needle in data
            if not (present or self.check):
                continue
            _, lines = self._split(data)
            failures = self.check.failures(lines) if self.check else {}
            for index, line in enumerate(lines if present else ()):
                for event in self.decode_lines([line]) if needle in line else ():
                    event.altered = index in failures or self._sid not in (None, event.sid)
                    yield event

    def lines(self) -> Iterator[list[bytes]]:
        """Each block's lines, unparsed and with their line ends. Blank lines and a torn last one are left out."""
        return (self._split(data)[1] for data in self.blocks())

    def events_at(self, offsets: Sequence[int]) -> list[Event]:
        """The events on the lines that begin at `offsets`, unchecked. Raises OSError or ValueError if one has none."""
        events = []
        with self._file.at(offsets[0]) as file:
            for offset in offsets:
                file.seek(offset)
                events.append(self.parse(file.readline(MAX_LINE_BYTES), 0))
        return events

    def decode_lines(self, lines: list[bytes]) -> list[Event]:
        """The events in some lines whose numbers are not known. A line that holds none is reported."""
        events = []
        for line in filter(bytes.strip, lines):
            try:
                events.append(self.parse(line, 0))
            except (ValueError, RecursionError):
                self._report(Damage(self.path, 0, "a line holds no event"))
        return events

    def parse(self, line: bytes, number: int) -> Event:
        """The event on one line. Raises ValueError or RecursionError if there is none."""
        return self.event_from(self.decoder.decode(line.decode().lstrip()), number)

    def event_from(self, value: Any, number: int) -> Event:
        """The event in what `decoder` made of one line."""
        return event_from_json(value)

    def records_from(self, values: list[Any]) -> list[Any]:
        """What `decoder` made of some lines, as dicts for `events_after`. Empty if `event_from` must see each."""
        return values

    def blocks(self, most_bytes: int = BLOCK_BYTES) -> Iterator[bytes]:
        """The bytes of whole lines, without a byte order mark. A line past the limit is reported and left out."""
        size = None if is_compressed(self.path) else self.size
        more = True
        while more and (size is None or self.offset < size):
            start, data, failure = self.offset, b"", None
            try:
                with self._file.at(start) as file:
                    data = file.read1(min(self._block, most_bytes))
                    data = self._with_last_line(data, file)
            except OSError as error:
                data, failure = data[: data.rfind(b"\n") + 1], f"cannot be read: {error.strerror or error}"
            if size is not None and self.offset == start:
                data = data[: size - start]
            self.offset += len(data)
            data = data if start else data.removeprefix(BOM_UTF8)
            torn = b"" if data.endswith(b"\n") else _torn_part(data)
            self.offset -= len(torn)
            more = bool(data) and not (torn or failure)
            if whole := data.removesuffix(torn):
                yield whole
            if failure:
                self._hold(0, "unreadable", failure)
            elif torn and not self._live:
                self._hold(self._line_ends + 1, "torn", "the last line is incomplete")
        self._report_unplaced(None)

    def _with_last_line(self, data: bytes, file: BufferedReader) -> bytes:
        """`data` with the rest of its last line. If that line is too long, `offset` skips it but for its line end."""
        if not data or data.endswith(b"\n"):
            return data
        whole = data.rfind(b"\n") + 1
        rest = file.readline(MAX_LINE_BYTES + 1 - (len(data) - whole))
        if len(data) - whole + len(rest) <= MAX_LINE_BYTES:
            return data + rest
        if whole:
            return data[:whole]
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(2**20)
        self.offset = file.tell() - 1
        reason = f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
        self._hold(self._line_ends + 1, "unreadable", reason)
        return b"\n"

    def _split(self, data: bytes) -> tuple[Sequence[int], list[bytes]]:
        """The numbers and bytes of a block's lines that are not blank."""
        first, lines = self._line_ends + 1, BytesIO(data).readlines()
        self._line_ends += len(lines) - (not data.endswith(b"\n"))
        numbers: Sequence[int] = range(first, first + len(lines))
        starts: Iterable[int] = accumulate(map(len, lines), initial=self.offset - len(data))
        if any(map(bytes.isspace, lines)):
            kept = [not line.isspace() for line in lines]
            numbers, starts = [*compress(numbers, kept)], compress(starts, kept)
            lines = [*compress(lines, kept)]
        if self.line_offsets is not None:
            self.line_offsets.fromlist([*starts][: len(lines)])
        return numbers, lines

    def _decode(self, numbers: Sequence[int], lines: list[bytes]) -> tuple[Sequence[int], list[Event]]:
        """The numbers and events of those of a block's lines that hold one. All that is wrong is reported.

        The loop takes one line at a time. For as long as nothing in the block is `suspect`, `events_after` then takes
        the ordinary lines that follow it, which is nearly all of them.
        """
        failures = self.check.failures(lines) if self.check else {}
        suspect, values = bool(failures or self._unplaced), _values_in(lines, self.decoder)
        records = self.records_from(values) if values and not suspect else []
        events, refused = list[Event](), set[int]()
        while (index := len(events) + len(refused)) < len(lines):
            number, line = numbers[index], lines[index]
            try:
                event = self.event_from(values[index], number) if values else self.parse(line, number)
                if type(event) is Correction and CORRECTION not in line:
                    raise CorruptLogError("a correction whose type is spelled with escapes, which would hide it")
            except (ValueError, RecursionError) as error:
                self._refuse(number, error)
                refused.add(number)
                suspect = True
                continue
            if suspect or event.seq != self._seq + 1 or event.w != self._writer or event.sid != self._sid:
                self._examine(event, number, index in failures, failures.get(index))
            events.append(event)
            if records and not (suspect or event.altered):
                events += events_after(event, records[index + 1 :])
            self._seq = events[-1].seq
        self._refuse_another_format()
        return [number for number in numbers if number not in refused] if refused else numbers, events

    def _refuse_another_format(self) -> None:
        """Raise if no event has been read, and the first line is in a format that this release does not know."""
        first = self._unplaced[0] if self._unplaced and self._writer is None else None
        if first and (first.kind, first.line) == ("version", 1):
            raise SchemaVersionError(f"{self.path}: {first.reason}")

    def _refuse(self, number: int, error: Exception) -> None:
        if isinstance(error, SchemaVersionError):
            self._hold(number, "version", str(error))
        elif isinstance(error, CorruptLogError):
            self._hold(number, "envelope", str(error))
        else:
            self._hold(number, "unreadable", _UNREADABLE.get(type(error), "not valid JSON"))

    def _examine(self, event: Event, number: int, fails: bool, failure: Break | None) -> None:
        """Mark and report an event if it is out of place, fails the chain or follows damage."""
        first, explained = self._writer is None, bool(self._unplaced)
        self._writer, self._sid = self._writer or event.w, self._sid or event.sid
        self._report_unplaced(event.id)
        stranger = event.w != self._writer or event.sid != self._sid
        event.altered = fails or stranger
        self._out_of_order |= event.seq <= self._seq
        self._foreign |= stranger and first
        found = []
        if stranger and first:
            found.append(("foreign", f"the segment is from another session, {brief(event.sid)}"))
        elif stranger and not self._foreign:
            found.append(("envelope", f"the line is from writer {brief(event.w)} of session {brief(event.sid)}"))
        elif event.seq != self._seq + 1 and not explained and not (first and self.check is None):
            found.append(("sequence", f"seq {event.seq} follows {self._seq}: lines were removed, added or moved"))
        if failure and not explained:
            found.append((failure.kind, failure.reason))
        for kind, reason in found:
            self._report(Damage(self.path, number, reason, kind, event.id, self._writer))

    def _in_order(self, events: list[Event]) -> list[Event]:
        """A block's events with moved lines put back, and repeated ones read once."""
        if not self._out_of_order:
            return events
        runs = (sorted(run, key=attrgetter("seq")) for _, run in groupby(events, attrgetter("w")))
        return [event for run in runs for event, _ in groupby(run)]

    def _hold(self, number: int, kind: str, reason: str) -> None:
        if len(self._unplaced) <= MAX_REPORTS:
            self._unplaced.append(Damage(self.path, number, reason, kind))

    def _report_unplaced(self, next_event: str | None) -> None:
        unplaced, self._unplaced = self._unplaced, []
        if unplaced and next_event is None:  # damage at the end bears on verdicts, so the limit must not hide it
            self._reports = min(self._reports, MAX_REPORTS - 1)
        for damage in unplaced:
            self._report(replace(damage, event_id=next_event, writer=self._writer))

    def _report(self, damage: Damage) -> None:
        self._reports += 1
        if self._reports <= MAX_REPORTS:
            self._on_damage(damage)
        elif self._reports == MAX_REPORTS + 1:
            self._on_damage(replace(damage, reason="further damage, from here on, is not listed"))


def _values_in(lines: list[bytes], decoder: json.JSONDecoder) -> list[Any] | None:
    """The JSON value on each line, or None if any line holds more or less than one.

    The lines are parsed as one array, which is quicker and lets them share the names of their fields. A random
    number goes between them, so that a value which runs on into the next line shows.
    """
    try:
        array = decoder.decode((b"[%b]" % (b",%d," % _DIVIDER).join(lines)).decode())
    except (ValueError, RecursionError):
        return None
    return array[::2] if len(array) == 2 * len(lines) - 1 and array[1::2] == [_DIVIDER] * (len(lines) - 1) else None


def _torn_part(data: bytes) -> bytes:
    """A last line with no line end, if it is the start of an object and stops short, as a stopped writer leaves it."""
    line = data[data.rfind(b"\n") + 1 :]
    try:
        _decoder.raw_decode(line.decode(errors="replace").lstrip())
    except (ValueError, RecursionError):
        return line if line.lstrip().startswith(b"{") else b""
    return b""


_UNREADABLE: dict[type, str] = {UnicodeDecodeError: "not UTF-8 text", RecursionError: "nested too deeply"}
