"""An operations agent that needs a person's approval to deploy. A script stands in for its model."""

import re

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage

from examples.scripted_model import ScriptedModel, ask


def deploy(service: str, env: str) -> str:
    """Deploy a service to an environment."""
    return f"{service} is live in {env}"


def respond(messages):
    last = messages[-1]
    if isinstance(last, ToolMessage):
        return last.text
    if wanted := re.search(r"deploy (\w+) to (\w+)", last.text):
        return ask("deploy", service=wanted[1], env=wanted[2])
    return "Try: deploy checkout to staging"


def build_agent(checkpointer):
    approval = HumanInTheLoopMiddleware({"deploy": {"allowed_decisions": ["approve", "reject"]}})
    return create_agent(ScriptedModel(respond=respond), [deploy], middleware=[approval], checkpointer=checkpointer)
