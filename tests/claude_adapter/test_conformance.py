import asyncio
from functools import partial

import pytest
from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny

from examples.scripted_api import use
from hansard.testing import SCENARIOS, check
from tests.claude_adapter.stage import DONE, GUARDED, Stage, delegate, refuse, work


async def _raise(stage):
    raise RuntimeError("the job failed")


class Driver:
    features = ("history", "delegation", "review", "schedule")

    def __init__(self, mode, sess):
        self._runner, self._jobs = asyncio.Runner(), {}
        self._stage = Stage(sess, mode=mode, can_use_tool=self._review)
        self._runner.run(self._stage.__aenter__())

    def play(self, exchange):
        self._runner.run(asyncio.wait_for(self._play(exchange), 240))

    def close(self):
        self._runner.run(self._stage.__aexit__())
        self._runner.close()

    async def _play(self, exchange):
        stage = self._stage
        if len(exchange.said) > 1:  # prompts reach the model together if they queue up behind a turn
            stage.lanes["main"].append(partial(self._queue, exchange))
            await stage.client.query(stage.hooks.scheduled("stand by"))
            await stage.read(2)
            return
        self._script(exchange)
        for user, text in exchange.said:
            await stage.say(user, text)
        if not exchange.said:
            await stage.client.query(stage.hooks.scheduled("nightly"))
        await stage.read()

    async def _queue(self, exchange, stage):
        self._script(exchange)
        for user, text in exchange.said:
            await stage.say(user, text)
        return DONE

    def _script(self, exchange):
        stage = self._stage
        for job in exchange.jobs:
            self._jobs[job.name] = job
            step = [use(GUARDED, job=job.name)] if job.reviewer else work(job.name)
            if job.raises:
                stage.during[job.name] = _raise
            if job.delegated:
                stage.lanes[job.name].append(step)
            stage.lanes["main"].append(delegate(job.name) if job.delegated else step)
        if exchange.crashes:
            stage.lanes["main"].append(refuse)

    async def _review(self, name, args, context):
        job = self._jobs[args["job"]]
        result = PermissionResultDeny() if job.denied else PermissionResultAllow()
        return self._stage.hooks.review(job.reviewer, result, args, context)


@pytest.mark.filterwarnings("ignore:can_use_tool")
@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_conformance(scenario, mode, tmp_path):
    check(scenario, partial(Driver, mode), tmp_path / "sessions")
