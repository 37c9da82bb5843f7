"""This module is the plugin's entry point. It imports CrewAI only when handed one of CrewAI's objects."""

import sys
from typing import TYPE_CHECKING

from hansard.hookspecs import AdapterInfo, hookimpl

if TYPE_CHECKING:
    from hansard import Session, ThreadSessions

OLDEST = (1, 15, 16)


@hookimpl
def hansard_adapter() -> AdapterInfo:
    return AdapterInfo.of("crewai", "crewai", oldest=OLDEST)


@hookimpl
def hansard_instrument(session: "Session | ThreadSessions", target: object) -> object | None:
    if "crewai" not in sys.modules:
        return None
    from hansard_crewai._api import instrument

    return instrument(session, target)
