"""Runs the rules on an event, after the events that it depends on."""

from hansard._attribution.facts import Finding, Step
from hansard._attribution.hints import with_editors
from hansard._attribution.markers import lost_near
from hansard._attribution.rules import RULES, UNATTRIBUTED
from hansard._attribution.terms import Marker


def judge(step: Step) -> Finding:
    """The step's finding. Chains of delegation or retries may be any length, so this keeps its own stack."""
    stack, entered = [step], set()
    while step.finding is None:
        top = stack[-1]
        if top.finding is None and top not in entered and (needs := _needs(top)):
            entered.add(top)
            stack += [need for need in needs if need not in entered]
        else:
            top.finding = top.finding or _decide(top)
            stack.pop()
    return step.finding


def _needs(step: Step) -> list[Step]:
    if step.retry:
        return [] if step.retry.attempt.finding else [step.retry.attempt]
    cited = step.cited
    if not cited or (cited is step.turn.judged and step.turn.finding):
        return []
    return [cause for cause in map(step.ledger.find, cited) if isinstance(cause, Step) and cause.finding is None]


def _decide(step: Step) -> Finding:
    ledger = step.ledger
    if step.id in ledger.duplicates:
        return UNATTRIBUTED._replace(markers=(Marker.DUPLICATE_ID,))
    finding = UNATTRIBUTED
    for rule in RULES:
        if found := rule(step):
            finding = found
            break
    reviews = ledger.reviews.get(step.id, ())
    if (
        step.turn.corrected
        or Marker.VIA_CORRECTION in step.markers
        or (reviews and any(s.corrected for _, s in reviews))
    ):
        finding = finding._replace(markers=tuple({*finding.markers, Marker.VIA_CORRECTION}))
    if ledger.timeline.losses and lost_near(step, finding):  # on the finding, so that delegated work inherits it
        finding = finding._replace(markers=tuple({*finding.markers, Marker.EVENTS_LOST}))
    if reviews:
        editors = [said for note, said in reviews if note.decision == "edited"]
        return with_editors(finding, step, editors) if editors else finding
    return finding
