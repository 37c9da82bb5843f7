"""A run that failed or was killed, and is taken up again."""

from contextlib import suppress
from typing import TypedDict

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt

from examples.scripted_model import ask
from hansard import UNKNOWN
from hansard.kit import Run
from tests.langgraph_adapter.rig import (
    APPROVE,
    OLD_LANGCHAIN,
    agent,
    decide,
    gated,
    job,
    line,
    plain,
    reviewing,
    said,
    work,
)


class Form(TypedDict):
    target: str


def idle(state):
    return None


def asks(state):
    interrupt("go?")


def works(state):
    work.invoke({"job": state["target"]})


def flaky(before=idle):
    """A node that fails the first time, after `before`."""
    failures = [ConnectionError()]

    def node(state):
        before(state)
        if failures:
            raise failures.pop()
        works(state)

    return node


def reviews(log):
    return [(review.user_id, review.decision) for review in log.of("review")]


@pytest.mark.parametrize("durability", ["exit", "async", "sync"])
@pytest.mark.parametrize(("target", "people"), [("a", {"priya"}), ("b", {"priya", UNKNOWN})])
def test_an_unseen_update_after_a_failure(host, later, durability, target, people):
    graph = line(idle, flaky(), state=Form)
    with pytest.raises(ConnectionError):
        graph.invoke({"target": "a"}, host.config("priya"), durability=durability)
    if target != "a":
        graph.update_state(host.config("sam"), {"target": target})
    later()
    host.resume(graph, None)
    assert (host.log.people(target), host.log.outputs) == (people, [])


def test_an_unseen_update_after_a_kill(host, monkeypatch):
    graph = line(idle, flaky(), state=Form)
    monkeypatch.setattr(Run, "end", lambda *args, **options: None)
    with pytest.raises(ConnectionError):
        graph.invoke({"target": "a"}, host.config("priya"))
    monkeypatch.undo()
    graph.update_state(host.config("sam"), {"target": "b"})
    host.restart()
    host.resume(graph, None)
    assert host.log.people("b") == {"priya", UNKNOWN}


def test_a_pause_that_was_overtaken_casts_no_doubt_on_a_retry(host, later):
    bot = gated(ask("drop", job="a"), ConnectionError(), *job("b"))
    host.send(bot, said("priya"))
    with pytest.raises(ConnectionError):
        host.send(bot, said("sam"))
    later()
    host.resume(bot, None)
    assert (host.log.people("b"), host.log.statuses("a")[-1]) == ({"priya", "sam"}, "not_run")


@pytest.mark.parametrize("retry", [None, Command(resume="no")])
@pytest.mark.parametrize("same_node", [True, False])
def test_an_answer_stands_although_the_run_then_fails(host, later, retry, same_node):
    graph = line(flaky(asks), state=Form) if same_node else line(asks, flaky(), state=Form)
    graph.invoke({"target": "a"}, host.config("priya"))
    with pytest.raises(ConnectionError):
        host.resume(graph, Command(resume="yes"), "lee")
    later()
    host.resume(graph, retry, "sam")
    assert (reviews(host.log), host.log.people("a")) == ([("lee", "approved")], {"priya"})


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_decision_that_is_not_allowed_is_no_review(host, mode):
    review = reviewing({"work": {"allowed_decisions": ["reject"]}}, mode)
    bot = agent(middleware=[review])
    host.send(bot, said("priya"))
    with pytest.raises(ValueError, match="approve"):
        host.resume(bot, decide(APPROVE), "lee")
    assert reviews(host.log) == []


def test_a_resumer_s_fields_count_beside_someone_else_s_message(host):
    class State(MessagesState):
        target: str

    graph = line(asks, works, state=State)
    graph.invoke({"messages": [said("priya")], "target": "a"}, host.config())
    host.resume(graph, Command(resume=True, update={"messages": [said("priya", "again")], "target": "b"}), "lee")
    assert host.log.people("b") == {"priya", "lee"}


@pytest.mark.skipif(OLD_LANGCHAIN, reason="its redaction drops the tag")
def test_a_redacted_message_casts_no_doubt_on_its_resume(host, later):
    middleware = [PIIMiddleware("email"), HumanInTheLoopMiddleware({"drop": True})]
    bot = agent(ask("drop", job="a"), *job("b"), middleware=middleware)
    host.send(bot, said("priya", "write to sam@example.com\nand drop it"))
    later()
    host.resume(bot, decide(APPROVE), "lee")
    assert host.log.people("b") == {"priya"}


@pytest.mark.parametrize("form", [said, plain])
def test_a_failed_run_s_message_is_recorded_once_when_it_is_resent(host, later, form):
    bot, first = agent(ConnectionError(), *job("a"), checkpointer=None), form("priya")
    with pytest.raises(ConnectionError):
        host.send(bot, first)
    later()
    host.send(bot, first, form("sam"))
    assert (host.log.people("a"), len(host.log.messages)) == ({"priya", "sam"}, 2)


@pytest.mark.parametrize("stop", ["pause", "failure"])
def test_an_unseen_update_is_remembered_through_another_failure(host, later, stop):
    failures = [ConnectionError()] * (1 if stop == "pause" else 2)

    def node(state):
        if failures:
            raise failures.pop()
        works(state)

    graph = line(idle, node, state=Form, interrupt_before=["n1"] if stop == "pause" else [])
    with suppress(ConnectionError):
        graph.invoke({"target": "a"}, host.config("priya"))
    graph.update_state(host.config("sam"), {"target": "b"})
    with pytest.raises(ConnectionError):
        host.resume(graph, None)
    later()
    host.resume(graph, None)
    assert host.log.people("b") == {"priya", UNKNOWN}
