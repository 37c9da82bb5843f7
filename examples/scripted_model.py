"""A chat model that follows a script, so that a real agent can run with no key and no network.

    ScriptedModel(replies=[ask("deploy", target="prod"), "Deployed."])      # in order
    ScriptedModel(respond=lambda messages: ...)                             # from the prompt; safe to share

A reply is a string, an `AIMessage`, or an exception to raise.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field


def ask(tool: str, call_id: str | None = None, /, **args: Any) -> AIMessage:
    """A reply that asks for one tool."""
    return AIMessage("", tool_calls=[{"name": tool, "args": args, "id": call_id or f"call_{uuid4().hex[:8]}"}])


def together(*replies: AIMessage) -> AIMessage:
    """One reply that asks for all of these tools at once."""
    return AIMessage("", tool_calls=[call for reply in replies for call in reply.tool_calls])


class ScriptedModel(BaseChatModel):
    replies: list[Any] = Field(default_factory=list)
    respond: Callable[[list[BaseMessage]], Any] | None = None

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(self, messages: list[BaseMessage], *args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
        reply = self._reply(messages)
        yield ChatGenerationChunk(message=AIMessageChunk(reply.content))
        for index, call in enumerate(reply.tool_calls):
            piece = tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=index)
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[piece]))

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        reply = self.respond(messages) if self.respond else self.replies.pop(0)
        if isinstance(reply, BaseException):
            raise reply
        return reply.model_copy(deep=True) if isinstance(reply, AIMessage) else AIMessage(reply)
