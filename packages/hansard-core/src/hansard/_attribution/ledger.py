"""Gathers the facts that the rules need, in one pass over a session's events."""

from collections.abc import Callable
from sys import intern
from typing import Any

from hansard._attribution.facts import Failure, Finding, Retry, Said, Step, TurnFacts
from hansard._attribution.terms import Marker, ReviewNote
from hansard._attribution.timeline import Timeline
from hansard._attribution.waiting import Thread
from hansard._model import events
from hansard._model.events import Event, was_corrected

AMBIGUITY_WINDOW_S = 2.0

Cause = Said | Step | Finding
"""A message, an action, or just what was found for an action in another session."""

Siblings = Callable[[str, str], Cause | None]
"""Finds an event in another session under the same root, by that session's id and its own."""


class Ledger:
    """Feed it a session's events in order, with `observe`."""

    def __init__(self, window: float = AMBIGUITY_WINDOW_S, siblings: Siblings | None = None) -> None:
        self.sid = ""
        self.steps: dict[str, Step] = {}
        self.reviews: dict[str, list[tuple[ReviewNote, Said]]] = {}
        self.correctors: dict[Step | TurnFacts, str] = {}
        """Who last corrected an event's hint."""
        self.timeline = Timeline()
        self.duplicates: set[str] = set()
        self._window, self._siblings = window, siblings
        self._messages: dict[str, Said] = {}
        self._turns: dict[str, TurnFacts] = {}
        self._threads: dict[str | None, Thread] = {}
        self._early: set[str] = set()

    def observe(self, event: Event) -> None:
        self.timeline.advance(event)
        if not self.sid:
            self.sid = event.sid
        if handler := _HANDLERS.get(event.type):
            handler(self, event)

    def find(self, id: str) -> Cause | None:
        """What a cited id stands for. An id that two events claim stands for neither."""
        found = self._messages.get(id) or self.steps.get(id)
        if found is not None:
            return None if id in self.duplicates else found
        sid, slash, local = id.partition("/")
        if not slash or "/" in local:
            return None
        if sid == self.sid:
            return self.find(local)
        return self._siblings(sid, local) if self._siblings else None

    def _message(self, event: events.Message) -> None:
        said = self._said(event, event.user_id)
        if self._messages.setdefault(said.id, said).user != said.user:
            self.duplicates.add(said.id)
        thread = self._thread(event.thread)
        thread.hear(said)
        if said.id in self._early:
            self._declare([said.id])

    def _turn_start(self, event: events.TurnStart) -> None:
        turn, context = self._turn(event.turn_id), event.context_message_ids
        if turn.thread and (context is None or turn.context != context):
            # Two starts claim the id. A turn is no cause, so its id reads as a missing one.
            context = [*(turn.context or [event.turn_id]), *(context or [event.turn_id])]
        turn.context, turn.at, turn.corrected = context, event.at, was_corrected(event)
        if turn.corrected:
            self._note_corrector(turn, event)
        self._thread(event.thread).begin(turn, self.timeline.now, self._window)
        if context:
            self._declare(context)

    def _turn_end(self, event: events.TurnEnd) -> None:
        turn = self._turn(event.turn_id)
        turn.last, turn.tries, turn.failure = self.timeline.index, None, None
        if turn.thread:
            turn.thread.end(turn, self.timeline.now)

    def _action(self, event: events.AgentAction) -> None:
        turn = self._step(event, event.name, event.args)
        if turn.tries is None:
            turn.tries = {}
        turn.tries[event.id] = (event.name, event.args)

    def _output(self, event: events.AgentOutput) -> None:
        self._step(event, None, None)

    def _step(self, event: events.AgentAction | events.AgentOutput, name: str | None, args: object) -> TurnFacts:
        turn = self._turn(event.turn_id)
        caused_by, context, basis = event.caused_by, event.context_message_ids, event.basis
        if repeated := caused_by and caused_by == turn.caused_by:  # as most are: they can share one finding
            caused_by = turn.caused_by
        turn.caused_by = caused_by
        step = Step(self, event.id, intern(event.w), turn, caused_by, context, basis and intern(basis))
        if self.steps.setdefault(step.id, step) is not step:
            self.duplicates.add(step.id)
        if was_corrected(event):
            step.markers = (Marker.VIA_CORRECTION,)
            self._note_corrector(step, event)
        if thread := turn.thread:
            thread.touch(turn, self.timeline.now)
            step.speakers = thread.speakers
            if caused_by is not None or context is not None:
                thread.uncount(turn)
        if turn.failure:
            self._follow_failure(step, turn.failure, name, args)
            turn.failure = None
        if not repeated and (cited := caused_by or context):
            self._declare(cited)
        return turn

    def _note_corrector(self, hinted: Step | TurnFacts, event: Event) -> None:
        for correction in event.corrections:
            if correction["applied"] and correction["field"] in events.HINTS:
                self.correctors[hinted] = correction["by_user"]

    def _follow_failure(self, step: Step, failure: Failure, name: str | None, args: object) -> None:
        step.markers += (Marker.AFTER_FAILED_ACTION,)
        thread = step.turn.thread
        if thread is None or step.cited is not None or name not in (None, failure.name):
            return
        self._catch_up(thread)
        heard = [*thread.speakers[:1], *([thread.loss] if thread.loss else [])]
        if all(said.index < failure.position for said in heard):
            waiting = (*step.turn.waiting, *thread.backlog.listing())
            step.retry = Retry(failure.step, name is not None and args == failure.args, waiting)

    def _result(self, event: events.AgentActionResult) -> None:
        step = self.steps.get(event.action_id)
        if step is None:
            return
        turn = step.turn
        if turn.thread:
            turn.thread.touch(turn, self.timeline.now)
        if event.status == "error" and turn.tries and step.id in turn.tries:
            turn.failure = Failure(step, *turn.tries[step.id], self.timeline.index)
        elif turn.failure and turn.failure.step is step:
            turn.failure = None

    def _review(self, event: events.Review) -> None:
        note = ReviewNote(event.user_id, event.decision, event.id)
        self.reviews.setdefault(event.action_id, []).append((note, self._said(event, event.user_id)))

    def _gap(self, event: events.Gap) -> None:
        self.timeline.note_gap(event)

    def _catch_up(self, thread: Thread) -> None:
        """What was lost may have been anyone's message, in any thread."""
        loss = self.timeline.loss
        if loss and loss is not thread.loss:
            thread.loss = loss
            thread.enqueue(Said(loss.user, loss.id, loss.sid, loss.w, loss.at, loss.index))

    def _declare(self, ids: list[str]) -> None:
        for id in ids:
            if said := self._messages.get(id):
                said.declared = True
                if said.pool:
                    said.pool.remove(said)
            elif id not in self.steps:
                self._early.add(id)  # another writer's clock may put the message after its use

    def _said(self, event: Event, user: str) -> Said:
        return Said(
            intern(user),
            event.id,
            self.sid,
            intern(event.w),
            self.timeline.now,
            self.timeline.index,
            was_corrected(event),
        )

    def _thread(self, name: str | None) -> Thread:
        thread = self._threads.get(name)
        if thread is None:
            thread = self._threads[name] = Thread()
        if self.timeline.loss:
            self._catch_up(thread)
        return thread

    def _turn(self, id: str) -> TurnFacts:
        return self._turns.get(id) or self._turns.setdefault(id, TurnFacts(self.timeline.index))


_HANDLERS: dict[str, Callable[[Ledger, Any], None]] = {
    events.Message.type: Ledger._message,
    events.TurnStart.type: Ledger._turn_start,
    events.TurnEnd.type: Ledger._turn_end,
    events.AgentAction.type: Ledger._action,
    events.AgentOutput.type: Ledger._output,
    events.AgentActionResult.type: Ledger._result,
    events.Review.type: Ledger._review,
    events.Gap.type: Ledger._gap,
}
