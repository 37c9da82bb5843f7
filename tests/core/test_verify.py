import json
import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import hansard
from hansard._store.storage import FileState
from tests.core.tampering import edit, ids, kinds, lines_of, places, rechained, record, replaced, unchained
from tests.support.logs import Script, cli

BOM = b"\xef\xbb\xbf"


def test_a_closed_log_is_intact(tmp_path):
    result = hansard.verify(record(tmp_path).dir)
    assert (result.status, result.events, result.resolved_references, result.chain) == ("intact", 7, 2, "sha256")
    assert result.summary.startswith("Intact: 7 events in 1 segment")


@pytest.fixture(scope="module", params=[None, "secret"], ids=["plain", "keyed"])
def closed(request, tmp_path_factory):
    sess = record(tmp_path_factory.mktemp("closed"), key=request.param)
    return sess.path, sess.path.read_bytes(), request.param


def save(path, data):
    path.unlink()  # some file systems flush to disk when a file is overwritten
    path.write_bytes(data)


@settings(max_examples=600)
@given(data=st.data(), how=st.sampled_from(["flip", "insert", "remove"]), byte=st.integers(0, 255))
def test_any_changed_byte_is_reported(closed, data, how, byte):
    path, original, key = closed
    ends = [at for at, each in enumerate(original) if each == 10]
    at = data.draw(st.integers(0, len(original) - 1) | st.sampled_from(ends))
    changed = original[:at] + (b"" if how == "remove" else bytes([byte])) + original[at + (how != "insert") :]
    # Line ends are not covered: a carriage return before one, a blank line, and the lack of the very last.
    assume([line.rstrip(b"\r") for line in changed.split(b"\n") if line.strip()] != original.splitlines())
    save(path, changed)
    assert not hansard.verify(path.parent, key=key).ok


def test_no_byte_can_be_flipped_or_removed_unnoticed(closed):
    path, original, key = closed
    for at in range(len(original)):
        save(path, original[:at] + bytes([original[at] ^ 1]) + original[at + 1 :])
        assert not hansard.verify(path.parent, key=key).ok, at
        save(path, original[:at] + original[at + 1 :])
        assert hansard.verify(path.parent, key=key).ok == (at == len(original) - 1), at


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: BOM + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: BOM + data.replace(b"\n", b"\r\n").rstrip(),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n") + b"  \n",
    ],
)
def test_resaving_changes_nothing(closed, resave):
    path, original, key = closed
    path.write_bytes(resave(original))
    assert hansard.verify(path.parent, key=key).intact


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda ls: replaced(ls, b"priya", b"jordan"), [("chain", 2)]),
        (lambda ls: [*ls[:2], ls[2][:-5] + b'xx"}\n', *ls[3:]], [("chain", 3)]),
        (lambda ls: ls[:4] + ls[5:], [("sequence", 5), ("chain", 5)]),
        (lambda ls: ls[1:], [("sequence", 1), ("chain", 1)]),
        (lambda ls: [*ls[:4], b"garbage\n", *ls[5:]], [("unreadable", 5)]),
        (lambda ls: [*ls[:6], ls[6][:-9] + b"\n"], [("unreadable", 7)]),
        (lambda ls: [*ls[:6], ls[6][:-1] + b"x"], [("unreadable", 7)]),
        (lambda ls: [*ls, b'{"v":3'], [("after_end", 8)]),
        (lambda ls: ls[:6] + unchained(ls[6:]), [("chain", 7)]),
        (unchained, [("chain", 1)]),
        (lambda ls: rechained(replaced(ls, b'"user_id":', b'"user_id":"sam","user_id":')), [("field", 2)]),
        (lambda ls: rechained(replaced(ls, b'"priya"', b"7")), [("field", 2)]),
        (lambda ls: rechained(replaced(ls, b'"seq":5,', b"")), [("envelope", 5)]),
        (lambda ls: rechained(replaced(ls, b'"sha256"', b'"md5"')), [("chain", 1)]),
    ],
)
def test_each_fault_is_reported_once_at_its_line(tmp_path, change, expected):
    sess = record(tmp_path)
    edit(sess.path, change)
    result = hansard.verify(sess.dir)
    assert places(result.problems) == expected
    assert str(result.problems[0]).startswith(f"{sess.path}:{expected[0][1]}: ")


def test_moved_and_repeated_lines(tmp_path):
    sess = record(tmp_path)
    lines = lines_of(sess.path)
    edit(sess.path, lambda _: [*lines[:3], lines[4], lines[3], *lines[5:]])
    assert {("chain", 4), ("sequence", 4)} <= set(places(hansard.verify(sess.dir).problems))
    edit(sess.path, lambda _: rechained([*lines, lines[1].replace(b'"seq":2', b'"seq":8')]))
    assert places(hansard.verify(sess.dir).problems) == [("after_end", 8), ("duplicate_id", 8)]


def test_a_plain_chain_cannot_pass_as_a_keyed_one(tmp_path):
    sess = record(tmp_path)
    edit(sess.path, lambda lines: replaced(lines, b'"sha256"', b'"hmac-sha256"'))
    assert not hansard.verify(sess.dir).ok


@pytest.mark.parametrize(
    "change",
    [
        lambda ls: rechained(replaced(ls, b"priya", b"jordan")),
        lambda ls: rechained(replaced(ls, b"hmac-sha256", b"sha256")),
        lambda ls: rechained(ls, b"another key"),
        lambda ls: unchained(replaced(ls, b',"chain":"hmac-sha256"', b"")),
    ],
)
def test_a_key_fails_a_recomputed_or_stripped_chain(tmp_path, change):
    sess = record(tmp_path, key="secret")
    edit(sess.path, change)
    assert kinds(hansard.verify(sess.dir, key="secret").problems) == ["key"]


def test_a_key_fails_a_correction_slipped_in(tmp_path, monkeypatch):
    sess = record(tmp_path, key="secret")
    change = {"target_id": ids(sess.path)["message"], "field": "user_id", "value": "sam", "user_id": "lee"}
    with hansard.session(tmp_path, agent="ops-bot", session_id="s1", key="secret") as holder:
        holder.correct(**change)
    with hansard.session(tmp_path, agent="ops-bot", session_id="s1") as intruder:
        slipped = intruder.correct(**change)
    monkeypatch.setenv("HANSARD_KEY", "secret")
    assert [(each.kind, each.path) for each in hansard.verify(sess.dir).problems] == [("key", intruder.path)]
    assert [event.id for event in hansard.load(sess.dir).events if event.altered and event.type == "correction"] == [
        slipped
    ]


def test_a_correction_cannot_hide_behind_escapes(tmp_path):
    sess = record(tmp_path)
    hansard.correct(sess.dir, ids(sess.path)["message"], "user_id", "sam", user_id="lee", reason="his laptop")
    (added,) = set(sess.dir.iterdir()) - {sess.path}
    edit(added, lambda lines: rechained(replaced(lines, b'"correction"', rb'"\u0063orrection"')))
    assert places(hansard.verify(sess.dir).problems) == places(hansard.load(sess.dir).damage) == [("envelope", 2)]


def no_chain(root):
    script = Script()
    script.add(0, "writer.start")
    script.add(1, "writer.end")
    return script.save(root), "no_chain"


def keyed(root):
    return record(root, key="secret").dir, "no_key"


def crashed(root):
    sess = record(root)
    edit(sess.path, lambda lines: [*lines[:4], lines[4][:90]])
    return sess.dir, "unclosed"


def empty_segment(root):
    folder = record(root).dir
    (folder / "w_0.jsonl").touch()
    return folder, "unclosed"


@pytest.mark.parametrize("make", [no_chain, keyed, crashed, empty_segment])
def test_what_cannot_be_established_is_neither_a_failure_nor_called_so(tmp_path, make):
    folder, kind = make(tmp_path)
    assert kinds(hansard.verify(folder).caveats) == [kind]
    for flags in ([], ["--json"]):
        run = cli("verify", "s1", *flags, cwd=tmp_path)
        assert run.returncode == (2 if kind == "no_key" else 0)
        assert "unproven" in run.stdout.lower()
        assert "intact" not in run.stdout.lower()


def test_an_open_writer_is_told_from_a_crashed_one(sess, tmp_path):
    sess.turn().action(kind="tool", name="deploy", args={})
    (caveat,) = hansard.verify(sess.dir).caveats
    assert caveat.text == "its writer is still recording; 1 action unfinished"
    (caveat,) = hansard.verify(shutil.copytree(sess.dir, tmp_path / "copy")).caveats
    assert (caveat.kind, caveat.text.endswith("1 action unfinished")) == ("unclosed", True)


def test_a_line_that_came_too_late_to_be_read_is_not_a_missing_cause(sess, monkeypatch):
    before = FileState.of(sess.path)
    ask = sess.message(user_id="priya", text="go")
    with hansard.session(sess.dir.parent, agent="ops-bot", session_id="s1") as other:
        other.turn(context=[ask]).end()
    stale, measure = {sess.path: before}, FileState.of
    monkeypatch.setattr(FileState, "of", lambda path: stale.pop(path, None) or measure(path))
    assert hansard.verify(sess.dir).ok
    assert not stale


def test_a_renamed_folder_verifies_but_another_sessions_segment_does_not(tmp_path):
    folder = record(tmp_path).dir.rename(tmp_path / "incident 12")
    assert (hansard.verify(folder).intact, hansard.verify(folder).sid) == (True, "s1")
    stranger = Path(shutil.copy(record(tmp_path, "s2").path, folder))
    assert [(each.kind, each.path) for each in hansard.verify(folder).problems] == [("foreign", stranger)]


@pytest.mark.parametrize("name", ["{}.bak", ".{}", "notes.txt"])
def test_a_segment_cannot_be_hidden_by_its_name(tmp_path, name):
    record(tmp_path)
    sess = record(tmp_path)
    hidden = Path(shutil.copy(sess.path, sess.dir / name.format(sess.path.name)))
    assert hansard.verify(sess.dir).intact
    sess.path.unlink()
    assert [(each.kind, each.path) for each in hansard.verify(sess.dir).problems] == [("hidden", hidden)]


@pytest.mark.parametrize("name", ["w_copy.jsonl", "copy.jsonl"])
def test_a_copy_of_a_segment_is_no_problem_unless_it_differs(tmp_path, name):
    sess = record(tmp_path, key="secret")
    copy = Path(shutil.copy(sess.path, sess.dir / name))
    result = hansard.verify(sess.dir, key="secret")
    assert (result.ok, result.events) == (True, 7)
    edit(copy, lambda lines: replaced(lines, b"priya", b"sam"))
    assert not hansard.verify(sess.dir, key="secret").ok


def test_a_wrong_reference_is_a_problem_until_it_is_corrected(sess):
    ask, note = sess.message(user_id="priya", text="go"), sess.note("a remark")
    action = sess.turn().action(kind="tool", name="go", args={}, caused_by=[ask, "m_typo", note.id])
    result = hansard.verify(sess.dir)
    assert places(result.problems) == [("reference", 5)] * 2
    assert (result.resolved_references, result.unresolved_references) == (1, 2)
    sess.correct(target_id=action, field="caused_by", value=[ask], user_id="lee")
    assert hansard.verify(sess.dir).ok


def test_a_correction_that_does_not_apply_is_a_problem(sess):
    ask = sess.message(user_id="priya", text="go")
    sess.correct(target_id="m_absent", field="text", value="x", user_id="lee")
    sess.correct(target_id=ask, field="meta", value=["x"], user_id="lee")
    sess.correct(target_id=ask.id, field="name", value="x", user_id="lee")
    assert places(hansard.verify(sess.dir).problems) == [("correction", line) for line in (3, 4, 5)]


def test_references_into_a_sibling_are_checked_while_it_exists(tmp_path):
    parent = record(tmp_path, "parent")
    with hansard.session(tmp_path, agent="helper", session_id="child") as child:
        child.turn(context=[f"parent/{ids(parent.path)['message']}"]).end()
    assert hansard.verify(child.dir).intact
    edit(parent.path, lambda lines: lines[:1])
    assert kinds(hansard.verify(child.dir).problems) == ["reference"]
    shutil.rmtree(parent.dir)
    result = hansard.verify(child.dir)
    assert (result.ok, kinds(result.caveats)) == (True, ["absent_sibling"])


def test_a_sibling_that_grows_during_a_scan_is_read_again(tmp_path):
    parent = record(tmp_path, "z", close=False)

    def delegate(sid):
        with hansard.session(tmp_path, agent="helper", session_id=sid) as child:
            child.turn(context=[parent.message(user_id="priya", text="go")]).end()

    delegate("a")
    delegate("b")
    with parent:
        assert hansard.verify(tmp_path, on_session=lambda result: result.sid == "a" and delegate("b")).ok


def test_a_newer_format_fails_with_advice(tmp_path):
    sess = record(tmp_path)
    edit(sess.path, lambda lines: rechained(replaced(lines, b'"v":4', b'"v":5')))
    (problem,) = hansard.verify(sess.dir).problems
    assert "upgrade" in problem.text


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_a_root_gives_the_same_results_on_any_executor(tmp_path, monkeypatch, pool):
    monkeypatch.chdir(tmp_path)
    sessions = [record("root", f"s{number}", key="secret") for number in range(4)]
    options = {"key": "secret", "seal": hansard.seal("root")}
    edit(sessions[1].path, lambda lines: replaced(lines, b"priya", b"sam"))
    shutil.rmtree(sessions[0].dir)
    serial, spread = [], []
    total = hansard.verify("root", on_session=serial.append, **options)
    with pool(2) as executor:
        assert hansard.verify("root", executor=executor, on_session=spread.append, **options) == total
    assert spread == serial
    assert [(each.sid, each.ok) for each in serial] == [("s1", False), ("s2", True), ("s3", True), ("s0", False)]
    assert (bool(total), total.sessions, total.events, total.problem_count) == (False, 3, 21, 3)


def test_the_command_reports_a_root_in_text_and_json(tmp_path):
    record(tmp_path, "good")
    bad = record(tmp_path, "bad")
    edit(bad.path, lambda lines: replaced(lines, b'"caused_by":["', rb'"caused_by":["\u001b[2J\n'))
    text, as_json = cli("verify", tmp_path), cli("verify", tmp_path, "--json")
    assert (text.returncode, as_json.returncode) == (1, 1)
    assert f"problem: {bad.path}:4: the chain breaks" in text.stdout
    assert "\x1b" not in text.stdout
    report = json.loads(as_json.stdout)
    assert [each["status"] for each in report["sessions"]] == ["failed", "intact"]
    assert (report["ok"], report["segment_count"], report["footers_ok"], len(report["problems"])) == (False, 2, 2, 2)


def test_a_key_comes_from_a_file_and_never_from_an_argument(tmp_path):
    folder = record(tmp_path, key="secret").dir
    (tmp_path / "key").write_bytes(BOM + b"secret\r\n")
    assert "all chained with the key" in cli("verify", folder, "--key-file", tmp_path / "key").stdout
    assert cli("verify", folder, "--key", tmp_path / "key").returncode == 2


def test_a_path_with_no_log_is_wrong_usage(tmp_path):
    with pytest.raises(hansard.UsageError, match="no log in"):
        hansard.verify(tmp_path)
