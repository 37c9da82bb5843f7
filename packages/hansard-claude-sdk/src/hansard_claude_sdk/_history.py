"""Which prompts a resumed or forked session left unanswered. Only its transcript says."""

import json
import os
from collections.abc import Collection, Iterator
from typing import Any

from hansard.kit import Conversation, Voice
from hansard_claude_sdk._records import Causes, bounded, distinct

TAIL_BYTES = 8 << 20
_UNIDENTIFIED = ""


def unanswered(conversation: Conversation, path: str, *, before: Collection[str], until: str | None) -> Causes | None:
    """The voices since the last final reply, or None if the transcript is not there yet.

    `before` is the ids of this process's own first prompts, and `until` is the row that the session was rewound to.
    """
    try:
        with open(path, "rb") as file:
            start = file.seek(max(0, os.fstat(file.fileno()).st_size - TAIL_BYTES))
            lines = file.read().splitlines()
    except FileNotFoundError:
        return None
    rows = list(_messages(lines))
    if not rows and not start:
        return None
    ids = _open_prompts(rows, before, until, cut_short=start > 0)
    stranger = Voice.unknown("a prompt that was unanswered when the session was resumed")
    return bounded(distinct((id and conversation.recognise(key=id)) or stranger for id in ids))


def _messages(lines: list[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        try:
            row = json.loads(line)
        except ValueError:  # the first line may be cut, and the last half written
            continue
        if isinstance(row, dict) and row.get("type") in ("user", "assistant", "attachment"):
            yield row


def _open_prompts(rows: list[dict[str, Any]], before: Collection[str], until: str | None, cut_short: bool) -> list[str]:
    ids = [_UNIDENTIFIED] if cut_short else []
    for row in rows:
        prompts = _prompts(row)
        if any(id in before for id in prompts):
            break
        ids += prompts
        message = row.get("message") or {}
        if message.get("stop_reason") in ("end_turn", "stop_sequence") and message.get("model") != "<synthetic>":
            ids = []
        if until and row.get("uuid") == until:
            break
    return ids


def _prompts(row: dict[str, Any]) -> list[str]:
    if (attachment := row.get("attachment") or {}).get("type") == "queued_command":
        return [attachment.get("source_uuid") or _UNIDENTIFIED]
    if row["type"] == "user" and row.get("promptSource"):
        return list(dict.fromkeys([*row.get("mergedSendUuids", ()), row["uuid"]]))
    return []
