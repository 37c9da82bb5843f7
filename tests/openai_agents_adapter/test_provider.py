"""Runs through the SDK's own OpenAI client, against a loopback server."""

import asyncio
import inspect
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from agents import (
    Agent,
    HostedMCPTool,
    OpenAIChatCompletionsModel,
    OpenAIConversationsSession,
    OpenAIProvider,
    OpenAIResponsesModel,
    RunConfig,
    RunState,
    SQLiteSession,
    WebSearchTool,
)
from openai import AsyncOpenAI

import hansard
from examples.scripted_openai_model import ask, say
from hansard import UNKNOWN
from hansard.guards import only
from hansard_openai_agents import HansardRunner, said
from tests.openai_agents_adapter.support import actions, agent_of, endings, events, finish, results, reviews, tool_of


def as_stored(item):
    if isinstance(item.get("content"), str):
        return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": item["content"]}]}
    return item


@pytest.fixture
def api():
    """The server answers each model request with the next of `outputs`, and keeps every request's body."""
    state = SimpleNamespace(outputs=[], bodies=[], stored=[], readable=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = {"object": "list", "data": state.stored[::-1], "has_more": False}
            self.answer(json.dumps(page), status=200 if state.readable else 403)

        def do_POST(self):
            state.bodies.append(body := json.loads(self.rfile.read(int(self.headers["content-length"]))))
            if "/conversations" in self.path:
                state.stored += [{"type": "message", **item} for item in body["items"]]
                return self.answer(json.dumps({"id": "conv_1", "data": []}))
            output = state.outputs.pop(0)
            if output == 500:
                return self.answer("{}", status=500)
            if self.path.endswith("/chat/completions"):
                return self.complete(*output, stream=body.get("stream"))
            if body.get("conversation"):
                state.stored += [*map(as_stored, body["input"]), *output]
            response = {"id": f"resp_{len(state.bodies)}", "status": "completed", "output": output}
            if not body.get("stream"):
                return self.answer(json.dumps(response))
            event = {"type": "response.completed", "response": response, "sequence_number": 0}
            return self.answer(f"data: {json.dumps(event)}\n\n", "text/event-stream")

        def complete(self, message, reason, *, stream):
            if not stream:
                choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
                return self.answer(json.dumps({"id": "c", "choices": [choice]}))
            choices = [{"index": 0, "delta": message}], [{"index": 0, "delta": {}, "finish_reason": reason}], []
            chunks = (f"data: {json.dumps({'id': 'c', 'choices': each})}\n\n" for each in choices)
            return self.answer("".join(chunks), "text/event-stream")

        def answer(self, body, kind="application/json", status=200):
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        state.client = AsyncOpenAI(base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="not-a-key")
        state.agent = lambda *tools: Agent("ops", model=OpenAIResponsesModel("m", state.client), tools=list(tools))
        yield state
        server.shutdown()
    sent = json.dumps(state.bodies)
    assert state.bodies
    assert [word for word in ("hansard", "priya", "jordan") if word in sent] == []


def test_tags_never_reach_the_provider_and_a_retried_request_counts_once(sess, runner, api, streamed):
    async def main():
        storage, agent = SQLiteSession("t"), api.agent(tool_of("deploy"))
        await storage.add_items([said("jordan", "stored with its tag"), say("Noted.")])
        messages = [said("priya", "deploy"), said("jordan", [{"type": "input_text", "text": "to eu"}])]
        await finish(runner, agent, messages, session=storage, streamed=streamed)

    api.outputs += [500, [ask("deploy", target="eu")], [say("Deployed.")]]
    asyncio.run(main())
    assert actions(sess) == [("deploy", {"priya", "jordan", UNKNOWN}, "ok")]
    assert "stored with its tag" in json.dumps(api.bodies[0])


CALL = {"index": 0, "id": "call_1", "type": "function", "function": {"name": "deploy", "arguments": '{"target": "eu"}'}}
DEPLOYS = [({"tool_calls": [CALL]}, "tool_calls"), ({"content": "Deployed."}, "stop")]


def play(tmp_path, replicas, *runs):
    """Give each run a runner of its own on the next of `replicas`. Return the last call's people, alone and joined."""

    async def main():
        for replica, run in zip(replicas, runs, strict=True):
            with hansard.session(tmp_path / "logs" / replica, agent="ops", session_id="s") as sess:
                await run(runner := HansardRunner(sess))
            assert runner.failures == 0

    asyncio.run(main())
    return [actions(path)[-1][1] for path in (tmp_path / "logs" / replicas[-1], tmp_path / "logs")]


@pytest.mark.parametrize("replicas", ["aa", "ab"])
@pytest.mark.parametrize("reason", ["stop", "length", "content_filter", None])
def test_a_chat_completion_answers_only_if_the_model_ended_it(tmp_path, api, streamed, reason, replicas):
    api.outputs += [({"content": "I will"}, reason), *DEPLOYS]
    config = RunConfig(model_provider=OpenAIProvider(openai_client=api.client, use_responses=False))
    agent = Agent("ops", model="m", tools=[tool_of("deploy")])
    options = {"session": SQLiteSession("t"), "run_config": config, "streamed": streamed}
    alone, together = play(
        tmp_path,
        replicas,
        lambda runner: finish(runner, agent, "tidy up", user="ana", **options),
        lambda runner: finish(runner, agent, "deploy eu", user="bo", **options),
    )
    assert together == ({"bo"} if reason == "stop" else {"ana", "bo"})
    assert alone == (together if replicas == "aa" else {"bo", UNKNOWN})


def test_a_chat_completion_whose_ending_was_not_seen_answers_nobody(sess, runner, api):
    class Renamed(OpenAIChatCompletionsModel):
        _fetch_response = inspect.unwrap(OpenAIChatCompletionsModel._fetch_response)

    api.outputs.append(({"content": "Hello."}, "stop"))
    asyncio.run(runner.run(Agent("ops", model=Renamed("m", api.client)), "hi", user="ana"))
    assert endings(sess) == ["unanswered"]


@pytest.mark.parametrize("fetch", [None, lambda self: None], ids=["renamed", "no longer async"])
def test_losing_the_method_that_fetches_a_completion_gives_a_warning(runner, monkeypatch, fetch):
    monkeypatch.setattr("hansard_openai_agents._private._watched_modules", set())
    monkeypatch.setattr(OpenAIChatCompletionsModel, "_fetch_response", fetch)
    with pytest.warns(RuntimeWarning, match="_fetch_response"):
        asyncio.run(runner.run(agent_of("Hello."), "hi", user="ana"))
    assert OpenAIChatCompletionsModel._fetch_response is fetch


def test_losing_a_models_client_gives_doubt_and_a_warning(sess, runner, api):
    api.outputs += [[ask("deploy", target="eu")], [say("Deployed.")]]
    agent = api.agent(tool_of("deploy"))
    agent.model._get_client = lambda: api.client
    del agent.model._client
    with pytest.warns(RuntimeWarning, match="_client"):
        asyncio.run(runner.run(agent, "deploy eu", user="bo", conversation_id="conv_1"))
    assert actions(sess) == [("deploy", {"bo", UNKNOWN}, "ok")]


FIRST_REPLIES = {
    "finished": (say("Noted."), "deploy eu", {"bo"}),
    "cut off": (say("I will", "incomplete"), "deploy eu", {"ana", "bo"}),
    "a question": (say("Shall I deploy eu?"), "yes", {"ana", "bo"}),
}


@pytest.mark.parametrize("replicas", ["aaa", "aab", "aba"])
@pytest.mark.parametrize("kept_by", ["conversation_id", "previous_response_id"])
@pytest.mark.parametrize(("reply", "text", "people"), FIRST_REPLIES.values(), ids=FIRST_REPLIES)
def test_a_history_at_the_provider_on_any_replica(tmp_path, api, reply, text, people, kept_by, replicas):
    api.outputs += [[say("Hello.")], [reply], [ask("deploy", target="eu")], [say("Deployed.")]]
    agent, last = api.agent(tool_of("deploy")), [None]

    def asks(user, text):
        async def run(runner):
            history = {kept_by: "conv_1" if kept_by == "conversation_id" else last[-1]}
            history["auto_previous_response_id"] = kept_by == "previous_response_id"
            last.append((await runner.run(agent, text, user=user, thread="t", **history)).last_response_id)

        return run

    alone, together = play(tmp_path, replicas, asks("cy", "hi"), asks("ana", "ship my fix"), asks("bo", text))
    assert together == people
    assert alone == (people if replicas == "aaa" else {"bo", UNKNOWN})


def test_a_conversation_that_cannot_be_read_may_hold_anyones_words(sess, runner, api):
    api.readable, steps = False, [[ask("deploy", target="eu")], [say("Deployed.")]]
    api.outputs += steps
    for agent in (api.agent(tool_of("deploy")), agent_of(*steps, tools=[tool_of("deploy")])):
        asyncio.run(runner.run(agent, "deploy eu", user="bo", conversation_id="conv_1"))
    assert actions(sess) == [("deploy", {"bo", UNKNOWN}, "ok")] * 2


def test_chat_completions(sess, runner, api):
    api.outputs += DEPLOYS
    agent = Agent("ops", model=OpenAIChatCompletionsModel("m", api.client), tools=[tool_of("deploy")])
    storage = SQLiteSession("t")
    asyncio.run(runner.run(agent, [said("priya", "deploy eu")], session=storage))
    assert asyncio.run(storage.get_items())[-1]["provider_data"], "without it, a reply is taken for an error's notice"
    assert (actions(sess), endings(sess)) == ([("deploy", {"priya"}, "ok")], ["ok"])


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # the server gives items back as it got them
def test_a_session_that_the_provider_stores(sess, runner, api):
    api.outputs.append([say("Hello.")])
    storage = OpenAIConversationsSession(openai_client=api.client)
    asyncio.run(runner.run(api.agent(), [said("priya", "hello there")], session=storage))
    assert "hello there" in json.dumps(api.stored)
    assert [(each.user_id, each.thread) for each in events(sess, "message")] == [("priya", "conv_1")]


def test_the_providers_own_calls_are_actions_that_no_guard_saw(sess, api, streamed):
    search = {"type": "web_search_call", "id": "ws", "status": "completed", "action": {"type": "search", "query": "q"}}
    mcp = {"type": "mcp_call", "id": "m", "name": "close_issue", "server_label": "git", "arguments": '{"n": 7}'}
    code = {"type": "code_interpreter_call", "id": "ci", "status": "incomplete", "code": "1/0", "container_id": "c"}
    api.outputs.append([search, mcp | {"error": "forbidden"}, code, say("Done.")])
    runner = HansardRunner(sess, guards=[only("*", {"priya"})])
    asyncio.run(finish(runner, api.agent(WebSearchTool()), "go", user="priya", streamed=streamed))
    statuses = {name: status for name, people, status in actions(sess) if people == {"priya"}}
    assert statuses == {"web_search": "ok", "close_issue": "error", "code_interpreter": "unknown"}
    assert results(sess)[1].meta == {"ran_at": "provider", "server": "git", "unguarded": True}


@pytest.mark.parametrize("by_state", [True, False], ids=["state", "input"])
@pytest.mark.parametrize("approve", [True, False])
def test_whoever_answers_the_providers_request_is_a_reviewer(sess, runner, api, approve, by_state):
    call = {"name": "close_issue", "server_label": "git", "arguments": '{"n": 7}'}
    ran = {"type": "mcp_call", "id": "m", "approval_request_id": "req", "output": "closed", **call}
    api.outputs += [[{"type": "mcp_approval_request", "id": "req", **call}], [*[ran] * approve, say("Done.")]]
    agent = api.agent(HostedMCPTool({"type": "mcp", "server_label": "git", "require_approval": "always"}))

    async def main():
        result = await runner.run(agent, "close 7", user="priya")
        state = await RunState.from_string(agent, result.to_state().to_string())
        (state.approve if approve else state.reject)(state.get_interruptions()[0])
        answer = {"type": "mcp_approval_response", "approval_request_id": "req", "approve": approve}
        await runner.run(agent, state if by_state else [*result.to_input_list(), answer], user="jordan")

    asyncio.run(main())
    assert actions(sess) == [("close_issue", {"priya"}, "ok" if approve else "denied")]
    assert reviews(sess) == [("jordan", "approved" if approve else "denied")]
