"""The eight rules. Each returns a finding or None, and the first finding wins."""

from collections.abc import Callable, Sequence

from hansard._attribution.facts import Finding, Said, Step
from hansard._attribution.hints import people_of, resolve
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
    context, turn = step.cited, step.turn
    if not context:
        return None
    if step.context is None and turn.finding:
        return turn.finding
    finding = resolve(step, context, Method.TURN_CONTEXT, (0.9, 0.7, 0.5), Relation.SOME_OF)
    if step.context is None:
        turn.finding = finding
    return finding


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
    waiting = step.turn.waiting
    if len(people := people_of(waiting)) != 1:
        return None
    return Finding(Method.TEMPORAL, 0.4 if crosses(step, waiting) else 0.6, waiting, people, Relation.JOINT, 0, True)


def contested(step: Step) -> Finding | None:
    waiting = step.turn.waiting
    if len(people := people_of(waiting)) < 2:
        return None
    return Finding(Method.CONTESTED, 0.2 if crosses(step, waiting) else 0.3, waiting, people, Relation.ONE_OF, 0, True)


def unattributed(step: Step) -> Finding:
    return UNATTRIBUTED


def crosses(step: Step, causes: Sequence[Said]) -> bool:
    """Whether any cause is in another segment than the event."""
    return any(said.w != step.w for said in causes)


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
