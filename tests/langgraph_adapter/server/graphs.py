"""What the server runs. The model calls the tool that the last message names: "drop a" gives `drop(job="a")`."""

import asyncio

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph

import hansard
from examples.scripted_model import ScriptedModel, ask
from hansard.guards import only
from hansard_langgraph import HansardCallbackHandler


@tool
def work(job: str):
    """Do a job."""
    return f"did {job}"


@tool
async def drop(job: str):
    """Drop a database."""
    return f"dropped {job}"


@tool
async def deploy(job: str):
    """Deploy, and say for whom."""
    return (await asyncio.to_thread(hansard.current)).verdict.sole_person


@tool
async def hang(job: str):
    """Never finish."""
    await asyncio.Event().wait()


def respond(seen):
    if seen[-1].type == "tool":
        return seen[-1].text
    name, job = seen[-1].text.split()
    return ask(name, job=job)


async def invokes_on_the_loop(state):
    return {"messages": [("ai", work.invoke({"job": state["messages"][-1].text}))]}


logs = hansard.per_thread("./sessions", agent="bot")
handler = HansardCallbackHandler(logs, guards=[only("deploy", {"priya"})], trust_tags_from=["slack-bot"])
middleware = [HumanInTheLoopMiddleware({"drop": True}), handler.middleware()]
bot = create_agent(ScriptedModel(respond=respond), [work, drop, deploy, hang], middleware=middleware)
bot = bot.with_config(callbacks=[handler])

builder = StateGraph(MessagesState).add_node("node", invokes_on_the_loop).add_edge(START, "node")
router = hansard.instrument(logs, builder.add_conditional_edges("node", lambda state: END).compile())
