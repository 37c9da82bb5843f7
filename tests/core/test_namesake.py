"""PyPI's `hansard` installs the same import name."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hansard


@pytest.mark.parametrize(("distribution", "warns"), [("hansard-0.1.0", True), ("hansard_core-0.1.0", False)])
def test_sharing_an_environment_with_it_is_reported(tmp_path, distribution, warns):
    shutil.copytree(Path(hansard.__file__).parent, tmp_path / "hansard")
    (tmp_path / f"{distribution}.dist-info").mkdir()
    done = subprocess.run([sys.executable, "-m", "hansard", "--version"], cwd=tmp_path, capture_output=True, text=True)
    assert ("pip uninstall hansard hansard-core" in done.stderr, done.returncode) == (warns, 0)


@pytest.mark.parametrize("adapter", ["langgraph", "crewai", "claude-sdk", "pydantic-ai", "openai-agents"])
def test_an_adapter_reports_it_when_it_has_overwritten_the_core(tmp_path, adapter):
    name = f"hansard_{adapter.replace('-', '_')}"
    shutil.copytree(Path(__file__).parents[2] / "packages" / f"hansard-{adapter}" / "src" / name, tmp_path / name)
    shutil.copytree(Path(hansard.__file__).parent, tmp_path / "hansard")
    (tmp_path / "hansard" / "__init__.py").write_text("")
    (tmp_path / "hansard-0.1.0.dist-info").mkdir()
    done = subprocess.run([sys.executable, "-c", f"import {name}"], cwd=tmp_path, capture_output=True, text=True)
    assert "pip uninstall hansard hansard-core" in done.stderr
