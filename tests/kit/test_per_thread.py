import asyncio
import os
import re
import threading
import time

import pytest

import hansard
from hansard._store.reader import SegmentReader
from hansard._store.segment import has_live_writer
from hansard.kit import Kit
from tests.kit.support import begin, next_people, people, reply

THREADS = [
    "ops",
    "OPS",
    "../..",
    "CON",
    "a:b",
    " ",
    "",
    "x" * 5000,
    "\ud800",
    "é",
    "e\u0301",
    7,
    "sk-ant-" + "a1B2" * 12,
]


@pytest.fixture
def logs(tmp_path):
    with hansard.per_thread(tmp_path, agent="bot", max_open=3) as logs:
        yield logs


def open_files(root):
    return sum(map(has_live_writer, root.glob("*/*.jsonl")))


def test_any_thread_id_gets_a_plain_folder_of_its_own(logs, tmp_path):
    kit = Kit(logs)
    for thread in THREADS:
        assert next_people(kit, "priya", thread) == {"priya"}
        assert kit.conversation(thread).session is logs.session(thread)
    names = os.listdir(tmp_path)
    assert len(names) == len(THREADS)
    assert all(re.fullmatch("thread_[0-9a-f]{24}", name) for name in names)
    assert not kit.failures


def test_few_files_are_open_and_a_late_result_is_kept(logs, tmp_path):
    kit = Kit(logs)
    runs = [begin(kit, f"user{n}", n) for n in range(20)]
    calls = [run.call("work", {}) for run in runs]
    assert open_files(tmp_path) == 3
    for call, run in zip(calls, runs, strict=True):
        call.finish()
        reply(run)
        assert open_files(tmp_path) <= 3
    logs.close()
    for n in range(20):
        view = hansard.load(logs.session(n).dir)
        assert [(each.status, each.verdict.people) for each in view.actions.values()] == [("ok", (f"user{n}",))]
        assert not view.damage
    assert open_files(tmp_path) == 0


def test_an_idle_file_is_closed(tmp_path):
    with hansard.per_thread(tmp_path, agent="bot", idle_s=0.02) as logs:
        begin(kit := Kit(logs), "priya").end("error")
        for _ in range(2000):
            if not open_files(tmp_path):
                break
            time.sleep(0.005)
        assert not open_files(tmp_path)
        assert next_people(kit, "sam") == {"priya", "sam"}


def test_threads_share_it(logs, tmp_path):
    def write(worker):
        for n in range(60):
            logs.session((worker + n) % 8).note("hello")

    workers = [threading.Thread(target=write, args=(worker,)) for worker in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert open_files(tmp_path) <= 3
    events = [event for folder in hansard.sessions(tmp_path) for event in hansard.read_session(folder)]
    assert sum(event.type == "note" for event in events) == 240


def test_delegation_across_threads_cites_the_other_session(logs):
    kit = Kit(logs)
    launcher = begin(kit, "priya").call("delegate", {})
    assert people(kit.conversation("worker").begin([launcher]).call("work", {})) == {"priya"}


def test_a_message_heard_before_its_thread_stays_unanswered_over_a_restart(logs):
    kit = Kit(logs)
    kit.conversation("ops").begin([kit.conversation().hear("priya", "go")]).end("error")
    assert [voice.user_id for voice in Kit(logs).conversation("ops").unanswered] == ["priya"]
    assert next_people(Kit(logs), "sam") == {"priya", "sam"}
    assert next_people(kit, "lee") == {"lee"}


def test_a_failure_is_a_gap_in_the_thread_that_had_it(logs):
    kit = Kit(logs)
    with kit.fence:
        begin(kit, "priya")
        raise KeyError
    kit.close()
    assert "gap" in [event.type for event in hansard.read_session(logs.session("ops").dir)]
    assert not logs.session().dir.exists()


def test_a_folder_that_cannot_be_made_stops_nothing_and_is_reported_later(logs):
    kit, folder = Kit(logs), logs.session("ops").dir
    folder.write_text("")
    reply(begin(kit, "priya"))
    assert kit.failures
    folder.unlink()
    logs.close()
    assert "gap" in [event.type for event in hansard.read_session(folder)]


def test_a_first_look_up_can_leave_the_event_loop(logs, tmp_path, monkeypatch):
    begin(Kit(logs), "priya").end("error")
    readers, blocks = set(), SegmentReader.blocks
    monkeypatch.setattr(SegmentReader, "blocks", lambda self: readers.add(threading.current_thread()) or blocks(self))
    with hansard.per_thread(tmp_path, agent="bot") as later:
        conversation = asyncio.run(Kit(later).aconversation("ops"))
        assert [voice.user_id for voice in conversation.unanswered] == ["priya"]
    assert readers
    assert threading.current_thread() not in readers


@pytest.mark.parametrize("options", [{"max_open": 0}, {"idle_s": 0}, {"session_id": "a/b"}, {"agent": ""}])
def test_bad_options_are_refused_at_once(tmp_path, options):
    with pytest.raises(hansard.UsageError):
        hansard.per_thread(tmp_path, **{"agent": "bot", **options})
