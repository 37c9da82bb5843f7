"""How each action ended, and with which arguments."""

from collections.abc import Iterable
from typing import Any

from hansard._model.events import AgentActionResult, Event, Review


class Outcomes:
    """Show it a session's events in order, at once or with `take`."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.statuses: dict[str, str] = {}
        """That of each action's last result."""
        self._ran: dict[str, dict[str, Any]] = {}
        self._edited: dict[str, dict[str, Any]] = {}
        for event in events:
            self.take(event)

    def take(self, event: Event) -> None:
        if type(event) is AgentActionResult:
            self.statuses[event.action_id] = event.status
            if event.args is not None:
                self._ran[event.action_id] = event.args
        elif type(event) is Review and event.decision == "edited" and event.args is not None:
            self._edited[event.action_id] = event.args

    def changed_args(self, action_id: str) -> dict[str, Any] | None:
        """What ran in place of the requested arguments: a result's, or else the last edit's."""
        return self._ran.get(action_id, self._edited.get(action_id))
