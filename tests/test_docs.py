"""Runs the manual: each page's Python blocks in one process, its links, and the walk-throughs' commands."""

import re
import shutil
import subprocess
import sys
from inspect import signature
from pathlib import Path

import pytest

import hansard
from tests.support.logs import Script, cli

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md")])


def code_of(page):
    return re.findall(r"(?<!<!-- fragment -->\n)^```python\n(.*?)^```", page.read_text(), re.M | re.S)


def blocks_of(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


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


def test_the_api_page_has_every_public_name_and_only_arguments_that_exist():
    spans = re.findall(r"`([^`\n]+)`", (ROOT / "docs" / "api.md").read_text())
    assert set(hansard.__all__) - set(re.findall(r"\w+", " ".join(spans))) == set()
    for name, arguments in re.findall(r"^(\w+)\((.+)\)$", "\n".join(spans), re.M):
        if name in hansard.__all__:
            assert set(re.findall(r"\w+", arguments)) <= set(signature(getattr(hansard, name)).parameters), name


def test_the_readme_leads_from_nothing_to_a_guarded_agent_a_replay_and_a_signed_seal(tmp_path):
    steps = (ROOT / "README.md").read_text().partition("## Record and guard an agent")[2]
    (tmp_path / "bot.py").write_text(blocks_of(steps, "python")[0])
    printed = {}
    for command in "".join(blocks_of(steps, "sh")).splitlines():
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, (command, done.stdout, done.stderr)
        printed.setdefault(" ".join(command.split()[:2]), done.stdout)
    time_or_id = re.compile(r"\d\d:\d\d:\d\d\.\d+|\b\w_[0-9a-f]{8}\b| in \S+ ms|\s+|│")
    assert time_or_id.sub("", blocks_of(steps, "text")[0]) in time_or_id.sub("", printed["hansard replay"])
    assert "Intact" in printed["hansard verify"]
    assert "ops@corp.example" in printed["hansard verify"]
    assert "payments again" not in cli("replay", tmp_path / "archive").stdout


def test_the_worked_example_of_waiting_gives_its_verdicts(tmp_path):
    section = (ROOT / "docs" / "rules.md").read_text().partition("## Waiting")[2]
    rows = re.findall(r"^\| (\d+) \| (\w+) (writes|turn) \|([^|]*)\|", section, re.M)
    script, turn, ends_at, shown = Script(), None, 0, {}
    for second, user, event, verdict in rows:
        if turn and ends_at <= int(second):
            script.end(ends_at, turn)
            turn = None
        if event == "writes":
            script.say(int(second), user)
        else:
            turn, ends_at = script.begin(int(second)), int(second) + 3
            shown[script.act(int(second), turn)] = verdict.strip()
    assert len(shown) > 3
    assert {id: verdict.statement() for id, verdict in script.verdicts(tmp_path).items()} == shown


def test_the_incident_walk_through_prints_what_it_shows(tmp_path):
    shutil.copytree(ROOT / "examples" / "incident", tmp_path / "examples" / "incident")
    blocks = blocks_of((ROOT / "docs" / "incident.md").read_text(), "console")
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
