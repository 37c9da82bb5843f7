"""The record of one exchange between people and the agent, as the test for an earlier request needs it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from hansard._attribution.tracing import text
from hansard._attribution.tracing.text import long_stems, stems_in
from hansard._attribution.tracing.words import PersonText
from hansard._model.events import AgentAction

MAX_REQUESTS = 8
WEIGHED_MESSAGES = 16
_REMEMBERED_CALLS = 32
_ACKNOWLEDGEMENT = 4
_BRIEF = 6
# The question marks of Latin, CJK, Arabic, Greek, Armenian and Ethiopic text. One inside an address is not a question.
# Formal Japanese ends a question with a particle and a full stop.
_QUESTION = re.compile(
    r"\?(?![a-zA-Z0-9=&.])|[\uff1f\u061f\u037e\u055e\u1367\xbf\u2753]|(?<=[\u0370-\u03ff]);|\u304b(?:\u3002|$)"
)
_GREETING = re.compile(r"\W*+(?:hi|hello|hey|welcome)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|[\n\u3002]")


class Grounds(NamedTuple):
    """The earlier messages that an action answers, the lead's first, and the reply or result that ties it to them."""

    messages: tuple[PersonText, ...]
    reply_id: str | None = None
    result_id: str | None = None
    unweighed: bool = False
    """Whether nothing ties it to them, but that erased or unlogged words may have."""


class Lacking(NamedTuple):
    """The messages of a thread's runs elsewhere, by what the log lacks of those runs."""

    words: list[PersonText]
    """Their replies, or the messages that they stand for, may have proposed anything."""
    results: list[PersonText]
    """Calls made for them may have returned any value."""


@dataclass(eq=False, slots=True)
class Exchange:
    """Some new messages, and what the agent did and said about them."""

    messages: tuple[PersonText, ...]
    grounds: Grounds | None = None
    """The earlier messages that its actions turned out to answer as well."""
    stands_alone: bool = False
    """Whether the messages' own words have accounted for one of its actions."""
    reply_id: str | None = None
    reply: str = ""
    tries: int = 0
    """How many calls the agent made for it, with those that failed or were refused."""
    calls: list[tuple[str, int]] = field(default_factory=list)
    """The name of each call that succeeded, with a hash of its values."""

    @property
    def question(self) -> str:
        """The sentences of the reply that are questions."""
        return _questions(self.reply)

    @property
    def length(self) -> int:
        """The number of distinct words in the last few messages."""
        return sum(len(stems_in(message.text)) for message in self.messages[-MAX_REQUESTS:])

    @property
    def is_brief(self) -> bool:
        """Whether the messages are a few words at most, as a bare yes is in any language."""
        return self.length <= _BRIEF

    @property
    def words(self) -> frozenset[str]:
        """The `long_stems` of the last few messages."""
        return frozenset[str]().union(*(long_stems(message.text) for message in self.messages[-MAX_REQUESTS:]))

    @property
    def is_inquiry(self) -> bool:
        """Whether the last message is a question, which a reply in words may have settled."""
        return bool(_questions(self.messages[-1].text))

    @property
    def is_acknowledged(self) -> bool:
        """Whether the reply, besides its questions, is no longer than "Will do" or "Please confirm"."""
        return len(stems_in(self.reply) - stems_in(self.question)) <= _ACKNOWLEDGEMENT

    @property
    def may_be_order(self) -> bool:
        """Whether its work may be yet to come: nothing ran, and it is neither a question nor one word like "thanks"."""
        return not self.calls and not self.is_inquiry and len(stems_in(self.messages[-1].text)) > 1

    @property
    def requests(self) -> tuple[PersonText, ...]:
        """The messages that its work was for. A brief one that only set off an earlier request is not among them."""
        own = self.messages[-MAX_REQUESTS:]
        if self.grounds is None:
            return own
        return self.grounds.messages + (() if self.is_brief and not self.grounds.unweighed else own)

    def has_run(self, tool: str) -> bool:
        return any(name == tool for name, _ in self.calls)

    def note_success(self, action: AgentAction) -> None:
        self.calls = [*self.calls[-_REMEMBERED_CALLS:], signature(action)]
        for message in self.messages[-WEIGHED_MESSAGES:] if self.grounds is None else ():
            if action.name not in message.tools_run:
                message.tools_run = (*message.tools_run[-_REMEMBERED_CALLS:], action.name)


@lru_cache(maxsize=256)
def _questions(reply: str) -> str:
    return " ".join(filter(_QUESTION.search, _SENTENCE_END.split(reply))) if _QUESTION.search(reply) else ""


def is_greeting(reply: str) -> bool:
    """Whether a reply begins with a salutation. One that this misses only leads to more doubt."""
    return bool(_GREETING.match(reply))


def without_questions(reply: str) -> str:
    """A reply with its questions turned into statements."""
    return _QUESTION.sub(".", reply)


def signature(action: AgentAction) -> tuple[str, int]:
    """An action's name and a hash of its values, by which a repeated call is known."""
    return action.name, hash(tuple(text.texts(action.args)))


def one_each(messages: Iterable[PersonText]) -> tuple[PersonText, ...]:
    """The first message of each person."""
    first: dict[str, PersonText] = {}
    for message in messages:
        first.setdefault(message.user, message)
    return tuple(first.values())[:MAX_REQUESTS]
