"""Applies the rules to a step, and adds what its edits, corrections and the state of the log change."""

from dataclasses import replace
from math import inf

from hansard._attribution.causes import first_few, with_editors
from hansard._attribution.facts import Conclusion, Step
from hansard._attribution.rules import RULES, UNATTRIBUTED
from hansard._attribution.verdict import Marker
from hansard._model.events import HINTS
from hansard._model.ids import UNKNOWN

_MAY_YET_RUN = (None, "paused")


def conclude(step: Step) -> Conclusion:
    """The conclusion on a step. Chains of delegation or retries may be any length, so this keeps its own stack."""
    if step.conclusion and (conclusion := step.current):
        return conclusion
    if (shared := _shared_with_turn(step)) is None and (needs := _unconcluded_causes(step)):
        stack, entered = needs, {step}
        while stack:
            top = stack[-1]
            if top not in entered:
                entered.add(top)
                stack += [need for need in _unconcluded_causes(top) if need not in entered]
            elif stack.pop().current is None:
                _decide(top, _shared_with_turn(top))
    return _decide(step, shared)


def _unconcluded_causes(step: Step) -> list[Step]:
    if step.retry:
        return [] if step.retry.attempt.current else [step.retry.attempt]
    session = step.session
    causes = [session.find(id) for id in step.cited or () if id not in session.messages]
    return [cause for cause in causes if isinstance(cause, Step) and cause.current is None] if causes else []


def _decide(step: Step, shared: Conclusion | None) -> Conclusion:
    """Conclude a step whose causes are concluded. `shared` is what the rules would find, if that is known."""
    session, turn = step.session, step.turn
    if step.id in session.duplicates:
        conclusion = replace(UNATTRIBUTED, markers=(Marker.DUPLICATE_ID,))
    else:
        conclusion = shared or _apply_rules(step)
        if step.reviews and (editors := [editor for review, editor in step.reviews if review.decision == "edited"]):
            conclusion = with_editors(conclusion, step, editors)
    if step.altered_at or step.corrections or turn.altered_at or turn.corrections:
        conclusion = _with_own_changes(step, conclusion)
    if session.timeline.troubled:
        conclusion = _with_losses(step, conclusion)
    step.conclusion, step.concluded_at = conclusion, session.timeline.revision
    return conclusion


def _apply_rules(step: Step) -> Conclusion:
    for rule in RULES:
        if conclusion := rule(step):
            break
    else:
        conclusion = UNATTRIBUTED
    step.turn.resolved = _rule_inputs(step), conclusion
    return conclusion


def _shared_with_turn(step: Step) -> Conclusion | None:
    """What the rules found for the step before in the same turn, if they were given the same."""
    resolved = step.turn.resolved
    return resolved[1] if resolved and resolved[0] == _rule_inputs(step) else None


def _rule_inputs(step: Step) -> object:
    """All that the rules read of a step, besides its turn."""
    return step.caused_by, step.context, step.writer, step.retry, step.earlier_request, step.session.timeline.revision


def _with_own_changes(step: Step, conclusion: Conclusion) -> Conclusion:
    """Add the alterations and corrections of the step, its turn, its results and its reviews."""
    turn = step.turn
    uses_context = step.caused_by is None and step.context is None
    of_turn = [note for note in turn.corrections if uses_context or note.field not in HINTS]
    return replace(
        conclusion,
        markers=first_few(conclusion.markers, [Marker.VIA_CORRECTION] if turn.corrections else []),
        altered_at=first_few(conclusion.altered_at, turn.altered_at, step.altered_at),
        corrections=first_few(step.corrections, of_turn, conclusion.corrections),
    )


def _with_losses(step: Step, conclusion: Conclusion) -> Conclusion:
    """Add what was lost during the turn or while it was awaited, and any hole among the events that it rests on."""
    session, turn = step.session, step.turn
    own = [message for message in conclusion.causes if message.index and message.sid == session.sid]
    turn_end = inf if turn.last is None else turn.last
    awaited_since = min([turn.first, *(message.index for message in own if message.user == UNKNOWN)])
    if session.timeline.lost_between(awaited_since, turn_end):
        conclusion = replace(conclusion, markers=first_few(conclusion.markers, [Marker.EVENTS_LOST]))
    start = step.open_turn.first - 1 if step.open_turn else turn.first  # its message comes just before it
    first = min([start, *(message.index for message in own)])
    last = inf if step.is_action and step.status in _MAY_YET_RUN else max(turn_end, step.last)
    if hole := session.timeline.hole_between(first, last):
        conclusion = replace(conclusion, altered_at=first_few(conclusion.altered_at, [f"{session.sid}/{hole.name}"]))
    return conclusion
