"""Adds `hansard export --format otlp`. From Python, call `hansard.export(path, "otlp")`."""
