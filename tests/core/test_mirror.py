"""`mirror=` copies each stored line to a stream, and a stream's failure costs only the copy."""

import io
import os
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import pytest

import hansard
from tests.core.syncing import segments

TEXTS = ["café 你好 \u2028 \r\n", "long " * 5000]


def record(root, mirror):
    with hansard.session(root, agent="bot", mirror=mirror) as sess:
        for text in TEXTS:
            sess.note(text)
    return sess


@pytest.mark.parametrize(
    "options",
    [{"mode": "wb"}, {"mode": "wb", "buffering": 0}, {"mode": "w", "encoding": "ascii", "newline": "\r\n"}],
)
def test_a_file_gets_the_stored_bytes_at_once(tmp_path, options):
    with open(tmp_path / "copy", **options) as stream:
        sess = record(tmp_path / "root", stream)
        assert (tmp_path / "copy").read_bytes() == sess.path.read_bytes()


def test_streams_in_memory_and_wrappers_get_them_too(tmp_path):
    text, binary = io.StringIO(), io.BytesIO()
    assert record(tmp_path, text).path.read_bytes() == text.getvalue().encode()
    assert record(tmp_path, binary).path.read_bytes() == binary.getvalue()
    with tempfile.NamedTemporaryFile() as wrapper:
        stored = record(tmp_path, wrapper).path.read_bytes()
        assert os.pread(wrapper.fileno(), len(stored) + 1, 0) == stored


def test_each_line_is_one_write(tmp_path):
    writes = []
    sess = record(tmp_path, SimpleNamespace(write=writes.append))
    assert [line.encode() for line in writes] == sess.path.read_bytes().splitlines(keepends=True)


def test_a_closed_stream_is_logged_once_and_loses_nothing(tmp_path, caplog):
    stream = io.StringIO()
    stream.close()
    sess = record(tmp_path, stream)
    assert [event.text for event in hansard.read_session(sess.dir) if event.type == "note"] == TEXTS
    assert hansard.verify(sess.dir).intact
    assert ["mirror failed" in message for message in caplog.messages] == [True]


def test_a_wrong_mirror_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(TypeError, match="mirror must be a stream"):
        hansard.session(tmp_path / "root", agent="bot", mirror="out.log")
    assert not (tmp_path / "root").exists()


THREADS = """
import sys, threading, hansard
def work(name):
    with hansard.session(sys.argv[1], agent="bot", session_id=name, mirror=sys.stdout) as sess:
        for repeats in [1, 20_000, 1000] * 5:
            sess.note("go " * repeats)
for name in "abc":
    threading.Thread(target=work, args=[name]).start()
"""


def test_sessions_that_share_a_pipe_keep_their_lines_whole(tmp_path):
    done = subprocess.run([sys.executable, "-c", THREADS, tmp_path / "root"], capture_output=True, check=True)
    assert max(map(len, done.stdout.splitlines(keepends=True))) <= 4096  # which a pipe never mixes with another row
    assert hansard.sync(io.BytesIO(done.stdout), tmp_path / "copy") == hansard.Synced(lines=51)
    assert segments(tmp_path / "copy") == segments(tmp_path / "root")


def test_a_collector_that_has_gone_does_not_fail_the_agent(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command, buffered = [sys.executable, "-c", THREADS, tmp_path], os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True, env=buffered)
    os.close(writing)
    assert (done.returncode, done.stderr.count("mirror failed"), hansard.verify(tmp_path).intact) == (0, 3, True)
