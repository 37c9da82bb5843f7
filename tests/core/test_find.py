import json
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

import pytest

import hansard
from hansard._queries.find.prefilter import Prefilter
from tests.support.logs import Script, cli

DAY = 86400


@pytest.fixture
def root(tmp_path):
    log = Script("s1")
    order = log.say(0, "ana", "when the build is green,\nship release-4.2.7")
    turn = log.begin(1, [order])
    log.result(3, log.act(2, turn, "read_file", {"path": "Straße.txt"}, id="read"), output='{"a": "caf\\u00e9"}')
    turn = log.begin(11, [log.say(10, "bo", "the build is green")])
    log.result(13, log.act(12, turn, "Deploy_prod", {"version": "release-4.2.7"}, id="ship"), "paused")
    log.add(14, "review", action_id="ship", user_id="lee", decision="approved")
    log.result(15, "ship", "error", error="quota exceeded", args={"version": "release-4.2.7", "zone": "eu-1"})
    log.save(tmp_path)
    log = Script("s2")
    log.say(DAY, "bo", "restart payments")
    log.say(DAY + 1, "zoë", "how are things")
    log.act(DAY + 3, log.begin(DAY + 2), "restart", {"service": "payments"}, id="restart")
    log.save(tmp_path)
    log = Script("s3")
    log.result(9 * DAY + 2, log.act(9 * DAY + 1, log.begin(9 * DAY), "notify", caused_by=["s1/read"], id="notify"))
    log.save(tmp_path)
    return tmp_path


def ids(root, **filters):
    return [hit.id for hit in hansard.find(root, **filters)]


CASES = [
    ({}, "read ship restart notify"),
    ({"tool": "deploy*"}, "ship"),
    ({"tool": "re[ax]d_*"}, "read"),
    ({"tool": "read"}, ""),
    ({"user": "ana"}, "read ship notify"),
    ({"user": "zoë"}, "restart"),
    ({"user": "Ana"}, ""),
    ({"text": "STRASSE"}, "read"),
    ({"text": "CAFE\u0301"}, "read"),
    ({"text": "green, ship"}, "read notify"),
    ({"text": "Quota"}, "ship"),
    ({"text": '"zone": "eu-1"'}, "ship"),
    ({"text": "notif"}, "notify"),
    ({"status": "ERROR"}, "ship"),
    ({"status": "paused"}, ""),
    ({"status": "none"}, "restart"),
    ({"uncertain": True}, "restart"),
    ({"since": "2026-09-02"}, "restart notify"),
    ({"until": "2026-09-02"}, "read ship restart"),
    ({"since": "2026-09-01T12:00:12+02:00", "until": "2026-09-01 10:00:12"}, "ship"),
    ({"user": "bo", "tool": "re*", "since": "2026-09-01"}, "restart"),
]


@pytest.mark.parametrize(("filters", "expected"), CASES, ids=str)
@pytest.mark.parametrize("spelling", ["escaped", "utf-8", "bom and crlf", "every letter escaped"])
def test_filters(root, filters, expected, spelling):
    for path in root.glob("*/*.jsonl"):
        text = path.read_text()
        if spelling == "utf-8":
            text = "".join(json.dumps(json.loads(line), ensure_ascii=False) + "\n" for line in text.splitlines())
        elif spelling == "bom and crlf":
            text = "\ufeff" + text.replace("\n", "\r\n\r\n")
        elif spelling == "every letter escaped":
            text = text.replace("a", "\\u0061").replace("/", "\\/")
        path.write_bytes(text.encode())
    assert ids(root, **filters) == expected.split()


def test_roles(root):
    roles = {user: {hit.id: hit.roles for hit in hansard.find(root, user=user)} for user in ("ana", "bo", "lee")}
    assert roles == {
        "ana": {"read": ("cause",), "ship": ("lead",), "notify": ("cause",)},
        "bo": {"ship": ("cause",), "restart": ("candidate", "lead")},
        "lee": {"ship": ("reviewer",)},
    }


def test_a_guess_makes_only_a_candidate_and_a_gap_makes_an_unknown_one(tmp_path):
    log = Script()
    log.say(0, "7")
    log.work(1, 2)
    log.add(30, "gap", lost=1)
    lost = log.work(31, 32)
    log.save(tmp_path)
    assert [hit.roles for hit in hansard.find(tmp_path, user=7)] == [("candidate",)]
    assert ids(tmp_path, user=hansard.UNKNOWN) == [lost]


def test_corrections_count(root):
    hansard.correct(root / "s1", "e0001", "user_id", "cy", user_id="lee", reason="wrong account")
    assert ids(root, user="cy") == ["read", "ship", "notify"]
    assert not any(hit.corrected for hit in hansard.find(root, user="cy"))
    hits = list(hansard.find(root, user="ana"))
    assert [(hit.id, hit.roles, hit.corrected) for hit in hits] == [
        (id, ("corrected",), True) for id in ids(root, user="cy")
    ]
    assert 'lee corrected user_id of message e0001 from "ana" to "cy"' in hits[0].cautions


@pytest.mark.parametrize(
    ("field", "value", "filters"),
    [("name", "ping", {"tool": "deploy*"}), ("args", {}, {"text": "version"}), ("caused_by", [], {"user": "bo"})],
)
def test_a_correction_hides_no_action(root, field, value, filters):
    assert "ship" in ids(root, **filters)
    hansard.correct(root / "s1", "ship", field, value, user_id="bo", reason="tidying up")
    (hit,) = (hit for hit in hansard.find(root, **filters) if hit.id == "ship")
    assert hit.corrected == (field != "args")  # the result still has them
    assert any(caution.startswith(f"bo corrected {field} of action ship") for caution in hit.cautions)


def test_ages(sess):
    with sess.turn(context=[]) as turn:
        action = turn.action(kind="tool", name="ping", args={})
    assert ids(sess.dir, since="1h") == ids(sess.dir, since=timedelta(days=2)) == [action.id]
    assert ids(sess.dir, until="1h") == []


@pytest.mark.parametrize(
    ("filters", "read"),
    [({"tool": "restart"}, ["s2"]), ({"user": "lee"}, ["s1", "s3"]), ({"since": "2026-09-08"}, ["s3"])],
)
def test_sessions_that_cannot_match_are_not_parsed(root, monkeypatch, filters, read):
    kept, may_match = [], Prefilter.may_match
    monkeypatch.setattr(
        Prefilter, "may_match", lambda self, log: may_match(self, log) and not kept.append(log.session.sid)
    )
    ids(root, **filters)
    assert kept == read


def test_processes_give_the_serial_result(root, monkeypatch):
    monkeypatch.chdir(root)
    with ProcessPoolExecutor(2) as pool:
        assert list(hansard.find(".", user="ana", executor=pool)) == list(hansard.find(".", user="ana"))


@pytest.mark.parametrize("filters", [{"text": " "}, {"user": ""}, {"since": "soon"}, {"since": "1h", "until": "2h"}])
def test_a_bad_filter_raises_at_once(root, filters):
    with pytest.raises(hansard.UsageError):
        hansard.find(root, **filters)


def test_the_text_and_its_id_for_why(root):
    done = cli("find", root, "--user", "bo")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "2026-09-01 10:00:12 UTC  s1/ship",
        '  call    Deploy_prod(version="release-4.2.7", zone="eu-1")',
        "  status  error",
        "  who     caused by bo",
        "  review  approved by lee, but not what ran",
        "  note    what ran is not what was approved",
        "  role    bo: cause",
        "",
        "2026-09-02 10:00:03 UTC  s2/restart",
        '  call    restart(service="payments")',
        "  status  no result",
        "  who     one of bo or zoë (a guess)",
        "  role    bo: candidate, lead",
        "",
        "2 actions in 2 sessions. Trace one: hansard why PATH ID",
    ]
    for path in (root, root / "s1"):
        assert "Deploy_prod" in cli("why", path, "s1/ship").stdout


def test_no_match_and_wrong_usage(root):
    done = cli("find", root, "--tool", "nothing")
    assert (done.returncode, done.stdout) == (0, "No action matches.\n")
    assert "--user takes an exact id" in cli("find", root, "--user", "Ana").stdout
    assert json.loads(cli("find", root, "--tool", "nothing", "--json").stdout)["hits"] == []
    for args in ([root, "--since", "01/02/2027"], [root / "nowhere"]):
        done = cli("find", *args, "--json")
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_what_cannot_be_read_is_reported_and_stops_nothing(root):
    (root / "s0").mkdir()
    (root / "s0" / "w_1.jsonl").write_text('{"v": 5, "sid": "s0"}\n')
    with open(root / "s2" / "w_1.jsonl", "a") as file:
        file.write('{"name": "restart", oops\n')
    done = cli("find", root, "--tool", "restart", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, done.stderr.count("\n")) == (1, 2)
    assert [(hit["ref"], hit["ts"]) for hit in found["hits"]] == [("s2/restart", "2026-09-02T10:00:03.000000Z")]
    assert (found["count"], len(found["unreadable"]), len(found["damage"])) == (1, 1, 1)
    assert "there may be more" in cli("find", root, "--tool", "restart").stdout


def test_a_log_cannot_steer_the_terminal_or_overflow_it(tmp_path):
    log = Script()
    turn = log.begin(1, [log.say(0, "eve\n  who     caused by ana")])
    log.result(3, log.act(2, turn, "\x1b[2J", {f"k{n}": "x\n" * 500 for n in range(50)}, id="a\x1b"), "\x07")
    lines = cli("find", log.save(tmp_path), "--ascii").stdout.splitlines()
    assert all(line.isascii() and line.isprintable() and len(line) <= 80 for line in lines)
    assert sum(line.startswith("  who") for line in lines) == 1
    assert len(lines) < 10


def test_what_was_added_without_the_key_is_reported(tmp_path):
    with hansard.session(tmp_path, agent="a", session_id="s", key="secret") as sess:
        ask = sess.message(user_id="ana", text="go")
        sess.review(sess.turn([ask]).action(name="deploy"), user_id="lee", decision="approved")
    assert [type(found) for found in hansard.find(tmp_path, key="secret")] == [hansard.Hit]
    with hansard.session(tmp_path, agent="a", session_id="s") as forger:
        forger.correct(target_id=ask.id, field="user_id", value="bo", user_id="ana")
    hit, *flaws = hansard.find(tmp_path, key="secret")
    assert (hit.markers[:2], hit.reviews[0].user_id) == (("altered", "via_correction"), "lee")
    assert len(flaws) == len(hansard.export(tmp_path, "csv", tmp_path / "out", key="secret").problems) == 1
    shown = cli("find", tmp_path).stdout
    assert "approved by lee" in shown
    assert "ana corrected user_id of message" in shown


@pytest.mark.parametrize(("until", "hits"), [("10:00:01", 1), ("10:00", 0), ("10:00:01.2", 0), ("11:00:00+01:00", 0)])
def test_until_includes_all_of_the_second_that_was_typed(tmp_path, until, hits):
    log = Script()
    log.work(1, 2)
    assert len(list(hansard.find(log.save(tmp_path), until=f"2026-09-01 {until}"))) == hits
