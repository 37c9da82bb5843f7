"""The one way into a log: the recorder hands every event to an `EventWriter`."""

import json
import os
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from hashlib import sha256
from pathlib import Path

from hansard._model import payload, platform
from hansard._model.objects import Serialize
from hansard._model.redaction import Redactor, for_session
from hansard._model.version import __version__
from hansard._recorder import arguments
from hansard._recorder.refs import Ref
from hansard._store.mirror import Mirror
from hansard._store.segment import Fields
from hansard._store.writer import Writer

_REMEMBERED_LABELS = 64


class EventWriter:
    """An event writer stores one session's events, with their data redacted and no known secret in their ids."""

    def __init__(
        self,
        folder: Path,
        sid: str,
        *,
        agent: str,
        app: str | None,
        meta: Mapping[str, object],
        redactor: Redactor | None,
        serialize: Serialize | None,
        keys: tuple[bytes, ...],
        fsync: bool,
        clock: Callable[[], float],
        mirror: Mirror | None = None,
        lazy: bool = False,
    ) -> None:
        own, key = for_session(redactor, keys), keys[0] if keys else None

        def describe() -> Fields:
            process = {"hansard_version": __version__, "host": platform.host_name(), "pid": os.getpid()}
            return {"agent": agent, "app": app, **process, **meta}

        def encode(data: Fields) -> bytes:
            return payload.encode(data, own, serialize)

        self.folder, self.sid, self.redactor = folder, sid, redactor
        self.keys = keys
        """The key that it writes with, and then any older ones, with which guards check earlier segments."""
        self.encode = encode
        """`encode(data)` returns the JSON object that the log would hold for `data`."""
        self.label = lru_cache(_REMEMBERED_LABELS)(partial(_label, own))
        """`label(name)` returns the name without its secrets, still distinct from every other name."""
        self.word = lru_cache(_REMEMBERED_LABELS)(lambda text: str(json.loads(encode({"word": text}))["word"]))
        """`word(text)` returns a tool's name or a status as the log may hold it, to go among an event's ids."""
        self.user = lru_cache(_REMEMBERED_LABELS)(partial(_label, for_session(redactor, keys, known_only=True)))
        """`user(id)` returns a user id without any known secret. No rule applies, since it must stay as it is."""
        self.writer = Writer(
            folder, sid, meta=describe, encode=encode, key=key, fsync=fsync, clock=clock, mirror=mirror, lazy=lazy
        )
        self.corrections = 0
        """How many corrections it has written, which tells the kit when its memory may be out of date."""

    def write(self, id: str, type: str, ids: Fields, data: Fields | None = None) -> None:
        """Append one event. `data` is made JSON-safe and redacted, and can be erased.

        `ids` is stored exactly, except that a user id loses any known secret.
        """
        if "user_id" in ids:
            ids = ids | {"user_id": self.user(ids["user_id"])}
        self.writer.append(id, type, ids, data)
        if type == "correction":
            self.corrections += 1

    def hint(self, name: str, value: object) -> list[str] | None:
        """Check the argument `name`, and return the ids that it cites, or None for no hint."""
        return None if value is None else [self.cite(cause) for cause in arguments.causes(name, value)]

    def cite(self, event: Ref | str) -> str:
        """Return an event's id as this session stores it. A typed id could be anything, so it is redacted."""
        if isinstance(event, str):
            return self.label(event)
        return event.id if event.sid == self.sid else f"{event.sid}/{event.id}"

    def host_ids(self, **given: object) -> Fields:
        """Check the host's optional ids, such as `thread`, and return the labels of those that are not None."""
        return {name: self.label(arguments.identifier(name, id)) for name, id in given.items() if id is not None}


def _label(redactor: Redactor | None, text: str) -> str:
    clean = redactor.redact_text(text)[0] if redactor else text
    return text if clean == text else f"{clean}#{sha256(ascii(text).encode()).hexdigest()[:8]}"
