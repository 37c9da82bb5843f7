"""Claude Agent SDK tool calls. Most of the work is in the CLI's process, so this one measures elapsed time."""

import asyncio
import json
import time
from itertools import pairwise
from statistics import median

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, HookMatcher, create_sdk_mcp_server, tool

import hansard
from examples.scripted_api import say, serve, use
from hansard_claude_sdk import HansardHooks

ROUNDS, CALLS = 12, 60
called_at = []


@tool("restart", "Restart a service.", {"service": str})
async def restart(args):
    called_at.append(time.perf_counter())
    return {"content": [{"type": "text", "text": "restarted"}]}


def model(messages):
    return [say("Done.")] if called_at else [use("mcp__ops__restart", service=f"s{n}") for n in range(CALLS)]


async def nothing(*arguments):
    return {}


async def between_calls(name, sess, env):
    """The calls of one reply run in turn, so the time from one to the next is all that a call costs."""
    servers = {"ops": create_sdk_mcp_server("ops", tools=[restart])}
    options = ClaudeAgentOptions(env=env, setting_sources=[], mcp_servers=servers, allowed_tools=["mcp__ops__restart"])
    if name == "empty hooks":
        options.hooks = {event: [HookMatcher(hooks=[nothing])] for event in ("PreToolUse", "PostToolUse")}
    called_at.clear()
    with HansardHooks(sess) as hooks:
        recorded = name == "Hansard"
        async with ClaudeSDKClient(hooks.attach(options) if recorded else options) as client:
            await client.query(hooks.prompt("priya", "restart them") if recorded else "restart them")
            async for _ in hooks.watch(client.receive_response()) if recorded else client.receive_response():
                pass
    return [later - earlier for earlier, later in pairwise(called_at)]


with hansard.session(agent="bench") as sess, serve(model) as env:
    seconds = {"bare": [], "Hansard": [], "empty hooks": []}
    for _ in range(ROUNDS):
        for name, times in seconds.items():
            times += asyncio.run(between_calls(name, sess, env))
    print(json.dumps({name: median(times) for name, times in seconds.items()}))
