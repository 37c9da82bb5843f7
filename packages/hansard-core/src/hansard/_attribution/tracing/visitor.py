"""The pass over a session that leads and sources share: it gives each event's thread, and the arguments that ran."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from hansard._attribution.facts import SessionFacts
from hansard._attribution.tracing.text import texts
from hansard._model import events as ev

T = TypeVar("T")
K = TypeVar("K")


@dataclass(slots=True)
class Call:
    """An action's arguments as they ran, each edit with the values that it brought in, and its hint."""

    args: dict[str, Any]
    edits: list[tuple[ev.Review, str]]
    cited: list[str] | None


@dataclass(frozen=True)
class Calls:
    """Looks up what became of an action, in facts that have been gathered ahead of the tracer."""

    facts: SessionFacts

    def of(self, action: ev.AgentAction) -> Call:
        step, args = self.facts.steps[action.id], action.args
        edits = []
        for review, _ in step.reviews:
            if review.decision == "edited":
                before = set(texts(args))
                args = args if review.args is None else review.args
                edits.append((review, "\n".join([text for text in texts(args) if text not in before])))
        return Call(action.args if (changed := step.changed_args) is None else changed, edits, step.cited)


class ThreadVisitor(Generic[T, K]):
    """Takes a session's events in order, keeps a `T` for each thread, and finds a `K` for each action and output.

    Given `only`, it passes over the threads of any other name.
    """

    def __init__(self, calls: Calls, only: Container[str | None] | None = None) -> None:
        self.position = 0
        self.found: dict[str, K | None] = {}
        self.only = only
        self._calls = calls
        self._threads: dict[str | None, T] = {}
        self._turns: dict[str, T] = {}
        self._actions: dict[str, tuple[T, str]] = {}
        self._passed_over = self.new_thread()
        """The one thread that stands for all those outside `only`."""

    def take(self, events: Iterable[ev.Event]) -> None:
        """Take the next events."""
        turns, actions, found, passed_over = self._turns, self._actions, self.found, self._passed_over
        for event in events:
            self.position += 1
            if type(event) is ev.AgentAction:
                if (thread := turns.get(event.turn_id)) is not None:
                    actions[event.id] = (thread, event.name)
                if thread is not passed_over:
                    found.setdefault(event.id, self.action(thread, event, self._calls.of(event)))
            elif type(event) is ev.AgentActionResult:
                if action := actions.get(event.action_id):
                    self.result(action[0], event, action[1])
            elif type(event) is ev.Message:
                if (own := self._thread(event.thread)) is not passed_over:
                    self.message(own, event)
            elif type(event) is ev.TurnStart:
                turns[event.turn_id] = self._thread(event.thread)
            elif type(event) is ev.AgentOutput and (thread := turns.get(event.turn_id)) is not passed_over:
                found.setdefault(event.id, None if thread is None else self.output(thread, event))

    def new_thread(self) -> T:
        raise NotImplementedError

    def message(self, thread: T, event: ev.Message) -> None:
        raise NotImplementedError

    def action(self, thread: T | None, event: ev.AgentAction, call: Call) -> K | None:
        """Find the `K` for an action. It has no thread if the start of its turn is not in the log."""
        raise NotImplementedError

    def result(self, thread: T, event: ev.AgentActionResult, name: str) -> None:
        """Take a result of the tool `name`. Those of the threads that are passed over come here too."""
        raise NotImplementedError

    def output(self, thread: T, event: ev.AgentOutput) -> K | None:
        return None

    def _thread(self, name: str | None) -> T:
        if self.only is not None and name not in self.only:
            return self._passed_over
        if name not in self._threads:
            self._threads[name] = self.new_thread()
        return self._threads[name]
