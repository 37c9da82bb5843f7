"""Reads the records that limit what `sync` copies: of erasures, holds and pruning."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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


def read_pruned(copies: Iterable[Copy]) -> Pruned:
    """What some copies of the record of pruning list."""
    lines: Pruned = {}
    with _on_disk(copies, PRUNED) as folder:
        for removal in removals(folder.parent):
            for name, digest in removal.held.segments.items():
                lines[removal.held.sid, name] = max(digest.lines, lines.get((removal.held.sid, name), 0))
    return lines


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
