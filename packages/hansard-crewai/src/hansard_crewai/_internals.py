"""Everything that is read from CrewAI's private parts. If one goes missing there is a warning, and more doubt."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

from crewai.events import LLMStreamChunkEvent, crewai_event_bus
from crewai.utilities import streaming

Handlers = frozenset[Callable[..., Any]]


def template(owner: object, field: str) -> str | None:
    """A task's or agent's text before inputs were put into it. None if they never were.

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
    """Whether this task, or the one that it is a copy of, has been run or given inputs, before it was `starting`."""
    filled_in = (task.__pydantic_private__ or {}).get("_input_description")  # older releases have no such attribute
    return bool(task.end_time if starting else task.processed_by_agents) or filled_in is not None


def kickoff_messages(agent: object) -> object:
    """The argument of the `Agent.kickoff` that is under way, or None. Its events hold only copies, without the tags."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name in ("kickoff", "kickoff_async"):
            names = frame.f_locals
            if names.get("self") is agent and "messages" in names:
                return names["messages"]
    _lost("the messages of Agent.kickoff")
    return None


def pending_message(flow: Any) -> object:
    """The message that a conversational flow is about to handle, or None. It is read only to find its session."""
    return getattr(flow, "_pending_user_message", None)


def stream_ids() -> tuple[str, ...] | None:
    """The crew streams that the calling code is feeding. None if CrewAI no longer says."""
    try:
        return streaming._current_stream_ids.get()
    except AttributeError:
        _lost("streaming._current_stream_ids")
        return None


def stream_handlers() -> Handlers | None:
    """One handler for each crew stream that has been made and not read to its end. None if CrewAI no longer says."""
    try:
        return frozenset(crewai_event_bus._sync_handlers.get(LLMStreamChunkEvent, ()))
    except AttributeError:
        _lost("crewai_event_bus._sync_handlers")
        return None


def stream_of(handler: Callable[..., Any]) -> object:
    return inspect.getclosurevars(handler).nonlocals.get("stream_id") if inspect.isfunction(handler) else None


def _lost(what: str) -> None:
    message = f"Hansard cannot read {what} in this CrewAI, so more runs will list UNKNOWN: upgrade hansard-crewai"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
