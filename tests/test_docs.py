"""Runs the manual: each page's Python blocks in one process, and its links."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hansard
from tests.support.logs import cli

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md")])


def code_of(page):
    return re.findall(r"(?<!<!-- fragment -->\n)^```python\n(.*?)^```", page.read_text(), re.M | re.S)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=name_of)
def test_the_code_runs(page, tmp_path):
    setup = f"import sys; sys.path[:0] = {[str(ROOT), str(ROOT / 'examples')]}"
    guard = "from tests.support.offline import forbid_outside_connections as _forbid; _attempts = _forbid()"
    (tmp_path / "page.py").write_text("\n".join([setup, guard, *code_of(page), "assert not _attempts"]))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_resolve(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_public_name_is_in_the_manual():
    spans = [span for page in PAGES for span in re.findall(r"`[^`\n]+`", page.read_text())]
    code = " ".join([*spans, *(block for page in PAGES for block in code_of(page))])
    assert set(hansard.__all__) - set(re.findall(r"\w+", code)) == set()


def test_the_incident_walk_through_prints_what_it_shows(tmp_path):
    shutil.copytree(ROOT / "examples" / "incident", tmp_path / "examples" / "incident")
    blocks = re.findall(r"^```console\n(.*?)^```", (ROOT / "docs" / "incident.md").read_text(), re.M | re.S)
    steps = [step.partition("\n") for block in blocks for step in re.split(r"^\$ ", block, flags=re.M)[1:]]
    assert len(steps) > 5
    for command, _, shown in steps:
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stdout + done.stderr) == (0, shown)
    assert "jordan confirmed it" in (tmp_path / "incident.html").read_text()


def test_the_readme_quotes_the_checked_in_sessions_and_the_example_makes_them_again(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples" / "messy_afternoon.py", tmp_path], check=True)
    quoted = re.findall(r"examples/sessions/(\w+)` \| (\d+ of \d+)", (ROOT / "README.md").read_text())
    assert [name for name, _ in quoted] == ["hinted", "unhinted"]
    for root in (ROOT / "examples" / "sessions", tmp_path):
        for name, figure in quoted:
            assert f"{figure} uncertain" in cli("inspect", root / name).stdout
            assert len(hansard.summarize(root / name).writers) == 4
