from contextlib import suppress

import pytest
from crewai import Flow
from crewai.flow import start
from crewai.hooks import HookAborted
from crewai.tools import tool
from crewai.tools.tool_failure import ToolFailure

from examples.scripted_crew_model import ask
from hansard_crewai import HansardCrewHooks
from tests.crewai_adapter.support import DURING, RAN, Model, WorkTool, agent, calls, crew, job, task, who


@pytest.fixture(params=[True, False], ids=["native", "react"])
def native(request):
    return request.param


@pytest.fixture
def run(hooks, native):
    def kickoff(text, *steps, **fields):
        doer = agent(llm=Model(native=native, script={"": list(steps)}), **fields)
        return crew(task("{job}", doer)).kickoff({"job": hooks.said("priya", text)})

    return kickoff


def outcomes(sess):
    return [call.result.status for call in calls(sess)]


def test_through_the_openai_provider(sess, hooks, openai_model):
    with hooks.speaker("priya"):
        crew(task("{job}", agent(llm=openai_model))).kickoff({"job": "do:a do:bad"})
    assert who(sess) == [("a", "priya"), ("bad", "priya")]
    assert outcomes(sess) == ["ok", "error"]


def test_a_call_and_its_result(sess, run):
    run("do:a")
    action, verdict, result = job(sess, "a")
    assert (action.name, action.args, verdict.sole_person) == ("work", {"job": "a"}, "priya")
    assert (result.status, result.output, result.args, result.meta) == ("ok", "did a", None, None)
    assert result.duration_ms >= 0


def test_a_tool_that_raises(sess, run, native):
    run("do:bad do:a")
    result = job(sess, "bad").result
    assert outcomes(sess) == ["error", "ok"]
    assert "the disk is full" in str(result.error)
    assert result.meta == (None if native else {"attempts": 3})


def test_a_tool_that_reports_a_failure(sess, run):
    DURING["a"] = lambda: ToolFailure(message="no such service")
    run("do:a")
    assert (outcomes(sess), job(sess, "a").result.error) == (["error"], "no such service")


@pytest.mark.parametrize("text", ["Error executing tool: no", "Tool execution blocked by hook. Tool: work"])
def test_a_result_that_only_reads_like_a_failure(sess, run, text):
    DURING["a"] = lambda: text
    run("do:a")
    assert outcomes(sess) == ["ok"]


def test_a_react_call_that_works_on_a_later_try(sess, hooks):
    DURING["a"] = lambda: 1 / (len(RAN) > 2)
    crew(task("do:a", agent(llm=Model(native=False)))).kickoff()
    assert (outcomes(sess), job(sess, "a").result.meta) == (["ok"], {"attempts": 2})


def test_a_call_that_an_older_hook_blocks(sess, on, native):
    def block(context):
        raise HookAborted("not on a Friday")

    on("pre_tool_call", block)
    with HansardCrewHooks(sess) as hooks, hooks.speaker("priya"):
        crew(task("do:a", agent(llm=Model(native=native)))).kickoff()
    assert not RAN
    assert (outcomes(sess), job(sess, "a").result.error) == (["denied"], "not on a Friday")


def test_a_hook_that_aborts_afterwards_hides_no_result(sess, run, on):
    def abort(context):
        raise HookAborted("enough")

    on("post_tool_call", abort)
    with suppress(HookAborted):
        run("do:a")
    assert outcomes(sess) == ["ok"]


def test_the_arguments_that_really_ran(sess, run, on):
    def change(context):
        if context.tool_input["job"] == "a":
            context.tool_input["job"] = "changed"
        else:
            context.tool_input = {"job": "ignored"}

    on("pre_tool_call", change)
    run("do:a do:b")
    assert RAN == ["changed", "b"]
    assert [call.result.args for call in calls(sess)] == [{"job": "changed"}, None]


def test_a_change_to_empty_arguments_reaches_only_a_native_call(sess, run, on, native):
    @tool
    def status(level: str = "brief") -> str:
        """Report."""
        return level

    on("pre_tool_call", lambda context: context.tool_input.update(level="full"))
    run("report", ask("status"), tools=[status])
    [call] = calls(sess)
    assert (call.result.output, call.result.args) == (("full", {"level": "full"}) if native else ("brief", None))


def test_an_editor_is_a_cause(sess, hooks, run, on):
    def edit(context):
        context.tool_input["job"] = "safer"
        hooks.review("lee", "edited")

    on("pre_tool_call", edit)
    run("do:a")
    assert job(sess, "a").verdict.statement() == "caused by priya and lee"
    assert job(sess, "a").result.args == {"job": "safer"}


def test_a_review_out_of_place_is_logged_and_raises_nothing(sess, caplog):
    with HansardCrewHooks(sess) as hooks:
        hooks.review("lee", "approved")
    assert "before-tool hook" in caplog.text


def test_a_cached_result_says_so_and_is_the_new_askers(sess, hooks, native):
    cached = crew(task("{job}", agent(llm=Model(native=native), cache=True)), cache=True)
    for name in ("priya", "sam"):
        cached.kickoff({"job": hooks.said(name, "do:a")})
    assert RAN == ["a"]
    assert who(sess) == [("a", "priya"), ("a", "sam")]
    assert [call.result.meta for call in calls(sess)] == [None, {"cached": True}]


def test_a_repeat_that_react_skips(sess, run, native):
    run("do:a do:a")
    assert outcomes(sess) == ["ok", "ok" if native else "not_run"]
    assert len(RAN) == outcomes(sess).count("ok")


def test_a_tool_that_is_used_up(sess, run):
    run("do:a do:b", tools=[WorkTool(max_usage_count=1)])
    assert RAN == ["a"]
    assert outcomes(sess) == ["ok", "not_run"]


def test_a_tool_that_does_not_exist(sess, run):
    run("go", ask("teleport", to="mars"))
    [call] = calls(sess)
    assert (call.action.name, call.result.status, call.people) == ("teleport", "not_run", {"priya"})
    assert call.action.args == {"to": "mars"}


def test_arguments_that_are_not_json(sess, hooks):
    class Garbled(Model):
        def call(self, *args, **kwargs):
            reply = super().call(*args, **kwargs)
            if reply != "done":
                reply[0]["function"]["arguments"] = "{oops"
            return reply

    crew(task("do:a", agent(llm=Garbled()))).kickoff()
    [call] = calls(sess)
    assert (call.action.args, call.result.status) == ({"input": "{oops"}, "not_run")


def test_parallel_calls_keep_their_own_results(sess, hooks):
    crew().kickoff({"job": hooks.said("priya", "do:a+bad+a")})
    found = sorted((call.action.args["job"], call.result.status, *call.people) for call in calls(sess))
    assert found == [("a", "ok", "priya"), ("a", "ok", "priya"), ("bad", "error", "priya")]


@pytest.mark.parametrize("strict", [True, False])
def test_a_log_that_cannot_be_written(sess, strict, native, caplog):
    with HansardCrewHooks(sess, strict=strict) as hooks:
        DURING["a"] = sess.close
        assert crew(task("do:a do:b", agent(llm=Model(native=native)))).kickoff().raw == "done"
    assert (["a"] if strict else ["a", "b"]) == RAN
    assert hooks.failures
    assert "could not record" in caplog.text


def ask_directly(model, prompt):
    schema = {"name": "work", "description": "Do a job.", "parameters": {"type": "object", "properties": {}}}
    model.call(prompt, tools=[{"type": "function", "function": schema}], available_functions={"work": WorkTool().run})


def test_a_tool_that_a_model_runs_by_itself(sess, hooks, openai_model):
    class Direct(Flow):
        @start()
        def begin(self):
            ask_directly(openai_model, "do:a")
            ask_directly(openai_model, "do:bad")

    Direct().kickoff({"job": hooks.said("priya", "go")})
    assert who(sess) == [("a", "priya"), ("bad", "priya")]
    assert outcomes(sess) == ["ok", "error"]


def test_strict_stops_a_tool_that_a_model_runs_by_itself(sess, openai_model):
    with HansardCrewHooks(sess, strict=True), suppress(HookAborted):
        ask_directly(openai_model, "do:a")
        sess.close()
        ask_directly(openai_model, "do:b")
    assert RAN == ["a"]
