"""Logs that earlier releases stored, the layout of a line, and the rotation of keys."""

import json
import shutil
from pathlib import Path

import pytest

import hansard
from tests.core.tampering import edit, erased, kinds, lines_of, record, replaced
from tests.support.logs import cli

STORED = Path(__file__).parent / "stored"
KEYS = {"plain": None, "keyed": "example key"}


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("format", sorted(path.name for path in STORED.iterdir()))
def test_a_stored_log_passes_its_seal_and_takes_new_segments(tmp_path, format, name):
    root, key, seal = shutil.copytree(STORED / format / name, tmp_path / name), KEYS[name], f"{name}.seal.json"
    caveats = {"format3": [], "format4": ["erased"]}[format]
    before = hansard.verify(root, key=key, seal=STORED / format / seal)
    assert (before.ok, kinds(before.caveats), before.sealed_lines) == (True, caveats, 15)
    verdicts = hansard.attribute(hansard.read_session(root / "ops", key=key)).values()
    assert [verdict.sole_person for verdict in verdicts] == ["priya", "priya", "sam", "sam"]

    [old] = [path for path in (root / "ops").iterdir() if b"restart search" in path.read_bytes()]
    record(root, "ops", key=key)
    after = hansard.verify(root, key=key, seal=STORED / format / seal)
    assert (after.ok, after.segments) == (True, before.segments + 1)
    edit(old, lambda lines: replaced(lines, b"restart search", b"restart orders"))
    assert sorted(kinds(hansard.verify(root, key=key, seal=STORED / format / seal).problems)) == ["chain", "seal"]


def test_only_content_follows_the_salt_and_no_salt_repeats(tmp_path):
    with hansard.session(tmp_path, agent="bot") as sess:
        ask = sess.message(user_id="priya", text="go", thread="t", meta={"salt": "x"})
        with sess.turn([ask], history=False) as turn, turn.action(name="deploy", args={"v": 1}) as action:
            sess.review(action, user_id="sam", decision="edited", args={"v": 2})
            action.result(output="done", meta={"cached": True})
        sess.correct(target_id=action, field="name", value="ship", user_id="lee", reason="renamed")
    lines = lines_of(sess.path)
    lost = {name for line in lines for name in json.loads(line).keys() - json.loads(erased(line)).keys()}
    assert lost == {"salt", "meta", "text", "args", "output", "reason"}
    salts = [salt for line in lines if (salt := json.loads(line).get("salt"))]
    assert len(set(salts)) == len(salts) == 6
    assert {len(bytes.fromhex(salt)) for salt in salts} == {16}


@pytest.mark.parametrize(("written_with", "read_with"), [(None, None), ("k", "k"), ("k", None)])
def test_every_reader_takes_an_erased_line_with_no_record_as_altered(tmp_path, written_with, read_with):
    sess = record(tmp_path, key=written_with)
    seal = hansard.seal(tmp_path)
    edit(sess.path, lambda lines: [lines[0], erased(lines[1]), *lines[2:]])
    assert kinds(hansard.verify(tmp_path, key=read_with, seal=seal).problems) == ["erasure"]
    for events in (hansard.read_session(sess.dir, key=read_with), hansard.read_events(sess.path, key=read_with)):
        [verdict] = hansard.attribute(events).values()
        assert ("altered" in verdict.markers, verdict.sole_person) == (True, None)


def test_a_root_with_two_keys_verifies_with_both(tmp_path):
    root = tmp_path / "root"
    old, new = record(root, "s1", key="old"), record(root, "s1", key="new")
    record(root, "s2", key="new")
    shutil.copytree(STORED / "format3/keyed/ops", root / "ops")
    options = []
    for number, key in enumerate(("new", "old", KEYS["keyed"])):
        (tmp_path / f"key{number}").write_text(key)
        options += ["--key-file", tmp_path / f"key{number}"]
    assert "Intact" in cli("verify", root, *options).stdout
    assert cli("inspect", root, *options).returncode == 0

    old_id, new_id = (json.loads(lines_of(sess.path)[0])["key_id"] for sess in (old, new))
    [problem] = hansard.verify(old.dir, key=["new", "other"]).problems
    assert (problem.kind, problem.path, old_id in problem.text, old_id == new_id) == ("key", old.path, True, False)

    ask = json.loads(lines_of(old.path)[1])["id"]
    hansard.correct(root, ask, "user_id", "sam", user_id="lee", reason="mix-up", key=["other", "new", "old"])
    assert hansard.verify(old.dir, key=["old", "new"]).intact
