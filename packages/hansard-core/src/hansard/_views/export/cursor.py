"""This module remembers what an export has sent, so that the next one sends only what is new or changed."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

from hansard._model.errors import ExportError, UsageError
from hansard._queries.fingerprint import Fingerprint, cited_at_any_remove
from hansard._queries.view import View
from hansard._store.layout import PathLike

_APPLICATION_ID = int.from_bytes(b"Hcur")
_WAIT_S = 2
_CREATE = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    "CREATE TABLE export (format TEXT NOT NULL)",
    "CREATE TABLE sessions (key BLOB PRIMARY KEY, fingerprint TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE records (key BLOB PRIMARY KEY, digest BLOB NOT NULL) WITHOUT ROWID",
)


class Cursor:
    """A Cursor holds a digest of each record that was sent, and a fingerprint of each session that was sent whole."""

    def __init__(self, db: sqlite3.Connection, settings: str) -> None:
        self._db, self._settings = db, settings

    def is_new(self, key: str, content: str) -> bool:
        """Return whether the record `key` was last sent with other content, or never, and count it as sent."""
        upsert = "INSERT INTO records VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET digest = ?2 WHERE digest != ?2"
        return self._db.execute(upsert, (_digest(key), _digest(content))).rowcount > 0

    def needs_reading(self, view: View) -> bool:
        """Return whether a session may hold anything to send, and count it as sent. A damaged one always may."""
        key = _digest(view.sid)
        for (stored,) in self._db.execute("SELECT fingerprint FROM sessions WHERE key = ?", (key,)).fetchall():
            settings, cites, digest = json.loads(stored)
            if settings == self._settings and Fingerprint(cites, digest).matches(view):
                return False
        self._db.execute("DELETE FROM sessions WHERE key = ?", (key,))
        cites = None if view.damage else cited_at_any_remove(view)
        if cites is not None and (taken := Fingerprint.of(view, cites)):
            stored = json.dumps([self._settings, taken.cites, taken.digest])
            self._db.execute("INSERT INTO sessions VALUES (?, ?)", (key, stored))
        return True


@contextmanager
def open_cursor(file: PathLike, format: str, settings: object) -> Iterator[Cursor]:
    """Yield the cursor in `file`, which advances only if the block succeeds. `settings` are what shapes the records."""
    path = Path(file).expanduser()
    try:
        if not path.exists():
            path.touch(0o600)
        with closing(sqlite3.connect(path, timeout=_WAIT_S, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            _prepare(db, path, format)
            yield Cursor(db, _digest(ascii(settings)).hex())
            db.execute("COMMIT")
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
            raise _not_a_cursor(path) from None
        reason = "another export is using it" if error.sqlite_errorcode == sqlite3.SQLITE_BUSY else error
        raise ExportError(f"cannot use the cursor {path}: {reason}") from error


def _prepare(db: sqlite3.Connection, path: Path, format: str) -> None:
    if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
        for statement in _CREATE:
            db.execute(statement)
        db.execute("INSERT INTO export VALUES (?)", (format,))
    if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
        raise _not_a_cursor(path)
    if (earlier := db.execute("SELECT format FROM export").fetchone()[0]) != format:
        raise UsageError(f"{path} is the cursor of an export as {earlier}: give each destination a cursor of its own")


def _not_a_cursor(path: Path) -> UsageError:
    return UsageError(f"{path} is not a cursor, and is left as it is: name a new file, or an earlier export's cursor")


def _digest(text: str) -> bytes:
    return sha256(text.encode(errors="surrogatepass")).digest()[:16]
