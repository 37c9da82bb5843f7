"""Sorts callbacks by the invocation that they belong to, and keeps recording failures out of the agent."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Self, TypeVar
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand

from hansard import Refused, Session, ThreadSessions
from hansard.kit import Call, Guard, Kit, Recent, Subagents, Voice, snapshot
from hansard_langgraph import _private as private
from hansard_langgraph._invocation import Invocation
from hansard_langgraph._messages import payload
from hansard_langgraph._provider import provider_tools
from hansard_langgraph._run_tree import RunNode, RunTree, chain_started, is_own_node, known_input, release
from hansard_langgraph._senders import FindUser, Senders
from hansard_langgraph._server import with_recording_thread
from hansard_langgraph._tool_calls import outcome
from hansard_langgraph._updates import record_update

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langgraph.callbacks import GraphInterruptEvent, GraphResumeEvent

_MAX_HANDED_OVER = 1000

Metadata = dict[str, Any] | None
T = TypeVar("T")


class HansardCallbackHandler(private.BaseHandler):
    """Records runs into `session`. Make one, and share it between runs, threads and tasks.

    Say who wrote a message with `additional_kwargs={"hansard_user_id": ...}`. The same key in the config's `metadata`
    names whoever resumes a run, or else the author of the input's last untagged message. `"hansard_scheduled": True`
    there says that a run is the host's own.

    Whoever `user` finds in a run's config, or else whoever LangGraph's server authenticated, outranks all of those,
    unless that is an account in `trust_tags_from`, which relays other people's words.

    A recording failure is logged and later written as a gap, and the agent carries on. With `strict`, a tool that
    cannot be recorded does not run. The keys of the config's `metadata` that are in `record_metadata` go into the log.
    A tool that `guards` refuse raises `hansard.Refused`, unless the agent has `middleware()`.
    """

    run_inline = True
    # These are read on every event, and the base class's properties are slower.
    ignore_llm = ignore_chat_model = ignore_chain = ignore_agent = False

    def __new__(cls, *args: Any, **options: Any) -> Self:
        chosen: type = cls
        return super().__new__(with_recording_thread(chosen) if private.on_server() else chosen)

    def __init__(
        self,
        session: Session | ThreadSessions,
        *,
        strict: bool = False,
        guards: Iterable[Guard] | None = None,
        record_metadata: Iterable[str] = (),
        user: FindUser | None = None,
        trust_tags_from: Iterable[str] = (),
    ) -> None:
        self.raise_error = strict or guards is not None
        self._kit = Kit(session, strict=strict, guards=guards, record_metadata=record_metadata)
        self._fence = self._kit.fence
        self._senders = Senders(self._kit, user, trust_tags_from)
        self._tree = RunTree(self._kit, self._senders)
        self._kit.find_current_with(self._tree.current_call)
        self._handed_over: Recent[tuple[str | None, str | None], list[Call]] = Recent(_MAX_HANDED_OVER)

    @property
    def failures(self) -> int:
        """How many times recording has failed."""
        return self._kit.failures

    def middleware(self) -> AgentMiddleware[Any, Any, Any]:
        """Return middleware for `create_agent` that gives the model a guard's refusal as the tool's result."""
        from hansard_langgraph._middleware import GuardMiddleware  # only this needs `langchain`

        return GuardMiddleware(self._kit, self._tree)

    def close(self) -> None:
        """End each open run, as `cancelled` unless it has given its reply. The session stays open."""
        with self._fence:
            for node in [node for node in self._tree.running.values() if node.starts and node.invocation.calls]:
                node.invocation.end("cancelled")
        self._kit.close()

    def __deepcopy__(self, memo: object) -> HansardCallbackHandler:
        return self  # a copied config must go on recording into the same runs

    def on_chain_start(
        self,
        serialized: dict[str, Any] | None,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: Metadata = None,
        **kwargs: Any,
    ) -> None:
        with self._fence:
            metadata = metadata or {}
            if node := self._tree.get(run_id):
                sender = self._senders.of(metadata, outermost=parent_run_id is None)
                self._tree.start_again(node, inputs, metadata, sender)
                return
            parent = self._tree.parent(parent_run_id, inputs, metadata)
            if parent and (parent.invocation.owns_chains or parent.launcher or not private.is_graph(metadata)):
                chain_started(self._tree.child(run_id, parent, inputs, metadata), parent, inputs)
            elif private.is_state_update(kwargs.get("name"), metadata):
                sender = self._senders.of(metadata, outermost=parent_run_id is None, is_update=True)
                invocation = self._tree.begin(run_id, None, metadata, sender).invocation
                invocation.owns_chains = invocation.wraps = True  # a router runs inside it, and brings no message
                record_update(invocation.conversation, sender, payload(inputs), private.step_before_update())
            else:
                is_graph = private.is_graph(metadata)
                sender = self._senders.of(metadata, outermost=parent_run_id is None)
                unreported = is_graph and not private.REPORTS_PAUSES and not sender.nested
                frame = private.caller() if unreported else None
                complete = private.with_thread(metadata, frame)
                node = self._tree.begin(run_id, known_input(inputs), complete, sender, is_graph=is_graph)
                node.frame = frame
                if node.invocation.resumes or (is_graph and "thread_id" in complete):
                    node.invocation.frame = frame or private.caller()
                if parent:
                    node.invocation.follow(parent.invocation)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if not (node := self._tree.leave(run_id)):
                return
            invocation, (given, frame) = node.invocation, release(node)
            if invocation.calls:
                unobserved = node.is_graph_node and not node.shows_work and node.kind in ("code", "remote")
                if not (unobserved and invocation.see_unobserved_node(given, outputs, node)) and node.unseen:
                    invocation.calls.note_unseen(node.unseen, node)
                if invocation.calls.expects_results and not (node.starts and invocation.is_graph):
                    invocation.calls.see_results(outputs, node, given)
            elif invocation.input is None and not invocation.is_graph:
                invocation.input = kwargs.get("inputs")  # a streamed step learns its input as it ends
            if is_own_node(node):
                invocation.node_ended(given, outputs, node)
            if frame and private.breakpoint_reached(frame):
                invocation.pausing()
            if node.starts:
                self._complete(invocation, outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if not (node := self._tree.leave(run_id)):
                return
            given, _ = release(node)
            if node.is_graph_node and node.kind == "remote" and not isinstance(error, GraphInterrupt):
                node.invocation.see_unobserved_node(given, None, node)
            elif node.unseen and node.is_graph_node and not isinstance(error, GraphInterrupt):
                node.invocation.open().note_unseen(node.unseen, node)
            if is_own_node(node) and isinstance(error, ParentCommand):  # a handoff
                node.invocation.node_ended(given, error.args[0], node)
            elif is_own_node(node):
                node.invocation.replies.node_failed()
            _end_with_error(node, error)

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: Metadata = None,
        **kwargs: Any,
    ) -> None:
        self._model_start(messages[0], run_id, parent_run_id, metadata or {}, kwargs.get("invocation_params"))

    def on_llm_start(
        self,
        serialized: dict[str, Any],
        prompts: list[str],
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: Metadata = None,
        **kwargs: Any,
    ) -> None:
        self._model_start([("human", prompt) for prompt in prompts], run_id, parent_run_id, metadata or {}, None)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if node := self._tree.leave(run_id, may_leave_work=False):
                first = next(chain.from_iterable(response.generations), None)
                reply = getattr(first, "message", None)
                if first and reply is None:
                    reply = AIMessage(first.text, response_metadata=first.generation_info or {})
                if reply is not None:
                    node.invocation.model_replied(reply, node)
                if node.unseen:
                    node.invocation.open().note_unseen(node.unseen, node)
                if node.starts:
                    self._complete(node.invocation, reply)

    def on_retriever_start(
        self,
        serialized: dict[str, Any] | None,
        query: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: Metadata = None,
        **kwargs: Any,
    ) -> None:
        """Follow a retriever, which is no action, because a model or tool inside it belongs to the run around it."""
        with self._fence:
            if not self._tree.get(run_id):
                self._tree.enter(run_id, parent_run_id, query, metadata or {})

    def on_retriever_end(self, documents: object, *, run_id: UUID, **kwargs: Any) -> None:
        self.on_chain_end(None, run_id=run_id)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        """End a model call that failed or was left, by which time its provider may have run tools."""
        with self._fence:
            if node := self._tree.leave(run_id, may_leave_work=False):
                node.invocation.open().note_unseen(provider_tools(node.input), node)
                _end_with_error(node, error)

    on_retriever_error = on_chain_error

    @private.awaitable_as("_on_tool_start_async")
    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        if not self._tree.get(run_id):
            call, name, args = self._record(self._tool_requested, serialized, input_str, run_id, kwargs)
            parent = self._tree.get(kwargs.get("parent_run_id"))
            try:
                # An async agent runs a plain function in a thread, and a guard's client may be bound to its loop.
                if parent and parent.loop and parent.loop[1] != threading.get_ident() and self._kit.is_guarded(name):
                    asyncio.run_coroutine_threadsafe(self._kit.astart(call, name, args), parent.loop[0]).result()
                else:
                    self._kit.start(call, name, args)
            except BaseException as error:
                self._record(self._tool_stopped, call, run_id, error)
                raise

    async def _on_tool_start_async(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any
    ) -> None:
        """Do as `on_tool_start` does, but let the event loop go on while a guard is awaited."""
        if not self._tree.get(run_id):
            call, name, args = await self._arecord(self._tool_requested, serialized, input_str, run_id, kwargs)
            try:
                await self._kit.astart(call, name, args)
            except BaseException as error:
                await self._arecord(self._tool_stopped, call, run_id, error)
                raise

    @private.awaitable_as("_on_tool_end_async")
    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if (node := self._tree.leave(run_id)) and (call := node.launcher):
                status, result = _tool_outcome(node, call, output, None)
                call.finish(status, **result)
                if node.starts:
                    node.invocation.end("ok")

    async def _on_tool_end_async(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        """Do as `on_tool_end` does, but let the event loop go on while a large result is written."""
        writing = node = None
        with self._fence:
            if (node := self._tree.leave(run_id)) and (call := node.launcher):
                status, result = _tool_outcome(node, call, output, None)
                writing = call.afinish(status, **result)
        try:
            if writing:
                await writing
        finally:
            if node and node.starts:
                with self._fence:
                    node.invocation.end("ok")

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if (node := self._tree.leave(run_id)) and (call := node.launcher):
                status, result = _tool_outcome(node, call, None, error)
                if not isinstance(error, GraphInterrupt):
                    call.finish(status, **result)
                _end_with_error(node, error, call)

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        with self._fence:
            if (node := self._tree.get(event.run_id)) and node.starts:
                pause = node.invocation.pausing()
                pause.checkpoint = event.checkpoint_id
                pause.notice(event.interrupts, node)

    def on_resume(self, event: GraphResumeEvent) -> None:
        with self._fence:
            if (node := self._tree.get(event.run_id)) and node.starts:
                node.invocation.resumes, node.invocation.resumed_at = node.invocation.is_graph, event.checkpoint_id

    def _record(self, work: Callable[..., T], /, *args: Any) -> T:
        """Do the part of a callback that touches the log. `with_recording_thread` replaces this and `_arecord`."""
        return work(*args)

    async def _arecord(self, work: Callable[..., T], /, *args: Any) -> T:
        return work(*args)

    def _model_start(
        self,
        prompt: Sequence[object],
        run_id: UUID,
        parent_id: UUID | None,
        metadata: Mapping[str, Any],
        params: Metadata,
    ) -> None:
        with self._fence:
            if not self._tree.get(run_id) and not self._tree.is_internal_call(parent_id, metadata):
                node = self._tree.enter(run_id, parent_id, prompt, metadata)
                node.invocation.model_started(prompt, node)
                node.input, node.unseen = params, private.dropped_tools(metadata, params)

    def _tool_requested(
        self, serialized: dict[str, Any], input_str: str, run_id: UUID, given: Mapping[str, Any]
    ) -> tuple[Call | None, str, Mapping[str, Any]]:
        """Return the call of a tool that is about to run, or None if recording failed, with its name and arguments."""
        name, inputs, call = serialized.get("name") or "?", given.get("inputs"), None
        args = {"input": input_str} if inputs is None else snapshot(inputs)
        with self._fence:
            node = self._tree.enter(run_id, given.get("parent_run_id"), args, given.get("metadata") or {})
            node.input, node.frame = args, private.caller()
            if node.starts:  # a tool's arguments are no message
                node.invocation.input = None
            call = node.launcher = self._call(name, args, given.get("tool_call_id"), node)
            node.kind, node.subagents = "code", Subagents(call)
        return call, name, args

    def _tool_stopped(self, call: Call | None, run_id: UUID, error: BaseException) -> None:
        """End a tool that was kept from running, for which no further callback will come."""
        with self._fence:
            if call and not isinstance(error, Refused):
                call.finish("not_run", error=error)
            if (left := self._tree.leave(run_id, may_leave_work=False)) and left.starts:
                left.invocation.end("error")

    def _call(self, name: str, args: Mapping[str, Any], call_id: str | None, node: RunNode) -> Call:
        invocation = node.invocation
        if node.starts and call_id is not None:  # the host's own loop runs what a model asked for earlier
            requests = self._handed_over.pop((invocation.conversation.thread, node.key(call_id))) or []
            fitting = [request for request in requests if request.name == name and not request.differs(args)]
            if len(fitting) == 1:
                requests.remove(fitting[0])
                if requests:
                    self._handed_over.put((invocation.conversation.thread, node.key(call_id)), requests)
                invocation.earlier = fitting
                return fitting[0]
            causes = [cause for request in requests for cause in request.causes]
            invocation.earlier = [*causes, Voice.unknown("the request for this call could not be identified")]
        elif node.starts:
            invocation.input = f"[ran {name}]" if invocation.speaker else None
        return invocation.open().start(name, args, call_id, node)

    def _complete(self, invocation: Invocation, output: object) -> None:
        invocation.end("ok", output)
        if invocation.calls and not invocation.is_graph:
            for call in invocation.calls.waiting:
                key = (invocation.conversation.thread, call.key)
                self._handed_over.put(key, [*(self._handed_over.get(key) or ())[-8:], call])


def _tool_outcome(node: RunNode, call: Call, output: object, error: BaseException | None) -> tuple[str, dict[str, Any]]:
    given, frame = release(node)
    seen = private.ToolRun(None)
    with call.run.kit.fence:  # a result is still written if its arguments cannot be read
        seen = private.tool_run(frame, given)
        if seen.args is not given:
            call.note_schema(given, seen.args)
        if private.may_be_remote() and node.invocation.calls:
            node.invocation.calls.note_unseen(private.remote_graphs_of(frame), node)
    if node.invocation.calls:
        node.invocation.calls.tool_ended(call)
    return outcome(output, error, seen)


def _end_with_error(node: RunNode, error: BaseException, call: Call | None = None) -> None:
    if isinstance(error, GraphInterrupt):
        node.invocation.pausing().notice(error.args[0] if error.args else (), node, call)
    if not node.starts:
        return
    if isinstance(error, GraphBubbleUp):
        node.invocation.end("ok" if isinstance(error, ParentCommand) else "paused")
    else:
        node.invocation.end("error" if isinstance(error, Exception) else "cancelled")
