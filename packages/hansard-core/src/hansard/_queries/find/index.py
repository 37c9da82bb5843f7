"""The index of a session's actions, and the two places that a search takes their details from: the log or the cache.

An index holds ids, names, times and offsets, and no content.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from hansard._attribution.tracing.records import Link, Origin, Source
from hansard._attribution.tracing.text import leaves, plain, result_text
from hansard._attribution.verdict import Marker
from hansard._model import events as ev
from hansard._model.ids import split_reference
from hansard._queries.find.filters import Filters
from hansard._queries.find.hits import summary_values
from hansard._queries.lines import Place, events_at, places_of
from hansard._queries.view import View

_HELD_BYTES = 16 * 2**20


@dataclass
class ActionIndex:
    """The actions of one session, corrected or as written. Leads and sources are added as searches need them.

    It is plain JSON, so that loading it makes no object for each action. The first lists have an item for each action.
    """

    ids: list[str]
    times: str
    """An array of doubles, in hexadecimal. As numbers they would take a third of the time that loading does."""
    names: list[str]
    statuses: list[str | None]
    threads: list[str | None]
    verdict_numbers: list[int]
    """Positions in `verdicts`."""
    verdicts: list[tuple[Any, ...]]
    """The values of a `VerdictSummary` for each kind of verdict."""
    naming: dict[str, list[int]] = field(default_factory=dict)
    """The numbers of the verdicts in which each person is a candidate or a reviewer."""
    marked: dict[str, list[int]] = field(default_factory=dict)
    """The numbers of the verdicts that have each marker."""
    threads_of: dict[str, list[str | None]] = field(default_factory=dict)
    """The threads in which each person wrote a message or an edit, and so may be a lead."""
    args_segments: list[int] = field(default_factory=list)
    """For each action, the number of the segment that holds the arguments that ran."""
    args_offsets: list[int] = field(default_factory=list)
    """For each action, where the line with those arguments begins."""
    name_places: dict[str, Place] = field(default_factory=dict)
    """The segment and the offset of each person's display name."""
    named_in: list[str] = field(default_factory=list)
    """The cited sessions that have display names."""
    traced_threads: list[str | None] = field(default_factory=list)
    leads: dict[str, str] = field(default_factory=dict)
    """The lead of each action in `traced_threads` that has one."""
    sources: dict[str, list[list[Any]]] = field(default_factory=dict)
    """The sources of some actions, each with its value given as a span of one of the arguments."""


class NotCachedError(LookupError):
    """The cache cannot answer a question, so the session must be read."""


class Actions(Protocol):
    """An index, with the details that it leaves out. An action is given by its position in the index's lists."""

    index: ActionIndex

    def args(self, positions: Sequence[int]) -> list[dict[str, Any]]: ...

    def sources(self, positions: Sequence[int]) -> list[list[Source]]: ...

    def mentions(self, position: int) -> bool:
        """Whether one of the texts that are looked for is in the action, a result or a candidate's message."""

    def has_meta(self, position: int) -> bool:
        """Whether the metadata that is looked for is on the action, its turn, its writer, a result or a cause."""

    def trace_leads(self, threads: list[str | None]) -> None:
        """Have the index hold the leads of these threads."""

    def names(self) -> Mapping[str, str]: ...


class ActionsFromLog:
    """The actions of a view, from one pass over its events. It carries over the leads and sources of `earlier`."""

    def __init__(self, view: View, filters: Filters, earlier: ActionIndex | None, *, with_sources: bool) -> None:
        self._view, self._filters = view, filters
        self._events: list[ev.AgentAction] = []
        self._reported: dict[str, ev.Event] = {}
        self._joins: dict[str, ev.Event] = {}
        self._with_text: set[str] = set()
        self._with_meta: set[str] = set()
        self._cited_read: set[str] = set()
        if filters.from_tool or with_sources:  # tracing them takes a second pass
            view._hold_events(_HELD_BYTES)
        view._expect_leads(of=filters.users)
        written_in: dict[tuple[str, str | None], None] = {}
        for event in view.stream():
            if type(event) is ev.AgentAction:
                self._events.append(event)
            elif type(event) is ev.Message:
                written_in[event.user_id, event.thread] = None
            elif type(event) is ev.AgentActionResult and event.args is not None:
                self._reported[event.action_id] = event
            elif type(event) is ev.ParticipantJoin and event.display_name:
                self._joins[event.user_id] = event
            if filters.texts or filters.meta:
                self._note_content(event, "")
        steps = view._facts.steps
        self._steps = [steps[event.id] for event in self._events]
        self.index = self._build_index(written_in)
        if earlier:
            self.index.traced_threads, self.index.leads = earlier.traced_threads, earlier.leads
            self.index.sources = earlier.sources

    def args(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        return [*map(self._args_that_ran, positions)]

    def sources(self, positions: Sequence[int]) -> list[list[Source]]:
        tracer, ids = self._view._attributor.tracer, [self.index.ids[position] for position in positions]
        tracer.trace_only({self.index.threads[position] for position in positions})
        found = [*map(tracer.sources, ids)]
        for id, sources, args in zip(ids, found, self.args(positions), strict=True):
            if all(spans := [_as_span(source, args) for source in sources]):
                self.index.sources[id] = spans
        return found

    def mentions(self, position: int) -> bool:
        event, is_in = self._events[position], self._filters.is_in
        if event.id in self._with_text or is_in(event.name) or is_in(plain(event.args)):
            return True
        if (ran := self._args_that_ran(position)) is not event.args and is_in(plain(ran)):
            return True
        return not self._with_text.isdisjoint(self._causes(event))

    def has_meta(self, position: int) -> bool:
        event = self._events[position]
        return not self._with_meta.isdisjoint([event.id, event.turn_id, event.w, *self._causes(event)])

    def trace_leads(self, threads: list[str | None]) -> None:
        index, tracer = self.index, self._view._attributor.tracer
        if new := set(threads).difference(index.traced_threads):
            tracer.trace_only(new)
            altered = set(index.marked.get(Marker.ALTERED, ()))
            for id, thread, verdict in zip(index.ids, index.threads, index.verdict_numbers, strict=True):
                if thread in new and verdict not in altered and (lead := tracer.lead(id)):
                    index.leads[id] = lead.user_id
            index.traced_threads += new

    def names(self) -> Mapping[str, str]:
        return self._view.names

    def locate_values(self) -> None:
        """Note in the index where the arguments and names are stored. The log must be free of damage."""
        view, index = self._view, self.index
        corrections = {correction.id: correction for correction in view._state.corrections}

        def holder(event: ev.Event, name: str) -> ev.Event:
            for change in event.corrections[::-1]:
                if change["applied"] and change["field"] == name:
                    return corrections[change["correction_id"]]
            return event

        holders = [holder(event, "args") if event.corrections else event for event in self._holders_of_args()]
        holders += [holder(event, "display_name") for event in self._joins.values()]
        places, actions = places_of(view, [(event.w, event.seq) for event in holders]), len(index.ids)
        index.args_segments = [number for number, _ in places[:actions]]
        index.args_offsets = [offset for _, offset in places[:actions]]
        index.name_places = dict(zip(self._joins, places[actions:], strict=True))
        index.named_in = [
            sid for sid in view._cited_sids() if (cited := view.sibling(sid)) and cited._facts.display_names
        ]

    def _build_index(self, written_in: dict[tuple[str, str | None], None]) -> ActionIndex:
        from hansard._attribution.attributor import likeness  # a search that the cache answers needs no rules

        events, steps, numbers = self._events, self._steps, dict[object, int]()
        verdict_numbers = [numbers.setdefault(kind, len(numbers)) for kind in map(likeness, steps)]
        examples = dict(zip(verdict_numbers, steps, strict=True)).values()
        verdicts = [*map(self._view._attributor.verdict_on, examples)]
        index = ActionIndex(
            ids=[event.id for event in events],
            times=array("d", [event.at for event in events]).tobytes().hex(),
            names=[event.name for event in events],
            statuses=[step.status for step in steps],
            threads=[step.turn.thread.name if step.turn.thread else None for step in steps],
            verdict_numbers=verdict_numbers,
            verdicts=[*map(summary_values, verdicts)],
        )
        for number, verdict in enumerate(verdicts):
            for user in {*verdict.people, *(review.user_id for review in verdict.reviews)}:
                index.naming.setdefault(user, []).append(number)
            for marker in verdict.markers:
                index.marked.setdefault(marker, []).append(number)
        for step, thread in zip(steps, index.threads, strict=True):
            for review, _ in step.reviews:
                if review.decision == "edited":
                    written_in[review.user_id, thread] = None
        for user, thread in written_in:
            index.threads_of.setdefault(user, []).append(thread)
        return index

    def _args_that_ran(self, position: int) -> dict[str, Any]:
        return self._events[position].args if (changed := self._steps[position].changed_args) is None else changed

    def _holders_of_args(self) -> Iterable[ev.Event]:
        """For each action, the event that gives the arguments that ran."""
        for action, step in zip(self._events, self._steps, strict=True):
            if step.reported_args is not None:
                yield self._reported[action.id]
            elif step.reviews and (changed := step.changed_args) is not None:
                yield next(review for review, _ in step.reviews if review.args is changed)
            else:
                yield action

    def _note_content(self, event: ev.Event, prefix: str) -> None:
        """Remember an event, or the action that a result is of, if it has the text or the metadata."""
        filters, fields = self._filters, vars(event)
        id = prefix + (event.action_id if type(event) is ev.AgentActionResult else event.id)
        if filters.meta and filters.fits_meta(fields.get("meta")):
            self._with_meta.add(event.w if type(event) is ev.WriterStart else id)
        if filters.texts and isinstance(event, ev.Message | ev.AgentActionResult):
            text = event.text if isinstance(event, ev.Message) else result_text(event)
            self._with_text.update([id] if filters.is_in(text) else [])

    def _causes(self, action: ev.AgentAction) -> list[str]:
        """The ids of its candidates' messages, once those in other sessions have been looked through too."""
        verdict = self._view.verdict(action.id)
        ids = [candidate.message_id for candidate in verdict.candidates] if verdict else []
        for sid in {sid for sid, _ in map(split_reference, ids) if sid} - self._cited_read:
            self._cited_read.add(sid)
            for event in cited.stream() if (cited := self._view.sibling(sid)) else ():
                if type(event) is ev.Message:
                    self._note_content(event, f"{sid}/")
        return ids


class ActionsFromCache:
    """The actions in a cached index. Their arguments are read again from the log."""

    def __init__(self, view: View, index: ActionIndex) -> None:
        self.index, self._view = index, view

    def args(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        segments, offsets = self.index.args_segments, self.index.args_offsets
        found = self._read([(segments[position], offsets[position]) for position in positions], "args")
        if None in found:  # they came from joining a replica's record, and are on another line
            raise NotCachedError
        return found

    def sources(self, positions: Sequence[int]) -> list[list[Source]]:
        try:
            spans = [self.index.sources[self.index.ids[position]] for position in positions]
        except KeyError:
            raise NotCachedError from None
        return [*map(_from_spans, spans, self.args(positions))]

    def mentions(self, position: int) -> bool:
        raise NotCachedError

    def has_meta(self, position: int) -> bool:
        raise NotCachedError

    def trace_leads(self, threads: list[str | None]) -> None:
        if not set(self.index.traced_threads).issuperset(threads):
            raise NotCachedError

    def names(self) -> Mapping[str, str]:
        names: dict[str, str] = {}
        for cited in filter(None, map(self._view.sibling, self.index.named_in[::-1])):
            names |= cited._facts.display_names
        places = self.index.name_places
        joined = zip(places, self._read([(at[0], at[1]) for at in places.values()], "display_name"), strict=True)
        return self._view._with_listed_names(names | dict(joined))

    def _read(self, places: list[Place], name: str) -> list[Any]:
        """The field `name`, or a correction's value for it, from the line at each place."""
        try:
            events = events_at(self._view._log, places)
            return [event.value if type(event) is ev.Correction else getattr(event, name) for event in events]
        except (OSError, ValueError, AttributeError) as error:  # the file changed a moment ago
            raise NotCachedError from error


def _as_span(source: Source, args: dict[str, Any]) -> list[Any]:
    """A source with the number of an argument and a span of it in place of its path and value, or [] if it is none."""
    for number, (path, text) in enumerate(leaves(args)):
        if path == source.path and (start := text.find(source.value)) >= 0:
            return [number, start, start + len(source.value), *source[2:]]
    return []


def _from_spans(spans: list[list[Any]], args: dict[str, Any]) -> list[Source]:
    values = list(leaves(args)) if spans else []
    return [
        Source(values[leaf][0], values[leaf][1][start:stop], Origin(origin), id, tuple(map(Link._make, chain)), *rest)
        for leaf, start, stop, origin, id, chain, *rest in spans
    ]
