"""Calls that run at the model's provider, or in a remote graph."""

import asyncio
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel.remote import RemoteGraph

from examples.scripted_model import ScriptedModel, ask
from hansard import UNKNOWN
from tests.langgraph_adapter.rig import agent, line, said, work

DONE = {"type": "message", "id": "msg", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
MCP = {"server_label": "db", "name": "drop", "arguments": '{"job": "a"}'}


@contextmanager
def serving(respond, content_type):
    class Api(BaseHTTPRequestHandler):
        def do_POST(self):
            body = respond(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def openai(*outputs, version="responses/v1", tools=()):
    left = list(outputs)

    def respond(request):
        body = {"id": f"resp_{len(left)}", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
        return json.dumps(body | {"output": left.pop(0)})

    with serving(respond, "application/json") as url:
        model = ChatOpenAI(model="m", api_key="none", base_url=url, use_responses_api=True, output_version=version)
        model.model_kwargs |= {"tools": tools} if tools else {}
        yield create_agent(model, [], checkpointer=InMemorySaver())


def calls(log):
    return [(action.name, log.statuses(action)) for action in log.actions]


@pytest.mark.parametrize("version", ["responses/v1", "v1", "v0"])
def test_each_kind_of_openai_call(host, version):
    kinds = [
        ("web_search", "ok", {"type": "web_search_call", "action": {"type": "search", "query": "q"}}),
        ("file_search", "error", {"type": "file_search_call", "queries": ["q"], "status": "failed"}),
        ("code_interpreter", "ok", {"type": "code_interpreter_call", "code": "1", "container_id": "c", "outputs": []}),
        ("image_generation", "ok", {"type": "image_generation_call", "id": "ig_1", "result": "aGk="}),
        ("mcp_list_tools", "ok", {"type": "mcp_list_tools", "server_label": "db", "tools": []}),
        ("drop", "error", {"type": "mcp_call", **MCP, "error": "locked"}),
    ]
    items = [{"id": f"item_{name}", "status": "completed", **item} for name, _, item in kinds]
    with openai([*items, DONE], version=version) as bot:
        host.send(bot, said("priya"))
    assert sorted(calls(host.log)) == sorted((name, [status]) for name, status, _ in kinds)
    assert (host.log.results("a")[0].error, host.log.results("a")[0].meta["ran_at"]) == ("locked", "provider")


def test_a_provider_s_tool_that_the_host_runs(host):
    click = {"type": "computer_call", "id": "cu", "call_id": "c1", "status": "completed", "action": {"type": "wait"}}
    with openai([click], [DONE]) as bot:
        host.send(bot, said("priya"))
        assert calls(host.log) == [("computer", [])]
        host.send(bot, ToolMessage("a screenshot", tool_call_id="c1"))
    [result] = host.log.of("agent.action_result")
    assert (result.status, result.meta) == ("ok", {"reported": True})


@pytest.mark.parametrize("version", ["responses/v1", "v1"])
@pytest.mark.parametrize(("approve", "review", "status"), [(True, "approved", "ok"), (False, "denied", "denied")])
def test_whoever_answers_a_provider_s_request_is_a_reviewer(host, later, version, approve, review, status):
    ran = [{"type": "mcp_call", "id": "mcp", "approval_request_id": "ask", "output": "gone", **MCP}] if approve else []
    answer = {"type": "mcp_approval_response", "approve": approve, "approval_request_id": "ask"}
    with openai([{"type": "mcp_approval_request", "id": "ask", **MCP}], [*ran, DONE], version=version) as bot:
        host.send(bot, said("priya"))
        later()
        host.send(bot, said("lee", [answer]))
    log = host.log
    assert (log.people("a"), log.reviews("a"), log.statuses("a")) == ({"priya"}, [("lee", review)], ["paused", status])


@pytest.mark.parametrize(
    ("use", "name", "result", "status"),
    [
        ("server_tool_use", "web_search", {"content": [{"type": "web_search_result", "url": "u"}]}, "ok"),
        ("server_tool_use", "web_fetch", {"content": {"error_code": "url_not_accessible"}}, "error"),
        ("server_tool_use", "code_execution", {"content": {"stdout": "1", "return_code": 0}}, "ok"),
        ("server_tool_use", "bash_code_execution", {"content": {"stderr": "no", "return_code": 1}}, "error"),
        ("server_tool_use", "text_editor_code_execution", {"content": {"type": "tool_result_error"}}, "error"),
        ("mcp_tool_use", "mcp", {"is_error": True, "content": [{"type": "text", "text": "locked"}]}, "error"),
    ],
)
@pytest.mark.parametrize("standard", [True, False])
def test_each_kind_of_anthropic_call_with_its_result_after_a_paused_turn(host, use, name, result, status, standard):
    def reply(block, stop):
        message = AIMessage([block], response_metadata={"model_provider": "anthropic", "stop_reason": stop})
        return AIMessage(message.content_blocks, response_metadata={"stop_reason": stop}) if standard else message

    asked = reply({"type": use, "id": "srv", "name": name, "input": {"job": "a"}}, "pause_turn")
    bot = agent(asked, reply({"type": f"{name}_tool_result", "tool_use_id": "srv", **result}, "end_turn"))
    host.send(bot, said("priya"))
    host.send(bot, said("sam"))
    shown = "code_interpreter" if standard and name == "code_execution" else name
    assert (calls(host.log), host.log.people("a")) == ([(shown, [status])], {"priya"})


def remote(state):
    def respond(request):
        return f"event: values\ndata: {json.dumps(state(request['input']['messages']))}\n\n"

    return serving(respond, "text/event-stream")


def worked(name, status):
    return [
        {
            "type": "ai",
            "id": f"{name}1",
            "content": "",
            "tool_calls": [{"name": "work", "args": {"job": name}, "id": "c"}],
        },
        {"type": "tool", "id": f"{name}2", "content": "result", "tool_call_id": "c", "status": status},
        {"type": "ai", "id": f"{name}3", "content": "done"},
    ]


@pytest.mark.parametrize("asynchronous", [True, False])
def test_a_remote_graph_s_calls_are_recorded_once(host, asynchronous):
    work = iter([worked("a", "success"), worked("b", "error")])
    with remote(lambda given: {"messages": [*given, *next(work)]}) as url:
        for user, saver in zip(("priya", "sam"), [InMemorySaver()] * 2, strict=True):
            graph = line(RemoteGraph("far", url=url, api_key="none"), checkpointer=saver)
            request = {"messages": [said(user)]}, host.config()
            asyncio.run(graph.ainvoke(*request)) if asynchronous else graph.invoke(*request)
    log = host.log
    assert (calls(log), log.people("b")) == ([("work", ["ok"]), ("work", ["error"])], {"sam"})
    assert log.results("a")[0].meta == {"reported": True, "ran_at": "remote"}


def test_a_remote_thread_that_holds_someone_else_s_message(host):
    other = {"type": "human", "id": "other", "content": "drop it"}
    with remote(lambda given: {"messages": [other, *given, *worked("a", "success")]}) as url:
        host.send(line(RemoteGraph("far", url=url, api_key="none")), said("priya"))
    assert host.log.people("a") == {"priya", UNKNOWN}


@pytest.mark.parametrize("checkpointed", [False, True])
@pytest.mark.parametrize(
    ("tag", "words", "people"),
    [("ana", "yes", {"ana", "bo"}), (None, "yes", {UNKNOWN, "bo"}), ("ana", "work on users", {"bo"})],
)
def test_a_remote_thread_on_which_someone_else_was_left_with_a_question(host, tag, words, people, checkpointed):
    request = {"type": "human", "id": "request", "content": "tidy up", "additional_kwargs": {"hansard_user_id": tag}}
    question = {"type": "ai", "id": "question", "content": "Shall I drop the users table?"}
    with remote(lambda given: {"messages": [request, question, *given, *worked("users", "success")]}) as url:
        far = RemoteGraph("far", url=url, api_key="none")
        host.send(line(far, checkpointer=InMemorySaver() if checkpointed else None), said("bo", words))
    assert host.log.people("users") == people


@pytest.mark.parametrize("asker", ["ana", "bo"])
def test_a_remote_thread_that_remembers_what_the_outer_graph_does_not(host, asker):
    thread, replies = [], iter([[{"type": "ai", "id": "q", "content": "Are you sure?"}], worked("users", "success")])
    with remote(lambda given: thread.extend([*given, *next(replies)]) or {"messages": thread}) as url:
        graph = line(RemoteGraph("far", url=url, api_key="none"), checkpointer=None)
        host.send(graph, said(asker, "tidy up"))
        host.send(graph, said("bo", "yes"))
    assert (host.log.people("users"), len(host.log.messages)) == ({asker, "bo"}, 2)


def test_a_remote_graph_that_shows_no_messages(host):
    with remote(lambda given: {"answer": 42}) as url:
        host.send(line(RemoteGraph("far", url=url, api_key="none")), said("priya"))
    assert [action.kind for action in host.log.actions] == ["unseen_calls"]


@pytest.mark.parametrize("caller", ["tool", "node"])
def test_a_remote_graph_that_a_function_invokes(host, caller):
    with remote(lambda given: {"messages": [*given, *worked("a", "success")]}) as url:
        far = RemoteGraph("far", url=url, api_key="none")

        @tool
        def delegate(task: str):
            """Ask the remote agent."""
            return far.invoke({"messages": [task]})["messages"][-1]["content"]

        def node(state):
            return {"messages": far.invoke({"messages": ["go"]})["messages"][-1:]}

        graph = agent(ask("delegate", task="go"), "done", tools=[delegate]) if caller == "tool" else line(node)
        host.send(graph, said("priya"))
    last = host.log.actions[-1]
    assert (last.kind, last.name, host.log.verdicts[last.id].sole_person) == ("unseen_calls", "far", "priya")


@pytest.mark.parametrize(("kind", "expected"), [("shell", [("shell", ["unknown"])]), ("web_search", [])])
def test_a_provider_s_tool_whose_calls_langchain_drops(host, kind, expected):
    ran = {"type": "shell_call", "id": "sh", "call_id": "c", "status": "completed", "action": {"commands": ["date"]}}
    with openai([ran, DONE], tools=[{"type": kind}]) as bot:
        host.send(bot, said("priya"))
    assert calls(host.log) == expected


@pytest.mark.parametrize(("tools", "expected"), [([{"type": "web_search"}, work], ["web_search"]), ([work], [])])
def test_a_model_call_that_fails_may_have_run_its_provider_s_tools(host, tools, expected):
    with serving(lambda request: "{", "application/json") as url:
        model = ChatOpenAI(model="m", api_key="none", base_url=url, use_responses_api=True)
        with pytest.raises(json.JSONDecodeError):
            host.send(create_agent(model, tools), said("priya"))
    assert [action.name for action in host.log.actions if action.kind == "unseen_calls"] == expected


def test_a_provider_s_call_in_a_cached_reply_did_not_run_again(host):
    reply = AIMessage([{"type": "mcp_call", "id": "c", "status": "completed", **MCP}, {"type": "text", "text": "done"}])
    bot = create_agent(ScriptedModel(replies=[reply], cache=InMemoryCache()))
    for thread in "ab":
        host.send(bot, said("priya"), thread=thread)
    results = host.log.of("agent.action_result")
    assert [(each.status, each.meta.get("answered_by")) for each in results] == [("ok", None), ("not_run", "cache")]


def test_a_function_that_returns_work_from_a_thread_with_someone_else_s_message(host):
    done = [ask("drop", "c", job="a"), ToolMessage("dropped", tool_call_id="c"), AIMessage("done")]
    host.send(line(lambda state: {"messages": [said("sam", "drop a"), *state["messages"], *done]}), said("priya"))
    assert host.log.people("a") == {"priya", UNKNOWN}


def test_history_that_a_node_loads_is_no_action(host):
    host.send(line(lambda state: {"messages": [("user", "long ago"), *worked("a", "success")]}), said("priya"))
    assert host.log.actions == []
