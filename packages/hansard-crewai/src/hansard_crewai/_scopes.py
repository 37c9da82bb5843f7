"""This module tracks which block, kickoff, task or tool call the calling code is in, and who records it.

CrewAI's hooks are global, and what they say about the task or crew is wrong when an agent is shared. But CrewAI copies
context variables into every thread and task that it starts, so a chain of scopes in one variable is always right.
"""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, ClassVar
from weakref import WeakSet

from crewai.execution import get_execution_uuid

from hansard.kit import Cause, Conversation, Voice
from hansard_crewai import _private
from hansard_crewai._recording import Recording, TaggedText, tagged_in

_current: ContextVar[Scope | None] = ContextVar("hansard_crewai", default=None)


class Scope:
    """A stretch of work that one recording follows. It ends when its `subject`, one of CrewAI's objects, does."""

    sink: ClassVar[Callable[[Any, Any], None]]
    passes_on_inputs = False
    """Whether `authors` accounts for a call that the scope's own code makes."""

    def __init__(self, recording: Recording, subject: object = None) -> None:
        self.recording, self.kit, self.subject = recording, recording.kit, subject
        self.outer = current()
        self.parent = self.outer if self.outer and self.outer.recording is recording else None
        self.conversation: Conversation = self.parent.conversation if self.parent else self.kit.conversation()
        self.unprompted: bool = bool(self.parent and self.parent.unprompted)
        self.history: bool = bool(self.parent and self.parent.history)
        """Whether a model in here may see what was said earlier in the thread."""
        self.last_response_id: str | None = None
        """The provider's id for the latest reply of a model in this scope."""
        self.execution = get_execution_uuid()
        self.metadata: Mapping[str, Any] = self.parent.metadata if self.parent else {}
        """The inputs of the kickoffs that this scope is in."""
        self.ended = False
        self._task: asyncio.Task[Any] | None = None

    @property
    def links(self) -> dict[str, Any]:
        """The keywords that tie a run in this scope to the host's own records."""
        return {"run_id": self.execution, "metadata": self.metadata}

    def base_causes(self) -> list[Cause]:
        """Return the causes of everything that starts in this scope."""
        return []

    def authors(self) -> list[Cause]:
        """Return who may be behind untagged text that is passed on in this scope."""
        return self.base_causes()

    def begin_job(self, given: object) -> None:
        """Note that a run begins directly in this scope, with `given` as its inputs or messages."""

    def add_causes(self, causes: Iterable[Cause]) -> None:
        """Take on the causes of work that has handed its result back."""
        if self.parent:
            self.parent.add_causes(causes)

    def doubt(self, why: str) -> None:
        """Add UNKNOWN to the causes of what comes next."""
        self.add_causes([Voice.unknown(why)])

    def note_reply(self, *, finished: bool) -> None:
        """Note that a model or an agent in this scope has come back, and whether with a `finished` reply."""
        if self.parent:
            self.parent.note_reply(finished=finished)

    def add_feedback(self, said: TaggedText) -> None:
        """Take on feedback whose author the host has named."""

    def finish(self, status: str, output: object) -> None:
        """Record the end. Called at most once."""

    def enter(self, *, ends_with_task: bool = False) -> None:
        """Make this the current scope. With `ends_with_task` it ends with its asyncio task, which may be cancelled."""
        _move_to(self)
        if ends_with_task and (task := running_task()):
            self._task = task
            task.add_done_callback(self._task_done)

    def close(self, status: str, output: object = None) -> None:
        """End the scope, and step out of it. Whatever is still open inside it, in this context, was broken off."""
        if find(lambda scope: scope is self):
            while (inner := _current.get()) and inner is not self:
                inner.close("cancelled")
            _move_to(self.outer)
        self._end(status, output)

    def _task_done(self, task: object) -> None:
        self._end("cancelled", None)

    def _end(self, status: str, output: object) -> None:
        with self.kit.fence:
            if not self.ended:
                self.ended = True
                if self._task:
                    self._task.remove_done_callback(self._task_done)
                if not self.recording.closed:
                    self.finish(status, output)


def running_task() -> asyncio.Task[Any] | None:
    """Return the asyncio task that the calling code is in, if any."""
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


def current() -> Scope | None:
    """Return the innermost scope, after closing any whose kickoff has unwound with no event, as on Ctrl-C."""
    while (scope := _current.get()) and scope.execution and get_execution_uuid() != scope.execution:
        scope.close("cancelled")
    return scope


def find(wanted: Callable[[Scope], bool]) -> Scope | None:
    """Return the innermost scope that is `wanted`."""
    scope = _current.get()
    while scope and not wanted(scope):
        scope = scope.outer
    return scope


def about(subject: object) -> Scope | None:
    """Return the innermost scope that has this `subject`."""
    return find(lambda scope: scope.subject is subject)


def _move_to(scope: Scope | None) -> None:
    _current.set(scope)
    _private.set_sink(Scope.sink, listening=scope is not None)


_unread_streams: WeakSet[Callable[..., Any]] = WeakSet()
"""The streams that a block made and left for someone else to read."""


class HostBlock(Scope):
    """The scope of a host's `with` block: `speaker`, `scheduled`, or the hooks' own, which names nobody."""

    def __init__(self, recording: Recording, user: str | None = None, *, scheduled: bool = False) -> None:
        super().__init__(recording)
        self.user, self.unprompted = user, scheduled
        self.execution = None  # the host ends it
        self.names_author = scheduled or user is not None
        self._started_a_run = False
        self._sinks = {*(_private.sinks() or ()), Scope.sink}
        self._stream_ids, self._older_streams = _private.stream_ids(), _private.stream_handlers()

    def started_this_run(self) -> bool:
        """Return whether the kickoff that is beginning was certainly called in this block.

        A stream begins in the context of whoever reads it, and a background task keeps the context of a block that is
        long over.
        """
        self._started_a_run = True
        sinks = _private.sinks()  # a streamed flow's only trace is the sink that it adds
        if self.ended or sinks is None or not self._sinks.issuperset(sinks):
            return False
        ids = _private.stream_ids()
        if ids is None or self._stream_ids is None:
            return False
        if not (new := set(ids).difference(self._stream_ids)):
            return True
        if self._older_streams is None:
            return False
        made_here = (_private.stream_handlers() or frozenset()) - self._older_streams
        return new <= {_private.stream_of(handler) for handler in made_here if handler not in _unread_streams}

    def finish(self, status: str, output: object) -> None:
        if self.names_author and not self._started_a_run:
            _unread_streams.update((_private.stream_handlers() or frozenset()) - (self._older_streams or frozenset()))


open_recordings: list[Recording] = []
_UNCLAIMED = (
    "A CrewAI run was not recorded, because several HansardCrewHooks are open and none claims it: "
    "start it under hooks.speaker(), or tag an input with hooks.said()"
)


def owner_of(given: object, *targets: object, earlier: Recording | None = None) -> Recording | None:
    """Return the recording that gets a run: by its tagged words, its scope, its target, or there being no other."""
    scope = current()
    around = scope.recording if scope else None
    if taggers := [said.recording for said in tagged_in(given)]:
        still_open = [recording for recording in taggers if not recording.closed]
        # A history may hold words that were tagged by earlier hooks on the same session.
        folder = taggers[0].kit.session.dir
        successors = [recording for recording in open_recordings if recording.kit.session.dir == folder]
        candidates = still_open or successors or taggers
        return around if around in candidates else candidates[0]
    if scope and (not isinstance(scope, HostBlock) or scope.names_author):
        return around
    recordings = list(open_recordings)
    for recording in reversed(recordings):
        if recording.target is not None and any(recording.target is target for target in targets):
            return recording
    for nearby in (earlier, around):
        if nearby and not nearby.closed:
            return nearby
    if len(recordings) > 1:
        warnings.warn(_UNCLAIMED, RuntimeWarning, stacklevel=1)
    return recordings[0] if len(recordings) == 1 else None
