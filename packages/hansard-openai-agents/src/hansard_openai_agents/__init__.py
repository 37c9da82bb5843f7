"""Records who caused each tool call of an OpenAI Agents SDK run.

The names load on first use: plugin discovery imports this package, and must not import the SDK.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import hansard.hookspecs  # noqa: F401  # warns if PyPI's `hansard` has overwritten the core, before an import fails

__all__ = ["HansardRunner", "said"]

if TYPE_CHECKING:
    from hansard_openai_agents._items import said
    from hansard_openai_agents._runner import HansardRunner
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("._items" if name == "said" else "._runner", __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
