"""A CrewAI kickoff with one task and one tool call."""

from contextlib import contextmanager

from crewai import Agent, Crew, Task
from crewai.tools import tool
from openinference.instrumentation.crewai import CrewAIInstrumentor

import hansard
from benchmarks.frameworks.turns import take_turns, tracer_provider
from examples.scripted_crew_model import ScriptedCrewModel, ask
from hansard_crewai import HansardCrewHooks


@tool
def restart(service: str) -> str:
    """Restart a service."""
    return f"{service} restarted"


model = ScriptedCrewModel(script={"payments": [ask("restart", service="payments")]})
agent = Agent(role="operator", goal="Keep it running", backstory="On call", llm=model, tools=[restart])
crew = Crew(agents=[agent], tasks=[Task(description="{job}", expected_output="A report", agent=agent)])
provider = tracer_provider()


def kick_off():
    crew.kickoff(inputs={"job": "restart payments"})


@contextmanager
def bare():
    yield kick_off


@contextmanager
def recorded():
    def run():
        with hooks.speaker("priya"):
            kick_off()

    with HansardCrewHooks(sess) as hooks:
        yield run


@contextmanager
def openinference():
    CrewAIInstrumentor().instrument(tracer_provider=provider)
    yield kick_off
    CrewAIInstrumentor().uninstrument()


with hansard.session(agent="bench") as sess:
    take_turns({"bare": bare, "Hansard": recorded, "OpenInference": openinference}, rounds=60, runs=6)
