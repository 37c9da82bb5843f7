"""Handles hook events. They come as things happen, so they record whatever must not wait for the stream."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from hansard import UNKNOWN
from hansard.kit import Call, Recent, Run, Voice
from hansard_claude_sdk._causes import Unconfirmed
from hansard_claude_sdk._prompts import PromptMatch, PromptText
from hansard_claude_sdk._state import AdapterState
from hansard_claude_sdk._subagents import LAUNCHERS, NOTIFICATION_TAGS, Notification, task_in
from hansard_claude_sdk._tool_calls import ToolCall, hook_outcome
from hansard_claude_sdk._transcript import last_turn_id, launch_id, settings_may_have_hook
from hansard_claude_sdk._transcript_rows import TranscriptHandler
from hansard_claude_sdk._turns import CliTurn, ModelInput

Event = Mapping[str, Any]
_SCHEDULERS = ("CronCreate", "ScheduleWakeup")
_WITHHELD = {"output_withheld": "a later result has the output that the model saw, if that can be read"}


@dataclass(frozen=True)
class HostOptions:
    """What the host's options show. `matchers` cannot see them, and so assumes that a session is resumed."""

    may_resume: bool
    may_replace_output: Callable[[], bool]
    """This says whether another hook may change a tool's output, which ours would still be shown whole."""


class HookHandler:
    """The handler of one set of hooks. Each event comes to `prepare`, and then to its entry in `handlers`."""

    def __init__(self, state: AdapterState, transcripts: Recent[str, TranscriptHandler], options: HostOptions) -> None:
        self._state, self._transcripts, self._options = state, transcripts, options
        self.handlers: dict[str, Callable[[Event], object]] = {
            "UserPromptSubmit": self._on_prompt,
            "PreToolUse": self._on_request,
            "PermissionRequest": self._on_permission_request,
            "PostToolUse": self._on_return,
            "PostToolUseFailure": self._on_failure,
            "SubagentStart": self._on_subagent_start,
            "SubagentStop": self._on_subagent_stop,
            "Stop": self._on_stop,
            "StopFailure": self._on_stop_failure,
        }

    async def prepare(self, event: Event) -> None:
        """Give the transcript a moment to catch up, if it is about to supply evidence that this event needs."""
        name, rows, turn = event["hook_event_name"], None, None
        with self._state.kit.fence:
            if name in ("PreToolUse", "Stop", "StopFailure") and not event.get("agent_id"):
                rows = self._transcripts.get(event["session_id"])
                turn = self._state.cli_session(event["session_id"]).latest
                current = turn is not None and turn.prompt_id == event.get("prompt_id")
                if turn and current and name == "StopFailure":  # the CLI does not wait, so something else may end it
                    self._state.calls.close_started(turn, refused=True)
                    turn.status = "error"
                elif turn and current:
                    turn.reopen()
        if not (rows and turn and turn.prompt_id == event.get("prompt_id")) or (turn.command_task and not turn.calls):
            return  # a forked skill's rows are written only after its turn
        await rows.wait_for_inputs(turn)
        if name == "Stop" and (rows.needed or not self._state.watched or _seems_silent(turn)):
            await rows.wait_for_reply(turn, (event.get("last_assistant_message") or "").strip())

    def _read_transcript(self, event: Event) -> None:
        if rows := self._transcripts.get(event["session_id"]):
            rows.read()

    def _on_prompt(self, event: Event) -> None:
        self._read_transcript(event)
        cli_session, prompt_id = self._state.cli_session(event["session_id"]), event.get("prompt_id")
        latest = cli_session.latest
        cuts_in = latest is not None and latest.prompt_id == prompt_id
        given = ModelInput(untagged=[Voice.unknown("a prompt that could not be read")])
        with self._state.kit.fence:
            given = self._input(event, may_be_merged=not cuts_in)
            given.attachments = len(event.get("attachments") or ())
            cli_session.add_twins(given)
        if cuts_in:
            self._turn(event).add(given)
        elif not (latest and latest.absorb(prompt_id, given)):
            self._open_turn(event, given)

    def _input(self, event: Event, *, may_be_merged: bool) -> ModelInput:
        pending, words = self._state.pending, event["prompt"]
        notifications: list[Notification] = []
        text = PromptText.of(words)
        tags = NOTIFICATION_TAGS
        if words.lstrip().startswith(tags) and not any(pending.may_quote(tag, text) for tag in tags):
            notifications, words = self._state.tasks.split_notifications(words)
            text = PromptText.of(words)
            if text.blank:
                return ModelInput(notifications=notifications)
        match = pending.take(text)
        return ModelInput(text, match.prompts, self._untagged(event, words, match, may_be_merged), notifications)

    def _untagged(self, event: Event, words: str, match: PromptMatch, may_be_merged: bool) -> list[Voice]:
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

    def _open_turn(self, event: Event, opening: ModelInput, resumed: tuple[Run, object] | None = None) -> CliTurn:
        state, id = self._state, event["session_id"]
        cli_session = state.cli_session(id)
        previous = cli_session.latest
        state.leave_turn(previous, "cancelled")  # an interrupt or a limit fires no hook
        if cli_session.connection is self:
            turn = cli_session.open(event.get("prompt_id"), opening)
        else:  # another process may have had turns since, so only the transcript says what is unanswered
            if previous:
                state.cli_sessions.pop(id)
                cli_session = state.cli_session(id)
            cli_session.connection, turn = self, cli_session.open(event.get("prompt_id"), opening)
            rows = self._transcripts.put(id, TranscriptHandler(state, cli_session, event["transcript_path"]))
            if self._options.may_resume or previous or rows.tail.size():
                rows.has_history = True
                turn.carried = (Unconfirmed.unknown("the history of this session has not been read"),)
        if resumed:
            turn.take_over(*resumed)
        turn.run.open_turn()
        return turn

    def _turn(self, event: Event) -> CliTurn:
        """Return the turn that the main agent's event is in."""
        turn = self._state.cli_session(event["session_id"]).latest
        if turn is None or turn.prompt_id != event.get("prompt_id"):
            return self._open_turn(event, ModelInput(untagged=[Voice.unknown("a turn that no prompt started")]))
        turn.reopen()
        return turn

    def _on_request(self, event: Event) -> ToolCall:
        """Record a call, and return it for the caller to start."""
        state, tool = self._state, self._add_call(event)
        call = state.calls.record(tool)
        state.tasks.note_call(call, tool.owner)
        if call.name in _SCHEDULERS:
            state.pending.expect_job(str(call.args.get("prompt", "")))
        return tool

    def _add_call(self, event: Event) -> ToolCall:
        state = self._state
        request = event["session_id"], event.get("tool_use_id") or "", event["tool_name"], event["tool_input"]
        if agent_id := event.get("agent_id"):
            task = state.tasks[agent_id]
            if not task.linked:
                self._link_from_disk(event, agent_id)
            run = state.run_for(task, state.cli_session(event["session_id"]))
            return state.calls.add_from_hook(ToolCall(*request, task, run, task.causes_from_now()))
        deferred = None if event.get("prompt_id") else self._resume(event)
        turn = self._turn(event)
        tool = state.calls.add_from_hook(ToolCall(*request, turn, turn.run, turn.causes_after(), call=deferred))
        tool.number = turn.calls = turn.calls + 1
        if deferred:  # its request was shown before the pause, and its result is still to come
            tool.requested_in.add("stream")
        return tool

    def _resume(self, event: Event) -> Call | None:
        """Open a turn for a deferred call, which a resumed CLI runs before any prompt, and find the call in the log."""
        conversation, prompt_id = self._state.conversation, last_turn_id(event["transcript_path"])
        behind = not conversation.may_have_stopped_at(prompt_id)
        run = conversation.resume(after=prompt_id if behind else None, behind=behind, run_id=prompt_id, span={})
        call = run.open_call(event.get("tool_use_id"), name=event["tool_name"], args=event["tool_input"])
        for other in run.open_calls:
            run.forget(other)
        found = call is not None and call.status == "paused" and not call.differs(event["tool_input"])
        voices = [cause for cause in run.causes if isinstance(cause, Voice)]
        if run.restating and prompt_id:
            call, found = run.restate_call(event["tool_name"], event["tool_input"], key=event.get("tool_use_id")), True
        if not found:
            voices.append(Voice.unknown("a call that no prompt started"))
        self._open_turn(event, ModelInput(untagged=voices), (run, prompt_id))
        return call if found else None

    def _link_from_disk(self, event: Event, agent_id: str) -> None:
        """Find a subagent's launch by the id on disk, if only one call that may have started it has that id."""
        state = self._state
        same_id = state.calls.with_id(event["session_id"], launch_id(event["transcript_path"], agent_id))
        launches = [each.call for each in same_id if each.call and each.name in LAUNCHERS]
        if len(launches) > 1:
            launches = [call for call in launches if call in state.tasks[agent_id].launches]
        if len(launches) == 1:
            state.link(agent_id, launches[0])

    def _on_permission_request(self, event: Event) -> None:
        for tool in self._state.calls.running():
            if tool.approval and tool.name == event["tool_name"]:
                tool.approval.note_shown(event["tool_input"])

    def _ran(self, event: Event, outcome: str) -> ToolCall:
        state, args = self._state, event["tool_input"]
        agent = state.tasks[event["agent_id"]] if event.get("agent_id") else None
        id = event.get("tool_use_id") or ""
        tool = state.calls.awaiting_hook(event["session_id"], id, event["tool_name"], args, agent)
        tool = tool or self._add_call(event)
        state.calls.note_ran(tool, outcome, args)
        return tool

    def _on_return(self, event: Event) -> None:
        state, name, response = self._state, event["tool_name"], event.get("tool_response")
        outcome = hook_outcome(name, response)
        tool = self._ran(event, outcome)
        if name == "StructuredOutput" and isinstance(tool.owner, CliTurn):  # it stands in for the last reply
            tool.owner.replied = True
        if name == "AskUserQuestion" and not tool.words_heard:
            tool.add_words(Voice.unknown("answers from someone whom nobody named"))
        if task_id := task_in(name, response):
            state.link(task_id, state.calls.record(tool))
            if event["tool_response"].get("status") == "completed":  # it ran in the foreground, so none is owed
                state.tasks[task_id].notifications += 1
            elif name != "SendMessage":
                state.calls.note_background(task_id, tool)
        if state.readers_waiting:  # the result is the stream's next message
            return
        if state.watched or self._may_replace_output(event):
            state.calls.finish(tool, outcome, meta=_WITHHELD)
        else:
            tool.has_output = True
            state.calls.finish(tool, outcome, output=response)

    def _may_replace_output(self, event: Event) -> bool:
        where = event["transcript_path"], event["cwd"]
        return self._options.may_replace_output() or settings_may_have_hook("PostToolUse", *where)

    def _on_failure(self, event: Event) -> None:
        outcome = "cancelled" if event.get("is_interrupt") else "error"
        tool = self._ran(event, outcome)
        if not self._state.readers_waiting:
            tool.has_output = True
            self._state.calls.finish(tool, outcome, error=event.get("error"))

    def _on_subagent_start(self, event: Event) -> None:
        state, agent_id = self._state, event["agent_id"]
        turn = state.cli_session(event["session_id"]).latest
        command = turn if turn and turn.prompt_id == event.get("prompt_id") and _awaits_command(turn) else None
        running = [tool.call for tool in state.calls.running() if tool.call]
        task = state.tasks.note_start(agent_id, running, command.command_senders if command else None)
        if command and task:
            command.command_task, command.cited = task, True
        if rows := self._transcripts.get(event["session_id"]):
            rows.follow_subagent(agent_id)

    def _on_subagent_stop(self, event: Event) -> None:
        if event.get("agent_type"):  # compaction stops agents that were never started
            self._read_transcript(event)
            task = self._state.tasks[event["agent_id"]]
            task.note_end("hook")
            self._state.calls.close_started(task, refused=True)
            if rows := self._transcripts.get(event["session_id"]):
                rows.note_subagent_stop(task.id)

    def _on_stop(self, event: Event) -> None:
        state, turn = self._state, self._turn(event)
        for job in event.get("session_crons") or ():
            state.pending.expect_job(job.get("prompt", ""))
        rows = self._transcripts.get(event["session_id"])
        stale = rows and _seems_silent(turn) and rows.shows_no_reply(turn)  # older CLIs then repeat an earlier reply
        if not stale and (reply := (event.get("last_assistant_message") or "").strip()):
            turn.replied = True
            if not turn.is_repeat(reply, "stream"):
                turn.last_words["hook"] = reply
                state.corrector.say(turn.run, reply, turn.causes_after())
        state.end_turn(turn, "ok", refused=True)

    def _on_stop_failure(self, event: Event) -> None:
        turn = self._state.cli_session(event["session_id"]).latest
        if turn and not event.get("agent_id") and turn.prompt_id == event.get("prompt_id"):
            self._state.end_turn(turn, "error", refused=True)


def _awaits_command(turn: CliTurn) -> bool:
    """Return whether a slash command has opened the turn, and nothing has happened in it yet."""
    text = turn.opening.text
    untouched = turn.status is None and not (turn.calls or turn.command_task)
    return untouched and text is not None and text.joined.startswith("\n/")


def _seems_silent(turn: CliTurn) -> bool:
    """Return whether neither a hook nor the stream has shown the model doing anything in the turn."""
    return not (turn.calls or turn.last_words or turn.command_task)
