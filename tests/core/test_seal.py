import json
import shutil

import pytest

import hansard
from tests.core.tampering import edit, kinds, rechained, record, replaced
from tests.support.logs import Script, cli


def cut_tail(sess):
    edit(sess.path, lambda lines: lines[:3])


def rewrite(sess):
    edit(sess.path, lambda lines: rechained(replaced(lines, b"priya", b"sam")))


def rewrite_and_extend(sess):
    edit(sess.path, lambda lines: rechained([*replaced(lines, b"priya", b"sam"), lines[-1]]))


def delete_segment(sess):
    sess.path.unlink()


def empty_segment(sess):
    sess.path.write_bytes(b"")


def delete_session(sess):
    shutil.rmtree(sess.dir)


def replace_session(sess):
    shutil.rmtree(sess.dir)
    record(sess.dir.parent)


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize("checked", ["root", "session"])
@pytest.mark.parametrize("sealed", ["root", "session"])
@pytest.mark.parametrize(
    "tamper", [cut_tail, rewrite, rewrite_and_extend, delete_segment, empty_segment, delete_session, replace_session]
)
def test_a_seal_shows_what_a_chain_cannot(tmp_path, tamper, sealed, checked, others):
    sess = record(tmp_path)
    if others:
        record(tmp_path, "s2")
    paths = {"root": tmp_path, "session": sess.dir}
    seal = hansard.seal(paths[sealed])
    assert hansard.verify(paths[checked], seal=seal).intact
    tamper(sess)
    assert "seal" in kinds(hansard.verify(paths[checked], seal=seal).problems)


def test_what_was_appended_since_is_allowed(tmp_path):
    sess = record(tmp_path, close=False)
    seal = hansard.seal(tmp_path)
    sess.close()
    record(tmp_path)
    record(tmp_path, "s2")
    result = hansard.verify(tmp_path, seal=seal)
    assert result.intact
    assert "6 as sealed, 15 added since" in result.summary


def test_a_line_that_was_half_written_is_not_sealed(tmp_path):
    sess = record(tmp_path)
    whole = sess.path.read_bytes()
    sess.path.write_bytes(whole[:-20])
    seal = hansard.seal(sess.dir)
    sess.path.write_bytes(whole)
    assert hansard.verify(sess.dir, seal=seal).intact


def test_a_log_with_no_chain_can_be_sealed(tmp_path):
    script = Script()
    script.add(0, "writer.start")
    script.say(1, "priya")
    folder = script.save(tmp_path)
    seal = hansard.seal(folder)
    assert hansard.verify(folder, seal=seal).ok
    edit(folder / "w_1.jsonl", lambda lines: replaced(lines, b"priya", b"sam"))
    assert kinds(hansard.verify(folder, seal=seal).problems) == ["seal"]


def test_folders_may_be_renamed_or_copied(tmp_path):
    root = tmp_path / "root"
    first, _ = record(root), record(root, "s2")
    seal = hansard.seal(root)
    renamed = first.dir.rename(root / "incident")
    assert hansard.verify(shutil.copytree(root, tmp_path / "copy"), seal=seal).sealed_lines == 14
    assert hansard.verify(renamed, seal=seal).sealed_lines == 7


def test_a_seal_that_does_not_list_the_session_never_passes(tmp_path):
    first, _ = record(tmp_path), record(tmp_path, "s2")
    of_root, of_first = hansard.seal(tmp_path), hansard.seal(first.dir)
    later = record(tmp_path, "s3")
    assert not hansard.verify(later.dir, seal=of_first).ok
    with pytest.raises(hansard.UsageError, match="does not list"):
        hansard.verify(later.dir, seal=of_root)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_both_the_log_and_the_seal_survive_resaving(tmp_path, encoding):
    sess = record(tmp_path / "root", "séance")
    file = tmp_path / "seal.json"
    file.write_text(hansard.seal(sess.dir).to_json(), encoding=encoding, newline="\r\n")
    sess.path.write_text(sess.path.read_text("utf-8").rstrip(), encoding="utf-8-sig", newline="\r\n")
    assert hansard.verify(sess.dir, seal=file).intact


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "[" * 5000,
        '{"hansard_seal_version": 2}',
        '{"hansard_seal_version": 1, "created": "", "sessions": {}}',
        '{"hansard_seal_version": 1, "created": "", "sessions": {"s1": {"sid": "s1"}}}',
    ],
    ids=lambda text: text[:40],
)
def test_anything_else_is_not_a_seal(tmp_path, text):
    (tmp_path / "seal.json").write_text(text)
    with pytest.raises(hansard.UsageError, match="is not a seal"):
        hansard.verify(record(tmp_path).dir, seal=tmp_path / "seal.json")


def test_an_unreadable_session_is_named_and_the_rest_are_sealed(tmp_path):
    record(tmp_path)
    edit(record(tmp_path, "s2").path, lambda lines: replaced(lines, b'"v":4', b'"v":5'))
    run = cli("seal", tmp_path)
    assert (run.returncode, list(json.loads(run.stdout)["sessions"])) == (1, ["s1"])
    assert "not sealed" in run.stderr


def test_the_commands_notice_that_the_only_session_is_gone(tmp_path):
    sess = record(tmp_path / "root")
    printed = cli("seal", ".", cwd=sess.dir).stdout
    assert "priya" not in printed
    (tmp_path / "seal.json").write_text(printed)
    shutil.rmtree(sess.dir)
    for path in (sess.dir, sess.dir.parent):
        run = cli("verify", path, "--seal", tmp_path / "seal.json")
        assert (run.returncode, "deleted since the seal" in run.stdout) == (1, True)
