"""This module listens to CrewAI while any hooks are open, and hands each hook call and event to its scope."""

import logging
import threading
import warnings
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

from crewai import BaseLLM
from crewai.agents.agent_builder.base_agent_executor import BaseAgentExecutor
from crewai.hooks.dispatch import HookAborted, InterceptionPoint, unregister
from crewai.utilities.string_utils import sanitize_tool_name

from hansard.kit import RecordingError, Voice
from hansard_crewai import _private, _scopes
from hansard_crewai._crews import CrewScope, start_task
from hansard_crewai._flows import FlowScope, last_recording, resumed_run, resuming_words
from hansard_crewai._recording import Recording
from hansard_crewai._saved import RECALLED, UNSEEN
from hansard_crewai._scopes import Scope, open_recordings, owner_of
from hansard_crewai._tool_calls import ToolCallScope, ToolRequest, record_refusal
from hansard_crewai._turns import AgentTurn, KickoffTurn

_logger = logging.getLogger("hansard")
_lock = threading.Lock()


def attach(recording: Recording) -> None:
    with _lock:
        open_recordings.append(recording)
    _register()


def _register() -> None:
    """Register the hooks. Each run does it again, since a host that clears its own hooks clears these too."""
    with _lock:
        for point, hook in _HOOKS.items() if open_recordings else ():
            _private.put_first(point, hook)


def detach(recording: Recording) -> None:
    with _lock:
        if recording.closed:
            return
        recording.closed = True
        open_recordings.remove(recording)
        if not open_recordings:
            for point, hook in _HOOKS.items():
                unregister(point, hook)
    recording.kit.close()


def _begin(recording: Recording | None, subject: object, open_scope: Callable[[Recording], None]) -> None:
    if recording is None:
        return
    if recording.closed:
        warnings.warn("A CrewAI run was not recorded, because its hooks are closed", RuntimeWarning, stacklevel=1)
        Scope(recording, subject).enter()  # so that no other hooks take it up
        return
    _register()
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
            run.step()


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


def _before_tool(context: Any) -> None:
    arguments = context.tool_input  # all that the two hooks of a call have in common
    _tool_requested(ToolRequest(arguments, context.tool_name, arguments, context.tool, context.agent, context.crew))


def _after_tool(context: Any) -> None:
    _tool_returned(context.tool_input, context.raw_tool_result)


def _model_ran_tool(model: object, event: Any) -> None:
    """`llm.call(available_functions=...)` runs tools by itself, with events and no hooks."""
    if event.type == "tool_usage_started":
        _tool_requested(ToolRequest(model, event.tool_name, event.tool_args, tool=model))
        return
    if event.type == "tool_usage_error" and isinstance(use := _scopes.about(model), ToolCallScope):
        use.attempt_failed(event)
    _tool_returned(model, getattr(event, "output", None))


def _tool_requested(request: ToolRequest) -> None:
    recording = owner_of(None, request.crew, request.agent)
    if recording is None or recording.closed:
        return
    use = None
    with recording.kit.fence:
        caller = _scopes.current()
        if not isinstance(caller, AgentTurn | ToolCallScope):
            caller = _turn_for_one_call(recording, request)
        use = ToolCallScope(caller.turn if isinstance(caller, ToolCallScope) else caller, caller, request)
        use.enter()
    try:
        if use:
            use.call.start()
        elif recording.kit.strict:
            raise RecordingError(f"{request.name} was not run, because Hansard could not record it (strict=True)")
    except RecordingError as error:
        if use:
            use.refused = True
        raise HookAborted(str(error)) from error


def _turn_for_one_call(recording: Recording, request: ToolRequest) -> AgentTurn:
    """A turn for a call that belongs to no task or kickoff that was seen to start."""
    turn = AgentTurn(recording, request.key)
    if isinstance(turn.parent, FlowScope):
        turn.begin(turn.parent.authors())
    else:
        turn.begin([*(turn.parent.base_causes() if turn.parent else ()), Voice.unknown(UNSEEN)])
    turn.enter()
    return turn


def _tool_returned(key: object, result: object) -> None:
    if isinstance(use := _scopes.about(key), ToolCallScope):
        use.close("ok", result)
        if use.turn.subject is key:
            use.turn.close("ok")


def _ends(status: str) -> Callable[[Any, Any], None]:
    def end(source: Any, event: Any) -> None:
        if scope := _scopes.about(source):
            scope.close(status, getattr(event, "output", None))

    return end


def _flow_paused(flow: object, event: object) -> None:
    if scope := _scopes.about(flow):
        scope.close("paused", event)


def _hooks_ran(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(scope, ToolCallScope) and event.interception_point == "pre_tool_call":
        scope.hooks_ran(event)


def _of_the_call(method: Callable[[ToolCallScope, Any], None]) -> Callable[[Scope, Any, Any], None]:
    """Events about other tools arrive here too: a coworker's, or those that the tool runs by itself."""

    def handle(scope: Scope, source: Any, event: Any) -> None:
        if isinstance(scope, ToolCallScope) and sanitize_tool_name(event.tool_name) == scope.call.name:
            method(scope, event)

    return handle


def _tool_failed(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(scope, AgentTurn | ToolCallScope):
        record_refusal(scope.turn if isinstance(scope, ToolCallScope) else scope, scope, event)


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
        scope.add_causes([Voice.unknown(RECALLED)])


def _recalled_by_code(scope: Scope, source: Any, event: Any) -> None:
    if event.results and isinstance(scope, ToolCallScope | FlowScope):
        scope.add_causes([Voice.unknown(RECALLED)])


def _question_answered(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(run := _scopes.about(source), FlowScope):
        run.answered(event.response)


def _message_added(scope: Scope, source: Any, event: Any) -> None:
    if event.role == "user" and isinstance(run := _scopes.about(source), FlowScope):
        run.message_added(event.content, event.message_index)


_IN_SCOPE: dict[str, Callable[[Scope, Any, Any], None]] = {
    "hook_dispatched": _hooks_ran,
    "tool_usage_started": _of_the_call(ToolCallScope.attempt_started),
    "tool_usage_finished": _of_the_call(ToolCallScope.attempt_finished),
    "tool_usage_error": _of_the_call(ToolCallScope.attempt_failed),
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
    InterceptionPoint.PRE_TOOL_CALL: _logging_errors(_before_tool),
    InterceptionPoint.POST_TOOL_CALL: _logging_errors(_after_tool),
    InterceptionPoint.EXECUTION_END: _logging_errors(_execution_ended),
}

_BOUNDARIES: dict[str, Callable[[Any, Any], None]] = {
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
        _model_ran_tool(source, event)
    elif event.type in _IN_SCOPE and (scope := _scopes.current()) and not scope.recording.closed:
        with scope.kit.fence:
            _IN_SCOPE[event.type](scope, source, event)


Scope.sink = _logging_errors(_on_event)
