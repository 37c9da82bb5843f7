"""What the tests share: agents with scripted models, and short ways to read a log."""

import asyncio
from importlib.metadata import version

from agents import Agent, RunState, function_tool

import hansard
from examples.scripted_openai_model import ScriptedModel

SDK = tuple(map(int, version("openai-agents").split(".")[:2]))


def tool_of(name, ran=None, **options):
    """Return a tool that adds its one argument to `ran`, and raises if that is "bad"."""

    def work(target: str) -> str:
        ([] if ran is None else ran).append(target)
        if target == "bad":
            raise ValueError("it broke")
        return f"{target} done"

    return function_tool(work, name_override=name, **options)


def agent_of(*steps, name="ops", **options):
    """Return an agent whose model takes `steps` in order: it raises an exception, and calls a function."""
    remaining = list(steps)

    def respond(prompt):
        step = remaining.pop(0)
        if isinstance(step, Exception):
            raise step
        return step(prompt) if callable(step) else step

    return Agent(name, model=ScriptedModel(respond), **options)


async def finish(runner, agent, input, *, streamed=False, **options):
    if not streamed:
        return await runner.run(agent, input, **options)
    result = runner.run_streamed(agent, input, **options)
    async for _ in result.stream_events():
        pass
    return result


def run(runner, agent, input, **options):
    return asyncio.run(finish(runner, agent, input, **options))


def decided(agent, saved, *decisions):
    """Return a saved state, read back and with a decision on each of its approvals. None leaves one waiting."""
    state = asyncio.run(RunState.from_string(agent, saved))
    for item, approve in zip(state.get_interruptions(), decisions, strict=True):
        if approve is not None:
            (state.approve if approve else state.reject)(item)
    return state


def events(sess, type):
    return [event for event in hansard.load(getattr(sess, "dir", sess)).events if event.type == type]


def actions(sess):
    """Return each action's name, people and status."""
    view = hansard.load(getattr(sess, "dir", sess))
    assert not [event for event in view.events if event.type == "gap"]
    return [(each.event.name, set(each.verdict.people), each.status) for each in view.actions.values()]


def reviews(sess):
    verdicts = (each.verdict for each in hansard.load(getattr(sess, "dir", sess)).actions.values())
    return [(review.user_id, review.decision) for verdict in verdicts for review in verdict.reviews]


def results(sess):
    return events(sess, "agent.action_result")


def endings(sess):
    return [event.status for event in events(sess, "turn.end")]
