"""Appends a correction to a session that is already on disk."""

import json
from pathlib import Path
from typing import NamedTuple

from hansard._integrity.keys import why_broken
from hansard._integrity.references import TARGETS
from hansard._model.errors import CorruptLogError, UsageError
from hansard._model.events import HINTS, Event, as_dict
from hansard._model.ids import split_reference
from hansard._model.redaction import DEFAULT_REDACTOR, Redactor
from hansard._queries.amending import new_segment, own_log, reason_given
from hansard._queries.lookup import find_event, locate
from hansard._queries.view import View
from hansard._recorder import arguments
from hansard._store.chain import Key
from hansard._store.corrections import why_invalid
from hansard._store.layout import PathLike, claimed
from hansard._store.log import last_event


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
    key: Key = None,
    redact: Redactor | None = DEFAULT_REDACTOR,
    parse: bool = False,
    force: bool = False,
) -> Corrected:
    """Record, in a new segment, that a field of an event should have been `value`.

    `path` is a session or a root, and ids may be cut short as long as they stay unique. With `parse`, `value` is text
    as a person types it. A keyed session needs its `key`, or else `HANSARD_KEY`. A correction that could not apply,
    or that cites something absent, raises UsageError and writes nothing. So does a session that is damaged or
    fails the chain, with CorruptLogError, unless `force` is given.
    """
    by, reason = arguments.user(user_id), reason_given(reason)
    view, target = locate(path, event_id, key=key)
    if parse:
        value = _parse(target, field, arguments.text("value", value))
    if field == "user_id":
        value = arguments.user(value, "the new user_id")
    if refusal := why_invalid(target, field, value):
        raise UsageError(f"cannot correct {target.id}: {refusal}")
    if field in TARGETS and field in type(target).FIELDS and value is not None:
        whole = [_whole_id(view, field, str(id)) for id in (value if isinstance(value, list) else [value])]
        if target.id in whole:
            raise UsageError(f"cannot correct {target.id}: it cannot be its own cause")
        value = whole if field in HINTS else whole[0]
    log = own_log(view._log, "correct")
    if not force and (broken := why_broken(log, "correct it as it is")):
        raise CorruptLogError(f"the session {broken}")
    folder = next((file.parent for file in log.files if claimed(file, "w") == target.w), view.folder)
    with new_segment(log, folder, "hansard correct", redact) as session:
        written = session.correct(target_id=target.id, field=field, value=value, user_id=by, reason=reason)
        stored = vars(last_event(session.path))["value"]
    return Corrected(written.id, folder, target.id, field, as_dict(target).get(field), stored)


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


def _whole_id(view: View, field: str, typed: str) -> str:
    sid, prefix = split_reference(typed)
    home = view if sid == view.sid else view.sibling(sid) if sid and field in HINTS else None
    event = find_event((home or view)._log.session, prefix if home else typed)
    if type(event) not in TARGETS[field]:
        raise UsageError(f"{field} cannot cite {event.id}, whose type is {event.type}")
    return event.id if home in (None, view) else f"{sid}/{event.id}"
