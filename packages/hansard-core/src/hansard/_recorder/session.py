"""`Session` records what people say and decide, and starts turns."""

import contextlib
import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self, get_args

from hansard._model.errors import UsageError, WriterError
from hansard._model.events import CONTENT_FIELDS, HINTS
from hansard._model.ids import new_id
from hansard._recorder import arguments
from hansard._recorder.arguments import Hint
from hansard._recorder.event_writer import EventWriter
from hansard._recorder.refs import CorrectionRef, MessageRef, Ref
from hansard._recorder.turn import Action, Turn
from hansard._store.segment import Fields

Decision = Literal["approved", "denied", "responded", "edited"]


class Session:
    """A session is a log that `hansard.session` opened for recording. Threads, tasks and forks may share it.

    When a recording call returns, its line has reached the operating system. If it could not, the call raises
    `WriterError`. A wrong argument raises `TypeError` or `ValueError`, and writes nothing.
    """

    def __init__(self, event_writer: EventWriter) -> None:
        self.sid = event_writer.sid
        self.dir = event_writer.folder
        self.redactor = event_writer.redactor
        self._event_writer = event_writer

    @property
    def writer_id(self) -> str:
        return self._event_writer.writer.latest().id

    @property
    def path(self) -> Path:
        """The segment that this session last wrote to."""
        return self._event_writer.writer.latest().path

    def message(
        self,
        *,
        user_id: str | int,
        text: str,
        thread: str | int | None = None,
        external_id: str | int | None = None,
        client_ts: str | float | datetime | None = None,
        meta: Mapping[str, Any] | None = None,
        _ids: Fields | None = None,
    ) -> MessageRef:
        """Record something a person said."""
        user = arguments.user(user_id)
        data: Fields = {"text": arguments.text("text", text)}
        if client_ts is not None:
            data["client_ts"] = client_ts
        if meta is not None:
            data["meta"] = arguments.mapping("meta", meta)
        id = new_id("m")
        ids: Fields = {"user_id": user}
        if thread is not None or external_id is not None:
            ids |= self._event_writer.host_ids(thread=thread, external_id=external_id)
        if meta and meta.get("history") is True:  # the kit must know this even once `meta` is erased
            ids["history"] = True
        self._event_writer.write(id, "message", ids | _ids if _ids else ids, data)
        return MessageRef(self.sid, id, user)

    def turn(
        self,
        context: Hint = None,
        *,
        thread: str | int | None = None,
        history: bool | None = None,
        meta: Mapping[str, Any] | None = None,
        _ids: Fields | None = None,
    ) -> Turn:
        """Start a turn. `context` is the messages that the agent is acting on.

        `history` is False if the model sees nothing that was said earlier in the thread.
        """
        id = new_id("t")
        ids: Fields = {"turn_id": id, "context_message_ids": self._event_writer.hint("context", context)}
        if history is not None:
            if not isinstance(history, bool):
                raise TypeError(f"history must be True, False or None, not {type(history).__name__}")
            ids["history"] = history
        data: Fields | None = None if meta is None else {"meta": arguments.mapping("meta", meta)}
        if thread is not None:
            ids |= self._event_writer.host_ids(thread=thread)
        self._event_writer.write(id, "turn.start", ids | _ids if _ids else ids, data)
        return Turn(self._event_writer, id)

    def review(
        self, action: Action | str, *, user_id: str | int, decision: Decision, args: Mapping[str, Any] | None = None
    ) -> Ref:
        """Record a person's decision on an action. `args` is what they changed its arguments to."""
        if isinstance(action, Ref) and not isinstance(action, Action):
            raise TypeError("action must be what turn.action() returned, or its .id")
        arguments.choice("decision", decision, get_args(Decision))
        if (decision == "edited") != (args is not None):
            raise UsageError("args and decision='edited' go together: pass both, or neither")
        data: Fields = {} if args is None else {"args": arguments.mapping("args", args)}
        target = self._event_writer.cite(arguments.target("action", action, self.sid))
        ids: Fields = {"action_id": target, "user_id": arguments.user(user_id), "decision": decision}
        return self._record("e", "review", ids, data)

    def correct(
        self, *, target_id: Ref | str, field: str, value: object, user_id: str | int, reason: str = ""
    ) -> CorrectionRef:
        """Record that a field of an earlier event should have been `value`. The event itself stays as it is."""
        target = arguments.target("target_id", target_id, self.sid)
        field = arguments.field_of(target, field)
        ids: Fields = {"target_id": self._event_writer.cite(target), "user_id": arguments.user(user_id)}
        ids["field"] = field
        data: Fields = {"reason": arguments.text("reason", reason)}
        if field == "user_id":
            ids["value"] = self._event_writer.user(arguments.user(value, "value"))
        elif field in HINTS:
            ids["value"] = self._event_writer.hint("value", value)
        elif field in ("thread", "external_id"):
            ids["value"] = self._event_writer.host_ids(value=value).get("value")
        else:
            if field in ("text", "name", "kind", "status", "decision"):
                arguments.text("value", value)
            value = value.id if isinstance(value, Ref) else value
            if field in CONTENT_FIELDS or not isinstance(value, str | int | float | None):
                data["value"] = value
            else:
                ids["value"] = json.loads(self._event_writer.encode({"value": value}))["value"]
        return CorrectionRef(self._record("c", "correction", ids, data).id)

    def join(self, user_id: str | int, display_name: str | None = None) -> Ref:
        """Record that a person is present."""
        name = None if display_name is None else arguments.text("display_name", display_name)
        return self._record("e", "participant.join", {"user_id": arguments.user(user_id)}, {"display_name": name})

    def leave(self, user_id: str | int) -> Ref:
        """Record that a person has left."""
        return self._record("e", "participant.leave", {"user_id": arguments.user(user_id)}, None)

    def note(self, text: str) -> Ref:
        """Record a remark that is nobody's instruction."""
        return self._record("e", "note", {}, {"text": arguments.text("text", text)})

    def close(self, reason: str = "complete") -> None:
        """End this writer's segment. Closing again does nothing."""
        self._event_writer.writer.close(arguments.word("reason", reason))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self.close()
        else:
            with contextlib.suppress(WriterError):  # the block's own exception matters more
                self.close("error")

    def _record(self, prefix: str, type: str, ids: Fields, data: Fields | None) -> Ref:
        id = new_id(prefix)
        self._event_writer.write(id, type, ids, data)
        return Ref(self.sid, id)
