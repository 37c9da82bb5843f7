"""The attributor, which takes a session's events and damage, and gives verdicts. Every reader uses it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import Any

from hansard._attribution.approvals import approval_markers, differs_from_approved
from hansard._attribution.conclude import conclude
from hansard._attribution.decisions import Decision
from hansard._attribution.facts import AMBIGUITY_WINDOW_S, Conclusion, FindCited, SessionFacts, Step
from hansard._attribution.tracing.tracer import Tracer
from hansard._attribution.verdict import Attribution, Candidate, Marker, Method, ReviewNote
from hansard._model.damage import Damage
from hansard._model.errors import UsageError
from hansard._model.events import Event
from hansard._model.people import NOBODY_LISTED, People, PeopleSource, find_people
from hansard._store.corrections import apply_corrections, held_events

_MARKERS_IN_ORDER = tuple(Marker)
_kind_of = attrgetter("method", "confidence", "people", "relation", "missing", "guessed", "altered_at")


class Attributor:
    """Gives the verdicts of one session as its events arrive. A verdict may be asked for at any time.

    Give it the corrected events in the order of the log, and damage after the events of its segment. `replay` must
    give the same events again from the start, even while they are being added, since the attributor keeps no text
    until an earlier request, a lead or a source needs it.
    """

    def __init__(
        self,
        replay: Callable[[], Iterable[Event]],
        *,
        ambiguity_window_s: float = AMBIGUITY_WINDOW_S,
        find_cited: FindCited | None = None,
        people: People = NOBODY_LISTED,
    ) -> None:
        self.facts = SessionFacts(replay, ambiguity_window_s, find_cited)
        self.add = self.facts.add
        """Takes the next event."""
        self.add_all = self.facts.add_all
        """Takes the next events, which is quicker than one at a time."""
        self.tracer = Tracer(replay, self.facts)
        self._people = people
        self._described: dict[object, dict[str, Any]] = {}

    @property
    def revision(self) -> int:
        """A number that goes up when a verdict may no longer hold, except by a review or a result of its own."""
        return self.facts.timeline.revision

    def add_damage(self, damage: Damage) -> None:
        self.facts.timeline.note_damage(damage, self.facts.sid)

    def verdict(self, id: str) -> Attribution | None:
        """The verdict on an action or output, as the log now stands. None for any other id."""
        step = self.facts.steps.get(id)
        return self.verdict_on(step) if step else None

    def verdicts(self) -> Iterator[Attribution]:
        """The verdict on every action and output, in the order of the log."""
        return map(self.verdict_on, self.facts.steps.values())

    def tally(self) -> list[tuple[Attribution, int]]:
        """One verdict of each kind, with how many name the same people in the same way. It spares making the rest."""
        alike: defaultdict[object, list[Step]] = defaultdict(list)
        last = None
        for step in self.facts.steps.values():
            if (conclusion := conclude(step)) is not last:  # the steps of a turn mostly share one
                last, steps = conclusion, alike[_kind_of(conclusion), conclusion.earlier_request is None]
            steps.append(step)
        return [(self.verdict_on(steps[0]), len(steps)) for steps in alike.values()]

    def decisions(self) -> dict[str, Decision]:
        """What was decided of each action from content, for the record of an erasure to keep."""
        return {
            step.id: Decision(
                step.earlier_request,
                same_args=bool(step.retry and step.retry.same_args),
                corrections=step.weighed_after or 0,
                unapproved_args=differs_from_approved(step),
            )
            for step in self.facts.steps.values()
            if step.is_action and (step.retry or step.reviews or step.weighed_after is not None)
        }

    def verdict_on(self, step: Step) -> Attribution:
        """The verdict on a step of its facts."""
        # The steps of a turn mostly differ in nothing but their ids. Sharing their fields spares going through a long
        # context again for each.
        conclusion = conclude(step)
        approvals = approval_markers(step, conclusion, self._people) if step.reviews else ()
        key = (
            conclusion,
            step.turn,
            step.writer,
            step.basis,
            step.speakers,
            step.after_failure,
            step.reviews,
            approvals,
        )
        if (fields := self._described.get(key)) is None:
            if len(self._described) > 256:
                self._described.clear()
            fields = self._described[key] = _fields(step, conclusion, approvals)
        return Attribution(step.id, cited=step.cited, traces=self.tracer, **fields)


def attribute(
    events: Iterable[Event],
    *,
    ambiguity_window_s: float = AMBIGUITY_WINDOW_S,
    use_corrections: bool = True,
    people: PeopleSource = None,
) -> dict[str, Attribution]:
    """Map the id of each action and output in one session's events to its verdict, in the order of the log.

    A message that came within `ambiguity_window_s` before a turn stays a candidate, even if an earlier turn was
    inferred to have taken it.
    """
    if not (isinstance(ambiguity_window_s, int | float) and ambiguity_window_s >= 0):
        raise UsageError("ambiguity_window_s must be a number of seconds, 0 or more")
    held = list(apply_corrections(events)) if use_corrections else held_events(events)
    attributor = Attributor(lambda: held, ambiguity_window_s=ambiguity_window_s, people=find_people(people))
    attributor.add_all(held)
    for found in {id(event.log_damage): event.log_damage for event in held}.values():
        for damage in found:
            attributor.add_damage(damage)
    return {verdict.event_id: verdict for verdict in attributor.verdicts()}


def likeness(step: Step) -> object:
    """Return a value that steps share only if their verdicts have the same people, method, markers and cautions."""
    conclusion = conclude(step)
    if step.reviews or conclusion.corrections:
        return step
    interrupted_by, earlier = _interrupters(step, conclusion), _earlier_speaker(step, conclusion.people)
    markers = _markers(step, conclusion, conflict=bool(interrupted_by), shared_history=earlier is not None)
    return _kind_of(conclusion), interrupted_by, frozenset(markers)


def _fields(step: Step, conclusion: Conclusion, approvals: tuple[Marker, ...]) -> dict[str, Any]:
    """The fields of a step's `Attribution` that other steps of its turn may share."""
    sid, people = step.session.sid, conclusion.people
    causes = [(each.user, each.id if each.sid == sid else f"{each.sid}/{each.id}") for each in conclusion.causes]
    corrections = [replace(note, event_id=note.event_id.removeprefix(f"{sid}/")) for note in conclusion.corrections]
    interrupted_by, request = _interrupters(step, conclusion), conclusion.earlier_request
    earlier = _earlier_speaker(step, people)
    markers = _markers(step, conclusion, conflict=bool(interrupted_by), shared_history=earlier is not None)
    return {
        "method": conclusion.method,
        "confidence": conclusion.confidence,
        "relation": conclusion.relation,
        "people": people,
        "candidates": list(map(Candidate._make, causes)),
        "missing": conclusion.missing,
        "guessed": conclusion.guessed,
        "markers": sorted(markers.union(approvals), key=_MARKERS_IN_ORDER.index),
        "basis": step.basis,
        "retry_of": step.retry.attempt.id if step.retry and conclusion.method is Method.CASCADE else None,
        "reviews": [ReviewNote(review.user_id, review.decision, review.id) for review, _ in step.reviews],
        "corrections": tuple(corrections),
        "altered_at": tuple([name.removeprefix(f"{sid}/") for name in conclusion.altered_at]),
        "interrupted_by": interrupted_by,
        "earlier_speaker": earlier,
        "earlier_request": request and request.with_ids(lambda id: id.removeprefix(f"{sid}/")),
        "continues_turn": step.turn.continues,
    }


def _markers(step: Step, conclusion: Conclusion, *, conflict: bool, shared_history: bool) -> set[Marker]:
    """A step's markers, but for those of its approvals."""
    found = set(conclusion.markers)
    if shared_history:
        found.add(Marker.SHARED_HISTORY)
    for message in conclusion.causes:
        if message.writer != step.writer:
            found.add(Marker.CROSS_SEGMENT)
    if step.speakers and step.speakers[0].index > step.turn.first:
        found.add(Marker.ARRIVED_MID_TURN)
    if conflict:
        found.add(Marker.POSSIBLE_CONFLICT)
    if step.after_failure:
        found.add(Marker.AFTER_FAILED_ACTION)
    if conclusion.missing:
        found.add(Marker.UNRESOLVED_REFERENCE)
    if conclusion.corrections:
        found.add(Marker.VIA_CORRECTION)
    if conclusion.altered_at:
        found.add(Marker.ALTERED)
    if step.turn.thread is None:
        found.add(Marker.MISSING_TURN)
    return found


def _earlier_speaker(step: Step, people: tuple[str, ...]) -> str | None:
    """The latest person outside `people` to speak in the thread before the turn."""
    for each in step.turn.speakers if people else ():
        if each.user not in people:
            return each.user
    return None


def _interrupters(step: Step, conclusion: Conclusion) -> tuple[str, ...]:
    """The people who spoke during the turn, before this step, and whose instruction was not in flight."""
    start = step.turn.first
    if not step.speakers or step.speakers[0].index <= start:
        return ()
    in_flight = {each.user for each in conclusion.causes if each.index < start or each.sid != step.session.sid}
    late = [each.user for each in reversed(step.speakers) if each.index > start and each.user not in in_flight]
    return tuple(late) if in_flight else ()
