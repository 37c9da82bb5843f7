"""The callback handler: it sorts callbacks by the run that they belong to, and keeps failures out of the agent."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent, GraphResumeEvent
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand

from hansard import Session
from hansard.kit import Call, Kit, Recent, RecordingError, Voice
from hansard_langgraph import _private as private
from hansard_langgraph._invocation import Invocation, RunNode
from hansard_langgraph._messages import payload
from hansard_langgraph._tool_calls import ToolCalls
from hansard_langgraph._updates import record_update

_MAX_RUNNING = 50_000
"""Runnables that started and never ended, as in a stream that nobody closes, are forgotten beyond this many."""
_MAX_HANDED_OVER = 1000

Metadata = dict[str, Any] | None


class HansardCallbackHandler(GraphCallbackHandler):
    """Records runs into `session`. Make one, and share it between runs, threads and tasks.

    Say who wrote a message with `additional_kwargs={"hansard_user_id": ...}`. The same key in the config's `metadata`
    names whoever resumes a run, or else the author of the input's last untagged message. `"hansard_scheduled": True`
    there says that a run is the host's own.

    A recording failure is logged and later written as a gap, and the agent carries on. With `strict`, a tool that
    cannot be recorded does not run.
    """

    run_inline = True
    # These are read on every event, and the base class's properties are slower.
    ignore_llm = ignore_chat_model = ignore_chain = ignore_agent = False

    def __init__(self, session: Session, *, strict: bool = False) -> None:
        self.raise_error = strict
        self._kit = Kit(session, strict=strict)
        self._fence = self._kit.fence
        self._running: dict[UUID | None, RunNode] = {}
        self._handed_over: Recent[tuple[str | None, str | None], list[Call]] = Recent(_MAX_HANDED_OVER)

    @property
    def failures(self) -> int:
        """How many times recording has failed."""
        return self._kit.failures

    def close(self) -> None:
        """End the runs that are still open as `cancelled`. The session stays open."""
        self._kit.close()

    def __deepcopy__(self, memo: object) -> "HansardCallbackHandler":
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
            parent = self._running.get(parent_run_id)
            if node := self._running.get(run_id):
                self._start_again(node, inputs, metadata)
            elif parent and (parent.invocation.is_graph or parent.launcher or not private.is_graph(metadata)):
                self._running[run_id] = _child(parent, inputs, metadata)
            elif private.is_state_update(kwargs.get("name"), metadata):
                invocation = self._begin(run_id, None, metadata).invocation
                record_update(invocation.conversation, invocation.speaker, payload(inputs))
            else:
                invocation = self._begin(
                    run_id, _known_input(inputs), metadata, is_graph=private.is_graph(metadata)
                ).invocation
                if parent:
                    invocation.follow(parent.invocation)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if node := self._leave(run_id):
                if calls := node.invocation.calls:
                    calls.see_results(outputs, node)
                elif node.invocation.input is None and not node.invocation.is_graph:
                    node.invocation.input = kwargs.get("inputs")  # a streamed step learns its input as it ends
                if node.starts:
                    self._complete(node.invocation, outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if node := self._leave(run_id):
                self._end_with_error(node, error)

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
        self._model_start(messages[0], run_id, parent_run_id, metadata or {})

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
        self._model_start([("human", prompt) for prompt in prompts], run_id, parent_run_id, metadata or {})

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if node := self._leave(run_id):
                first = next((choice for choices in response.generations for choice in choices), None)
                reply = getattr(first, "message", None)
                if reply is not None:
                    node.invocation.model_replied(reply, node)
                if node.starts:
                    self._complete(node.invocation, reply or (first and first.text))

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
        """A retriever is no action, but a model or tool inside it belongs to the run around it."""
        with self._fence:
            if run_id not in self._running:
                self._enter(run_id, parent_run_id, query, metadata or {})

    def on_retriever_end(self, documents: object, *, run_id: UUID, **kwargs: Any) -> None:
        self.on_chain_end(None, run_id=run_id)

    on_llm_error = on_retriever_error = on_chain_error

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: Metadata = None,
        inputs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        name, args = serialized.get("name") or "?", {"input": input_str} if inputs is None else inputs
        with self._fence:
            if run_id in self._running:
                return
            call = None
            with self._fence:
                node = self._enter(run_id, parent_run_id, None, metadata or {})
                call = node.launcher = self._call(name, args, kwargs.get("tool_call_id"), node)
            try:
                if call:
                    call.start()
                elif self._kit.strict:
                    raise RecordingError(f"{name} was not run, because Hansard could not record it (strict=True)")
            except RecordingError as error:  # no further callback will come for this tool
                if call:
                    call.finish("not_run", error=error)
                if (left := self._leave(run_id)) and left.starts:
                    left.invocation.end("error")
                raise

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if (node := self._leave(run_id)) and node.launcher:
                _calls_of(node, node.launcher).finish(node.launcher, output)
                if node.starts:
                    node.invocation.end("ok")

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if (node := self._leave(run_id)) and (call := node.launcher):
                if isinstance(error, GraphInterrupt):
                    _calls_of(node, call).interrupted(call)
                else:
                    _calls_of(node, call).finish(call, error=error)
                self._end_with_error(node, error, call)

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        with self._fence:
            if (node := self._running.get(event.run_id)) and node.starts:
                pause = node.invocation.pausing()
                pause.checkpoint = event.checkpoint_id
                pause.notice(event.interrupts, node)

    def on_resume(self, event: GraphResumeEvent) -> None:
        with self._fence:
            if (node := self._running.get(event.run_id)) and node.starts:
                node.invocation.resumed_at = event.checkpoint_id
            elif node:
                node.input = None  # a resumed subagent's state is its own work

    def _begin(self, run_id: UUID, input: object, metadata: Mapping[str, Any], *, is_graph: bool = False) -> RunNode:
        for stale in list(islice(self._running, max(len(self._running) - _MAX_RUNNING, 0))):
            del self._running[stale]
        invocation = Invocation(self._kit, input, metadata, is_graph=is_graph)
        node = self._running[run_id] = RunNode(metadata, None, invocation, starts=1)
        return node

    def _start_again(self, node: RunNode, input: object, metadata: Mapping[str, Any]) -> None:
        """A handler that is both bound and passed hears of a root twice. A caller can also reuse a run id."""
        if node.starts:
            node.starts += 1
            if _known_input(input) is not node.invocation.input or metadata != node.metadata:
                node.invocation.collide(input, metadata)

    def _enter(self, run_id: UUID, parent_id: UUID | None, input: object, metadata: Mapping[str, Any]) -> RunNode:
        parent = self._running.get(parent_id)
        if parent is None:
            return self._begin(run_id, input, metadata)
        node = self._running[run_id] = RunNode(metadata, parent.launcher, parent.invocation)
        return node

    def _leave(self, run_id: UUID) -> RunNode | None:
        node = self._running.get(run_id)
        if node and node.starts > 1:
            node.starts -= 1
            return None
        return self._running.pop(run_id, None)

    def _model_start(
        self, prompt: Sequence[object], run_id: UUID, parent_id: UUID | None, metadata: Mapping[str, Any]
    ) -> None:
        with self._fence:
            if run_id not in self._running and not private.is_internal_call(metadata):
                self._enter(run_id, parent_id, prompt, metadata).invocation.model_started(prompt)

    def _call(self, name: str, args: Mapping[str, Any], call_id: str | None, node: RunNode) -> Call:
        invocation = node.invocation
        if node.starts and call_id:  # the host's own loop runs what a model asked for in an earlier invocation
            requests = self._handed_over.pop((invocation.conversation.thread, call_id)) or []
            if len(requests) == 1 and requests[0].name == name and not requests[0].differs(args):
                invocation.earlier = requests
                return requests[0]
            causes = [cause for request in requests for cause in request.causes]
            invocation.earlier = [*causes, Voice.unknown("the request for this call could not be identified")]
        elif node.starts:
            invocation.input = f"[ran {name}]" if invocation.speaker else None
        return invocation.open().start(name, args, call_id, node)

    def _end_with_error(self, node: RunNode, error: BaseException, call: Call | None = None) -> None:
        if isinstance(error, GraphInterrupt):
            node.invocation.pausing().notice(error.args[0] if error.args else (), node, call)
        if not node.starts:
            return
        if isinstance(error, GraphBubbleUp):
            node.invocation.end("ok" if isinstance(error, ParentCommand) else "paused")
        else:
            node.invocation.end("error" if isinstance(error, Exception) else "cancelled")

    def _complete(self, invocation: Invocation, output: object) -> None:
        invocation.end("ok", output)
        if invocation.calls and not invocation.is_graph:
            for call in invocation.calls.waiting:
                key = (invocation.conversation.thread, call.key)
                self._handed_over.put(key, [*(self._handed_over.get(key) or ())[-8:], call])


def _child(parent: RunNode, input: object, metadata: Mapping[str, Any]) -> RunNode:
    invocation, launcher = parent.invocation, parent.launcher
    node = RunNode(metadata, launcher, invocation)
    if launcher:
        is_node = private.task_path(metadata) != private.task_path(parent.metadata)
        if is_node and parent.input is not None and metadata.get("langgraph_step", 0) > 1:
            invocation.enter_subagent(launcher, parent.input, input)
        parent.input, node.input = None, input
    elif not invocation.is_graph:
        invocation.input = _known_input(input) if invocation.input is None else invocation.input
    elif parent.starts:
        invocation.enter_node(input, metadata)
    return node


def _calls_of(node: RunNode, call: Call) -> ToolCalls:
    """A tool that the host ran for an earlier invocation's model has no turn of its own."""
    return node.invocation.calls or ToolCalls(call.run)


def _known_input(input: object) -> object:
    """Return the input, or None for `{"input": ""}`, which a streamed chain reports before it has any."""
    text = input.get("input") if type(input) is dict and len(input) == 1 else None
    return None if isinstance(text, str) and not text else input
