"""What ties a turn or an action to the host's other records: its trace, the framework's run id, and metadata."""

import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any


def metadata_keys(record_metadata: Iterable[str]) -> tuple[str, ...]:
    """Check an adapter's `record_metadata`, and return the keys."""
    keys = tuple(record_metadata) if isinstance(record_metadata, Iterable) else (None,)
    if isinstance(record_metadata, str) or not all(isinstance(key, str) for key in keys):
        raise TypeError('record_metadata must be a list of keys, such as ["tenant"]')
    return tuple(map(str, keys))


def listed(metadata: Mapping[str, Any] | None, keys: Collection[str]) -> dict[str, Any] | None:
    """Return the entries of `metadata` that the host listed, or None if there are none."""
    return {key: metadata[key] for key in keys if key in metadata} or None if metadata and keys else None


def active_span() -> dict[str, object]:
    """Return the `trace_id` and `span_id` of the active OpenTelemetry span, if the host has imported it and has one."""
    current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if current_span is None or not (span := current_span().get_span_context()).is_valid:
        return {}
    return {"trace_id": f"{span.trace_id:032x}", "span_id": f"{span.span_id:016x}"}
