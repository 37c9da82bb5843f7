"""The eight rules. Each returns a conclusion or None, and the first conclusion wins."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from hansard._attribution.causes import first_few, nobody_known, people_of, resolve, with_changes_to
from hansard._attribution.facts import Conclusion, Step
from hansard._attribution.verdict import Marker, Method, Relation

_NO_CAUSE = Conclusion(Method.RECORDED_NO_CAUSE, 1.0)
_EMPTY_CONTEXT = Conclusion(Method.RECORDED_EMPTY_CONTEXT, 0.9)
UNATTRIBUTED = Conclusion(Method.UNATTRIBUTED, 0.0, guessed=True)


def explicit(step: Step) -> Conclusion | None:
    if not step.caused_by or step.earlier_request:
        return None
    return resolve(step, step.caused_by, Method.EXPLICIT, (1.0, 0.8, 0.5), Relation.JOINT)


def recorded_no_cause(step: Step) -> Conclusion | None:
    return _NO_CAUSE if step.caused_by == [] else None


def turn_context(step: Step) -> Conclusion | None:
    if not (context := step.cited):
        return None
    request = step.earlier_request
    cited = [*request.message_ids, *context] if request else context
    conclusion = resolve(step, cited, Method.TURN_CONTEXT, (0.9, 0.7, 0.5), Relation.SOME_OF)
    if request is None:
        return conclusion
    markers = (*conclusion.markers, Marker.EARLIER_REQUEST)
    return replace(conclusion, markers=markers, earlier_request=request.with_ids(lambda id: f"{step.session.sid}/{id}"))


def recorded_empty_context(step: Step) -> Conclusion | None:
    return _EMPTY_CONTEXT if step.cited == [] else None


def cascade(step: Step) -> Conclusion | None:
    retry = step.retry
    attempt = retry and retry.attempt.current
    if not retry or not attempt or attempt.method is Method.UNATTRIBUTED:
        return None
    if not retry.same_args and not set(people_of(retry.waiting)).issubset(attempt.people):
        return None
    contested = [Marker.INHERITED_CONTESTED] if attempt.method is Method.CONTESTED else []
    markers, confidence = first_few(attempt.markers, contested), min(attempt.confidence, 0.85)
    return replace(attempt, method=Method.CASCADE, confidence=confidence, guessed=True, markers=markers)


def temporal(step: Step) -> Conclusion | None:
    return _by_timing(step, Method.TEMPORAL, (0.6, 0.4), Relation.JOINT)


def contested(step: Step) -> Conclusion | None:
    return _by_timing(step, Method.CONTESTED, (0.3, 0.2), Relation.ONE_OF)


def unattributed(step: Step) -> Conclusion:
    return UNATTRIBUTED


def _by_timing(step: Step, method: Method, scale: tuple[float, float], relation: Relation) -> Conclusion | None:
    """A guess from the waiting messages. `scale` is the confidence within one segment, and across segments."""
    waiting = step.turn.waiting
    markers: tuple[Marker, ...] = ()
    if not waiting:
        return None
    if step.retry and (attempt := step.retry.attempt.current):  # it may be a retry after all
        waiting += tuple(message for message in attempt.causes if message not in waiting)
        if attempt.missing:
            waiting += (nobody_known(step, step.retry.attempt.id),)
    if spot := step.session.timeline.blind_spot(step.turn.at):
        waiting, markers = (*waiting, spot.nobody), (spot.marker,)
    people = people_of(waiting)
    if (len(people) == 1) != (relation is Relation.JOINT):
        return None
    confidence = scale[any(message.writer != step.writer for message in waiting)]
    return with_changes_to(waiting, Conclusion(method, confidence, waiting, people, relation, 0, True, markers))


RULES: Sequence[Callable[[Step], Conclusion | None]] = (
    explicit,
    recorded_no_cause,
    turn_context,
    recorded_empty_context,
    cascade,
    temporal,
    contested,
    unattributed,
)
