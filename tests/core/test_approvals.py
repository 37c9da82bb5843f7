"""Approvals that do not mean what they seem to, and the people file."""

import pytest

import hansard
from tests.support.logs import cli

STAGING, PROD = {"env": "staging", "replicas": "3"}, {"env": "prod", "replicas": "3"}
MARKERS = {"self_approved", "unapproved_args", "ran_unapproved"}


def markers(sess, *steps, **options):
    """The approval markers on priya's deploy to staging, after reviews (user, decision, args) and results."""
    action = sess.turn([sess.message(user_id="priya", text="deploy")]).action(name="deploy", args=STAGING)
    for step in steps:
        if isinstance(step, tuple):
            sess.review(action, user_id=step[0], decision=step[1], args=step[2] if step[2:] else None)
        else:
            action.result(**({"status": step} if isinstance(step, str) else {"args": step}))
    verdict = hansard.load(sess.dir, **options).verdicts[action.id]
    assert verdict == hansard.attribute(hansard.read_session(sess.dir), **options)[action.id]
    return MARKERS.intersection(verdict.markers)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["ok"], ""),
        ([PROD], ""),
        (["paused", ("lee", "approved"), "ok"], ""),
        ([("lee", "denied"), "denied"], ""),
        ([("lee", "denied"), ("kim", "approved"), "ok"], ""),
        ([("priya", "approved"), "ok"], "self_approved"),
        ([("priya", "approved"), ("lee", "approved"), "ok"], ""),
        ([("lee", "edited", PROD), ("lee", "approved"), "ok"], "self_approved"),
        ([("lee", "approved"), ("priya", "edited", PROD), ("priya", "approved"), "ok"], "self_approved"),
        ([("priya", "edited", PROD), ("lee", "approved"), ("priya", "approved"), "ok"], ""),
        ([("lee", "edited", PROD), PROD], ""),
        ([("lee", "approved"), PROD], "unapproved_args"),
        ([("lee", "approved"), {"env": "staging"}], "unapproved_args"),
        ([("lee", "approved"), {"env": "staging", "replicas": 3}], ""),
        ([("lee", "approved"), ("kim", "edited", PROD), "ok"], "unapproved_args"),
        ([("lee", "approved"), ("kim", "edited", PROD), "denied"], ""),
        ([("kim", "edited", PROD), ("lee", "approved"), "ok"], ""),
        ([("kim", "edited", PROD), STAGING], "unapproved_args"),
        ([("lee", "denied"), "ok"], "ran_unapproved"),
        ([("lee", "approved"), ("kim", "denied"), "error"], "ran_unapproved"),
        (["ok", ("lee", "approved")], "ran_unapproved"),
        ([PROD, ("priya", "approved")], "self_approved unapproved_args ran_unapproved"),
    ],
)
def test_the_markers(sess, steps, expected):
    assert markers(sess, *steps) == set(expected.split())


def test_a_persons_ids_count_as_one(sess, tmp_path, monkeypatch):
    file = tmp_path / "people.toml"
    file.write_bytes(b'\xef\xbb\xbf[priya]\r\nname = "Priya Shah"\r\n\r\nids = ["U04AB12CD", 42]\r\n')
    assert markers(sess, ("U04AB12CD", "approved")) == set()
    assert markers(sess, ("U04AB12CD", "approved"), people=file) == {"self_approved"}
    monkeypatch.setenv("HANSARD_PEOPLE", str(file))
    assert markers(sess, (42, "approved")) == {"self_approved"}
    assert hansard.load(sess.dir).names["42"] == "Priya Shah"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('[priya]\nids = ["U1"]\n[sam]\nids = ["U1"]', "U1 is given to both priya and sam"),
        ('[priya]\n[sam]\nids = ["priya"]', "priya is given to both priya and sam"),
        ('[priya.shah]\nids = ["U1"]', "needs quotation marks"),
        ('priya = "U1"', "must be a table"),
        ("[priya]\nids = [1.5]", "list of text"),
        ('[priya]\nids = ["<unknown>"]', "not identified"),
        ("[priya", "cannot be used"),
    ],
)
def test_a_wrong_people_file_says_why(tmp_path, text, says):
    (tmp_path / "people.toml").write_text(text)
    with pytest.raises(hansard.UsageError, match=says):
        hansard.People.load(tmp_path / "people.toml")


@pytest.mark.parametrize("command", [["find"], ["replay"], ["export", "--format=csv"]])
def test_an_approval_of_an_earlier_version_is_shown_as_one(sess, command):
    markers(sess, ("lee", "approved"), ("priya", "edited", PROD), ("kim", "approved"), "ok")
    shown = cli(*command, sess.dir).stdout
    assert ("approved by lee, before it was edited" in shown, "approved by kim, before" in shown) == (True, False)
