"""Records one call of the SDK's `Runner` as a run of the kit."""

import asyncio
from binascii import crc_hqx
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agents import (
    Agent,
    AgentsException,
    CodeInterpreterTool,
    FileSearchTool,
    HostedMCPTool,
    ImageGenerationTool,
    MaxTurnsExceeded,
    ModelBehaviorError,
    ModelResponse,
    ModelSettings,
    RunConfig,
    RunState,
    WebSearchTool,
    get_current_trace,
)
from agents.result import RunResultBase
from openai import OpenAIError

from hansard import UNKNOWN
from hansard.kit import Call, Cause, Conversation, Kit, Run, Voice
from hansard_openai_agents import _private
from hansard_openai_agents._calls import Calls, Context
from hansard_openai_agents._items import (
    Item,
    answered_until,
    answers_call,
    as_items,
    call_id_of,
    chat_completion_id,
    ends_in_status,
    from_user,
    input_items,
    position_of,
    text_of,
    user_texts,
)
from hansard_openai_agents._speakers import UNNAMED, Caller, Speakers

_HOSTED = (CodeInterpreterTool, FileSearchTool, HostedMCPTool, ImageGenerationTool, WebSearchTool)
_STORED_ITEMS = 60
"""How many of a session's last items are read to find where it stands."""
_READ_TIMEOUT_S = 5
_UNHEARD = "unheard"
"""A turn's `meta` has this if the history's last request is no message in the log.

It holds the checksum of a scheduled run's prompt. For words that may be a person's, it holds only the position.
"""
_FINISHED = ("stop", "end_turn", "stop_sequence", "eos")
"""The `finish_reason` of a reply that the model itself ended, as OpenAI and the gateways spell it."""


@dataclass
class Start:
    """A start holds what the host gave a run. `options` are the SDK's own, and `items` still have their tags."""

    items: list[Any]
    state: RunState[Any] | None
    options: Mapping[str, Any]
    caller: Caller
    thread: object = None
    launcher: Call | None = None
    reviewers: Mapping[str | None, object] = field(default_factory=dict)

    @property
    def config(self) -> RunConfig | None:
        config: RunConfig | None = self.options.get("run_config")
        return config

    def find_thread(self) -> object:
        """Return the thread's id. A session at OpenAI has one only once it has been read."""
        session = self.options.get("session")
        named = self.thread, session and session.session_id, self.options.get("conversation_id")
        return next((each for each in (*named, self.config and self.config.group_id) if each is not None), None)

    def links(self) -> dict[str, Any]:
        """Return the keywords that link a run of the kit to the host's records."""
        trace, config = get_current_trace(), self.config
        trace_id = trace.trace_id if trace and trace.trace_id != "no-op" else config and config.trace_id
        return {"run_id": trace_id, "metadata": config and config.trace_metadata}


class Recording:
    """A recording begins with the first hook, when the history can be seen. `calls` is None until then."""

    def __init__(self, kit: Kit, start: Start) -> None:
        self.kit, self.start = kit, start
        self.calls: Calls | None = None
        self.finish_reasons: _private.FinishReasons = {}
        self._conversation: Conversation | None = None
        self._speakers: Speakers | None = None
        self._stored: list[Item] | None = None
        self._conversation_unread = bool(start.options.get("conversation_id"))
        self._items: list[Item] = []
        """The end of the thread's history, as the next run will find it even if this one fails."""
        self._response: list[Item] | None = []
        """The model's last response, until the SDK has stored it. It is None while one is awaited."""
        self._response_id: str | None = start.options.get("previous_response_id")
        self._at_provider = bool(self._response_id or start.options.get("auto_previous_response_id"))
        self._answered = self._has_hosted_tools = False
        self._requests: int | None = None
        """How many model requests the run's usage should count, if hooks saw them all."""

    async def read_ahead(self, agent: Agent[Any]) -> None:
        """Read the end of the SDK's session or the provider's conversation, and the thread's log."""
        if self._stored is not None:
            return
        self._stored, session = [], self.start.options.get("session")
        try:
            if session is not None and self.start.state is None:
                self._stored = as_items(await session.get_items(limit=_STORED_ITEMS))
            elif self._conversation_unread and self.start.state is None:
                await self._read_conversation(agent)
            await self.kit.aconversation(self.start.find_thread())
        except Exception:
            with self.kit.fence:
                raise

    async def _read_conversation(self, agent: Agent[Any]) -> None:
        """Only the provider knows whether another process has added to a conversation."""
        with suppress(OpenAIError):
            if client := _private.client_of(agent, self.start.config):
                items = client.with_options(max_retries=0, timeout=_READ_TIMEOUT_S).conversations.items
                page = await items.list(self.start.options["conversation_id"], limit=_STORED_ITEMS, order="desc")
                self._stored, self._conversation_unread = as_items(reversed(page.data)), False

    def begin(self, prompt: Sequence[Item] = ()) -> Calls:
        """Start the kit's run, unless that has been done."""
        if self.calls is None:
            conversation = self._conversation = self.kit.conversation(self.start.find_thread())
            speakers = self._speakers = Speakers(conversation, self.start.caller)
            if self.start.state is None:
                self.calls = self._begin(conversation, speakers, prompt)
                speakers.skip(prompt)
            else:
                self.calls = self._resume(conversation, speakers, self.start.state)
        return self.calls

    def see_prompt(self, context: Context, agent: Agent[Any], prompt: Sequence[Item]) -> None:
        """Account for the words that the run's own model is about to be given."""
        calls = self.begin(prompt)
        calls.finish_launchers()
        self._items += self._response or ()
        self._response, self._answered = None, False
        self.finish_reasons.clear()
        self._has_hosted_tools = any(isinstance(tool, _HOSTED) for tool in agent.tools)
        self._note_unseen(calls.run, context)
        if self._speakers and (voices := self._speakers.cut_in(prompt)):
            calls.run.add(*voices)

    def see_response(
        self, context: Context, response: ModelResponse, items: list[Item], settings: ModelSettings
    ) -> None:
        """Note what the run's own model gave back. The SDK calls every Chat Completions reply complete."""
        self._response, self._response_id, self._requests = items, response.response_id, context.usage.requests
        limit = settings.resolve(self.start.config.model_settings if self.start.config else None).max_tokens
        cut_off = limit is not None and response.usage.output_tokens >= limit
        chat_ids = (id for id in map(chat_completion_id, items) if id is not None)
        cut_off = cut_off or any(self.finish_reasons.get(id) not in _FINISHED for id in chat_ids)
        self._answered = not cut_off and answered_until(items) > 0 and not any(map(call_id_of, items))

    def see_subagent_response(self, response: ModelResponse) -> None:
        if self._requests is not None:
            self._requests += response.usage.requests

    def end(self, result: RunResultBase | None, error: BaseException | None) -> None:
        """End the run, given the SDK's result, or its exception, or both for a streamed run."""
        calls = self.begin()
        details = result or (error.run_data if isinstance(error, AgentsException) else None)
        outputs = [item for item in details.new_items if item.type == "tool_call_output_item"] if details else []
        if details:
            calls.see_decisions(details.context_wrapper, None)
            calls.see_outputs(details.context_wrapper, as_items(item.raw_item for item in outputs))
            self._note_unseen(calls.run, details.context_wrapper)
        if isinstance(error, ModelBehaviorError) and self._response is None:
            calls.run.unseen_calls("a response that the SDK rejected")
        elif self._response is None and self._has_hosted_tools:
            calls.run.unseen_calls("a request that the provider did not finish")
        status = _status_of(result, error)
        if result and status == "paused":  # the saved state will have this input, which a handoff may have rewritten
            given = (item for response in result.raw_responses for item in response.output)
            self._items = as_items([*input_items(result.input), *given])
        elif error is None or isinstance(error, MaxTurnsExceeded):
            self._items += self._response or ()
        # An agent may be told to stop at a tool's output. An error handler's notice is no answer.
        final = result.final_output if result and not self._answered else None
        by_tool = final is not None and any(str(item.output) == str(final) for item in outputs)
        position = self._response_id if self._at_provider and status != "paused" else position_of(self._items)
        meta: dict[str, object] = {"response_id": self._response_id} if self._response_id else {}
        if self._conversation and (words := _unheard_words(self._conversation, self._items, recall=False)) is not None:
            meta[_UNHEARD] = _checksum(words) if self._has_hosts_prompt(calls.run) else position
        calls.run.end(status, answered=self._answered or by_tool, position=position, meta=meta or None)

    def _has_hosts_prompt(self, run: Run) -> bool:
        """Return whether this is a scheduled run with a prompt, or resumes a run that no person caused."""
        if self.start.state is not None:
            return not run.causes
        return bool(self._speakers and self._speakers.new) and not (self.start.caller.personal or self.start.launcher)

    def _begin(self, conversation: Conversation, speakers: Speakers, prompt: Sequence[Item]) -> Calls:
        start, items = self.start, as_items(self.start.items)
        kept_elsewhere = start.options.get("session") is not None or start.options.get("conversation_id")
        stored = self._stored or []
        in_log = _is_logged(conversation, [*stored, *items])  # before its tagged messages are recorded
        voices = speakers.in_input(items, has_history=not (kept_elsewhere or self._response_id))
        causes: list[Cause] = [*voices, *filter(None, [start.launcher])]
        new = {id(item) for item in speakers.new}
        if start.options.get("session") is not None:
            stored = _without(speakers.new, stored)
        earlier = [*stored, *(item for item in items if id(item) not in new)]
        self._items = [*earlier, *speakers.new]
        after, at_rest = self._standing(conversation, earlier)
        is_lookalike = not self._response_id and _only_looks_logged(conversation, after, earlier)
        unaccounted = speakers.unaccounted_for(prompt)
        if resumes := any(map(answers_call, items[-1:])):
            run = conversation.resume(causes, after=after, **start.links())
        else:
            in_prompt = sum(item.get("role") in ("user", "assistant") for item in prompt) > len(new)
            run = conversation.begin(
                causes,
                unprompted=not start.caller.personal,
                history=bool(after or in_prompt or self._response_id or start.options.get("conversation_id")),
                after=after,
                at_rest=at_rest and (in_log or (not causes and ends_in_status(earlier))) and not unaccounted,
                **start.links(),
            )
        # A placeholder stands for whoever the history has, but not for words that a filter added.
        has_placeholder = any(isinstance(cause, Voice) and cause.user_id == UNKNOWN for cause in run.causes)
        if unaccounted and (
            not has_placeholder or speakers.unaccounted_for(prompt, earlier[answered_until(earlier) :])
        ):
            run.doubt(UNNAMED)
        if earlier and after is None:
            run.check_opening((item.get("role", ""), text_of(item)) for item in self._items if "role" in item)
        if is_lookalike:
            run.doubt("the thread's history has words that this log lacks")
        if self._conversation_unread:
            run.doubt("a conversation at the provider that could not be read")
        calls = Calls(run, start.reviewers)
        if resumes:
            calls.adopt(items)
        return calls

    def _standing(self, conversation: Conversation, history: list[Item]) -> tuple[str | None, bool]:
        """Return the position of the history before this run, and whether it shows that everything was answered."""
        if self._response_id:  # it is at the provider
            continues = (conversation.last_meta() or {}).get("response_id") == self._response_id
            return None if continues else self._response_id, False
        if all("role" in item and not from_user(item) and not item.get("id") for item in history):
            return None, True  # the host wrote it all, perhaps as a greeting
        answered = answered_until(history)
        if any(map(from_user, history[answered:])):
            return position_of(history), False
        if answered and not history[answered - 1].get("id") and conversation.unanswered:
            return None, False  # the host wrote that reply, perhaps to apologise for a run that failed
        return position_of(history), True

    def _resume(self, conversation: Conversation, speakers: Speakers, state: RunState[Any]) -> Calls:
        saved = state.to_json(context_serializer=lambda context: {})
        given, responses = input_items(saved["original_input"]), [each["output"] for each in saved["model_responses"]]
        generated = [each["raw_item"] for each in saved["generated_items"]]
        self._items = [*given, *(item for response in responses for item in response)]
        self._at_provider = bool(saved["previous_response_id"] or saved["auto_previous_response_id"])
        self._requests = saved["context"]["usage"]["requests"]
        speakers.skip([*given, *generated])
        asked = state.get_interruptions()
        waiting = [item.call_id for item in asked]
        run = conversation.resume(after=position_of(self._items), waiting=waiting or None, **self.start.links())
        calls = Calls(run, self.start.reviewers)
        calls.take_over(responses[-1] if responses else [], list(filter(answers_call, generated)), asked)
        return calls

    def _note_unseen(self, run: Run, context: Context) -> None:
        """An agent used as a tool adds to its caller's usage, which shows if one ran that no hook saw."""
        if self._requests is not None and context.usage.requests > self._requests:
            run.unseen_calls("a subagent")
        self._requests = None


def _is_logged(conversation: Conversation, history: list[Item]) -> bool:
    """Return whether the log has the last exchanges of a history, and so shows how they ended and what was asked."""
    answered = history[: answered_until(history)]
    if not conversation.is_behind(position_of(answered)):
        return True
    texts = user_texts(answered)
    if texts and texts[-1] in texts[:-1]:  # the log may have only the earlier time that this was said
        return False
    last = [conversation.recognise(text=text) for text in texts[-2:]]
    return bool(last and last[-1] and not last[-1].from_history) and all(voice and voice.answered for voice in last)


def _only_looks_logged(conversation: Conversation, position: str | None, history: list[Item]) -> bool:
    """Return whether a history has the position of this log's last run by chance, since a position holds no words."""
    if position is None or conversation.is_behind(position) or (words := _unheard_words(conversation, history)) is None:
        return False
    return (conversation.last_meta() or {}).get(_UNHEARD) not in (_checksum(words), position)


def _unheard_words(conversation: Conversation, history: list[Item], *, recall: bool = True) -> str | None:
    """Return a history's last request, if it is no message in the log."""
    words = next(map(text_of, filter(from_user, reversed(history))), None)
    return None if words is None or conversation.recognise(text=words, recall=recall) else words


def _checksum(words: str) -> int:
    return crc_hqx(words.encode(errors="replace"), 0)


def _without(new: Sequence[Item], stored: list[Item]) -> list[Item]:
    """Return a session's items without the run's own input, which the SDK may have saved already."""
    kept = stored[: len(stored) - len(new)]
    saved = user_texts(stored[len(kept) :]) == [text_of(item) for item in new]
    return kept if saved else stored


def _status_of(result: RunResultBase | None, error: BaseException | None) -> str:
    if error is not None or result is None:
        return "cancelled" if isinstance(error, asyncio.CancelledError | KeyboardInterrupt) else "error"
    return "paused" if getattr(result, "interruptions", None) else "ok"
