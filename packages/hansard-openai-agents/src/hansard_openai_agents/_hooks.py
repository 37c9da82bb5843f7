"""Translates the SDK's hooks. `RunHooks` see the run's own agents, and `AgentHooks` see those used as tools."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from agents import (
    Agent,
    ApplyPatchTool,
    ComputerTool,
    FunctionTool,
    Handoff,
    LocalShellTool,
    ModelResponse,
    RunConfig,
    ShellTool,
)
from agents.lifecycle import AgentHooksBase, RunHooksBase
from agents.run import CallModelData
from agents.tool_context import ToolContext

from hansard.kit import Call, Voice
from hansard_openai_agents import _private
from hansard_openai_agents._calls import Context
from hansard_openai_agents._items import as_items, has_tag, input_items, text_of, untagged, user_texts
from hansard_openai_agents._tools import Scope, add_guardrail, current, wrap

Hook = Callable[..., Awaitable[None]]

_KINDS_OF_TOOL: dict[type, str] = {
    ShellTool: "shell_call",
    LocalShellTool: "local_shell_call",
    ApplyPatchTool: "apply_patch_call",
    ComputerTool: "computer_call",
}
_STORED_HISTORY = ("session", "conversation_id", "previous_response_id")


class _Hooks:
    """These are the hooks that both kinds have. Each is followed by the host's own, which may stop a tool first."""

    def __init__(self, hosts: object, kind: type) -> None:
        self.hosts = hosts
        for name in filter(lambda name: name.startswith("on_"), dir(kind) if hosts else ()):
            pair = getattr(self, name), getattr(hosts, name)
            setattr(self, name, _in_turn(*(reversed(pair) if name == "on_tool_start" else pair)))

    def scope_of(self, context: Context) -> Scope | None:
        """Return the scope in which to record a hook, or None if it is not for these hooks to record."""
        raise NotImplementedError

    async def on_llm_start(self, context: Context, agent: Agent[Any], system_prompt: object, input_items: Any) -> None:
        if not (scope := self.scope_of(context)):
            return
        recording, tagged = scope.recording, list(input_items)
        if any(map(has_tag, tagged)):  # from a session, a queue or a filter
            input_items[:] = map(untagged, tagged)
        await recording.read_ahead(agent)
        with recording.kit.fence:
            _private.watch_finish_reasons(_finish_reasons)
        with recording.kit.fence:
            prompt = as_items(tagged)
            if isinstance(self, RunRecorder):
                recording.see_prompt(context, agent, prompt)
            calls = recording.begin()
            calls.see_decisions(context, agent.name)
            calls.see_outputs(context, prompt)

    async def on_llm_end(self, context: Context, agent: Agent[Any], response: ModelResponse) -> None:
        if not (scope := self.scope_of(context)):
            return
        recording, handoff = scope.recording, None
        add_guardrail(agent)
        with recording.kit.fence:
            calls, items, causes = recording.begin(), as_items(response.output), None
            if isinstance(self, RunRecorder):
                recording.see_response(context, response, items, agent.model_settings)
            else:
                recording.see_subagent_response(response)
                causes = scope.subagent_causes()
            requested = calls.see_response(context, items, causes)
            if text := "\n".join(text_of(item) for item in items if item.get("role") == "assistant").strip():
                calls.run.say(text, causes=causes)
            if scope.execution:
                scope.execution.requested += requested
            if handoff := _handoff_among(requested, agent):
                calls.awaited[handoff].kind = "handoff"
        if handoff:  # the host's own `on_handoff` runs before any hook, so this is the last chance to refuse it
            await handoff.astart()

    async def on_tool_start(self, context: Context, agent: Any, tool: Any) -> None:
        if not (scope := self.scope_of(context)):
            return
        await scope.recording.read_ahead(agent)
        with scope.recording.kit.fence:
            _private.watch_plain_runs(_around_plain_run)
        if not (isinstance(tool, FunctionTool) and isinstance(context, ToolContext)):
            for call in _calls_of(scope, context, agent, tool) or [None]:
                if not (call and call.running):
                    await scope.recording.kit.astart(call, tool.name)
            return
        execution = scope.execution_in(context, agent)
        if execution.call and execution.read_args(tool) and execution.allowed:
            await execution.call.aguard(execution.args)
        if not execution.allowed:
            wrap(tool, agent.mcp_servers)
        context.run_config = watching(context.run_config)
        with scope.recording.kit.fence:
            execution.begin()

    async def on_tool_end(self, context: Context, agent: Any, tool: Any, result: object) -> None:
        if not ((scope := self.scope_of(context)) and isinstance(tool, FunctionTool)):
            return
        if execution := scope.executions.pop(id(context), None):
            await scope.finish(execution, tool, result)
        elif (calls := scope.recording.calls) and isinstance(context, ToolContext):
            for call in calls.launchers:  # its subagent was resumed without it
                if call in calls.awaited and calls.awaited[call].id == context.tool_call_id:
                    del calls.awaited[call]
                    await call.afinish("ok" if calls.subagent_ended else "unknown", output=result)

    def _see_handoff(self, context: Context, source: Agent[Any]) -> None:
        if scope := self.scope_of(context):
            with scope.recording.kit.fence:
                calls = scope.recording.begin()
                calls.see_decisions(context, source.name)
                calls.see_handoff(context)


class RunRecorder(_Hooks, RunHooksBase[Any, Agent[Any]]):
    """These hooks record one run's own agents."""

    def __init__(self, scope: Scope, hosts: object) -> None:
        super().__init__(hosts, RunHooksBase)
        self._scope = scope

    def scope_of(self, context: Context) -> Scope:
        self._scope.hooked[id(context)] = context
        return self._scope

    async def on_handoff(self, context: Context, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self._see_handoff(context, from_agent)


class SubagentRecorder(_Hooks, AgentHooksBase[Any, Agent[Any]]):
    """These hooks stay on an agent, and record it whenever it runs within a recorded run."""

    def __init__(self, hosts: object) -> None:
        super().__init__(hosts, AgentHooksBase)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("hosts"), name)

    def scope_of(self, context: Context) -> Scope | None:
        scope = current.get()
        return scope if scope and id(context) not in scope.hooked else None

    async def on_handoff(self, context: Context, agent: Agent[Any], source: Agent[Any]) -> None:
        if self.scope_of(context):
            watch(agent)
            self._see_handoff(context, source)

    async def on_end(self, context: Context, agent: Agent[Any], output: object) -> None:
        if (scope := current.get()) and (calls := scope.recording.calls):
            calls.subagent_ended = True
            if scope.execution:
                scope.execution.requested.clear()


def watch(agent: Agent[Any]) -> None:
    """Have an agent recorded whenever it runs within a recorded run."""
    add_guardrail(agent)
    if not isinstance(agent.hooks, SubagentRecorder):
        agent.hooks = SubagentRecorder(agent.hooks)


def watching(config: RunConfig | None) -> RunConfig:
    """Return a copy of `config` that finds subagents, which inherit their caller's config but not its hooks."""
    if config and isinstance(config.call_model_input_filter, _Watcher):
        return config
    config = copy(config) if config else RunConfig()
    config.call_model_input_filter = _Watcher(config.call_model_input_filter)
    return config


@dataclass
class _Watcher:
    hosts: Any

    def __call__(self, data: CallModelData[Any]) -> Any:
        watch(data.agent)
        return self.hosts(data) if self.hosts else data.model_data


@contextmanager
def _around_plain_run(agent: Agent[Any], input: object, options: dict[str, Any]) -> Iterator[None]:
    """Record an agent that a recorded tool runs, with doubt if it may be serving someone else."""
    scope = current.get()
    if scope and scope.execution and not isinstance(options.get("hooks"), RunRecorder):
        with scope.recording.kit.fence:
            watch(agent)
            if any(options.get(name) is not None for name in _STORED_HISTORY):
                scope = replace(scope, doubt=Voice.unknown("a subagent that may have been given other people's words"))
            scope.begin_subagent(user_texts(as_items(input_items(input))) if isinstance(input, str | list) else ())
            scope = replace(scope, saw_input=True)
    token = current.set(scope)
    try:
        yield
    finally:
        current.reset(token)


def _finish_reasons() -> _private.FinishReasons | None:
    scope = current.get()
    return scope.recording.finish_reasons if scope and scope.execution is None else None


def _in_turn(first: Hook, second: Hook) -> Hook:
    async def both(*args: Any, **options: Any) -> None:
        await first(*args, **options)
        await second(*args, **options)

    return both


def _handoff_among(calls: list[Call], agent: Agent[Any]) -> Call | None:
    """Return the first call that hands off, since the SDK makes no other."""
    names = [
        each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each) for each in agent.handoffs
    ]
    return next((call for call in calls if call.name in names), None)


def _calls_of(scope: Scope, context: Context, agent: Agent[Any], tool: object) -> list[Call | None]:
    """Return the calls that a shell or the like may be about to run. The SDK does not always say which one it is."""
    with scope.recording.kit.fence:
        calls = scope.recording.begin()
        calls.see_decisions(context, agent.name)
        kind = next((kind for each, kind in _KINDS_OF_TOOL.items() if isinstance(tool, each)), "custom_tool_call")
        found = [call for call, each in calls.awaited.items() if each.kind == kind]
        return [call for call in found if call.key == getattr(context, "tool_call_id", None)] or [*found]
    return []
