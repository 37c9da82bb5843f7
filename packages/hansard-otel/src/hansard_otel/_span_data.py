"""This module holds a span as plain values, and turns those into the SDK's spans."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from typing import Any

from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags

Attributes = dict[str, str | bool | int | float | list[str] | None]
"""An attribute that is None is left out."""

_IDS = re.compile("[0-9a-f]{32} [0-9a-f]{16}")
_INT64 = 2**63 - 1


@dataclass(frozen=True)
class SpanEvent:
    """A SpanEvent is a result or a review within an action's span."""

    name: str
    at: float
    attributes: Attributes


@dataclass
class SpanData:
    """A SpanData holds one span while it is being described."""

    name: str
    context: SpanContext
    agent: str | None
    start: float
    end: float
    attributes: Attributes
    parent: SpanContext | None = None
    links: Sequence[tuple[SpanContext, Attributes]] = ()
    events: list[SpanEvent] = field(default_factory=list)
    error: str | None = None
    """None unless it failed. The description may be empty."""


def span_context(sid: str, trace: str, *span: str | int) -> SpanContext:
    """Return a span's ids, which are the same on every export.

    `trace` is the id of a turn, or of an event outside any. With no `span`, this is that trace's root.
    """
    trace_id, span_id = _digest(16, "trace", sid, trace), _digest(8, "span", sid, trace, *span)
    return SpanContext(trace_id, span_id, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def host_span(trace_id: str | None, span_id: str | None) -> SpanContext | None:
    """Return the ids of a span of the host's own, if a log gives both as OpenTelemetry spells them."""
    if not (trace_id and span_id and _IDS.fullmatch(f"{trace_id} {span_id}")):
        return None
    context = SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=True)
    return context if context.is_valid else None


def sdk_spans(spans: Iterable[SpanData]) -> Iterator[ReadableSpan]:
    """Build the SDK's spans without a tracer, so that no sampler, limit, queue or switch can drop one."""
    configured, scope = Resource.create(), InstrumentationScope("hansard-otel", version("hansard-otel"))

    @cache
    def resource(agent: str | None) -> Resource:
        if agent and str(configured.attributes[SERVICE_NAME]).startswith("unknown_service"):
            return configured.merge(Resource({SERVICE_NAME: _encodable(agent)}))
        return configured

    for span in spans:
        yield ReadableSpan(
            name=_encodable(span.name),
            context=span.context,
            parent=span.parent,
            resource=resource(span.agent),
            attributes=_attributes(span.attributes),
            events=[Event(each.name, _attributes(each.attributes), _nanoseconds(each.at)) for each in span.events],
            links=[Link(context, _attributes(values)) for context, values in span.links],
            status=Status() if span.error is None else Status(StatusCode.ERROR, _encodable(span.error)),
            start_time=_nanoseconds(span.start),
            end_time=_nanoseconds(max(span.start, span.end)),  # two writers' clocks may disagree
            instrumentation_scope=scope,
        )


def _attributes(attributes: Attributes) -> dict[str, Any]:
    return {name: _encodable(value) for name, value in attributes.items() if value is not None}


def _encodable(value: object) -> Any:
    """Return `value` as protobuf can hold it. The SDK would drop a lone surrogate's text, or too large a number."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    return max(-_INT64, min(value, _INT64)) if type(value) is int else value


def _nanoseconds(at: float) -> int:
    return min(round(at * 1e6) * 1000, _INT64)


def _digest(size: int, *parts: str | int) -> int:
    return int.from_bytes(sha256(json.dumps(parts).encode()).digest()[:size])
