"""This module sends spans in batches, one at a time, and stops at the first that the receiver does not take whole."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Protocol

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan

from hansard import ExportError, UsageError
from hansard_otel._http import HttpSender
from hansard_otel._settings import Settings

_BATCH_SPANS = 512


class _Sender(Protocol):
    def send(self, batch: Sequence[ReadableSpan]) -> str | None: ...

    def close(self) -> None: ...


def deliver(spans: Iterable[ReadableSpan], settings: Settings) -> None:
    """Send every span, or raise ExportError."""
    accepted = 0
    with closing(_grpc_sender() if settings.grpc else HttpSender()) as sender:
        for batch in _batches(spans, settings.batch_bytes):
            if problem := sender.send(batch):
                raise ExportError(
                    f"{problem}. Spans accepted before that request: {accepted:,}. "
                    "Exporting again sends the same ids, and makes no new trace"
                )
            accepted += len(batch)


def _grpc_sender() -> _Sender:
    try:
        from hansard_otel._grpc import GrpcSender  # needs the optional grpcio
    except ModuleNotFoundError as error:
        raise UsageError(
            "the grpc protocol needs its library: pip install grpcio, or set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
        ) from error
    return GrpcSender()


def _batches(spans: Iterable[ReadableSpan], max_bytes: int) -> Iterator[list[ReadableSpan]]:
    """Group spans into requests of at most `max_bytes`. A span that is larger goes alone."""
    batch: list[ReadableSpan] = []
    used = 0
    for span in spans:
        size = encode_spans([span]).ByteSize()  # a request of its own, which is no less than it adds to a shared one
        if batch and (len(batch) == _BATCH_SPANS or used + size > max_bytes):
            yield batch
            batch, used = [], 0
        batch.append(span)
        used += size
    if batch:
        yield batch
