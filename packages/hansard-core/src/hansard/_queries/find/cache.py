"""Keeps the indexes of sessions between searches, in a folder of the reader's own. It may be deleted at any time."""

import json
import os
import tempfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from hansard._queries.find.index import ActionIndex
from hansard._queries.fingerprint import Fingerprint
from hansard._queries.view import View
from hansard._store.cache import SUFFIX


@dataclass
class CacheEntry:
    """What is known of a session that has no damage."""

    cites: list[str] = field(default_factory=list)
    """The sessions that its verdicts may rest on, at any remove."""
    misses: list[str] = field(default_factory=list)
    """The prefilters that it does not pass."""
    indexes: list[ActionIndex] = field(default_factory=list)
    """None yet, or the corrected one and then, if there are corrections, the one as written."""
    needs_key: bool = False


def load_entry(folder: Path, view: View) -> CacheEntry:
    """The entry for a session, or an empty one unless all that it was made from is unchanged."""
    path = _path(folder, view)
    with suppress(OSError, ValueError, LookupError, TypeError, zlib.error):
        stored = json.loads(zlib.decompress(path.read_bytes()))
        if Fingerprint(stored["cites"], stored.pop("made_from")).matches(view):
            return CacheEntry(**stored | {"indexes": [ActionIndex(**index) for index in stored["indexes"]]})
    return CacheEntry()


def save_entry(folder: Path, view: View, entry: CacheEntry) -> None:
    """Store an entry, if a later change to what it was made from would be noticed. Failing to is no error."""
    if (fingerprint := Fingerprint.of(view, entry.cites)) is None:
        return
    stored = vars(entry) | {"indexes": list(map(vars, entry.indexes)), "made_from": fingerprint.digest}
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, suffix=SUFFIX, delete=False) as file:
            # At level 0 zlib only adds a checksum, by which damage is noticed.
            file.write(zlib.compress(json.dumps(stored, separators=(",", ":")).encode(), 0))
        os.replace(file.name, _path(folder, view))


def _path(folder: Path, view: View) -> Path:
    return folder / f"{sha256(ascii([str(each) for each in view.folders]).encode()).hexdigest()[:32]}{SUFFIX}"
