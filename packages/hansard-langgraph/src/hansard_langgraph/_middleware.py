"""Tells the model of a guard's refusal, so that the run goes on."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from hansard import Refused
from hansard.kit import Kit
from hansard_langgraph._run_tree import RunTree

Result = ToolMessage | Command[Any]


class GuardMiddleware(AgentMiddleware[Any, Any, Any]):
    """The middleware only catches `Refused`. Guards run as the tool starts, so they see other middleware's edits."""

    def __init__(self, kit: Kit, tree: RunTree) -> None:
        self._kit, self._tree = kit, tree

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]) -> Result:
        try:
            self._require_the_handler(request)
            return handler(request)
        except Refused as refusal:
            return _as_result(request, refusal)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        try:
            self._require_the_handler(request)
            if node := self._tree.current():
                node.loop = asyncio.get_running_loop(), threading.get_ident()
            return await handler(request)
        except Refused as refusal:
            return _as_result(request, refusal)

    def _require_the_handler(self, request: ToolCallRequest) -> None:
        """Refuse a guarded tool in a run that was not given the handler, since no guard would be asked."""
        name = request.tool_call["name"]
        if self._kit.is_guarded(name) and self._tree.current() is None:
            raise Refused(name, "middleware", "Hansard's handler is not among this run's callbacks")


def _as_result(request: ToolCallRequest, refusal: Refused) -> ToolMessage:
    asked = request.tool_call
    return ToolMessage(str(refusal), tool_call_id=asked["id"], name=asked["name"], status="error")
