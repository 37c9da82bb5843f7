"""Checks one segment by itself, more closely than a reader does: its fields, and how it begins and ends."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hansard._integrity.findings import Findings
from hansard._model.damage import Damage
from hansard._model.errors import SchemaVersionError
from hansard._model.events import Event, WriterEnd, WriterStart
from hansard._model.phrases import brief
from hansard._model.schema import OBJECT_FIELDS, event_from_json
from hansard._store.chain_check import ChainCheck
from hansard._store.reader import SegmentReader

Numbered = tuple[int, Event]


class SegmentCheck(SegmentReader):
    """A reader that reports into `findings`. Its attributes are final once `checked_blocks` is exhausted."""

    # Objects stay tuples of pairs, which shows a name that is given twice. No check looks inside a field's value.
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_constant=str)

    def __init__(self, path: Path, size: int, chain: ChainCheck, sid: str | None, findings: Findings) -> None:
        self.chain = chain
        super().__init__(path, self._note_damage, check=self.chain, sid=sid, size=size)
        self.first: Event | None = None
        self.event_count = 0
        self.closed = False
        self.torn = 0
        """The number of an incomplete last line."""
        self._findings = findings
        self._damaged_lines: set[int] = set()

    @property
    def unchained(self) -> bool:
        """Whether it has events and simply no chain."""
        return self.event_count > 0 and self.chain.kind is None and not self.chain.needs_key

    def checked_blocks(self) -> Iterator[list[Numbered]]:
        """The events with their line numbers. Objects within their fields are left as tuples of pairs."""
        try:
            for numbers, events in self.numbered_events():
                block = list(zip(numbers, events, strict=True))
                self._check_ends(block)
                yield block
        except SchemaVersionError as error:
            self._problem("version", 1, str(error).removeprefix(f"{self.path}: "))
        if self.chain.needs_key:
            self._findings.caveat("no_key", self.path, 0, "chained with a key, so edits cannot be seen without it")
        if self.torn and self.closed:
            self._problem("after_end", self.torn, "part of a line follows writer.end")

    def parse(self, line: bytes, number: int) -> Event:
        return self.event_from(self.decoder.decode(line.decode()), number)  # only JSON's own space may lead a line

    def event_from(self, pairs: Any, number: int) -> Event:
        if type(pairs) is not tuple:
            return event_from_json(None)
        [record], faults = _as_records([pairs]), list[str]()
        if len(record) < len(pairs):  # parsers differ on which one counts, so the line tells two stories
            self._problem("field", number, "a field appears twice")
        event = event_from_json(record, faults)
        for fault in faults:
            self._problem("field", number, f"in this {brief(event.type)}, {fault}")
        return event

    def records_from(self, values: list[Any]) -> list[Any]:
        records = _as_records(values) if set(map(type, values)) == {tuple} else []
        return records if sum(map(len, records)) == sum(map(len, values)) else []

    def _check_ends(self, block: list[Numbered]) -> None:
        if block and self.first is None:
            number, self.first = block[0]
            if type(self.first) is not WriterStart and not any(line <= number for line in self._damaged_lines):
                self._problem("sequence", number, "the segment does not begin with writer.start")
        for number, event in block:
            if self.closed:
                self._problem("after_end", number, "the line follows writer.end")
            elif type(event) is WriterEnd:
                self.closed = True
        self.event_count += len(block)

    def _note_damage(self, damage: Damage) -> None:
        if damage.torn:
            self.torn = damage.line
        else:
            self._damaged_lines.add(damage.line)
            self._problem(damage.kind, damage.line, damage.reason)

    def _problem(self, kind: str, number: int, text: str) -> None:
        self._findings.problem(kind, self.path, number, text)


def _as_records(lines: list[Any]) -> list[dict[str, Any]]:
    """Each line's pairs as a dict, and likewise those of any field that may be an object."""
    records = list(map(dict, lines))
    for name in OBJECT_FIELDS:
        for record in records:
            if name in record and type(record[name]) is tuple:
                record[name] = dict(record[name])
    return records
