"""This module records an agent's work on one task or one `Agent.kickoff` as a turn."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Any

from hansard.kit import Cause, Run, Voice, may_answer
from hansard_crewai._inputs import InputAuthors
from hansard_crewai._recording import Recording, TaggedText, tagged_in
from hansard_crewai._saved import RECALLED, UNSEEN, voices_of
from hansard_crewai._scopes import Scope
from hansard_crewai._templates import TemplateAuthors, own_texts


class AgentTurn(Scope):
    """The scope of one turn. Call `begin` before entering it."""

    run: Run

    def __init__(self, recording: Recording, subject: object) -> None:
        super().__init__(recording, subject)
        self.failed_tools: Counter[str] = Counter()
        """How many refusals of each tool are on record already, and have yet to be announced by CrewAI."""
        self.prompt = ""
        """The text that the agent was given, as far as it is known."""
        self._reply_finished = True

    def begin(self, causes: Iterable[Cause]) -> None:
        """Start the turn. `causes` include any unanswered messages, since only a scope knows what its model sees."""
        once = {_reason(cause) or cause: cause for cause in causes}  # one placeholder for each kind of doubt
        self.run = self.conversation.begin(
            once.values(), unprompted=self.unprompted, history=self.history, carry=False, **self.links
        )

    def refresh_causes(self) -> None:
        """Add whoever has come to bear on the work without an event to say so."""

    def host_text(self) -> str:
        """Return the part of the agent's prompt that the host may use for every run."""
        return ""

    def base_causes(self) -> list[Cause]:
        self.refresh_causes()
        return list(self.run.causes)

    def add_causes(self, causes: Iterable[Cause]) -> None:
        known = set(voices_of(self.run.causes))
        if new := [voice for voice in voices_of(causes) if voice not in known]:
            self.run.add(*new)

    def add_feedback(self, said: TaggedText) -> None:
        self.add_causes([said.voice])

    def doubt(self, why: str) -> None:
        self.run.doubt(why)

    def note_reply(self, *, finished: bool) -> None:
        self._reply_finished = finished

    def agent_started(self, agent: object, *, delegated: bool) -> list[Cause]:
        """Return the causes behind the text of an agent that has been handed this turn, or part of it."""
        return []

    def executor_started(self, executor: object) -> None:
        """Note that the agent's loop has begun, for the first time or again."""

    def finish(self, status: str, output: object) -> None:
        self.refresh_causes()
        if text := text_of(output):
            self.run.say(text)
        meta = self.recording.earlier.add_output(text, self.run.causes, host_text=self.host_text())
        answered = status == "ok" and self._reply_finished and bool(text.strip())
        self.run.end(status, answered=answered, meta=meta)
        if self.parent:
            self.parent.add_causes(self.run.causes)
            self.parent.note_reply(finished=answered)


class CallsTurn(AgentTurn):
    """The turn of calls that belong to no task or `Agent.kickoff` that was seen to start. It owes nobody a reply."""

    def __init__(self, recording: Recording, subject: object) -> None:
        super().__init__(recording, subject)
        parent = self.parent
        if parent and parent.passes_on_inputs:
            self.begin(parent.authors())
        else:
            self.begin([*(parent.base_causes() if parent else ()), Voice.unknown(UNSEEN)])

    def finish(self, status: str, output: object) -> None:
        self.run.end(status, answered=True)
        if self.parent:
            self.parent.add_causes(self.run.causes)


def _reason(cause: Cause) -> str:
    return cause.why_unknown if isinstance(cause, Voice) else ""


def text_of(output: object) -> str:
    """Return the words in the result of a task, an agent or a flow."""
    return "" if output is None else str(getattr(output, "raw", output))


class KickoffTurn(AgentTurn):
    """The turn of an `Agent.kickoff`. `messages` is what it was given, or None if that is not known."""

    def __init__(self, recording: Recording, subject: object, agent: Any, messages: object) -> None:
        super().__init__(recording, subject)
        input_authors = InputAuthors(self, messages)
        self._own_texts = [*own_texts(None, agent), *_instructions(messages)]
        self._left_waiting: list[Cause] = []
        causes = [*self._new_voices(input_authors, messages)] or input_authors.starter
        if messages is not None:
            causes = [*causes, *input_authors.hear_files(agent)]
        left_by_a_crew = TemplateAuthors(self.kit, {}, {}).of_agent(agent)
        causes = [*input_authors.base_causes(), *self._left_waiting, *causes, *left_by_a_crew]
        causes += self.recording.earlier.lines_in(self._own_texts)
        if getattr(agent, "memory", None):  # it is recalled before any hook or event of the kickoff
            causes.append(Voice.unknown(RECALLED))
        self.begin(causes)
        if self.history and isinstance(messages, list):
            self.run.check_opening((each.get("role"), str(each.get("content") or "")) for each in messages)

    def host_text(self) -> str:
        return "\n".join([self.prompt, *self._own_texts])

    def _new_voices(self, input_authors: InputAuthors, messages: object) -> Iterator[Cause]:
        if isinstance(messages, str):
            self.prompt = messages
            yield from input_authors.hear(messages)
        elif isinstance(messages, list):
            new = [*takewhile(lambda message: not is_final_reply(message), reversed(messages))][::-1]
            contents = _user_contents(new)
            self.prompt = "\n".join(content for content in contents if isinstance(content, str))
            if earlier := messages[: len(messages) - len(new)]:
                self.history = True
                self._left_waiting = input_authors.hear_history(_user_contents(earlier))
                self._left_waiting += self._asked_a_while_ago(earlier)
            for content in contents[:-1]:
                yield from input_authors.hear_unanswered(content)
            yield from input_authors.hear(contents[-1]) if contents else ()
            yield from map(self.recording.mark_used, tagged_in(new))
        else:
            yield Voice.unknown(UNSEEN)

    def _asked_a_while_ago(self, history: list[dict[str, Any]]) -> list[Cause]:
        """Return who got the history's last reply, if this may be a yes to it and the log does not end with that reply.

        A reader weighs a "yes" against the thread's last reply, which is then not the one that the model saw.
        """
        reply = str(history[-1]["content"])
        if reply == self.recording.earlier.last_output or not may_answer(reply, self.prompt):
            return []
        asked = _user_contents([*takewhile(lambda message: not is_final_reply(message), reversed(history[:-1]))])
        untagged = [self.conversation.recognise(text=text) for text in asked if type(text) is str]
        return [*map(self.recording.mark_used, tagged_in(asked)), *filter(None, untagged)]


def _instructions(messages: object) -> list[str]:
    listed = messages if isinstance(messages, list) else []
    return [str(message.get("content")) for message in listed if message.get("role") in ("system", "developer")]


def _user_contents(messages: list[dict[str, Any]]) -> list[object]:
    return [message.get("content") for message in messages if message.get("role") == "user"]


def is_final_reply(message: Mapping[str, Any]) -> bool:
    """Return whether a message of a chat history is a reply that has words and asks for no tool."""
    has_words = bool(str(message.get("content") or "").strip())
    return message.get("role") == "assistant" and has_words and not message.get("tool_calls")
