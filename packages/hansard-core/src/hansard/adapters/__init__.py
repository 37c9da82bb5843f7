"""Forwards to the adapters, which are published separately."""
