"""Turning any Python value into a JSON value of bounded size."""

MAX_PAYLOAD_BYTES = 32 * 1024 * 1024
