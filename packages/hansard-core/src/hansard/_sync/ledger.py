"""Remembers which sessions a destination has in full, so that they are not compared while they stay the same."""

import os
import time
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from hansard._sync.copies import Copy, Destination, Receipt
from hansard._sync.notes import FEW, read_notes, write_notes

TRUSTED_S = 86400.0
"""Every session is compared again this often, which finds single objects that someone has deleted from a store."""


class Ledger:
    """A ledger has an entry for each session that was copied without a problem, in the order of their copying."""

    def __init__(self, dest: Destination, notes: Path | None) -> None:
        # Notes that cannot be deleted could outlast the finding that they are wrong.
        stored = read_notes(notes) if notes and os.access(notes.parent, os.W_OK) else None
        self._dest, self._notes = dest, notes
        self._since: float = stored["since"] if stored else time.time()
        self._entries: dict[str, tuple[str, Receipt]] = stored["entries"] if stored else {}
        """For each session, the versions of the source's copies and the destination's receipt."""
        self._unsaved = False
        self._last_asked = ""

    def has(self, sid: str, copies: list[Copy]) -> bool:
        """Return whether these very copies were stored. If not, the session's entry is dropped."""
        entry = self._entries.get(sid)
        if entry and entry[0] == _versions(copies) and (self._dest.is_remote or self._dest.still_has(sid, entry[1])):
            return True
        self._entries.pop(sid, None)
        return False

    def add(self, sid: str, copies: list[Copy], receipt: Receipt) -> None:
        if receipt:
            self._entries[sid] = _versions(copies), receipt
            self._unsaved = True

    def keep_only(self, sids: Container[str]) -> None:
        self._entries = {sid: entry for sid, entry in self._entries.items() if sid in sids}

    def is_borne_out(self, *, first_too: bool) -> bool:
        """Return whether the ledger is recent, and the destination still has its last session and maybe its first.

        A destination that was emptied, or put back to an earlier state, lacks the last. One that was filled again by
        someone else, or that deletes old objects, does not have the first as it was.
        """
        if not 0 <= time.time() - self._since < TRUSTED_S:
            return False
        ends = [next(reversed(self._entries)), next(iter(self._entries))] if self._entries else []
        return all(map(self._ask, dict.fromkeys(ends if first_too else ends[:1])))

    def clear(self) -> None:
        """Forget every entry. The notes go at once, or a run that is killed would leave them looking right."""
        self._entries, self._since, self._last_asked = {}, time.time(), ""
        if self._notes:
            with suppress(OSError):
                self._notes.unlink()

    def save(self) -> None:
        if self._unsaved and len(self._entries) > FEW:
            if (first := next(iter(self._entries))) == self._last_asked or self._ask(first):
                write_notes(self._notes, {"since": self._since, "entries": self._entries})
            self._unsaved = False

    def _ask(self, sid: str) -> bool:
        self._last_asked = sid
        return self._dest.still_has(sid, self._entries[sid][1])


def _versions(copies: list[Copy]) -> str:
    return "/".join(sorted([copy.version for copy in copies]))
