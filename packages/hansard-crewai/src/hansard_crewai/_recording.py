"""This module holds one session's recording state, and the text that its host has tagged with an author."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Self

from hansard import Session, ThreadSessions
from hansard.kit import Guard, Kit, Voice
from hansard_crewai._quotes import FEEDBACK, TAGGED, earlier_words_of


class TaggedText(str):
    """A string that carries its author's message. Any string operation returns plain text, and so does pickling."""

    recording: Recording
    voice: Voice

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def leaves(value: object) -> Iterator[object]:
    """Yield the values inside nested lists and dicts."""
    pending, seen = [value], set()
    for item in pending:
        if not isinstance(item, dict | list | tuple):
            yield item
        elif id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if isinstance(item, dict) else item


def tagged_in(value: object) -> list[TaggedText]:
    """Return the tagged strings inside `value`."""
    return [leaf for leaf in leaves(value) if isinstance(leaf, TaggedText)]


class Recording:
    """The state behind one `HansardCrewHooks`. `target` is the crew, agent or flow that it was made for, if any."""

    def __init__(
        self,
        session: Session | ThreadSessions,
        *,
        strict: bool,
        guards: Iterable[Guard] | None,
        record_metadata: Iterable[str],
    ) -> None:
        self.kit = Kit(session, strict=strict, guards=guards, record_metadata=record_metadata)
        self.has_guards = guards is not None
        self.target: object = None
        self.closed = False
        self.earlier = earlier_words_of(self.kit.session)

    def record(self, user_id: object, text: str, *, is_request: bool) -> TaggedText:
        """Record a person's request or feedback, and return its text tagged."""
        if not isinstance(text, str):
            raise TypeError(f"text must be a str, not {type(text).__name__}: convert it with str()")
        said, meta = TaggedText(text), {TAGGED if is_request else FEEDBACK: True}
        said.recording, said.voice = self, self.kit.conversation().hear(user_id, str(text), meta=meta)
        with self.kit.fence:
            self.earlier.add_message(str(text), said.voice, is_request=is_request)
        return said

    def mark_used(self, said: TaggedText) -> Voice:
        """Note that tagged text has reached a run intact, and return its message."""
        if said.recording.kit.session.dir != self.kit.session.dir:
            return Voice.unknown("an input that was recorded in another session")
        self.earlier.mark_used(said.voice)
        return said.voice
