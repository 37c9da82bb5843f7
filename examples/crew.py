"""Two people steer a CrewAI crew, and the log says who caused each tool call. It needs no key and no network.

python examples/crew.py
"""

import logging
import os

os.environ.update(  # before CrewAI is imported, which is when it reads them
    CREWAI_DISABLE_TELEMETRY="true", CREWAI_TRACING_ENABLED="false", CREWAI_DISABLE_VERSION_CHECK="true"
)

from crewai import Agent, Crew, Task
from crewai.tools import tool
from scripted_crew_model import ScriptedCrewModel, ask

import hansard
from hansard_crewai import HansardCrewHooks

SCRIPT = {
    "restart payments": [ask("restart", service="payments")],
    "restart search": [ask("restart", service="search")],
    "ship to staging": [ask("deploy", target="staging")],
}


@tool
def restart(service: str) -> str:
    """Restart a service."""
    return f"{service} is up"


@tool
def deploy(target: str) -> str:
    """Deploy the current build."""
    return f"deployed to {target}"


def crew_of(*descriptions: str) -> Crew:
    model = ScriptedCrewModel(script=SCRIPT)
    agent = Agent(role="operator", goal="Keep it running", backstory="On call", llm=model, tools=[restart, deploy])
    tasks = [Task(description=text, expected_output="A report", agent=agent) for text in descriptions]
    return Crew(agents=[agent], tasks=tasks)


def main() -> None:
    logging.getLogger("crewai").setLevel(logging.ERROR)  # it remarks on every call that it cannot count our tokens
    with hansard.session("./sessions", agent="ops-crew") as sess, HansardCrewHooks(sess) as hooks:
        with hooks.speaker("priya"):
            crew_of("Do this: {job}").kickoff(inputs={"job": "restart payments"})

        # The second task reads the first one's result, so it has both people behind it.
        inputs = {"fix": hooks.said("sam", "restart search"), "next": hooks.said("jordan", "ship to staging")}
        crew_of("First: {fix}", "Then: {next}").kickoff(inputs=inputs)

    view = hansard.load(sess.dir)
    for event in view.events:
        if event.type == "agent.action":
            print(f"{event.name} {event.args}: {view.verdicts[event.id].statement()}")
    print(f"\nThe whole story: hansard replay {sess.dir}")


if __name__ == "__main__":
    main()
