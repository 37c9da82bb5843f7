"""Copies logs between roots, object stores and what a log collector gathered."""
