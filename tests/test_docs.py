"""Runs the manual: each page's Python blocks in one process, and its links."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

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
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
