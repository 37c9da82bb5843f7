"""Handles the rows of a CLI session's transcript, which is read at each hook event and may be out of reach."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from time import monotonic

import anyio

from hansard import UNKNOWN
from hansard.kit import Voice, capped
from hansard_claude_sdk import _transcript as transcript
from hansard_claude_sdk._causes import Causes, GetCauses, Unconfirmed
from hansard_claude_sdk._prompts import SCHEDULED_ID, PromptText
from hansard_claude_sdk._state import AdapterState
from hansard_claude_sdk._subagents import endings_in
from hansard_claude_sdk._tool_calls import Owner, ToolCall
from hansard_claude_sdk._transcript import Row, TranscriptTail
from hansard_claude_sdk._turns import CliSession, CliTurn, ModelInput

MAX_LAG_S = 2.0
"""The CLI writes a row about 0.1 s after its event. Nothing waits for one for longer than this after the event."""
MAX_SUBAGENTS = 1000
_MAX_MERGED_LINES = 50
_POLL_S = 0.01
_UNREAD = "unread"
"""This is a position at which no turn ends."""


@dataclass
class _SubagentFile:
    tail: TranscriptTail
    stopped_at: float | None = None


class TranscriptHandler:
    """A follower of one CLI session's transcript and its subagents', from the first prompt of a connection."""

    def __init__(self, state: AdapterState, cli_session: CliSession, path: str) -> None:
        self._state, self._cli_session, self.tail = state, cli_session, TranscriptTail(path)
        self._subagents: dict[str, _SubagentFile] = {}
        self.turn: CliTurn | None = None
        """The rows that were read last belong to this turn."""
        self._last_reply = ""
        self.needed = False
        """This turn has something that the stream leaves out."""
        self._inputs_seen, self._lost_place = 1, False
        self._requests: list[ToolCall] = []
        self.readable = False
        """A prompt of this connection has been found in the transcript."""
        self._gave_up = False
        self.has_history = False
        """The session may have had prompts before this connection, which `note_unlogged` has yet to look up."""
        self._first_prompt: Row | None = None

    def note_unlogged(self) -> None:
        """Tell the kit, once, if the model sees earlier prompts that this log lacks. Only a live verdict needs that."""
        conversation, known = self._state.conversation, False
        if not self.has_history:
            return
        with self._state.kit.fence:
            self.read()
            first = self._first_prompt
            known = first is not None and all(map(self._is_logged, transcript.prompts_before(self.tail.path, first)))
        self.has_history = False
        if not known:
            conversation.note_unlogged(None)

    def _is_logged(self, row: Row | None) -> bool:
        recognise = self._state.conversation.recognise
        if row is None:
            return False
        by_id = all(id.startswith(SCHEDULED_ID) or recognise(key=id) for id in transcript.prompt_ids(row))
        # An untagged prompt is in the log without its id.
        return by_id or recognise(user=UNKNOWN, text=transcript.words(row)) is not None

    def follow_subagent(self, agent_id: str) -> None:
        tail = TranscriptTail(transcript.subagent_path(self.tail.path, agent_id))
        self._subagents.setdefault(agent_id, _SubagentFile(tail)).stopped_at = None
        self.needed = True
        if len(self._subagents) > MAX_SUBAGENTS:
            del self._subagents[next(iter(self._subagents))]

    def note_subagent_stop(self, agent_id: str) -> None:
        if file := self._subagents.get(agent_id):
            file.stopped_at = monotonic()

    def read(self) -> None:
        """Learn from whatever the CLI has written since the last look."""
        fence = self._state.kit.fence
        for agent_id, file in list(self._subagents.items()):
            with fence:
                task = self._state.tasks[agent_id]
                if file.stopped_at and monotonic() > file.stopped_at + 5 * MAX_LAG_S:
                    del self._subagents[agent_id]
                for row in file.tail.new_rows():
                    self._tool_blocks(row, task, task.causes_from_now)
        with fence:
            for row in self.tail.new_rows():
                self._row(row)

    async def wait_for_inputs(self, turn: CliTurn) -> None:
        """Read on to the turn's last input, if its causes still have a candidate whom the rows so far may rule out."""

        def known() -> bool:
            read_up = self.turn is turn and self._inputs_seen == len(turn.inputs)
            return read_up or not any(isinstance(cause, Unconfirmed) for cause in turn.heard())

        with self._state.kit.fence:
            if self._state.watched and known():  # the stream brings the rest, so the tool need not wait for a read
                return
        await self._wait_for(known, turn.last_input_at)

    async def wait_for_reply(self, turn: CliTurn, reply: str) -> None:
        """Read on to the reply that the Stop hook is showing, so that the turn ends with all its calls and results."""
        self.needed = False
        if self.readable and (reply or turn.replied):
            await self._wait_for(
                lambda: self.turn is turn and (self._last_reply.endswith(reply) if reply else bool(turn.finished)),
                monotonic(),
            )

    def shows_no_reply(self, turn: CliTurn) -> bool:
        """Return whether the rows have reached `turn`, and the model has written nothing in it."""
        return self.turn is turn and not (self._last_reply or self._requests)

    async def _wait_for(self, known: Callable[[], bool], since: float) -> None:
        """Read on until `known()`, which a row written at `since` would make true. A real model is seldom so quick."""
        while True:
            with self._state.kit.fence:
                self.read()
                if known() or self._gave_up:
                    return
            if monotonic() > since + MAX_LAG_S:
                self._give_up()
                return
            await anyio.sleep(_POLL_S)

    def _give_up(self) -> None:
        """Stop waiting for a transcript that has shown nothing. If there is none, a resumed history stays unread."""
        with self._state.kit.fence:
            if not (self.readable or self._gave_up or self.tail.size()) and self._cli_session.turns[0].carried:
                self._state.conversation.note_behind(_UNREAD)
            self._gave_up = not self.readable

    def _row(self, row: Row) -> None:
        if transcript.is_notification(row):
            self._notification(transcript.words(row))
        if ids := transcript.prompt_ids(row) or self._command_id(row):
            self._prompt(row, ids)
        elif turn := self.turn:
            self._tool_blocks(row, turn, lambda: turn.causes_after(self._inputs_given(turn)))
            if deferred := transcript.deferred_call(row):
                id, args = deferred["toolUseID"], deferred.get("toolInput")
                self._state.calls.revise_status(self._cli_session.id, id, args, "paused")
                self._state.end_turn(turn, "paused")
            elif transcript.is_reply(row):
                self._last_reply = transcript.words(row).strip()
                self._set_finished(turn, transcript.finishes_reply(row))
            elif turn.finished and row.get("promptId") == turn.prompt_id and transcript.words(row):
                self._set_finished(turn, False)  # the CLI has asked the model for more

    def _inputs_given(self, turn: CliTurn) -> int | None:
        """Return how many of its inputs the model had by this row, or None if any may lack a row of its own."""
        rowless = any(each.text is None for each in turn.inputs[self._inputs_seen :])
        return None if self._lost_place or rowless else self._inputs_seen

    def _command_id(self, row: Row) -> list[str]:
        """Return the id of a slash command that ran in a subagent, whose row is not marked as a prompt."""
        turn = next((each for each in reversed(self._cli_session.turns) if each.command_task), None)
        ours = turn and turn.prompt_id == row.get("promptId") and row["type"] == "user" and not row.get("isMeta")
        return [row["uuid"]] if ours and turn is not self.turn else []

    def _prompt(self, row: Row, ids: list[str]) -> None:
        """Name an input's senders from its row, which has their uuids."""
        pending, given = self._state.pending, self._input_in(row)
        prompts = pending.with_ids(ids)
        pending.mark_delivered(prompts)
        self._lost_place = not given or (self._lost_place and transcript.cuts_in(row))
        if not (self.turn and given):
            return
        self._inputs_seen = self.turn.inputs.index(given) + 1
        if given.text:
            with self._state.learning_about(self.turn, self._cli_session):
                if not prompts:  # so whatever was taken for it has yet to come
                    pending.mark_doubtful(given.prompts)
                given.attachments = transcript.count_attachments(transcript.blocks(row))
                given.confirm(prompts, untagged=given.text.exceeds(prompts))
        if not self.readable:
            self.readable, self._gave_up, self._first_prompt = True, False, row
            first = self._cli_session.turns[0]
            with self._state.learning_about(first, self._cli_session):
                first.carried = self._unanswered_before(row)

    def _input_in(self, row: Row) -> ModelInput | None:
        """A row that opens a turn has its id. Those that cut in follow it, in the order that the hook showed them."""
        if not transcript.cuts_in(row):
            self._state.calls.stop_expecting(self._requests, "transcript")
            prompt_id = row.get("turnPromptId") or row.get("promptId")  # a fork overwrites the second
            self.turn = next((turn for turn in self._cli_session.turns if turn.prompt_id == prompt_id), None)
            self._last_reply, self._requests = "", []
            return self.turn.opening if self.turn else None
        words, later = PromptText.of(transcript.words(row)).joined, self.turn.inputs[1:] if self.turn else []
        unseen = later[self._inputs_seen - 1 :]
        found = next((each for each in unseen if each.text and each.text.joined == words), None)
        return found or next(
            (each for each in unseen if each.only_notifications and transcript.is_notification(row)), None
        )

    def _notification(self, words: str) -> None:
        state = self._state
        for task_id, status, summary in endings_in(words):
            state.calls.note_task_end(task_id, status, summary)
            if state.tasks[task_id].note_end("transcript"):
                state.revise(self._cli_session)

    def _set_finished(self, turn: CliTurn, finished: bool | None) -> None:
        if not turn.read and finished != turn.finished:  # the stream has the last word
            with self._state.learning_about(turn, self._cli_session):
                turn.finished = finished
                if turn.status == "ok" and finished is not None and turn is not self._cli_session.latest:
                    turn.end("ok")

    def _tool_blocks(self, row: Row, owner: Owner, causes_now: Callable[[], GetCauses]) -> None:
        """Pass on a row's requests and results. Every kind that the API has is named `*tool_use` or `*tool_result`."""
        state, session_id, main = self._state, self._cli_session.id, isinstance(owner, CliTurn)
        for block in transcript.blocks(row):
            kind = str(block.get("type"))
            if kind.endswith("tool_use"):
                name = f"mcp__{block['server_name']}__{block['name']}" if "server_name" in block else block["name"]
                run = owner.run if isinstance(owner, CliTurn) else state.run_for(owner, self._cli_session)
                id, args, at_provider = block.get("id") or "", block.get("input") or {}, kind != "tool_use"
                new = ToolCall(session_id, id, name, args, owner, run, causes_now(), row["uuid"], at_provider)
                tool = state.calls.find(new, "transcript")
                if tool is None and (main or at_provider):  # a subagent's file may begin with its parent's calls
                    tool = state.calls.add(new, "transcript")
                if tool and main:
                    self._requests.append(tool)
            elif kind.endswith("tool_result"):
                id, content, failed = block.get("tool_use_id") or "", block.get("content"), bool(block.get("is_error"))
                state.calls.note_result(session_id, id, "transcript", content, failed=failed, in_subagent=not main)

    def _unanswered_before(self, first: Row) -> Causes:
        """Return who had not been answered in the history that a resumed, forked or rewound session starts from."""
        rows, whole = transcript.unanswered_before(self.tail.path, first)
        someone = Voice.unknown("a prompt that may have been unanswered when the session was resumed")
        voices = [] if whole else [someone]
        for row in rows:
            ids = transcript.prompt_ids(row)
            voices += [self._state.conversation.recognise(key=id) or someone for id in ids]
            attached = transcript.count_attachments(transcript.blocks(row))  # the log does not say who attached them
            if not transcript.cuts_in(row) and (attached or not self._made_of(ids, transcript.words(row))):
                voices.append(someone)
        if rows:  # a reviewer's words reach the model in a tool's result, so only the log knows whose they are
            waiting = self._state.conversation.unanswered
            voices += [voice for voice in waiting if voice.key is None and voice.user_id != UNKNOWN]
        if whole and someone in voices:  # another replica's log may have those prompts
            voices = [voice for voice in voices if voice is not someone]
            stale = [voice for voice in voices if voice.key is None]
            voices.append(self._state.conversation.placeholder(transcript.turn_id(reversed(rows)), stale))
        elif whole:
            voices += self._asked_elsewhere(rows[0] if rows else first)
        return tuple(capped(voices))

    def _asked_elsewhere(self, first: Row) -> list[Voice]:
        """Return a placeholder if the log lacks the exchange before `first`, which may have left someone a question.

        A scheduled turn is passed over. It answers no question, and has no candidates, so the gap is only noted.
        """
        conversation, earlier, is_next = (
            self._state.conversation,
            transcript.prompts_before(self.tail.path, first),
            True,
        )
        for last in earlier:
            if last and _is_scheduled(last):
                is_next = False
                continue
            if not self._is_logged(last):
                position = transcript.turn_id(filter(None, chain([last], earlier)))
                if is_next and not _is_scheduled(first):
                    return [conversation.placeholder(position)]
                conversation.note_behind(position)
            break
        return []

    def _made_of(self, ids: list[str], words: str) -> bool:
        """Return whether `words` are just these messages, joined. An untagged prompt leaves no id in a merged row."""
        recognise, lines = self._state.conversation.recognise, words.split("\n")
        for id in ids[:-1]:
            sizes = range(1, min(len(lines), _MAX_MERGED_LINES))
            size = next((size for size in sizes if recognise(key=id, text="\n".join(lines[:size]))), 0)
            if not size:
                return False
            del lines[:size]
        return recognise(key=ids[-1], text="\n".join(lines)) is not None


def _is_scheduled(row: Row) -> bool:
    return all(id.startswith(SCHEDULED_ID) for id in transcript.prompt_ids(row))
