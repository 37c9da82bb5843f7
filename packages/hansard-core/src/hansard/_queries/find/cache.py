"""Keeps the indexes of sessions between searches, in a folder of the reader's own. It may be deleted at any time."""

import json
import os
import tempfile
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from hansard._queries.find.index import ActionIndex
from hansard._queries.fingerprint import Fingerprint
from hansard._queries.view import View

UNUSED_DAYS = 30
_SUFFIX = ".index"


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


def cache_folder() -> Path | None:
    """The folder that `HANSARD_CACHE` names, or else the user's own. None if it is `off`, or there is no home."""
    named = os.environ.get("HANSARD_CACHE", "").strip()
    if named.lower() == "off":
        return None
    with suppress(RuntimeError):
        return Path(named or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "hansard")).expanduser().absolute()
    return None


def load_entry(folder: Path, view: View) -> CacheEntry:
    """The entry for a session, or an empty one unless all that it was made from is unchanged."""
    path = _path(folder, view)
    with suppress(OSError, ValueError, LookupError, TypeError, zlib.error):
        stored = json.loads(zlib.decompress(path.read_bytes()))
        if Fingerprint(stored["cites"], stored.pop("made_from")).matches(view):
            return CacheEntry(**stored | {"indexes": list(map(ActionIndex.from_json, stored["indexes"]))})
    return CacheEntry()


def save_entry(folder: Path, view: View, entry: CacheEntry) -> None:
    """Store an entry, if a later change to what it was made from would be noticed. Failing to is no error."""
    if (fingerprint := Fingerprint.of(view, entry.cites)) is None:
        return
    stored = vars(entry) | {"indexes": list(map(vars, entry.indexes)), "made_from": fingerprint.digest}
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, suffix=_SUFFIX, delete=False) as file:
            file.write(zlib.compress(json.dumps(stored, separators=(",", ":")).encode(), 1))
        os.replace(file.name, _path(folder, view))


def sweep(folder: Path) -> None:
    """Delete the entries that have not been used for a long time. It looks at most once a day."""
    marker, now = folder / "swept", time.time()
    with suppress(OSError):
        if not marker.exists() or now - marker.stat().st_mtime > 86400:
            marker.touch()
            for path in folder.glob(f"*{_SUFFIX}"):
                if now - max(path.stat().st_atime, path.stat().st_mtime) > UNUSED_DAYS * 86400:
                    path.unlink()


def _path(folder: Path, view: View) -> Path:
    return folder / f"{sha256(ascii([str(each) for each in view.folders]).encode()).hexdigest()[:32]}{_SUFFIX}"
