"""`Agent.kickoff`, which has no task and no crew."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from hansard.kit import Cause, Voice
from hansard_crewai._observer import Observer, tagged_in
from hansard_crewai._origin import Origin
from hansard_crewai._wording import AGENT_FIELDS, Wording, left_over, was_filled
from hansard_crewai._work import Work


class AgentWork(Work):
    """`messages` is what the kickoff was given, or None if that is not known."""

    def __init__(self, observer: Observer, subject: object, agent: Any, messages: object) -> None:
        super().__init__(observer, subject)
        origin = Origin(self, messages)
        causes = [*self._new_voices(origin, messages)] or origin.starter
        causes = [*origin.standing(), *causes, *self._left_in(agent)]
        if getattr(agent, "memory", None):  # it is recalled before any hook or event of the kickoff
            causes.append(Voice.unknown("text recalled from memory"))
        self.begin(causes)

    def _new_voices(self, origin: Origin, messages: object) -> Iterator[Cause]:
        if isinstance(messages, str):
            yield from origin.hear(messages)
        elif isinstance(messages, list):
            unanswered = list(takewhile(lambda message: not _is_final_reply(message), reversed(messages)))
            contents = [message.get("content") for message in reversed(unanswered) if message.get("role") == "user"]
            for position, content in enumerate(contents, 1):
                yield from origin.hear(content) if position == len(contents) else origin.hear_backlog(content)
            yield from map(self.observer.spend, tagged_in(unanswered))
        else:
            yield Voice.unknown("its prompt was not seen")

    def _left_in(self, agent: Any) -> list[Cause]:
        """A crew's inputs stay in its agents' text."""
        filled = [text for field in AGENT_FIELDS if was_filled(text := getattr(agent, field))]
        if filled:
            return [cause for text in filled for cause in left_over(self.kit, text)]
        return Wording(self.kit, {}, {}).behind(agent, AGENT_FIELDS) if hasattr(agent, "interpolate_inputs") else []


def _is_final_reply(message: dict[str, Any]) -> bool:
    return message.get("role") == "assistant" and not message.get("tool_calls")
