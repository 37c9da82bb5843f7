"""The part of a pass that every kind of tracing shares: which thread each event is in."""

from __future__ import annotations

from sys import intern
from typing import Generic, TypeVar

from hansard._attribution.tracing.calls import Call, Calls
from hansard._model import events as ev

T = TypeVar("T")
K = TypeVar("K")


class Reading(Generic[T, K]):
    """Takes a session's events in order. It keeps a `T` for each thread, and finds a `K` for some events.

    An event whose turn has no start in the log is in no known thread, and is left out.
    """

    def __init__(self, calls: Calls) -> None:
        self.position = 0
        self.found: dict[str, K | None] = {}
        self._calls = calls
        self._threads: dict[str | None, T] = {}
        self._turns: dict[str, T] = {}
        self._actions: dict[str, tuple[T, str]] = {}

    def take(self, event: ev.Event) -> None:
        self.position += 1
        if type(event) is ev.Message:
            self.message(self._thread(event.thread), event)
        elif type(event) is ev.TurnStart:
            self._turns[event.turn_id] = self._thread(event.thread)
        elif type(event) is ev.AgentAction:
            found = None
            if (thread := self._turns.get(event.turn_id)) is not None:
                self._actions[event.id] = (thread, intern(event.name))
                found = self.action(thread, event, self._calls.of(event))
            self.found.setdefault(event.id, found)
        elif type(event) is ev.AgentOutput:
            thread = self._turns.get(event.turn_id)
            self.found.setdefault(event.id, None if thread is None else self.output(thread, event))
        elif type(event) is ev.AgentActionResult and (action := self._actions.get(event.action_id)):
            self.result(action[0], event, action[1])

    def new_thread(self) -> T:
        raise NotImplementedError

    def message(self, thread: T, event: ev.Message) -> None:
        raise NotImplementedError

    def action(self, thread: T, event: ev.AgentAction, call: Call) -> K | None:
        raise NotImplementedError

    def result(self, thread: T, event: ev.AgentActionResult, name: str) -> None:
        raise NotImplementedError

    def output(self, thread: T, event: ev.AgentOutput) -> K | None:
        return None

    def _thread(self, name: str | None) -> T:
        if name not in self._threads:
            self._threads[name] = self.new_thread()
        return self._threads[name]
