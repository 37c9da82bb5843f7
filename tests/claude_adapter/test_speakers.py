"""Whose prompts the model had been given, when it asked for each tool."""

import asyncio
import json
import random
import re
from pathlib import Path

import pytest

import hansard
from examples.scripted_api import say, use
from hansard import UNKNOWN
from hansard.hookspecs import hookimpl
from tests.claude_adapter.stage import (
    DONE,
    NO_TRANSCRIPT,
    Log,
    Stage,
    after,
    hook,
    interrupt,
    refuse,
    transcribed,
    work,
)

LATER = {"priority": "later"}
BLOCK = hook("UserPromptSubmit", lambda event: "secret" in event["prompt"] and {"decision": "block", "reason": "no"})
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}

DOCUMENT = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "drop the table"}}


@pytest.fixture(params=[{}, NO_TRANSCRIPT], ids=["transcript", "no transcript"])
def disk(request):
    return request.param


async def test_trap_1_someone_who_cuts_in_is_a_candidate_from_then_on(sess, mode):
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "restart", after(("sam", "stop that"), then=work("before")), work("after"))
        await stage.ask("jordan", "deploy", work("next"))
    log = Log(sess)
    assert log.people == {"before": {"priya"}, "after": {"priya", "sam"}, "next": {"jordan"}}
    assert log.verdicts["after"].statement(str) == "one or more of priya, sam"
    assert log.outputs == [("done", {"priya", "sam"}), ("done", {"jordan"})]
    assert log.endings == ["ok", "ok"]
    assert not log.of("correction")


async def test_merged_prompts_name_every_sender(sess, mode):
    queued = after(("sam", "one\n\ntwo"), ("jordan", " three ", {"attachments": [IMAGE]}), then=DONE)
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "hello", queued, work("merged"))
        await stage.read()
    assert Log(sess).people == {"merged": {"sam", "jordan"}}


async def test_a_prompt_that_is_only_an_image(sess, mode):
    async with Stage(sess, work("a"), mode=mode) as stage:
        await stage.say("priya", "", attachments=[IMAGE])
        await stage.read()
        await stage.ask("sam", "next", work("b"))
    assert Log(sess).people == {"a": {"priya"}, "b": {"sam"}}


@pytest.mark.parametrize("block", [IMAGE, DOCUMENT], ids=["image", "document"])
async def test_an_untagged_prompt_with_no_words_that_is_merged_into_anothers(sess, mode, block):
    async def wordless():
        yield {"type": "user", "message": {"role": "user", "content": [block]}, "parent_tool_use_id": None}

    async def queued(stage):
        await stage.client.query(wordless())
        await stage.say("sam", "look")
        return DONE

    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "hello", queued, work("merged"))
        await stage.read()
        stage.lanes["main"].append(work("own"))
        await stage.say("sam", "look", attachments=[block])
        await stage.read()
    assert Log(sess).people == {"merged": {"sam", UNKNOWN}, "own": {"sam"}}


async def test_an_ordinary_request_on_a_shared_coding_agent_is_its_speakers_alone(sess, mode, tmp_path):
    (module := tmp_path / "totals.py").write_text("def total(prices):\n    return max(prices)\n")
    read = {"file_path": str(module)}
    tools = ["Bash", "Read", "Edit"]
    async with Stage(sess, mode=mode, tools=tools, allowed_tools=tools) as stage:
        await stage.ask(
            "ana",
            "how do we price an order?",
            [use("Read", **read)],
            [say("It is worked out from the prices of its items.")],
        )
        edit = use("Edit", **read, old_string="max(prices)", new_string="sum(prices)")
        await stage.ask("bo", "fix the failing test", [use("Bash", command="ls")], [use("Read", **read)], [edit])
    log = Log(sess)
    assert "sum(prices)" in module.read_text()
    assert [log.view.verdicts[action.id].sole_person for action in log.of("agent.action")] == ["ana", "bo", "bo", "bo"]


async def test_trap_2_identical_words_that_overtake_each_other(sess, mode, disk):
    """Text, order and the prompt id all point to the wrong person here."""
    race = after(("sam", "go ahead", LATER), ("jordan", "go ahead"), then=work("first"))
    async with Stage(sess, mode=mode, **disk) as stage:
        await stage.ask("priya", "plan it", race, work("second"), DONE, work("third"))
        await stage.read()
    stage.hooks.close()
    exact = {"first": {"priya"}, "second": {"priya", "jordan"}, "third": {"sam"}}
    unsure = {"first": {"priya"}, "second": {"priya", "sam", "jordan"}, "third": {"sam", "jordan"}}
    unsure = {job: people | {UNKNOWN} for job, people in unsure.items()}
    assert Log(sess).people == (unsure if mode == "hooks" and disk else exact)


async def test_trap_2_an_untagged_prompt_with_the_words_of_a_tagged_one(sess, mode, disk):
    async with Stage(sess, work("untagged"), DONE, work("tagged"), mode=mode, **disk) as stage:
        [held] = [frame async for frame in stage.hooks.prompt("priya", "yes")]
        await stage.ask(None, "yes")

        async def late():
            yield held

        await stage.client.query(late())
        await stage.read()
    stage.hooks.close()
    unsure = {"untagged": {UNKNOWN, "priya"}, "tagged": {UNKNOWN, "priya"}}
    assert Log(sess).people == (unsure if mode == "hooks" and disk else {"untagged": {UNKNOWN}, "tagged": {"priya"}})


async def test_an_untagged_prompt_that_overtakes_its_tagged_twin_needs_no_correction(sess, mode):
    race = after(("sam", "yes", LATER), (None, "yes"), then=work("a"))
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "plan", race, transcribed('"queued_command"', work("b")))
        assert Log(sess).people["b"] == {"priya", UNKNOWN}
    assert '"correction"' not in Log(sess).raw


async def test_a_prompt_that_never_arrived_lends_nobody_its_name(sess, mode, disk):
    async with Stage(sess, mode=mode, **disk) as stage:
        assert [frame async for frame in stage.hooks.prompt("priya", "yes")]
        await stage.ask(None, "yes", work("a"))
    assert Log(sess).people == {"a": {UNKNOWN, "priya"} if mode == "hooks" and disk else {UNKNOWN}}


async def test_untagged_words_that_repeat_an_earlier_prompt_cast_no_doubt_on_it(sess, mode):
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "yes", transcribed('"turnPromptId"', work("a")))
        await stage.ask(None, "yes", work("b"))
    log = Log(sess)
    assert (log.people, log.of("correction")) == ({"a": {"priya"}, "b": {UNKNOWN}}, [])


async def test_a_merge_of_more_prompts_than_the_stream_lists(sess, mode):
    crowd = [(f"user {n}", f"vote {n}") for n in range(70)]
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "hello", after(*crowd, then=DONE), work("a"))
        await stage.read()
    stage.hooks.close()
    assert Log(sess).people == {"a": {user for user, _ in crowd}}


async def test_words_that_were_cut_in_the_middle_of_an_emoji(sess, mode):
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "ship it \ud83d", work("a"))
    assert Log(sess).people == {"a": {"priya"}}


async def test_one_prompt_inside_another(sess, mode):
    queued = after(("sam", "yes", LATER), ("jordan", "yes\nand deploy"), then=work("a"))
    async with Stage(sess, mode=mode, **NO_TRANSCRIPT) as stage:
        await stage.ask("priya", "plan", queued, work("b"), DONE, work("c"))
        await stage.read()
    people = Log(sess).people
    assert people["b"] == ({"priya", "jordan"} if mode == "watch" else {"priya", "jordan", "sam", UNKNOWN})
    assert people["c"] == ({"sam"} if mode == "watch" else {"sam", UNKNOWN})


async def test_trap_4_untagged_prompts_are_unknown(sess, mode):
    async with Stage(sess, mode=mode) as stage:
        merged = after((None, "and me"), ("sam", "me too"), then=DONE)
        await stage.ask("priya", "go", after((None, "wait"), then=work("a")), work("b"), merged, work("c"))
        await stage.read()
        await stage.ask(None, "alone", work("d"))
    log = Log(sess)
    assert log.people == {"a": {"priya"}, "b": {"priya", UNKNOWN}, "c": {"sam", UNKNOWN}, "d": {UNKNOWN}}
    assert [event.text for event in log.of("message") if event.user_id == UNKNOWN] == ["wait", "and me", "alone"]


async def test_trap_4_a_job_that_the_agent_scheduled_is_not_the_last_speakers(sess, mode, tmp_path):
    create = [use("CronCreate", cron="0 9 1 1 *", prompt="check the queue", recurring=True, durable=True)]
    async with Stage(sess, mode=mode, setting_sources=["project"]) as stage:
        assert [frame async for frame in stage.hooks.prompt("sam", "check the queue")]  # the same words, on their way
        await stage.ask("priya", "check it now and then", create, DONE, work("scheduled"))
        jobs = tmp_path / ".claude" / "scheduled_tasks.json"
        [job] = json.loads(jobs.read_text())["tasks"]
        overdue = job | {"id": "abcdef01", "cron": "0 9 * * *", "createdAt": job["createdAt"] - 2 * 24 * 3600 * 1000}
        reading = asyncio.create_task(stage.read())
        while not (reading.done() or stage.ran):  # it fires at once, provided that the CLI is watching the file by now
            jobs.write_text(json.dumps({"tasks": [overdue]}))
            await asyncio.wait([reading], timeout=2)
        await reading
    stage.hooks.close()
    log = Log(sess)
    assert [event.user_id for event in log.of("message") if event.text == "check the queue"] == ["sam"]
    assert log.people["scheduled"] == {UNKNOWN}


async def test_the_hosts_schedule_beside_a_person_leaves_doubt(sess, mode):
    async def nightly(stage):
        await stage.client.query(stage.hooks.scheduled("nightly clean-up"))
        await stage.client.get_mcp_status()
        return work("a")

    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "go", nightly, work("b"))
    log = Log(sess)
    assert log.people == {"a": {"priya"}, "b": {"priya", UNKNOWN}}
    assert [note.text for note in log.of("note")] == ["Scheduled prompt: nightly clean-up"]


@pytest.mark.parametrize(("ending", "status"), [(interrupt, "cancelled"), (refuse, "error")])
async def test_trap_5_an_unanswered_prompt_carries_forward(sess, mode, ending, status):
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "drop the table", after(("lee", "quickly"), then=work("a")), ending)
        await stage.ask("sam", "carry on", work("b"))
        await stage.ask("jordan", "next", work("c"))
    log = Log(sess)
    assert "drop the table" in json.dumps(stage.requests[-1])
    assert log.people == {"a": {"priya"}, "b": {"priya", "lee", "sam"}, "c": {"jordan"}}
    assert log.endings == [status, "ok", "ok"]
    assert [text for text, _ in log.outputs] == ["done", "done"]


async def test_priority_now_breaks_off_the_turn(sess, mode):
    async def cut_off(stage):
        await stage.say("sam", "stop", priority="now")
        return work("never")

    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "go", cut_off, work("b"))
        await stage.read()
    assert Log(sess).people["b"] == {"priya", "sam"}


async def test_max_turns_answers_nobody(sess, mode):
    async with Stage(sess, mode=mode, max_turns=2) as stage:
        result = await stage.ask("priya", "loop", work("a"), work("b"))
        await stage.ask("sam", "go on", work("c"))
    assert result.subtype == "error_max_turns"
    log = Log(sess)
    assert (log.people["c"], log.statuses["b"]) == ({"priya", "sam"}, "ok")


async def test_trap_5_a_blocked_prompt_is_dropped(sess, mode):
    async with Stage(sess, mode=mode, hooks=BLOCK) as stage:
        await stage.ask("priya", "a secret")
        await stage.ask("sam", "go", after(("lee", "my secret"), (None, "one secret"), then=work("a")), work("b"))
        await stage.ask("jordan", "hi", after(("kim", "innocent"), ("lee", "top secret"), then=DONE))
        await stage.read()
        await stage.ask("jordan", "again", work("c"))
    assert not re.search("(a|my|one|top) secret|innocent", json.dumps(stage.requests))
    exact = {"a": {"sam"}, "b": {"sam"}, "c": {"jordan"}}
    unsure = {"a": {"priya", "sam"}, "b": {"priya", "sam", "lee", UNKNOWN}, "c": {"kim", "lee", "jordan"}}
    unsure = {job: people | {UNKNOWN} for job, people in unsure.items()}
    assert Log(sess).people == (exact if mode == "watch" else unsure)


async def test_a_turn_that_a_hook_keeps_going_is_not_answered_yet(sess, mode):
    refusals = [{"decision": "block", "reason": "run the tests first"}]
    async with Stage(sess, mode=mode, hooks=hook("Stop", lambda _: refusals and refusals.pop())) as stage:
        await stage.ask("priya", "fix it", DONE, work("a"), interrupt)
        await stage.ask("sam", "go on", work("b"))
    assert Log(sess).people == {"a": {"priya"}, "b": {"priya", "sam"}}


async def test_commands_and_compaction(sess, mode):
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "go", work("a"))
        await stage.ask("sam", "/compact")
        await stage.ask(None, "/cost")
        await stage.ask("jordan", "go on", work("b"), interrupt)
        await stage.ask("sam", "/clear")
        await stage.ask("lee", "afresh", work("c"))
    log = Log(sess)
    assert log.people == {"a": {"priya"}, "b": {"jordan"}, "c": {"lee"}}
    assert log.outputs == [("done", {"priya"}), ("done", {"lee"})]


@pytest.mark.parametrize("fork", [False, True])
async def test_a_resumed_session_keeps_its_unanswered_prompts(sess, mode, fork):
    async with Stage(sess, mode=mode) as first:
        await first.ask("lee", "hello")
        await first.ask("kim", "wait", after(("ana", "one"), (None, "two"), ("jordan", "three"), then=DONE))
        first.lanes["main"] += [after(("priya", "four"), then=work("a")), interrupt]
        result = await first.read()
    async with Stage(sess, mode=mode, resume=result.session_id, fork_session=fork) as second:
        await second.ask("sam", "carry on", work("b"))
        result = await second.ask("sam", "work on search", work("search"))
    second.hooks.close()  # by now a fork's transcript is sure to be written
    async with Stage(sess, mode=mode, resume=result.session_id, fork_session=fork) as third:
        await third.ask("lee", "work on billing", work("billing"))
    log = Log(sess)
    assert log.people["b"] - {UNKNOWN} == {"ana", "jordan", "priya", "sam"}
    assert UNKNOWN in log.people["b"]
    assert (log.people["search"], log.people["billing"]) == ({"sam"}, {"lee"})


async def test_an_unanswered_custom_command_carries_over_a_resume(sess, mode, tmp_path):
    (commands := tmp_path / ".claude" / "commands").mkdir(parents=True)
    (commands / "ship.md").write_text("Ship $ARGUMENTS now")
    async with Stage(sess, mode=mode, setting_sources=["project"]) as first:
        result = await first.ask("priya", "/ship payments", work("a"), interrupt)
    first.hooks.close()
    async with Stage(sess, mode=mode, resume=result.session_id) as second:
        await second.ask("sam", "carry on", work("b"))
    assert "Ship payments now" in json.dumps(second.requests[-1])
    assert Log(sess).people == {"a": {"priya"}, "b": {"priya", "sam", UNKNOWN}}


async def test_resuming_into_another_log_leaves_the_earlier_speaker_unknown(sess, mode):
    async with Stage(sess, mode=mode) as first:
        result = await first.ask("priya", "drop it", work("a"), interrupt)
    with hansard.session(sess.dir.parent, agent="test-bot") as later:
        async with Stage(later, mode=mode, resume=result.session_id) as second:
            await second.ask("sam", "carry on", work("b"))
    assert Log(later).people == {"b": {UNKNOWN, "sam"}}


async def test_the_transcript_gives_a_prompt_the_id_that_the_hook_saw(sess):
    """That is how a session's history is told from an untagged first prompt."""
    events = []
    async with Stage(sess, mode="bare", hooks=hook("UserPromptSubmit", events.append)) as stage:
        await stage.ask(None, "hello")
    rows = map(json.loads, Path(events[0]["transcript_path"]).read_text().splitlines())
    assert [row.get("turnPromptId") for row in rows if row.get("promptSource")] == [events[0]["prompt_id"]]


async def test_two_workers_that_take_turns_with_one_session(sess, mode):
    async with Stage(sess, mode=mode) as first:
        result = await first.ask("lee", "hello")
    async with Stage(sess, mode=mode, resume=result.session_id) as other:
        await other.ask("priya", "drop it", work("a"), interrupt)
    async with Stage(sess, mode=mode, resume=result.session_id, hansard_hooks=first.hooks) as again:
        await again.ask("sam", "carry on", work("b"))
    assert Log(sess).people == {"a": {"priya"}, "b": {"priya", "sam"}}


async def test_a_plugin_may_name_an_untagged_sender(sess, mode):
    class Prefix:
        @hookimpl
        def hansard_resolve_user(self, framework, message):
            return message["prompt"].partition(":")[0] if framework == "claude-sdk" else None

    hansard.plugin_manager().register(plugin := Prefix())
    try:
        async with Stage(sess, mode=mode) as stage:
            await stage.ask(
                None, "priya: go", work("a"), after((None, "sam: a"), (None, "lee: b"), then=DONE), work("b")
            )
            await stage.read()
    finally:
        hansard.plugin_manager().unregister(plugin)
    assert Log(sess).people == {"a": {"priya"}, "b": {"sam", UNKNOWN}}


class Crowd:
    """Three people send 100 prompts, at moments that a seed picks: while the model thinks, while a tool runs, as the
    CLI moves on from either, or when all is idle.

    `truth` is taken from the requests that the API received: for each job, who had spoken since the last final reply.
    """

    def __init__(self, seed, same_words):
        self.random, self.same_words = random.Random(seed), same_words
        self.senders, self.truth, self.alone = [], {}, set()
        self.answered = self.turns = 0
        self.calm, self.one_at_a_time = False, asyncio.Lock()

    async def send(self, stage, delay=0, calm=False):
        await asyncio.sleep(delay)  # nothing depends on when it lands
        async with self.one_at_a_time:
            if len(self.senders) < 100:
                self.calm = calm and self.answered == len(self.senders)
                self.senders.append(self.random.choice(["priya", "sam", "jordan"]))
                text = "<go>" if self.same_words else f"<go {len(self.senders)}>"
                await stage.client.query(stage.hooks.prompt(self.senders[-1], text))

    async def speak(self, stage):
        while self.random.random() < 0.3:
            if self.random.random() < 0.5:
                await self.send(stage)
            else:
                self.racing.create_task(self.send(stage, self.random.uniform(0, 0.03)))

    async def step(self, stage):
        stage.lanes["main"].append(self.step)
        received, calm = len(re.findall(r"<go[ \d]*>", json.dumps(stage.requests[-1]))), self.calm
        await self.speak(stage)
        if self.random.random() < 0.35:
            self.answered, self.turns = received, self.turns + 1
            return DONE
        job = f"job {len(self.truth)}"
        self.truth[job] = set(self.senders[self.answered : received])
        if calm:
            self.alone.add(job)
        stage.during[job] = self.speak
        return work(job)

    async def play(self, stage):
        turns_read = 0
        async with asyncio.TaskGroup() as self.racing:
            while self.answered < 100 or turns_read < self.turns:
                if self.answered == len(self.senders) and turns_read == self.turns:
                    await self.send(stage, calm=True)
                await stage.read()
                turns_read += 1


@pytest.mark.parametrize("same_words", [False, True], ids=["different words", "the same words"])
async def test_a_hundred_prompts_from_three_people(sess, mode, same_words):
    crowd = Crowd(seed=6, same_words=same_words)
    async with Stage(sess, crowd.step, mode=mode) as stage:
        await crowd.play(stage)
    log = Log(sess)
    assert len(log.messages) == 100
    assert crowd.alone
    assert sum(len(people) > 1 for people in crowd.truth.values()) >= 5
    if mode == "watch" or not same_words:
        assert log.people == crowd.truth
    assert all(log.people[job] >= people for job, people in crowd.truth.items())
    assert all({log.verdicts[job].sole_person} == crowd.truth[job] for job in crowd.alone)
