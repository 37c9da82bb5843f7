"""One tool call, from the model's request to its last result."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from time import perf_counter
from typing import TYPE_CHECKING, Any

from hansard._model.errors import RecordingError
from hansard._model.ids import UNKNOWN
from hansard._recorder.session import Decision
from hansard._recorder.turn import Action

if TYPE_CHECKING:
    from hansard._recorder.event_writer import EventWriter
    from hansard.kit._causes import Cause
    from hansard.kit._run import Run

UNSETTLED = (None, "paused", "not_run")
"""The statuses of a call that may yet run."""


class Call:
    """Made by `Run.call`. Pass it as a cause of the work that it launches.

    `args` is what was requested, `status` is the last result's, and `ref` is None while the call is not in the log.
    `meta` is the last result's, and `edit` is who last changed the arguments and to what. Both outlast a restart.
    """

    __slots__ = ("_began", "args", "causes", "edit", "key", "kind", "meta", "name", "ref", "run", "status")

    def __init__(
        self, run: Run, name: str, args: Mapping[str, Any], key: str | None, kind: str, causes: tuple[Cause, ...]
    ) -> None:
        self.run, self.name, self.args, self.key, self.kind, self.causes = run, name, args, key, kind, causes
        self.ref: Action | None = None
        self.status: str | None = None
        self.meta: Mapping[str, Any] | None = None
        self.edit: tuple[str, Mapping[str, Any]] | None = None
        self._began: float | None = None

    @property
    def running(self) -> bool:
        """Whether it has started, and has had no result since."""
        return self._began is not None

    def start(self) -> None:
        """The tool is about to run. Under `strict`, raises RecordingError if the log is missing it or anything else."""
        kit = self.run.kit
        failures = kit.failures
        with kit.fence:
            self._record()
            kit.session._event_writer.writer.flush()
        if kit.strict and kit.failures > failures:
            raise RecordingError(f"{self.name} was not run, because Hansard could not record it (strict=True)")
        self._began = perf_counter()

    def finish(
        self,
        status: str = "ok",
        *,
        output: object = None,
        error: object = None,
        args: Mapping[str, Any] | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        """Record a result, even after the run has ended. `args` is what really ran, and is kept if it differs."""
        with self.run.kit.fence:
            duration = None if self._began is None else round((perf_counter() - self._began) * 1000)
            self._began, self.status, self.meta = None, status, meta
            self.run.conversation._pause = None
            if status not in UNSETTLED:
                self.run.forget(self)
            ran = args if args is not None and self.differs(args) else None
            self._record().result(status=status, output=output, error=error, duration_ms=duration, args=ran, meta=meta)

    def review(self, user_id: object, decision: Decision, args: Mapping[str, Any] | None = None) -> None:
        """Record a decision that has taken effect. A reviewer whom nobody identified is UNKNOWN."""
        kit = self.run.kit
        with kit.fence:
            user = UNKNOWN if user_id is None else kit.user(user_id)
            if args is not None:
                self.edit = (user, args)
            kit.session.review(self._record(), user_id=user, decision=decision, args=args)

    def differs(self, args: Mapping[str, Any]) -> bool:
        """Whether `args` are not the requested ones, as far as the log can show."""
        return self._unlike(self.args, args)

    def unreviewed(self, args: Mapping[str, Any]) -> bool:
        """Whether `args` are a change that no review accounts for."""
        return self._unlike(self.edit[1] if self.edit else self.args, args)

    def _record(self) -> Action:
        """Write the action, unless that has been done. A write that failed is tried again here."""
        self.run.open_turn()  # a result for an earlier run's call belongs inside the run that resumed it
        if self.ref is None:
            turn, hints = self.run.prepare(self.causes)
            self.ref = turn.action(kind=self.kind, name=self.name, args=self.args, external_id=self.key, **hints)
        return self.ref

    def _unlike(self, known: Mapping[str, Any], args: Mapping[str, Any]) -> bool:
        with suppress(Exception):  # some values, such as arrays, refuse to be compared
            if args is known or args == known:
                return False
        event_writer = self.run.kit.session._event_writer
        return as_logged(event_writer, "args", dict(known)) != as_logged(event_writer, "args", dict(args))


def as_logged(event_writer: EventWriter, field: str, value: object) -> object:
    """What a reader of the log would find in a field that was given `value`."""
    return json.loads(event_writer.encode({field: value}))[field]
