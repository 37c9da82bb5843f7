"""This module is the plugin's entry point. It imports the SDK only when the host has."""

import sys
from typing import TYPE_CHECKING

from hansard.hookspecs import AdapterInfo, hookimpl

if TYPE_CHECKING:
    from hansard import Session, ThreadSessions


@hookimpl
def hansard_adapter() -> AdapterInfo:
    return AdapterInfo.of("openai-agents", "openai-agents", oldest=(0, 20, 0))


@hookimpl
def hansard_instrument(session: "Session | ThreadSessions", target: object) -> object | None:
    """Return a runner to use in place of the SDK's, if `target` is that or an agent."""
    if "agents.run" not in sys.modules:  # a host may have a package of its own called `agents`
        return None
    from agents import Agent, Runner

    from hansard_openai_agents._runner import HansardRunner

    return HansardRunner(session) if target is Runner or isinstance(target, Agent) else None
