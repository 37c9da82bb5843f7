"""Looks for evidence that a job which a run left in the background had nothing to go on but what that run supplied.

A worker gets its job from somewhere: it holds the job in a variable, names a queue, or lets the model read it.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from types import CodeType, FrameType, FunctionType, ModuleType

from langchain_core.runnables import Runnable

from hansard_langgraph import _messages as messages
from hansard_langgraph import _private as private

_LIBRARIES = {"langchain", "langchain_core", "langgraph", *sys.stdlib_module_names}


class Supplied:
    """This holds the texts that a run supplied, and the literals of the host's code that is starting a runnable."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._frames = list(_host_frames())
        literals = (each for frame in self._frames for each in frame.f_code.co_consts if isinstance(each, str))
        self._texts = [*texts, *literals]
        self._seen: set[FunctionType] = set()

    def is_whole_job(self, input: object) -> bool:
        """Return whether the starting runnable's input is a brief made of these texts, and its callers have no more."""
        frames, self._frames = self._frames, []
        given = messages.payload(input)
        brief = "\n".join(map(messages.text_of, messages.newest_first(given.messages)))
        if given.rest is not None or not brief:
            return False
        held = (value for frame in frames for value in frame.f_locals.values() if value is not input)
        named = (value for frame in frames for value in _globals_named(frame.f_code, frame.f_globals))
        return all(map(self._brings_nothing, (brief, *held, *named)))

    def is_whole_prompt(self, prompt: Sequence[object]) -> bool:
        """Return whether messages hold only these texts, besides what a model wrote."""
        read = (each for each in messages.newest_first(prompt) if each.type != "ai")
        return all(self._brings_nothing(messages.text_of(each)) for each in read)

    def _brings_nothing(self, value: object) -> bool:
        """Return whether a value is made of these texts, or is code that names no data. A runnable counts as code."""
        if isinstance(value, str):
            return not messages.without(value, self._texts).strip()
        if isinstance(value, ModuleType):
            return _is_library(value.__name__)
        if isinstance(value, type):
            return issubclass(value, Runnable) or _is_library(value.__module__)
        if not isinstance(value, FunctionType):
            return value is None or isinstance(value, Runnable)
        if value in self._seen or _is_library(value.__globals__.get("__name__", "")):
            return True
        self._seen.add(value)
        return all(map(self._brings_nothing, _named_by(value)))


def _host_frames() -> Iterator[FrameType]:
    """Yield the frames of the host's functions in the task or thread that is starting a runnable."""
    frame = private.caller()
    while frame and (module := frame.f_globals.get("__name__", "")) != "asyncio.events":
        if not _is_library(module):
            yield frame
        frame = frame.f_back


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _named_by(function: FunctionType) -> Iterator[object]:
    yield from _globals_named(function.__code__, function.__globals__)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has no value yet
            yield cell.cell_contents


def _globals_named(code: CodeType, scope: dict[str, object]) -> Iterator[object]:
    yield from (scope[name] for name in code.co_names if name in scope)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_named(inner, scope)
