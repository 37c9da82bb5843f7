"""A session with a segment for each of many restarts."""

from datetime import timedelta

import pytest

import hansard
from hansard._store.storage import SegmentFile
from hansard.kit import Kit
from tests.kit.support import begin, next_people, reply


def restart(root, times, thread=lambda n: "ops"):
    for n in range(times):
        with hansard.session(root, agent="bot", session_id="s") as session:
            conversation = Kit(session).conversation(thread(n))
            reply(conversation.begin([conversation.hear("lee", "hello", key=f"m{n}")]))


@pytest.mark.parametrize("thread", [lambda n: "ops", str])
def test_a_resume_opens_few_of_many_segments(tmp_path, new_kit, monkeypatch, thread):
    restart(tmp_path, 100, thread)
    run = begin(new_kit(), "priya")
    run.call("deploy", {}, key="c1")
    run.end("paused")
    opened, at = set(), SegmentFile.at
    monkeypatch.setattr(SegmentFile, "at", lambda self, offset: opened.add(self._path) or at(self, offset))
    resumed = new_kit().conversation("ops").resume()
    assert ([voice.user_id for voice in resumed.causes], resumed.open_call("c1").name) == (["priya"], "deploy")
    assert len(opened) < 25


@pytest.mark.parametrize("summary", ["kept", "deleted", "cut short", "garbage"])
def test_an_old_unanswered_message_is_still_carried(tmp_path, new_kit, summary):
    kit = new_kit()
    begin(kit, "priya", "old").end("error")
    kit.session.close()
    restart(tmp_path, 45)
    path = kit.session.dir / ".threads"
    stored = path.read_bytes()
    path.unlink()
    if summary != "deleted":
        path.write_bytes({"kept": stored, "cut short": stored[:-40], "garbage": b"[]\n\xff"}[summary])
    assert next_people(new_kit(), "sam", "old") == {"priya", "sam"}
    assert hansard.verify(tmp_path).ok


def test_an_old_message_can_be_recognised_and_reopened(tmp_path, new_kit):
    restart(tmp_path, 45)
    conversation = new_kit().conversation("ops")
    conversation.reopen(conversation.recognise(key="m0"))
    assert next_people(new_kit(), "sam") == {"lee", "sam"}


def test_a_correction_reaches_an_old_turn(tmp_path, new_kit):
    restart(tmp_path, 45)
    end = next(event for event in hansard.read_session(tmp_path) if event.type == "turn.end")
    new_kit().session.correct(target_id=end.id, field="status", value="error", user_id="admin")
    assert next_people(new_kit(), "sam") == {"lee", "sam"}


def test_a_session_with_a_summary_can_be_pruned(tmp_path):
    restart(tmp_path, 45)
    hansard.prune(tmp_path, older_than=timedelta(microseconds=1), delete=True)
    assert not (tmp_path / "s").exists()
