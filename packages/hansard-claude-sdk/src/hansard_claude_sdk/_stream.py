"""Handles the message stream: which prompts each turn really took, what the model saw, and how turns ended.

The host may read it late, in part or not at all. So it only refines what the hooks recorded.
"""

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
from hansard_claude_sdk._subagents import LAUNCHERS, Task
from hansard_claude_sdk._tool_calls import Owner, ToolCall
from hansard_claude_sdk._transcript import FINISHED, NOT_A_MODEL
from hansard_claude_sdk._transcript_rows import TranscriptHandler
from hansard_claude_sdk._turns import CliTurn, ModelInput

M = TypeVar("M")
MAX_LISTED = 64
"""The CLI lists no more of a turn's prompts than this."""
_BLOCKED = "UserPromptSubmit operation blocked"


class TurnMatcher:
    """A search for the hooks' turn that one turn on the stream is. The two share no turn id.

    `openers` is the uuids that opened it, or None if its start was not watched. While several turns fit, whatever the
    stream shows has the causes of them all, and no candidate is ruled out.
    """

    def __init__(self, state: AdapterState, session_id: str, openers: list[str] | None) -> None:
        self._state, self._cli_session, self._openers = state, state.cli_session(session_id), openers
        self._prompts = state.pending.with_ids(openers or ())
        self.blocked: list[PromptText] = []
        self._fits: list[CliTurn] = []
        self._messages: dict[str | None, None] = {}
        self._requests: list[ToolCall] = []
        self._calls_before = self.dropped_blocks = 0
        self._whole = openers is not None
        if self._prompts:
            state.pending.mark_delivered(self._prompts)
            self._narrow([turn for turn in self._cli_session.unread() if self._opened_by_prompts(turn)])
        self._fit_by_words = bool(self._fits)

    @property
    def located(self) -> bool:
        return bool(self._fits)

    @property
    def turn(self) -> CliTurn:
        """The earliest turn that fits."""
        if not self._fits:
            self._narrow([turn for turn in self._cli_session.unread() if self._may_be(turn)])
        if not self._fits:
            opening = ModelInput(None, self._prompts, [Voice.unknown("a turn that the hooks did not see")])
            self._fits = [CliTurn(self._state.conversation, None, [opening])]
        return self._fits[0]

    def rules_out(self, owner: Owner) -> bool:
        """Return whether the stream is sure not to be in the turn `owner`."""
        return isinstance(owner, CliTurn) and (owner.read or (self._fit_by_words and owner not in self._fits))

    def rejoin(self) -> None:
        """Allow for messages that the host read unwatched. The stream may now be anywhere up to the latest turn."""
        self._whole = False
        if self._fits != [self._cli_session.latest]:
            self._openers, self._prompts, self._fits, self._fit_by_words = None, [], [], False
            self._state.calls.stop_expecting(self._requests, "stream")
            self._requests.clear()

    def enter(self, message_id: str | None) -> None:
        """Move to a reply from the model. At a new one, the last one's calls are over, and prompts may have cut in."""
        if message_id not in self._messages:
            for tool in self._requests:
                self._locate(tool)
            self._calls_before = max([self._calls_before, *(tool.number for tool in self._requests)])
            self._state.calls.stop_expecting(self._requests, "stream")
            self._requests.clear()
            self._messages = dict.fromkeys([*list(self._messages)[:1], message_id])

    def note_request(self, tool: ToolCall) -> None:
        self._requests.append(tool)
        self._locate(tool)

    def causes_here(self) -> GetCauses:
        getters = [turn.causes_after(self._inputs_seen(turn)) for turn in self._fits or [self.turn]]
        return getters[0] if len(getters) == 1 else lambda: distinct(cause for get in getters for cause in get())

    def say(self, text: str) -> None:
        turn = self.turn
        if not any(each.is_repeat(text, "hook") for each in self._fits):
            self._fits[-1].last_words["stream"] = text  # only the latest can still have its Stop hook to come
            self._state.corrector.say(turn.run, text, self.causes_here())

    def finish(self, result: ResultMessage, *, blocked: bool) -> None:
        """Take in the turn's result, if it is clear by now which turn that is."""
        self.enter(None)
        state, turn, uuids = self._state, self.turn, result.user_message_uuids or []
        if len(self._fits) == 1:
            with state.learning_about(turn, self._cli_session):
                if blocked:
                    turn.opening.blocked = True
                elif self._openers is not None and len(uuids) < MAX_LISTED:
                    cut_ins = state.pending.with_ids(id for id in uuids if id not in self._openers)
                    turn.confirm_cut_ins(cut_ins, self.blocked)
                if result.num_turns or result.is_error or not turn.command_task:
                    status = _status(result)
                    turn.finished = status == "ok" and _has_finished_reply(result)
                    state.end_turn(turn, status, refused=status == "ok")
        self._cli_session.mark_read_through(turn)

    def _locate(self, tool: ToolCall) -> None:
        """A call that a hook has seen tells for certain which turn this is."""
        if tool.number and isinstance(tool.owner, CliTurn) and self._fits != [tool.owner]:
            self._narrow([tool.owner])

    def _may_be(self, turn: CliTurn) -> bool:
        """Return whether `turn` fits a turn on the stream whose prompts' words match no opening."""
        opening = turn.opening
        if self._prompts:
            return bool(opening.untagged)
        return self._openers is None or not (opening.confirmed and opening.prompts)

    def _opened_by_prompts(self, turn: CliTurn) -> bool:
        opening = turn.opening
        if opening.confirmed and not set(self._prompts) <= set(opening.prompts):
            return False
        return opening.text is not None and all(prompt.text in opening.text for prompt in self._prompts)

    def _narrow(self, fits: list[CliTurn]) -> None:
        self._fits = fits
        if len(fits) == 1 and self._openers is not None and len(self._openers) < MAX_LISTED:
            with self._state.learning_about(fits[0], self._cli_session):
                fits[0].confirm_opening(self._prompts, others=len(self._prompts) < len(self._openers))

    def _inputs_seen(self, turn: CliTurn) -> int | None:
        if not self._whole:
            return None
        if len(self._messages) == 1:
            return 1
        return sum(each.after_calls <= self._calls_before for each in turn.inputs)


def _status(result: ResultMessage) -> str:
    if result.deferred_tool_use:
        return "paused"
    if (result.terminal_reason or "").startswith("aborted"):
        return "cancelled"
    if result.is_error:
        return "error"
    return "ok" if result.terminal_reason == "completed" else "cancelled"


def _has_finished_reply(result: ResultMessage) -> bool:
    """The CLI also calls a turn completed when its reply was empty, or was paused by the provider."""
    spoke = result.stop_reason in FINISHED and bool((result.result or "").strip())
    return spoke or result.structured_output is not None


class StreamHandler:
    """The handler of every watched stream's messages."""

    def __init__(self, state: AdapterState, transcripts: Recent[str, TranscriptHandler]) -> None:
        self._state, self._transcripts = state, transcripts
        self._matchers: Recent[str, TurnMatcher] = Recent(MAX_SESSIONS)

    def handle(self, message: object, session_id: str) -> None:
        match message:
            case AssistantMessage(parent_tool_use_id=str(launch)):
                self._on_subagent_reply(message, session_id, launch)
            case AssistantMessage() if not message.error and message.model != NOT_A_MODEL:
                self._on_reply(message, session_id)
            case UserMessage(content=list(blocks)):
                for block in blocks:
                    if isinstance(block, ToolResultBlock):
                        self._on_tool_result(block, session_id, in_subagent=message.parent_tool_use_id is not None)
            case SystemMessage():
                self._on_system(message, session_id)
            case ResultMessage():
                self._on_result(message, self._matcher(session_id))
                self._matchers.pop(session_id)

    def sole_session(self) -> str:
        """Return the id of the only CLI session, for a stream that begins with a tool's result, which has none."""
        sessions = self._state.cli_sessions.values()
        return sessions[0].id if len(sessions) == 1 else ""

    def rejoin(self, session_id: str) -> None:
        """Note that a new `watch` has begun, perhaps in the middle of a turn."""
        if matcher := self._matchers.get(session_id):
            matcher.rejoin()

    def broke_off(self, session_id: str) -> None:
        """End the open turn of a connection that has failed."""
        self._matchers.pop(session_id)
        self._read_transcript(session_id)
        turn = self._state.cli_session(session_id).latest
        if turn and turn.status is None:
            self._state.calls.close_unstarted(turn)
            self._state.leave_turn(turn, "error")

    def _matcher(self, session_id: str) -> TurnMatcher:
        matchers = self._matchers
        return matchers.get(session_id) or matchers.put(session_id, TurnMatcher(self._state, session_id, None))

    def _read_transcript(self, session_id: str) -> None:
        if rows := self._transcripts.get(session_id):
            rows.read()

    def _on_system(self, message: SystemMessage, session_id: str) -> None:
        state, data = self._state, message.data
        if isinstance(message, TaskStartedMessage):
            same_id = state.calls.with_id(session_id, message.tool_use_id or "")
            current = [each for each in same_id if "stream" in each.requested_in - each.result_in]
            if len(current) == 1 and current[0].call:
                state.link(message.task_id, current[0].call)
        elif isinstance(message, TaskNotificationMessage):
            task = state.tasks[message.task_id]
            state.calls.close_unstarted(task)
            state.calls.note_task_end(task.id, message.status, message.summary)
            if task.note_end("stream"):
                state.revise(state.cli_session(session_id))
        elif message.subtype == "init":
            self._matchers.put(session_id, TurnMatcher(state, session_id, data.get("user_message_uuids") or []))
        elif message.subtype == "informational" and str(data.get("content")).startswith(_BLOCKED):
            self._matcher(session_id).blocked.append(PromptText.of(data["content"]))

    def _on_subagent_reply(self, message: AssistantMessage, session_id: str, launch: str) -> None:
        state = self._state
        for block in message.content:
            if isinstance(block, ToolUseBlock):
                task = self._subagent(session_id, launch)
                run = state.run_for(task, state.cli_session(session_id))
                request = session_id, block.id or "", block.name, block.input
                new = ToolCall(*request, task, run, task.causes_from_now(), message.uuid)
                if not state.calls.find(new, "stream"):
                    state.calls.add(new, "stream")

    def _subagent(self, session_id: str, launch: str) -> Task:
        """Return the subagent whose messages name `launch` as their parent, which no call does for a slash command."""
        same_id = self._state.calls.with_id(session_id, launch)
        launches = [each.call for each in same_id if each.call and each.name in LAUNCHERS]
        if (
            not launches
            and launch.startswith("forked-command")
            and (task := self._matcher(session_id).turn.command_task)
        ):
            return task
        return self._state.tasks.launched_by(launches)

    def _on_reply(self, message: AssistantMessage, session_id: str) -> None:
        matcher = self._matcher(session_id)
        matcher.enter(message.message_id)
        if not message.content:  # the SDK has dropped a block that it does not know
            matcher.dropped_blocks += 1
            if rows := self._transcripts.get(session_id):
                rows.needed = True
        for block in message.content:
            if isinstance(block, ToolUseBlock | ServerToolUseBlock):
                self._on_request(block, message.uuid, session_id, matcher)
            elif isinstance(block, ServerToolResultBlock):
                self._on_tool_result(block, session_id, in_subagent=False)
            elif isinstance(block, TextBlock) and (text := block.text.strip()):
                self._read_transcript(session_id)
                matcher.say(text)

    def _on_request(
        self, block: ToolUseBlock | ServerToolUseBlock, row: str | None, session_id: str, matcher: TurnMatcher
    ) -> None:
        calls, turn = self._state.calls, matcher.turn
        request = session_id, block.id or "", block.name, block.input
        new = ToolCall(*request, turn, turn.run, matcher.causes_here(), row, isinstance(block, ServerToolUseBlock))
        matcher.note_request(calls.find(new, "stream", matcher.rules_out) or calls.add(new, "stream"))

    def _on_tool_result(
        self, block: ToolResultBlock | ServerToolResultBlock, session_id: str, *, in_subagent: bool
    ) -> None:
        id, failed = block.tool_use_id or "", isinstance(block, ToolResultBlock) and bool(block.is_error)
        self._state.calls.note_result(session_id, id, "stream", block.content, failed=failed, in_subagent=in_subagent)

    def _on_result(self, result: ResultMessage, matcher: TurnMatcher) -> None:
        state = self._state
        state.pending.mark_delivered(state.pending.with_ids(result.user_message_uuids or []))
        blocked = result.num_turns == 0 and (result.result or "").startswith(_BLOCKED)
        if result.num_turns == 0 and not (blocked or result.is_error or matcher.located):
            return  # a command such as /cost, which the model never sees
        self._read_transcript(result.session_id)
        unanswered = state.calls.close_unstarted(matcher.turn)
        rows = self._transcripts.get(result.session_id)
        if matcher.dropped_blocks > sum(tool.at_provider for tool in unanswered) and not (rows and rows.readable):
            matcher.turn.run.unseen_calls("the model's provider", causes=matcher.turn.heard())
        for denial in result.permission_denials or ():
            state.calls.revise_status(result.session_id, denial["tool_use_id"], denial.get("tool_input"), "denied")
        if deferred := result.deferred_tool_use:
            state.calls.revise_status(result.session_id, deferred.id, deferred.input, "paused")
        matcher.finish(result, blocked=blocked)


class WatchedStream(Generic[M]):
    """The host's stream, passed on untouched.

    It is no generator, and waits for nothing once it holds a message. So dropping it or timing out on it leaves the
    host's iterator as it would have been.
    """

    def __init__(self, messages: AsyncIterable[M], state: AdapterState, handler: StreamHandler) -> None:
        self._messages, self._state, self._handler = aiter(messages), state, handler
        self._session_id = ""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> M:
        state = self._state
        await state.calls.write_large_results()
        state.readers_waiting += 1
        try:
            message = await anext(self._messages)
        except StopAsyncIteration:
            raise
        except Exception:
            with state.kit.fence:
                if self._session_id:
                    self._handler.broke_off(self._session_id)
            raise
        finally:
            state.readers_waiting -= 1
        with state.kit.fence:
            fields = message.data if isinstance(message, SystemMessage) else vars(message)
            if session_id := fields.get("session_id"):
                if not self._session_id:
                    self._handler.rejoin(session_id)
                self._session_id = session_id
            self._handler.handle(message, self._session_id or self._handler.sole_session())
        return message

    async def aclose(self) -> None:
        if close := getattr(self._messages, "aclose", None):
            await close()
