"""Handles hook events. They come as things happen, so they record whatever must not wait for the stream."""

from collections.abc import Callable, Mapping
from typing import Any

from hansard import UNKNOWN
from hansard.kit import Voice
from hansard_claude_sdk._prompts import PromptMatch, PromptText
from hansard_claude_sdk._state import AdapterState
from hansard_claude_sdk._subagents import TAGS, Notification
from hansard_claude_sdk._tool_calls import ToolCall, ToolRequest
from hansard_claude_sdk._transcript import History, Origin, TranscriptTail, launch_id
from hansard_claude_sdk._turns import CliSession, CliTurn, ModelInput

Event = Mapping[str, Any]
_SCHEDULERS = ("CronCreate", "ScheduleWakeup")


class HookHandler:
    """`may_redact` says whether another hook may change a tool's output, which ours would still be shown whole."""

    def __init__(self, state: AdapterState, may_redact: Callable[[], bool], origin: Origin) -> None:
        self._state, self._may_redact, self._origin = state, may_redact, origin
        self.handlers: dict[str, Callable[[Event], None]] = {
            "UserPromptSubmit": self._submitted,
            "PreToolUse": self._requested,
            "PermissionRequest": self._asked,
            "PostToolUse": self._returned,
            "PostToolUseFailure": self._failed,
            "SubagentStart": self._agent_started,
            "SubagentStop": self._agent_stopped,
            "Stop": self._stopped,
            "StopFailure": self._broke_off,
        }

    def _submitted(self, event: Event) -> None:
        state, cli_session = self._state, self._state.cli_session(event["session_id"])
        state.read_transcript(cli_session)
        cuts_in = cli_session.latest is not None and cli_session.latest.prompt_id == event.get("prompt_id")
        given = ModelInput(None, untagged=[Voice.unknown("a prompt that could not be read")])
        with state.kit.fence:
            given = self._input(event, may_be_merged=not cuts_in)
            if cli_session.dispute(given):
                state.revise(cli_session)
        if cuts_in:
            self._turn(event).add(given)
        elif not (cli_session.latest and cli_session.latest.absorb(event.get("prompt_id"), given)):
            self._open(event, given)

    def _input(self, event: Event, *, may_be_merged: bool) -> ModelInput:
        state, words = self._state, event["prompt"]
        notices: list[Notification] = []
        text = PromptText(words)
        if words.lstrip().startswith(TAGS) and not any(state.pending.quoting(tag, text) for tag in TAGS):
            notices, words = state.tasks.notices(words)
            text = PromptText(words)
            if text.blank:
                return ModelInput(None, notices=notices)
        match = state.pending.take(text)
        return ModelInput(text, match.prompts, self._strangers(event, words, match, may_be_merged), notices)

    def _strangers(self, event: Event, words: str, match: PromptMatch, may_be_merged: bool) -> list[Voice]:
        if match.scheduled:
            return [Voice.unknown("a job that the agent scheduled")]
        if not match.unexplained:
            return []
        hear = self._state.conversation.hear
        if match.prompts:
            return [hear(None, "\n".join(match.unexplained))]
        voice = hear(self._state.kit.resolve_user("claude-sdk", event), words)
        if voice.user_id != UNKNOWN and may_be_merged and "\n" in words.strip():
            return [voice, Voice.unknown("this prompt may be several people's, joined")]
        return [voice]

    def _open(self, event: Event, opening: ModelInput) -> CliTurn:
        state = self._state
        cli_session = state.cli_session(event["session_id"])
        if (previous := cli_session.latest) and previous.status is None:  # an interrupt or a limit fires no hook
            state.end(previous, "cancelled")
        if cli_session.handler is not self and previous:  # a new connection: another process may have had turns since
            cli_session = state.cli_sessions.put(event["session_id"], CliSession(state.conversation))
        turn = cli_session.open(event.get("prompt_id"), opening)
        if cli_session.handler is not self:
            own = {turn.prompt_id, *(prompt.uuid for prompt in opening.prompts)}
            cli_session.handler, cli_session.history = self, History(event["transcript_path"], own, self._origin)
            cli_session.tail = TranscriptTail(event["transcript_path"])
            if self._origin.resumed:
                turn.carried = (Voice.unknown("the history of this session has not been read"),)
        state.read_transcript(cli_session)
        turn.run.open_turn()
        return turn

    def _turn(self, event: Event) -> CliTurn:
        """The turn that the main agent's event is in."""
        cli_session = self._state.cli_session(event["session_id"])
        turn = cli_session.latest
        if turn is None or turn.prompt_id != event.get("prompt_id"):
            return self._open(event, ModelInput(None, untagged=[Voice.unknown("a turn that no prompt started")]))
        self._state.read_transcript(cli_session)
        turn.reopen()
        return turn

    def _requested(self, event: Event) -> None:
        state, entry = self._state, self._record(event)
        state.tasks.requested(entry.call, entry.owner)
        if entry.call.name in _SCHEDULERS:
            state.pending.expect_job(str(entry.call.args.get("prompt", "")))
        entry.call.start()

    def _record(self, event: Event) -> ToolCall:
        state, id, name, args = self._state, event["tool_use_id"], event["tool_name"], event["tool_input"]
        if agent_id := event.get("agent_id"):
            task = state.tasks[agent_id]
            launch = None if task.linked else state.calls.find(launch_id(event["transcript_path"], agent_id))
            if launch and state.tasks.link(agent_id, launch.call):
                state.corrector.revise()
            run = state.run_for(task, state.cli_session(event["session_id"]))
            return state.calls.record(id, ToolRequest(name, args, task, run, task.get_causes()))
        turn = self._turn(event)
        entry = state.calls.record(id, ToolRequest(name, args, turn, turn.run, turn.get_causes()))
        entry.number = turn.calls = turn.calls + 1
        return entry

    def _asked(self, event: Event) -> None:
        for entry in self._state.calls.running():
            if entry.call.name == event["tool_name"]:
                entry.approval.asked(event["tool_input"])

    def _ran(self, event: Event, status: str) -> ToolCall:
        entry = self._state.calls.find(event["tool_use_id"]) or self._record(event)
        entry.outcome = status
        if event["tool_input"] != entry.call.args:
            entry.ran = event["tool_input"]
        return entry

    def _returned(self, event: Event) -> None:
        state, entry, response = self._state, self._ran(event, "ok"), event.get("tool_response")
        if state.tasks.returned(entry.call, response):
            state.corrector.revise()
        if state.readers_waiting:  # the result is the stream's next message
            return
        if state.watched or self._may_redact():
            state.calls.finish(entry, "ok", meta={"output_withheld": "only the stream shows what the model saw"})
        else:
            state.calls.finish(entry, "ok", output=response)

    def _failed(self, event: Event) -> None:
        status = "cancelled" if event.get("is_interrupt") else "error"
        entry = self._ran(event, status)
        if not self._state.readers_waiting:
            self._state.calls.finish(entry, status, error=event.get("error"))

    def _agent_started(self, event: Event) -> None:
        self._state.tasks.started(event["agent_id"], [entry.call for entry in self._state.calls.running()])

    def _agent_stopped(self, event: Event) -> None:
        if event.get("agent_type"):  # compaction stops agents that were never started
            task = self._state.tasks[event["agent_id"]]
            task.ended("hook")
            self._state.calls.close(task, refused=True)

    def _stopped(self, event: Event) -> None:
        state, turn = self._state, self._turn(event)
        for job in event.get("session_crons") or ():
            state.pending.expect_job(job.get("prompt", ""))
        reply = (event.get("last_assistant_message") or "").strip()
        if reply and not turn.is_repeat(reply, "stream"):
            turn.last_words["hook"] = reply
            state.corrector.say(turn.run, reply, turn.get_causes())
        state.end(turn, "ok", refused=True)

    def _broke_off(self, event: Event) -> None:
        turn = self._state.cli_session(event["session_id"]).latest
        if turn and not event.get("agent_id") and turn.prompt_id == event.get("prompt_id"):
            self._state.end(turn, "error", refused=True)
