"""Which prompts a resumed or forked session left unanswered. Only its transcript says."""

import os
from typing import NamedTuple

from hansard.kit import Conversation, Voice
from hansard_claude_sdk._records import Causes, bounded, distinct
from hansard_claude_sdk._transcript import Row, cut_in, messages, prompt_ids, prompt_words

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
