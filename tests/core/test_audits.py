"""The filters of find and replay, names, following a search, and the manual's page of audits."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hansard
from tests.support.logs import Script, cli


def test_the_audits_page_prints_what_it_shows(tmp_path):
    page = (Path(__file__).parents[2] / "docs/audits.md").read_text()
    subprocess.run([sys.executable, "-c", re.search(r"```python\n(.*?)```", page, re.S)[1]], cwd=tmp_path, check=True)
    steps = re.findall(r"```console\n\$ (.*?)\n(.*?)```", page, re.S)
    assert len(steps) == 6
    for command, shown in steps:
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        printed = re.sub(r"\d{4}-\d\d-\d\d [\d:]{8}|a_[0-9a-f]{18}", "...", done.stdout + done.stderr)
        assert (done.returncode, printed) == (0, shown)


@pytest.fixture
def root(tmp_path):
    log = Script()
    log.add(0, "writer.start", meta={"region": "eu"})
    log.add(0, "participant.join", user_id="ana", display_name="Ana\x1b[2J Lima")
    args = [{"env": "Prod", "to": ["a@x.example", "b@y.example"]}, {"options": {"dry_run": False, "n": 3}}, {}]
    for at, user in enumerate(("ana", "bo", "cy")):
        ask = log.say(3 * at, user, f"words of {user}", thread=f"t{at}", meta={"tenant": f"acme-{at}"})
        log.work(3 * at + 1, 3 * at + 2, [ask], thread=f"t{at}", id=user, name=f"tool{at}", args=args[at])
    log.result(10, "cy", "denied", meta={"guard": "only"})
    return log.save(tmp_path)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--user ana --user cy", "ana cy"),
        ("--tool tool0 --tool TOOL1 --user bo --user cy", "bo"),
        ("--thread t1 --thread t2", "bo cy"),
        ("--status denied --status ok", "cy"),
        ("--text ana --text cy", "ana cy"),
        ("--arg env=prod", "ana"),
        ("--arg env=pro", ""),
        ("--arg to=*@y.example", "ana"),
        ("--arg to[0]=*@y.example", ""),
        ("--arg options.dry_run=false --arg env=p*", "ana bo"),
        ("--arg options.n=3", "bo"),
        ("--meta tenant=acme-1", "bo"),
        ("--meta guard=only", "cy"),
        ("--meta region=eu", "ana bo cy"),
        ("--marker self-approved", ""),
    ],
)
def test_filters(root, options, expected):
    done = cli("find", root, *options.split(), "--json")
    assert [hit["id"] for hit in json.loads(done.stdout)["hits"]] == expected.split()


@pytest.mark.parametrize("options", ["--arg env", "--marker nope", "--count-by colour", "--since 1d --since 2d"])
def test_a_filter_that_cannot_be_used_is_refused(root, options):
    done = cli("find", root, *options.split())
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


def test_replay_keeps_to_threads_and_people(root):
    def shown(**options):
        return re.findall(r"words of (\w+)|(tool\d)", "".join(hansard.transcript(root, **options)))

    assert ["".join(each) for each in shown(thread=["t0", "t2"])] == ["ana", "tool0", "cy", "tool2"]
    assert ["".join(each) for each in shown(user=["ana", "bo"], thread=["t1", "t2"])] == ["bo", "tool1"]


@pytest.mark.parametrize("command", [["replay"], ["inspect"], ["find"], ["why", "ana"]])
def test_a_name_stands_beside_its_id_as_text(root, tmp_path, command):
    assert 'ana ("Ana\\x1b[2J Lima")' in cli(command[0], root, *command[1:]).stdout
    (tmp_path / "people.toml").write_text('[lima]\nname = "A. Lima"\nids = ["ana"]')
    assert 'ana ("A. Lima")' in cli(command[0], root, *command[1:], "--people", tmp_path / "people.toml").stdout


def test_following_gives_each_new_match_once(sess):
    def deploy(approver):
        action = sess.turn([sess.message(user_id="ana", text="ship")]).action(name="deploy")
        sess.review(action, user_id=approver, decision="approved")
        return action

    deploy("ana")
    pending = deploy("lee")
    found = hansard.find(sess.dir.parent, marker=["self_approved", "ran_unapproved"], follow=True)
    new = deploy("ana")
    assert next(found).id == new.id
    new.result()
    sess.review(pending, user_id="kim", decision="denied")
    pending.result()
    assert next(found).id == pending.id
