"""The conformance suite, on each way that a host can build an agent and keep its history."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from examples.scripted_model import ScriptedModel, ask
from hansard.testing import SCENARIOS, check, scenarios
from hansard_langgraph import HansardCallbackHandler


class Checkpointed:
    features = ("history", "delegation", "review", "schedule")
    mode = "batched"

    def __init__(self, session):
        self.session, self.handler = session, HansardCallbackHandler(session)
        self.model, self.jobs = ScriptedModel(), {}

        @tool
        def work(job: str):
            """Do a job."""
            if self.jobs[job].raises:
                raise ToolException("it broke")
            return "worked"

        @tool
        def delegate(task: str):
            """Hand a job to a subagent."""
            subagent = create_agent(ScriptedModel(replies=[ask("work", job=task), "done"]), [work])
            return subagent.invoke({"messages": [("user", f"please do {task}")]})["messages"][-1].text

        work.handle_tool_error = True
        self.tools = [work, delegate]
        gate = {
            "allowed_decisions": ["approve", "reject"],
            "when": lambda request: self.jobs[request.tool_call["args"]["job"]].reviewer is not None,
        }
        review = HumanInTheLoopMiddleware({"work": gate}, interrupt_mode=self.mode)
        self.agent = create_agent(self.model, self.tools, middleware=[review], checkpointer=InMemorySaver())

    def play(self, exchange):
        self.jobs = {job.name: job for job in exchange.jobs}
        asks = [ask("delegate", task=job.name) if job.delegated else ask("work", job=job.name) for job in exchange.jobs]
        self.model.replies = [*asks, ConnectionError() if exchange.crashes else "done"]
        said = [{"role": "user", "content": text, "hansard_user_id": user} for user, text in exchange.said]
        try:
            self.send(said or [("user", "run the nightly checks")], {"hansard_scheduled": not said})
        except ConnectionError:
            return
        for job in exchange.jobs:
            if job.reviewer:
                decision = {"type": "reject" if job.denied else "approve"}
                resume = Command(resume={"decisions": [decision]} if self.mode == "batched" else decision)
                self.invoke(resume, {"hansard_user_id": job.reviewer})

    def send(self, said, metadata):
        self.invoke({"messages": said}, metadata)

    def invoke(self, input, metadata):
        config = {"callbacks": [self.handler], "metadata": metadata, "configurable": {"thread_id": "ops"}}
        return self.agent.invoke(input, config)

    def close(self):
        self.handler.close()


class Forgetful(Checkpointed):
    """Every invocation gets a new handler, as after a restart."""

    mode = "per_call"

    def invoke(self, input, metadata):
        self.handler = HansardCallbackHandler(self.session)
        return super().invoke(input, metadata)


class Stateless(Checkpointed):
    """The host keeps the history, as dictionaries without ids, and sends all of it each time."""

    features = ("history", "delegation", "schedule")

    def __init__(self, session):
        super().__init__(session)
        self.agent, self.history = create_agent(self.model, self.tools), []

    def send(self, said, metadata):
        self.history += said
        self.agent.invoke({"messages": list(self.history)}, {"callbacks": [self.handler], "metadata": metadata})
        self.history.append({"role": "assistant", "content": "done"})


@pytest.mark.parametrize("driver", [Checkpointed, Forgetful])
@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_with_a_checkpointer(scenario, driver, tmp_path):
    check(scenario, driver, tmp_path)


@pytest.mark.parametrize("scenario", scenarios(Stateless.features), ids=str)
def test_with_resent_history(scenario, tmp_path):
    check(scenario, Stateless, tmp_path)
