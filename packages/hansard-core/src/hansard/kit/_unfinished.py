"""What a resumed run takes over."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Ending(NamedTuple):
    """How a run left off."""

    status: str | None
    """None if it never ended, as when its process was killed."""
    at: float
    """When it was last heard from, in seconds since the epoch."""


class StoredCall(NamedTuple):
    id: str
    turn_id: str
    status: str | None
    meta: Mapping[str, Any] | None
    edit: tuple[str, Mapping[str, Any]] | None
    key: str | None
    name: str
    args: Mapping[str, Any]


class Unfinished(NamedTuple):
    """The causes and calls of a thread's turns that did not end `ok`, and that no `ok` turn began after."""

    messages: list[tuple[str, str, str | None]]
    """Each one's id, author and key."""
    other_causes: list[str]
    calls: list[StoredCall]
    ending: Ending
    """The latest turn's."""
    after_loss: bool = False
