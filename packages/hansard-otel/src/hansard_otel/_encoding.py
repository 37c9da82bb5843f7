"""Turns drafts into the SDK's spans.

They are built whole, and not through a tracer, so that no sampler, limit, queue or OTEL_SDK_DISABLED stands between
the log and the exporter.
"""

from functools import lru_cache
from importlib.metadata import version
from typing import Any

from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags

from hansard_otel._draft import Address, Attributes, Draft

_INT64 = 2**63 - 1
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_CACHED_RESOURCES = 256
# No less than what protobuf adds in tags, lengths, ids and times.
_VALUE_BYTES = 20
_RECORD_BYTES = 100


class Encoder:
    def __init__(self) -> None:
        self._configured = Resource.create()
        self._scope = InstrumentationScope("hansard-otel", version("hansard-otel"))
        self._resource = lru_cache(_CACHED_RESOURCES)(self._make_resource)
        self._bytes = 0

    def encode(self, draft: Draft) -> tuple[ReadableSpan, int]:
        """The span, and a size that it does not exceed in a request."""
        self._bytes = _RECORD_BYTES
        start = _nanoseconds(draft.start)
        span = ReadableSpan(
            name=self._value(draft.name),
            context=_context(draft.address),
            parent=draft.parent and _context(draft.parent),
            resource=self._resource(draft.agent),
            attributes=self._attributes(draft.attributes),
            events=[Event(name, self._attributes(values), _nanoseconds(at)) for name, at, values in draft.moments],
            links=[Link(_context(address), self._attributes(values)) for address, values in draft.links],
            status=Status() if draft.error is None else Status(StatusCode.ERROR, self._value(draft.error)),
            start_time=start,
            end_time=max(start, _nanoseconds(draft.end)),  # two writers' clocks may disagree
            instrumentation_scope=self._scope,
        )
        return span, self._bytes

    def overhead(self, resource: Resource) -> int:
        """A size that a resource and its scope do not exceed in a request."""
        pairs = resource.attributes.items()
        return _RECORD_BYTES + sum(_VALUE_BYTES + len(f"{name}{value!r}".encode()) for name, value in pairs)

    def _make_resource(self, agent: str | None) -> Resource:
        if agent and str(self._configured.attributes[SERVICE_NAME]).startswith("unknown_service"):
            return self._configured.merge(Resource({SERVICE_NAME: self._value(agent)}))
        return self._configured

    def _attributes(self, attributes: Attributes) -> dict[str, Any]:
        kept = {name: self._value(value) for name, value in attributes.items() if value is not None}
        self._bytes += _RECORD_BYTES + sum(map(len, kept))
        return kept

    def _value(self, value: object) -> Any:
        """The SDK drops an attribute that protobuf cannot hold: one with a lone surrogate, or too large a number."""
        self._bytes += _VALUE_BYTES
        if isinstance(value, str):
            data = value.encode(errors="backslashreplace")
            self._bytes += len(data)
            return data.decode()
        if isinstance(value, list):
            return [self._value(item) for item in value]
        return max(-_INT64, min(value, _INT64)) if type(value) is int else value


def _context(address: Address) -> SpanContext:
    return SpanContext(address.trace_id, address.span_id, is_remote=False, trace_flags=_SAMPLED)


def _nanoseconds(at: float) -> int:
    return min(round(at * 1e6) * 1000, _INT64)
