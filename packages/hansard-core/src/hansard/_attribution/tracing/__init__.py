"""Traces the content of actions and outputs back to where it came from."""

from hansard._attribution.tracing.leads import Lead
from hansard._attribution.tracing.sources import Link, Origin, Source
from hansard._attribution.tracing.tracer import Tracer

__all__ = ["Lead", "Link", "Origin", "Source", "Tracer"]
