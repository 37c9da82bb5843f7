"""Reads the files that the CLI keeps of a session. They hold what its hooks leave out, a moment after the event."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hansard.kit import Conversation, Voice
from hansard_claude_sdk._causes import Causes, bounded, distinct

Row = dict[str, Any]


class TranscriptTail:
    """Follows a transcript from its present end."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._offset = self._size()

    def prompts(self) -> list[Row]:
        """The prompts that have been written since the last look."""
        if self._size() <= self._offset:
            return []
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            lines = []
            for line in file:
                if line.endswith(b"\n"):  # or else it is half written
                    self._offset += len(line)
                    if b'"turnPromptId"' in line or b'"queued_command"' in line:
                        lines.append(line)
        return [row for row in messages(lines) if prompt_ids(row)]

    def _size(self) -> int:
        try:
            return os.path.getsize(self._path)
        except OSError:  # it is not written yet, or it is on another machine
            return 0


def messages(lines: Iterable[bytes]) -> Iterator[Row]:
    for line in lines:
        try:
            row = json.loads(line)
        except ValueError:  # the first line may be cut, and the last half written
            continue
        if isinstance(row, dict) and row.get("type") in ("user", "assistant", "attachment"):
            yield row


def cut_in(row: Row) -> bool:
    return bool((row.get("attachment") or {}).get("type") == "queued_command")


def is_notification(row: Row) -> bool:
    """Whether the CLI wrote this prompt itself, to report the end of a task."""
    if cut_in(row):
        return bool(row["attachment"].get("commandMode") == "task-notification")
    return row.get("turnOrigin") == "task_notification"


def prompt_ids(row: Row) -> list[str]:
    """The uuids of the prompts in a row. Empty if it is no prompt."""
    if cut_in(row):
        return [row["attachment"].get("source_uuid") or row["uuid"]]
    if row["type"] == "user" and (row.get("promptSource") or row.get("turnPromptId")):  # a custom command has no source
        return [*row.get("mergedSendUuids", ()), row["uuid"]]
    return []


def prompt_words(row: Row) -> str:
    content = row["attachment"]["prompt"] if cut_in(row) else row["message"]["content"]
    return content if isinstance(content, str) else "\n".join(block["text"] for block in content if "text" in block)


def launch_id(transcript: str, agent_id: str) -> str:
    """The id of the call that launched a subagent. Empty if that is not on disk."""
    try:
        with open(f"{transcript.removesuffix('.jsonl')}/subagents/agent-{agent_id}.meta.json", "rb") as file:
            return str(json.load(file).get("toolUseId", ""))
    except (OSError, ValueError):
        return ""


TAIL_BYTES = 8 << 20


class Origin(NamedTuple):
    """What the options say of where a session comes from."""

    session_id: str | None = None
    rewound_to: str | None = None
    continued: bool = False

    @property
    def resumed(self) -> bool:
        return bool(self.session_id) or self.continued


class History(NamedTuple):
    """`own` is the ids of this connection's first turn and its prompts, where the history ends."""

    transcript: str
    own: set[object]
    origin: Origin

    def unanswered(self, conversation: Conversation) -> Causes | None:
        """The voices since the last final reply, or None if there is no transcript yet.

        A fork's is written some time after its first turn begins. Until then, the one that it came from serves.
        """
        found = _unanswered(conversation, self.transcript, self.own, self.origin.rewound_to)
        if found is None and self.origin.session_id:
            source = os.path.join(os.path.dirname(self.transcript), f"{self.origin.session_id}.jsonl")
            return _unanswered(conversation, source, self.own, self.origin.rewound_to)
        return found


def _unanswered(conversation: Conversation, path: str, before: set[object], until: str | None) -> Causes | None:
    try:
        with open(path, "rb") as file:
            start = file.seek(max(0, os.fstat(file.fileno()).st_size - TAIL_BYTES))
            rows = list(messages(file))
    except FileNotFoundError:
        return None
    if not rows and not start:
        return None
    stranger = Voice.unknown("a prompt that may have been unanswered when the session was resumed")
    voices: list[Voice | None] = [None] if start else []
    prompts: list[Row] = []
    for row in rows:
        if before.intersection([row.get("turnPromptId") or "", *prompt_ids(row)]):  # a fork overwrites `promptId`
            break
        if _is_final_reply(row):
            voices, prompts = [], []
        elif prompt_ids(row):
            prompts.append(row)
        if until and row.get("uuid") == until:
            break
    voices += [voice for row in prompts for voice in _senders(conversation, row)]
    return bounded(distinct(voice or stranger for voice in voices))


def _is_final_reply(row: Row) -> bool:
    message = row.get("message") or {}
    return message.get("stop_reason") in ("end_turn", "stop_sequence") and message.get("model") != "<synthetic>"


def _senders(conversation: Conversation, row: Row) -> list[Voice | None]:
    """None stands for a stranger. An untagged prompt leaves no id in a merged row, so any such row may hold one."""
    voices = [conversation.recognise(key=id) for id in prompt_ids(row)]
    return voices if cut_in(row) else [*voices, conversation.recognise(key=row["uuid"], text=prompt_words(row))]
