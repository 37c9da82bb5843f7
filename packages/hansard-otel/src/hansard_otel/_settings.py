"""Checks the options, and the variables that the official exporters do not read themselves."""

import os
import re
from typing import NamedTuple

from hansard import UsageError
from hansard.hookspecs import ExportRequest

_OPTIONS = ("content", "batch_bytes")
_SWITCH = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CAPTURE_MODES = _SWITCH | {"span_only": True, "span_and_event": True, "event_only": False, "no_content": False}
_PROTOCOL = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
_USES_GRPC = {"http/protobuf": False, "grpc": True}
_BATCH_BYTES = "1000000"
"""Under the default request limits of nginx (1 MiB) and gRPC (4 MiB)."""


class Settings(NamedTuple):
    content: bool
    grpc: bool
    batch_bytes: int

    @classmethod
    def of(cls, request: ExportRequest) -> "Settings":
        """Raises UsageError for anything that cannot be used as given."""
        options = request.options
        if request.output is not None:
            raise UsageError("otlp writes no file: leave out -o, and set OTEL_EXPORTER_OTLP_ENDPOINT to the receiver")
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise UsageError(f"otlp has no option {unknown[0]!r}; it has {' and '.join(_OPTIONS)}")
        size = options.get("batch_bytes", _BATCH_BYTES).strip()
        if not re.fullmatch("[1-9][0-9]{0,11}", size):
            raise UsageError(f"batch_bytes must be a number of bytes, such as {_BATCH_BYTES}, not {size!r}")
        if "content" in options:
            content = _choose("content", options["content"], _SWITCH)
        else:
            content = _from_environment((_CAPTURE,), _CAPTURE_MODES)
        return cls(content, _from_environment(_PROTOCOL, _USES_GRPC), int(size))


def _from_environment(names: tuple[str, ...], choices: dict[str, bool]) -> bool:
    """What the first of these variables that is set says, or else False."""
    name = next((name for name in names if os.environ.get(name, "").strip()), None)
    return name is not None and _choose(name, os.environ[name], choices)


def _choose(name: str, value: str, choices: dict[str, bool]) -> bool:
    if (chosen := choices.get(value.strip().lower())) is None:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return chosen
