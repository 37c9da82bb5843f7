"""Guards and `hansard.current` on real agents. The conformance suite has the cases that every adapter shares."""

import asyncio
from contextlib import suppress
from datetime import datetime

import pytest
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langchain_core.tools import tool
from langgraph.prebuilt import ToolNode

import hansard
from examples.scripted_model import ask, together
from hansard.guards import only, second_person
from hansard_langgraph import HansardCallbackHandler
from tests.langgraph_adapter.rig import APPROVE, Host, agent, decide, edit, gated, job, line, said, script, talk, work

STAFF = only(["work", "drop"], {"priya", "lee"})


def guard(host, *guards):
    host.handler = HansardCallbackHandler(host.sess, guards=guards)
    return [host.handler.middleware()]


def test_the_model_is_told_why_and_the_thread_goes_on(host):
    graph = agent(*job("a"), *job("b"), middleware=guard(host, STAFF))
    *_, told, reply = host.send(graph, said("jordan"))["messages"]
    assert (told.text, told.status) == ("work was refused: jordan asked for it, and is not allowed to", "error")
    assert reply.text == "done"
    assert host.send(graph, said("priya", "do b"))["messages"][-2].text == "did b"
    assert [host.log.statuses(name) for name in "ab"] == [["denied"], ["ok"]]


def test_without_the_middleware_the_refusal_is_raised(host):
    guard(host, STAFF)
    with pytest.raises(hansard.Refused):
        host.send(agent(*job("a")), said("jordan"))
    with pytest.raises(hansard.Refused):
        work.invoke({"job": "b"}, host.config("jordan"))
    assert ([host.log.statuses(name) for name in "ab"], host.log.endings) == ([["denied"]] * 2, ["error"] * 2)


def test_the_middleware_refuses_a_run_that_lacks_the_handler(host):
    graph = agent(*job("a"), middleware=guard(host, STAFF), checkpointer=None)
    assert "not among this run's callbacks" in graph.invoke({"messages": [said("priya")]})["messages"][-2].text


@pytest.mark.parametrize(
    ("reviewer", "decision", "status"), [("lee", APPROVE, "ok"), ("jordan", edit("drop", "b"), "denied")]
)
def test_guards_see_the_review_that_a_later_process_takes(host, later, reviewer, decision, status):
    graph = gated(ask("drop", job="a"), "done")
    host.send(graph, said("priya"))
    later()
    guard(host, STAFF, second_person("drop"))
    with suppress(hansard.Refused):
        host.resume(graph, decide(decision), reviewer)
    assert host.log.statuses("a") == ["paused", status]


def test_async_permissions_wait_side_by_side_on_the_agents_loop(host):
    async def main():
        both = asyncio.Barrier(2)

        async def may(user):
            await asyncio.wait_for(both.wait(), 10)
            return user == "priya"

        graph = agent(
            together(ask("work", job="a"), ask("work", job="b")), "done", middleware=guard(host, only("*", may))
        )
        await asyncio.wait_for(graph.ainvoke({"messages": [said("priya")]}, host.config()), 60)

    asyncio.run(main())
    assert [host.log.statuses(name) for name in "ab"] == [["ok"], ["ok"]]


@pytest.mark.parametrize("on_a_loop", [False, True])
def test_current_is_each_tools_own_call(host, on_a_loop):
    seen = {}

    def note(name):
        request = hansard.current()
        seen[name] = request.name, request.args["job"], request.verdict.people

    @tool
    def plain(job: str):
        """Do a job, partly in a thread."""
        with ContextThreadPoolExecutor() as pool:
            pool.submit(note, job).result()

    @tool
    async def waits(job: str):
        """Do a job."""
        await asyncio.sleep(0)
        note(job)

    @tool
    def delegate(job: str):
        """Hand a job on."""
        agent(ask("plain", job="inner"), "done", tools=[plain], checkpointer=None).invoke({"messages": ["go"]})
        note(job)

    names = {"a": "plain", "b": "waits" if on_a_loop else "plain", "c": "delegate"}
    graph = agent(
        together(*(ask(name, job=job) for job, name in names.items())), "done", tools=[plain, waits, delegate]
    )
    request = {"messages": [said("priya")]}, host.config()
    asyncio.run(graph.ainvoke(*request)) if on_a_loop else graph.invoke(*request)
    assert seen == {job: (name, job, ("priya",)) for job, name in (names | {"inner": "plain"}).items()}
    with pytest.raises(hansard.NoCurrentCallError):
        hansard.current()


@pytest.mark.parametrize(("requester", "status"), [("jordan", "denied"), (None, "denied"), ("lee", "ok")])
@pytest.mark.parametrize("seen_before", [False, True])
def test_a_yes_on_another_replica_counts_the_words_that_its_log_lacks(tmp_path, requester, status, seen_before):
    here, there = Host(tmp_path / "here"), Host(tmp_path / "there")
    replies = [*["Hello."] * seen_before, "Shall I do job_4711?", "Hello again.", *job("job_4711")]
    graph = agent(*replies)
    if seen_before:
        here.send(graph, said("priya", "hello"))
    there.send(graph, said(requester, "please do job_4711"))
    here.send(graph, said("priya", "hello"))
    here.restart()
    guard(here, STAFF)
    with suppress(hansard.Refused):
        here.send(graph, said("priya", "yes"))
    assert here.log.statuses("job_4711") == [status]


def test_a_tool_node_can_tell_the_model(host):
    def tell(error: hansard.Refused) -> str:
        return str(error)

    guard(host, STAFF)
    graph = line(talk(script(ask("work", job="a"))), ToolNode([work], handle_tool_errors=tell))
    assert host.send(graph, said("jordan"))["messages"][-1].text.startswith("work was refused")


@pytest.mark.parametrize(
    ("args", "marked"),
    [
        ({"at": "2027-01-02T10:00Z", "hosts": ["b", "a"]}, False),
        ({"at": "2027-01-02T10:00Z", "hosts": [], "dry_run": True}, True),
    ],
)
def test_a_schemas_types_and_defaults_keep_an_approval_and_a_dropped_argument_does_not(host, args, marked):
    @tool
    def drop(at: datetime, hosts: set[str], force: bool = False):
        """Drop at a time."""

    guard(host, second_person("drop"))
    graph = gated(ask("drop", **args), "done", tools=[drop])
    host.send(graph, said("priya"))
    host.resume(graph, decide(APPROVE), "lee")
    [action] = hansard.load(host.sess.dir).actions.values()
    assert (action.status, "unapproved_args" in action.verdict.markers) == ("ok", marked)
    assert not list(hansard.check(host.sess.dir, [second_person("drop")]))
