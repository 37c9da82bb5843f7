"""Summaries of a session and of a root."""

import gc
import json
from concurrent.futures import ProcessPoolExecutor

import pytest

import hansard
from tests.support.logs import Script, cli


def mixed(root, sid="s1"):
    log = Script(sid)
    log.say(0, "sam")
    log.work(1, 2)
    jo = log.say(3, "jo")
    log.result(5, log.work(4, 5, caused_by=[jo]))
    log.work(7, 8, [jo, log.say(6, "sam")])
    log.work(9, 10, [])
    return log.save(root)


def test_a_session(tmp_path):
    folder = mixed(tmp_path)
    found = json.loads(cli("inspect", folder, "--json").stdout)
    expected = {
        "hansard_inspect_version": 1,
        "session_dir": str(folder),
        "sid": "s1",
        "view": "corrected",
        "participants": ["jo", "sam"],
        "writers": ["w_1"],
        "event_counts": {"message": 3, "turn.start": 4, "agent.action": 4, "turn.end": 4, "agent.action_result": 1},
        "total_events": 16,
        "duration_seconds": 10.0,
        "attributable_count": 4,
        "method_counts": {"temporal": 1, "explicit": 1, "turn_context": 1, "recorded_empty_context": 1},
        "average_confidence": pytest.approx(0.85),
        "recorded": 3,
        "guessed": 1,
        "uncertain": 2,
        "unfinished_actions": 3,
        "people": {
            "jo": {"messages": 1, "certain": 1, "possible": 1},
            "sam": {"messages": 2, "certain": 0, "possible": 2},
        },
    }
    assert {name: found[name] for name in expected} == expected
    assert "context=" in found["nudge"]


def test_the_text_gives_the_shares_and_what_to_wire_up(tmp_path):
    text = cli("inspect", mixed(tmp_path)).stdout
    assert "4 verdicts: 75% recorded, 25% guessed" in text
    assert "1 of 4 had no recorded cause" in text
    assert "UTC" in text
    assert max(map(len, text.splitlines())) <= 80


def test_a_fully_recorded_session_needs_no_advice(tmp_path):
    log = Script()
    log.work(1, 2, [log.say(0, "sam")])
    assert hansard.summarize(log.save(tmp_path)).to_json_dict()["nudge"] is None


def test_work_delegated_by_a_guess_is_a_guess(tmp_path):
    log = Script()
    log.say(0, "sam")
    log.work(3, 4, caused_by=[log.work(1, 2)])
    assert hansard.summarize(log.save(tmp_path)).guessed == 2


def test_unidentified_speakers_and_missing_causes_get_advice(tmp_path):
    log = Script()
    log.work(1, 2, [log.say(0, hansard.UNKNOWN)])
    log.work(3, 4, ["gone"])
    assert hansard.summarize(log.save(tmp_path)).doubts == {"unknown": 1, "missing": 1}


def test_a_root_is_the_same_on_an_executor_and_survives_a_bad_session(tmp_path):
    for sid in ("s1", "s2", "s3"):
        mixed(tmp_path, sid)
    (tmp_path / "s2/w_1.jsonl").write_text('{"v": 9}\n')
    serial, spread = (cli("inspect", tmp_path, "--json", "--jobs", jobs) for jobs in (1, 2))
    assert (serial.returncode, serial.stdout) == (1, spread.stdout)
    found = json.loads(serial.stdout)
    assert [session["sid"] for session in found["sessions"]] == ["s1", "s3"]
    assert (
        found["totals"].items() >= {"sessions": 2, "unreadable_sessions": 1, "total_events": 32, "guessed": 2}.items()
    )
    with ProcessPoolExecutor(2) as executor:
        assert hansard.summarize(tmp_path, executor=executor).to_json_dict() == found["totals"]


def test_a_root_with_nothing_readable_is_still_json(tmp_path):
    (mixed(tmp_path) / "w_1.jsonl").write_text('{"v": 9}\n')
    assert json.loads(cli("inspect", tmp_path, "--json").stdout)["sessions"] == []


def test_a_root_keeps_no_session(tmp_path):
    for number in range(20):
        mixed(tmp_path, f"s{number}")
    totals = hansard.summarize(tmp_path)
    gc.collect()
    assert totals.counts["sessions"] == 20
    assert [kept for kept in gc.get_objects() if type(kept) is hansard.Summary and tmp_path in kept.path.parents] == []


def test_an_earlier_request_is_counted_apart_from_a_context_of_the_same_people(tmp_path):
    log = Script()
    ask = log.say(0, "ana", "please drop the table orders_2019_archive")
    turn = log.begin(1, [ask])
    log.reply(2, turn, "Shall I drop orders_2019_archive?", caused_by=[ask], basis="sole_new_voice")
    log.end(3, turn)
    yes = log.say(4, "bo", "yes")
    drop = {"name": "drop_table", "args": {"table": "orders_2019_archive"}}
    log.work(5, 6, [yes], caused_by=[yes], basis="sole_new_voice", **drop)
    log.work(7, 8, [ask, yes])
    assert hansard.summarize(log.save(tmp_path)).doubts == {"earlier": 1, "several": 1}


def test_a_result_finishes_its_action_although_its_clock_is_behind(tmp_path):
    log = Script()
    action = log.work(5, 7)
    log.result(4, action, w="w_2")
    log.work(8, 9)
    found = hansard.summarize(log.save(tmp_path)).to_json_dict()
    assert (found["writers"], found["duration_seconds"], found["unfinished_actions"]) == (["w_1", "w_2"], 5.0, 1)
