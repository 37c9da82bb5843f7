"""What reaches a session's file: every command of a shell line, and no value that is known to be a secret."""

import base64
import json
import random
import urllib.parse

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hansard
from tests.core.made_up_secrets import ALNUM, survives

KEY, PASSWORD = ("".join(random.Random(length).choices(ALNUM, k=length)) for length in (30, 14))

WITH_SECRET = [
    "export PGPASSWORD=§",
    "DB_PASSWORD='§'",
    'API_TOKEN="§"',
    "deploy --password §",
    "deploy --api-key=§",
    "mysql -u root -p§",
    "redis-cli -a §",
    "rar a -hp§",
    "lftp -u sam,§",
    "useradd -p §",
    "http -a sam:§",
    "xfreerdp /p:§",
    "wmic /password:§",
    r"net use \\files\share /user:sam §",
    "curl -u sam:§",
    "curl -H X-Api-Key:§",
    "curl -H 'Cookie: sid=§'",
    "curl https://api.example/?access_token=§",
    "psql postgres://app:§@db/shop",
    "echo password: §",
    "gh secret set STRIPE --body §",
    "kubectl create secret generic a --from-literal=key=§",
]
COMMANDS = [
    *("ls", "w", "whoami", "dropdb prod", "./wipe.sh", "/bin/true", "~/bin/go", "python3 a.py", "7z x a", "s3cmd ls"),
    *("Rscript a.R", "Get-Item a", "docker-compose down", "mkdir -pv a", "MODE=fast make", "(cd a)", "$HOME/run"),
    *("out.txt", "git push -f", "$(which make)", "echo 'a b'", 'echo "a b"'),
    *("g++ a.c", "[ -f a ]", ". ./wipe.sh", "RUN_ME", "_cleanup", "DROP TABLE users"),
]
OPERATORS = st.tuples(
    st.sampled_from(["", " "]),
    st.sampled_from([";", "&&", "||", "|", "&", "|&", ">", ">>", "<", "\n"]),
    st.sampled_from(["", " "]),
).map("".join)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with hansard.session(tmp_path_factory.mktemp("shell"), agent="bot") as sess, sess.path.open() as file:
        yield sess, file


@settings(max_examples=600, derandomize=True, deadline=None)
@given(
    before=st.lists(st.tuples(st.sampled_from(COMMANDS), OPERATORS).map("".join), max_size=2).map("".join),
    command=st.sampled_from(WITH_SECRET),
    after=st.lists(st.tuples(OPERATORS, st.sampled_from(COMMANDS)).map("".join), max_size=3).map("".join),
    seed=st.integers(),
)
def test_a_shell_line_loses_its_secret_and_keeps_every_command(shared, before, command, after, seed):
    sess, file = shared
    secret = "".join(random.Random(seed).choices(ALNUM, k=20))
    sess.note(text=before + command.replace("§", secret) + after)
    written = file.readlines()[-1]
    assert not survives(secret, written)
    assert json.loads(written)["text"].startswith(before + command.partition("§")[0].removesuffix("sid="))
    assert json.loads(written)["text"].endswith(command.partition("§")[2] + after)


@pytest.mark.parametrize(
    "line", ["PASSWORD=`cat a.txt`", 'PASSWORD="Zq8x$(cat a.txt)"', 'echo "password=";cat a.txt;echo "b"']
)
def test_a_command_between_quotes_is_not_taken_for_a_secret(line):
    assert "cat a.txt" in hansard.DEFAULT_REDACTOR.redact_text(line)[0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("PASSWORD=", ";whoami"),
        ("A=1\nPASSWORD=", ";whoami\nB=2"),
        ("PASSWORD=", ";wipe"),
        ("A=1\nPASSWORD=", ";wipe\nB=2"),
        ("A=1\nPASSWORD=", "&&wipe\nB=2"),
        ("A=1\nPASSWORD=", ";wipe prod\nB=2"),
        ("A=1\nPASSWORD=", ">audit.log\nB=2"),
        ("A=1\nPASSWORD=", ";uname\nB=2"),
        ("echo the password is ", ";wipe"),
        ("the password is ", ";dropdb prod"),
        ("curl -H \\\n  X-Api-Key: ", ";whoami"),
        (r'{"command": "echo \\\n  password: ', r';whoami\nls"}'),
        (r"echo -e a\\npassword: ", ";whoami"),
        ("password: ", ";dropdb prod"),
        ("password: ", ";./wipe.sh"),
        ("password: ", ";dropdb${IFS}prod"),
        ("password: ", ';dropdb"" prod'),
        ("password: ", "$(whoami)"),
        ("password: ", " &&whoami"),
    ],
)
def test_what_a_shell_may_run_is_not_taken_for_the_end_of_a_setting(before, after):
    text, _ = hansard.DEFAULT_REDACTOR.redact_text(before + PASSWORD + after)
    assert (text.startswith(before), text.endswith(after), PASSWORD in text) == (True, True, False)


def logged(root, value, **options):
    with hansard.session(root, agent="bot", **options) as sess:
        sess.turn([]).action(name="run", args={"out": value})
    return sess.path.read_text()


@pytest.mark.parametrize("redact", [True, False, hansard.Redactor(keys=["badge"])])
def test_the_logs_own_key_is_never_written(tmp_path, redact):
    encoded = base64.b64encode(f"{KEY}\n".encode()).decode()
    with hansard.session(tmp_path, agent="bot", key=KEY, redact=redact, meta={"a": KEY}) as sess:
        ask = sess.message(user_id=f"u-{KEY}", text=f"x{KEY}y", thread=KEY, external_id=KEY, meta={KEY: encoded})
        sess.correct(target_id=ask.id, field="user_id", value=KEY, user_id="lee", reason="wrong person")
        sess.turn([ask]).action(name=KEY, args={"out": [KEY.encode(), "a" * 5000 + KEY]})
    assert not survives(KEY, sess.path.read_text())
    assert not survives(encoded, sess.path.read_text())


def test_a_key_from_a_file_is_never_written(tmp_path, monkeypatch):
    (tmp_path / "key").write_text(f"{KEY}\n")
    monkeypatch.setenv("HANSARD_KEY_FILE", str(tmp_path / "key"))
    assert "[REDACTED:log_key]" in logged(tmp_path / "logs", KEY)


def test_redaction_off_keeps_everything_but_the_key(tmp_path, monkeypatch):
    monkeypatch.setenv("BILLING_PASSWORD", PASSWORD)
    assert f"password={PASSWORD}" in logged(tmp_path, f"password={PASSWORD}", key=KEY, redact=False)


def test_a_sensitive_variable_is_removed_in_any_spelling(tmp_path, monkeypatch):
    password = f'{PASSWORD}"/@'
    monkeypatch.setenv("BILLING_PASSWORD", password)
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{KEY}@db/shop")
    written = logged(tmp_path, [password, json.dumps(password), urllib.parse.quote(password, safe=""), KEY])
    assert not survives(PASSWORD, written)
    assert not survives(KEY, written)


def test_a_variable_that_is_set_later_or_unset_is_still_removed(tmp_path, monkeypatch):
    with hansard.session(tmp_path, agent="bot") as sess:
        sess.note(text="start")
        monkeypatch.setenv("LATE_TOKEN", KEY)
        sess.note(text=f"saw {KEY}")
        monkeypatch.delenv("LATE_TOKEN")
        sess.note(text=f"saw {KEY}")
    assert sess.path.read_text().count("saw [REDACTED:token]") == 2


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("POSTGRES_PASSWORD", "postgres"),
        ("DB_PASSWORD", "a1b2"),
        ("DB_SECRET", "prod/payments/stripe-v2"),
        ("SECRET_NAME", "stripe2026live"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/gcp/key.json"),
    ],
)
def test_a_variable_that_is_short_ordinary_or_a_name_is_kept(tmp_path, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    assert f"saw {value}" in logged(tmp_path, f"saw {value}")
