"""Three people steer an OpenAI Agents SDK agent, and the log says who caused each call. It needs no key and no network.

python examples/openai_agent.py
"""

import asyncio

from agents import Agent, SQLiteSession, function_tool, set_tracing_disabled
from scripted_openai_model import ScriptedModel, ask

import hansard
from hansard.guards import only
from hansard_openai_agents import HansardRunner, said

SCRIPT = {
    "restart payments": ask("restart", service="payments"),
    "search first, please": ask("restart", service="search"),
    "deploy to staging": ask("deploy", target="staging"),
    "restart billing": ask("restart", service="billing"),
}


@function_tool
def restart(service: str) -> str:
    """Restart a service."""
    return f"{service} is up"


@function_tool(needs_approval=True)
def deploy(target: str) -> str:
    """Deploy the current build."""
    return f"deployed to {target}"


async def main() -> None:
    set_tracing_disabled(True)  # or the SDK would send its traces to OpenAI
    model = ScriptedModel(lambda prompt: prompt[-1].get("output") or SCRIPT[prompt[-1]["content"]])
    agent, chat = Agent("operator", model=model, tools=[restart, deploy]), SQLiteSession("incidents")

    with hansard.session("./sessions", agent="ops-bot") as sess:
        runner = HansardRunner(sess, guards=[only("restart", {"priya", "sam"})])
        await runner.run(agent, "restart payments", user="priya", session=chat)
        await runner.run(agent, [said("priya", "bounce the rest"), said("sam", "search first, please")], session=chat)

        state = (await runner.run(agent, "deploy to staging", user="sam", session=chat)).to_state()
        state.approve(state.get_interruptions()[0])
        await runner.run(agent, state, user="priya", session=chat)

        await runner.run(agent, "restart billing", user="jordan", session=chat)

    for action in hansard.load(sess.dir).actions.values():
        print(f"{action.event.name} {action.event.args}: {action.status}, {action.verdict.statement()}")
    print(f"\nThe whole story: hansard replay {sess.dir}")


if __name__ == "__main__":
    asyncio.run(main())
