"""Puts each call to the guards, runs its tool, and records how it ended."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    RunContext,
    SkipToolExecution,
    ToolDefinition,
    ToolDenied,
    ToolReturn,
    capture_run_messages,
)
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import ApprovalRequiredToolset, ToolsetTool, WrapperToolset

from hansard import Refused
from hansard.kit import Call, Kit, Subagents, snapshot
from hansard_pydantic_ai._agent_run import AgentRun, Launch
from hansard_pydantic_ai._tools import as_received, from_schema, may_answer, wrappers_around

Tool = Callable[[Any], Awaitable[Any]]
current_launch: ContextVar[Launch | None] = ContextVar("current_launch", default=None)
_current_part: ContextVar[ToolCallPart | None] = ContextVar("_current_part", default=None)


class ToolRunner:
    """The runner executes one run's tools. `run` is None if it could not be recorded."""

    def __init__(self, kit: Kit) -> None:
        self.kit = kit
        self.run: AgentRun | None = None
        self.bypass = False
        """Whether another runner of the same kit records this run."""
        self.within_toolset: Collection[str] = ()
        """The names of the tools whose calls reach the `RecordedToolset`."""

    async def enter(
        self, ctx: RunContext[Any], part: ToolCallPart, definition: ToolDefinition, args: dict[str, Any], tool: Tool
    ) -> Any:
        """Leave a call to the toolset, which is inside every hook, unless another capability adds the tool."""
        if part.tool_name not in self.within_toolset:
            return await self.run_tool(ctx, part, definition, args, tool)
        token = _current_part.set(part)
        try:
            return await tool(args)
        finally:
            _current_part.reset(token)

    async def run_tool(
        self,
        ctx: RunContext[Any],
        part: ToolCallPart,
        definition: ToolDefinition,
        args: dict[str, Any],
        tool: Tool,
        wrappers: Sequence[WrapperToolset[Any]] = (),
        listed: ToolsetTool[Any] | None = None,
    ) -> Any:
        """Run a tool unless a guard refuses, in which case the model is told that it was denied."""
        if self.bypass:
            return await tool(args)
        requested, received = None, None
        with self.kit.fence:
            if self.run:
                received = snapshot(as_received(args, part.args_as_dict(), definition))
                requested = self.run.calls.find(part)
                if listed and requested.reviewed and requested.call.unreviewed(received):
                    requested.call.note_schema(part.args_as_dict(), from_schema(ctx, part, listed, args))
        call = requested.call if requested else None
        if call and self.kit.is_guarded(call.name) and not ctx.tool_call_approved:
            gates = (each for each in wrappers if isinstance(each, ApprovalRequiredToolset))
            if any(gate.approval_required_func(ctx, definition, args) for gate in gates):
                call.finish("paused")
                raise ApprovalRequired  # as that toolset is about to, so that the guards come after the review
        try:
            await self.kit.astart(call, part.tool_name, received)
        except Refused as refusal:
            raise SkipToolExecution(ToolDenied(str(refusal))) from None
        if requested is None:
            return await tool(args)
        requested.attempts += 1
        details = {"args": received, "attempts": requested.attempts, "reported": any(map(may_answer, wrappers))}
        try:
            return await self._execute(ctx, requested.call, tool, args, details)
        except (ApprovalRequired, CallDeferred):
            requested.attempts -= 1
            raise

    async def run_output_function(self, ctx: RunContext[Any], context: OutputContext, output: Any, tool: Tool) -> Any:
        """Record an output function as a call. It ends the run, and is how one agent hands over to another."""
        part, call = context.tool_call, None
        name = context.function_name or (part.tool_name if part else "output")
        streaming_text = ctx.partial_output and part is None and not self.kit.is_guarded(name)
        if not context.has_function or streaming_text or self.bypass:
            return await tool(output)
        with self.kit.fence:
            if self.run:
                args, key = (part.args_as_dict(), part.tool_call_id) if part else ({"output": output}, None)
                call = self.run.calls.record(name, args, key)
        try:
            await self.kit.astart(call, name)
        except Refused as refusal:
            raise ModelRetry(str(refusal)) from None
        return await (self._execute(ctx, call, tool, output, {}) if call else tool(output))

    async def _execute(self, ctx: RunContext[Any], call: Call, tool: Tool, args: Any, details: dict[str, Any]) -> Any:
        assert self.run is not None
        run, requests, subagent_runs = self.run, ctx.usage.requests, self.run.subagent_runs
        status, output, error = "ok", None, None
        launch = Launch(call, run, Subagents(call))
        token = current_launch.set(launch)
        try:
            with call.as_current(), capture_run_messages() as launch.captured:
                result = await tool(args)
            status, output, error = _outcome(result)
            return result
        except (ApprovalRequired, CallDeferred):
            status, details = "paused", details | {"reported": False}
            raise
        except BaseException as raised:
            status, error = "cancelled" if isinstance(raised, asyncio.CancelledError) else "error", raised
            raise
        finally:
            current_launch.reset(token)
            uncounted = ctx.usage.requests > requests and run.subagent_runs == subagent_runs
            if (messages := launch.unrecorded_run()) or uncounted:
                with self.kit.fence:
                    run.calls.read_unrecorded(messages, call, launch.subagents)
            await call.afinish(status, output=output, error=error, **details)


@dataclass
class RecordedToolset(WrapperToolset[Any]):
    """The toolset sees a call after every hook has had its say, in whatever order a release runs them."""

    runner: ToolRunner

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        self.runner.within_toolset = set(tools)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        part = _current_part.get()
        if part is None or (part.tool_name, part.tool_call_id) != (name, ctx.tool_call_id):
            part = ToolCallPart(name, tool_args, ctx.tool_call_id or "")  # code is calling the toolset
        wrappers = wrappers_around(tool, self.wrapped)

        def run(args: dict[str, Any]) -> Awaitable[Any]:
            return self.wrapped.call_tool(name, args, ctx, tool)

        return await self.runner.run_tool(ctx, part, tool.tool_def, tool_args, run, wrappers, tool)


def _outcome(result: object) -> tuple[str, object, object]:
    """Return the status, output and error of a tool that returned."""
    if isinstance(result, ToolReturn):
        result = {"value": result.return_value, "content": result.content} if result.content else result.return_value
    return ("denied", None, result.message) if isinstance(result, ToolDenied) else ("ok", result, None)
