"""Doubts a call that the agent may have proposed to someone else, in a reply that only another replica's log holds.

A reader looks for an earlier request among the thread's replies. This stands in for it where the log lacks them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from hansard.kit import Conversation, Run, Voice, may_answer
from hansard_langgraph import _messages as messages

_WORD = re.compile(r"[^\W_]+")
_MAX_CHARS = 4000
"""This much of each message, and of a call's arguments, is read."""
MAX_EXCHANGES = 8
"""A reader weighs this many."""
_WORDS_IN_A_YES = 6
_WORDS_IN_A_PROPOSAL = 4


@dataclass(frozen=True)
class Exchange:
    """An exchange holds what is kept of some people's messages, the agent's work on them, and its reply."""

    authors: frozenset[str | None]
    reply: str
    ran_tools: bool

    @classmethod
    def of(cls, said: Sequence[BaseMessage], author: Callable[[BaseMessage], str | None]) -> Exchange:
        authors = frozenset(map(author, filter(messages.is_human, said))) or frozenset([None])
        return cls(authors, messages.text_of(said[-1])[-_MAX_CHARS:], any(each.type == "tool" for each in said))

    def may_await(self, text: str) -> bool:
        """Return whether `text` may be a yes to the reply, which may ask for one without a question mark."""
        may_propose = not self.ran_tools and len(self.reply.split()) >= _WORDS_IN_A_PROPOSAL
        return may_answer(self.reply, text) or (may_propose and len(text.split()) <= _WORDS_IN_A_YES)


class Proposals:
    """Holds the last `exchanges` of a thread that runs elsewhere left at rest at `position`."""

    def __init__(self, conversation: Conversation, position: int, exchanges: list[Exchange]) -> None:
        self._conversation, self._position, self._exchanges = conversation, position, exchanges
        self.runs_since = 0
        """How many runs have begun here since the exchanges. Only the first can be a yes to the last of them."""
        self._doubted: Run | None = None

    def weigh(self, run: Run, texts: Collection[str], name: str, args: Mapping[str, Any]) -> None:
        """Add UNKNOWN to a run unless its `texts` account for a call better than the replies to other people do.

        A reader that has the other log takes that UNKNOWN out again, and looks for the request itself.
        """
        speakers = {cause.user_id for cause in run.causes if isinstance(cause, Voice)}
        others = [each for each in self._exchanges if not each.authors <= speakers]
        if run is self._doubted or not others or self.runs_since > MAX_EXCHANGES:
            return
        call = _words([name, *map(messages.describe, args.values())])
        own, theirs = len(call & _words(texts)), max(len(call & _words([each.reply])) for each in others)
        answers = self.runs_since == 1 and others[-1] is self._exchanges[-1] and any(map(others[-1].may_await, texts))
        if theirs > own or (theirs == own and answers):
            self._doubted = run
            run.add(self._conversation.placeholder(self._position))


def _words(texts: Collection[str]) -> frozenset[str]:
    return frozenset(word for text in texts for word in _WORD.findall(text[:_MAX_CHARS].casefold()))
