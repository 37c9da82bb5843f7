"""What each person has written in a thread, and what tools lately returned. Text is cut up only on demand."""

from collections import deque
from functools import cached_property
from sys import intern

from hansard._attribution.tracing.terms import fold, result_text, terms
from hansard._model.events import AgentActionResult

RECENT_RESULTS = 64


class Words:
    """A person's message or edit."""

    __slots__ = ("id", "position", "text", "user")

    def __init__(self, id: str, user: str, text: str, position: int) -> None:
        self.id, self.user, self.text, self.position = id, user, text, position


class Returned:
    """A tool's result, and the people for whom the call was probably made."""

    def __init__(self, event: AgentActionResult, name: str, people: tuple[str, ...], position: int) -> None:
        self._event, self.action_id, self.name = event, event.action_id, name
        self.people, self.position = people, position

    @cached_property
    def terms(self) -> set[str]:
        return terms(fold(result_text(self._event)))


class Memory:
    """One thread so far."""

    __slots__ = ("_unread", "forgotten", "messages", "people", "results", "spread")

    def __init__(self) -> None:
        self.messages: dict[str, Words] = {}
        self.people: dict[str, dict[str, Words]] = {}
        """Each person's terms, with the latest message that held them. The latest speaker comes last."""
        self.spread: dict[str, int] = {}
        """How many people have written each term."""
        self.results: deque[Returned] = deque()
        self.forgotten = 0
        """The position of the latest result that is no longer in `results`."""
        self._unread: list[Words] = []

    def hear(self, words: Words) -> None:
        self.messages[words.id] = words
        self.people[words.user] = self.people.pop(words.user, {})
        self._unread.append(words)

    def read(self) -> None:
        """Bring the terms in `people` and `spread` up to date."""
        spread = self.spread
        for words in self._unread:
            written = self.people[words.user]
            for term in terms(fold(words.text)):
                if term not in written:
                    term = intern(term)
                    spread[term] = spread.get(term, 0) + 1
                written[term] = words
        self._unread.clear()

    def keep(self, result: Returned) -> None:
        self.results.append(result)
        if len(self.results) > RECENT_RESULTS:
            self.forget(self.results[0].position)

    def forget(self, position: int) -> None:
        """Let go of the results up to `position`."""
        while self.results and self.results[0].position <= position:
            self.forgotten = self.results.popleft().position
