"""This module reads a receiver's answer. The official exporters do not, so they call a partial success a success."""

import logging

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

_QUOTED_CHARS = 300


def rejection(response: ExportTraceServiceResponse) -> str | None:
    """Return why some spans were rejected, or None. OTLP defines a message with no rejected span as a warning."""
    count, message = response.partial_success.rejected_spans, response.partial_success.error_message
    if count:
        return f"the receiver rejected {count:,} of a request's spans: {quoted(message or 'no reason given')}"
    if message:
        logging.getLogger("hansard.otel").warning("the receiver accepted every span, but warns: %s", quoted(message))
    return None


def retry_advice(attempts: int, asked_to_wait: str | None) -> str:
    """Return the end of an error message: how often a request was tried, and what to do if the receiver is busy."""
    tried = f" ({attempts} attempts)" if attempts > 1 else ""
    if asked_to_wait is None:
        return tried
    return (
        f"{tried}. It asked for a wait (Retry-After: {quoted(asked_to_wait)}): "
        "export again later, or set OTEL_EXPORTER_OTLP_TIMEOUT to more seconds than that"
    )


def quoted(text: str) -> str:
    """Return a receiver's words, short and safe to print."""
    return repr(text[:_QUOTED_CHARS])
