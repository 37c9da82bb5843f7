"""The first job that a handler's only run leaves in the background, which may be its own or a worker's."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt

from examples.scripted_model import ask
from hansard import UNKNOWN
from tests.langgraph_adapter.rig import agent, job, said, script, work

QUEUE = []


def next_ticket() -> str:
    """Take a ticket from the queue."""
    return QUEUE.pop()


@dynamic_prompt
def ticket_prompt(request):
    return QUEUE[0]


HELPERS = {
    "plain": lambda: create_agent(script(*job("a")), [work]),
    "prompt": lambda: create_agent(script(*job("a")), [work], middleware=[ticket_prompt]),
    "tool": lambda: create_agent(script(ask("next_ticket"), *job("a")), [work, next_ticket]),
}


async def constant_brief(helper, table):
    await asyncio.sleep(0)
    await helper.ainvoke({"messages": ["handle the next ticket"]})


async def templated_brief(helper, table):
    brief = f"Clean up {table}."
    await helper.ainvoke({"messages": [brief]})


async def holds_the_job(helper, table, ticket="sam's"):
    await helper.ainvoke({"messages": ["handle the next ticket"]}, {"configurable": {"ticket": ticket}})


async def names_the_queue(helper, table):
    await helper.ainvoke({"messages": ["handle the next ticket"]}, {"configurable": {"ticket": QUEUE.pop()}})


async def calls_what_names_the_queue(helper, table):
    await helper.ainvoke({"messages": ["handle the next ticket"]}, {"configurable": {"ticket": next_ticket()}})


async def holds_the_job_further_out(helper, table, ticket=4711):
    await constant_brief(helper, table)


@pytest.mark.parametrize(
    ("serve", "kind", "is_doubted"),
    [
        (constant_brief, "plain", False),
        (templated_brief, "plain", False),
        (constant_brief, "prompt", True),
        (constant_brief, "tool", True),
        (holds_the_job, "plain", True),
        (names_the_queue, "plain", True),
        (calls_what_names_the_queue, "plain", True),
        (holds_the_job_further_out, "plain", True),
    ],
)
def test_the_job_is_the_launchers_while_it_has_nothing_else_to_go_on(host, serve, kind, is_doubted):
    QUEUE[:] = ["sam's ticket"]
    go, workers = asyncio.Event(), []

    async def spawn(table: str):
        """Start a helper once the run is over."""
        waiting = asyncio.create_task(go.wait())
        waiting.add_done_callback(lambda _: workers.append(asyncio.create_task(serve(HELPERS[kind](), table))))
        workers.append(waiting)

    async def main():
        bot = agent(ask("spawn", table="logs"), "started", tools=[spawn])
        await bot.ainvoke({"messages": [said("priya")]}, host.config())
        go.set()
        for each in workers:
            await each

    asyncio.run(main())
    assert (host.log.people("a"), host.handler.failures) == ({"priya", UNKNOWN} if is_doubted else {"priya"}, 0)
