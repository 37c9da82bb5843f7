import json

import pytest

import hansard
from tests.core.tampering import ids, record
from tests.support.logs import cli

WHY = {"user_id": "lee", "reason": "checked the chat"}


def event(folder, id):
    return next(each for each in hansard.load(folder).events if each.id == id)


def test_the_command_changes_the_verdict_and_leaves_the_log_intact(tmp_path):
    sess = record(tmp_path)
    known, seal, before = ids(sess.path), hansard.seal(tmp_path), sess.path.read_bytes()
    run = cli("correct", tmp_path, known["message"][:8], "user_id", "1042", "--by", "lee", "--reason", "shared laptop")
    assert 'from "priya" to "1042"' in run.stdout
    assert [each.user_id for each in hansard.load(sess.dir).verdicts[known["agent.action"]].candidates] == ["1042"]
    assert sess.path.read_bytes() == before
    assert hansard.verify(sess.dir, seal=seal).intact


@pytest.mark.parametrize(
    ("type", "field", "typed", "expected"),
    [
        ("message", "text", "null", "null"),
        ("message", "text", '{"a": 1', '{"a": 1'),
        ("agent.action", "args", '{"service": "billing"}', {"service": "billing"}),
        ("agent.action", "caused_by", "[]", []),
        ("agent.action", "caused_by", "null", None),
        ("agent.action_result", "duration_ms", "12.5", 12.5),
        ("agent.action_result", "output", "[1, 2]", [1, 2]),
        ("agent.action_result", "error", "timed out", "timed out"),
    ],
)
def test_a_typed_value_is_read_as_its_field_needs(tmp_path, type, field, typed, expected):
    sess = record(tmp_path)
    done = hansard.correct(sess.dir, ids(sess.path)[type], field, typed, parse=True, **WHY)
    assert done.value == getattr(event(sess.dir, done.target_id), field) == expected
    assert hansard.verify(sess.dir).intact


def test_causes_may_be_a_comma_list_of_prefixes_in_any_session(tmp_path):
    sess, other = record(tmp_path), record(tmp_path, "s2")
    own, theirs = ids(sess.path), ids(other.path)["message"]
    typed = f"{own['message'][:9]}, s2/{theirs[:9]}"
    done = hansard.correct(sess.dir, own["agent.action"], "caused_by", typed, parse=True, **WHY)
    assert done.value == [own["message"], f"s2/{theirs}"]
    assert hansard.verify(tmp_path).intact


@pytest.mark.parametrize(
    ("type", "field", "typed", "message"),
    [
        ("message", "ts", "2020-01-01", "cannot be corrected"),
        ("message", "txet", "x", "has no field txet"),
        ("message", "user_id", " ", "is blank"),
        ("agent.action", "args", "service=billing", "must be JSON"),
        ("agent.action", "args", "[1]", "must be a JSON object"),
        ("agent.action", "caused_by", "", r"\[\] for nothing"),
        ("agent.action", "caused_by", "m_absent", "no event"),
        ("agent.action", "caused_by", "t_", "cannot cite"),
        ("agent.action", "turn_id", "m_", "cannot cite"),
        ("agent.action_result", "duration_ms", "1e999", "must be a number"),
        ("agent.action_result", "output", '{"a": ', "must be JSON"),
    ],
)
def test_a_correction_that_could_not_apply_writes_nothing(tmp_path, type, field, typed, message):
    sess = record(tmp_path)
    with pytest.raises(hansard.UsageError, match=message):
        hansard.correct(sess.dir, ids(sess.path)[type], field, typed, parse=True, **WHY)
    assert list(sess.dir.iterdir()) == [sess.path]


def test_the_latest_correction_stands_and_none_can_be_corrected(tmp_path):
    sess = record(tmp_path)
    first = hansard.correct(sess.dir, "m_", "user_id", "sam", **WHY)
    second = hansard.correct(sess.dir, "m_", "user_id", "jordan", **WHY)
    assert (second.previous, event(sess.dir, first.target_id).user_id) == ("sam", "jordan")
    with pytest.raises(hansard.UsageError, match="correct the original"):
        hansard.correct(sess.dir, first.id, "value", "lee", **WHY)


def test_a_keyed_session_needs_its_own_key(tmp_path):
    sess = record(tmp_path, key="secret")
    for key, message in [(None, "set HANSARD_KEY"), ("wrong", "another key")]:
        with pytest.raises(hansard.UsageError, match=message):
            hansard.correct(sess.dir, "m_", "text", "stop", key=key, **WHY)
    hansard.correct(sess.dir, "m_", "text", "stop", key="secret", **WHY)
    result = hansard.verify(sess.dir, key="secret")
    assert (result.intact, result.segments) == (True, 2)


def test_a_plain_session_stays_plain_whatever_the_environment_holds(tmp_path, monkeypatch):
    sess = record(tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("HANSARD_KEY", "for other sessions")
        hansard.correct(sess.dir, "m_", "text", "stop", **WHY)
    assert hansard.verify(sess.dir).intact


def test_it_works_from_inside_a_renamed_folder_and_redacts(tmp_path):
    folder = record(tmp_path).dir.rename(tmp_path / "incident 12")
    secret = "hunter" + "2hunter2"
    change = ("m_", "text", f"use postgres://app:{secret}@db/prod")
    run = cli("correct", ".", *change, "--by", "lee", "--reason", "cut off", "--json", cwd=folder)
    assert json.loads(run.stdout)["value"].startswith("use postgres://")
    assert secret not in run.stdout + "".join(path.read_text() for path in folder.iterdir())
    assert (list(tmp_path.iterdir()), hansard.verify(folder).intact) == ([folder], True)


def test_an_action_cannot_be_made_its_own_cause(sess):
    action = sess.turn().action(name="deploy")
    with pytest.raises(hansard.UsageError, match="its own cause"):
        hansard.correct(sess.dir, action.id, "caused_by", [action.id], user_id="lee", reason="oops")
