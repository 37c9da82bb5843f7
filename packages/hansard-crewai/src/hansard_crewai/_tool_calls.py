"""This module records each tool call that runs in this process as an action and its result."""

import json
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

from crewai.hooks.dispatch import HookAborted, InterceptionPoint, get_hooks, get_scoped_hooks, register_scoped
from crewai.tools.tool_failure import ToolFailure
from crewai.utilities.string_utils import sanitize_tool_name

from hansard import Refused
from hansard.kit import Call, Cause, RecordingError, Subagents, Voice
from hansard_crewai import _private, _scopes
from hansard_crewai._outcomes import Evidence, Outcome
from hansard_crewai._recording import Recording, TaggedText, leaves
from hansard_crewai._scopes import Scope, open_recordings, owner_of
from hansard_crewai._turns import AgentTurn, CallsTurn

_BEFORE = InterceptionPoint.PRE_TOOL_CALL
_PLAIN = (type(None), str, dict, list, tuple, bytes, int, float)


@dataclass(frozen=True)
class ToolRequest:
    """Holds a request for a tool. `key` is the one object that its start and its end have in common."""

    key: object
    name: str
    arguments: object
    tool: object
    """What CrewAI will call, or None if there is no such tool."""
    agent: object = None
    crew: object = None


class ToolCallScope(Scope):
    """The scope of one call, from its first before-tool hook to its last after-tool hook.

    What starts inside it is delegated work.
    """

    def __init__(self, turn: AgentTurn, caller: Scope, request: ToolRequest) -> None:
        super().__init__(turn.recording, request.key)
        self.turn, self._request = turn, request
        self.arguments = as_arguments(request.arguments)
        self.evidence: Evidence | None = None
        """What has been seen since the hooks let the call through."""
        self.stopped: Outcome | None = None
        """The outcome of a call that was stopped before it could run."""
        self._joined: list[Cause] = []
        self.after_hook: Any = None
        """The context that the after-tool hooks share, once the tool has returned."""
        self._unhooked_text = ""
        self.withheld = False
        self._writing: Future[object] | None = None
        self.call = record_request(turn, caller, request.name, deepcopy(self.arguments))
        self._subagents = Subagents(self.call)

    def begin_job(self, given: object) -> None:
        values = list(leaves(given))
        untagged = [str(value) for value in values if not isinstance(value, TaggedText)]
        if not self.ended and (untagged or not values):  # one that begins later has a doubt of its own
            self._subagents.begin(untagged)

    def base_causes(self) -> list[Cause]:
        return [self.call, *self._joined]

    def add_causes(self, causes: Iterable[Cause]) -> None:
        voices = [cause for cause in causes if isinstance(cause, Voice)]
        self._joined += [voice for voice in voices if voice not in self.call.causes and voice not in self._joined]
        super().add_causes(voices)

    def add_feedback(self, said: TaggedText) -> None:
        self.add_causes([said.voice])

    def note_reply(self, *, finished: bool) -> None:
        """Ignore a reply inside a tool, which answers nobody."""

    def watch(self) -> Evidence:
        """Start collecting evidence, unless that has begun. The arguments are final from here on."""
        if self.evidence is None:
            self.evidence = Evidence(self.call.name, self._request.tool, self.arguments, self._request.agent)
        return self.evidence

    def before_hooks_ran(self, *, aborted: bool, reason: str | None) -> None:
        """Note whether the before-tool hooks let the call through."""
        if self.evidence or self.stopped:
            return
        if aborted:
            self.stopped = Outcome("denied", reason)
        else:
            self.watch()

    def on_event(self, event: Any) -> None:
        """Take in an event. Those about other tools arrive here too: a coworker's, or those that the tool runs."""
        if event.type == "agent_execution_completed":
            self.watch().coworker_finished()
        elif event.type.startswith("mcp_"):
            self.watch().mcp_event(event)
        elif sanitize_tool_name(event.tool_name) != self.call.name:
            return
        elif event.type == "tool_usage_started":
            self.watch().try_started(had_arguments=bool(self.call.args))
        elif event.type == "tool_usage_finished":
            self.watch().try_finished(from_cache=event.from_cache)
        else:
            self.watch().try_failed(event.error)

    def returned(self, context: Any) -> None:
        """Hold the result until the host's after-tool hooks, which come next, have had their say."""
        self.after_hook, self._unhooked_text = context, str(context.tool_result)

    def end(self, result: object) -> None:
        """Close the scope with the tool's `result`, and the turn if it was begun for this call. Call it unfenced."""
        self.close("ok", result)
        if self._writing and _scopes.running_task() is None:  # an event loop goes on while a large result is written
            wait([self._writing])
        if self.turn.subject is self.subject:
            self.turn.close("ok")

    def finish(self, status: str, output: object) -> None:
        """Record the result. `status` says only whether the call came back or was broken off."""
        if status == "cancelled":
            self.call.finish(status)
            return
        outcome = self.stopped or self.watch().outcome(output)
        if not self.stopped and (self._request.tool is None or _is_refusal(output)):
            self.turn.failed_tools[self.call.name] += 1
        output, error = (output, None) if outcome.error is None and outcome.status == "ok" else (None, outcome.error)
        if self.withheld:
            output, error, outcome.meta["withheld"] = None, None, True
        elif self.after_hook and not self.stopped:
            output, error = self._as_the_model_saw(output, error)
        self.call.note_schema(self.arguments, outcome.args)
        self._writing = self.call.finish_in_background(
            outcome.status,
            output=output,
            error=error,
            args=outcome.args,
            meta=outcome.meta or None,
            attempts=outcome.attempts,
            reported=outcome.reported,
            answered_by="cache" if outcome.cached else None,
        )

    def _as_the_model_saw(self, output: object, error: object) -> tuple[object, object]:
        """Return the output and the error without what a hook, or the tool's `result_schema`, kept from the model."""
        text = self.after_hook.tool_result
        changed = text is not None and str(text) != self._unhooked_text
        if error is not None:
            return None, text if changed else error
        if changed:
            return text, None
        # Plain values keep their structure, on which redaction acts. ReAct may append a reminder to their text.
        whole = isinstance(output, _PLAIN) and self._unhooked_text.startswith(str(output))
        return output if whole else self._unhooked_text, None


def begin_call(request: ToolRequest, *, guard: bool = True) -> ToolCallScope | None:
    """Record a request, enter its scope and, with `guard`, put it to the guards.

    Raises HookAborted if they refuse it, or under `strict` if it could not be recorded.
    """
    recording = owner_of(None, request.crew, request.agent)
    if recording is None and any(each.kit.is_guarded(request.name) for each in list(open_recordings)):
        raise HookAborted(f"{request.name} has guards, and this run belongs to none of the open HansardCrewHooks")
    if recording is None or recording.closed:
        return None
    scope = None
    with recording.kit.fence:
        turn, caller = calling_turn(recording, request.key)
        scope = ToolCallScope(turn, caller, request)
        scope.enter()
    try:
        if scope:
            scope.call.start(scope.arguments, guard=guard)
        else:
            recording.kit.start(None, request.name)
    except (RecordingError, Refused) as error:
        if scope:
            scope.stopped = Outcome("not_run", str(error))
        raise HookAborted(str(error)) from error
    return scope


def calling_turn(recording: Recording, key: object) -> tuple[AgentTurn, Scope]:
    """Return the turn that a call made here belongs in, and the scope that made it. A new turn has `key` as subject."""
    caller = _scopes.current()
    if isinstance(caller, ToolCallScope):
        return caller.turn, caller
    if isinstance(caller, AgentTurn):
        return caller, caller
    turn = CallsTurn(recording, key)
    turn.enter()
    return turn, turn


def current_call(recording: Recording) -> Call | None:
    """Return the call of `recording` that the calling code is in."""
    scope = _scopes.find(lambda scope: isinstance(scope, ToolCallScope) and scope.recording is recording)
    return scope.call if isinstance(scope, ToolCallScope) else None


def before_tool(context: Any) -> None:
    scope = begin_call(_request_of(context), guard=False)
    if scope and scope.kit.is_guarded(scope.call.name):
        hooks = get_scoped_hooks(_BEFORE) or get_hooks(_BEFORE)
        if hooks[-1:] not in ([guard_tool], [_guard_scoped_tool]):  # the guards would miss its edit or approval
            scope.stopped = Outcome("not_run", reason := "a before-tool hook was registered as the call began")
            raise HookAborted(reason)
    elif scope:
        scope.call.guard(scope.arguments)


def put_guards_last() -> None:
    """Register the guards' hook behind the host's global hooks, and behind any scoped ones, which follow those."""
    _private.put_last(_BEFORE, guard_tool)
    if (scoped := get_scoped_hooks(_BEFORE)) and scoped[-1] is not _guard_scoped_tool:
        register_scoped(_BEFORE, _guard_scoped_tool)


def guard_tool(context: Any) -> None:
    """Put a call to the guards, as the last of the global hooks, unless scoped ones are still to come."""
    if not get_scoped_hooks(_BEFORE):
        _guard_scoped_tool(context)


def _guard_scoped_tool(context: Any) -> None:
    scope = _scopes.about(context.tool_input) or _scopes.current()  # a hook may have rebound `tool_input`
    if isinstance(scope, ToolCallScope) and scope.kit.is_guarded(scope.call.name):
        try:
            scope.call.guard(scope.arguments)
        except Exception as error:  # CrewAI would run the tool after any but HookAborted
            raise HookAborted(str(error)) from error


def after_tool(context: Any) -> None:
    scope = _scopes.about(context.tool_input)
    if scope is None:  # the hooks were opened while the tool ran, or a hook ahead of them blocked it
        with suppress(HookAborted):
            scope = begin_call(_request_of(context), guard=False)
        if isinstance(scope, ToolCallScope) and str(context.tool_result).startswith("Tool execution blocked by hook"):
            scope.stopped = Outcome("denied")
    if isinstance(scope, ToolCallScope):
        if scope.call.refused:  # CrewAI's own words give no reason
            context.tool_result = str(scope.call.refused)
        scope.returned(context)


def after_hooks_ran(*, aborted: bool) -> None:
    """End the call whose result is being held. If a hook `aborted`, the model sees none of it."""
    scope = _scopes.find(lambda scope: isinstance(scope, ToolCallScope) and scope.after_hook is not None)
    if isinstance(scope, ToolCallScope):
        scope.withheld = aborted
        scope.end(scope.after_hook.raw_tool_result)


def _request_of(context: Any) -> ToolRequest:
    arguments = context.tool_input  # all that the two hooks of a call have in common
    return ToolRequest(arguments, context.tool_name, arguments, context.tool, context.agent, context.crew)


def model_ran_tool(model: object, event: Any) -> None:
    """Follow a function that `llm.call(available_functions=...)` runs by itself, with events and no hooks."""
    if event.type == "tool_usage_started":
        begin_call(ToolRequest(model, event.tool_name, event.tool_args, tool=model))
    elif isinstance(scope := _scopes.about(model), ToolCallScope):
        if event.type == "tool_usage_error":
            scope.watch().try_failed(event.error)
        else:
            scope.watch().seen_to_finish()
        scope.end(getattr(event, "output", None))


def watch_step_tools(flow: object, step: str, recording: Recording) -> None:
    """Have the tools of a declarative flow's step record their runs, for which CrewAI has no hook and no event."""
    tools = _private.step_tools(flow, step)
    if tools is None:
        record_unseen_calls(recording, step)
    for tool in tools or ():
        _private.replace_run(tool, partial(_run_step_tool, tool))


def _run_step_tool(tool: Any, /, **arguments: Any) -> object:
    try:
        scope = begin_call(ToolRequest(arguments, sanitize_tool_name(tool.name), arguments, tool))
    except HookAborted as aborted:
        if isinstance(stopped := _scopes.about(arguments), ToolCallScope):
            stopped.end(None)
        if isinstance(aborted.__cause__, Refused):  # there is no model to tell
            raise aborted.__cause__ from None
        raise
    evidence = None
    if scope:
        with scope.kit.fence:
            evidence = scope.watch()
    if scope is None or evidence is None:
        return type(tool).run(tool, **arguments)
    try:
        result = type(tool).run(tool, **arguments)
    except Exception as error:
        evidence.try_failed(error)
        scope.end(None)
        raise
    evidence.seen_to_finish()
    scope.end(result)
    return result


def record_refusal(caller: Scope, event: Any) -> None:
    """Record a request that CrewAI turned down before any hook, such as one whose arguments it could not parse."""
    turn, name = caller.turn if isinstance(caller, ToolCallScope) else caller, event.tool_name
    if not isinstance(turn, AgentTurn) or not _is_refusal(event.failure):
        return
    if turn.failed_tools[name]:
        turn.failed_tools[name] -= 1
    else:
        record_request(turn, caller, name, as_arguments(event.tool_args)).finish("not_run", error=event.failure.message)


def _is_refusal(result: object) -> bool:
    """Return whether `result` is a failure of a kind that CrewAI may also announce with no hook before it."""
    return isinstance(result, ToolFailure) and result.reason in ("unknown_tool", "invalid_input")


def record_unseen_calls(recording: Recording, where: str) -> None:
    """Record that `where` may call tools out of the adapter's sight."""
    key = object()
    turn, caller = calling_turn(recording, key)
    turn.run.unseen_calls(where, causes=caller.base_causes())
    if turn.subject is key:
        turn.close("ok")


def record_request(turn: AgentTurn, caller: Scope, name: str, arguments: Mapping[str, Any]) -> Call:
    """Record the action of a call that `caller` made in `turn`."""
    turn.refresh_causes()
    return turn.run.call(name, arguments, causes=None if caller is turn else caller.base_causes())


def as_arguments(value: object) -> dict[str, Any]:
    """Return a call's arguments as a dict. Some are reported as the text that the model wrote."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
    return value if isinstance(value, dict) else {"input": value}
