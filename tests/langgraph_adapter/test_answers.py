"""A message is answered only on evidence, and no person or reply drops out or changes hands."""

import asyncio
from typing import TypedDict
from uuid import uuid4

import pytest
from langchain.agents.middleware import ModelCallLimitMiddleware, ModelRetryMiddleware, before_model
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.types import Command, interrupt

from examples.scripted_model import ask
from hansard import UNKNOWN
from tests.langgraph_adapter.rig import agent, job, line, plain, said, script, talk, work


def unseen(sid):
    """Another session's log cannot show who else had a say in the unanswered run."""
    return [UNKNOWN] if sid == "s2" else []


@pytest.mark.parametrize(
    ("content", "metadata"),
    [
        (" ", {}),
        ([{"type": "thinking", "thinking": "hm"}], {"stop_reason": "end_turn"}),
        ("I will", {"finish_reason": "length"}),
        ("I will", {"stop_reason": "pause_turn"}),
        ("I will", {"status": "incomplete"}),
        ("I will", {"finish_reason": "a reason from next year"}),
        ("I will", {"finish_reason": "stop", "finish_state": "suspended"}),
    ],
)
@pytest.mark.parametrize("sid", [None, "s1", "s2"])
def test_an_unfinished_reply_is_no_answer(host, content, metadata, sid):
    bot = agent(AIMessage(content, response_metadata=metadata), *job("a"), *job("b"))
    host.send(bot, said("priya"))
    if sid:
        host.restart(sid)
    host.send(bot, said("sam"))
    host.send(bot, said("lee", "work on b"))
    assert (host.log.people("a"), host.log.people("b")) == ({"priya", "sam", *unseen(sid)}, {"lee"})


@pytest.mark.parametrize("sid", [None, "s1", "s2"])
def test_an_outage_that_middleware_dresses_as_a_reply(host, sid):
    bot = agent(ConnectionError(), *job("a"), middleware=[ModelRetryMiddleware(max_retries=0)])
    asyncio.run(bot.ainvoke({"messages": [said("priya")]}, host.config()))
    if sid:
        host.restart(sid)
    host.send(bot, said("sam"))
    assert host.log.people("a") == {"priya", "sam", *unseen(sid)}


def test_a_limit_that_ends_the_run_is_no_answer(host, later):
    bot = agent(ask("work", job="a"), ask("work", job="b"), middleware=[ModelCallLimitMiddleware(run_limit=1)])
    host.send(bot, said("priya"))
    later()
    host.send(bot, said("sam"))
    assert host.log.people("b") == {"priya", "sam"}


@pytest.mark.parametrize(("first", "people"), [(ConnectionError(), {"priya", "sam"}), ("hello", {"sam"})])
def test_a_node_that_words_the_reply_itself(host, first, people):
    model = script(first, ask("work", job="a"))

    def node(state):
        try:
            reply = model.invoke(state["messages"])
        except ConnectionError:
            return {"messages": [AIMessage("Sorry, try later.")]}
        return {"messages": [reply if reply.tool_calls else AIMessage(f"Bot: {reply.text}")]}

    graph = line(node)
    host.send(graph, said("priya"))
    host.send(graph, said("sam", "work on a"))
    assert host.log.people("a") == people


@pytest.mark.parametrize(("length", "people"), [(1, {"priya", "lee"}), (3, {"priya", "lee"}), (4, {"lee"})])
def test_a_fork_lists_whoever_it_leaves_unanswered(host, later, length, people):
    bot = agent(*job("a"), "hello", *job("b"))
    host.send(bot, said("priya"))
    host.send(bot, said("sam"))
    states = [state for state in bot.get_state_history(host.config()) if len(state.values["messages"]) == length]
    later()
    bot.invoke({"messages": [said("lee")]}, host.config() | states[-1].config)
    assert host.log.people("b") == people


def test_a_reply_that_was_removed_answers_nobody(host, later):
    bot = agent("no", *job("a"))
    reply = host.send(bot, said("priya"))["messages"][-1]
    bot.update_state({"configurable": {"thread_id": "ops"}}, {"messages": [RemoveMessage(reply.id)]})
    later()
    host.send(bot, said("sam"))
    assert host.log.people("a") == {"priya", "sam"}


class Form(TypedDict, total=False):
    request: str
    target: str
    answer: str


def test_an_unseen_update_before_a_new_input(host, later):
    graph = line(lambda state: {"answer": work.invoke({"job": state["target"]})}, state=Form)
    graph.invoke({"request": "go", "target": "a"}, host.config("priya"))
    graph.update_state({"configurable": {"thread_id": "ops"}}, {"target": "b"})
    later()
    graph.invoke({"request": "work on the next target"}, host.config("sam"))
    assert host.log.people("b") == {"sam", UNKNOWN}


def test_a_field_from_an_earlier_run_is_not_said_again(host):
    graph = line(lambda state: {"answer": "42"} if state["request"] == "ask" else {}, state=Form)
    graph.invoke({"request": "ask"}, host.config("priya"))
    graph.invoke({"request": "thanks"}, host.config("sam"))
    assert host.log.outputs == ["42"]


def test_a_paused_entrypoint_does_not_repeat_its_last_reply(host):
    @entrypoint(InMemorySaver())
    def bot(text):
        return [AIMessage(f"{text} {interrupt('sure?') if text == 'two' else ''}".strip())]

    bot.invoke("one", host.config("priya"))
    bot.invoke("two", host.config("sam"))
    host.resume(bot, Command(resume=True), "lee")
    assert host.log.outputs == ["one", "two True"]


@pytest.mark.parametrize("closed", [True, False])
def test_a_stream_left_at_the_answer(host, closed):
    bot, streams = agent(), []
    for user in ("priya", "sam"):
        streams.append(
            bot.stream({"messages": [said(user, user)]}, host.config(), stream_mode="values", durability="sync")
        )
        next(state for state in streams[-1] if state["messages"][-1].text == "done")
        if closed:
            streams[-1].close()
    host.handler.close()
    log = host.log
    assert (log.outputs, log.endings) == (["done", "done"], ["ok", "ok"])
    assert "sam" in log.people("sam")
    for stream in streams:
        stream.close()


@pytest.mark.parametrize(
    "message",
    [plain("sam", "a", lc_source="summarization"), SystemMessage("a", additional_kwargs={"hansard_user_id": "sam"})],
)
def test_a_tag_counts_whatever_else_marks_the_message(host, message):
    host.send(agent(), said("priya"), message)
    assert (host.log.people("a"), host.log.messages[-1]) == ({"priya", "sam"}, ("sam", "a"))


@pytest.mark.parametrize("new_id", [lambda: None, lambda: "", lambda: " ", lambda: str(uuid4())])
def test_history_rebuilt_with_useless_ids_is_recorded_once(host, later, new_id):
    bot, turns = agent(checkpointer=None), [("priya", "a"), ("sam", "b"), ("lee", "c"), ("priya", "d")]
    for count in range(1, 5):
        history = [each for turn in turns[:count] for each in (said(*turn, id=new_id()), AIMessage("done"))]
        host.send(bot, *history[:-1])
        later()
    assert host.log.messages == turns


def test_replies_that_all_have_one_id(host):
    bot = agent(AIMessage("one", id="gateway"), AIMessage("two", id="gateway"))
    host.send(bot, said("priya"))
    host.send(bot, said("sam"))
    assert host.log.outputs == ["one", "two"]


def test_a_worker_that_outlives_the_run_that_started_it(host):
    queue, workers = asyncio.Queue(), []

    async def serve():
        while (name := await queue.get()) is not None:
            await agent(checkpointer=None).ainvoke({"messages": [HumanMessage(name)]})

    @tool
    async def enqueue(job: str):
        """Leave a job for the worker."""
        workers[:] = workers or [asyncio.create_task(serve())]

    async def main():
        for user in ("priya", "sam"):
            bot = agent(ask("enqueue", job=f"for {user}"), "queued", tools=[enqueue])
            await bot.ainvoke({"messages": [said(user)]}, host.config(thread=user))
        for name in ("a", "b", None):
            queue.put_nowait(name)
        await workers[0]

    asyncio.run(main())
    assert (host.log.people("a"), host.log.people("b")) == ({"priya", UNKNOWN}, {"priya", UNKNOWN})
    assert len(host.log.messages) == 2


@pytest.mark.parametrize("starts_early", [False, True])
@pytest.mark.parametrize(("first", "people"), [("for priya", {"priya"}), ("for sam", {"priya", UNKNOWN})])
def test_a_worker_s_first_job_is_its_launcher_s_only_if_it_was_given_in_that_call(host, first, people, starts_early):
    started, go, workers = asyncio.Event(), asyncio.Event(), []

    @before_model
    async def wait(state, runtime):
        started.set()
        await go.wait()

    async def serve():
        if not starts_early:
            await go.wait()
        await agent(checkpointer=None, middleware=[wait]).ainvoke({"messages": [HumanMessage(first)]})

    @tool
    async def enqueue(task: str):
        """Leave a job for the worker, which priya's call starts."""
        if task == "for priya":
            workers.append(asyncio.create_task(serve()))
            if starts_early:
                await started.wait()

    async def main():
        for user in ("sam", "priya"):
            bot = agent(ask("enqueue", task=f"for {user}"), "queued", tools=[enqueue])
            await bot.ainvoke({"messages": [said(user)]}, host.config(thread=user))
        go.set()
        await workers[0]

    asyncio.run(main())
    assert host.log.people(first) == people


def test_a_node_s_background_task_puts_no_doubt_on_the_rest_of_its_run(host):
    go, workers = asyncio.Event(), []

    async def start(state):
        workers.append(asyncio.create_task(serve()))

    async def serve():
        await go.wait()
        await work.ainvoke({"job": "queued"})

    async def finish(state):
        go.set()
        await workers[0]
        await work.ainvoke({"job": "own"})

    host.send(agent(), said("sam", "earlier"), thread="other")
    asyncio.run(line(start, finish).ainvoke({"messages": [said("priya")]}, host.config()))
    assert (host.log.people("queued"), host.log.people("own")) == ({"priya", UNKNOWN}, {"priya"})


@pytest.mark.parametrize("loads", [True, False])
def test_the_log_says_whether_the_model_saw_history(host, loads):
    @before_model
    def load(state, runtime):
        return {"messages": [AIMessage("Shall I go ahead?")]} if loads and len(state["messages"]) == 1 else None

    host.send(agent(*job("a"), middleware=[load], checkpointer=None), said("sam", "yes"))
    assert host.log.of("turn.start")[0].history is loads


def test_a_request_that_was_never_run_is_no_answer(host):
    graph = line(talk(script(ask("work", job="a"), ask("work", job="b"))))
    host.send(graph, said("priya"))
    host.send(graph, said("sam"))
    assert host.log.people("b") == {"priya", "sam"}
