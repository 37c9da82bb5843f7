"""The plugin's hooks. Importing this module loads no framework."""

import sys
from importlib.metadata import version

from hansard import Session, ThreadSessions
from hansard.hookspecs import AdapterInfo, hookimpl


@hookimpl
def hansard_adapter() -> AdapterInfo:
    return AdapterInfo.of("langgraph", "langgraph", oldest=(1, 1, 0))


@hookimpl
def hansard_instrument(session: Session | ThreadSessions, target: object) -> object | None:
    """A copy of a compiled graph, or of any other runnable, with a handler bound to it."""
    if "langchain_core" not in sys.modules:
        return None
    from langchain_core.runnables import Runnable, RunnableBinding

    if not isinstance(target, Runnable):
        return None
    from hansard_langgraph._handler import HansardCallbackHandler

    handlers = [HansardCallbackHandler(session)]
    if version("langgraph").startswith(("1.1.", "1.2.")):  # there a caller's callbacks replace a graph's own
        return RunnableBinding(bound=target, config={"callbacks": [*handlers]})
    return target.with_config(callbacks=handlers)
