"""A prompt is answered only by a finished reply in the history that the model sees next."""

import json

import pytest
from claude_agent_sdk import AssistantMessage, TextBlock, query

from examples.scripted_api import say, stop, use
from hansard import UNKNOWN
from tests.claude_adapter.stage import DONE, NO_TRANSCRIPT, Log, Stage, after, hook, interrupt, work

NON_ANSWERS = {
    "empty": ([[], []], "unanswered"),
    "words, a call, then nothing": ([[say("on it"), *work("first")], [], []], "unanswered"),
    "paused": ([[say("searching"), stop("pause_turn")]], "unanswered"),
    "a reason that is new": ([[say("so far"), stop("something_else")]], "unanswered"),
    "cut off": ([[say("and then"), stop("max_tokens")]] * 4, "error"),
}


@pytest.mark.parametrize("kind", NON_ANSWERS)
async def test_a_reply_that_is_not_finished_answers_nobody(sess, mode, kind):
    steps, ending = NON_ANSWERS[kind]
    async with Stage(sess, mode=mode) as first:
        await first.ask("priya", "deploy", *steps)
        await first.ask("sam", "hello", work("a"))
        result = await first.ask("lee", "deploy", *steps)
    first.hooks.close()
    async with Stage(sess, mode=mode, resume=result.session_id) as second:
        await second.ask("kim", "hello", work("b"))
    log = Log(sess)
    assert (log.people["a"], log.people["b"]) == ({"priya", "sam"}, {"lee", "kim"})
    assert list({end.turn_id: end.status for end in log.of("turn.end")}.values()) == [ending, "ok", ending, "ok"]
    assert "API Error" not in str(log.outputs)
    assert [text for text, _ in log.outputs].count("done") == 2


async def test_a_pause_that_nothing_can_show_leaves_doubt(sess):
    async with Stage(sess, mode="attach", **NO_TRANSCRIPT) as stage:
        await stage.ask("priya", "deploy", [say("searching"), stop("pause_turn")])
        stage.mode = "watch"
        await stage.ask("sam", "hello", work("a"))
    assert Log(sess).people["a"] == {"sam", UNKNOWN}


async def test_structured_output_is_an_answer(sess, mode):
    shape = {"type": "json_schema", "schema": {"type": "object", "properties": {"state": {"type": "string"}}}}
    answer = [use("StructuredOutput", state="fine")]
    async with Stage(sess, mode=mode, output_format=shape) as stage:
        await stage.ask("priya", "status?", answer)
        await stage.ask("sam", "deploy", work("a"), [use("StructuredOutput", state="deployed")])
    log = Log(sess)
    assert (log.people["a"], log.endings) == ({"sam"}, ["ok", "ok"])


async def test_a_stream_that_the_host_leaves_at_the_reply_was_answered(sess):
    async with Stage(sess) as stage:
        for user in ("priya", "sam"):
            stage.lanes["main"] += [work(user), [say(f"for {user}")]]
            await stage.say(user, "do some work")
            async for message in stage.hooks.watch(stage.client.receive_messages()):
                if isinstance(message, AssistantMessage) and message.content == [TextBlock(f"for {user}")]:
                    break
            await stage.on_disk("*.jsonl", lambda texts, user=user: any(f"for {user}" in text for text in texts))
    stage.hooks.close()
    log = Log(sess)
    assert (log.people, log.endings) == ({"priya": {"priya"}, "sam": {"sam"}}, ["ok", "ok"])
    assert log.outputs == [("for priya", {"priya"}), ("for sam", {"sam"})]


async def test_a_query_that_the_host_leaves_at_the_reply_was_answered(sess):
    first = Stage(sess)
    messages = first.hooks.watch(query(prompt=first.hooks.prompt("priya", "go"), options=first.prepare()))
    async for message in messages:
        if isinstance(message, AssistantMessage):
            break
    await first.on_disk("*.jsonl", lambda texts: any("end_turn" in text for text in texts))
    await messages.aclose()
    await first.__aexit__()
    first.hooks.close()
    async with Stage(sess, resume=message.session_id) as second:
        await second.ask("sam", "deploy", work("a"))
    log = Log(sess)
    assert (log.people, log.endings) == ({"a": {"sam"}}, ["ok", "ok"])


@pytest.mark.parametrize("fork", [False, True])
async def test_a_rewind_to_before_the_answer_reopens_the_prompt(sess, mode, fork):
    async with Stage(sess, mode=mode) as first:
        result = await first.ask("priya", "go", [say("starting"), *work("a")])
        await first.ask("lee", "left behind by the rewind", interrupt)
    row = next(message.uuid for message in first.seen if getattr(message, "tool_use_result", None))
    async with Stage(sess, mode=mode, resume=result.session_id, resume_session_at=row, fork_session=fork) as second:
        result = await second.ask("sam", "carry on", work("b"), interrupt)
    second.hooks.close()
    async with Stage(sess, mode=mode, resume=result.session_id) as third:
        await third.ask("kim", "and again", work("c"))
    assert "left behind" not in json.dumps(third.requests)
    log = Log(sess)
    assert (log.people["b"], log.people["c"]) == ({"priya", "sam"}, {"priya", "sam", "kim"})


async def test_a_reply_that_a_hook_sent_back_is_no_answer_after_a_resume(sess):
    refusals = [{"decision": "block", "reason": "run the tests first"}]
    async with Stage(sess, hooks=hook("Stop", lambda _: refusals and refusals.pop())) as first:
        result = await first.ask("priya", "fix it", DONE, work("a"), interrupt)
    async with Stage(sess, resume=result.session_id) as second:
        await second.ask("sam", "go on", work("b"))
    assert Log(sess).people["b"] == {"priya", "sam"}


async def test_merged_prompts_carry_over_a_resume_with_no_one_added(sess):
    async with Stage(sess) as first:
        await first.ask("kim", "wait", after(("ana", "one\ntwo"), ("jordan", "three"), then=DONE), interrupt)
        result = await first.read()
    async with Stage(sess, resume=result.session_id) as second:
        await second.ask("sam", "carry on", work("a"))
    assert Log(sess).people["a"] == {"ana", "jordan", "sam"}


async def test_a_resumed_history_that_cannot_be_read_leaves_doubt(sess, mode):
    async with Stage(sess, mode=mode) as first:
        result = await first.ask("priya", "drop it", interrupt)
    async with Stage(sess, mode=mode, resume=result.session_id, **NO_TRANSCRIPT) as second:
        await second.ask("sam", "carry on", work("a"))
    assert Log(sess).people["a"] == {"sam", UNKNOWN}
