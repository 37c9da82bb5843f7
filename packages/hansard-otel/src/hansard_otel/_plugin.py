"""The plugin's hook. Importing this module does not load the OpenTelemetry SDK."""

from hansard.hookspecs import Exporter, ExportRequest, hookimpl
from hansard_otel._settings import Settings


@hookimpl
def hansard_exporters() -> dict[str, Exporter]:
    return {"otlp": _export}


def _export(request: ExportRequest) -> None:
    settings = Settings.of(request)

    from hansard_otel._delivery import deliver
    from hansard_otel._spans import drafts

    deliver(drafts(request.views, with_content=settings.content), settings)
