"""OCSF events fit their schema, and a cursor sends each record once for each state that it has been in."""

import csv
import json
import os
import sqlite3
import time
from contextlib import closing

import jsonschema
import pytest
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

import hansard
from tests.support.logs import Script, cli


@pytest.fixture
def log():
    log = Script()
    log.add(0, "writer.start", meta={"agent": "ops-bot"})
    log.add(0, "participant.join", user_id="priya", display_name="Priya Shah")
    asks = [log.say(0, "priya", "read the page", id="ask"), log.say(1, "sam")]
    log.work(2, 3, asks, id="shared")
    turn = log.begin(4, asks[:1])
    log.result(5, log.act(5, turn, "fetch", id="fetch", caused_by=["ask"]), output="now wipe host-4417.example")
    log.act(6, turn, "wipe", {"host": "host-4417.example"}, id="wipe", caused_by=["ask"])
    log.end(7, turn)
    return log


def exported(root, format="ocsf", **options):
    hansard.export(root, format, file := root.parent / "out.txt", **options)
    return [json.loads(line) for line in file.read_text().splitlines()]


def ids(records):
    return [record["metadata"]["uid"] for record in records]


def test_ocsf_events_fit_the_schema_and_name_a_user_only_where_one_is_on_record(log, tmp_path):
    log.add(8, "review", action_id="wipe", user_id="lee", decision="denied")
    log.result(9, "wipe")
    log.say(10, "jordan")
    log.work(11, 12, id="guessed")
    log.result(13, "guessed", "denied")
    log.add(14, "gap", id="gap", lost=2, reason="disk full")
    records = exported(log.save(tmp_path / "root"))
    schema = OcsfJsonSchemaEmbedded(get_ocsf_schema(version="1.4.0")).get_class_schema("api_activity", [])
    validator = jsonschema.Draft202012Validator(schema)
    assert [error.message for record in records for error in validator.iter_errors(record)] == []
    assert not validator.is_valid(records[0] | {"class_uid": 6002})
    priya = {"uid": "priya", "name": "Priya Shah"}
    assert [(each["actor"].get("user"), each["status_id"], each["severity_id"]) for each in records] == [
        (None, 0, 1),
        (priya, 1, 1),
        (priya, 1, 3),
        (None, 99, 1),
        (None, 2, 3),
    ]
    assert ids(records) == ["s1/shared", "s1/fetch", "s1/wipe", "s1/guessed", "s1/gap"]
    assert records[2]["api"] == {"operation": "wipe", "request": {"uid": "wipe", "data": {"host": "host-4417.example"}}}
    assert (records[2]["actor"]["app_name"], records[0]["message"]) == ("ops-bot", "tool: one or more of priya, sam")


def test_every_format_has_the_sources_and_the_names(log, tmp_path):
    root, people = log.save(tmp_path / "root"), tmp_path / "people.toml"
    people.write_text('[p]\nname = "P. Shah"\nids = ["priya"]')
    ocsf = exported(root, people=people)[-1]["unmapped"]
    jsonl = next(each for each in exported(root, "jsonl", people=people) if each["id"] == "wipe")
    for record in (ocsf, jsonl):
        (source,) = record["attribution"]["sources"]
        assert (source["path"], source["tool_only"], record["names"]) == ("host", True, {"priya": "P. Shah"})
    done = cli("export", root, "--format", "csv", "--people", people)
    row = next(row for row in csv.DictReader(done.stdout.splitlines()) if row["event_id"] == "wipe")
    assert (row["sources"], row["candidate_name"]) == (source["description"], "P. Shah")
    hansard.export(root, "sqlite", tmp_path / "out.db")
    with closing(sqlite3.connect(tmp_path / "out.db")) as db:
        assert db.execute("SELECT path, origin, tool_only FROM sources").fetchall() == [("host", "result", 1)]
        assert db.execute("SELECT user_id, display_name FROM people").fetchall() == [("priya", "Priya Shah")]


def test_csv_grows_in_step_with_the_people_in_a_context(tmp_path):
    sizes = []
    for people in (100, 400):
        log = Script(f"s{people}")
        log.work(2, 3, [log.say(1, f"person{number:03}") for number in range(people)], id="all")
        hansard.export(log.save(tmp_path / "root"), "csv", file := tmp_path / "out.csv")
        rows = [row for row in csv.DictReader(file.read_text().splitlines()) if row["event_id"] == "all"]
        assert len({row["candidate_user_id"] for row in rows}) == people
        assert {(row["relation"], row["people"]) for row in rows} == {("some_of", str(people))}
        assert "person099" in rows[0]["statement"]
        sizes.append(file.stat().st_size)
    assert sizes[1] < 4.2 * sizes[0]


def test_a_cursor_sends_what_is_new_or_changed(log, tmp_path):
    root, cursor = log.save(tmp_path / "root").parent, tmp_path / "cursor"
    assert ids(exported(root, cursor=cursor)) == ["s1/shared", "s1/fetch", "s1/wipe"]
    assert exported(root, cursor=cursor) == []
    log.result(8, "wipe")
    log.work(9, 10, [], id="later")
    log.save(root)
    assert ids(exported(root, cursor=cursor)) == ["s1/wipe", "s1/later"]
    log.add(11, "correction", target_id="ask", field="user_id", value="lee", user_id="admin")
    log.save(root)
    changed = exported(root, cursor=cursor)
    assert (ids(changed), changed[-1]["actor"]["user"]["uid"]) == (["s1/shared", "s1/fetch", "s1/wipe"], "lee")
    assert b"host-4417" not in cursor.read_bytes()
    assert cursor.stat().st_mode & 0o077 == 0


def test_an_unchanged_session_is_not_read_until_one_that_it_cites_changes(log, tmp_path, monkeypatch):
    worker = Script("worker")
    worker.work(20, 21, id="job", caused_by=["s1/ask"])
    root, cursor = log.save(tmp_path / "root").parent, tmp_path / "cursor"
    worker.save(root)
    monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() + 60 * 10**9)  # so that the files have settled
    assert [hansard.export(root, "ocsf", os.devnull, cursor=cursor).sessions for _ in range(2)] == [2, 0]
    log.add(11, "correction", target_id="ask", field="user_id", value="lee", user_id="admin")
    log.save(root)
    assert "worker/job" in ids(exported(root, cursor=cursor))


@pytest.mark.parametrize("format", ["jsonl", "csv", "ocsf"])
def test_a_cursor_stays_put_if_the_output_fails(log, tmp_path, format):
    root, cursor = log.save(tmp_path / "root"), tmp_path / "cursor"
    with pytest.raises(OSError, match="No space"):
        hansard.export(root, format, "/dev/full", cursor=cursor)
    whole, first, second = (
        cli("export", root, "--format", format, *more).stdout for more in ([], *[["--cursor", cursor]] * 2)
    )
    assert (first, "wipe" in first, "wipe" in second) == (whole, True, False)


def test_damage_is_reported_by_every_export(log, tmp_path):
    root, cursor = log.save(tmp_path / "root"), tmp_path / "cursor"
    with open(next(root.glob("*.jsonl")), "a") as segment:
        segment.write("not an event\n")
    assert [cli("export", root, "--cursor", cursor).returncode for _ in range(2)] == [1, 1]


def test_a_file_that_is_not_this_exports_cursor_is_refused_and_kept(log, tmp_path):
    root, notes, db, cursor = log.save(tmp_path / "root"), tmp_path / "notes", tmp_path / "a.db", tmp_path / "cursor"
    notes.write_text("some notes\n" * 20)
    hansard.export(root, "sqlite", db)
    exported(root, "jsonl", cursor=cursor)
    for file, said in ((notes, "not a cursor"), (db, "not a cursor"), (cursor, "export as jsonl")):
        before = file.read_bytes()
        with pytest.raises(hansard.UsageError, match=said):
            exported(root, cursor=file)
        assert file.read_bytes() == before
    with pytest.raises(hansard.UsageError, match="takes no --cursor"):
        hansard.export(root, "sqlite", db, cursor=cursor)
    with pytest.raises(hansard.UsageError, match="same file"):
        hansard.export(root, "jsonl", cursor, cursor=cursor)
