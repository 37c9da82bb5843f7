"""OTLP over HTTP, through the official exporter."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import requests
from google.protobuf import json_format, message  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan

from hansard import UsageError
from hansard_otel._receipt import UNCONFIRMED, quoted, rejection

_BAD_URL = (requests.exceptions.MissingSchema, requests.exceptions.InvalidSchema, requests.exceptions.InvalidURL)


class HttpSender:
    def __init__(self) -> None:
        self._session = _WatchedSession()
        self._exporter = OTLPSpanExporter(session=self._session)

    def send(self, batch: Sequence[ReadableSpan]) -> str | None:
        self._session.outcome = None
        try:
            self._exporter.export(batch)
        except OSError as error:  # older exporters let it through
            self._session.outcome = error
        return self._session.problem()

    def shutdown(self) -> None:
        self._exporter.shutdown()  # type: ignore[no-untyped-call]


class _WatchedSession(requests.Session):
    """Keeps what came of the latest attempt."""

    outcome: requests.Response | OSError | None = None
    _url = ""

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        self._url = url
        # After most redirects the request is repeated as a GET, whose success would say nothing of the spans.
        options["allow_redirects"] = False
        try:
            self.outcome = super().request(method, url, *args, **options)
        except OSError as error:
            self.outcome = error
            raise
        return self.outcome

    def problem(self) -> str | None:
        """Names the receiver by host, port and path alone, since a URL or a header may hold a credential."""
        outcome = self.outcome
        if outcome is None:
            return UNCONFIRMED
        if isinstance(outcome, _BAD_URL):
            raise UsageError("the OTLP endpoint must be a URL that starts with http:// or https://, and has no spaces")
        if isinstance(outcome, requests.exceptions.InvalidHeader):
            raise UsageError("an OTLP header has a character that HTTP does not allow, such as a line break")
        url = urlsplit(self._url)
        receiver = url.netloc.rpartition("@")[2] + url.path
        if isinstance(outcome, OSError):
            return f"could not reach {receiver} ({_root_cause(outcome)}); check OTEL_EXPORTER_OTLP_ENDPOINT"
        if outcome.status_code // 100 != 2:
            return f"{receiver} answered HTTP {outcome.status_code}{_explanation(outcome)}"
        answer = ExportTraceServiceResponse()
        return rejection(answer) if _parse(outcome, answer) else f"{receiver} answered, but not in OTLP"


def _parse(response: requests.Response, into: Any) -> bool:
    try:
        if response.content and "json" in response.headers.get("Content-Type", ""):
            json_format.Parse(response.content, into, ignore_unknown_fields=True)
        else:
            into.ParseFromString(response.content)
    except (message.DecodeError, json_format.ParseError, UnicodeError):
        return False
    return True


def _explanation(response: requests.Response) -> str:
    if response.status_code == requests.codes.request_entity_too_large:
        return ": set a lower --option batch_bytes=N"
    status = Status()
    reason = (_parse(response, status) and status.message) or response.text
    return f": {quoted(reason)}" if reason else ""


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) or type(error).__name__
