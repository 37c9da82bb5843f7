"""`hansard.session`: the recorder, with the plugins' serializers wired in."""

from collections.abc import Callable, Mapping
from typing import Any

from hansard._model.redaction import Redactor
from hansard._plugins import serialize
from hansard._recorder.opening import locate, open_session
from hansard._recorder.session import Session
from hansard._store.layout import PathLike


def session(
    path: PathLike = "./sessions",
    *,
    agent: str,
    session_id: str | int | None = None,
    app: str | None = None,
    meta: Mapping[str, Any] | None = None,
    redact: Redactor | bool | None = True,
    key: str | bytes | None = None,
    fsync: bool = False,
    clock: Callable[[], float] | None = None,
) -> Session:
    """Open the session `<path>/<session_id>/` for recording, in a segment of its own.

    Any number of processes may open one session id, at once or in turn. `redact` takes a `Redactor` with more
    patterns, or False to store secrets as they come. `key`, or else `HANSARD_KEY`, makes the hash chain an HMAC.
    With `fsync`, each call waits for the disk. `clock` supplies the `mono` field.
    """
    folder, sid = locate(path, session_id)
    return open_session(
        folder,
        sid,
        agent=agent,
        app=app,
        meta=meta,
        redact=redact,
        serialize=serialize,
        key=key,
        fsync=fsync,
        clock=clock,
    )
