"""The host's prompts, from when they are sent until the CLI takes them up.

The prompt hook shows text and no id, and that text may be several prompts joined by line breaks. So text never picks a
sender here: it only rules out the prompts that cannot be in it. Whatever is left is a candidate.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from hansard.kit import Recent, Voice

MAX_WAITING = 1000
MAX_SCHEDULED = 200
DOUBT_LASTS = 50
"""For how many of the CLI's prompts one that may already have been delivered stays a candidate."""


class HostSchedule(Voice):
    """The host's own schedule. Alone it is nobody, and beside a person it is one more candidate."""

    __slots__ = ()


class PromptText:
    """A prompt's words, without the spacing that the CLI changes when it joins prompts."""

    __slots__ = ("joined", "lines")

    def __init__(self, text: str) -> None:
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # as the CLI mends half an emoji
        lines = [line for line in map(str.strip, text.splitlines()) if line]
        self.joined = "\n".join(["", *lines, ""])
        self.lines = Counter(lines or [""])

    @property
    def blank(self) -> bool:
        return self.joined == "\n"

    def exceeds(self, prompts: Iterable["SentPrompt"]) -> bool:
        """Whether it has lines that `prompts` do not account for."""
        return bool(self.lines - lines_of(prompts))

    def __contains__(self, part: "PromptText") -> bool:
        return part.joined in self.joined


class SentPrompt:
    __slots__ = ("text", "uuid", "voice")

    def __init__(self, text: str, voice: Voice, uuid: str) -> None:
        self.text, self.voice, self.uuid = PromptText(text), voice, uuid


class PromptMatch(NamedTuple):
    prompts: list[SentPrompt]
    """Each one may be in the text."""
    unexplained: list[str]
    """The lines that the host's prompts do not account for."""
    scheduled: bool
    """Whether it may be a job that the agent scheduled."""


def lines_of(prompts: Iterable[SentPrompt]) -> Counter[str]:
    return Counter(line for prompt in prompts for line in prompt.text.lines.elements())


class PendingPrompts:
    def __init__(self) -> None:
        self._sent: Recent[str, SentPrompt] = Recent(MAX_WAITING)
        self._waiting: dict[SentPrompt, None] = {}
        self._owed: Counter[str] = Counter()  # lines that were sent, and that no hook has shown yet
        self._doubtful: dict[SentPrompt, int] = {}
        self._jobs: Recent[str, PromptText] = Recent(MAX_SCHEDULED)
        self._taken = 0

    def send(self, prompt: SentPrompt) -> None:
        self._sent.put(prompt.uuid, prompt)
        self._waiting[prompt] = None
        self._owed += prompt.text.lines
        if len(self._waiting) > MAX_WAITING:
            self.doubt([next(iter(self._waiting))])

    def expect_job(self, words: str) -> None:
        """The agent scheduled these words, so from now on they may be nobody's."""
        if not (text := PromptText(words)).blank:
            self._jobs.put(text.joined, text)

    def sent(self, uuids: Iterable[str]) -> list[SentPrompt]:
        return [prompt for uuid in uuids if (prompt := self._sent.get(uuid))]

    def quoting(self, words: str, text: PromptText) -> bool:
        """Whether `words` in `text` may be a person's own."""
        return any(words in each.text.joined and each.text in text for each in (*self._waiting, *self._doubtful))

    def take(self, text: PromptText) -> PromptMatch:
        """The CLI has taken up `text`."""
        self._taken += 1
        self._doubtful = {each: since for each, since in self._doubtful.items() if self._taken - since <= DOUBT_LASTS}
        found = [prompt for prompt in self._waiting if prompt.text in text]
        offered = lines_of(found) & self._owed
        unexplained = [line for line, count in text.lines.items() if count > offered[line]]
        scheduled = any(job in text for job in self._jobs.values())
        match = PromptMatch([*(each for each in self._doubtful if each.text in text), *found], unexplained, scheduled)
        if unexplained or scheduled:  # they may be in it, or someone else may have used the same words
            self.doubt(found)
        else:
            self._owed -= text.lines
            self.delivered([each for each in self._waiting if not all(map(self._owed.get, each.text.lines))])
        return match

    def delivered(self, prompts: list[SentPrompt]) -> None:
        for prompt in prompts:
            self._waiting.pop(prompt, None)
            self._doubtful.pop(prompt, None)
        self._owed &= lines_of(self._waiting)

    def doubt(self, prompts: list[SentPrompt]) -> None:
        """They may have been delivered, or may still be waiting."""
        self.delivered(prompts)
        self._doubtful.update(dict.fromkeys(prompts, self._taken))
        while len(self._doubtful) > MAX_WAITING:
            del self._doubtful[next(iter(self._doubtful))]
