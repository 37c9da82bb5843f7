"""The rules that rest on recorded hints, and what holds under every rule."""

import pytest

import hansard
from hansard import UNKNOWN
from tests.support.logs import Script


def gist(verdict):
    return verdict.statement(), verdict.method, verdict.confidence


@pytest.mark.parametrize(
    ("context", "hints", "expected"),
    [
        (None, {"caused_by": ["a"]}, ("caused by priya", "explicit", 1.0)),
        (None, {"caused_by": ["a", "a2"]}, ("caused by priya", "explicit", 1.0)),
        (["b"], {"caused_by": ["a", "b"]}, ("caused by priya and sam", "explicit", 1.0)),
        (None, {"caused_by": ["a", "x"]}, ("caused by priya, and a message that is missing", "explicit", 0.8)),
        (None, {"caused_by": ["x"]}, ("caused by a message that is missing", "explicit", 0.5)),
        (["a"], {"caused_by": []}, ("caused by no person", "recorded_no_cause", 1.0)),
        (["a"], {}, ("caused by priya", "turn_context", 0.9)),
        (["a", "b"], {}, ("one or more of priya, sam", "turn_context", 0.9)),
        (["a", "x"], {}, ("one or more of priya, and a message that is missing", "turn_context", 0.7)),
        (["x", "y"], {}, ("caused by messages that are missing", "turn_context", 0.5)),
        (["a"], {"context_message_ids": ["b"]}, ("caused by sam", "turn_context", 0.9)),
        (["a"], {"context_message_ids": []}, ("caused by no person", "recorded_empty_context", 0.9)),
        ([], {}, ("caused by no person", "recorded_empty_context", 0.9)),
        (None, {}, ("one of priya or sam", "contested", 0.3)),
    ],
)
def test_the_first_rule_that_matches_wins(tmp_path, context, hints, expected):
    log = Script()
    log.say(0, "priya", id="a"), log.say(1, "priya", id="a2"), log.say(2, "sam", id="b")
    action = log.work(3, 4, context, **hints)
    verdict = log.verdicts(tmp_path)[action]
    assert gist(verdict) == expected
    assert ("unresolved_reference" in verdict.markers) == ("missing" in expected[0])
    assert verdict.sole_person == {"caused by priya": "priya", "caused by sam": "sam"}.get(expected[0])


def test_a_recorded_fact_survives_clock_skew(tmp_path):
    log = Script()
    launch = log.work(50, 51, caused_by=[log.say(100, "priya", w="w_2")], w="w_3")
    action = log.work(1, 2, caused_by=[launch])
    verdict = log.verdicts(tmp_path)[action]
    assert gist(verdict) == ("caused by priya", "explicit", 1.0)
    assert {"cross_segment", "delegated"} <= set(verdict.markers)


def test_an_unknown_speaker_is_one_more_candidate(tmp_path):
    log = Script()
    nobody = log.say(1, UNKNOWN)
    both, alone = log.work(2, 3, [log.say(1, "priya"), nobody]), log.work(4, 5, caused_by=[nobody])
    verdicts = log.verdicts(tmp_path)
    assert verdicts[both].people == ("priya", UNKNOWN)
    assert verdicts[alone].uncertain
    assert verdicts[alone].sole_person is None


def test_a_user_id_cannot_pose_as_two_people(tmp_path):
    log = Script()
    action = log.work(2, 3, caused_by=[log.say(1, "priya and sam")])
    assert log.verdicts(tmp_path)[action].statement() == 'caused by "priya and sam"'


def test_shared_history_names_the_latest_other_speaker(tmp_path):
    log = Script()
    first = log.work(1, 2, caused_by=[log.say(0, "priya")], basis="sole_new_voice")
    log.say(3, "jordan")
    second = log.work(5, 6, caused_by=[log.say(4, "sam")], basis="sole_new_voice")
    elsewhere = log.work(8, 9, caused_by=[log.say(7, "lee", thread="t")], thread="t")
    verdicts = log.verdicts(tmp_path)
    assert verdicts[first].markers == verdicts[elsewhere].markers == []
    assert verdicts[second].markers == ["shared_history"]
    assert "jordan" in verdicts[second].evidence


class TestDelegation:
    def test_work_inherits_people_relation_and_confidence(self, tmp_path):
        log = Script()
        log.say(0, "priya"), log.say(1, "sam")
        child = log.work(4, 5, caused_by=[log.work(2, 3)])
        verdict = log.verdicts(tmp_path)[child]
        assert gist(verdict) == ("one of priya or sam", "explicit", 0.3)
        assert {"delegated", "inherited_contested"} <= set(verdict.markers)
        assert verdict.guessed

    def test_doubt_in_one_cause_is_doubt_in_all(self, tmp_path):
        log = Script()
        launch = log.work(2, 3, [log.say(0, "priya"), log.say(1, "sam")])
        child = log.work(5, 6, caused_by=[launch, log.say(4, "lee")])
        assert gist(log.verdicts(tmp_path)[child]) == ("one or more of priya, sam, lee", "explicit", 0.9)

    def test_an_unattributed_cause_may_be_anyones(self, tmp_path):
        log = Script()
        launch = log.work(0, 1)
        mixed, alone = log.work(3, 4, caused_by=[launch, log.say(2, "lee")]), log.work(5, 6, caused_by=[launch])
        verdicts = log.verdicts(tmp_path)
        assert set(verdicts[mixed].people) == {"lee", UNKNOWN}
        assert gist(verdicts[alone]) == ("no cause found", "explicit", 0.0)

    def test_a_revived_agent_is_one_or_more_of_both(self, tmp_path):
        log = Script()
        calls = [log.work(1, 2, caused_by=[log.say(0, "priya")]), log.work(4, 5, caused_by=[log.say(3, "sam")])]
        child = log.work(6, 7, calls)
        assert gist(log.verdicts(tmp_path)[child]) == ("one or more of priya, sam", "turn_context", 0.9)

    def test_a_scheduled_action_in_the_context_is_an_alternative(self, tmp_path):
        log = Script()
        child = log.work(3, 4, [log.work(0, 1, []), log.say(2, "sam")])
        assert log.verdicts(tmp_path)[child].statement() == "one or more of sam, <unknown>"

    def test_a_scan_follows_a_chain_of_sessions_in_any_order(self, tmp_path):
        names = [f"s{number * 37 % 101}" for number in range(101)]
        for previous, name in zip([None, *names], names, strict=False):
            log = Script(name)
            log.work(1, 2, id="a", caused_by=[f"{previous}/a" if previous else log.say(0, "priya")])
            log.save(tmp_path)
        people = hansard.scan(tmp_path, lambda view: view.verdicts["a"].sole_person)
        assert [outcome.value for outcome in people] == ["priya"] * 101

    def test_a_long_chain_resolves_from_either_end(self, tmp_path):
        log = Script()
        turn = log.begin(1)
        for link in range(5000):
            log.act(2, turn, id=f"a{link}", caused_by=[f"a{link + 1}"])
        log.say(3, "priya", id="a5000")
        assert {verdict.sole_person for verdict in log.verdicts(tmp_path).values()} == {"priya"}

    def test_a_circle_is_unresolved(self, tmp_path):
        log = Script()
        log.work(1, 2, id="a", caused_by=["b", log.say(0, "priya")]), log.work(3, 4, id="b", caused_by=["a"])
        assert all(verdict.missing for verdict in log.verdicts(tmp_path).values())

    def test_causes_are_followed_into_sibling_sessions(self, tmp_path):
        with hansard.session(tmp_path, agent="a", session_id="one") as one, one.turn() as turn:
            ask = one.message(user_id="priya", text="go")
            launch = turn.action(name="spawn", caused_by=[ask])
        with hansard.session(tmp_path, agent="b", session_id="two") as two, two.turn() as turn:
            linked, bare = turn.action(name="x", caused_by=[launch]), turn.action(name="y", caused_by=[launch.id])
            escaping = turn.action(name="z", caused_by=[f"../{ask.id}"])
        verdicts = hansard.load(two.dir).verdicts
        assert verdicts[linked.id].candidates == [("priya", f"one/{ask.id}")]
        assert verdicts[bare.id].missing == verdicts[escaping.id].missing == 1
        assert hansard.attribute(hansard.read_session(two.dir))[linked.id].missing == 1

    def test_a_circle_across_sessions_ends(self, tmp_path):
        for number in range(50):
            log = Script(f"s{number}")
            log.work(1, 2, id="a", caused_by=[f"s{(number + 1) % 50}/a"])
            log.save(tmp_path)
        assert hansard.load(tmp_path / "s0").verdicts["a"].missing == 1


class TestReviews:
    @pytest.mark.parametrize(
        ("speakers", "hinted", "decision", "reviewer", "expected"),
        [
            (["priya"], True, "approved", "lee", "caused by priya"),
            (["priya"], True, "denied", "lee", "caused by priya"),
            (["priya"], True, "edited", "lee", "caused by priya and lee"),
            (["priya"], True, "edited", "priya", "caused by priya"),
            (["priya", "sam"], True, "edited", "lee", "one or more of priya, sam, lee"),
            (["priya", "sam"], False, "edited", "lee", "one or more of priya, sam, lee"),
            ([], False, "edited", "lee", "one or more of <unknown>, lee"),
        ],
    )
    def test_only_an_editor_is_a_candidate(self, tmp_path, speakers, hinted, decision, reviewer, expected):
        log = Script()
        messages = [log.say(0, speaker) for speaker in speakers]
        action = log.work(1, 2, messages if hinted else None)
        child = log.work(3, 4, caused_by=[action])
        log.add(5, "review", action_id=action, user_id=reviewer, decision=decision)
        verdicts = log.verdicts(tmp_path)
        assert verdicts[action].statement() == verdicts[child].statement() == expected
        assert [(review.user_id, review.decision) for review in verdicts[action].reviews] == [(reviewer, decision)]


class TestCorrections:
    def test_they_change_the_verdict_and_say_so(self, sess):
        ask = sess.message(user_id="priya", text="go")
        action = sess.turn([ask]).action(name="deploy")
        sess.correct(target_id=ask, field="user_id", value="sam", user_id="lee", reason="shared laptop")
        events = list(hansard.read_session(sess.dir))
        verdict = hansard.attribute(events)[action.id]
        assert (verdict.people, verdict.markers) == (("sam",), ["via_correction"])
        assert hansard.attribute(hansard.apply_corrections(events)) == hansard.load(sess.dir).verdicts
        assert hansard.attribute(events, use_corrections=False)[action.id].people == ("priya",)
        assert hansard.load(sess.dir, raw=True).verdicts[action.id].people == ("priya",)

    def test_a_hint_can_be_added_afterwards(self, sess):
        _, ask = sess.message(user_id="priya", text="a"), sess.message(user_id="sam", text="b")
        action = sess.turn().action(name="deploy")
        sess.correct(target_id=action, field="caused_by", value=[ask], user_id="lee")
        verdict = hansard.load(sess.dir).verdicts[action.id]
        assert verdict.sole_person == "sam"
        assert "via_correction" in verdict.markers

    def test_they_take_the_recorders_own_spellings(self, sess):
        ask, turn = sess.message(user_id="priya", text="a"), sess.turn()
        action = turn.action(name="deploy")
        sess.correct(target_id=turn, field="context", value=[ask], user_id="lee")
        sess.correct(target_id=f"{sess.sid}/{ask.id}", field="thread", value=2, user_id="lee")
        sess.review(f"{sess.sid}/{action.id}", user_id="sam", decision="edited", args={})
        view = hansard.load(sess.dir)
        assert (view.verdicts[action.id].statement(), view.events[1].thread) == ("caused by priya and sam", "2")


class TestDamagedLogs:
    def test_an_id_that_two_people_claim_names_neither(self, tmp_path):
        log = Script()
        log.say(0, "priya", id="m"), log.say(1, "sam", id="m")
        action = log.work(2, 3, caused_by=["m"])
        assert log.verdicts(tmp_path)[action].people == ()

    def test_two_actions_with_one_id_name_nobody(self, tmp_path):
        log = Script()
        log.work(1, 2, id="a", caused_by=[log.say(0, "priya")]), log.work(4, 5, id="a", caused_by=[log.say(3, "sam")])
        verdict = log.verdicts(tmp_path)["a"]
        assert (verdict.people, verdict.markers) == ((), ["duplicate_id"])

    def test_two_turns_with_one_id_name_both(self, tmp_path):
        log = Script()
        log.begin(1, [log.say(0, "priya")], id="t"), log.begin(3, [log.say(2, "sam")], id="t")
        action = log.act(4, "t")
        assert log.verdicts(tmp_path)[action].statement() == "one or more of priya, sam"

    @pytest.mark.parametrize("loss", ["gap", "line", "last line"])
    def test_a_loss_counts_from_when_it_happened_not_from_when_it_shows(self, tmp_path, loss):
        log = Script()
        log.say(0, "sam", w="w_chat")
        action = log.work(2, 3)
        if loss == "gap":
            log.add(50, "gap", w="w_chat", lost=1, since="2026-09-01T10:00:01.000000Z")
        else:
            log.say(1, "priya", w="w_chat")
        if loss == "line":
            log.add(50, "note", w="w_chat", text="")
        chat = log.save(tmp_path) / "w_chat.jsonl"
        chat.write_text(chat.read_text().replace('"priya"', "priya"))
        verdict = hansard.load(chat.parent).verdicts[action]
        assert verdict.people == ("sam", UNKNOWN)
        assert "events_lost" in verdict.markers

    def test_an_action_whose_turn_is_missing_is_not_guessed(self, tmp_path):
        log = Script()
        log.say(0, "sam")
        action = log.act(1, "gone")
        verdict = log.verdicts(tmp_path)[action]
        assert (verdict.method, verdict.markers) == ("unattributed", ["missing_turn"])

    @pytest.mark.parametrize("loss", ["line", "gap"])
    def test_what_was_lost_may_have_been_the_cause(self, tmp_path, loss):
        log = Script()
        log.say(0, "sam")
        log.say(1, "priya") if loss == "line" else log.add(1, "gap", lost=1)
        action = log.work(2, 3)
        if loss == "line":
            del log.lines["w_1"][1]
        verdict = log.verdicts(tmp_path)[action]
        assert verdict.people == ("sam", UNKNOWN)
        assert "events_lost" in verdict.markers


def test_attribute_refuses_a_path():
    with pytest.raises(TypeError, match="read_session"):
        hansard.attribute("./sessions/s1")


def test_a_segment_of_zeros_may_have_held_the_cause(tmp_path):
    log = Script()
    log.say(0, "ana")
    action = log.work(2, 3)
    (log.save(tmp_path) / "w_2.jsonl").write_bytes(bytes(600))
    assert hansard.load(tmp_path / "s1").verdicts[action].people == ("ana", UNKNOWN)


def test_delegated_work_inherits_word_of_a_loss(tmp_path):
    first, second = Script("one"), Script("two")
    turn = first.begin(1, [first.say(0, "ana")])
    first.act(2, turn, id="launch"), first.add(3, "gap", lost=1), first.save(tmp_path)
    action = second.work(4, 5, caused_by=["one/launch"])
    assert "events_lost" in second.verdicts(tmp_path)[action].markers


def test_a_corrected_hint_is_not_credited_to_the_agent(sess):
    ask, action = sess.message(user_id="sam", text="go"), sess.turn().action(name="deploy")
    sess.correct(target_id=action, field="caused_by", value=[ask], user_id="lee")
    assert hansard.load(sess.dir).verdicts[action.id].evidence.startswith("A correction by lee")
