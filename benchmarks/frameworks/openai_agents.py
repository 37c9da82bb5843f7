"""An OpenAI Agents SDK run with one tool call. Tracing is off, except for OpenInference, which works through it."""

import asyncio
from contextlib import contextmanager

from agents import Agent, Runner, function_tool, set_trace_processors, set_tracing_disabled
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

import hansard
from benchmarks.frameworks.turns import take_turns, tracer_provider
from examples.scripted_openai_model import ScriptedModel, ask
from hansard_openai_agents import HansardRunner


def restart(service: str) -> str:
    """Restart a service."""
    return f"{service} restarted"


model = ScriptedModel(lambda prompt: "Done." if "output" in prompt[-1] else ask("restart", service="payments"))
loop = asyncio.new_event_loop()
provider = tracer_provider()
set_trace_processors([])  # the SDK's own would send traces to OpenAI
set_tracing_disabled(True)


@contextmanager
def running(runner=Runner, **options):
    agent = Agent("ops", model=model, tools=[function_tool(restart)])
    yield lambda: loop.run_until_complete(runner.run(agent, "restart payments", **options))


@contextmanager
def openinference():
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)
    set_tracing_disabled(False)
    with running() as run:
        yield run
    set_tracing_disabled(True)
    OpenAIAgentsInstrumentor().uninstrument()


with hansard.session(agent="bench") as sess:
    ours = HansardRunner(sess)
    variants = {"bare": running, "Hansard": lambda: running(ours, user="priya"), "OpenInference": openinference}
    take_turns(variants, rounds=60, runs=10)
