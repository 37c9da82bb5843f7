import os
import shutil
import stat
import subprocess
import sys

import pytest

from hansard import UsageError
from hansard._views.outfile import replacing
from tests.support.logs import Script


def write(path, text="new"):
    with replacing(path) as temporary:
        temporary.write_text(text)


@pytest.fixture
def segment(tmp_path):
    script = Script()
    script.say(0, "priya")
    return script.save(tmp_path / "sessions") / "w_1.jsonl"


def test_the_file_appears_whole_and_private(tmp_path):
    out = tmp_path / "out.html"
    out.write_text("old")
    with replacing(out) as temporary:
        assert temporary.parent == tmp_path
        temporary.write_text("new")
        assert out.read_text() == "old"
    assert out.read_text() == "new"
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert os.listdir(tmp_path) == ["out.html"]


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_leaves_everything_as_it_was(tmp_path, failure):
    def fail():
        with replacing(tmp_path / "out.html") as temporary:
            temporary.write_text("half")
            raise failure

    (tmp_path / "out.html").write_text("old")
    with pytest.raises(failure):
        fail()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.html": "old"}


def test_a_symbolic_link_is_followed(tmp_path):
    (tmp_path / "latest.html").symlink_to("monday.html")
    write(tmp_path / "latest.html")
    assert (tmp_path / "latest.html").is_symlink()
    assert (tmp_path / "monday.html").read_text() == "new"


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_a_segment_is_never_overwritten(tmp_path, segment, link):
    before, out = segment.read_bytes(), segment
    if link:
        link(segment, out := tmp_path / "out.html")
    with pytest.raises(UsageError, match="never overwritten"):
        write(out)
    assert segment.read_bytes() == out.read_bytes() == before


def test_a_renamed_segment_is_still_a_segment(tmp_path, segment, sess):
    with pytest.raises(UsageError, match="never overwritten"):
        write(segment.rename(segment.with_name("first.jsonl")))
    with pytest.raises(UsageError, match="never overwritten"):
        write(shutil.copy(next(sess.dir.glob("w_*.jsonl")), tmp_path / "kept.jsonl"))


def test_a_session_folder_takes_anything_but_jsonl(tmp_path, segment):
    (tmp_path / "link.txt").symlink_to(segment.with_name("out.jsonl"))
    for out in (segment.with_name("out.jsonl"), tmp_path / "link.txt"):
        with pytest.raises(UsageError, match="part of the session"):
            write(out)
    write(segment.with_name("report.html"))
    assert sorted(os.listdir(segment.parent)) == ["report.html", "w_1.jsonl"]


def test_an_earlier_export_can_be_replaced(tmp_path, segment):
    write(tmp_path / "out.jsonl", segment.read_text())
    write(tmp_path / "other.jsonl")
    write(tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == "new"


@pytest.mark.parametrize(("name", "reason"), [("", "is a folder"), ("new/", "is a folder"), ("no/out", "no folder")])
def test_a_place_that_cannot_hold_a_file_is_refused(tmp_path, name, reason):
    with pytest.raises(UsageError, match=reason):
        write(f"{tmp_path}/{name}")
    assert not os.listdir(tmp_path)


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write(pipe)
        assert reader.read() == "new"
    assert pipe.is_fifo()


def test_standard_output_is_written_to_wherever_it_leads(tmp_path):
    program = "from hansard._views.outfile import *\nwith replacing('/dev/stdout') as file: file.write_text('new')"
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command) == b"new"
    (tmp_path / "all.txt").write_text("old ")
    with open(tmp_path / "all.txt", "a") as appended:
        subprocess.run(command, stdout=appended, check=True)
    assert (tmp_path / "all.txt").read_text() == "old new"
