"""The index of a thread's words: who wrote each term, and what tools lately returned."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property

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
        self._kept: deque[tuple[ThreadWords, int, int]] = deque()
        self._pages = 0

    def add(
        self, thread: ThreadWords, event: ev.AgentActionResult, name: str, people: tuple[str, ...], position: int
    ) -> ToolText:
        output, pages = event.output, 1
        if type(output) is str:
            output = output[:LONGEST_TEXT]
            pages += len(output) // _PAGE
        thread.results.append(
            result := ToolText(event.id, event.action_id, name, output, event.error, people, position)
        )
        if len(thread.results) > RECENT_RESULTS:
            thread.forget_results(thread.results[0].position)
        self._kept.append((thread, position, pages))
        self._pages += pages
        while self._pages > KEPT_PAGES:
            thread, position, pages = self._kept.popleft()
            thread.forget_results(position)
            self._pages -= pages
        return result
