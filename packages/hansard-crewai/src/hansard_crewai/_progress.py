"""The events that neither start nor end a scope, and what each means to the scope that it happens in."""

from collections.abc import Callable
from typing import Any

from crewai.agents.agent_builder.base_agent_executor import BaseAgentExecutor
from crewai.utilities.string_utils import sanitize_tool_name

from hansard.kit import Voice
from hansard_crewai import _scopes
from hansard_crewai._flows import FlowRun
from hansard_crewai._memory import RECALLED
from hansard_crewai._scopes import Scope
from hansard_crewai._tools import ToolUse, record_refusal
from hansard_crewai._work import Work

Handler = Callable[[Scope, Any, Any], None]


def _hooks_ran(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(scope, ToolUse) and event.interception_point == "pre_tool_call":
        scope.hooks_ran(event)


def _of_the_call(method: Callable[[ToolUse, Any], None]) -> Handler:
    """Events about other tools arrive here too: a coworker's, or those that the tool runs by itself."""

    def handle(scope: Scope, source: Any, event: Any) -> None:
        if isinstance(scope, ToolUse) and sanitize_tool_name(event.tool_name) == scope.call.name:
            method(scope, event)

    return handle


def _tool_failed(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(scope, Work | ToolUse):
        record_refusal(scope.work if isinstance(scope, ToolUse) else scope, scope, event)


def _agent_started(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(scope, ToolUse):
        scope.absorb(scope.work.agent_started(source, delegated=True))
    elif isinstance(scope, Work):
        scope.agent_started(source, delegated=False)


def _executor_started(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(scope, Work) and isinstance(source, BaseAgentExecutor):
        scope.executor_started(source)


def _recalled_for_prompt(scope: Scope, source: Any, event: Any) -> None:
    if event.memory_content:
        scope.absorb([Voice.unknown(RECALLED)])


def _recalled_by_code(scope: Scope, source: Any, event: Any) -> None:
    if event.results and isinstance(scope, ToolUse | FlowRun):
        scope.absorb([Voice.unknown(RECALLED)])


def _question_answered(scope: Scope, source: Any, event: Any) -> None:
    if isinstance(run := _scopes.about(source), FlowRun):
        run.answered(event.response)


def _message_added(scope: Scope, source: Any, event: Any) -> None:
    if event.role == "user" and isinstance(run := _scopes.about(source), FlowRun):
        run.message_added(event.content, event.message_index)


PROGRESS: dict[str, Handler] = {
    "hook_dispatched": _hooks_ran,
    "tool_usage_started": _of_the_call(ToolUse.attempt_started),
    "tool_usage_finished": _of_the_call(ToolUse.attempt_finished),
    "tool_usage_error": _of_the_call(ToolUse.attempt_failed),
    "tool_failure_detected": _tool_failed,
    "agent_execution_started": _agent_started,
    "flow_started": _executor_started,
    "memory_retrieval_completed": _recalled_for_prompt,
    "memory_query_completed": _recalled_by_code,
    "flow_input_received": _question_answered,
    "conversation_message_added": _message_added,
}
