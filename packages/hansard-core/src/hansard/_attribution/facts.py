"""Gathers what the rules need from a session's events: who, when and in what order, but no text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from sys import intern
from typing import Any

from hansard._attribution.decisions import Decision, decision_from_json
from hansard._attribution.timeline import Timeline
from hansard._attribution.tracing.earlier_requests import SOLE_NEW_VOICE, EarlierRequests
from hansard._attribution.tracing.records import EarlierRequest, LookUp
from hansard._attribution.tracing.words import ResultTimes
from hansard._attribution.verdict import CorrectionNote, Marker, Method, Relation
from hansard._attribution.waiting import MessageFact, ThreadTiming, TurnTiming
from hansard._model import events
from hansard._model.events import Event
from hansard._model.ids import split_reference

AMBIGUITY_WINDOW_S = 2.0
_NOT_KNOWN_TO_HAVE_RUN = frozenset(("denied", "not_run", "paused", "cancelled", "unknown"))
_APPROVING = ("approved", "edited")


@dataclass(slots=True, eq=False)
class Conclusion:
    """What the rules found for a step. Work that the step delegates, and a retry of it, inherit this."""

    method: Method
    confidence: float
    causes: tuple[MessageFact, ...] = ()
    people: tuple[str, ...] = ()
    relation: Relation | None = None
    missing: int = 0
    """How many cited ids did not resolve."""
    guessed: bool = False
    """Whether it rests on timing, here or in an action that it inherits from."""
    markers: tuple[Marker, ...] = ()
    altered_at: tuple[str, ...] = ()
    """The altered events that it rests on, each as `sid/id`."""
    corrections: tuple[CorrectionNote, ...] = ()
    """The corrections that it rests on, each naming its event as `sid/id`."""
    earlier_request: EarlierRequest | None = None
    """The earlier request among its causes, with each id as `sid/id`."""


@dataclass(slots=True, eq=False)
class TurnFact(TurnTiming):
    """A turn. `thread` is None for as long as its start has not been read."""

    at: float = 0.0
    thread: ThreadTiming | None = None
    altered_at: tuple[str, ...] = ()
    corrections: tuple[CorrectionNote, ...] = ()
    requests: dict[str, events.AgentAction] | None = None
    """Its actions by id, until it ends, so that a retry can be compared with the attempt that failed."""
    failure: Failure | None = None
    resolved: tuple[object, Conclusion] | None = None
    """The hint that was last resolved in this turn, and its people. The next step is likely to share it."""


@dataclass(slots=True, eq=False)
class Step:
    """An action or an output, with all that the log goes on to say about it."""

    session: SessionFacts
    id: str
    writer: str
    turn: TurnFact
    caused_by: list[str] | None
    context: list[str] | None
    basis: str | None
    last: int
    """The index of its own event, or of its latest result or review."""
    is_action: bool
    speakers: tuple[MessageFact, ...] = ()
    after_failure: bool = False
    retry: Retry | None = None
    earlier_request: EarlierRequest | None = None
    weighed_after: int | None = None
    """If it was tested for an earlier request, how many corrections the messages before it had."""
    lacks_words: bool = False
    """Whether content that `retry` or `earlier_request` depends on was erased."""
    lacks_args: bool = False
    """Whether its own line, or that of a review or result of it, was erased."""
    unapproved_args: bool | None = None
    """Whether it ran with other arguments than were approved, if only the record of an erasure still says."""
    open_turn: TurnFact | None = None
    """The turn before, if it may have left a request open that this action answers."""
    status: str | None = None
    """The status of its last result."""
    results: int = 0
    requested_args: dict[str, Any] | None = None
    """The arguments that were asked for. They are dropped once it has run with them, unreviewed."""
    ran_before_approval: bool = False
    """Whether it ran while no approval stood. That is ordinary, unless it is reviewed."""
    ran_unapproved: bool = False
    reported_args: dict[str, Any] | None = None
    """The arguments that a result says were run in place of the requested ones."""
    coerced: bool = False
    """Whether those are only what the tool's schema made of the last edit's, or of the requested ones."""
    reviews: tuple[tuple[events.Review, MessageFact], ...] = ()
    altered_at: tuple[str, ...] = ()
    corrections: tuple[CorrectionNote, ...] = ()
    conclusion: Conclusion | None = None
    concluded_at: int = -1
    """The revision of its session that `conclusion` holds for."""

    @property
    def cited(self) -> list[str] | None:
        """The hint that applies: its causes, or else its own context, or else its turn's."""
        if self.caused_by is not None:
            return self.caused_by
        return self.turn.context if self.context is None else self.context

    @property
    def current(self) -> Conclusion | None:
        """Its conclusion, if one has been reached since the facts last changed."""
        return self.conclusion if self.concluded_at == self.session.timeline.revision else None

    @property
    def changed_args(self) -> dict[str, Any] | None:
        """What ran in place of the requested arguments: a result's, or else the last edit's."""
        if self.reported_args is not None or not self.reviews:
            return self.reported_args
        edits = [review.args for review, _ in self.reviews if review.decision == "edited" and review.args is not None]
        return edits[-1] if edits else None


@dataclass(frozen=True)
class Failure:
    """An action that has just failed, and the index of its result."""

    step: Step
    request: events.AgentAction
    index: int


@dataclass(frozen=True)
class Retry:
    """How a step follows a failure of the same tool, or any failure if the step is an output."""

    attempt: Step
    same_args: bool
    waiting: tuple[MessageFact, ...]


FindCited = Callable[[str], "SessionFacts | None"]
"""Gives the facts of another session under the same root, by its id."""


class SessionFacts:
    """The facts of one session. Give it the corrected events in order, with `add` or `add_all`.

    `replay` gives the same events again from the start, at least as far as the one that is being added.
    """

    def __init__(self, replay: Callable[[], Iterable[Event]], window: float, find_cited: FindCited | None) -> None:
        self.sid = ""
        self.timeline = Timeline()
        self.steps: dict[str, Step] = {}
        self.messages: dict[str, MessageFact] = {}
        self.turns: dict[str, TurnFact] = {}
        self.display_names: dict[str, str] = {}
        self.duplicates: set[str] = set()
        self.cited_early: set[str] = set()
        """The ids that hints gave before any event had them: those in other sessions, and any that came late."""
        self.source_at: LookUp | None = None
        """Its tracer's look-up, with which a session that cites this one follows a value back here."""
        self._replay, self._window, self._find_cited = replay, window, find_cited
        self._threads: dict[str | None, ThreadTiming] = {}
        self._originals: dict[str, str] = {}
        """The original of each joined event, which other sessions go on citing by its own id."""
        self._joined: set[str] = set()
        """The ids of all joined events, also of placeholders that stand for nobody or for several."""
        self._not_found: set[str] = set()
        self._earlier_requests = EarlierRequests()
        self._skips_earlier_requests = False
        self._follows_earlier_requests = False
        """Whether an event has shown that an adapter infers causes. Until then no words are kept."""
        self._recorded: dict[str, Decision] = {}
        self._before_their_action: dict[str, list[Event]] = {}

    def add(self, event: Event) -> None:
        self.add_all([event])

    def add_all(self, batch: Iterable[Event]) -> None:
        for event in self.timeline.follow(batch):
            if not self.sid:
                self.sid = event.sid
            if handler := _HANDLERS.get(type(event)):
                handler(self, event)
                if self._follows_earlier_requests and type(event) is not events.AgentAction:
                    self._earlier_requests.add(event)
            if event.altered and not self._keeps_its_place(event):
                self.timeline.note_replaced(event)

    def skip_earlier_requests(self) -> None:
        """Never look for earlier requests. Only a verdict that can have none is then right."""
        self._skips_earlier_requests = True

    def follow_one_thread(self, results: ResultTimes) -> None:
        """Look for earlier requests from the start, in one thread of a session whose `results` are all known."""
        self._earlier_requests.session_results = results
        self._follows_earlier_requests = True

    def reconsider(self) -> None:
        """Drop every conclusion, because something has changed that they may rest on."""
        self.timeline.revision += 1

    def find(self, reference: str) -> MessageFact | Step | None:
        """What a cited id stands for. An id that two events claim stands for neither."""
        if found := self.messages.get(reference) or self.steps.get(reference):
            return None if reference in self.duplicates else found
        sid, id = split_reference(reference)
        if sid is None:
            self._not_found.add(reference)
            return None
        home = self.session_called(sid)
        return home.find(home._originals.get(id, id)) if home and "/" not in id else None

    def session_called(self, sid: str) -> SessionFacts | None:
        """The facts of this session or of one that it cites."""
        return self if sid == self.sid else self._find_cited(sid) if self._find_cited else None

    def _follow_earlier_requests(self) -> None:
        """Begin to keep words, with those of every event before the one that is being added."""
        if not (self._follows_earlier_requests or self._skips_earlier_requests):
            self._follows_earlier_requests = True
            for event in islice(self._replay(), self.timeline.index - 1):
                self._earlier_requests.add(event)

    def _add_erasure(self, event: events.Erasure) -> None:
        for id, stored in () if event.altered else event.decisions.items():
            if decision := decision_from_json(stored):
                self._recorded[id] = decision
                if step := self.steps.get(id):
                    self._restore(step, decision)
        self.timeline.note_record(event)

    def _add_hold(self, event: events.Hold) -> None:
        self.timeline.note_record(event)

    def _restore(self, step: Step, decision: Decision) -> None:
        """Give a step what was decided before an erasure, if it can no longer be decided from the log."""
        if step.lacks_args:
            step.unapproved_args = decision.unapproved_args
        if not step.lacks_words:
            return
        if step.retry:
            step.retry = replace(step.retry, same_args=decision.same_args)
        request, thread = decision.earlier_request, step.turn.thread.name if step.turn.thread else None
        if request and not self._joined.isdisjoint(request.message_ids):
            return  # it was decided from one replica's log, without the words that this reading has or had
        if step.weighed_after == decision.corrections:
            quote = self._earlier_requests.quote(thread, request.message_ids[0]) if request else ""
            step.earlier_request = request and replace(request, quote=quote)

    def _keeps_its_place(self, event: Event) -> bool:
        """Whether the verdicts that an altered event bears on can be told. A review may have been of any action."""
        if isinstance(event, events.AgentActionResult):
            return event.action_id in self.steps
        return isinstance(event, events.Message | events.TurnStart | events.AgentAction | events.AgentOutput)

    def _add_message(self, event: events.Message) -> None:
        message = self._message_fact(event, event.user_id)
        known = self.messages.setdefault(message.id, message)
        if known is not message and (known.user != message.user or message.altered):
            known.altered |= message.altered
            self.duplicates.update([message.id] if known.user != message.user else [])
            self.reconsider()
        self._thread(event.thread).add_message(message)
        if message.id in self.cited_early:
            self._declare([message.id])
        if message.id in self._not_found:
            self.reconsider()
        if event.history:
            self._follow_earlier_requests()

    def _add_turn_start(self, event: events.TurnStart) -> None:
        turn_id, context = event.turn_id, event.context_message_ids
        if turn_id in self.turns:
            self.reconsider()
        turn = self._turn(turn_id)
        if turn.thread and (context is None or turn.context != context):
            # Two starts claim the id. A turn is no cause, so its id reads as a missing one.
            context = [*(turn.context or [turn_id]), *(context or [turn_id])]
        turn.context, turn.at, turn.thread = context, event.at, self._thread(event.thread)
        if event.altered or event.corrections:
            self._note_changes(turn, event)
        turn.thread.begin(turn, self.timeline.now, self._window)
        if context:
            self._declare(context)
        if event.history:
            self._follow_earlier_requests()

    def _add_turn_end(self, event: events.TurnEnd) -> None:
        turn = self._turn(event.turn_id)
        if turn.last is not None and self.timeline.troubled:
            self.reconsider()
        turn.last, turn.requests, turn.failure = self.timeline.index, None, None
        if turn.thread:
            turn.thread.end(turn, self.timeline.now)

    def _add_action(self, event: events.AgentAction) -> None:
        step = self._add_step(event, event)
        step.requested_args = event.args
        if event.erased:
            step.lacks_args = True
        if self._follows_earlier_requests:
            self._weigh(step, event)
        if step.id in self._recorded:  # the clock of whoever erased may have been behind
            self._restore(step, self._recorded[step.id])
        if self._before_their_action:  # another writer's clock may put a result or a review first
            for early in self._before_their_action.pop(step.id, ()):
                _HANDLERS[type(early)](self, early)

    def _weigh(self, step: Step, event: events.AgentAction) -> None:
        request = self._earlier_requests.add(event)
        if event.basis or event.caused_by is None:
            altered, turn_id = self._earlier_requests.rests_on(event)
            step.earlier_request, step.open_turn = request, self.turns.get(turn_id or "")
            step.altered_at += tuple([f"{self.sid}/{id}" for id in altered])
            step.weighed_after = self._earlier_requests.corrections_before(event)
            step.lacks_words |= self._earlier_requests.lacks_words(event)

    def _add_step(
        self, event: events.AgentAction | events.AgentOutput, action: events.AgentAction | None = None
    ) -> Step:
        """Take an output, or what an action shares with one. Return the first step that had its id."""
        id, turn, timeline = event.id, self.turns.get(event.turn_id) or self._turn(event.turn_id), self.timeline
        caused_by, context, basis = event.caused_by, event.context_message_ids, event.basis
        if caused_by and caused_by == turn.context:  # as most are: one list serves them all
            caused_by = turn.context
        if basis and (basis := intern(basis)) == SOLE_NEW_VOICE:
            self._follow_earlier_requests()
        step = Step(self, id, timeline.writer, turn, caused_by, context, basis, timeline.index, action is not None)
        known = self.steps.setdefault(id, step)
        if known is not step or id in self._not_found:
            self.duplicates.update([id] if known is not step else [])
            self.reconsider()
        if event.altered or event.corrections:
            self._note_changes(known, event)
        if thread := turn.thread:
            thread.touch(turn, timeline.now)
            step.speakers = thread.speakers
            if turn.backlog is not None and (caused_by is not None or context is not None):
                thread.return_turn(turn)
        if turn.failure:
            self._follow_failure(step, turn.failure, action)
            turn.failure = None
        if (cited := caused_by or context) and cited is not turn.context:
            self._declare(cited)
        if action:
            turn.requests = turn.requests or {}
            turn.requests[id] = action
        return known

    def _follow_failure(self, step: Step, failure: Failure, action: events.AgentAction | None) -> None:
        step.after_failure = True
        thread = step.turn.thread
        if thread is None or step.cited is not None or (action and action.name != failure.request.name):
            return
        self._enqueue_loss(thread)
        heard = [*thread.speakers[:1], *([thread.loss] if thread.loss else [])]
        if all(message.index < failure.index for message in heard):
            waiting = (*step.turn.waiting, *thread.backlog.listing())
            step.lacks_words = action is not None and bool(action.erased or failure.request.erased)
            same_args = action is not None and not step.lacks_words and action.args == failure.request.args
            step.retry = Retry(failure.step, same_args, waiting)

    def _add_result(self, event: events.AgentActionResult) -> None:
        if (step := self._step_of(event)) is None:
            return
        step.status = status = intern(event.status)
        step.results, turn = step.results + 1, step.turn
        if event.args is not None:
            step.reported_args, step.coerced = event.args, (event.meta or {}).get("coerced") is True
            self.reconsider()  # leads follow the arguments that ran
        if status not in _NOT_KNOWN_TO_HAVE_RUN:
            _note_run(step)
        if turn.thread:
            turn.thread.touch(turn, self.timeline.now)
        if status == "error" and turn.requests and step.id in turn.requests:
            turn.failure = Failure(step, turn.requests[step.id], self.timeline.index)
        elif turn.failure and turn.failure.step is step:
            turn.failure = None

    def _add_review(self, event: events.Review) -> None:
        if step := self._step_of(event):
            step.reviews += ((event, self._message_fact(event, event.user_id)),)
            step.ran_unapproved |= step.ran_before_approval and event.decision in _APPROVING
            if event.decision == "edited":
                self.reconsider()

    def _add_join(self, event: events.ParticipantJoin) -> None:
        if event.display_name and not event.altered:
            self.display_names[event.user_id] = event.display_name

    def _add_restatement(self, event: events.Restatement) -> None:
        self._joined.add(event.id)
        if len(event.original_ids) == 1 and not event.altered:
            self._originals[event.id] = event.original_ids[0]

    def _add_gap(self, event: events.Gap) -> None:
        self.timeline.note_gap(event)

    def _step_of(self, event: events.AgentActionResult | events.Review) -> Step | None:
        """The action that a result or a review is about, with that event noted on it."""
        step = self.steps.get(event.action_id)
        if step is None:
            self._before_their_action.setdefault(event.action_id, []).append(event)
            return None
        step.last = self.timeline.index
        if event.erased:
            step.lacks_args = True
        elif event.args is not None:
            step.unapproved_args = None
        if event.altered or event.corrections:
            self._note_changes(step, event)
            self.reconsider()
        elif self.timeline.troubled and step.turn.last is not None:  # it may now reach across a hole
            self.reconsider()
        return step

    def _note_changes(self, fact: Step | TurnFact, event: Event) -> None:
        fact.altered_at += (f"{self.sid}/{event.id}",) if event.altered else ()
        fact.corrections += CorrectionNote.all_of(event, self.sid)

    def _enqueue_loss(self, thread: ThreadTiming) -> None:
        """Put the latest loss in a thread's backlog, since it may have been anyone's message, in any thread."""
        loss = self.timeline.loss
        if loss and loss is not thread.loss:
            thread.loss = loss
            thread.enqueue(replace(loss))

    def _declare(self, ids: list[str]) -> None:
        """Take the messages that a hint cites out of the backlog."""
        for id in ids:
            if message := self.messages.get(id):
                message.declared = True
                if message.queue:
                    message.queue.remove(message)
            elif id not in self.steps:
                self.cited_early.add(id)

    def _message_fact(self, event: Event, user: str) -> MessageFact:
        notes = CorrectionNote.all_of(event, self.sid) if event.corrections else ()
        now, index = self.timeline.now, self.timeline.index
        return MessageFact(intern(user), event.id, self.sid, intern(event.w), now, index, event.altered, notes)

    def _thread(self, name: str | None) -> ThreadTiming:
        thread = self._threads.get(name) or self._threads.setdefault(name, ThreadTiming(name))
        if self.timeline.loss:
            self._enqueue_loss(thread)
        return thread

    def _turn(self, id: str) -> TurnFact:
        return self.turns.get(id) or self.turns.setdefault(id, TurnFact(self.timeline.index))


def _note_run(step: Step) -> None:
    """Note that an action has run, and whether an approval or a denial stood at the time."""
    if not step.reviews:
        step.ran_before_approval = True
        step.requested_args = None if step.reported_args is None else step.requested_args
        return
    decisions = [review.decision for review, _ in step.reviews if review.decision in (*_APPROVING, "denied")]
    step.ran_before_approval |= not decisions
    step.ran_unapproved |= decisions[-1:] == ["denied"]


_HANDLERS: dict[type[Event], Callable[[SessionFacts, Any], object]] = {
    events.Message: SessionFacts._add_message,
    events.TurnStart: SessionFacts._add_turn_start,
    events.TurnEnd: SessionFacts._add_turn_end,
    events.AgentAction: SessionFacts._add_action,
    events.AgentOutput: SessionFacts._add_step,
    events.AgentActionResult: SessionFacts._add_result,
    events.Review: SessionFacts._add_review,
    events.Erasure: SessionFacts._add_erasure,
    events.Hold: SessionFacts._add_hold,
    events.ParticipantJoin: SessionFacts._add_join,
    events.Restatement: SessionFacts._add_restatement,
    events.Gap: SessionFacts._add_gap,
}
