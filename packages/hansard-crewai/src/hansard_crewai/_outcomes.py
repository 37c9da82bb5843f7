"""This module works out whether a tool ran, how often, with what, and how it ended.

CrewAI's after-tool hook gets a string however the call went. So the outcome is pieced together from events and from the
tool's usage count, which CrewAI raises just before each execution. A result with no such evidence is only "reported".
"""

import json
import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from crewai.tools.agent_tools.base_agent_tools import BaseAgentTool
from crewai.tools.base_tool import BaseTool, Tool
from crewai.tools.mcp_native_tool import MCPNativeTool
from crewai.tools.mcp_tool_wrapper import MCPToolWrapper
from crewai.tools.tool_failure import ToolFailure
from pydantic import ValidationError

from hansard_crewai import _private

_NEVER_RAN = ("unknown_tool", "invalid_input", "usage_limit")
"""The reasons of a `ToolFailure` that CrewAI gives in a tool's place."""

# CrewAI has no event for these. If it rewords one, the result is still marked as reported and not observed.
_SKIPPED = re.compile(r"I tried reusing the same input|Tool '[^']*' has reached its (maximum )?usage limit")
_MCP_FAILED = re.compile(
    r"Error executing MCP tool |MCP (tool execution failed|execution error|library not available)"
    r"|MCP tool '.*' timed out|Authentication failed for MCP server|Tool '.*' not found on MCP server"
)


@dataclass
class Outcome:
    """Holds how a call ended, in the terms of `Call.finish`."""

    status: str
    error: object = None
    args: Mapping[str, Any] | None = None
    attempts: int | None = None
    cached: bool = False
    reported: bool = False
    meta: dict[str, object] = field(default_factory=dict)


class Evidence:
    """Collects what CrewAI shows of one call, from after its before-tool hooks to its result.

    `tool` is the object that CrewAI calls: None if there is no such tool, and the model for a function that it runs.
    """

    def __init__(self, name: str, tool: object, arguments: dict[str, Any], agent: object) -> None:
        self._tool, self._original = tool, _private.original_tool(tool)
        self._arguments = deepcopy(arguments)
        self._counts = self._usage_counts()
        self._react_tries = 0
        self._error: object = None
        self._from_cache = self._seen_to_finish = False
        self._mcp_requests: list[Any] = []
        self._cache_entry: object = None
        if cache := getattr(getattr(agent, "tools_handler", None), "cache", None):  # a native hit has no event
            self._cache_entry = cache.read(tool=name, input=json.dumps(arguments, default=str) if arguments else "")

    def try_started(self, *, had_arguments: bool) -> None:
        """Count a try of a ReAct call, the only kind that is announced between its hooks."""
        self._react_tries += 1
        if not had_arguments:  # the hooks were given a dict that the tool is not
            self._arguments = {}

    def try_failed(self, error: object) -> None:
        self._error = error

    def try_finished(self, *, from_cache: bool) -> None:
        self._from_cache, self._error = from_cache, None

    def seen_to_finish(self) -> None:
        """Note that the tool was seen to return, as it is when no hook stands between."""
        self._seen_to_finish = True

    def coworker_finished(self) -> None:
        """Note that an agent has finished inside the call, which is the evidence that a delegation worked."""
        self._seen_to_finish |= isinstance(self._original, BaseAgentTool)

    def mcp_event(self, event: Any) -> None:
        """Note a request to an MCP server, or its success. A host's tool may use a server too, as only a part of it."""
        if not isinstance(self._original, MCPNativeTool):
            return
        self._seen_to_finish = event.type == "mcp_tool_execution_completed"
        if not self._seen_to_finish:
            self._mcp_requests.append(event)

    def outcome(self, result: object) -> Outcome:
        """Return the outcome, given what CrewAI took as the tool's `result`."""
        failure = result.message if isinstance(result, ToolFailure) else None
        if self._from_cache or (self._cache_entry is not None and result is self._cache_entry):
            return Outcome("ok" if failure is None else "error", failure, cached=True, meta={"cached": True})
        if isinstance(result, ToolFailure) and result.reason in _NEVER_RAN and not self._was_counted():
            return Outcome("not_run", failure)
        if self._tool is None and not self._seen_to_finish and result == "Tool not found":
            return Outcome("not_run", result)
        if self._was_skipped(result):
            # A usage limit can be reached by the failed tries of this very call.
            return self._ran("error", result) if self._react_tries > 1 else Outcome("not_run", result)
        if self._error is not None:  # CrewAI can fail to disconnect from an MCP server that has done the work
            return self._ran("ok" if self._mcp_requests and self._seen_to_finish else "error", self._error)
        if failure is not None or self._is_failure_as_text(result):
            return self._ran("error", result if failure is None else failure, returned=True)
        outcome = self._ran("ok", None, returned=True)
        # This wrapper drops the server's `isError`, and tries again without a word.
        unsure = isinstance(self._original, MCPToolWrapper)
        outcome.reported = unsure or not (self._seen_to_finish or self._was_counted())
        return outcome

    def _ran(self, status: str, error: object, *, returned: bool = False) -> Outcome:
        try:
            arguments = self._received_arguments()
        except ValidationError:
            if not returned:
                return Outcome("not_run", error)
            arguments = self._arguments
        outcome = Outcome(status, error, arguments, len(self._mcp_requests))
        if tries := self._react_tries:  # a try runs a failing tool twice, with one event
            outcome.attempts = self._usage_counts()[0] - self._counts[0] - returned  # one that returns adds one more
            if not 1 <= outcome.attempts <= 2 * tries:  # another call has shared the count
                outcome.attempts, outcome.meta["attempts_at_least"] = tries, True
        if self._mcp_requests:
            request = self._mcp_requests[-1]
            outcome.args = request.tool_args or {}
            outcome.meta.update(mcp_server=request.server_name, mcp_tool=request.tool_name)
        return outcome

    def _received_arguments(self) -> Mapping[str, Any]:
        """Return the arguments as the tool's schema lets them through, which CrewAI does not report."""
        schema, arguments = getattr(self._tool, "args_schema", None), self._arguments
        if schema is None:
            return arguments
        if self._react_tries:
            if not arguments.keys() <= schema.model_fields.keys():
                accepted = schema.model_json_schema()["properties"]
                arguments = {name: value for name, value in arguments.items() if name in accepted}
        elif not schema.model_fields or getattr(type(self._original), "run", None) not in (BaseTool.run, Tool.run):
            return arguments
        received: dict[str, Any] = schema.model_validate(deepcopy(arguments)).model_dump(exclude_unset=True)
        return received

    def _was_skipped(self, result: object) -> bool:
        if not isinstance(result, str) or not _SKIPPED.match(result):
            return False
        limit = getattr(self._tool, "max_usage_count", None)
        return not self._was_counted() or (limit is not None and max(self._usage_counts()) >= limit)

    def _is_failure_as_text(self, result: object) -> bool:
        """Return whether one of CrewAI's own tools has caught a failure and returned it as its result."""
        if isinstance(self._original, BaseAgentTool):
            return not self._seen_to_finish
        return isinstance(self._original, MCPToolWrapper) and bool(_MCP_FAILED.match(str(result)))

    def _was_counted(self) -> bool:
        return self._usage_counts() != self._counts

    def _usage_counts(self) -> tuple[int, int]:
        """Return the count that a ReAct call raises, and the one that a native call raises."""
        return getattr(self._tool, "current_usage_count", 0), getattr(self._original, "current_usage_count", 0)
