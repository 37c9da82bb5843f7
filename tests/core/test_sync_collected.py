"""`sync` rebuilds segments from what a log collector gathered."""

import bz2
import gzip
import io
import json
import random
import sys
from contextlib import redirect_stdout, suppress
from functools import partial

import pytest

import hansard
from tests.core.syncing import everything, follow, record, segments
from tests.support.logs import cli

NOW = "2026-09-01T10:00:00.123456789Z"
NOISE = ["INFO: started", '{"level":"info","msg":"{\\"v\\":1}"}', '{"v":4}', "", "[" * 5000, '{"log": 3}', '"\\']


def pieces(line, size=16384):
    cut = [line[start : start + size] for start in range(0, len(line) or 1, size)]
    return [(piece, index < len(cut) - 1) for index, piece in enumerate(cut)]


def docker(line):
    for piece, more in pieces(line):
        yield json.dumps({"log": piece + "\n" * (not more), "stream": "stdout", "time": NOW}).replace("<", "\\u003c")
        yield json.dumps({"log": "a warning\n", "stream": "stderr", "time": NOW})


def cri(line):
    for piece, more in pieces(line):
        yield f"{NOW} stdout {'P' if more else 'F'} {piece}"
        yield f"{NOW} stderr F a warning"


def journald(line):
    for piece, more in pieces(line):
        message = list(piece.encode()) if len(piece) % 2 else piece
        yield json.dumps({"MESSAGE": message, "_STREAM_ID": "7a"} | ({"_LINE_BREAK": "line-max"} if more else {}))


COLLECTORS = {
    "bare": lambda line: [line],
    "prefixed": lambda line: [f'\x1b[36mweb-1 |\x1b[0m {NOW} "pod" {line} trailing\r'],
    "docker": docker,
    "cri": cri,
    "journald": journald,
    "aws-cli": lambda line: json.dumps({"events": [{"timestamp": 1, "message": line}]}, indent=4).splitlines(),
    "firehose": lambda line: [json.dumps({"logEvents": [{"message": json.dumps({"log": line, "pod": "a"})}]}) * 2],
}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


def mirrored(root, *arguments, **options):
    stream = io.StringIO()
    record(root, *arguments, mirror=stream, **options)
    return stream.getvalue().split("\n")[:-1]


def stream_of(lines):
    return io.BytesIO("\n".join(lines).encode())


@pytest.mark.parametrize("collector", COLLECTORS)
def test_mixed_shuffled_and_repeated_lines_give_the_segments_back(root, tmp_path, collector):
    texts = ['é <"quoted"> \u2028 \U0001f600\n', "long " * 8000]
    lines = [*mirrored(root, "s1", texts), *mirrored(root, "s1", key="a key"), *mirrored(root, 'sé "2"')] * 2 + NOISE
    random.Random(collector).shuffle(lines)
    rows = [row for line in lines for row in COLLECTORS[collector](line)]
    assert hansard.sync(stream_of(rows), tmp_path / "dest") == hansard.Synced(lines=36)
    assert segments(tmp_path / "dest") == segments(root)


def cut_at_bytes(row, size=16384):
    data = row.encode()
    return [data[start : start + size].decode(errors="replace") for start in range(0, len(data), size)]


def json_file(row):
    """Docker cuts at a number of bytes, and replaces each half of a character."""
    return [json.dumps({"log": text, "stream": "stdout", "time": NOW}) for text in cut_at_bytes(row + "\n")]


def cloud_logging(row):
    """A row that is JSON becomes a structure whose order is lost. This is `gcloud logging read --format=json`."""
    payload = {"textPayload": row}
    with suppress(ValueError, RecursionError):
        payload = {"jsonPayload": json.loads(row)}
    return json.dumps({"insertId": "a1", **payload, "timestamp": NOW}, indent=2, sort_keys=True).splitlines()


PLATFORMS = {
    "json-file": json_file,
    "cloud-logging": cloud_logging,
    "awslogs": lambda row: [json.dumps({"timestamp": 1, "message": text}) for text in cut_at_bytes(row)],
    "fluent-bit": lambda row: [
        json.dumps({"date": 1.5, "stream": "stdout", "_p": "PF"[not more], "log": text, "kubernetes": {"pod": "a"}})
        for text, more in pieces(row)
    ],
    "fluent-bit-in-cloudwatch": lambda row: [
        json.dumps({"logEvents": [{"message": each}]}) for each in PLATFORMS["fluent-bit"](row)
    ],
}
LONG = ["方" * 20_000, '"\\' * 6000, " " * 9000 + "x"]


def printed(root, *arguments, **options):
    with redirect_stdout(io.StringIO()) as stream:
        record(root, *arguments, mirror=sys.stdout, **options)
    return stream.getvalue().split("\n")[:-1]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_standard_output_survives_a_platform_that_parses_cuts_and_shuffles_it(root, tmp_path, platform):
    sent = printed(root, "é" * 100, LONG) * 2
    assert max(len(row.encode()) for row in sent) < 4096
    rows = [each for row in sent for each in PLATFORMS[platform](row)]
    random.Random(platform).shuffle(rows)
    assert hansard.sync(stream_of(rows), tmp_path / "dest").ok
    assert segments(tmp_path / "dest") == segments(root)


def test_a_piece_that_is_late_is_reported_and_one_that_was_edited_never_wins(root, tmp_path):
    rows = printed(root, "s1", ["long " * 2000])
    late = next(row for row in rows if '"piece":2' in row)
    rows.remove(late)
    (log := tmp_path / "0.log").write_text("\n".join([*rows, ""]))

    def write():
        with log.open("a") as file:
            file.write(f"{late.replace('long', 'song')}\n{late}\n")

    first, second, *_ = follow(log, tmp_path / "dest", [write])
    assert first.problems[0].endswith("a collector cut or reformatted it, so line 2 is missing")
    assert "line 2 fails the chain" in second.problems[0]
    assert segments(tmp_path / "dest") == segments(root)


@pytest.mark.parametrize("again", [bytes, gzip.compress])
def test_what_firehose_delivers_is_read_while_following(root, tmp_path, again):
    records = [{"messageType": "DATA_MESSAGE", "logEvents": [{"message": row}]} for row in printed(root, "s1", LONG)]
    (tmp_path / "part").write_bytes(again(b"".join(gzip.compress(json.dumps(each).encode()) for each in records)))
    assert follow(tmp_path / "part", tmp_path / "dest", [])[0].ok
    assert segments(tmp_path / "dest") == segments(root)


def test_a_record_like_dockers_whose_line_end_was_stripped_does_not_wait_for_more(root, tmp_path):
    rows = [json.dumps({"log": line, "stream": "stdout", "time": NOW}) + "\n" for line in mirrored(root)]
    (tmp_path / "0.log").write_text("".join(rows))
    assert follow(tmp_path / "0.log", tmp_path / "dest", [])[0].lines == 12


def test_a_file_a_folder_and_standard_input_are_read(root, tmp_path):
    lines = mirrored(root)
    (logs := tmp_path / "logs" / "pod").mkdir(parents=True)
    (logs / "app.jsonl").write_text("\n".join(lines[5:]), encoding="utf-8-sig")
    (logs / "app.log.1.gz").write_bytes(gzip.compress("\n".join(lines[:5]).encode()))
    (tmp_path / "all.log").write_text("\r\n".join(lines))
    for name, source in (("folder", tmp_path / "logs"), ("file", tmp_path / "all.log"), ("input", "-")):
        assert cli("sync", source, tmp_path / name, input="\n".join(lines)).returncode == 0
        assert segments(tmp_path / name) == segments(root)
    assert (
        cli("sync", "-", tmp_path / "followed", "--follow", "--interval=0.01", input="\n".join(lines)).returncode == 0
    )
    assert segments(tmp_path / "followed") == segments(root)
    assert "holds no log" in hansard.sync(stream_of(NOISE), tmp_path / "none").problems[0]


@pytest.mark.parametrize("scheme", ["", "local://"])
@pytest.mark.parametrize("seed", range(5))
def test_holes_are_reported_and_filled_by_later_runs(root, tmp_path, scheme, seed):
    lines, dest = mirrored(root), f"{scheme}{tmp_path}/dest"
    late = random.Random(seed).sample(lines[:-1], 4)
    result = hansard.sync(stream_of(line for line in lines if line not in late), dest)
    assert (result.lines, "missing" in result.problems[0]) == (8, True)
    assert [hansard.sync(stream_of([line]), dest).ok for line in late] == [False, False, False, True]
    assert hansard.sync(dest, tmp_path / "pulled").ok
    assert segments(tmp_path / "pulled") == segments(root)


def test_a_last_line_that_the_collector_cut_is_reported(root, tmp_path):
    lines = mirrored(root)
    [problem] = hansard.sync(stream_of([*lines[:-1], lines[-1][:-20]]), tmp_path / "dest").problems
    assert problem.endswith("line 12 is missing")


@pytest.mark.parametrize("key", [None, "a key"])
def test_an_edited_line_never_wins(root, tmp_path, key):
    lines = mirrored(root, key=key)
    edited = lines[1].replace("priya", "jordan")
    result = hansard.sync(stream_of([edited, *lines, edited]), tmp_path / "dest", key=key)
    assert "line 2 fails the chain" in result.problems[0]
    assert segments(tmp_path / "dest") == segments(root)


def test_without_the_key_neither_of_two_lines_is_chosen(root, tmp_path):
    lines = mirrored(root, key="a key")
    result = hansard.sync(stream_of([*lines, lines[1].replace("priya", "jordan")]), tmp_path / "dest")
    assert (result.lines, "none was copied" in result.problems[0]) == (11, True)


def test_a_line_inside_a_value_is_no_line(root, tmp_path):
    other = mirrored(tmp_path / "other", "forged")[0]
    stream = io.BytesIO()
    with hansard.session(root, agent="ops-bot", mirror=stream, redact=False) as sess:
        sess.message(user_id="sam", text=other, meta={"line": json.loads(other)})
    assert hansard.sync(io.BytesIO(stream.getvalue()), tmp_path / "dest").ok
    assert segments(tmp_path / "dest") == segments(root)


@pytest.mark.parametrize("name", ["../up", "/tmp", "..", ".pruned", "a/b", "", "a\\u0000b", "\\ud800"])
def test_names_that_are_no_file_names_are_refused(root, tmp_path, name):
    line = mirrored(root)[0]
    writer = json.loads(line)["w"]
    result = hansard.sync(stream_of([line.replace('"s1"', f'"{name}"'), line.replace(writer, name)]), tmp_path / "a/b")
    assert len(result.problems) == 2
    assert list((tmp_path / "a").rglob("*")) == [tmp_path / "a/b"]


def test_collected_lines_do_not_bring_erased_content_back(root, tmp_path):
    lines = mirrored(root, "s1", ["14 Elm Row"])
    hansard.erase(root, text="14 Elm Row", by="dpo", reason="on request", apply=True)
    assert hansard.sync(stream_of(lines), root) == hansard.Synced()
    assert b"Elm Row" not in everything(root)


def test_a_followed_file_may_grow_by_half_lines_and_be_rotated(root, tmp_path):
    data = "".join(f"{line}\n" for line in mirrored(root)).encode()
    (log := tmp_path / "logs" / "0.log").parent.mkdir()
    middle = data.index(b"\n", 1500) + 1

    def write(part):
        with log.open("ab") as file:
            file.write(part)

    steps = [partial(write, data[:500]), partial(write, data[500:middle]), partial(log.rename, f"{log}.1")]
    rounds = follow(log.parent, tmp_path / "dest", [*steps, partial(write, data[middle:])])
    assert all(each.ok for each in rounds)
    assert segments(tmp_path / "dest") == segments(root)


def test_a_followed_file_may_be_emptied_and_grow_past_its_old_size_between_rounds(root, tmp_path):
    first = "".join(f"{row}\n" for row in printed(root, "s1", "first"))
    later = "".join(f"{row}\n" for sid in ("s2", "s3") for row in printed(root, sid, "later"))
    (log := tmp_path / "0.log").write_text(first)
    assert follow(log, tmp_path / "dest", [partial(log.write_text, later)])[-1].ok
    assert segments(tmp_path / "dest") == segments(root)


@pytest.mark.parametrize(
    "reformat",
    [
        lambda line: json.dumps({"jsonPayload": json.loads(line)}, sort_keys=True),
        lambda line: '{},"{}"'.format(NOW, line.replace('"', '""')),
        lambda line: repr(json.loads(line)),
    ],
)
def test_lines_that_a_collector_reformatted_are_missed_unless_they_also_come_whole(root, tmp_path, reformat):
    lines = mirrored(root)
    result = hansard.sync(stream_of([*lines[:-1], reformat(lines[-1])]), tmp_path / "dest")
    assert [problem.endswith("line 12 is missing") for problem in result.problems] == [True]
    assert hansard.sync(stream_of([*map(reformat, lines), lines[-1]]), tmp_path / "dest").ok
    assert segments(tmp_path / "dest") == segments(root)


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lambda data: data.decode().encode("utf-16")])
def test_a_collected_file_is_read_or_reported_whatever_its_name(root, tmp_path, pack):
    lines = mirrored(root)
    (logs := tmp_path / "logs").mkdir()
    (logs / "part-1").write_text("\n".join(lines[:5]))
    (logs / "part-2").write_bytes(pack("\n".join(lines[5:]).encode()))
    result = hansard.sync(logs, tmp_path / "dest")
    assert (result.lines, result.ok) == ((12, True) if pack is gzip.compress else (5, False))
