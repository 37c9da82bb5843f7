"""Appends a correction to a session that is already on disk."""

import json
import time
from pathlib import Path
from typing import NamedTuple

from hansard._integrity.keys import key_objection, opened_with
from hansard._integrity.references import TARGETS
from hansard._model.errors import UsageError
from hansard._model.events import HINTS, Event, WriterStart, as_dict
from hansard._model.ids import is_session_id
from hansard._model.redaction import DEFAULT_REDACTOR, Redactor
from hansard._queries.lookup import locate
from hansard._recorder import arguments
from hansard._recorder.event_writer import EventWriter
from hansard._recorder.session import Session
from hansard._store.chain import find_key
from hansard._store.corrections import objection
from hansard._store.layout import PathLike, root_of, segments
from hansard._store.log import first_event, last_event


class Corrected(NamedTuple):
    """A correction that was written. `value` is as it was stored, after redaction."""

    id: str
    folder: Path
    target_id: str
    field: str
    previous: object
    value: object


def correct(
    path: PathLike,
    event_id: str,
    field: str,
    value: object,
    *,
    user_id: str | int,
    reason: str,
    key: str | bytes | None = None,
    redact: Redactor | None = DEFAULT_REDACTOR,
    parse: bool = False,
) -> Corrected:
    """Record, in a new segment, that a field of an event should have been `value`.

    `path` is a session or a root, and ids may be cut short as long as they stay unique. With `parse`, `value` is text
    as a person types it. A keyed session needs its `key`, or else `HANSARD_KEY`. A correction that could not apply,
    or that cites something absent, raises UsageError and writes nothing.
    """
    by = arguments.user(user_id)
    if not arguments.text("reason", reason).strip():
        raise UsageError("the reason is empty: say why the record was wrong")
    view, target = locate(path, event_id)
    if parse:
        value = _parse(target, field, arguments.text("value", value))
    if field == "user_id":
        value = arguments.user(value, "the new user_id")
    if refusal := objection(target, field, value):
        raise UsageError(f"cannot correct {target.id}: {refusal}")
    if field in TARGETS and field in type(target).FIELDS and value is not None:
        whole = [_whole_id(view.folder, field, str(id)) for id in (value if isinstance(value, list) else [value])]
        if target.id in whole:
            raise UsageError(f"cannot correct {target.id}: it cannot be its own cause")
        value = whole if field in HINTS else whole[0]
    with _reopen(view.folder, target.sid, find_key(key), redact) as session:
        written = session.correct(target_id=target.id, field=field, value=value, user_id=by, reason=reason)
        stored = vars(last_event(session.path))["value"]
    return Corrected(written.id, view.folder, target.id, field, as_dict(target).get(field), stored)


def _parse(target: Event, field: str, text: str) -> object:
    """Text for a field of text, and JSON for the rest. Hints may be a comma list, and an untyped field plain text."""
    declared = type(target).FIELDS.get(field, "Any")
    if declared.startswith("str"):
        return text
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError) as error:
        if not text.lstrip().startswith(("[", "{")):
            if declared == "Any":
                return text
            if field in HINTS and (ids := text.replace(",", " ").split()):
                return ids
        advice = "ids with commas between, [] for nothing, or null for no hint" if field in HINTS else "JSON"
        raise UsageError(f"the value of {field} must be {advice} ({error})") from None


def _whole_id(folder: Path, field: str, typed: str) -> str:
    sid, slash, prefix = typed.partition("/")
    sibling = root_of(folder) / sid
    abroad = bool(slash) and field in HINTS and is_session_id(sid) and sibling.is_dir()
    _, event = locate(sibling, prefix) if abroad else locate(folder, typed)
    if type(event) not in TARGETS[field]:
        raise UsageError(f"{field} cannot cite {event.id}, whose type is {event.type}")
    return f"{sid}/{event.id}" if abroad and not sibling.samefile(folder) else event.id


def _reopen(folder: Path, sid: str, key: bytes | None, redactor: Redactor | None) -> Session:
    """A new segment with the session's own kind of chain, whatever HANSARD_KEY says, so that it verifies as before."""
    paths = segments(folder)
    if refusal := key_objection(paths, key):
        raise UsageError(f"cannot correct the session in {folder}: {refusal}")
    starts = [event for event in map(first_event, paths) if isinstance(event, WriterStart)]
    event_writer = EventWriter(
        folder.absolute(),
        sid,
        agent=str(min(starts, key=lambda start: start.at).meta.get("agent", "")) if starts else "",
        app="hansard correct",
        meta={},
        redactor=redactor,
        serialize=None,
        key=key if any(opened_with(path, key) for path in paths) else None,
        fsync=True,
        clock=time.monotonic,
    )
    return Session(event_writer)
