"""The adapter rule: from who was heard to what is recorded."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from hansard._model.ids import UNKNOWN, new_id
from hansard._recorder.refs import CauseRef

if TYPE_CHECKING:
    from hansard.kit._call import Call
    from hansard.kit._conversation import Conversation


class Voice:
    """A person's message, made by `Conversation.hear`. It is `answered` once a run that it caused has ended `ok`."""

    __slots__ = ("_words", "answered", "key", "ref", "user_id", "why_unknown")

    def __init__(self, user_id: str, ref: CauseRef | None, key: str | None = None) -> None:
        self.user_id, self.ref, self.key, self.answered = user_id, ref, key, False
        self.why_unknown = ""
        self._words: int | None = None
        """The hash of its text, where that is known."""

    @classmethod
    def unknown(cls, why: str) -> Voice:
        """Someone may have spoken, but who and what is not known. It reaches the log when it is first cited."""
        voice = cls(UNKNOWN, None)
        voice.why_unknown = why
        return voice

    def __repr__(self) -> str:
        return f"Voice({self.user_id!r}, {self.ref!r}, answered={self.answered})"


Cause: TypeAlias = "Voice | Call"
"""A message, or the call that launched delegated work."""


class Hints(NamedTuple):
    context: list[CauseRef]
    caused_by: list[CauseRef] | None = None
    basis: str | None = None


def hints_for(causes: Iterable[Cause], conversation: Conversation) -> Hints:
    """Name causes only where there is no choice: one identified person, or one launching call."""
    cited: dict[CauseRef, str | None] = {}
    pending = list(causes)
    for cause in pending:
        if isinstance(cause, Voice):
            cited[cause.ref or _stand_in(cause, conversation)] = cause.user_id
        elif cause.ref:
            cited[cause.ref] = None
        else:  # the call is not in the log, so cite what caused it
            pending += cause.causes
    context, people = list(cited), set(cited.values())
    if people == {None} and len(context) == 1:
        return Hints(context, context, "delegation")
    if len(people) == 1 and not people & {None, UNKNOWN}:
        return Hints(context, context, "sole_new_voice")
    return Hints(context)


def _stand_in(voice: Voice, conversation: Conversation) -> CauseRef:
    session = conversation.kit.session
    with conversation.kit.fence:
        text = f"[{voice.why_unknown}]"
        voice.ref = session.message(user_id=UNKNOWN, text=text, thread=conversation.thread, meta={"placeholder": True})
    return voice.ref or CauseRef(session.sid, new_id("m"))  # an id that never resolves still reads as "anyone's"
