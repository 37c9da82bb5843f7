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
from hansard_langgraph._calls import Calls
from hansard_langgraph._episode import Episode
from hansard_langgraph._messages import contents
from hansard_langgraph._place import Place
from hansard_langgraph._updates import record_update

_MAX_RUNNING = 50_000
"""Runnables that started and never ended, as in a stream that nobody closes, are forgotten beyond this many."""
_MAX_HANDED_OVER = 1000
_TASK = "langgraph_checkpoint_ns"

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
        self._running: dict[UUID | None, Place] = {}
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
            if place := self._running.get(run_id):
                self._start_again(place, inputs, metadata)
            elif parent and (parent.episode.is_graph or parent.launcher or not _is_graph(metadata)):
                self._running[run_id] = _child(parent, inputs, metadata)
            elif (kwargs.get("name") or "").endswith("UpdateState") and "thread_id" in metadata:
                episode = self._begin(run_id, None, metadata).episode
                record_update(episode.conversation, episode.speaker, contents(inputs))
            else:
                episode = self._begin(run_id, _real(inputs), metadata, is_graph=_is_graph(metadata)).episode
                if parent:
                    episode.follow(parent.episode)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if place := self._leave(run_id):
                if calls := place.episode.calls:
                    calls.see_results(outputs, place)
                elif place.episode.input is None and not place.episode.is_graph:
                    place.episode.input = kwargs.get("inputs")  # a streamed step learns its input as it ends
                if place.starts:
                    self._complete(place.episode, outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if place := self._leave(run_id):
                self._break_off(place, error)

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
            if place := self._leave(run_id):
                first = next((choice for choices in response.generations for choice in choices), None)
                reply = getattr(first, "message", None)
                if reply is not None:
                    place.episode.reply(reply, place)
                if place.starts:
                    self._complete(place.episode, reply or (first and first.text))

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
                place = self._enter(run_id, parent_run_id, None, metadata or {})
                call = place.launcher = self._call(name, args, kwargs.get("tool_call_id"), place)
            try:
                if call:
                    call.start()
                elif self._kit.strict:
                    raise RecordingError(f"{name} was not run, because Hansard could not record it (strict=True)")
            except RecordingError as error:  # no further callback will come for this tool
                if call:
                    call.finish("not_run", error=error)
                if (left := self._leave(run_id)) and left.starts:
                    left.episode.end("error")
                raise

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if (place := self._leave(run_id)) and place.launcher:
                _calls_of(place, place.launcher).finish(place.launcher, output)
                if place.starts:
                    place.episode.end("ok")

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with self._fence:
            if (place := self._leave(run_id)) and (call := place.launcher):
                if isinstance(error, GraphInterrupt):
                    _calls_of(place, call).interrupted(call)
                else:
                    _calls_of(place, call).finish(call, error=error)
                self._break_off(place, error, call)

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        with self._fence:
            if (place := self._running.get(event.run_id)) and place.starts:
                pause = place.episode.pausing()
                pause.checkpoint = event.checkpoint_id
                pause.notice(event.interrupts, place)

    def on_resume(self, event: GraphResumeEvent) -> None:
        with self._fence:
            if (place := self._running.get(event.run_id)) and place.starts:
                place.episode.resumed_at = event.checkpoint_id
            elif place:
                place.input = None  # a resumed subagent's state is its own work

    def _begin(self, run_id: UUID, input: object, metadata: Mapping[str, Any], *, is_graph: bool = False) -> Place:
        for stale in list(islice(self._running, max(len(self._running) - _MAX_RUNNING, 0))):
            del self._running[stale]
        place = self._running[run_id] = Place(Episode(self._kit, input, metadata, is_graph=is_graph), None, metadata)
        place.starts = 1
        return place

    def _start_again(self, place: Place, input: object, metadata: Mapping[str, Any]) -> None:
        """A handler that is both bound and passed hears of a root twice. A caller can also reuse a run id."""
        if place.starts:
            place.starts += 1
            if _real(input) is not place.episode.input or metadata != place.metadata:
                place.episode.collide(input, metadata)

    def _enter(self, run_id: UUID, parent_id: UUID | None, input: object, metadata: Mapping[str, Any]) -> Place:
        parent = self._running.get(parent_id)
        if parent is None:
            return self._begin(run_id, input, metadata)
        place = self._running[run_id] = Place(parent.episode, parent.launcher, metadata)
        return place

    def _leave(self, run_id: UUID) -> Place | None:
        place = self._running.get(run_id)
        if place and place.starts > 1:
            place.starts -= 1
            return None
        return self._running.pop(run_id, None)

    def _model_start(
        self, prompt: Sequence[object], run_id: UUID, parent_id: UUID | None, metadata: Mapping[str, Any]
    ) -> None:
        with self._fence:
            if run_id not in self._running and "lc_internal_call" not in metadata:  # such as a summariser's
                self._enter(run_id, parent_id, prompt, metadata).episode.show(prompt)

    def _call(self, name: str, args: Mapping[str, Any], call_id: str | None, place: Place) -> Call:
        episode = place.episode
        if place.starts and call_id:  # the host's own loop runs what a model asked for in an earlier invocation
            requests = self._handed_over.pop((episode.conversation.thread, call_id)) or []
            if len(requests) == 1 and requests[0].name == name and not requests[0].differs(args):
                episode.earlier = requests
                return requests[0]
            causes = [cause for request in requests for cause in request.causes]
            episode.earlier = [*causes, Voice.unknown("the request for this call could not be identified")]
        elif place.starts:
            episode.input = f"[ran {name}]" if episode.speaker else None
        return episode.open().start(name, args, call_id, place)

    def _break_off(self, place: Place, error: BaseException, call: Call | None = None) -> None:
        if isinstance(error, GraphInterrupt):
            place.episode.pausing().notice(error.args[0] if error.args else (), place, call)
        if not place.starts:
            return
        if isinstance(error, GraphBubbleUp):
            place.episode.end("ok" if isinstance(error, ParentCommand) else "paused")
        else:
            place.episode.end("error" if isinstance(error, Exception) else "cancelled")

    def _complete(self, episode: Episode, output: object) -> None:
        episode.end("ok", output)
        if episode.calls and not episode.is_graph:
            for call in episode.calls.waiting:
                key = (episode.conversation.thread, call.key)
                self._handed_over.put(key, [*(self._handed_over.get(key) or ())[-8:], call])


def _child(parent: Place, input: object, metadata: Mapping[str, Any]) -> Place:
    episode, launcher = parent.episode, parent.launcher
    place = Place(episode, launcher, metadata)
    if launcher:
        is_node = metadata.get(_TASK) != parent.metadata.get(_TASK)
        if is_node and parent.input is not None and metadata.get("langgraph_step", 0) > 1:
            episode.enter_subagent(launcher, parent.input, input)
        parent.input, place.input = None, input
    elif not episode.is_graph:
        episode.input = _real(input) if episode.input is None else episode.input
    elif parent.starts:
        episode.enter_node(input, metadata)
    return place


def _is_graph(metadata: Mapping[str, Any]) -> bool:
    """Every graph puts this key in its own metadata."""
    return "ls_integration" in metadata


def _calls_of(place: Place, call: Call) -> Calls:
    """A tool that the host ran for an earlier invocation's model has no turn of its own."""
    return place.episode.calls or Calls(call.run)


def _real(input: object) -> object:
    """None for `{"input": ""}`, which a streamed chain reports as its input before it has any."""
    text = input.get("input") if type(input) is dict and len(input) == 1 else None
    return None if isinstance(text, str) and not text else input
