"""A crew keeps no history, so the scenario that needs one is played on a conversational flow."""

from contextlib import nullcontext, suppress

import pytest
from crewai import Flow
from crewai.flow import listen
from crewai.hooks import InterceptionPoint, register_hook, unregister_hook

from examples.scripted_crew_model import ask
from hansard.testing import check, scenarios
from hansard_crewai import HansardCrewHooks
from tests.crewai_adapter.support import DURING, Model, agent, crew, task


def fail():
    raise ValueError("the disk is full")


class Driver:
    def __init__(self, sess):
        self.hooks, self.jobs = HansardCrewHooks(sess), {}
        register_hook(InterceptionPoint.PRE_TOOL_CALL, self.gate)

    def gate(self, context):
        job = self.jobs.get(context.tool_input.get("job"))
        if job and job.reviewer:
            self.hooks.review(job.reviewer, "denied" if job.denied else "approved")
            return not job.denied
        return None

    def orders(self, exchange):
        """A model that has the exchange's jobs in its script, so that no person's words hold them."""
        self.jobs = {job.name: job for job in exchange.jobs}
        DURING.update({job.name: fail for job in exchange.jobs if job.raises})
        delegate = {"coworker": "helper", "context": "none"}
        steps = [
            ask("delegate_work_to_coworker", task=f"do:{job.name}", **delegate)
            if job.delegated
            else ask("work", job=job.name)
            for job in exchange.jobs
        ]
        return agent(llm=Model(script={"": steps}), allow_delegation=True)

    def close(self):
        unregister_hook(InterceptionPoint.PRE_TOOL_CALL, self.gate)
        self.hooks.close()


class CrewDriver(Driver):
    features = ("delegation", "review", "schedule")

    def play(self, exchange):
        said = exchange.said
        alone = len(said) == 1 and said[0].user is not None
        inputs = {
            f"m{n}": text if alone or user is None else self.hooks.said(user, text)
            for n, (user, text) in enumerate(said)
        }
        description = " ".join(["Requests:", *(f"{{{name}}}" for name in inputs)])
        block = self.hooks.speaker(said[0].user) if alone else nullcontext() if said else self.hooks.scheduled()
        with block:
            crew(task(description, self.orders(exchange)), agents=[agent(role="helper")]).kickoff(inputs=inputs)


class ChatDriver(Driver):
    features = ("history", "review")

    def __init__(self, sess):
        super().__init__(sess)
        driver = self

        class Chat(Flow):
            conversational = True

            def route_turn(self, context):
                return "act"

            @listen("act")
            def answer(self):
                return driver.reply(self.conversation_messages)

        self.flow = Chat()

    def play(self, exchange):
        [(user, text)] = exchange.said
        crash = [{"role": "user", "content": "crash!"}] * exchange.crashes
        self.reply = lambda history: self.orders(exchange).kickoff([*history, *crash]).raw
        with self.hooks.speaker(user), suppress(RuntimeError):
            self.flow.handle_turn(text)


ON_A_CREW = scenarios(CrewDriver.features)
IN_A_CHAT = [each for each in scenarios(ChatDriver.features) if all(len(run.said) == 1 for run in each.exchanges)]


@pytest.mark.parametrize("scenario", ON_A_CREW, ids=str)
def test_a_crew(scenario, tmp_path):
    check(scenario, CrewDriver, tmp_path)


@pytest.mark.parametrize("scenario", IN_A_CHAT, ids=str)
def test_a_conversational_flow(scenario, tmp_path):
    check(scenario, ChatDriver, tmp_path)


def test_no_scenario_is_left_out():
    assert {*ON_A_CREW, *IN_A_CHAT} == set(scenarios(CrewDriver.features + ChatDriver.features))
