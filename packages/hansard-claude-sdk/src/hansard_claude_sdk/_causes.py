"""Keeps what was recorded in step with what is known.

A call is written before it runs, with everyone whom the hooks cannot rule out. The stream or the transcript may be read
later. When one shows better, the difference is appended as a correction.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from hansard import RECORDER
from hansard.kit import Call, Cause, Kit, Run, Voice

Causes = tuple[Cause, ...]
GetCauses = Callable[[], Causes]
"""Gives an event's causes as they are known now. They are empty only for the host's own schedule."""

MAX_REVISABLE = 2000
MAX_CAUSES = 200
_REASON = "the SDK showed later which prompts the model had been given"
_FIELDS = {"context": "context_message_ids", "caused_by": "caused_by", "basis": "basis"}


def distinct(causes: Iterable[Cause]) -> Causes:
    return tuple(dict.fromkeys(causes))


def bounded(causes: Causes) -> Causes:
    """Forgetting adds a candidate in place of those that it drops."""
    if len(causes) <= MAX_CAUSES:
        return causes
    return (Voice.unknown("older messages that are no longer listed"), *causes[-MAX_CAUSES // 2 :])


class _Record(NamedTuple):
    id: str
    run: Run
    get_causes: GetCauses
    causes: Causes


class Corrector:
    def __init__(self, kit: Kit) -> None:
        self._kit = kit
        self._recent: deque[_Record] = deque(maxlen=MAX_REVISABLE)

    def call(self, run: Run, name: str, args: Mapping[str, Any], key: str, get_causes: GetCauses) -> Call:
        run.causes = causes = get_causes()
        call = run.call(name, args, key=key)
        if call.ref:
            self._recent.append(_Record(call.ref.id, run, get_causes, causes))
        return call

    def say(self, run: Run, text: str, get_causes: GetCauses) -> None:
        causes = get_causes()
        turn, hints = run.prepare(causes)
        self._recent.append(_Record(turn.output(text=text, **hints).id, run, get_causes, causes))

    def revise(self) -> None:
        self._recent = deque(map(self._revised, self._recent), maxlen=MAX_REVISABLE)

    def _revised(self, record: _Record) -> _Record:
        causes = record.get_causes()
        if set(causes) == set(record.causes):
            return record
        with self._kit.fence:
            old, new = record.run.prepare(record.causes)[1], record.run.prepare(causes)[1]
            for hint, field in _FIELDS.items():
                if (value := new.get(hint)) != old.get(hint):
                    self._kit.session.correct(
                        target_id=record.id, field=field, value=value, user_id=RECORDER, reason=_REASON
                    )
            return record._replace(causes=causes)
        return record
