"""The single way from a caller's values to the bytes of an event."""

import json
from collections.abc import Callable

from hansard._model.redaction import Redactor


def encode(fields: dict[str, object], redactor: Redactor | None, serialize: Callable[[object], object] | None) -> bytes:
    """Return `fields` as one line of JSON, with every value made safe and redacted."""
    found: list[str] = []
    if redactor is not None:
        fields = dict(fields)
        for name, value in fields.items():
            fields[name], kinds = redactor.redact_value(value)
            found += kinds
        if found:
            fields["redacted"] = sorted(set(found))
    return json.dumps(fields, separators=(",", ":"), default=repr).encode()
