"""Where in CrewAI's work the calling code is.

CrewAI's hooks are global, and what they say about the task or crew is wrong when an agent is shared. But CrewAI copies
context variables into every thread and task that it starts, so a chain of scopes in one variable is always right.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import Context, ContextVar
from typing import Any, ClassVar

from crewai.events.stream_context import add_stream_sink
from crewai.execution import get_execution_uuid

from hansard.kit import Cause, Conversation
from hansard_crewai._observer import Observer, Said

_here: ContextVar[Scope | None] = ContextVar("hansard_crewai", default=None)

# A sink gets the bus's events inline and in order, unlike a bus handler. Scopes do not always end in the order or the
# context that a token's reset needs, so ours is added to the variable, and removed from it, by value.
sinks = Context().run(add_stream_sink, lambda source, event: None).var


class Scope:
    """A stretch of work that belongs to one observer. `subject` is the CrewAI object whose end is the scope's end."""

    sink: ClassVar[Callable[[Any, Any], None]]

    def __init__(self, observer: Observer, subject: object = None) -> None:
        self.observer, self.kit, self.subject = observer, observer.kit, subject
        self.outer = current()
        self.parent = self.outer if self.outer and self.outer.observer is observer else None
        self.conversation: Conversation = self.parent.conversation if self.parent else self.kit.conversation()
        self.unprompted: bool = bool(self.parent and self.parent.unprompted)
        self.execution = get_execution_uuid()
        self.ended = False
        self._task: asyncio.Task[Any] | None = None

    def standing(self) -> list[Cause]:
        """The causes of everything that starts in here."""
        return []

    def authors(self) -> list[Cause]:
        """Who may be behind untagged text that is passed on in here."""
        return self.standing()

    def absorb(self, causes: Iterable[Cause]) -> None:
        """Work that had these causes has handed its result back."""
        if self.parent:
            self.parent.absorb(causes)

    def told(self, said: Said) -> None:
        """The host has named someone who gave feedback."""

    def finish(self, status: str, output: object) -> None:
        """Record the end. Called at most once."""

    def enter(self, *, ends_with_task: bool = False) -> None:
        """CrewAI reports no cancellation, so a scope that `ends_with_task` watches its asyncio task instead."""
        _move_to(self)
        if ends_with_task:
            with suppress(RuntimeError):
                self._task = asyncio.current_task()
            if self._task:
                self._task.add_done_callback(self._abandon)

    def close(self, status: str, output: object = None) -> None:
        """End the scope, and step out of it. Whatever is still open inside it, in this context, was broken off."""
        if find(lambda scope: scope is self):
            while (inner := _here.get()) and inner is not self:
                inner.close("cancelled")
            _move_to(self.outer)
        self._end(status, output)

    def _abandon(self, task: object) -> None:
        self._end("cancelled", None)

    def _end(self, status: str, output: object) -> None:
        with self.kit.fence:
            if not self.ended:
                self.ended = True
                if self._task:
                    self._task.remove_done_callback(self._abandon)
                if not self.observer.closed:
                    self.finish(status, output)


def current() -> Scope | None:
    """The innermost scope. One whose kickoff has unwound without a word, as on Ctrl-C, is closed on the way."""
    while (scope := _here.get()) and scope.execution and get_execution_uuid() != scope.execution:
        scope.close("cancelled")
    return scope


def find(wanted: Callable[[Scope], bool]) -> Scope | None:
    """The innermost scope that is `wanted`."""
    scope = _here.get()
    while scope and not wanted(scope):
        scope = scope.outer
    return scope


def about(subject: object) -> Scope | None:
    return find(lambda scope: scope.subject is subject)


def _move_to(scope: Scope | None) -> None:
    _here.set(scope)
    listening = sinks.get()
    if scope is None:
        sinks.set(tuple(sink for sink in listening if sink is not Scope.sink))
    elif Scope.sink not in listening:
        sinks.set((*listening, Scope.sink))
