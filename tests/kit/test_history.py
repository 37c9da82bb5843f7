"""What a kit reads from the log, and what it leaves unread."""

import errno
import gzip

import pytest

from hansard import UNKNOWN
from hansard._store.reader import SegmentReader
from hansard._store.segment import Segment
from hansard.kit import Kit, _index, _kit, _state
from tests.kit.support import begin, logged, next_people, people, reply


def traffic(kit, runs):
    for number in range(runs):
        conversation = kit.conversation(f"other{number}")
        run = conversation.begin([conversation.hear("sam", "hello " * 50)])
        run.call("work", {}, key="c1").finish()
        reply(run)


def pause(kit, thread="ops"):
    run = begin(kit, "priya", thread)
    run.call("drop", {}, key="c1")
    run.end("paused")


@pytest.fixture
def parsed(monkeypatch):
    """The lines that readers have parsed."""
    lines, decode = [], SegmentReader.decode_lines
    monkeypatch.setattr(SegmentReader, "decode_lines", lambda reader, some: lines.extend(some) or decode(reader, some))
    return lines


@pytest.fixture(params=["same", "evicted", "second_kit", "other_process"])
def later(request, new_kit, monkeypatch):
    """Gives the kit that serves a thread's next run."""
    if request.param == "evicted":
        monkeypatch.setattr(_kit, "MAX_CONVERSATIONS", 1)
        monkeypatch.setattr(_state, "MAX_VOICES", 1)
    return {
        "same": lambda kit: kit,
        "evicted": lambda kit: traffic(kit, 2) or kit,
        "second_kit": lambda kit: Kit(kit.session),
        "other_process": lambda kit: new_kit(),
    }[request.param]


ENDINGS = {
    "failed": lambda run: run.end("error"),
    "killed": lambda run: None,
    "no reply": lambda run: run.end(),
    "blank reply": lambda run: (run.say(" \n"), run.end()),
    "cut off": lambda run: (run.say("I will"), run.end(answered=False)),
    "only a preamble": lambda run: (run.say("let me look"), run.call("ls", {}), run.end()),
    "only a subagent replied": lambda run: (run.say("done", causes=[run.call("spawn", {})]), run.end()),
    "revised": lambda run: (reply(run), run.revise_status("error")),
    "reopened": lambda run: (reply(run), run.conversation.reopen(*run.causes)),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_message_is_carried_until_it_is_answered(new_kit, later, ending):
    kit = new_kit()
    ENDINGS[ending](begin(kit, "priya"))
    assert next_people(later(kit), "sam") == {"priya", "sam"}
    assert next_people(kit, "lee") == {"lee"}


def test_a_thread_at_rest_hears_of_a_failure_elsewhere(new_kit, later):
    kit = new_kit()
    assert next_people(kit, "lee") == {"lee"}
    begin(later(kit), "priya").end("error")
    assert next_people(kit, "sam") == {"priya", "sam"}


def test_whoever_cut_in_just_before_a_failure_is_carried(new_kit, later):
    kit = new_kit()
    run = begin(kit, "priya")
    run.add(run.conversation.hear("lee", "and the queue"))
    run.end("error")
    assert next_people(later(kit), "sam") == {"priya", "lee", "sam"}


def test_a_fork_that_fails_leaves_its_old_message_unanswered(new_kit, later):
    kit = new_kit()
    reply(run := begin(kit, "priya"))
    run.conversation.begin(run.causes).end("error")
    assert next_people(later(kit), "sam") == {"priya", "sam"}


@pytest.mark.parametrize("elsewhere", [False, True])
def test_corrections_are_honoured(new_kit, elsewhere):
    kit = new_kit()
    reply(run := begin(kit, "priya"))
    assert not run.conversation.unanswered
    session = new_kit().session if elsewhere else kit.session
    session.correct(target_id=logged(kit, "turn.end")[0].id, field="status", value="error", user_id="lee")
    assert [voice.user_id for voice in run.conversation.unanswered] == ["priya"]
    session.correct(target_id=run.causes[0].ref.id, field="user_id", value="jordan", user_id="lee")
    assert [voice.user_id for voice in run.conversation.unanswered] == ["jordan"]


def test_a_turn_that_is_corrected_into_a_thread_counts_there(new_kit):
    kit = new_kit()
    (run := begin(kit, "priya", "wrong")).end("error")
    traffic(kit, 100)
    for target in (run.causes[0].ref, run.open_turn()):
        kit.session.correct(target_id=target, field="thread", value="ops", user_id="lee")
    assert next_people(kit, "sam") == {"priya", "sam"}


def test_a_model_without_history_carries_nobody_and_the_log_says_so(new_kit):
    kit = new_kit()
    begin(kit, "priya").end("error")
    assert next_people(kit, "sam", history=False) == {"sam"}
    assert next_people(kit, "lee") == {"priya", "lee"}
    assert [turn.history for turn in logged(kit, "turn.start")] == [True, False, True]


def test_a_scheduled_run_is_not_the_unanswered_person_s_alone(new_kit):
    kit = new_kit()
    begin(kit, "priya").end("error")
    assert people(kit.conversation("ops").begin([], unprompted=True).call("work", {})) == {"priya", UNKNOWN}


def test_unknown_stands_for_the_oldest_of_very_many(new_kit, later):
    kit = new_kit()
    conversation = kit.conversation("ops")
    conversation.begin([conversation.hear("sam" if n else "priya", str(n)) for n in range(300)]).end("error")
    assert len(conversation.unanswered) <= 200
    assert next_people(later(kit), "lee") == {"priya", "sam", "lee", UNKNOWN}
    assert next_people(new_kit(), "lee") == {"lee"}


def test_ordinary_runs_read_nothing(new_kit, monkeypatch):
    begin(new_kit(), "priya", "elsewhere").end("error")
    kit = new_kit()
    kit.conversation()
    monkeypatch.setattr(SegmentReader, "blocks", lambda *args: pytest.fail("the log was read"))
    traffic(kit, 3)
    traffic(kit, 3)
    assert not kit.failures


def test_ended_segments_are_not_looked_at_again(new_kit, monkeypatch):
    for _ in range(20):
        new_kit().session.close()
    kit, looked_at, size = new_kit(), set(), _index._size
    pause(kit)
    monkeypatch.setattr(_index, "_size", lambda path: looked_at.add(path) or size(path))
    assert kit.conversation("ops").resume().open_call("c1")
    assert looked_at == {kit.session.path}


@pytest.mark.parametrize("thread", ["ops", 'a "quoted" é', "x" * 3000, " "])
def test_a_resume_parses_little_of_other_threads(new_kit, parsed, thread):
    kit = new_kit()
    pause(kit, thread)
    traffic(kit, 500)
    run = new_kit().conversation(thread).resume()
    assert 0 < len(parsed) < 200
    assert [voice.user_id for voice in run.causes] == ["priya"]


def test_the_kits_of_one_session_read_the_log_once(new_kit, parsed):
    traffic(kit := new_kit(), 1)
    counts = [Kit(kit.session).conversation("other0").unfinished() or len(parsed) for _ in range(2)]
    assert counts[0] == counts[1] > 0


def test_a_turn_is_followed_through_other_traffic(new_kit):
    kit, other = new_kit(), new_kit()
    run = begin(kit, "priya")
    assert [voice.user_id for voice in other.conversation("ops").unfinished()] == ["priya"]
    traffic(kit, 100)
    run.call("drop", {}, key="c1")
    traffic(kit, 100)
    run.end("paused")
    resumed = other.conversation("ops").resume()
    assert (resumed.open_call("c1").status, resumed.left_off.status) == ("paused", "paused")


def test_a_resume_sees_what_another_process_added_since_the_pause(new_kit):
    kit, other = new_kit(), new_kit().conversation("ops")
    pause(kit)
    run = other.resume([other.hear("lee", "try b")])
    run.open_call("c1").finish("denied")
    run.end("error")
    resumed = kit.conversation("ops").resume()
    assert resumed.settled_call("c1").status == "denied"
    assert people(resumed.call("work", {})) == {"priya", "lee"}


@pytest.mark.parametrize(("distance", "expected"), [(0, {"priya", UNKNOWN}), (100, {"priya"})])
def test_damage_casts_doubt_only_near_the_thread_s_own_lines(new_kit, distance, expected):
    kit = new_kit()
    pause(kit)
    traffic(kit, distance)
    with kit.session.path.open("a") as file:
        file.write("not json\n")
    assert {voice.user_id for voice in new_kit().conversation("ops").resume().causes} == expected


@pytest.mark.parametrize("type", ["message", "turn.start", "turn.end"])
def test_a_damaged_line_may_hide_an_unanswered_message_until_the_next_reply(new_kit, type):
    kit = new_kit()
    begin(kit, "priya").end("error")
    kit.session.close()
    kit.session.path.write_text(kit.session.path.read_text().replace(f'"{type}"', ""))
    assert UNKNOWN in next_people(new_kit(), "sam")
    assert [voice.user_id for voice in begin(new_kit(), "lee").causes] == ["lee"]


@pytest.mark.parametrize("recovers", [Kit.close, lambda kit: traffic(kit, 1)])
def test_a_run_that_failed_on_a_full_disk_is_still_unanswered_after_a_restart(new_kit, monkeypatch, recovers):
    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    kit = new_kit()
    with monkeypatch.context() as patch:
        patch.setattr(Segment, "append", full)
        begin(kit, "priya").end("error")
        kit.conversation("ops")
    recovers(kit)
    assert next_people(new_kit(), "sam") == {"sam", UNKNOWN}
    assert next_people(new_kit(), "lee", "another") == {"lee"}


def test_a_segment_that_is_compressed_still_counts(new_kit):
    kit, running = new_kit(), new_kit()
    traffic(kit, 100)
    begin(kit, "priya").end("error")
    traffic(kit, 100)
    kit.session.close()
    assert not running.conversation("elsewhere").unanswered
    path = kit.session.path
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    for later in (new_kit(), running):
        assert [voice.user_id for voice in later.conversation("ops").unanswered] == ["priya"]
