"""Finds the lead of each action and output, in the order of the log."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hansard._attribution.tracing.ballot import Asks, among
from hansard._attribution.tracing.calls import Call, Calls
from hansard._attribution.tracing.content import Content
from hansard._attribution.tracing.memory import Memory, Returned, Words
from hansard._attribution.tracing.reading import Reading
from hansard._attribution.tracing.records import Lead
from hansard._attribution.tracing.supplier import supplier
from hansard._model import events as ev
from hansard._model.ids import UNKNOWN

if TYPE_CHECKING:
    from hansard._attribution.verdict import Attribution

MAX_PEOPLE = 32
KEPT_PAGES = 512
_PAGE = 8000
_OPEN_TURNS = 64


class Leads(Reading[Memory, Lead]):
    """It holds every message, and the latest results."""

    def __init__(self, calls: Calls, verdicts: Mapping[str, Attribution]) -> None:
        super().__init__(calls)
        self._verdicts = verdicts
        self._kept: deque[tuple[Memory, int, int]] = deque()
        self._pages = 0
        self._asks: dict[tuple[int, Memory], Asks | None] = {}

    def new_thread(self) -> Memory:
        return Memory()

    def message(self, thread: Memory, event: ev.Message) -> None:
        thread.hear(Words(event.id, event.user_id, event.text, self.position))

    def result(self, thread: Memory, event: ev.AgentActionResult, name: str) -> None:
        verdict, lead = self._verdicts.get(event.action_id), self.found[event.action_id]
        people = verdict.people if verdict else ()
        if lead:
            people = (lead.user_id,) if lead.user_id in people else (*people, lead.user_id)
        thread.keep(Returned(event, name, people, self.position))
        if len(people) > MAX_PEOPLE:
            thread.forget(self.position)
        pages = 1 + len(event.output) // _PAGE if type(event.output) is str else 1
        self._kept.append((thread, self.position, pages))
        self._pages += pages
        while self._pages > KEPT_PAGES:
            memory, position, pages = self._kept.popleft()
            memory.forget(position)
            self._pages -= pages

    def action(self, thread: Memory, event: ev.AgentAction, call: Call) -> Lead | None:
        for edit, text in call.edits:
            thread.hear(Words(edit.id, edit.user_id, text, self.position))
        return self._lead(thread, event.id, call.args, event.name) if len(thread.people) > 1 else None

    def output(self, thread: Memory, event: ev.AgentOutput) -> Lead | None:
        return self._lead(thread, event.id, None, event.text) if len(thread.people) > 1 else None

    def _lead(self, thread: Memory, id: str, args: dict[str, Any] | None, text: str) -> Lead | None:
        verdict = self._verdicts.get(id)
        if verdict is None or verdict.missing or not 0 < len(people := verdict.people) <= MAX_PEOPLE:
            return None
        if len(people) > 1:
            asks = self._asks_of(thread, verdict)
            lead = among(asks, thread, Content(args, text)) if asks else None
        elif args is None:
            return None  # a reply repeats what others said all the time
        else:
            lead = supplier(people[0], thread, args)
            if lead and not self._asks_of(thread, verdict):
                return None
        return lead if lead and lead.user_id != UNKNOWN else None

    def _asks_of(self, thread: Memory, verdict: Attribution) -> Asks | None:
        """The candidates' messages. None if one of them is not in the thread, since it may have said anything."""
        # The events of one turn share a tuple of people, so a long context is gone through once.
        key = (id(verdict.people), thread)  # the verdicts keep each tuple alive
        if key not in self._asks:
            if len(self._asks) == _OPEN_TURNS:
                del self._asks[next(iter(self._asks))]
            messages = [thread.messages.get(candidate.message_id) for candidate in verdict.candidates]
            known = [words for words in messages if words]
            self._asks[key] = Asks(known, thread) if len(known) == len(messages) else None
        return self._asks[key]
