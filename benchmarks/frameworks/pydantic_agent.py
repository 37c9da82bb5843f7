"""A Pydantic AI run with one tool call."""

import asyncio
from contextlib import nullcontext

from openinference.instrumentation.pydantic_ai import OpenInferenceSpanProcessor
from pydantic_ai import Agent
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

import hansard
from benchmarks.frameworks.turns import take_turns, tracer_provider
from hansard_pydantic_ai import HansardCapability, said


async def restart(service: str) -> str:
    """Restart a service."""
    return f"{service} restarted"


async def respond(messages, info):
    part = TextPart("Done.") if len(messages) > 1 else ToolCallPart("restart", {"service": "payments"})
    return ModelResponse([part])


def variant(*capabilities):
    agent = Agent(FunctionModel(respond), name="bench", tools=[restart], capabilities=capabilities)
    return lambda: nullcontext(lambda: loop.run_until_complete(agent.run([said("priya", "restart payments")])))


loop = asyncio.new_event_loop()
provider = tracer_provider()
provider.add_span_processor(OpenInferenceSpanProcessor())  # it translates the framework's own spans

with hansard.session(agent="bench") as sess:
    variants = {
        "bare": variant(),
        "Hansard": variant(HansardCapability(sess)),
        "OpenInference": variant(Instrumentation(InstrumentationSettings(tracer_provider=provider))),
    }
    take_turns(variants, rounds=40, runs=10)
