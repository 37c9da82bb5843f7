"""The files that the CLI keeps of a session. They hold the ids that its hooks leave out, a moment after the event."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

Row = dict[str, Any]


class Tail:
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
