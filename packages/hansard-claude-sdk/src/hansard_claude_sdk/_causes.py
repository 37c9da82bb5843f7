"""Keeps the recorded causes in step with what is known.

A call is written before it runs, with everyone whom the hooks cannot rule out. The stream or the transcript may be read
later. When one shows better, the difference is appended as a correction.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hansard.kit import Call, Cause, Reply, Run, Voice

Causes = tuple[Cause, ...]
GetCauses = Callable[[], Causes]
"""Such a function gives an event's causes as they are known now. They are empty only for the host's own schedule."""

MAX_REVISABLE = 2000
_REASON = "the SDK showed later which prompts the model had been given"


class HostSchedule(Voice):
    """The host's own schedule, which is nobody when it is alone, and one more candidate beside a person."""


class Unconfirmed(Voice):
    """An UNKNOWN candidate who is dropped as soon as the stream or the transcript gives the missing evidence."""


def distinct(causes: Iterable[Cause]) -> Causes:
    return tuple(dict.fromkeys(causes))


@dataclass
class _Recorded:
    step: Call | Reply
    get_causes: GetCauses
    causes: Causes


class Corrector:
    """A recorder of calls and replies, which corrects the causes of the latest ones when more is known."""

    def __init__(self) -> None:
        self._recent: deque[_Recorded] = deque(maxlen=MAX_REVISABLE)

    def call(self, run: Run, name: str, args: Mapping[str, Any], key: str, get_causes: GetCauses) -> Call:
        causes = get_causes()
        call = run.call(name, args, key=key, causes=_within(run, causes))
        self._recent.append(_Recorded(call, get_causes, causes))
        return call

    def say(self, run: Run, text: str, get_causes: GetCauses) -> None:
        causes = get_causes()
        self._recent.append(_Recorded(run.say(text, causes=_within(run, causes)), get_causes, causes))

    def revise(self) -> None:
        for recorded in self._recent:
            if set(causes := recorded.get_causes()) != set(recorded.causes):
                recorded.causes = causes
                recorded.step.revise(causes, _REASON)


def _within(run: Run, causes: Causes) -> Causes | None:
    """Return the `causes=` for a step of `run`. The kit takes "no person" only from the run itself."""
    if not causes:
        run.revise(())
    return causes or None
