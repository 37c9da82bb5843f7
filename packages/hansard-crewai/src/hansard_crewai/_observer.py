"""One session's ear on CrewAI, and the words that its host has tagged."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

from hansard import Session
from hansard.kit import Kit, Recent, Voice

MAX_UNSPENT = 256


class Said(str):
    """Text that knows its author. Any string operation returns plain text, and so does pickling."""

    observer: Observer
    voice: Voice

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def leaves(value: object) -> Iterator[object]:
    """The values inside nested lists and dicts."""
    pending, seen = [value], set()
    for item in pending:
        if not isinstance(item, dict | list | tuple):
            yield item
        elif id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if isinstance(item, dict) else item


def tagged_in(value: object) -> list[Said]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Said)]


class Observer:
    """What is behind a `HansardCrewHooks`. `target` is the crew, agent or flow that it was made for, if any."""

    def __init__(self, session: Session, *, strict: bool) -> None:
        self.kit = Kit(session, strict=strict)
        self.target: object = None
        self.closed = False
        self._unspent: Recent[Voice, Said] = Recent(MAX_UNSPENT)

    def record(self, user_id: object, text: str, meta: Mapping[str, Any] | None = None) -> Said:
        if not isinstance(text, str):
            raise TypeError(f"text must be a str, not {type(text).__name__}: convert it with str()")
        said = Said(text)
        said.observer, said.voice = self, self.kit.conversation().hear(user_id, str(text), meta=meta)
        with self.kit.fence:
            self._unspent.put(said.voice, said)
        return said

    def spend(self, said: Said) -> Voice:
        """The voice of tagged text that has reached a run intact."""
        if said.observer.kit.session is not self.kit.session:
            return Voice.unknown("an input that was recorded in another session")
        self._unspent.pop(said.voice)
        return said.voice

    def is_unspent(self, said: Said) -> bool:
        return said.voice in self._unspent

    def echoes(self, text: str) -> list[Voice]:
        """Whose tagged words are inside `text`, having lost their tag on the way, as they do in an f-string."""
        folded = text.casefold()
        return [
            said.voice
            for said in self._unspent.values()
            if not said.voice.answered
            and (words := said.strip().casefold())
            and words in folded
            and re.search(rf"(?<!\w){re.escape(words)}(?!\w)", folded)
        ]
