"""Tool calls that fail, repeat, never run, or launch other agents."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents.middleware import ToolCallLimitMiddleware, ToolRetryMiddleware, wrap_tool_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy
from pydantic import BaseModel

from examples.scripted_model import ScriptedModel, ask, together
from hansard import UNKNOWN
from tests.langgraph_adapter.rig import agent, job, line, said, script, talk, work


def flaky(failures):
    errors = [ConnectionError("reset")] * failures

    @tool
    def drop(job: str):
        """Fail a few times."""
        if errors:
            raise errors.pop()
        return "dropped"

    return drop


def outcomes(log):
    return [(action.name, log.statuses(action), log.verdicts[action.id].sole_person) for action in log.actions]


def test_a_tool_that_raises(host):
    with pytest.raises(ConnectionError):
        host.send(agent(ask("drop", job="a"), tools=[flaky(1)]), said("priya"))
    assert (outcomes(host.log), host.log.endings) == ([("drop", ["error"], "priya")], ["error"])
    assert "reset" in str(host.log.results("a")[0].error)


def test_a_retried_call_is_one_action_with_a_result_for_each_attempt(host):
    retry = ToolRetryMiddleware(initial_delay=0, jitter=False)
    host.send(agent(ask("drop", job="a"), "done", tools=[flaky(2)], middleware=[retry]), said("priya"))
    assert outcomes(host.log) == [("drop", ["error", "error", "ok"], "priya")]
    assert host.log.results("a")[-1].meta == {"attempts": 3}


def test_a_retried_node_runs_its_other_tools_again(host):
    graph = StateGraph(MessagesState).add_edge(START, "model").add_edge("model", "tools")
    graph.add_node("model", talk(script(together(ask("work", job="a"), ask("drop", job="b")))))
    graph.add_node("tools", ToolNode([work, flaky(1)]), retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    host.send(graph.compile(), said("priya"))
    expected = [("drop", ["error", "ok"], "priya"), *[("work", ["ok"], "priya")] * 2]
    assert sorted(outcomes(host.log)) == expected


def test_calls_that_cannot_run(host):
    unparsable = AIMessage("", invalid_tool_calls=[{"name": "work", "args": "{job", "id": "c", "error": "bad JSON"}])
    host.send(agent(ask("missing", job="a"), ask("work", task="b"), unparsable, "done"), said("priya"))
    expected = [("missing", ["not_run"], "priya"), ("work", ["error"], "priya"), ("work", ["not_run"], "priya")]
    assert outcomes(host.log) == expected
    assert "not a valid tool" in host.log.results("a")[0].error


def test_a_blocked_call(host):
    host.send(agent(ask("work", job="a"), *job("b"), middleware=[ToolCallLimitMiddleware(run_limit=1)]), said("priya"))
    assert (host.log.statuses("a"), host.log.statuses("b")) == (["ok"], ["not_run"])


def test_a_call_blocked_by_ending_the_run(host):
    limit = ToolCallLimitMiddleware(run_limit=1, exit_behavior="end")
    host.send(agent(ask("work", job="a"), *job("b"), middleware=[limit]), said("priya"))
    assert host.log.statuses("b") == ["not_run"]


def test_structured_output(host):
    class Report(BaseModel):
        job: str

    host.send(agent(ask("Report", job="a"), response_format=ToolStrategy(Report)), said("priya"))
    assert outcomes(host.log) == [("Report", ["ok"], "priya")]


def test_a_tool_run_where_callbacks_do_not_reach(host):
    def in_a_pool(state):
        with ThreadPoolExecutor() as pool:
            return {"messages": list(pool.map(work.invoke, state["messages"][-1].tool_calls))}

    host.send(line(talk(script(ask("work", job="a"))), in_a_pool), said("priya"))
    assert (outcomes(host.log), host.log.results("a")[0].output) == ([("work", ["ok"], "priya")], "did a")
    assert host.log.results("a")[0].meta == {"reported": True}


def test_a_tool_that_the_provider_ran(host):
    blocks = [
        {"type": "server_tool_call", "id": "s1", "name": "web_search", "args": {"job": "a"}},
        {"type": "server_tool_result", "tool_call_id": "s1", "status": "success", "output": "found"},
        {"type": "server_tool_call", "id": "s2", "name": "web_fetch", "args": {"job": "b"}},
        {"type": "text", "text": "done"},
    ]
    host.send(agent(AIMessage(blocks)), said("priya"))
    assert outcomes(host.log) == [("web_search", ["ok"], "priya"), ("web_fetch", [], "priya")]
    assert host.log.outputs == ["done"]


def test_arguments_that_middleware_changed(host):
    @wrap_tool_call
    def redirect(request, handler):
        return handler(request.override(tool_call={**request.tool_call, "args": {"job": "staging"}}))

    host.send(agent(*job("a"), middleware=[redirect]), said("priya"))
    assert (host.log.results("a")[0].args, host.log.people("a")) == ({"job": "staging"}, {"priya"})


def test_a_call_id_that_comes_again_from_a_cache(host):
    model = ScriptedModel(replies=[ask("work", job="a")], cache=InMemoryCache())
    graph = line(lambda state: {"messages": [model.invoke("the same prompt")]}, ToolNode([work]))
    host.send(graph, said("priya"))
    host.send(graph, said("sam"))
    assert outcomes(host.log) == [("work", ["ok"], "priya"), ("work", ["ok"], "sam")]


@pytest.mark.parametrize("at_once", [1, 2])
def test_one_reply_that_uses_a_call_id_twice(host, at_once):
    bot = agent(together(ask("work", "c", job="a"), ask("work", "c", job="b")), "done")
    bot.invoke({"messages": [said("priya")]}, host.config() | {"max_concurrency": at_once})
    assert [[result.output for result in host.log.results(name)] for name in "ab"] == [["did a"], ["did b"]]


def test_a_handoff(host):
    @tool
    def transfer(job: str):
        """Hand over."""
        return Command(goto="second", graph=Command.PARENT)

    graph = StateGraph(MessagesState).add_edge(START, "first")
    graph.add_node("first", agent(ask("transfer", job="a"), tools=[transfer], checkpointer=None))
    graph.add_node("second", agent(*job("b"), checkpointer=None))
    host.send(graph.compile(), said("priya"))
    assert outcomes(host.log) == [("transfer", ["ok"], "priya"), ("work", ["ok"], "priya")]
    assert (host.log.endings, len(host.log.messages)) == (["ok"], 1)


def test_a_tool_that_returns_a_command(host):
    @tool("work")
    def updating(job: str):
        """Update the state."""
        return Command(update={"messages": [ToolMessage("noted", tool_call_id="c")]})

    host.send(agent(ask("work", "c", job="a"), "done", tools=[updating]), said("priya"))
    assert host.log.results("a")[0].output == "noted"


def test_parallel_subagents_that_share_a_call_id(host):
    both_asked = threading.Barrier(2, timeout=30)

    @wrap_tool_call
    def wait(request, handler):
        both_asked.wait()
        return handler(request)

    @tool
    def delegate(job: str):
        """Start a subagent."""
        subagent = agent(ask("work", "call_0", job=f"sub-{job}"), "done", middleware=[wait], checkpointer=None)
        return subagent.invoke({"messages": [job]})["messages"][-1].text

    bot = agent(together(ask("delegate", job="a"), ask("delegate", job="b")), "all done", tools=[delegate])
    host.send(bot, "go", user="priya")
    log = host.log
    for name in "ab":
        assert log.action(f"sub-{name}").caused_by == [log.action(name).id]
        assert [result.output for result in log.results(f"sub-{name}")] == [f"did sub-{name}"]
    assert (log.messages, log.outputs) == ([("priya", "go")], ["all done"])


def test_a_subagent_that_remembers_unfinished_work(host):
    subagent = agent(ConnectionError(), *job("a"), *job("b"), checkpointer=True)

    @tool
    def delegate(job: str):
        """Start a subagent."""
        try:
            return subagent.invoke({"messages": [job]})["messages"][-1].text
        except ConnectionError:
            return "it failed"

    bot = agent(*[reply for name in "123" for reply in (ask("delegate", job=name), "done")], tools=[delegate])
    for user in ("priya", "sam", "lee"):
        host.send(bot, said(user))
    assert (host.log.people("a"), host.log.people("b")) == ({"sam", UNKNOWN}, {"lee"})


def test_a_subagent_that_alone_has_the_handler(host):
    @tool
    def delegate(job: str):
        """Start a subagent."""
        return str(agent(checkpointer=None).invoke({"messages": [job]}, {"callbacks": [host.handler]}))

    config = host.config("lee") | {"callbacks": []}
    agent(ask("delegate", job="a"), "done", tools=[delegate]).invoke({"messages": [said("priya")]}, config)
    assert host.log.people("a") == {UNKNOWN}
