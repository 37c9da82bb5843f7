"""What the message stream adds: which prompts each turn really took, what the model saw, and how turns ended.

The host may read it late, in part or not at all. So it only refines what the hooks recorded.
"""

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

from hansard.kit import Recent
from hansard_claude_sdk._calls import Request
from hansard_claude_sdk._outbox import Text
from hansard_claude_sdk._reading import Reading
from hansard_claude_sdk._state import MAX_SESSIONS, State

_BLOCKED = "UserPromptSubmit operation blocked"


class Reader:
    def __init__(self, state: State) -> None:
        self._state = state
        self._readings: Recent[str, Reading] = Recent(MAX_SESSIONS)

    def read(self, message: object) -> None:
        match message:
            case AssistantMessage(parent_tool_use_id=str(launch)):
                self._subagent(message, launch)
            case AssistantMessage() if not message.error and message.model != "<synthetic>":
                self._assistant(message, self._reading(message.session_id))
            case UserMessage(content=list(blocks)):
                for block in blocks:
                    if isinstance(block, ToolResultBlock):
                        self._state.calls.shown(block.tool_use_id, block.content, failed=bool(block.is_error))
            case SystemMessage():
                self._system(message)
            case ResultMessage():
                self._result(message, self._reading(message.session_id))
                self._readings.pop(message.session_id)

    def rejoin(self, session_id: str) -> None:
        """A new `watch` has begun, perhaps in the middle of a turn."""
        if reading := self._readings.get(session_id):
            reading.rejoin()

    def broke_off(self, session_id: str) -> None:
        """The connection has ended."""
        self._readings.pop(session_id)
        turn = self._state.timeline(session_id).latest
        if turn and turn.status is None:
            self._state.calls.abandon(turn)
            self._state.end(turn, "error")

    def _reading(self, session_id: str | None) -> Reading:
        key = session_id or ""
        return self._readings.get(key) or self._readings.put(key, Reading(self._state, key, None))

    def _system(self, message: SystemMessage) -> None:
        state, data = self._state, message.data
        if isinstance(message, TaskStartedMessage):
            entry = state.calls.find(message.tool_use_id or "")
            if entry and state.tasks.link(message.task_id, entry.call):
                state.records.revise()
        elif isinstance(message, TaskNotificationMessage):
            task = state.tasks[message.task_id]
            state.calls.abandon(task)
            if task.ended("stream"):
                state.revise(state.timeline(message.session_id))
        elif message.subtype == "init":
            id = data["session_id"]
            self._readings.put(id, Reading(state, id, data.get("user_message_uuids") or []))
        elif message.subtype == "informational" and str(data.get("content")).startswith(_BLOCKED):
            self._reading(data.get("session_id")).blocked.append(Text(data["content"]))

    def _subagent(self, message: AssistantMessage, launch: str) -> None:
        state = self._state
        for block in message.content:
            if isinstance(block, ToolUseBlock) and not state.calls.find(block.id):
                task = state.tasks.launched_by(launch)
                run = state.run_for(task, state.timeline(message.session_id or ""))
                state.calls.announce(block.id, Request(block.name, block.input, task, run, task.why()))

    def _assistant(self, message: AssistantMessage, reading: Reading) -> None:
        calls = self._state.calls
        reading.enter(message.message_id)
        for block in message.content:
            if isinstance(block, ToolUseBlock | ServerToolUseBlock):
                reading.requested(block.id)
                if not calls.find(block.id):
                    turn = reading.turn
                    calls.announce(block.id, Request(block.name, block.input, turn, turn.run, reading.why()))
            elif isinstance(block, ServerToolResultBlock):
                calls.shown(block.tool_use_id, block.content, failed=False)
            elif isinstance(block, TextBlock) and (text := block.text.strip()):
                reading.said(text)

    def _result(self, message: ResultMessage, reading: Reading) -> None:
        state, uuids = self._state, message.user_message_uuids or []
        state.outbox.delivered(state.outbox.sent(uuids))
        blocked = message.num_turns == 0 and (message.result or "").startswith(_BLOCKED)
        if message.num_turns == 0 and not (blocked or message.is_error or reading.located):
            return  # a command such as /cost, which the model never sees
        state.calls.abandon(reading.turn)
        for denial in message.permission_denials or ():
            state.calls.restate(denial["tool_use_id"], "denied")
        if message.deferred_tool_use:
            state.calls.restate(message.deferred_tool_use.id, "paused")
        reading.finish(uuids, _status(message), blocked=blocked)


def _status(result: ResultMessage) -> str:
    """`ok` only if the model got to the end of its answer."""
    if result.deferred_tool_use:
        return "paused"
    if (result.terminal_reason or "").startswith("aborted"):
        return "cancelled"
    if result.is_error:
        return "error"
    return "ok" if result.terminal_reason == "completed" else "cancelled"
