"""Configuration, batches and failures."""

import gc
import inspect
import socket
import subprocess
import sys
import tracemalloc

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.util.re import parse_env_headers

import hansard
from hansard_otel._settings import _HEADER
from tests.otel.receiver import PROTOBUF
from tests.support.logs import Script, cli

JSON = {"Content-Type": "application/json"}


def partial(**fields):
    return ExportTraceServiceResponse(partial_success=fields).SerializeToString()


def test_discovery_lists_the_format_and_loads_no_sdk():
    code = (
        "import hansard, sys\n"
        "assert [plugin.formats for plugin in hansard.plugins() if plugin.name == 'otel'] == [('otlp',)]\n"
        "assert not {'opentelemetry', 'requests', 'google.protobuf'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_standard_variables_configure_it(folder, receiver, monkeypatch):
    hansard.export(folder, "otlp")
    assert (receiver.requests.pop().path, receiver.requests) == ("/v1/traces", [])
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{receiver.url}/custom")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20abc,x-team=ops")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=prod")
    hansard.export(folder, "otlp")
    [request] = receiver.requests
    headers = [request.headers[name] for name in ("authorization", "x-team", "content-encoding")]
    assert (request.path, headers) == ("/custom", ["Basic abc", "ops", "gzip"])
    assert receiver.spans[0].resource["deployment.environment.name"] == "prod"


@pytest.mark.parametrize(
    ("variable", "value", "name"),
    [
        ("OTEL_SERVICE_NAME", "", "ops-bot"),
        ("OTEL_SERVICE_NAME", "audit", "audit"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=audit", "audit"),
    ],
)
def test_the_service_is_the_agent_unless_it_is_named(folder, receiver, monkeypatch, variable, value, name):
    monkeypatch.setenv(variable, value)
    hansard.export(folder, "otlp")
    assert {span.resource["service.name"] for span in receiver.spans} == {name}


def test_no_sampler_limit_or_switch_drops_anything(log, export, monkeypatch):
    people = [f"person-{number}" for number in range(200)]
    action = log.work(2, 4, [log.say(1, person) for person in people])
    for person in people:
        log.add(5, "review", action_id=action, user_id=person, decision="approved")
    expected = [span.raw for span in export(log).values()]
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    for limit in ("ATTRIBUTE_COUNT", "ATTRIBUTE_VALUE_LENGTH", "SPAN_ATTRIBUTE_COUNT", "SPAN_EVENT_COUNT"):
        monkeypatch.setenv(f"OTEL_{limit}_LIMIT", "1")
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "1")
    spans = export(log)
    assert [span.raw for span in spans.values()] == expected
    assert (spans[action]["hansard.candidates"], len(spans[action].events)) == (people, 200)


def test_a_large_export_drops_no_span(log, export, receiver):
    actions = {log.work(at, at + 0.5, []) for at in range(1, 2501)}
    spans = export(log, batch_bytes="100000000")
    assert actions <= set(spans)
    assert (len(spans), len(receiver.requests)) == (5000, 10)


@pytest.mark.parametrize(("options", "limit", "chars"), [({}, 1_000_000, 30_000), ({"batch_bytes": "5000"}, 5000, 1)])
def test_requests_are_bounded_in_bytes(export, receiver, options, limit, chars):
    log = Script()
    for at in range(40):
        log.add(at, "writer.start", w=f"w_{at}", meta={"agent": f"agent-{at}"})
        log.result(at + 0.6, log.work(at, at + 0.5, [], w=f"w_{at}"), output="€" * chars)
    assert len(export(log, content="true", **options)) == 80
    assert limit / 3 < max(len(request.body) for request in receiver.requests) <= limit


def test_memory_holds_only_the_one_copy_of_results_that_sources_are_traced_in(receiver, tmp_path, monkeypatch):
    monkeypatch.setattr(receiver, "requests", type("Forgetful", (), {"append": lambda self, request: None})())

    def peak(count):
        log = Script(f"s{count}")
        turn = log.begin(0, [])
        for at in range(count):
            log.result(at, log.act(at, turn), output="x" * 100_000)
        log.end(count, turn)
        folder = log.save(tmp_path)
        gc.disable()  # or the peak would depend on when a collection happens to run
        tracemalloc.start()
        try:
            hansard.export(folder, "otlp", options={"content": "true"})
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.enable()

    assert peak(300) + 3.5e7 > peak(550)  # 25 MB more


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((401, {}, b"bad key\x1b[2J"), r"HTTP 401: 'bad key\x1b[2J'"),
        ((413, {}, b""), "batch_bytes"),
        ((400, PROTOBUF, b"\x12\x03bad"), "HTTP 400: 'bad'"),
        ((302, {"Location": "/login"}, b""), "HTTP 302"),
        ((200, {"Content-Type": "text/html"}, b"<html>Sign in</html>"), "not in OTLP"),
        (
            (200, PROTOBUF, partial(rejected_spans=1, error_message="too old")),
            "rejected 1 of a request's spans: 'too old'",
        ),
        ((200, JSON, b'{"partialSuccess": {"rejectedSpans": "2"}}'), "rejected 2"),
    ],
    ids=["refused", "too large", "failed", "redirected", "a web page", "partial", "partial in JSON"],
)
def test_anything_short_of_acceptance_is_an_error(folder, receiver, answer, said):
    receiver.answers = [(200, PROTOBUF, b""), answer]
    with pytest.raises(hansard.ExportError, match="before that request: 1") as caught:
        hansard.export(folder, "otlp", options={"batch_bytes": "1"})
    assert said in str(caught.value)


@pytest.mark.parametrize(
    "answer",
    [(200, JSON, b'{"partialSuccess": {}, "job": 7}'), (202, JSON, b"{ }"), (200, PROTOBUF, b"\n\0"), (204, {}, b"")],
)
def test_other_forms_of_acceptance(folder, receiver, answer):
    receiver.answers = [answer]
    assert hansard.export(folder, "otlp").sessions == 1


@pytest.mark.parametrize(
    "answer",
    [
        (JSON, b'{"error": "bad key"}'),
        (JSON, b"[]"),
        (JSON, b"null"),
        ({}, b"hi"),
        (PROTOBUF, b"\x10\x01"),
        ({}, b"OK"),
    ],
)
def test_a_200_whose_body_is_not_otlp_is_no_delivery(folder, receiver, answer):
    receiver.answers = [(200, *answer)]
    with pytest.raises(hansard.ExportError, match="HTTP 200, but not in OTLP"):
        hansard.export(folder, "otlp")


def test_retries_stop_at_six_attempts(folder, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "60")
    receiver.answers = [(503, {"Retry-After": "0"}, b"")] * 7
    with pytest.raises(hansard.ExportError, match=r"HTTP 503 \(6 attempts\)"):
        hansard.export(folder, "otlp")
    assert len(receiver.requests) == 6


def test_a_wait_longer_than_the_timeout_is_explained(folder, receiver):
    receiver.answers = [(429, {"Retry-After": "120"}, b"")]
    with pytest.raises(hansard.ExportError, match=r"Retry-After: '120'.*OTEL_EXPORTER_OTLP_TIMEOUT"):
        hansard.export(folder, "otlp")


def test_a_request_that_the_exporter_drops_is_called_never_sent(log, export, receiver):
    if "max_request_size" not in inspect.signature(OTLPSpanExporter).parameters:
        pytest.skip("this exporter sends a request of any size")
    turn = log.begin(1, [])
    for at in range(7):
        log.act(2 + at, turn, "x" * 5_000_000)
    with pytest.raises(hansard.ExportError, match=r"never sent.*exceeds"):
        export(log, batch_bytes="1000000000")
    assert not receiver.requests


def test_a_request_with_no_answer_is_called_unconfirmed(folder, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.3")
        with pytest.raises(hansard.ExportError, match="unconfirmed"):
            hansard.export(folder, "otlp")


def test_the_headers_that_are_refused_are_those_that_the_sdk_drops():
    for character in map(chr, range(32, 256)):
        for header in (f"a{character}b=c", f"a=b{character}c") if character != "," else ():
            assert bool(_HEADER.fullmatch(header)) == bool(parse_env_headers(header, liberal=True)), header


def test_a_warning_with_nothing_rejected_is_passed_on(folder, receiver, caplog):
    receiver.answers = [(200, PROTOBUF, partial(error_message="old key"))]
    hansard.export(folder, "otlp")
    assert "old key" in caplog.text


def test_a_busy_receiver_is_tried_again(folder, receiver):
    receiver.answers = [(503, {"Retry-After": "0"}, b"")]
    hansard.export(folder, "otlp")
    first, second = receiver.requests
    assert first.body == second.body


def test_an_unreachable_receiver_is_one_line_with_no_credential(folder, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"http://me:hunter2@{address}/v1/traces?key=hunter2")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
        done = cli("export", folder, "--format", "otlp")
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert f"could not reach {address}/v1/traces" in line
    assert "refused" in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("options", "variables", "said"),
    [
        ({"contents": "true"}, {}, "no option 'contents'"),
        ({"content": "maybe"}, {}, "content must be one of"),
        ({"batch_bytes": "0"}, {}, "batch_bytes must be"),
        ({}, {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "all"}, "CONTENT must be one of"),
        ({}, {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "must be one of http/protobuf, grpc"),
        ({}, {"OTEL_EXPORTER_OTLP_TIMEOUT": "10s"}, "timeout must be"),
        ({}, {"OTEL_EXPORTER_OTLP_HEADERS": "key=a%0Ab"}, "header has a character"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_sent(folder, receiver, monkeypatch, options, variables, said):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(hansard.UsageError, match=said):
        hansard.export(folder, "otlp", options=options)
    assert not receiver.requests


def test_an_endpoint_needs_a_scheme(folder, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url.removeprefix("http://"))
    with pytest.raises(hansard.UsageError, match="starts with http://"):
        hansard.export(folder, "otlp")


def test_asking_for_a_file_sends_nothing(folder, receiver, tmp_path):
    done = cli("export", folder, "--format", "otlp", "-o", tmp_path / "out")
    assert (done.returncode, receiver.requests, (tmp_path / "out").exists()) == (2, [], False)


def test_grpc_without_its_library_names_the_package(folder, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc")
    monkeypatch.delitem(sys.modules, "hansard_otel._grpc", raising=False)
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(hansard.UsageError, match="pip install grpcio"):
        hansard.export(folder, "otlp")


def test_a_malformed_header_is_refused_and_never_printed(folder, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: Bearer made-up-token")
    done = cli("export", folder, "--format", "otlp")
    assert (done.returncode, receiver.requests) == (2, [])
    assert "name=value" in done.stderr
    assert "made-up-token" not in done.stderr


def test_a_cursor_advances_only_once_the_receiver_has_taken_everything(folder, log, receiver, tmp_path_factory):
    cursor = tmp_path_factory.mktemp("state") / "cursor"

    def sent():
        receiver.requests.clear()
        hansard.export(folder, "otlp", cursor=cursor)
        return sorted(span.name for span in receiver.spans)

    receiver.answers = [(400, {}, b"")]
    with pytest.raises(hansard.ExportError):
        sent()
    assert (sent(), sent()) == (["execute_tool tool", "invoke_agent ops-bot"], [])
    log.work(5, 6, [], name="later")
    log.save(folder.parent)
    assert sent() == ["execute_tool later", "invoke_agent ops-bot"]
