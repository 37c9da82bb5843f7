"""One row for each event and candidate, made to be opened in a spreadsheet."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from hansard._attribution.verdict import Attribution, Candidate
from hansard._model import events as ev
from hansard._queries.view import ActionRecord, View
from hansard._views.export.text import batched, with_actions, write_text
from hansard._views.spelling import to_json
from hansard._views.terminal import safe

MAX_CELL_CHARS = 32_767  # Excel's limit, in UTF-16 units

_EVENT = ("sid", "event_id", "ts", "type", "thread", "turn_id", "about", "author", "name", "status", "text")
_DATA = ("args", "args_ran", "corrected")
_VERDICT = ("statement", "relation", "method", "confidence", "basis", "uncertain", "people", "missing")
_NOTES = ("markers", "reviews", "lead", "evidence")
COLUMNS = (*_EVENT, *_DATA, *_VERDICT, *_NOTES, "candidate_user_id", "candidate_message_id", "altered")

# A formula, or a number that a spreadsheet would round or strip of its zeros, such as a Discord id.
_NOT_KEPT_AS_TYPED = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]|(?:0\d+|[\d.]{12,}|\d+[eE]\d+)$").match
_TEXT_FIELDS = ("text", "error", "output", "reason", "display_name")


def pieces(view: View) -> Iterator[str]:
    threads: dict[str, str | None] = {}
    return map(_spelled, batched(row for entry in with_actions(view) for row in _rows(*entry, threads)))


def write(pieces: Iterable[str], output: Path | None) -> None:
    # Excel reads UTF-8 only after a byte order mark.
    mark = "" if output is None and sys.stdout.isatty() else "\ufeff"
    write_text(chain([mark + _spelled([list(COLUMNS)])], pieces), output)


def _rows(
    event: ev.Event, verdict: Attribution | None, action: ActionRecord | None, threads: dict[str, str | None]
) -> list[list[str]]:
    cells = [*map(_cell, _event_values(event, action, threads))]
    altered = _cell(event.altered or (verdict is not None and verdict.altered) or None)
    if verdict is None:
        return [[*cells, *[""] * (len(COLUMNS) - len(cells) - 1), altered]]
    cells += map(_cell, _verdict_values(verdict))
    return [
        [*cells, _cell(user), _cell(message), altered] for user, message in verdict.candidates or [Candidate("", "")]
    ]


def _event_values(event: ev.Event, action: ActionRecord | None, threads: dict[str, str | None]) -> tuple[object, ...]:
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


def _verdict_values(verdict: Attribution) -> tuple[object, ...]:
    lead = verdict.lead
    return (
        *(verdict.statement(), verdict.relation, verdict.method, verdict.confidence, verdict.basis, verdict.uncertain),
        *(len(verdict.people), verdict.missing, " ".join(verdict.markers)),
        "; ".join(f"{review.decision} by {review.user_id}" for review in verdict.reviews),
        lead and lead.user_id,
        verdict.evidence,
    )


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


def _spelled(rows: list[list[str]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_ALL).writerows(rows)  # or a locale that splits at ";" would cut text up
    return buffer.getvalue()
