"""This module holds `HansardCrewHooks`, which is all that a host calls."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Literal, Self

from crewai import Crew, Flow
from crewai.agents.agent_builder.base_agent import BaseAgent

from hansard import Session, ThreadSessions
from hansard.kit import Guard
from hansard_crewai import _events, _flows, _scopes
from hansard_crewai._recording import Recording
from hansard_crewai._scopes import HostBlock
from hansard_crewai._tool_calls import ToolCallScope, current_call

_logger = logging.getLogger("hansard")


class HansardCrewHooks:
    """Records CrewAI's runs in `session`, from now until `close`. Safe to share between threads and tasks.

    A recording failure is logged and the run carries on. With `strict`, a tool that cannot be recorded does not run.
    Nor does one that `guards` refuse.
    A kickoff's inputs that are named in `record_metadata` go on each of its turns and actions.
    """

    def __init__(
        self,
        session: Session | ThreadSessions,
        *,
        strict: bool = False,
        guards: Iterable[Guard] | None = None,
        record_metadata: Iterable[str] = (),
    ) -> None:
        self._recording = Recording(session, strict=strict, guards=guards, record_metadata=record_metadata)
        self._recording.kit.find_current_with(partial(current_call, self._recording))
        self._block: HostBlock | None = None
        _events.attach(self._recording)

    @property
    def failures(self) -> int:
        """How many times recording has failed."""
        return self._recording.kit.failures

    def speaker(self, user_id: object) -> AbstractContextManager[None]:
        """Return a block that declares the untagged text of its kickoffs to be this person's. None is UNKNOWN."""
        return self._within(user=self._recording.kit.user(user_id))

    def scheduled(self) -> AbstractContextManager[None]:
        """Return a block in which a kickoff and its untagged inputs are the host's own, and no person's."""
        return self._within(scheduled=True)

    def said(self, user_id: object, text: str) -> str:
        """Record a person's words, and return them tagged. Pass the result, as it is, as an input or a message."""
        return self._recording.record(user_id, text, is_request=True)

    def feedback(self, user_id: object, text: str) -> str:
        """Record a person's answer to a run, and return it. Call it in a human-input provider or before a resume.

        They are a candidate for what the run does next, unless the text is blank. A resume is their review.
        """
        recording = self._recording
        said = recording.record(user_id, text, is_request=False)
        run = _scopes.find(lambda scope: scope.recording is recording and not isinstance(scope, HostBlock))
        if run is None or run.ended:
            _flows.hold_for_resume(said)
            return said
        with recording.kit.fence:
            recording.mark_used(said)
            if text.strip():
                run.add_feedback(said)
        return said

    def review(self, user_id: object, decision: Literal["approved", "denied", "edited"]) -> None:
        """Record a person's decision on a tool call, from a before-tool hook. Edit the arguments first, if at all.

        This only records: the hook still has to block the call. It never raises, since CrewAI runs a tool whose hook
        raised.
        """
        use = _scopes.current()
        if not isinstance(use, ToolCallScope) or use.recording is not self._recording:
            _logger.error("A review was not recorded: call review() in a before-tool hook of a run on these hooks")
        elif not self._recording.closed:
            use.call.review(user_id, decision, dict(use.arguments) if decision == "edited" else None)

    def close(self) -> None:
        """Detach from CrewAI, and end the turns that are still open as cancelled. The session stays open."""
        _events.detach(self._recording)

    def __enter__(self) -> Self:
        if self._block is None:
            self._block = HostBlock(self._recording)
            self._block.enter()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
        if self._block:
            self._block.close("ok")

    @contextmanager
    def _within(self, *, user: str | None = None, scheduled: bool = False) -> Iterator[None]:
        block = HostBlock(self._recording, user, scheduled=scheduled)
        block.enter()
        try:
            yield
        finally:
            block.close("ok")


def instrument(session: Session | ThreadSessions, target: object) -> HansardCrewHooks | None:
    """Return open hooks that claim the untagged runs of a crew, an agent or a flow, or None for anything else."""
    if not isinstance(target, Crew | BaseAgent | Flow):
        return None
    hooks = HansardCrewHooks(session)
    hooks._recording.target = target
    return hooks
