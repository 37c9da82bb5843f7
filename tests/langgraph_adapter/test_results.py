"""Each request is one action, with the arguments that ran and the way that it really ended."""

import asyncio
import threading
from contextlib import suppress

import pytest
from langchain.agents.middleware import LLMToolEmulator
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from examples.scripted_model import ask, together
from hansard._recorder.turn import Action
from hansard_langgraph import _private
from tests.langgraph_adapter.rig import APPROVE, agent, decide, gated, job, line, said, script, talk, work


@pytest.fixture(params=["invoke", "ainvoke"])
def send(request, host):
    def run(graph):
        result = getattr(graph, request.param)({"messages": [said("priya")]}, host.config())
        return asyncio.run(result) if request.param == "ainvoke" else result

    return run


def ended(host, name="a"):
    [result] = host.log.results(name)
    return result.status, result.meta


def test_an_emulated_tool_did_not_run(host, send):
    send(agent(*job("a"), middleware=[LLMToolEmulator(model=script("pretend"))]))
    assert ended(host) == ("not_run", {"answered_by": "middleware"})


def test_a_cache_in_a_tool_node(host, send):
    cached = ToolNode([work], wrap_tool_call=lambda asked, run: ToolMessage("old", tool_call_id=asked.tool_call["id"]))
    send(line(talk(script(ask("work", job="a"))), cached))
    assert ended(host) == ("not_run", {"answered_by": "middleware"})


def test_a_failure_that_a_node_reports(host, send):
    failure = {"messages": [ToolMessage("no", tool_call_id="c", status="error")]}
    send(line(talk(script(ask("work", "c", job="a"))), lambda state: failure))
    assert ended(host) == ("error", {"reported": True})


def by_arguments(each):
    def node(state):
        requests = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(str(each(asked["args"])), tool_call_id=asked["id"]) for asked in requests]}

    return node


def test_calls_run_without_their_ids(host, send):
    send(line(talk(script(together(ask("work", job="a"), ask("work", job="b")))), by_arguments(work.invoke)))
    assert [(r.status, r.output) for name in "ab" for r in host.log.results(name)] == [("ok", "did a"), ("ok", "did b")]


def test_a_call_run_without_its_id_after_a_pause(host, later):
    graph = line(talk(script(ask("work", job="a"))), by_arguments(lambda args: interrupt("go?") and work.invoke(args)))
    host.send(graph, said("priya"))
    later()
    host.resume(graph, Command(resume=True), "lee")
    assert (host.log.statuses("a"), host.log.reviews("a")) == (["paused", "ok"], [("lee", "approved")])


FAILURE = ToolMessage("no", tool_call_id="c", status="error")


@pytest.mark.parametrize(
    "wrapped",
    [ToolException("no"), ValueError("no"), [FAILURE], Command(update={"messages": [FAILURE, AIMessage("x")]})],
)
def test_a_failure_however_it_is_wrapped(host, wrapped):
    @tool("work")
    def failing(job: str):
        """Fail."""
        if isinstance(wrapped, ToolException):
            raise wrapped
        return wrapped

    failing.handle_tool_error = True
    failing.invoke({"job": "a"}, host.config("priya"))
    assert host.log.statuses("a") == ["error"]


class Options(BaseModel):
    force: bool = False


@pytest.mark.parametrize(
    ("extra", "ran"),
    [
        ({}, None),
        ({"hosts": ["x"]}, None),
        ({"dry_run": True}, {"count": 1, "hosts": None, "options": None}),
        ({"count": "3"}, {"count": 3, "hosts": None, "options": None}),
        ({"options": {"force": "yes", "dry_run": True}}, {"count": 1, "hosts": None, "options": {"force": True}}),
    ],
)
def test_the_arguments_are_those_that_the_tool_received(host, send, extra, ran):
    @tool("work")
    def typed(job: str, count: int = 1, hosts: list[str] | None = None, options: Options | None = None):
        """Use up the hosts."""
        return hosts and hosts.pop()

    send(agent(ask("work", job="a", **extra), "done", tools=[typed]))
    assert host.log.results("a")[0].args == (ran and {"job": "a", **ran})


@pytest.mark.parametrize("id", ["", " ", "same"])
def test_decisions_find_their_calls_whatever_the_ids(host, later, id):
    calls = [
        {"name": name, "args": {"job": job}, "id": id} for name, job in [("drop", "a"), ("work", "b"), ("drop", "c")]
    ]
    bot = gated(AIMessage("", tool_calls=calls), "done")
    host.send(bot, said("priya"))
    later()
    host.resume(bot, decide(APPROVE, APPROVE), "lee")
    assert [host.log.results(name)[-1].output for name in "abc"] == ["dropped a", "did b", "dropped c"]
    assert [len(host.log.reviews(name)) for name in "abc"] == [1, 0, 1]


def test_a_call_with_no_id_at_all(host):
    reply = AIMessage("", tool_calls=[{"name": "work", "args": {"job": "a"}, "id": None}])
    with suppress(TypeError):  # ToolNode runs it, and then cannot make its result
        host.send(agent(reply, "done"), said("priya"))
    assert (host.log.people("a"), host.log.statuses("a")) == ({"priya"}, ["ok"])


def test_a_large_result_is_written_off_the_event_loop(host, monkeypatch):
    threads, write = [], Action.result
    monkeypatch.setattr(Action, "result", lambda *a, **k: threads.append(threading.current_thread()) or write(*a, **k))

    @tool("work")
    async def large(job: str):
        """Return much."""
        return "word " * 50_000

    asyncio.run(agent(*job("a"), tools=[large]).ainvoke({"messages": [said("priya")]}, host.config()))
    assert (host.log.statuses("a"), threading.current_thread() in threads) == (["ok"], False)


def test_losing_sight_of_the_framework_s_frames_warns_and_claims_less(host, monkeypatch, caplog):
    monkeypatch.setattr(_private, "_MAX_FRAMES", 0)
    _private.warn.cache_clear()
    work.invoke({"job": "a"}, host.config("priya"))
    assert ended(host) == ("ok", {"reported": True})
    assert "the arguments that a tool received" in caplog.text
