"""The optional gRPC protocol, against a loopback gRPC receiver."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import hansard
from tests.otel.receiver import spans_of

pytest.importorskip("grpc")

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc


class Service(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans, self.failures, self.rejected, self.wait = [], [], 0, 0

    def Export(self, request, context):
        if self.failures:
            wait = RetryInfo(retry_delay={"seconds": self.wait}).SerializeToString()
            context.set_trailing_metadata([("google.rpc.retryinfo-bin", wait)])
            context.abort(self.failures.pop(), "not now")
        self.metadata = dict(context.invocation_metadata())
        self.spans += spans_of(request)
        return trace_service_pb2.ExportTraceServiceResponse(partial_success={"rejected_spans": self.rejected})


@pytest.fixture
def service(monkeypatch):
    service, server = Service(), grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(service, server)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    server.start()
    yield service
    server.stop(None).wait()


def test_spans_arrive(folder, service, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=ops")
    hansard.export(folder, "otlp")
    assert ([span["user.id"] for span in service.spans], service.metadata["x-team"]) == (["priya"] * 2, "ops")


def test_a_refusal_is_an_error(folder, service):
    service.failures = [grpc.StatusCode.UNAUTHENTICATED]
    with pytest.raises(hansard.ExportError, match="UNAUTHENTICATED: 'not now'"):
        hansard.export(folder, "otlp")


def test_a_partial_success_is_an_error_even_after_a_retry(folder, service):
    service.failures, service.rejected = [grpc.StatusCode.UNAVAILABLE], 1
    with pytest.raises(hansard.ExportError, match="rejected 1"):
        hansard.export(folder, "otlp")


@pytest.mark.parametrize(("wait", "said"), [(0, "6 attempts"), (120, "Retry-After: '120'")])
def test_a_receiver_that_stays_busy(folder, service, wait, said):
    service.failures, service.wait = [grpc.StatusCode.RESOURCE_EXHAUSTED] * 7, wait
    with pytest.raises(hansard.ExportError, match=said):
        hansard.export(folder, "otlp")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_mutual_tls_and_compression(folder, tmp_path_factory, monkeypatch):
    key, certificate = (tmp_path_factory.mktemp("tls") / name for name in ("key.pem", "certificate.pem"))
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=receiver"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    service, server = Service(), grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(service, server)
    pem = certificate.read_bytes()
    credentials = grpc.ssl_server_credentials([(key.read_bytes(), pem)], pem, require_client_auth=True)
    variables = {
        "ENDPOINT": f"https://127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}",
        "PROTOCOL": "grpc",
        "INSECURE": "true",  # https outranks it
        "COMPRESSION": "gzip",
        "CERTIFICATE": certificate,
        "CLIENT_CERTIFICATE": certificate,
        "TRACES_CLIENT_KEY": key,
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(value))
    server.start()
    try:
        hansard.export(folder, "otlp")
    finally:
        server.stop(None).wait()
    assert len(service.spans) == 2
