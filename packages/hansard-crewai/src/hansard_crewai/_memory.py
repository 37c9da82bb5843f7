"""What is remembered between runs. It is shared by all hooks, since crews outlive them and move between sessions."""

import weakref
from collections.abc import Iterable
from typing import Generic, TypeVar

from hansard.kit import Cause, Kit, Voice

V = TypeVar("V")

MAX_KEPT = 100

# Doubts that arise in several places. A turn gets one placeholder for each reason, so they must be spelled alike.
RECALLED = "text recalled from memory"
RESTORED = "the run was restored from storage"
UNSEEN = "its prompt was not seen"


class Attached(Generic[V]):
    """Values that last as long as the objects they are about. CrewAI's objects are not hashable by identity."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[object, V]] = {}

    def get(self, subject: object) -> V | None:
        entry = self._entries.get(id(subject))
        return entry[1] if entry else None

    def put(self, subject: object, value: V) -> V:
        """`value` must not refer to `subject`, or neither is ever freed."""
        key, entries = id(subject), self._entries
        entries[key] = (weakref.ref(subject, lambda _: entries.pop(key, None)), value)
        return value


class Kept:
    """The people behind some causes, in a form that holds on to no run and can be cited only in its own session."""

    __slots__ = ("_folder", "_voices")

    def __init__(self, kit: Kit, causes: Iterable[Cause]) -> None:
        self._folder, self._voices = kit.session.dir, voices_of(causes)
        if len(self._voices) > MAX_KEPT:
            self._voices = list({voice.user_id: voice for voice in self._voices}.values())
        if len(self._voices) > MAX_KEPT:
            self._voices = [Voice.unknown("people in earlier runs"), *self._voices[-MAX_KEPT // 2 :]]

    def recall(self, kit: Kit) -> list[Cause]:
        if self._voices and kit.session.dir != self._folder:
            return [Voice.unknown("words that were recorded in another session")]
        return list(self._voices)


def voices_of(causes: Iterable[Cause]) -> list[Voice]:
    """The messages behind `causes`, following calls back to what caused them."""
    found: list[Voice] = []
    for cause in dict.fromkeys(causes):
        if isinstance(cause, Voice):
            found.append(cause)
        else:
            found += voices_of(cause.causes)
    return list(dict.fromkeys(found))
