"""Puts a call to the guards at each point where its input may have become final, and finds the running call.

Our `PreToolUse` hook sees every call, but before its approval, and without what the host's hooks make of its input. So
the host's hooks and its `can_use_tool` are wrapped, and the guards are asked again after any that lets the call go on.
"""

import json
import sys
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any
from weakref import WeakSet

from claude_agent_sdk import (
    CanUseTool,
    ClaudeAgentOptions,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)

from hansard import Refused
from hansard.kit import Call, Recent, RecordingError
from hansard_claude_sdk._approval import Args
from hansard_claude_sdk._state import AdapterState
from hansard_claude_sdk._tool_calls import MAX_OPEN, ToolCall
from hansard_claude_sdk._transcript import settings_may_have_hook
from hansard_claude_sdk._transcript_rows import TranscriptHandler

Transcripts = Recent[str, TranscriptHandler]
Event = Mapping[str, Any]
Permission = PermissionResultAllow | PermissionResultDeny
_CALL_ID = "claudecode/toolUseId"
"""The CLI names a call under this key in the `_meta` of its request to an MCP server."""

_states: WeakSet[AdapterState] = WeakSet()


class Gate:
    """A gate decides whether the calls of one set of hooks may run. `options` is None if it cannot see them."""

    def __init__(self, state: AdapterState, transcripts: Transcripts, options: ClaudeAgentOptions | None) -> None:
        self._state, self._kit, self._transcripts, self._options = state, state.kit, transcripts, options
        self._rewritten: Recent[str, list[Args]] = Recent(MAX_OPEN)
        """The inputs that the host's hooks gave a call before our own hook had seen it."""

    async def before_tool(self, event: Event, tool: ToolCall | None) -> dict[str, Any]:
        """Start a call, which is None if it could not be recorded, and return the output for our `PreToolUse` hook."""
        try:
            if tool is None or tool.call is None:
                self._kit.start(None, event["tool_name"])
                return {}
            tool.call.start(guard=False)
        except (RecordingError, Refused) as refusal:
            return _output("deny", str(refusal))
        rewritten = self._rewritten.pop(_key_of(event)) if self._rewritten else None
        return await self._decide(event, tool, tool.call, rewritten or [event["tool_input"]])

    async def after_hosts_hook(self, event: Event, output: Any) -> Any:
        """Return the output of one of the host's `PreToolUse` hooks, overruled if the guards refuse its new input."""
        theirs = (output or {}).get("hookSpecificOutput") or {}
        args = theirs.get("updatedInput")
        if args is None or theirs.get("permissionDecision") == "deny" or not self._kit.is_guarded(event["tool_name"]):
            return output
        tool = self._state.calls.under_review(
            event.get("tool_use_id") or "", event["tool_input"], event.get("agent_id")
        )
        if not (tool and tool.call and tool.call.running):
            self._rewritten.put(_key_of(event), [*(self._rewritten.get(_key_of(event)) or ()), args])
            return output
        ours = await self._decide(event, tool, tool.call, [args])
        return {**output, "hookSpecificOutput": {**theirs, **ours["hookSpecificOutput"]}} if ours else output

    def around_hooks(self, matcher: HookMatcher) -> HookMatcher:
        """Return one of the host's `PreToolUse` matchers, with `after_hosts_hook` behind each of its hooks."""
        return replace(matcher, hooks=[_HostHook(self, hook) for hook in matcher.hooks])

    def around(self, can_use_tool: CanUseTool) -> CanUseTool:
        """Return the host's `can_use_tool`, with the guards behind it."""

        async def guarded(name: str, args: dict[str, Any], context: ToolPermissionContext) -> Permission:
            if not self._kit.is_guarded(name):
                return await can_use_tool(name, args, context)
            tool = self._state.calls.under_review(context.tool_use_id or "", args, context.agent_id)
            if tool and tool.approval:
                tool.guards_follow = True
                tool.approval.note_shown(deepcopy(args))
            result = await can_use_tool(name, args, context)
            if not isinstance(result, PermissionResultAllow):
                return result
            try:
                if tool and tool.call:
                    await tool.call.aguard(tool.note_guarded(_allowed_input(result, args)))
                else:
                    self._kit.start(None, name)
            except Refused as refusal:
                return PermissionResultDeny(message=str(refusal))
            return result

        return guarded

    async def _decide(self, event: Event, tool: ToolCall, call: Call, inputs: list[Args]) -> dict[str, Any]:
        if not self._kit.is_guarded(call.name):
            call.guard()
            return {}
        _note_unlogged(self._transcripts, tool)
        try:
            for args in map(tool.note_guarded, inputs):
                if call.refused:
                    raise call.refused
                if not self._may_be_approved(event):
                    await call.aguard(args)
                elif not await call.would_pass(args):
                    return _output("ask", "Hansard's guards do not allow this call as it stands")
        except Refused as refusal:
            return _output("deny", str(refusal))
        return {}

    def _may_be_approved(self, event: Event) -> bool:
        """Return whether the host expects to be asked about a call, and nothing but `can_use_tool` would answer."""
        options = self._options
        if options is None or options.can_use_tool is None or event["tool_name"] in options.allowed_tools:
            return False
        if event.get("permission_mode") in ("bypassPermissions", "dontAsk") or options.settings or options.plugins:
            return False
        in_files = options.setting_sources != [] and settings_may_have_hook(
            "PermissionRequest", event["transcript_path"], event["cwd"]
        )
        return not (in_files or (options.hooks or {}).get("PermissionRequest"))


@dataclass(eq=False)
class _HostHook:
    """One of the host's `PreToolUse` hooks, whose output goes through a gate."""

    gate: Gate
    hook: Any

    async def __call__(self, event: Any, tool_use_id: str | None, context: object) -> Any:
        asked = {**event, "tool_input": deepcopy(event["tool_input"])}  # the hook may change it in place
        return await self.gate.after_hosts_hook(asked, await self.hook(event, tool_use_id, context))


def guard_reviewed(tool: ToolCall, result: PermissionResultAllow, args: Args) -> Permission:
    """Return a reviewer's permission, or the guards' refusal, for a `can_use_tool` that no gate is around."""
    try:
        if tool.call and tool.guarded and not tool.guards_follow:
            tool.call.guard(tool.note_guarded(_allowed_input(result, args)))
    except Refused as refusal:
        return PermissionResultDeny(message=str(refusal))
    return result


def follow_current_call(state: AdapterState, transcripts: Transcripts) -> None:
    """Let `hansard.current` find an adapter's calls from inside its in-process tools."""

    def find() -> Call | None:
        if (id := _id_of_mcp_request()) is None:
            return None
        running = [(each, tool) for each in list(_states) for tool in each.calls.running() if tool.id == id]
        running = [(each, tool) for each, tool in running if tool.call and tool.call.running]
        own = [tool for each, tool in running if each is state]
        # A gateway may give the same id to calls in several conversations.
        if len(own) != 1 or len({tool.session_id for _, tool in running}) != 1:
            return None
        _note_unlogged(transcripts, own[0])
        return own[0].call

    _states.add(state)
    state.kit.find_current_with(find)


def _note_unlogged(transcripts: Transcripts, tool: ToolCall) -> None:
    if rows := transcripts.get(tool.session_id):
        rows.note_unlogged()


def _id_of_mcp_request() -> str | None:
    """Return the id of the call that an MCP server in this process is serving here."""
    variable = getattr(sys.modules.get("mcp.server.lowlevel.server"), "request_ctx", None)
    if variable is not None:
        return dict(getattr(variable.get(None), "meta", None) or {}).get(_CALL_ID)
    frame: FrameType | None = sys._getframe()  # mcp 2 has no such variable, and hands the request to the SDK
    while frame and not (frame.f_code.co_name == "on_call_tool" and "ctx" in frame.f_locals):
        frame = frame.f_back
    return dict(frame.f_locals["ctx"].meta or {}).get(_CALL_ID) if frame else None


def _allowed_input(result: PermissionResultAllow, args: Args) -> Args:
    return args if result.updated_input is None else result.updated_input


def _key_of(event: Event) -> str:
    return json.dumps([event["session_id"], event.get("tool_use_id"), event["tool_input"]], sort_keys=True)


def _output(decision: str, reason: str) -> dict[str, Any]:
    own = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": own}
