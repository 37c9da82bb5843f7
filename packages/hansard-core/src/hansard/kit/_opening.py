"""The reply that opens a history, which is either a greeting or the answer to a request that was trimmed away."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, islice

from hansard._attribution.tracing.exchange import Exchange
from hansard._attribution.tracing.weighing import may_follow
from hansard._attribution.tracing.words import PersonText
from hansard._model.events import AgentAction

_MAX_EXCHANGES = 8


@dataclass
class Opening:
    """An opening holds the agent's `reply` that begins a history, and the `new` messages that end it.

    `exchanges` counts the times that people have spoken since the reply. It is 1 if the new messages come next.
    """

    reply: str
    new: Exchange
    exchanges: int

    def may_have_led_to(self, action: AgentAction) -> bool:
        """Return whether the new messages may only be agreeing to what the reply proposed."""
        return may_follow(action, self.new, self.reply, is_next=self.exchanges == 1)


def opening_of(history: Iterable[tuple[str, str]]) -> Opening | None:
    """Return a history's opening, if it has a recent one. One that a person opens is read no further."""
    spoken = ((role, text) for role, text in history if role == "user" or (role == "assistant" and text.strip()))
    sides: list[list[str]] = []
    for role, group in islice(groupby(spoken, key=lambda each: each[0]), 2 * _MAX_EXCHANGES + 1):
        if role == "user" and not sides:
            return None
        sides.append([text for _, text in group])
    if not 2 <= len(sides) <= 2 * _MAX_EXCHANGES:
        return None
    exchanges = len(sides) // 2
    new = tuple(PersonText("", "", text, 0) for text in sides[2 * exchanges - 1])
    return Opening(sides[0][-1], Exchange(new), exchanges)
