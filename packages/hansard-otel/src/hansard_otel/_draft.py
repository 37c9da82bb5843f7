"""A span as plain values, and the ids that make it the same span on every export."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

Attributes = dict[str, str | bool | int | float | list[str] | None]
"""An attribute that is None is left out."""


class Address(NamedTuple):
    trace_id: int
    span_id: int

    @classmethod
    def of(cls, sid: str, trace: str, *span: str | int) -> "Address":
        """`trace` is the id of a turn, or of an event outside any. With no `span`, this is that trace's root."""
        return cls(_digest(16, "trace", sid, trace), _digest(8, "span", sid, trace, *span))


class Moment(NamedTuple):
    """A span event."""

    name: str
    at: float
    attributes: Attributes


@dataclass(slots=True)
class Draft:
    name: str
    address: Address
    agent: str | None
    start: float
    end: float
    attributes: Attributes
    parent: Address | None = None
    links: Sequence[tuple[Address, Attributes]] = ()
    moments: list[Moment] = field(default_factory=list)
    error: str | None = None
    """None unless it failed. The description may be empty."""


def _digest(size: int, *parts: str | int) -> int:
    return int.from_bytes(sha256(json.dumps(parts).encode()).digest()[:size])
