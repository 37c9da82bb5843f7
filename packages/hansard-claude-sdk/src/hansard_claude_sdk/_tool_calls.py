"""Joins what the hooks and the stream each show of a tool call, in whichever order they come."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from hansard.kit import Call, Recent, Run
from hansard_claude_sdk._causes import Corrector, GetCauses
from hansard_claude_sdk._subagents import Task
from hansard_claude_sdk._turns import CliTurn

Args = Mapping[str, Any]


class Approval:
    """Writes the review of one allowed call, as soon as it is known whether the reviewer changed it."""

    __slots__ = ("_call", "_shown", "_undecided")

    def __init__(self, call: Call) -> None:
        self._call = call
        self._shown: list[Args] = []
        self._undecided: tuple[object, Args] | None = None

    def asked(self, args: Args) -> None:
        """A reviewer was shown `args`, for this call or for another of the same tool."""
        self._shown.append(args)
        self._decide()

    def allow(self, user_id: object, args: Args, updated: Args | None) -> None:
        """`args` is the callback's own, as it is now."""
        if updated is not None and updated != args:
            self._call.review(user_id, "edited", updated)
        else:
            self._undecided = user_id, deepcopy(args)
            self._decide()

    def close(self) -> None:
        """The call is over, so whatever its reviewer was shown has come by now."""
        if self._undecided:
            user_id, args = self._undecided
            if not self._shown:  # somebody changed them, and nothing says who
                self._call.review(user_id, "approved")
            self._call.review(user_id if self._shown else None, "edited", args)
        self._undecided, self._shown = None, []

    def _decide(self) -> None:
        if self._undecided is None:
            return
        user_id, args = self._undecided
        if args == self._call.args or args in self._shown:
            self._call.review(user_id, "approved")
        elif self._call.args in self._shown:
            self._call.review(user_id, "edited", args)
        else:
            return
        self._undecided = None


MAX_OPEN = 4000
MAX_FINISHED = 1000
_INTERRUPTED = ("The user doesn't want to", "[Request interrupted", "[Tool call ")
"""How the CLI begins the result of a call that it broke off or skipped."""


class ToolRequest(NamedTuple):
    """A call that the model asked for. `owner` is the turn, or the subagent."""

    name: str
    args: Mapping[str, Any]
    owner: CliTurn | Task
    run: Run
    get_causes: GetCauses


class ToolCall:
    """A recorded call. `outcome` is set once it is known how it ended, and `ran` if its arguments were changed."""

    __slots__ = ("approval", "call", "number", "outcome", "owner", "ran")

    def __init__(self, call: Call, owner: CliTurn | Task) -> None:
        self.call, self.owner, self.approval = call, owner, Approval(call)
        self.number = 0
        self.outcome: str | None = None
        self.ran: Mapping[str, Any] | None = None


class ToolCalls:
    def __init__(self, corrector: Corrector) -> None:
        self._corrector = corrector
        self._unhooked: Recent[str, tuple[str, ToolRequest]] = Recent(MAX_OPEN)
        self._open: Recent[str, ToolCall] = Recent(MAX_OPEN)
        self._finished: Recent[str, ToolCall] = Recent(MAX_FINISHED)

    def find(self, id: str) -> ToolCall | None:
        return self._open.get(id) or self._finished.get(id)

    def running(self) -> list[ToolCall]:
        return [entry for entry in self._open.values() if entry.outcome is None]

    def announce(self, id: str, request: ToolRequest) -> None:
        """The stream has shown a request. It is recorded from here only if no hook ever shows it."""
        self._unhooked.put(id, (id, request))

    def record(self, id: str, request: ToolRequest) -> ToolCall:
        self._unhooked.pop(id)
        call = self._corrector.call(request.run, request.name, request.args, id, request.get_causes)
        return self._open.put(id, ToolCall(call, request.owner))

    def finish(self, entry: ToolCall, status: str, **details: Any) -> None:
        call, entry.outcome = entry.call, status
        entry.approval.close()
        call.finish(status, args=entry.ran, **details)
        if call.ref:  # it may be kept for long as a cause, so let go of what is large or keeps other calls alive
            call.args, call.causes = {}, ()
        self._open.pop(call.key or "")
        self._finished.put(call.key or "", entry)

    def shown(self, id: str, content: object, *, failed: bool) -> None:
        """The stream has shown the result that the model was given."""
        interrupted = failed and isinstance(content, str) and content.startswith(_INTERRUPTED)
        if unhooked := self._unhooked.pop(id):
            entry: ToolCall | None = self.record(*unhooked)
            status = "not_run" if interrupted else "error" if failed else "ok"
        elif entry := self.find(id):
            status = entry.outcome or ("cancelled" if interrupted else "denied" if failed else "ok")
        if entry:
            self.finish(entry, status, **{"error" if failed else "output": content})

    def restate(self, id: str, status: str) -> None:
        """The turn's result has said how a call ended."""
        if (entry := self.find(id)) and entry.call.status != status:
            self.finish(entry, status)

    def close(self, owner: CliTurn | Task | None, *, refused: bool) -> None:
        """Finish the calls that `owner`, or anyone, left open. If the model went on, those were `refused`."""
        for entry in self._open.values():
            if owner in (None, entry.owner):
                inferred = entry.outcome is None
                self.finish(entry, entry.outcome or ("denied" if refused else "cancelled"))
                if inferred:  # so the stream may still know better
                    entry.outcome = None

    def abandon(self, owner: CliTurn | Task | None) -> None:
        """Record the requests that `owner`, or anyone, got no further with."""
        for id, request in self._unhooked.values():
            if owner in (None, request.owner):
                self.finish(self.record(id, request), "not_run")
