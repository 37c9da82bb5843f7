"""Describes a session as spans, in the names of the GenAI semantic conventions. Each turn is a trace."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

from opentelemetry.trace import SpanContext

import hansard
from hansard import AgentAction, AgentActionResult, AgentOutput, Attribution, Event, Review, View
from hansard_otel import _content as content
from hansard_otel._outline import Outline, Step
from hansard_otel._span_data import Attributes, SpanData, SpanEvent, span_context

_E = TypeVar("_E", bound=Event)
_CACHED_SIBLINGS = 32


def describe_spans(views: Iterable[View], *, with_content: bool) -> Iterator[SpanData]:
    """A span for each turn, action, output, gap and correction, as soon as the log has no more to say about it."""
    steps_of = lru_cache(_CACHED_SIBLINGS)(lambda sibling: Outline(sibling).steps)  # many may cite the same one
    for view in views:
        outline = Outline(view, content=with_content)
        session = _Session(outline, with_content, steps_of)
        for (kind, id), events in outline.groups():
            if kind == "turn":
                yield session.turn(id, events)
            elif kind == "action":
                yield from (session.action(id, part, copy) for copy, part in enumerate(_split(events)))
            else:
                yield from (session.event(event, copy) for copy, event in enumerate(events))


class _Session:
    """`copy` tells apart the events of a damaged log that share an id."""

    def __init__(self, outline: Outline, with_content: bool, steps_of: Callable[[View], dict[str, Step]]) -> None:
        self._outline, self._view, self._with_content, self._steps_of = outline, outline.view, with_content, steps_of

    def turn(self, id: str, events: list[Event]) -> SpanData:
        outline, starts, ends = (
            self._outline.turns[id],
            _only(hansard.TurnStart, events),
            _only(hansard.TurnEnd, events),
        )
        own = [event for event in events if not isinstance(event, hansard.Message)]
        span = self._new_span("invoke_agent", span_context(self._view.sid, id), id, starts[0] if starts else own[0], id)
        span.name += f" {span.agent}" if span.agent else ""
        span.end = ends[-1].at if ends else outline.latest
        verdicts = [self._view.verdicts[step] for step in outline.steps]
        sole = {verdict.sole_person for verdict in verdicts}
        span.attributes |= {
            "gen_ai.operation.name": "invoke_agent",
            "user.id": sole.pop() if len(sole) == 1 else None,
            "hansard.candidates": list({person: None for verdict in verdicts for person in verdict.people}),
            "hansard.uncertain": any(verdict.uncertain for verdict in verdicts) if verdicts else None,
            "hansard.start_missing": not starts or None,
            "hansard.corrected": _corrected([*starts, *ends]),
        }
        _conclude(span, ends[-1].status if ends else None)
        if self._with_content:
            content.add_messages(span, "gen_ai.input.messages", _only(hansard.Message, events))
            content.add_messages(span, "gen_ai.output.messages", _only(AgentOutput, events))
        return span

    def action(self, id: str, events: list[Event], copy: int) -> SpanData:
        action = next(iter(_only(AgentAction, events)), None)
        results, reviews = _only(AgentActionResult, events), _only(Review, events)
        if action:
            span = self._step(f"execute_tool {action.name}", action, copy)
            span.attributes |= {
                "gen_ai.tool.name": action.name,
                "gen_ai.tool.call.id": action.external_id,
                "hansard.kind": action.kind,
            }
        else:
            span = self._new_span("execute_tool", span_context(self._view.sid, id, "orphan"), id, events[0])
        span.end = (results or events)[-1].at
        span.attributes |= {
            "gen_ai.operation.name": "execute_tool",
            "hansard.start_missing": not action or None,
            "hansard.duration_ms": float(ms) if results and (ms := results[-1].duration_ms) is not None else None,
            "hansard.review.user_ids": [review.user_id for review in reviews] or None,
            "hansard.review.decisions": [review.decision for review in reviews] or None,
            "hansard.corrected": _corrected(events),
        }
        span.events = [_span_event(event) for event in events if isinstance(event, AgentActionResult | Review)]
        _conclude(span, results[-1].status if results else None)
        if self._with_content:
            _add_call_content(span, action, results, reviews)
        return span

    def event(self, event: Event, copy: int) -> SpanData:
        """An output, a gap or a correction."""
        written: dict[str, object] = {}
        if isinstance(event, AgentOutput):
            span, written = self._step("hansard.output", event, copy), {"hansard.output.text": event.text}
        else:
            span = self._new_span(
                f"hansard.{event.type}", span_context(self._view.sid, event.id, copy), event.id, event
            )
        span.attributes["hansard.corrected"] = _corrected([event])
        if isinstance(event, hansard.Gap):
            span.attributes |= {"hansard.gap.lost": event.lost, "hansard.gap.since": event.since}
            span.attributes["error.type"], span.error = "events_lost", ""
            written = {"hansard.gap.reason": event.reason}
        elif isinstance(event, hansard.Correction):
            span.attributes |= {
                "hansard.correction.target_id": event.target_id,
                "hansard.correction.field": event.field,
                "hansard.correction.user_id": event.user_id,
            }
            span.links = self._links([event.target_id], "corrects")
            written = {"hansard.correction.value": event.value, "hansard.correction.reason": event.reason}
        if self._with_content:
            content.add(span, written)
        return span

    def _new_span(self, name: str, context: SpanContext, id: str, first: Event, turn_id: str | None = None) -> SpanData:
        sid, agent = self._view.sid, self._outline.agents.get(first.w)
        attributes: Attributes = {"session.id": sid, "hansard.event_id": id, "gen_ai.agent.name": agent}
        if turn_id is not None:
            attributes["gen_ai.conversation.id"] = self._outline.turns[turn_id].thread or sid
        return SpanData(name, context, agent, first.at, first.at, attributes)

    def _step(self, name: str, event: AgentAction | AgentOutput, copy: int) -> SpanData:
        sid, verdict, steps = self._view.sid, self._view.verdicts[event.id], self._outline.steps
        context = span_context(sid, event.turn_id, event.type, event.id, copy)
        span = self._new_span(name, context, event.id, event, event.turn_id)
        span.attributes |= _verdict(verdict)
        if verdict.earlier_request and self._with_content:
            content.add(span, {"hansard.evidence": verdict.evidence})
        if lead := verdict.lead:
            span.attributes["hansard.lead.user_id"] = lead.user_id
            if self._with_content:
                content.add(span, {"hansard.lead.evidence": lead.evidence})
        cited = [id.removeprefix(f"{sid}/") for id in verdict.cited or ()]
        causes = self._links(cited, "delegated_by")
        # Only an earlier step can be a parent, so a circle of causes is still a tree of spans.
        earlier = all(steps[id].position < steps[event.id].position for id in cited if id in steps)
        if len(causes) == 1 and causes[0][0].trace_id == context.trace_id and earlier:
            span.parent, causes = causes[0][0], []
        else:
            span.parent = span_context(sid, event.turn_id)
        span.links = causes + self._links([verdict.retry_of] if verdict.retry_of else (), "retry_of")
        return span

    def _links(self, ids: Iterable[str], why: str) -> list[tuple[SpanContext, Attributes]]:
        """A link to each of `ids` that is an action or an output, here or in a sibling session."""
        links: list[tuple[SpanContext, Attributes]] = []
        for cited in dict.fromkeys(ids):
            sid, steps, id = self._view.sid, self._outline.steps, cited
            if "/" in cited and cited not in steps:
                sid, _, id = cited.partition("/")
                steps = self._steps_of(sibling) if (sibling := self._view.sibling(sid)) else {}
            if step := steps.get(id):
                links.append((span_context(sid, step.turn_id, step.type, id, 0), {"hansard.link": why}))
        return links


def _verdict(verdict: Attribution) -> Attributes:
    return {
        "user.id": verdict.sole_person,
        "hansard.statement": verdict.statement(),
        "hansard.candidates": list(verdict.people),
        "hansard.message_ids": [candidate.message_id for candidate in verdict.candidates],
        "hansard.relation": verdict.relation and verdict.relation.value,
        "hansard.method": verdict.method.value,
        "hansard.confidence": verdict.confidence,
        "hansard.uncertain": verdict.uncertain,
        "hansard.missing": verdict.missing or None,
        "hansard.basis": verdict.basis,
        "hansard.markers": [marker.value for marker in verdict.markers] or None,
        "hansard.evidence": None if verdict.earlier_request else verdict.evidence,  # it then quotes a message
    }


def _conclude(span: SpanData, status: str | None) -> None:
    span.attributes |= {"hansard.status": status, "hansard.unfinished": status is None or None}
    if status == "error":
        span.attributes["error.type"], span.error = "_OTHER", ""


def _span_event(event: AgentActionResult | Review) -> SpanEvent:
    if isinstance(event, AgentActionResult):
        return SpanEvent("hansard.result", event.at, {"hansard.status": event.status})
    decided: Attributes = {"hansard.review.user_id": event.user_id, "hansard.review.decision": event.decision}
    return SpanEvent("hansard.review", event.at, decided)


def _add_call_content(
    span: SpanData, action: AgentAction | None, results: list[AgentActionResult], reviews: list[Review]
) -> None:
    requested = action.args if action else None
    changes = [review.args for review in reviews if review.decision == "edited"] + [result.args for result in results]
    ran = next((args for args in reversed(changes) if args is not None), requested)
    content.add(
        span,
        {
            "gen_ai.tool.call.arguments": ran,
            "hansard.requested_arguments": None if ran == requested else requested,
            "gen_ai.tool.call.result": results[-1].output if results else None,
            "hansard.error": results[-1].error if results else None,
        },
    )
    if span.error is not None:
        span.error = str(span.attributes.get("hansard.error", ""))


def _split(events: list[Event]) -> list[list[Event]]:
    """Each action that has this id, with what followed it."""
    parts: list[list[Event]] = [[]]
    for event in events:
        if isinstance(event, AgentAction) and _only(AgentAction, parts[-1]):
            parts.append([])
        parts[-1].append(event)
    return parts


def _corrected(events: Sequence[Event]) -> list[str] | None:
    return sorted({change["field"] for event in events for change in event.corrections if change["applied"]}) or None


def _only(kind: type[_E], events: Iterable[Event]) -> list[_E]:
    return [event for event in events if isinstance(event, kind)]
