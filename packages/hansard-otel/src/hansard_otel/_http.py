"""This module sends spans over HTTP with the official exporter, and reads the answers that the exporter ignores."""

import logging
from collections.abc import Sequence
from logging.handlers import BufferingHandler
from typing import Any
from urllib.parse import urlsplit

import requests
from google.protobuf import json_format, message  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.exporter.otlp.proto.http.trace_exporter import DEFAULT_ENDPOINT, OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan
from requests.adapters import HTTPAdapter

from hansard import UsageError
from hansard_otel._answers import quoted, rejection, retry_advice
from hansard_otel._settings import otlp_variable

_EXPORTER_LOG = logging.getLogger("opentelemetry.exporter.otlp")


class HttpSender:
    """An HttpSender gives batches to the official exporter, and learns what came of them from its transport."""

    def __init__(self) -> None:
        self._transport, session = _RecordingTransport(), requests.Session()
        session.mount("http://", self._transport)
        session.mount("https://", self._transport)
        session.max_redirects = 0  # most redirects repeat a request as a GET, whose success says nothing of the spans
        try:
            session.get_adapter(
                requests.Request("POST", otlp_variable("ENDPOINT") or DEFAULT_ENDPOINT).prepare().url or ""
            )
        except requests.RequestException:
            raise UsageError("the OTLP endpoint must be a URL that starts with http:// or https://") from None
        self._exporter = OTLPSpanExporter(session=session)

    def send(self, batch: Sequence[ReadableSpan]) -> str | None:
        """Return None if the whole batch was accepted, or else what went wrong."""
        attempts = self._transport.attempts = []
        # Without a handler, the exporter's log of a failure would be printed beside our own account of it.
        log = BufferingHandler(capacity=100)
        _EXPORTER_LOG.addHandler(log)
        try:
            self._exporter.export(batch)
        except OSError as error:  # older exporters let it through
            attempts = attempts or [error]
        finally:
            _EXPORTER_LOG.removeHandler(log)
        if not attempts:
            reason = quoted(log.buffer[-1].getMessage()) if log.buffer else "it gave no reason"
            return f"a request was never sent, because the exporter dropped it: {reason}"
        return _problem(self._transport.receiver, attempts[-1], len(attempts))

    def close(self) -> None:
        self._exporter.shutdown()  # type: ignore[no-untyped-call]


class _RecordingTransport(HTTPAdapter):
    """This transport keeps the response or the error of each attempt."""

    def __init__(self) -> None:
        super().__init__()
        self.attempts: list[requests.Response | Exception] = []
        self.receiver = "the receiver"
        """Its host, port and path alone, since the rest of a URL may hold a credential."""

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        url = urlsplit(request.url or "")
        self.receiver = url.netloc.rpartition("@")[2] + url.path
        try:
            response = super().send(request, *args, **options)
            response.content  # noqa: B018 (reads the body, so that an answer which breaks off is an error here)
        except Exception as error:
            self.attempts.append(error)
            raise
        self.attempts.append(response)
        return response


def _problem(receiver: str, last: requests.Response | Exception, attempts: int) -> str | None:
    """Return what went wrong in the last attempt, or None if it ended in an OTLP response that rejects nothing."""
    if isinstance(last, requests.ReadTimeout | requests.exceptions.ChunkedEncodingError):
        return f"{receiver} was sent a request but gave no whole answer in time, so its delivery is unconfirmed"
    if isinstance(last, Exception):
        return f"could not reach {receiver} ({_root_cause(last)}); check OTEL_EXPORTER_OTLP_ENDPOINT"
    answered = f"{receiver} answered HTTP {last.status_code}"
    if last.status_code // 100 != 2:
        return answered + _explanation(last) + retry_advice(attempts, last.headers.get("Retry-After"))
    answer = ExportTraceServiceResponse()
    if not _parse(last, answer):
        return f"{answered}, but not in OTLP, so it may not have kept the spans: {quoted(last.text)}"
    return rejection(answer)


def _parse(response: requests.Response, into: Any) -> bool:
    """Fill a protobuf message from the body, and return whether the body is such a message.

    Both parsers skip fields that they do not know, and so accept much that is not OTLP. A body therefore counts only
    if it is empty or sets a field of the message.
    """
    content_type = response.headers.get("Content-Type", "").lower()
    if b"".join(response.content.split()) in (b"", b"{}"):
        return True
    try:
        if "json" in content_type:
            json_format.Parse(response.content, into, ignore_unknown_fields=True)
        else:
            into.ParseFromString(response.content)
    except (message.DecodeError, json_format.ParseError, UnicodeError):
        return False
    return bool(into.ListFields()) and not content_type.startswith("text/")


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
