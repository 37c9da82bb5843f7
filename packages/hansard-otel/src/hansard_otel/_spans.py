"""This module describes a session as spans, in the names of the GenAI semantic conventions. Each turn is a trace."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from weakref import WeakKeyDictionary

from opentelemetry.trace import SpanContext

import hansard
from hansard import ActionRecord, AgentAction, AgentActionResult, AgentOutput, Attribution, Event, Message, Review, View
from hansard_otel import _content as content
from hansard_otel._attributes import caution_attributes, outcome_attributes, span_event, verdict_attributes
from hansard_otel._span_data import Attributes, SpanData, host_span, span_context
from hansard_otel._turns import TurnIndex

_Links = list[tuple[SpanContext, Attributes]]
_Indexes = WeakKeyDictionary[View, TurnIndex]
"""The indexes of cited sessions. Each lasts as long as the core's cache keeps that session."""


def describe_spans(views: Iterable[View], *, with_content: bool) -> Iterator[SpanData]:
    """Yield a span for each action, output, gap, correction and turn."""
    cited: _Indexes = WeakKeyDictionary()
    for view in views:
        session = _SessionSpans(view, with_content, cited)
        yield from map(session.action, view.stream_actions())
        yield from session.others()


class _SessionSpans:
    """This class builds one session's spans."""

    def __init__(self, view: View, with_content: bool, cited: _Indexes) -> None:
        self._view, self._with_content, self._cited, self._index = view, with_content, cited, TurnIndex(view)
        self._names = view.names
        self._copies: Counter[tuple[str, str]] = Counter()
        """How many spans each type and id has had. Only in a damaged log is that more than one."""
        self._damage: defaultdict[str | None, list[str]] = defaultdict(list)
        for damage in view.damage:
            self._damage[damage.event_id].append(damage.reason)

    def action(self, action: ActionRecord) -> SpanData:
        event, results = action.event, action.results
        span = self._step(f"execute_tool {event.name}", event, action.verdict, [*results, *action.reviews])
        span.attributes |= {
            "gen_ai.tool.name": event.name,
            "gen_ai.tool.call.id": event.external_id,
            "hansard.kind": event.kind,
        }
        requested = None if action.args == event.args else event.args
        self._add_content(span, {"gen_ai.tool.call.arguments": action.args, "hansard.requested_arguments": requested})
        sources = action.verdict.sources
        span.attributes["hansard.from_tool"] = any(source.tool_only for source in sources) or None
        span.attributes["hansard.source.origins"] = [source.origin.value for source in sources] or None
        span.attributes["hansard.source.event_ids"] = [source.event_id or "" for source in sources] or None
        self._add_content(span, {"hansard.sources": [source.to_json_dict() for source in sources] or None})
        self._add_outcome(span, results, action.reviews)
        self._add_host_records(span, event)
        return span

    def others(self) -> Iterator[SpanData]:
        """Yield every span that is not an action's. A turn's text is held only until its last piece has been read."""
        readers = self._index.readers_of_text(self._view) if self._with_content else {}
        unread = Counter(turn_id for turn_ids in readers.values() for turn_id in turn_ids)
        texts: defaultdict[str, list[Message | AgentOutput]] = defaultdict(list)
        orphans: defaultdict[str, list[AgentActionResult | Review]] = defaultdict(list)
        yield from (self._turn(turn_id, []) for turn_id in self._index.turns if turn_id not in unread)
        for event, verdict in self._view.walk():
            if isinstance(event, AgentOutput) and verdict:
                span = self._step("hansard.output", event, verdict, [])
                self._add_content(span, {"hansard.output.text": event.text})
                yield span
            elif isinstance(event, hansard.Gap | hansard.Correction):
                yield self._gap_or_correction(event)
            elif isinstance(event, AgentActionResult | Review) and not self._index.is_action(event.action_id):
                orphans[event.action_id].append(event)
            if isinstance(event, Message | AgentOutput):
                for turn_id in readers.pop(event.id, ()):
                    texts[turn_id].append(event)
                    if len(texts[turn_id]) == unread[turn_id]:
                        yield self._turn(turn_id, texts.pop(turn_id))
        yield from (self._lost_action(id, events) for id, events in orphans.items())

    def _turn(self, id: str, texts: list[Message | AgentOutput]) -> SpanData:
        turn = self._index.turns[id]
        verdicts = [self._view.verdicts[step] for step in turn.steps]
        span = self._new_span("invoke_agent", span_context(self._view.sid, id), id, turn.writer, turn.began, id)
        span.name += f" {span.agent}" if span.agent else ""
        span.end = turn.end.at if turn.end else turn.latest
        cautions = self._cautions(turn.events, verdicts)
        sole = {verdict.sole_person for verdict in verdicts}
        span.attributes |= cautions | {
            "gen_ai.operation.name": "invoke_agent",
            "user.id": sole.pop() if len(sole) == 1 and not cautions["hansard.altered"] else None,
            "hansard.candidates": list({person: None for verdict in verdicts for person in verdict.people}),
            "hansard.uncertain": any(verdict.uncertain for verdict in verdicts) if verdicts else None,
            "hansard.start_missing": turn.start is None or None,
        }
        _set_status(span, turn.end.status if turn.end else None)
        if turn.start:
            self._add_host_records(span, turn.start)
        content.add_messages(span, "gen_ai.input.messages", [text for text in texts if isinstance(text, Message)])
        content.add_messages(span, "gen_ai.output.messages", [text for text in texts if isinstance(text, AgentOutput)])
        return span

    def _lost_action(self, id: str, events: list[AgentActionResult | Review]) -> SpanData:
        """Describe the results and reviews of an action that is not in the log."""
        first = events[0]
        span = self._new_span("execute_tool", span_context(self._view.sid, id, "orphan"), id, first.w, first.at)
        span.attributes |= self._cautions(events) | {"hansard.start_missing": True}
        results = [event for event in events if isinstance(event, AgentActionResult)]
        self._add_outcome(span, results, [event for event in events if isinstance(event, Review)])
        return span

    def _gap_or_correction(self, event: hansard.Gap | hansard.Correction) -> SpanData:
        context = span_context(self._view.sid, event.id, self._copy_number(event))
        span = self._new_span(f"hansard.{event.type}", context, event.id, event.w, event.at)
        span.attributes |= self._cautions([event])
        if isinstance(event, hansard.Gap):
            span.attributes |= {"hansard.gap.lost": event.lost, "hansard.gap.since": event.since}
            span.attributes["error.type"], span.error = "events_lost", ""
            self._add_content(span, {"hansard.gap.reason": event.reason})
        else:
            span.attributes |= {
                "hansard.correction.target_id": event.target_id,
                "hansard.correction.field": event.field,
                "hansard.correction.user_id": event.user_id,
            }
            span.links = self._links([event.target_id], "corrects")
            self._add_content(
                span, {"hansard.correction.value": event.value, "hansard.correction.reason": event.reason}
            )
        return span

    def _step(
        self, name: str, event: AgentAction | AgentOutput, verdict: Attribution, outcomes: list[Event]
    ) -> SpanData:
        """Describe what an action and an output have in common: the verdict, the parent and the links."""
        sid, steps = self._view.sid, self._index.steps
        context = span_context(sid, event.turn_id, event.type, event.id, self._copy_number(event))
        span = self._new_span(name, context, event.id, event.w, event.at, event.turn_id)
        span.attributes |= verdict_attributes(verdict) | self._cautions([event, *outcomes], [verdict])
        if self._with_content and verdict.sole_person:
            self._add_content(span, {"user.full_name": self._names.get(verdict.sole_person)})
        if verdict.earlier_request:
            self._add_content(span, {"hansard.evidence": verdict.evidence})
        if lead := verdict.lead:
            span.attributes["hansard.lead.user_id"] = lead.user_id
            self._add_content(span, {"hansard.lead.evidence": lead.evidence})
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

    def _new_span(
        self, name: str, context: SpanContext, id: str, writer: str, at: float, turn_id: str | None = None
    ) -> SpanData:
        sid, agent = self._view.sid, self._index.agents.get(writer)
        attributes: Attributes = {"session.id": sid, "hansard.event_id": id, "gen_ai.agent.name": agent}
        if turn_id is not None:
            start = self._index.turns[turn_id].start
            attributes["gen_ai.conversation.id"] = (start and start.thread) or sid
        return SpanData(name, context, agent, at, at, attributes)

    def _add_outcome(self, span: SpanData, results: list[AgentActionResult], reviews: list[Review]) -> None:
        outcomes: list[AgentActionResult | Review] = [*reviews, *results]
        outcomes.sort(key=lambda event: (event.at, event.seq))
        span.events = [span_event(event) for event in outcomes]
        span.end = (results or outcomes)[-1].at if outcomes else span.start
        span.attributes |= outcome_attributes(results, reviews)
        _set_status(span, results[-1].status if results else None)
        if results:
            self._add_content(span, {"gen_ai.tool.call.result": results[-1].output, "hansard.error": results[-1].error})
        if span.error is not None:
            span.error = str(span.attributes.get("hansard.error", ""))

    def _add_host_records(self, span: SpanData, event: AgentAction | hansard.TurnStart) -> None:
        span.attributes["hansard.run_id"] = event.run_id
        self._add_content(span, {"hansard.meta": event.meta})
        if active := host_span(event.trace_id, event.span_id):
            span.links = [*span.links, (active, {"hansard.link": "recorded_in"})]

    def _add_content(self, span: SpanData, values: dict[str, object]) -> None:
        if self._with_content:
            content.add(span, values)

    def _cautions(self, events: Sequence[Event], verdicts: Sequence[Attribution] = ()) -> Attributes:
        damage = [reason for event in events for reason in self._damage.get(event.id, ())]
        return caution_attributes(events, verdicts, damage)

    def _copy_number(self, event: Event) -> int:
        self._copies[event.type, event.id] += 1
        return self._copies[event.type, event.id] - 1

    def _links(self, references: Iterable[str], why: str) -> _Links:
        """Return a link to each of `references` that is an action or an output, here or in another session."""
        links: _Links = []
        for reference in dict.fromkeys(references):
            sid, id = (None, reference) if reference in self._index.steps else hansard.split_reference(reference)
            index = self._index_of(sid) if sid else self._index
            if index and (step := index.steps.get(id)):
                context = span_context(sid or self._view.sid, step.turn_id, step.type, id, 0)
                links.append((context, {"hansard.link": why}))
        return links

    def _index_of(self, sid: str) -> TurnIndex | None:
        if (view := self._view.sibling(sid)) is None:
            return None
        if view not in self._cited:
            self._cited[view] = TurnIndex(view)
        return self._cited[view]


def _set_status(span: SpanData, status: str | None) -> None:
    span.attributes |= {"hansard.status": status, "hansard.unfinished": status is None or None}
    if status == "error":
        span.attributes["error.type"], span.error = "_OTHER", ""
