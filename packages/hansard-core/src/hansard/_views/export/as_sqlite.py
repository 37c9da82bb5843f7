"""This module writes a SQLite database with the tables of schema.sql."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from hansard._attribution.verdict import Attribution
from hansard._model import events as ev
from hansard._model.errors import ExportError, UsageError
from hansard._queries.view import View
from hansard._views.export.text import Entry, batched, storable, with_actions
from hansard._views.formatting import to_json
from hansard._views.transcript import names_in

Rows = dict[str, list[tuple[object, ...]]]
"""Rows by table, each without its first column: only the writer knows a session's number."""

_IN_COLUMNS = frozenset((*ev.ENVELOPE, *ev.CHAIN_FIELDS, "mono"))


def pieces(view: View) -> Iterator[Rows]:
    yield {"sessions": [(storable(view.sid), storable(str(view.folder.absolute())))]}
    names, people = view.names, dict[str, str]()
    for batch in batched(enumerate(with_actions(view), 1)):
        yield _rows(batch)
        for _position, (event, verdict, _action) in batch:
            people |= names_in(event, verdict, names)
    if people:
        yield {"people": [(storable(id), storable(name)) for id, name in people.items()]}


def write(pieces: Iterable[Rows], output: Path | None) -> None:
    if output is None:
        raise UsageError("--format sqlite writes a file: name it with -o")
    tables, _, indexes = Path(__file__).with_name("schema.sql").read_text().partition("-- Indexes")
    try:
        with closing(sqlite3.connect(output)) as db:
            # The file takes its place only when it is complete, so it needs no journal.
            db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {tables}")
            session = 0
            for piece in pieces:
                session += "sessions" in piece
                for table, rows in piece.items():
                    insert = f"INSERT INTO {table} VALUES (?{', ?' * len(rows[0])})"
                    db.executemany(insert, [(session, *row) for row in rows])
            db.executescript(f"--{indexes}")
    except sqlite3.Error as error:
        raise ExportError(f"cannot write the database: {error}") from error


def _rows(batch: list[tuple[int, Entry]]) -> Rows:
    rows: Rows = defaultdict(list)
    for position, (event, verdict, action) in batch:
        stored = vars(event)
        user, turn = (storable(id) if type(id) is str else None for id in map(stored.get, ("user_id", "turn_id")))
        fields = _json({name: value for name, value in stored.items() if name not in _IN_COLUMNS})
        corrected = ev.was_corrected(event)
        envelope = map(storable, (event.id, event.ts, event.type, event.w))
        rows["events"].append((position, *envelope, user, turn, corrected, fields, event.altered))
        if action:
            names = storable(action.event.kind), storable(action.event.name), action.status and storable(action.status)
            rows["actions"].append((position, *names, _json(action.args)))
        if verdict:
            _add_verdict(rows, position, verdict)
    return rows


def _add_verdict(rows: Rows, position: int, verdict: Attribution) -> None:
    relation, basis = verdict.relation, verdict.basis
    how = relation and relation.value, verdict.method.value, verdict.confidence, basis and storable(basis)
    lead = map(storable, (found.user_id, found.evidence)) if (found := verdict.lead) else (None, None)
    doubt = verdict.uncertain, verdict.missing, storable(verdict.evidence)
    rows["verdicts"].append((position, storable(verdict.statement()), *how, *doubt, *lead))
    for table, items in (
        ("candidates", verdict.candidates),
        ("markers", [(marker.value,) for marker in verdict.markers]),
        ("reviews", verdict.reviews),
    ):
        for item in items:
            rows[table].append((position, *map(storable, item)))
    for source in verdict.sources:
        texts = source.path, source.value, source.origin.value, source.event_id, source.user_id, source.describe()
        rows["sources"].append((position, *(text and storable(text) for text in texts), source.tool_only))


def _json(value: object) -> str:
    return storable(to_json(value, readable=True))
