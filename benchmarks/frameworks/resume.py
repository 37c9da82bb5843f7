"""A LangGraph run that pauses in an existing session, and is resumed by a new handler: resume.py ROOT SESSION_ID"""

import json
import sys
import time

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import hansard
from examples.scripted_model import ScriptedModel, ask
from hansard_langgraph import HansardCallbackHandler


def restart(service: str) -> str:
    """Restart a service."""
    return f"{service} restarted"


model = ScriptedModel(respond=lambda seen: "Done." if seen[-1].type == "tool" else ask("restart", service="payments"))
review = HumanInTheLoopMiddleware({"restart": True})
agent = create_agent(model, [restart], middleware=[review], checkpointer=InMemorySaver())
REQUEST, APPROVE = {"messages": ["restart payments"]}, Command(resume={"decisions": [{"type": "approve"}]})


def after_a_restart(thread, inputs):
    """The CPU time of each input, all given to one new handler."""
    with hansard.session(sys.argv[1], session_id=sys.argv[2], agent="bench") as sess:
        config = {"callbacks": [HansardCallbackHandler(sess)], "metadata": {"hansard_user_id": "priya"}}
        for number, given in enumerate(inputs):
            began = time.process_time()
            agent.invoke(given, config | {"configurable": {"thread_id": f"{thread}-{number}"}})
            yield time.process_time() - began


if __name__ == "__main__":
    runs = list(after_a_restart("ops", [REQUEST] * 50))
    first, *later = after_a_restart("ops", [APPROVE] * 50)
    print(
        json.dumps(
            {"a LangGraph run": min(runs), "the first resume after a restart": first, "a later resume": min(later)}
        )
    )
