import json
import re
from base64 import b64encode
from concurrent.futures import ProcessPoolExecutor
from hashlib import sha256

import pytest

import hansard
from hansard._views.report import writing
from tests.support.logs import Script, cli


def record(root, sid="s1", **options):
    with hansard.session(root, agent="ops-bot", session_id=sid, **options) as sess:
        ask = sess.message(user_id="priya", text="restart payments")
        with sess.turn(context=[ask]) as turn:
            turn.action(name="restart", args={"service": "payments"}).result(output="done")
    return sess.dir


def data_of(html):
    return json.loads(re.search('<script id="data" type="application/json">(.*?)</script>', html)[1])


def banner(html, id="integrity"):
    tone, text = re.search(f'<section id="{id}" class="banner (.*?)">(.*?)</section>', html).groups()
    return tone, text


@pytest.fixture
def root(tmp_path):
    return tmp_path / "sessions"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "report.html"


def test_the_command_writes_every_event(root, out):
    folder = record(root)
    done = cli("report", folder, "-o", out)
    assert (done.returncode, done.stdout) == (0, "")
    assert f"Wrote {out}. Intact" in done.stderr
    (session,) = data_of(out.read_text())
    assert [event["id"] for event in session["events"]] == [event.id for event in hansard.read_session(folder)]
    assert "".join(session["verdicts"][0]["statement"]) == "caused by priya"
    assert banner(out.read_text())[0] == "good"


def test_the_report_can_go_to_standard_output(root):
    page = cli("report", record(root), "-o", "/dev/stdout").stdout
    assert page.startswith("<!doctype html>")
    assert page.endswith("</html>\n")


def test_the_policy_allows_the_page_s_own_script_and_style_only(root, out):
    hansard.write_report(record(root), out)
    html = out.read_text()
    policy = dict(part.split(" ", 1) for part in re.search('Policy"\\s+content="(.*?)"', html)[1].split("; "))
    assert policy["default-src"] == policy["form-action"] == policy["base-uri"] == "'none'"
    for directive, element in (("script-src", '<script type="module">(.*?)</script>'), ("style-src", "<style>(.*?)</")):
        digest = sha256(re.search(element, html, re.DOTALL)[1].encode()).digest()
        assert policy[directive] == f"'sha256-{b64encode(digest).decode()}'"


def test_an_edited_log_fails(root, out, tmp_path):
    (segment,) = record(root).glob("*.jsonl")
    segment.write_bytes(segment.read_bytes().replace(b"priya", b"jordi"))
    assert cli("report", root, "-o", out).returncode == 1
    tone, text = banner(out.read_text())
    assert tone == "bad"
    assert f"s1/{segment.name}:2: " in text
    assert str(tmp_path) not in out.read_text()


def test_intact_is_said_only_when_it_is_established(root, out, monkeypatch):
    unchained = Script("plain")
    unchained.add(0, "writer.start")
    unchained.add(1, "writer.end")
    keyed = record(root, key="secret")
    with hansard.session(root, agent="ops-bot", session_id="open") as still_open:
        for path in (unchained.save(root), keyed, still_open.dir, root):
            assert hansard.write_report(path, out).status == "unproven"
            tone, text = banner(out.read_text())
            assert tone == "doubt"
            assert "intact" not in text.lower()
    assert hansard.write_report(keyed, out, key="other").status == "failed"
    monkeypatch.setenv("HANSARD_KEY", "secret")
    assert hansard.write_report(keyed, out).intact


def test_an_unreadable_session_is_shown_and_stops_nothing(root, out, tmp_path):
    record(root)
    (root / "newer").mkdir()
    (root / "newer" / "w_1.jsonl").write_text('{"v": 5}\n')
    assert cli("report", root, "-o", out).returncode == 1
    html = out.read_text()
    assert "newer: w_1.jsonl: log format version 5" in banner(html, "unreadable")[1]
    assert banner(html)[0] == "bad"
    assert [session["name"] for session in data_of(html)] == ["s1"]
    assert str(tmp_path) not in html
    assert not hansard.write_report(root / "newer", out).ok


def test_sessions_come_in_order_of_time_on_any_executor(root, out, monkeypatch):
    for sid in "cab":
        record(root, sid)
    monkeypatch.chdir(root)
    here = hansard.write_report(".", out), data_of(out.read_text())
    with ProcessPoolExecutor(1) as executor:
        assert (hansard.write_report(".", out, executor=executor), data_of(out.read_text())) == here
    assert [session["name"] for session in here[1]] == list("cab")


def test_figures(root, out):
    log = Script()
    log.say(0, "sam")
    log.say(1, "jordan")
    log.work(2, 3)
    log.work(86_400, 86_401, [])
    log.add(86_402, "gap", lost=1200)
    hansard.write_report(log.save(root), out)
    html = out.read_text()
    assert dict(re.findall(r"<dt>([\w ]+)</dt><dd>([\d,]+)</dd>", html)) == {
        "people": "2",
        "messages": "2",
        "actions": "2",
        "uncertain verdict": "1",
        "events lost": "1,200",
    }
    assert "2026-09-01 10:00:00 to 2026-09-02 10:00:02 UTC" in html


def test_values_that_json_writers_refuse(root, out):
    log = Script()
    log.work(0, 1, args={"deep": "DEEP", "huge": "HUGE"})
    segment = log.save(root) / "w_1.jsonl"
    segment.write_text(segment.read_text().replace('"DEEP"', "[" * 800 + "]" * 800).replace('"HUGE"', "1e999"))
    hansard.write_report(root, out)
    args = dict(data_of(out.read_text())[0]["events"][1]["args"])
    assert args["deep"].startswith("[")
    assert len(args["deep"]) < 4000
    assert "inf" in args["huge"]


@pytest.mark.parametrize("limit", ["MAX_EVENTS", "MAX_LOG_BYTES", "MAX_PAGE_CHARACTERS"])
def test_too_much_is_refused(root, out, monkeypatch, limit):
    monkeypatch.setattr(writing, limit, 6)
    with pytest.raises(hansard.UsageError, match=r"too large for one report.*fewer sessions"):
        hansard.write_report(record(root), out)
    assert [file.name for file in out.parent.iterdir()] == ["sessions"]


def test_wrong_usage(root, out):
    (segment,) = record(root).glob("*.jsonl")
    before = segment.read_bytes()
    for args, reason in [
        ((root,), "required: -o"),
        ((root / "nope", "-o", out), "no such folder"),
        ((root, "-o", segment), "never overwritten"),
    ]:
        done = cli("report", *args)
        assert done.returncode == 2
        assert reason in done.stderr
    assert segment.read_bytes() == before
    assert not out.exists()


def test_the_key_may_come_from_a_file(root, out, tmp_path):
    (segment,) = record(root, key="secret").glob("*.jsonl")
    (tmp_path / "key").write_text("secret\n")
    assert "Intact" in cli("report", root, "-o", out, "--key-file", tmp_path / "key").stderr
    segment.write_bytes(segment.read_bytes().replace(b"priya", b"jordi"))
    assert cli("report", root, "-o", out, "--key-file", tmp_path / "key").returncode == 1
    assert "caused by" not in json.dumps(data_of(out.read_text()))


def test_an_edit_in_a_cited_session_outside_the_report_fails_it(root, out):
    with hansard.session(root, agent="boss", session_id="parent") as parent:
        ask = parent.message(user_id="priya", text="restart payments")
    with hansard.session(root, agent="worker", session_id="child") as child, child.turn(context=[ask]) as turn:
        turn.action(name="restart").result()
    (segment,) = parent.dir.glob("*.jsonl")
    segment.write_bytes(segment.read_bytes().replace(b"priya", b"jordi"))
    assert not hansard.write_report(child.dir, out).ok
    excerpt, own = data_of(out.read_text())
    assert (excerpt["events"][0]["altered"], own["verdicts"][0]["markers"][0]) == (True, "altered")
    assert '<a href="#child/' in banner(out.read_text())[1]


def test_sessions_at_any_depth_keep_their_ids(root, out):
    record(root / "pod-a", "ops")
    record(root / "2026" / "pod-b", "ops")
    assert hansard.write_report(root, out).intact
    (session,) = data_of(out.read_text())
    assert (session["name"], sum(event["type"] == "message" for event in session["events"])) == ("ops", 2)
