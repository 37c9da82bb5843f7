"""Reads the records that limit what `sync` copies: of erasures, holds and pruning."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from hansard._integrity.holds import why_held
from hansard._integrity.keys import own_keys
from hansard._integrity.pruned import FOLDER as PRUNED
from hansard._integrity.pruned import removals
from hansard._model.errors import UsageError
from hansard._model.events import Erasure
from hansard._store.chain import Keys
from hansard._store.layout import StoredSession
from hansard._store.log import Log
from hansard._sync.copies import Copy, unreported
from hansard._sync.notes import FEW, read_notes, write_notes

Pruned = dict[tuple[str, str], int]
"""How many lines were pruned from each segment, by its session's id and its name."""


@dataclass(frozen=True)
class Erasures:
    """What a session's valid records erase. `obstacle` says why stored content must not be removed for now."""

    from_plain: frozenset[str] = frozenset()
    from_keyed: frozenset[str] = frozenset()
    obstacle: str | None = None

    def was_erased(self, id: str, keyed: bool) -> bool:
        return id in (self.from_keyed if keyed else self.from_plain)


def read_erasures(sid: str, copies: Iterable[Copy], keys: Keys) -> Erasures:
    """The erasures that some copies of a session's segments record, judged as a reader judges them."""
    types = {copy: copy.record_types() for copy in copies}
    if not any(Erasure.type in each for each in types.values()):
        return Erasures()
    with _on_disk((copy for copy, each in types.items() if each), "session") as folder:
        session = StoredSession(sid, (folder,))
        with suppress(UsageError):
            keys = own_keys(session.segments(), keys)
        log = Log(session, keys)
        records = list(log.records(Erasure))
        ids = {id for record, _ in records for id in record.event_ids}
        plain, keyed = (frozenset(id for id in ids if log.was_erased(id, keyed)) for keyed in (False, True))
        if any(check.needs_key for _, check in records):
            return Erasures(plain, keyed, "its record is chained with a key: give --key-file, or set HANSARD_KEY_FILE")
        return Erasures(plain, keyed, why_held(log))


class PruneRecords:
    """This reads a destination's record of pruning, and notes what it read, so that no segment is fetched twice."""

    def __init__(self, notes: Path | None) -> None:
        self._notes = notes
        self._listed: dict[str, list[tuple[str, str, int]]] = {}
        """The sessions, segments and numbers of lines that each segment of the record lists, by its version."""
        self._pruned: Pruned = {}
        self._lock = threading.Lock()

    def pruned(self, copies: list[Copy]) -> Pruned:
        """Return what the record lists, given its copies as they are now."""
        current = {copy.version: copy for copy in copies}
        with self._lock:
            if current.keys() != self._listed.keys():
                self._read(current)
            return self._pruned

    def _read(self, current: dict[str, Copy]) -> None:
        known = self._listed or read_notes(self._notes) or {}
        self._listed = {key: known[key] if key in known else listed_in([copy]) for key, copy in current.items()}
        self._pruned = {}
        for sid, name, lines in chain.from_iterable(self._listed.values()):
            self._pruned[sid, name] = max(lines, self._pruned.get((sid, name), 0))
        if len(self._pruned) > FEW and current.keys() != known.keys():
            write_notes(self._notes, self._listed)


def listed_in(copies: Iterable[Copy]) -> list[tuple[str, str, int]]:
    """The session, name and number of lines of each segment that some copies of the record of pruning list."""
    with _on_disk(copies, PRUNED) as folder:
        sessions = [removal.held for removal in removals(folder.parent)]
    return [(held.sid, name, digest.lines) for held in sessions for name, digest in held.segments.items()]


@contextmanager
def _on_disk(copies: Iterable[Copy], name: str) -> Iterator[Path]:
    """A private folder with the copies as files, for the readers that take files."""
    with TemporaryDirectory(prefix="hansard-sync-") as scratch:
        folder = Path(scratch, name)
        folder.mkdir()
        for number, copy in enumerate(copies):
            with open(folder / f"w_{number}.jsonl", "wb") as file:
                file.writelines(line.data for line in copy.lines(0, unreported))
        yield folder
