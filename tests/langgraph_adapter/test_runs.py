"""Entry points, kinds of runnable, and how runs end."""

import asyncio
import copy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict
from uuid import uuid4

import pytest
from langchain.agents.middleware import after_agent
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

import hansard
from examples.scripted_model import ask
from hansard import UNKNOWN
from tests.langgraph_adapter.rig import Host, agent, job, line, obedient, plain, said, script, talk, work


async def drain(stream):
    return [item async for item in stream]


ENTRY_POINTS = {
    "invoke": lambda graph, *args: graph.invoke(*args),
    "stream": lambda graph, *args: list(graph.stream(*args)),
    "stream tokens": lambda graph, *args: list(graph.stream(*args, stream_mode="messages")),
    "batch": lambda graph, input, config: graph.batch([input], config),
    "ainvoke": lambda graph, *args: asyncio.run(graph.ainvoke(*args)),
    "astream": lambda graph, *args: asyncio.run(drain(graph.astream(*args))),
    "abatch": lambda graph, input, config: asyncio.run(graph.abatch([input], config)),
    "astream_events": lambda graph, *args: asyncio.run(drain(graph.astream_events(*args, version="v2"))),
}
GRAPHS = {
    "create_agent": agent,
    "hand-built": lambda: line(talk(obedient()), ToolNode([work]), talk(obedient())),
    "in a runnable": lambda: RunnableLambda(lambda input, **options: {"messages": input["messages"]}) | agent(),
}


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_every_entry_point_records_the_same(host, entry, graph):
    ENTRY_POINTS[entry](GRAPHS[graph](), {"messages": [said("priya", "a")]}, host.config())
    log = host.log
    assert (log.messages, log.outputs, log.endings) == ([("priya", "a")], ["done"], ["ok"])
    assert (log.verdict("a").sole_person, log.statuses("a")) == ("priya", ["ok"])
    assert log.of("turn.start")[0].thread == "ops"


def test_three_people_in_three_turns(host):
    bot = agent(*job("a"), "hello", *job("b"))
    for person in ("priya", "jordan", "sam"):
        host.send(bot, said(person))
    verdicts = [(each.sole_person, each.method, each.confidence) for each in host.log.verdicts.values()]
    assert verdicts == [(person, "explicit", 1.0) for person in ("priya", "priya", "jordan", "sam", "sam")]


def test_two_people_in_one_input(host):
    host.send(agent(), said("priya"), said("sam", "a"))
    assert (host.log.verdict("a").method, host.log.people("a")) == ("turn_context", {"priya", "sam"})


@pytest.mark.parametrize("threads", [True, False], ids=["own threads", "no threads"])
def test_200_interleaved_runs(host, threads):
    bot = agent() if threads else agent(checkpointer=None)

    def request(number):
        return {"messages": [said(f"user{number}", str(number))]}, host.config(thread=number if threads else None)

    async def in_tasks():
        await asyncio.gather(*(bot.ainvoke(*request(number)) for number in range(100, 200)))

    with ThreadPoolExecutor(16) as pool:
        runs = [pool.submit(bot.invoke, *request(number)) for number in range(100)]
        asyncio.run(in_tasks())
    assert all(run.result() for run in runs)
    log = host.log
    assert [log.verdict(str(number)).sole_person for number in range(200)] == [f"user{n}" for n in range(200)]


def test_a_handler_that_is_bound_and_passed_records_once(host):
    host.send(agent().with_config(callbacks=[host.handler]), plain("priya", "a"))
    assert (host.log.messages, host.log.people("a"), host.log.endings) == ([("priya", "a")], {"priya"}, ["ok"])


def test_a_run_id_used_again(host):
    bot, same = agent(), {"run_id": uuid4()}
    bot.invoke({"messages": [said("priya", "a")]}, host.config() | same)
    bot.invoke({"messages": [said("sam", "b")]}, host.config() | same)
    assert (host.log.people("a"), host.log.people("b")) == ({"priya"}, {"sam"})


def test_a_run_id_used_by_two_runs_at_once(host):
    bot, same = agent(), {"run_id": uuid4()}
    first = bot.stream({"messages": [said("priya", "a")]}, host.config(thread=1) | same)
    next(first)
    bot.invoke({"messages": [said("sam", "b")]}, host.config(thread=2) | same)
    list(first)
    assert host.log.people("b") == {"priya", "sam", UNKNOWN}
    assert host.log.endings == ["ok"]


def test_the_output_is_what_middleware_left(host):
    @after_agent
    def censor(state, runtime):
        return {"messages": [AIMessage("[withheld]", id=state["messages"][-1].id)]}

    bot = agent("first", "second", middleware=[censor])
    host.send(bot, said("priya"))
    host.send(bot, said("sam"))
    assert host.log.outputs == ["[withheld]", "[withheld]"]


def test_each_agent_s_reply_is_output_once(host):
    graph = line(talk(script("one", "three")), talk(script("two", "four")))
    host.send(graph, said("priya"))
    host.send(graph, ("user", "again"))
    assert host.log.outputs == ["one", "two", "three", "four"]


def test_a_run_that_says_nothing_outputs_nothing(host):
    host.send(line(lambda state: {}), said("priya"), AIMessage("old"), said("sam"))
    assert (host.log.outputs, host.log.endings) == ([], ["unanswered"])


def test_an_abandoned_stream_is_cancelled(host):
    stream = agent().stream({"messages": [said("priya", "a")]}, host.config())
    next(stream)
    stream.close()
    assert (host.log.endings, host.log.statuses("a")) == (["cancelled"], ["not_run"])


def test_close_ends_a_stream_that_nobody_closed(host):
    stream = agent().stream({"messages": [said("priya", "a")]}, host.config())
    next(stream)
    host.handler.close()
    stream.close()
    assert host.log.endings == ["cancelled"]


def test_a_tool_that_outlives_its_cancelled_run(host):
    started, release = threading.Event(), threading.Event()

    @tool("work")
    def slow(job: str):
        """Wait."""
        started.set()
        return release.wait(30)

    async def cancel():
        task = asyncio.create_task(agent(tools=[slow]).ainvoke({"messages": [said("priya", "a")]}, host.config()))
        await asyncio.to_thread(started.wait, 30)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        release.set()

    asyncio.run(cancel())
    assert (host.log.endings, host.log.statuses("a")) == (["cancelled"], ["cancelled", "ok"])


def test_a_run_that_fails_before_its_first_node(host):
    with pytest.raises(ValueError, match="message type"):
        host.send(agent(), said("priya"), {"role": "bystander", "content": "hm"})
    assert (host.log.messages, host.log.endings) == ([("priya", "do it")], ["error"])


def test_a_router_at_the_start_hides_no_history(host):
    graph = StateGraph(MessagesState).add_node("model", talk(script(ConnectionError(), ask("work", job="a"))))
    graph = graph.add_conditional_edges(START, lambda state: "model").compile(InMemorySaver())
    with pytest.raises(ConnectionError):
        host.send(graph, "do it", user="priya")
    host.restart("s2")
    host.send(graph, said("sam"))
    assert host.log.people("a") == {UNKNOWN, "sam"}


class Form(TypedDict, total=False):
    question: str
    answer: str


def answer_form(state):
    if state["question"] == "crash":
        raise ConnectionError
    return {"answer": work.invoke({"job": state["question"]})}


def test_a_graph_without_messages(host, later):
    graph = line(answer_form, state=Form)
    graph.invoke({"question": "a"}, host.config("lee"))
    with pytest.raises(ConnectionError):
        graph.invoke({"question": "crash"}, host.config("priya"))
    later()
    graph.invoke({"question": "work on b"}, host.config("sam"))
    graph.invoke({"question": "work on c"}, host.config())
    log = host.log
    assert [log.people(name) for name in ("a", "work on b", "work on c")] == [{"lee"}, {"priya", "sam"}, {UNKNOWN}]
    assert (log.messages[0], log.outputs[0]) == (("lee", "a"), "did a")


@pytest.mark.parametrize("style", ["graph", "functional"])
def test_another_worker_s_failed_run_in_a_graph_without_messages(host, style):
    functional = entrypoint(InMemorySaver())(answer_form)
    graph, other = functional if style == "functional" else line(answer_form, state=Form), Host(host.root)
    for name in "ab":
        with pytest.raises(ConnectionError):
            graph.invoke({"question": "crash"}, other.config("priya"))
        graph.invoke({"question": name}, host.config("sam"))
    other.sess.close()
    assert host.log.people("a") == host.log.people("b") == {"priya", "sam"}


def test_the_functional_api(host):
    entrypoint()(lambda text: work.invoke({"job": text})).invoke("a", host.config("priya"))
    assert (host.log.people("a"), host.log.outputs) == ({"priya"}, ["did a"])


@pytest.mark.parametrize("entry", ["invoke", "stream", "astream"])
def test_a_plain_chain(host, entry):
    prompt = ChatPromptTemplate([MessagesPlaceholder("history"), ("human", "Answer briefly: {question}")])
    input = {"history": [said("sam", "earlier"), AIMessage("yes")], "question": "why?"}
    ENTRY_POINTS[entry](prompt | script("because") | StrOutputParser(), input, host.config("priya"))
    log = host.log
    assert (log.messages, log.outputs) == ([("sam", "earlier"), ("priya", "why?")], ["because"])
    assert [verdict.sole_person for verdict in log.verdicts.values()] == ["priya"]


def test_a_chain_that_tags_its_own_input(host):
    (RunnableLambda(lambda event: [said(**event)]) | obedient()).invoke({"user": "priya", "text": "a"}, host.config())
    assert (host.log.messages, host.log.people("a")) == ([("priya", "a")], {"priya"})


def test_a_text_model(host):
    FakeListLLM(responses=["hello"]).invoke("hi", host.config("priya"))
    assert (host.log.messages, host.log.outputs) == ([("priya", "hi")], ["hello"])


def test_a_loop_of_the_host_s_own(host):
    model, history, config = script(ask("work", job="a"), ask("work", job="b"), "done"), [said("priya")], host.config()
    while (reply := model.invoke(history, config)).tool_calls:
        history += [reply, work.invoke(reply.tool_calls[0], config)]
    log = host.log
    assert (log.messages, log.outputs, log.statuses("b")[-1]) == ([("priya", "do it")], ["done"], "ok")
    assert {verdict.sole_person for verdict in log.verdicts.values()} == {"priya"}


def test_two_loops_that_get_the_same_call_id(host):
    config = host.config(thread=None)
    replies = [script(ask("work", "call_0", job="a")).invoke([said(user)], config) for user in ("priya", "sam")]
    work.invoke(replies[0].tool_calls[0], config)
    assert set(host.log.verdicts[host.log.actions[-1].id].people) == {"priya", "sam", UNKNOWN}


def test_a_tool_on_its_own(host):
    work.invoke({"job": "a"}, host.config("priya"))
    work.invoke({"job": "b"}, host.config())
    assert (host.log.people("a"), host.log.people("b"), host.log.statuses("a")) == ({"priya"}, {UNKNOWN}, ["ok"])


def test_a_wrapper_s_input_is_no_message(host):
    wrapper = RunnableLambda(lambda event: {"messages": [said(**event)]}) | agent() | (lambda state: "sent")
    wrapper.invoke({"user": "priya", "text": "a"}, host.config())
    assert (host.log.messages, host.log.endings) == ([("priya", "a")], ["ok"])


def test_one_wrapper_that_serves_several_people(host):
    bot = agent()

    def serve(users):
        for user in users:
            bot.invoke(
                {"messages": [user]}, {"metadata": {"hansard_user_id": user}, "configurable": {"thread_id": user}}
            )

    RunnableLambda(serve).invoke(["priya", "sam"], host.config(thread=None))
    assert (host.log.people("priya"), host.log.people("sam")) == ({"priya"}, {"sam"})


@pytest.mark.parametrize("writer", ["model", "agent"])
def test_a_prompt_that_a_model_wrote_for_a_graph_is_nobody_s(host, writer):
    first = script("a") if writer == "model" else agent("a", checkpointer=None) | (lambda state: state["messages"][-1])
    chain = first | (lambda reply: {"messages": [("user", reply.text)]}) | agent(checkpointer=None)
    chain.invoke([("user", "help")] if writer == "model" else {"messages": "help"}, host.config("priya"))
    assert (host.log.messages, host.log.people("a")) == ([("priya", "help")], {"priya"})


def test_a_scheduled_run_still_lists_whoever_was_unanswered(host):
    bot = agent(*job("a"), ConnectionError(), *job("b"))
    host.send(bot, "nightly checks", hansard_scheduled=True)
    with pytest.raises(ConnectionError):
        host.send(bot, said("priya"))
    host.send(bot, "nightly checks", hansard_scheduled=True)
    assert (host.log.verdict("a").method, host.log.messages) == ("recorded_empty_context", [("priya", "do it")])
    assert host.log.people("b") == {"priya", UNKNOWN}


@pytest.mark.parametrize("thread", [7, uuid4(), " ", "x" * 2000], ids=["int", "uuid", "blank", "long"])
def test_any_thread_id_will_do(host, thread):
    host.send(agent(), said("priya", "a"), thread=thread)
    assert host.log.people("a") == {"priya"}
    assert host.log.of("message")[0].thread.startswith(str(thread)[:64])


def test_an_input_that_is_no_message_is_still_redacted(host):
    line(lambda state: {}, state=dict).invoke({"user": "ana", "password": "hunter2-Xy9"}, host.config("priya"))
    [(_, text)] = host.log.messages
    assert "ana" in text
    assert "hunter2" not in text


def test_a_handler_registered_for_every_run(host):
    code = f"""
from contextvars import ContextVar
from langchain_core.tracers.context import register_configure_hook
from tests.langgraph_adapter.rig import *
host = Host({str(host.root)!r})
register_configure_hook(ContextVar("hansard", default=host.handler), inheritable=True)
bot, config = gated(ask("drop", job="a"), *job("b")), {{"configurable": {{"thread_id": 1}}}}
bot.invoke({{"messages": [said("priya")]}}, config)
bot.invoke(decide(APPROVE), config | {{"metadata": {{"hansard_user_id": "lee"}}}})
"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
    assert (host.log.people("b"), host.log.reviews("a")) == ({"priya"}, [("lee", "approved")])


def test_instrument_binds_a_handler_beside_the_caller_s(host):
    from langchain_core.callbacks import BaseCallbackHandler

    config = {"callbacks": [BaseCallbackHandler()], "configurable": {"thread_id": 1}}
    bot = hansard.instrument(host.sess, agent())
    bot.invoke({"messages": [said("priya", "a")]}, config)
    hansard.instrument(host.sess, obedient()).invoke([said("sam", "b")], config)
    assert (host.log.people("a"), host.log.people("b")) == ({"priya"}, {"sam"})
    assert bot.get_state(config).values["messages"][-1].text == "done"


def test_a_copied_config_keeps_the_handler(host):
    assert copy.deepcopy(host.config())["callbacks"] == [host.handler]


def test_discovery_imports_no_framework():
    code = """
import sys, hansard
assert "pluggy" not in sys.modules
[found] = [plugin for plugin in hansard.plugins() if plugin.name == "langgraph"]
assert found.problem is None and not {"langgraph", "langchain_core"} & set(sys.modules)
import hansard_langgraph, hansard.adapters.langgraph
assert hansard.adapters.langgraph.HansardCallbackHandler is hansard_langgraph.HansardCallbackHandler
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_model_inside_a_retriever_is_part_of_the_run(host):
    class Rewriting(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            script("better words").invoke(f"Rewrite: {query}", {"callbacks": run_manager.get_child()})
            return []

    graph = line(lambda state: Rewriting().invoke("a query") or None, talk(script("done")))
    host.send(graph, said("priya"))
    assert (host.log.messages, host.log.outputs, host.log.endings) == ([("priya", "do it")], ["done"], ["ok"])
