"""Records small sessions, and changes their files as an accident or an intruder would."""

import hashlib
import hmac
import json
import time
from unittest import mock

import hansard

DAY = 86400


def record(root, sid="s1", *, key=None, days_ago=0, close=True):
    """A session of seven lines: start, message, turn, action, result, end of turn, end of writer."""
    then = time.time() - days_ago * DAY
    with mock.patch("time.time", return_value=then) if days_ago else mock.patch.dict({}):
        sess = hansard.session(root, agent="ops-bot", session_id=sid, key=key)
        ask = sess.message(user_id="priya", text="restart payments, café")
        with sess.turn(context=[ask]) as turn:
            action = turn.action(kind="tool", name="restart", args={"service": "payments"}, caused_by=[ask])
            action.result(status="ok", output="restarted")
        if close:
            sess.close()
    return sess


def lines_of(path):
    return path.read_bytes().splitlines(keepends=True)


def edit(path, change):
    """Rewrite a file with what `change` makes of its lines."""
    path.write_bytes(b"".join(change(lines_of(path))))


def unchained(lines):
    return [line[: line.rindex(b',"h":"')] + b"}\n" if b',"h":"' in line else line for line in lines]


def without_content(body):
    head, salt, content = body.partition(b',"salt":"')
    if not salt or not body.startswith(b'{"v":4,'):
        return body
    return head + b',"erased":"' + hashlib.sha256(content).hexdigest().encode() + b'"'


def erased(line):
    """A line with its content removed, as the format's description gives it."""
    body, opening, rest = line.rpartition(b',"h":"')
    return without_content(body) + opening + rest


def rechained(lines, key=None):
    """The chain as the format's description gives it, computed without Hansard's code."""
    previous, result = b"", []
    for line in unchained(lines):
        body = line[:-2]
        covered = previous + without_content(body)
        digest = hmac.new(key, covered, "sha256") if key else hashlib.sha256(covered)
        previous = digest.hexdigest().encode()
        result.append(body + b',"h":"' + previous + b'"}\n')
    return result


def replaced(lines, old, new):
    assert any(old in line for line in lines)
    return [line.replace(old, new) for line in lines]


def ids(path):
    """The id of the last event of each type in a segment."""
    return {event["type"]: event["id"] for event in map(json.loads, lines_of(path))}


def kinds(findings):
    return [finding.kind for finding in findings]


def places(findings):
    return [(finding.kind, finding.line) for finding in findings]
