"""What Slack has delivered, kept on disk so that each thing is acted on once, even across a restart."""

import sqlite3
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

Kind = Literal["message", "question", "approve", "reject"]
State = Literal["new", "held", "running", "done"]

_SCHEMA = """
CREATE TABLE IF NOT EXISTS inbox (
    channel TEXT, thread_ts TEXT, ts TEXT, user TEXT, kind TEXT, text TEXT, state TEXT NOT NULL DEFAULT 'new',
    UNIQUE (channel, thread_ts, ts, user)
);
CREATE INDEX IF NOT EXISTS unfinished ON inbox (channel, thread_ts) WHERE state != 'done';
"""
_THREAD = "channel = ? AND thread_ts = ?"


class Thread(NamedTuple):
    channel: str
    ts: str

    @property
    def id(self) -> str:
        """The name of both its LangGraph thread and its Hansard session."""
        return f"{self.channel}-{self.ts}"


class Item(NamedTuple):
    """A message, or a click whose `text` is the id of the request that it answers."""

    ts: str
    user: str
    kind: Kind
    text: str


class Inbox:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.executescript(_SCHEMA)
        self._lock = threading.Lock()

    def add(self, thread: Thread, item: Item) -> bool:
        """A redelivery changes nothing. Nor does the second of an `app_mention` and its `message`: they share a ts."""
        return bool(
            self._run("INSERT OR IGNORE INTO inbox VALUES (?, ?, ?, ?, ?, ?, 'new') RETURNING 1", *thread, *item)
        )

    def follows(self, thread: Thread) -> bool:
        return bool(self._run(f"SELECT 1 FROM inbox WHERE {_THREAD} LIMIT 1", *thread))

    def items(self, thread: Thread, state: State) -> list[Item]:
        """Those in `state`, in the order that they were sent."""
        query = f"SELECT ts, user, kind, text FROM inbox WHERE {_THREAD} AND state = ? ORDER BY ts"
        return [Item(*row) for row in self._run(query, *thread, state)]

    def mark(self, thread: Thread, items: Iterable[Item], state: State) -> None:
        rows = [(state, *thread, item.ts, item.user) for item in items]
        with self._lock, self._db:
            self._db.executemany(f"UPDATE inbox SET state = ? WHERE {_THREAD} AND ts = ? AND user = ?", rows)

    def unfinished(self) -> list[Thread]:
        rows = self._run("SELECT DISTINCT channel, thread_ts FROM inbox WHERE state != 'done'")
        return [Thread(*row) for row in rows]

    def close(self) -> None:
        self._db.close()

    def _run(self, query: str, *values: str) -> list[Any]:
        with self._lock, self._db:
            return self._db.execute(query, values).fetchall()
