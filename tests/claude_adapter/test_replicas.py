"""Sessions that are resumed by a replica whose log lacks them."""

import pytest
from claude_agent_sdk import PermissionResultDeny

import hansard
from examples.scripted_api import say, use
from hansard_claude_sdk import HansardHooks
from tests.claude_adapter.stage import GUARDED, NO_TRANSCRIPT, Stage, hook, refuse, work

pytestmark = pytest.mark.filterwarnings("ignore:can_use_tool")


def replica(root, name):
    return hansard.session(root / "all" / name, agent="bot", session_id="s")


def outcomes(root):
    actions = hansard.load(root / "all").actions.values()
    return [(each.args["job"], set(each.verdict.people), each.verdict.missing, each.status) for each in actions]


async def test_a_deferred_call_is_one_action(tmp_path, mode):
    def defer(data):
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "defer"}}

    with replica(tmp_path, "a") as a, replica(tmp_path, "b") as b:
        async with Stage(a, mode=mode, hooks=hook("PreToolUse", defer)) as first:
            result = await first.ask("priya", "go", work("a"))
        first.hooks.close()
        async with Stage(b, mode=mode, resume=result.session_id) as second:
            await second.read()
    assert outcomes(tmp_path) == [("a", {"priya"}, 0, "ok")]


async def test_unanswered_prompts_and_a_reviewers_words_carry_over(tmp_path):
    async def review(name, args, context):
        return first.hooks.review("kim", PermissionResultDeny(message="no, drop staging"), args, context)

    with replica(tmp_path, "a") as a, replica(tmp_path, "b") as b:
        async with Stage(a, can_use_tool=review) as first:
            result = await first.ask("priya", "go", [use(GUARDED, job="refused")], refuse)
        async with Stage(b, resume=result.session_id) as second:
            await second.ask("sam", "carry on", work("a"))
    assert outcomes(tmp_path)[-1] == ("a", {"priya", "kim", "sam"}, 0, "ok")
    assert [set(each.verdict.people) for each in hansard.load(b.dir).actions.values()] == [{"sam", hansard.UNKNOWN}]


@pytest.mark.parametrize("failed_before", [False, True])
async def test_a_colleagues_yes_to_a_question_that_another_replica_asked(tmp_path, mode, failed_before):
    with replica(tmp_path, "a") as a, replica(tmp_path, "b") as b:
        async with Stage(a, mode=mode) as first:
            result = await first.ask("ana", "free some space", [say("Shall I drop the archive?")])
        first.hooks.close()
        if failed_before:
            async with Stage(b, mode=mode, resume=result.session_id) as failing:
                await failing.ask("bo", "ok", refuse)
            failing.hooks.close()
        async with Stage(b, mode=mode, resume=result.session_id) as second:
            await second.ask("bo", "yes", work("archive"))
            await second.ask("cy", "work on search", work("search"))
        second.hooks.close()
    assert [people for _, people, *_ in outcomes(tmp_path)] == [{"ana", "bo"}, {"cy"}]
    alone = [set(each.verdict.people) for each in hansard.load(b.dir).actions.values()]
    assert alone == [{"bo", hansard.UNKNOWN}, {"cy"}]


@pytest.mark.parametrize("scheduled_on", ["a", "b", "b, in the same connection"])
async def test_a_yes_after_a_scheduled_turn(tmp_path, mode, scheduled_on):
    async def nightly(stage):
        await stage.client.query(stage.hooks.scheduled("nightly"))
        await stage.read()

    with replica(tmp_path, "a") as a, replica(tmp_path, "b") as b:
        async with Stage(a, mode=mode) as first:
            result = await first.ask("ana", "free some space", [say("Shall I drop the archive?")])
        first.hooks.close()
        if place := {"a": a, "b": b}.get(scheduled_on):
            async with Stage(place, mode=mode, resume=result.session_id) as between:
                await nightly(between)
            between.hooks.close()
        async with Stage(b, mode=mode, resume=result.session_id) as second:
            if not place:
                await nightly(second)
            await second.ask("bo", "yes", work("archive"))
        second.hooks.close()
    assert [people for _, people, *_ in outcomes(tmp_path)] == [{"ana", "bo"}]
    assert [set(each.verdict.people) for each in hansard.load(b.dir).actions.values()] == [{"bo", hansard.UNKNOWN}]


async def test_an_order_in_a_history_that_cannot_be_read(tmp_path):
    with replica(tmp_path, "b") as b:
        async with Stage(b, mode="hooks", **NO_TRANSCRIPT) as stage:  # `matchers` must assume that it is resumed
            stage.mode = "watch"
            for number in range(10):
                await stage.ask("bo", f"work on job{number}", work(f"job{number}"))
            await stage.ask("bo", "the build is green", work("release"))
    assert [people for _, people, *_ in outcomes(tmp_path)][-2:] == [{"bo"}, {"bo", hansard.UNKNOWN}]


async def test_a_thread_s_session_with_the_prompt_s_span_and_metadata(tmp_path):
    tracer = pytest.importorskip("opentelemetry.sdk.trace").TracerProvider().get_tracer("host")
    with hansard.per_thread(tmp_path / "all", agent="bot") as logs, tracer.start_as_current_span("connection"):
        hooks = HansardHooks(logs, thread="ops", record_metadata=["tenant"])
        async with Stage(hooks.session, work("a"), hansard_hooks=hooks) as stage:
            with tracer.start_as_current_span("request") as span:
                await stage.say("priya", "go", meta={"tenant": "acme", "other": 1})
            await stage.read()
    [action] = hansard.load(logs.session("ops").dir).actions.values()
    assert (int(action.event.span_id, 16), action.event.meta) == (span.context.span_id, {"tenant": "acme"})
    assert action.event.run_id
