"""`session` and `per_thread` check the settings, and open recorders with the plugins' serializers wired in."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from math import isfinite
from pathlib import Path
from typing import Any

from hansard._model.errors import UsageError, WriterError
from hansard._model.ids import check_session_id, new_session_id
from hansard._model.redaction import DEFAULT_REDACTOR, Redactor
from hansard._plugins import serialize
from hansard._recorder import arguments
from hansard._recorder.event_writer import EventWriter
from hansard._recorder.per_thread import ThreadSessions, thread_session_id
from hansard._recorder.session import Session
from hansard._store.chain import Key, find_keys
from hansard._store.layout import PathLike
from hansard._store.mirror import Mirror, Stream
from hansard._store.segment import FOLDER_MODE


def session(
    path: PathLike = "./sessions",
    *,
    agent: str,
    session_id: str | int | None = None,
    app: str | None = None,
    meta: Mapping[str, Any] | None = None,
    redact: Redactor | bool | None = True,
    key: Key = None,
    fsync: bool = False,
    clock: Callable[[], float] | None = None,
    mirror: Stream | None = None,
) -> Session:
    """Open the session `<path>/<session_id>/` for recording, in a segment of its own.

    Any number of processes may open one session id, at once or in turn. `redact` takes a `Redactor` with more
    patterns, or False to store secrets as they come. `key`, or else `HANSARD_KEY_FILE` or `HANSARD_KEY`, makes the
    hash chain an HMAC. Of a list of keys, the first is written with, and guards also accept the rest. With `fsync`,
    each call waits for the disk. `clock` supplies the `mono` field. Each stored line also goes to the text or binary
    stream `mirror`.
    """
    folder, sid = _locate(path, session_id)
    return Session(_writer_factory(agent, app, meta, redact, key, fsync, clock, mirror)(folder, sid))


def per_thread(
    path: PathLike = "./sessions",
    *,
    agent: str,
    session_id: str | int | None = None,
    app: str | None = None,
    meta: Mapping[str, Any] | None = None,
    redact: Redactor | bool | None = True,
    key: Key = None,
    fsync: bool = False,
    clock: Callable[[], float] | None = None,
    mirror: Stream | None = None,
    max_open: int = 64,
    idle_s: float = 300.0,
) -> ThreadSessions:
    """Keep a session for each thread under `path`. Every adapter takes the result in place of a session.

    The options are `session`'s, except that `session_id` is how each id begins. At most `max_open` files are open at
    once, and one that has had no event for `idle_s` seconds is closed.
    """
    if type(max_open) is not int or max_open < 1:
        raise UsageError("max_open must be a whole number of files, 1 or more")
    if not (isinstance(idle_s, int | float) and 0 < idle_s <= threading.TIMEOUT_MAX):
        raise UsageError("idle_s must be a number of seconds, more than 0")
    prefix = "thread" if session_id is None else arguments.identifier("session_id", session_id)
    root = _locate(path, thread_session_id(prefix, ""))[0].parent
    make_writer = _writer_factory(agent, app, meta, redact, key, fsync, clock, mirror)
    try:
        root.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
    except OSError as error:
        raise WriterError(f"cannot keep logs in {root}: {error.strerror or error}") from error
    return ThreadSessions(lambda sid: make_writer(root / sid, sid, lazy=True), prefix, max_open, idle_s)


def _writer_factory(
    agent: str,
    app: str | None,
    meta: Mapping[str, Any] | None,
    redact: Redactor | bool | None,
    key: Key,
    fsync: bool,
    clock: Callable[[], float] | None,
    mirror: Stream | None,
) -> partial[EventWriter]:
    """Check the options, and return what makes an event writer from a folder and a session id."""
    if not isinstance(redact, Redactor | bool | None):
        raise TypeError(f"redact must be a hansard.Redactor, not {type(redact).__name__}: pass False to keep secrets")
    if not isinstance(fsync, bool):
        raise TypeError(f"fsync must be True or False, not {type(fsync).__name__}")
    if clock is not None and not (callable(clock) and isinstance(now := clock(), int | float) and isfinite(now)):
        raise TypeError("clock must be a function that returns a number of seconds")
    return partial(
        EventWriter,
        agent=arguments.word("agent", agent),
        app=None if app is None else arguments.text("app", app),
        meta={} if meta is None else dict(arguments.mapping("meta", meta)),
        redactor=DEFAULT_REDACTOR if redact is True else redact or None,
        serialize=serialize,
        keys=find_keys(key) or (),
        fsync=fsync,
        clock=clock or time.monotonic,
        mirror=None if mirror is None else Mirror(mirror),
    )


def _locate(path: PathLike, session_id: str | int | None) -> tuple[Path, str]:
    """Return the folder and id of a session under the root `path`."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a Path, not {type(path).__name__}: name the folder for the sessions")
    if path == "":
        raise UsageError("path is empty: name the folder for the sessions")
    sid = new_session_id() if session_id is None else check_session_id(arguments.identifier("session_id", session_id))
    folder = Path(path).expanduser().absolute() / sid
    if folder.is_symlink():
        raise UsageError(f"session_id {sid!r} names a symbolic link in {path}: remove it, or choose another id")
    return folder, sid
