"""Records who caused each tool call of a Pydantic AI agent.

The names load on first use: plugin discovery imports this package, and must not import Pydantic AI.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import hansard.hookspecs  # noqa: F401  # warns if PyPI's `hansard` has overwritten the core, before an import fails

__all__ = ["HansardCapability", "said"]

if TYPE_CHECKING:
    from hansard_pydantic_ai._capability import HansardCapability
    from hansard_pydantic_ai._messages import said
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("._messages" if name == "said" else "._capability", __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
