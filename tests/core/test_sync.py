"""`sync` between roots and through a store. fsspec's `local://` stores objects as a bucket does, in files."""

import gzip
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import fsspec
import pytest

import hansard
from tests.core.syncing import SECRET, Place, erase, everything, follow, prune, record, segments
from tests.support.logs import cli


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


def test_replicas_are_gathered_byte_for_byte_and_a_second_run_copies_nothing(root, dest):
    record(root / "pod-a"), record(root / "pod-b"), record(root / "pod-b", "s2")
    first, second = hansard.sync(root, dest.url), hansard.sync(root, dest.url)
    assert (first.lines, first.ok, second.lines, second.ok) == (36, True, 0, True)
    pulled = dest.pulled()
    assert segments(pulled) == segments(root / "pod-a") | segments(root / "pod-b")
    assert hansard.verify(pulled).intact
    assert {path.stat().st_mode & 0o777 for path in pulled.rglob("*")} == {0o700, 0o600}


@pytest.mark.parametrize("stored", sorted(Path(__file__).with_name("stored").glob("*/")), ids=lambda path: path.name)
def test_logs_in_every_format_arrive_whole(stored, dest):
    assert hansard.sync(stored, dest.url).ok
    assert sorted(segments(dest.pulled()).values()) == sorted(segments(stored).values())


def test_a_segment_saved_another_way_is_the_same_segment(root, dest):
    sess = record(root)
    clean = segments(root)
    hansard.sync(root, dest.url)
    sess.path.with_suffix(".jsonl.gz").write_bytes(
        gzip.compress(b"\xef\xbb\xbf" + sess.path.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    )
    sess.path.unlink()
    assert hansard.sync(root, dest.url) == hansard.Synced()
    assert hansard.sync(root, root.with_name("other")).ok
    assert segments(root.with_name("other")) == clean


def test_a_torn_line_waits_at_the_source_and_is_replaced_at_the_destination(root, tmp_path):
    sess = record(root)
    whole, copy = sess.path.read_bytes(), tmp_path / "dest" / "s1" / sess.path.name
    sess.path.write_bytes(whole[:-30])
    assert hansard.sync(root, tmp_path / "dest") == hansard.Synced(lines=11)
    sess.path.write_bytes(whole)
    for cut in (0, 20, 700, whole.index(b"\n"), len(whole) - 30):
        copy.write_bytes(whole[:cut])
        assert hansard.sync(root, tmp_path / "dest").ok
        assert copy.read_bytes() == whole


def test_a_growing_segment_is_sent_a_few_times_over_and_kept_in_few_objects(root, store):
    with hansard.session(root, agent="ops-bot") as sess:
        rounds = follow(root, store.place.url, [lambda: sess.note(os.urandom(400).hex())] * 300)
        assert [each.lines for each in rounds[1:-1]] == [1] * 300
        assert len(list(store.place.folder.rglob("*.gz"))) <= 21
        assert store.bytes("put") < 4 * len(gzip.compress(sess.path.read_bytes()))
        assert segments(store.place.pulled()) == segments(root)


def test_a_new_run_moves_only_the_new_lines_in_either_direction(root, store):
    for number in range(20):
        record(root, f"old{number}")
    with hansard.session(root, agent="ops-bot") as sess:
        for _ in range(200):
            sess.note(os.urandom(400).hex())
        hansard.sync(root, store.place.url)
        pulled = store.place.pulled()
        store.calls.clear()
        sess.note("one more")
        assert hansard.sync(root, store.place.url).lines == hansard.sync(store.place.url, pulled).lines == 1
    assert 0 < store.bytes("put") == store.bytes("get") < 400


def test_a_sidecar_asks_only_about_the_sessions_that_changed(root, store, tmp_path):
    record(tmp_path / "other", "theirs")
    hansard.sync(tmp_path / "other", store.place.url)
    for sid in ("first", "old", "older", "last"):
        record(root, sid)
    store.calls.clear()
    seen = []
    steps = [store.calls.clear, partial(record, root, "new"), lambda: seen.extend(store.calls)]
    follow(root, store.place.url, [lambda: seen.extend(store.calls)])
    assert not any("theirs" in path for _, path, _ in seen)
    seen.clear()
    follow(root, store.place.url, steps)
    asked = {path.split("/store/")[1].split("/")[0] for _, path, _ in seen}
    assert asked == {".pruned", "new", "last"}  # that one shows that it is the same store


def test_a_store_that_is_down_is_reported_and_caught_up_with(root, store):
    record(root)
    store.down = True
    rounds = follow(root, store.place.url, [partial(record, root, "s2"), lambda: setattr(store, "down", False)])
    assert [(each.lines, each.ok) for each in rounds] == [(0, False), (0, False), (24, True), (0, True)]
    assert "not caught up" in rounds[0].problems[0]
    assert "connection refused" in rounds[0].problems[0]
    store.down = True
    assert "connection refused" in hansard.sync(store.place.url, root).problems[0]


@pytest.mark.parametrize("seed", range(8))
def test_runs_that_are_cut_off_at_any_point_lose_nothing_and_finish_an_erasure(root, store, seed):
    chance = random.Random(seed)

    def interrupted():
        store.changes, store.fails_at = 0, chance.randrange(4)
        hansard.sync(root, store.place.url)
        store.fails_at = None

    with hansard.session(root, agent="ops-bot", session_id="s1") as sess:
        for number in range(30):
            sess.note(SECRET if number % 4 == 0 else "fine")
            interrupted()
            assert sess.path.read_bytes().startswith(b"".join(segments(store.place.pulled()).values()))
    erase(root)
    interrupted(), interrupted()
    assert hansard.sync(root, store.place.url).ok
    assert SECRET.encode() not in everything(store.place.folder)
    assert segments(store.place.pulled()) == segments(root)


def test_an_upload_that_was_cut_short_is_reported_and_sent_again(root, store):
    record(root)
    hansard.sync(root, store.place.url)
    [part] = store.place.folder.rglob("*.gz")
    part.write_bytes(part.read_bytes()[:-200])
    assert "is damaged" in hansard.sync(store.place.url, root.with_name("early")).problems[0]
    assert hansard.sync(root, store.place.url).ok
    assert hansard.sync(store.place.url, root.with_name("late")).ok
    assert segments(root.with_name("late")) == segments(root)


def test_several_processes_may_copy_the_same_lines_at_once(root, dest):
    with hansard.session(root, agent="ops-bot") as sess, ThreadPoolExecutor(3) as pool:
        for _ in range(25):
            runs = [pool.submit(hansard.sync, root, dest.url) for _ in range(3) if sess.note("more")]
            assert [problem for run in runs for problem in run.result().problems if "conflict" in problem] == []
    assert hansard.sync(root, dest.url).ok
    assert segments(dest.pulled()) == segments(root)


def test_a_stored_line_is_never_replaced(root, dest):
    sess = record(root)
    good = segments(root)
    hansard.sync(root, dest.url)
    sess.path.write_bytes(sess.path.read_bytes().replace(b"priya", b"jorda", 1))
    done = cli("sync", root, dest.url)
    assert done.returncode == 1
    assert "conflict: line 2 differs" in done.stderr
    assert segments(dest.pulled()) == good
    assert b"jorda" in sess.path.read_bytes()


@pytest.mark.parametrize("key", [None, "a key"])
def test_a_line_that_fails_the_chain_leaves_its_place_to_the_good_one(root, dest, key):
    sess = record(root, key=key)
    good = sess.path.read_bytes()
    sess.path.write_bytes(good.replace(b"priya", b"jorda", 1))
    result = hansard.sync(root, dest.url, key=key)
    assert (result.lines, "line 2 fails the chain" in result.problems[0]) == (11, True)
    assert not hansard.verify(dest.pulled(), key=key).ok
    sess.path.write_bytes(good)
    assert hansard.sync(root, dest.url, key=key) == hansard.Synced(lines=1)
    assert segments(dest.pulled()) == segments(root)


def test_an_erasure_travels_and_is_never_undone(root, dest, tmp_path):
    record(root, texts=[SECRET, "harmless"])
    hansard.sync(root, dest.url)
    officer = dest.pulled()
    erase(officer)
    assert hansard.sync(officer, dest.url).erased == 2
    assert hansard.sync(root, dest.url) == hansard.Synced()
    assert hansard.sync(root, officer) == hansard.Synced()
    assert SECRET.encode() not in everything(dest.folder) + everything(officer)
    assert hansard.sync(dest.url, root).erased == 2
    assert segments(root) == segments(officer) == segments(dest.pulled())
    assert hansard.verify(root).ok


def test_a_record_that_arrives_first_keeps_the_content_out(root, dest, tmp_path):
    sess = record(root, texts=[SECRET])
    officer = shutil.copytree(root, tmp_path / "officer")
    erase(officer)
    (officer / "s1" / sess.path.name).unlink()
    hansard.sync(officer, dest.url)
    assert hansard.sync(root, dest.url).ok
    assert SECRET.encode() not in everything(dest.folder)
    assert hansard.verify(dest.pulled()).ok


def test_an_erasure_reaches_copies_under_other_prefixes(root, dest):
    record(root, texts=[SECRET])
    for pod in ("pod-a", "pod-b"):
        hansard.sync(root, f"{dest.url}/{pod}")
    erase(root)
    assert hansard.sync(root, dest.url).ok
    hansard.sync(root, f"{dest.url}/pod-a")
    assert SECRET.encode() not in everything(dest.folder)


def test_an_erasure_needs_its_record_and_its_key(root, dest):
    sess = record(root, texts=[SECRET], key="a key")
    hansard.sync(root, dest.url)
    erase(root, key="a key")
    alone = root.with_name("alone")
    (alone / "s1").mkdir(parents=True)
    shutil.copy(sess.path, alone / "s1")
    assert "no valid record" in hansard.sync(alone, dest.url, key="a key").problems[0]
    assert "--key-file" in hansard.sync(root, dest.url).problems[0]
    assert not hansard.sync(root, dest.url, key="another").ok
    assert SECRET.encode() in everything(dest.folder)
    assert hansard.sync(root, dest.url, key="a key") == hansard.Synced(erased=2)
    assert SECRET.encode() not in everything(dest.folder)


def test_a_hold_travels_and_makes_an_erasure_wait(root, dest):
    record(root, texts=[SECRET])
    hansard.sync(root, dest.url)
    counsel = dest.pulled()
    hansard.hold(counsel, by="counsel", reason="case 12")
    hansard.sync(counsel, dest.url)
    erase(root)
    assert "counsel put it on hold" in hansard.sync(root, dest.url).problems[0]
    assert SECRET.encode() in everything(dest.folder)
    hansard.hold(counsel, by="counsel", reason="settled", release=True)
    assert hansard.sync(counsel, dest.url).erased == 2
    assert SECRET.encode() not in everything(dest.folder)


def test_what_was_pruned_does_not_come_back_and_the_record_travels(root, dest, tmp_path):
    record(root)
    seal, stale = hansard.seal(root), shutil.copytree(root, tmp_path / "stale")
    prune(root)
    record(root, "s2")
    assert hansard.sync(stale, root) == hansard.Synced(pruned=1)
    assert hansard.sync(root, dest.url).ok
    assert hansard.sync(stale, dest.url) == hansard.Synced(pruned=1)
    pulled = dest.pulled()
    assert {path.name for path in pulled.iterdir()} == {".pruned", "s2"}
    assert hansard.verify(pulled, seal=seal).ok


def test_pruning_a_replica_deletes_nothing_from_the_archive(root, dest):
    record(root)
    kept = segments(root)
    hansard.sync(root, dest.url)
    prune(root)
    assert hansard.sync(root, dest.url).ok
    assert hansard.sync(dest.url, root) == hansard.Synced(pruned=1)
    assert not (root / "s1").exists()
    assert kept.items() <= segments(dest.pulled()).items()


def test_a_root_that_another_tool_uploaded_is_read_and_extended(root, tmp_path):
    with hansard.session(root, agent="ops-bot", session_id="s1") as sess:
        sess.note(SECRET)
        store = Place(shutil.copytree(root, tmp_path / "store"), "local://")
    assert hansard.sync(root, store.url) == hansard.Synced(lines=1)
    assert segments(store.pulled()) == segments(root)
    erase(root)
    assert hansard.sync(root, store.url).erased == 1
    assert SECRET.encode() not in everything(store.folder)


def test_no_name_leads_out_of_the_destination(root, tmp_path):
    sess, memory, url = record(root), fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    for folder in ("../up", "a/../../up", "..", "back\\slash", "good"):
        memory.pipe_file(f"{url}/{folder}/{sess.path.name}", sess.path.read_bytes())
    result = hansard.sync(url, tmp_path / "deep" / "dest")
    assert not result.ok
    assert list(segments(tmp_path / "deep")) == [f"dest/good/{sess.path.name}"]
    (tmp_path / "outside").mkdir()
    (tmp_path / "deep" / "dest" / "s1").symlink_to(tmp_path / "outside")
    shutil.rmtree(tmp_path / "deep" / "dest" / "good")
    assert "symbolic link" in hansard.sync(root, tmp_path / "deep" / "dest").problems[0]
    assert not any((tmp_path / "outside").iterdir())


def test_a_file_that_cannot_be_copied_is_reported_and_stops_no_other(root, dest):
    sess = record(root)
    (sess.dir / "w_aa.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    (sess.dir / "w_00.jsonl.gz").write_bytes(b"not gzip")
    result = hansard.sync(root, dest.url)
    assert (result.lines, len(result.problems)) == (12, 2)


def test_wrong_usage_is_refused(root, tmp_path):
    sess = record(root)
    for words in ((root, root / "in"), (root, sess.path), (tmp_path / "no", tmp_path / "d"), (root, "nosuch://x")):
        done = cli("sync", *words)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_only_a_url_needs_the_extra(root, tmp_path):
    record(root)
    program = "import sys; sys.modules['fsspec'] = None; from hansard._cli import main; sys.exit(main())"
    local, remote = (
        subprocess.run([sys.executable, "-c", program, "sync", root, to], capture_output=True, text=True)
        for to in (tmp_path / "dest", "memory://logs")
    )
    assert (local.returncode, local.stdout) == (0, "Copied 12 lines. Up to date.\n")
    assert (remote.returncode, "hansard-core[remote]" in remote.stderr) == (2, True)


def test_a_sidecar_waits_for_its_root_and_makes_a_last_round_when_told_to_stop(root, tmp_path):
    command = [sys.executable, "-m", "hansard", "sync", root, tmp_path / "dest", "--follow", "--interval=600", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as sidecar:
        try:
            assert not json.loads(sidecar.stdout.readline())["ok"]
            record(root)
            sidecar.send_signal(signal.SIGTERM)
            assert sidecar.wait(60) == 0
        finally:
            with suppress(ProcessLookupError):
                sidecar.kill()
    assert segments(tmp_path / "dest") == segments(root)


def test_it_finds_the_sessions_that_readers_find(root, tmp_path):
    record(root / "a" / "deep"), record(tmp_path / "linked", "s2"), record(root / ".hidden", "s3")
    record(root, "s4").dir.rename(root / "renamed")
    sess = record(root, "s5")
    sess.path.rename(sess.dir / "events.jsonl")
    record(tmp_path / "beside", "s6")
    (root / "link").symlink_to(tmp_path / "linked")
    (root / "a" / "up").symlink_to(tmp_path)
    hansard.export(root / "renamed", "jsonl", root / "export.jsonl")
    assert hansard.sync(root, tmp_path / "dest") == hansard.Synced(lines=48)
    assert {path.name for path in (tmp_path / "dest").iterdir()} == {each.value for each in hansard.scan(root, _sid)}


def _sid(view):
    return view.sid


def test_a_session_that_fails_does_not_hold_back_the_record_of_pruning(root, dest):
    record(root)
    prune(root)
    (record(root, "s2").dir / "w_00.jsonl.gz").write_bytes(b"not gzip")
    assert not hansard.sync(root, dest.url).ok
    assert (dest.folder / ".pruned").is_dir()


def test_a_segment_that_is_larger_than_a_batch_arrives_whole(root, dest):
    with hansard.session(root, agent="ops-bot", redact=False) as sess:
        for number in range(200):
            sess.note(f"{number} " + "word " * 10_000)
    assert sess.path.stat().st_size > 9 * 2**20
    assert hansard.sync(root, dest.url) == hansard.Synced(lines=202)
    assert segments(dest.pulled()) == segments(root)


def test_a_copy_is_not_pruned_while_its_writer_may_go_on(root, dest):
    copy = root.with_name("copy")

    def pruned(**options):
        assert hansard.sync(root, dest.url).ok
        assert hansard.sync(dest.url, copy).ok
        time.sleep(0.01)
        return hansard.prune(copy, timedelta(microseconds=1), **options)

    with hansard.session(root, agent="ops-bot") as sess:
        sess.note("early")
        assert "--unended" in pruned(delete=True).kept[0].obstacle
        assert len(pruned(unended=True).to_delete) == 1
    assert len(pruned().to_delete) == 1
    assert hansard.verify(copy).intact
    assert os.listdir(copy / sess.dir.name) == [sess.path.name]


def test_the_copy_of_a_writer_that_was_killed_is_pruned_on_request_and_stays_away(root, tmp_path):
    sess = record(root)
    sess.path.write_bytes(b"".join(sess.path.read_bytes().splitlines(keepends=True)[:-1]))
    hansard.sync(root, tmp_path / "dest")
    time.sleep(1)
    assert cli("prune", tmp_path / "dest", "--older-than", "1s", "--yes", "--unended").returncode == 0
    assert hansard.sync(root, tmp_path / "dest") == hansard.Synced(pruned=1)
    assert os.listdir(tmp_path / "dest") == [".pruned"]


@pytest.mark.parametrize("key", [None, "a key"])
def test_a_session_that_is_resumed_after_its_copy_was_pruned_is_only_a_caveat(root, tmp_path, key):
    dest, session = tmp_path / "dest", partial(hansard.session, root, agent="ops-bot", session_id="s1", key=key)
    with session() as sess:
        ask = sess.message(user_id="priya", text=SECRET)
    hansard.sync(root, dest)
    seal = hansard.seal(dest, key=key)
    time.sleep(0.01)
    hansard.prune(dest, timedelta(microseconds=1), delete=True, key=key)
    with session() as sess, sess.turn([ask]) as turn:
        turn.action(name="restart", args={}).result(status="ok")
    assert hansard.sync(root, dest).ok
    assert SECRET.encode() not in everything(dest)
    for path in (dest, dest / "s1"):
        result = hansard.verify(path, seal=seal, key=key)
        assert (result.status, [each.kind for each in result.caveats]) == ("unproven", ["pruned", "pruned"])
    [record_of_pruning] = (dest / ".pruned").iterdir()
    record_of_pruning.write_bytes(record_of_pruning.read_bytes().replace(b'"by":"', b'"by":"x'))
    assert {each.kind for each in hansard.verify(dest, seal=seal, key=key).problems} == {"reference", "seal"}


def test_a_record_of_pruning_excuses_nothing_in_an_archive_that_still_has_the_session(root, tmp_path):
    record(root)
    hansard.sync(root, tmp_path / "dest")
    prune(root)
    with hansard.session(root, agent="ops-bot", session_id="s1") as sess, sess.turn(["m_0123456789abcdef01"]):
        pass
    hansard.sync(root, tmp_path / "dest")
    assert [each.kind for each in hansard.verify(tmp_path / "dest").problems] == ["reference"]
