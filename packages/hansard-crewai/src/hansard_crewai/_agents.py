"""`Agent.kickoff`, which has no task and no crew."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from hansard.kit import Cause, Voice
from hansard_crewai._memory import RECALLED, UNSEEN
from hansard_crewai._observer import Observer, tagged_in
from hansard_crewai._origin import Origin
from hansard_crewai._wording import Wording
from hansard_crewai._work import Work


class AgentWork(Work):
    """`messages` is what the kickoff was given, or None if that is not known."""

    def __init__(self, observer: Observer, subject: object, agent: Any, messages: object) -> None:
        super().__init__(observer, subject)
        origin = Origin(self, messages)
        causes = [*self._new_voices(origin, messages)] or origin.starter
        left_by_a_crew = Wording(self.kit, {}, {}).behind_agent(agent)
        causes = [*origin.standing(), *causes, *left_by_a_crew]
        if getattr(agent, "memory", None):  # it is recalled before any hook or event of the kickoff
            causes.append(Voice.unknown(RECALLED))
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
            yield Voice.unknown(UNSEEN)


def _is_final_reply(message: dict[str, Any]) -> bool:
    return message.get("role") == "assistant" and not message.get("tool_calls")
