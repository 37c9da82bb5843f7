"""The index of a thread's words: who wrote each term, and what tools lately returned."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

from hansard._attribution.tracing.text import LONGEST_TEXT, plain, terms_in
from hansard._model import events as ev

RECENT_RESULTS = 64
LATEST_WRITERS = 8
KEPT_PAGES = 512
_PAGE = 8000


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
    shares: dict[str, float] | None = None
    """How likely the call is to be each candidate's, if it had several. Only leads fill this in."""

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
        """The index from each term to those who wrote it, with their latest such message.

        Past `LATEST_WRITERS` people, the latest to write a term comes last.
        """
        index = self._writers
        while self._unread:
            message = self._unread.popleft()
            for term in terms_in(message.text):
                if (users := index.get(term)) is None:
                    index[term] = {message.user: message}
                else:
                    if len(users) > LATEST_WRITERS:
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
        self._kept: deque[tuple[ThreadWords | None, int, int, float]] = deque()
        self._pages = 0

    def add(
        self, thread: ThreadWords, event: ev.AgentActionResult, name: str, people: tuple[str, ...], position: int
    ) -> ToolText:
        output = event.output[:LONGEST_TEXT] if type(event.output) is str else event.output
        thread.results.append(
            result := ToolText(event.id, event.action_id, name, output, event.error, people, position)
        )
        if len(thread.results) > RECENT_RESULTS:
            thread.forget_results(thread.results[0].position)
        self.count(thread, event, position)
        return result

    def count(self, thread: ThreadWords | None, event: ev.AgentActionResult, position: int) -> None:
        """Count a result against the session's limit. One that no thread keeps counts too, as in `ResultTimes`."""
        self._kept.append((thread, position, pages := _pages_of(event), event.at))
        self._pages += pages
        while self._pages > KEPT_PAGES:
            self._forget_oldest()

    def forget_until(self, at: float) -> None:
        """Forget the results up to a time."""
        while self._kept and self._kept[0][-1] <= at:
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        thread, position, pages, _ = self._kept.popleft()
        self._pages -= pages
        if thread:
            thread.forget_results(position)


class ResultTimes:
    """Holds when a session's results came, so that a reader of one thread can forget what a reader of all would."""

    def __init__(self) -> None:
        self._pages = array("d")

    def add(self, results: Iterable[ev.AgentActionResult]) -> None:
        for event in results:
            self._pages.extend([event.at] * _pages_of(event))

    def last_forgotten(self, at: float) -> float:
        """The time of the latest result that was past the session's limit at the time `at`."""
        forgotten = bisect_right(self._pages, at) - KEPT_PAGES
        return self._pages[forgotten - 1] if forgotten > 0 else -inf


def _pages_of(event: ev.AgentActionResult) -> int:
    return 1 + min(len(event.output), LONGEST_TEXT) // _PAGE if type(event.output) is str else 1
