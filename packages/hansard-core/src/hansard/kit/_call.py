"""What the agent does in a run: a tool call, from the model's request to its last result, or a reply."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from functools import partial
from time import perf_counter
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, Unpack

from hansard._model.errors import RecordingError, Refused
from hansard._model.ids import RECORDER, UNKNOWN
from hansard._queries.guarding import Request, canonical, finished
from hansard._recorder.refs import OutputRef
from hansard._recorder.session import Decision
from hansard._recorder.turn import Action, Turn
from hansard._store.segment import Fields
from hansard.kit._causes import Voice
from hansard.kit._guards import LoggedCall, as_current
from hansard.kit._state import KitState
from hansard.kit._thread import ThreadState
from hansard.kit._values import as_logged, is_coercion, is_large, snapshot, under_asyncio

UNSETTLED = (None, "paused", "not_run")
"""The statuses of a call that may yet run."""


class Result(TypedDict, total=False):
    """A result holds what `Call.finish` takes besides a status. The last four go into the log's `meta`."""

    output: object
    error: object
    args: Mapping[str, Any] | None
    meta: Mapping[str, Any] | None
    answered_by: Literal["middleware", "cache", "emulator"] | None
    """What gave the answer in place of the tool, which did not run."""
    reported: bool
    """Whether the adapter was only told of the result, and did not see the tool run."""
    ran_at: Literal["provider", "remote"] | None
    attempts: int | None
    """How many times the tool was run, if that is not how many times the call was started."""


Cause: TypeAlias = "Voice | Call"
"""A message, or the call that launched delegated work."""


class OwningRun(Protocol):
    """This is the part of a `Run` that its calls and replies use."""

    kit: KitState
    conversation: ThreadState
    causes: tuple[Cause, ...]
    status: str | None
    _writing: dict[Call, Future[object]]

    def inherited(self, call: Call) -> bool: ...

    def forget(self, call: Call) -> None: ...

    def open_turn(self) -> Turn: ...

    def prepare(self, causes: tuple[Cause, ...]) -> tuple[Turn, dict[str, Any]]: ...


class Watcher(Protocol):
    """This is the part of `Subagents` that a launching call uses."""

    def _cited_by(self, step: Step) -> None: ...

    def _tool_ended(self) -> None: ...


class Step:
    """A step is an action or a reply, whose causes can be changed after it was recorded."""

    ref: Action | OutputRef | None

    def __init__(self, run: OwningRun, causes: tuple[Cause, ...]) -> None:
        self.run, self.causes, self.ref = run, causes, None
        self._hints: dict[str, Any] | None = None
        """The hints that this process recorded it with."""

    def revise(self, causes: Iterable[Cause], reason: str) -> None:
        """Replace the causes, by appending corrections to whatever differs. No causes means no person."""
        conversation = self.run.conversation
        with self.run.kit.fence:
            causes = tuple(dict.fromkeys(causes))
            if self.ref is not None:
                # A step of an earlier run has another turn's context to override.
                new = vars(conversation._hints(causes)) if self._hints is None else self.run.prepare(causes)[1]
                for name in ("context", "caused_by", "basis"):
                    if self._hints is None or new.get(name) != self._hints.get(name):
                        conversation.session.correct(
                            target_id=self.ref, field=name, value=new.get(name), user_id=RECORDER, reason=reason
                        )
                self._hints = None if self._hints is None else new
            self.causes = causes

    def _tell_launchers(self) -> None:
        for cause in self.causes:
            if isinstance(cause, Call) and cause._watcher:
                cause._watcher._cited_by(self)


class Reply(Step):
    """A reply is the agent's words, made by `Run.say`. `ref` is None if they are not in the log."""


class Call(Step):
    """A call is made by `Run.call`, and can be a cause of the work that it launches.

    `args` is what was requested, `status` is the last result's, and `ref` is None while the call is not in the log.
    `meta` is the last result's, and `edit` is who last changed the arguments and to what. Both outlast a restart.
    `refused` is a guard's refusal, after which `finish` records nothing unless the call is started again.
    """

    ref: Action | None
    _watcher: Watcher | None = None
    _briefs = ""
    """The latest of the jobs that began in its context."""

    def __init__(
        self, run: OwningRun, name: str, args: Mapping[str, Any], key: str | None, kind: str, causes: tuple[Cause, ...]
    ) -> None:
        super().__init__(run, causes)
        self.name, self.args, self.key, self.kind = name, args, key, kind
        self.status: str | None = None
        self.meta: Mapping[str, Any] | None = None
        self.edit: tuple[str, Mapping[str, Any]] | None = None
        self.refused: Refused | None = None
        self._about_to_run: Mapping[str, Any] | None = None
        self._guarded_args: Mapping[str, Any] | None = None
        """The arguments with which it was last put to the guards."""
        self._before_schema: Mapping[str, Any] | None = None
        """The requested or edited arguments, if the tool's schema has done no more than coerce them."""
        self._began: float | None = None
        self._starts = 0
        self._links: Fields = {}
        self._metadata: Mapping[str, Any] | None = None

    @property
    def running(self) -> bool:
        """Whether it has started, and has had no result since."""
        return self._began is not None

    def start(self, args: Mapping[str, Any] | None = None, *, guard: bool = True) -> None:
        """Do as `guard` does, unless told not to, and mark the tool as running.

        Under `strict`, raise RecordingError if the log is missing anything.
        """
        self._about_to_run = args
        if guard:
            self.guard(args)
        if not self._flush():
            self.run.kit._stop_unrecorded(self.name)
        self._began = perf_counter()
        self._starts += 1

    async def astart(self, args: Mapping[str, Any] | None = None) -> None:
        """Do as `start` does, but await async guards on this event loop."""
        await self.aguard(args)
        self.start(args, guard=False)

    def guard(self, args: Mapping[str, Any] | None = None) -> None:
        """Put the call to the guards, with the `args` that are about to run if they may not be the last edit's.

        If they refuse, record that and raise Refused. Call this outside the fence, since a guard may be slow.
        """
        if self.run.kit._guards.all:
            finished(self._guard(args, block=True))

    async def aguard(self, args: Mapping[str, Any] | None = None) -> None:
        """Do as `guard` does, but await async guards on this event loop."""
        if self.run.kit._guards.all:
            await self._guard(args, block=False)

    async def would_pass(self, args: Mapping[str, Any] | None = None) -> bool:
        """Do as `aguard` does, but only return whether the guards allow it, since a review may yet change that."""
        return await self._ask_guards(args, block=False) is None

    def request(self) -> Request:
        """Return the call as a guard would be given it now. Raise a HansardError if it is not in the log."""
        if (logged := self._as_logged()) is None:
            raise RecordingError(f"Hansard could not record {self.name}, so it cannot say who asked for it")
        return self.run.kit._guards.request(logged)

    def as_current(self) -> AbstractContextManager[None]:
        """Return a block in which `hansard.current` gives this call, for as long as it is running."""
        return as_current(self)

    def finish(self, status: str = "ok", **result: Unpack[Result]) -> None:
        """Record a result, even after the run has ended. `args` is what really ran, and is kept if it differs."""
        with self.run.kit.fence:
            self._settle(status, result)()

    async def afinish(self, status: str = "ok", **result: Unpack[Result]) -> None:
        """Do as `finish` does, but write a large result in another thread. Await this outside the fence."""
        if not under_asyncio():
            self.finish(status, **result)
        elif writing := self.finish_in_background(status, **result):
            with suppress(Exception):  # `_report_failure` has it
                await asyncio.shield(asyncio.wrap_future(writing))

    def finish_in_background(self, status: str = "ok", **result: Unpack[Result]) -> Future[object] | None:
        """Do as `afinish` does, for a callback that cannot await. Return the write if it is left to another thread."""
        if not is_large([result.get("output"), result.get("args"), str(result.get("error"))]):
            self.finish(status, **result)
            return None
        with self.run.kit.fence:
            # A pool of its own starts the write at once, so whoever waits for it cannot be holding it up.
            pool = ThreadPoolExecutor(1, "hansard")
            writing = self.run._writing[self] = pool.submit(self._settle(status, result))
            writing.add_done_callback(self._report_failure)
            pool.shutdown(wait=False)
            return writing
        return None

    def review(self, user_id: object, decision: Decision, args: Mapping[str, Any] | None = None) -> None:
        """Record a decision that has taken effect. A reviewer whom nobody identified is UNKNOWN."""
        kit = self.run.kit
        with kit.fence:
            user = UNKNOWN if user_id is None else kit.user(user_id)
            if args is not None:
                self.edit = (user, snapshot(args))
            review = self.run.conversation.session.review(self._record(), user_id=user, decision=decision, args=args)
            if args is not None:
                kit._guards.note_args(self.name, review.id, args)

    def note_schema(self, given: Mapping[str, Any], received: Mapping[str, Any] | None) -> None:
        """Say what the tool's own schema made of the arguments `given` to it, so that an approval of those holds."""
        self._before_schema = None
        with self.run.kit.fence:
            if received is not None and is_coercion(given, received) and not self.unreviewed(given):
                self._before_schema = given

    def differs(self, args: Mapping[str, Any]) -> bool:
        """Return whether `args` are not the requested ones, as far as the log can show."""
        return self._unlike(self.args, args)

    def unreviewed(self, args: Mapping[str, Any]) -> bool:
        """Return whether `args` are a change that no review accounts for."""
        return self._unlike(self.edit[1] if self.edit else self.args, args)

    def release(self) -> None:
        """Let go of the arguments and causes of a recorded call that is kept only to be cited."""
        if self.ref:
            self.args, self.causes, self._about_to_run, self._before_schema = {}, (), None, None

    async def _guard(self, args: Mapping[str, Any] | None, *, block: bool) -> None:
        self.refused = None
        if refused := await self._ask_guards(args, block=block):
            self._guarded_args = self._latest_args()
            self.finish("denied", error=str(refused), args=args, meta={"guard": refused.guard})
            self.refused = refused
            raise refused

    async def _ask_guards(self, args: Mapping[str, Any] | None, *, block: bool) -> Refused | None:
        self._about_to_run = args
        guards, asked = self.run.kit._guards, self._latest_args()
        refused = await guards.refusal(self.name, self._as_logged(), block=block) if guards.cover(self.name) else None
        self._guarded_args = None if refused else asked
        return refused

    def _latest_args(self) -> Mapping[str, Any]:
        if self._about_to_run is not None:
            return self._about_to_run
        return self.edit[1] if self.edit else self.args

    def _as_logged(self) -> LoggedCall | None:
        if not (self._flush() and self.ref):
            return None
        thread, args = self.run.conversation, self._latest_args()
        unlogged = thread._missing_speakers()
        return LoggedCall(thread.session, thread.thread, self.ref.id, self.name, args, unlogged, self._before_schema)

    def _flush(self) -> bool:
        """Write the action and any gap that is owed, and return whether that worked."""
        with self.run.kit.fence:
            self._record()
            self.run.conversation.session._event_writer.writer.flush()
            return True
        return False

    def _settle(self, status: str, result: Result) -> Callable[[], object]:
        """Take in a result, and return the function that writes it."""
        if not Result.__optional_keys__.issuperset(result):
            raise TypeError(f"finish() takes no {', '.join(sorted(result.keys() - Result.__optional_keys__))}")
        if self.refused:  # a framework goes on to report the refusal as the tool's error
            return lambda: None
        if earlier := self.run._writing.get(self):
            wait([earlier])
        duration = None if self._began is None else round((perf_counter() - self._began) * 1000)
        status = "not_run" if result.get("answered_by") else status
        self._began, self.status, self.meta = None, status, self._meta_of(status, result)
        self._before_schema = None
        if self._watcher:
            self._watcher._tool_ended()
        if status not in UNSETTLED or result.get("answered_by"):
            self.run.forget(self)
        args = result.get("args")
        return partial(
            self._record().result,
            status=status,
            output=result.get("output"),
            error=result.get("error"),
            duration_ms=duration,
            args=args if args is not None and self.differs(args) else None,
            meta=self.meta,
        )

    def _meta_of(self, status: str, result: Result) -> Mapping[str, Any] | None:
        attempts = result.get("attempts") or self._starts
        shared = {name: value for name in ("answered_by", "reported", "ran_at") if (value := result.get(name))}
        if attempts > 1:
            shared["attempts"] = attempts
        if self._before_schema is not None and (args := result.get("args")) is not None and self.unreviewed(args):
            shared["coerced"] = True
        if self.run.kit._guards.all and status not in UNSETTLED:
            shared |= self._guard_meta(status, result)
        return {**shared, **(result.get("meta") or {})} if shared else result.get("meta")

    def _guard_meta(self, status: str, result: Result) -> dict[str, Any]:
        """Return what the log must say if the guards did not see the call, or saw other arguments than it shows."""
        if self._guarded_args is None:
            ran = self._starts or status in ("ok", "unknown") or result.get("ran_at") or result.get("reported")
            return {"unguarded": True} if ran and status != "denied" else {}
        if (shown := result.get("args")) is None or not self.differs(shown):
            shown = self.edit[1] if self.edit else self.args
        same_values = all(shown.get(name, ...) is value for name, value in self._guarded_args.items())
        if (same_values and len(shown) == len(self._guarded_args)) or not self.run.kit._guards.cover(self.name):
            return {}
        both = as_logged(self.run.conversation.session, "args", [dict(shown), dict(self._guarded_args)])
        return {} if len(set(map(canonical, both))) == 1 else {"guarded_args": self._guarded_args}

    def _report_failure(self, writing: Future[object]) -> None:
        with self.run.kit.fence:
            if self.run._writing.get(self) is writing:
                del self.run._writing[self]
            writing.result()

    def _record(self) -> Action:
        """Write the action, unless that has been done. A write that failed is tried again here."""
        if self.ref is not None:
            self.run.open_turn()  # a result for an earlier run's call belongs inside the run that resumed it
        else:
            turn, self._hints = self.run.prepare(self.causes)
            self.ref = turn.action(
                kind=self.kind,
                name=self.name,
                args=self.args,
                external_id=self.key,
                meta=self._metadata,
                _ids=self._links,
                **self._hints,
            )
            self.run.kit._guards.note_args(self.name, self.ref.id, self.args)
        return self.ref

    def _unlike(self, known: Mapping[str, Any], args: Mapping[str, Any]) -> bool:
        try:
            if args is known or args == known:
                return False
        except Exception:  # some values, such as arrays, refuse to be compared
            pass
        session = self.run.conversation.session
        return bool(as_logged(session, "args", dict(known)) != as_logged(session, "args", dict(args)))
