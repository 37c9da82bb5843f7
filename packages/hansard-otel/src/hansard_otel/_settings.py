"""This module checks the options and the variables, before anything is sent."""

import os
import re
from dataclasses import dataclass
from urllib.parse import unquote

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
_HEADER = re.compile(r"""[ \t]*[\w!#$%&'*+.^`|~-]+[ \t]*=[ \t]*[ !#-+\--:<-\[\]-~]*""", re.ASCII)
"""The SDK leaves out a header of any other form, and logs it, credential and all."""
_MAX_TIMEOUT_S = 86_400


@dataclass(frozen=True)
class Settings:
    """Settings holds what the user asked of one export."""

    content: bool
    grpc: bool
    batch_bytes: int

    @classmethod
    def of(cls, request: ExportRequest) -> "Settings":
        """Read a request's settings, and raise UsageError for anything that cannot be used as given."""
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
        _check_headers()
        timeout_seconds()
        return cls(content, _from_environment(_PROTOCOL, _USES_GRPC), int(size))


def otlp_variable(name: str) -> str:
    """Return the value of `OTEL_EXPORTER_OTLP_TRACES_{name}`, or else that of its general form, or else ""."""
    return (
        os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    ).strip()


def timeout_seconds() -> float:
    """Return the time allowed for one request and its retries."""
    text = otlp_variable("TIMEOUT") or "10"
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not float(text):
        raise UsageError(f"the OTLP timeout must be a number of seconds above 0, such as 10, not {text!r}")
    return min(float(text), _MAX_TIMEOUT_S)


def _check_headers() -> None:
    for header in filter(None, map(str.strip, otlp_variable("HEADERS").split(","))):
        if not _HEADER.fullmatch(header):
            raise UsageError(
                "the OTLP headers must be name=value pairs with commas between, as in Authorization=Bearer%20X"
            )
        if not ((text := unquote(header).strip().replace("\t", " ")).isascii() and text.isprintable()):
            raise UsageError("an OTLP header has a character that HTTP does not allow, such as a line break")


def _from_environment(names: tuple[str, ...], choices: dict[str, bool]) -> bool:
    """Return what the first of these variables that is set says, or else False."""
    name = next((name for name in names if os.environ.get(name, "").strip()), None)
    return name is not None and _choose(name, os.environ[name], choices)


def _choose(name: str, value: str, choices: dict[str, bool]) -> bool:
    if (chosen := choices.get(value.strip().lower())) is None:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return chosen
