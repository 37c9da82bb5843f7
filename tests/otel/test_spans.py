"""What a receiver finds in an export."""

from pathlib import Path

import pytest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes, session_attributes, user_attributes
from opentelemetry.semconv.attributes import error_attributes

import hansard
from tests.browser.incident import record
from tests.support.logs import EPOCH, Script, cli

SESSIONS = Path(__file__).parents[2] / "examples" / "sessions"


def seconds(span):
    start = int(EPOCH.timestamp()) * 10**9
    return (span.raw.start_time_unix_nano - start) / 1e9, (span.raw.end_time_unix_nano - start) / 1e9


def test_the_command_sends_every_action_and_names_nobody_on_a_contested_one(receiver):
    done = cli("export", SESSIONS, "--format", "otlp")
    assert (done.returncode, done.stderr) == (0, "")
    tools = [span for span in receiver.spans if span.get("gen_ai.operation.name") == "execute_tool"]
    found = {(span["session.id"], span["hansard.event_id"]): span for span in tools}
    views = [hansard.load(folder) for folder in hansard.sessions(SESSIONS)]
    actions = {(v.sid, e.id): v.verdicts[e.id] for v in views for e in v.events if e.type == "agent.action"}
    assert len(tools) == len(actions)
    for key, verdict in actions.items():
        assert found[key].get("user.id") == verdict.sole_person
        assert found[key]["hansard.candidates"] == list(verdict.people)
    contested = [span for span in tools if span["hansard.method"] == "contested"]
    assert contested
    assert not any("user.id" in span for span in contested)
    assert any("user.id" in span for span in tools)


def test_a_turn_and_its_action_have_their_recorded_times_and_conventional_names(log, export):
    ask = log.say(1, "priya", thread="ops")
    turn = log.begin(2.000001, [ask], thread="ops")
    action = log.act(3, turn, "restart", caused_by=[ask], external_id="call_1")
    log.result(4.5, action, duration_ms=1200)
    log.end(6, turn)
    spans = export(log)
    agent, tool = spans[turn], spans[action]
    assert (agent.name, seconds(agent), agent.parent) == ("invoke_agent ops-bot", (2.000001, 6), None)
    assert (tool.name, seconds(tool), tool.parent) == ("execute_tool restart", (3, 4.5), agent.address)
    assert agent.raw.kind == tool.raw.kind == tool.raw.SPAN_KIND_INTERNAL
    assert (agent["gen_ai.operation.name"], agent["user.id"]) == ("invoke_agent", "priya")
    assert tool.pop("hansard.evidence")
    assert tool == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.agent.name": "ops-bot",
        "gen_ai.conversation.id": "ops",
        "gen_ai.tool.name": "restart",
        "gen_ai.tool.call.id": "call_1",
        "session.id": "s1",
        "user.id": "priya",
        "hansard.event_id": action,
        "hansard.kind": "tool",
        "hansard.status": "ok",
        "hansard.duration_ms": 1200.0,
        "hansard.statement": "caused by priya",
        "hansard.candidates": ["priya"],
        "hansard.message_ids": [ask],
        "hansard.relation": "joint",
        "hansard.method": "explicit",
        "hansard.how": "recorded cause",
        "hansard.confidence": 1.0,
        "hansard.uncertain": False,
    }


def test_every_name_outside_our_namespace_is_a_standard_one(log, export):
    turn = log.begin(2, [log.say(1, "priya")])
    log.result(4, log.act(3, turn, external_id="call_1"), "error", output="half")
    log.reply(5, turn)
    spans = export(log, content="true").values()
    modules = (gen_ai_attributes, session_attributes, user_attributes, error_attributes)
    standard = {value for module in modules for name, value in vars(module).items() if name.isupper()}
    used = {name for span in spans for name in span if not name.startswith("hansard.")}
    assert len(used) == 12
    assert used <= standard
    operations = gen_ai_attributes.GenAiOperationNameValues
    expected = {operations.INVOKE_AGENT.value, operations.EXECUTE_TOOL.value, None}
    assert {span.get("gen_ai.operation.name") for span in spans} == expected


@pytest.mark.parametrize(
    ("people", "hint"),
    [
        (["sam"], lambda ids: None),
        (["sam", "jordan"], lambda ids: None),
        (["sam", "jordan"], lambda ids: ids),
        (["sam"], lambda ids: [*ids, "lost"]),
        ([hansard.UNKNOWN], lambda ids: ids),
        ([], lambda ids: ids),
    ],
    ids=["guessed", "contested", "joint", "missing", "unknown", "nobody"],
)
def test_there_is_no_user_id_unless_one_person_is_on_record(log, export, people, hint):
    action = log.work(2, 4, caused_by=hint([log.say(1, person) for person in people]))
    spans = export(log)
    assert spans[action]["hansard.candidates"] == people
    assert not any("user.id" in span for span in spans.values())


@pytest.mark.parametrize("other", ["sam", None])
def test_a_turn_has_no_user_id_if_its_verdicts_differ(log, export, other):
    ask, second = log.say(1, "priya"), [log.say(1, other)] if other else []
    turn = log.begin(2)
    action, output = log.act(3, turn, caused_by=[ask]), log.reply(4, turn, caused_by=second)
    spans = export(log)
    assert [spans[id].get("user.id") for id in (turn, action, output)] == [None, "priya", other]


def test_a_call_that_waited_for_approval_is_one_span(log, export):
    ask = log.say(1, "priya")
    first = log.begin(2, [ask])
    action = log.act(3, first, caused_by=[ask])
    log.result(4, action, "paused")
    log.end(5, first, "paused")
    second = log.begin(60, [ask])
    log.add(61, "review", action_id=action, user_id="lee", decision="approved")
    log.result(62, action)
    log.end(63, second)
    spans = export(log)
    call = spans[action]
    assert set(spans) == {first, second, action}
    assert (call["user.id"], call["hansard.status"], seconds(call)) == ("priya", "ok", (3, 62))
    assert (call["hansard.review.user_ids"], call["hansard.review.decisions"]) == (["lee"], ["approved"])
    assert call.events == [
        ("hansard.result", "paused"),
        ("hansard.review", "lee", "approved"),
        ("hansard.result", "ok"),
    ]


@pytest.mark.parametrize("status", ["ok", "error", "denied", "cancelled", "paused", "not_run", "timed_out"])
def test_only_an_error_is_a_failure(log, export, status):
    turn = log.begin(1, [])
    log.result(3, log.act(2, turn), status)
    log.end(4, turn, status)
    found = [(span["hansard.status"], span.failed, "error.type" in span) for span in export(log).values()]
    assert found == [(status, status == "error", status == "error")] * 2


def test_unfinished_work_is_sent_and_marked(log, export):
    turn = log.begin(1, [])
    action = log.act(2, turn)
    spans = export(log)
    assert (seconds(spans[turn]), seconds(spans[action])) == ((1, 2), (2, 2))
    assert all(span["hansard.unfinished"] and "hansard.status" not in span for span in spans.values())


def test_what_is_left_of_lost_events_is_sent(log, export):
    gap = log.add(1, "gap", lost=10**30, reason="disk full")
    action = log.act(2, "lost_turn")
    log.add(3, "review", action_id="lost_action", user_id="lee", decision="denied")
    spans = export(log)
    assert (spans[gap].name, spans[gap].failed, spans[gap]["hansard.gap.lost"]) == ("hansard.gap", True, 2**63 - 1)
    assert spans[action].parent == spans["lost_turn"].address
    assert spans["lost_turn"]["hansard.start_missing"]
    assert spans["lost_action"]["hansard.start_missing"]
    assert spans["lost_action"]["hansard.review.user_ids"] == ["lee"]


def test_a_result_from_a_slow_clock_still_finds_its_action(log, export):
    log.result(1, "a1", "error", w="w_2")
    log.act(3, log.begin(2, []), id="a1")
    span = export(log)["a1"]
    assert (span.failed, seconds(span)) == (True, (3, 3))


def test_actions_that_share_an_id_are_both_sent(log, export, receiver):
    turn = log.begin(2, [log.say(1, "priya")])
    for at, name in ((3, "first"), (4, "second")):
        log.act(at, turn, name, id="twin")
    export(log)
    assert not any("user.id" in span for span in receiver.spans)
    assert {span.name for span in receiver.spans} >= {"execute_tool first", "execute_tool second"}


def test_delegated_work_is_a_child_in_the_same_turn_and_a_link_elsewhere(log, export):
    turn = log.begin(2, [log.say(1, "priya")])
    launch = log.act(3, turn, "task")
    child = log.act(4, turn, caused_by=[launch])
    later = log.work(10, 12, caused_by=[launch])
    worker = Script("s2")
    remote = worker.act(21, worker.begin(20, id="t_remote"), id="a_remote", caused_by=[f"s1/{launch}"])
    spans = export(log, worker)
    assert (spans[child].parent, spans[child].links) == (spans[launch].address, {})
    assert spans[later].links == spans[remote].links == {spans[launch].address: "delegated_by"}
    assert spans[remote].parent == spans["t_remote"].address
    assert spans[remote]["user.id"] == "priya"


@pytest.mark.parametrize("prefix", ["", "s1/"])
def test_a_circle_of_causes_is_still_a_tree(log, export, prefix):
    turn = log.begin(1)
    log.act(2, turn, id="a", caused_by=[prefix + "b"])
    log.act(3, turn, id="b", caused_by=[prefix + "a"])
    spans = export(log)
    assert spans["a"].parent == spans[turn].address
    assert spans["a"].links == {spans["b"].address: "delegated_by"}


def test_ids_survive_a_second_export_and_a_correction(log, export):
    ask = log.say(1, "priya")
    action = log.work(2, 4, [ask])
    before = export(log)
    assert [span.raw for span in export(log).values()] == [span.raw for span in before.values()]
    fix = log.add(9, "correction", target_id=ask, field="user_id", value="sam", user_id="lee")
    rename = log.add(9, "correction", target_id=action, field="name", value="deploy", user_id="lee")
    after = export(log)
    assert all(after[id].address == span.address for id, span in before.items())
    assert (after[action]["user.id"], after[action]["hansard.corrected"]) == ("sam", ["name"])
    assert (after[fix]["hansard.correction.user_id"], after[fix].get("user.id")) == ("lee", None)
    assert after[action]["hansard.cautions"] == [
        f'lee corrected name of action {action} from "tool" to "deploy"',
        f'lee corrected user_id of message {ask} from "priya" to "sam"',
    ]
    assert after[rename].links == {after[action].address: "corrects"}


def test_sessions_with_the_same_event_ids_share_no_trace(export, receiver):
    scripts = [Script("s1"), Script("s2")]
    for script in scripts:
        script.work(1, 2, [])
    export(*scripts)
    assert len({span.raw.trace_id for span in receiver.spans}) == 2
    assert {span.name for span in receiver.spans} == {"invoke_agent", "execute_tool tool"}


def test_lone_surrogates_cost_no_attribute(export):
    log = Script()
    log.add(0, "writer.start", meta={"agent": "bot\udc80"})
    turn = log.begin(2, [log.say(1, "sam\ud800", "go\ud800")])
    action = log.act(3, turn, "rm\udfff", {"path": "\udc80"})
    log.result(4, action, "error", error="no \udc80")
    spans = export(log, content="true")
    call = spans[action]
    assert (call.name, call["user.id"], call.raw.status.message) == (
        r"execute_tool rm\udfff",
        r"sam\ud800",
        r"no \udc80",
    )
    assert call["gen_ai.tool.call.arguments"] == r'{"path": "\udc80"}'
    assert call.resource["service.name"] == r"bot\udc80"
    assert "gen_ai.input.messages" in spans[turn]


def test_a_time_beyond_the_protocol_is_sent_as_its_last(log, export):
    action = log.work(1, 6e10, [])
    assert export(log)[action].raw.start_time_unix_nano == 2**63 - 1


@pytest.mark.parametrize("line", ["message", "agent.action", "review", "agent.action_result", "removed"])
def test_an_altered_log_names_no_sole_person_and_says_why(receiver, tmp_path, line):
    incident = record(tmp_path)
    segment = incident.folder / "w_1.jsonl"
    lines = segment.read_text().splitlines(keepends=True)
    at = next(at for at, text in enumerate(lines) if f'"type": "{"review" if line == "removed" else line}"' in text)
    lines[at] = (
        "" if line == "removed" else lines[at].replace('"mono": ', '"note": "x", "mono": ').replace("priya", "eve")
    )
    segment.write_text("".join(lines))
    assert cli("export", incident.folder, "--format", "otlp", "--option", "content=true").returncode == 1
    spans = {span["hansard.event_id"]: span for span in receiver.spans}
    action = spans[incident.restart]
    (turn,) = (span for span in spans.values() if span.address == action.parent)
    for span in (action, turn):
        assert (span["hansard.altered"], span["hansard.uncertain"], span["hansard.markers"][0]) == (
            True,
            True,
            "altered",
        )
        assert span["hansard.cautions"][0].startswith("altered: ")
        assert not {"user.id", "hansard.lead.user_id"} & set(span)
    assert action["hansard.statement"].startswith("not known")
    assert "eve" not in turn["gen_ai.input.messages"]
    assert spans[incident.rollback]["user.id"] == "priya"


def test_a_span_says_when_its_tool_was_not_seen_to_run(log, export):
    action = log.work(1, 2, [])
    log.result(3, action, meta={"reported": True, "ran_at": "provider", "attempts": 2, "private": "zebra"})
    span = export(log)[action]
    assert [span[f"hansard.{name}"] for name in ("reported", "ran_at", "attempts")] == [True, "provider", 2]
    assert "zebra" not in str(span)


@pytest.mark.parametrize("trace_id", ["ab" * 16, "0" * 32, "not an id"])
def test_an_action_links_to_the_host_s_span(log, export, trace_id):
    action = log.act(2, log.begin(1), trace_id=trace_id, span_id="cd" * 8, run_id="run-1", meta={"tenant": "acme"})
    span = export(log)[action]
    assert span.links == ({(b"\xab" * 16, b"\xcd" * 8): "recorded_in"} if trace_id.startswith("ab") else {})
    assert span["hansard.run_id"] == "run-1"
    assert "acme" not in str(vars(span))
