"""Threads whose invocations are split among replicas, held against the same threads in one process."""

import asyncio
from contextlib import ExitStack, suppress
from random import Random
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import hansard
from examples.scripted_model import ScriptedModel, ask
from hansard_langgraph import HansardCallbackHandler, _private

PEOPLE = ["ana", "bo", "cy"]


@tool
def deploy(to: str):
    """Deploy."""
    return "deployed"


@tool
def look(at: str):
    """Look, which needs no review."""
    return "seen"


@tool
def confirm(what: str):
    """Ask from inside."""
    return str(interrupt(what))


class Team:
    """One agent with a subagent. Its models choose from `random`, and may fail."""

    def __init__(self):
        review = HumanInTheLoopMiddleware({"deploy": True})
        subagent = create_agent(ScriptedModel(respond=self.delegated), [deploy], middleware=[review])

        @tool
        def delegate(task: str):
            """Hand work to a subagent."""
            return subagent.invoke({"messages": [("user", task)]})["messages"][-1].text

        model, tools = ScriptedModel(respond=self.respond), [deploy, look, confirm, delegate]
        self.agent = create_agent(model, tools, middleware=[review], checkpointer=InMemorySaver())

    def request(self, *names):
        calls = [{"name": name, "args": {ARGUMENTS[name]: self.fresh()}, "id": self.fresh()} for name in names]
        if len(calls) == 1 and names != ("delegate",):
            calls[0]["id"] = self.random.choice([calls[0]["id"], calls[0]["id"], ""])
        return AIMessage("", tool_calls=calls)

    def fresh(self):
        return f"x{self.random.getrandbits(32)}"

    def respond(self, seen):
        choice = self.random.random()
        if choice < 0.15:
            raise ConnectionError
        if seen[-1].type == "tool" and choice < 0.75:
            return "Done."
        several = [["look", "deploy"], ["deploy", "deploy"], ["deploy", "look"]]
        return self.request(
            *self.random.choice([["deploy"], ["deploy"], ["look"], ["confirm"], ["delegate"], *several])
        )

    def delegated(self, seen):
        return "Done." if seen[-1].type == "tool" and self.random.random() < 0.6 else self.request("deploy")

    def decision(self):
        edit = {"type": "edit", "edited_action": {"name": "deploy", "args": {"to": self.fresh()}}}
        reject = {"type": "reject", "message": "not now"}
        return self.random.choice([{"type": "approve"}, {"type": "approve"}, {"type": "reject"}, reject, edit])

    def play(self, seed, choose, invocations=4):
        self.random = random = Random(seed)
        waiting, failed = (), False
        for _ in range(invocations):
            user = random.choice(PEOPLE)
            metadata = {"hansard_user_id": user}
            if random.random() < 0.15:  # a new message abandons the pause
                waiting = ()
            if waiting and isinstance(asked := waiting[0].value, dict):
                given = Command(resume={"decisions": [self.decision() for _ in asked["action_requests"]]})
            elif waiting:
                given = Command(resume=random.choice(["yes", "only half"]))
            elif failed and random.random() < 0.4:
                given = None
            else:
                given = {"messages": [{"role": "user", "content": self.fresh(), **random.choice([{}, metadata])}]}
            config = {"callbacks": [choose()], "metadata": metadata, "configurable": {"thread_id": f"t{seed}"}}
            waiting, failed = (), True
            with suppress(ConnectionError):
                waiting, failed = self.agent.invoke(given, config).get("__interrupt__", ()), False


ARGUMENTS = {"deploy": "to", "look": "at", "confirm": "what", "delegate": "task"}


def outcomes(root):
    found = {}
    for action in hansard.load(root).actions.values():
        verdict = action.verdict
        reviews = [(review.user_id, review.decision) for review in verdict.reviews]
        row = (action.name, str(action.args), sorted(verdict.people), verdict.missing, reviews, action.status)
        found.setdefault(action.thread, []).append(row)
    return {thread: sorted(rows) for thread, rows in found.items()}


def split(root, play, replicas):
    """Give `play` a function that chooses among the handlers of some replicas, and return what their logs say."""
    with ExitStack() as stack:
        opened = (hansard.session(root / str(n), agent="bot", session_id="s") for n in range(replicas))
        handlers = [HansardCallbackHandler(stack.enter_context(session)) for session in opened]
        play(handlers)
    assert not any(handler.failures for handler in handlers)
    return outcomes(root)


def test_200_threads_read_as_one_process_would_have_written_them(tmp_path):
    def play(handlers):
        team, places = Team(), Random(0)
        for seed in range(200):
            team.play(seed, lambda: places.choice(handlers))

    one, three = split(tmp_path / "one", play, 1), split(tmp_path / "three", play, 3)
    assert [thread for thread in one if one[thread] != three.get(thread)] == []
    decisions = {decision for rows in one.values() for row in rows for _, decision in row[4]}
    assert decisions == {"approved", "denied", "edited", "responded"}


def asking():
    graph = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": [("ai", interrupt("Sure?"))]})
    return graph.add_edge(START, "ask").compile(checkpointer=InMemorySaver()), Command(resume="yes")


def stopping():
    model = ScriptedModel(replies=[ask("deploy", to="prod"), "Done."])
    return create_agent(model, [deploy], checkpointer=InMemorySaver(), interrupt_before=["tools"]), None


def reviewed():
    model = ScriptedModel(replies=[ask("deploy", to="prod"), "Done."])
    graph = create_agent(
        model, [deploy], checkpointer=InMemorySaver(), middleware=[HumanInTheLoopMiddleware({"deploy": True})]
    )
    return graph, Command(resume={"decisions": [{"type": "approve"}]})


@pytest.mark.parametrize("awaited", [False, True])
@pytest.mark.parametrize("build", [asking, stopping, reviewed])
def test_each_kind_of_pause_is_joined(tmp_path, build, awaited):
    def play(handlers):
        graph, resume = build()
        for handler, user, given in (handlers[0], "ana", {"messages": ["go"]}), (handlers[-1], "lee", resume):
            config = {"callbacks": [handler], "metadata": {"hansard_user_id": user}, "configurable": {"thread_id": "t"}}
            asyncio.run(graph.ainvoke(given, config)) if awaited else graph.invoke(given, config)

    [row] = split(tmp_path, play, 2)["t"]
    assert row[2:] == (["ana"], 0, [("lee", "approved")], "ok")


def test_a_session_for_each_thread_with_run_ids_and_listed_metadata(tmp_path):
    (graph, resume), run_id = reviewed(), uuid4()
    metadata = {"hansard_user_id": "ana", "tenant": "acme", "other": 1}
    config = {"metadata": metadata, "configurable": {"thread_id": "t"}}
    with hansard.per_thread(tmp_path, agent="bot") as logs:
        handler = HansardCallbackHandler(logs, record_metadata=["tenant"])
        graph.invoke({"messages": ["go"]}, {**config, "callbacks": [handler], "run_id": run_id})
        hansard.instrument(logs, graph).invoke(resume, config)
    assert list(hansard.sessions(tmp_path)) == [logs.session("t").dir]
    [action] = hansard.load(tmp_path).actions.values()
    assert (action.event.run_id, action.event.meta, action.status) == (str(run_id), {"tenant": "acme"}, "ok")


@pytest.mark.parametrize(
    ("answer", "decision", "status"), [("approve", "approved", "ok"), ("reject", "denied", "denied")]
)
def test_a_review_is_kept_if_the_pending_interrupts_cannot_be_read(tmp_path, monkeypatch, answer, decision, status):
    monkeypatch.setattr(_private, "stop_of", lambda *args: _private.Stop())

    def play(handlers):
        graph, resume = reviewed()[0], Command(resume={"decisions": [{"type": answer}]})
        for handler, user, given in (handlers[0], "ana", {"messages": ["go"]}), (handlers[1], "lee", resume):
            metadata = {"hansard_user_id": user}
            graph.invoke(given, {"callbacks": [handler], "metadata": metadata, "configurable": {"thread_id": "t"}})

    [row] = split(tmp_path, play, 2)["t"]
    assert row[2:] == (["ana"], 0, [("lee", decision)], status)
