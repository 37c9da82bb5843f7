"""Interrupts, reviews, time travel and `update_state`."""

import subprocess
import sys
from pathlib import Path
from typing import TypedDict

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from examples.scripted_model import ask, together
from hansard import UNKNOWN
from tests.langgraph_adapter.rig import (
    APPROVE,
    OLD_LANGCHAIN,
    agent,
    decide,
    drop,
    edit,
    gated,
    job,
    line,
    said,
    script,
    talk,
    work,
)

DROP = ask("drop", "c1", job="a")
modes = pytest.mark.parametrize("mode", ["batched", "per_call"])


def answer(mode, decision):
    return decide(decision) if mode == "batched" else Command(resume=decision)


@modes
@pytest.mark.parametrize(
    ("decision", "review", "status", "people"),
    [
        (APPROVE, "approved", "ok", {"priya"}),
        ({"type": "reject"}, "denied", "denied", {"priya"}),
        ({"type": "respond", "message": "it is gone already"}, "responded", "not_run", {"priya"}),
        (edit("drop", "b"), "edited", "ok", {"priya", "lee"}),
    ],
)
def test_the_four_decisions(host, later, mode, decision, review, status, people):
    if OLD_LANGCHAIN and review == "responded":
        pytest.skip("this langchain has no such decision")
    bot = gated(DROP, "done", mode=mode)
    host.send(bot, said("priya"))
    later()
    host.resume(bot, answer(mode, decision), "lee")
    log = host.log
    assert (len(log.actions), log.statuses("a"), log.endings) == (1, ["paused", status], ["paused", "ok"])
    assert (log.people("a"), log.reviews("a"), log.outputs) == (people, [("lee", review)], ["done"])
    assert log.results("a")[-1].args == ({"job": "b"} if review == "edited" else None)


@pytest.mark.parametrize(
    ("decision", "statement"), [(APPROVE, "caused by priya"), (edit("drop", "b"), "caused by priya and lee")]
)
def test_a_resume_in_a_new_process(host, tmp_path, decision, statement):
    with SqliteSaver.from_conn_string(str(tmp_path / "state.db")) as saver:
        host.send(gated(DROP, checkpointer=saver), said("priya"))
    code = f"""
from langgraph.checkpoint.sqlite import SqliteSaver
from tests.langgraph_adapter.rig import Host, decide, gated
with SqliteSaver.from_conn_string({str(tmp_path / "state.db")!r}) as saver:
    Host({str(tmp_path)!r}).resume(gated("done", checkpointer=saver), decide({decision!r}), "lee")
"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
    assert (host.log.verdict("a").statement(), host.log.reviews("a")[0][0]) == (statement, "lee")
    assert host.log.statuses("a") == ["paused", "ok"]


@modes
def test_a_reviewer_s_words_make_them_a_candidate(host, later, mode):
    bot = gated(DROP, ask("drop", job="prod"), "done", mode=mode)
    host.send(bot, said("priya"))
    host.resume(bot, answer(mode, {"type": "reject", "message": "no, drop prod"}), "lee")
    later()
    host.resume(bot, answer(mode, APPROVE), "sam")
    log = host.log
    assert (log.people("a"), log.people("prod"), log.reviews("prod")) == (
        {"priya"},
        {"priya", "lee"},
        [("sam", "approved")],
    )
    assert log.messages == [("priya", "do it"), ("lee", "no, drop prod")]


@pytest.mark.parametrize(("decision", "who"), [(APPROVE, UNKNOWN), (APPROVE | {"hansard_user_id": "lee"}, "lee")])
def test_the_requester_is_never_taken_for_the_reviewer(host, decision, who):
    bot = gated(DROP, "done")
    host.send(bot, "do it", user="priya")
    host.resume(bot, decide(decision))
    assert (host.log.people("a"), host.log.reviews("a")) == ({"priya"}, [(who, "approved")])


def test_each_decision_in_a_batch_finds_its_call(host, later):
    bot = gated(together(ask("work", job="free"), *(ask("drop", job=name) for name in "abc")), "done")
    host.send(bot, said("priya"))
    later()
    host.resume(bot, decide({"type": "reject"}, APPROVE, edit("drop", "z")), "lee")
    reviews = [host.log.reviews(name) for name in ("free", *"abc")]
    assert reviews == [[], [("lee", "denied")], [("lee", "approved")], [("lee", "edited")]]


def test_pending_interrupts_answered_by_different_people(host, later):
    bot = gated(together(ask("drop", job="a"), ask("drop", job="b")), "done", mode="per_call")
    pending = {each.value["args"]["job"]: each.id for each in host.send(bot, said("priya"))["__interrupt__"]}
    host.resume(bot, Command(resume={pending["b"]: APPROVE}), "lee")
    later()
    host.resume(bot, Command(resume={pending["a"]: {"type": "reject"}}), "sam")
    log = host.log
    assert (log.reviews("a"), log.reviews("b")) == ([("sam", "denied")], [("lee", "approved")])
    assert (log.statuses("a"), log.statuses("b")) == (["paused", "denied"], ["paused", "ok"])
    assert {verdict.sole_person for verdict in log.verdicts.values()} == {"priya"}


def test_an_edit_to_another_tool(host):
    bot = gated(DROP, "done")
    host.send(bot, said("priya"))
    host.resume(bot, decide(edit("work", "b")), "lee")
    log = host.log
    assert (log.statuses("a"), log.action("b").name, log.statuses("b")) == (["paused", "not_run"], "work", ["ok"])
    assert log.people("b") == {"priya", "lee"}


def test_an_edited_call_that_fails_and_is_run_again(host, later):
    errors = [ConnectionError()]

    @tool("drop")
    def once_broken(job: str):
        """Fail once."""
        if errors:
            raise errors.pop()

    bot = gated(DROP, "done", tools=[once_broken])
    host.send(bot, said("priya"))
    with pytest.raises(ConnectionError):
        host.resume(bot, decide(edit("drop", "b")), "lee")
    later()
    host.resume(bot, None, "sam")
    assert host.log.people("a") == host.log.people("b") == {"priya", "lee"}


def test_only_a_decision_that_takes_effect_is_a_review(host, later):
    bot = gated(DROP, "done", mode="per_call")
    host.send(bot, said("priya"))
    host.resume(bot, None, "ana")
    with pytest.raises(ValueError, match="shrug"):
        host.resume(bot, Command(resume={"type": "shrug"}), "sam")
    later()
    host.resume(bot, Command(resume=APPROVE), "lee")
    host.resume(bot, Command(resume=APPROVE), "jordan")
    assert (host.log.people("a"), host.log.reviews("a")) == ({"priya"}, [("lee", "approved")])
    assert host.log.endings == ["paused", "paused", "error", "ok"]


def test_a_new_message_instead_of_a_decision(host, later):
    bot = gated(DROP, *job("b"))
    host.send(bot, said("priya"))
    later()
    host.send(bot, said("sam"))
    assert (host.log.people("b"), host.log.statuses("a")) == ({"priya", "sam"}, ["paused", "not_run"])


def test_a_decision_is_not_taken_for_a_pause_that_was_overtaken(host, later):
    bot = gated(DROP, ask("drop", job="b"), "done")
    host.send(bot, said("priya"))
    host.send(bot, said("sam"))
    later()
    host.resume(bot, decide(APPROVE), "lee")
    assert (host.log.reviews("a"), host.log.statuses("a")) == ([], ["paused", "not_run"])
    assert (host.log.reviews("b"), host.log.people("b")) == ([("lee", "approved")], {"priya", "sam"})


def test_an_abandoned_pause_that_is_resumed_from_its_checkpoint(host, later):
    bot = gated(DROP, ask("drop", job="b"), "done")
    host.send(bot, said("priya"))
    first = bot.get_state(host.config()).config
    host.send(bot, said("sam"))
    later()
    bot.invoke(decide(APPROVE), host.config("lee") | first)
    assert (host.log.reviews("a"), host.log.statuses("a")[-1]) == ([("lee", "approved")], "ok")
    assert (host.log.reviews("b"), host.log.statuses("b")[-1]) == ([], "not_run")


def test_a_message_sent_with_the_decision(host):
    bot = gated(DROP, *job("b"))
    host.send(bot, said("priya"))
    host.resume(bot, Command(resume={"decisions": [APPROVE]}, update={"messages": [said("sam", "and b")]}), "lee")
    assert (host.log.people("a"), host.log.people("b")) == ({"priya"}, {"priya", "sam"})


def test_a_command_that_brings_a_message_to_a_thread_at_rest(host):
    bot = agent()
    host.send(bot, said("priya", "a"))
    host.resume(bot, Command(update={"messages": [said("sam", "b")]}, goto="model"))
    assert host.log.people("b") == {"sam"}


@modes
@pytest.mark.parametrize(("decision", "review"), [(APPROVE, "approved"), ({"type": "reject"}, "denied")])
def test_a_resume_under_a_new_session_id(host, mode, decision, review):
    bot = gated(DROP, *job("b"), mode=mode)
    host.send(bot, said("priya"))
    host.restart("s2")
    host.resume(bot, answer(mode, decision), "lee")
    assert host.log.reviews("a") == [("lee", review)]
    assert all(set(verdict.people) in ({UNKNOWN}, {UNKNOWN, "priya"}) for verdict in host.log.verdicts.values())


@pytest.mark.parametrize("closed", [True, False])
def test_a_host_that_stops_reading_at_the_interrupt(host, closed):
    bot = gated(DROP, "done")
    # By default checkpoints are saved in the background, and the resume could find an earlier one.
    stream = bot.stream({"messages": [said("priya")]}, host.config(), durability="sync")
    next(update for update in stream if "__interrupt__" in update)
    if closed:
        stream.close()
    host.resume(bot, decide(APPROVE), "lee")
    stream.close()
    assert (host.log.endings, host.log.statuses("a")) == (["paused", "ok"], ["paused", "ok"])
    assert (host.log.people("a"), host.log.reviews("a")) == ({"priya"}, [("lee", "approved")])


@tool("drop")
def asking(job: str):
    """Ask first."""
    return f"told {interrupt('sure?')}"


@pytest.mark.parametrize(
    ("value", "review", "next_people"),
    [
        (True, "approved", {"priya"}),
        ("No", "denied", {"priya"}),
        ({"approved": False, "why": "use b"}, "denied", {"priya", "lee"}),
        ("use b", "responded", {"priya", "lee"}),
    ],
)
def test_an_interrupt_inside_a_tool(host, later, value, review, next_people):
    bot = agent(DROP, *job("b"), tools=[asking, work])
    host.send(bot, said("priya"))
    later()
    host.resume(bot, Command(resume=value), "lee")
    assert (host.log.statuses("a"), host.log.reviews("a")) == (["paused", "ok"], [("lee", review)])
    assert host.log.people("b") == next_people


def test_a_tool_that_asks_twice(host):
    @tool("drop")
    def twice(job: str):
        """Ask two people."""
        return [interrupt("first?"), interrupt("second?")]

    bot = agent(DROP, "done", tools=[twice])
    host.send(bot, said("priya"))
    host.resume(bot, Command(resume=True), "lee")
    host.resume(bot, Command(resume=True), "sam")
    assert host.log.reviews("a") == [("lee", "approved"), ("sam", "approved")]


def test_a_tool_node_that_runs_a_sibling_again_on_resume(host, later):
    graph = line(talk(script(together(ask("work", job="b"), DROP))), ToolNode([work, asking]))
    host.send(graph, said("priya"))
    later()
    host.resume(graph, Command(resume=True), "lee")
    assert [action.name for action in host.log.actions] == ["work", "drop", "work"]
    assert {verdict.sole_person for verdict in host.log.verdicts.values()} == {"priya"}


def test_a_review_node_that_rewrites_the_call(host, later):
    def review(state):
        request = ask("drop", "c1", **interrupt("which?"))
        return {"messages": [request.model_copy(update={"id": state["messages"][-1].id})]}

    graph = line(talk(script(DROP)), review, ToolNode([drop]))
    host.send(graph, said("priya"))
    later()
    host.resume(graph, Command(resume={"job": "b"}), "lee")
    assert (host.log.people("a"), host.log.reviews("a")) == ({"priya", "lee"}, [("lee", "edited")])


def test_an_approval_and_then_a_breakpoint(host, later):
    bot = gated(DROP, "done", interrupt_before=["tools"])
    host.send(bot, said("priya"))
    host.resume(bot, decide(APPROVE), "lee")
    later()
    host.resume(bot, None, "sam")
    assert (host.log.people("a"), host.log.reviews("a")) == ({"priya"}, [("lee", "approved"), ("sam", "approved")])


def test_an_edit_and_then_a_breakpoint(host, later):
    bot = gated(DROP, "done", interrupt_before=["tools"])
    host.send(bot, said("priya"))
    host.resume(bot, decide(edit("drop", "b")), "lee")
    later()
    host.resume(bot, None, "sam")
    assert host.log.reviews("a") == [("lee", "edited"), ("sam", "approved")]


class Form(TypedDict):
    target: str


def form(routed=True):
    graph = StateGraph(Form).add_node("n0", lambda state: interrupt("go?") and {}).add_edge(START, "n0")
    graph.add_node("n1", lambda state: work.invoke({"job": state["target"]}) and {})
    graph = graph.add_conditional_edges("n0", lambda state: "n1") if routed else graph.add_edge("n0", "n1")
    return graph.compile(InMemorySaver(), name="form")


def test_an_interrupt_that_holds_up_no_call(host, later):
    graph = form()
    graph.invoke({"target": "a"}, host.config("priya"))
    later()
    host.resume(graph, Command(resume="yes"), "lee")
    log = host.log
    question = log.actions[0]
    assert (question.kind, question.args, log.statuses(question)) == ("interrupt", {"value": "go?"}, ["paused", "ok"])
    assert [review[:2] for review in log.verdicts[question.id].reviews] == [("lee", "approved")]
    assert log.people("a") == {"priya"}


@pytest.mark.parametrize(
    ("seen", "routed", "editor"), [(True, True, "sam"), (False, True, UNKNOWN), (True, False, UNKNOWN)]
)
def test_update_state_on_other_values(host, later, seen, routed, editor):
    graph = form(routed)  # LangGraph reports an update only for a node with a conditional edge
    graph.invoke({"target": "a"}, host.config("priya"))
    graph.update_state(host.config("sam") | ({} if seen else {"callbacks": []}), {"target": "b"}, as_node="n0")
    later()
    host.resume(graph, None, "lee")
    assert host.log.people("b") == {"priya", editor}


def test_whoever_redirects_a_paused_run_is_a_candidate(host):
    graph = form()
    graph.invoke({"target": "a"}, host.config("priya"))
    host.resume(graph, Command(goto="n1"), "lee")
    assert host.log.people("a") == {"priya", "lee"}


def test_an_unseen_update_after_a_seen_one(host):
    graph = form()
    graph.invoke({"target": "a"}, host.config("priya"))
    graph.update_state(host.config("priya"), {"target": "b"}, as_node="n0")
    graph.update_state({"configurable": {"thread_id": "ops"}}, {"target": "c"}, as_node="n0")
    host.resume(graph, None, "priya")
    assert host.log.people("c") == {"priya", UNKNOWN}


@pytest.mark.parametrize(("seen", "editor"), [(True, "sam"), (False, UNKNOWN)])
@pytest.mark.parametrize("call_id", ["c1", "another"])
def test_update_state_rewrites_a_pending_call(host, later, seen, editor, call_id):
    bot = agent(DROP, "done", interrupt_before=["tools"])
    request = host.send(bot, said("priya"))["messages"][-1]
    rewritten = ask("drop", call_id, job="b").model_copy(update={"id": request.id})
    bot.update_state(host.config("sam") | ({} if seen else {"callbacks": []}), {"messages": [rewritten]})
    later()
    host.resume(bot, None, "lee")
    ran = "a" if call_id == "c1" else "b"
    assert (host.log.people(ran), host.log.statuses(ran)[-1]) == ({"priya", editor}, "ok")
    if call_id != "c1":
        assert (host.log.reviews("a"), host.log.statuses("a")[-1]) == ([], "not_run")


def test_update_state_answers_for_a_tool(host):
    bot = agent(DROP, *job("b"), interrupt_before=["tools"])
    host.send(bot, said("priya"))
    bot.update_state(host.config("sam"), {"messages": [ToolMessage("do b", tool_call_id="c1")]}, as_node="tools")
    host.resume(bot, None, "lee")
    assert (host.log.reviews("a"), host.log.statuses("a")[-1]) == ([("sam", "responded")], "not_run")
    assert host.log.people("b") == {"priya", "sam"}


@pytest.mark.parametrize("seen", [True, False])
def test_update_state_adds_a_message(host, later, seen):
    bot = agent()
    host.send(bot, said("lee", "a"))
    bot.update_state(host.config() | ({} if seen else {"callbacks": []}), {"messages": [said("priya", "also")]})
    later()
    host.send(bot, said("sam", "b"))
    assert (host.log.people("b"), len(host.log.messages)) == ({"priya", "sam"}, 3)


@pytest.mark.parametrize("node", ["model", "tools"])
@pytest.mark.parametrize("meanwhile", ["done", DROP], ids=["at rest", "paused"])
def test_time_travel_never_names_the_latest_speaker_alone(host, later, node, meanwhile):
    bot = gated(*job("a"), meanwhile, *(job("again") if node == "model" else ["done"]))
    host.send(bot, said("priya"))
    earlier = [state for state in bot.get_state_history(host.config()) if state.next == (node,)][-1]
    host.send(bot, said("sam"))
    later()
    bot.invoke(None, host.config("lee") | earlier.config)
    log = host.log
    people = set(log.verdicts[log.actions[-1].id].people)
    assert UNKNOWN in people
    assert node == "tools" or "priya" in people
    assert (len(log.messages), log.of("review")) == (2, [])


def test_a_resume_that_names_its_checkpoint(host):
    bot = gated(DROP, *job("b"))
    host.send(bot, said("priya"))
    bot.invoke(decide(APPROVE), host.config("lee") | bot.get_state(host.config()).config)
    assert (host.log.people("b"), host.log.reviews("a")) == ({"priya"}, [("lee", "approved")])


@pytest.mark.parametrize(
    ("decision", "people"), [(APPROVE, {"priya"}), ({"type": "reject", "message": "b"}, {"priya", "lee"})]
)
def test_a_pause_inside_a_subagent(host, later, decision, people):
    subagent = gated(DROP, *job("b"), checkpointer=None)

    @tool
    def delegate(job: str):
        """Start a subagent."""
        return subagent.invoke({"messages": [job]})["messages"][-1].text

    bot = agent(ask("delegate", "c1", job="outer"), "all done", tools=[delegate])
    host.send(bot, said("priya"))
    later()
    host.resume(bot, decide(decision), "lee")
    log = host.log
    assert (log.statuses("outer"), log.reviews("outer"), log.reviews("a")[0][0]) == (["paused", "ok"], [], "lee")
    assert (log.people("a"), log.people("b"), log.outputs) == ({"priya"}, people, ["all done"])
    assert "delegated" in log.verdict("b").markers


def test_a_call_id_that_looks_like_a_secret(host):
    bot = agent(
        ask("drop", "sk-" + "aB3dE6gH9jK2" * 4, job="a"), "done", middleware=[HumanInTheLoopMiddleware({"drop": True})]
    )
    host.send(bot, said("priya"))
    host.resume(bot, decide(APPROVE), "lee")
    assert (host.log.statuses("a"), host.log.reviews("a")) == (["paused", "ok"], [("lee", "approved")])


def test_arguments_with_a_secret_are_not_taken_for_an_edit(host):
    bot = gated(ask("drop", job="token sk-" + "aB3dE6gH9jK2" * 4), "done")
    host.send(bot, said("priya"))
    host.resume(bot, decide(APPROVE), "lee")
    assert [review.decision for review in host.log.of("review")] == ["approved"]
