"""The packages are released together."""

import re
import tomllib
from pathlib import Path

import hansard

ROOT = Path(__file__).parents[1]


def test_every_package_and_the_changelog_have_the_cores_version():
    for file in ROOT.glob("packages/*/pyproject.toml"):
        text = file.read_text()
        pinned = re.findall(r'"hansard-[\w\[\],-]+==([^"]+)"', text)
        assert {tomllib.loads(text)["project"]["version"], *pinned} == {hansard.__version__}, file
    assert re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[0] == hansard.__version__
