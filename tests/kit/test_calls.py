"""A run's calls: their keys, causes and results."""

import asyncio
import threading

import pytest

import hansard
from hansard import UNKNOWN
from hansard.kit import Kit, RecordingError
from tests.kit.support import begin, logged, people, reply


@pytest.mark.parametrize("key", [None, "", " ", "same", "x" * 5000, 7])
@pytest.mark.parametrize("restart", [False, True])
def test_calls_with_useless_keys_keep_their_own_results(new_kit, key, restart):
    run = begin(kit := new_kit(), "priya")
    for job in "ab":
        run.call("work", {"job": job}, key=key)
    if restart:
        run.end("paused")
        run = (kit := new_kit()).conversation("ops").resume()
    for job in "ab":
        run.open_call(key, name="work", args={"job": job}).finish(output=job)
    reply(run)
    outputs = {result.action_id: result.output for result in logged(kit, "agent.action_result")}
    assert [outputs[action.id] for action in logged(kit, "agent.action")] == ["a", "b"]
    assert not kit.failures


def test_calls_that_nothing_tells_apart_share_their_people(new_kit):
    run = begin(new_kit(), "priya")
    first = run.call("work", {}, key="c")
    run.call("work", {}, key="c", causes=[run.conversation.hear("sam", "me too")])
    assert people(run.open_call("c")) == people(first) == {"priya", "sam"}


def test_a_reused_key_does_not_bring_back_an_older_run_s_call(new_kit):
    run = begin(new_kit(), "priya")
    run.call("work", {}, key="c")
    run.end("error")
    run = run.conversation.resume()
    run.call("work", {}, key="c").finish()
    assert run.open_call("c") is None


def test_causes_can_be_revised(new_kit):
    run = begin(new_kit(), "priya")
    sam = run.conversation.hear("sam", "me too")
    for step in (run.call("work", {}, key="c"), run.say("done")):
        for causes, expected in [([*run.causes, sam], {"priya", "sam"}), ([sam], {"sam"}), ([], set())]:
            step.revise(causes, "it turned out so")
            assert people(step) == expected
    run.end("paused")
    inherited = new_kit().conversation("ops").resume().open_call("c")
    inherited.revise([sam], "it turned out so")
    assert people(inherited) == {"sam"}


def test_each_doubt_is_recorded_once(new_kit):
    run = begin(kit := new_kit(), "priya")
    run.doubt("memory was recalled")
    run.doubt("memory was recalled")
    assert people(run.call("work", {})) == {"priya", UNKNOWN}
    assert len(logged(kit, "message")) == 2


def test_a_result_says_how_it_is_known(new_kit):
    run = begin(kit := new_kit(), "priya")
    run.call("work", {}).finish(output="old", answered_by="cache")
    run.call("search", {}).finish(reported=True, ran_at="provider", meta={"own": 1})
    retried = run.call("work", {})
    retried.start()
    retried.start()
    retried.finish()
    run.unseen_calls("remote agent")
    reply(run)
    assert [(result.status, result.meta) for result in logged(kit, "agent.action_result")] == [
        ("not_run", {"answered_by": "cache"}),
        ("ok", {"reported": True, "ran_at": "provider", "own": 1}),
        ("ok", {"attempts": 2}),
        ("unknown", None),
    ]


def test_only_strict_refuses_a_tool_that_was_not_recorded(new_kit):
    new_kit().start(None, "drop")
    with pytest.raises(RecordingError, match="drop was not run"):
        new_kit(strict=True).start(None, "drop")


class SlowDump:
    """A large result, which is turned into JSON only once the loop has had a turn."""

    def __init__(self):
        self.text, self.loop_ran = "x" * 100_000, threading.Event()

    def __repr__(self):
        return f"the loop ran: {self.loop_ran.wait(5)}"


@pytest.mark.parametrize("cancel", [False, True])
def test_a_large_result_is_written_off_the_loop_and_in_order(tmp_path, cancel):
    async def play(kit):
        run, output = begin(kit, "priya"), SlowDump()
        finishing = asyncio.create_task(run.call("dump", {}).afinish(output=output))
        await asyncio.sleep(0)
        reply(begin(kit, "sam", "elsewhere"))
        output.loop_ran.set()
        finishing.cancel() if cancel else await finishing
        run.end()

    with hansard.session(tmp_path, agent="bot") as session:
        asyncio.run(play(kit := Kit(session)))
    *_, result, end, _ = hansard.load(session.dir).events
    assert (result.output, end.type, kit.failures) == ("the loop ran: True", "turn.end", 0)
