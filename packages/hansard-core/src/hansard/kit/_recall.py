"""What a session's log says about a thread that this process has forgotten, or never saw.

The log is indexed on first need, and then only as it grows, into a temporary SQLite database. So memory stays bounded,
a look-up does not slow down as the log gets longer, and what other processes wrote is seen too.
"""

import json
import re
import sqlite3
from pathlib import Path
from typing import Any, NamedTuple

from hansard._model import events
from hansard._model.forks import watch_forks
from hansard._recorder.scribe import Scribe
from hansard._store.layout import segments
from hansard._store.log import merged
from hansard._store.reader import Damage, SegmentReader
from hansard.kit._call import as_logged

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE messages (id TEXT UNIQUE, thread TEXT, key TEXT, user TEXT, words INTEGER);
CREATE INDEX messages_by_words ON messages (thread, words);
CREATE INDEX messages_by_key ON messages (thread, key);
CREATE TABLE answered (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE turns (id TEXT PRIMARY KEY, thread TEXT, first INTEGER, last INTEGER) WITHOUT ROWID;
CREATE INDEX turns_by_thread ON turns (thread, last);
CREATE TABLE cites (turn TEXT, cause TEXT, UNIQUE (turn, cause));
CREATE TABLE calls (id TEXT PRIMARY KEY, turn TEXT, request TEXT, status TEXT, meta TEXT, edit TEXT);
CREATE INDEX calls_by_turn ON calls (turn);
CREATE TRIGGER turn_dropped AFTER DELETE ON turns BEGIN
    DELETE FROM cites WHERE turn = old.id;
    DELETE FROM calls WHERE turn = old.id;
END;
"""
_PLAIN_ID = re.compile(r"[\w-]+", re.ASCII).fullmatch
_spell = json.dumps  # host ids are stored as JSON, which has a spelling for None and for lone surrogates


class StoredCall(NamedTuple):
    id: str
    turn_id: str
    status: str | None
    meta: dict[str, Any] | None
    edit: tuple[str, dict[str, Any]] | None
    key: str
    name: str
    args: dict[str, Any]


class Unfinished(NamedTuple):
    """The causes and calls of a thread's turns that did not end `ok`, and that no `ok` turn began after."""

    messages: list[tuple[str, str, str | None]]
    """Each one's id, author and key."""
    other_causes: list[str]
    calls: list[StoredCall]
    after_loss: bool


class Recall:
    """Not safe across threads: use it under the fence."""

    def __init__(self, scribe: Scribe) -> None:
        self._scribe = scribe
        self._after_fork()
        watch_forks(self)

    def message(
        self, thread: str | None, key: str | None, user: str | None, text: str | None
    ) -> tuple[str, str, str | None, bool] | None:
        """The newest message that matches what is given: its id, author and key, and whether it was answered."""
        given = {
            "thread": self._label(thread),
            "key": key and self._label(key),
            "user": user and _spell(user),
            "words": None if text is None else hash(as_logged(self._scribe, "text", text)),
        }
        tests = " AND ".join(f"{column} = :{column}" for column, value in given.items() if value is not None)
        query = f"SELECT id, user, key, id IN answered FROM messages WHERE {tests} ORDER BY rowid DESC LIMIT 1"
        row = self._current().execute(query, given).fetchone()
        return (row[0], json.loads(row[1]), key or json.loads(row[2]), bool(row[3])) if row else None

    def answered(self, id: str) -> bool:
        return bool(self._current().execute("SELECT ? IN answered", (id,)).fetchone()[0])

    def unfinished(self, thread: str | None) -> Unfinished | None:
        db, name = self._current(), (self._label(thread),)
        [first] = db.execute("SELECT min(first) FROM turns WHERE thread = ?", name).fetchone()
        if first is None:
            return None
        rows = db.execute(
            "SELECT c.id, turn, status, meta, edit, request FROM turns t JOIN calls c ON turn = t.id "
            "WHERE thread = ? ORDER BY c.rowid",
            name,
        )
        calls = [
            StoredCall(id, turn, status, json.loads(meta), json.loads(edit), *json.loads(request))
            for id, turn, status, meta, edit, request in rows
        ]
        cited = db.execute(
            "SELECT cause, user, key FROM turns t JOIN cites c ON turn = t.id LEFT JOIN messages m ON m.id = cause "
            "WHERE t.thread = ? GROUP BY cause ORDER BY min(c.rowid)",
            name,
        ).fetchall()
        launched_here = {call.id for call in calls}  # their people are among the messages already
        return Unfinished(
            [(id, json.loads(user), json.loads(key)) for id, user, key in cited if user],
            [id for id, user, _ in cited if not user and id not in launched_here],
            calls,
            self._last_loss > first,
        )

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._after_fork()

    def _after_fork(self) -> None:
        self._db: sqlite3.Connection | None = None
        self._readers: dict[Path, SegmentReader] = {}
        self._position = self._last_loss = 0

    def _label(self, name: str | None) -> str:
        return _spell(name and self._scribe.label(name))

    def _current(self) -> sqlite3.Connection:
        self._scribe.writer.flush()  # a gap that is still owed bears on the answer
        if self._db is None:
            self._db = sqlite3.connect("", check_same_thread=False)
            self._db.executescript(_SCHEMA)
        try:
            for event in merged([reader.events() for reader in self._grown()]):
                self._position += 1
                self._index(self._db, event)
        except BaseException:  # the readers are ahead of the index
            self.close()
            raise
        return self._db

    def _grown(self) -> list[SegmentReader]:
        for path in segments(self._scribe.folder):
            if path not in self._readers:
                self._readers[path] = SegmentReader(path, self._damaged, live=True)
        return [
            reader for path, reader in self._readers.items() if path.exists() and path.stat().st_size > reader.offset
        ]

    def _damaged(self, damage: Damage) -> None:
        self._last_loss = 1 << 62  # where it falls among the events is not known

    def _index(self, db: sqlite3.Connection, event: events.Event) -> None:
        match event:
            case events.Message():
                row = (event.id, _spell(event.thread), _spell(event.external_id), _spell(event.user_id))
                db.execute("INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?)", (*row, hash(event.text)))
                if event.meta and event.meta.get("history"):  # it came with its answer
                    db.execute("INSERT OR IGNORE INTO answered VALUES (?)", (event.id,))
            case events.TurnStart():
                turn = (event.turn_id, _spell(event.thread), self._position)
                db.execute("INSERT OR IGNORE INTO turns VALUES (?1, ?2, ?3, ?3)", turn)
                self._cite(db, event.turn_id, event.context_message_ids, unhinted=True)
            case events.AgentAction() | events.AgentOutput():
                self._step(db, event)
            case events.AgentActionResult():
                result = (event.status, json.dumps(event.meta), event.action_id)
                db.execute("UPDATE calls SET status = ?, meta = ? WHERE id = ?", result)
            case events.Review() if event.args is not None:
                edit = json.dumps([event.user_id, event.args])
                db.execute("UPDATE calls SET edit = ? WHERE id = ?", (edit, event.action_id))
            case events.TurnEnd():
                self._end(db, event)
            case events.Gap():
                self._last_loss = max(self._last_loss, self._position)

    def _step(self, db: sqlite3.Connection, event: events.AgentAction | events.AgentOutput) -> None:
        if not db.execute("UPDATE turns SET last = ? WHERE id = ?", (self._position, event.turn_id)).rowcount:
            return
        if event.basis != "delegation":  # someone may have cut in
            self._cite(db, event.turn_id, event.caused_by or event.context_message_ids, unhinted=False)
        # These two ids are written back into the log as they are.
        if isinstance(event, events.AgentAction) and event.external_id and _PLAIN_ID(event.id + event.turn_id):
            request = json.dumps([event.external_id, event.name, event.args])
            row = (event.id, event.turn_id, request)
            db.execute("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, NULL, 'null', 'null')", row)

    def _cite(self, db: sqlite3.Connection, turn: str, causes: list[str] | None, *, unhinted: bool) -> None:
        if causes is None and unhinted:
            causes = [turn]  # a turn is no cause, so this reads as a missing one
        db.executemany("INSERT OR IGNORE INTO cites VALUES (?, ?)", [(turn, cause) for cause in causes or ()])

    def _end(self, db: sqlite3.Connection, event: events.TurnEnd) -> None:
        turn = event.turn_id
        if event.status != "ok":
            db.execute("UPDATE turns SET last = ? WHERE id = ?", (self._position, turn))
        elif row := db.execute("SELECT thread, first FROM turns WHERE id = ?", (turn,)).fetchone():
            db.execute("INSERT OR IGNORE INTO answered SELECT cause FROM cites WHERE turn = ?", (turn,))
            db.execute("DELETE FROM turns WHERE (thread = ? AND last < ?) OR id = ?", (*row, turn))
