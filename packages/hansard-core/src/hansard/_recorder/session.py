"""A session that is open for recording."""

import contextlib
from collections.abc import Mapping
from datetime import datetime
from json.encoder import encode_basestring_ascii as quote
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self, get_args

from hansard._model.errors import UsageError, WriterError
from hansard._model.events import HINTS
from hansard._model.ids import new_id
from hansard._recorder import arguments
from hansard._recorder.arguments import Hint
from hansard._recorder.refs import CorrectionRef, MessageRef, Ref
from hansard._recorder.scribe import Scribe
from hansard._recorder.turn import Action, Turn

Decision = Literal["approved", "denied", "responded", "edited"]


class Session:
    """Made by `hansard.session`. Safe to share between threads and tasks, and across a fork.

    When a recording call returns, its line has reached the operating system. If it could not, the call raises
    `WriterError`. A wrong argument raises `TypeError` or `ValueError`, and writes nothing.
    """

    def __init__(self, scribe: Scribe) -> None:
        self.sid = scribe.sid
        self.dir = scribe.folder
        self.redactor = scribe.redactor
        self._scribe = scribe

    @property
    def writer_id(self) -> str:
        return self._scribe.writer.latest.id

    @property
    def path(self) -> Path:
        """The segment that this session last wrote to."""
        return self._scribe.writer.latest.path

    def message(
        self,
        *,
        user_id: str | int,
        text: str,
        thread: str | int | None = None,
        external_id: str | int | None = None,
        client_ts: str | float | datetime | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> MessageRef:
        """Record something a person said."""
        user = arguments.user(user_id)
        fields: dict[str, object] = {"text": arguments.text("text", text)}
        if client_ts is not None:
            fields["client_ts"] = client_ts
        if meta is not None:
            fields["meta"] = arguments.mapping("meta", meta)
        id = new_id("m")
        named = self._scribe.named("thread", thread) + self._scribe.named("external_id", external_id)
        self._scribe.write(id, "message", f',"user_id":{quote(user)}{named}', fields)
        return MessageRef(self.sid, id, user)

    def turn(self, context: Hint = None, *, thread: str | int | None = None) -> Turn:
        """Start a turn. `context` is the messages that the agent is acting on."""
        id = new_id("t")
        hint, named = self._scribe.hint("context", context), self._scribe.named("thread", thread)
        self._scribe.write(id, "turn.start", f',"turn_id":"{id}","context_message_ids":{hint}{named}')
        return Turn(self._scribe, id)

    def review(
        self, action: Action | str, *, user_id: str | int, decision: Decision, args: Mapping[str, Any] | None = None
    ) -> Ref:
        """Record a person's decision on an action. `args` is what they changed its arguments to."""
        if isinstance(action, Ref) and not isinstance(action, Action):
            raise TypeError("action must be what turn.action() returned, or its .id")
        fields: dict[str, object] = {"decision": arguments.choice("decision", decision, get_args(Decision))}
        if (decision == "edited") != (args is not None):
            raise UsageError("args and decision='edited' go together: pass both, or neither")
        if args is not None:
            fields["args"] = arguments.mapping("args", args)
        target = self._scribe.cite(arguments.target("action", action, self.sid))
        return self._record("e", "review", f',"action_id":{target}{_by(user_id)}', fields)

    def correct(
        self, *, target_id: Ref | str, field: str, value: object, user_id: str | int, reason: str = ""
    ) -> CorrectionRef:
        """Record that a field of an earlier event should have been `value`. The event itself stays as it is."""
        target = arguments.target("target_id", target_id, self.sid)
        field = arguments.field_of(target, field)
        exact = f',"target_id":{self._scribe.cite(target)}{_by(user_id)}'
        fields: dict[str, object] = {"field": field, "reason": arguments.text("reason", reason)}
        if field == "user_id":
            exact += f',"value":{quote(arguments.user(value, "value"))}'
        elif field in HINTS:
            exact += f',"value":{self._scribe.hint("value", value)}'
        elif field in ("thread", "external_id"):
            exact += self._scribe.named("value", value) or ',"value":null'
        elif field in ("text", "name", "kind", "status", "decision"):
            fields["value"] = arguments.text("value", value)
        else:
            fields["value"] = value.id if isinstance(value, Ref) else value
        return CorrectionRef(self._record("c", "correction", exact, fields).id)

    def join(self, user_id: str | int, display_name: str | None = None) -> Ref:
        name = None if display_name is None else arguments.text("display_name", display_name)
        return self._record("e", "participant.join", _by(user_id), {"display_name": name})

    def leave(self, user_id: str | int) -> Ref:
        return self._record("e", "participant.leave", _by(user_id), None)

    def note(self, text: str) -> Ref:
        """Record a remark that is nobody's instruction."""
        return self._record("e", "note", "", {"text": arguments.text("text", text)})

    def close(self, reason: str = "complete") -> None:
        """End this writer's segment. Closing again does nothing."""
        self._scribe.writer.close(arguments.word("reason", reason))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self.close()
        else:
            with contextlib.suppress(WriterError):  # the block's own exception matters more
                self.close("error")

    def _record(self, prefix: str, type: str, exact: str, fields: dict[str, object] | None) -> Ref:
        id = new_id(prefix)
        self._scribe.write(id, type, exact, fields)
        return Ref(self.sid, id)


def _by(user_id: object) -> str:
    return f',"user_id":{quote(arguments.user(user_id))}'
