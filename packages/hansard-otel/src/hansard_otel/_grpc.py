"""This module sends spans over gRPC, which is an optional dependency.

It calls the protocol's own stub, because the official gRPC exporter has no public way to see an answer. It reads the
same variables as that exporter, and retries as it does.
"""

# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.util.re import parse_env_headers

from hansard import UsageError
from hansard_otel._answers import quoted, rejection, retry_advice
from hansard_otel._settings import otlp_variable, timeout_seconds

_MAX_ATTEMPTS = 6
_RETRYABLE = {"CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS"}
"""OTLP adds RESOURCE_EXHAUSTED, when the receiver says how long to wait."""


class GrpcSender:
    """A GrpcSender holds one channel to the receiver."""

    def __init__(self) -> None:
        self._headers = tuple(parse_env_headers(otlp_variable("HEADERS"), liberal=True).items())
        self._channel = _open_channel()

    def send(self, batch: Sequence[ReadableSpan]) -> str | None:
        """Return None if the whole batch was accepted, or else what went wrong."""
        export, request = TraceServiceStub(self._channel).Export, encode_spans(batch)
        deadline, attempts = time.monotonic() + timeout_seconds(), 0
        while True:
            attempts += 1
            try:
                return rejection(export(request, metadata=self._headers, timeout=deadline - time.monotonic()))
            except grpc.RpcError as error:
                code, asked = error.code().name, _requested_wait(error)
                wait = 2 ** (attempts - 1) if asked is None else asked
                retryable = code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and asked is not None)
                if not retryable or attempts == _MAX_ATTEMPTS or time.monotonic() + wait > deadline:
                    advice = retry_advice(attempts, None if asked is None else f"{asked:g}")
                    return f"the gRPC export failed with {code}: {quoted(error.details() or '')}{advice}"
            time.sleep(wait)

    def close(self) -> None:
        self._channel.close()


def _open_channel() -> grpc.Channel:
    endpoint = otlp_variable("ENDPOINT") or "http://localhost:4317"
    url = urlsplit(endpoint)
    target = url.netloc.rpartition("@")[2] or endpoint
    compression = grpc.Compression.Gzip if otlp_variable("COMPRESSION").lower() == "gzip" else None
    insecure = otlp_variable("INSECURE").lower() or ("true" if url.scheme == "http" else "false")
    if insecure == "true" and url.scheme not in ("https", "grpcs", "tls"):
        return grpc.insecure_channel(target, compression=compression)
    credentials = grpc.ssl_channel_credentials(*map(_read_pem, ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE")))
    return grpc.secure_channel(target, credentials, compression=compression)


def _read_pem(variable: str) -> bytes | None:
    try:
        return Path(path).read_bytes() if (path := otlp_variable(variable)) else None
    except OSError as error:
        raise UsageError(f"OTEL_EXPORTER_OTLP_{variable} cannot be read: {error.strerror}") from None


def _requested_wait(error: grpc.RpcError) -> float | None:
    """Return the seconds that a busy receiver asked for, if it did."""
    info = dict(error.trailing_metadata() or ()).get("google.rpc.retryinfo-bin")
    return None if info is None else max(0.0, float(RetryInfo.FromString(info).retry_delay.ToNanoseconds()) / 1e9)
