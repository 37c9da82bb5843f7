"""What tracing finds: a lead, and the sources of an action's values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, NamedTuple

from hansard._attribution.tracing import text
from hansard._model.phrases import quoted


class Lead(NamedTuple):
    """The person whom an event's content points to, and a sentence on why. It is a hint, and no verdict."""

    user_id: str
    evidence: str

    def to_json_dict(self) -> dict[str, Any]:
        return self._asdict()


@dataclass(frozen=True, slots=True)
class EarlierRequest:
    """The decision that an action also answers earlier messages. All of it but `quote` is ids."""

    message_ids: tuple[str, ...]
    """The earlier messages. The lead's comes first."""
    reply_id: str | None = None
    """The reply in which the agent proposed the action, or asked a question."""
    result_id: str | None = None
    """The result that supplied the action's values, of a call made for the lead."""
    quote: str = ""
    """The start of the first message, in quotes."""
    unweighed: bool = False
    """Whether the messages are listed only because words were erased or not logged, and cannot be ruled out."""

    def with_ids(self, respell: Callable[[str], str]) -> "EarlierRequest":
        """The same decision with each id respelled, as another session must name them."""
        reply_id, result_id = (id and respell(id) for id in (self.reply_id, self.result_id))
        return EarlierRequest(tuple(map(respell, self.message_ids)), reply_id, result_id, self.quote, self.unweighed)


class Origin(StrEnum):
    """Where a value first appeared."""

    MESSAGE = auto()
    REVIEW = auto()
    RESULT = auto()
    NOWHERE = auto()
    NOT_TRACED = auto()


class Link(NamedTuple):
    """A tool call, and its result that held a value."""

    name: str
    action_id: str
    result_id: str


class Source(NamedTuple):
    """Where one value of an action's arguments first appeared."""

    path: str
    """Its place in the arguments, such as `flights[0].date`."""
    value: str
    """The whole argument, or the part of it that was traced."""
    origin: Origin
    event_id: str | None = None
    """The message, review or result that first held it."""
    chain: tuple[Link, ...] = ()
    """For a result: its call, then the call whose result supplied that call's arguments, and so on back."""
    user_id: str | None = None
    """Who wrote the value. For a result, whose message the chain ends at: they did not write the value."""
    message_id: str | None = None
    """That person's message, or their review if they edited the value in."""
    tool_only: bool = False
    """Whether a tool returned it and no person had written it, as with an instruction planted in a page."""

    def with_ids(self, respell: Callable[[str], str]) -> "Source":
        """The same source with each id respelled, as another session must name them."""
        chain = tuple(Link(link.name, respell(link.action_id), respell(link.result_id)) for link in self.chain)
        event_id, message_id = (id and respell(id) for id in (self.event_id, self.message_id))
        return self._replace(chain=chain, event_id=event_id, message_id=message_id)

    def describe(self) -> str:
        """One line, which is not yet safe for a terminal."""
        return f"{self.path} = {text.shown(self.value)}: {self.provenance()}"

    def provenance(self) -> str:
        """The part of `describe` that says where the value came from."""
        if self.origin is Origin.NOWHERE:
            return "found in no earlier message or result"
        if self.origin is Origin.NOT_TRACED:
            return "not traced"
        whose = "" if self.user_id is None else f"{quoted(self.user_id)}'s"
        if self.origin is not Origin.RESULT:
            return f"from {whose} {'edit' if self.origin is Origin.REVIEW else 'message'} {self.event_id}"
        calls = [f"{link.name} ({link.action_id})" for link in self.chain]
        steps = [*calls, f"{whose} message {self.message_id}"] if whose else calls
        return f"from the result of {', which drew on '.join(steps)}{'; no person wrote it' * self.tool_only}"

    def to_json_dict(self) -> dict[str, Any]:
        chain = [link._asdict() for link in self.chain]
        return self._asdict() | {"origin": self.origin.value, "chain": chain, "description": self.describe()}


LookUp = Callable[[str, str, str, float], tuple[Source, Sequence[str]]]
"""A function of an event's id, a path, a value and a position that the event must not come after. It gives the value's
source in that event's thread, up to that event, and the ids of what delegated to that thread."""
