"""Doubts a call that the agent may have proposed to someone else, in a reply that only another replica's log holds.

A reader looks for an earlier request among the thread's replies. Where the log lacks them, the speaker's own words have
to earn the lone name.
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
"""This much of each message, and of each argument, is read."""
_WORDS_IN_AN_ANSWER = 6
"""A message this short may only be supplying a value that someone else was asked for."""


@dataclass(frozen=True)
class Exchange:
    """An exchange holds a reply of the agent's, who wrote the messages that it answered, and whether a tool ran."""

    authors: frozenset[str | None]
    reply: str
    ran_tools: bool

    @classmethod
    def of(cls, said: Sequence[BaseMessage], author: Callable[[BaseMessage], str | None]) -> Exchange:
        authors = frozenset(map(author, filter(messages.is_human, said))) or frozenset([None])
        return cls(authors, messages.text_of(said[-1])[-_MAX_CHARS:], any(each.type == "tool" for each in said))


class Proposals:
    """Holds the last `exchanges` of a thread that runs elsewhere left at rest at `position`.

    They bear on the first run here that makes a call.
    """

    def __init__(self, conversation: Conversation, position: int, exchanges: list[Exchange]) -> None:
        self._doubt, self._exchanges = conversation.placeholder(position), exchanges
        self.weighed = False

    def weigh(self, run: Run, texts: Collection[str], name: str, args: Mapping[str, Any]) -> None:
        """Add UNKNOWN to a run if a reply to other people may be behind a call, and the run's `texts` leave room.

        A reader that has the other log takes that UNKNOWN out again, and looks for the request itself.
        """
        self.weighed = True
        speakers = {cause.user_id for cause in run.causes if isinstance(cause, Voice)}
        others = [each for each in self._exchanges if not each.authors <= speakers]
        said, call = _words(texts), _words([name, *map(messages.describe, args.values())])
        lead = len(call & said) - max((len(call & _words([each.reply])) for each in others), default=0)
        stands_alone = lead > 0 and (said & _words([name]) or len(said) > _WORDS_IN_AN_ANSWER)
        may_be_open = any(not each.ran_tools or may_answer(each.reply, " ".join(texts)) for each in others)
        if lead < 0 or (may_be_open and not stands_alone):
            run.add(self._doubt)


def _words(texts: Collection[str]) -> frozenset[str]:
    return frozenset(word for text in texts for word in _WORD.findall(text[:_MAX_CHARS].casefold()))
