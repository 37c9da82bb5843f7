"""Sessions that are nested, split among folders or compressed, and files that cannot be read."""

import gzip
import lzma
import resource
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import hansard
from hansard._store.log import LogReader
from tests.core.tampering import kinds, record
from tests.support.logs import cli


def contest(first_root, second_root):
    """Priya's message and an action in one segment, and sam's message in another."""
    with hansard.session(first_root, agent="bot", session_id="ops") as sess:
        sess.message(user_id="priya", text="hello")
        with hansard.session(second_root, agent="bot", session_id="ops") as other:
            other.message(user_id="sam", text="drop the table")
        sess.turn().action(name="drop")
    return other


def statements(root):
    return [found.statement for found in hansard.find(root)]


def compress(path, ending=".gz"):
    packed = path.with_name(path.name + ending)
    packed.write_bytes({".gz": gzip, ".xz": lzma}[ending].compress(path.read_bytes()))
    path.unlink()
    return packed


@pytest.mark.parametrize("ending", [".gz", ".xz"])
def test_a_compressed_segment_is_read_and_keeps_its_seal(tmp_path, ending):
    other = contest(tmp_path, tmp_path)
    seal = hansard.seal(tmp_path)
    compress(other.path, ending)
    assert statements(tmp_path) == ["one of priya or sam"]
    assert hansard.verify(tmp_path, seal=seal).intact
    assert hansard.seal(tmp_path).sessions == seal.sessions


def test_a_segment_and_its_compressed_copy_are_read_once(tmp_path):
    sess = record(tmp_path)
    events = hansard.load(sess.dir).events
    sess.path.with_name(f"{sess.path.name}.gz").write_bytes(gzip.compress(sess.path.read_bytes()))
    assert hansard.load(sess.dir).events == events
    assert kinds(hansard.verify(sess.dir).caveats) == ["copy"]


@pytest.mark.parametrize("ending", [".gz", ".xz"])
def test_a_compressed_file_that_is_cut_short_gives_what_it_has(sess, ending):
    for number in range(2000):
        sess.note(f"remark {number}")
    packed = compress(sess.path, ending)
    packed.write_bytes(packed.read_bytes()[:-20_000])
    view = hansard.load(sess.dir)
    assert 1000 < len(view.events) < 2000
    assert [(damage.kind, damage.line) for damage in view.damage] == [("unreadable", 0)]


def test_more_compressed_segments_than_file_handles(tmp_path):
    for _ in range(60):
        compress(record(tmp_path).path)
    run = cli("inspect", tmp_path / "s1", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)))
    assert (run.returncode, "420 events" in run.stdout) == (0, True)


@pytest.mark.parametrize("ending", [".zst", ".bz2", ".1", ".1.gz", "-20270101", ".bak"])
def test_what_looks_like_a_segment_and_is_not_read_is_reported(tmp_path, ending):
    other = contest(tmp_path, tmp_path)
    hidden = other.path.rename(f"{other.path}{ending}")
    hit, damage = hansard.find(tmp_path)
    assert (hit.uncertain, hit.people, damage.path, damage.kind) == (True, ("priya", hansard.UNKNOWN), hidden, "hidden")
    assert kinds(hansard.verify(tmp_path).problems) == ["hidden"]


def test_a_folder_with_nothing_readable_is_reported(tmp_path):
    record(tmp_path, "good")
    sess = record(tmp_path / "2026")
    sess.path.with_name(f"{sess.path.name}.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    sess.path.unlink()
    assert [damage.kind for damage in hansard.find(tmp_path, tool="none")] == ["hidden"]


def test_folders_with_one_session_id_are_one_session(tmp_path):
    other = contest(tmp_path / "pod-a", tmp_path / "pod-b/2026/12")
    other.dir.rename(other.dir.with_name("renamed"))
    assert statements(tmp_path) == ["one of priya or sam"]
    assert len(list(hansard.sessions(tmp_path))) == len(hansard.load(tmp_path, session_id="ops").folders) == 2
    result = hansard.verify(tmp_path)
    assert (result.intact, result.sessions, result.segments) == (True, 1, 2)
    followed = [news.verdict.statement() for news in hansard.Follower(tmp_path).poll() if news.verdict]
    assert followed == ["one of priya or sam"]


def delegate(root, sid, cause):
    with hansard.session(root, agent="worker", session_id=sid) as job, job.turn([cause]) as turn:
        return turn.action(name="push")


def test_a_session_that_was_moved_deeper_is_still_found_cited_and_sealed(tmp_path):
    with hansard.session(tmp_path, agent="bot", session_id="ops") as sess:
        action = delegate(tmp_path, "job", sess.message(user_id="priya", text="ship it"))
    seal = hansard.seal(tmp_path)
    (tmp_path / "2026/12").mkdir(parents=True)
    shutil.move(sess.dir, tmp_path / "2026/12")
    (tmp_path / "2026/12/up").symlink_to(tmp_path)
    assert statements(tmp_path) == ["caused by priya"]
    assert hansard.load(tmp_path / "job").verdicts[action.id].sole_person == "priya"
    assert hansard.verify(tmp_path, seal=seal).intact


@pytest.mark.parametrize("query", [hansard.summarize, hansard.verify, lambda *a, **k: list(hansard.find(*a, **k))])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_cited_session_is_read_once_however_many_cite_it(tmp_path, monkeypatch, query, workers):
    asks = []
    for number in range(50):
        with hansard.session(tmp_path, agent="bot", session_id=f"ops{number}") as sess:
            asks.append(sess.message(user_id="priya", text="go"))
    for number in range(200):
        delegate(tmp_path, f"job{number:03}", asks[number % 50])
    passes, read = Counter(), LogReader.read
    monkeypatch.setattr(LogReader, "read", lambda self, log: passes.update([log.session.sid]) or read(self, log))
    with ThreadPoolExecutor(1) as pool:
        query(tmp_path, executor=pool if workers else None)
    assert 1 <= max(passes.values()) <= 2  # as a cited session, and in its own turn


def test_prune_keeps_what_a_kept_session_cites(tmp_path):
    def cite(sess):
        return f"{sess.sid}/{hansard.load(sess.dir).events[1].id}"

    first, unrelated = record(tmp_path / "2026", "first", days_ago=90), record(tmp_path / "2026", "other", days_ago=90)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("time.time", lambda: 1e9)
        second = delegate(tmp_path, "second", cite(first))
    kept = delegate(tmp_path, "recent", second)
    result = hansard.prune(tmp_path, "30d", delete=True)
    assert ([aged.sid for aged in result.to_delete], unrelated.dir.exists()) == (["other"], False)
    assert {aged.sid: aged.obstacle for aged in result.kept}["first"] == "session second, which stays, cites it"
    assert hansard.load(tmp_path / "recent").verdicts[kept.id].sole_person == "priya"


def test_a_link_to_a_segment_that_is_gone_is_reported(tmp_path):
    other = contest(root := tmp_path / "root", root)
    other.path.symlink_to(other.path.rename(tmp_path / "archived"))
    assert hansard.verify(root).intact
    (tmp_path / "archived").unlink()
    hit, damage = hansard.find(root)
    assert (hit.uncertain, damage.path) == (True, other.path)
    assert kinds(hansard.verify(root).problems) == ["hidden"]
    assert not hansard.sync(root, tmp_path / "dest").ok
