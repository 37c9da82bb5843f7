"""What a handler reads from the log, and what it leaves unread."""

import pytest

from examples.scripted_model import ask
from hansard import UNKNOWN
from hansard._store.reader import SegmentReader
from hansard.kit import Kit
from hansard.kit._spans import Spans
from hansard_langgraph import HansardCallbackHandler
from tests.langgraph_adapter.rig import APPROVE, Host, decide, gated, job, said

DROP = ask("drop", job="a")


def traffic(kit, runs):
    for number in range(runs):
        conversation = kit.conversation(f"other{number}")
        run = conversation.begin([conversation.hear("sam", "hello " * 50)])
        run.call("work", {}, key="c1").finish()
        run.end()


@pytest.fixture
def parsed(monkeypatch):
    """The lines that readers have parsed."""
    records, decode = [], SegmentReader.decode
    monkeypatch.setattr(SegmentReader, "decode", lambda reader, some: records.extend(some) or decode(reader, some))
    return records


def test_a_lone_process_resumes_from_memory(host, monkeypatch):
    host.restart()
    bot = gated(DROP, ask("drop", job="b"), "done")
    with monkeypatch.context() as patch:
        patch.setattr(Spans, "unread", lambda *args: pytest.fail("the log was read"))
        host.send(bot, said("priya"))
        host.resume(bot, decide({"type": "reject", "message": "try b"}), "lee")
        host.resume(bot, decide(APPROVE), "sam")
    log = host.log
    assert (log.people("b"), log.reviews("b")) == ({"priya", "lee"}, [("sam", "approved")])


@pytest.mark.parametrize("same_session", [True, False])
def test_memory_is_not_trusted_once_another_handler_has_written(host, same_session):
    other = Host(host.root)
    if same_session:
        other.handler = HansardCallbackHandler(host.sess)
    bot = gated(DROP, ConnectionError(), *job("b"))
    host.send(bot, said("priya"))
    with pytest.raises(ConnectionError):
        other.resume(bot, decide({"type": "reject", "message": "try b"}), "lee")
    other.sess.close()
    host.resume(bot, None)
    assert host.log.people("b") == {"priya", "lee"}


@pytest.mark.parametrize("thread", ["ops", 'a "quoted" é', "x" * 300])
def test_a_resume_parses_little_of_other_threads(host, parsed, thread):
    bot = gated(DROP, *job("b"))
    host.send(bot, said("priya"), thread=thread)
    traffic(Kit(host.sess), 500)
    host.restart()
    bot.invoke(decide(APPROVE), host.config("lee", thread))
    assert 0 < len(parsed) < 200
    assert (host.log.people("b"), host.log.reviews("a")) == ({"priya"}, [("lee", "approved")])


def test_the_handlers_of_one_session_read_the_log_once(sess, parsed):
    traffic(Kit(sess), 1)
    counts = [Kit(sess).conversation("other0").unfinished() or len(parsed) for _ in range(2)]
    assert counts[0] == counts[1] > 0


def test_a_turn_is_followed_through_other_traffic(sess):
    kit = Kit(sess)
    conversation = kit.conversation("ops")
    run = conversation.begin([conversation.hear("priya", "go")])
    assert [voice.user_id for voice in Kit(sess).conversation("ops").unfinished()] == ["priya"]
    traffic(kit, 100)
    run.call("drop", {}, key="c1")
    traffic(kit, 100)
    run.end("paused")
    resumed = Kit(sess).conversation("ops").resume()
    assert (resumed.open_call("c1").status, resumed.left_off.status) == ("paused", "paused")


def test_reading_one_thread_leaves_another_s_calls_alone(sess):
    kit = Kit(sess)
    traffic(kit, 1)
    conversation = kit.conversation("ops")
    run = conversation.begin([conversation.hear("priya", "go")])
    call = run.call("drop", {}, key="c1")
    call.finish("not_run")
    assert conversation.unfinished()
    for _ in range(100):
        sess.note("filler " * 100)
    call.finish("paused")
    run.end("paused")
    assert conversation.unfinished()
    assert not kit.conversation("other0").unfinished()
    assert conversation.resume().open_call("c1").status == "paused"


@pytest.mark.parametrize(("distance", "people"), [(0, {"priya", UNKNOWN}), (100, {"priya"})])
def test_damage_casts_doubt_only_near_the_thread_s_own_lines(host, distance, people):
    bot = gated(DROP, *job("b"))
    host.send(bot, said("priya"))
    traffic(Kit(host.sess), distance)
    path = host.sess.path
    host.restart()
    with path.open("a") as file:
        file.write("not json\n")
    host.resume(bot, decide(APPROVE), "lee")
    assert host.log.people("b") == people
