"""Counts what one pass over a session shows, before any verdict is reached."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf

from hansard._model import events as ev
from hansard._model.events import Event
from hansard._model.ids import UNKNOWN

_WITH_A_PERSON = (ev.Message, ev.ParticipantJoin, ev.ParticipantLeave, ev.Review)


class SessionCounts:
    """Who and what is in a session, and what it leaves unfinished."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.types: defaultdict[str, int] = defaultdict(int)
        self.messages: dict[str, int] = {}
        """How many each participant sent."""
        self.writers: set[str] = set()
        self.threads: set[str | None] = set()
        self.agents: dict[str, None] = {}
        self.unfinished_actions: set[str] = set()
        self.unfinished_turns: set[str] = set()
        self.lost = 0
        self.first, self.last = inf, -inf
        self._early_results: set[str] = set()
        self._count(events)
        self.unfinished_actions -= self._early_results

    @property
    def participants(self) -> list[str]:
        """Those who spoke, joined or reviewed."""
        return by_name(self.messages)

    def _count(self, events: Iterable[Event]) -> None:
        types, writers, actions, turns = self.types, self.writers, self.unfinished_actions, self.unfinished_turns
        first, last = self.first, self.last
        for event in events:
            types[event.type] += 1
            writers.add(event.w)
            if (at := event.at) > last:
                last = at
            if at < first:
                first = at
            if type(event) is ev.AgentAction:
                actions.add(event.id)
            elif type(event) is ev.AgentActionResult:
                if event.action_id in actions:
                    actions.remove(event.action_id)
                else:  # another writer's clock may put it before its action
                    self._early_results.add(event.action_id)
            elif type(event) is ev.TurnStart:
                turns.add(event.turn_id)
                self.threads.add(event.thread)
            elif type(event) is ev.TurnEnd:
                turns.discard(event.turn_id)
            elif type(event) is not ev.AgentOutput:
                self._other(event)
        self.first, self.last = first, last

    def _other(self, event: Event) -> None:
        if type(event) is ev.Message:
            self.messages[event.user_id] = self.messages.get(event.user_id, 0) + 1
            self.threads.add(event.thread)
        elif isinstance(event, _WITH_A_PERSON):
            self.messages.setdefault(event.user_id, 0)
        elif isinstance(event, ev.Gap):
            self.lost += min(max(event.lost, 0), 10**18)
        elif isinstance(event, ev.WriterStart) and isinstance(agent := event.meta.get("agent"), str):
            self.agents[agent] = None


def by_name(users: Iterable[str]) -> list[str]:
    """User ids in order, with UNKNOWN last."""
    return sorted(users, key=lambda user: (user == UNKNOWN, user))
