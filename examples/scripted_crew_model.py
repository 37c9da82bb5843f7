"""A CrewAI model that follows a script, so that a real crew can run with no key and no network.

    ScriptedCrewModel(script={"restart payments": [ask("restart", service="payments")]})

It takes the steps of each phrase that is in its prompt, and then replies "done". It keeps no state, so threads and
copies of a crew can share it.
"""

import json
from typing import Any
from uuid import uuid4

from crewai import BaseLLM
from pydantic import Field

Step = list[tuple[str, dict[str, Any]]]
"""The tools that one reply asks for. Add steps together to ask for several at once."""


def ask(tool: str, /, **arguments: object) -> Step:
    return [(tool, arguments)]


class ScriptedCrewModel(BaseLLM):
    """With `native=False` it has no function calling, and asks for tools in ReAct text."""

    script: dict[str, list[Step]] = Field(default_factory=dict)
    native: bool = True

    def __init__(self, model: str = "scripted", **fields: Any) -> None:
        super().__init__(model=model, **fields)

    def plan(self, prompt: str) -> list[Step]:
        """Every step that the prompt calls for."""
        return [step for phrase, steps in self.script.items() if phrase in prompt for step in steps]

    def next_step(self, messages: list[dict[str, Any]]) -> Step:
        prompt = "\n".join(str(message["content"]) for message in messages if message["role"] == "user")
        replies = [message for message in messages if message["role"] == "assistant"]
        taken = sum(bool(reply.get("tool_calls")) or "Action:" in str(reply["content"]) for reply in replies)
        return next(iter(self.plan(prompt)[taken:]), [])

    def call(self, messages: Any, tools: Any = None, *args: Any, **kwargs: Any) -> Any:
        step = self.next_step([{"role": "user", "content": messages}] if isinstance(messages, str) else messages)
        if self.native and tools:
            return tool_calls(step) or "done"
        if not step:
            return "Thought: I have finished.\nFinal Answer: done"
        [(tool, arguments)] = step
        return f"Thought: I need a tool.\nAction: {tool}\nAction Input: {json.dumps(arguments)}"

    async def acall(self, *args: Any, **kwargs: Any) -> Any:
        return self.call(*args, **kwargs)

    def supports_function_calling(self) -> bool:
        return self.native


def tool_calls(step: Step) -> list[dict[str, Any]]:
    """A step in the form of OpenAI's chat API."""
    functions = [{"name": tool, "arguments": json.dumps(arguments)} for tool, arguments in step]
    return [{"id": f"call_{uuid4().hex[:8]}", "type": "function", "function": function} for function in functions]
