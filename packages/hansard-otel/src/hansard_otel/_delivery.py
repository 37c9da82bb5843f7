"""Sends spans in batches, one at a time, and stops at the first that the receiver does not take whole."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

from hansard import ExportError, UsageError
from hansard_otel._draft import Draft
from hansard_otel._encoding import Encoder
from hansard_otel._receipt import Sender
from hansard_otel._settings import Settings

_BATCH_SPANS = 512


def deliver(drafts: Iterable[Draft], settings: Settings) -> None:
    """Returns only if every span was accepted. Otherwise raises ExportError."""
    accepted = 0
    with _sender(grpc=settings.grpc) as sender:
        for batch in _batches(drafts, settings.batch_bytes):
            if problem := sender.send(batch):
                raise ExportError(
                    f"{problem}. Spans accepted before that request: {accepted:,}. "
                    "Exporting again sends the same ids, and makes no new trace"
                )
            accepted += len(batch)


@contextmanager
def _sender(*, grpc: bool) -> Iterator[Sender]:
    # Without a handler, the exporter's log of a failure would be printed beside our own account of it.
    logger, handler = logging.getLogger("opentelemetry.exporter.otlp"), logging.NullHandler()
    with _refusing_bad_headers():
        sender = _open(grpc=grpc)
    logger.addHandler(handler)
    try:
        yield sender
    finally:
        sender.shutdown()
        logger.removeHandler(handler)


@contextmanager
def _refusing_bad_headers() -> Iterator[None]:
    """The SDK would leave a malformed header out, and log it, credential and all."""
    logger = logging.getLogger("opentelemetry.util.re")

    def refuse(record: logging.LogRecord) -> bool:
        raise UsageError(
            "the OTLP headers must be name=value pairs with commas between, as in Authorization=Bearer%20X"
        )

    logger.addFilter(refuse)
    try:
        yield
    finally:
        logger.removeFilter(refuse)


def _open(*, grpc: bool) -> Sender:
    if not grpc:
        from hansard_otel._http import HttpSender

        return HttpSender()
    try:
        from hansard_otel._grpc import GrpcSender
    except ModuleNotFoundError as error:
        raise UsageError(
            "the grpc protocol needs its exporter: pip install opentelemetry-exporter-otlp-proto-grpc, "
            "or set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
        ) from error
    return GrpcSender()


def _batches(drafts: Iterable[Draft], max_bytes: int) -> Iterator[list[ReadableSpan]]:
    """A span that is larger than `max_bytes` goes alone."""
    encoder, used = Encoder(), 0
    batch: list[ReadableSpan] = []
    resource: Resource | None = None
    overhead = 0
    for span, size in map(encoder.encode, drafts):
        if span.resource is not resource:
            resource, overhead = span.resource, encoder.overhead(span.resource)
            used += overhead
        if batch and (len(batch) == _BATCH_SPANS or used + size > max_bytes):
            yield batch
            batch, used = [], overhead
        batch.append(span)
        used += size
    if batch:
        yield batch
