"""Joins what the hooks, the stream and the transcript each show of a tool call, in whichever order they come.

A gateway may leave a call's id blank or use it again, so an id only narrows the search. Each source shows a call once,
and in order, so what it shows belongs to the oldest call that fits and that it has not shown yet.
"""

import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

import anyio

from hansard.kit import Call, Recent, Run, Voice, is_large
from hansard_claude_sdk._approval import Approval, Args
from hansard_claude_sdk._causes import Corrector, GetCauses
from hansard_claude_sdk._subagents import Task
from hansard_claude_sdk._turns import CliTurn, ModelInput

Source = Literal["hook", "stream", "transcript"]
Owner = CliTurn | Task
MAX_OPEN = 4000
MAX_IDS = 4000
MAX_WITH_ONE_ID = 256
_INTERRUPTED = ("The user doesn't want to", "[Request interrupted", "[Tool call ")
"""The CLI begins the result of a call that it broke off or skipped with one of these."""
_TASK_FAILURES = {"failed": "error", "stopped": "cancelled", "killed": "cancelled"}


@dataclass(eq=False)
class ToolCall:
    """A call that the model asked for. It has a `call` once it is in the log."""

    session_id: str
    id: str
    name: str
    args: Args
    owner: Owner
    run: Run
    get_causes: GetCauses
    row: str | None = None
    """The stream and the transcript both give this uuid to the message that holds the request."""
    at_provider: bool = False
    call: Call | None = None
    approval: Approval | None = None
    requested_in: set[Source] = field(default_factory=set)
    result_in: set[Source] = field(default_factory=set)
    has_output: bool = False
    words_heard: bool = False
    """A reviewer's words for the model have been recorded."""
    guards_follow: bool = False
    """The guards are asked once `can_use_tool` has returned."""
    guarded: list[int] = field(default_factory=list)
    """This holds a digest of each input that the guards were given."""
    ran_unguarded: bool = False
    number: int = 0
    """This is its place among the turn's calls that a hook has seen, or 0."""
    outcome: str | None = None
    """This is its status, once there is evidence for one."""
    ended: int = 0
    """This is its place among the calls that a hook has seen run and end, or 0."""
    ran_with: Args | None = None
    """These are the arguments that ran, if they are not the requested ones."""
    digest: int = field(init=False)

    def __post_init__(self) -> None:
        self.digest = _digest(self.args)

    def add_words(self, voice: Voice) -> None:
        """Make whoever gave the model words through this call a candidate for its owner's later calls."""
        self.words_heard = True
        if isinstance(self.owner, CliTurn):
            self.owner.add(ModelInput(untagged=[voice]))
        else:
            self.owner.steer(voice)

    def note_guarded(self, args: Args) -> Args:
        """Note that the guards are about to be given `args`, and return them."""
        self.guarded.append(_digest(args))
        return args

    @property
    def in_subagent(self) -> bool:
        return isinstance(self.owner, Task)


def _digest(args: object) -> int:
    return hash(json.dumps(args, sort_keys=True, default=str))


def _preferring(calls: list[ToolCall], *wishes: Callable[[ToolCall], object]) -> list[ToolCall]:
    """Narrow `calls` by each wish in turn, skipping any that none of them meets."""
    for wish in wishes:
        if len(calls) > 1:
            calls = [each for each in calls if wish(each)] or calls
    return calls


def hook_outcome(tool: str, response: object) -> str:
    """Return the status of a tool that returned. A built-in tool may report its failure in an ordinary response."""
    if tool.startswith("mcp__") or not isinstance(response, Mapping):
        return "ok"
    if response.get("interrupted") is True:
        return "cancelled"
    return "error" if response.get("success") is False else _TASK_FAILURES.get(str(response.get("status")), "ok")


def _provider_failed(content: object) -> bool:
    """The API wraps a server tool's error as content of a type that ends in `_error`, or as an exit code."""
    return isinstance(content, Mapping) and bool(
        str(content.get("type")).endswith("_error") or content.get("error_code") or content.get("return_code")
    )


class ToolCalls:
    """The recent tool calls of every connection."""

    def __init__(self, corrector: Corrector) -> None:
        self._corrector = corrector
        self._by_id: Recent[tuple[str, str], deque[ToolCall]] = Recent(MAX_IDS)
        self._by_task: Recent[str, ToolCall] = Recent(MAX_IDS)
        self._open: Recent[ToolCall, ToolCall] = Recent(MAX_OPEN)
        self._ends = count(1)
        self._unwritten: dict[ToolCall, tuple[str, dict[str, Any]]] = {}
        self._writing = 0

    def with_id(self, session_id: str, id: str) -> list[ToolCall]:
        return list(self._by_id.get((session_id, id)) or ())

    def running(self) -> list[ToolCall]:
        return [each for each in self._open.values() if "hook" in each.requested_in and each.outcome is None]

    def find(self, new: ToolCall, source: Source, excluded: Callable[[Owner], bool] | None = None) -> ToolCall | None:
        """Return the known call, if any, that `source` is showing as `new`. `excluded` rules out owners."""
        alike = [
            each
            for each in self.with_id(new.session_id, new.id)
            if (each.name, each.in_subagent) == (new.name, new.in_subagent)
            and (not (each.row and new.row) or each.row == new.row)
        ]
        same_row = [each for each in alike if new.row and (each.row, each.digest) == (new.row, new.digest)]
        fits = [each for each in alike if source not in each.requested_in]
        if source == "hook":  # it comes before the tool runs, so before anything else records the call
            fits = [each for each in fits if each.call is None]
        elif excluded:
            fits = [each for each in fits if each in same_row or not excluded(each.owner)]
        fits = _preferring(fits, lambda each: each.digest == new.digest, lambda each: each.owner is new.owner)
        if not (found := next(iter(fits or same_row), None)):
            return None
        found.row = found.row or new.row
        found.requested_in.add(source)
        return found

    def add(self, new: ToolCall, source: Source) -> ToolCall:
        """Start tracking a call. It is recorded when a hook shows it or it ends, or now if the provider has run it."""
        key = new.session_id, new.id
        (self._by_id.get(key) or self._by_id.put(key, deque(maxlen=MAX_WITH_ONE_ID))).append(new)
        new.requested_in.add(source)
        self._open.put(new, new)
        if new.at_provider:
            new.run.forget(self.record(new))  # its result may be read only after the run has ended
        return new

    def add_from_hook(self, new: ToolCall) -> ToolCall:
        """Track a call that a hook shows. The hook knows best whose it is, and what it is about to be given."""
        if not (known := self.find(new, "hook")):
            return self.add(new, "hook")
        known.args, known.owner, known.run, known.get_causes = new.args, new.owner, new.run, new.get_causes
        return known

    def record(self, tool: ToolCall) -> Call:
        """Write the action, unless that has been done."""
        if tool.call is None:
            tool.call = self._corrector.call(tool.run, tool.name, tool.args, tool.id, tool.get_causes)
        if tool.approval is None:
            tool.approval, tool.args = Approval(tool.call), {}
        return tool.call

    def awaiting_hook(self, session_id: str, id: str, name: str, args: Args, agent: Task | None) -> ToolCall | None:
        """Return the call whose end a hook is reporting."""
        fits = [
            each
            for each in self.with_id(session_id, id)
            if "hook" in each.requested_in
            and not each.ended
            and each.name == name
            and (each.owner is agent if agent else not each.in_subagent)
        ]
        fits = _preferring(fits, lambda each: each in self._open, lambda each: each.digest == _digest(args))
        return fits[-1] if fits else None  # an earlier twin was refused, and so never ends

    def under_review(self, id: str, args: Args, agent_id: str | None) -> ToolCall | None:
        """Return the call that `can_use_tool` was asked about."""
        fits = _preferring(
            [each for each in self.running() if each.id == id],
            lambda each: (each.owner.id if isinstance(each.owner, Task) else None) == agent_id,
            lambda each: each.digest == _digest(args),
        )
        return fits[-1] if fits else None

    def note_ran(self, tool: ToolCall, outcome: str, args: Args) -> None:
        """Note a hook's word that the tool ran with `args`."""
        tool.outcome, tool.ended = outcome, next(self._ends)
        if args != self.record(tool).args:
            tool.ran_with = args
        tool.ran_unguarded = bool(tool.guarded and tool.ran_with) and _digest(args) not in tool.guarded

    def note_background(self, task_id: str, tool: ToolCall) -> None:
        """Note that the call has only started a task, whose end is still to come."""
        self._by_task.put(task_id, tool)

    def note_task_end(self, task_id: str, status: str, summary: str) -> None:
        """Give the call that started a background task a second result, if the task did not complete."""
        tool = self._by_task.pop(task_id)
        if tool and tool.outcome == "ok" and (outcome := _TASK_FAILURES.get(status)):
            tool.outcome = outcome
            self.finish(tool, outcome, error=summary or None)

    def note_result(
        self, session_id: str, id: str, source: Source, content: object, *, failed: bool, in_subagent: bool
    ) -> None:
        """Record the result that the model was given, unless the other source has shown it already."""
        fits = [
            each
            for each in self.with_id(session_id, id)
            if source in each.requested_in - each.result_in and each.in_subagent == in_subagent
        ]
        fits = _preferring(fits, lambda each: each.at_provider or (each.outcome == "ok") != failed)
        if not fits:
            return
        tool = fits[0] if failed else min(fits, key=lambda each: each.ended)
        tool.result_in.add(source)
        if not tool.has_output:
            tool.has_output = True
            failed = failed or (tool.at_provider and _provider_failed(content))
            tool.outcome = _outcome_of(tool, content, failed=failed)
            reported = not tool.ended and (tool.at_provider or not failed)
            self.finish(tool, tool.outcome, reported=reported, **{"error" if failed else "output": content})

    def revise_status(self, session_id: str, id: str, args: object, status: str) -> None:
        """Record the turn's own word on how a call that did not run ended."""
        fits = [each for each in self.with_id(session_id, id) if "stream" in each.requested_in and not each.ended]
        fits = _preferring(fits or self.with_id(session_id, id), lambda each: each.digest == _digest(args))
        if fits and not fits[-1].ended and self.record(fits[-1]).status != status:
            fits[-1].outcome = status
            self.finish(fits[-1], status)

    def finish(self, tool: ToolCall, status: str, **details: Any) -> None:
        """Record a result. A large one waits for `write_large_results`, so that it does not hold up the event loop."""
        call = self.record(tool)
        if tool.approval:
            tool.approval.close()
        self._open.pop(tool)
        details = {**self._unwritten.pop(tool, ("", {}))[1], **details, "args": tool.ran_with}
        if tool.ran_unguarded:
            details["meta"] = {**details.get("meta", {}), "unguarded": True}
        if tool.at_provider:
            details["ran_at"] = "provider"
        if is_large(details):
            self._unwritten[tool] = status, details
            call.run.forget(call)
        else:
            call.finish(status, **details)
            call.release()

    async def write_large_results(self) -> None:
        """Write the large results in another thread, and return when none is still being written."""
        while self._unwritten or self._writing:
            if self._writing:
                await anyio.sleep(0.005)
                continue
            tool = next(iter(self._unwritten))
            status, details = self._unwritten.pop(tool)
            self._writing += 1
            try:
                await self.record(tool).afinish(status, **details)
            finally:
                self._writing -= 1
            self.record(tool).release()

    def write_large_results_now(self) -> None:
        while self._unwritten:
            tool, (status, details) = self._unwritten.popitem()
            self.record(tool).finish(status, **details)

    def close_started(self, owner: Owner | None, *, refused: bool) -> None:
        """End the calls of `owner`, or anyone, that a hook saw start. If the model went on, those were `refused`."""
        for tool in self._open_of(owner):
            if "hook" in tool.requested_in:
                self.finish(tool, tool.outcome or ("denied" if refused else "cancelled"))

    def close_unstarted(self, owner: Owner | None) -> list[ToolCall]:
        """End and return the requests of `owner`, or anyone, that got no further. The provider may have run its own."""
        tools = [tool for tool in self._open_of(owner) if "hook" not in tool.requested_in]
        for tool in tools:
            self.finish(tool, "unknown" if tool.at_provider else "not_run")
        return tools

    def stop_expecting(self, tools: Iterable[ToolCall], source: Source) -> None:
        """Note that `source` has moved on from these calls, so that no later result is taken for theirs."""
        for tool in tools:
            if not tool.at_provider:  # a paused reply's call has its result in a later one
                tool.result_in.add(source)

    def _open_of(self, owner: Owner | None) -> list[ToolCall]:
        return [each for each in self._open.values() if owner in (None, each.owner)]


def _outcome_of(tool: ToolCall, content: object, *, failed: bool) -> str:
    """Return a call's status, from what the hooks saw of it and the result that the model was given."""
    if not failed:
        return tool.outcome if tool.ended and tool.outcome else "ok"
    if tool.outcome and tool.outcome != "ok":
        return tool.outcome
    interrupted = isinstance(content, str) and content.startswith(_INTERRUPTED)
    if tool.ended:
        return "error"
    if "hook" in tool.requested_in:
        return "cancelled" if interrupted else "denied"
    return "not_run" if interrupted else "error"
