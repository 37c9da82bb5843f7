"""Listens to CrewAI while any hooks are open, and hands each hook and event to the scope that it belongs to."""

import logging
import threading
import warnings
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

from crewai import BaseLLM
from crewai.hooks.dispatch import HookAborted, InterceptionPoint, get_global_hook_list, unregister

from hansard.kit import RecordingError, Voice
from hansard_crewai import _internals, _scopes
from hansard_crewai._agents import AgentWork
from hansard_crewai._crews import CrewRun, start_task
from hansard_crewai._flows import FlowRun, last_observer, resumed_run, resuming_words
from hansard_crewai._memory import UNSEEN
from hansard_crewai._observer import Observer
from hansard_crewai._owners import open_observers, owner_of
from hansard_crewai._progress import PROGRESS
from hansard_crewai._scopes import Scope
from hansard_crewai._tools import Request, ToolUse
from hansard_crewai._work import Work

_logger = logging.getLogger("hansard")
_lock = threading.Lock()


def attach(observer: Observer) -> None:
    with _lock:
        open_observers.append(observer)
    _register()


def _register() -> None:
    """Done again for each run, since a host that clears its own hooks clears these with them."""
    with _lock:
        for point, hook in _HOOKS.items() if open_observers else ():
            if hook not in (registered := get_global_hook_list(point)):
                registered.insert(0, hook)  # first, to see a call before another hook changes or blocks it


def detach(observer: Observer) -> None:
    with _lock:
        if observer.closed:
            return
        observer.closed = True
        open_observers.remove(observer)
        if not open_observers:
            for point, hook in _HOOKS.items():
                unregister(point, hook)
    observer.kit.close()


def _begin(observer: Observer | None, subject: object, open_scope: Callable[[Observer], None]) -> None:
    if observer is None:
        return
    if observer.closed:
        warnings.warn("A CrewAI run was not recorded, because its hooks are closed", RuntimeWarning, stacklevel=1)
        Scope(observer, subject).enter()  # so that no other hooks take it up
        return
    _register()
    with observer.kit.fence:
        open_scope(observer)


def _execution_started(context: Any) -> None:
    crew, flow, inputs = context.crew, context.flow, context.inputs

    def start_crew(observer: Observer) -> None:
        CrewRun(observer, crew, crew.tasks, inputs).enter(ends_with_task=True)

    def start_flow(observer: Observer) -> None:
        run = FlowRun(observer, flow, inputs)
        run.start(inputs)
        run.enter(ends_with_task=True)

    if crew is not None:
        _begin(owner_of(inputs, crew, *crew.agents), crew, start_crew)
    elif not flow.is_crewai_internal:
        _begin(owner_of([inputs, _internals.pending_message(flow)], flow), flow, start_flow)
    elif hasattr(flow, "agent") and not isinstance(scope := _scopes.current(), Work | ToolUse):
        # An agent's loop, whose start went unannounced. Either no sink was listening, or it is no new kickoff.
        fresh = scope is None and flow.task is None
        _start_agent(flow.agent, flow, _internals.kickoff_messages(flow.agent) if fresh else None)


def _agent_announced(agent: Any, event: object) -> None:
    _start_agent(agent, agent, _internals.kickoff_messages(agent))


def _start_agent(agent: Any, subject: object, messages: object) -> None:
    def start(observer: Observer) -> None:
        AgentWork(observer, subject, agent, messages).enter(ends_with_task=True)

    _begin(owner_of(messages, agent), subject, start)


def _crew_announced(crew: Any, event: Any) -> None:
    inputs: Mapping[str, Any] = event.inputs or {}
    scope = _scopes.current()

    def replay(observer: Observer) -> None:  # which has no hook
        CrewRun(observer, crew, crew.tasks, inputs, replayed=True).enter()

    if scope is None or scope.subject is not crew:
        _begin(owner_of(inputs, crew, *crew.agents), crew, replay)
    elif isinstance(scope, CrewRun) and not scope.observer.closed:
        with scope.kit.fence:
            scope.inputs_settled(inputs)


def _step_started(context: Any) -> None:
    if context.task is not None:
        task, agent = context.task, context.agent
        start = partial(start_task, task=task, agent=agent, context=context.payload)
        _begin(owner_of(None, agent.crew, agent), task, start)
    elif not context.flow.is_crewai_internal and isinstance(run := _flow_run(context.flow), FlowRun):
        with run.kit.fence:
            run.step()


def _flow_run(flow: Any) -> Scope | None:
    """The scope of a running flow. A resume has no hook of its own, so it is noticed at the first one after it."""
    _scopes.current()
    if found := _scopes.about(flow):
        return found
    if found := resumed_run(flow):
        found.enter()
        return found
    words = resuming_words(flow)

    def resume(observer: Observer) -> None:
        run = FlowRun(observer, flow, words)
        run.resume(words)
        run.enter()

    _begin(owner_of(words, flow, earlier=last_observer(flow)), flow, resume)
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
    _tool_requested(Request(arguments, context.tool_name, arguments, context.tool, context.agent, context.crew))


def _after_tool(context: Any) -> None:
    _tool_returned(context.tool_input, context.raw_tool_result)


def _model_ran_tool(model: object, event: Any) -> None:
    """`llm.call(available_functions=...)` runs tools by itself, with events and no hooks."""
    if event.type == "tool_usage_started":
        _tool_requested(Request(model, event.tool_name, event.tool_args, tool=model))
        return
    if event.type == "tool_usage_error" and isinstance(use := _scopes.about(model), ToolUse):
        use.attempt_failed(event)
    _tool_returned(model, getattr(event, "output", None))


def _tool_requested(request: Request) -> None:
    observer = owner_of(None, request.crew, request.agent)
    if observer is None or observer.closed:
        return
    use = None
    with observer.kit.fence:
        caller = _scopes.current()
        if not isinstance(caller, Work | ToolUse):
            caller = _work_for_one_call(observer, request)
        use = ToolUse(caller.work if isinstance(caller, ToolUse) else caller, caller, request)
        use.enter()
    try:
        if use:
            use.call.start()
        elif observer.kit.strict:
            raise RecordingError(f"{request.name} was not run, because Hansard could not record it (strict=True)")
    except RecordingError as error:
        if use:
            use.refused = True
        raise HookAborted(str(error)) from error


def _work_for_one_call(observer: Observer, request: Request) -> Work:
    """A turn for a call that belongs to no task or kickoff that was seen to start."""
    work = Work(observer, request.key)
    if isinstance(work.parent, FlowRun):
        work.begin(work.parent.authors())
    else:
        work.begin([*(work.parent.standing() if work.parent else ()), Voice.unknown(UNSEEN)])
    work.enter()
    return work


def _tool_returned(key: object, result: object) -> None:
    if isinstance(use := _scopes.about(key), ToolUse):
        use.close("ok", result)
        if use.work.subject is key:
            use.work.close("ok")


def _ends(status: str) -> Callable[[Any, Any], None]:
    def end(source: Any, event: Any) -> None:
        if scope := _scopes.about(source):
            scope.close(status, getattr(event, "output", None))

    return end


def _flow_paused(flow: object, event: object) -> None:
    if scope := _scopes.about(flow):
        scope.close("paused", event)


def _guarded(listener: Callable[..., None]) -> Callable[..., None]:
    """CrewAI would swallow a hook's exception without a word, and fail the run on a sink's."""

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
    InterceptionPoint.EXECUTION_START: _guarded(_execution_started),
    InterceptionPoint.PRE_STEP: _guarded(_step_started),
    InterceptionPoint.PRE_TOOL_CALL: _guarded(_before_tool),
    InterceptionPoint.POST_TOOL_CALL: _guarded(_after_tool),
    InterceptionPoint.EXECUTION_END: _guarded(_execution_ended),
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
    elif event.type in PROGRESS and (scope := _scopes.current()) and not scope.observer.closed:
        with scope.kit.fence:
            PROGRESS[event.type](scope, source, event)


Scope.sink = _guarded(_on_event)
