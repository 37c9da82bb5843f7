"""The demo, run as the README says."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.langgraph_adapter.rig import Log

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def demo(folder, *args):
    return subprocess.run([sys.executable, DEMO, *args], cwd=folder, capture_output=True, text=True, timeout=120)


def test_the_demo_records_and_replays(tmp_path):
    done = demo(tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    for statement in ("caused by priya", "caused by sam", "approved by jordan", "one or more of priya, jordan"):
        assert statement in done.stdout
    log = Log(tmp_path / done.stdout.rpartition("The session is in ")[2].strip())
    assert [log.statuses(action) for action in log.actions] == [["ok"], ["paused", "ok"], ["ok"], ["denied"]]
    assert "alex may have asked" in " ".join(done.stdout.replace("│", " ").split())


@pytest.mark.parametrize(
    ("model", "advice"), [("gpt", "PROVIDER:NAME"), ("openai:gpt", "openai"), ("ibm:x", "pip install")]
)
def test_a_model_that_cannot_be_used_gets_one_line(tmp_path, model, advice):
    done = demo(tmp_path, "--model", model)
    assert (done.returncode, done.stderr.count("\n"), advice in done.stderr) == (2, 1, True)
    assert not list(tmp_path.iterdir())
