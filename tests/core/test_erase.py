import gzip
import json
import lzma
import os
import random
import shutil
import signal
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hansard
from tests.core.tampering import edit, erased, kinds, lines_of, rechained, record, replaced
from tests.core.test_earlier_request import ASKS, DROP, Thread
from tests.core.test_formats import STORED
from tests.support.logs import cli

HERS = [b"Ana Quince", b"quince", b"Marmalade"]
WHY = {"by": "lee", "reason": "request 7"}


def support(root, key=None):
    """Ana's words reach her own work, an edit, a correction, a denial of Bo's action, and another session."""
    with hansard.session(root, agent="bot", session_id="chat", key=key) as sess:
        sess.join("ana", "Ana Quince")
        ask = sess.message(user_id="ana", text="refund quince-4417 to Marmalade Road", meta={"from": "Ana Quince"})
        with sess.turn([ask]) as turn:
            refund = turn.action(name="refund", args={"order": "quince-4417"})
            sess.review(refund, user_id="bo", decision="edited", args={"order": "quince-4417", "note": "Marmalade"})
            refund.result(status="paused", meta={"interrupt": "i1"})
            refund.result(output={"paid": "Ana Quince"})
            turn.output(text="Refunded quince-4417.")
        sess.correct(target_id=ask, field="text", value="refund quince-4417", user_id="lee", reason="not Marmalade")
        with sess.turn([sess.message(user_id="bo", text="restart search")]) as turn:
            restart = turn.action(name="restart", args={"service": "search"})
            sess.review(restart, user_id="ana", decision="denied")
            restart.result(status="denied", error="not while I am at Marmalade Road")
    with hansard.session(root / "pod-b", agent="helper", session_id="helper", key=key) as other, other.turn() as turn:
        turn.action(name="lookup", args={"order": "quince-4417"}, caused_by=[refund]).result(output="Marmalade")
    return sess


def stored(root):
    opened = {".gz": gzip.decompress, ".xz": lzma.decompress}
    return {path: opened.get(path.suffix, bytes)(path.read_bytes()) for path in root.rglob("*") if path.is_file()}


def left_of(root, words=HERS):
    return [word for word in words if any(word in data for data in stored(root).values())]


def people(root, key=None):
    views = [hansard.load(root, session_id=session.name, key=key) for session in hansard.sessions(root)]
    return {id: (each.statement(), each.method) for view in views for id, each in view.verdicts.items()}


@pytest.mark.parametrize("key", [None, "secret"])
def test_a_persons_words_go_and_the_seal_and_verdicts_stay(tmp_path, key):
    sess = support(tmp_path, key)
    seal, before, files = hansard.seal(tmp_path), people(tmp_path, key), stored(tmp_path)
    listed = hansard.erase(tmp_path, user="ana", key=key, **WHY)
    assert stored(tmp_path) == files
    done = hansard.erase(tmp_path, user="ana", key=key, apply=True, **WHY)
    assert (done.events, len(done.events), done.repeats, done.ok) == (listed.events, 10, [], True)
    assert left_of(tmp_path, [*HERS, b"restart search", b'"interrupt"']) == [b"restart search", b'"interrupt"']
    assert people(tmp_path, key) == before
    assert oct(sess.path.stat().st_mode)[-3:] == "600"

    result = hansard.verify(tmp_path, key=key, seal=seal)
    assert (result.ok, kinds(result.caveats)) == (True, ["erased", "erased"])
    assert all(part in result.caveats[0].text for part in ("lee", "8 events", "request 7", done.events[0].id))
    assert hansard.verify(tmp_path, seal=seal).ok
    files = stored(tmp_path)
    assert hansard.erase(tmp_path, user="ana", key=key, apply=True, **WHY).events == []
    assert stored(tmp_path) == files


def test_every_view_says_erased(tmp_path):
    root = tmp_path / "root"
    support(root)
    assert "would erase" in cli("erase", root, "--user", "ana", "--by", "lee", "--reason", "r").stdout
    done = json.loads(cli("erase", root, "--user", "ana", "--by", "lee", "--reason", "r", "--yes", "--json").stdout)
    action = next(each["id"] for each in done["events"] if each["type"] == "agent.action")
    for command, *options in (["replay"], ["find"], ["find", "--json"], ["why", action], ["export", "--format", "csv"]):
        shown = cli(command, root, *options)
        assert (shown.returncode, "[erased]" in shown.stdout) == (0, True), command
    assert "refund([erased])" in (transcript := cli("replay", root).stdout)
    assert "lee erased the content of 8 events" in transcript
    for command, *options in (["report"], ["export", "--format", "sqlite"], ["export", "--format", "jsonl"]):
        out = tmp_path / "-".join([command, *options])
        assert (cli(command, root, *options, "-o", out).returncode, b"[erased]" in out.read_bytes()) == (0, True)


def test_events_that_repeat_the_persons_values_are_named(tmp_path):
    support(tmp_path)
    with hansard.session(tmp_path, agent="bot", session_id="later") as sess:
        named = [sess.message(user_id="bo", text="what of Quince-4417?").id, sess.note("call ana quince").id]
        sess.message(user_id="bo", text="refund the other order")
    assert [each.id for each in hansard.erase(tmp_path, user="ana", apply=True, **WHY).repeats] == named


def test_a_person_is_erased_under_every_id_that_they_have(tmp_path):
    support(root := tmp_path / "root")
    (file := tmp_path / "people.toml").write_text('[quince]\nids = ["U04", "ana"]')
    assert (
        cli("erase", root, "--user", "U04", "--people", file, "--by", "lee", "--reason", "r", "--yes").returncode == 0
    )
    assert left_of(root) == []


def test_a_secret_goes_however_it_was_spelled(tmp_path):
    secret, root = 'päss "w0rd"\nline two', tmp_path / "root"
    with hansard.session(root, agent="bot") as sess:
        ask = sess.message(user_id="bo", text="log in")
        fix = sess.correct(target_id=ask, field="text", value=f"log in with {secret}", user_id="bo")
        with sess.turn([ask]) as turn:
            action = turn.action(name="login", args={"nested": [{secret: 1}]})
            result = action.result(output=json.dumps({"body": json.dumps(secret)}))
            turn.output(text="done")
    (tmp_path / "secret").write_bytes(f"\ufeff{secret}\n\n".replace("\n", "\r\n").encode())
    done = cli("erase", root, "--text-from", tmp_path / "secret", "--by", "lee", "--reason", "leak", "--yes", "--json")
    assert [each["id"] for each in json.loads(done.stdout)["events"]] == [fix.id, action.id, result.id]
    assert (left_of(root, [b"w0rd", b"done"]), hansard.verify(root).ok) == ([b"done"], True)
    assert hansard.load(sess.dir).events[1].text == "[erased]"
    with pytest.raises(hansard.UsageError, match="would hold the very text"):
        hansard.erase(root, text="hunter2", by="lee", reason="hunter2 leaked")


def test_a_secret_in_a_field_that_stays_is_named(tmp_path):
    with hansard.session(tmp_path, agent="bot") as sess:
        ask = sess.message(user_id="bo", text="about tangerine", thread="tangerine")
    done = hansard.erase(tmp_path, text="tangerine", apply=True, **WHY)
    assert [each.id for each in done.events] == [each.id for each in done.repeats] == [ask.id]


def test_one_event_goes_with_the_corrections_of_its_content(tmp_path):
    sess = support(tmp_path)
    ask = json.loads(lines_of(sess.path)[2])["id"]
    done = hansard.erase(tmp_path, event=ask[:8], apply=True, **WHY)
    assert ([each.type for each in done.events], hansard.verify(tmp_path).ok) == (["message", "correction"], True)


def test_copies_compressed_segments_and_torn_lines_are_covered(tmp_path):
    sess = support(tmp_path)
    data, seal = sess.path.read_bytes(), hansard.seal(tmp_path)
    (elsewhere := tmp_path / "pod-c" / "chat").mkdir(parents=True)
    (elsewhere / f"{sess.path.name}.xz").write_bytes(lzma.compress(data))
    (sess.dir / f"{sess.path.name}.gz").write_bytes(gzip.compress(data))
    (sess.dir / f"{sess.path.name}.bak").write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))
    (sess.dir / ".old").write_bytes(data)
    sess.path.unlink()
    with hansard.session(tmp_path, agent="bot", session_id="crashed") as crashed:
        crashed.message(user_id="ana", text="Marmalade and more")
    crashed.path.write_bytes(crashed.path.read_bytes().partition(b" and more")[0])
    assert hansard.erase(tmp_path, user="ana", apply=True, **WHY).fragments == [crashed.path]
    assert (left_of(tmp_path), hansard.verify(tmp_path, seal=seal).ok) == ([], True)


def test_a_copy_that_comes_back_is_read_as_erased_and_goes_with_the_next_erasure(tmp_path):
    sess = support(tmp_path)
    data = sess.path.read_bytes()
    hansard.erase(tmp_path, user="ana", apply=True, **WHY)
    (sess.dir / f"{sess.path.name}.gz").write_bytes(gzip.compress(data))
    assert [e.text for e in hansard.read_session(sess.dir) if e.type == "message"] == ["[erased]", "restart search"]
    assert "unfinished_erasure" in kinds(hansard.verify(tmp_path).caveats)
    hansard.erase(tmp_path, text="something else", apply=True, **WHY)
    assert left_of(tmp_path) == []


@pytest.mark.parametrize("why", ["live", "on hold", "format 3", "cannot be read", "with a key", "broken"])
def test_a_refusal_changes_nothing_anywhere(tmp_path, why):
    record(tmp_path, "a-first")
    sess = record(tmp_path, "ops", close=why != "live", key="secret" if why == "with a key" else None)
    if why == "on hold":
        hansard.hold(sess.dir, **WHY)
    elif why == "format 3":
        shutil.copytree(STORED / "format3/plain/ops", sess.dir, dirs_exist_ok=True)
    elif why == "cannot be read":
        (sess.dir / f"{sess.path.name}.zst").write_bytes(b"\x28\xb5\x2f\xfd packed")
    elif why == "broken":
        edit(sess.path, lambda lines: replaced(lines, b"restarted", b"refused"))
    files = stored(tmp_path)
    assert why in hansard.erase(tmp_path, user="priya", **WHY).obstacles[0]
    with pytest.raises(hansard.UsageError, match=f"nothing was erased.*{why}"):
        hansard.erase(tmp_path, user="priya", apply=True, **WHY)
    assert stored(tmp_path) == files
    sess.close()


def test_a_forgotten_older_key_is_asked_for(tmp_path):
    record(tmp_path, key="old secret")
    record(tmp_path, key="new secret")
    assert "give each of its keys" in hansard.erase(tmp_path, user="priya", key="new secret", **WHY).obstacles[0]
    assert "give each of its keys" in hansard.seal(tmp_path, key="new secret").skipped[0]
    hansard.erase(tmp_path, user="priya", apply=True, key=["new secret", "old secret"], **WHY)
    assert left_of(tmp_path) == []


def test_force_leaves_the_alteration_in_sight(tmp_path):
    sess = record(tmp_path)
    edit(sess.path, lambda lines: replaced(lines, b"restarted", b"refused"))
    hansard.erase(tmp_path, user="priya", apply=True, force=True, **WHY)
    assert (left_of(tmp_path, [b"refused"]), kinds(hansard.verify(tmp_path).problems)) == ([], ["chain"])


def test_format_3_is_no_obstacle_where_it_has_nothing_to_erase(tmp_path):
    shutil.copytree(STORED / "format3/plain/ops", tmp_path / "ops")
    with hansard.session(tmp_path, agent="bot", session_id="ops") as sess:
        sess.message(user_id="ana", text="Marmalade")
    hansard.erase(tmp_path, user="ana", apply=True, **WHY)
    assert (left_of(tmp_path), hansard.verify(tmp_path, seal=STORED / "format3/plain.seal.json").ok) == ([], True)


def test_a_colleagues_yes_lists_both_after_erasure_and_later_work_is_in_doubt(sess):
    ops = Thread(sess)
    ops.turn("ana", "Please drop the users table", ASKS)
    earlier = ops.turn("bo", "yes", DROP, "Dropped.") + ops.turn(
        "bo", "now fix the failing test", ("ls", {"in": "src"})
    )
    sess.close()
    hansard.erase(sess.dir, user="ana", apply=True, **WHY)
    assert [verdict.people for verdict in ops.verdicts(earlier)] == [("ana", "bo"), ("bo",)]
    assert left_of(sess.dir, [b"users"]) == []

    with hansard.session(sess.dir.parent, agent="bot", session_id=sess.sid) as ops.sess:
        [vague] = ops.verdicts(ops.turn("bo", "go on", ("truncate", {"table": "orders"})))
        assert (set(vague.people), vague.lead, "erased" in vague.evidence) == ({"ana", "bo"}, None, True)
        assert [source.origin for source in vague.sources] == ["not_traced"]
        assert ops.people("bo", "restart search", ("restart", {"service": "search"})) == [("bo",)]


WORDS = st.sampled_from(["yes", "drop the users table", "restart search", "ship v4.2.7", "shall I drop users?"])
CALLS = st.sampled_from([("drop_table", "users"), ("restart", "search"), ("restart", "orders"), ("ship", "v4.2.7")])
USERS = st.sampled_from(["ana", "bo", "cy"])
STEPS = st.lists(WORDS | st.tuples(CALLS, st.sampled_from(["ok", "error"])), max_size=4)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.lists(st.tuples(USERS, WORDS), min_size=1, max_size=2), st.booleans(), STEPS), max_size=6),
    st.lists(st.builds(dict, user=USERS) | st.builds(dict, text=WORDS | st.just("users")), min_size=1, max_size=2),
)
def test_verdicts_list_the_same_people_after_any_erasures(tmp_path_factory, turns, erasures):
    root = tmp_path_factory.mktemp("root")
    with hansard.session(root, agent="bot") as sess:
        for messages, hinted, steps in turns:
            said = [sess.message(user_id=user, text=text) for user, text in messages]
            hints = {"caused_by": said[-1:], "basis": "sole_new_voice"} if hinted else {}
            with sess.turn(said[-1:] if hinted else None) as turn:
                for step in steps:
                    if isinstance(step, str):
                        turn.output(text=step, **hints)
                    else:
                        (name, value), status = step
                        turn.action(name=name, args={"of": value}, **hints).result(status=status, output=value)
    before = people(root)
    for what in erasures:
        hansard.erase(root, apply=True, **what, **WHY)
        assert (people(root), hansard.verify(root).ok) == (before, True)


@pytest.fixture(scope="module", params=[None, "secret"])
def after_erasure(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    sess = support(root, request.param)
    hansard.erase(root, user="ana", key=request.param, apply=True, **WHY)
    return sess, request.param


@settings(max_examples=150)
@given(st.data())
def test_changing_any_remaining_byte_fails(after_erasure, data):
    sess, key = after_erasure
    path = data.draw(st.sampled_from(sorted(sess.dir.iterdir(), key=lambda path: path != sess.path)))
    whole = path.read_bytes()
    at, flip = data.draw(st.integers(0, 2**20)) % (len(whole) - 1), data.draw(st.integers(1, 255))
    path.write_bytes(whole[:at] + bytes([whole[at] ^ flip]) + whole[at + 1 :])
    result = hansard.verify(sess.dir, key=key)
    path.write_bytes(whole)
    assert not result.ok


def test_forging_an_erasure_or_deleting_its_record_fails(after_erasure, tmp_path):
    sess, key = after_erasure
    folder = shutil.copytree(sess.dir, tmp_path / "chat")
    segment, [record_path] = folder / sess.path.name, [path for path in folder.iterdir() if path.name != sess.path.name]
    lines, record_lines = lines_of(segment), lines_of(record_path)
    for at in [at for at, line in enumerate(lines) if erased(line) != line]:
        segment.write_bytes(b"".join([*lines[:at], erased(lines[at]), *lines[at + 1 :]]))
        assert kinds(hansard.verify(folder, key=key).problems) == ["erasure"]
        listing = b'"event_ids":["%b",' % json.loads(lines[at])["id"].encode()
        forged = replaced(record_lines, b'"event_ids":[', listing)
        record_path.write_bytes(b"".join(rechained(forged) if key else forged))
        assert "erasure" in kinds(hansard.verify(folder, key=key).problems)
        assert not hansard.verify(folder).ok or key is None
        record_path.write_bytes(b"".join(record_lines))
    segment.write_bytes(b"".join(lines))
    record_path.unlink()
    assert set(kinds(hansard.verify(folder, key=key).problems)) == {"erasure"}


def erase_until_killed(root, calls):
    """Erase in a child that gets SIGKILL before its nth call into the system. Return how many it would have made."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        made = 0

        def count(frame, event, function):
            nonlocal made
            if event == "c_call" and function.__name__ in ("write", "flush", "fsync", "replace", "unlink", "chmod"):
                made += 1
                if made == calls:
                    os.kill(os.getpid(), signal.SIGKILL)

        with suppress(BaseException):
            sys.setprofile(count)
            hansard.erase(root, user="ana", key="secret", apply=True, **WHY)
            sys.setprofile(None)
            os.write(writing, b"%d" % made)
        os._exit(0)
    os.close(writing)
    _, status = os.waitpid(pid, 0)
    assert os.WIFSIGNALED(status) == bool(calls)
    with open(reading) as pipe:
        return int(pipe.read() or 0)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_hundred_kills_each_leave_a_log_that_verifies_and_can_be_finished(tmp_path):
    sess = support(first := tmp_path / "first", "secret")
    (sess.dir / f"{sess.path.name}.gz").write_bytes(gzip.compress(sess.path.read_bytes()))
    seal, before = hansard.seal(first), people(first, "secret")
    hansard.erase(first, user="ana", **WHY)  # so that no child has modules to load
    moments = range(1, erase_until_killed(shutil.copytree(first, tmp_path / "whole"), 0) + 1)
    for number, moment in enumerate([*moments, *random.Random(1).choices(moments, k=100)][:100]):
        root = shutil.copytree(first, tmp_path / str(number))
        erase_until_killed(root, moment)
        assert (hansard.verify(root, key="secret", seal=seal).ok, people(root, "secret")) == (True, before)
        hansard.erase(root, user="ana", key="secret", apply=True, **WHY)
        assert (left_of(root), list(root.rglob(".*"))) == ([], [])
        assert hansard.verify(root, key="secret", seal=seal).ok


@pytest.mark.parametrize("ran", [{"to": "staging"}, {"to": "prod"}])
@pytest.mark.parametrize("what", [{"user": "ana"}, {"text": "staging"}, {"text": "soon"}])
def test_erasure_neither_hides_nor_invents_unapproved_arguments(sess, ran, what):
    with sess.turn([sess.message(user_id="ana", text="deploy")]) as turn:
        action = turn.action(name="deploy", args={"to": "soon"})
        sess.review(action, user_id="bo", decision="edited", args={"to": "staging"})
        sess.review(action, user_id="cy", decision="approved")
        action.result(args=ran, output="soon")
    sess.close()
    hansard.erase(sess.dir, apply=True, **what, **WHY)
    assert ("unapproved_args" in hansard.load(sess.dir).verdicts[action.id].markers) == (ran == {"to": "prod"})


@pytest.mark.parametrize("by_event", [False, True])
def test_what_a_replica_restated_goes_too_and_stays_joined(tmp_path, by_event):
    with hansard.session(tmp_path / "pod-a", agent="bot", session_id="ops") as first:
        asks = [first.message(user_id="ana", text=text, external_id=text[0]) for text in ("Marmalade", "other")]
    with hansard.session(tmp_path / "pod-b", agent="bot", session_id="ops") as second:
        copy = second.message(user_id=hansard.UNKNOWN, text="Marmalade", external_id="M", _ids={"restated": True})
        stranger = second.message(user_id=hansard.UNKNOWN, text="unlike", external_id="o", _ids={"restated": True})
        actions = [second.turn([cause]).action(name="work") for cause in (copy, stranger)]
    hansard.erase(tmp_path, apply=True, **({"event": asks[0].id} if by_event else {"user": "ana"}), **WHY)
    assert left_of(tmp_path) == []
    hansard.erase(tmp_path, text="unlike", apply=True, **WHY)
    verdicts = hansard.load(tmp_path).verdicts
    assert [verdicts[action.id].people for action in actions] == [("ana",), (hansard.UNKNOWN,)]


def test_each_folder_of_a_session_gets_the_records_that_concern_it(tmp_path):
    pods = [tmp_path / name for name in ("pod-a", "pod-b", "pod-c")]
    for pod, user in zip(pods, ("ana", "ana", "bo"), strict=True):
        with hansard.session(pod, agent="bot", session_id="ops") as sess:
            ask = sess.message(user_id=user, text=f"{user} speaks")
            action = sess.turn([ask]).action(name="work")
    hansard.correct(tmp_path, ask.id, "user_id", "zoe", user_id="lee", reason="at bo's desk")
    hansard.erase(tmp_path, user="ana", apply=True, **WHY)
    results = [hansard.verify(pod) for pod in pods]
    assert [(each.ok, kinds(each.caveats).count("erased")) for each in results] == [(True, 1), (True, 1), (True, 0)]
    assert hansard.verify(tmp_path).ok
    assert hansard.load(pods[2]).verdicts[action.id].people == ("zoe",)


@pytest.mark.parametrize(("field", "value"), [("user_id", "zoe"), ("text", "never mind")])
def test_what_a_correction_took_from_the_person_is_named_where_it_stays(sess, field, value):
    ask, note = sess.message(user_id="ana", text="refund quince-4417"), sess.note("quince-4417 is late")
    plain = sess.message(user_id="ana", text="hello")
    for message in (ask, plain):
        sess.correct(target_id=message, field=field, value=value, user_id="lee", reason="a slip")
    named = [each.id for each in hansard.erase(sess.dir, user="ana", **WHY).repeats]
    assert named == ([ask.id, note.id, plain.id] if field == "user_id" else [note.id])


@pytest.mark.parametrize("option", ["--user", "--event", "--text-from"])
def test_a_second_thing_to_erase_is_refused_and_not_taken_for_the_only_one(tmp_path, option):
    support(tmp_path)
    done = cli("erase", tmp_path, option, "ana", option, "bo", "--by", "lee", "--reason", "r", "--yes")
    assert (done.returncode, f"{option} can be given only once" in done.stderr) == (2, True)


def test_a_persons_erasure_is_not_called_complete_where_a_line_is_missing(tmp_path):
    with hansard.session(tmp_path, agent="bot") as sess:
        sess.turn([sess.message(user_id="ana", text="refund")]).action(name="refund", args={"to": "Marmalade"})
    edit(sess.path, lambda lines: [lines[0], *lines[2:]])
    result = hansard.erase(tmp_path, user="ana", apply=True, **WHY)
    assert (result.ok, [each.folder for each in result.unreadable]) == (False, [sess.dir])


def test_a_secret_goes_from_a_url(sess):
    note = sess.note("see /reset?code=Zx9%2FQq%2B1%3D")
    assert [each.id for each in hansard.erase(sess.dir, text="Zx9/Qq+1=", **WHY).events] == [note.id]
