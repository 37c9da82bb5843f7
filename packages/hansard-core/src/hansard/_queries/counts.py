"""Counts what one pass over a session shows, before any verdict is reached."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf

from hansard._model import events as ev
from hansard._model.events import Event
from hansard._model.ids import UNKNOWN
from hansard._queries.view import View

_WITH_A_PERSON = (ev.ParticipantJoin, ev.ParticipantLeave, ev.Review)
_ONLY_COUNTED = {ev.TurnStart, ev.TurnEnd, ev.AgentAction, ev.AgentActionResult, ev.AgentOutput}


class SessionCounts:
    """Who and what is in a session, and what it leaves unfinished. `events` is a pass over the view."""

    def __init__(self, view: View, events: Iterable[Event]) -> None:
        self.types: defaultdict[str, int] = defaultdict(int)
        self.messages: defaultdict[str, int] = defaultdict(int)
        """How many each participant sent."""
        self.agents: dict[str, None] = {}
        self.lost = 0
        self._count(events)
        steps, turns, timeline = view._facts.steps, view._facts.turns, view._facts.timeline
        self.unfinished_turns = {id for id, turn in turns.items() if turn.thread and turn.last is None}
        self.unfinished_actions = {id for id, step in steps.items() if step.is_action and not step.results}
        self.writers = timeline.writers
        self.first, self.last = timeline.lowest, timeline.highest if timeline.index else -inf

    @property
    def participants(self) -> list[str]:
        """Those who spoke, joined or reviewed."""
        return by_name(self.messages)

    def _count(self, events: Iterable[Event]) -> None:
        for event in events:
            if (kind := type(event)) in _ONLY_COUNTED:
                self.types[kind.type] += 1
                continue
            self.types[event.type] += 1
            if type(event) is ev.Message:
                self.messages[event.user_id] += 1
            elif isinstance(event, _WITH_A_PERSON):
                self.messages.setdefault(event.user_id, 0)
            elif isinstance(event, ev.Gap):
                self.lost += min(max(event.lost, 0), 10**18)
            elif isinstance(event, ev.WriterStart) and isinstance(agent := event.meta.get("agent"), str):
                self.agents[agent] = None


def by_name(users: Iterable[str]) -> list[str]:
    """User ids in order, with UNKNOWN last."""
    return sorted(users, key=lambda user: (user == UNKNOWN, user))
