"""Logs as they are found: re-saved, copied, crashed and damaged."""

import json
import resource
import shutil
from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hansard
from hansard._model.events import CLASSES
from hansard._model.schema import event_from_json, events_after
from hansard._store.reader import MAX_LINE_BYTES, SegmentReader
from tests.core.tampering import edit, lines_of, record, replaced
from tests.support.logs import Script, cli


def read(folder):
    damage = []
    return list(hansard.read_session(folder, on_damage=damage.append)), damage


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n \n" + data.replace(b"\n", b"\n\r\n"),
        bytes.rstrip,
    ],
)
def test_a_resaved_log_reads_the_same(tmp_path, resave):
    sess = record(tmp_path)
    before = read(sess.dir)
    sess.path.write_bytes(resave(sess.path.read_bytes()))
    assert read(sess.dir) == before


def test_a_log_in_another_encoding_gets_a_message_that_says_so(tmp_path):
    sess = record(tmp_path)
    sess.path.write_text(sess.path.read_text("utf-8"), "utf-16")
    assert "not UTF-8" in read(sess.dir)[1][0].reason


def test_stray_files_and_copies_add_nothing(tmp_path, monkeypatch):
    sess = record(tmp_path)
    before = read(sess.dir)
    (sess.dir / ".DS_Store").write_bytes(b"\0\0")
    (sess.dir / f"._{sess.path.name}").write_bytes(b"\0\5")
    (sess.dir / "rows.jsonl").write_text('{"row": 1}\n')
    (sess.dir / "w_folder.jsonl").mkdir()
    (sess.dir / "export.jsonl").write_text("".join(json.dumps(vars(each) | {"x": 1}) + "\n" for each in before[0]))
    shutil.copy(sess.path, sess.dir / f"{sess.path.stem} (1).jsonl")
    monkeypatch.chdir(sess.dir.rename(tmp_path / "renamed"))
    assert read(".") == before


def test_a_segment_reads_under_any_name(tmp_path):
    sess = record(tmp_path)
    sess.path.rename(sess.dir / "attachment.jsonl")
    assert len(read(sess.dir)[0]) == 7


def test_a_torn_last_line_is_told_from_damage(tmp_path):
    sess = record(tmp_path)
    edit(sess.path, lambda lines: [lines[0], lines[1][: lines[1].index(b"caf") + 4]])
    torn = []
    assert len(list(hansard.read_session(sess.dir, on_truncated=torn.append))) == 1
    assert torn == [f"{sess.path}:2: the last line is incomplete"]


@pytest.mark.parametrize(
    "bad",
    [b"garbage", b"\xff\xfe", b"\0" * 500, b"[]", b"{}", b'{"v":5}', b"[" * 200_000, b"9" * 5000, b"{},{}"],
    ids=lambda bad: ascii(bad[:8]),
)
@pytest.mark.parametrize("at", [0, 3])
def test_a_damaged_line_hides_no_other(tmp_path, bad, at):
    sess = record(tmp_path)
    edit(sess.path, lambda lines: [*lines[:at], bad + b"\n", *lines[at + 1 :]])
    events, damage = read(sess.dir)
    assert (len(events), [(each.line, each.torn) for each in damage]) == (6, [(at + 1, False)])


def test_lines_that_are_json_only_together_are_not_events(tmp_path):
    sess = record(tmp_path)
    first, second, third, fourth, *rest = lines_of(sess.path)
    split = second.replace(b',"user_id"', b'\n"user_id"')
    sess.path.write_bytes(b"".join([first, split, third.rstrip() + b"," + fourth, *rest]))
    events, damage = read(sess.dir)
    assert ([event.seq for event in events], [each.line for each in damage]) == ([1, 5, 6, 7], [2, 3, 4])


def test_a_newer_format_is_refused(tmp_path):
    sess = record(tmp_path)
    edit(sess.path, lambda lines: replaced(lines, b'"v":4', b'"v":5'))
    with pytest.raises(hansard.SchemaVersionError, match=r"version 5.*upgrade"):
        read(sess.dir)


def test_fields_of_the_wrong_type_are_mended_and_unknown_ones_kept(tmp_path):
    script = Script()
    script.add(0, "message", user_id=7, text=None, colour="red", mono=10**400)
    script.add(1, "message", text=["a"])
    script.act(2, "t", args=[1], caused_by="e0001")
    script.add(3, "later.type", size=3)
    first, second, action, later = read(script.save(tmp_path))[0]
    assert (first.user_id, first.text, first.colour, first.mono) == ("7", "", "red", 0)
    assert (second.user_id, second.text) == (hansard.UNKNOWN, '["a"]')
    assert (action.args, action.caused_by) == ({"value": [1]}, ["e0001"])
    assert (type(later), later.size) == (hansard.UnknownEvent, 3)


def test_segments_merge_by_time_and_each_keeps_its_own_order(tmp_path):
    script = Script()
    for at, writer, text in [(1, "w_b", "2"), (1, "w_a", "1"), (5, "w_a", "4"), (2, "w_a", "5"), (3, "w_b", "3")]:
        script.say(at, "priya", text, w=writer)
    assert "".join(event.text for event in read(script.save(tmp_path))[0]) == "12345"


def test_more_segments_than_file_handles(tmp_path):
    script = Script()
    for number in range(600):
        script.say(number, "priya", "go " * 400, w=f"w_{number % 200}")
    folder = script.save(tmp_path)
    run = cli("replay", folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)))
    assert (run.returncode, run.stderr) == (0, "")
    assert [event.mono for event in read(folder)[0]] == list(range(600))


def test_a_gigabyte_line_is_reported_within_500_mb(tmp_path):
    sess = record(tmp_path)
    lines = lines_of(sess.path)
    with open(sess.path, "wb") as file:
        file.writelines(lines[:3])
        file.seek(2**30)  # a hole, which takes no disk
        file.writelines([b"\n", *lines[3:]])
    run = cli("verify", sess.dir, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (500 * 10**6,) * 2))
    assert f"{sess.path}:4: the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB" in run.stdout
    assert "1 problem in 7 events" in run.stdout
    sess.path.unlink()


@pytest.fixture(scope="module")
def segment(tmp_path_factory):
    path = record(tmp_path_factory.mktemp("reading")).path
    return path, path.read_bytes(), read(path.parent)[0]


@given(block=st.integers(1, 3000), cuts=st.lists(st.integers(0, 2500)))
def test_a_growing_segment_is_read_once_however_it_arrives(segment, block, cuts):
    path, data, expected = segment
    events, damage = [], []
    reader = SegmentReader(path, damage.append, block=block, live=True)
    for cut in [*sorted(cuts), len(data)]:
        path.write_bytes(data[:cut])
        events += reader.events()
    assert (events, damage) == (expected, [])


@pytest.mark.parametrize("between", [b",", b",0,"])
def test_a_value_that_runs_on_into_the_next_line_is_damage(tmp_path, between):
    sess = record(tmp_path)
    first, second, third, fourth, *rest = lines_of(sess.path)
    run_on = second.replace(b',"user_id"', b',"x":[1\n2],"user_id"')
    sess.path.write_bytes(b"".join([first, run_on, third.rstrip() + between + fourth, *rest]))
    events, damage = read(sess.dir)
    assert ([event.seq for event in events], [each.line for each in damage]) == ([1, 5, 6, 7], [2, 3, 4])


MISSING = object()
ODD_VALUES = [MISSING, None, True, 3, 4.0, 10**400, "", "correction", "2027-01-02T03:04:05", [], ["a"], ["a", 1], {}]


def test_a_line_reads_the_same_in_a_block_as_by_itself_whatever_is_wrong_with_it(tmp_path):
    lines, taken = lines_of(record(tmp_path).path), 0
    for before, line in pairwise(lines):
        last, sound = event_from_json(json.loads(before)), json.loads(line)
        for name, value in product({*sound, *CLASSES[sound["type"]].FIELDS, "erased"}, ODD_VALUES):
            fields = {key: each for key, each in (sound | {name: value}).items() if each is not MISSING}
            for event in events_after(last, [dict(fields)]):
                faults, taken = [], taken + 1
                alone = event_from_json(fields, faults)
                assert (event, type(event), event.at, faults) == (alone, type(alone), alone.at, [])
                assert (event.sid, event.w, event.seq - 1) == (last.sid, last.w, last.seq)
    assert taken > 100
