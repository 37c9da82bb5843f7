"""The one write path: a payload is made JSON-safe, redacted, chained and appended."""

import os
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from hashlib import sha256
from json.encoder import encode_basestring_ascii as quote
from pathlib import Path

from hansard._model import payload
from hansard._model.objects import Serialize
from hansard._model.redaction import Redactor
from hansard._model.version import __version__
from hansard._recorder import arguments
from hansard._recorder.refs import Ref
from hansard._store.writer import Writer

_REMEMBERED_LABELS = 64
_ONLY_OK: dict[str, object] = {"status": "ok"}
"""All that most turns end with, so it is encoded and redacted once."""


class Scribe:
    """Writes one session's events. Ids go in exactly as they are, and everything else is redacted."""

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
        key: bytes | None,
        fsync: bool,
        clock: Callable[[], float],
    ) -> None:
        def describe() -> dict[str, object]:
            process = {"hansard_version": __version__, "host": os.uname().nodename, "pid": os.getpid()}
            return {"agent": agent, "app": app, **process, **meta}

        def encode(fields: dict[str, object]) -> bytes:
            return b"," + payload.encode(fields, redactor, serialize)[1:-1]

        self.folder, self.sid, self.encode = folder, sid, encode
        self.redactor = redactor
        self.label = lru_cache(_REMEMBERED_LABELS)(partial(_label, redactor))
        """A name without its secrets, still distinct from every other name. Threads and bases recur all the time."""
        self._only_ok = encode(_ONLY_OK)
        self.writer = Writer(folder, sid, meta=describe, encode=encode, key=key, fsync=fsync, clock=clock)

    def write(self, id: str, type: str, exact: str, fields: dict[str, object] | None = None) -> None:
        """`exact` is JSON members that hold only ids, each with a comma before it. `fields` is the caller's data."""
        data = b"" if not fields else self._only_ok if fields == _ONLY_OK else self.encode(fields)
        self.writer.append(id, type, exact.encode() + data)

    def hint(self, name: str, value: object) -> str:
        """A hint as JSON."""
        if value is None:
            return "null"
        return f"[{','.join(map(self.cite, arguments.causes(name, value)))}]"

    def cite(self, event: Ref | str) -> str:
        """A reference as JSON. An id that the caller typed could be anything, so it is redacted."""
        if isinstance(event, str):
            return quote(self.label(event))
        return quote(event.id if event.sid == self.sid else f"{event.sid}/{event.id}")

    def named(self, name: str, value: object) -> str:
        """An optional id of the host's, as a JSON member with a comma before it."""
        return "" if value is None else f',"{name}":{quote(self.label(arguments.identifier(name, value)))}'


def _label(redactor: Redactor | None, text: str) -> str:
    clean = redactor.redact_text(text)[0] if redactor else text
    return text if clean == text else f"{clean}#{sha256(ascii(text).encode()).hexdigest()[:8]}"
