"""Reading needs none of the system calls that Windows lacks, and recording without them is refused."""

import errno
import fcntl
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hansard
from tests.core.tampering import record

LIKE_WINDOWS = """
import os, sys
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "resource", "termios"]))
for name in "fork register_at_fork uname getuid geteuid getpgid fchmod O_DIRECTORY O_NOFOLLOW".split():
    delattr(os, name)
import hansard
"""
REFUSAL = "this system can read logs but not write them"


def like_windows(program, *arguments):
    command = [sys.executable, "-c", LIKE_WINDOWS + program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_every_reading_command_works(tmp_path):
    sess = record(tmp_path / "root", days_ago=40)
    [action] = hansard.load(sess.dir).verdicts
    unclosed = record(tmp_path / "root", "unclosed").path
    unclosed.write_bytes(b"".join(unclosed.read_bytes().splitlines(keepends=True)[:-1]))
    program = """
from hansard import *
from hansard._cli import main
root, action = sys.argv[1:]
commands = [["replay", root + "/s1"], ["why", root, action], ["prune", root, "--older-than", "30d"]]
commands += [[name, root] for name in ("inspect", "find", "verify", "seal")]
commands += [["export", root, "--format", name, "-o", f"{root}.{name}"] for name in ("csv", "jsonl", "sqlite")]
commands += [["report", root, "-o", root + ".html"]]
sys.exit([command for command in commands if main(command)] or 0)
"""
    done = like_windows(program, tmp_path / "root", action)
    assert (done.returncode, "caused by priya" in done.stdout) == (0, True), done.stderr
    assert all(b"priya" in (tmp_path / f"root.{name}").read_bytes() for name in ("csv", "jsonl", "sqlite"))
    assert (tmp_path / "root.html").stat().st_size


def test_recording_is_refused_and_leaves_nothing(tmp_path):
    done = like_windows("hansard.session(sys.argv[1], agent='bot')", tmp_path / "root")
    assert f"WriterError: {REFUSAL}" in done.stderr.splitlines()[-1]
    assert not (tmp_path / "root").exists()


def test_a_command_that_writes_is_refused_in_one_line(tmp_path):
    sess = record(tmp_path, days_ago=40)
    program = "from hansard._cli import main; sys.exit(main(sys.argv[1:]))"
    done = like_windows(program, "prune", tmp_path, "--older-than", "30d", "--yes")
    assert (done.returncode, done.stderr.count("\n"), REFUSAL in done.stderr) == (1, 1, True)
    assert sess.path.exists()


def test_only_one_module_makes_those_calls():
    calls = re.compile(r"fcntl|dir_fd|os\.(fork|register_at_fork|uname|get(e?uid|pgid)|fch(mod|own)|O_(DIREC|NOFOL))")
    core = Path(hansard.__file__).parent
    assert [path.name for path in core.rglob("*.py") if calls.search(path.read_text())] == ["platform.py"]


@pytest.mark.parametrize("supported", [True, False])
def test_fsync_empties_the_drives_cache_where_the_system_can(tmp_path, monkeypatch, supported):
    full, plain = [], []

    def control(fd, command):
        if not supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")
        full.append((command, os.fstat(fd).st_size))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda fd: plain.append((51, os.fstat(fd).st_size)))
    with hansard.session(tmp_path, agent="bot", fsync=True) as sess:
        sess.note("one")
        used, unused = (full, plain) if supported else (plain, full)
        assert (used[-1], unused) == ((51, sess.path.stat().st_size), [])
