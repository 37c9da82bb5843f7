"""This module holds every use of CrewAI's private parts. Losing one gives a warning, and doubt in the log."""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from traceback import walk_tb
from types import CodeType
from typing import Any

from crewai.events import LLMStreamChunkEvent, crewai_event_bus, stream_context
from crewai.hooks.dispatch import InterceptionPoint, get_global_hook_list
from crewai.tools import BaseTool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.utilities import streaming
from pydantic import BaseModel

Handlers = frozenset[Callable[..., Any]]
Sink = Callable[[Any, Any], None]

_sink_added = ContextVar("hansard_crewai_sink_added", default=False)
"""Whether this context has the sink. It is used only when CrewAI's own list cannot be read."""


def put_first(point: InterceptionPoint, hook: Callable[[Any], None]) -> None:
    """Register `hook` ahead of the host's, so that it sees a call before they change or block it."""
    registered = get_global_hook_list(point)
    if registered[:1] != [hook]:
        registered[:] = [hook, *(other for other in registered if other is not hook)]


def times_completed(flow: Any, method: str) -> int | None:
    """Return how often a method of a flow has given an output, counting those before a pause."""
    try:
        return sum(isinstance(entry, dict) and entry.get("method") == method for entry in flow._method_outputs)
    except AttributeError:
        _lost("Flow._method_outputs")
        return None


def put_last(point: InterceptionPoint, hook: Callable[[Any], None]) -> None:
    """Register `hook` behind the host's, so that it sees a call as they leave it."""
    registered = get_global_hook_list(point)
    if registered[-1:] != [hook]:
        registered[:] = [*(other for other in registered if other is not hook), hook]


def sinks() -> tuple[Sink, ...] | None:
    """Return the functions that get the bus's events inline in this context, or None if CrewAI no longer says."""
    try:
        return stream_context._stream_sinks.get()
    except AttributeError:
        _lost("stream_context._stream_sinks")
        return None


def set_sink(sink: Sink, *, listening: bool) -> None:
    """Add or remove `sink` in this context. Unlike a bus handler, a sink gets events inline and in order.

    Scopes do not always end in the order or the context that the reset of a token needs, so it is removed by value.
    """
    present = sinks()
    if present is None:
        if listening and not _sink_added.get():
            _sink_added.set(True)
            stream_context.add_stream_sink(sink)
    elif not listening:
        stream_context._stream_sinks.set(tuple(other for other in present if other is not sink))
    elif sink not in present:
        stream_context.add_stream_sink(sink)


def template(owner: object, field: str) -> str | None:
    """Return a task's or agent's text before inputs were put into it, or None if they never were.

    Raises LookupError if CrewAI no longer says.
    """
    # Going through pydantic's __getattr__ would take most of the adapter's time.
    private = getattr(owner, "__pydantic_private__", None) or {}
    name = f"_original_{field}"
    if name not in private:
        _lost(f"{type(owner).__name__}.{name}")
        raise LookupError(name)
    found: str | None = private[name]
    return found


def was_used(task: Any, *, starting: bool) -> bool:
    """Return whether this task, or the one that it copies, was run or given inputs before it was `starting`."""
    filled_in = (task.__pydantic_private__ or {}).get("_input_description")  # older releases have no such attribute
    return bool(task.end_time if starting else task.processed_by_agents) or filled_in is not None


def kickoff_messages(agent: object) -> object:
    """Return the argument of the running `Agent.kickoff`, or None. Its events hold only copies, without the tags."""
    for names in _locals_of(agent, _is_a_kickoff):
        if "messages" in names:
            return names["messages"]
    _lost("the messages of Agent.kickoff")
    return None


def kickoff_files(subject: object) -> list[str] | None:
    """Return the names of the `input_files` of the running kickoff of `subject`, or None if they are out of reach."""
    for names in _locals_of(subject, _is_a_kickoff):
        if "input_files" in names:
            return [str(name) for name in names["input_files"] or ()]
    _lost("the input_files of a kickoff")
    return None


def _is_a_kickoff(code: CodeType) -> bool:
    return code.co_name in ("kickoff", "kickoff_async", "akickoff")


def provider_replies(model: object) -> list[Any]:
    """Return the OpenAI or Anthropic replies that `model` is handling in the calling code. Events hold only their text.

    A model of another kind has none. The caller says so in the log if it may have held calls.
    """
    # A failure is announced once the method that held the reply has raised.
    raised = [frame.f_locals for frame, _ in walk_tb(sys.exc_info()[2]) if _is_a_models_method(frame.f_code)]
    methods = [*_locals_of(model, _is_a_models_method), *(names for names in raised if names.get("self") is model)]
    return list({id(value): value for names in methods for value in names.values() if _is_a_reply(value)}.values())


def _is_a_models_method(code: CodeType) -> bool:
    return "handle" in code.co_name and code.co_filename.endswith("completion.py")


def _is_a_reply(value: object) -> bool:
    fields = vars(value) if isinstance(value, BaseModel) else {}
    return "usage" in fields and (fields.get("object") == "response" or fields.get("type") == "message")


def _locals_of(owner: object, wanted: Callable[[CodeType], bool]) -> Iterator[Mapping[str, Any]]:
    """Yield the local variables of each `wanted` method of `owner` that the calling code is inside."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if wanted(frame.f_code) and (names := frame.f_locals).get("self") is owner:
            yield names


def original_tool(tool: object) -> object:
    """Return the host's tool behind the wrapper that hooks are given, or `tool` itself."""
    if not isinstance(tool, CrewStructuredTool):
        return tool
    private = tool.__pydantic_private__ or {}
    if "_original_tool" not in private:
        _lost("CrewStructuredTool._original_tool")
    return private.get("_original_tool") or tool


def step_tools(flow: Any, step: str) -> list[BaseTool] | None:
    """Return the tools that CrewAI made for a step of a declarative flow, or None if it no longer shows them."""
    try:
        action = flow._definition.methods[step].do
        nested = [each.action for each in action.do] if action.call == "each" else [action]
        if not (count := sum(each.call == "tool" for each in nested)):
            return []
        tools = list(_tools_of(flow._methods[step]))
    except (AttributeError, LookupError, TypeError):
        tools, count = [], 1
    if len(tools) == count:
        return tools
    _lost("the tools of a flow's steps")
    return None


def _tools_of(method: Callable[..., Any]) -> Iterator[BaseTool]:
    action = inspect.getclosurevars(method).nonlocals["action"]
    if hasattr(action, "tool"):
        yield action.tool
    for _, _, run_step in getattr(action, "steps", ()):
        yield from _tools_of(inspect.getclosurevars(run_step).nonlocals["run_action"])


def replace_run(tool: BaseTool, run: Callable[..., object]) -> None:
    """Make `run` the method of this one tool. Use it only on `step_tools`, which nothing but their flow holds."""
    object.__setattr__(tool, "run", run)


def pending_message(flow: Any) -> object:
    """Return the message that a conversational flow is about to handle, or None. It only picks the session."""
    if not getattr(flow, "conversational", False):
        return None
    try:
        return flow._pending_user_message
    except AttributeError:
        _lost("Flow._pending_user_message")
        return None


def stream_ids() -> tuple[str, ...] | None:
    """Return the crew streams that the calling code is feeding, or None if CrewAI no longer says."""
    try:
        return streaming._current_stream_ids.get()
    except AttributeError:
        _lost("streaming._current_stream_ids")
        return None


def stream_handlers() -> Handlers | None:
    """Return a handler for each crew stream that has not been read to its end, or None if CrewAI no longer says."""
    try:
        return frozenset(crewai_event_bus._sync_handlers.get(LLMStreamChunkEvent, ()))
    except AttributeError:
        _lost("crewai_event_bus._sync_handlers")
        return None


def stream_of(handler: Callable[..., Any]) -> object:
    """Return the id of the stream that one of `stream_handlers` feeds, or None."""
    return inspect.getclosurevars(handler).nonlocals.get("stream_id") if inspect.isfunction(handler) else None


def _lost(what: str) -> None:
    message = f"Hansard cannot read {what} in this CrewAI, so the log will hold more doubt: upgrade hansard-crewai"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
