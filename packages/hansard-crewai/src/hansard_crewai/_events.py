"""This module listens to CrewAI while any hooks are open, and hands each hook call and event to its scope."""

import logging
import threading
import warnings
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

from crewai import BaseLLM, Task
from crewai.agents.agent_builder.base_agent_executor import BaseAgentExecutor
from crewai.hooks.dispatch import HookAborted, InterceptionPoint, unregister

from hansard_crewai import _private, _scopes, _tool_calls
from hansard_crewai._crews import CrewScope, start_task
from hansard_crewai._flows import FlowScope, last_recording, resumed_run, resuming_words
from hansard_crewai._provider_calls import record_provider_calls
from hansard_crewai._recording import Recording
from hansard_crewai._saved import RECALLED
from hansard_crewai._scopes import Scope, open_recordings, owner_of
from hansard_crewai._tool_calls import ToolCallScope
from hansard_crewai._turns import AgentTurn, KickoffTurn

_logger = logging.getLogger("hansard")
_lock = threading.Lock()

_FINISHED = ("stop", "end_turn", "stop_sequence", "completed", "tool_calls", "tool_use")
"""The providers' reasons for a reply that the model itself ended. Any other, such as `length`, cut it short."""


def attach(recording: Recording) -> None:
    with _lock:
        open_recordings.append(recording)
    _register()


def _register() -> None:
    """Register the hooks. Each run does it again, since a host that clears its own hooks clears these too."""
    with _lock:
        for point, hook in _HOOKS.items() if open_recordings else ():
            _private.put_first(point, hook)
        if any(recording.has_guards for recording in open_recordings):
            _tool_calls.put_guards_last()


def detach(recording: Recording) -> None:
    with _lock:
        if recording.closed:
            return
        recording.closed = True
        open_recordings.remove(recording)
        if not open_recordings:
            for point, hook in _HOOKS.items():
                unregister(point, hook)
            unregister(InterceptionPoint.PRE_TOOL_CALL, _tool_calls.guard_tool)
    recording.kit.close()


def _begin(recording: Recording | None, subject: object, open_scope: Callable[[Recording], None]) -> None:
    if recording is None:
        return
    if recording.closed:
        warnings.warn("A CrewAI run was not recorded, because its hooks are closed", RuntimeWarning, stacklevel=1)
        Scope(recording, subject).enter()  # so that no other hooks take it up
        return
    _register()
    if not isinstance(subject, Task) or not isinstance(_scopes.current(), CrewScope):
        with recording.kit.fence:
            recording.earlier.catch_up(recording.kit)
    with recording.kit.fence:
        open_scope(recording)


def _execution_started(context: Any) -> None:
    crew, flow, inputs = context.crew, context.flow, context.inputs

    def start_crew(recording: Recording) -> None:
        CrewScope(recording, crew, crew.tasks, inputs).enter(ends_with_task=True)

    def start_flow(recording: Recording) -> None:
        run = FlowScope(recording, flow, inputs)
        run.start(inputs)
        run.enter(ends_with_task=True)

    if crew is not None:
        _begin(owner_of(inputs, crew, *crew.agents), crew, start_crew)
    elif not flow.is_crewai_internal:
        _begin(owner_of([inputs, _private.pending_message(flow)], flow), flow, start_flow)
    elif hasattr(flow, "agent") and not isinstance(scope := _scopes.current(), AgentTurn | ToolCallScope):
        # An agent's loop, whose start went unannounced. Either no sink was listening, or it is no new kickoff.
        fresh = scope is None and flow.task is None
        _start_agent(flow.agent, flow, _private.kickoff_messages(flow.agent) if fresh else None)


def _agent_announced(agent: Any, event: object) -> None:
    _start_agent(agent, agent, _private.kickoff_messages(agent))


def _start_agent(agent: Any, subject: object, messages: object) -> None:
    def start(recording: Recording) -> None:
        KickoffTurn(recording, subject, agent, messages).enter(ends_with_task=True)

    _begin(owner_of(messages, agent), subject, start)


def _crew_announced(crew: Any, event: Any) -> None:
    inputs: Mapping[str, Any] = event.inputs or {}
    scope = _scopes.current()

    def replay(recording: Recording) -> None:  # which has no hook
        CrewScope(recording, crew, crew.tasks, inputs, replayed=True).enter()

    if scope is None or scope.subject is not crew:
        _begin(owner_of(inputs, crew, *crew.agents), crew, replay)
    elif isinstance(scope, CrewScope) and not scope.recording.closed:
        with scope.kit.fence:
            scope.inputs_settled(inputs)


def _step_started(context: Any) -> None:
    if context.task is not None:
        task, agent = context.task, context.agent
        start = partial(start_task, task=task, agent=agent, context=context.payload)
        _begin(owner_of(None, agent.crew, agent), task, start)
    elif not context.flow.is_crewai_internal and isinstance(run := _flow_run(context.flow), FlowScope):
        with run.kit.fence:
            run.step(context.step_name)
            _tool_calls.watch_step_tools(context.flow, context.step_name, run.recording)


def _flow_run(flow: Any) -> Scope | None:
    """Return the scope of a running flow. A resume has no hook of its own, so it is noticed at the next one."""
    _scopes.current()
    if found := _scopes.about(flow):
        return found
    if found := resumed_run(flow):
        found.enter()
        return found
    words = resuming_words(flow)

    def resume(recording: Recording) -> None:
        run = FlowScope(recording, flow, words)
        run.resume(words)
        run.enter()

    _begin(owner_of(words, flow, earlier=last_recording(flow)), flow, resume)
    return _scopes.about(flow)


def _execution_ended(context: Any) -> None:
    flow, status = context.flow, "ok" if context.status == "completed" else "error"
    if flow is None:  # a crew's end is taken from its events, since overlapping kickoffs can lose this hook
        return
    if not flow.is_crewai_internal:
        # A resume that fails before its first step has not taken its feedback, and is still paused.
        if scope := _flow_run(flow) if status == "ok" else _scopes.about(flow) or resumed_run(flow):
            scope.close(status, context.output)
    elif scope := _scopes.about(flow):
        scope.close(status, getattr(flow.state.current_answer, "output", None))


def _ends(status: str) -> Callable[[Any, Any], None]:
    def end(source: Any, event: Any) -> None:
        if scope := _scopes.about(source):
            scope.close(status, getattr(event, "output", None))

    return end


def _flow_paused(flow: object, event: object) -> None:
    if scope := _scopes.about(flow):
        scope.close("paused", event)


def _hooks_ran(source: Any, event: Any) -> None:
    """Pass on the end of a round of tool hooks. A result is recorded outside the fence, since it may be large."""
    aborted = event.outcome == "aborted"
    if event.interception_point == "post_tool_call":
        _tool_calls.after_hooks_ran(aborted=aborted)
    elif event.interception_point == "pre_tool_call" and isinstance(scope := _scopes.current(), ToolCallScope):
        with scope.kit.fence:
            scope.before_hooks_ran(aborted=aborted, reason=event.abort_reason)


def _for_the_call(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(scope, ToolCallScope):
        scope.on_event(event)


def _tool_failed(scope: Scope, source: Any, event: Any) -> None:
    _tool_calls.record_refusal(scope, event)


def _model_called(scope: Scope, source: Any, event: Any) -> None:
    """Add doubt if the provider is to continue a stored conversation, which may hold anyone's words."""
    chained = getattr(source, "auto_chain", False) and getattr(source, "last_response_id", None)
    earlier = getattr(source, "previous_response_id", None) or chained
    if earlier and earlier != scope.last_response_id:
        scope.doubt("a conversation that the provider has stored")


def _model_replied(scope: Scope, source: Any, event: Any) -> None:
    record_provider_calls(scope.recording, source)
    if scope.recording.has_guards:  # the host may have registered a hook since the run began
        _register()
    completed = event.type == "llm_call_completed"
    if completed:
        scope.last_response_id = event.response_id
    if event.agent_id or not isinstance(scope, AgentTurn):  # a converter's or a memory's reply is not the agent's
        scope.note_reply(finished=completed and (event.finish_reason or "stop").lower() in _FINISHED)


def _route_selected(scope: Scope, source: Any, event: Any) -> None:
    scope.note_reply(finished=False)  # the model that chose the route has answered nobody


def _remote_agent_called(scope: Scope, source: Any, event: Any) -> None:
    _tool_calls.record_unseen_calls(scope.recording, event.a2a_agent_name or event.endpoint)


def _agent_started(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(scope, ToolCallScope):
        scope.add_causes(scope.turn.agent_started(source, delegated=True))
    elif isinstance(scope, AgentTurn):
        scope.agent_started(source, delegated=False)


def _executor_started(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(scope, AgentTurn) and isinstance(source, BaseAgentExecutor):
        scope.executor_started(source)


def _recalled_for_prompt(scope: Scope, source: Any, event: Any) -> None:
    if event.memory_content:
        scope.doubt(RECALLED)


def _recalled_by_code(scope: Scope, source: Any, event: Any) -> None:
    if event.results and isinstance(scope, ToolCallScope | FlowScope):
        scope.doubt(RECALLED)


def _question_answered(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(run := _scopes.about(source), FlowScope):
        run.answered(event.response)


def _message_added(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(run := _scopes.about(source), FlowScope):
        run.message_added(event.role, event.content, event.message_index)


_IN_SCOPE: dict[str, Callable[[Scope, Any, Any], None]] = {
    "tool_usage_started": _for_the_call,
    "tool_usage_finished": _for_the_call,
    "tool_usage_error": _for_the_call,
    "mcp_tool_execution_started": _for_the_call,
    "mcp_tool_execution_completed": _for_the_call,
    "agent_execution_completed": _for_the_call,
    "conversation_route_selected": _route_selected,
    "a2a_delegation_started": _remote_agent_called,
    "llm_call_started": _model_called,
    "llm_call_completed": _model_replied,
    "llm_call_failed": _model_replied,
    "tool_failure_detected": _tool_failed,
    "agent_execution_started": _agent_started,
    "flow_started": _executor_started,
    "memory_retrieval_completed": _recalled_for_prompt,
    "memory_query_completed": _recalled_by_code,
    "flow_input_received": _question_answered,
    "conversation_message_added": _message_added,
}
"""The events that neither start nor end a scope."""


def _logging_errors(listener: Callable[..., None]) -> Callable[..., None]:
    """Wrap a listener to log its exceptions. CrewAI would swallow a hook's, and fail the run on a sink's."""

    @wraps(listener)
    def guarded(*arguments: Any) -> None:
        try:
            listener(*arguments)
        except HookAborted:
            raise
        except Exception:
            _logger.exception("Hansard could not follow a CrewAI run, and the agent carries on")

    return guarded


_HOOKS = {
    InterceptionPoint.EXECUTION_START: _logging_errors(_execution_started),
    InterceptionPoint.PRE_STEP: _logging_errors(_step_started),
    InterceptionPoint.PRE_TOOL_CALL: _logging_errors(_tool_calls.before_tool),
    InterceptionPoint.POST_TOOL_CALL: _logging_errors(_tool_calls.after_tool),
    InterceptionPoint.EXECUTION_END: _logging_errors(_execution_ended),
}

_BOUNDARIES: dict[str, Callable[[Any, Any], None]] = {
    "hook_dispatched": _hooks_ran,
    "crew_kickoff_started": _crew_announced,
    "crew_kickoff_completed": _ends("ok"),
    "crew_kickoff_failed": _ends("error"),
    "task_completed": _ends("ok"),
    "task_failed": _ends("error"),
    "lite_agent_execution_started": _agent_announced,
    "lite_agent_execution_completed": _ends("ok"),
    "lite_agent_execution_error": _ends("error"),
    "method_execution_paused": _flow_paused,
    "flow_paused": _flow_paused,
}


def _on_event(source: Any, event: Any) -> None:
    if boundary := _BOUNDARIES.get(event.type):
        boundary(source, event)
    elif event.type.startswith("tool_usage_") and isinstance(source, BaseLLM):
        _tool_calls.model_ran_tool(source, event)
    elif event.type in _IN_SCOPE and (scope := _scopes.current()) and not scope.recording.closed:
        with scope.kit.fence:
            _IN_SCOPE[event.type](scope, source, event)


Scope.sink = _logging_errors(_on_event)
