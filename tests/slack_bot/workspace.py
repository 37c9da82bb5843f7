"""Plays Slack: signed requests into Bolt, and a loopback stand-in for the Web API that the bot calls."""

import json
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlencode

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from slack_bolt import BoltRequest
from slack_sdk import WebClient
from slack_sdk.signature import SignatureVerifier

import hansard
from examples.scripted_model import ScriptedModel
from examples.slack_bot.agent import build_agent, list_services
from examples.slack_bot.app import create_app
from examples.slack_bot.bot import Bot

SECRET = "made-up-signing-secret"
BOT, PRIYA, SAM, LEE = "U0BOT", "U0PRIYA", "U0SAM", "U0LEE"
THREAD = "1800000000.000001"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class WebApi(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.posts, self.whispers, self.down = [], [], False
        self.rate_limited = 0  # how many of the next posts get a 429
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, method, fields):
        if method == "auth.test":
            return {"ok": True, "user_id": BOT, "bot_id": "B0BOT", "team_id": "T0"}
        if self.rate_limited:
            self.rate_limited -= 1
            return {"ok": False, "error": "ratelimited"}
        if self.down:
            return {"ok": False, "error": "service_unavailable"}
        if any(len(block["text"]["text"]) > 3000 for block in fields.get("blocks", ()) if "text" in block):
            return {"ok": False, "error": "invalid_blocks"}
        {"chat.postMessage": self.posts, "chat.postEphemeral": self.whispers}[method].append(fields)
        return {"ok": True}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        fields = json.loads(body) if "json" in self.headers["Content-Type"] else dict(parse_qsl(body))
        answer = self.server.answer(self.path.strip("/"), fields)
        self.send_response(429 if answer.get("error") == "ratelimited" else 200)
        self.send_header("Retry-After", "0")
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *args):
        pass


class Workspace:
    """`script` is the model's replies, and a callable among them is called for one. LEE is the approver."""

    def __init__(self, api, data):
        self.api, self.data = api, data
        self.script, self.prompts, self.deployed = [], [], []
        self.on_deploy = lambda: None
        self._clock = (f"1800000000.{number:06}" for number in count(1))
        self._running = ExitStack()

    def start(self):
        @tool
        def deploy(service: str, version: str) -> str:
            """Deploy."""
            self.deployed.append((service, version))
            self.on_deploy()
            return "deployed"

        agent = build_agent(ScriptedModel(respond=self._respond), self.data / "checkpoints.db", [list_services, deploy])
        self._running.callback(agent.checkpointer.conn.close)
        client = WebClient("xoxb-made-up", base_url=self.api.url)
        self.bot = self._running.enter_context(Bot(agent, client, self.data, approvers=[LEE]))
        self.app = create_app(self.bot, client, SECRET)
        self.settle()

    def stop(self):
        self._running.close()

    def restart(self):
        self.stop()
        self.start()

    def _respond(self, messages):
        calls = [call["id"] for message in messages if isinstance(message, AIMessage) for call in message.tool_calls]
        assert sorted(calls) == sorted(m.tool_call_id for m in messages if isinstance(m, ToolMessage)), (
            "as providers do"
        )
        self.prompts.append([message.text for message in messages if message.type == "human"])
        reply = self.script.pop(0)
        return reply() if callable(reply) else reply

    def settle(self):
        until(lambda: self.bot.idle)

    def send(self, body, content_type="application/json", *, secret=SECRET, age=0, wait=True, headers=None):
        timestamp = str(int(time.time()) - age)
        signature = SignatureVerifier(secret).generate_signature(timestamp=timestamp, body=body)
        signed = {"content-type": content_type, "x-slack-request-timestamp": timestamp, "x-slack-signature": signature}
        response = self.app.dispatch(BoltRequest(body=body, headers=signed | (headers or {})))
        if wait:
            self.settle()
        return response.status

    def deliver(self, event, **options):
        envelope = {"type": "event_callback", "team_id": "T0", "event_id": f"Ev{time.monotonic_ns()}", "event": event}
        return self.send(json.dumps(envelope), **options)

    def message(self, user, text, thread=THREAD, **fields):
        """The first message of a test has the ts THREAD, and so starts that thread."""
        event = {"type": "message", "channel": "C0OPS", "user": user, "text": text, "ts": next(self._clock), **fields}
        return event if thread in (None, event["ts"]) else event | {"thread_ts": thread}

    def say(self, user, text, thread=THREAD, **options):
        event = self.message(user, text, thread)
        for type in ("app_mention", "message") if f"<@{BOT}>" in text else ("message",):
            assert self.deliver(event | {"type": type}, **options) == 200
        return event

    def click(self, user, label, post=None, **options):
        post = post or self.requests[-1]
        [button] = [button for button in post["blocks"][-1]["elements"] if button["text"]["text"] == label]
        payload = {
            "type": "block_actions",
            "team": {"id": "T0"},
            "user": {"id": user},
            "channel": {"id": post["channel"]},
            "message": {"ts": next(self._clock), "thread_ts": post["thread_ts"], "user": BOT},
            "actions": [button | {"block_id": "b", "action_ts": next(self._clock)}],
        }
        return self.send(urlencode({"payload": json.dumps(payload)}), "application/x-www-form-urlencoded", **options)

    def who(self):
        self.say(SAM, "Who did that?")
        return self.texts[-1]

    @property
    def texts(self):
        return [post["text"] for post in self.api.posts]

    @property
    def requests(self):
        return [post for post in self.api.posts if post.get("blocks")]

    @property
    def log(self):
        return self.data / "sessions" / f"C0OPS-{THREAD}"

    @property
    def recorded(self):
        return [(event.user_id, event.text) for event in hansard.load(self.log).events if event.type == "message"]
