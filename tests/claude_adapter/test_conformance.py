import asyncio
from functools import partial

import pytest
from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny

from examples.scripted_api import say, stop, use
from hansard.testing import Execution, check, check_replicas, random_scenario, scenarios, with_guards
from hansard_claude_sdk import HansardHooks
from tests.claude_adapter.stage import DONE, GUARDED, Stage, delegate, refuse, with_id, work

pytestmark = pytest.mark.filterwarnings("ignore:can_use_tool")
NON_ANSWERS = {"outage": [refuse], "empty_reply": [[], []], "cut_off": [[say("and then"), stop("max_tokens")]] * 4}
"""The CLI asks again after an empty or cut-off reply, before it gives up."""


class Driver:
    """The CLI has no tool middleware or retries and drops no argument. It refuses to run a call whose id is blank."""

    features = (
        *("history", "delegation", "review", "schedule", "restart", "eviction", "replies", "call_ids", "guards"),
        *NON_ANSWERS,
    )

    def __init__(self, mode, sess, guards=None):
        self._guards = guards
        self._runner, self._mode, self._jobs, self.executions = asyncio.Runner(), mode, {}, []
        self._session_id, self._all_answered = None, True
        self._connect(sess)

    def restart(self, sess):
        self._disconnect()
        self._connect(sess)

    def play(self, exchange):
        self._session_id = self._runner.run(asyncio.wait_for(self._play(exchange), 240)).session_id
        self._all_answered = not (exchange.crashes or exchange.non_answer)

    def close(self):
        self._disconnect()
        self._runner.close()

    def _connect(self, sess):
        hooks = HansardHooks(sess, guards=self._guards)
        mode = "attach" if self._guards and self._mode == "hooks" else self._mode  # only that can await an approval
        self._stage = Stage(sess, mode=mode, hansard_hooks=hooks, can_use_tool=self._review, resume=self._session_id)
        self._runner.run(self._stage.__aenter__())

    def _disconnect(self):
        self._runner.run(self._stage.__aexit__())
        self._stage.hooks.close()

    async def _play(self, exchange):
        stage, said = self._stage, exchange.said
        if len(said) > 1 and self._all_answered:  # prompts are merged if they queue up behind a turn
            stage.lanes["main"] += [partial(self._send, said, DONE), *self._steps(exchange)]
            await stage.client.query(stage.hooks.scheduled("stand by"))
            return await stage.read(2)
        if len(said) > 1:  # that turn would answer those who are waiting, so the others cut in
            stage.lanes["main"].append(partial(self._send, said[1:], [use("Bash", command="true")]))
        stage.lanes["main"] += self._steps(exchange)
        await (stage.say(*said[0]) if said else stage.client.query(stage.hooks.scheduled("nightly")))
        return await stage.read()

    async def _send(self, said, then, stage):
        for user, text in said:
            await stage.say(user, text)
        return then

    def _steps(self, exchange):
        stage = self._stage
        for job in exchange.jobs:
            self._jobs[job.name] = job
            stage.during[job.name] = partial(self._run, job)
            stage.returns[job.name] = [{"type": "text", "text": job.output}]
            step = [use(GUARDED, job=job.name)] if job.reviewer else work(job.name)
            step = with_id(job.call_id, step) if job.call_id else step
            if job.delegated:
                stage.lanes[job.name].append(step)
            yield delegate(job.name) if job.delegated else step
        yield from [refuse] if exchange.crashes else NON_ANSWERS.get(exchange.non_answer, [[say(exchange.reply)]])

    async def _run(self, job, stage):
        self.executions.append(Execution(stage.received[-1], "error" if job.raises else "ok"))
        if job.raises:
            raise RuntimeError("the job failed")

    async def _review(self, name, args, context):
        job = self._jobs[args["job"]]
        result = PermissionResultDeny() if job.denied else PermissionResultAllow()
        result = self._stage.hooks.review(job.reviewer, result, args, context)
        return PermissionResultAllow(updated_input={"job": job.changed_to}) if job.changed_to else result


class Replicated(Driver):
    features = (*Driver.features, "replicas")

    def spread(self, choose):
        self._choose = choose

    def play(self, exchange):
        self.restart(self._choose())
        super().play(exchange)


@pytest.mark.parametrize("scenario", scenarios(Driver.features), ids=str)
def test_conformance(scenario, mode, tmp_path):
    if scenario.name == "blank_call_ids":
        pytest.skip("the CLI refuses such calls, as test_tools.py shows")
    check(scenario, partial(Driver, mode), tmp_path / "sessions")


@pytest.mark.parametrize("seed", range(4))
def test_random_scenarios(seed, mode, tmp_path):
    check(random_scenario(seed, Driver.features), partial(Driver, mode), tmp_path / "sessions")


@pytest.mark.parametrize("seed", range(2))
def test_random_scenarios_on_replicas(seed, mode, tmp_path):
    scenario = random_scenario(seed, ("history", "review", "delegation"), exchanges=4, most_at_once=1)
    check_replicas(scenario, partial(Replicated, mode), tmp_path / "sessions", seed=seed)


@pytest.mark.parametrize("seed", range(3))
def test_check_agrees_with_the_guards(seed, mode, tmp_path):
    check(with_guards(random_scenario(seed, Driver.features)), partial(Driver, mode), tmp_path / "sessions")
