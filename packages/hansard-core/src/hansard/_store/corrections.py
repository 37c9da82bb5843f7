"""Applies corrections on reading. The log itself never changes."""

from collections.abc import Iterable, Iterator

from hansard._model.events import (
    CONTENT_FIELDS,
    RECORDS,
    UNCORRECTABLE,
    Correction,
    Event,
    Restatement,
    TurnStart,
    UnknownEvent,
)
from hansard._model.schema import describe, fits
from hansard._store.joins import Joins


def apply_corrections(events: Iterable[Event]) -> Iterator[Event]:
    """The same events, each saying what its latest corrections say, with those listed in `corrections`.

    What one replica restated is also joined to what another recorded.
    """
    held = held_events(events)
    corrections = [event for event in held if isinstance(event, Correction)]
    restated = any(vars(event).get("restated") for event in held)
    if restated and not any(type(event) is Restatement for event in held):
        return corrected(held, corrections, Joins(corrected(held, corrections)))
    return corrected(held, corrections)


def held_events(events: Iterable[Event]) -> list[Event]:
    """A caller's events, in a list."""
    held = list(events) if isinstance(events, Iterable) else [events]
    if held and not isinstance(held[0], Event):
        raise TypeError(f"expected events, not {type(events).__name__}: pass hansard.read_session(folder)")
    return held


def corrected(
    events: Iterable[Event], corrections: Iterable[Correction], joins: Joins | None = None
) -> Iterator[Event]:
    """`apply_corrections` as a stream, for corrections and joins that are known beforehand."""
    if joins:
        return joins.apply(corrected(events, joins.retarget(corrections)))
    aimed = by_target(corrections)
    if not aimed:
        return iter(events)
    return (apply_to(event, aimed[event.id]) if event.id in aimed else event for event in events)


def by_target(corrections: Iterable[Correction]) -> dict[str, list[Correction]]:
    """The corrections aimed at each event, by its id."""
    aimed: dict[str, list[Correction]] = {}
    for correction in corrections:
        aimed.setdefault(correction.target_id, []).append(correction)
    return aimed


def why_invalid(target: Event, field: str, value: object) -> str | None:
    """Why a correction cannot apply to `target`, or None if it can."""
    cls = type(target)
    if cls is Correction:
        return "a correction cannot be corrected; correct the original event again"
    if cls in RECORDS:
        return f"the record of {'an erasure' if target.type == 'erasure' else 'a hold'} cannot be corrected"
    if field in UNCORRECTABLE or (cls is TurnStart and field == "turn_id"):
        return f"{field} says which event this is, and cannot be corrected"
    if field not in cls.FIELDS and field not in vars(target) and cls is not UnknownEvent:
        choices = ", ".join(name for name in cls.FIELDS if name not in UNCORRECTABLE)
        return f"{target.type} has no field {field}; it has {choices}"
    if not fits(cls, field, value):
        return f"{field} must be {describe(cls, field)}"
    return None


def apply_to(original: Event, corrections: list[Correction]) -> Event:
    """A copy of `original` with its corrections applied in turn, and listed in `corrections`."""
    if original.corrections:
        return original
    event = type(original)()
    event.__dict__ = fields = dict(vars(original))
    event.at, event.altered, event.log_damage = original.at, original.altered, original.log_damage
    event.corrections = trail = []
    for correction in corrections:
        field, value = correction.field, correction.value
        if field == "user_id" and type(value) is int:
            value = str(value)
        applied = why_invalid(event, field, value) is None
        trail.append(
            {
                "field": field,
                "from": getattr(event, field) if field in type(event).FIELDS else fields.get(field),
                "to": value,
                "reason": correction.reason,
                "applied": applied,
                "by": correction.w,
                "by_user": correction.user_id,
                "correction_id": correction.id,
                "altered": correction.altered,
            }
        )
        event.altered |= correction.altered
        if applied:
            fields[field] = value
            if correction.erased and field in CONTENT_FIELDS:
                fields["erased"] = correction.erased
    return event
