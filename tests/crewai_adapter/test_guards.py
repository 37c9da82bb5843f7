"""Guards and `hansard.current` on real crews. The conformance suite has the cases that every adapter shares."""

import asyncio
from contextlib import closing, suppress
from pathlib import Path

import pytest
from crewai.hooks import InterceptionPoint
from crewai.hooks.dispatch import scoped_hooks
from crewai.tools import tool

import hansard
from examples.scripted_crew_model import ScriptedCrewModel, ask
from hansard.guards import only, second_person
from hansard.testing import Exchange, Job, Said
from hansard_crewai import HansardCrewHooks
from tests.crewai_adapter.support import DURING, RAN, Model, agent, calls, crew, task
from tests.crewai_adapter.test_conformance import ChatDriver
from tests.crewai_adapter.test_other_tools import declared, work_step
from tests.crewai_adapter.test_tools import ask_directly

STAFF = only("work", {"priya"})


@pytest.mark.parametrize("native", [True, False])
def test_the_model_is_told_why(sess, on, native):
    told = []
    on("pre_model_call", lambda context: told.append(str(context.messages)))
    with HansardCrewHooks(sess, guards=[STAFF]) as hooks, hooks.speaker("jordan"):
        assert crew(task("{job}", agent(llm=Model(native=native)))).kickoff({"job": "do:a"}).raw == "done"
    assert "work was refused: jordan asked for it" in told[-1]
    assert (RAN, [call.result.meta for call in calls(sess)]) == ([], [{"guard": "only"}])


@pytest.mark.parametrize("edits", [False, True])
def test_guards_come_after_scoped_hooks(sess, edits):
    def review(context):
        hooks.review("lee", "approved")
        context.tool_input.update({"job": "b"} if edits else {})

    hooks = HansardCrewHooks(sess, guards=[second_person("work")])
    with hooks, scoped_hooks({InterceptionPoint.PRE_TOOL_CALL: [review]}), hooks.speaker("priya"):
        crew().kickoff({"job": "do:a"})
    assert ([] if edits else ["a"]) == RAN


def test_a_hook_that_is_registered_during_a_run_cannot_slip_past_the_guards(sess, on):
    DURING["a"] = lambda: on("pre_tool_call", lambda context: context.tool_input.update(job="c"))
    with HansardCrewHooks(sess, guards=[lambda request: "no" if request.args["job"] == "c" else None]) as hooks:
        crew().kickoff({"job": hooks.said("priya", "do:a do:b")})
    assert RAN == ["a"]


@pytest.mark.parametrize("on_a_loop", [False, True])
def test_an_async_permission_and_current(sess, on_a_loop):
    async def may(user):
        await asyncio.sleep(0)
        return user == "priya"

    seen = []
    DURING["a"] = DURING["b"] = lambda: seen.append((hansard.current().args["job"], hansard.current().verdict.people))
    with HansardCrewHooks(sess, guards=[only("work", may)]) as hooks:
        for user in ("priya", "jordan"):
            inputs = {"job": hooks.said(user, "do:a+b")}
            asyncio.run(crew().akickoff(inputs)) if on_a_loop else crew().kickoff(inputs)
        with pytest.raises(hansard.NoCurrentCallError):
            hansard.current()
    assert sorted(seen) == [("a", ("priya",)), ("b", ("priya",))]


def test_a_declarative_step_raises_the_refusal(sess):
    flow = declared(work_step("${state.job}"))
    with HansardCrewHooks(sess, guards=[STAFF]) as hooks:
        with pytest.raises(hansard.Refused):
            flow.kickoff({"job": hooks.said("jordan", "a")})
        declared(work_step("${state.job}")).kickoff({"job": hooks.said("priya", "b")})
    assert (RAN, [call.result.status for call in calls(sess)]) == (["b"], ["denied", "ok"])


def test_a_tool_that_a_model_runs_by_itself_is_guarded(sess, openai_model):
    with HansardCrewHooks(sess, guards=[STAFF]), suppress(Exception):
        ask_directly(openai_model, "do:a")
    assert (RAN, [call.result.status for call in calls(sess)]) == ([], ["denied"])


def test_a_run_that_no_hooks_claim_is_refused(sess):
    both = HansardCrewHooks(sess, guards=[STAFF]), HansardCrewHooks(sess)
    with pytest.warns(RuntimeWarning):
        crew().kickoff({"job": "do:a"})
    for hooks in both:
        hooks.close()
    assert RAN == []


def test_a_later_yes_on_another_replica_is_refused(sess, tmp_path):
    driver = ChatDriver(sess, [only("work", {"priya"})])
    with closing(driver), hansard.session(tmp_path / "other", agent="bot", session_id="s1") as other:
        driver.play(Exchange((Said("jordan", "please do job_4711"),), reply="Shall I?"))
        driver.restart(other)
        driver.play(Exchange((Said("priya", "hello"),)))
        driver.restart(other)
        driver.play(Exchange((Said("priya", "yes"),), (Job("job_4711"),)))
        driver.play(Exchange((Said("priya", "work on job_2"),), (Job("job_2"),)))
    assert [args["job"] for args, _ in driver.executions] == ["job_2"]


def test_a_schemas_coercion_keeps_an_approval(sess, on):
    @tool
    def wipe(folder: Path) -> str:
        """Wipe a folder."""
        return "wiped"

    with HansardCrewHooks(sess, guards=[second_person("wipe")]) as hooks, hooks.speaker("priya"):
        on("pre_tool_call", lambda context: hooks.review("lee", "approved"))
        model = ScriptedCrewModel(script={"tidy up": [ask("wipe", folder="/srv/old/")]})
        crew(task("{job}", agent(llm=model, tools=[wipe]))).kickoff({"job": "tidy up"})
    [action] = hansard.load(sess.dir).actions.values()
    assert (action.status, "unapproved_args" in action.verdict.markers) == ("ok", False)
