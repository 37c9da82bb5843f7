"""This module writes one row for each event and candidate, made to be opened in a spreadsheet."""

import csv
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import SimpleNamespace

from hansard._attribution.verdict import Attribution, Candidate
from hansard._model import events as ev
from hansard._queries.view import View
from hansard._views.export.text import Action, Line, with_actions
from hansard._views.formatting import review_phrases, to_json
from hansard._views.terminal import safe

MAX_CELL_CHARS = 32_767  # Excel's limit, in UTF-16 units
MAX_FULL_ROWS = 10
"""Past this many candidates, only an event's first row has the long cells, several of which list every candidate."""

_EVENT = ("sid", "event_id", "ts", "type", "thread", "turn_id", "about", "author", "name", "status", "text")
_DATA = ("args", "args_ran", "corrected")
_VERDICT = ("statement", "relation", "method", "confidence", "basis", "uncertain", "people", "missing")
_NOTES = ("markers", "reviews", "lead", "evidence")
_CANDIDATE = ("candidate_user_id", "candidate_message_id")
COLUMNS = (*_EVENT, *_DATA, *_VERDICT, *_NOTES, *_CANDIDATE, "altered", "sources", "author_name", "candidate_name")
_OF_AN_EVENT = (*_EVENT, *_DATA)
_EMPTY_ROW = dict.fromkeys(COLUMNS, "")
_LONG = dict.fromkeys(("text", "args", "args_ran", "reviews", "evidence", "sources"), "")

# writerow returns what the file's write does. All is quoted, or a locale that splits at ";" would cut text up.
_csv_line = csv.writer(SimpleNamespace(write=str), quoting=csv.QUOTE_ALL).writerow
HEADER = "\ufeff" + _csv_line(COLUMNS)  # Excel reads UTF-8 only after a byte order mark

# A formula, or a number that a spreadsheet would round or strip of its zeros, such as a Discord id.
_NOT_KEPT_AS_TYPED = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]|(?:0\d+|[\d.]{12,}|\d+[eE]\d+)$").match
_TEXT_FIELDS = ("text", "error", "output", "reason", "display_name")


def lines(view: View) -> Iterator[Line]:
    threads: dict[str, str | None] = {}
    names = view.names
    for event, verdict, action in with_actions(view):
        row = _EMPTY_ROW.copy()
        for column, value in zip(_OF_AN_EVENT, _event_values(event, action, threads), strict=True):
            if value is not None:
                row[column] = _cell(value)
        if event.altered or (verdict and verdict.altered):
            row["altered"] = _cell(True)
        if type(author := vars(event).get("user_id")) is str:
            row["author_name"] = _cell(names.get(author))
        yield event, "".join(_candidate_rows(row, verdict, names)) if verdict else _csv_line(row.values())


def _candidate_rows(row: dict[str, str], verdict: Attribution, names: Mapping[str, str]) -> Iterator[str]:
    row |= _verdict_cells(verdict)
    for number, (user, message) in enumerate(verdict.candidates or [Candidate("", "")]):
        if number == 1 and len(verdict.candidates) > MAX_FULL_ROWS:
            row |= _LONG | {"statement": "see this event's first row"}
        row.update(candidate_user_id=_cell(user), candidate_message_id=_cell(message))
        row["candidate_name"] = _cell(names.get(user))
        yield _csv_line(row.values())


def _event_values(event: ev.Event, action: Action | None, threads: dict[str, str | None]) -> tuple[object, ...]:
    field = vars(event).get
    if isinstance(event, ev.TurnStart):
        threads[event.turn_id] = event.thread
    turn = field("turn_id")
    words = [text for name in _TEXT_FIELDS if (text := field(name)) is not None]
    if isinstance(event, ev.Correction):
        words.insert(0, {event.field: event.value})
    elif isinstance(event, ev.Gap):
        words.insert(0, f"{event.lost} lost")
    return (
        *(event.sid, event.id, event.ts, event.type, threads.get(turn) if type(turn) is str else field("thread"), turn),
        field("action_id") or field("target_id"),
        field("user_id"),
        field("name"),
        (action and action.status) or field("status") or field("decision"),
        "\n".join(map(_text, words)),
        field("args"),
        action.args if action and action.args is not action.event.args else None,
        ev.was_corrected(event) or None,
    )


def _verdict_cells(verdict: Attribution) -> dict[str, str]:
    how = verdict.relation, verdict.method, verdict.confidence, verdict.basis, verdict.uncertain
    recurring = verdict.statement(), *how, len(verdict.people), verdict.missing, " ".join(verdict.markers)
    return _recurring_cells(recurring) | {
        "reviews": _cell("; ".join(review_phrases(verdict.reviews, verdict.markers))) if verdict.reviews else "",
        "lead": _cell(lead.user_id) if (lead := verdict.lead) else "",
        "evidence": _cell(verdict.evidence),
        "sources": _cell("\n".join([source.describe() for source in verdict.sources])),
    }


@lru_cache(maxsize=256)
def _recurring_cells(values: tuple[object, ...]) -> dict[str, str]:
    return dict(zip((*_VERDICT, "markers"), map(_cell, values), strict=True))


def _text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value, readable=True)


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = _text(value)
    if not text.isprintable():
        text = "\n".join(map(safe, text.replace("\r\n", "\n").split("\n")))
    if _NOT_KEPT_AS_TYPED(text):
        text = f"'{text}"
    if len(text) > MAX_CELL_CHARS // 2 and len(units := text.encode("utf-16-le")) > 2 * MAX_CELL_CHARS:
        kept = units[: 2 * (MAX_CELL_CHARS - 100)].decode("utf-16-le", errors="ignore")
        text = f"{kept}... (+{len(text) - len(kept):,} chars: see the JSONL export)"
    return text
