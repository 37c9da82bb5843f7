"""Runs the agent in one Slack thread, and records it. This is all the Hansard code that recording needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, Interrupt

import hansard
from hansard_langgraph import HansardCallbackHandler

from .agent import GUARDS, Agent
from .inbox import Item


class Conversation:
    """It keeps nothing in memory, so a run after a restart is like any other."""

    def __init__(self, agent: Agent, sessions: Path, thread_id: str) -> None:
        self.log = sessions / thread_id
        self._agent = agent
        self._config: RunnableConfig = {"configurable": {"thread_id": thread_id}}

    def request(self) -> Interrupt | None:
        """The approval that the agent is waiting for. Each has an id of its own."""
        return next(iter(self._agent.get_state(self._config).interrupts), None)

    def hear(self, item: Item) -> None:
        """Record a message as it arrives, which may be long before the agent reads it."""
        with self._session() as sess:
            sess.message(user_id=item.user, text=item.text, thread=self.log.name, external_id=item.ts)

    def tell(self, said: Sequence[Item]) -> str:
        """Give the agent people's messages, and return its reply."""
        messages = [
            HumanMessage(text, id=ts, name=user, additional_kwargs={"hansard_user_id": user, "hansard_recorded": True})
            for ts, user, _, text in said
        ]
        history = self._agent.get_state(self._config).values.get("messages", [])
        return self._run({"messages": [*_missing_results(history), *messages]}, {})

    def decide(self, request: Interrupt, click: Item) -> str:
        """Approve or reject every call in `request`, and return the agent's reply."""
        decisions = [{"type": click.kind} for _ in request.value["action_requests"]]
        return self._run(Command(resume={request.id: {"decisions": decisions}}), {"hansard_user_id": click.user})

    def _session(self) -> hansard.Session:
        return hansard.session(self.log.parent, session_id=self.log.name, agent="ops-bot", app="slack")

    def _run(self, input: Any, metadata: dict[str, str]) -> str:
        with self._session() as sess:
            handler = HansardCallbackHandler(sess, strict=True, guards=GUARDS)
            config: RunnableConfig = {**self._config, "callbacks": [handler], "metadata": metadata}
            # With "sync", a request is closed on disk before its tool starts, so no crash lets it be approved twice.
            last = self._agent.invoke(input, config, durability="sync")["messages"][-1]
        return last.text if isinstance(last, AIMessage) else ""


def _missing_results(history: Sequence[BaseMessage]) -> list[ToolMessage]:
    """A run that broke off may leave tool calls with no result, and model providers refuse such a history."""
    calls = [call["id"] for message in history if isinstance(message, AIMessage) for call in message.tool_calls]
    answered = {message.tool_call_id for message in history if isinstance(message, ToolMessage)}
    text = "The run broke off, so this call may or may not have taken effect."
    return [ToolMessage(text, tool_call_id=id, status="error") for id in calls if id not in answered]
