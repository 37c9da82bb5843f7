"""Tells whether an action's approvals mean what they seem to."""

from typing import Any

from hansard._attribution.facts import Conclusion, Step
from hansard._attribution.verdict import Marker
from hansard._model.ids import UNKNOWN
from hansard._model.people import People

_DID_NOT_RUN = ("denied", "not_run", "paused")


def approval_markers(step: Step, conclusion: Conclusion, people: People) -> tuple[Marker, ...]:
    """The markers that qualify the reviews of a step."""
    approvers = _approvers(step)
    candidates = {id for user in conclusion.people if user != UNKNOWN for id in people.ids_of(user)}
    found = {
        Marker.SELF_APPROVED: bool(approvers) and approvers <= candidates,
        Marker.UNAPPROVED_ARGS: step.status not in _DID_NOT_RUN and differs_from_approved(step),
        Marker.RAN_UNAPPROVED: step.ran_unapproved,
    }
    return tuple(marker for marker, holds in found.items() if holds)


def _approvers(step: Step) -> set[str]:
    """Those who approved the last version that anyone approved. An approval from before its edit was of another."""
    approvers, edited = set[str](), False
    for review, _ in step.reviews:
        if review.decision == "approved":
            approvers, edited = {review.user_id} if edited else approvers | {review.user_id}, False
        edited |= review.decision == "edited"
    return approvers


def differs_from_approved(step: Step) -> bool:
    """Whether the final arguments are not those of the last approval or, where nobody approved, of the last edit."""
    if step.unapproved_args is not None:
        return step.unapproved_args
    if (ran := step.changed_args) is None:
        return False
    current, agreed = step.requested_args, []
    for review, _ in step.reviews:
        if review.decision == "edited" and review.args is not None:
            current = review.args
        elif review.decision == "approved":
            agreed.append(current)
    if not any(review.decision in ("approved", "edited") for review, _ in step.reviews):
        return False
    try:
        return not _same(agreed[-1] if agreed else current, current if step.coerced else ran)
    except RecursionError:
        return True


def _same(approved: Any, ran: Any) -> bool:
    """Whether two values are equal, or differ only as a framework's coercion makes them, as "5" does from 5."""
    if isinstance(approved, dict) and isinstance(ran, dict):
        return approved.keys() == ran.keys() and all(_same(value, ran[name]) for name, value in approved.items())
    if isinstance(approved, list) and isinstance(ran, list):
        return len(approved) == len(ran) and all(map(_same, approved, ran))
    if isinstance(approved, str) and isinstance(ran, int | float):
        return approved.lower() in (str(ran).lower(), str(ran).removesuffix(".0"))
    return bool(approved == ran)
