"""Checks one segment by itself: its lines, their order, its chain, and how it ends."""

import json
from collections.abc import Iterator
from pathlib import Path

from hansard._integrity.findings import Findings
from hansard._integrity.links import ChainCheck
from hansard._model.errors import CorruptLogError, SchemaVersionError
from hansard._model.events import Event, WriterEnd, WriterStart
from hansard._model.phrases import brief
from hansard._model.schema import OBJECT_FIELDS, event_from_json
from hansard._store.reader import Damage, Record, SegmentReader

Numbered = tuple[int, Event]

_MAX_UNREADABLE = 100

# Objects stay tuples of pairs, which shows a name that is given twice. No check looks inside a field's value.
_PAIRS = json.JSONDecoder(object_pairs_hook=tuple, parse_constant=str)


class SegmentCheck:
    """Iterate over `blocks` to run the check. The attributes are final once it is exhausted."""

    def __init__(self, path: Path, size: int, key: bytes | None, findings: Findings) -> None:
        self.path = path
        self.first: Event | None = None
        self.events = 0
        self.closed = False
        self.torn = 0
        """The number of an incomplete last line."""
        self.unchained = False
        self.chain: str | None = None
        self._size, self._key, self._findings = size, key, findings
        self._unreadable: set[int] = set()
        self._number = self._seq = 0
        self._sid: str | None = None
        self._writer: str | None = None

    def blocks(self) -> Iterator[list[Numbered]]:
        """The events with their line numbers. Objects within their fields are left as tuples of pairs."""
        links = ChainCheck(self.path, self._key, self._unreadable)
        for records in SegmentReader(self.path, self._damaged, size=self._size).records(_PAIRS):
            links.follow(records)
            yield self._decode(records)
        self.unchained = links.report(self._findings)
        self.chain = links.checked
        if self.torn and self.closed:
            self._problem("after_end", self.torn, "part of a line follows writer.end")

    def _decode(self, records: list[Record]) -> list[Numbered]:
        events = []
        faults: list[str] = []
        for number, _, pairs in records:
            record = dict(pairs) if type(pairs) is tuple else None
            if record is not None:
                if len(record) < len(pairs):  # parsers differ on which one counts, so the line tells two stories
                    self._problem("field", number, "a field appears twice")
                for name in OBJECT_FIELDS:
                    if name in record and type(record[name]) is tuple:
                        record[name] = dict(record[name])
            try:
                event = event_from_json(record, faults)
            except (CorruptLogError, SchemaVersionError) as error:
                self._refuse(number, error)
                continue
            while faults:
                self._problem("field", number, f"in this {brief(event.type)}, {faults.pop(0)}")
            if event.seq != self._seq + 1 or event.w != self._writer or event.sid != self._sid or self.closed:
                self._check_place(number, event)
            if type(event) is WriterEnd:
                self.closed = True
            self._number, self._seq = number, event.seq
            events.append((number, event))
        self.events += len(events)
        return events

    def _check_place(self, number: int, event: Event) -> None:
        explained = any(self._number < line < number for line in self._unreadable)
        if self.first is None:
            self.first, self._sid, self._writer = event, event.sid, event.w
            if type(event) is not WriterStart and not explained:
                self._problem("sequence", number, "the segment does not begin with writer.start")
                return
        if self.closed:
            self._problem("after_end", number, "the line follows writer.end")
        elif event.w != self._writer or event.sid != self._sid:
            self._problem("envelope", number, f"the line is from writer {brief(event.w)} of session {brief(event.sid)}")
        elif event.seq != self._seq + 1 and not explained:
            text = f"seq {event.seq} follows {self._seq}: lines were removed, added or moved"
            self._problem("sequence", number, text)

    def _refuse(self, number: int, error: Exception) -> None:
        if not isinstance(error, SchemaVersionError):
            self._problem("envelope", number, str(error))
        elif self.first is not None or not self._unreadable:
            self._problem("version", number, str(error))
        if len(self._unreadable) < _MAX_UNREADABLE:
            self._unreadable.add(number)

    def _damaged(self, damage: Damage) -> None:
        if damage.torn:
            self.torn = damage.line
        else:
            self._unreadable.add(damage.line)
            self._problem("unreadable", damage.line, damage.reason)

    def _problem(self, kind: str, number: int, text: str) -> None:
        self._findings.problem(kind, self.path, number, text)
