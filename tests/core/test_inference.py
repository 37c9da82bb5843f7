"""Verdicts without hints. The worst outcome is one wrong name."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hansard
from tests.support.logs import Script

WEEK = 7 * 24 * 3600


def attribute(log, **options):
    lines = sorted((line for lines in log.lines.values() for line in lines), key=lambda line: line["ts"])
    return hansard.attribute(map(hansard.event_from_json, lines), **options)


def test_the_defining_case(tmp_path):
    log = Script()
    log.say(13.880, "priya", w="priya")
    first = log.work(13.895, 16.679, w="agent")
    log.say(25.879, "sam", w="sam")
    turn = log.begin(25.885, w="agent")
    log.say(26.076, "jordan", w="jordan")
    write = log.act(26.639, turn, "write_file", w="agent")
    log.end(27.458, turn, w="agent")
    deploy = log.act(27.911, log.begin(27.459, w="agent"), "deploy", w="agent")
    verdicts = log.verdicts(tmp_path)
    found = [(verdicts[id].statement(), verdicts[id].method, verdicts[id].confidence) for id in (first, write, deploy)]
    assert found == [
        ("caused by priya", "temporal", 0.4),
        ("caused by sam", "temporal", 0.4),
        ("one of sam or jordan", "contested", 0.2),
    ]
    assert {"arrived_mid_turn", "possible_conflict", "cross_segment"} <= set(verdicts[write].markers)
    assert "arrived_mid_turn" not in verdicts[deploy].markers
    assert attribute(log, ambiguity_window_s=1)[deploy].people == ("jordan",)


@pytest.mark.parametrize("delay", [0.1, 5, 14])
def test_a_bystander_speaks_just_before_the_turn(delay):
    log = Script()
    log.say(0, "priya"), log.say(delay, "sam")
    action = log.work(delay + 0.05, delay + 1)
    assert attribute(log)[action].statement() == "one of priya or sam"


def test_a_backlog_builds_behind_a_five_minute_turn():
    log = Script()
    log.say(0, "lee")
    slow = log.work(1, 301)
    log.say(10, "priya"), log.say(100, "sam"), log.say(299, "jordan")
    queued = [log.work(302 + 30 * place, 331 + 30 * place) for place in range(3)]
    log.say(400, "lee")
    after = log.work(401, 402)
    for seq, line in enumerate(sorted(log.lines["w_1"], key=lambda line: line["ts"]), 1):
        line["seq"] = seq
    verdicts = attribute(log)
    assert verdicts[slow].people == verdicts[after].people == ("lee",)
    assert {verdicts[action].people for action in queued} == {("priya", "sam", "jordan")}


@pytest.mark.parametrize("earlier", ["answered", "unanswered", "crashed"])
def test_a_scheduled_job_a_week_later_is_nobodys(earlier):
    log = Script()
    log.say(0, "priya")
    if earlier == "answered":
        log.work(1, 2)
    elif earlier == "crashed":
        log.begin(1), log.say(2, "sam")
    job = log.work(WEEK, WEEK + 1)
    verdict = attribute(log)[job]
    assert (verdict.method, verdict.confidence, verdict.candidates) == ("unattributed", 0.0, [])


def test_a_slow_agent_still_has_the_newest_messages():
    log = Script()
    log.say(0, "lee"), log.say(100, "priya"), log.say(110, "sam")
    action = log.work(400, 401)
    assert attribute(log)[action].people == ("priya", "sam")


def test_a_turn_straight_after_an_inferred_one_continues_it():
    log = Script()
    log.say(0, "priya")
    log.work(1, 5)
    soon, late = log.work(15, 16), log.work(40, 41)
    verdicts = attribute(log)
    assert (verdicts[soon].people, verdicts[late].people) == (("priya",), ())


def test_a_turn_does_not_continue_past_someone_elses():
    log = Script()
    log.say(0, "priya"), log.work(3, 4)
    log.work(6, 7, [log.say(5, "sam")])
    action = log.work(8, 9)
    assert attribute(log)[action].people == ()


def test_the_writers_clock_steps_back(tmp_path):
    log = Script()
    log.say(3600, "priya", mono=0)
    first = log.act(3602, turn := log.begin(3601, mono=1), mono=2)
    log.end(3603, turn, mono=3)
    log.say(30, "sam", mono=60)
    second = log.act(32, turn := log.begin(31, mono=61), mono=62)
    log.end(33, turn, mono=63)
    log.say(34, "jordan", mono=64)
    job = log.act(1, log.begin(0, mono=WEEK), mono=WEEK + 1)
    verdicts = log.verdicts(tmp_path)
    assert [verdicts[id].people for id in (first, second, job)] == [("priya",), ("sam",), ()]


def test_one_writers_clock_steps_back_behind_anothers(tmp_path):
    log = Script()
    log.say(100, "priya", w="w_chat"), log.work(100.1, 102), log.say(110, "sam", w="w_chat")
    action = log.act(81, log.begin(80.1, mono=110.1), mono=111)
    verdict = log.verdicts(tmp_path)[action]
    assert verdict.people == ("priya", hansard.UNKNOWN)
    assert "clock_stepped" in verdict.markers


def test_a_third_writers_clock_makes_no_message_lapse(tmp_path):
    log = Script()
    log.say(100, "sam", w="w_chat"), log.say(101, "jordan", w="w_chat")
    log.add(100.2, "note", text=""), log.add(40.4, "note", text="", mono=100.4)
    action = log.work(102, 103, w="w_agent")
    assert {"sam", "jordan"} <= set(log.verdicts(tmp_path)[action].people)


def test_a_hinted_turn_keeps_no_stale_message_alive():
    log = Script()
    log.say(0, "priya")
    log.work(500.1, 502, [log.say(500, "sam")])
    action = log.work(503, 504)
    assert attribute(log)[action].people == ()


def test_a_turn_may_continue_either_of_two_that_overlapped():
    log = Script()
    log.say(0, "sam")
    slow = log.begin(0.1)
    log.say(20, "jordan"), log.work(20.1, 25), log.end(30, slow)
    action = log.work(30.1, 31)
    assert set(attribute(log)[action].people) == {"sam", "jordan"}


def test_what_may_be_a_retry_is_not_put_down_to_a_bystander():
    log = Script()
    old = log.say(0, "sam")
    log.work(1, 2, [old]), log.say(3, "jordan")
    turn = log.begin(4)
    log.result(6, log.act(5, turn, args={"try": 1}, caused_by=[old]), "error")
    again = log.act(7, turn, args={"try": 2})
    assert attribute(log)[again].statement() == "one of jordan or sam"


def test_what_may_be_a_retry_for_a_missing_message_is_not_put_down_to_a_bystander():
    log = Script()
    log.say(0, "jordan")
    turn = log.begin(1)
    log.result(3, log.act(2, turn, args={"try": 1}, caused_by=["gone"]), "error")
    again = log.act(4, turn, args={"try": 2})
    assert attribute(log)[again].people == ("jordan", hansard.UNKNOWN)


def test_two_unhinted_turns_with_one_id_name_nobody():
    log = Script()
    log.say(0, "priya")
    action = log.act(2, log.begin(1, id="t"))
    log.end(3, "t"), log.say(100, "sam"), log.begin(101, id="t")
    assert attribute(log)[action].people == ()


def test_a_later_turn_cites_an_old_message():
    log = Script()
    old = log.say(0, "priya")
    log.say(1, "sam")
    early = log.work(2, 3)
    log.work(100, 101, [old])
    log.say(102, "jordan")
    late = log.work(103, 104)
    verdicts = attribute(log)
    assert (verdicts[early].people, verdicts[late].people) == (("priya", "sam"), ("jordan",))


def test_a_turn_that_names_its_cause_takes_no_other_message():
    log = Script()
    ask, _ = log.say(0, "priya"), log.say(1, "sam")
    log.work(4, 5, caused_by=[ask])
    log.say(6, "jordan")
    action = log.work(7, 8)
    assert attribute(log)[action].people == ("sam", "jordan")


def test_one_person_writing_twice_is_no_contest():
    log = Script()
    messages = [log.say(0, "priya"), log.say(1, "priya")]
    turn = log.begin(2)
    log.say(3, "priya")
    action = log.act(4, turn)
    verdict = attribute(log)[action]
    assert (verdict.method, verdict.confidence, verdict.markers) == ("temporal", 0.6, ["arrived_mid_turn"])
    assert [candidate.message_id for candidate in verdict.candidates] == messages


def test_nothing_is_inferred_across_threads():
    log = Script()
    log.say(0, "priya", thread="a"), log.say(1, "sam", thread="b")
    actions = [log.work(2 + n, 2.5 + n, thread=thread) for n, thread in enumerate(["a", "b", None])]
    verdicts = attribute(log)
    assert [verdicts[action].people for action in actions] == [("priya",), ("sam",), ()]


def test_a_crowd_is_listed_up_to_a_limit_and_the_rest_are_unknown():
    log = Script()
    for person in range(300):
        log.say(person / 100, f"p{person}")
    action = log.work(4, 5)
    people = attribute(log)[action].people
    assert (len(people), people[0], people[-1]) == (251, hansard.UNKNOWN, "p299")


@pytest.mark.parametrize(
    ("others", "name", "args", "expected"),
    [
        (None, "deploy", {"to": "eu"}, ("caused by priya", "cascade", 0.85)),
        (None, "deploy", {"to": "us"}, ("caused by priya", "cascade", 0.85)),
        (None, None, None, ("caused by priya", "cascade", 0.85)),
        (None, "drop", {}, ("caused by priya", "temporal", 0.6)),
        ("waiting", "deploy", {"to": "eu"}, ("caused by priya", "cascade", 0.85)),
        ("waiting", "deploy", {"to": "us"}, ("one of priya or sam", "contested", 0.3)),
        ("waiting", None, None, ("one of priya or sam", "contested", 0.3)),
        ("waiting", "drop", {"to": "eu"}, ("one of priya or sam", "contested", 0.3)),
        ("between", "deploy", {"to": "eu"}, ("caused by priya", "temporal", 0.6)),
    ],
)
def test_what_follows_a_failure(others, name, args, expected):
    log = Script()
    ask = log.say(0, "priya")
    if others == "waiting":
        log.say(1, "sam")
    turn = log.begin(2)
    log.result(4, log.act(3, turn, "deploy", {"to": "eu"}, caused_by=[ask]), "error")
    if others == "between":
        log.say(5, "sam")
    event = log.act(6, turn, name, args) if name else log.reply(6, turn)
    verdict = attribute(log)[event]
    assert (verdict.statement(), verdict.method, verdict.confidence) == expected
    assert "after_failed_action" in verdict.markers


@pytest.mark.parametrize("statuses", [["denied"], ["cancelled"], ["paused"], ["timeout"], ["error", "ok"]])
def test_only_a_standing_error_is_a_failure(statuses):
    log = Script()
    log.say(0, "priya")
    action = log.act(2, turn := log.begin(1))
    for status in statuses:
        log.result(3, action, status)
    again = log.act(4, turn)
    assert attribute(log)[again].markers == []


def test_two_thousand_retries_in_a_row_resolve():
    log = Script()
    log.say(0, "priya"), log.say(0, "sam")
    turn = log.begin(1)
    for attempt in range(2001):
        log.result(2 + attempt, last := log.act(2 + attempt, turn), "error")
    verdict = attribute(log)[last]
    assert (verdict.statement(), verdict.method, verdict.confidence) == ("one of priya or sam", "cascade", 0.3)
    assert verdict.markers == ["after_failed_action", "inherited_contested"]


@given(
    arrivals=st.lists(st.tuples(st.floats(0.01, 100), st.sampled_from("abcd")), min_size=1, max_size=40),
    rng=st.randoms(use_true_random=False),
)
def test_a_prompt_agent_that_serves_its_queue_in_any_order_is_never_misattributed(arrivals, rng):
    timeline, clock = [], 0.0
    for pause, person in arrivals:
        clock += pause
        timeline.append((clock, person))
    log, queue, truth, free = Script(), [], {}, 0.0

    def hear_until(moment):
        while timeline and timeline[0][0] <= moment:
            at, person = timeline.pop(0)
            queue.append((person, log.say(at, person)))

    while timeline or queue:
        start = (free if queue else max(free, timeline[0][0])) + rng.uniform(0.001, 5)
        hear_until(start)
        person, message = queue.pop(rng.randrange(len(queue)))
        hint = rng.choice([None, None, "context", "caused_by"])
        turn = log.begin(start, [message] if hint == "context" else None)
        free = start + rng.uniform(0.1, 200)
        hear_until(free)
        truth[log.act(free, turn, caused_by=[message] if hint == "caused_by" else None)] = person
        log.end(free, turn)
    verdicts = attribute(log)
    assert all(person in verdicts[action].people for action, person in truth.items())
