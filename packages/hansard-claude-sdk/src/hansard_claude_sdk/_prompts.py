"""Tracks the host's prompts, from when they are sent until the CLI takes them up.

The prompt hook shows text and no id, and that text may be several prompts joined by line breaks. So text never picks a
sender here: it only rules out the prompts that cannot be in it. Whatever is left is a candidate.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from hansard.kit import Recent, Voice

SCHEDULED_ID = "00000000"
"""This begins the uuid of a prompt on the host's own schedule, so that a later process knows it for no person's."""
MAX_WAITING = 1000
MAX_SCHEDULED = 200
DOUBT_LASTS = 50
"""A prompt that may already have been delivered stays a candidate for this many of the CLI's prompts."""


@dataclass(frozen=True)
class PromptText:
    """A prompt's words, without the spacing that the CLI changes when it joins prompts.

    `joined` has a line break before and after each line, so that only whole lines match inside it.
    """

    joined: str
    lines: Counter[str]

    @classmethod
    def of(cls, text: str) -> Self:
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # as the CLI mends half an emoji
        lines = [line for line in map(str.strip, text.splitlines()) if line]
        return cls("\n".join(["", *lines, ""]), Counter(lines or [""]))

    @property
    def blank(self) -> bool:
        return self.joined == "\n"

    def exceeds(self, prompts: Iterable["SentPrompt"]) -> bool:
        """Return whether this text has lines that `prompts` do not account for."""
        return bool(self.lines - _lines_of(prompts))

    def __contains__(self, part: Self) -> bool:
        return part.joined in self.joined


@dataclass(frozen=True, eq=False)
class SentPrompt:
    """A prompt that the host has handed to the SDK under `uuid`."""

    text: PromptText
    voice: Voice
    uuid: str
    attachments: int
    meta: Mapping[str, Any] | None
    span: Mapping[str, object]
    """The host's span as it was sent. Hooks run in the SDK's own task, whose span is the one that it connected in."""


@dataclass(frozen=True)
class PromptMatch:
    """The possible sources of a text that the prompt hook showed."""

    prompts: list[SentPrompt]
    """Each of these prompts may be in the text."""
    unexplained: list[str]
    """These lines are in none of the host's prompts."""
    scheduled: bool
    """The text may be a job that the agent scheduled."""


def _lines_of(prompts: Iterable[SentPrompt]) -> Counter[str]:
    return Counter(line for prompt in prompts for line in prompt.text.lines.elements())


class PendingPrompts:
    """The prompts that have been sent, and which of them the CLI may not have taken up yet."""

    def __init__(self) -> None:
        self._sent: Recent[str, SentPrompt] = Recent(MAX_WAITING)
        self._waiting: dict[SentPrompt, None] = {}
        self._unseen_lines: Counter[str] = Counter()
        self._doubtful: dict[SentPrompt, int] = {}
        self._jobs: Recent[str, PromptText] = Recent(MAX_SCHEDULED)
        self._taken = 0

    def send(self, prompt: SentPrompt) -> None:
        self._sent.put(prompt.uuid, prompt)
        self._waiting[prompt] = None
        self._unseen_lines += prompt.text.lines
        if len(self._waiting) > MAX_WAITING:
            self.mark_doubtful([next(iter(self._waiting))])

    def expect_job(self, words: str) -> None:
        """Note that the agent scheduled these words, so that from now on they may be nobody's."""
        if not (text := PromptText.of(words)).blank:
            self._jobs.put(text.joined, text)

    def with_ids(self, uuids: Iterable[str]) -> list[SentPrompt]:
        return [prompt for uuid in uuids if (prompt := self._sent.get(uuid))]

    def may_quote(self, words: str, text: PromptText) -> bool:
        """Return whether `words` in `text` may be a person's own."""
        return any(words in each.text.joined and each.text in text for each in (*self._waiting, *self._doubtful))

    def take(self, text: PromptText) -> PromptMatch:
        """Note that the CLI has taken up `text`, and return where it may have come from."""
        self._taken += 1
        self._doubtful = {each: since for each, since in self._doubtful.items() if self._taken - since <= DOUBT_LASTS}
        found = [prompt for prompt in self._waiting if prompt.text in text]
        offered = _lines_of(found) & self._unseen_lines
        unexplained = [line for line, count in text.lines.items() if count > offered[line]]
        scheduled = any(job in text for job in self._jobs.values())
        match = PromptMatch([*(each for each in self._doubtful if each.text in text), *found], unexplained, scheduled)
        if unexplained or scheduled:  # they may be in it, or someone else may have used the same words
            self.mark_doubtful(found)
        else:
            unseen = self._unseen_lines = self._unseen_lines - text.lines
            self.mark_delivered([each for each in self._waiting if not all(map(unseen.get, each.text.lines))])
        return match

    def mark_delivered(self, prompts: list[SentPrompt]) -> None:
        for prompt in prompts:
            self._waiting.pop(prompt, None)
            self._doubtful.pop(prompt, None)
        self._unseen_lines &= _lines_of(self._waiting)

    def mark_doubtful(self, prompts: list[SentPrompt]) -> None:
        """Note that these prompts may have been delivered, or may still be waiting."""
        self.mark_delivered(prompts)
        self._doubtful.update(dict.fromkeys(prompts, self._taken))
        while len(self._doubtful) > MAX_WAITING:
            del self._doubtful[next(iter(self._doubtful))]
