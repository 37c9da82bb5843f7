import json
import os
import shutil
import time
from concurrent.futures import ProcessPoolExecutor

import pytest

import hansard
from hansard._integrity.pruned import PruneRecord
from tests.core.tampering import DAY, edit, kinds, rechained, record, replaced, unchained
from tests.support.logs import Script, cli


def names(sessions):
    return [session.folder.name for session in sessions]


def test_it_lists_by_default_and_deletes_when_told_to(tmp_path):
    old, new = record(tmp_path, "old", days_ago=40), record(tmp_path, "new", days_ago=20)
    (tmp_path / "README").touch()
    listed = cli("prune", tmp_path, "--older-than", "30d")
    assert (listed.returncode, f"would delete {old.dir}" in listed.stdout) == (0, True)
    assert sorted(os.listdir(tmp_path)) == ["README", "new", "old"]
    report = json.loads(cli("prune", tmp_path, "--older-than", "30d", "--yes", "--json").stdout)
    assert [(each["sid"], each["deleted"]) for each in report["to_delete"] + report["kept"]] == [
        ("old", True),
        ("new", False),
    ]
    assert (report["ok"], report["dry_run"], report["not_sessions"]) == (True, False, ["README"])
    assert (old.dir.exists(), hansard.verify(new.dir).intact) == (False, True)


def test_age_is_that_of_the_newest_event_in_any_segment(tmp_path):
    record(tmp_path, "resumed", days_ago=40)
    os.utime(record(tmp_path, "resumed").path, (0, 0))
    stepped_back = Script("stepped back")
    stepped_back.say(time.time(), "priya")
    stepped_back.say(-1e9, "priya")
    stepped_back.save(tmp_path)
    assert names(hansard.prune(tmp_path, "30d").kept) == ["resumed", "stepped back"]


@pytest.mark.parametrize("age", ["0", "0d", "-3d", "30", "6M", "soon"])
def test_an_age_must_be_plain_and_more_than_zero(tmp_path, age):
    sess = record(tmp_path, days_ago=400)
    with pytest.raises(hansard.UsageError, match="30d"):
        hansard.prune(tmp_path, age, delete=True)
    assert sess.path.exists()


def test_a_session_is_not_a_root_and_an_empty_root_is_fine(tmp_path):
    assert cli("prune", tmp_path, "--older-than", "2w").returncode == 0
    with pytest.raises(hansard.UsageError, match="is one session"):
        hansard.prune(record(tmp_path, days_ago=40).dir, "2w", delete=True)


def test_a_live_writer_keeps_its_session(tmp_path):
    with record(tmp_path, days_ago=40, close=False):
        lockless = Script("lockless")
        lockless.add(-1e9, "writer.start", meta={"host": os.uname().nodename, "pid": os.getpid()})
        lockless.save(tmp_path)
        result = hansard.prune(tmp_path, "30d", delete=True)
    assert [session.obstacle for session in result.kept] == ["a writer still has it open"] * 2


def test_a_crashed_session_is_as_old_as_its_torn_line(tmp_path):
    sess = record(tmp_path, days_ago=40)
    edit(sess.path, lambda lines: [*lines[:4], lines[4][:50]])
    assert names(hansard.prune(tmp_path, "30d").kept) == ["s1"]
    os.utime(sess.path, (time.time() - 35 * DAY,) * 2)
    assert names(hansard.prune(tmp_path, "30d").to_delete) == ["s1"]


def test_nothing_is_removed_that_is_not_a_segment_or_lies_behind_a_link(tmp_path):
    root = tmp_path / "root"
    outside = record(tmp_path / "elsewhere", days_ago=40)
    (record(root, "annotated", days_ago=40).dir / "notes.txt").touch()
    (record(root, "linking", days_ago=40).dir / outside.path.name).symlink_to(outside.path)
    (root / "link").symlink_to(outside.dir)
    (root / "data").mkdir()
    (root / "data" / "rows.jsonl").write_text('{"row": 1}\n')
    before = sorted(tmp_path.rglob("*"))
    result = hansard.prune(root, "30d", delete=True)
    assert sorted(tmp_path.rglob("*")) == before
    assert (names(result.kept), result.not_sessions) == (["annotated", "linking"], ["data", "link"])


def test_a_damaged_session_is_reported_and_stops_nothing(tmp_path):
    damaged = record(tmp_path, "damaged", days_ago=40)
    edit(damaged.path, lambda lines: [*lines[:2], b"garbage\n", *lines[3:]])
    record(tmp_path, "old", days_ago=40)
    with ProcessPoolExecutor(2) as executor:
        result = hansard.prune(tmp_path, "30d", delete=True, executor=executor)
    assert (result.ok, names(result.unreadable), names(result.to_delete)) == (False, ["damaged"], ["old"])
    assert damaged.path.exists()


def test_a_session_that_resumes_meanwhile_survives(tmp_path, monkeypatch):
    sess = record(tmp_path, days_ago=40)
    monkeypatch.setattr(PruneRecord, "add", lambda *_: record(tmp_path))
    result = hansard.prune(tmp_path, "30d", delete=True)
    assert (result.ok, hansard.verify(sess.dir).events) == (False, 14)


def test_nothing_is_deleted_without_a_record(tmp_path):
    sess = record(tmp_path, days_ago=40)
    (tmp_path / ".pruned").touch()
    with pytest.raises(hansard.WriterError):
        hansard.prune(tmp_path, "30d", delete=True)
    assert sess.path.exists()


@pytest.mark.parametrize("key", [None, "wrong"])
def test_a_keyed_session_needs_its_key(tmp_path, key):
    sess = record(tmp_path, key="secret", days_ago=40)
    assert names(hansard.prune(tmp_path, "30d", delete=True, key=key).unreadable) == ["s1"]
    assert sess.path.exists()


@pytest.mark.parametrize(("key", "trust"), [(None, "anyone who can write"), ("secret", "chained with the key")])
def test_a_seal_tells_pruning_from_deletion(tmp_path, key, trust):
    pruned, deleted = record(tmp_path, "pruned", key=key, days_ago=40), record(tmp_path, "deleted", key=key)
    seal = hansard.seal(tmp_path)
    hansard.prune(tmp_path, "30d", delete=True, key=key)
    result = hansard.verify(tmp_path, seal=seal, key=key)
    assert (result.status, kinds(result.caveats)) == ("unproven", ["pruned"])
    assert trust in result.caveats[0].text
    assert "1 other session recorded as pruned" in hansard.verify(tmp_path, key=key).summary
    assert kinds(hansard.verify(pruned.dir, seal=seal, key=key).caveats) == ["pruned"]
    shutil.rmtree(deleted.dir)
    assert [each.path for each in hansard.verify(tmp_path, seal=seal, key=key).problems] == [deleted.dir]


@pytest.mark.parametrize("forge", [rechained, unchained, lambda lines: replaced(lines, b"30d", b"90d")])
def test_a_record_without_the_key_excuses_nothing(tmp_path, forge):
    record(tmp_path, key="secret", days_ago=40)
    seal = hansard.seal(tmp_path)
    hansard.prune(tmp_path, "30d", delete=True, key="secret")
    edit(next((tmp_path / ".pruned").iterdir()), forge)
    (problem,) = hansard.verify(tmp_path, seal=seal, key="secret").problems
    assert "the record of its pruning fails" in problem.text


def test_backdating_a_session_so_that_prune_takes_it_does_not_hide_it(tmp_path):
    sess = record(tmp_path, close=False)
    seal = hansard.seal(tmp_path)
    sess.close()
    record(tmp_path / "elsewhere", days_ago=40).path.replace(sess.path)
    assert names(hansard.prune(tmp_path, "30d", delete=True, key="secret").to_delete) == ["s1"]
    (problem,) = hansard.verify(tmp_path, seal=seal, key="secret").problems
    assert "is not what was sealed" in problem.text


@pytest.mark.parametrize("oddity", ["notes", "another session's segment", "an edit"])
def test_foreign_files_and_signs_of_tampering_are_never_deleted(tmp_path, oddity):
    for sid in ("other", "old"):
        with hansard.session(tmp_path / sid, agent="a", session_id=sid, key="secret") as sess:
            sess.message(user_id="cy", text="go")
    if oddity == "notes":
        (sess.dir / "w_x.jsonl").write_text("my precious notes")
    elif oddity == "an edit":
        sess.path.write_text(sess.path.read_text().replace('"cy"', '"zz"'))
    else:
        (sess.dir / "evidence.jsonl").write_bytes(next(tmp_path.glob("other/other/*")).read_bytes())
    result = hansard.prune(tmp_path / "old", "0.000001s", delete=True, key="secret")
    assert (result.to_delete, sess.path.exists()) == ([], True)
