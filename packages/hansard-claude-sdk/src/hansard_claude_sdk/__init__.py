"""Records who caused each tool call of a Claude Agent SDK agent. docs/claude-sdk.md is the guide.

The names load on first use, since discovering the plugin imports this package and must not import the SDK.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import hansard.hookspecs  # noqa: F401  # warns if PyPI's `hansard` has overwritten the core, before an import fails

__all__ = ["HansardHooks"]

if TYPE_CHECKING:
    from hansard_claude_sdk._api import HansardHooks
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("hansard_claude_sdk._api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
