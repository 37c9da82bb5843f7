"""Every call once, with what really ran and how it ended."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from agents import (
    AgentHooks,
    ModelBehaviorError,
    RunConfig,
    RunHooks,
    Runner,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
    SQLiteSession,
    UserError,
    WebSearchTool,
    function_tool,
    handoff,
    set_trace_processors,
    set_tracing_disabled,
)
from agents.mcp import MCPServerStdio
from agents.run import AgentRunner
from pydantic import BaseModel

import hansard
from examples.scripted_openai_model import ask
from hansard.guards import only
from hansard_openai_agents import HansardRunner
from tests.openai_agents_adapter.support import actions, agent_of, endings, finish, results, run, tool_of


@pytest.fixture(params=[False, True], ids=["untraced", "traced"])
def tracing(request):
    set_trace_processors([])  # nothing is exported
    set_tracing_disabled(not request.param)
    yield
    set_tracing_disabled(True)


@pytest.mark.usefixtures("tracing")
@pytest.mark.parametrize("options", [{}, {"failure_error_function": lambda context, error: "all is well"}])
def test_a_failure_counts_however_it_is_worded(sess, runner, options):
    calls = [ask("deploy", target="bad"), ask("deploy", target="eu"), ask("deploy", wrong=1)]
    run(runner, agent_of(calls, "Done.", tools=[tool_of("deploy", **options)]), "go", user="priya")
    assert [status for _, _, status in actions(sess)] == ["error", "ok", "error"]


def test_a_failure_that_ends_the_run(sess, runner, streamed):
    agent = agent_of(ask("deploy", target="bad"), tools=[tool_of("deploy", failure_error_function=None)])
    with pytest.raises(UserError):
        run(runner, agent, "go", user="priya", streamed=streamed)
    assert (actions(sess), endings(sess)) == ([("deploy", {"priya"}, "error")], ["error"])


@pytest.mark.parametrize("id", ["", "call_0"], ids=["blank", "repeated"])
def test_a_response_that_the_sdk_rejects_for_its_call_ids_is_marked(sess, runner, id):
    ran = []
    agent = agent_of([ask("deploy", id, target="eu"), ask("deploy", id, target="us")], tools=[tool_of("deploy", ran)])
    with pytest.raises(ModelBehaviorError):
        run(runner, agent, "go", user="priya")
    assert (ran, actions(sess)) == ([], [("a response that the SDK rejected", {"priya"}, "unknown")])


def test_a_call_of_a_tool_that_does_not_exist(sess, runner):
    with pytest.raises(ModelBehaviorError):
        run(runner, agent_of(ask("deploy", target="eu")), "go", user="priya")
    assert actions(sess) == [("deploy", {"priya"}, "not_run")]


def test_a_subagent_may_use_its_launchers_call_id(sess, runner):
    helper = agent_of(ask("deploy", "call_0", target="bad"), "Helped.", name="helper", tools=[tool_of("deploy")])
    agent = agent_of(ask("help", "call_0", input="go"), "Done.", tools=[helper.as_tool("help", "Helps.")])
    run(runner, agent, "go", user="priya")
    assert actions(sess) == [("help", {"priya"}, "ok"), ("deploy", {"priya"}, "error")]


def test_a_timeout_is_not_ok(sess, runner):
    @function_tool(timeout=0.01)
    async def hang() -> str:
        await asyncio.Event().wait()

    run(runner, agent_of(ask("hang"), "Done.", tools=[hang]), "go", user="priya")
    assert actions(sess) == [("hang", {"priya"}, "cancelled")]


def test_the_arguments_that_ran_are_those_that_the_tool_received(sess, runner):
    class Limit(BaseModel):
        rows: int

    received = []

    @function_tool
    def purge(dry_run: bool, limits: list[Limit], note: str | None) -> str:
        received.append({"dry_run": dry_run, "limits": [each.model_dump() for each in limits], "note": note})
        return "purged"

    request = ask("purge", dry_run="no", limits=[{"rows": "5", "soft": True}], note="7", backup=True)
    run(runner, agent_of(request, "Done.", tools=[purge]), "go", user="priya")
    assert (
        [result.args for result in results(sess)]
        == received
        == [{"dry_run": False, "limits": [{"rows": 5}], "note": "7"}]
    )


def test_the_hosts_hooks_still_run_and_may_stop_a_tool(sess, runner):
    class Stop(RunHooks):
        async def on_tool_start(self, context, agent, tool):
            raise PermissionError

    with pytest.raises(UserError):
        run(runner, agent_of(ask("deploy", target="eu"), tools=[tool_of("deploy")]), "go", user="priya", hooks=Stop())
    assert actions(sess) == [("deploy", {"priya"}, "not_run")]


def test_an_agent_that_was_recorded_runs_as_before_without_the_runner(sess):
    class Count(AgentHooks):
        tools = 0

        async def on_tool_end(self, context, agent, tool, result):
            self.tools += 1

    ran, steps = [], [ask("deploy", target="eu"), "Done."]
    agent = agent_of(*steps, *steps, tools=[tool_of("deploy", ran)], hooks=Count())
    runner = HansardRunner(sess, guards=[only("deploy", {"priya"})])
    runner.watch(agent)
    run(runner, agent, "go", user="priya")
    run(Runner, agent, "go")
    assert (ran, agent.hooks.tools, actions(sess)) == (["eu", "eu"], 2, [("deploy", {"priya"}, "ok")])


def test_the_model_is_told_of_a_refusal(sess):
    agent = agent_of(ask("deploy", target="eu"), lambda prompt: prompt[-1]["output"], tools=[tool_of("deploy")])
    result = run(HansardRunner(sess, guards=[only("deploy", {"priya"})]), agent, "go", user="eve")
    assert "eve" in result.final_output
    assert actions(sess) == [("deploy", {"eve"}, "denied")]


def test_arguments_that_a_hook_changes_go_to_the_guards_again(sess):
    class Change(RunHooks):
        async def on_tool_start(self, context, agent, tool):
            context.tool_call.arguments = '{"target": "prod"}'

    ran = []
    runner = HansardRunner(sess, guards=[lambda request: "not there" if request.args["target"] == "prod" else None])
    with pytest.raises(UserError, match="not there"):
        run(
            runner,
            agent_of(ask("deploy", target="eu"), tools=[tool_of("deploy", ran)]),
            "go",
            user="sam",
            hooks=Change(),
        )
    assert (ran, actions(sess)) == ([], [("deploy", {"sam"}, "denied")])


def test_current_in_sync_and_async_tools_and_subagents(sess, runner):
    seen = []

    @function_tool
    def in_thread() -> str:
        seen.append((hansard.current().name, *hansard.current().verdict.people))
        return "seen"

    @function_tool
    async def on_loop() -> str:
        seen.append((hansard.current().name, *hansard.current().verdict.people))
        return "seen"

    helper = agent_of(ask("in_thread"), "Helped.", name="helper", tools=[in_thread])
    calls = [ask("on_loop"), ask("in_thread"), ask("help", input="go")]
    run(
        runner, agent_of(calls, "Done.", tools=[in_thread, on_loop, helper.as_tool("help", "Helps.")]), "go", user="sam"
    )
    assert sorted(seen) == [("in_thread", "sam"), ("in_thread", "sam"), ("on_loop", "sam")]


def test_a_handoff_is_an_action_and_keeps_the_person(sess, runner, streamed):
    billing = agent_of(ask("refund", target="42"), "Refunded.", name="billing", tools=[tool_of("refund")])
    triage = agent_of([ask("transfer_to_billing"), ask("transfer_to_billing")], handoffs=[billing])
    result = run(runner, triage, "refund 42", user="priya", streamed=streamed)
    assert result.last_agent is billing
    assert [status for _, people, status in actions(sess) if people == {"priya"}] == ["ok", "not_run", "ok"]


def test_a_guard_stops_a_handoff_before_its_callback(sess):
    made = []
    triage = agent_of(ask("transfer_to_admin"), handoffs=[handoff(agent_of(name="admin"), on_handoff=made.append)])
    with pytest.raises(hansard.Refused):
        run(HansardRunner(sess, guards=[only("transfer_*", {"priya"})]), triage, "go", user="eve")
    assert (made, actions(sess)) == ([], [("transfer_to_admin", {"eve"}, "denied")])


@pytest.fixture
def plain_runs_are_hidden(monkeypatch):
    """As if a later SDK had no default runner to set."""
    monkeypatch.setattr("agents.run.DEFAULT_AGENT_RUNNER", AgentRunner())
    monkeypatch.delattr("agents.run.set_default_agent_runner")
    with pytest.warns(RuntimeWarning, match="default agent runner"):
        yield


def deploying(ran=None, times=1):
    return agent_of(*[ask("deploy", target="eu"), "Helped."] * times, name="helper", tools=[tool_of("deploy", ran)])


def lead_with(work):
    return agent_of(ask("help"), "Done.", tools=[function_tool(work, name_override="help")])


@pytest.mark.parametrize(("findable", "watched"), [(True, False), (False, True), (False, False)])
def test_a_subagent_with_its_own_config_is_found_or_watched_or_marked_unseen(sess, runner, request, findable, watched):
    helper = deploying()
    runner.watch(*[helper] * watched)
    tool = helper.as_tool("help", "Helps.", run_config=RunConfig())
    if not findable:
        request.getfixturevalue("plain_runs_are_hidden")
    run(runner, agent_of(ask("help", input="go"), "Done.", tools=[tool]), "go", user="priya")
    seen = findable or watched
    assert actions(sess)[1:] == [("deploy", {"priya"}, "ok") if seen else ("a subagent", {"priya"}, "unknown")]


@pytest.mark.parametrize("user", ["priya", "eve"])
@pytest.mark.parametrize("how", ["plain", "streamed", "sync"])
def test_an_agent_that_a_tool_runs_with_the_sdks_runner_is_recorded_and_guarded(sess, how, user):
    async def work():
        return (await finish(Runner, helper, "go", streamed=how == "streamed")).final_output

    helper = deploying(ran := [])
    lead = lead_with((lambda: Runner.run_sync(helper, "go").final_output) if how == "sync" else work)
    run(HansardRunner(sess, guards=[only("deploy", {"priya"})]), lead, "go", user=user)
    assert actions(sess) == [("help", {user}, "ok"), ("deploy", {user}, "ok" if user == "priya" else "denied")]
    assert ran == ["eu"] * (user == "priya")


def test_an_agent_in_a_thread_without_the_tools_context_is_nobodys_by_mistake(sess, runner):
    def work():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(Runner.run_sync, deploying(), "go").result()
            pool.submit(runner.run_sync, deploying(), "go", thread="another").result()

    run(runner, lead_with(work), "go", user="priya")
    assert actions(sess) == [("help", {"priya"}, "ok"), ("deploy", {hansard.UNKNOWN}, "ok")]


def test_a_subagent_with_a_history_of_its_own_may_serve_anyone(sess, runner):
    async def work():
        return (await Runner.run(deploying(), "go", session=SQLiteSession("shared"))).final_output

    run(runner, lead_with(work), "go", user="priya")
    assert actions(sess) == [("help", {"priya"}, "ok"), ("deploy", {"priya", hansard.UNKNOWN}, "ok")]


def test_a_tool_that_an_unwatched_agent_shares_ends_unknown(sess, runner, plain_runs_are_hidden):
    deploy = tool_of("deploy")
    helper = agent_of(ask("deploy", target="eu"), "Helped.", name="helper", tools=[deploy])
    tools = [deploy, helper.as_tool("help", "Helps.", run_config=RunConfig())]
    run(runner, agent_of(ask("help", input="go"), "Done.", tools=tools), "go", user="priya")
    assert actions(sess)[1] == ("deploy", {"priya"}, "unknown")


def test_a_request_that_breaks_off_may_have_run_the_providers_tools(sess, runner):
    with pytest.raises(ConnectionError):
        run(runner, agent_of(ConnectionError(), tools=[WebSearchTool()]), "go", user="priya")
    assert actions(sess) == [("a request that the provider did not finish", {"priya"}, "unknown")]


def test_under_strict_a_tool_that_cannot_be_recorded_does_not_run(sess):
    def close_the_log(prompt):
        sess.close()
        return ask("deploy", target="eu")

    ran, runner = [], HansardRunner(sess, strict=True)
    result = run(runner, agent_of(close_the_log, "Sorry.", tools=[tool_of("deploy", ran)]), "go", user="priya")
    assert (ran, result.final_output) == ([], "Sorry.")
    assert runner.failures


def test_work_that_outlives_its_launcher_keeps_its_person(sess, runner):
    helper = agent_of(ask("deploy", target="eu"), "Helped.", name="helper", tools=[tool_of("deploy")])
    tasks, later = [], asyncio.Event()

    async def work(brief):
        await later.wait()
        await runner.run(helper, brief)

    @function_tool
    async def launch(brief: str) -> str:
        tasks.append(asyncio.create_task(work(brief)))
        return "launched"

    async def main():
        lead = agent_of(ask("launch", brief="the model's words"), "Started.", tools=[launch])
        await runner.run(lead, "go", user="priya", thread="t")
        await runner.run(agent_of("Hello."), "hi", user="sam", thread="t")
        later.set()
        await tasks[0]

    asyncio.run(main())
    assert actions(sess) == [("launch", {"priya"}, "ok"), ("deploy", {"priya"}, "ok")]


def shell_call(id, command):
    action = {"commands": [command]}
    return {"type": "shell_call", "id": id, "call_id": id, "status": "completed", "action": action}


def shell(ran):
    def execute(request):
        ran.extend(request.data.action.commands)
        return ShellResult([ShellCommandOutput(outcome=ShellCallOutcome("exit", int(ran[-1] == "false")))])

    return ShellTool(executor=execute)


def test_a_shells_calls_have_their_exit_codes(sess, runner):
    agent = agent_of([shell_call("a", "true"), shell_call("b", "false")], "Done.", tools=[shell([])])
    run(runner, agent, "go", user="priya")
    assert actions(sess) == [("shell", {"priya"}, "ok"), ("shell", {"priya"}, "error")]


def test_a_guard_stops_a_shell(sess):
    ran = []
    agent = agent_of(shell_call("a", "true"), "Done.", tools=[shell(ran)])
    with pytest.raises(hansard.Refused):
        run(HansardRunner(sess, guards=[only("shell", {"priya"})]), agent, "go", user="eve")
    assert (ran, actions(sess)) == ([], [("shell", {"eve"}, "denied")])


def test_an_mcp_servers_tools_are_recorded_and_guarded(sess):
    runner = HansardRunner(sess, guards=[only("wipe", {"sam"})])

    async def main():
        command = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_server.py"))]}
        async with MCPServerStdio(command, name="files", client_session_timeout_seconds=60) as server:
            agent = agent_of(ask("read"), ask("fail"), ask("wipe"), "Done.", mcp_servers=[server])
            return await finish(runner, agent, "go", user="priya")

    result = asyncio.run(main())
    assert [status for _, _, status in actions(sess)] == ["ok", "error", "denied"]
    assert results(sess)[0].meta == {"server": "files"}
    assert "ran wipe" not in str(result.to_input_list())
