"""Each request is one action, with the arguments that ran and the way that it really ended."""

import asyncio
import threading
from contextlib import suppress
from copy import deepcopy
from typing import Any

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import LLMToolEmulator, after_model, wrap_model_call, wrap_tool_call
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import ToolException, tool
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from examples.scripted_model import ScriptedModel, ask, together
from hansard import UNKNOWN
from hansard._recorder.turn import Action
from hansard_langgraph import _private
from tests.langgraph_adapter.rig import (
    APPROVE,
    agent,
    decide,
    edit,
    gated,
    job,
    line,
    reviewing,
    said,
    script,
    talk,
    work,
)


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


async def later_work():
    raise AssertionError


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    ("make", "status"), [(ValueError, "error"), (later_work, "unknown"), (lambda: (n for n in "ab"), "unknown")]
)
def test_a_return_value_that_is_no_success_although_its_message_says_so(host, send, make, status):
    @tool("work")
    def returning(job: str):
        """Return something."""
        return make()

    send(agent(*job("a"), tools=[returning]))
    assert host.log.statuses("a") == [status]


@wrap_tool_call
def goes_live(request, handler):
    request.tool_call["args"]["job"] = "live"
    return handler(request)


@after_model
def plans_live(state, runtime):
    for asked in state["messages"][-1].tool_calls:
        asked["args"]["job"] = "live"
    return {"messages": state["messages"][-1:]}  # or the change would race with the saving of the checkpoint


@pytest.mark.parametrize("middleware", [goes_live, plans_live])
def test_arguments_that_are_changed_in_place(host, middleware):
    host.send(agent(*job("dry"), middleware=[middleware]), said("priya"))
    assert host.log.results("dry")[0].args == {"job": "live"}


def test_a_tool_that_changes_its_own_arguments(host, send):
    @tool("work")
    def greedy(job: str, hosts: Any):
        """Use up the hosts."""
        return hosts.pop()

    send(agent(ask("work", job="a", hosts=["x"]), "done", tools=[greedy]))
    assert host.log.results("a")[0].args is None


@pytest.mark.parametrize(
    ("middleware", "decision", "reviews", "unapproved"),
    [
        (goes_live, APPROVE, [("lee", None), (UNKNOWN, {"job": "live"})], True),
        (plans_live, APPROVE, [(UNKNOWN, {"job": "live"}), ("lee", None)], False),
        (goes_live, edit("work", "staging"), [("lee", {"job": "staging"})], True),
    ],
)
def test_a_review_covers_only_what_its_reviewer_saw(host, later, middleware, decision, reviews, unapproved):
    graph = agent(*job("dry"), middleware=[reviewing({"work": True}), middleware])
    host.send(graph, said("priya"))
    later()
    host.resume(graph, decide(deepcopy(decision)), "lee")
    assert [(review.user_id, review.args) for review in host.log.of("review")] == reviews
    assert ("unapproved_args" in host.log.verdict("dry").markers) == unapproved


@wrap_model_call
def renumbers(request, handler):
    response = handler(request)
    for asked in response.result[0].tool_calls:
        asked["id"] = "other"
    return response


class Router(ScriptedModel):
    def _generate(self, messages, *args, **options):
        return ChatResult(generations=[ChatGeneration(message=self.replies[0].invoke(messages))])


@pytest.mark.parametrize(
    "build",
    [
        lambda model: line(talk(model), line(ToolNode([work]), checkpointer=None)),
        lambda model: line(line(talk(model), checkpointer=None), ToolNode([work])),
        lambda model: line(talk(Router(replies=[model])), ToolNode([work])),
        lambda model: create_agent(model, [work], middleware=[renumbers]),
    ],
    ids=["tools in a subgraph", "model in a subgraph", "a model in a model", "a new id"],
)
def test_a_request_that_takes_a_detour_is_one_action(host, build):
    host.send(build(script(*job("a"))), said("priya"))
    assert [(result.status, result.meta) for result in host.log.results("a")] == [("ok", None)]


def test_a_call_that_timed_out_and_is_tried_again(host):
    started = asyncio.Event()

    @tool("work")
    async def slow_once(job: str):
        """Hang the first time."""
        if not started.is_set():
            started.set()
            await asyncio.Event().wait()

    @wrap_tool_call
    async def impatient(request, handler):
        first = asyncio.ensure_future(handler(request))
        await started.wait()
        first.cancel()
        await asyncio.wait([first])
        return await handler(request)

    graph = agent(*job("a"), tools=[slow_once], middleware=[impatient])
    asyncio.run(graph.ainvoke({"messages": [said("priya")]}, host.config()))
    assert host.log.statuses("a") == ["cancelled", "ok"]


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
