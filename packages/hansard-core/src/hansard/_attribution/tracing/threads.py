"""What tracing keeps of a thread: who wrote each term, what tools lately returned, and which events belong to it."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from hansard._attribution.tracing.calls import Call, Calls
from hansard._attribution.tracing.text import LONGEST_TEXT, plain, terms_in
from hansard._model import events as ev

RECENT_RESULTS = 64
KEPT_PAGES = 512
_PAGE = 8000

T = TypeVar("T")
K = TypeVar("K")


@dataclass(eq=False, slots=True)
class PersonText:
    """A person's message or edit."""

    id: str
    user: str
    text: str
    position: int
    tools_run: tuple[str, ...] = ()
    """The tools that ran in direct answer to it. Only the test for earlier requests fills this in."""


@dataclass(eq=False)
class ToolText:
    """A tool's result, and the people for whom the call was probably made."""

    id: str
    action_id: str
    name: str
    output: object
    error: object
    people: tuple[str, ...]
    position: int
    requests: tuple[PersonText, ...] = ()
    """The messages of `people` that the call answered. Only the test for earlier requests fills this in."""

    @cached_property
    def terms(self) -> set[str]:
        return terms_in(plain(self.output) if self.error is None else f"{plain(self.error)}\n{plain(self.output)}")


@dataclass(eq=False)
class ThreadWords:
    """The messages and latest results of one thread. A text is cut into terms only when a question needs it."""

    messages: dict[str, PersonText] = field(default_factory=dict)
    people: set[str] = field(default_factory=set)
    results: deque[ToolText] = field(default_factory=deque)
    forgotten: int = 0
    """The position of the latest result that is no longer in `results`."""
    _writers: dict[str, dict[str, PersonText]] = field(default_factory=dict)
    _unread: deque[PersonText] = field(default_factory=deque)

    def add(self, message: PersonText) -> None:
        self.messages[message.id] = message
        self.people.add(message.user)
        self._unread.append(message)

    def writers(self) -> dict[str, dict[str, PersonText]]:
        """The index from each term to those who wrote it, with their latest such message. The latest comes last."""
        index = self._writers
        while self._unread:
            message = self._unread.popleft()
            for term in terms_in(message.text):
                if (users := index.get(term)) is None:
                    index[term] = {message.user: message}
                else:
                    users.pop(message.user, None)
                    users[message.user] = message
        return index

    def remove(self, oldest: PersonText) -> None:
        """Forget the oldest message."""
        self.messages.pop(oldest.id, None)
        if self._unread and self._unread[0] is oldest:
            self._unread.popleft()
            return
        for term in terms_in(oldest.text):
            if (users := self._writers.get(term)) and users.get(oldest.user) is oldest:
                del users[oldest.user]
                if not users:
                    del self._writers[term]

    def forget_results(self, position: int) -> None:
        """Forget the results up to `position`."""
        while self.results and self.results[0].position <= position:
            self.forgotten = self.results.popleft().position


class RecentResults:
    """Gives results to their threads, and takes the oldest away again past a limit for a thread or for the session."""

    def __init__(self) -> None:
        self._kept: deque[tuple[ThreadWords, int, int]] = deque()
        self._pages = 0

    def add(
        self, thread: ThreadWords, event: ev.AgentActionResult, name: str, people: tuple[str, ...], position: int
    ) -> ToolText:
        output, pages = event.output, 1
        if type(output) is str:
            output = output[:LONGEST_TEXT]
            pages += len(output) // _PAGE
        thread.results.append(result := ToolText(event.id, event.action_id, name, output, event.error, people, position))
        if len(thread.results) > RECENT_RESULTS:
            thread.forget_results(thread.results[0].position)
        self._kept.append((thread, position, pages))
        self._pages += pages
        while self._pages > KEPT_PAGES:
            thread, position, pages = self._kept.popleft()
            thread.forget_results(position)
            self._pages -= pages
        return result


class ThreadVisitor(Generic[T, K]):
    """Takes a session's events in order, keeps a `T` for each thread, and finds a `K` for each action and output."""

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
            if (thread := self._turns.get(event.turn_id)) is not None:
                self._actions[event.id] = (thread, event.name)
            self.found.setdefault(event.id, self.action(thread, event, self._calls.of(event)))
        elif type(event) is ev.AgentOutput:
            thread = self._turns.get(event.turn_id)
            self.found.setdefault(event.id, None if thread is None else self.output(thread, event))
        elif type(event) is ev.AgentActionResult and (action := self._actions.get(event.action_id)):
            self.result(action[0], event, action[1])

    def new_thread(self) -> T:
        raise NotImplementedError

    def message(self, thread: T, event: ev.Message) -> None:
        raise NotImplementedError

    def action(self, thread: T | None, event: ev.AgentAction, call: Call) -> K | None:
        """Find the `K` for an action. It has no thread if the start of its turn is not in the log."""
        raise NotImplementedError

    def result(self, thread: T, event: ev.AgentActionResult, name: str) -> None:
        raise NotImplementedError

    def output(self, thread: T, event: ev.AgentOutput) -> K | None:
        return None

    def _thread(self, name: str | None) -> T:
        if name not in self._threads:
            self._threads[name] = self.new_thread()
        return self._threads[name]
