"""Records one run of an agent: how it begins, what its model says, and how it ends."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, takewhile
from typing import Any
from uuid import UUID

from pydantic_ai import AgentRunResult, DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai.exceptions import RunCancelled
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolCallPart, UserPromptPart
from pydantic_ai.models import ModelRequestContext
from pydantic_core import to_json

from hansard.kit import Call, Cause, Conversation, Kit, Subagents, Voice
from hansard_pydantic_ai._calls import Calls
from hansard_pydantic_ai._messages import (
    answered_until,
    ends_answered,
    is_finished,
    made_by_runs,
    position_of,
    roles_and_texts,
    words_in,
)
from hansard_pydantic_ai._speakers import Speakers

_PROVIDER_KEEPS_HISTORY = ("previous_response_id", "conversation_id", "previous_interaction_id")


@dataclass
class Launch:
    """A launch is a running tool, as any agent that it starts sees it."""

    call: Call
    parent: AgentRun
    subagents: Subagents
    run_ids: list[str | None] = field(default_factory=list)
    """The recorded runs that it has started."""
    captured: list[ModelMessage] = field(default_factory=list)
    """The messages of the first agent that it started, recorded or not."""

    def unrecorded_run(self) -> list[ModelMessage]:
        """Return the captured messages, if they are those of an agent that lacks the capability."""
        return self.captured if all(message.run_id not in self.run_ids for message in self.captured) else []


class AgentRun:
    """An agent run is a turn, or part of its launcher's. Its methods are called inside the kit's fence."""

    def __init__(
        self, kit: Kit, ctx: RunContext[Any], caller: str | None, authenticated: bool, launch: Launch | None
    ) -> None:
        self.kit, self.launch, self.named = kit, launch, caller
        self._calls: Calls | None = None
        self.messages = ctx.messages
        self.outage = False
        """Whether the last model request failed, so that any response to it was written by a hook."""
        self.subagent_runs = 0
        self.unnamed_job: list[str] | None = None
        """A subagent's prompt, if only its launcher can account for it."""
        self.output_tools: set[str] = set()
        self._ctx, self._history = ctx, list(ctx.messages)
        # A subagent inherits its launcher's user, who wrote none of its prompt and approved none of its calls.
        self._caller = None if launch and caller == launch.parent.named else caller
        self._authenticated = authenticated and self._caller is not None
        self._scheduled = (ctx.metadata or {}).get("hansard_scheduled") is True and not authenticated
        self._prompt_is_owed = ctx.prompt is not None
        self._request: ModelRequest | None = None
        self._request_times: set[datetime | None] = set()
        """The timestamps of the requests that the run made itself, by which a hook's copies of them are known."""
        self._from_model: ModelResponse | None = None
        self._last_read: ModelResponse | None = None
        self._unsaid: str | None = None

    @property
    def calls(self) -> Calls:
        """The run's calls. If no node has begun the run, as in a realtime session, this does, and adds UNKNOWN."""
        if self._calls is None:
            self._calls = self.begin(self.kit.conversation(self.thread))
            self._calls.add_causes([Voice.unknown("no hook saw what the model was given")])
        return self._calls

    @property
    def thread(self) -> str | None:
        """The Hansard thread that the run belongs to."""
        if self.launch:
            return self.launch.parent.calls.run.conversation.thread if self._shares_turn else self._ctx.run_id
        id = self._ctx.conversation_id
        # A host that rebuilds its history gets a new id with each run, under which all of it would be recorded again.
        rebuilt = self._history and not any(message.conversation_id for message in self._history)
        return None if rebuilt and _was_just_generated(id) else id

    @property
    def _shares_turn(self) -> bool:
        return self.launch is not None and self.launch.parent.kit is self.kit

    def begin(
        self,
        conversation: Conversation,
        request: ModelRequest | None = None,
        resumed: ModelResponse | None = None,
        decisions: DeferredToolResults | None = None,
    ) -> Calls:
        """Begin with the model's first `request`, or with the calls of a `resumed` response."""
        speakers = Speakers(conversation, self._caller, authenticated=self._authenticated)
        waiting = _waiting(resumed, self.messages) if resumed else None
        if self.launch:
            self._calls = self._begin_delegated(speakers, self.launch, request)
        else:
            self._calls = self._begin_turn(speakers, request, waiting, decided=decisions is not None)
        self._calls.resume(waiting or (), decisions)
        self._last_read = resumed
        self._request = request
        return self._calls

    def before_request(self, context: ModelRequestContext) -> None:
        """Take in whoever has joined what the model is about to see."""
        self.outage = False
        self.output_tools = {tool.name for tool in context.model_request_parameters.output_tools}
        if self._request:
            self._request_times.add(self._request.timestamp)
        self.calls.add_causes(self.calls.speakers.cut_in(context.messages, self._is_enqueued))
        if self._last_read is None:
            self._see_other_history(context)

    def _see_other_history(self, context: ModelRequestContext) -> None:
        """Account for a history that the provider keeps, or that a hook has loaded where the run was given none."""
        run, conversation = self.calls.run, self.calls.speakers.conversation
        settings = context.model_settings or {}
        kept = [id for name, id in settings.items() if name.endswith(_PROVIDER_KEEPS_HISTORY) and id]
        given_none = not self._history and not self.launch
        if given_none and (len(context.messages) > 1 or kept):
            run.saw_history()
            self.calls.add_causes(conversation.unanswered)
        given = [each.provider_response_id for each in self._history if isinstance(each, ModelResponse)]
        last_response = [conversation.state] if given_none else given[-1:]  # the state is its id
        continues = all(id in ("auto", *last_response) for id in kept)
        if not continues or (given_none and conversation.is_behind(position_of(context.messages[:-1]))):
            self.calls.add_causes([Voice.unknown("a history whose end may not be in this log")])

    def model_responded(self, response: ModelResponse) -> None:
        """Record what the provider did, before another hook can replace its response."""
        self._from_model = response
        if not self.launch:
            self.calls.speakers.conversation.state = response.provider_response_id
        self.calls.read_provider_calls(response)

    def read_response(self, response: ModelResponse | None, *, started: bool = False) -> None:
        """Record a response as the hooks left it. If its calls have `started`, they are on record already."""
        from_model, self._from_model = self._from_model, None
        self._last_read = response or from_model or self._last_read
        if response and from_model is None:
            self.calls.read_provider_calls(response)
        self._say()
        self._unsaid = response.text if response else None
        parts = response.tool_calls if response else []
        kept = {part.tool_call_id for part in parts}
        parts += [part for part in from_model.tool_calls if part.tool_call_id not in kept] if from_model else []
        if parts := [part for part in parts if part.tool_name not in self.output_tools]:
            self._say()
        for part in [part for part in parts if not (started and self.calls.has(part))]:
            self.calls.request(part)

    def next_request(self, request: ModelRequest) -> None:
        """Read the results that go to the model next, and the prompt of a resumed run, which follows them."""
        self._say()
        self.calls.read_results(request)
        if self._prompt_is_owed:
            self.calls.add_causes(self._hear_prompt(self.calls.speakers, request))
        self.calls.add_causes(self.calls.speakers.cut_in([request], self._is_enqueued))
        self._request = request

    def end(self, result: AgentRunResult[Any] | None, error: BaseException | None) -> None:
        """Record whatever a stream or a failure kept from the hooks, and end the turn."""
        calls = self._calls or self.begin(self.kit.conversation(self.thread))  # it may have failed before any node
        own = [message for message in self.messages if message.run_id == self._ctx.run_id]
        response = next((message for message in reversed(own) if isinstance(message, ModelResponse)), None)
        if response and self._last_read and response.timestamp == self._last_read.timestamp:
            response = None
        if response or self._from_model:
            self.read_response(response, started=True)
        messages = result.all_messages() if result else self.messages
        if messages and messages[-1] is not self._request:
            calls.read_results(messages[-1])
        if self._prompt_is_owed:
            calls.add_causes(self._hear_prompt(calls.speakers, None))
        paused = result is not None and isinstance(result.output, DeferredToolRequests)
        if result and not paused and result.output is not None:
            self._unsaid = _as_text(result.output)
        self._say()
        calls.close()
        if not self._shares_turn:
            answered = self._is_answered(result)
            failed = isinstance(error, Exception) and not isinstance(error, RunCancelled)
            status = "paused" if paused else "error" if failed else "ok" if result or answered else "cancelled"
            calls.run.end(status, answered=answered, position=position_of(messages))

    def _is_answered(self, result: AgentRunResult[Any] | None) -> bool:
        """A stream that the host left after its last word has no result, and a streamed output's call has no return."""
        if self.outage or not (last := self._last_read) or not is_finished(last):
            return False
        if result and any(part.tool_name in self.output_tools for part in last.tool_calls):
            return True
        return ends_answered([message for message in self.messages if message.run_id == self._ctx.run_id])

    def _begin_turn(
        self, speakers: Speakers, request: ModelRequest | None, waiting: list[ToolCallPart] | None, *, decided: bool
    ) -> Calls:
        conversation, history, ctx = speakers.conversation, self._history, self._ctx
        voices = speakers.in_history(history, prompted=self._prompt_is_owed)
        links: dict[str, Any] = {"after": position_of(history), "run_id": ctx.run_id, "metadata": ctx.metadata}
        if waiting is not None:
            keys = [part.tool_call_id for part in waiting] if decided else None  # or else the run broke off
            return Calls(conversation.resume(voices, waiting=keys, **links), speakers)
        if self._prompt_is_owed:
            voices += self._hear_prompt(speakers, request)
        if self._authenticated and all(voice.user_id != self._caller for voice in voices):
            voices.append(Voice.unknown("someone set the agent going on other people's words"))
        # A reply that this log lacks may have left someone else a question, which the new voices now answer.
        speaking = {voice.user_id for voice in voices}
        others = speaking and speakers.unlogged.keys() - speaking
        at_rest = ends_answered(made_by_runs(history)) and not others
        run = conversation.begin(voices, unprompted=self._scheduled, history=bool(history), at_rest=at_rest, **links)
        if history:
            run.check_opening(roles_and_texts(chain(history, [request] if request else ())))
        return Calls(run, speakers)

    def _begin_delegated(self, speakers: Speakers, launch: Launch, request: ModelRequest | None) -> Calls:
        launch.run_ids.append(self._ctx.run_id)
        launch.parent.subagent_runs += 1
        causes: list[Cause] = [launch.call]
        speakers.skip(self._history[: answered_until(self._history)], launch.parent.calls.speakers)
        causes += speakers.cut_in(self._history, self._is_enqueued)
        if request and self._prompt_is_owed:
            causes += self._hear_prompt(speakers, request)
        prompt = [*words_in(request)] if request else []
        if causes == [launch.call] or (self._caller is None and any(words.tag is None for words in prompt)):
            self.unnamed_job = [words.text for words in prompt]
        if self._shares_turn:
            return Calls(launch.parent.calls.run, speakers, causes)
        return Calls(
            speakers.conversation.begin(causes, run_id=self._ctx.run_id, metadata=self._ctx.metadata), speakers
        )

    def _hear_prompt(self, speakers: Speakers, request: ModelRequest | None) -> list[Voice]:
        self._prompt_is_owed = False
        parts = [part for part in request.parts if isinstance(part, UserPromptPart)] if request else []
        prompt = parts[-1] if parts else UserPromptPart(self._ctx.prompt or ())
        if self._scheduled and not self.launch:
            for words in words_in(ModelRequest([prompt])):
                speakers.conversation.note_prompt(words.text)
        anyone = self._caller is not None if self.launch else not self._scheduled
        return speakers.in_prompt(prompt, anyone=anyone, forwarded=self.launch is not None and self.launch.call.running)

    def _is_enqueued(self, message: ModelMessage) -> bool:
        return message.run_id == self._ctx.run_id and message.timestamp not in self._request_times

    def _say(self) -> None:
        text, self._unsaid = self._unsaid, None
        if text and text.strip():
            self.calls.run.say(text, causes=self.calls.causes)


def _waiting(response: ModelResponse, messages: list[ModelMessage]) -> list[ToolCallPart]:
    """Return the calls of a history's last response that have no result after it."""
    after = takewhile(lambda message: isinstance(message, ModelRequest), reversed(messages))
    returned = {getattr(part, "tool_call_id", None) for message in after for part in message.parts}
    return [part for part in response.tool_calls if part.tool_call_id not in returned]


def _as_text(output: object) -> str:
    return output if isinstance(output, str) else to_json(output, bytes_mode="base64", fallback=repr).decode()


def _was_just_generated(id: str | None) -> bool:
    """Return whether an id is a UUID of version 7, which begins with the time, from the last few seconds."""
    with suppress(ValueError):
        uuid = UUID(id or "")
        return uuid.version == 7 and abs(time.time() - (uuid.int >> 80) / 1000) < 10
    return False
