"""Registers the adapter as a plugin. It imports the SDK only once the host has."""

import sys
from typing import TYPE_CHECKING

from hansard.hookspecs import AdapterInfo, hookimpl

if TYPE_CHECKING:
    from hansard import Session, ThreadSessions


@hookimpl
def hansard_adapter() -> AdapterInfo:
    return AdapterInfo.of("claude-sdk", "claude-agent-sdk", oldest=(0, 2, 190))


@hookimpl
def hansard_instrument(session: "Session | ThreadSessions", target: object) -> object | None:
    sdk = sys.modules.get("claude_agent_sdk")
    if sdk is None or not isinstance(target, sdk.ClaudeAgentOptions):
        return None
    from hansard_claude_sdk._api import HansardHooks, attached_to

    recording = next((hooks for hooks in attached_to(target) if hooks._kit.sessions is session), None)
    return (recording or HansardHooks(session)).attach(target)
