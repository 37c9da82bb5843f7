"""The index of a session's actions, and the two places that a search takes their details from: the log or the cache.

An index holds ids, names, times and offsets, and no content.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from hansard._attribution.tracing.records import Link, Origin, Source
from hansard._attribution.tracing.text import leaves, plain, result_text
from hansard._attribution.verdict import Attribution, Marker, ReviewNote
from hansard._model import events as ev
from hansard._model.damage import ignore
from hansard._model.ids import split_reference
from hansard._queries.find.filters import Filters
from hansard._queries.view import View
from hansard._store.layout import claimed
from hansard._store.reader import SegmentReader

_HELD_BYTES = 16 * 2**20

Place = tuple[int, int, str]
"""Where a value is stored: the number of a segment among the session's, the offset of a line, and a field's name."""


class VerdictSummary(NamedTuple):
    """What a hit shows of a verdict. Many actions share one."""

    people: tuple[str, ...]
    relation: str | None
    method: str
    confidence: float
    missing: int
    guessed: bool
    uncertain: bool
    markers: tuple[str, ...]
    cautions: tuple[str, ...]
    reviews: tuple[ReviewNote, ...]

    @classmethod
    def of(cls, verdict: Attribution) -> "VerdictSummary":
        how = verdict.relation, verdict.method, verdict.confidence, verdict.missing, verdict.guessed, verdict.uncertain
        return cls(verdict.people, *how, tuple(verdict.markers), tuple(verdict.cautions), tuple(verdict.reviews))

    @property
    def altered(self) -> bool:
        return Marker.ALTERED in self.markers


class Row(NamedTuple):
    """An action. `verdict` is a position in the index's `verdicts`."""

    id: str
    at: float
    name: str
    status: str | None
    thread: str | None
    verdict: int


@dataclass
class ActionIndex:
    """The actions of one session, corrected or as written. Leads and sources are added as searches need them."""

    rows: list[Row]
    verdicts: list[VerdictSummary]
    threads_of: dict[str, list[str | None]]
    """The threads in which each person wrote a message or an edit, and so may be a lead."""
    args_places: list[Place] = field(default_factory=list)
    """For each row, where the arguments that ran are."""
    name_places: dict[str, Place] = field(default_factory=dict)
    """Where each person's display name is."""
    named_in: list[str] = field(default_factory=list)
    """The cited sessions that have display names."""
    traced_threads: list[str | None] = field(default_factory=list)
    leads: dict[str, str] = field(default_factory=dict)
    """The lead of each action in `traced_threads` that has one."""
    sources: dict[str, list[list[Any]]] = field(default_factory=dict)
    """The sources of some actions, each with its value given as a span of one of the arguments."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ActionIndex":
        index = cls(**stored)
        index.rows = list(map(Row._make, stored["rows"]))
        index.verdicts = [
            VerdictSummary._make(
                [tuple(people), *how, tuple(markers), tuple(notes), tuple(map(ReviewNote._make, reviews))]
            )
            for people, *how, markers, notes, reviews in stored["verdicts"]
        ]
        return index


class NotCachedError(LookupError):
    """The cache cannot answer a question, so the session must be read."""


class Actions(Protocol):
    """An index, with the details that it leaves out. Each method takes the position of a row."""

    index: ActionIndex

    def args(self, position: int) -> dict[str, Any]: ...

    def sources(self, position: int) -> list[Source]: ...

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
        if filters.users or filters.from_tool or with_sources:  # tracing takes a second pass
            view._hold_events(_HELD_BYTES)
        threads_of: dict[str, dict[str | None, None]] = {}
        for event in view.stream():
            if type(event) is ev.AgentAction:
                self._events.append(event)
            elif type(event) is ev.Message:
                threads_of.setdefault(event.user_id, {})[event.thread] = None
            elif type(event) is ev.AgentActionResult and event.args is not None:
                self._reported[event.action_id] = event
            elif type(event) is ev.ParticipantJoin and event.display_name:
                self._joins[event.user_id] = event
            if filters.texts or filters.meta:
                self._note_content(event, "")
        self.index = self._build_index(threads_of)
        if earlier:
            self.index.traced_threads, self.index.leads = earlier.traced_threads, earlier.leads
            self.index.sources = earlier.sources

    def args(self, position: int) -> dict[str, Any]:
        event = self._events[position]
        return event.args if (changed := self._view._facts.steps[event.id].changed_args) is None else changed

    def sources(self, position: int) -> list[Source]:
        id = self._events[position].id
        found = self._view._attributor.tracer.sources(id)
        spans = [_as_span(source, self.args(position)) for source in found]
        if all(spans):
            self.index.sources[id] = spans
        return found

    def mentions(self, position: int) -> bool:
        event, is_in = self._events[position], self._filters.is_in
        if event.id in self._with_text or is_in(event.name) or is_in(plain(event.args)):
            return True
        if (ran := self.args(position)) is not event.args and is_in(plain(ran)):
            return True
        return not self._with_text.isdisjoint(self._causes(event))

    def has_meta(self, position: int) -> bool:
        event = self._events[position]
        return not self._with_meta.isdisjoint([event.id, event.turn_id, event.w, *self._causes(event)])

    def trace_leads(self, threads: list[str | None]) -> None:
        if new := set(threads).difference(self.index.traced_threads):
            tracer = self._view._attributor.tracer
            tracer.trace_only(new)
            for row in self.index.rows:
                if row.thread in new and not self.index.verdicts[row.verdict].altered and (lead := tracer.lead(row.id)):
                    self.index.leads[row.id] = lead.user_id
            self.index.traced_threads += new

    def names(self) -> Mapping[str, str]:
        return self._view.names

    def locate_values(self) -> None:
        """Note in the index where the arguments and names are stored. The log must be free of damage."""
        view, offsets = self._view, {}
        for number, path in enumerate(view._log.files):
            reader = SegmentReader(path, ignore, size=view._log.files[path].size)
            offsets[claimed(path, "w")] = number, reader.line_offsets()
        corrections = {correction.id: correction for correction in view._state.corrections}

        def place(event: ev.Event, name: str) -> Place:
            for change in event.corrections[::-1]:
                if change["applied"] and change["field"] == name:
                    return place(corrections[change["correction_id"]], "value")
            number, starts = offsets[event.w]
            return number, starts[event.seq - 1], name

        self.index.args_places = [place(self._holder_of_args(event), "args") for event in self._events]
        self.index.name_places = {user: place(event, "display_name") for user, event in self._joins.items()}
        self.index.named_in = [
            sid for sid in view._cited_sids() if (cited := view.sibling(sid)) and cited._facts.display_names
        ]

    def _build_index(self, threads_of: dict[str, dict[str | None, None]]) -> ActionIndex:
        attributor, rows, verdicts = self._view._attributor, [], dict[VerdictSummary, int]()
        for event in self._events:
            step = attributor.facts.steps[event.id]
            thread = step.turn.thread.name if step.turn.thread else None
            verdict = verdicts.setdefault(VerdictSummary.of(attributor.verdict_on(step)), len(verdicts))
            rows.append(Row(event.id, event.at, event.name, step.status, thread, verdict))
            for review, _ in step.reviews:
                if review.decision == "edited":
                    threads_of.setdefault(review.user_id, {})[thread] = None
        return ActionIndex(rows, list(verdicts), {user: list(threads) for user, threads in threads_of.items()})

    def _holder_of_args(self, action: ev.AgentAction) -> ev.Event:
        step = self._view._facts.steps[action.id]
        if step.reported_args is not None:
            return self._reported[action.id]
        return next((review for review, _ in step.reviews if review.args is step.changed_args is not None), action)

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
        self._paths = list(view._log.files)
        self._readers: dict[Path, SegmentReader] = {}

    def args(self, position: int) -> dict[str, Any]:
        args: dict[str, Any] | None = self._read(self.index.args_places[position])
        if args is None:  # they came from joining a replica's record, and are on another line
            raise NotCachedError
        return args

    def sources(self, position: int) -> list[Source]:
        if (spans := self.index.sources.get(self.index.rows[position].id)) is None:
            raise NotCachedError
        values = list(leaves(self.args(position))) if spans else []
        return [
            Source(
                values[leaf][0], values[leaf][1][start:stop], Origin(origin), id, tuple(map(Link._make, chain)), *rest
            )
            for leaf, start, stop, origin, id, chain, *rest in spans
        ]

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
        joined = {user: self._read(place) for user, place in self.index.name_places.items()}
        return self._view._with_listed_names(names | joined)

    def _read(self, place: Place) -> Any:
        number, offset, name = place
        path = self._paths[number]
        reader = self._readers.get(path) or self._readers.setdefault(path, SegmentReader(path, ignore))
        try:
            return getattr(reader.event_at(offset), name)
        except (OSError, ValueError, AttributeError) as error:  # the file changed a moment ago
            raise NotCachedError from error


def _as_span(source: Source, args: dict[str, Any]) -> list[Any]:
    """A source with the number of an argument and a span of it in place of its path and value, or [] if it is none."""
    for number, (path, text) in enumerate(leaves(args)):
        if path == source.path and (start := text.find(source.value)) >= 0:
            return [number, start, start + len(source.value), *source[2:]]
    return []
