"""The recording API, judged by the lines that it writes."""

import asyncio
import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import hansard


def lines(sess):
    return [json.loads(line) for line in sess.path.read_text().splitlines()]


def test_each_call_writes_its_line_before_it_returns(sess):
    sess.join("priya", "Priya")
    ask = sess.message(user_id="priya", text="restart", thread=7, external_id="ev1", meta={"channel": "ops"})
    with sess.turn(context=[ask], thread=7) as turn:
        act = turn.action(kind="tool", name="restart", args={"service": "payments"}, caused_by=[ask])
        refs = [sess.review(act, user_id=42, decision="approved"), act.result(output="restarted", duration_ms=3)]
        refs += [turn.output(text="Done.", context=[ask.id]), sess.note("fine"), sess.leave("priya")]
    start, _, message, begin, action, review, result, output, note, leave, end = lines(sess)
    assert (start["meta"]["agent"], start["chain"], start["writer_id"]) == ("test-bot", "sha256", sess.writer_id)
    assert (message["id"], message["thread"], message["external_id"]) == (ask.id, "7", "ev1")
    assert (begin["turn_id"], begin["context_message_ids"], begin["thread"]) == (turn.id, [ask.id], "7")
    assert (action["args"], action["caused_by"]) == ({"service": "payments"}, [ask.id])
    assert (review["user_id"], review["action_id"], result["action_id"]) == ("42", act.id, act.id)
    assert (output["caused_by"], output["context_message_ids"]) == (None, [ask.id])
    assert [ref.id for ref in refs] == [line["id"] for line in (review, result, output, note, leave)]
    assert (end["status"], end["seq"]) == ("ok", 11)


def test_none_is_not_an_empty_list(sess):
    sess.turn().action(name="a"), sess.turn([]).action(name="a", caused_by=[])
    assert [line.get("caused_by", line.get("context_message_ids")) for line in lines(sess)[1:]] == [None, None, [], []]


def test_user_ids_are_exact(sess):
    ids = ["Priya", "priya", " priya", "sam@example.com", "password=hunter2hunter2", "李", "a\nb\ud800"]
    for id in ids:
        sess.correct(target_id=sess.message(user_id=id, text="hi"), field="user_id", value=id, user_id=id)
    assert [line["user_id"] for line in lines(sess)[1::2]] == [line["value"] for line in lines(sess)[2::2]] == ids


def test_threads_that_differ_only_in_a_secret_stay_apart(sess):
    for secret in ("one1one1", "two2two2"):
        sess.turn(thread=f"postgres://bot:{secret}@db/main")
    assert len({line["thread"] for line in lines(sess)[1:]}) == 2
    assert "one1one1" not in sess.path.read_text()


@pytest.mark.parametrize(
    ("error", "status"), [(KeyError("x"), "error"), (asyncio.CancelledError(), "cancelled"), (None, "ok")]
)
def test_blocks_record_how_they_ended(sess, error, status):
    try:
        with sess.turn() as turn, turn.action(name="deploy"):
            if error:
                raise error
    except BaseException as raised:
        escaped = raised
    else:
        escaped = None
    result, end = lines(sess)[-2:]
    assert escaped is error
    assert (result["status"], end["status"], "error" in result) == (status, status, bool(error))
    assert result["duration_ms"] >= 0


def test_a_result_given_in_the_block_is_the_only_one(sess):
    with sess.turn().action(name="deploy") as action:
        action.result(status="denied")
    assert [line["status"] for line in lines(sess) if "action_id" in line] == ["denied"]


def test_raising_after_end_corrects_the_status(sess):
    def work():
        with sess.turn() as turn:
            assert turn.end() == turn.end()
            raise KeyError

    with pytest.raises(KeyError):
        work()
    ends = [[e.status for e in hansard.load(sess.dir, raw=raw).events if e.type == "turn.end"] for raw in (True, False)]
    assert ends == [["ok"], ["error"]]


@pytest.mark.parametrize(
    ("named", "call"),
    [
        ("user_id", lambda s, t, a: s.message(user_id=None, text="x")),
        ("user_id", lambda s, t, a: s.message(user_id=" ", text="x")),
        ("user_id", lambda s, t, a: s.message(user_id=True, text="x")),
        ("user_id", lambda s, t, a: s.join("x" * 2000)),
        ("text", lambda s, t, a: s.message(user_id="a", text=None)),
        ("meta", lambda s, t, a: s.message(user_id="a", text="x", meta=[1])),
        ("thread", lambda s, t, a: s.turn(thread=1.5)),
        ("context", lambda s, t, a: s.turn("m_1")),
        ("context", lambda s, t, a: s.turn([t])),
        ("caused_by", lambda s, t, a: t.action(name="x", caused_by=a)),
        ("caused_by", lambda s, t, a: t.output(text="x", caused_by=[None])),
        ("name", lambda s, t, a: t.action(name="")),
        ("args", lambda s, t, a: t.action(name="x", args="y")),
        ("status", lambda s, t, a: a.result(status=None)),
        ("duration_ms", lambda s, t, a: a.result(duration_ms=float("nan"))),
        ("decision", lambda s, t, a: s.review(a, user_id="a", decision="approve")),
        ("args", lambda s, t, a: s.review(a, user_id="a", decision="edited")),
        ("action", lambda s, t, a: s.review(t, user_id="a", decision="approved")),
        ("field", lambda s, t, a: s.correct(target_id=a, field="ts", value="x", user_id="a")),
        ("field", lambda s, t, a: s.correct(target_id=a.id, field="user", value="x", user_id="a")),
        ("field", lambda s, t, a: s.correct(target_id=t, field="caused_by", value=[], user_id="a")),
        ("action", lambda s, t, a: s.review(f"other/{a.id}", user_id="a", decision="approved")),
        ("value", lambda s, t, a: s.correct(target_id=a, field="name", value=3, user_id="a")),
        ("value", lambda s, t, a: s.correct(target_id=a, field="caused_by", value="m_1", user_id="a")),
    ],
)
def test_a_wrong_argument_is_named_and_writes_nothing(sess, named, call):
    turn = sess.turn()
    action = turn.action(name="deploy")
    before = sess.path.read_bytes()
    with pytest.raises((TypeError, ValueError), match=named):
        call(sess, turn, action)
    assert sess.path.read_bytes() == before


@pytest.mark.parametrize("sid", ["..", ".", "../up", "a/b", "/abs", "a\\b", "a\0", "", ".hidden", "x" * 300, "link"])
def test_a_session_id_cannot_leave_its_root(tmp_path, sid):
    (root := tmp_path / "root").mkdir()
    (root / "link").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="session_id"):
        hansard.session(root, agent="a", session_id=sid)
    assert sorted(path.name for path in [*tmp_path.iterdir(), *root.iterdir()]) == ["link", "root"]


@pytest.mark.parametrize(
    "wrong", [{"agent": None}, {"key": ""}, {"redact": "yes"}, {"meta": 3}, {"fsync": "no"}, {"clock": str}]
)
def test_wrong_settings_create_nothing(tmp_path, wrong):
    with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
        hansard.session(tmp_path, **{"agent": "a"} | wrong)
    assert not list(tmp_path.iterdir())


def test_a_closed_session_refuses_events(sess):
    sess.close(), sess.close()
    with pytest.raises(hansard.SessionClosedError):
        sess.note("late")
    assert [line["type"] for line in lines(sess)] == ["writer.start", "writer.end"]


def test_a_deleted_segment_is_lost_from_its_first_event(sess):
    sess.note("first")
    first = list(hansard.read_events(sess.path))[-1]
    sess.path.unlink()
    with pytest.raises(hansard.WriterError):
        sess.note("second")
    sess.note("third")
    [gap] = (line for line in lines(sess) if line["type"] == "gap")
    assert (gap["lost"], gap["since"] <= first.ts) == (2, True)


def test_logs_are_private(sess):
    assert [stat.S_IMODE(path.stat().st_mode) for path in (sess.path, sess.dir)] == [0o600, 0o700]


def test_threads_and_tasks_share_a_session(sess):
    async def work(person):
        ask = sess.message(user_id=person, text="go")
        await asyncio.sleep(0)
        with sess.turn([ask]) as turn:
            await asyncio.sleep(0)
            return turn.action(name="x").id, person

    async def many(thread):
        return await asyncio.gather(*(work(f"{thread}-{task}") for task in range(50)))

    with ThreadPoolExecutor(8) as pool:
        truth = dict(pair for pairs in pool.map(lambda n: asyncio.run(many(n)), range(8)) for pair in pairs)
    assert {id: verdict.sole_person for id, verdict in hansard.load(sess.dir).verdicts.items()} == truth
    assert [line["seq"] for line in lines(sess)] == list(range(1, 1602))
