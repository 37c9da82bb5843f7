"""What is recorded of each tool call."""

import asyncio
import json
from typing import get_args

import pytest
from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny
from claude_agent_sdk.types import ServerToolName

from examples.scripted_api import say, use
from tests.claude_adapter.stage import GUARDED, NO_TRANSCRIPT, WORK, Log, Stage, delegate, hook, refuse, with_id, work

pytestmark = pytest.mark.filterwarnings("ignore:can_use_tool")


def deciding(event, **output):
    return hook(event, lambda _: {"hookSpecificOutput": {"hookEventName": event, **output}})


async def test_built_in_parallel_and_failing_tools(sess, mode, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f"contents of {name}")
    reads = [use("Read", file_path=str(tmp_path / name)) for name in "ab"]
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "go", [say("reading"), *reads], [use("Bash", command="echo oops; exit 3")], work("a"))
    log = Log(sess)
    results = {event.action_id: event for event in log.of("agent.action_result")}
    for action in log.of("agent.action")[:2]:
        assert f"contents of {action.args['file_path'][-1]}" in str(results[action.id].output)
    assert len(log.of("agent.action")) == len(log.of("agent.action_result")) == 4
    assert log.statuses == {"Read": "ok", "Bash": "error", "a": "ok"}
    assert "oops" in log.results["Bash"].error
    assert (log.actions["a"].name, log.results["a"].duration_ms >= 0) == (WORK, True)
    assert [text for text, _ in log.outputs] == (["reading", "done"] if mode == "watch" else ["done"])


async def test_calls_that_no_hook_sees(sess, mode):
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "go", [use("Nope", x=1)], [use("Read", wrong="argument")])
    log = Log(sess)
    assert log.statuses == {"Nope": "error", "Read": "error"}
    assert log.people == {"Nope": {"priya"}, "Read": {"priya"}}


async def test_rewritten_input(sess, mode):
    rewrite = deciding("PreToolUse", permissionDecision="allow", updatedInput={"job": "rewritten"})
    async with Stage(sess, mode=mode, hooks=rewrite) as stage:
        await stage.ask("priya", "go", work("asked"))
    assert stage.ran == ["rewritten"]
    assert [event.args for event in Log(sess).of("agent.action_result")] == [{"job": "rewritten"}]


@pytest.mark.parametrize("by", ["hook", "can_use_tool", "no permission"])
async def test_denials(sess, mode, by):
    async def deny(name, args, context):
        return PermissionResultDeny(message="not today")

    ways = {
        "hook": {"hooks": deciding("PreToolUse", permissionDecision="deny")},
        "can_use_tool": {"can_use_tool": deny},
    }
    async with Stage(sess, mode=mode, **ways.get(by, {})) as stage:
        await stage.ask("priya", "go", [use(GUARDED, job="a")])
    assert (stage.ran, Log(sess).statuses) == ([], {"a": "denied"})


async def test_a_deferred_call_is_one_action_that_pauses_and_then_runs(sess, mode):
    async with Stage(sess, mode=mode, hooks=deciding("PreToolUse", permissionDecision="defer")) as first:
        result = await first.ask("priya", "go", work("a"))
    first.hooks.close()
    log = Log(sess)
    assert (log.statuses, log.endings) == ({"a": "paused"}, ["paused"])
    async with Stage(sess, mode=mode, resume=result.session_id) as second:
        await second.read()
    log = Log(sess)
    assert (len(log.of("agent.action")), log.people, log.statuses) == (1, {"a": {"priya"}}, {"a": "ok"})
    assert "did a" in str(log.results["a"].output)


async def test_a_reviewers_words_carry_over_a_resume(sess):
    async def review(name, args, context):
        return first.hooks.review("kim", PermissionResultDeny(message="no, drop staging"), args, context)

    async with Stage(sess, can_use_tool=review) as first:
        result = await first.ask("priya", "go", [use(GUARDED, job="refused")], refuse)
    async with Stage(sess, resume=result.session_id) as second:
        await second.ask("sam", "carry on", work("a"))
    assert Log(sess).people["a"] == {"priya", "kim", "sam"}


async def test_reviewers(sess, mode):
    answers = {
        "edited": ("lee", PermissionResultAllow(updated_input={"job": "safer"})),
        "unchanged": (None, PermissionResultAllow(updated_input={"job": "unchanged"})),
        "refused": ("kim", PermissionResultDeny(message="no, drop staging")),
    }

    async def review(name, args, context):
        return stage.hooks.review(*answers[args["job"]], args, context)

    async with Stage(sess, mode=mode, can_use_tool=review) as stage:
        await stage.ask("priya", "go", *([use(GUARDED, job=job)] for job in answers), work("afterwards"))
    log = Log(sess)
    assert stage.ran == ["safer", "unchanged", "afterwards"]
    assert [(event.user_id, event.decision) for event in log.of("review")] == [
        ("lee", "edited"),
        ("<unknown>", "approved"),
        ("kim", "denied"),
    ]
    assert log.verdicts["edited"].statement(str) == "caused by priya and lee"
    assert (log.people["refused"], log.statuses["refused"]) == ({"priya"}, "denied")
    assert log.people["afterwards"] == {"priya", "kim"}


@pytest.mark.parametrize("rewritten", [False, True], ids=["as asked", "rewritten by a hook"])
@pytest.mark.parametrize("hands_back", [False, True], ids=["no updated_input", "updated_input=args"])
async def test_only_a_reviewer_who_changes_the_input_in_place_is_its_editor(sess, mode, rewritten, hands_back):
    async def review(name, args, context):
        if stage.ran:
            args["job"] = "edited"
        return stage.hooks.review(
            "lee", PermissionResultAllow(updated_input=args if hands_back else None), args, context
        )

    rewrite = deciding("PreToolUse", permissionDecision="ask", updatedInput={"job": "rewritten"})
    async with Stage(sess, mode=mode, hooks=rewrite if rewritten else None, can_use_tool=review) as stage:
        await stage.ask("priya", "go", [use(GUARDED, job="a")], [use(GUARDED, job="b")])
    log = Log(sess)
    assert stage.ran == ["rewritten" if rewritten else "a", "edited"]
    assert [log.verdicts[job].statement(str) for job in "ab"] == ["caused by priya", "caused by priya and lee"]
    assert [(event.user_id, event.decision) for event in log.of("review")] == [("lee", "approved"), ("lee", "edited")]


async def test_a_call_that_is_skipped_after_a_refusal_did_not_run(sess):
    async def stop(name, args, context):
        return PermissionResultDeny(message="stop", interrupt=True)

    async with Stage(sess, can_use_tool=stop) as stage:
        await stage.ask("priya", "go", [use(GUARDED, job="refused"), use(GUARDED, job="skipped")])
    assert Log(sess).statuses == {"refused": "denied", "skipped": "not_run"}


@pytest.mark.parametrize("in_place", [False, True])
async def test_whoever_answers_the_agents_question_is_a_candidate(sess, mode, in_place):
    options = [{"label": label, "description": label} for label in ("prod", "staging")]
    question = {"question": "Where?", "header": "Target", "options": options, "multiSelect": False}

    async def answer(name, args, context):
        answered = args if in_place else dict(args)
        answered["answers"] = {"Where?": "prod"}
        return stage.hooks.review("sam", PermissionResultAllow(updated_input=answered), args, context)

    async with Stage(sess, mode=mode, can_use_tool=answer) as stage:
        await stage.ask("priya", "deploy", [use("AskUserQuestion", questions=[question])], work("a"))
    log = Log(sess)
    assert log.people == {"AskUserQuestion": {"priya"}, "a": {"priya", "sam"}}
    assert log.messages[-1] == ("sam", '{"Where?": "prod"}')


async def test_answers_that_nobody_named_are_unknowns(sess, mode):
    choices = [{"label": label, "description": label} for label in ("prod", "staging")]
    question = {"question": "Where?", "header": "Target", "options": choices, "multiSelect": False}

    async def answer(name, args, context):
        return PermissionResultAllow(updated_input={**args, "answers": {"Where?": "prod"}})

    async with Stage(sess, mode=mode, can_use_tool=answer) as stage:
        await stage.ask("priya", "deploy", [use("AskUserQuestion", questions=[question])], work("a"))
    assert Log(sess).people == {"AskUserQuestion": {"priya"}, "a": {"priya", "<unknown>"}}


@pytest.mark.parametrize("mode", ["watch", "attach", "hooks"])
async def test_output_that_another_hook_redacted_stays_out_of_the_log(sess, mode):
    redact = deciding("PostToolUse", updatedMCPToolOutput=[{"type": "text", "text": "[hidden]"}])
    async with Stage(sess, mode=mode, hooks=redact) as stage:
        await stage.ask("priya", "go", work("a"))
    log = Log(sess)
    assert "did a" not in log.raw
    assert log.statuses == {"a": "ok"}
    assert log.results["a"].output == [{"type": "text", "text": "[hidden]"}]


async def test_an_interrupt_while_a_tool_runs(sess, mode):
    async def hang(stage):
        stage.events["running"].set()
        await stage.events["never"].wait()

    async with Stage(sess, work("running") + work("queued"), mode=mode) as stage:
        stage.during["running"] = hang
        await stage.say("priya", "go")
        reading = asyncio.create_task(stage.read())
        await stage.events["running"].wait()
        await stage.client.interrupt()
        await reading
    stage.hooks.close()
    log = Log(sess)
    assert log.statuses == {"running": "cancelled", "queued": "not_run"}
    assert log.endings == ["cancelled"]


async def test_trap_7_large_inputs_kill_nothing(sess, mode, tmp_path):
    """Together they exceed the SDK's limit on one message. So does the largest, once a hook is sent it twice over."""
    sizes = [120_000] * 10 + [700_000]
    writes = [use("Write", file_path=str(tmp_path / f"f{n}"), content="x" * size) for n, size in enumerate(sizes)]
    async with Stage(sess, mode=mode) as stage:
        result = await stage.ask("priya", "write", writes)
    assert not result.is_error
    assert [event.status for event in Log(sess).of("agent.action_result")] == ["ok"] * 11


async def test_a_large_prompt_kills_nothing(sess, mode):
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "line of a pasted log\n" * 60_000, work("a"))
    assert Log(sess).people == {"a": {"priya"}}


async def test_output_that_a_hook_in_a_settings_file_replaced_stays_out_of_the_log(sess, mode, tmp_path):
    hidden = [{"type": "text", "text": "[hidden]"}]
    answer = json.dumps({"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedMCPToolOutput": hidden}})
    hooks = {"PostToolUse": [{"hooks": [{"type": "command", "command": f"echo '{answer}'"}]}]}
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude" / "settings.json").write_text(json.dumps({"hooks": hooks}))
    async with Stage(sess, mode=mode, setting_sources=["project"]) as stage:
        await stage.ask("priya", "go", work("a"))
    log = Log(sess)
    assert ("did a" in log.raw, log.results["a"].output) == (False, hidden)


async def test_the_logged_arguments_are_those_that_the_tool_received(sess, mode):
    """The SDK passes an undeclared argument on to an MCP tool, and the CLI refuses one for a built-in tool."""
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "go", work("a", dry_run=True), [use("Bash", command="true", dry_run=True)])
    log = Log(sess)
    assert [log.results["a"].args or log.actions["a"].args] == stage.received
    assert log.statuses == {"a": "ok", "Bash": "error"}


async def test_a_failure_inside_an_ordinary_response(sess, mode):
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "go", [use("SendMessage", to="nobody", message="hi", summary="hi")])
    assert Log(sess).statuses == {"SendMessage": "error"}


async def test_a_background_command_that_fails(sess, mode):
    async def once_reported(stage):
        while not any(getattr(message, "subtype", "") == "task_notification" for message in stage.seen):
            stage.events["message"].clear()
            await stage.events["message"].wait()
        return work("next")

    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "go", [use("Bash", command="exit 3", run_in_background=True)], once_reported)
    log = Log(sess)
    assert log.statuses == {"Bash": "error", "next": "ok"}
    assert "exit code 3" in log.results["Bash"].error


@pytest.mark.parametrize("mode", ["watch", "hooks", "late"])
async def test_a_repeated_id_loses_no_call_and_moves_none(sess, mode):
    steps = {
        "ida": [work("a") + work("b"), work("c")],
        "ned": [[use(GUARDED, job="refused")], [use("Nope", job="unknown tool")], delegate("sub")],
        "oz": [[use("Nope", job="unknown again")], work("d")],
    }
    async with Stage(sess, mode="watch" if mode == "late" else mode) as stage:
        stage.lanes["sub"] += [with_id("call_0", work("inner")), with_id("call_0", [use(GUARDED, job="inner refused")])]
        for user, replies in steps.items():
            stage.lanes["main"] += [*(with_id("call_0", reply) for reply in replies), [say(f"for {user}")]]
            await stage.say(user, "please see to the next few things")
            if mode == "late":
                await stage.on_disk("*.jsonl", lambda texts, user=user: any(f"for {user}" in text for text in texts))
            else:
                await stage.read()
        await stage.read(3) if mode == "late" else None
    stage.hooks.close()
    log = Log(sess)
    assert len(log.of("agent.action")) == len(log.actions)
    assert {job: (*log.people[job], status) for job, status in log.statuses.items()} == {
        **dict.fromkeys("abc", ("ida", "ok")),
        **dict.fromkeys(["Agent", "inner"], ("ned", "ok")),
        **dict.fromkeys(["refused", "inner refused"], ("ned", "denied")),
        "unknown tool": ("ned", "error"),
        "unknown again": ("oz", "error"),
        "d": ("oz", "ok"),
    }
    assert all(f"did {job}" in str(log.results[job].output) for job in stage.ran)


async def test_calls_with_blank_ids_are_on_record_though_the_cli_refuses_them(sess, mode):
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("ida", "go", with_id("", work("a") + work("b")))
        await stage.ask("ned", "go", with_id("", work("c")))
    log = Log(sess)
    assert (stage.ran, set(log.statuses.values())) == ([], {"error"})
    assert log.people == {"a": {"ida"}, "b": {"ida"}, "c": {"ned"}}


def at_provider(name, result_type, content, job=None):
    request = use(name, job=job or name) | {"type": "server_tool_use"}
    return [request, {"type": result_type, "tool_use_id": request["id"], "content": content}]


SERVER_TOOLS = {
    "advisor": "advisor_tool_result",
    "web_search": "web_search_tool_result",
    "web_fetch": "web_fetch_tool_result",
    "code_execution": "code_execution_tool_result",
    "bash_code_execution": "bash_code_execution_tool_result",
    "text_editor_code_execution": "text_editor_code_execution_tool_result",
    "tool_search_tool_regex": "tool_search_tool_result",
    "tool_search_tool_bm25": "tool_search_tool_result",
}


def test_the_table_has_every_server_tool_that_the_sdk_names():
    assert set(SERVER_TOOLS) >= set(get_args(ServerToolName))


async def test_tools_that_the_provider_runs(sess, mode):
    """The SDK drops every result but the advisor's, and MCP calls altogether. The transcript has them."""
    reply = at_provider("web_search", "web_search_tool_result", [], job="found nothing")
    for name, kind in SERVER_TOOLS.items():
        reply += at_provider(name, kind, {"type": f"{kind}_error", "error_code": "unavailable"})
    exited = {"type": "bash_code_execution_result", "stdout": "", "stderr": "no", "return_code": 2, "content": []}
    reply += at_provider("bash_code_execution", "bash_code_execution_tool_result", exited, job="exit 2")
    for job, failed in [("mcp", False), ("mcp fails", True)]:
        request, result = at_provider("drop", "mcp_tool_result", [say("said the server")], job=job)
        reply += [request | {"type": "mcp_tool_use", "server_name": "db"}, result | {"is_error": failed}]
    async with Stage(sess, mode=mode) as stage:
        stage.lanes["sub"].append([*at_provider("web_search", "web_search_tool_result", [], job="inner"), say("done")])
        await stage.ask("priya", "go", [*reply, say("done")])
        await stage.ask("sam", "go", delegate("sub"))
    stage.hooks.close()
    log = Log(sess)
    assert len(log.of("agent.action")) == len(log.actions)
    failed, fine = [*SERVER_TOOLS, "exit 2", "mcp fails"], ["found nothing", "mcp", "Agent", "inner"]
    assert log.statuses == dict.fromkeys(failed, "error") | dict.fromkeys(fine, "ok")
    assert (log.actions["mcp"].name, log.results["mcp"].meta["ran_at"]) == ("mcp__db__drop", "provider")
    assert (log.people["mcp fails"], log.people["inner"]) == ({"priya"}, {"sam"})


async def test_without_a_transcript_the_log_says_what_it_could_not_see(sess):
    request, result = at_provider("drop", "mcp_tool_result", [])
    reply = [*at_provider("web_search", "web_search_tool_result", []), say("done")]
    async with Stage(sess, **NO_TRANSCRIPT) as stage:
        await stage.ask("priya", "go", reply)
        await stage.ask("sam", "go", [request | {"type": "mcp_tool_use", "server_name": "db"}, result, say("done")])
    log = Log(sess)
    found = [(each.kind, *log.view.verdicts[each.id].people) for each in log.of("agent.action")]
    assert found == [("tool", "priya"), ("unseen_calls", "sam")]
    assert set(log.statuses.values()) == {"unknown"}
