"""Turns, and the actions in them."""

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
from hansard._recorder.refs import CauseRef, OutputRef, Ref
from hansard._recorder.scribe import Scribe


class Action(CauseRef):
    """Something the agent did. As a context manager it times the block and records how it ended."""

    __slots__ = ("_began", "_scribe", "_status", "turn_id")
    EVENT = AgentAction

    def __init__(self, scribe: Scribe, id: str, turn_id: str) -> None:
        self.sid, self.id, self.turn_id = scribe.sid, id, turn_id
        self._scribe = scribe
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
        fields: dict[str, object] = {"status": arguments.word("status", status)}
        if output is not None:
            fields["output"] = output
        if error is not None:
            fields["error"] = error
        if duration_ms is not None:
            fields["duration_ms"] = arguments.duration(duration_ms)
        elif self._began is not None:
            fields["duration_ms"] = round((perf_counter() - self._began) * 1000)
        if args is not None:
            fields["args"] = arguments.mapping("args", args)
        if meta is not None:
            fields["meta"] = arguments.mapping("meta", meta)
        id = new_id("r")
        self._status = status
        self._scribe.write(id, "agent.action_result", f',"action_id":"{self.id}","turn_id":"{self.turn_id}"', fields)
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
    """One spell of the agent's work. As a context manager it ends with the block."""

    __slots__ = ("_end", "_lock", "_pid", "_scribe", "_status")
    EVENT = TurnStart

    def __init__(self, scribe: Scribe, id: str) -> None:
        self.sid, self.id = scribe.sid, id
        self._scribe = scribe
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
    ) -> Action:
        """Record an action before it runs. `context` replaces the turn's; `basis` says how `caused_by` was found."""
        fields: dict[str, object] = {
            "kind": arguments.word("kind", kind),
            "name": arguments.word("name", name),
            "args": {} if args is None else arguments.mapping("args", args),
        }
        id = new_id("a")
        exact = self._links(caused_by, context, basis)
        if external_id is not None:
            exact += self._scribe.named("external_id", external_id)
        self._scribe.write(id, "agent.action", exact, fields)
        return Action(self._scribe, id, self.id)

    def output(self, *, text: str, caused_by: Hint = None, context: Hint = None, basis: str | None = None) -> OutputRef:
        """Record something the agent said."""
        id = new_id("o")
        exact = self._links(caused_by, context, basis)
        self._scribe.write(id, "agent.output", exact, {"text": arguments.text("text", text)})
        return OutputRef(self.sid, id)

    def end(self, status: str = "ok") -> Ref:
        """End the turn. Ending it again with another status appends a correction."""
        arguments.word("status", status)
        with self._lock:
            if self._end is None:
                id = new_id("e")
                self._scribe.write(id, "turn.end", f',"turn_id":"{self.id}"', {"status": status})
                self._end = Ref(self.sid, id)
            elif status != self._status:
                exact = f',"target_id":"{self._end.id}","field":"status","user_id":"{RECORDER}"'
                reason = "the turn's outcome changed after it had ended"
                self._scribe.write(new_id("c"), "correction", exact, {"value": status, "reason": reason})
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

    def _links(self, caused_by: Hint, context: Hint, basis: str | None) -> str:
        exact = f',"turn_id":"{self.id}","caused_by":{self._scribe.hint("caused_by", caused_by)}'
        if context is not None:
            exact += f',"context_message_ids":{self._scribe.hint("context", context)}'
        return exact if basis is None else exact + self._scribe.named("basis", basis)


def status_of(error: BaseException) -> str:
    """`cancelled` for an exception that stops work from outside, such as a cancellation or Ctrl-C; else `error`."""
    return "error" if isinstance(error, Exception) else "cancelled"
