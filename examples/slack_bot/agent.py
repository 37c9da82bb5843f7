"""The agent, its tools and their guards. Replace the tools with your own: nothing here knows of Slack."""

import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallRequest, wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph.state import CompiledStateGraph

import hansard
from hansard.guards import second_person

Agent = CompiledStateGraph[Any, Any, Any, Any]

PROMPT = "You run services for a team, in a Slack thread where several people may speak. Answer briefly, in plain text."
NEEDS_APPROVAL = ("deploy",)
GUARDS = [second_person(NEEDS_APPROVAL)]

VERSIONS = {"payments": "1.4.0", "search": "2.0.3"}


@tool
def list_services() -> dict[str, str]:
    """List the services, with the version that each is running."""
    return dict(VERSIONS)


@tool
def deploy(service: str, version: str) -> str:
    """Deploy a version of a service to production."""
    if service not in VERSIONS:
        return f"there is no service called {service}"
    VERSIONS[service] = version
    return f"{service} is now at {version}"


@wrap_tool_call
def tell_refusals(request: ToolCallRequest, run: Callable[[ToolCallRequest], Any]) -> Any:
    """This does the work of `handler.middleware()`, since each run here has a handler of its own."""
    try:
        return run(request)
    except hansard.Refused as refusal:
        return ToolMessage(str(refusal), tool_call_id=request.tool_call["id"], status="error")


def build_agent(model: BaseChatModel, database: Path, tools: Sequence[BaseTool] = (list_services, deploy)) -> Agent:
    return create_agent(
        model,
        tools,
        system_prompt=PROMPT,
        middleware=[HumanInTheLoopMiddleware(dict.fromkeys(NEEDS_APPROVAL, True)), tell_refusals],
        checkpointer=SqliteSaver(sqlite3.connect(database, check_same_thread=False)),
    )
