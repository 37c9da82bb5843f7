"""Events and their verdicts, in formats that other tools read."""

from hansard._views.export.exporting import Exported, export

__all__ = ["Exported", "export"]
