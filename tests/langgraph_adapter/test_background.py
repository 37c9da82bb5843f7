"""Agents that start in a tool's context, and may be doing someone else's job."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain.tools import ToolRuntime

from examples.scripted_model import ask
from hansard import UNKNOWN
from tests.langgraph_adapter.rig import agent, job, said, script, work
from tests.support import workers as scenarios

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


@pytest.mark.parametrize(
    "scenario",
    [
        scenarios.a_task_for_each_job_that_another_runs_tool_queued,
        scenarios.jobs_that_finished_calls_left_in_a_shared_queue,
        scenarios.templates_that_share_words_with_other_peoples_calls,
    ],
)
def test_a_job_that_its_tool_waits_for(host, scenario):
    async def asks(user, text, tool):
        async def hand_over(job: str):
            """Have another agent work."""
            await tool(job)

        lead = agent(ask("hand_over", job=text), "Done.", tools=[hand_over])
        await lead.ainvoke({"messages": [said(user, "see to it")]}, host.config(thread=user))

    def deploy(target: str):
        """Deploy."""

    async def works(text):
        await create_agent(script(ask("deploy", target=text), "Helped."), [deploy]).ainvoke({"messages": [text]})

    expected = asyncio.run(scenario(asks, works))
    assert (scenarios.people_by_job(host.sess.dir), host.handler.failures) == (expected, 0)


@pytest.mark.parametrize(
    ("brief", "people"),
    [
        (lambda history: ["Job: please empty the bins"], {"priya", UNKNOWN}),
        (lambda history: [said("sam", "please empty the bins")], {"priya", "sam"}),
        (lambda history: history[:1], {"priya", UNKNOWN}),
        (lambda history: history[:-1], {"priya"}),
    ],
    ids=["untagged", "tagged", "the message itself", "the whole conversation"],
)
def test_a_job_that_holds_someone_elses_message(host, brief, people):
    def delegate(runtime: ToolRuntime):
        """Have another agent work."""
        create_agent(script(*job("a")), [work]).invoke({"messages": brief(runtime.state["messages"])})

    lead = agent("Queued.", ask("delegate"), "Done.", tools=[delegate])
    host.send(lead, said("sam", "please empty the bins"))
    host.send(lead, said("priya", "now delegate whatever there is to do"))
    assert host.log.people("a") == people


def test_a_handler_that_only_a_subagent_has(host):
    def delegate(runtime: ToolRuntime):
        """Pass the last message on."""
        helper = create_agent(script(*job("a")), [work]).with_config(callbacks=[host.handler])
        helper.invoke({"messages": runtime.state["messages"][-2:-1]})

    lead = agent("Shall I go ahead?", ask("delegate"), "Done.", tools=[delegate])
    for message in (said("ana", "free some space"), said("bo", "yes")):
        lead.invoke({"messages": [message]}, {"configurable": {"thread_id": "ops"}})
    assert host.log.people("a") == {"bo", UNKNOWN}
