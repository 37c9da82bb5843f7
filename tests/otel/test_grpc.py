"""The optional gRPC exporter, against a loopback gRPC receiver."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import hansard
from tests.otel.receiver import spans_of

pytest.importorskip("opentelemetry.exporter.otlp.proto.grpc")

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc


class Service(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans, self.failures, self.rejected = [], [], 0

    def Export(self, request, context):
        if self.failures:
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


def test_a_partial_success_is_an_error_even_after_reconnecting(folder, service):
    service.failures, service.rejected = [grpc.StatusCode.UNAVAILABLE], 1
    with pytest.raises(hansard.ExportError, match="rejected 1"):
        hansard.export(folder, "otlp")
