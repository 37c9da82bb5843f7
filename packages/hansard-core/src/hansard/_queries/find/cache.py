"""Keeps the indexes of sessions between searches, in a folder of the reader's own. It may be deleted at any time."""

import json
import os
import tempfile
import time
import zlib
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from hashlib import sha256
from pathlib import Path

from hansard._model.errors import HansardError
from hansard._model.version import __version__
from hansard._queries.find.index import ActionIndex
from hansard._queries.view import View
from hansard._store.log import Log

MAX_CITED_SESSIONS = 64
UNUSED_DAYS = 30
_SUFFIX = ".index"
_LAYOUT = 1
"""Raise it with any change to what an entry holds, or to the rules."""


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
    with suppress(OSError, ValueError, LookupError, TypeError, HansardError, zlib.error):
        stored = json.loads(zlib.decompress(path.read_bytes()))
        logs = [view._cited.current_log(sid, view) for sid in stored["cites"]]
        if stored.pop("made_from") == _fingerprint(view, logs):
            return CacheEntry(**stored | {"indexes": list(map(ActionIndex.from_json, stored["indexes"]))})
    return CacheEntry()


def save_entry(folder: Path, view: View, entry: CacheEntry) -> None:
    """Store an entry, if a later change to what it was made from would be noticed. Failing to is no error."""
    logs = [cited._log if (cited := view.sibling(sid)) else None for sid in entry.cites]
    if not all(log.settled for log in (view._log, *logs) if log):
        return
    stored = vars(entry) | {"indexes": list(map(vars, entry.indexes)), "made_from": _fingerprint(view, logs)}
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, suffix=_SUFFIX, delete=False) as file:
            file.write(zlib.compress(json.dumps(stored, separators=(",", ":")).encode(), 1))
        os.replace(file.name, _path(folder, view))


def cited_at_any_remove(view: View) -> list[str] | None:
    """The ids of the sessions that a view cites, and that those cite. None if they are too many to keep track of."""
    sids = view._cited_sids()
    for sid in sids:
        if len(sids) > MAX_CITED_SESSIONS:
            return None
        if cited := view.sibling(sid):
            sids += [each for each in cited._cited_sids() if each not in sids]
    return sids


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


def _fingerprint(view: View, cited: list[Log | None]) -> str:
    """A digest of all that an entry depends on."""
    files = [
        log and (log.session.sid, [(str(path), astuple(state)) for path, state in log.files.items()], len(log.unread))
        for log in (view._log, *cited)
    ]
    return sha256(
        ascii((__version__, _LAYOUT, view._cited.keys, view._cited.people.digest, files)).encode()
    ).hexdigest()
