"""This module holds the plugin's hook. Importing it does not load the OpenTelemetry SDK."""

from hansard.hookspecs import Exporter, ExportRequest, hookimpl
from hansard_otel._settings import Settings


@hookimpl
def hansard_exporters() -> dict[str, Exporter]:
    return {"otlp": _export}


def _export(request: ExportRequest) -> None:
    settings = Settings.of(request)

    from hansard_otel._delivery import deliver
    from hansard_otel._span_data import sdk_spans
    from hansard_otel._spans import describe_spans

    spans = describe_spans(request.views, with_content=settings.content)
    deliver(sdk_spans(span for span in spans if request.is_new(repr(span.context), repr(span))), settings)
