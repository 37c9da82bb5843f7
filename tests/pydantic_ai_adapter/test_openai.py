"""Pydantic AI's own OpenAI models, against a server on loopback."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from hansard_pydantic_ai import said
from tests.pydantic_ai_adapter.rig import Rig


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(f"{self.headers}{self.rfile.read(int(self.headers['Content-Length'])).decode()}")
        answer = self.server.answers.pop(0)
        streams = isinstance(answer, list)
        body = "".join(f"data: {json.dumps(each)}\n\n" for each in answer) if streams else json.dumps(answer)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.answers = [], []
        server.provider = lambda: OpenAIProvider(base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="none")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def completion(finish_reason, kind="chat.completion", **message):
    field = "message" if kind == "chat.completion" else "delta"
    choice = {"index": 0, "finish_reason": finish_reason, field: {"role": "assistant", **message}}
    return {"id": "c", "object": kind, "created": 1, "model": "scripted", "choices": [choice]}


def test_tags_never_reach_the_provider(sess, server):
    call = {"id": "call_1", "type": "function", "function": {"name": "deploy", "arguments": '{"env": "prod"}'}}
    server.answers += [completion("tool_calls", tool_calls=[call]), *[completion("stop", content="Done.")] * 2]
    rig = Rig(sess)
    prompt = [said("priya", "deploy prod", id="slack-123"), "please"]
    rig.run(
        prompt, model=OpenAIChatModel("scripted", provider=server.provider()), metadata={"hansard_user_id": "jordan"}
    )
    rig.say("priya", "thanks", model=OpenAIChatModel("scripted", provider=server.provider()))
    assert (rig.log.calls, rig.log.turns) == ([("deploy", {"priya", "jordan"}, "ok")], ["ok", "ok"])
    assert len(server.received) == 3
    for request in server.received:
        assert "deploy prod" in request
        assert not [word for word in ("hansard", "priya", "jordan", "slack-123") if word in request]


@pytest.mark.parametrize(("finish_reason", "status"), [("stop", "ok"), ("length", "unanswered")])
def test_a_streamed_reply_answers_unless_it_is_cut_off(sess, server, finish_reason, status):
    chunk = "chat.completion.chunk"
    server.answers.append([completion(None, chunk, content="I will"), completion(finish_reason, chunk, content=" go")])
    rig = Rig(sess)

    async def stream():
        model = OpenAIChatModel("scripted", provider=server.provider())
        async with rig.agent.run_stream([said("priya", "go")], model=model) as response:
            await response.get_output()

    asyncio.run(stream())
    assert (rig.log.replies, rig.log.turns) == (["I will go"], [status])


def test_the_providers_calls_have_their_own_names_and_errors(sess, server):
    mcp = {"type": "mcp_call", "id": "m1", "server_label": "github", "name": "merge", "arguments": '{"pull": 7}'}
    search = {"type": "web_search_call", "id": "w1", "status": "completed", "action": {"type": "search", "query": "q"}}
    text = {"type": "output_text", "text": "It failed.", "annotations": []}
    message = {"type": "message", "id": "t1", "role": "assistant", "status": "completed", "content": [text]}
    output = [search, mcp | {"error": "forbidden"}, message]
    server.answers.append({"id": "r", "created_at": 1, "model": "scripted", "status": "completed", "output": output})
    rig = Rig(sess)
    rig.say("priya", "merge 7", model=OpenAIResponsesModel("scripted", provider=server.provider()))
    assert rig.log.calls == [("web_search", {"priya"}, "ok"), ("merge", {"priya"}, "error")]
    assert (rig.log.actions[1].args, rig.log.result().meta) == ({"pull": 7}, {"ran_at": "provider", "server": "github"})
    assert "priya" not in server.received[0]
