import asyncio
from contextlib import suppress

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    SkipToolExecution,
    capture_run_messages,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart

from hansard.testing import Execution, Job, check, check_replicas, random_scenario, scenarios, with_guards
from hansard_pydantic_ai import HansardCapability, said
from tests.pydantic_ai_adapter.rig import Script, ask, stored


class OutageError(Exception):
    pass


class Work(BaseModel):
    job: str


class Middleware(AbstractCapability):
    """Caches, retries and words failures for the model, as a host's own capability would."""

    def __init__(self, driver):
        self.driver = driver

    async def before_tool_execute(self, ctx, *, call, tool_def, args):
        changed_to = self.driver.jobs[call.args_as_dict()["job"]].changed_to
        return {"request": Work(job=changed_to)} if changed_to else args

    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        job = self.driver.jobs[call.args_as_dict()["job"]]
        if job.intercepted:
            raise SkipToolExecution("worked")
        for _ in range(1 + job.retried):
            with suppress(ValueError):
                return await handler(args)
        return "it broke"

    async def on_model_request_error(self, ctx, *, request_context, error):
        if isinstance(error, OutageError):
            return ModelResponse([TextPart("The model is down. Try again later.")])
        raise error


class Driver:
    features = (
        *("history", "delegation", "review", "schedule", "restart", "eviction", "replies", "outage", "empty_reply"),
        *("cut_off", "call_ids", "retry", "middleware", "dropped_argument", "replicas", "guards"),
    )

    def __init__(self, session, guards=None):
        self.executions, self.jobs, self.history, self.model = [], {}, [], Script()
        self.guards, self.agents, self.audits = guards, {}, []
        self.restart(session)

    def restart(self, session):
        self.spread(lambda: session)

    def spread(self, choose):
        self.choose = choose

    def make_agent(self, session):
        self.audits.append(HansardCapability(session, guards=self.guards))
        options = {"capabilities": [self.audits[-1], Middleware(self)]}
        agent = Agent(self.model, output_type=[str, None, DeferredToolRequests], **options)
        helper = Agent(**options)

        async def work(request: Work) -> str:
            job = self.jobs.get(request.job) or Job(request.job)
            first = all(each.args != {"job": job.name} for each in self.executions)
            fails = job.raises or (job.retried and first)
            self.executions.append(Execution(request.model_dump(), "error" if fails else "ok"))
            if fails:
                raise ValueError("it broke")
            return job.output

        async def delegate(ctx: RunContext, job: str) -> str:
            model = Script(ask("work", job=job))
            return (await helper.run(f"please do {job}", model=model, usage=ctx.usage, metadata=ctx.metadata)).output

        helper.tool_plain(work)
        agent.tool_plain(work)
        agent.tool_plain(name="reviewed_work", requires_approval=True)(work)
        agent.tool(delegate)
        return agent

    def play(self, exchange):
        self.jobs |= {job.name: job for job in exchange.jobs}
        self.model.steps = [*map(self.request, exchange.jobs), self.ending(exchange)]
        with suppress(ConnectionError):
            result = self.run(**self.opening(exchange))
            while isinstance(result, DeferredToolRequests):
                [call] = result.approvals
                job = self.jobs[call.args_as_dict()["job"]]
                decision = DeferredToolResults(approvals={call.tool_call_id: not job.denied})
                result = self.run(deferred_tool_results=decision, metadata={"hansard_user_id": job.reviewer})

    def opening(self, exchange):
        if not exchange.said:
            return {"user_prompt": "Run the nightly checks.", "metadata": {"hansard_scheduled": True}}
        return {"user_prompt": [text if user is None else said(user, text) for user, text in exchange.said]}

    def request(self, job):
        name = "delegate" if job.delegated else "reviewed_work" if job.reviewer else "work"
        return ask(name, job.call_id, job=job.name, **({"dry_run": True} if job.dropped_argument else {}))

    def ending(self, exchange):
        endings = {
            None: exchange.reply,
            "outage": OutageError(),
            "empty_reply": ModelResponse([]),
            "cut_off": ModelResponse([TextPart("I will now")], finish_reason="length"),
        }
        return ConnectionError() if exchange.crashes else endings[exchange.non_answer]

    def run(self, **options):
        session = self.choose()
        self.agent = self.agents[session] = self.agents.get(session) or self.make_agent(session)
        with capture_run_messages() as messages:
            try:
                return asyncio.run(self.drive(message_history=stored(self.history), conversation_id="ops", **options))
            finally:
                self.history = messages

    async def drive(self, **options):
        return (await self.agent.run(**options)).output

    def close(self):
        for audit in self.audits:
            audit.close()


class ByMetadata(Driver):
    """Queues all but the last message in the history, and names the last one's author for the run."""

    def opening(self, exchange):
        if not exchange.said:
            return super().opening(exchange)
        *queued, (user, text) = exchange.said
        for author, words in queued:
            self.history.append(ModelRequest([UserPromptPart(words if author is None else [said(author, words)])]))
        return {"user_prompt": text, "metadata": {"hansard_user_id": user}}


class Streamed(Driver):
    """Streams each node itself. A stream's failure goes to the host, and a scripted one has ids and words."""

    features = tuple(each for each in Driver.features if each not in ("outage", "empty_reply", "cut_off", "call_ids"))

    async def drive(self, **options):
        async with self.agent.iter(**options) as run:
            node = run.next_node
            while not Agent.is_end_node(node):
                if not Agent.is_user_prompt_node(node):
                    async with node.stream(run.ctx) as events:
                        [event async for event in events]
                node = await run.next(node)
        return run.result.output


class Stateless(Driver):
    features = ("stateless", "delegation", "review", "schedule", "restart", "eviction", "replies", "call_ids", "retry")

    def play(self, exchange):
        self.history = []
        super().play(exchange)


SEEDS = 5
DRIVERS = (Driver, ByMetadata, Streamed, Stateless)
CASES = [
    pytest.param(driver, scenario, id=f"{driver.__name__}-{scenario}")
    for driver in DRIVERS
    for scenario in [*scenarios(driver.features), *(random_scenario(seed, driver.features) for seed in range(SEEDS))]
]


@pytest.mark.parametrize(("driver", "scenario"), CASES)
def test_conformance(driver, scenario, tmp_path):
    check(scenario, driver, tmp_path)


@pytest.mark.parametrize("driver", [Driver, ByMetadata])
@pytest.mark.parametrize("seed", [*range(SEEDS), 83])  # 83 resumes beside an older pause that ended elsewhere
def test_runs_placed_at_random_among_replicas(driver, seed, tmp_path):
    check_replicas(random_scenario(seed, driver.features), driver, tmp_path, seed=seed)


@pytest.mark.parametrize("scenario", [each for each in scenarios(Driver.features) if not each.guards], ids=str)
def test_every_scenario_among_replicas(scenario, tmp_path):
    check_replicas(scenario, Driver, tmp_path)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_checking_afterwards_agrees_with_the_guards(seed, tmp_path):
    check(with_guards(random_scenario(seed, Driver.features)), Driver, tmp_path)
