"""Remembers which sessions a destination has in full, so that they are not compared while they stay the same."""

import os
import time
from collections.abc import Container
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hansard._sync.copies import Copy, Destination, Receipt
from hansard._sync.notes import FEW, read_notes, write_notes

TRUSTED_S = 86400.0
"""Every session is compared again this often, which finds single objects that someone has deleted from a store."""


class _Entry(NamedTuple):
    """An entry says that the destination had all that some copies of a session held."""

    versions: str
    receipt: Receipt
    was_sent: bool
    """Whether lines had to be stored."""
    is_lasting: bool
    """False if the next run must look at the session anyway."""


class Ledger:
    """A ledger has an entry for each session that was copied without a problem, in the order of their copying."""

    def __init__(self, dest: Destination, notes: Path | None) -> None:
        # Notes that cannot be deleted could outlast the finding that they are wrong.
        stored = read_notes(notes) if notes and os.access(notes.parent, os.W_OK) else None
        self._dest, self._notes = dest, notes
        self._since: float = stored["since"] if stored else time.time()
        self._layout: str = stored["layout"] if stored else ""
        self._entries = {sid: _Entry(*entry) for sid, entry in stored["entries"].items()} if stored else {}
        self._unsaved = False
        self._last_asked = ""

    def has(self, sid: str, copies: list[Copy]) -> bool:
        """Return whether these very copies were stored. If not, the session's entry is dropped."""
        entry = self._entries.get(sid)
        if entry and entry.versions == _versions(copies) and (self._dest.is_remote or self._ask(sid)):
            return True
        self._entries.pop(sid, None)
        return False

    def add(self, sid: str, copies: list[Copy], receipt: Receipt, *, was_sent: bool, is_lasting: bool) -> None:
        if not self._entries:
            self._layout = self._dest.layout()
        if receipt:
            self._entries[sid] = _Entry(_versions(copies), receipt, was_sent, is_lasting)
            self._unsaved = True

    def keep_only(self, sids: Container[str]) -> None:
        self._entries = {sid: entry for sid, entry in self._entries.items() if sid in sids}

    def is_borne_out(self, *, first_too: bool) -> bool:
        """Return whether the ledger is recent, and the destination still has its last sessions and maybe its first.

        A destination that was emptied, or put back to an earlier state, lacks the last that was sent, or else the last
        that was found there. One that someone else filled again, or that deletes old objects, has another first.
        """
        if not 0 <= time.time() - self._since < TRUSTED_S or (self._entries and self._layout != self._dest.layout()):
            return False
        sent = (sid for sid, entry in reversed(self._entries.items()) if entry.was_sent)
        ends = [*islice(sent, 1), *islice(reversed(self._entries), 1), *islice(self._entries, first_too)]
        return all(map(self._ask, dict.fromkeys(ends)))

    def clear(self) -> None:
        """Forget every entry. The notes go at once, or a run that is killed would leave them looking right."""
        self._entries, self._since, self._last_asked = {}, time.time(), ""
        if self._notes:
            with suppress(OSError):
                self._notes.unlink()

    def save(self) -> None:
        if self._unsaved:
            entries = {sid: entry for sid, entry in self._entries.items() if entry.is_lasting}
            if len(entries) > FEW and ((first := next(iter(entries))) == self._last_asked or self._ask(first)):
                write_notes(self._notes, {"since": self._since, "layout": self._layout, "entries": entries})
            self._unsaved = False

    def _ask(self, sid: str) -> bool:
        self._last_asked = sid
        return self._dest.still_has(sid, self._entries[sid].receipt)


def _versions(copies: list[Copy]) -> str:
    return "/".join(sorted([copy.version for copy in copies]))
