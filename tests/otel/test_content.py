"""What people, models and tools wrote leaves the machine only on request."""

import json

import pytest

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@pytest.fixture
def private(log):
    """Every piece of content in this log says "zebra"."""
    asks = [log.say(1, "sam", "delete zebra-7.csv", meta={"a": "zebra"}), log.say(1.5, "jordan", "how is the zebra?")]
    turn = log.begin(2, asks, id="turn")
    log.result(4, log.act(3, turn, "delete", {"path": "zebra-7.csv"}, id="call"), "error", error="zebra is locked")
    log.act(5, turn, "write", {"to": "zebra-1"}, id="edited")
    log.add(6, "review", action_id="edited", user_id="lee", decision="edited", args={"to": "zebra-2"})
    log.result(7, "edited", output={"wrote": "zebra"})
    log.reply(8, turn, "The zebra stays.", id="reply")
    log.end(9, turn)
    log.add(10, "note", text="zebra")
    log.add(11, "gap", lost=1, reason="zebra", w="w_2", id="gap")
    log.add(
        12, "correction", target_id="reply", field="text", value="A zebra.", user_id="lee", reason="zebra!", id="fix"
    )
    return log


def test_no_content_is_sent_by_default(private, export, receiver):
    call = export(private)["call"]
    assert (call["hansard.lead.user_id"], call.get("user.id"), call.failed) == ("sam", None, True)
    assert not any(b"zebra" in request.body for request in receiver.requests)


def test_content_is_sent_on_request(private, export):
    spans = export(private, content="true")
    assert json.loads(spans["turn"]["gen_ai.input.messages"]) == [
        {"role": "user", "name": "sam", "parts": [{"type": "text", "content": "delete zebra-7.csv"}]},
        {"role": "user", "name": "jordan", "parts": [{"type": "text", "content": "how is the zebra?"}]},
    ]
    assert json.loads(spans["turn"]["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "A zebra."}]}
    ]
    call, edited = spans["call"], spans["edited"]
    assert call.raw.status.message == call["hansard.error"] == "zebra is locked"
    assert "zebra-7.csv" in call["hansard.lead.evidence"]
    assert json.loads(edited["gen_ai.tool.call.arguments"]) == {"to": "zebra-2"}
    assert json.loads(edited["hansard.requested_arguments"]) == {"to": "zebra-1"}
    assert json.loads(edited["gen_ai.tool.call.result"]) == {"wrote": "zebra"}
    assert (spans["fix"]["hansard.correction.reason"], spans["gap"]["hansard.gap.reason"]) == ("zebra!", "zebra")


@pytest.mark.parametrize(
    ("variable", "options", "sent"),
    [
        ("true", {}, True),
        (" SPAN_ONLY\r", {}, True),
        ("SPAN_AND_EVENT", {}, True),
        ("EVENT_ONLY", {}, False),
        ("NO_CONTENT", {}, False),
        ("", {}, False),
        ("true", {"content": "false"}, False),
        ("false", {"content": "True"}, True),
    ],
)
def test_the_standard_variable_asks_too_and_the_option_wins(private, export, monkeypatch, variable, options, sent):
    monkeypatch.setenv(CAPTURE, variable)
    assert ("gen_ai.tool.call.arguments" in export(private, **options)["call"]) == sent


def test_long_content_is_cut_and_says_so(log, export):
    turn = log.begin(2, [log.say(1, "sam", "é" * 100_000), log.say(1, "sam", "and this")])
    action = log.act(3, turn)
    log.result(4, action, output="€" * 100_000)
    spans = export(log, content="true")
    assert spans[action]["gen_ai.tool.call.result"] == "€" * (2**17 // 3)
    assert spans[action]["hansard.truncated"] == ["gen_ai.tool.call.result"]
    assert len(json.loads(spans[turn]["gen_ai.input.messages"])) == 1
    assert spans[turn]["hansard.truncated"] == ["gen_ai.input.messages"]


def test_the_quote_of_an_earlier_request_is_content(log, export, receiver):
    log.say(1, "sam", "delete zebra-7.csv")
    yes = log.say(2, "jordan", "yes")
    action = log.act(4, log.begin(3, [yes]), args={"path": "zebra-7.csv"}, caused_by=[yes], basis="sole_new_voice")
    assert export(log)[action]["hansard.statement"] == "one or more of sam, jordan"
    assert not any(b"zebra" in request.body for request in receiver.requests)
    assert "delete zebra-7.csv" in export(log, content="true")[action]["hansard.evidence"]
