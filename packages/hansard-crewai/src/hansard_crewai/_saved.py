"""This module keeps causes between runs. All hooks share them, since crews outlive hooks and change sessions."""

import re
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Generic, Self, TypeVar

from hansard.kit import Cause, Kit, Voice, capped

V = TypeVar("V")

MAX_OUTPUT_LINES = 20_000
_LINES_PER_OUTPUT = 200
_FEWEST_WORDS, _MOST_WORDS = 3, 8
_WORD = re.compile(r"\w+")

# Doubts that arise in several places. A turn gets one placeholder for each reason, so they must be spelled alike.
RECALLED = "text recalled from memory"
RESTORED = "the run was restored from storage"
UNSEEN = "its prompt was not seen"


class IdentityMap(Generic[V]):
    """A map from objects, by identity, whose entries go when their objects do. CrewAI's objects hash by value."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[object, V]] = {}

    def get(self, subject: object) -> V | None:
        entry = self._entries.get(id(subject))
        return entry[1] if entry else None

    def put(self, subject: object, value: V) -> V:
        """Store and return `value`. It must not refer to `subject`, or neither is ever freed."""
        key, entries = id(subject), self._entries
        entries[key] = (weakref.ref(subject, lambda _: entries.pop(key, None)), value)
        return value


@dataclass(frozen=True)
class SavedCauses:
    """Holds the messages behind some causes without keeping their runs alive. Only their own session may cite them."""

    folder: Path
    voices: tuple[Voice, ...]

    @classmethod
    def of(cls, kit: Kit, causes: Iterable[Cause]) -> Self:
        """Save `causes`. If they are too many, UNKNOWN stands for the oldest."""
        return cls(kit.session.dir, tuple(capped(voices_of(causes))))

    def load(self, kit: Kit) -> list[Cause]:
        """Return the causes as the session of `kit` can cite them."""
        if self.voices and kit.session.dir != self.folder:
            return [Voice.unknown("words that were recorded in another session")]
        return list(self.voices)


class EarlierOutputs:
    """Remembers who was behind recent outputs, so that they stay candidates when the host feeds one to another run.

    An output is known by the first words of each of its lines. One that is too short for that must be passed alone.
    """

    def __init__(self) -> None:
        self._authors: dict[tuple[str, ...], dict[str, Voice]] = {}
        """Each person's latest message behind a line, by the line's first words. The oldest line is first."""
        self.latest = ""

    def add(self, text: str, causes: Iterable[Cause], *, prompt: str) -> None:
        """Remember an output. Lines that it copied from its `prompt` may be the host's, and are left out."""
        self.latest = text
        lines = text.strip().split("\n", _LINES_PER_OUTPUT)
        starts = [_first_words(line) for line in lines if len(lines) == 1 or line.strip() not in prompt]
        people = {voice.user_id: voice for voice in voices_of(causes)}
        for start in starts if people else ():
            if len(start) >= (1 if len(lines) == 1 else _FEWEST_WORDS):
                authors = self._authors.pop(start, {}) | people
                self._authors[start] = {voice.user_id: voice for voice in capped(authors.values())}
        while len(self._authors) > MAX_OUTPUT_LINES:
            del self._authors[next(iter(self._authors))]

    def causes_in(self, text: str) -> list[Voice]:
        """Return the causes of the remembered outputs that `text` quotes."""
        words = _WORD.findall(text) if self._authors else []
        quoted = [tuple(words)] if tuple(words) in self._authors else []
        for length in range(_FEWEST_WORDS, min(_MOST_WORDS, len(words)) + 1):
            runs = zip(*(words[offset:] for offset in range(length)), strict=False)
            quoted += filter(self._authors.__contains__, runs)
        return [voice for start in dict.fromkeys(quoted) for voice in self._authors[start].values()]


def _first_words(line: str) -> tuple[str, ...]:
    return tuple(match[0] for match in islice(_WORD.finditer(line), _MOST_WORDS))


def voices_of(causes: Iterable[Cause]) -> list[Voice]:
    """Return the messages behind `causes`, following calls back to what caused them."""
    found: list[Voice] = []
    for cause in dict.fromkeys(causes):
        if isinstance(cause, Voice):
            found.append(cause)
        else:
            found += voices_of(cause.causes)
    return list(dict.fromkeys(found))
