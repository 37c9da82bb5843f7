"""The references that recording calls return."""

from dataclasses import dataclass
from typing import ClassVar

from hansard._model.events import AgentOutput, Event, Message


@dataclass(eq=False, repr=False)
class Ref:
    """A reference stands for a recorded event. It equals its `id`."""

    EVENT: ClassVar[type[Event] | None] = None
    sid: str
    id: str

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"

    def __str__(self) -> str:
        return self.id

    def __eq__(self, other: object) -> bool:
        return self.id == (other.id if isinstance(other, Ref) else other)

    def __hash__(self) -> int:
        return hash(self.id)


class CauseRef(Ref):
    """A cause reference stands for an event that a hint may cite: a message, an action or an output."""


@dataclass(eq=False, repr=False)
class MessageRef(CauseRef):
    """A message reference stands for something that a person said."""

    EVENT = Message
    user_id: str


class OutputRef(CauseRef):
    """An output reference stands for something that the agent said."""

    EVENT = AgentOutput


class CorrectionRef(str):
    """A correction reference is the correction's id. Nothing can cite or correct one, so it needs no session."""

    @property
    def id(self) -> str:
        return str(self)
