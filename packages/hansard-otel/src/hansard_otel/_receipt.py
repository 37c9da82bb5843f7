"""What a receiver's answer means. The official exporters do not read it, so they call a partial success a success."""

import logging
from collections.abc import Sequence
from typing import Protocol

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan

UNCONFIRMED = "the receiver's answer was not seen, so the delivery is unconfirmed"
_QUOTED_CHARS = 300


class Sender(Protocol):
    def send(self, batch: Sequence[ReadableSpan]) -> str | None:
        """None if the whole batch was accepted, or else what went wrong."""

    def shutdown(self) -> None: ...


def rejection(response: ExportTraceServiceResponse) -> str | None:
    """Why some spans were rejected, or None. OTLP defines a message with no rejected span as a warning."""
    count, message = response.partial_success.rejected_spans, response.partial_success.error_message
    if count:
        return f"the receiver rejected {count:,} of a request's spans: {quoted(message or 'no reason given')}"
    if message:
        logging.getLogger("hansard.otel").warning("the receiver accepted every span, but warns: %s", quoted(message))
    return None


def quoted(text: str) -> str:
    """A receiver's words, short and safe to print."""
    return repr(text[:_QUOTED_CHARS])
