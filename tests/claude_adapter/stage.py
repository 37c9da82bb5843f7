"""The real SDK and its CLI, before a scripted model. Tests wait for events here, and never for time to pass."""

import asyncio
import contextlib
import json
import os
import re
from collections import defaultdict, deque
from dataclasses import replace
from pathlib import Path

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, HookMatcher, create_sdk_mcp_server, tool

import hansard
from examples.scripted_api import Refusal, say, serve, use
from hansard_claude_sdk import HansardHooks

WORK = "mcp__ops__work"
GUARDED = "mcp__ops__guarded_work"
DONE = [say("done")]
NO_TRANSCRIPT = {"extra_args": {"no-session-persistence": None}}


def work(job, **more):
    return [use(WORK, job=job, **more)]


def delegate(lane, background=False, **more):
    """Starts a subagent, whose replies are `stage.lanes[lane]`."""
    task = {"description": lane, "prompt": f"LANE<{lane}>", "subagent_type": "general-purpose"}
    return [use("Agent", **task, run_in_background=background, **more)]


async def refuse(stage):
    """A step that lasts for the rest of the turn, since the CLI tries a refused request again in other forms."""
    stage.lanes["main"].appendleft(refuse)
    raise Refusal("scripted failure")


def with_id(id, step):
    """The step's calls, as a gateway that makes up its own ids would send them."""
    return [block | {"id": id} for block in step]


def hook(event, callback):
    """The host's own hook. `callback` takes the event, and returns the hook's output or None."""

    async def call(data, tool_use_id, context):
        return callback(data) or {}

    return {event: [HookMatcher(hooks=[call])]}


class Stage:
    """`mode` is "watch", "attach" (with no `watch`), "hooks" (only `matchers`) or "bare" (no Hansard at all).

    A step is a reply's blocks, or an async function of the stage that returns them. Past its steps a lane says "done".
    """

    def __init__(self, sess, *steps, mode="watch", hansard_hooks=None, **options):
        self.sess, self.mode, self.hooks = sess, mode, hansard_hooks or HansardHooks(sess)
        self.lanes = defaultdict(deque, main=deque(steps))
        self.requests, self.seen, self.ran, self.received = [], [], [], []
        self.during, self.returns = {}, {}
        self.events = defaultdict(asyncio.Event)
        self._options, self._stack = options, contextlib.AsyncExitStack()

    async def __aenter__(self):
        self.client = await self._stack.enter_async_context(ClaudeSDKClient(self.prepare()))
        return self

    async def __aexit__(self, *exception):
        for event in self.events.values():
            event.set()
        await self._stack.aclose()

    def prepare(self):
        assert not any(name.startswith(("ANTHROPIC", "AWS")) for name in os.environ), "the CLI inherits this"
        self._loop = asyncio.get_running_loop()
        tools = [tool(name, "Does a job", {"job": str})(self._work) for name in ("work", "guarded_work")]
        defaults = {
            "env": self._stack.enter_context(serve(self._model)),
            "cwd": self.sess.dir.parent.parent,
            "setting_sources": [],
            "permission_mode": "default",
            "tools": ["Agent", "Bash", "Read", "Write", "SendMessage", "CronCreate", "AskUserQuestion"],
            "allowed_tools": [WORK, "Agent", "Bash", "Write", "SendMessage", "CronCreate"],
            "mcp_servers": {"ops": create_sdk_mcp_server("ops", tools=tools)},
        }
        options = ClaudeAgentOptions(**defaults | self._options)
        if self.mode == "hooks":
            return replace(options, hooks=self.hooks.matchers(options.hooks))
        return options if self.mode == "bare" else self.hooks.attach(options)

    async def say(self, user, text, **more):
        """Returns once the CLI has the prompt. A `user` of None sends it as a plain string."""
        await self.client.query(text if user is None else self.hooks.prompt(user, text, **more))
        await self.client.get_mcp_status()

    async def read(self, turns=1):
        for _ in range(turns):
            messages = self.client.receive_response()
            async for message in self.hooks.watch(messages) if self.mode == "watch" else messages:
                self.seen.append(message)
                self.events["message"].set()
            if refuse in self.lanes["main"] and self.seen[-1].is_error:
                self.lanes["main"].remove(refuse)
        return self.seen[-1]

    async def ask(self, user, text, *steps):
        self.lanes["main"] += steps
        await self.say(user, text)
        return await self.read()

    async def on_disk(self, pattern, enough):
        """Waits until the CLI's files that match are `enough`. It announces nothing when it writes, so this polls."""
        project = re.sub("[^A-Za-z0-9]", "-", str(self.sess.dir.parent.parent.resolve()))
        folder = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "projects", project)
        while not enough([path.read_text() for path in folder.rglob(pattern)]):
            await asyncio.sleep(0.02)

    async def _work(self, args):
        self.ran.append(args["job"])
        self.received.append(dict(args))
        if during := self.during.get(args["job"]):
            await during(self)
        return {"content": self.returns.get(args["job"]) or [{"type": "text", "text": f"did {args['job']}"}]}

    def _model(self, messages):
        first = json.dumps(messages[0])
        lane = next((lane for lane in list(self.lanes) if f"LANE<{lane}>" in first), "main")
        if lane == "main":
            self.requests.append(messages)
        step = self.lanes[lane].popleft() if self.lanes[lane] else DONE
        return asyncio.run_coroutine_threadsafe(step(self), self._loop).result() if callable(step) else step


def after(*said, then):
    """A step: these (user, text) prompts arrive while the model is working out the reply `then`."""

    async def step(stage):
        for user, text, *more in said:
            await stage.say(user, text, **(more[0] if more else {}))
        return then

    return step


def when(event, then):
    async def step(stage):
        await stage.events[event].wait()
        return then

    return step


def transcribed(words, then):
    """A step: replies `then` once the CLI has written `words` to disk, as it has by the time a real model answers."""

    async def step(stage):
        await stage.on_disk("*.jsonl", lambda texts: any(words in text for text in texts))
        return then

    return step


async def interrupt(stage):
    await stage.client.interrupt()
    return DONE


class Log:
    """The session as a reviewer sees it. Actions go by their `job`, or else by their tool's name."""

    def __init__(self, sess):
        self.view = hansard.load(sess.dir)
        self.actions = {event.args.get("job", event.name): event for event in self.of("agent.action")}
        self.verdicts = {name: self.view.verdicts[action.id] for name, action in self.actions.items()}
        self.people = {name: set(verdict.people) for name, verdict in self.verdicts.items()}
        last = {event.action_id: event for event in self.of("agent.action_result")}
        self.results = {name: last.get(action.id) for name, action in self.actions.items()}
        self.statuses = {name: result and result.status for name, result in self.results.items()}
        self.outputs = [(event.text, set(self.view.verdicts[event.id].people)) for event in self.of("agent.output")]
        self.endings = [event.status for event in self.of("turn.end")]
        self.messages = [
            (event.user_id, event.text) for event in self.of("message") if event.user_id != hansard.UNKNOWN
        ]
        self.raw = "".join(path.read_text() for path in sess.dir.glob("*.jsonl"))
        assert not self.of("gap")
        assert not any(verdict.guessed or verdict.missing for verdict in self.view.verdicts.values())

    def of(self, type):
        return [event for event in self.view.events if event.type == type]
