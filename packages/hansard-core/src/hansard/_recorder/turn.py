"""`Turn` and `Action` record the agent's work."""

import contextlib
import os
import threading
from collections.abc import Mapping
from time import perf_counter
from types import TracebackType
from typing import Any, Self

from hansard._model.errors import HansardError
from hansard._model.events import AgentAction, TurnStart
from hansard._model.ids import RECORDER, new_id
from hansard._recorder import arguments
from hansard._recorder.arguments import Hint
from hansard._recorder.event_writer import EventWriter
from hansard._recorder.refs import CauseRef, OutputRef, Ref
from hansard._store.segment import Fields


class Action(CauseRef):
    """An action is something the agent did. As a context manager it times the block and records how it ended."""

    EVENT = AgentAction

    def __init__(self, event_writer: EventWriter, id: str, turn_id: str) -> None:
        self.sid, self.id, self.turn_id = event_writer.sid, id, turn_id
        self._event_writer = event_writer
        self._began: float | None = None
        self._status: str | None = None

    def result(
        self,
        *,
        status: str = "ok",
        output: object = None,
        error: object = None,
        duration_ms: float | None = None,
        args: Mapping[str, Any] | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> Ref:
        """Record how the action went. The last result stands. `args` is what ran, if that was not what was asked."""
        stored_status = self._event_writer.word(arguments.word("status", status))
        ids: Fields = {"action_id": self.id, "turn_id": self.turn_id, "status": stored_status}
        data: Fields = {}
        if output is not None:
            data["output"] = output
        if error is not None:
            data["error"] = error
        if duration_ms is not None:
            ids["duration_ms"] = arguments.duration(duration_ms)
        elif self._began is not None:
            ids["duration_ms"] = round((perf_counter() - self._began) * 1000)
        if args is not None:
            data["args"] = arguments.mapping("args", args)
        if meta is not None:
            data["meta"] = arguments.mapping("meta", meta)
        id = new_id("r")
        self._status = status
        self._event_writer.write(id, "agent.action_result", ids, data)
        return Ref(self.sid, id)

    def __enter__(self) -> Self:
        self._began, self._status = perf_counter(), None
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            if self._status is None:
                self.result()
        elif self._status in (None, "ok"):
            with contextlib.suppress(HansardError):  # the block's own exception matters more
                self.result(status=status_of(error), error=error)


class Turn(Ref):
    """A turn is one period of the agent's work. As a context manager it ends with the block."""

    EVENT = TurnStart

    def __init__(self, event_writer: EventWriter, id: str) -> None:
        self.sid, self.id = event_writer.sid, id
        self._event_writer = event_writer
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._end: Ref | None = None
        self._status = ""

    def action(
        self,
        *,
        kind: str = "tool",
        name: str,
        args: Mapping[str, Any] | None = None,
        caused_by: Hint = None,
        context: Hint = None,
        basis: str | None = None,
        external_id: str | int | None = None,
        meta: Mapping[str, Any] | None = None,
        _ids: Fields | None = None,
    ) -> Action:
        """Record an action before it runs. `context` replaces the turn's; `basis` says how `caused_by` was found."""
        word = self._event_writer.word
        kind, name = word(arguments.word("kind", kind)), word(arguments.word("name", name))
        data: Fields = {"args": {} if args is None else arguments.mapping("args", args)}
        if meta is not None:
            data["meta"] = arguments.mapping("meta", meta)
        id = new_id("a")
        ids = self._cause_ids(caused_by, context, basis)
        ids["kind"], ids["name"] = kind, name
        if external_id is not None:
            ids |= self._event_writer.host_ids(external_id=external_id)
        self._event_writer.write(id, "agent.action", ids | _ids if _ids else ids, data)
        return Action(self._event_writer, id, self.id)

    def output(self, *, text: str, caused_by: Hint = None, context: Hint = None, basis: str | None = None) -> OutputRef:
        """Record something the agent said."""
        id = new_id("o")
        ids = self._cause_ids(caused_by, context, basis)
        self._event_writer.write(id, "agent.output", ids, {"text": arguments.text("text", text)})
        return OutputRef(self.sid, id)

    def end(self, status: str = "ok", *, meta: Mapping[str, Any] | None = None, _ids: Fields | None = None) -> Ref:
        """End the turn. Ending it again with another status appends a correction."""
        stored_status = self._event_writer.word(arguments.word("status", status))
        data: Fields = {} if meta is None else {"meta": arguments.mapping("meta", meta)}
        with self._lock:
            if self._end is None:
                id = new_id("e")
                self._event_writer.write(
                    id, "turn.end", {"turn_id": self.id, "status": stored_status, **(_ids or {})}, data
                )
                self._end = Ref(self.sid, id)
            elif status != self._status:
                ids: Fields = {"target_id": self._end.id, "field": "status", "user_id": RECORDER}
                ids["value"] = stored_status
                reason = "the turn's outcome changed after it had ended"
                self._event_writer.write(new_id("c"), "correction", ids, {"reason": reason})
            self._status = status
            return self._end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if os.getpid() != self._pid:  # a forked child that unwinds has not finished its parent's turn
            return
        if error is not None:
            with contextlib.suppress(HansardError):  # the block's own exception matters more
                self.end(status_of(error))
        elif self._end is None:
            self.end()

    def _cause_ids(self, caused_by: Hint, context: Hint, basis: str | None) -> Fields:
        ids: Fields = {"turn_id": self.id, "caused_by": self._event_writer.hint("caused_by", caused_by)}
        if context is not None:
            ids["context_message_ids"] = self._event_writer.hint("context", context)
        return ids if basis is None else ids | self._event_writer.host_ids(basis=basis)


def status_of(error: BaseException) -> str:
    """Return `cancelled` for an exception that stops work from outside, such as Ctrl-C, and otherwise `error`."""
    return "error" if isinstance(error, Exception) else "cancelled"
