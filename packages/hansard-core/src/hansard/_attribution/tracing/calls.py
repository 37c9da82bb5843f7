"""Finds the arguments that really ran, which the log gives only after the action."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from hansard._attribution.tracing.text import texts
from hansard._model.events import AgentAction, AgentActionResult, Event, Review

if TYPE_CHECKING:
    from hansard._attribution.verdict import Attribution

READ_AHEAD = 256


class Call:
    """An action's arguments as they ran, and each review that edited them, with the values that it brought in."""

    __slots__ = ("args", "edits")

    def __init__(self, args: dict[str, Any], edits: tuple[tuple[Review, str], ...] = ()) -> None:
        self.args, self.edits = args, edits


class Calls:
    """Reads a little ahead of the tracer. An action that waits longer for a review costs one more pass, for all."""

    def __init__(self, events: Callable[[], Iterable[Event]], verdicts: Mapping[str, Attribution]) -> None:
        self._events, self._verdicts = events, verdicts
        self._ran: dict[str, dict[str, Any]] = {}
        self._edits: dict[str, dict[str, Review]] = {}
        self._paused: set[str] = set()
        self._noted = 0
        self._complete = False

    def events(self) -> Iterator[Event]:
        """A pass over the events. `of` can answer for each action that it has yielded."""
        if self._complete:
            yield from self._events()
            return
        ahead: deque[Event] = deque()
        for position, event in enumerate(self._events(), 1):
            if (type(event) is AgentActionResult or type(event) is Review) and position > self._noted:
                self._noted = position
                self._note(event)
            ahead.append(event)
            if len(ahead) > READ_AHEAD:
                yield ahead.popleft()
        self._complete = True
        yield from ahead

    def of(self, action: AgentAction) -> Call:
        if not self._complete and self._is_open(action.id):
            deque(self.events(), maxlen=0)
        args, ran = action.args, self._ran.get(action.id)
        if action.id not in self._edits:
            return Call(args if ran is None else ran)
        edits = []
        for edit in self._edits[action.id].values():
            before = set(texts(args))
            args = args if edit.args is None else edit.args
            edits.append((edit, "\n".join([text for text in texts(args) if text not in before])))
        return Call(args if ran is None else ran, tuple(edits))

    def _is_open(self, id: str) -> bool:
        verdict = self._verdicts.get(id)
        for note in verdict.reviews if verdict else ():
            if note.decision == "edited" and note.review_id not in self._edits.get(id, ()):
                return True
        return id in self._paused

    def _note(self, event: AgentActionResult | Review) -> None:
        if isinstance(event, Review):
            if event.decision == "edited":
                self._edits.setdefault(event.action_id, {})[event.id] = event
            return
        if event.args is not None:
            self._ran[event.action_id] = event.args
        if event.status == "paused":
            self._paused.add(event.action_id)
        else:
            self._paused.discard(event.action_id)
