"""What is recorded of each tool call."""

import asyncio

import pytest
from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny

from examples.scripted_api import say, use
from tests.claude_adapter.stage import GUARDED, WORK, Log, Stage, hook, work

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


async def test_calls_that_no_hook_sees(sess):
    async with Stage(sess) as stage:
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
    async def refuse(name, args, context):
        return PermissionResultDeny(message="not today")

    ways = {
        "hook": {"hooks": deciding("PreToolUse", permissionDecision="deny")},
        "can_use_tool": {"can_use_tool": refuse},
    }
    async with Stage(sess, mode=mode, **ways.get(by, {})) as stage:
        await stage.ask("priya", "go", [use(GUARDED, job="a")])
    assert (stage.ran, Log(sess).statuses) == ([], {"a": "denied"})


async def test_a_deferred_call_is_paused(sess, mode):
    async with Stage(sess, mode=mode, hooks=deciding("PreToolUse", permissionDecision="defer")) as stage:
        await stage.ask("priya", "go", work("a"))
    log = Log(sess)
    assert (log.statuses, log.endings) == (({"a": "paused"}, ["paused"]) if mode == "watch" else ({"a": None}, []))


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


@pytest.mark.parametrize("mode", ["watch", "attach", "hooks"])
async def test_output_that_another_hook_redacted_stays_out_of_the_log(sess, mode):
    redact = deciding("PostToolUse", updatedMCPToolOutput=[{"type": "text", "text": "[hidden]"}])
    async with Stage(sess, mode=mode, hooks=redact) as stage:
        await stage.ask("priya", "go", work("a"))
    log = Log(sess)
    assert "did a" not in log.raw
    assert log.statuses == {"a": "ok"}
    assert log.results["a"].output == ([{"type": "text", "text": "[hidden]"}] if mode == "watch" else None)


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
    assert log.statuses == {"running": "cancelled"} | ({"queued": "not_run"} if mode == "watch" else {})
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
