import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from crewai import Flow
from crewai.flow import start
from crewai.hooks import HookAborted
from crewai.hooks.dispatch import InterceptionPoint, get_global_hook_list, scoped_hooks
from crewai.tools import tool
from crewai.tools.tool_failure import ToolFailure
from pydantic import BaseModel

import hansard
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
    assert result.meta == (None if native else {"attempts": RAN.count("bad")})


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
    assert (outcomes(sess), job(sess, "a").result.meta) == (["ok"], {"attempts": 3})


def test_a_call_that_an_older_hook_blocks(sess, on, native):
    def block(context):
        raise HookAborted("not on a Friday")

    on("pre_tool_call", block)
    with HansardCrewHooks(sess) as hooks, hooks.speaker("priya"):
        crew(task("do:a", agent(llm=Model(native=native)))).kickoff()
    assert not RAN
    assert (outcomes(sess), job(sess, "a").result.error) == (["denied"], "not on a Friday")


def test_a_hook_that_aborts_afterwards_hides_the_output_but_not_the_call(sess, run, on):
    def abort(context):
        raise HookAborted("enough")

    on("post_tool_call", abort)
    with suppress(HookAborted):
        run("do:a")
    assert outcomes(sess) == ["ok"]
    assert (job(sess, "a").result.output, job(sess, "a").result.meta) == (None, {"withheld": True})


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
    assert [call.result.meta for call in calls(sess)] == [None, {"answered_by": "cache", "cached": True}]
    assert outcomes(sess) == ["ok", "not_run"]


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


@pytest.mark.parametrize("text", ["I tried reusing the same input", "Tool not found", "MCP execution error: no"])
def test_a_result_that_only_reads_like_one_of_crewais_refusals(sess, run, text):
    DURING["a"] = lambda: text
    run("do:a")
    assert outcomes(sess) == ["ok"]


@pytest.mark.parametrize("fails", [None, ValueError, ToolFailure])
@pytest.mark.parametrize("scoped", [False, True])
def test_what_an_after_tool_hook_removes_stays_out_of_the_log(sess, run, on, fails, scoped):
    def lookup():
        if fails is ValueError:
            raise ValueError("no payment from 4 Quince Lane")
        return ToolFailure(message="at 4 Quince Lane") if fails else {"address": "4 Quince Lane"}

    def scrub(context):
        return context.tool_result.replace("4 Quince Lane", "[removed]")

    DURING["a"] = lookup
    if not scoped:
        on("post_tool_call", scrub)
    with scoped_hooks({InterceptionPoint.POST_TOOL_CALL: [scrub] * scoped}):
        run("do:a")
    result = job(sess, "a").result
    assert result.status == ("error" if fails else "ok")
    assert "[removed]" in (result.error if fails else result.output)
    assert "Quince" not in sess.path.read_text()


def test_what_a_result_schema_removes_stays_out_of_the_log(sess, run):
    class Public(BaseModel):
        name: str

    DURING["a"] = lambda: {"name": "bob", "address": "4 Quince Lane"}
    run("do:a", tools=[WorkTool(result_schema=Public)])
    assert job(sess, "a").result.output == '{"name":"bob"}'


def test_a_plain_result_keeps_its_structure(sess, run):
    DURING.update({name: lambda: {"rows": [1, 2]} for name in "abcd"})
    run("do:a do:b do:c do:d")  # ReAct adds a reminder to every third result
    assert [call.result.output for call in calls(sess)] == [{"rows": [1, 2]}] * 4


@pytest.fixture
def scale():
    @tool
    def scale(replicas: int, force: bool = False) -> str:
        """Scale."""
        RAN.append({"replicas": replicas, "force": force})
        return "scaled"

    return scale


def test_arguments_that_were_dropped_or_coerced(sess, run, scale):
    steps = [ask("scale", replicas="3", force="no", dry_run=True), ask("scale", replicas=4)]
    run("go", *steps, tools=[scale])
    assert [call.result.args for call in calls(sess)] == [RAN[0], None]
    assert RAN[0] == {"replicas": 3, "force": False}


def test_arguments_that_the_schema_refuses(sess, run, scale):
    run("go", ask("scale", replicas="many"), tools=[scale])
    [call] = calls(sess)
    assert (RAN, call.result.status, call.result.meta) == ([], "not_run", None)
    assert "validation failed" in str(call.result.error)


@pytest.mark.parametrize("failures", range(7))
@pytest.mark.parametrize("arguments", [{"job": "a"}, {}])
def test_the_count_of_attempts_is_the_tools_own(sess, hooks, failures, arguments):
    @tool
    def flaky(job: str = "") -> str:
        """Fail at first."""
        RAN.append(len(RAN) >= failures)
        return str(1 / RAN[-1])

    crew(task("go", agent(llm=Model(native=False, script={"": [ask("flaky", **arguments)]}), tools=[flaky]))).kickoff()
    [call] = calls(sess)
    assert (call.result.meta or {}).get("attempts", 1) == len(RAN)
    assert call.result.status == ("ok" if RAN[-1] else "error")


def test_a_tool_that_fails_until_it_is_used_up(sess, run):
    run("do:bad", tools=[WorkTool(max_usage_count=2)])
    result = job(sess, "bad").result
    assert (result.status, (result.meta or {}).get("attempts", 1)) == ("error", len(RAN))


def test_a_result_with_no_sign_of_an_execution_is_only_reported(sess, hooks):
    class Emulated(WorkTool):
        def run(self, **arguments):
            return "pretended"

    crew(task("do:a", agent(tools=[Emulated()]))).kickoff()
    assert (RAN, job(sess, "a").result.meta) == ([], {"reported": True})


@pytest.mark.parametrize(("coworker", "text"), [("nobody", "do:a"), ("helper", "crash!")])
def test_a_delegation_that_fails_in_words(sess, hooks, native, coworker, text):
    request = ask("delegate_work_to_coworker", coworker=coworker, task=text, context="none")
    lead = agent(llm=Model(native=native, script={"": [request]}), allow_delegation=True)
    crew(task("go", lead), agents=[agent(role="helper")]).kickoff()
    [call] = calls(sess)
    assert call.result.status == "error"
    assert "Error executing" in call.result.error


@pytest.mark.parametrize("id", ["", None, "call_0"])
def test_blank_and_repeated_ids(sess, hooks, id):
    class Gateway(Model):
        def call(self, *args, **kwargs):
            reply = super().call(*args, **kwargs)
            return reply if reply == "done" else [{**call, "id": id} for call in reply]

    crew(task("{job}", agent(llm=Gateway()))).kickoff({"job": hooks.said("priya", "do:a+bad do:b")})
    found = sorted((call.action.args["job"], call.result.status, *call.people) for call in calls(sess))
    assert found == [("a", "ok", "priya"), ("b", "ok", "priya"), ("bad", "error", "priya")]


def test_a_call_that_a_hook_ahead_of_the_adapters_blocks(sess, run, on):
    def block(context):
        return False

    on("pre_tool_call", block)
    on("pre_step", lambda context: get_global_hook_list(InterceptionPoint.PRE_TOOL_CALL).reverse())
    run("do:b")
    assert (RAN, outcomes(sess), who(sess)) == ([], ["denied"], [("b", "priya")])


def test_a_large_result_is_written_off_the_loop_and_outside_the_lock(sess, hooks, native, monkeypatch):
    async def main():
        DURING["a"] = lambda: "line of output\n" * 10_000
        await crew(task("do:a", agent(llm=Model(native=native)))).akickoff()

    def write_result(action, **fields):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(hooks.said, "sam", "another run goes on meanwhile").result(timeout=60)
        threads.append(threading.current_thread())
        return write(action, **fields)

    threads, write = [], hansard.Action.result
    monkeypatch.setattr(hansard.Action, "result", write_result)
    asyncio.run(main())
    assert len(threads) == 1
    assert threads != [threading.current_thread()]
    assert outcomes(sess) == ["ok"]


def test_a_refusal_after_a_failure_that_crewai_never_announced(sess, hooks):
    class Garbled(Model):
        def call(self, messages, *args, **kwargs):
            reply = super().call(messages, *args, **kwargs)
            if reply != "done" and any(message["role"] == "tool" for message in messages):
                reply[0]["function"]["arguments"] = "{oops"
            return reply

    lead = agent(llm=Garbled(), allow_delegation=True)
    crew(task("pass:a pass:b", lead), agents=[agent(role="someone else")]).kickoff()
    assert outcomes(sess) == ["error", "not_run"]
