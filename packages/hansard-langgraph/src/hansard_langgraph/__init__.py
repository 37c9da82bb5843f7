"""Records who caused each tool call of a LangGraph agent. LangGraph is imported when the handler is first used."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hansard_langgraph._handler import HansardCallbackHandler
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from hansard_langgraph import _handler

        return getattr(_handler, name)


__all__ = ["HansardCallbackHandler"]
