import subprocess
import sys
from pathlib import Path

from tests.pydantic_ai_adapter.rig import Log


def test_the_example_runs_without_a_key(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "pydantic_agent.py"
    printed = subprocess.run([sys.executable, example, tmp_path], check=True, capture_output=True, text=True).stdout
    assert "caused by priya" in printed
    assert Log(tmp_path).calls == [
        ("read_logs", {"priya"}, "ok"),
        ("restart", {"sam", "jordan"}, "denied"),
        ("deploy", {"sam"}, "ok"),
    ]
