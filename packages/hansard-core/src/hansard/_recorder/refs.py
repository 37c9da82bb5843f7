"""What recording calls return."""

from typing import ClassVar

from hansard._model.events import AgentOutput, Event, Message


class Ref:
    """Stands for a recorded event. It equals its `id`."""

    __slots__ = ("id", "sid")
    EVENT: ClassVar[type[Event] | None] = None

    def __init__(self, sid: str, id: str) -> None:
        self.sid = sid
        self.id = id

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"

    def __str__(self) -> str:
        return self.id

    def __eq__(self, other: object) -> bool:
        return self.id == (other.id if isinstance(other, Ref) else other)

    def __hash__(self) -> int:
        return hash(self.id)


class CauseRef(Ref):
    """An event that a hint may cite: a message, an action or an output."""

    __slots__ = ()


class MessageRef(CauseRef):
    __slots__ = ("user_id",)
    EVENT = Message

    def __init__(self, sid: str, id: str, user_id: str) -> None:
        self.sid = sid
        self.id = id
        self.user_id = user_id


class OutputRef(CauseRef):
    __slots__ = ()
    EVENT = AgentOutput


class CorrectionRef(str):
    """A correction's id. Nothing can cite or correct one, so it needs no session."""

    __slots__ = ()

    @property
    def id(self) -> str:
        return str(self)
