"""Groups a session's events by the span that they belong to, holding each group only until its last event."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import hansard
from hansard import Event, View

Key = tuple[str, str]
"""The kind of a group (`turn`, `action` or `event`) and its id."""


class Step(NamedTuple):
    """Where an action or an output is."""

    position: int
    turn_id: str
    type: str


@dataclass(slots=True)
class TurnOutline:
    thread: str | None = None
    latest: float = 0.0
    """When the last action or output in it began, or got a result."""
    steps: list[str] = field(default_factory=list)
    context: list[str] = field(default_factory=list)


class Outline:
    """What a first pass learns of a session: ids and positions, and no text.

    With `content`, a turn's group also has its outputs and the messages behind it.
    """

    def __init__(self, view: View, *, content: bool = False) -> None:
        self.view = view
        self.agents: dict[str, str] = {}
        """The agent's name, by writer."""
        self.turns: defaultdict[str, TurnOutline] = defaultdict(TurnOutline)
        self.steps: dict[str, Step] = {}
        self._content = content
        self._ends: dict[Key, int] = {}
        self._messages: dict[str, int] = {}
        self._readers: dict[str, list[Key]] = {}
        for position, event in enumerate(view.stream()):
            self._note(position, event)
            for key in self._keys(event):
                self._ends[key] = position
        if content:
            self._assign_messages()

    def groups(self) -> Iterator[tuple[Key, list[Event]]]:
        """A second pass. A result may come days after its action, or before it if clocks disagree."""
        held: defaultdict[Key, list[Event]] = defaultdict(list)
        for position, event in enumerate(self.view.stream()):
            for key in self._keys(event):
                held[key].append(event)
                if self._ends[key] == position:
                    yield key, held.pop(key)

    def _keys(self, event: Event) -> list[Key]:
        match event:
            case hansard.AgentAction() | hansard.AgentOutput():
                is_action = isinstance(event, hansard.AgentAction)
                own = ("action" if is_action else "event", event.id)
                # A turn's first step joins its group, so that there is one even if its start and end were lost.
                joins = self.turns[event.turn_id].steps[0] == event.id or (self._content and not is_action)
                return [own, ("turn", event.turn_id)] if joins else [own]
            case hansard.AgentActionResult() | hansard.Review():
                return [("action", event.action_id)]
            case hansard.TurnStart() | hansard.TurnEnd():
                return [("turn", event.turn_id)]
            case hansard.Message():
                return self._readers.get(event.id, [])
            case hansard.Gap() | hansard.Correction():
                return [("event", event.id)]
        return []

    def _note(self, position: int, event: Event) -> None:
        match event:
            case hansard.WriterStart() if isinstance(agent := event.meta.get("agent"), str):
                self.agents[event.w] = agent
            case hansard.Message() if self._content:
                self._messages[event.id] = position
            case hansard.TurnStart():
                turn = self.turns[event.turn_id]
                turn.thread, turn.context = event.thread, event.context_message_ids or []
            case hansard.AgentAction() | hansard.AgentOutput():
                self.steps.setdefault(event.id, Step(position, event.turn_id, event.type))
                turn = self.turns[event.turn_id]
                turn.steps.append(event.id)
                turn.latest = max(turn.latest, event.at)
            case hansard.AgentActionResult() if event.action_id in self.steps:
                turn = self.turns[self.steps[event.action_id].turn_id]
                turn.latest = max(turn.latest, event.at)

    def _assign_messages(self) -> None:
        verdicts = self.view.verdicts
        for id, turn in self.turns.items():
            key = ("turn", id)
            named = {candidate.message_id for step in turn.steps for candidate in verdicts[step].candidates}
            for message in named.union(turn.context):
                if message in self._messages:
                    self._readers.setdefault(message, []).append(key)
                    self._ends[key] = max(self._ends[key], self._messages[message])
