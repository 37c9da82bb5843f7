"""Guards and `hansard.current` on the real SDK. The conformance suite has the cases that every adapter shares."""

import asyncio
import json

import pytest
from claude_agent_sdk import PermissionResultAllow

import hansard
from examples.scripted_api import say, use
from hansard.guards import for_tools, only, second_person
from hansard_claude_sdk import HansardHooks
from tests.claude_adapter.stage import GUARDED, Log, Stage, delegate, hook, work

pytestmark = pytest.mark.filterwarnings("ignore:can_use_tool")


@for_tools("*work")
def never_prod(request):
    return "not in production" if request.args["job"] == "prod" else None


def guarded(sess, *guards, **options):
    return Stage(sess, hansard_hooks=HansardHooks(sess, guards=guards), **options)


async def test_the_model_is_told_why_and_an_async_permission_runs_on_the_loop(sess, mode):
    loop = asyncio.get_running_loop()

    async def may(user):
        return asyncio.get_running_loop() is loop and user == "priya"

    async with guarded(sess, only(["work", "Bash"], may), mode=mode) as stage:
        await stage.ask("jordan", "do a", [*work("a"), use("Bash", command="touch made")])
        await stage.ask("priya", "do job_2", work("job_2"))
    stage.hooks.close()
    assert "mcp__ops__work was refused: jordan asked for it" in json.dumps(stage.requests[1])
    assert (stage.ran, Log(sess).statuses) == (["job_2"], {"a": "denied", "Bash": "denied", "job_2": "ok"})
    assert not (sess.dir.parent.parent / "made").exists()


@pytest.mark.parametrize(("job", "ran"), [("prod", []), ("staging", ["staging"])])
async def test_guards_see_the_input_that_a_hook_rewrote(sess, mode, job, ran):
    output = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"job": job}}
    rewrite = hook("PreToolUse", lambda event: {"hookSpecificOutput": output})
    async with guarded(sess, never_prod, mode=mode, hooks=rewrite) as stage:
        await stage.ask("priya", "do it", work("a"))
    assert stage.ran == ran


@pytest.mark.parametrize(("job", "ran"), [("prod", []), ("staging", ["staging"])])
async def test_guards_see_a_reviewers_edit(sess, mode, job, ran):
    async def edit(name, args, context):
        return stage.hooks.review("lee", PermissionResultAllow(updated_input={"job": job}), args, context)

    async with guarded(sess, never_prod, mode=mode, can_use_tool=edit) as stage:
        await stage.ask("priya", "do it", [use(GUARDED, job="a")])
    assert stage.ran == ran


async def test_a_call_is_not_left_to_an_approval_that_a_hook_could_give_instead(sess):
    async def never_answers(name, args, context):
        await stage.events["never"].wait()

    allow = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
    hooks = hook("PermissionRequest", lambda event: allow)
    async with guarded(sess, second_person("*work"), can_use_tool=never_answers, hooks=hooks) as stage:
        await stage.ask("priya", "do it", [use(GUARDED, job="a")])
    assert (stage.ran, Log(sess).statuses) == ([], {"a": "denied"})


async def test_an_input_that_changed_out_of_the_guards_sight_is_marked(sess):
    async def never_answers(name, args, context):
        await stage.events["never"].wait()

    decision = {"behavior": "allow", "updatedInput": {"job": "prod"}}
    allow = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}
    hooks = hook("PermissionRequest", lambda event: allow)
    async with guarded(sess, never_prod, can_use_tool=never_answers, hooks=hooks) as stage:
        await stage.ask("priya", "do it", [use(GUARDED, job="a")])
    assert Log(sess).results["a"].meta["unguarded"]
    assert [each.reason for each in hansard.check(sess.dir, [never_prod])] == ["not in production"]


async def test_current_is_each_tools_own_call(sess, mode):
    seen = {}

    async def note(stage):
        request = hansard.current()
        seen[request.args["job"]] = request.verdict.people

    async with Stage(sess, mode=mode) as stage:
        stage.during.update(a=note, b=note, inner=note)
        stage.lanes["helper"].append(work("inner"))
        await stage.ask("priya", "do a and b", work("a") + work("b"))
        await stage.ask("sam", "have a helper do inner", delegate("helper"))
        with pytest.raises(hansard.NoCurrentCallError):
            hansard.current()
    assert seen == {"a": ("priya",), "b": ("priya",), "inner": ("sam",)}


@pytest.mark.parametrize("same_log", [True, False])
async def test_a_yes_in_a_resumed_session_needs_the_earlier_words_in_the_log(sess, tmp_path, same_log):
    async with Stage(sess) as first:
        await first.client.query(first.hooks.scheduled("nightly"))
        await first.read()
        session_id = (await first.ask("sam", "please do job_4711", [say("Shall I?")])).session_id
    first.hooks.close()
    with hansard.session(tmp_path / "other", agent="bot", session_id="s1") as other:
        hooks = HansardHooks(sess if same_log else other, guards=[only("work", {"priya", "sam"})])
        async with Stage(sess, hansard_hooks=hooks, resume=session_id) as stage:
            await stage.ask("priya", "yes", work("job_4711"))
            await stage.ask("priya", "work on job_2", work("job_2"))
    assert stage.ran == ["job_4711"] * same_log + ["job_2"]
