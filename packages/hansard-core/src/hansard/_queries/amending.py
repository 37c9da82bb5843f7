"""What the commands that add to a stored session share: its own keys, a new segment, and a reason."""

import time
from pathlib import Path

from hansard._integrity.keys import own_keys
from hansard._model.errors import UsageError
from hansard._model.events import WriterStart
from hansard._model.redaction import DEFAULT_REDACTOR, Redactor
from hansard._recorder import arguments
from hansard._recorder.event_writer import EventWriter
from hansard._recorder.session import Session
from hansard._store.log import Log, first_event


def reason_given(reason: object) -> str:
    if not (given := arguments.text("reason", reason)).strip():
        raise UsageError("the reason is empty: say why, since it goes on record")
    return given


def own_log(log: Log, verb: str) -> Log:
    """The same log with only the keys that it was written with. Raises UsageError if none of them was given."""
    try:
        return Log(log.session, own_keys(log.files, log.keys))
    except UsageError as error:
        raise UsageError(f"cannot {verb} the session in {log.session.folder}: {error}") from None


def new_segment(log: Log, folder: Path, app: str, redactor: Redactor | None = DEFAULT_REDACTOR) -> Session:
    """A new segment of a log from `own_log`. It has the session's kind of chain, so that it verifies as before.

    A record goes in the `folder` of what it concerns, since each of a session's folders may be read or pruned alone.
    """
    starts = [event for event in map(first_event, log.files) if isinstance(event, WriterStart)]
    event_writer = EventWriter(
        folder.absolute(),
        log.session.sid,
        agent=str(min(starts, key=lambda start: start.at).meta.get("agent", "")) if starts else "",
        app=app,
        meta={},
        redactor=redactor,
        serialize=None,
        keys=log.keys or (),
        fsync=True,
        clock=time.monotonic,
    )
    return Session(event_writer)
