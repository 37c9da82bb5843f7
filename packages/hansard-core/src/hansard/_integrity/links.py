"""Follows the hash chain down one segment."""

from pathlib import Path

from hansard._integrity.findings import Findings
from hansard._store import chain
from hansard._store.reader import Record

_MAX_BREAKS = 20


class ChainCheck:
    """Feed it every block of records, their objects parsed as tuples of pairs, with `follow`, then call `report`."""

    def __init__(self, path: Path, key: bytes | None, unreadable: set[int]) -> None:
        """`unreadable` grows with the numbers of the lines that never reach `follow`."""
        self._path, self._key, self._unreadable = path, key, unreadable
        self._link = chain.linker(key)
        self._declared: object = None
        self._previous = self._expected = b""
        self._number = self._lines = self._bare = self._broken = 0
        self._breaks: list[tuple[int, str]] = []

    @property
    def checked(self) -> str | None:
        """The kind of chain that the lines were checked against."""
        if self._bare == self._lines or self._locked:
            return None
        return chain.PLAIN if self._key is None else chain.KEYED

    @property
    def _locked(self) -> bool:
        return self._key is None and self._declared == chain.KEYED

    def follow(self, records: list[Record]) -> None:
        if records and not self._lines and isinstance(first := records[0][2], tuple):
            self._declared = dict(first).get("chain")
        self._lines += len(records)
        link, split, locked = self._link, chain.split_line, self._locked
        previous, before = self._previous, self._number
        for number, line, _ in records:
            parts = split(line)
            if parts is None:
                self._bare += 1
                self._break(number, "the line has no hash: it was added, or its hash was removed")
                previous = self._expected = b""
            else:
                body, digest = parts
                if (link(previous + body) == digest) == locked:
                    self._mismatch(number, before, previous, body, digest)
                previous = digest
            before = number
        self._previous, self._number = previous, before

    def report(self, findings: Findings) -> bool:
        """Add what is wrong or unknown. Returns whether the segment simply has no chain."""
        path, unchained = self._path, self._bare == self._lines
        if self._declared not in (None, chain.PLAIN, chain.KEYED):
            findings.problem("chain", path, 1, f"the kind of chain is neither {chain.PLAIN} nor {chain.KEYED}")
        elif self._key is not None and self._broken == self._lines > 0:
            findings.problem("key", path, 1, f"not chained with the key: {self._why_unkeyed()}")
        elif unchained and self._declared:
            findings.problem("chain", path, 1, "the segment declares a chain, but its hashes were removed")
        elif unchained:
            return self._lines > 0
        else:
            for number, text in self._breaks:
                findings.problem("chain", path, number, text)
            if self._locked:
                findings.caveat("no_key", path, 0, "chained with a key, so edits cannot be seen without HANSARD_KEY")
        return False

    def _why_unkeyed(self) -> str:
        if self._bare == self._lines:
            return "it has no chain at all"
        if self._declared == chain.KEYED:
            return "it was written with another key, or its chain was recomputed"
        return "it has a plain chain, which anyone can compute"

    def _mismatch(self, number: int, before: int, previous: bytes, body: bytes, digest: bytes) -> None:
        if self._locked:
            self._break(number, "the segment claims a keyed chain, but this line has a plain one")
            return
        # One fault is reported once: the line above may have had only its hash changed, or have been unreadable.
        if self._expected and self._link(self._expected + body) == digest:
            return
        self._expected = self._link(previous + body)
        if not any(before < line < number for line in self._unreadable):
            self._break(number, "the chain breaks: this line was edited or moved, or the one above it was removed")

    def _break(self, number: int, text: str) -> None:
        self._broken += 1
        if self._broken <= _MAX_BREAKS:
            self._breaks.append((number, text))
        elif self._broken == _MAX_BREAKS + 1:
            self._breaks.append((number, "further breaks in the chain, from here on, are not listed"))
