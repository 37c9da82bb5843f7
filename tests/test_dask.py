"""Scans on a real Dask cluster give what the serial scan gives."""

import subprocess
import sys
import time

import pytest
from distributed import LocalCluster

import hansard
from tests.support.logs import Script, cli


@pytest.fixture(scope="module")
def address():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("fleet") / "sessions"
    for number in range(300):
        with hansard.session(root, agent="bot", session_id=f"s{number:03}") as sess:
            asks = [sess.message(user_id=f"p{(number + n) % 5}", text=f"ship r-{number}") for n in range(number % 3)]
            with sess.turn(asks) as turn:
                turn.action(name="ship", args={"release": f"r-{number}"}).result()
    newer = Script("s150x")
    newer.add(0, "note", v=5)
    newer.save(root)
    return root


@pytest.mark.parametrize(
    "command",
    [["find", "--user", "p1", "--json"], ["verify", "--json"], ["inspect", "--json"], ["export", "--format", "csv"]],
    ids=lambda command: command[0],
)
def test_a_cluster_gives_the_serial_results(root, address, command):
    serial, spread = (
        cli(*command, root.name, *where, cwd=root.parent) for where in (["--jobs", 1], ["--dask", address])
    )
    assert (spread.returncode, spread.stdout, spread.stderr) == (1, serial.stdout, serial.stderr)
    assert "s296" in serial.stdout
    assert "s150x" in serial.stdout + serial.stderr


def test_a_cluster_with_no_workers_is_announced_and_its_loss_is_an_error(root):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        command = [sys.executable, "-m", "hansard", "find", root, "--dask", cluster.scheduler_address]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        while not cluster.scheduler.tasks and process.poll() is None:
            time.sleep(0.01)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert "no workers yet" in errors
    assert "the results are incomplete" in errors
    assert "Traceback" not in errors
