"""Agents that start in a tool's context, and may be doing someone else's job."""

import asyncio
from functools import partial

import pytest
from agents import AgentHooks, Runner, function_tool
from agents.run import AgentRunner

from examples.scripted_openai_model import ask
from hansard.guards import only
from hansard_openai_agents import HansardRunner
from tests.openai_agents_adapter.support import actions, agent_of, finish, tool_of
from tests.support import workers


async def asks(runner, user, job, tool):
    async def hand_over(job: str) -> None:
        await tool(job)

    lead = agent_of(ask("hand_over", job=job), "Done.", tools=[function_tool(hand_over)])
    await runner.run(lead, "see to it", user=user, thread=user)


def helper(job):
    return agent_of(ask("deploy", target=job), "Helped.", name="helper", tools=[tool_of("deploy")])


WAYS = {
    "the SDK's runner": lambda runner, job: Runner.run(helper(job), job),
    "streamed": lambda runner, job: finish(Runner, helper(job), [{"role": "user", "content": job}], streamed=True),
    "ours": lambda runner, job: runner.run(helper(job), job),
    "a thread of its own": lambda runner, job: runner.run(helper(job), job, thread=job),
    "scheduled": lambda runner, job: runner.run(helper(job), job, scheduled=True),
}


@pytest.mark.parametrize("work", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("scenario", workers.SCENARIOS)
def test_a_job_is_the_launchers_alone_only_on_evidence(sess, runner, scenario, work):
    expected = asyncio.run(scenario(partial(asks, runner), partial(work, runner)))
    assert workers.people_by_job(sess.dir) == expected


def test_a_guard_refuses_a_job_that_may_be_someone_elses(sess):
    runner = HansardRunner(sess, guards=[only("deploy", {"priya"})])
    asyncio.run(workers.the_tools_own_job_and_then_another(partial(asks, runner), partial(WAYS["ours"], runner)))
    assert [status for _, _, status in actions(sess)] == ["ok", "ok", "denied"]


def test_a_job_with_a_named_author_adds_no_unknown(sess, runner):
    asyncio.run(workers.left_behind(partial(asks, runner), lambda job: runner.run(helper(job), job, user="sam"), "x"))
    assert workers.people_by_job(sess.dir) == {"x": {"priya", "sam"}}


@pytest.mark.parametrize("lost", ["set_default_agent_runner", "get_default_agent_runner"])
def test_a_job_whose_start_was_not_seen(sess, runner, monkeypatch, lost):
    monkeypatch.setattr("agents.run.DEFAULT_AGENT_RUNNER", AgentRunner())
    monkeypatch.delattr(f"agents.run.{lost}")
    with pytest.warns(RuntimeWarning, match="default agent runner"):
        asyncio.run(workers.left_behind(partial(asks, runner), partial(WAYS["ours"], runner), ["sam's"]))
    assert workers.people_by_job(sess.dir) == {"sam's": workers.DOUBTED}


def test_a_worker_that_a_hook_started(sess, runner):
    runner.watch(watched := helper("sam's"))
    tasks = []

    class StartsWorker(AgentHooks):
        async def on_start(self, context, agent):
            tasks.append(asyncio.create_task(Runner.run(watched, "sam's")))

    async def main():
        await runner.run(agent_of("Hello.", hooks=StartsWorker()), "hello", user="priya")
        await tasks[0]

    asyncio.run(main())
    assert workers.people_by_job(sess.dir) == {"sam's": workers.DOUBTED}
