"""Puts a function tool's call to the guards as it starts, and sees how it ends.

No hook can refuse a call, or tell a failure from a result. A tool's input guardrail can refuse, and runs in the tool's
own task. The SDK notes a failure on the call's span, and nowhere else.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from agents import (
    FunctionSpanData,
    FunctionTool,
    Span,
    SpanError,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputGuardrailTripwireTriggered,
    get_current_span,
)
from agents.tool_context import ToolContext
from agents.tracing.spans import NoOpSpan

from hansard import Refused
from hansard.kit import Call, Cause, RecordingError, Subagents, Voice, blocks
from hansard_openai_agents._arguments import received_by
from hansard_openai_agents._recording import Recording


@dataclass(eq=False)
class Execution:
    """An execution is one run of a function tool. `began` is None until the SDK is about to invoke it."""

    context: ToolContext[Any]
    call: Call | None = None
    args: Mapping[str, Any] | None = None
    hooked: bool = True
    """Whether a hook saw it requested, and so will see it end. A tool that an unwatched agent shares has none."""
    allowed: bool = False
    span: Span[Any] | None = None
    errors: list[SpanError] = field(default_factory=list)
    began: float | None = None
    mcp_failed: bool | None = None
    """What an MCP server said of its result, if the SDK passed that on."""
    requested: list[Call] = field(default_factory=list)
    """The calls of the subagents that it launched."""
    subagents: Subagents | None = None
    _given: str | None = None

    def read_args(self, tool: FunctionTool | None) -> bool:
        """Note the arguments that the tool would receive now, and return whether the host has changed them since."""
        given = self.context.tool_call.arguments if self.context.tool_call else self.context.tool_arguments
        if changed := given != self._given:
            parsed = blocks.arguments_of({"arguments": given})
            self._given, self.args = given, received_by(tool, parsed)
            if self.call:
                self.call.note_schema(parsed, self.args)
        return changed

    def begin(self) -> None:
        """Note the time and the call's span. With tracing off, the span would drop its error, so it is given a list."""
        self.began = monotonic()
        if (span := get_current_span()) and isinstance(span.span_data, FunctionSpanData):
            if isinstance(span, NoOpSpan):
                span.set_error = self.errors.append  # type: ignore[assignment]
            self.span = span

    @property
    def failed(self) -> bool:
        return bool(self.mcp_failed or self.errors or (self.span and self.span.error))

    def outcome(self, tool: FunctionTool) -> str:
        """Return the status of a tool for which the SDK has an output."""
        if self.failed:
            return "error"
        if tool.timeout_seconds and self.began and monotonic() - self.began >= tool.timeout_seconds:
            return "cancelled"
        return "unknown" if self.span is None or (self.mcp_server and self.mcp_failed is None) else "ok"

    @property
    def mcp_server(self) -> object:
        return (getattr(self.span and self.span.span_data, "mcp_data", None) or {}).get("server")


@dataclass(frozen=True)
class Scope:
    """A scope says which recorded run some code is in, and in which of its tools.

    `executions` holds the run's unfinished ones, and `hooked` the contexts that its `RunHooks` have been given. Both
    go by the id of a context. A subagent here works for `doubt` as well as for its launcher, and `saw_input` is whether
    it was seen to begin.
    """

    recording: Recording
    execution: Execution | None = None
    executions: dict[int, Execution] = field(default_factory=dict)
    hooked: dict[int, object] = field(default_factory=dict)
    doubt: Voice | None = None
    saw_input: bool = False

    @property
    def call(self) -> Call | None:
        return self.execution.call if self.execution else None

    def begin_subagent(self, texts: Sequence[str]) -> None:
        """Note that an agent begins here, with `texts` that name no author."""
        if self.execution and self.execution.subagents:
            self.execution.subagents.begin(texts)

    def subagent_causes(self) -> Sequence[Cause]:
        """Return what a subagent here works for. The SDK may resume one without starting its launcher again."""
        if self.call is None:
            calls = self.recording.begin()
            return calls.launchers or [*calls.run.causes, Voice.unknown("an agent that no tool started")]
        if not self.saw_input:
            self.begin_subagent(())
        return [self.call, self.doubt] if self.doubt else [self.call]

    def execution_in(self, context: ToolContext[Any], agent: Any) -> Execution:
        """Return the execution that has `context`, and find its call if it is new."""
        if execution := self.executions.get(id(context)):
            return execution
        execution = self.executions[id(context)] = Execution(context)
        with self.recording.kit.fence:
            calls, name = self.recording.begin(), context.tool_name
            calls.see_decisions(context, agent.name)
            item = {"type": "function_call", "call_id": context.tool_call_id, "name": name}
            item["arguments"] = context.tool_arguments
            awaited = len(calls.awaited)
            execution.call = calls.about_to_run(item, self.subagent_causes())
            execution.hooked = len(calls.awaited) < awaited
            execution.read_args(_tool_named(context, agent))
        return execution

    async def start(self, execution: Execution) -> str | None:
        """Start a call, which is then current in this task, or return what to tell the model if it must not run."""
        if execution.allowed:
            return None
        try:
            await self.recording.kit.astart(execution.call, execution.context.tool_name, execution.args)
        except (Refused, RecordingError) as refusal:
            self.executions.pop(id(execution.context), None)
            return str(refusal)
        execution.allowed, execution.subagents = True, Subagents(execution.call) if execution.call else None
        current.set(Scope(self.recording, execution, self.executions, self.hooked))
        return None

    async def finish(self, execution: Execution, tool: FunctionTool, output: object) -> None:
        """Record how a tool ended, unless it only gave way because its subagent waits for an approval."""
        calls = self.recording.calls
        if not (execution.call and calls):
            return
        status, server = execution.outcome(tool), execution.mcp_server
        if status == "ok" and any(call in calls.awaited or call.running for call in execution.requested):
            return
        await execution.call.afinish(
            status,
            output=output if status != "error" else None,
            error=output if status == "error" else None,
            args=execution.args,
            meta={"server": server} if server else None,
            attempts=1,
        )

    def settle(self, error: BaseException | None) -> None:
        """Record the tools for which no hook has been given an output by the end of the run."""
        for execution in self.executions.values():
            if execution.call is None:
                continue
            if execution.began is None and not execution.hooked:
                execution.call.finish("unknown", args=execution.args)
            elif execution.began is None and error:
                execution.call.finish("not_run")
            elif execution.failed and isinstance(error, Exception):
                ran = isinstance(error, ToolOutputGuardrailTripwireTriggered)
                execution.call.finish("unknown" if ran else "error", error=error, args=execution.args)


current: ContextVar[Scope | None] = ContextVar("current", default=None)


async def _before_tool(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
    if (scope := current.get()) is None or _precedes_approval(data):
        return ToolGuardrailFunctionOutput.allow()
    if refusal := await scope.start(scope.execution_in(data.context, data.agent)):
        return ToolGuardrailFunctionOutput.reject_content(refusal)
    return ToolGuardrailFunctionOutput.allow()


GUARDRAIL: ToolInputGuardrail[Any] = ToolInputGuardrail(_before_tool, name="hansard")


def add_guardrail(agent: Any) -> None:
    """Make Hansard's the last input guardrail of an agent's function tools. It does nothing in an unrecorded run."""
    for tool in agent.tools:
        if isinstance(tool, FunctionTool) and (guardrails := tool.tool_input_guardrails or [])[-1:] != [GUARDRAIL]:
            tool.tool_input_guardrails = [*(each for each in guardrails if each is not GUARDRAIL), GUARDRAIL]


def wrap(tool: FunctionTool, servers: Sequence[Any]) -> None:
    """Do the guardrail's work for a tool that no agent lists, as the SDK makes an MCP server's anew for each turn."""
    for server in servers:
        if not isinstance(hosts := getattr(server, "custom_data_extractor", None), _McpFailures):
            server.custom_data_extractor = _McpFailures(hosts)
    if not isinstance(tool.on_invoke_tool, _Wrapped):
        tool.on_invoke_tool = _Wrapped(copy(tool))


@dataclass
class _Wrapped:
    tool: FunctionTool

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        scope = current.get()
        refusal = scope and await scope.start(scope.execution_in(context, context.agent))
        return refusal or await self.tool.on_invoke_tool(context, arguments)


@dataclass
class _McpFailures:
    """This extractor notes `isError`, which nothing else is told, and then does as the host's own does."""

    hosts: Any

    async def __call__(self, result: Any) -> Any:
        if (scope := current.get()) and scope.execution:
            scope.execution.mcp_failed = bool(result.is_error)
        data = self.hosts and self.hosts(result)
        return await data if inspect.isawaitable(data) else data


def _tool_named(context: ToolContext[Any], agent: Any) -> FunctionTool | None:
    names = context.qualified_tool_name, context.tool_name
    tools = {tool.qualified_name: tool for tool in agent.tools if isinstance(tool, FunctionTool)}
    return next(filter(None, map(tools.get, names)), None)


def _precedes_approval(data: ToolInputGuardrailData) -> bool:
    """A host can have guardrails run before an approval is asked for, as well as after it."""
    settings = getattr(data.context.run_config, "tool_execution", None)
    if not getattr(settings, "pre_approval_tool_input_guardrails", False):
        return False
    tool, context = _tool_named(data.context, data.agent), data.context
    asks = tool is None or tool.needs_approval
    return bool(asks) and context.get_approval_status(context.tool_name, context.tool_call_id) is None
