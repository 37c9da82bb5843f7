"""Decides who sent a run, and whether the names that its input and metadata claim can be believed."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from hansard import UNKNOWN
from hansard.kit import Kit
from hansard_langgraph import _private as private
from hansard_langgraph._messages import USER_ID

SCHEDULED = "hansard_scheduled"

FindUser = Callable[[RunnableConfig], object]


@dataclass(slots=True)
class Sender:
    """A sender is whoever started a run. `speaker` is the person to name where nothing better names one."""

    speaker: str | None = None
    scheduled: bool = False
    nested: bool = False
    """Whether the run is inside another graph, whose code wrote its input."""
    authenticated: bool = False
    """Whether the host authenticates its callers, so that a tag is only a claim unless a `relay` sends it."""
    relay: str | None = None
    """The authenticated account that sent the run, if the host trusts its tags."""
    served: bool = False
    """Whether the input is a client's request to LangGraph's server, with nothing added by the host."""


class Senders:
    """Finds each run's sender, with the handler's options `user` and `trust_tags_from`."""

    def __init__(self, kit: Kit, find_user: FindUser | None, trust_tags_from: Iterable[str]) -> None:
        if find_user is not None and not callable(find_user):
            raise TypeError("user must be a function from a run's config to a user id")
        relays = {*map(kit.user, trust_tags_from)} if isinstance(trust_tags_from, Iterable) else {UNKNOWN}
        if isinstance(trust_tags_from, str) or UNKNOWN in relays:
            raise TypeError('trust_tags_from must be a list of user ids, such as ["slack-bot"]')
        self._kit, self._find_user, self._relays = kit, find_user, relays
        self._on_server = private.on_server()

    def of(self, metadata: Mapping[str, Any], *, outermost: bool, is_update: bool = False) -> Sender:
        """Return the sender of the run that is starting. It is `outermost` if it has no parent, seen or not."""
        from_server = self._on_server and (is_update or private.is_server_run(metadata))
        served = from_server and outermost
        nested = "langgraph_node" in metadata and not served  # a client can put any key in the metadata
        user = self._ask_host(self._find_user, metadata) if self._find_user else None
        if user is None and from_server:
            user = private.server_user()
        if user is None:
            tag = None if nested else metadata.get(USER_ID)
            scheduled = metadata.get(SCHEDULED) is True and not from_server
            return Sender(None if tag is None else self._kit.user(tag), scheduled, nested)
        if nested:
            return Sender(nested=True, authenticated=True)
        if (user := self._kit.user(user)) not in self._relays:
            return Sender(user, authenticated=True, served=served)
        # The server mixes the thread's and the assistant's metadata, which other clients write, into the run's.
        own = {} if from_server else metadata
        speaker = None if own.get(USER_ID) is None else self._kit.user(own[USER_ID])
        return Sender(speaker, own.get(SCHEDULED) is True, authenticated=True, relay=user, served=served)

    def _ask_host(self, find_user: FindUser, metadata: Mapping[str, Any]) -> object:
        try:
            return find_user(private.run_config(metadata))
        except Exception:
            logging.getLogger("hansard").exception("The function given as `user` failed, so the run is UNKNOWN's")
            return UNKNOWN
