"""What `sync` notes for later runs and rounds saves work, and never costs a line."""

import os
import random
import shutil
import sys
import time
from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest

import hansard
from hansard._sync import copies, drivers, folders, ledger, listing, places, rounds, session, watching
from tests.core.syncing import SECRET, erase, everything, follow, prune, record, segments

MANY = 44


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HANSARD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    root = tmp_path_factory.mktemp("recorded")
    for number in range(MANY):
        record(root, f"old{number}", texts=[])
    return root


@pytest.fixture
def root(recorded, tmp_path):
    shutil.copytree(recorded, tmp_path / "root")
    settle()
    return tmp_path / "root"


@pytest.fixture
def looks(monkeypatch):
    """Counts the calls that look at the folder or the files of an old session."""
    counts = Counter()

    def counting(name, call):
        def counted(path=".", *arguments, **options):
            counts[name] += f"{os.sep}old" in str(path)
            return call(path, *arguments, **options)

        return counted

    for name in ("stat", "scandir"):
        monkeypatch.setattr(os, name, counting(name, getattr(os, name)))
    return counts


def settle():
    time.sleep(0.06)


def test_a_new_run_asks_the_store_about_no_more_than_two_old_sessions_and_reads_no_old_folder(root, store, looks):
    hansard.sync(root, store.place.url)
    record(root, "new")
    store.calls.clear(), looks.clear()
    assert hansard.sync(root, store.place.url) == hansard.Synced(lines=12)
    assert len([path for _, path, _ in store.calls if "/old" in path]) == 2
    assert looks["scandir"] <= 2
    assert looks["stat"] < 2 * MANY + 10


def test_only_a_run_that_has_lost_its_ledger_lists_the_whole_store(root, store, tmp_path, cache, monkeypatch):
    monkeypatch.setattr("hansard._sync.rounds._MANY_UNCHANGED", 5)
    record(tmp_path / "other", "theirs")
    hansard.sync(tmp_path / "other", store.place.url)

    def lists_it_all():
        store.calls.clear()
        assert hansard.sync(root, store.place.url).ok
        return any("theirs" in path for _, path, _ in store.calls)

    assert not lists_it_all()
    for number in range(20):
        record(root, f"old{number}", texts=[])
    assert not lists_it_all()
    shutil.rmtree(cache)
    assert lists_it_all()


def test_the_listing_of_a_bucket_that_is_mostly_other_replicas_is_given_up():
    pages = []

    def call_s3(method, **request):
        pages.append(request)
        objects = [{"Key": f"logs/{len(pages)}/{number}", "Size": 1} for number in range(1000)]
        return {"Contents": objects, "IsTruncated": len(pages) < 5, "NextContinuationToken": "next"}

    fs = SimpleNamespace(
        protocol=("s3", "s3a"), split_path=lambda path: ("b", "logs", None), req_kw={}, call_s3=call_s3
    )
    assert (drivers.list_below(fs, "b/logs", 1500), len(pages)) == (None, 2)
    pages.clear()
    assert len(drivers.list_below(fs, "b/logs", 5001)) == 5000


@pytest.mark.parametrize("below", ["", "2026/pod-a"])
def test_a_run_on_a_new_machine_looks_at_no_old_session_of_a_root(root, tmp_path, cache, looks, below):
    shutil.copytree(root, tmp_path / "dest" / below)
    settle()
    for sid in ("first", "second", "third"):
        record(tmp_path / sid, sid)
        shutil.rmtree(cache, ignore_errors=True), looks.clear()
        assert hansard.sync(tmp_path / sid, tmp_path / "dest").lines == 12
        assert bool(looks.total()) == (sid == "first")
    assert hansard.verify(tmp_path / "dest").intact
    assert ".sync" not in hansard.prune(tmp_path / "dest", "1d").not_sessions


@pytest.mark.parametrize("forget", [erase, prune], ids=["erased", "pruned"])
@pytest.mark.parametrize("place", ["a", "known/deep", "known/deep/er", "empty"])
def test_content_does_not_come_back_beside_a_copy_that_was_nested_since_the_last_run(root, tmp_path, forget, place):
    dest, stale = tmp_path / "dest", tmp_path / "stale"
    record(dest / "known" / "deep", "other"), (dest / "empty").mkdir()
    settle()
    hansard.sync(root, dest)
    record(stale, texts=[SECRET])
    forget(shutil.copytree(stale, dest / place, dirs_exist_ok=True))
    for _ in range(2):
        assert hansard.sync(stale, dest).lines == 0
    assert SECRET.encode() not in everything(dest)


def test_a_session_is_extended_wherever_and_under_whatever_name_a_root_has_it(root, tmp_path):
    dest = tmp_path / "dest"
    with hansard.session(root, agent="ops-bot", session_id="s1") as sess:
        hansard.sync(root, dest)
        at = dest / "s1"
        for to in ("renamed", "a/s1", "a/b/other"):
            (dest / to).parent.mkdir(exist_ok=True)
            at = at.rename(dest / to)
            settle()
            for _ in range(2):
                sess.note("more")
                assert hansard.sync(root, dest) == hansard.Synced(lines=1)
            assert (at / sess.path.name).read_bytes() == sess.path.read_bytes()


def test_an_erasure_reaches_a_copy_inside_another_session_at_once(root, tmp_path):
    dest = tmp_path / "dest"
    sess = record(root, texts=[SECRET])
    hansard.sync(root, dest)
    shutil.copytree(sess.dir, dest / "old7" / "s1")
    erase(root)
    assert hansard.sync(root, dest).ok
    assert SECRET.encode() not in everything(dest)


def test_a_record_inside_another_session_is_obeyed_once_the_notes_expire(root, tmp_path, monkeypatch):
    dest = tmp_path / "dest"
    sess = record(root, texts=[SECRET])
    hansard.sync(root, dest)
    erase(shutil.copytree(sess.dir, dest / "old7" / "inside"))
    monkeypatch.setattr(places, "TRUSTED_S", 0)
    assert hansard.sync(root, dest).erased == 2
    assert SECRET.encode() not in everything(dest)


@pytest.mark.parametrize("forget", [erase, prune], ids=["erased", "pruned"])
@pytest.mark.parametrize("kind", ["root", "store", "collected"])
def test_old_lines_do_not_come_back_beside_a_copy_inside_another_session(root, tmp_path, monkeypatch, forget, kind):
    dest, stale = tmp_path / "dest", tmp_path / "stale"
    sess = record(stale, texts=[SECRET])
    monkeypatch.setattr(session, "_RECENT_S", -2)
    hansard.sync(root, dest)
    forget(shutil.copytree(stale, dest / "old7" / "inside"))
    source = {"root": stale, "store": f"local://{stale}", "collected": sess.path}[kind]
    result = hansard.sync(source, dest)
    assert (result.lines, result.problems) == (0, [])
    assert SECRET.encode() not in everything(dest)


def emptied(dest, backup, root):
    for folder in dest.folder.glob("[!.]*"):
        shutil.rmtree(folder)


def restored(dest, backup, root):
    shutil.rmtree(dest.folder)
    shutil.copytree(backup, dest.folder)


def rolled_back(dest, backup, root):
    shutil.rmtree(dest.folder / "new")


def half_migrated(dest, backup, root):
    dest.folder.rename(old := backup.with_name("before"))
    shutil.copytree(old, dest.folder, ignore=shutil.ignore_patterns("old2?"))


@pytest.mark.parametrize("mishap", [emptied, restored, rolled_back, half_migrated])
@pytest.mark.parametrize("following", [False, True])
def test_a_destination_that_lost_sessions_gets_them_again(root, dest, tmp_path, mishap, following):
    hansard.sync(root, dest.url)
    backup = shutil.copytree(dest.folder, tmp_path / "backup")
    steps = [partial(record, root, "new"), lambda: (mishap(dest, backup, root), record(root, "newer"))]
    if following:
        assert follow(root, dest.url, steps)[-1].ok
    else:
        assert all((step(), hansard.sync(root, dest.url))[1].ok for step in steps)
    assert segments(dest.pulled()) == segments(root)


def test_a_store_that_was_rolled_back_is_noticed_after_a_run_that_only_compared(root, store):
    url = store.place.url
    hansard.sync(root, url), record(root, "new"), hansard.sync(root, url)
    os.utime(next((root / "old5").glob("w_*")))
    assert hansard.sync(root, url) == hansard.Synced()
    shutil.rmtree(store.place.folder / "new")
    assert hansard.sync(root, url) == hansard.Synced(lines=12)


def test_a_sidecar_erases_again_what_a_backup_brought_back(root, dest, tmp_path):
    record(root, texts=[SECRET]), record(root, "later")
    folder, backup, left = dest.folder / "s1", tmp_path / "backup", []
    steps = [
        lambda: (shutil.copytree(folder, backup), erase(root)),
        lambda: (shutil.rmtree(folder), backup.rename(folder), record(root, "new")),
        lambda: left.append(SECRET.encode() in everything(dest.folder)),
    ]
    assert [each.erased for each in follow(root, dest.url, steps)[:3]] == [0, 2, 2]
    assert left == [False]


def test_an_erasure_does_not_make_a_sidecar_compare_everything(root, dest, monkeypatch):
    record(root, texts=[SECRET])
    cleared, seen = [], []
    monkeypatch.setattr(ledger.Ledger, "clear", lambda self: cleared.append(self))
    follow(root, dest.url, [partial(erase, root), partial(record, root, "new"), lambda: seen.extend(cleared)])
    assert not seen


def test_a_sidecar_that_stops_sends_again_whatever_was_deleted(root, dest):
    results = follow(root, dest.url, [partial(shutil.rmtree, dest.folder / "old30")])
    assert (sum(each.lines for each in results[1:]), results[-1].ok) == (2, True)


def test_a_sidecar_that_stops_sends_a_session_whose_conflict_was_cleared_away(root, dest, tmp_path):
    sess, forged = record(root), tmp_path / "forged" / "s1"
    forged.mkdir(parents=True)
    (forged / sess.path.name).write_bytes(
        sess.path.read_bytes().splitlines(keepends=True)[3].replace(b'"ts":"2', b'"ts":"1')
    )
    hansard.sync(forged.parent, dest.url)
    results = follow(root, dest.url, [partial(shutil.rmtree, dest.folder / "s1")])
    assert (results[0].ok, results[-1].ok) == (False, True)
    assert segments(dest.pulled()) == segments(root)


def test_a_sidecar_checks_all_of_a_root_once_a_minute(root, tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "_CHECK_S", 0)
    assert follow(root, tmp_path / "dest", [partial(shutil.rmtree, tmp_path / "dest" / "old30")])[1].lines == 2


def test_a_run_that_is_cut_off_while_refilling_a_store_leaves_the_next_to_finish(root, store):
    hansard.sync(root, store.place.url)
    shutil.rmtree(store.place.folder)
    store.changes, store.fails_at = 0, MANY - 10
    assert not hansard.sync(root, store.place.url).ok
    store.fails_at = None
    assert hansard.sync(root, store.place.url) == hansard.Synced(lines=20)


def test_one_deleted_session_is_restored_by_a_full_run_or_when_the_ledger_expires(root, store, monkeypatch):
    hansard.sync(root, store.place.url)
    shutil.rmtree(store.place.folder / "old30")
    assert hansard.sync(root, store.place.url, full=True).lines == 2
    shutil.rmtree(store.place.folder / "old31")
    monkeypatch.setattr(ledger, "TRUSTED_S", 0)
    assert hansard.sync(root, store.place.url).lines == 2


def test_a_root_gets_back_a_file_that_was_deleted_or_cut_short_from_the_next_run(root, tmp_path):
    hansard.sync(root, tmp_path / "dest")
    next((tmp_path / "dest" / "old30").iterdir()).unlink()
    os.truncate(next((tmp_path / "dest" / "old31").iterdir()), 20)
    assert hansard.sync(root, tmp_path / "dest") == hansard.Synced(lines=4)


@pytest.mark.parametrize("seed", range(2))
def test_notes_that_are_lost_damaged_or_stale_change_nothing(root, dest, cache, seed):
    chance, earlier = random.Random(seed), {}
    for _ in range(8):
        record(root / chance.choice(["", "pod"]), f"old{chance.randrange(2 * MANY)}", texts=[])
        assert hansard.sync(root, dest.url).ok
        for path in [*cache.glob("sync-*"), *dest.folder.glob(".sync/*")]:
            data = path.read_bytes()
            at = chance.randrange(len(data) + 1)
            path.write_bytes(
                chance.choice([data, data[:at], data[:at] + b"?" + data[at + 1 :], earlier.setdefault(path, data)])
            )
    assert sorted(segments(dest.pulled()).values()) == sorted(segments(root).values())


def test_a_cache_that_cannot_be_written_is_done_without(root, dest, cache):
    cache.write_text("a file")
    assert [hansard.sync(root, dest.url, full=full).lines for full in (False, False, True)] == [2 * MANY, 0, 0]
    results = follow(root, dest.url, [lambda: (emptied(dest, None, root), record(root, "new"))])
    assert results[1] == hansard.Synced(lines=2 * MANY + 12)


def test_the_record_of_pruning_is_fetched_once(root, store, tmp_path):
    stale = shutil.copytree(root, tmp_path / "stale")
    prune(root)
    hansard.sync(root, store.place.url)
    assert hansard.sync(stale, store.place.url) == hansard.Synced(pruned=MANY)
    store.calls.clear()
    assert hansard.sync(stale, store.place.url) == hansard.Synced(pruned=MANY)
    assert store.bytes("get") == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems look at every folder")
def test_a_round_looks_only_at_what_changed(root, tmp_path, looks, monkeypatch):
    monkeypatch.setattr(listing, "FEW", 0)
    monkeypatch.setattr(listing, "SWEEP_S", 1e9)
    hansard.sync(root, tmp_path / "dest")
    counts = []
    steps = [lambda: (record(root, "new"), looks.clear()), lambda: counts.append(looks.total())]
    assert follow(root, tmp_path / "dest", steps)[1].lines == 12
    assert counts[0] <= 1


def deaf(monkeypatch):
    monkeypatch.setattr(watching.Watch, "changes", lambda self: watching.Changes())
    monkeypatch.setattr(listing, "SWEEP_S", 1e-9)


SYSTEMS = {
    "watched": lambda monkeypatch: monkeypatch.setattr(listing, "FEW", 0),
    "out of watches": lambda monkeypatch: monkeypatch.setattr(watching.Watch, "add", lambda self, path: False),
    "not Linux": lambda monkeypatch: monkeypatch.setattr(sys, "platform", "darwin"),
    "a network's disk": deaf,
}


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("seed", range(2))
def test_the_next_round_copies_a_change_of_any_kind(root, tmp_path, monkeypatch, system, seed):
    SYSTEMS[system](monkeypatch)
    chance, expected = random.Random(seed), []
    sess = hansard.session(root, agent="ops-bot")

    def somewhere():
        return chance.choice([root, root / "pod", root / "a" / "b", root / "old1"])

    def arrive(put):
        record(outside := tmp_path / f"out{len(expected)}", f"n{len(expected)}", texts=[])
        (place := somewhere()).mkdir(parents=True, exist_ok=True)
        put(outside, place / outside.name)
        return 2

    def move():
        record(root, "moving", texts=[]).dir.rename(root / f"moved{len(expected)}")
        return 2

    def replace_folder():
        shutil.rmtree(root / "pod", ignore_errors=True)
        return bool(record(root / "pod", "again", texts=[])) * 2

    changes = [
        lambda: bool(sess.note("more")),
        lambda: bool(record(somewhere(), f"old{chance.randrange(2, 2 * MANY)}", texts=[])) * 2,
        partial(arrive, os.rename),
        partial(arrive, os.symlink),
        move,
        replace_folder,
    ]
    with sess:
        rounds = follow(root, tmp_path / "dest", [lambda: expected.append(chance.choice(changes)())] * 25)
    assert [(each.lines, each.problems) for each in rounds[1:26]] == [(lines, []) for lines in expected]


def test_a_sidecar_stops_relying_on_a_watch_that_missed_a_change(root, tmp_path, monkeypatch):
    deaf(monkeypatch)
    resume = partial(record, root, "old5", texts=[])
    steps = [resume, lambda: monkeypatch.setattr(listing.Listing, "_due", lambda self: []), resume]
    assert [each.lines for each in follow(root, tmp_path / "dest", steps)[1:4]] == [2, 0, 2]


@pytest.mark.parametrize("name", ["{}", "export.jsonl"])
def test_a_file_that_was_empty_when_first_seen_goes_to_the_session_that_it_names(root, tmp_path, name):
    sess = record(tmp_path / "elsewhere")
    (root / "upload").mkdir()
    (file := root / "upload" / name.format(sess.path.name)).touch()
    settle()
    follow(root, tmp_path / "dest", [partial(shutil.copyfile, sess.path, file)])
    assert segments(tmp_path / "dest" / "s1") == segments(sess.dir)


def test_a_sidecar_copies_a_linked_volume_whenever_it_is_there(root, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "SWEEP_S", 1e-9)
    away, mounted = tmp_path / "away", tmp_path / "mounted"
    record(away)
    (root / "volume").symlink_to(mounted)
    settle()
    assert follow(root, tmp_path / "dest", [partial(away.rename, mounted)])[1].lines == 12


def test_a_record_of_pruning_does_not_overtake_lines_that_the_watch_missed(root, tmp_path, monkeypatch):
    record(replica := tmp_path / "replica", "first"), prune(replica)
    hansard.sync(replica, root)
    monkeypatch.setattr(watching.Watch, "changes", lambda self: watching.Changes({str(root / ".pruned")}))
    monkeypatch.setattr(listing.Listing, "_due", lambda self: [])
    step = lambda: (record(replica), hansard.sync(replica, root), prune(replica), hansard.sync(replica, root))  # noqa: E731
    follow(root, tmp_path / "dest", [step])
    assert segments(tmp_path / "dest") == segments(root)


def test_a_mark_without_its_segment_does_not_keep_a_session_from_being_pruned(tmp_path):
    sess = record(tmp_path / "dest")
    (sess.dir / ".w_killed.jsonl.unended").touch()
    prune(tmp_path / "dest")
    assert not sess.dir.exists()


def test_a_hold_under_another_prefix_of_a_store_makes_an_erasure_wait(tmp_path, store):
    record(root := tmp_path / "one", texts=[SECRET])
    hansard.hold(counsel := shutil.copytree(root, tmp_path / "counsel"), by="counsel", reason="case 12")
    hansard.sync(counsel, f"{store.place.url}/pod-a")
    erase(root)
    assert "counsel put it on hold" in hansard.sync(root, store.place.url).problems[0]
    assert SECRET.encode() in everything(store.place.folder)


@pytest.mark.parametrize("following", [False, True])
def test_a_disk_whose_folders_keep_their_times_hides_nothing(root, tmp_path, monkeypatch, following):
    monkeypatch.setattr(folders, "folder_version", lambda status: "as on a bucket that is mounted")
    monkeypatch.setattr(listing, "folder_version", folders.folder_version)
    steps = [partial(record, root, sid, texts=[]) for sid in ("old5", "new")]
    if following:
        results = follow(root, tmp_path / "dest", steps)
    else:
        results = [(step(), hansard.sync(root, tmp_path / "dest"))[1] for step in [settle, *steps]]
    assert [each.lines for each in results[:3]] == [2 * MANY, 2, 2]


def test_what_is_pruned_in_the_middle_of_a_round_does_not_come_back(root, dest, monkeypatch):
    hansard.sync(root, dest.url)
    officer, run = dest.pulled(), session.SessionSync.run

    def prune_first(*arguments):
        monkeypatch.setattr(session.SessionSync, "run", run)
        prune(officer), hansard.sync(officer, dest.url), emptied(dest, None, root)
        run(*arguments)

    monkeypatch.setattr(session.SessionSync, "run", prune_first)
    monkeypatch.setattr(rounds, "_PARALLEL_SESSIONS", 1)
    monkeypatch.setattr(session, "_RECENT_S", -2)
    assert hansard.sync(root, dest.url, full=True) == hansard.Synced(pruned=MANY)
    assert not list(dest.folder.glob("old*"))


def test_a_session_that_is_deleted_while_the_store_is_down_is_reported(root, store):
    steps = [
        lambda: (setattr(store, "down", True), record(root, "brief")),
        lambda: (shutil.rmtree(root / "brief"), setattr(store, "down", False)),
    ]
    assert follow(root, store.place.url, steps)[2].problems == [
        "session brief left the source before its copy was known to be whole"
    ]


def test_lines_that_another_run_stored_stay_when_the_copies_part_ways(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "BATCH_BYTES", 1)
    sess, dest = record(root := tmp_path / "one"), tmp_path / "dest"
    lines, stored = sess.path.read_bytes().splitlines(keepends=True), dest / "s1" / sess.path.name
    theirs = record(tmp_path / "other").path.read_bytes().splitlines(keepends=True)[5:]
    sess.path.write_bytes(b"".join(lines[:3]))
    step = lambda: (stored.write_bytes(b"".join(lines[:3] + theirs)), sess.path.write_bytes(b"".join(lines)))  # noqa: E731
    assert not follow(root, dest, [step])[1].ok
    assert stored.read_bytes() == b"".join(lines[:5] + theirs)
