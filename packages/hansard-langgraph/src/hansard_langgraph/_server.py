"""Moves recording to a thread of its own under LangGraph's server, which allows no file access on its event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial
from typing import Any, TypeVar

from hansard.kit import under_asyncio
from hansard_langgraph import _private as private

T = TypeVar("T")

_CALLBACKS = (
    *("on_chain_start", "on_chain_end", "on_chain_error", "on_interrupt", "on_resume"),
    *("on_chat_model_start", "on_llm_start", "on_llm_end", "on_llm_error"),
    *("on_retriever_start", "on_retriever_end", "on_retriever_error", "on_tool_end", "on_tool_error"),
)
"""`on_tool_start` is not among them, because its guards must stay where they are called. Only its recording moves."""

_recorder = ThreadPoolExecutor(1, "hansard-langgraph")
"""One thread keeps callbacks in order, even if the task that awaits one is cancelled."""


@cache
def with_recording_thread(handler_class: type[T]) -> type[T]:
    """Return a subclass of a handler class that does not record on an event loop."""
    members: dict[str, object] = {name: _moved(handler_class, name) for name in _CALLBACKS}
    members |= {"_record": _wait, "_arecord": _await, "__module__": handler_class.__module__}
    return type(handler_class.__name__, (handler_class,), members)


def _moved(handler_class: type, name: str) -> property:
    def choose(handler: object) -> object:
        callback = getattr(handler_class, name).__get__(handler)
        return partial(_await if private.may_be_awaited() else _wait, handler, callback)

    return property(choose)


async def _await(handler: object, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    return await asyncio.shield(asyncio.wrap_future(_submit(partial(work, *args, **kwargs))))


def _wait(handler: Any, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Record for a synchronous caller. That is on the event loop only if async code calls `invoke`."""
    if not under_asyncio() or handler._fence.is_held_here():  # the other thread would wait for this one
        return work(*args, **kwargs)
    return _submit(partial(work, *args, **kwargs)).result()


def _submit(work: Callable[[], T]) -> Future[T]:
    context = copy_context()
    context.run(private.remember_caller)
    return _recorder.submit(context.run, work)
