"""The eight rules. Each returns a finding or None, and the first finding wins."""

from collections.abc import Callable, Sequence

from hansard._attribution.facts import Finding, Step
from hansard._attribution.hints import nobody_known, people_of, resolve
from hansard._attribution.terms import Marker, Method, Relation

_NO_CAUSE = Finding(Method.RECORDED_NO_CAUSE, 1.0)
_EMPTY_CONTEXT = Finding(Method.RECORDED_EMPTY_CONTEXT, 0.9)
UNATTRIBUTED = Finding(Method.UNATTRIBUTED, 0.0, guessed=True)


def explicit(step: Step) -> Finding | None:
    if not step.caused_by:
        return None
    return resolve(step, step.caused_by, Method.EXPLICIT, (1.0, 0.8, 0.5), Relation.JOINT)


def recorded_no_cause(step: Step) -> Finding | None:
    return _NO_CAUSE if step.caused_by == [] else None


def turn_context(step: Step) -> Finding | None:
    if not (context := step.cited):
        return None
    return resolve(step, context, Method.TURN_CONTEXT, (0.9, 0.7, 0.5), Relation.SOME_OF)


def recorded_empty_context(step: Step) -> Finding | None:
    return _EMPTY_CONTEXT if step.cited == [] else None


def cascade(step: Step) -> Finding | None:
    retry = step.retry
    attempt = retry and retry.attempt.finding
    if not retry or not attempt or attempt.method is Method.UNATTRIBUTED:
        return None
    if not retry.same_args and not set(people_of(retry.waiting)).issubset(attempt.people):
        return None
    markers = attempt.markers + ((Marker.INHERITED_CONTESTED,) if attempt.method is Method.CONTESTED else ())
    return attempt._replace(
        method=Method.CASCADE, confidence=min(attempt.confidence, 0.85), guessed=True, markers=markers
    )


def temporal(step: Step) -> Finding | None:
    return _by_timing(step, Method.TEMPORAL, (0.6, 0.4), Relation.JOINT)


def contested(step: Step) -> Finding | None:
    return _by_timing(step, Method.CONTESTED, (0.3, 0.2), Relation.ONE_OF)


def unattributed(step: Step) -> Finding:
    return UNATTRIBUTED


def _by_timing(step: Step, method: Method, scale: tuple[float, float], relation: Relation) -> Finding | None:
    """`scale` is the confidence within one segment, and across segments."""
    waiting, markers = step.turn.waiting, tuple[Marker, ...]()
    if not waiting:
        return None
    if step.retry and (attempt := step.retry.attempt.finding):  # it may be a retry after all
        waiting += tuple(said for said in attempt.causes if said not in waiting)
        if attempt.missing:
            waiting += (nobody_known(step, step.retry.attempt.id),)
    if spot := step.ledger.timeline.blind_spot(step.turn.at):
        waiting, markers = (*waiting, spot.nobody), (spot.marker,)
    people = people_of(waiting)
    if (len(people) == 1) != (relation is Relation.JOINT):
        return None
    confidence = scale[any(said.w != step.w for said in waiting)]
    return Finding(method, confidence, waiting, people, relation, 0, True, markers)


RULES: Sequence[Callable[[Step], Finding | None]] = (
    explicit,
    recorded_no_cause,
    turn_context,
    recorded_empty_context,
    cascade,
    temporal,
    contested,
    unattributed,
)
