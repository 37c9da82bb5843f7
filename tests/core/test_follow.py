"""Following sessions as they are written."""

import json
import signal
import subprocess
import sys
from functools import partial

import pytest

import hansard
from hansard._attribution.timeline import Timeline
from tests.support.logs import Script


def told(follower):
    """The statements that one poll gives, with a star on those that replace an earlier one."""
    return [
        "*" * isinstance(news, hansard.Revision) + news.verdict.statement()
        for news in follower.poll()
        if getattr(news, "verdict", None)
    ]


@pytest.fixture
def started(tmp_path):
    """A followed log in which sam's message has caused one action."""
    log = Script()
    said = log.say(0, "sam")
    action = log.work(1, 2, [said])
    log.save(tmp_path)
    follower = hansard.Follower(tmp_path)
    assert told(follower) == ["caused by sam"]
    return log, follower, said, action


def test_new_events_segments_and_sessions_come_once(tmp_path):
    follower = hansard.Follower(tmp_path)
    assert list(follower.poll()) == []
    first, second = Script("s1"), Script("s2")
    for at, (log, writer) in enumerate([(first, "w_1"), (first, "w_1"), (first, "w_2"), (second, "w_1")]):
        id = log.say(at, "sam", w=writer)
        log.save(tmp_path)
        assert [(news.event.sid, news.event.id) for news in follower.poll()] == [(log.sid, id)]
        assert list(follower.poll()) == []


def test_half_a_line_waits_for_the_rest(started, tmp_path):
    log, follower, *_ = started
    id = log.say(3, "jo")
    segment = log.save(tmp_path) / "w_1.jsonl"
    whole = segment.read_bytes()
    segment.write_bytes(whole[:-20])
    assert list(follower.poll()) == []
    segment.write_bytes(whole)
    assert [news.event.id for news in follower.poll()] == [id]


def test_an_edit_revises_the_action_and_what_it_delegated(started, tmp_path):
    log, follower, _, action = started
    log.work(3, 4, caused_by=[action])
    log.save(tmp_path)
    assert told(follower) == ["caused by sam"]
    log.add(5, "review", action_id=action, user_id="lee", decision="edited", args={})
    log.save(tmp_path)
    assert told(follower) == ["*caused by sam and lee"] * 2


def test_a_correction_revises_a_verdict(started, tmp_path):
    log, follower, said, _ = started
    log.add(3, "correction", w="w_2", target_id=said, field="user_id", value="jo", user_id="lee")
    log.save(tmp_path)
    assert told(follower) == ["*caused by jo"]
    assert told(hansard.Follower(tmp_path, raw=True)) == ["caused by sam"]


def test_a_correction_in_a_cited_session_revises_a_verdict(started, tmp_path):
    log, _, said, action = started
    child = Script("child")
    child.work(3, 4, caused_by=[f"s1/{action}"])
    follower = hansard.Follower(child.save(tmp_path))
    assert told(follower) == ["caused by sam"]
    log.add(5, "correction", target_id=said, field="user_id", value="jo", user_id="lee")
    log.save(tmp_path)
    assert told(follower) == ["*caused by jo"]


def test_a_message_that_comes_late_turns_a_guess_into_a_contest(tmp_path):
    log = Script()
    log.say(0, "sam")
    log.work(1, 2)
    follower = hansard.Follower(log.save(tmp_path))
    assert told(follower) == ["caused by sam"]
    log.say(0.5, "jo", w="w_2")
    log.save(tmp_path)
    assert told(follower) == ["*one of sam or jo"]


def test_each_event_is_taken_in_once(started, tmp_path, monkeypatch):
    log, follower, _, action = started
    seen, follow = [], Timeline.follow
    monkeypatch.setattr(Timeline, "follow", lambda self, new: seen.extend(e.id for e in new) or follow(self, new))
    for at in range(3, 30, 3):
        said = log.say(at, "jo", w="w_2")
        log.work(at + 1, at + 2, [said])
        log.add(at + 2, "review", action_id=action, user_id="lee", decision="edited")
        log.save(tmp_path)
        assert "caused by jo" in told(follower)
    assert len(seen) == len(set(seen)) == 9 * 5


def test_damage_and_a_shortened_segment_are_reported_once(started, tmp_path):
    _, follower, *_ = started
    segment = tmp_path / "s1/w_1.jsonl"
    segment.write_text(segment.read_text() + "junk\n")
    assert [news.line for news in follower.poll() if isinstance(news, hansard.Damage)] == [5]
    segment.write_text("")
    assert ["cut short" in damage.reason for damage in follower.poll()] == [True]
    assert list(follower.poll()) == []


def test_a_session_that_was_put_aside_carries_on(tmp_path, monkeypatch):
    monkeypatch.setattr("hansard._queries.follow._LOADED_SESSIONS", 1)
    logs = [Script("s1"), Script("s2")]
    follower = hansard.Follower(tmp_path)
    for at, log in enumerate(logs * 2):
        log.work(at, at + 0.5, [log.say(at, f"u{at}")])
        log.save(tmp_path)
        assert told(follower) == [f"caused by u{at}"]


def test_the_text_of_a_revision_reaches_both_people(started, tmp_path):
    log, _, said, action = started
    transcripts = [
        hansard.live_transcript(tmp_path, user=user, style=hansard.Style(width=200)) for user in ("sam", "jo")
    ]
    assert ["caused by sam" in next(transcript) for transcript in transcripts] == [True, False]
    log.add(3, "correction", target_id=said, field="user_id", value="jo", user_id="lee")
    log.save(tmp_path)
    for text in map(next, transcripts):
        assert f"the verdict on tool ({action}) has changed. It was: caused by sam" in text
        assert "└ caused by jo" in text


def test_the_command_prints_into_a_pipe_as_events_come(sess):
    command = [sys.executable, "-m", "hansard", "replay", str(sess.dir), "--follow", "--json"]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, preexec_fn=heed_ctrl_c, **pipes) as process:
        try:
            assert json.loads(process.stdout.readline())["type"] == "writer.start"
            sess.message(user_id="sam", text="live")
            assert json.loads(process.stdout.readline())["text"] == "live"
        finally:
            process.send_signal(signal.SIGINT)
        assert process.stderr.read() == ""
