"""The agents that start in a tool's context, which a worker keeps whoever fills its queue."""

import asyncio
import threading
from collections.abc import Sequence
from functools import cached_property

from hansard.kit._call import Call, Step
from hansard.kit._causes import Voice
from hansard.kit._recent_texts import strings_in
from hansard.kit._values import under_asyncio

_SHARED_WORKER = "a worker that a tool started may have been doing someone else's job"
_SEARCHED_CHARS = 16_000


class Subagents:
    """Subagents tells a tool's own work from jobs that only inherited its context. Make it where the tool runs.

    Once a job may be someone else's, whatever has cited the tool's call since that job began lists UNKNOWN too.
    """

    def __init__(self, call: Call) -> None:
        self._call, self._home = call, _task_or_thread()
        self._tasks: set[asyncio.Task[object]] = set()
        """The tasks that have run a job which nothing accounts for."""
        self._steps: list[Step] | None = None
        """What has cited the call since the first such job began."""
        self._doubt: Voice | None = None

    def begin(self, texts: Sequence[str], *, task: asyncio.Task[object] | None = None) -> None:
        """Note that an agent begins with `texts` that name no author, started from `task` or else from here.

        The job is the tool's if the tool supplied the texts. Unless they hold someone else's words, it also is if the
        tool starts it itself, or waits for it and for its task.
        """
        call, place = self._call, task or _task_or_thread()
        with call.run.kit.fence:
            is_suspect = self._has_someone_elses(texts)
            if (call.running and place is self._home and not is_suspect) or self.claim(texts):
                return
            call._watcher, self._steps = self, self._steps or []
            if is_suspect or not call.running:
                self._begin_doubt()
            elif isinstance(place, asyncio.Task):
                self._tasks.add(place)

    def claim(self, texts: Sequence[str]) -> bool:
        """Return whether each of `texts` is an argument of the call or a message behind it. Each counts for one job."""
        wanted = set(map(hash, texts))
        if supplied := bool(wanted) and wanted <= self._unclaimed:
            self._unclaimed.difference_update(wanted)
        return supplied

    @cached_property
    def _unclaimed(self) -> set[int | None]:
        words = {cause._words for cause in self._call.causes if isinstance(cause, Voice)}
        return words | set(map(hash, strings_in(self._call._latest_args())))

    def _has_someone_elses(self, texts: Sequence[str]) -> bool:
        call, job = self._call, "\n".join(texts)
        if len(job) > _SEARCHED_CHARS:
            job = f"{job[: _SEARCHED_CHARS // 2]}\n{job[-_SEARCHED_CHARS // 2 :]}"
        call._briefs = f"{call._briefs}\n{job}"[-_SEARCHED_CHARS:]
        return call.run.kit._texts.has_someone_elses(job, call.run.conversation.thread, call, call._latest_args())

    def _cited_by(self, step: Step) -> None:
        """Take in a step that is about to be recorded. One that comes after the tool's end was not waited for."""
        if not self._call.running:
            self._begin_doubt()
        if self._doubt:
            step.causes = (*step.causes, self._doubt)
        elif self._steps is not None:
            self._steps.append(step)

    def _tool_ended(self) -> None:
        if isinstance(home := self._home, asyncio.Task) and not home.done() and home is not _task_or_thread():
            # The framework runs the tool and its hooks in inner tasks, and those are no workers.
            home.get_loop().call_soon_threadsafe(home.add_done_callback, self._look_for_workers)
        else:
            self._look_for_workers()

    def _look_for_workers(self, home: object = None) -> None:
        with self._call.run.kit.fence:
            if not all(task.done() for task in self._tasks):
                self._begin_doubt()
            self._tasks.clear()

    def _begin_doubt(self) -> None:
        self._doubt = self._doubt or Voice.unknown(_SHARED_WORKER)
        steps, self._steps = self._steps or [], None
        for step in steps:
            step.revise([*step.causes, self._doubt], _SHARED_WORKER)


def _task_or_thread() -> object:
    return (asyncio.current_task() if under_asyncio() else None) or threading.current_thread()
