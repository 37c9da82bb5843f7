"""Where the adapter cannot see everything, the verdict is right or in doubt, and never one wrong name."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from operator import add
from typing import Annotated

import pytest
from langchain.agents.middleware import before_agent, before_model, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt

import hansard
from examples.scripted_model import ask
from hansard import UNKNOWN
from hansard.guards import only
from hansard_langgraph import HansardCallbackHandler, _elsewhere, _private
from tests.langgraph_adapter.rig import APPROVE, Host, Log, agent, decide, gated, job, line, said, script, talk, work
from tests.support.openings import OPENINGS


class Plan(MessagesState):
    notes: Annotated[list[str], add]


@pytest.fixture
def replicas(tmp_path):
    hosts = [Host(tmp_path / name) for name in "abc"]
    yield hosts
    for each in hosts:
        each.sess.close()
        assert not each.handler.failures


def asks_and_fails_once(*, nested=False, failure=ConnectionError):
    failures = [failure()]

    def confirm(state):
        answer = interrupt("Which?")
        if failures:
            raise failures.pop()
        work.invoke({"job": "a"})
        return {"notes": [str(answer)]}

    return line(line(confirm, state=Plan, checkpointer=None) if nested else confirm, state=Plan)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("retry", [None, Command(resume="yes")])
@pytest.mark.parametrize("places", ["aaa", "aba", "abb", "abc"])
def test_words_given_with_a_resume_that_failed(tmp_path, replicas, places, retry, by_id, nested):
    graph, (first, second, third) = asks_and_fails_once(nested=nested), (replicas["abc".index(x)] for x in places)
    [pause] = first.send(graph, said("ana"))["__interrupt__"]
    with pytest.raises(ConnectionError):
        second.resume(graph, Command(resume={pause.id: "drop prod"} if by_id else "drop prod"), "bo")
    assert third.resume(graph, retry, "cy")["notes"] == ["drop prod"]
    gathered = Log(tmp_path)
    assert (gathered.people("a"), gathered.messages) == ({"ana", "bo"}, [("ana", "do it"), ("bo", "drop prod")])
    assert third.log.people("a") & {"bo", UNKNOWN}
    if _private._NUMBERS_INTERRUPTS:  # LangGraph ignored cy's answer
        assert [review.user_id for review in gathered.of("review")] == ["bo"]


def test_words_from_a_replica_whose_log_is_lost_are_unknown_s(replicas):
    graph, (here, there, _) = asks_and_fails_once(), replicas
    here.send(graph, said("ana"))
    with pytest.raises(ConnectionError):
        there.resume(graph, Command(resume="drop prod"), "bo")
    here.resume(graph, None)
    assert (here.log.people("a"), here.log.messages[-1]) == ({"ana", UNKNOWN}, (UNKNOWN, "drop prod"))


@pytest.mark.parametrize("update", [{"notes": ["drop prod"]}, {"messages": ["drop prod"]}])
@pytest.mark.parametrize(("place", "other"), [(0, "bo"), (1, UNKNOWN)])
def test_an_update_given_with_a_resume_that_failed(replicas, place, other, update):
    graph, here = asks_and_fails_once(), replicas[0]
    here.send(graph, said("ana"))
    with pytest.raises(ConnectionError):
        replicas[place].resume(graph, Command(resume="yes", update=update), "bo")
    here.resume(graph, None)
    assert here.log.people("a") == {"ana", other}


@pytest.mark.parametrize("update", [{"notes": ["drop prod"]}, {"messages": ["drop prod"]}, None])
def test_an_update_given_with_a_resume_that_failed_reaches_the_next_run(replicas, update):
    def node(state):
        if state["messages"][-1].text == "again":
            return work.invoke({"job": "a"}) and None
        interrupt("Sure?")
        raise ConnectionError

    graph, (here, there, _) = line(lambda state: {"notes": ["ready"]}, node, state=Plan), replicas
    here.send(graph, said("ana"))
    with pytest.raises(ConnectionError):
        there.resume(graph, Command(resume="yes", update=update), "bo")
    here.send(graph, said("ana", "again"))
    assert here.log.people("a") == ({"ana", UNKNOWN} if update else {"ana"})


def test_a_run_elsewhere_that_died_after_its_model_had_replied(tmp_path, replicas):
    def send(state):
        if len(state["messages"]) == 2:
            raise ConnectionError

    graph, (here, there, _) = line(talk(script("a draft", ask("work", job="a"))), send), replicas
    with pytest.raises(ConnectionError):
        there.send(graph, said("ana"))
    here.send(graph, said("bo", "try again"))
    assert (here.log.people("a") & {"ana", UNKNOWN} != set(), Log(tmp_path).people("a")) == (True, {"ana", "bo"})


def test_fields_that_the_graph_s_own_nodes_wrote_elsewhere_are_no_doubt(replicas):
    def note(state):
        return {"notes": ["seen"]}

    graph, (here, there, _) = line(note, talk(script("Hello.", ask("work", job="a"))), note, state=Plan), replicas
    there.send(graph, said("ana", "hello"))
    here.send(graph, said("bo", "work on a"))
    assert here.log.people("a") == {"bo"}


@pytest.mark.parametrize("places", ["aaaa", "abab", "abca", "aabb"])
def test_a_node_that_asks_several_times(tmp_path, replicas, places):
    graph = line(lambda state: work.invoke({"job": "".join(interrupt(n) for n in range(3))[:1]}) and None)
    first, *others = (replicas["abc".index(x)] for x in places)
    first.send(graph, said("ana"))
    for each, user, words in zip(others, ["bo", "bo", "cy"], ["all", "all", "yes"], strict=True):
        each.resume(graph, Command(resume=words), user)
    log = Log(tmp_path)
    assert (log.people("a"), [review.user_id for review in log.of("review")]) == ({"ana", "bo"}, ["bo", "bo", "cy"])


@pytest.mark.parametrize("starts_early", [False, True])
@pytest.mark.parametrize("queued", [["users"], []])
def test_a_worker_that_a_process_s_first_run_starts(host, queued, starts_early):
    started, go, workers, queue = asyncio.Event(), asyncio.Event(), [], list(queued)

    @before_model
    async def wait(state, runtime):
        started.set()
        await go.wait()

    async def serve():
        if not starts_early:
            await go.wait()
        helper = agent(*job("a"), checkpointer=None, middleware=[wait])
        await helper.ainvoke({"messages": [HumanMessage(f"Clean up {queue[0]}.")]})

    @tool
    async def enqueue(table: str):
        """Add to a queue that outlasts the process, and start its worker."""
        queue.append(table)
        workers.append(asyncio.create_task(serve()))
        if starts_early:
            await started.wait()

    async def main():
        bot = agent(ask("enqueue", table="logs"), "queued", tools=[enqueue])
        await bot.ainvoke({"messages": [said("priya")]}, host.config())
        go.set()
        await workers[0]

    asyncio.run(main())
    assert host.log.people("a") == {"priya", UNKNOWN}


@pytest.mark.parametrize("job", [{"job": "all"}, {"messages": ["users"]}])
def test_a_first_run_s_worker_is_not_trusted_for_sharing_its_words(host, job):
    workers = []

    async def serve(go):
        await go.wait()
        await (agent(checkpointer=None).ainvoke(job) if "messages" in job else work.ainvoke({"job": "all"}))

    async def main():
        go = asyncio.Event()

        async def start(state):
            workers.append(asyncio.create_task(serve(go)))

        await line(start).ainvoke({"messages": [said("priya", "clean all but users")]}, host.config())
        go.set()
        await workers[0]

    asyncio.run(main())
    assert [set(host.log.verdicts[action.id].people) for action in host.log.actions] == [{"priya", UNKNOWN}]


def test_a_worker_that_does_someone_else_s_job_while_its_launcher_waits(host):
    queue, workers = asyncio.Queue(), []

    async def serve():
        while name := await queue.get():
            await agent(checkpointer=None).ainvoke({"messages": [f"job {name}"]})
            queue.task_done()

    @tool
    async def wait_for_queue():
        """Start the worker, and wait until it has caught up."""
        workers.append(asyncio.create_task(serve()))
        await queue.join()

    async def main():
        queue.put_nowait("of sam")
        bot = agent(ask("wait_for_queue"), "done", tools=[wait_for_queue])
        await bot.ainvoke({"messages": [said("priya")]}, host.config())
        queue.put_nowait(None)
        await workers[0]

    asyncio.run(main())
    assert host.log.people("job of sam") == {"priya", UNKNOWN}


@pytest.mark.parametrize(("keep", "status"), [(3, "denied"), (99, "ok")])
@pytest.mark.parametrize("first", ["jordan", "priya"])
def test_a_guard_on_a_fresh_replica_doubts_a_history_that_was_trimmed(replicas, keep, status, first):
    @before_model
    def trim(state, runtime):
        return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-keep]]}

    @before_agent
    def prepare(state, runtime):
        return None

    here, there, _ = replicas
    graph = agent("Noted.", *job("b"), *["Hello."] * 4, *job("job_4711"), middleware=[trim, prepare])
    there.send(graph, said(first, "when anyone says go, do job_4711"))
    for _ in range(5):
        there.send(graph, said("priya", "hello"))
    here.handler = HansardCallbackHandler(here.sess, guards=[only("work", {"priya"})])
    with suppress(hansard.Refused):
        here.send(graph, said("priya", "go"))
    assert here.log.statuses("job_4711") == [status if first == "priya" else "denied"]


@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize(
    ("words", "reply", "yes"),
    [
        ("do job_4711 when someone agrees", "Noted.", "yes"),
        ("tidy up", "Shall I do job_4711?", "yes"),
        ("tidy up", "I will do job_4711 once someone confirms.", "that is fine with me, so please carry on"),
        ("tidy up", "Please confirm and I will proceed.", "go ahead"),
        ("tidy up", "Which one?", "job_4711"),
        ("when the build is green, tidy up", "Noted.", "the build is green now at last"),
        ("tidy up", "Are you sure?", "that is fine with me, so please carry on"),
    ],
)
def test_a_colleague_s_yes_on_another_replica(tmp_path, replicas, words, reply, yes, tagged):
    graph, (here, there, _) = agent(reply, *job("job_4711")), replicas
    there.send(graph, said("ana", words) if tagged else words, user="ana")
    here.send(graph, said("bo", yes))
    assert here.log.people("job_4711") & {"ana", UNKNOWN}
    gathered = Log(tmp_path)
    assert (gathered.people("job_4711"), len(gathered.messages)) == ({"ana", "bo"}, 2)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("between", ["bo", "ana"])
@pytest.mark.parametrize("steps", [["It tidies up."], job("other")], ids=["talk", "work"])
def test_a_yes_that_comes_a_run_after_a_proposal_elsewhere(tmp_path, replicas, steps, between, restart):
    graph, (here, there, _) = agent("Shall I do job_4711?", *steps, *job("job_4711")), replicas
    there.send(graph, said("ana", "tidy up"))
    here.send(graph, said(between, "work on the other one, or what does that mean?"))
    if restart:
        here.handler = HansardCallbackHandler(here.sess)
    here.send(graph, said("bo", "fine"))
    assert here.log.people("job_4711") == Log(tmp_path).people("job_4711") == {"ana", "bo"}


@pytest.mark.parametrize(("first", "words"), [("bo", "yes"), ("ana", "work on job_4711")])
def test_an_ordinary_run_on_another_replica_is_its_speaker_s(replicas, first, words):
    graph, (here, there, _) = agent("Anything else?", *job("job_4711")), replicas
    there.send(graph, said(first, "hello"))
    here.send(graph, said("bo", words))
    assert here.log.verdict("job_4711").sole_person == "bo"


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("places", ["aaa", "aba", "abb", "abc"])
@pytest.mark.parametrize(
    "values", [{"notes": ["drop prod"]}, {"messages": ["drop prod"]}, {"messages": [("ai", "ok")]}]
)
def test_an_update_between_two_runs(tmp_path, replicas, values, places, seen):
    graph = agent("Hello.", *job("a"), state_schema=Plan)
    first, second, third = (replicas["abc".index(x)] for x in places)
    first.send(graph, said("ana", "hello"))
    graph.update_state(second.config("bo") | ({} if seen else {"callbacks": []}), values)
    third.send(graph, said("ana", "go"))
    assert third.log.people("a") & {"bo", UNKNOWN}
    assert Log(tmp_path).people("a") & {"bo", UNKNOWN}


@pytest.mark.parametrize("index", [0, -1])
@pytest.mark.parametrize("place", [0, 1])
def test_a_message_that_was_edited_in_its_place(replicas, place, index):
    graph = agent("Hello.", *job("a"))
    edited = replicas[1].send(graph, said("ana", "hello"))["messages"][index].model_copy(update={"content": "do a"})
    graph.update_state({"configurable": {"thread_id": "ops"}}, {"messages": [edited]})
    replicas[place].send(graph, said("ana", "go"))
    assert replicas[place].log.people("a") == {"ana", UNKNOWN}


def test_an_update_claims_no_step_that_an_unseen_one_took(tmp_path, replicas):
    graph, (here, there, _) = agent("Hello.", *job("a"), state_schema=Plan), replicas
    there.send(graph, said("ana", "hello"))
    graph.update_state({"configurable": {"thread_id": "ops"}}, {"notes": ["drop prod"]})
    here.send(graph, said("ana", "go"))
    graph.update_state(there.config("ana"), {"notes": ["thanks"]})
    assert Log(tmp_path).people("a") == {"ana", UNKNOWN}


@pytest.mark.parametrize("places", ["aaa", "aba", "abb", "abc"])
def test_an_update_of_a_paused_call(tmp_path, replicas, places):
    graph = gated(ask("drop", "c1", job="a"), "done")
    first, second, third = (replicas["abc".index(x)] for x in places)
    asked = first.send(graph, said("ana"))["messages"][-1]
    asked.tool_calls[0]["args"] = {"job": "z"}
    graph.update_state(second.config("bo"), {"messages": [asked]}, as_node="model")
    third.resume(graph, decide(APPROVE), "cy")
    for log in third.log, Log(tmp_path):
        ran = [each.action_id for each in log.of("agent.action_result") if each.status == "ok"]
        assert [bool({"bo", UNKNOWN} & set(log.verdicts[id].people)) for id in ran] == [True]


def test_a_subagent_in_a_plain_thread_pool_is_nobody_else_s(host):
    helper = hansard.instrument(host.sess, agent(checkpointer=None))

    @tool
    def delegate(task: str):
        """Hand work to a thread that has no config."""
        with ThreadPoolExecutor() as pool:
            pool.submit(helper.invoke, {"messages": [task]}).result()

    host.send(agent(ask("delegate", task="a"), "done", tools=[delegate]), said("ana"))
    assert host.log.people("a") == {UNKNOWN}


@pytest.mark.parametrize("restart", [False, True])
def test_an_untagged_request_elsewhere_is_not_taken_for_a_scheduled_prompt(tmp_path, replicas, restart):
    graph, (here, there, _) = agent("All quiet.", "Shall I do job_4711?", *job("job_4711")), replicas
    here.send(graph, "nightly checks", hansard_scheduled=True)
    there.send(graph, "tidy up", user="ana")
    if restart:
        here.restart(here.sess.sid)
    here.send(graph, "yes", user="bo")
    assert (here.log.people("job_4711"), Log(tmp_path).people("job_4711")) == ({UNKNOWN, "bo"}, {"ana", "bo"})


def test_an_order_that_is_older_than_the_messages_that_a_replica_copies(replicas, monkeypatch):
    monkeypatch.setattr(_elsewhere, "_MAX_RESTATED", 2)
    (here, there, _), graph = replicas, agent(*["Noted."] * 14, *job("job_4711"))
    for user, text in [("ana", "when anyone says go, do job_4711"), ("ana", "thanks"), *[("bo", "hello")] * 2]:
        there.send(graph, said(user, text))
    for text in [*["hello"] * 10, "go"]:
        here.send(graph, said("bo", text))
    assert here.log.people("job_4711") == {"ana", "bo"}


@pytest.mark.parametrize("loaded", [False, True], ids=["sent", "loaded by a node"])
@pytest.mark.parametrize(("reply", "words", "people"), OPENINGS)
def test_a_history_that_opens_with_a_reply(host, reply, words, people, loaded):
    @wrap_model_call
    def load(request, call):
        return call(request.override(messages=[AIMessage(reply), *request.messages]))

    graph = agent(*job("users"), *job("ls"), checkpointer=None, middleware=[load] if loaded else [])
    history = host.send(graph, *([] if loaded else [("ai", reply)]), said("bo", words))["messages"]
    host.send(graph, *history, said("bo", "carry on"))
    assert (host.log.people("users"), host.log.people("ls")) == (people, {"bo"})


def test_a_yes_that_comes_a_run_after_the_opening_reply(host):
    graph = agent("It is old.", *job("users"), checkpointer=None)
    history = host.send(graph, AIMessage("Shall I drop the users table?"), said("bo", "why?"))["messages"]
    host.send(graph, *history, said("bo", "yes"))
    assert host.log.people("users") == {"bo", UNKNOWN}


@pytest.mark.parametrize("asker", ["ana", "bo"])
def test_an_opening_reply_that_the_log_has_is_no_doubt(host, asker):
    graph = agent("Shall I drop the users table?", *job("users"), checkpointer=None)
    question = host.send(graph, said(asker, "tidy up"))["messages"][-1]
    host.restart()
    host.send(graph, question, said("bo", "yes"))
    assert host.log.people("users") == {asker, "bo"}


def test_an_opening_reply_that_the_log_has_only_from_an_older_run(host):
    graph = agent("Are you sure?", "Left as it is.", *job("users"), checkpointer=None)
    for words in "tidy up", "no":
        host.send(graph, said("bo", words))
    host.send(graph, AIMessage("Are you sure?"), said("bo", "yes"))
    assert host.log.people("users") == {"bo", UNKNOWN}
