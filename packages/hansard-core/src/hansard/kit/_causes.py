"""The adapter rule: from who was heard to what is recorded."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from hansard._model.ids import UNKNOWN, basis_for
from hansard._recorder.refs import CauseRef

MAX_CAUSES = 200
OLDER_MESSAGES = "older messages that are no longer listed"


@dataclass(eq=False)
class Voice:
    """A voice is a person's message, made by `Conversation.hear`. It is `answered` once its run has ended `ok`."""

    user_id: str
    ref: CauseRef | None
    key: str | None = None
    answered: bool = False
    why_unknown: str = ""
    from_history: bool = False
    """Whether it was first seen together with its reply, which this log therefore lacks."""
    _words: int | None = field(default=None, repr=False)
    """The hash of its text, where that is known."""
    _restated: bool = field(default=False, repr=False)
    _stands_for: tuple[str, tuple[Voice | Launcher, ...]] | None = field(default=None, repr=False)
    """For a placeholder for runs elsewhere: the thread's position, and the causes that may be out of date."""
    _abandons: bool = field(default=False, repr=False)
    """For such a placeholder: whether the calls that were paused at that position will not be resumed."""

    @classmethod
    def unknown(cls, why: str) -> Voice:
        """Return a candidate for input whose author is not known. It reaches the log when it is first cited."""
        return cls(UNKNOWN, None, why_unknown=why)


class Launcher(Protocol):
    """A launcher is a call, as a cause of the work that it delegated."""

    @property
    def ref(self) -> CauseRef | None: ...

    @property
    def causes(self) -> Sequence[Voice | Launcher]: ...


C = TypeVar("C", bound=Voice | Launcher)


def capped(causes: Iterable[C]) -> list[C | Voice]:
    """Return `causes` without repeats. Past `MAX_CAUSES`, one UNKNOWN stands for the oldest.

    Each person's latest message is kept first, so that one person's many messages do not push out another's only one.
    """
    found: list[C | Voice] = list(dict.fromkeys(causes))
    if len(found) <= MAX_CAUSES:
        return found
    latest = {cause.user_id: cause for cause in found if isinstance(cause, Voice) and cause.user_id != UNKNOWN}
    wanted = set(latest.values())
    kept = set(sorted(found, key=wanted.__contains__)[-MAX_CAUSES // 2 :])
    return [Voice.unknown(OLDER_MESSAGES), *(cause for cause in found if cause in kept)]


def has_doubt(causes: Iterable[Voice | Launcher], why: str) -> bool:
    """Return whether `causes` hold an UNKNOWN candidate for this reason."""
    return any(isinstance(cause, Voice) and cause.why_unknown == why for cause in causes)


@dataclass
class Hints:
    """Hints hold what the log is told about the causes of one action or reply."""

    context: list[CauseRef]
    caused_by: list[CauseRef] | None = None
    basis: str | None = None


def hints_for(causes: Sequence[Voice | Launcher], record_placeholder: Callable[[Voice], CauseRef]) -> Hints:
    """Name causes only where there is no choice: one identified person, or one launching call."""
    if len(causes) == 1 and isinstance(only := causes[0], Voice) and only.ref and only.user_id != UNKNOWN:
        return Hints([only.ref], [only.ref], "sole_new_voice")  # by far the most common
    cited = authors_of(causes, record_placeholder)
    context, basis = list(cited), basis_for(cited.values())
    return Hints(context, context if basis else None, basis)


def authors_of(
    causes: Iterable[Voice | Launcher], record_placeholder: Callable[[Voice], CauseRef]
) -> dict[CauseRef, str | None]:
    """Return the events that stand for `causes` in the log, each with its author, or None if it is an action."""
    cited: dict[CauseRef, str | None] = {}
    pending = list(causes)
    for cause in pending:
        if isinstance(cause, Voice):
            cited[cause.ref or record_placeholder(cause)] = cause.user_id
        elif cause.ref:
            cited[cause.ref] = None
        else:  # the call is not in the log, so cite what caused it
            pending += cause.causes
    return cited
