"""This module keeps causes between runs. All hooks share them, since crews outlive hooks and change sessions."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Self, TypeVar

from hansard.kit import Cause, Kit, Voice, capped

V = TypeVar("V")

_BUCKETS = 2**14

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


class HashSet:
    """A set that keeps eight bytes for each value, and so can afford never to forget one."""

    def __init__(self) -> None:
        self._buckets: dict[int, bytearray] = {}

    def add(self, value: object) -> None:
        if value not in self:
            code = hash(value)
            self._buckets.setdefault(code % _BUCKETS, bytearray()).extend(code.to_bytes(8, signed=True))

    def __contains__(self, value: object) -> bool:
        code = hash(value)
        return code.to_bytes(8, signed=True) in self._buckets.get(code % _BUCKETS, b"")

    def __bool__(self) -> bool:
        return bool(self._buckets)


def voices_of(causes: Iterable[Cause]) -> list[Voice]:
    """Return the messages behind `causes`, following calls back to what caused them."""
    found: list[Voice] = []
    for cause in dict.fromkeys(causes):
        if isinstance(cause, Voice):
            found.append(cause)
        else:
            found += voices_of(cause.causes)
    return list(dict.fromkeys(found))
