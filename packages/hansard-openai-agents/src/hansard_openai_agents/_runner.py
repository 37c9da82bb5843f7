"""This module holds `HansardRunner`, which a host uses in place of the SDK's `Runner`."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from agents import Agent, RunConfig, Runner, RunResult, RunResultStreaming, RunState, TResponseInputItem
from agents.result import RunResultBase

from hansard import UNKNOWN, Session, ThreadSessions
from hansard.kit import Call, Guard, Kit
from hansard_openai_agents._hooks import RunRecorder, watch, watching
from hansard_openai_agents._items import as_items, has_tag, input_items, untagged, user_texts
from hansard_openai_agents._recording import Recording, Start
from hansard_openai_agents._speakers import Caller
from hansard_openai_agents._tools import Scope, add_guardrail, current

Input = str | list[TResponseInputItem] | RunState[Any]


@dataclass
class _Launch:
    """A launch holds what the SDK is given. It has no `scope` of its own if it is part of the run that it is in."""

    input: Input
    options: dict[str, Any]
    scope: Scope | None = None

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Return a block in which to call the SDK. An exception ends the run."""
        token = current.set(self.scope or current.get())
        try:
            yield
        except BaseException as error:
            self.end(None, error)
            raise
        finally:
            current.reset(token)

    def end(self, result: RunResultBase | None, error: BaseException | None = None) -> None:
        if self.scope:
            with self.scope.recording.kit.fence:
                self.scope.settle(error)
                self.scope.recording.end(result, error)


class HansardRunner:
    """The runner runs agents as the SDK's does, and records them. Any number of runs, threads and tasks can share one.

    `user` is given a run's `context`, and returns the authenticated person, who outranks every tag. Under `strict`, a
    tool that cannot be recorded does not run. `record_metadata` lists the keys of `trace_metadata` to record.

    Each way to run takes the SDK's options, and these:

    - `user`: who wrote the input's last message if it has no tag, or who decided on a resumed state's approvals.
    - `reviewers`: who decided on each call id, where several people did.
    - `thread`: the conversation's id, if `session`, `conversation_id` and the config's `group_id` do not give it.
    - `scheduled`: whether the run is the host's own, so that its untagged prompt is nobody's message.
    """

    def __init__(
        self,
        session: Session | ThreadSessions,
        *,
        guards: Iterable[Guard] | None = None,
        user: Callable[[Any], object] | None = None,
        record_metadata: Iterable[str] = (),
        strict: bool = False,
    ) -> None:
        self._kit = Kit(session, strict=strict, guards=guards, record_metadata=record_metadata)
        self._kit.find_current_with(_current_call)
        self._user = user

    @property
    def failures(self) -> int:
        """How many times recording has failed."""
        return self._kit.failures

    async def run(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        """Do as `Runner.run` does, and record it."""
        launch = self._launch(starting_agent, input, **options)
        with launch.entered():
            try:
                result = await Runner.run(starting_agent, launch.input, **launch.options)
            except Exception:
                if launch.scope:  # a guardrail may have stopped the run before any hook
                    await launch.scope.recording.read_ahead(starting_agent)
                raise
        launch.end(result)
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        """Do as `Runner.run_sync` does, and record it."""
        launch = self._launch(starting_agent, input, **options)
        with launch.entered():
            result = Runner.run_sync(starting_agent, launch.input, **launch.options)
        launch.end(result)
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResultStreaming:
        """Do as `Runner.run_streamed` does, and record it, whether or not the host reads the stream to its end."""
        launch = self._launch(starting_agent, input, **options)
        with launch.entered():
            result = Runner.run_streamed(starting_agent, launch.input, **launch.options)
        if result.run_loop_task:
            result.run_loop_task.add_done_callback(lambda task: launch.end(result, _error_of(task)))
        return result

    def watch(self, *agents: Agent[Any]) -> None:
        """Record these agents whenever a tool runs them, even by a way that the runner cannot see."""
        for agent in agents:
            watch(agent)

    def close(self) -> None:
        """End the runs that are still open as cancelled. The session stays open."""
        self._kit.close()

    def _launch(
        self,
        agent: Agent[Any],
        input: Input,
        *,
        user: object = None,
        reviewers: Mapping[str, object] | None = None,
        thread: object = None,
        scheduled: bool = False,
        **options: Any,
    ) -> _Launch:
        if isinstance(options.get("run_config"), dict):
            options["run_config"] = RunConfig(**options["run_config"])
        state = input if isinstance(input, RunState) else None
        items = [] if isinstance(input, RunState) else input_items(input)
        launch = _Launch(input if isinstance(input, str | RunState) else [*map(untagged, items)], options)
        outer = current.get()
        launcher = outer.call if outer and outer.recording.kit is self._kit else None
        has_thread = thread is not None or options.get("session") is not None or options.get("conversation_id")
        if outer and launcher and user is None and not state:
            if not (has_thread or scheduled or any(map(has_tag, items))):
                watch(agent)
                return launch
            with self._kit.fence:
                if not all(map(has_tag, items)) or not items:
                    outer.begin_subagent(user_texts(as_items(item for item in items if not has_tag(item))))
        caller = self._caller(user, options.get("context"), personal=not scheduled and not (launcher and user is None))
        deciders: dict[str | None, object] = {None: caller.user_id}
        deciders.update(() if caller.authenticated or not reviewers else reviewers.items())
        start = Start(items, state, dict(options), caller, thread, launcher, deciders)
        launch.scope = Scope(Recording(self._kit, start))
        options["hooks"] = RunRecorder(launch.scope, options.get("hooks"))
        if state:
            self._prepare_resume(launch.scope, agent, state, options)
        return launch

    def _prepare_resume(self, scope: Scope, agent: Agent[Any], state: RunState[Any], options: dict[str, Any]) -> None:
        """An approved tool runs before any model is called, perhaps in a subagent that this process has not met."""
        with self._kit.fence:
            scope.recording.begin()  # before the SDK changes the state
        add_guardrail(agent)
        for item in state.get_interruptions():
            watch(item.agent)
        options["run_config"] = watching(options.get("run_config"))

    def _caller(self, user: object, context: object, *, personal: bool) -> Caller:
        if self._user is None or not personal:
            return Caller(user, personal=personal)
        with self._kit.fence:
            authenticated = self._user(context)
            return Caller(user) if authenticated is None else Caller(authenticated, authenticated=True)
        return Caller(UNKNOWN, authenticated=True)


def _current_call() -> Call | None:
    scope = current.get()
    return scope.call if scope else None


def _error_of(task: asyncio.Task[Any]) -> BaseException | None:
    return asyncio.CancelledError() if task.cancelled() else task.exception()
