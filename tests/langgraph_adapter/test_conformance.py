"""The conformance suite, on each way that a host can build an agent and keep its history."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from examples.scripted_model import ScriptedModel, ask
from hansard.testing import Execution, check, check_replicas, random_scenario, scenarios, with_guards
from hansard_langgraph import HansardCallbackHandler
from tests.langgraph_adapter.rig import reviewing

NON_ANSWERS = {
    "outage": TimeoutError("overloaded"),
    "empty_reply": "",
    "cut_off": AIMessage("I will now", response_metadata={"finish_reason": "length"}),
}
COMMON = ("history", "delegation", "schedule", "restart", "eviction", "replies", *NON_ANSWERS)
CALLS = ("call_ids", "retry", "middleware", "dropped_argument", "guards")


def request(job):
    reply = ask(
        "reviewed_work" if job.reviewer else "work", job=job.name, **({"dry_run": True} if job.dropped_argument else {})
    )
    if job.call_id is not None:
        reply.tool_calls[0]["id"] = job.call_id
    return reply


class Checkpointed:
    features = (*COMMON, *CALLS, "review")
    mode = "batched"

    def __init__(self, session, guards=None):
        self.guards = guards
        self.restart(session)
        self.model, self.jobs, self.executions = ScriptedModel(), {}, []

        @tool
        def work(job: str):
            """Do a job."""
            first = not any(execution.args == {"job": job} for execution in self.executions)
            flaky = self.jobs[job].retried and first
            self.executions.append(Execution({"job": job}, "error" if flaky or self.jobs[job].raises else "ok"))
            if flaky:
                raise TimeoutError
            if self.jobs[job].raises:
                raise ToolException("it broke")
            return self.jobs[job].output

        @tool
        def delegate(task: str):
            """Hand a job to a subagent."""
            model = ScriptedModel(replies=[request(self.jobs[task]), "done"])
            subagent = create_agent(model, [work], middleware=[tell_the_model, intercept])
            return subagent.invoke({"messages": [("user", f"please do {task}")]})["messages"][-1].text

        @wrap_tool_call
        def intercept(request, handler):
            job = self.jobs.get(request.tool_call["args"].get("job"))
            if job and job.intercepted:
                return ToolMessage("worked", tool_call_id=request.tool_call["id"])
            if job and job.changed_to:
                request = request.override(tool_call=request.tool_call | {"args": {"job": job.changed_to}})
            try:
                return handler(request)
            except TimeoutError:
                return handler(request)

        @wrap_tool_call
        def tell_the_model(request, handler):  # for whichever handler is the latest
            return self.handler.middleware().wrap_tool_call(request, handler)

        @wrap_model_call
        def apologise(request, handler):
            try:
                return handler(request)
            except TimeoutError:
                return AIMessage("The model is unavailable.")

        self.middleware = [tell_the_model, intercept, apologise]
        work.handle_tool_error = True
        self.tools = [work, work.model_copy(update={"name": "reviewed_work"}), delegate]
        review = reviewing({"reviewed_work": {"allowed_decisions": ["approve", "reject"]}}, self.mode)
        self.agent = create_agent(
            self.model, self.tools, middleware=[review, *self.middleware], checkpointer=InMemorySaver()
        )

    def restart(self, session):
        self.session, self.handler = session, HansardCallbackHandler(session, guards=self.guards)

    def play(self, exchange):
        self.jobs = {job.name: job for job in exchange.jobs}
        asks = [ask("delegate", task=job.name) if job.delegated else request(job) for job in exchange.jobs]
        ending = NON_ANSWERS.get(exchange.non_answer, exchange.reply)
        self.model.replies = [*asks, ConnectionError() if exchange.crashes else ending]
        said = [{"role": "user", "content": text, "hansard_user_id": user} for user, text in exchange.said]
        try:
            self.send(said or [("user", "run the nightly checks")], {"hansard_scheduled": not said})
            self.review(exchange.jobs)
        except ConnectionError:
            return

    def review(self, jobs):
        for job in jobs:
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
        self.restart(self.session)
        return super().invoke(input, metadata)


class Replicated(Checkpointed):
    """Each invocation goes to the handler of whichever replica is chosen."""

    features = (*Checkpointed.features, "replicas")

    def spread(self, choose):
        self.choose, self.handlers = choose, {}

    def invoke(self, input, metadata):
        session = self.choose()
        self.handler = self.handlers[session] = self.handlers.get(session) or HansardCallbackHandler(session)
        return super().invoke(input, metadata)


class ReplicatedPerCall(Replicated):
    mode = "per_call"


class Resending(Checkpointed):
    """The host keeps the history, as dictionaries without ids, and sends all of it each time."""

    features = (*COMMON, *CALLS)

    def __init__(self, session, guards=None):
        super().__init__(session, guards)
        self.agent, self.history = create_agent(self.model, self.tools, middleware=self.middleware), []

    def send(self, said, metadata):
        self.history += said
        config = {"callbacks": [self.handler], "metadata": metadata}
        reply = self.agent.invoke({"messages": list(self.history)}, config)["messages"][-1]
        self.history.append({"role": "assistant", "content": reply.text})


class Stateless(Resending):
    """The model sees each run's messages and nothing earlier."""

    features = ("stateless", "delegation", "schedule", "restart", "eviction", "replies", *CALLS)

    def send(self, said, metadata):
        self.history = []
        super().send(said, metadata)


DRIVERS = [Checkpointed, Forgetful, Resending, Stateless]


@pytest.mark.parametrize(
    ("driver", "scenario"),
    [pytest.param(each, one, id=f"{each.__name__}-{one}") for each in DRIVERS for one in scenarios(each.features)],
)
def test_scenario(driver, scenario, tmp_path):
    check(scenario, driver, tmp_path)


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("seed", range(6))
def test_random_scenario(driver, seed, tmp_path):
    check(random_scenario(seed, driver.features), driver, tmp_path)


@pytest.mark.parametrize(
    "scenario", [one for one in scenarios(Replicated.features) if not getattr(one, "guards", ())], ids=str
)
def test_scenario_on_replicas(scenario, tmp_path):
    check_replicas(scenario, Replicated, tmp_path, seed=1)


@pytest.mark.parametrize("driver", [Replicated, ReplicatedPerCall])
@pytest.mark.parametrize("seed", range(8))
def test_random_scenario_on_replicas(driver, seed, tmp_path):
    check_replicas(random_scenario(seed, driver.features), driver, tmp_path, seed=seed)


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("seed", range(4))
def test_check_agrees_with_the_guards(driver, seed, tmp_path):
    check(with_guards(random_scenario(seed, driver.features)), driver, tmp_path)
