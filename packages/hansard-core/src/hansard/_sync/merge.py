"""Decides, line by line, what one copy of a segment may add to another."""

import heapq
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain as concatenate
from itertools import groupby, pairwise
from typing import NamedTuple

from hansard._store import chain
from hansard._store.chain_check import WasErased
from hansard._sync.copies import Line, Report

_PLAIN = chain.linker(None)


@dataclass
class Position:
    """The last line that the destination has, and what is known of its segment's chain."""

    seq: int = 0
    hash: bytes | None = b""
    """None if the line has no hash, or was not seen."""
    ended: bool = False
    keyed: bool = True
    link: chain.Link | None = None
    """None until a line shows how the chain is computed. It stays so for a keyed chain whose key was not given."""


class _Row(NamedTuple):
    """The lines with one number on each side."""

    seq: int
    stored: list[Line]
    offered: list[Line]


class Merge:
    """A merge goes down two copies of a segment. It never prefers an offered line to a stored one."""

    def __init__(self, start: Position, keys: chain.Keys, was_erased: WasErased, report: Report) -> None:
        self.at = replace(start)
        self.stored_was_read = False
        """Whether the stored copy has been read to its end, so that it may be changed."""
        self.stored_has_more = False
        self._links = {chain.key_id(key): chain.linker(key) for key in keys or ()}
        self._was_erased, self._report = was_erased, report
        self._seen = start.seq

    def new_lines(self, stored: Iterable[Line], offered: Iterable[Line]) -> Iterator[Line]:
        """The offered lines that the stored copy lacks and may take, in erased form where a record says so."""
        for row, following in pairwise(concatenate(_rows(self._noting_end(stored), offered), [_Row(0, [], [])])):
            if row.seq <= self._seen:
                self._report(f"line {row.seq} is out of order, and was left out")
                continue
            if row.seq > self._seen + 1:
                self._report(_missing(self._seen + 1, row.seq - 1))
            self._seen = row.seq
            if row.stored:
                if not self._compare(row):
                    return
                self._advance(row.stored[0])
            elif line := self._choose(row, following):
                self._advance(line)
                yield line.erased() if self._is_recorded(line) else line

    def _noting_end(self, stored: Iterable[Line]) -> Iterator[Line]:
        yield from stored
        self.stored_was_read = True

    def _compare(self, row: _Row) -> bool:
        """Report how the lines of a row differ. False if the two copies part ways here."""
        kept = row.stored[0]
        self.stored_has_more |= not row.offered
        for other in (*row.stored[1:], *row.offered):
            if other.data == kept.data:
                continue
            if other.erased().data != kept.erased().data:
                self._report(f"conflict: line {row.seq} differs from the stored one, which stays")
            elif chain.is_erased(other.data) and not self._is_recorded(other):
                self._report(f"conflict: line {row.seq} was erased with no valid record, so the stored one stays")
        if row.offered and all(other.hash() != kept.hash() for other in row.offered):
            self._report(f"the copies have different chains from line {row.seq} on, so no later line was copied")
            return False
        return True

    def _choose(self, row: _Row, following: _Row) -> Line | None:
        """The one offered line that belongs at a place where nothing is stored."""
        if not row.offered:
            self._report(f"a collector cut or reformatted it, so {_missing(row.seq, row.seq)}")
            return None
        sound = [line for line in row.offered if self._may_follow(line)]
        if len(sound) < len(row.offered):
            self._report(f"a line {row.seq} fails the chain, and was left out")
        if len(sound) > 1:
            sound = list({line.erased().data: line for line in sorted(sound, key=lambda line: len(line.data))}.values())
        if len(sound) > 1:
            later = following.stored or following.offered
            sound = [line for line in sound if any(self._link_between(line.hash(), each) for each in later)]
            outcome = "the chain bears out one, which was kept" if len(sound) == 1 else "none was copied"
            self._report(f"conflict: there are different lines {row.seq}, and {outcome}")
        return sound[0] if len(sound) == 1 else None

    def _may_follow(self, line: Line) -> bool:
        """False if a line is seen to fail the chain. One that cannot be checked is left for readers to judge."""
        if chain.is_erased(line.data) and not self._is_recorded(line):
            return False
        link = self._declared_link(line) if line.seq == 1 else self.at.link
        if link is None or line.seq != self.at.seq + 1 or self.at.hash is None:
            return True
        return _follows(self.at.hash, line, link)

    def _advance(self, line: Line) -> None:
        at = self.at
        if line.seq == 1:
            at.link, at.keyed = self._declared_link(line), json.loads(line.data).get("chain") == chain.KEYED
        if at.link is None and line.seq == at.seq + 1 and (link := self._link_between(at.hash, line)):
            at.link, at.keyed = link, link is not _PLAIN
        at.seq, at.hash, at.ended = line.seq, line.hash(), line.type == "writer.end"

    def _declared_link(self, first: Line) -> chain.Link | None:
        start = json.loads(first.data)
        return _PLAIN if start.get("chain") == chain.PLAIN else self._links.get(str(start.get("key_id")))

    def _link_between(self, previous: bytes | None, line: Line) -> chain.Link | None:
        links = [self.at.link] if self.at.link else [_PLAIN, *self._links.values()]
        return next((link for link in links if previous is not None and _follows(previous, line, link)), None)

    def _is_recorded(self, line: Line) -> bool:
        keyed = json.loads(line.data).get("chain") == chain.KEYED if line.seq == 1 else self.at.keyed
        return self._was_erased(line.id, keyed)


def _rows(stored: Iterable[Line], offered: Iterable[Line]) -> Iterator[_Row]:
    both = heapq.merge(((line.seq, 0, line) for line in stored), ((line.seq, 1, line) for line in offered))
    for seq, group in groupby(both, key=lambda entry: entry[0]):
        sides: tuple[list[Line], list[Line]] = [], []
        for _, side, line in group:
            if line.data and line not in sides[side]:
                sides[side].append(line)
        yield _Row(seq, *sides)


def _follows(previous: bytes, line: Line, link: chain.Link) -> bool:
    parts = chain.split_line(line.data)
    return parts is not None and link(previous + chain.erased_body(parts[0])) == parts[1]


def _missing(first: int, last: int) -> str:
    return f"line {first} is missing" if first == last else f"lines {first} to {last} are missing"
