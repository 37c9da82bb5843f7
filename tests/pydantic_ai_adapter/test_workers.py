"""Agents that start in a tool's context, and may be doing someone else's job."""

import asyncio
from functools import partial

import pytest
from pydantic_ai import Agent

from hansard_pydantic_ai import HansardCapability, said
from tests.pydantic_ai_adapter.rig import Script, ask
from tests.support import workers


async def asks(audit, user, job, tool):
    async def hand_over(job: str) -> None:
        await tool(job)

    lead = Agent(Script(ask("hand_over", job=job)), tools=[hand_over], capabilities=[audit])
    await lead.run([said(user, "see to it")], conversation_id=user)


async def works(audit, job, prompt=str):
    def deploy(target: str) -> str:
        return "deployed"

    helper = Agent(Script(ask("deploy", target=job)), tools=[deploy], capabilities=[audit] if audit else [])
    await helper.run(prompt(job))


@pytest.mark.parametrize("own_capability", [False, True])
@pytest.mark.parametrize("scenario", workers.SCENARIOS)
def test_a_job_is_the_launchers_alone_only_on_evidence(sess, scenario, own_capability):
    audit = HansardCapability(sess)
    helpers = HansardCapability(sess) if own_capability else audit
    expected = asyncio.run(scenario(partial(asks, audit), partial(works, helpers)))
    assert (workers.people_by_job(sess.dir), audit.failures, helpers.failures) == (expected, 0, 0)


def test_a_job_with_a_named_author_adds_no_unknown(sess):
    audit = HansardCapability(sess)
    work = partial(works, audit, prompt=lambda job: [said("sam", job)])
    asyncio.run(workers.left_behind(partial(asks, audit), work, ["x"]))
    assert workers.people_by_job(sess.dir) == {"x": {"priya", "sam"}}


@pytest.mark.parametrize(("job", "people"), [("eu", workers.PRIYA), ("sam's", workers.DOUBTED)])
def test_an_agent_that_lacks_the_capability(sess, job, people):
    asyncio.run(asks(HansardCapability(sess), "priya", "eu", lambda _: asyncio.create_task(works(None, job))))
    assert workers.people_by_job(sess.dir) == {job: people}
