"""Exports keep several candidates several, and never damage a log or a spreadsheet."""

import csv
import json
import os
import re
import resource
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

import hansard
from hansard.hookspecs import hookimpl
from tests.support.logs import Script, cli

FORMATS = ("jsonl", "csv", "sqlite")


@pytest.fixture
def root(tmp_path):
    log = Script()
    asks = [log.say(0, "priya", "restart café"), log.say(1, "sam")]
    log.work(2, 3, asks, id="shared", name="restart")
    log.work(4, 5, id="edited", name="deploy", args={"to": "prod"}, caused_by=asks[:1], basis="sole_new_voice")
    log.add(6, "review", action_id="edited", user_id="lee", decision="edited", args={"to": "staging"})
    log.result(7, "edited", "paused"), log.result(8, "edited")
    log.work(9, 10, id="partial", caused_by=[asks[0], "gone"])
    log.work(11, 12, [], id="cron")
    return log.save(tmp_path / "root").parent


def csv_rows(root):
    hansard.export(root, "csv", file := root.parent / "out.csv")
    assert file.read_bytes().startswith(b"\xef\xbb\xbf")
    with open(file, encoding="utf-8-sig", newline="") as opened:
        return list(csv.DictReader(opened))


def test_jsonl_has_every_event_with_its_verdict(root):
    events = {event["id"]: event for event in map(json.loads, cli("export", root).stdout.splitlines())}
    assert list(events) == [event.id for event in hansard.load(root / "s1").events]
    shared = events["shared"]["attribution"]
    assert (shared["relation"], [each["user_id"] for each in shared["candidates"]]) == ("some_of", ["priya", "sam"])
    assert events["edited"]["attribution"]["basis"] == "sole_new_voice"


def test_an_export_in_the_root_is_not_read_as_a_session(root):
    for _ in range(2):
        assert hansard.export(root, "jsonl", root / "all.jsonl") == (1, [])


def test_csv_has_a_row_for_each_event_and_candidate(root):
    rows = csv_rows(root)
    actions = [row for row in rows if row["type"] == "agent.action"]
    assert [(row["event_id"], row["candidate_user_id"], row["relation"], row["uncertain"]) for row in actions] == [
        ("shared", "priya", "some_of", "true"),
        ("shared", "sam", "some_of", "true"),
        ("edited", "priya", "joint", "false"),
        ("edited", "lee", "joint", "false"),
        ("partial", "priya", "joint", "true"),
        ("cron", "", "", "false"),
    ]
    assert (actions[2]["status"], actions[2]["args_ran"]) == ("ok", '{"to": "staging"}')
    assert actions[4]["statement"] == "caused by priya, and a message that is missing"
    assert (rows[0]["author"], rows[0]["text"]) == ("priya", "restart café")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+2", "@SUM(A1)", " =1", "\n=1", "\uff1d1", "007", "1" * 18])
def test_no_cell_runs_as_a_formula_or_is_rounded(tmp_path, text):
    log = Script()
    log.work(1, 2, [log.say(0, text, text, thread=text)], name=text, basis=text)
    rows = csv_rows(log.save(tmp_path / "root"))
    assert [cell for row in rows for cell in row.values() if cell == text] == []
    assert rows[0]["text"] == rows[2]["name"] == rows[2]["candidate_user_id"] == f"'{text}"


def test_a_cell_fits_a_spreadsheet_and_cannot_steer_a_terminal(tmp_path):
    log = Script()
    log.say(0, "a", "😀" * 20_000), log.say(1, "a", "one\r\ntwo\x1b[2J\ud800")
    long, odd = (row["text"] for row in csv_rows(log.save(tmp_path / "root")))
    assert len(long.encode("utf-16-le")) // 2 <= 32_767
    assert long.endswith("chars: see the JSONL export)")
    assert odd == "one\ntwo\\x1b[2J\\ud800"


def test_sqlite_is_sound_and_the_documented_queries_find_rows(root):
    hansard.export(root, "sqlite", file := root.parent / "out.db")
    queries = re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/export.md").read_text(), re.S)
    with closing(sqlite3.connect(file)) as db:
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
        assert [bool(db.execute(query).fetchall()) for query in queries] == [True] * 3
        people = (
            "SELECT user_id, relation FROM attributed_actions JOIN candidates USING (session, position) WHERE id = ?"
        )
        assert db.execute(people, ["shared"]).fetchall() == [("priya", "some_of"), ("sam", "some_of")]
        assert db.execute("SELECT status, args_ran FROM actions WHERE name = 'deploy'").fetchall() == [
            ("ok", '{"to": "staging"}')
        ]


@pytest.mark.parametrize("format", FORMATS)
class TestEveryFormat:
    def test_it_is_private_and_takes_any_text(self, tmp_path, format):
        log, odd = Script(), "'); DROP TABLE events; --\ud800\0"
        log.work(1, 2, [log.say(0, odd, odd, id=odd)], name=odd, args={odd: odd}, basis=odd)
        log.add(3, odd, user_id={}, turn_id=[], name=3)
        assert hansard.export(log.save(tmp_path), format, tmp_path / "out") == (1, [])
        assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o600

    def test_it_never_overwrites_a_log(self, root, format):
        before = (segment := root / "s1" / "w_1.jsonl").read_bytes()
        assert cli("export", root, "--format", format, "-o", segment).returncode == 2
        assert segment.read_bytes() == before

    def test_a_full_disk_leaves_the_old_file(self, root, format):
        (file := root.parent / "out").write_text("old")
        limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))  # noqa: E731
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # or the limit would cut a cached module short
        done = cli("export", root, "--format", format, "-o", file, preexec_fn=limit, env=env)
        assert (done.returncode, done.stderr.count("\n"), file.read_text()) == (1, 1, "old")
        assert sorted(path.name for path in root.parent.iterdir()) == ["out", "root"]

    def test_an_unreadable_session_is_reported_and_stops_nothing(self, root, format):
        newer = Script("s0")
        newer.add(0, "note", v=5)
        newer.save(root)
        for jobs in (1, 2):
            done = cli("export", root, "--format", format, "-o", root.parent / f"out{jobs}", "--jobs", jobs)
            assert done.returncode == 1
            assert "version 5" in done.stderr
        assert b"priya" in (root.parent / "out1").read_bytes() == (root.parent / "out2").read_bytes()
        assert cli("export", root / "s0", "--format", format, "-o", root.parent / "none").returncode == 2


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--format", "xml"], "jsonl, csv, ocsf, sqlite"),
        (["--format", "sqlite"], "-o"),
        (["--option", "a=b"], "--option"),
        (["-o", "no/x.xlsx"], "--format"),
    ],
)
def test_wrong_usage_gets_one_line(root, arguments, advice):
    done = cli("export", root, *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert advice in done.stderr


def test_a_plugins_format(root):
    class Plugin:
        @hookimpl
        def hansard_exporters(self):
            return {"sids": lambda r: r.output.write_text(r.options["mark"].join(v.sid for v in r.views) + "!")}

    file, manager = root.parent / "out", hansard.plugin_manager()
    manager.register(Plugin(), "sids")
    try:
        assert hansard.export(root, "sids", file, options={"mark": ","}) == (1, [])
        with pytest.raises(hansard.ExportError, match="KeyError"):
            hansard.export(root, "sids", file)
    finally:
        manager.unregister(name="sids")
    assert file.read_text() == "s1!"
