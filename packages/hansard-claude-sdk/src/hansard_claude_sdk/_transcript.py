"""Reads the files that the CLI keeps of a session. They hold what its hooks leave out, a moment after the event."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Row = dict[str, Any]
HISTORY_BYTES = 8 << 20
FINISHED = ("end_turn", "stop_sequence")
"""These are the API's reasons for stopping which mean that the model got to the end of its reply."""
NOT_A_MODEL = "<synthetic>"
"""The CLI puts this in place of a model's name on a message that it wrote itself, such as an API error."""
_MESSAGE_ROW = re.compile(rb'"type": ?"(?:user|assistant|queued_command|structured_output|hook_deferred_tool)"')


class TranscriptTail:
    """A reader of the rows that are added to a transcript from now on."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._offset = self.size()

    def new_rows(self) -> Iterator[Row]:
        """Yield the prompts, replies and results that have been written since the last look."""
        if self.size() <= self._offset:
            return
        with open(self.path, "rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):  # it is half written
                    return
                self._offset += len(line)
                if _MESSAGE_ROW.search(line):
                    yield from _parsed([line])

    def size(self) -> int:
        try:
            return os.path.getsize(self.path)
        except OSError:  # it is not written yet, or it is on another machine
            return 0


def _parsed(lines: Iterable[bytes]) -> Iterator[Row]:
    for line in lines:
        try:
            row = json.loads(line)
        except ValueError:  # the first line may be cut, and the last half written
            continue
        if isinstance(row, dict) and "uuid" in row and "type" in row:
            yield row


def _attachment(row: Row) -> Row:
    return row.get("attachment") or {}


def cuts_in(row: Row) -> bool:
    """Return whether the row is a prompt that joined a turn which was under way."""
    return _attachment(row).get("type") == "queued_command"


def is_notification(row: Row) -> bool:
    """Return whether the CLI wrote this prompt itself, to report the end of a task."""
    return _attachment(row).get("commandMode") == "task-notification" or row.get("turnOrigin") == "task_notification"


def prompt_ids(row: Row) -> list[str]:
    """Return the uuids of the prompts in a row, which are none if it is no prompt for the main agent."""
    if cuts_in(row):
        return [row["attachment"].get("source_uuid") or row["uuid"]]
    if row["type"] == "user" and (row.get("promptSource") or row.get("turnPromptId")):  # a custom command has no source
        return [*row.get("mergedSendUuids", ()), row["uuid"]]
    return []


def blocks(row: Row) -> list[Row]:
    """Return the content blocks of a prompt, a reply or a result."""
    content = row["attachment"]["prompt"] if cuts_in(row) else (row.get("message") or {}).get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def words(row: Row) -> str:
    return "\n".join(block["text"] for block in blocks(row) if "text" in block)


def count_attachments(content: list[Row]) -> int:
    return sum(block.get("type") != "text" for block in content)


def deferred_call(row: Row) -> Row | None:
    """Return the CLI's note that a hook has put a call off until the session is resumed, if the row is one."""
    return _attachment(row) if _attachment(row).get("type") == "hook_deferred_tool" else None


def finishes_reply(row: Row) -> bool | None:
    """Return whether a row ends with the model's finished reply. None means that more is to come, or may be."""
    if _attachment(row).get("type") == "structured_output":
        return True
    message = row["message"]
    if message.get("stop_reason") in (None, "tool_use") or not words(row).strip():
        return None
    return message["stop_reason"] in FINISHED and message.get("model") != NOT_A_MODEL


def is_reply(row: Row) -> bool:
    return row["type"] == "assistant" or _attachment(row).get("type") == "structured_output"


def unanswered_before(path: str, first: Row) -> tuple[list[Row], bool]:
    """Return the prompts that were unanswered when the row `first` was written, and whether those are all of them."""
    prompts: list[Row] = []
    went_on = False
    for row in _ancestors(path, first):
        if row is None:
            return prompts, False
        if prompt_ids(row):
            prompts.insert(0, row)
            went_on = went_on and cuts_in(row)
        elif is_reply(row) and finishes_reply(row) and not went_on:
            return prompts, True
        elif row["type"] == "assistant" and row["message"].get("model") != NOT_A_MODEL:
            went_on = True  # so a Stop hook sent the model back to work after any earlier reply in this turn
    return prompts, True


def prompts_before(path: str, first: Row) -> Iterator[Row | None]:
    """Yield the people's prompts that came before the row `first`, and None if there may be more than can be read."""
    rows = _ancestors(path, first)
    return (row for row in rows if row is None or (prompt_ids(row) and not is_notification(row)))


def _ancestors(path: str, first: Row) -> Iterator[Row | None]:
    """Yield the rows that the model sees before `first`, newest first, and then None if the oldest are out of reach.

    A transcript is a tree, since a rewind leaves the rows that it abandons.
    """
    parent = first.get("parentUuid")
    for row in _last_rows(path):
        if parent is None:
            return
        if row["uuid"] == parent:
            parent = row.get("parentUuid") or row.get("logicalParentUuid")  # compaction starts a new root
            yield row
    if parent is not None:
        yield None


def turn_id(prompts: Iterable[Row]) -> str | None:
    """Return the prompt id of the first of these rows that opens a turn. A fork overwrites `promptId`."""
    opening = (row for row in prompts if prompt_ids(row) and not cuts_in(row))
    return next((row.get("turnPromptId") or row.get("promptId") for row in opening), None)


def last_turn_id(path: str) -> str | None:
    """Return the prompt id of a transcript's last turn, or None if it is out of reach."""
    try:
        return turn_id(_last_rows(path))
    except OSError:
        return None


def _last_rows(path: str) -> Iterable[Row]:
    """Return the rows at the end of a transcript, newest first."""
    with open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - HISTORY_BYTES))
        return _parsed(reversed(file.readlines()))


def subagent_path(transcript: str, agent_id: str, suffix: str = ".jsonl") -> str:
    return f"{transcript.removesuffix('.jsonl')}/subagents/agent-{agent_id}{suffix}"


def launch_id(transcript: str, agent_id: str) -> str:
    """Return the id of the call that launched a subagent, or "" if that is not on disk."""
    try:
        with open(subagent_path(transcript, agent_id, ".meta.json"), "rb") as file:
            return str(json.load(file).get("toolUseId", ""))
    except (OSError, ValueError):
        return ""


def settings_may_have_hook(event: str, transcript: str, cwd: str) -> bool:
    """Return whether the user's or the project's settings have a hook for `event`, or a plugin that may bring one."""
    user, project = Path(transcript).parent.parent.parent, Path(cwd, ".claude")
    paths = [user / "settings.json", project / "settings.json", project / "settings.local.json"]
    return any(re.search(f"{event}|enabledPlugins".encode(), path.read_bytes()) for path in paths if path.is_file())
