"""A scan whose worker, command or reader goes away."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.logs import Script

# `find`, with its search replaced by one that does something to a worker or to the command.
PROGRAM = """
import os, signal, sys, time
from hansard._cli import find, main

def pid_after_a_nap(_):
    time.sleep(0.05)
    return os.getpid()

def start_both(executor):
    while len(set(executor.map(pid_after_a_nap, range(2)))) < 2:
        pass

def search(path, executor, **rest):
    {}
    return []

signal.signal(signal.SIGINT, signal.default_int_handler)
find.find = search
sys.exit(main(["find", ".", "--jobs", "2"]))
"""
STARTED = "start_both(executor)"


def run(statements):
    """Returns only once every process that holds the command's output has gone."""
    command = [sys.executable, "-c", PROGRAM.format(statements)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, start_new_session=True)


def test_a_dead_worker_is_one_line_and_status_1():
    done = run("executor.submit(os._exit, 9).result()")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "the results are incomplete" in done.stderr


def test_ctrl_c_is_quiet_while_workers_are_idle():
    done = run(f"{STARTED}; os.killpg(0, signal.SIGINT); time.sleep(30)")
    assert (done.returncode, done.stderr) == (130, "")


def test_workers_do_not_outlive_a_terminated_command():
    assert run(f"{STARTED}; os.kill(os.getpid(), signal.SIGTERM)").returncode == -signal.SIGTERM


@pytest.mark.parametrize(("flags", "status"), [([], 1), (["-u"], 141)], ids=["finished", "cut short"])
def test_a_closed_pipe_never_makes_a_damaged_log_verify(tmp_path, flags, status):
    log = Script()
    log.say(0, "priya")
    [segment] = log.save(tmp_path).iterdir()
    segment.write_text("not an event\n" + segment.read_text())
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, *flags, "-m", "hansard", "verify", tmp_path]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": ""})
    os.close(writing)
    assert (done.returncode, done.stderr) == (status, b"")
