"""The capability that a host gives its agents, and the hooks that it installs in each run."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from pydantic_ai import (
    AgentRunResult,
    CallToolsNode,
    ModelRequestNode,
    RunContext,
    ToolDefinition,
    UserPromptNode,
)
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset

from hansard import UNKNOWN, Session, ThreadSessions
from hansard.kit import Guard, Kit, under_asyncio
from hansard_pydantic_ai._agent_run import AgentRun
from hansard_pydantic_ai._execution import RecordedToolset, Tool, ToolRunner, current_launch
from hansard_pydantic_ai._messages import tag_in

UserFunction = Callable[[RunContext[Any]], object]


class _Innermost(AbstractCapability[Any]):
    """This is a capability whose hooks run closest to the model and the tools."""

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")


class HansardCapability(_Innermost):
    """The capability records the runs of every agent that is given it. Any number of agents and runs can share one.

    `user` returns the authenticated person behind a run, who outranks every tag. Under `strict`, a tool that cannot
    be recorded does not run. `record_metadata` lists the keys of a run's metadata that go into the log.
    """

    def __init__(
        self,
        session: Session | ThreadSessions,
        *,
        guards: Iterable[Guard] | None = None,
        user: UserFunction | None = None,
        record_metadata: Iterable[str] = (),
        strict: bool = False,
    ) -> None:
        self._kit = Kit(session, strict=strict, guards=guards, record_metadata=record_metadata)
        self._user = user

    @property
    def failures(self) -> int:
        """How many times recording has failed."""
        return self._kit.failures

    def close(self) -> None:
        """End the runs that are still open. The session stays open."""
        self._kit.close()

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        return _RunHooks(self._kit, self._user)


class RecordedAgent(WrapperAgent[Any, Any]):
    """A recorded agent adds a capability to each run of the agent that it wraps."""

    def __init__(self, wrapped: AbstractAgent[Any, Any], capability: HansardCapability) -> None:
        super().__init__(wrapped)
        self._capability = capability

    def iter(self, *args: Any, **options: Any) -> Any:
        options["capabilities"] = [*(options.get("capabilities") or ()), self._capability]
        return self.wrapped.iter(*args, **options)


class _RunHooks(_Innermost):
    """The hooks pass one run's events to its `AgentRun`, and keep a failure to record out of the agent.

    They read a node's result, and not the node as it starts, because a host may stream a node before that hook.
    """

    def __init__(self, kit: Kit, user: UserFunction | None) -> None:
        self._kit, self._user = kit, user
        self._run: AgentRun | None = None
        self._tools = ToolRunner(kit)
        self._task: asyncio.Task[object] | None = None
        """The host's task that started the run."""

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[Any]]) -> AgentRunResult[Any]:
        kit, result, error = self._kit, None, None
        twins = (each for each in ctx.capabilities.values() if isinstance(each, _RunHooks) and each._kit is kit)
        if next(twins, self) is not self:  # both the agent and this run were given the capability
            self._tools.bypass = True
            return await handler()  # type: ignore[no-any-return]
        launch = current_launch.get()
        # A running tool's agent is its launcher's, and may lack the `deps` that `user` reads.
        caller, authenticated = (launch.parent.named, False) if launch and launch.call.running else self._caller(ctx)
        with kit.fence:
            self._run = self._tools.run = AgentRun(kit, ctx, caller, authenticated, launch)
        try:
            result = await handler()
            return result  # type: ignore[no-any-return]
        except BaseException as raised:
            error = raised
            raise
        finally:
            with kit.fence:
                if self._run:
                    self._run.end(result, error)

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        if not (run := self._run):
            return result
        run.messages = ctx.messages
        request = result.request if isinstance(result, ModelRequestNode) else None
        response = result.model_response if isinstance(result, CallToolsNode) else None
        if isinstance(node, UserPromptNode):
            kit, thread = self._kit, run.thread  # a run with no history reads nothing from the log
            conversation = await kit.aconversation(thread) if ctx.messages else kit.conversation(thread)
            with self._kit.fence:
                resumed = response if response and response.tool_calls else None
                run.begin(conversation, request, resumed, node.deferred_tool_results)
            if run.launch and run.unnamed_job is not None:  # outside the fence, as the launcher may have another kit
                run.launch.subagents.begin(run.unnamed_job, task=self._task)
            return result
        with self._kit.fence:
            if isinstance(node, ModelRequestNode):
                run.read_response(response)
            if request:
                run.next_request(request)
        return result

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        with self._kit.fence:
            if run := self._run:
                run.messages = ctx.messages
                run.before_request(request_context)
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Later releases call this before each attempt, as when another model takes over from one that failed."""
        if self._run:
            self._run.outage = False
        return request_context

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if self._run:
            self._run.outage = True
        raise error

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        with self._kit.fence:
            if run := self._run:
                run.model_responded(response)
        return response

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        if ctx.tool_call_approved and self._run:
            with self._kit.fence:
                self._run.calls.note_approval(call, ctx.tool_call_metadata)
        return args

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        if self._task is None and under_asyncio():  # the async hooks run in tasks of their own
            self._task = asyncio.current_task()
        return RecordedToolset(toolset, self._tools)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any], handler: Tool
    ) -> Any:
        return await self._tools.enter(ctx, call, tool_def, args, handler)

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Tool
    ) -> Any:
        return await self._tools.run_output_function(ctx, output_context, output, handler)

    def _caller(self, ctx: RunContext[Any]) -> tuple[str | None, bool]:
        """Return whom the run as a whole names, and whether `user` vouches for them."""
        user: object = UNKNOWN  # if `user` raises
        with self._kit.fence:
            user = self._user(ctx) if self._user else None
        if user is not None:
            return self._kit.user(user), True
        tag = tag_in(ctx.metadata)
        user = getattr(ctx, "user_id", None) if tag is None else tag
        return None if user is None else self._kit.user(user), False
