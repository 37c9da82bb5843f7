"""Records who caused each tool call of a CrewAI crew, agent or flow.

The names load on first use: plugin discovery imports this package, and must not import CrewAI.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import hansard.hookspecs  # noqa: F401  # warns if PyPI's `hansard` has overwritten the core, before an import fails

__all__ = ["HansardCrewHooks"]

if TYPE_CHECKING:
    from hansard_crewai._api import HansardCrewHooks
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'hansard_crewai' has no attribute {name!r}")
        return getattr(import_module("hansard_crewai._api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
