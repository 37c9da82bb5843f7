"""Traces the content of actions and outputs back to where it came from."""
