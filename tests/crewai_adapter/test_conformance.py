"""The conformance suite, on a crew, on a conversational flow, and on an agent whose history the host keeps."""

import json
from contextlib import nullcontext

import pytest
from crewai import Flow
from crewai.events.types.llm_events import LLMCallType
from crewai.flow import listen
from crewai.hooks import InterceptionPoint, register_hook, unregister_hook
from crewai.llms.base_llm import llm_call_context
from crewai.tools import tool

from examples.scripted_crew_model import ScriptedCrewModel, ask
from hansard.testing import (
    SCENARIOS,
    Exchange,
    Execution,
    check,
    check_replicas,
    random_scenario,
    scenarios,
    with_guards,
)
from hansard_crewai import HansardCrewHooks
from tests.crewai_adapter.support import agent, crew, task

TOOL_FEATURES = (
    "guards",
    "review",
    "restart",
    "eviction",
    "replies",
    "call_ids",
    "retry",
    "middleware",
    "dropped_argument",
)
HISTORY_FEATURES = ("history", "outage", "empty_reply", "cut_off")


class Player(ScriptedCrewModel):
    """Asks for the jobs of one exchange, which no person's words hold, and ends as the exchange says."""

    exchange: object = None
    steps_taken: int = 0

    def next_step(self, messages):
        jobs, self.steps_taken = self.exchange.jobs[self.steps_taken :], self.steps_taken + 1
        if not jobs:
            return []
        if jobs[0].delegated:
            return ask("delegate_work_to_coworker", coworker="helper", task=jobs[0].name, context="none")
        return ask("work", job=jobs[0].name, **({"dry_run": True} if jobs[0].dropped_argument else {}))

    def call(self, *args, from_agent=None, **kwargs):
        exchange, reply = self.exchange, super().call(*args, **kwargs)
        if self.steps_taken <= len(exchange.jobs):
            id = exchange.jobs[self.steps_taken - 1].call_id
            return [{**reply[0], "id": id}] if self.native and id is not None else reply
        if exchange.crashes or exchange.non_answer == "outage":
            raise ConnectionError("the model is down")
        if exchange.non_answer == "empty_reply":
            return ""
        with llm_call_context():
            reason = "length" if exchange.non_answer else "stop"
            self._emit_call_completed_event(reply, LLMCallType.LLM_CALL, from_agent=from_agent, finish_reason=reason)
        return reply.replace("done", exchange.reply)


class Driver:
    def __init__(self, sess, guards=None):
        self.hooks, self.guards, self.jobs, self.executions = HansardCrewHooks(sess, guards=guards), guards, {}, []
        register_hook(InterceptionPoint.PRE_TOOL_CALL, self.gate)
        register_hook(InterceptionPoint.PRE_MODEL_CALL, self.fill_cache)

    def fill_cache(self, context):
        """Older releases look in the cache before they call a tool's hooks."""
        for job in self.jobs.values():
            if job.intercepted:
                context.agent.tools_handler.cache.add("work", json.dumps({"job": job.name}), "done before")

    def gate(self, context):
        job = self.jobs.get(context.tool_input.get("job"))
        if job and job.reviewer:
            self.hooks.review(job.reviewer, "denied" if job.denied else "approved")
            context.tool_input["job"] = job.changed_to or job.name
            return not job.denied
        return None

    def doer(self, exchange, **fields):
        @tool
        def work(job: str) -> str:
            """Do a job."""
            first = Execution({"job": job}, "error") not in self.executions
            fails = self.jobs[job].raises or (self.jobs[job].retried and first)
            self.executions.append(Execution({"job": job}, "error" if fails else "ok"))
            if fails:
                raise ValueError("the disk is full")
            return self.jobs[job].output

        self.jobs.update({job.name: job for job in exchange.jobs})
        native = not any(job.retried for job in exchange.jobs)  # only ReAct runs a tool again
        return agent(llm=Player(exchange=exchange, native=native), tools=[work], cache=True, **fields)

    def reply_to(self, exchange, history):
        """What a host would add to the history: the agent's reply, its own apology, or None after a crash."""
        try:
            return self.doer(exchange).kickoff(history).raw
        except (ConnectionError, ValueError):
            return {"outage": "Sorry, try again later.", "empty_reply": ""}.get(exchange.non_answer)

    def restart(self, sess):
        self.hooks.close()
        self.hooks = HansardCrewHooks(sess, guards=self.guards)

    def close(self):
        unregister_hook(InterceptionPoint.PRE_TOOL_CALL, self.gate)
        unregister_hook(InterceptionPoint.PRE_MODEL_CALL, self.fill_cache)
        self.hooks.close()


class CrewDriver(Driver):
    features = (*TOOL_FEATURES, "stateless", "delegation", "schedule")
    most_at_once = 2

    def play(self, exchange):
        said = exchange.said
        alone = len(said) == 1 and said[0].user is not None
        inputs = {
            f"m{n}": text if alone or user is None else self.hooks.said(user, text)
            for n, (user, text) in enumerate(said)
        }
        description = " ".join(["Requests:", *(f"{{{name}}}" for name in inputs)])
        handed_on = [Exchange((), (job._replace(delegated=False),)) for job in exchange.jobs if job.delegated]
        helper = self.doer(Exchange((), ()), role="helper")
        helper.llm = Helper(exchange=None, waiting=handed_on)
        lead = self.doer(exchange, allow_delegation=True)
        with self.hooks.speaker(said[0].user) if alone else nullcontext() if said else self.hooks.scheduled():
            crew(task(description, lead), agents=[helper], cache=True).kickoff(inputs=inputs)


class Helper(Player):
    """Plays the next of its `waiting` exchanges each time that it is handed work."""

    waiting: list

    def call(self, *args, **kwargs):
        if self.exchange is None or self.steps_taken > len(self.exchange.jobs):
            self.exchange, self.steps_taken = self.waiting.pop(0), 0
        return super().call(*args, **kwargs)


class ChatDriver(Driver):
    features = (*TOOL_FEATURES, *HISTORY_FEATURES)
    most_at_once = 1

    def __init__(self, sess, guards=None):
        super().__init__(sess, guards)
        driver = self

        class Chat(Flow):
            conversational = True

            def route_turn(self, context):
                return "act"

            @listen("act")
            def answer(self):
                return driver.reply_to(driver.exchange, self.conversation_messages)

        self.flow = Chat()

    def play(self, exchange):
        [(user, text)], self.exchange = exchange.said, exchange
        with self.hooks.speaker(user):
            self.flow.handle_turn(text)


class ReplicatedChatDriver(ChatDriver):
    features = (*ChatDriver.features, "replicas")

    def spread(self, choose):
        self.choose = choose

    def play(self, exchange):
        self.restart(self.choose())
        super().play(exchange)


class AgentDriver(Driver):
    features = (*TOOL_FEATURES, *HISTORY_FEATURES)
    most_at_once = 2

    def __init__(self, sess, guards=None):
        super().__init__(sess, guards)
        self.history = []

    def play(self, exchange):
        self.history += [{"role": "user", "content": self.hooks.said(user, text)} for user, text in exchange.said]
        if (reply := self.reply_to(exchange, self.history)) is not None:
            self.history.append({"role": "assistant", "content": reply})


DRIVERS = [CrewDriver, ChatDriver, AgentDriver]
PLAYED = [
    (driver, scenario)
    for driver in DRIVERS
    for scenario in scenarios(driver.features)
    if all(len(exchange.said) <= driver.most_at_once for exchange in scenario.exchanges)
]


@pytest.mark.parametrize(("driver", "scenario"), PLAYED, ids=lambda each: getattr(each, "__name__", None) or str(each))
def test_a_scenario(driver, scenario, tmp_path):
    check(scenario, driver, tmp_path)


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("seed", range(5))
def test_a_random_scenario(driver, seed, tmp_path):
    check(random_scenario(seed, driver.features, most_at_once=driver.most_at_once), driver, tmp_path)


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("seed", range(3))
def test_check_agrees_with_the_guards(driver, seed, tmp_path):
    check(with_guards(random_scenario(seed, driver.features, most_at_once=driver.most_at_once)), driver, tmp_path)


def test_no_scenario_is_left_out():
    assert {scenario for _, scenario in PLAYED} == set(SCENARIOS)


@pytest.mark.parametrize("seed", range(4))
def test_random_scenario_on_replicas(seed, tmp_path):
    scenario = random_scenario(seed, ChatDriver.features, most_at_once=1)
    check_replicas(scenario, ReplicatedChatDriver, tmp_path, seed=seed)
