"""Removing secrets from text and from JSON values."""

from hansard._model.redaction.redactor import DEFAULT_REDACTOR, Redactor, for_session

__all__ = ["DEFAULT_REDACTOR", "Redactor", "for_session"]
