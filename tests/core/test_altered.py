"""A log that was changed is never stated as fact, by any command."""

import csv
import json
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

import hansard
from hansard._cli import main
from tests.core.tampering import edit, rechained, replaced


def record(root, key=None):
    """Three exchanges. The one in the middle is a reviewed deploy, which a worker session carries on."""
    with hansard.session(root, agent="bot", session_id="ops", key=key) as sess:

        def exchange(user, tool, reviewer=None):
            ask = sess.message(user_id=user, text=f"please {tool}")
            with sess.turn([ask]) as turn:
                action = turn.action(name=tool, args={"env": "prod"}, caused_by=[ask])
                if reviewer:
                    sess.review(action, user_id=reviewer, decision="approved")
                action.result(output=f"{tool} went well")
            return action

        before, deploy, after = exchange("noor", "ping"), exchange("priya", "deploy", "lee"), exchange("sam", "tidy")
    with hansard.session(root, agent="worker", session_id="job", key=key) as job, job.turn([deploy]) as turn:
        delegated = turn.action(name="push", caused_by=[deploy])
    return SimpleNamespace(sess=sess, job=job, deploy=deploy.id, delegated=delegated.id, others=[before.id, after.id])


def changed(needle, old, new):
    return lambda lines: [line.replace(old, new) if needle in line else line for line in lines]


def without(needle):
    return lambda lines: [line for line in lines if needle not in line]


CHANGES = {
    "message": changed(b"please deploy", b"priya", b"jordan"),
    "action": changed(b'"name":"deploy"', b"prod", b"test"),
    "review": changed(b'"type":"review"', b"lee", b"kim"),
    "review pointed elsewhere": changed(b'"type":"review"', b'"action_id":"a', b'"action_id":"b'),
    "review retyped": changed(b'"type":"review"', b'"review"', b'"other"'),
    "result": changed(b"deploy went well", b'"ok"', b'"denied"'),
    "message removed": without(b"please deploy"),
    "review removed": without(b'"type":"review"'),
    "result removed": without(b"deploy went well"),
    "review garbled": changed(b'"type":"review"', b'{"v"', b"oops"),
}


@pytest.fixture(params=[None, "secret"], ids=["plain", "keyed"])
def log(request, tmp_path):
    made = record(tmp_path / "root", request.param)
    (tmp_path / "key").write_text("secret\n")
    made.key, made.options = request.param, ["--key-file", str(tmp_path / "key")] * bool(request.param)
    return made


@pytest.mark.parametrize("change", CHANGES)
def test_verdicts_that_rest_on_a_change_are_altered_and_no_others(log, change):
    edit(log.sess.path, CHANGES[change])
    view, job = (hansard.load(each.dir, key=log.key) for each in (log.sess, log.job))
    for verdict in (view.verdicts[log.deploy], job.verdicts[log.delegated]):
        assert (verdict.sole_person, verdict.uncertain, verdict.lead) == (None, True, None)
        assert verdict.markers[0] == "altered"
        assert "caused by" not in verdict.statement()
        assert "changed or is missing" in verdict.evidence
    assert [view.verdicts[id].sole_person for id in log.others] == ["noor", "sam"]
    assert view.has_problems
    assert [damage.kind for damage in job.damage] == ["cited"]


@pytest.mark.parametrize("change", ["message", "action", "review", "result", "review removed"])
def test_every_reading_command_says_so_and_exits_1(log, change, tmp_path, capsys):
    edit(log.sess.path, CHANGES[change])

    def run(command, *arguments):
        assert main([command, str(tmp_path / "root"), *map(str, arguments), *log.options]) == 1
        return capsys.readouterr().out

    for text in (run("replay"), run("find", "--tool", "deploy"), run("why", log.deploy)):
        assert "not known: the log was altered" in text
        assert "caused by priya" not in text
        assert "caused by jordan" not in text
    assert json.loads(run("inspect", "--json"))["totals"]["altered"] == 2
    assert json.loads(run("why", log.deploy, "--json"))["attribution"]["uncertain"]
    assert run("find", "--tool", "no_such_tool").startswith("No action matches")
    (line,) = (each for each in map(json.loads, run("export").splitlines()) if each["id"] == log.deploy)
    assert "altered" in line["attribution"]["markers"]
    (row,) = (
        row
        for row in csv.DictReader(run("export", "--format", "csv").splitlines(True))
        if row["event_id"] == log.deploy
    )
    assert (row["uncertain"], row["altered"]) == ("true", "true")
    run("export", "-o", tmp_path / "out.db")
    with closing(sqlite3.connect(tmp_path / "out.db")) as db:
        assert db.execute("SELECT uncertain FROM attributed_actions WHERE name = 'deploy'").fetchall() == [(1,)]
    run("report", "-o", tmp_path / "out.html")
    run("verify")


@pytest.mark.parametrize("forge", [lambda lines: lines, lambda lines: replaced(lines, b"hmac-sha256", b"sha256")])
def test_with_the_key_a_recomputed_chain_is_altered_throughout(tmp_path, forge):
    log = record(tmp_path, "secret")
    edit(log.sess.path, lambda lines: rechained(forge(CHANGES["message"](lines))))
    assert all(verdict.altered for verdict in hansard.load(log.sess.dir, key="secret").verdicts.values())


def test_a_plain_chain_relabelled_as_keyed_is_still_checked(tmp_path):
    log = record(tmp_path)
    edit(log.sess.path, lambda lines: replaced(CHANGES["message"](lines), b'"sha256"', b'"hmac-sha256"'))
    assert hansard.load(log.sess.dir).verdicts[log.deploy].altered


def test_a_line_after_a_garbled_one_cannot_be_forged(log):
    edit(log.sess.path, lambda lines: [*lines[:5], b"junk\n", lines[6].replace(b"priya", b"jordan"), *lines[7:]])
    assert hansard.load(log.sess.dir, key=log.key).verdicts[log.deploy].altered


def test_a_message_moved_out_of_a_thread_does_not_settle_a_contest(sess):
    sess.message(user_id="priya", text="hello", thread="t1")
    sess.message(user_id="sam", text="drop it", thread="t1")
    action = sess.turn(thread="t1").action(name="drop")
    edit(sess.path, changed(b"drop it", b'"t1"', b'"t2"'))
    verdict = hansard.load(sess.dir).verdicts[action.id]
    assert (verdict.altered, verdict.people) == (True, ("priya", hansard.UNKNOWN))


def test_without_its_key_a_log_says_that_it_was_not_checked(tmp_path, capsys):
    log = record(tmp_path, "secret")
    assert hansard.load(log.sess.dir).needs_key
    assert "a key that was not given" in next(
        hansard.live_transcript(tmp_path, user="nobody", style=hansard.Style(width=500))
    )
    for command in (["replay"], ["replay", "--user", "nobody"], ["inspect"], ["why", log.deploy]):
        assert main([command[0], str(tmp_path), *command[1:]]) == 0
        assert "a key that was not given" in capsys.readouterr().out
    assert main(["verify", str(tmp_path)]) == 2
    (tmp_path / "seal.json").write_text(hansard.seal(tmp_path).to_json())
    assert main(["verify", str(tmp_path), "--seal", str(tmp_path / "seal.json")]) == 0


@pytest.mark.parametrize("options", [[], ["--json"], ["--count-by", "tool"], ["--no-cache"]], ids=str)
def test_a_search_that_finds_nothing_says_that_the_key_was_missing(tmp_path, capsys, options):
    edit(record(tmp_path, "secret").sess.path, lambda lines: [line.replace(b"priya", b"noor") for line in lines])
    time.sleep(0.06)  # a newer file is not cached
    for _ in ("first", "from the cache"):
        assert main(["find", str(tmp_path), "--user", "priya", *options]) == 0
        shown = capsys.readouterr()
        assert shown.err.count("a key that was not given") == 1
        assert "--json" not in options or json.loads(shown.out)["needs_key"]


def test_check_says_that_the_key_was_missing(tmp_path):
    record(tmp_path, "secret")
    notices = hansard.check(tmp_path, [lambda request: None])
    assert {(notice.needs_key, notice.is_problem) for notice in notices} == {(True, False)}
    assert not list(hansard.check(tmp_path, [lambda request: None], key="secret"))


def test_seal_and_correct_refuse_a_broken_session_unless_forced(log, capsys):
    edit(log.sess.path, CHANGES["result"])
    correction = [log.deploy, "name", "ship", "--by", "lee", "--reason", "renamed"]
    for command, arguments in (("seal", []), ("correct", correction)):
        assert main([command, str(log.sess.dir), *arguments, *log.options]) == 1
        refusal = capsys.readouterr()
        assert (refusal.out, "--force" in refusal.err, len(list(log.sess.dir.iterdir()))) == ("", True, 1)
        assert main([command, str(log.sess.dir), *arguments, *log.options, "--force"]) == 0
        capsys.readouterr()


def test_verify_counts_the_corrections_since_a_seal(log):
    def correct(name):
        hansard.correct(log.sess.dir, log.deploy, "name", name, user_id="lee", reason="renamed", key=log.key)

    correct("ship")
    seal = hansard.seal(log.sess.dir.parent, key=log.key)
    correct("ping")
    result = hansard.verify(log.sess.dir.parent, seal=seal, key=log.key)
    assert (result.intact, result.corrections_since_seal) == (True, 1)
    assert "1 correction made since the seal" in result.summary


@pytest.mark.parametrize(
    ("kind", "field", "value", "says"),
    [
        ("message", "user_id", "jordan", 'from "priya" to "jordan"'),
        ("review", "user_id", "kim", 'from "lee" to "kim"'),
        ("agent.action_result", "status", "error", 'from "ok" to "error"'),
    ],
)
def test_a_verdict_says_who_corrected_what_it_rests_on(tmp_path, kind, field, value, says):
    log = record(tmp_path)
    verdict = hansard.load(log.sess.dir).verdicts[log.deploy]
    action = hansard.load(log.sess.dir).actions[log.deploy]
    ids = {"message": verdict.candidates[0].message_id, "review": action.reviews[0].id}
    hansard.correct(log.sess.dir, ids.get(kind, action.results[0].id), field, value, user_id="zoe", reason="wrong")
    for folder, id in ((log.sess.dir, log.deploy), (log.job.dir, log.delegated)):
        verdict = hansard.load(folder).verdicts[id]
        (caution,) = verdict.cautions
        assert caution.startswith(f"zoe corrected {field} of")
        assert caution.endswith(says)
        assert kind != "message" or "agent recorded" not in verdict.evidence
