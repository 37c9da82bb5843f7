"""What the commands have in common: bad input, pipes and colour."""

import os
import subprocess
import sys

import pytest

import hansard
from tests.core.tampering import record
from tests.support.logs import Script, cli

COMMANDS = [["replay"], ["inspect"], ["why", "e0003"]]


@pytest.fixture
def folder(tmp_path):
    log = Script()
    log.work(1, 2, [log.say(0, "sam", "restart it")])
    return log.save(tmp_path)


def refused(done):
    return (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


@pytest.mark.parametrize("command", COMMANDS)
def test_bad_input_gets_one_line_and_status_2(tmp_path, folder, command):
    name, *rest = command
    (tmp_path / "empty").mkdir()
    (tmp_path / "newer").mkdir()
    (tmp_path / "newer/w_1.jsonl").write_text('{"v": 5, "id": "e0003"}\n')
    for path in (tmp_path / "absent", tmp_path / "empty", tmp_path / "newer", folder / "w_1.jsonl"):
        assert refused(cli(name, path, *rest, "--json"))
    assert refused(cli(name, folder, *rest, "--frobnicate"))


def test_following_a_missing_path_is_refused(tmp_path):
    assert refused(cli("replay", tmp_path / "absent", "--follow"))


def test_the_current_folder(folder):
    assert "session s1" in cli("replay", ".", cwd=folder).stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_a_closed_pipe_is_silent(folder, command):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [sys.executable, "-m", "hansard", command[0], folder, *command[1:]]
    done = subprocess.run(arguments, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("command", COMMANDS)
def test_colour_and_ascii(folder, command):
    arguments, forced = [command[0], folder, *command[1:]], os.environ | {"FORCE_COLOR": "1"}
    assert "\x1b" not in cli(*arguments).stdout
    assert "\x1b[" in cli(*arguments, env=forced).stdout
    assert "\x1b" not in cli(*arguments, "--no-color", env=forced).stdout
    assert "\x1b" not in cli(*arguments, env=forced | {"NO_COLOR": "1"}).stdout
    assert cli(*arguments, "--ascii").stdout.isascii()


def test_an_ascii_terminal_gets_escapes_for_other_text(tmp_path):
    log = Script()
    log.say(0, "王伟", "你好")
    done = cli("replay", log.save(tmp_path), env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "\\u4f60" in done.stdout) == (0, True)


@pytest.mark.parametrize("command", [["export", "--format=ocsf"], ["find", "--count-by=user"]])
def test_output_with_no_room_for_a_note_says_on_standard_error_that_the_key_is_missing(tmp_path, command):
    with hansard.session(tmp_path / "root", agent="bot", key="secret") as sess:
        sess.turn([sess.message(user_id="priya", text="deploy")]).action(name="deploy")
    (key := tmp_path / "key").write_text("secret")
    assert "edits cannot be seen" in cli(*command, sess.dir).stderr
    assert cli(*command, sess.dir, "--key-file", key).stderr == ""


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        ("inspect", {"hansard._attribution.tracing.leads", "hansard._attribution.tracing.sources"}),
        ("replay", {"hansard._queries.follow"}),
        ("verify", {"hansard._attribution.verdict", "hansard._store.writer", "subprocess"}),
    ],
)
def test_a_command_does_not_load_the_large_modules_that_it_has_no_use_for(tmp_path, command, unused):
    program = "import sys; from hansard._cli import main; main(); print(*sys.modules)"
    arguments = [sys.executable, "-c", program, command, record(tmp_path).dir]
    loaded = set(subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split())
    assert f"hansard._cli.{command}" in loaded
    assert not loaded & {*unused, "logging", "tomllib"}
