"""This package writes one self-contained HTML file about a session, or about every session under a root."""

from hansard._views.report.writing import write_report

__all__ = ["write_report"]
