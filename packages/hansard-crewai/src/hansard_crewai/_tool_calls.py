"""This module records tool calls. CrewAI's hooks give a string however a call went, so events supply the outcome."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from crewai.tools.tool_failure import ToolFailure

from hansard.kit import Call, Cause, Voice
from hansard_crewai._recording import TaggedText
from hansard_crewai._scopes import Scope
from hansard_crewai._turns import AgentTurn

_NEVER_RAN = ("unknown_tool", "invalid_input", "usage_limit")
_REPEATED = "I tried reusing the same input"


@dataclass(frozen=True)
class ToolRequest:
    """A model's request for a tool. `key` is the one object that its start and its end have in common."""

    key: object
    name: str
    arguments: object
    tool: object
    """None if there is no such tool."""
    agent: object = None
    crew: object = None


class ToolCallScope(Scope):
    """From the before-tool hook to the after-tool hook. What starts in between is delegated work."""

    def __init__(self, turn: AgentTurn, caller: Scope, request: ToolRequest) -> None:
        super().__init__(turn.recording, request.key)
        self.turn, self._request = turn, request
        self.arguments = _as_arguments(request.arguments)
        self.refused = False
        self._requested = deepcopy(self.arguments)
        self._ran: Mapping[str, Any] | None = None
        self._joined: list[Cause] = []
        self._blocked = self._cached = False
        self._cache_entry: object = None
        self._error: object = None
        self._attempts = 0
        self.call = _record(turn, caller, request.name, self._requested)

    def base_causes(self) -> list[Cause]:
        return [self.call, *self._joined]

    def add_causes(self, causes: Iterable[Cause]) -> None:
        voices = [cause for cause in causes if isinstance(cause, Voice)]
        self._joined += [voice for voice in voices if voice not in self.call.causes and voice not in self._joined]
        super().add_causes(voices)

    def add_feedback(self, said: TaggedText) -> None:
        self.add_causes([said.voice])

    def hooks_ran(self, event: Any) -> None:
        """Every before-tool hook has had its say."""
        if event.outcome == "aborted":
            self._blocked, self._error = True, event.abort_reason
            return
        if self.arguments != self._requested:
            self._ran = deepcopy(self.arguments)
        # A native call that is served from the cache is reported like any other.
        if cache := getattr(getattr(self._request.agent, "tools_handler", None), "cache", None):
            key = json.dumps(self.arguments, default=str) if self.arguments else ""
            self._cache_entry = cache.read(tool=self.call.name, input=key)

    def attempt_started(self, event: Any) -> None:
        """Only a ReAct call is announced between its hooks, once for each try."""
        self._attempts += 1
        self._error = None
        if not self._requested:  # the hooks were given a dict that the tool is not
            self._ran = None

    def attempt_failed(self, event: Any) -> None:
        self._error = event.error

    def attempt_finished(self, event: Any) -> None:
        self._cached = event.from_cache

    def finish(self, status: str, output: object) -> None:
        """`status` says only whether the call came back or was broken off."""
        if status == "cancelled":
            self.call.finish(status)
            return
        status, error = self._outcome(output)
        meta: dict[str, object] = {"attempts": self._attempts} if self._attempts > 1 else {}
        if self._cached or (self._cache_entry is not None and output is self._cache_entry):
            meta["cached"] = True
        if status != "ok" and not self._blocked:
            self.turn.failed_tools[self.call.name] += 1
        output = output if status == "ok" else None
        self.call.finish(status, output=output, error=error, args=self._ran, meta=meta or None)

    def _outcome(self, result: object) -> tuple[str, object]:
        tool = self._request.tool
        if self._blocked or self.refused:
            return "not_run" if self.refused else "denied", self._error
        if self._error is not None:
            return "error", self._error
        if isinstance(result, ToolFailure):
            return "not_run" if result.reason in _NEVER_RAN else "error", result.message
        if tool is None:
            return "not_run", result
        if isinstance(result, str):
            used = getattr(tool, "max_usage_count", None) and result.startswith(f"Tool '{self.call.name}' has reached")
            if used or (self._attempts == 0 and result.startswith(_REPEATED)):
                return "not_run", result
        return "ok", None


def record_refusal(turn: AgentTurn, caller: Scope, event: Any) -> None:
    """Record a request that CrewAI turned down before any hook, such as one whose arguments it could not parse."""
    name = event.tool_name
    if turn.failed_tools[name]:
        turn.failed_tools[name] -= 1
    elif event.failure.reason in ("unknown_tool", "invalid_input"):
        _record(turn, caller, name, _as_arguments(event.tool_args)).finish("not_run", error=event.failure.message)


def _record(turn: AgentTurn, caller: Scope, name: str, arguments: Mapping[str, Any]) -> Call:
    turn.refresh_causes()
    return turn.run.call(name, arguments, causes=None if caller is turn else caller.base_causes())


def _as_arguments(value: object) -> dict[str, Any]:
    if isinstance(value, str):  # a ReAct request that was turned down is reported as the model wrote it
        with suppress(ValueError):
            value = json.loads(value)
    return value if isinstance(value, dict) else {"input": value}
