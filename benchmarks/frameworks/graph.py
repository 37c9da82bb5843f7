"""A LangGraph run with one tool call: graph.py invoke|ainvoke"""

import asyncio
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langfuse import Langfuse
from langfuse.langchain import CallbackHandler
from openinference.instrumentation.langchain import LangChainInstrumentor

import hansard
from benchmarks.frameworks.turns import Discard, take_turns, tracer_provider
from examples.scripted_model import ScriptedModel, ask
from hansard_langgraph import HansardCallbackHandler


def restart(service: str) -> str:
    """Restart a service."""
    return f"{service} restarted"


model = ScriptedModel(respond=lambda seen: "Done." if seen[-1].type == "tool" else ask("restart", service="payments"))
agent = create_agent(model, [restart])
provider = tracer_provider()
loop = asyncio.new_event_loop() if sys.argv[1] == "ainvoke" else None


@contextmanager
def calling(*callbacks):
    def run():
        message = HumanMessage("restart payments", additional_kwargs={"hansard_user_id": "priya"})
        request = {"messages": [message]}, {"callbacks": list(callbacks)}
        return loop.run_until_complete(agent.ainvoke(*request)) if loop else agent.invoke(*request)

    yield run


@contextmanager
def openinference():
    LangChainInstrumentor().instrument(tracer_provider=provider)
    with calling() as run:
        yield run
    LangChainInstrumentor().uninstrument()


with hansard.session(agent="bench") as sess, HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as unused:
    address = f"http://127.0.0.1:{unused.server_port}"  # or Langfuse would default to its hosted service
    Langfuse(public_key="none", secret_key="none", base_url=address, span_exporter=Discard())
    ours, theirs = HansardCallbackHandler(sess), CallbackHandler()
    variants = {
        "bare": calling,
        "Hansard": lambda: calling(ours),
        "OpenInference": openinference,
        "Langfuse": lambda: calling(theirs),
    }
    take_turns(variants, rounds=200, runs=3)
