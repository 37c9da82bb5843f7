"""How late a 1 ms ticker is at worst while a LangGraph tool's 5 MB result is recorded on the same event loop.

It also runs on release 0.1.0.
"""

import asyncio
import json
import time
from pathlib import Path
from statistics import median

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage

import hansard
from examples.scripted_model import ScriptedModel, ask
from hansard_langgraph import HansardCallbackHandler

SIZE = 5_000_000
source = Path(asyncio.base_events.__file__).read_text()
result = (source * (SIZE // len(source) + 1))[:SIZE]


async def read() -> str:
    """Read a large file."""
    return result


model = ScriptedModel(respond=lambda seen: "Done." if seen[-1].type == "tool" else ask("read"))
agent = create_agent(model, [read])


async def worst_delay(*callbacks):
    message = HumanMessage("read it", additional_kwargs={"hansard_user_id": "priya"})
    run, worst = asyncio.create_task(agent.ainvoke({"messages": [message]}, {"callbacks": list(callbacks)})), 0.0
    while not run.done():
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        worst = max(worst, time.perf_counter() - began - 0.001)
    await run
    return worst


with hansard.session(agent="bench") as sess:
    variants = {"bare": (), "Hansard": (HansardCallbackHandler(sess),)}
    rounds = [{name: asyncio.run(worst_delay(*each)) for name, each in variants.items()} for _ in range(7)]
print(json.dumps({name: median(each[name] for each in rounds) for name in variants}))
