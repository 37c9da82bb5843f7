"""Traces the content of actions and outputs back to where it came from."""

from hansard._attribution.tracing.records import Lead, Link, Origin, Source
from hansard._attribution.tracing.tracer import Tracer

__all__ = ["Lead", "Link", "Origin", "Source", "Tracer"]
