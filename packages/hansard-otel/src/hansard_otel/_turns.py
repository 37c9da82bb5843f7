"""This module finds a session's turns, and which turn each action and output is in."""

from dataclasses import dataclass, field

import hansard
from hansard import Event, TurnEnd, TurnStart, View


@dataclass(frozen=True)
class StepPlace:
    """A StepPlace says where an action or an output is in its session."""

    position: int
    turn_id: str
    type: str


@dataclass
class TurnSummary:
    """A TurnSummary holds what the log has of one turn, whose start or end may have been lost."""

    writer: str
    began: float
    latest: float = 0.0
    """When the last action or output in it began, or got a result."""
    start: TurnStart | None = None
    end: TurnEnd | None = None
    steps: list[str] = field(default_factory=list)

    @property
    def events(self) -> list[Event]:
        return [event for event in (self.start, self.end) if event]


class TurnIndex:
    """A TurnIndex holds the ids and times that one pass over a session gives, and no text."""

    def __init__(self, view: View) -> None:
        self.agents: dict[str, str] = {}
        """The agent's name, by writer."""
        self.turns: dict[str, TurnSummary] = {}
        self.steps: dict[str, StepPlace] = {}
        self._texts: set[str] = set()
        """The ids of the messages and outputs."""
        for position, event in enumerate(view.stream()):
            self._add(position, event)

    def is_action(self, id: str) -> bool:
        return id in self.steps and self.steps[id].type == hansard.AgentAction.type

    def readers_of_text(self, view: View) -> dict[str, list[str]]:
        """Return, for each message and output, the turns that it belongs to: by their context, verdicts or steps."""
        readers: dict[str, list[str]] = {}
        for turn_id, turn in self.turns.items():
            named = {candidate.message_id for step in turn.steps for candidate in view.verdicts[step].candidates}
            context = [id for id in (turn.start and turn.start.context_message_ids) or () if id not in self.steps]
            for id in named.union(context, turn.steps) & self._texts:
                readers.setdefault(id, []).append(turn_id)
        return readers

    def _add(self, position: int, event: Event) -> None:
        if isinstance(event, hansard.Message | hansard.AgentOutput):
            self._texts.add(event.id)
        match event:
            case hansard.WriterStart() if isinstance(agent := event.meta.get("agent"), str):
                self.agents[event.w] = agent
            case TurnStart() if (turn := self._turn_of(event)).start is None:
                turn.start, turn.writer, turn.began = event, event.w, event.at
            case TurnEnd():
                self._turn_of(event).end = event
            case hansard.AgentAction() | hansard.AgentOutput():
                self.steps.setdefault(event.id, StepPlace(position, event.turn_id, event.type))
                turn = self._turn_of(event)
                turn.steps.append(event.id)
                turn.latest = max(turn.latest, event.at)
            case hansard.AgentActionResult() if event.action_id in self.steps:
                turn = self.turns[self.steps[event.action_id].turn_id]
                turn.latest = max(turn.latest, event.at)

    def _turn_of(self, event: TurnStart | TurnEnd | hansard.AgentAction | hansard.AgentOutput) -> TurnSummary:
        return self.turns.setdefault(event.turn_id, TurnSummary(event.w, event.at))
