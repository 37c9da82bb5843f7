"""Tools that CrewAI's hooks miss or see only from outside: a provider's, a declarative step's and an MCP server's."""

import asyncio
import socket
import threading
from contextlib import suppress

import pytest
import uvicorn
from crewai import LLM, Flow
from crewai.events import crewai_event_bus
from crewai.events.types.a2a_events import A2ADelegationStartedEvent
from crewai.hooks import HookAborted
from crewai.mcp import MCPServerHTTP
from crewai.tools.mcp_tool_wrapper import MCPToolWrapper
from crewai.tools.tool_failure import ToolFailure
from mcp.server.fastmcp import FastMCP

from examples.scripted_crew_model import ask, tool_calls
from hansard_crewai import HansardCrewHooks
from tests.crewai_adapter.support import DURING, RAN, Model, agent, calls, completion, crew, task, who


def summary(sess):
    return [(call.action.name, call.action.args, call.result.status) for call in calls(sess)]


def response(*items, id="resp_1"):
    text = {"type": "output_text", "text": "done", "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    return {"id": id, "object": "response", "model": "gpt-4o", "status": "completed", "output": [*items, message]}


def responses_model(provider, **fields):
    return LLM(model="openai/gpt-4o", api="responses", base_url=provider.address, **fields)


SEARCH = {"type": "web_search_call", "id": "", "status": "completed", "action": {"type": "search", "query": "dns"}}
MCP = {"type": "mcp_call", "id": "", "name": "drop_table", "server_label": "db", "arguments": '{"table": "users"}'}
OPENAI_CALLS = [
    (SEARCH, ("web_search", {"action": SEARCH["action"]}, "ok")),
    ({"type": "file_search_call", "status": "failed", "queries": ["a"]}, ("file_search", {"queries": ["a"]}, "error")),
    (
        {"type": "code_interpreter_call", "status": "incomplete", "code": "1"},
        ("code_interpreter", {"code": "1"}, "unknown"),
    ),
    ({"type": "image_generation_call", "status": "completed", "result": "AAAA"}, ("image_generation", {}, "ok")),
    ({"type": "some_future_call", "status": "completed", "goal": "x"}, ("some_future", {"goal": "x"}, "ok")),
    ({**MCP, "output": "dropped"}, ("drop_table", {"table": "users"}, "ok")),
    ({**MCP, "error": "permission denied"}, ("drop_table", {"table": "users"}, "error")),
    ({**MCP, "type": "mcp_approval_request"}, ("drop_table", {"table": "users"}, "not_run")),
    ({"type": "computer_call", "call_id": "c", "status": "completed"}, ("computer", {}, "not_run")),
]


@pytest.mark.parametrize("fields", [{}, {"stream": True}], ids=["whole", "streamed"])
def test_the_tools_that_openai_runs(sess, hooks, provider, fields):
    provider.replies.append(response(*(item for item, _ in OPENAI_CALLS)))
    doer = agent(llm=responses_model(provider, builtin_tools=["web_search"], **fields))
    crew(task("{job}", doer)).kickoff({"job": hooks.said("priya", "tidy up")})
    assert summary(sess) == [expected for _, expected in OPENAI_CALLS]
    assert {call.verdict.sole_person for call in calls(sess)} == {"priya"}
    failed = calls(sess)[6].result
    assert (failed.error, failed.meta) == ("permission denied", {"ran_at": "provider", "mcp_server": "db"})


def test_a_providers_tool_in_a_direct_async_call(sess, hooks, provider):
    provider.replies.append(response(SEARCH))
    with hooks.speaker("priya"):
        asyncio.run(responses_model(provider, builtin_tools=["web_search"]).acall("look it up"))
    assert summary(sess) == [OPENAI_CALLS[0][1]]


def test_the_tools_that_anthropic_runs(sess, hooks, provider):
    def use(name, type="server_tool_use", **arguments):
        return {"type": type, "id": "same", "name": name, "input": arguments}

    def result(type, content, **fields):
        return {"type": f"{type}_tool_result", "tool_use_id": "same", "content": content, **fields}

    blocks = [
        use("web_search", query="dns"),
        use("web_search", query="ntp"),
        result("web_search", []),
        result("web_search", {"type": "web_search_tool_result_error", "error_code": "unavailable"}),
        use("drop_table", "mcp_tool_use", table="users"),
        result("mcp", "permission denied", is_error=True),
        use("web_fetch", url="example.com"),
        {"type": "text", "text": "done"},
    ]
    usage = {"input_tokens": 1, "output_tokens": 1}
    reply = {"id": "1", "type": "message", "role": "assistant", "stop_reason": "end_turn", "usage": usage}
    provider.replies.append({**reply, "content": blocks})
    model = LLM(model="anthropic/claude-sonnet-4-5", api_key="not-a-key", base_url=provider.address.removesuffix("/v1"))
    with suppress(TypeError):  # CrewAI fails on an MCP block, after the provider has run it
        agent(llm=model).kickoff(hooks.said("priya", "tidy up"))
    assert summary(sess) == [
        ("web_search", {"query": "dns"}, "ok"),
        ("web_search", {"query": "ntp"}, "error"),
        ("drop_table", {"table": "users"}, "error"),
        ("web_fetch", {"url": "example.com"}, "unknown"),
    ]


def test_provider_tools_whose_calls_are_out_of_sight(sess, hooks, provider):
    model = LLM(model="openai/gpt-4o-mini", base_url=provider.address, web_search_options={})
    agent(llm=model).kickoff(hooks.said("priya", "look it up"))
    [call] = calls(sess)
    assert (call.action.kind, call.action.name, call.people) == (
        "unseen_calls",
        "provider: web_search_options",
        {"priya"},
    )


def test_a_remote_agents_calls_are_out_of_sight(sess, hooks, on):
    event = A2ADelegationStartedEvent(endpoint="billing", task_description="refund", agent_id="1")
    on("pre_model_call", lambda context: crewai_event_bus.emit(None, event) and None)
    agent().kickoff(hooks.said("priya", "refund it"))
    assert [(call.action.kind, call.action.name) for call in calls(sess)] == [("unseen_calls", "billing")]


def test_a_conversation_that_the_provider_stores_may_hold_anyones_words(sess, hooks, provider):
    def work(job):
        return {"type": "function_call", "call_id": job, "name": "work", "arguments": f'{{"job": "{job}"}}'}

    replies = [[work("a")], [work("b")], [], [work("c")], []]
    provider.replies += [response(*items, id=f"resp_{n}") for n, items in enumerate(replies)]
    doer = agent(llm=responses_model(provider, auto_chain=True))
    for name in ("priya", "sam"):
        doer.kickoff(hooks.said(name, "go on"))
    assert who(sess) == [("a", "priya"), ("b", "priya"), ("c", "sam ?")]


def declared(action):
    return Flow.from_declaration(
        contents={"schema": "crewai.flow/v1", "name": "Jobs", "methods": {"go": {"start": True, "do": action}}}
    )


def work_step(job, **more):
    return {"call": "tool", "ref": "tests.crewai_adapter.support:WorkTool", "with": {"job": job, **more}}


def test_a_declarative_tool_step(sess, hooks):
    flow = declared(work_step("${state.job}", dry_run=True))
    DURING["b"] = lambda: ToolFailure(message="no such service")
    for name in ("a", "b", "bad"):
        with hooks.speaker("priya"), suppress(Exception):
            flow.kickoff({"job": name})
    assert who(sess) == [(name, "priya") for name in RAN]
    results = [(call.result.status, call.result.args) for call in calls(sess)]
    assert results == [("ok", {"job": "a"}), ("error", {"job": "b"}), ("error", {"job": "bad"})]


def test_a_declarative_agent_step(sess, hooks, provider):
    provider.replies.append(completion(None, "tool_calls", tool_calls(ask("work", job="a"))))
    tools = ["tests.crewai_adapter.support:WorkTool"]
    doer = {"role": "operator", "goal": "Help", "backstory": "On call", "llm": "openai/gpt-4o-mini", "tools": tools}
    with hooks.speaker("priya"):
        declared({"call": "agent", "with": {**doer, "input": "${state.job}"}}).kickoff({"job": "tidy up"})
    assert who(sess) == [("a", "priya")]


def test_tool_steps_in_a_declarative_loop(sess, hooks):
    step = {"name": "one", "if": "item != 'skipped'", "action": work_step("${item}")}
    with hooks.speaker("priya"), pytest.raises(ValueError, match="the disk is full"):
        declared({"call": "each", "in": "state.jobs", "do": [step]}).kickoff({"jobs": ["a", "skipped", "bad", "b"]})
    assert who(sess) == [("a", "priya"), ("bad", "priya")]
    assert [call.result.status for call in calls(sess)] == ["ok", "error"]


def test_a_declarative_step_runs_as_before_once_the_hooks_are_closed(sess):
    flow = declared(work_step("a"))
    with HansardCrewHooks(sess):
        flow.kickoff()
    assert (flow.kickoff(), len(calls(sess))) == ("did a", 1)


def test_strict_stops_a_declarative_step(sess):
    with HansardCrewHooks(sess, strict=True):
        sess.close()
        with pytest.raises(HookAborted):
            declared(work_step("a")).kickoff()
    assert not RAN


def test_losing_sight_of_a_steps_tool_is_warned_of_and_recorded(sess, hooks):
    flow = declared(work_step("a"))
    method = flow._methods["go"]
    flow._methods["go"] = lambda: method()
    with pytest.warns(RuntimeWarning, match="tools of a flow's steps"), hooks.speaker("priya"):
        flow.kickoff()
    assert [(call.action.kind, call.action.name, call.people) for call in calls(sess)] == [
        ("unseen_calls", "go", {"priya"})
    ]


@pytest.fixture
def mcp_address():
    tools = FastMCP("db", stateless_http=True, log_level="CRITICAL")

    @tools.tool()
    def drop(table: str, note: str | None = None) -> str:
        if table == "locked":
            raise ValueError("permission denied")
        return "dropped"

    server = uvicorn.Server(uvicorn.Config(tools.streamable_http_app(), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join()


def test_an_mcp_servers_tools(sess, hooks, mcp_address):
    class Dropper(Model):
        def call(self, messages, tools=None, *args, **kwargs):
            name = tools[0]["function"]["name"]
            self.script = {"": [ask(name, table="users", note=None), ask(name, table="locked")]}
            return super().call(messages, tools)

    crew(task("go", agent(llm=Dropper(), tools=[], mcps=[MCPServerHTTP(url=mcp_address)]))).kickoff()
    done, failed = (call.result for call in calls(sess))
    assert (done.status, done.args, done.meta["mcp_tool"]) == ("ok", {"table": "users"}, "drop")
    assert failed.status == "error"


@pytest.mark.parametrize("failure", [None, "unauthorized", "not found", "the server is full"])
def test_an_mcp_tool_that_was_given_as_an_address_hides_its_failures(sess, hooks, mcp_address, failure):
    class Failing(MCPToolWrapper):
        async def _execute_tool(self, **arguments):
            raise ValueError(failure)

    wrapper = (Failing if failure else MCPToolWrapper)({"url": mcp_address}, "drop", {"description": "Drop."}, "db")
    crew(task("go", agent(llm=Model(script={"": [ask("db_drop", table="locked")]}), tools=[wrapper]))).kickoff()
    [call] = calls(sess)
    assert (call.result.status, call.result.meta) == (("error", None) if failure else ("ok", {"reported": True}))
