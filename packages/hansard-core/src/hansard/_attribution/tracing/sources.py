"""Traces each value of an action's arguments to where it first appeared."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from math import inf
from typing import Any, NamedTuple

from hansard._attribution.tracing import text
from hansard._attribution.tracing.records import Link, LookUp, Origin, Source
from hansard._attribution.tracing.text_index import TextIndex, TooManyMatches
from hansard._attribution.tracing.visitor import Call, Calls, ThreadVisitor
from hansard._model import events as ev

MAX_CHAIN = 8
MAX_LAUNCHERS = 8
MAX_REWORDINGS = 12
_LONGEST_PREFIX = 6
_SCANS_PER_TRACE = 64
"""Tracing an action costs more than this many searches through its arguments."""
_SEGMENT = re.compile(r"[^:/\\?#&=*%]+")
_SCHEME = re.compile(r"(?:[a-z][a-z0-9+_-]*:/*)*(?:www\.)?", re.IGNORECASE)
_NAME_BEFORE_NUMBER = re.compile(r"[a-z]+[-_]?(?=\d+\.\d+\.\d|\d{4,}$)", re.IGNORECASE)
_EXTENSION = re.compile(r"(.*[^/]/[^/]+)\.\w{1,4}")
_FORMATTED_NUMBER = re.compile(r"(?<![\d,.])(\d{1,3}(?:,\d{3}){1,8}|\d{1,24}(?=\.\d))(\.\d+)?")
_DIGIT_GROUPS = re.compile(r"[,.]\d")
_DROPPED_PREFIX = re.compile(r"\b(?:www\.|v(?=\d+\.\d))(\S{1,200})")
_VERSION = re.compile(r"v\d+\.\d")


class _Written(NamedTuple):
    """The label of a person's message or edit."""

    position: int
    origin: Origin
    id: str
    user: str


class _Returned(NamedTuple):
    """The label of a tool's result."""

    position: int
    link: Link


@dataclass(eq=False)
class _ThreadTexts:
    """Everything that people wrote and tools returned in one thread."""

    written: TextIndex[_Written] = field(default_factory=TextIndex)
    returned: TextIndex[_Returned] = field(default_factory=TextIndex)
    made_up: dict[str, int] = field(default_factory=dict)
    """Where the agent first used each value that no result yet held, so that a result which does is only an echo."""
    erased_at: float = inf
    """The position of its first message, edit or result that was erased, and so may have held any value."""
    launchers: tuple[str, ...] = ()
    """The latest causes of its work that lie outside it, such as the action that delegated to it."""
    last_cited: list[str] | None = None
    untraced: OrderedDict[_Place, None] = field(default_factory=OrderedDict)
    """Its actions whose sources nothing has needed yet, in order."""
    scans: int = 0
    """How many times the arguments of those have been searched."""


@dataclass(eq=False, slots=True)
class _Place:
    """A message or an action in a thread, with the outside causes that the thread's work had by then."""

    thread: _ThreadTexts | None
    position: int
    launchers: tuple[str, ...] = ()
    args: dict[str, Any] | None = None
    """An action's arguments, until it has been traced."""
    folded_args: str | None = None
    sources: Sequence[Source] = ()
    values_traced: int = 0
    """How many values `sources` covers so far, so that tracing goes on from there after it has had to wait."""
    begun: bool = False
    """Whether its tracing waits for that of other actions. If they need it in turn, they delegate in a circle."""


class _TraceFirst(Exception):
    """An answer depends on the sources of these actions, which may be another session's."""

    def __init__(self, visitor: Sources, places: list[_Place]) -> None:
        self.visitor, self.places = visitor, places


class Sources(ThreadVisitor[_ThreadTexts, _Place]):
    """Holds the text of every message and result that it has taken, and traces an action when it is asked about."""

    def __init__(self, calls: Calls, look_up: LookUp, only: Container[str | None] | None = None) -> None:
        super().__init__(calls, only)
        self._look_up = look_up

    def new_thread(self) -> _ThreadTexts:
        return _ThreadTexts()

    def message(self, thread: _ThreadTexts, event: ev.Message) -> None:
        self._note_erased(thread, event)
        label = _Written(self.position, Origin.MESSAGE, event.id, event.user_id)
        thread.written.add(_with_bare_names(text.fold(_with_plain_numbers(event.text))), self.position, label)
        self.found.setdefault(event.id, _Place(thread, self.position))

    def result(self, thread: _ThreadTexts, event: ev.AgentActionResult, name: str) -> None:
        if thread is not self._passed_over:
            self._note_erased(thread, event)
            label = _Returned(self.position, Link(name, event.action_id, event.id))
            thread.returned.add(_with_bare_names(text.fold(text.result_text(event))), self.position, label)

    def action(self, thread: _ThreadTexts | None, event: ev.AgentAction, call: Call) -> _Place:
        if thread is None:
            return _Place(None, self.position, (), call.args)
        for edit, written in call.edits:
            self._note_erased(thread, edit)
            label = _Written(self.position, Origin.REVIEW, edit.id, edit.user_id)
            thread.written.add(text.fold(written), self.position, label)
        self._note_launchers(thread, call.cited)
        place = _Place(thread, self.position, thread.launchers, call.args)
        thread.untraced[place] = None
        return place

    def of(self, id: str) -> list[Source]:
        """The sources of an action that it has taken. A chain of calls may be any length, so this keeps a stack."""
        if (asked := self.found.get(id)) is None:
            return []
        stack = [(self, asked)]
        try:
            while stack:
                visitor, place = stack[-1]
                try:
                    visitor._trace_action(place)
                    stack.pop()
                except _TraceFirst as needed:
                    stack += [(needed.visitor, each) for each in reversed(needed.places)]
        finally:
            for _, place in stack:
                place.begun = False
        return list(asked.sources)

    def source_at(self, id: str, path: str, value: str, latest: float) -> tuple[Source, Sequence[str]]:
        """A value's source in the thread of a message or action, up to then, and that thread's launchers."""
        if (place := self.found.get(id)) is None or place.position > latest:
            return Source(path, value, Origin.NOT_TRACED), ()
        return self._source_in_thread(place, path, value), place.launchers

    def _note_erased(self, thread: _ThreadTexts, event: ev.Event) -> None:
        if event.erased:
            thread.erased_at = min(thread.erased_at, self.position)

    def _note_launchers(self, thread: _ThreadTexts, cited: list[str] | None) -> None:
        if cited and cited is not thread.last_cited:
            thread.last_cited = cited
            outside = [id for id in cited if (place := self.found.get(id)) is None or place.thread is not thread]
            if outside:
                thread.launchers = tuple(dict.fromkeys([*outside, *thread.launchers]))[: MAX_LAUNCHERS + 1]

    def _trace_action(self, place: _Place) -> None:
        if place.args is None:
            return
        place.begun, values = True, islice(text.values(place.args), place.values_traced, None)
        if place.thread:
            for path, value in islice(values, text.MAX_VALUES - place.values_traced):
                place.sources = (*place.sources, *self._trace(place, path, value))
                place.values_traced += 1
            del place.thread.untraced[place]
        rest = [Source(path, text.opening(value), Origin.NOT_TRACED) for path, value in values]
        place.sources = (*place.sources, *rest)
        place.args = place.folded_args = None

    def _trace(self, place: _Place, path: str, value: str) -> Iterator[Source]:
        """The source of a whole value, or else those of its parts."""
        whole = self._source_of_rewording(place, path, text.opening(value))
        if whole.event_id and len(value) <= text.LONGEST_VALUE:
            yield whole
            return
        parts, has_more = text.parts(value)
        if whole.event_id or not (parts or has_more):
            yield whole
        yield from (self._source_of_rewording(place, path, part) for part in parts)
        if has_more:
            yield Source(path, text.opening(value), Origin.NOT_TRACED)

    def _source_of_rewording(self, place: _Place, path: str, value: str) -> Source:
        """The source of a value, or else of the longest piece that is left without a prefix or a trailing part."""
        exact = self._source(place, path, value)
        for piece in () if exact.event_id else _rewordings(value):
            if (source := self._source(place, path, piece)).event_id:
                return source
        return exact

    def _source(self, place: _Place, path: str, value: str) -> Source:
        """A value's source. What delegated the work came before it, so only a person's own words here outrank that."""
        own = self._source_in_thread(place, path, value)
        if own.origin is Origin.NOWHERE and place.thread:
            folded, made_up = text.fold(value), place.thread.made_up
            made_up[folded] = min(place.position, made_up.get(folded, place.position))
        if not place.launchers or own.origin in (Origin.MESSAGE, Origin.REVIEW):
            return own
        launchers = list(place.launchers)
        for number, launcher in enumerate(launchers):  # the list grows by each launcher's own
            if number == MAX_LAUNCHERS:
                return own if own.event_id else own._replace(origin=Origin.NOT_TRACED)
            found, further = self._look_up(launcher, path, value, place.position)
            launchers += [each for each in further if each not in launchers]
            if found.event_id:
                return found._replace(tool_only=found.tool_only and (own.tool_only or not own.event_id))
            if found.origin is Origin.NOT_TRACED and own.origin is Origin.NOWHERE:
                own = found
        return own

    def _source_in_thread(self, place: _Place, path: str, value: str) -> Source:
        thread, written, returned = place.thread, None, None
        if thread is None or not (folded := text.fold(value)):
            return Source(path, value, Origin.NOT_TRACED)
        try:
            written = thread.written.first(folded, place.position)
            returned = self._first_returned(thread, folded, written.position if written else place.position)
        except TooManyMatches:
            if written is None:
                return Source(path, value, Origin.NOT_TRACED)
        if written and not returned:
            return Source(path, value, written.origin, written.id, (), written.user, written.id)
        if written is None and thread.erased_at <= place.position:
            return Source(path, value, Origin.NOT_TRACED)
        if returned is None:
            return Source(path, value, Origin.NOWHERE)
        link, tool_only = returned.link, written is None
        behind = max(self._sources_of(link.action_id), key=_chain_preference, default=None)
        chain = (link, *behind.chain) if behind else (link,)
        person = (behind.user_id, behind.message_id) if behind and len(chain) <= MAX_CHAIN else (None, None)
        return Source(path, value, Origin.RESULT, link.result_id, chain[:MAX_CHAIN], *person, tool_only)

    def _first_returned(self, thread: _ThreadTexts, folded: str, position: int) -> _Returned | None:
        """The first result up to `position` that holds a value, unless the agent had made that value up."""
        if thread.made_up.get(folded, inf) <= position:
            return None
        try:
            returned = thread.returned.first(folded, position)
        except TooManyMatches:
            self._trace_users_of(thread, folded, position)
            raise
        if returned:
            self._trace_users_of(thread, folded, returned.position)
        return returned

    def _trace_users_of(self, thread: _ThreadTexts, folded: str, before: int) -> None:
        """Raise `_TraceFirst` if an action before some position, and not yet traced, may have made a value up."""
        earlier = [each for each in takewhile(lambda each: each.position < before, thread.untraced) if not each.begun]
        thread.scans += len(earlier)
        if thread.scans < _SCANS_PER_TRACE * len(thread.untraced):
            earlier = [*islice((each for each in earlier if folded in _folded_args(each)), 1)]
        if earlier:
            raise _TraceFirst(self, earlier)

    def _sources_of(self, action_id: str) -> Sequence[Source]:
        if (place := self.found.get(action_id)) is None:
            return ()
        if place.args is not None and not place.begun:
            raise _TraceFirst(self, [place])
        return place.sources


def _folded_args(place: _Place) -> str:
    if place.folded_args is None:
        place.folded_args = text.fold("\n".join(text.texts(place.args or {})))
    return place.folded_args


def _rewordings(value: str) -> list[str]:
    """What a value without spaces may have been before a model added to its start or its end, longest first."""
    if value.isalpha() or len(value.split()) > 1:
        return []
    bare = _SCHEME.sub("", value, count=1)
    core = bare.strip("*%/#@^$\"'<>")
    pieces = [core] if text.is_distinctive(core) else []
    name, colon, _ = value.partition(":")
    if colon and "/" not in value and len(name) > _LONGEST_PREFIX:  # `payments:latest`, and not `from:jo`
        pieces.append(name)
    segments = [*_SEGMENT.finditer(bare)]
    shorter = [bare, *(bare[: each.end()] for each in segments), *(bare[each.start() :] for each in segments)]
    shorter += [extended[1] for extended in map(_EXTENSION.fullmatch, shorter) if extended]
    pieces += filter(text.is_address, shorter)
    if prefix := _NAME_BEFORE_NUMBER.match(core):
        pieces.append(core[prefix.end() :])
    return sorted({piece: None for piece in pieces if piece != value}, key=len, reverse=True)[:MAX_REWORDINGS]


def _with_plain_numbers(message: str) -> str:
    """A message, followed by its numbers as a model passes them: 1500 for 1,500.00."""
    found = _FORMATTED_NUMBER.findall(message) if _DIGIT_GROUPS.search(message) else ()
    return "\n".join([message, *(whole.replace(",", "") + part.rstrip("0").rstrip(".") for whole, part in found)])


def _with_bare_names(folded: str) -> str:
    """A text, followed by its hosts without `www.` and its versions without `v`, which otherwise stand as one word."""
    if "www." not in folded and not _VERSION.search(folded):  # these searches take a tenth as long
        return folded
    return "\n".join([folded, *_DROPPED_PREFIX.findall(folded)])


def _chain_preference(source: Source) -> tuple[bool, bool, int]:
    """The sort key for the value that a chain follows: one that goes back to a person, or somewhere; the longest."""
    return source.user_id is not None, source.event_id is not None, len(source.value)
