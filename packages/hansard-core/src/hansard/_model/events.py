"""The events of a log. A class's annotations are its schema, and a field with no default is required."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar

from hansard._model.damage import Damage

FORMAT = 4
READABLE_FORMATS = (3, FORMAT)
ENVELOPE = ("v", "sid", "w", "seq", "id", "ts", "mono", "type")
CHAIN_FIELDS = ("salt", "h")
"""The fields that serve only the chain."""
ERASED = "[erased]"
"""What an erased text reads as. Erased arguments read as `{ERASED: True}`."""
CONTENT_FIELDS = frozenset(("text", "display_name", "client_ts", "meta", "args", "output", "error", "reason"))
"""The fields that erasure removes, along with a correction's `value` for one of them."""
_BATCH_EVENTS = 48
"""Each stage of reading is quickest over a batch that still fits in a CPU's cache."""


class _Empty:
    """A mutable default that is made anew on each access."""

    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make

    def __get__(self, event: object, owner: type) -> object:
        return self._make()


_NO_ITEMS: Any = _Empty(list)
_NO_MEMBERS: Any = _Empty(dict)


class Event:
    """One line of a log. Its fields are attributes, and `vars(event)` is the line as it was stored."""

    # Slots outrank the instance dictionary, so a line cannot supply these.
    __slots__ = ("__dict__", "altered", "at", "corrections", "log_damage")

    at: float
    """`ts` in seconds since the epoch."""
    corrections: Sequence[dict[str, Any]]
    """The corrections aimed at this event, oldest first, once `apply_corrections` has seen it."""
    altered: bool
    """Whether its line, or that of a correction aimed at it, fails the hash chain."""
    log_damage: Sequence[Damage]
    """The damage that was found in reading its session, which lets `attribute` count lines that held no event."""

    v: int
    sid: str
    w: str
    seq: int
    id: str
    ts: str
    mono: float = 0.0
    type: str
    redacted: list[str] = _NO_ITEMS
    erased: str | None = None
    """The digest that stands in place of its content, if that was erased."""

    FIELDS: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls) -> None:
        cls.FIELDS = {**cls.__annotations__, "redacted": "list[str]"}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Event) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.id)

    def to_json_dict(self) -> dict[str, Any]:
        """Every field, with defaults for those that the line left out."""
        return as_dict(self)

    def payload(self) -> dict[str, Any]:
        """The fields outside the envelope."""
        return {name: value for name, value in as_dict(self).items() if name not in (*ENVELOPE, *CHAIN_FIELDS)}


def as_dict(event: Event) -> dict[str, Any]:
    """`event.to_json_dict()`, which a stored field of that name would shadow."""
    stored = vars(event)
    return stored | {name: getattr(event, name) for name in type(event).FIELDS if name not in stored}


def in_batches(events: Iterable[Event]) -> Iterator[list[Event]]:
    """The events, a few dozen at a time."""
    remaining = iter(events)
    while batch := list(islice(remaining, _BATCH_EVENTS)):
        yield batch


def was_corrected(event: Event) -> bool:
    """Whether any correction aimed at the event took effect."""
    return bool(event.corrections) and any(correction["applied"] for correction in event.corrections)


class WriterStart(Event):
    type = "writer.start"
    writer_id: str = ""
    meta: dict[str, Any] = _NO_MEMBERS
    chain: str | None = None
    key_id: str | None = None


class WriterEnd(Event):
    type = "writer.end"
    reason: str = "complete"


class ParticipantJoin(Event):
    type = "participant.join"
    user_id: str
    display_name: str | None = None


class ParticipantLeave(Event):
    type = "participant.leave"
    user_id: str


class Message(Event):
    type = "message"
    user_id: str
    text: str
    client_ts: Any = None
    thread: str | None = None
    external_id: str | None = None
    history: bool | None = None
    meta: dict[str, Any] | None = None
    restated: bool = False
    position: str | None = None
    replaces: list[str] = _NO_ITEMS
    abandons: bool = False


class TurnStart(Event):
    type = "turn.start"
    turn_id: str
    context_message_ids: list[str] | None = None
    thread: str | None = None
    history: bool | None = None
    answered_elsewhere: list[str] = _NO_ITEMS
    unlogged: list[str] = _NO_ITEMS
    prompts: list[str] = _NO_ITEMS
    run_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    meta: dict[str, Any] | None = None


class TurnEnd(Event):
    type = "turn.end"
    turn_id: str
    status: str = "ok"
    position: str | None = None
    unanswered: dict[str, Any] = _NO_MEMBERS
    open_calls: list[str] = _NO_ITEMS
    meta: dict[str, Any] | None = None


class AgentAction(Event):
    type = "agent.action"
    turn_id: str
    kind: str = "tool"
    name: str
    args: dict[str, Any] = _NO_MEMBERS
    caused_by: list[str] | None = None
    context_message_ids: list[str] | None = None
    basis: str | None = None
    external_id: str | None = None
    restated: bool = False
    run_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    meta: dict[str, Any] | None = None


class AgentActionResult(Event):
    type = "agent.action_result"
    action_id: str
    turn_id: str = ""
    status: str
    output: Any = None
    error: Any = None
    duration_ms: float | None = None
    args: dict[str, Any] | None = None
    meta: dict[str, Any] | None = None


class AgentOutput(Event):
    type = "agent.output"
    turn_id: str
    text: str
    caused_by: list[str] | None = None
    context_message_ids: list[str] | None = None
    basis: str | None = None


class Review(Event):
    type = "review"
    action_id: str
    user_id: str
    decision: str
    args: dict[str, Any] | None = None


class Note(Event):
    type = "note"
    text: str


class Correction(Event):
    type = "correction"
    target_id: str
    field: str
    value: Any = None
    user_id: str
    reason: str = ""


class Gap(Event):
    type = "gap"
    lost: int
    since: str | None = None
    reason: str = ""


class Erasure(Event):
    type = "erasure"
    user_id: str
    event_ids: list[str]
    decisions: dict[str, Any] = _NO_MEMBERS
    reason: str = ""


class Hold(Event):
    type = "hold"
    user_id: str
    releases: list[str] = _NO_ITEMS
    reason: str = ""


class Restatement(Event):
    """This is never stored. A reader gives it in place of a restated event that it has joined to its originals."""

    type = "restatement"
    original_ids: list[str]


class UnknownEvent(Event):
    """An event of a type that this release does not know. Its fields are kept."""


CLASSES: dict[str, type[Event]] = {cls.type: cls for cls in Event.__subclasses__() if cls is not UnknownEvent}

RECORDS = (Erasure, Hold)
"""The events that say what was done to the log itself. They cannot be corrected."""
HINTS = ("caused_by", "context_message_ids")
UNCORRECTABLE = frozenset((*ENVELOPE, *CHAIN_FIELDS, "chain", "key_id", "writer_id", "redacted", "erased"))


def is_from_history(message: Message) -> bool:
    """Whether a message was copied from a framework's history. Logs of format 3 say so only in its `meta`."""
    return bool(message.history or (message.meta and message.meta.get("history")))
