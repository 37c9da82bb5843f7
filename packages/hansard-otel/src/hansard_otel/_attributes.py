"""This module turns verdicts, outcomes and cautions into span attributes."""

from collections.abc import Sequence

from hansard import AgentActionResult, Attribution, CorrectionNote, Event, Marker, Review
from hansard_otel._span_data import Attributes, SpanEvent

_MAX_CAUTIONS = 32
_RESULT_META = {"answered_by": str, "reported": bool, "ran_at": str, "attempts": int}


def verdict_attributes(verdict: Attribution) -> Attributes:
    """Return who caused an action or an output, and how that is known."""
    return {
        "user.id": verdict.sole_person,
        "hansard.statement": verdict.statement(),
        "hansard.candidates": list(verdict.people),
        "hansard.message_ids": [candidate.message_id for candidate in verdict.candidates],
        "hansard.relation": verdict.relation and verdict.relation.value,
        "hansard.method": verdict.method.value,
        "hansard.how": verdict.how,
        "hansard.confidence": verdict.confidence,
        "hansard.uncertain": verdict.uncertain,
        "hansard.missing": verdict.missing or None,
        "hansard.basis": verdict.basis,
        "hansard.evidence": None if verdict.earlier_request else verdict.evidence,  # it then quotes a message
    }


def caution_attributes(events: Sequence[Event], verdicts: Sequence[Attribution], damage: list[str]) -> Attributes:
    """Return what puts a span in doubt, given its own events, its verdicts and the reasons for damage at them."""
    altered = any(event.altered for event in events) or any(verdict.altered for verdict in verdicts)
    markers = [Marker.ALTERED] * altered + [marker for verdict in verdicts for marker in verdict.markers]
    notes = [note for event in events for note in CorrectionNote.all_of(event)]
    cautions = [
        *(f"altered: the line of {event.id} is not as it was written" for event in events if event.altered),
        *damage,
        *(caution for verdict in verdicts for caution in verdict.cautions),
        *map(str, notes),
    ]
    return {
        "hansard.altered": altered or None,
        "hansard.markers": [marker.value for marker in dict.fromkeys(markers)] or None,
        "hansard.cautions": list(dict.fromkeys(cautions))[:_MAX_CAUTIONS] or None,
        "hansard.corrected": sorted({note.field for note in notes}) or None,
    }


def outcome_attributes(results: Sequence[AgentActionResult], reviews: Sequence[Review]) -> Attributes:
    """Return who decided what about an action, and how its last result came about."""
    meta, took = (results[-1].meta or {}, results[-1].duration_ms) if results else ({}, None)
    return {
        "gen_ai.operation.name": "execute_tool",
        "hansard.duration_ms": None if took is None else float(took),
        "hansard.review.user_ids": [review.user_id for review in reviews] or None,
        "hansard.review.decisions": [review.decision for review in reviews] or None,
        **{f"hansard.{name}": meta[name] for name, kind in _RESULT_META.items() if type(meta.get(name)) is kind},
    }


def span_event(event: AgentActionResult | Review) -> SpanEvent:
    """Return a result or a review as an event within its action's span."""
    altered: Attributes = {"hansard.altered": event.altered or None}
    if isinstance(event, AgentActionResult):
        return SpanEvent("hansard.result", event.at, {"hansard.status": event.status, **altered})
    decided: Attributes = {"hansard.review.user_id": event.user_id, "hansard.review.decision": event.decision}
    return SpanEvent("hansard.review", event.at, decided | altered)
