"""Joins what the hooks and the stream each show of a tool call, in whichever order they come."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hansard.kit import Call, Recent, Run
from hansard_claude_sdk._approval import Approval
from hansard_claude_sdk._records import Records, Why
from hansard_claude_sdk._tasks import Task
from hansard_claude_sdk._turns import Turn

MAX_OPEN = 4000
MAX_FINISHED = 1000
_INTERRUPTED = ("The user doesn't want to", "[Request interrupted", "[Tool call ")
"""How the CLI begins the result of a call that it broke off or skipped."""


class Request(NamedTuple):
    """A call that the model asked for. `owner` is the turn, or the subagent."""

    name: str
    args: Mapping[str, Any]
    owner: Turn | Task
    run: Run
    why: Why


class Entry:
    """A recorded call. `outcome` is set once it is known how it ended, and `ran` if its arguments were changed."""

    __slots__ = ("approval", "call", "number", "outcome", "owner", "ran")

    def __init__(self, call: Call, owner: Turn | Task) -> None:
        self.call, self.owner, self.approval = call, owner, Approval(call)
        self.number = 0
        self.outcome: str | None = None
        self.ran: Mapping[str, Any] | None = None


class Calls:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._unhooked: Recent[str, tuple[str, Request]] = Recent(MAX_OPEN)
        self._open: Recent[str, Entry] = Recent(MAX_OPEN)
        self._finished: Recent[str, Entry] = Recent(MAX_FINISHED)

    def find(self, id: str) -> Entry | None:
        return self._open.get(id) or self._finished.get(id)

    def running(self) -> list[Entry]:
        return [entry for entry in self._open.values() if entry.outcome is None]

    def announce(self, id: str, request: Request) -> None:
        """The stream has shown a request. It is recorded from here only if no hook ever shows it."""
        self._unhooked.put(id, (id, request))

    def record(self, id: str, request: Request) -> Entry:
        self._unhooked.pop(id)
        call = self._records.call(request.run, request.name, request.args, id, request.why)
        return self._open.put(id, Entry(call, request.owner))

    def finish(self, entry: Entry, status: str, **details: Any) -> None:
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
            entry: Entry | None = self.record(*unhooked)
            status = "not_run" if interrupted else "error" if failed else "ok"
        elif entry := self.find(id):
            status = entry.outcome or ("cancelled" if interrupted else "denied" if failed else "ok")
        if entry:
            self.finish(entry, status, **{"error" if failed else "output": content})

    def restate(self, id: str, status: str) -> None:
        """The turn's result has said how a call ended."""
        if (entry := self.find(id)) and entry.call.status != status:
            self.finish(entry, status)

    def close(self, owner: Turn | Task | None, *, refused: bool) -> None:
        """Finish the calls that `owner`, or anyone, left open. If the model went on, those were `refused`."""
        for entry in self._open.values():
            if owner in (None, entry.owner):
                inferred = entry.outcome is None
                self.finish(entry, entry.outcome or ("denied" if refused else "cancelled"))
                if inferred:  # so the stream may still know better
                    entry.outcome = None

    def abandon(self, owner: Turn | Task | None) -> None:
        """Record the requests that `owner`, or anyone, got no further with."""
        for id, request in self._unhooked.values():
            if owner in (None, request.owner):
                self.finish(self.record(id, request), "not_run")
