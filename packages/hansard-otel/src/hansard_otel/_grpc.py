"""OTLP over gRPC, through the official exporter, which is an optional dependency."""

# mypy: disable-error-code="import-not-found, import-untyped, misc"

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from grpc import RpcError
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan

from hansard_otel._receipt import UNCONFIRMED, quoted, rejection


class GrpcSender(OTLPSpanExporter):
    """The exporter has no hook for answers, so this stands between it and its stub, which it keeps in `_client`.

    If a later release keeps the stub elsewhere, each batch fails as unconfirmed: none passes unchecked.
    """

    _problem: str | None

    def send(self, batch: Sequence[ReadableSpan]) -> str | None:
        self._problem = UNCONFIRMED
        self.export(batch)
        return self._problem

    @property
    def _client(self) -> Any:
        return SimpleNamespace(Export=self._watched_export)

    @_client.setter
    def _client(self, stub: Any) -> None:
        self._watched_stub = stub

    def _watched_export(self, **arguments: Any) -> Any:
        try:
            response = self._watched_stub.Export(**arguments)
        except RpcError as error:
            self._problem = f"the gRPC export failed with {error.code().name}: {quoted(error.details() or '')}"
            raise
        self._problem = rejection(response)
        return response
