"""The plugin's hooks. Importing this module loads no framework."""

import sys

from hansard import Session, ThreadSessions
from hansard.hookspecs import AdapterInfo, hookimpl


@hookimpl
def hansard_adapter() -> AdapterInfo:
    return AdapterInfo.of("pydantic-ai", "pydantic-ai-slim", oldest=(2, 31, 1))


@hookimpl
def hansard_instrument(session: Session | ThreadSessions, target: object) -> object | None:
    """Return an agent that gives each of `target`'s runs a new capability."""
    if "pydantic_ai" not in sys.modules:
        return None
    from pydantic_ai.agent import AbstractAgent

    if not isinstance(target, AbstractAgent):
        return None
    from hansard_pydantic_ai._capability import HansardCapability, RecordedAgent

    return RecordedAgent(target, HansardCapability(session))
