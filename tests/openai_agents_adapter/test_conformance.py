"""The conformance suite, on the real SDK."""

import asyncio
import json
from contextlib import suppress

import pytest
from agents import (
    Agent,
    RunState,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    function_tool,
    tool_input_guardrail,
)

from examples.scripted_openai_model import ScriptedModel, ask, say
from hansard.testing import Execution, check, check_replicas, random_scenario, scenarios, with_guards
from hansard_openai_agents import HansardRunner, said
from tests.openai_agents_adapter.support import finish

SHARED = ("delegation", "review", "schedule", "restart", "eviction", "replies", "middleware", "dropped_argument")


class Driver:
    """The driver keeps the history in the SDK's session, and makes its agents anew for each run, as a restart does."""

    features = (*SHARED, "history", "outage", "empty_reply", "cut_off", "guards", "replicas")
    streamed = False

    def __init__(self, session, guards=None):
        self.guards, self.runners, self.executions = guards, {}, []
        self.storage = SQLiteSession("chat-1") if "history" in self.features else None
        self.restart(session)

    def restart(self, session):
        self.spread(lambda: session)

    def spread(self, choose):
        self.choose = choose

    def close(self):
        for runner in self.runners.values():
            runner.close()
        if self.storage:
            self.storage.close()

    def play(self, exchange):
        with suppress(ConnectionError):
            asyncio.run(self._play(exchange))

    async def _play(self, exchange):
        self.exchange, self.jobs, self.job = exchange, list(exchange.jobs), None
        messages = [said(*each) if each.user else {"role": "user", "content": each.text} for each in exchange.said]
        result = await self._run(self._agent(), messages or "Do the nightly work.", scheduled=not messages)
        while result.interruptions:
            agent = self._agent()
            state = await RunState.from_string(agent, result.to_state().to_string())
            [item] = state.get_interruptions()
            (state.reject if self.job.denied else state.approve)(item)
            result = await self._run(agent, state, user=self.job.reviewer)

    async def _run(self, agent, input, **options):
        session = self.choose()
        if session not in self.runners:
            self.runners[session] = HansardRunner(session, guards=self.guards)
        if self.exchange.non_answer == "outage":
            handlers = {"max_turns": lambda data: "Sorry, something went wrong."}
            options |= {"max_turns": len(self.exchange.jobs) + 1, "error_handlers": handlers}
        return await finish(
            self.runners[session], agent, input, session=self.storage, streamed=self.streamed, **options
        )

    def _agent(self):
        @tool_input_guardrail
        def middleware(data):
            if self.job.changed_to:
                data.context.tool_call.arguments = json.dumps({"job": self.job.changed_to})
            if self.job.intercepted:
                return ToolGuardrailFunctionOutput.reject_content("done")
            return ToolGuardrailFunctionOutput.allow()

        def work(job: str) -> str:
            """Do a job."""
            self.executions.append(Execution({"job": job}, "error" if self.job.raises else "ok"))
            if self.job.raises:
                raise ValueError("it broke")
            return self.job.output

        @function_tool
        def wait() -> str:
            """Use up a turn."""
            return "nothing yet"

        tools = [
            function_tool(work, name_override=name, needs_approval=name != "work", tool_input_guardrails=[middleware])
            for name in ("work", "reviewed_work")
        ]
        helper = Agent("helper", model=ScriptedModel(self._help), tools=tools)
        return Agent(
            "lead", model=ScriptedModel(self._lead), tools=[*tools, wait, helper.as_tool("delegate", "Helps.")]
        )

    def _lead(self, prompt):
        if self.jobs:
            self.job = self.jobs.pop(0)
            return ask("delegate", input=self.job.name) if self.job.delegated else self._request()
        if self.exchange.crashes:
            raise ConnectionError
        endings = {"outage": ask("wait"), "empty_reply": say(""), "cut_off": say("I have", "incomplete")}
        return endings.get(self.exchange.non_answer, self.exchange.reply)

    def _help(self, prompt):
        return "helped" if prompt[-1].get("type") == "function_call_output" else self._request()

    def _request(self):
        dropped = {"dry_run": True} if self.job.dropped_argument else {}
        return ask("reviewed_work" if self.job.reviewer else "work", job=self.job.name, **dropped)


class Streamed(Driver):
    streamed = True


class Stateless(Driver):
    features = (*SHARED, "stateless")


@pytest.mark.parametrize(
    ("driver", "scenario"),
    [(driver, each) for driver in (Driver, Streamed, Stateless) for each in scenarios(driver.features)],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_scenario(driver, scenario, tmp_path):
    check(scenario, driver, tmp_path)


@pytest.mark.parametrize("driver", [Driver, Streamed, Stateless])
@pytest.mark.parametrize("seed", range(10))
def test_random_scenario(driver, seed, tmp_path):
    check(random_scenario(seed, driver.features), driver, tmp_path)


@pytest.mark.parametrize("seed", range(10))
def test_random_scenario_with_guards(seed, tmp_path):
    check(with_guards(random_scenario(seed, Driver.features)), Driver, tmp_path)


@pytest.mark.parametrize("seed", range(15))
def test_random_scenario_on_replicas(seed, tmp_path):
    check_replicas(random_scenario(seed, Driver.features), Driver, tmp_path, seed=seed)
