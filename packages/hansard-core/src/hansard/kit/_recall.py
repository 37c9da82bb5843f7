"""What a session's log says about a thread that this process has forgotten, or never saw.

A thread is indexed when it is first asked about, and then only as it grows, into a temporary SQLite database. So memory
stays bounded, no thread's events are parsed for another's sake, and what other processes wrote is seen too.
"""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from weakref import finalize

from hansard._model import events
from hansard._model.forks import watch_forks
from hansard._recorder.event_writer import EventWriter
from hansard._store.layout import segments
from hansard._store.reader import Damage
from hansard.kit._call import as_logged
from hansard.kit._spans import Spans
from hansard.kit._unfinished import Ending, StoredCall, Unfinished

if TYPE_CHECKING:
    from sqlite3 import Connection

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE messages (id TEXT UNIQUE, thread TEXT, key TEXT, user TEXT, words INTEGER);
CREATE INDEX messages_by_words ON messages (thread, words);
CREATE INDEX messages_by_key ON messages (thread, key);
CREATE TABLE answered (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE turns (
    id TEXT PRIMARY KEY, thread TEXT, first INTEGER, last INTEGER, began REAL, at REAL, status TEXT, damaged INTEGER
) WITHOUT ROWID;
CREATE INDEX turns_by_thread ON turns (thread, last);
CREATE TABLE cites (turn TEXT, cause TEXT, UNIQUE (turn, cause));
CREATE TABLE calls (id TEXT PRIMARY KEY, turn TEXT, request TEXT, status TEXT, meta TEXT, edit TEXT);
CREATE INDEX calls_by_turn ON calls (turn);
CREATE TRIGGER turn_dropped AFTER DELETE ON turns BEGIN
    DELETE FROM cites WHERE turn = old.id;
    DELETE FROM calls WHERE turn = old.id;
END;
"""
_CALL_IN_THREAD = "id = ? AND ? = (SELECT thread FROM turns WHERE turns.id = calls.turn)"
_PLAIN_ID = re.compile(r"[\w-]+", re.ASCII).fullmatch
_spell = json.dumps  # host ids are stored as JSON, which has a spelling for None and for lone surrogates


class Recall:
    """One for each open session, which all of its kits share."""

    def __init__(self, event_writer: EventWriter) -> None:
        self.kits = 0
        self._event_writer = event_writer
        self._position = 0
        self.after_fork()
        watch_forks(self)

    def others(self) -> object:
        """A value that is the same later only if no other writer has added to the session's log."""
        own = self._event_writer.writer.latest.path
        paths = segments(self._event_writer.folder)
        return (
            os.getpid(),
            own,
            [(path, path.stat().st_size) for path in paths if path != own],
        )

    def message(
        self, thread: str | None, key: str | None, user: str | None, text: str | None
    ) -> tuple[str, str, str | None, bool] | None:
        """The newest message that matches what is given: its id, author and key, and whether it was answered."""
        given = {
            "thread": self._label(thread),
            "key": key and self._label(key),
            "user": user and _spell(user),
            "words": None if text is None else hash(as_logged(self._event_writer, "text", text)),
        }
        tests = " AND ".join(f"{column} = :{column}" for column, value in given.items() if value is not None)
        query = f"SELECT id, user, key, id IN answered FROM messages WHERE {tests} ORDER BY rowid DESC LIMIT 1"
        with self._current(thread) as (db, _):
            row = db.execute(query, given).fetchone()
        return (row[0], json.loads(row[1]), key or json.loads(row[2]), bool(row[3])) if row else None

    def answered(self, thread: str | None, ids: list[str]) -> set[str]:
        """Which of these messages a run in `thread` has answered."""
        with self._current(thread) as (db, _):
            return {id for id in ids if db.execute("SELECT ? IN answered", (id,)).fetchone()[0]}

    def unfinished(self, thread: str | None) -> Unfinished | None:
        with self._current(thread) as (db, spans):
            found = _unfinished(db, self._label(thread), spans.last_gap)
        if found and found.other_causes and thread is not None:  # a message may be heard before its thread is known
            with self._current(None) as (db, spans):
                found = _unfinished(db, self._label(thread), spans.last_gap)
        return found

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._open: tuple[Connection, Spans] | None = None

    def _label(self, name: str | None) -> str:
        return _spell(name and self._event_writer.label(name))

    @contextmanager
    def _current(self, thread: str | None) -> Iterator[tuple[Connection, Spans]]:
        """The index, locked, with `thread` up to date in it."""
        self._event_writer.writer.flush()  # a gap that is still owed bears on the answer
        with self._lock:
            db, spans = opened = self._open or self._connect()
            self._open = None  # if indexing fails, the spans are ahead of the index, so both are made afresh
            name = self._label(thread)
            damage: list[Damage] = []
            for event in spans.unread(thread and self._event_writer.label(thread), damage.append):
                self._position += 1
                _index(db, event, name, self._position)
            if damage:
                db.execute("UPDATE turns SET damaged = 1 WHERE thread = ?", (name,))
            self._open = opened
            yield opened

    def _connect(self) -> tuple[Connection, Spans]:
        import sqlite3

        db = sqlite3.connect("", check_same_thread=False)
        db.executescript(_SCHEMA)
        spans = Spans(self._event_writer.folder, db)
        finalize(spans, db.close)
        return db, spans


def _index(db: Connection, event: events.Event, thread: str, position: int) -> None:
    """Take in `event` if it belongs to `thread`. `position` says where it falls among that thread's events."""
    match event:
        case events.Message():
            row = (event.id, thread, _spell(event.external_id), _spell(event.user_id), hash(event.text))
            db.execute("INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?)", row)
            if event.meta and event.meta.get("history"):  # it came with its answer
                db.execute("INSERT OR IGNORE INTO answered VALUES (?)", (event.id,))
        case events.TurnStart():
            turn, context = (event.turn_id, thread, position, event.at), event.context_message_ids
            db.execute("INSERT OR IGNORE INTO turns VALUES (?1, ?2, ?3, ?3, ?4, ?4, NULL, 0)", turn)
            _cite(db, event.turn_id, [event.turn_id] if context is None else context)  # a turn reads as a missing cause
        case events.AgentAction() | events.AgentOutput() if _advance(db, event, thread, position):
            _step(db, event)
        case events.TurnEnd() if _advance(db, event, thread, position):
            _end(db, event, thread)
        case events.AgentActionResult():
            result = (event.status, json.dumps(event.meta), event.action_id, thread)
            db.execute(f"UPDATE calls SET status = ?, meta = ? WHERE {_CALL_IN_THREAD}", result)
        case events.Review() if event.args is not None:
            edit = json.dumps([event.user_id, event.args])
            db.execute(f"UPDATE calls SET edit = ? WHERE {_CALL_IN_THREAD}", (edit, event.action_id, thread))


def _advance(
    db: Connection, event: events.AgentAction | events.AgentOutput | events.TurnEnd, thread: str, position: int
) -> bool:
    """Whether `event` is in one of the thread's unfinished turns, whose latest event it then becomes."""
    latest = (position, event.at, event.turn_id, thread)
    return bool(db.execute("UPDATE turns SET last = ?, at = ? WHERE id = ? AND thread = ?", latest).rowcount)


def _step(db: Connection, event: events.AgentAction | events.AgentOutput) -> None:
    if event.basis != "delegation":  # someone may have cut in
        _cite(db, event.turn_id, event.caused_by or event.context_message_ids or [])
    # These two ids are written back into the log as they are.
    if isinstance(event, events.AgentAction) and event.external_id and _PLAIN_ID(event.id + event.turn_id):
        row = (event.id, event.turn_id, json.dumps([event.external_id, event.name, event.args]))
        db.execute("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, NULL, 'null', 'null')", row)


def _end(db: Connection, event: events.TurnEnd, thread: str) -> None:
    turn = event.turn_id
    if event.status != "ok":
        db.execute("UPDATE turns SET status = ? WHERE id = ?", (event.status, turn))
        return
    db.execute("INSERT OR IGNORE INTO answered SELECT cause FROM cites WHERE turn = ?", (turn,))
    overtaken = "thread = ?1 AND last < (SELECT first FROM turns WHERE id = ?2)"
    db.execute(f"DELETE FROM turns WHERE {overtaken}", (thread, turn))
    db.execute("DELETE FROM turns WHERE id = ?", (turn,))


def _cite(db: Connection, turn: str, causes: list[str]) -> None:
    db.executemany("INSERT OR IGNORE INTO cites VALUES (?, ?)", [(turn, cause) for cause in causes])


def _unfinished(db: Connection, thread: str, last_gap: float) -> Unfinished | None:
    turns = db.execute(
        "SELECT status, at, damaged OR began < ? FROM turns WHERE thread = ? ORDER BY last", (last_gap, thread)
    ).fetchall()
    if not turns:
        return None
    rows = db.execute(
        "SELECT c.id, turn, c.status, meta, edit, request FROM turns t JOIN calls c ON turn = t.id "
        "WHERE thread = ? ORDER BY c.rowid",
        (thread,),
    )
    calls = [
        StoredCall(id, turn, status, json.loads(meta), json.loads(edit), *json.loads(request))
        for id, turn, status, meta, edit, request in rows
    ]
    cited = db.execute(
        "SELECT cause, user, key FROM turns t JOIN cites c ON turn = t.id LEFT JOIN messages m ON m.id = cause "
        "WHERE t.thread = ? GROUP BY cause ORDER BY min(c.rowid)",
        (thread,),
    ).fetchall()
    launched_here = {call.id for call in calls}  # their people are among the messages already
    return Unfinished(
        [(id, json.loads(user), json.loads(key)) for id, user, key in cited if user],
        [id for id, user, _ in cited if not user and id not in launched_here],
        calls,
        Ending(*turns[-1][:2]),
        after_loss=any(lossy for *_, lossy in turns),
    )
