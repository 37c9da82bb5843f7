from datetime import date, timedelta

import pytest

import hansard
from hansard._model.times import parse_age
from tests.core.tampering import edit, kinds, record, replaced
from tests.support.logs import cli

WHY = {"by": "lee", "reason": "case 114"}


def test_a_held_session_outlives_pruning_until_it_is_released(tmp_path):
    held, _ = record(tmp_path, "s1", days_ago=3000), record(tmp_path, "s2", days_ago=3000)
    assert cli("hold", held.dir, "--by", "lee", "--reason", "case 114").returncode == 0
    hansard.hold(held.dir, by="sam", reason="case 115")
    result = hansard.prune(tmp_path, "7y", delete=True)
    assert ([each.sid for each in result.to_delete], result.ok) == (["s2"], True)
    assert "put it on hold" in result.kept[0].obstacle

    assert cli("hold", tmp_path, "--by", "kim", "--reason", "settled", "--release").returncode == 0
    transcript = cli("replay", held.dir).stdout
    assert "lee put the session on hold" in transcript
    assert "kim released the hold" in transcript
    assert hansard.verify(held.dir).intact
    hansard.erase(held.dir, user="priya", apply=True, **WHY)
    seal = hansard.seal(tmp_path)
    assert [each.sid for each in hansard.prune(tmp_path, "7y", delete=True).to_delete] == ["s1"]
    result = hansard.verify(tmp_path, seal=seal)
    assert (result.ok, kinds(result.caveats)) == (True, ["pruned"])


def test_a_release_needs_a_hold_and_a_hold_needs_the_key(tmp_path):
    record(tmp_path, "s1"), record(tmp_path, "s2", key="secret")
    files = set(tmp_path.rglob("*"))
    with pytest.raises(hansard.UsageError, match="with a key"):
        hansard.hold(tmp_path, **WHY)
    with pytest.raises(hansard.UsageError, match="is on hold"):
        hansard.hold(tmp_path, release=True, key="secret", **WHY)
    assert set(tmp_path.rglob("*")) == files
    assert [each.sid for each in hansard.hold(tmp_path, key="secret", **WHY)] == ["s1", "s2"]
    assert hansard.verify(tmp_path / "s1").intact
    assert hansard.verify(tmp_path / "s2", key="secret").intact


def test_a_hold_is_lifted_by_no_correction_and_no_altered_release(tmp_path):
    sess = record(tmp_path)
    [held] = hansard.hold(sess.dir, **WHY)
    with pytest.raises(hansard.UsageError, match="cannot be corrected"):
        hansard.correct(sess.dir, held.id, "releases", [held.id], user_id="eve", reason="lift")
    hansard.hold(sess.dir, by="kim", reason="settled", release=True)
    [release] = [path for path in sess.dir.iterdir() if b"settled" in path.read_bytes()]
    edit(release, lambda lines: replaced(lines, b"kim", b"lee"))
    assert "on hold" in hansard.erase(sess.dir, user="priya", force=True, **WHY).obstacles[0]


@pytest.mark.parametrize("years", [1, 4, 7])
def test_years_are_never_shorter_than_the_calendars(years):
    longest = max(date(start + years, 1, 1) - date(start, 1, 1) for start in range(2024, 2028))
    assert longest == parse_age(f"{years}y") == parse_age(f"{years} years") > timedelta(0)


def test_a_hold_and_its_release_count_in_each_folder_of_a_session(tmp_path):
    pods = [tmp_path / "pod-a", tmp_path / "pod-b"]
    for pod in pods:
        record(pod, "s1", days_ago=3000)
    hansard.hold(tmp_path, **WHY)
    assert [len(hansard.prune(root, "7y").to_delete) for root in (tmp_path, *pods)] == [0, 0, 0]
    hansard.hold(tmp_path, release=True, **WHY)
    assert [len(hansard.prune(root, "7y").to_delete) for root in (tmp_path, *pods)] == [1, 1, 1]
