"""Handles the message stream, which the host may read late, in part or not at all."""

from collections.abc import AsyncIterable
from typing import Generic, Self, TypeVar

from claude_agent_sdk import (
    AssistantMessage,
    ResultMessage,
    ServerToolResultBlock,
    ServerToolUseBlock,
    SystemMessage,
    TaskNotificationMessage,
    TaskStartedMessage,
    TextBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)

from hansard.kit import Recent, Voice
from hansard_claude_sdk._causes import GetCauses, distinct
from hansard_claude_sdk._prompts import PromptText
from hansard_claude_sdk._state import MAX_SESSIONS, AdapterState
from hansard_claude_sdk._tool_calls import ToolRequest
from hansard_claude_sdk._turns import CliTurn, ModelInput

MAX_LISTED = 64
"""The CLI lists no more of a turn's prompts than this."""


class TurnMatcher:
    """One turn on the stream. `openers` is the uuids that opened it, or None if its start was not watched.

    While several turns fit, whatever the stream shows has the causes of them all, and no candidate is ruled out.
    """

    def __init__(self, state: AdapterState, session_id: str, openers: list[str] | None) -> None:
        self._state, self._cli_session, self._openers = state, state.cli_session(session_id), openers
        self._prompts = state.pending.sent(openers or ())
        self.blocked: list[PromptText] = []
        self._fits: list[CliTurn] = []
        self._messages: dict[str | None, None] = {}
        self._requests: list[str] = []
        self._calls_before = 0
        self._whole = openers is not None
        if self._prompts:
            state.pending.delivered(self._prompts)
            self._narrow([turn for turn in self._cli_session.unread() if self._opened_by_prompts(turn)])

    @property
    def located(self) -> bool:
        return bool(self._fits)

    @property
    def turn(self) -> CliTurn:
        """The earliest that fits."""
        if not self._fits:
            self._narrow([turn for turn in self._cli_session.unread() if self._may_be(turn)])
        if not self._fits:  # no hook saw it
            opening = ModelInput(None, self._prompts, [Voice.unknown("a turn that the hooks did not see")])
            self._fits = [CliTurn(self._state.conversation, None, opening)]
        return self._fits[0]

    def rejoin(self) -> None:
        """The host may have read messages unwatched, so the stream may now be anywhere up to the latest turn."""
        self._whole = False
        if self._fits != [self._cli_session.latest]:
            self._openers, self._prompts, self._fits = None, [], []
            self._requests.clear()

    def enter(self, message_id: str | None) -> None:
        """At a new reply from the model, the calls in its last one are over, and prompts may have cut in."""
        if message_id not in self._messages:
            for id in self._requests:
                self._locate(id)
            entries = filter(None, map(self._state.calls.find, self._requests))
            self._calls_before = max([self._calls_before, *(entry.number for entry in entries)])
            self._requests.clear()
            self._messages = dict.fromkeys([*list(self._messages)[:1], message_id])

    def requested(self, tool_use_id: str) -> None:
        self._requests.append(tool_use_id)
        self._locate(tool_use_id)

    def get_causes(self) -> GetCauses:
        getters = [turn.get_causes(self._inputs_seen(turn)) for turn in self._fits or [self.turn]]
        return getters[0] if len(getters) == 1 else lambda: distinct(cause for get in getters for cause in get())

    def said(self, text: str) -> None:
        turn = self.turn
        if not any(each.is_repeat(text, "hook") for each in self._fits):
            self._fits[-1].last_words["stream"] = text  # only the latest can still have its Stop hook to come
            self._state.corrector.say(turn.run, text, self.get_causes())

    def finish(self, uuids: list[str], status: str, *, blocked: bool) -> None:
        self.enter(None)
        state, turn = self._state, self.turn
        before = self._causes(turn)
        sure = len(self._fits) == 1
        if sure and blocked:
            turn.opening.blocked = True
        elif sure and self._openers is not None and len(uuids) < MAX_LISTED:
            turn.confirm_cut_ins(state.pending.sent(id for id in uuids if id not in self._openers), self.blocked)
        if sure:
            state.end(turn, status, refused=status == "ok")
        self._cli_session.read_through(turn)
        if self._causes(turn) != before:
            state.revise(self._cli_session)

    def _locate(self, tool_use_id: str) -> None:
        """A call that a hook has seen tells for certain which turn this is."""
        entry = self._state.calls.find(tool_use_id)
        if entry and entry.number and isinstance(entry.owner, CliTurn) and self._fits != [entry.owner]:
            self._narrow([entry.owner])

    def _may_be(self, turn: CliTurn) -> bool:
        """For a turn on the stream whose prompts' words match no opening."""
        opening = turn.opening
        if self._prompts:
            return bool(opening.untagged)
        return self._openers is None or not (opening.confirmed and opening.prompts)

    def _opened_by_prompts(self, turn: CliTurn) -> bool:
        text = turn.opening.text
        return text is not None and all(prompt.text in text for prompt in self._prompts)

    def _narrow(self, fits: list[CliTurn]) -> None:
        self._fits = fits
        if len(fits) == 1 and self._openers is not None and len(self._openers) < MAX_LISTED:
            before = self._causes(fits[0])
            fits[0].confirm_opening(self._prompts, others=len(self._prompts) < len(self._openers))
            if self._causes(fits[0]) != before:
                self._state.revise(self._cli_session)

    def _inputs_seen(self, turn: CliTurn) -> int | None:
        if not self._whole:
            return None
        if len(self._messages) == 1:
            return 1
        return sum(given.after_calls <= self._calls_before for given in turn.inputs)

    def _causes(self, turn: CliTurn) -> object:
        """All that recorded events take from a turn. Its outcome matters only to the turns after it."""
        answered = turn is not self._cli_session.latest and turn.status == "ok"
        return [given.causes() for given in turn.inputs], answered


_BLOCKED = "UserPromptSubmit operation blocked"


class StreamHandler:
    def __init__(self, state: AdapterState) -> None:
        self._state = state
        self._matchers: Recent[str, TurnMatcher] = Recent(MAX_SESSIONS)

    def read(self, message: object) -> None:
        match message:
            case AssistantMessage(parent_tool_use_id=str(launch)):
                self._subagent(message, launch)
            case AssistantMessage() if not message.error and message.model != "<synthetic>":
                self._assistant(message, self._matcher(message.session_id))
            case UserMessage(content=list(blocks)):
                for block in blocks:
                    if isinstance(block, ToolResultBlock):
                        self._state.calls.shown(block.tool_use_id, block.content, failed=bool(block.is_error))
            case SystemMessage():
                self._system(message)
            case ResultMessage():
                self._result(message, self._matcher(message.session_id))
                self._matchers.pop(message.session_id)

    def rejoin(self, session_id: str) -> None:
        """A new `watch` has begun, perhaps in the middle of a turn."""
        if matcher := self._matchers.get(session_id):
            matcher.rejoin()

    def broke_off(self, session_id: str) -> None:
        """The connection has ended."""
        self._matchers.pop(session_id)
        turn = self._state.cli_session(session_id).latest
        if turn and turn.status is None:
            self._state.calls.abandon(turn)
            self._state.end(turn, "error")

    def _matcher(self, session_id: str | None) -> TurnMatcher:
        key = session_id or ""
        return self._matchers.get(key) or self._matchers.put(key, TurnMatcher(self._state, key, None))

    def _system(self, message: SystemMessage) -> None:
        state, data = self._state, message.data
        if isinstance(message, TaskStartedMessage):
            entry = state.calls.find(message.tool_use_id or "")
            if entry and state.tasks.link(message.task_id, entry.call):
                state.corrector.revise()
        elif isinstance(message, TaskNotificationMessage):
            task = state.tasks[message.task_id]
            state.calls.abandon(task)
            if task.ended("stream"):
                state.revise(state.cli_session(message.session_id))
        elif message.subtype == "init":
            id = data["session_id"]
            self._matchers.put(id, TurnMatcher(state, id, data.get("user_message_uuids") or []))
        elif message.subtype == "informational" and str(data.get("content")).startswith(_BLOCKED):
            self._matcher(data.get("session_id")).blocked.append(PromptText(data["content"]))

    def _subagent(self, message: AssistantMessage, launch: str) -> None:
        state = self._state
        for block in message.content:
            if isinstance(block, ToolUseBlock) and not state.calls.find(block.id):
                task = state.tasks.launched_by(launch)
                run = state.run_for(task, state.cli_session(message.session_id or ""))
                state.calls.announce(block.id, ToolRequest(block.name, block.input, task, run, task.get_causes()))

    def _assistant(self, message: AssistantMessage, matcher: TurnMatcher) -> None:
        calls = self._state.calls
        matcher.enter(message.message_id)
        for block in message.content:
            if isinstance(block, ToolUseBlock | ServerToolUseBlock):
                matcher.requested(block.id)
                if not calls.find(block.id):
                    turn = matcher.turn
                    calls.announce(block.id, ToolRequest(block.name, block.input, turn, turn.run, matcher.get_causes()))
            elif isinstance(block, ServerToolResultBlock):
                calls.shown(block.tool_use_id, block.content, failed=False)
            elif isinstance(block, TextBlock) and (text := block.text.strip()):
                matcher.said(text)

    def _result(self, message: ResultMessage, matcher: TurnMatcher) -> None:
        state, uuids = self._state, message.user_message_uuids or []
        state.pending.delivered(state.pending.sent(uuids))
        blocked = message.num_turns == 0 and (message.result or "").startswith(_BLOCKED)
        if message.num_turns == 0 and not (blocked or message.is_error or matcher.located):
            return  # a command such as /cost, which the model never sees
        state.calls.abandon(matcher.turn)
        for denial in message.permission_denials or ():
            state.calls.restate(denial["tool_use_id"], "denied")
        if message.deferred_tool_use:
            state.calls.restate(message.deferred_tool_use.id, "paused")
        matcher.finish(uuids, _status(message), blocked=blocked)


def _status(result: ResultMessage) -> str:
    """`ok` only if the model got to the end of its answer."""
    if result.deferred_tool_use:
        return "paused"
    if (result.terminal_reason or "").startswith("aborted"):
        return "cancelled"
    if result.is_error:
        return "error"
    return "ok" if result.terminal_reason == "completed" else "cancelled"


M = TypeVar("M")


class WatchedStream(Generic[M]):
    """Not a generator, so that dropping it or timing out on it leaves the host's iterator as it would have been."""

    def __init__(self, messages: AsyncIterable[M], state: AdapterState, reader: StreamHandler) -> None:
        self._messages, self._state, self._reader = aiter(messages), state, reader
        self._session_id: str | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> M:
        state = self._state
        state.readers_waiting += 1
        try:
            message = await anext(self._messages)
        except StopAsyncIteration:
            raise
        except Exception:
            with state.kit.fence:
                if self._session_id:
                    self._reader.broke_off(self._session_id)
            raise
        finally:
            state.readers_waiting -= 1
        with state.kit.fence:
            fields = message.data if isinstance(message, SystemMessage) else vars(message)
            if session_id := fields.get("session_id"):
                if self._session_id is None:
                    self._reader.rejoin(session_id)
                self._session_id = session_id
            self._reader.read(message)
        return message

    async def aclose(self) -> None:
        if close := getattr(self._messages, "aclose", None):
            await close()
