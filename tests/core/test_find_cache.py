"""The cache of find never changes a result, and holds no content."""

import gzip
import os
import random
import shutil
import time
import zlib
from contextlib import suppress

import pytest

import hansard
from hansard._store.log import Log, LogReader
from tests.core.tampering import edit, rechained, record, replaced

USERS = ("ana", "bo", "cy")
QUERIES = [
    *({"user": user} for user in (*USERS, "nobody")),
    {"user": "ana", "sources": True},
    {"tool": "deploy"},
    {"marker": ["self_approved", "altered", "via_correction"]},
    {"arg": "build=build_1*"},
    {"from_tool": True},
    {"text": "build_2"},
]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HANSARD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def settle():
    """Wait out a tick of the file system's clock, before which nothing is cached."""
    time.sleep(0.06)


class Root:
    """Sessions that cite one another, and the things that happen to them."""

    def __init__(self, path, seed):
        self.path, self.rng, self.causes = path, random.Random(seed), []

    def append(self, days_ago=0):
        rng = self.rng
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "time", lambda now=time.time: now() - days_ago * 86400)
            with hansard.session(self.path, agent="bot", session_id="old" if days_ago else rng.choice("pqr")) as sess:
                user, build = rng.choice(USERS), f"build_{rng.randrange(30)}"
                sess.join(user, f"Mx {rng.randrange(9)}")
                self.causes.append(sess.message(user_id=user, text=f"zebra ship {build}"))
                with sess.turn(rng.sample(self.causes, min(2, len(self.causes)))) as turn:
                    turn.action(name="fetch").result(output=f"zebra use host_{build}")
                    action = turn.action(name="deploy", args={"build": build, "host": f"host_{build}"})
                    edit = rng.choice([None, {"build": "build_17 zebra"}])
                    sess.review(action, user_id=rng.choice(USERS), decision="edited" if edit else "approved", args=edit)
                    action.result(args=rng.choice([None, {"build": "build_11"}]))
                self.causes.append(action)

    def segment(self):
        return self.rng.choice(sorted(self.path.glob("*/*.jsonl")) or [self.path / "none"])

    def edit(self):
        """Change a name in place, keeping the size and the modification time."""
        if (path := self.segment()).exists():
            before = path.stat()
            with path.open("r+b") as file:
                file.write(path.read_bytes().replace(b'"bo"', b'"cy"', 1))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def correct(self):
        target = self.rng.choice(self.causes)
        changes = [("name", "ping"), ("args", {"build": "build_19"})] if target.id[0] == "a" else [("user_id", "ana")]
        with suppress(hansard.HansardError):
            hansard.correct(self.path, f"{target.sid}/{target.id}", *self.rng.choice(changes), user_id="z", reason="r")

    def erase(self):
        with suppress(hansard.HansardError):
            hansard.erase(self.path, user=self.rng.choice(USERS), by="z", reason="asked", apply=True, force=True)

    def compress(self):
        if (path := self.segment()).exists():
            path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()

    def prune(self):
        hansard.prune(self.path, "30d", delete=True)

    def delete(self):
        shutil.rmtree(self.path / self.rng.choice("pq"), ignore_errors=True)
        self.append()


@pytest.mark.parametrize("seed", range(8))
def test_the_cached_answer_is_always_the_uncached_one(tmp_path, cache, seed):
    root = Root(tmp_path / "root", seed)
    for days_ago in (0, 0, 0, 0, 90):
        root.append(days_ago)
    root.causes = root.causes[:-2]
    changes = [root.append] * 2 + [
        root.correct,
        root.correct,
        root.erase,
        root.edit,
        root.compress,
        root.prune,
        root.delete,
    ]
    for change in root.rng.sample(changes, 7):
        settle()
        for query in root.rng.choices(QUERIES, k=8):
            assert list(hansard.find(root.path, **query)) == list(hansard.find(root.path, cache=False, **query))
        change()
    stored = [zlib.decompress(path.read_bytes()) for path in cache.glob("*.index")]
    assert stored
    assert not any(word in data for data in stored for word in (b"zebra", b"build_", b"Mx"))


@pytest.fixture
def root(tmp_path):
    made = Root(tmp_path / "root", 0)
    for _ in range(6):
        made.append()
    settle()
    return made.path


@pytest.mark.parametrize("query", QUERIES[:-1], ids=str)
def test_a_repeated_search_reads_no_session(tmp_path, monkeypatch, query):
    made = Root(tmp_path / "root", 0)
    monkeypatch.setattr(made.rng, "choice", lambda items, real=made.rng.choice: "p" if items == "pqr" else real(items))
    for _ in range(6):
        made.append()
    settle()
    first = list(hansard.find(made.path, **query))
    monkeypatch.delattr(Log, "blocks")
    monkeypatch.delattr(LogReader, "read")
    assert list(hansard.find(made.path, **query)) == first


def test_copies_of_a_segment_that_differ_only_in_their_words_are_both_read(tmp_path):
    original = record(tmp_path / "root" / "a").path
    copy = shutil.copytree(original.parent, tmp_path / "root" / "b" / "s1") / original.name
    edit(copy, lambda lines: rechained(replaced(lines, b'"payments"', b'"checkout"')))
    settle()
    for _ in ("first", "repeated"):
        assert {hit.args["service"] for hit in hansard.find(tmp_path / "root")} == {"payments", "checkout"}


def test_another_key_or_people_file_is_noticed(root, tmp_path):
    plain = list(hansard.find(root))
    assert all(hit.altered for hit in hansard.find(root, key="secret") if isinstance(hit, hansard.Hit))
    (tmp_path / "people.toml").write_text('[all]\nids = ["ana", "bo", "cy"]')
    joined = list(hansard.find(root, people=tmp_path / "people.toml"))
    assert joined == list(hansard.find(root, people=tmp_path / "people.toml", cache=False)) != plain


@pytest.mark.parametrize("harm", [lambda data: b"", lambda data: data[:-9], lambda data: zlib.compress(b"[1]")])
def test_a_damaged_cache_changes_nothing(root, cache, harm):
    expected = list(hansard.find(root, user="ana"))
    assert cache.stat().st_mode & 0o777 == 0o700
    for path in cache.glob("*.index"):
        path.write_bytes(harm(path.read_bytes()))
    assert list(hansard.find(root, user="ana")) == expected


def test_a_cache_that_cannot_be_written_changes_nothing(root, cache):
    cache.write_text("a file in the way")
    assert list(hansard.find(root, user="ana")) == list(hansard.find(root, user="ana", cache=False)) != []
