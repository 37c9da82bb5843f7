"""Approvals, resumed here, after other runs, and in another process."""

import asyncio
import subprocess
import sys
from pathlib import Path

import agents
import pytest
from agents import RunConfig, RunState, SQLiteSession

import hansard
from examples.scripted_openai_model import ask
from hansard import UNKNOWN
from hansard.guards import only, second_person
from hansard_openai_agents import HansardRunner
from tests.openai_agents_adapter.support import SDK, actions, agent_of, decided, endings, reviews, run, tool_of


def deployer(*steps, ran=None, **options):
    return agent_of(*steps, tools=[tool_of("deploy", ran, needs_approval=True), tool_of("look")], **options)


def pause(runner, agent, user, **options):
    return run(runner, agent, f"{user} wants a deploy", user=user, **options).to_state().to_string()


RESUME = """
import sys, hansard
from hansard_openai_agents import HansardRunner
from tests.openai_agents_adapter.test_approvals import decided, deployer, run
with hansard.session(sys.argv[1], agent="ops", session_id="ops") as sess:
    agent = deployer("Deployed.")
    run(HansardRunner(sess), agent, decided(agent, sys.stdin.read(), True), user="lee", thread="t")
"""


def test_an_approval_in_another_process_with_a_disk_of_its_own(tmp_path):
    with hansard.session(tmp_path / "a", agent="ops", session_id="ops") as sess:
        saved = pause(HansardRunner(sess), deployer(ask("deploy", target="eu")), "priya", thread="t")
    command = [sys.executable, "-c", RESUME, tmp_path / "b"]
    subprocess.run(command, input=saved, text=True, check=True, cwd=Path(__file__).parents[2])
    assert (actions(tmp_path), reviews(tmp_path)) == ([("deploy", {"priya"}, "ok")], [("lee", "approved")])
    assert (actions(tmp_path / "b"), reviews(tmp_path / "b")) == ([("deploy", {UNKNOWN}, "ok")], [("lee", "approved")])


def test_decisions_by_several_people_and_in_several_steps(sess, runner, streamed):
    calls = [ask("deploy", id, target=id) for id in "abc"]
    agent = deployer([*calls, ask("look", target="eu")], "Done.")
    state = decided(agent, pause(runner, agent, "priya", streamed=streamed), True, False, None)
    saved = run(runner, agent, state, user="lee", reviewers={"b": "kim"}, streamed=streamed).to_state().to_string()
    assert [status for _, _, status in actions(sess)] == ["ok", "denied", "paused", "ok"]
    run(runner, agent, decided(agent, saved, True), streamed=streamed)
    assert [status for _, people, status in actions(sess) if people == {"priya"}] == ["ok", "denied", "ok", "ok"]
    assert reviews(sess) == [("lee", "approved"), ("kim", "denied"), (UNKNOWN, "approved")]
    assert endings(sess) == ["paused", "paused", "ok"]


def test_a_state_that_is_resumed_after_other_peoples_runs_keeps_its_requester(sess):
    ran, options = [], {"session": SQLiteSession("t")}
    runner = HansardRunner(sess, guards=[only("deploy", {"sam", "bo"})])
    saved = pause(runner, deployer(ask("deploy", target="eu")), "eve", **options)
    run(runner, agent_of("Hello."), "hi", user="bo", **options)
    later = pause(runner, deployer(ask("deploy", target="us")), "sam", **options)
    for each in (saved, later):
        agent = deployer("Done.", ran=ran)
        run(runner, agent, decided(agent, each, True), user="lee", **options)
    assert actions(sess) == [("deploy", {"eve"}, "denied"), ("deploy", {"sam"}, "ok")]
    assert ran == ["us"]


def test_a_rejections_words_make_the_reviewer_a_candidate(sess, runner):
    agent = deployer(ask("deploy", target="eu"), ask("look", target="us"), "Done.")
    state = asyncio.run(RunState.from_string(agent, pause(runner, agent, "priya")))
    state.reject(state.get_interruptions()[0], rejection_message="look at us first")
    run(runner, agent, state, user="lee")
    assert actions(sess) == [("deploy", {"priya"}, "denied"), ("look", {"priya", "lee"}, "ok")]


@pytest.mark.parametrize("approve", [True, False])
def test_a_subagents_approval_after_a_restart(sess, approve, streamed):
    def lead(steps, helpers_steps):
        return agent_of(*steps, tools=[deployer(*helpers_steps, name="helper").as_tool("help", "Helps.")])

    saved = pause(HansardRunner(sess), lead([ask("help", input="go")], [ask("deploy", target="eu")]), "priya")
    assert [status for _, _, status in actions(sess)] == ["paused", "paused"]
    agent = lead(["Done."], [ask("look", target="eu"), "Helped."])
    run(HansardRunner(sess), agent, decided(agent, saved, approve), user="lee", streamed=streamed)
    assert [(name, status) for name, people, status in actions(sess) if people == {"priya"}] == [
        ("help", "ok"),
        ("deploy", "ok" if approve else "denied"),
        ("look", "ok"),
    ]
    assert reviews(sess) == [("lee", "approved" if approve else "denied")]


@pytest.mark.skipif(SDK < (0, 30), reason="older SDKs lose such an approval when the state is saved")
def test_an_approval_two_subagents_down_is_guarded_after_a_restart(sess):
    def lead(steps, middle_steps, inner_steps):
        inner = deployer(*inner_steps, name="inner").as_tool("inner", "Helps.")
        middle = agent_of(*middle_steps, name="middle", tools=[inner, tool_of("wipe", ran)])
        return agent_of(*steps, tools=[middle.as_tool("middle", "Helps.")])

    ran, guards = [], [only("wipe", {"sam"})]
    agent = lead([ask("middle", input="go")], [ask("inner", input="go")], [ask("deploy", target="eu")])
    saved = pause(HansardRunner(sess, guards=guards), agent, "priya")
    assert [status for _, _, status in actions(sess)] == ["paused"] * 3
    agent = lead(["Done."], [ask("wipe", target="eu"), "Helped."], ["Deployed."])
    run(HansardRunner(sess, guards=guards), agent, decided(agent, saved, True), user="lee")
    assert ran == []
    found = [(name, status) for name, people, status in actions(sess) if people == {"priya"}]
    assert found == [("middle", "ok"), ("inner", "unknown"), ("deploy", "ok"), ("wipe", "denied")]


def test_a_standing_approval_is_no_second_persons_review(sess):
    ran, runner = [], HansardRunner(sess, guards=[second_person("deploy")])
    agent = deployer(ask("deploy", target="eu"), ask("deploy", target="us"), "Done.", ran=ran)
    state = asyncio.run(RunState.from_string(agent, pause(runner, agent, "priya")))
    state.approve(state.get_interruptions()[0], always_approve=True)
    run(runner, agent, state, user="lee")
    assert (ran, [status for _, _, status in actions(sess)]) == (["eu"], ["ok", "denied"])


@pytest.mark.skipif(not hasattr(agents, "ToolExecutionConfig"), reason="this SDK runs guardrails only after approval")
def test_guards_wait_for_the_approval_though_guardrails_do_not(sess):
    config = RunConfig(tool_execution=agents.ToolExecutionConfig(pre_approval_tool_input_guardrails=True))
    runner, agent = HansardRunner(sess, guards=[second_person("deploy")]), deployer(ask("deploy", target="eu"), "Done.")
    state = decided(agent, pause(runner, agent, "priya", run_config=config), True)
    run(runner, agent, state, user="lee", run_config=config)
    assert actions(sess) == [("deploy", {"priya"}, "ok")]


def test_an_approval_holds_for_arguments_that_the_schema_only_coerces(sess):
    ran, runner = [], HansardRunner(sess, guards=[second_person("scale")])

    @agents.function_tool(needs_approval=True)
    def scale(count: int) -> str:
        ran.append(count)
        return "scaled"

    agent = agent_of(ask("scale", count="3"), "Done.", tools=[scale])
    run(runner, agent, decided(agent, pause(runner, agent, "priya"), True), user="lee")
    (action,) = hansard.load(sess.dir).actions.values()
    assert (ran, action.args, "unapproved_args" in action.verdict.markers) == ([3], {"count": 3}, False)
