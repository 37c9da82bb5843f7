"""Traces each value of an action's arguments to where it first appeared."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import inf
from typing import Generic, NamedTuple, TypeVar

from hansard._attribution.tracing import text
from hansard._attribution.tracing.records import Link, LookUp, Origin, Source
from hansard._attribution.tracing.visitor import Call, Calls, ThreadVisitor
from hansard._model import events as ev

T = TypeVar("T")

MAX_CHAIN = 8
MAX_LAUNCHERS = 8
MAX_REWORDINGS = 12
_LONGEST_PREFIX = 6
_PAGE = 4000
_OVERLAP = 2 * text.LONGEST_VALUE
_PAGES_SEARCHED = 64
_SCANS_BEFORE_INDEXING, _SCANS_BEFORE_INDEXING_MORE = 200, 8
_SEGMENT = re.compile(r"[^:/\\?#&=*%]+")
_SCHEME = re.compile(r"(?:[a-z][a-z0-9+_-]*:/*)*(?:www\.)?", re.IGNORECASE)
_NAME_BEFORE_NUMBER = re.compile(r"[a-z]+[-_]?(?=\d+\.\d+\.\d|\d{4,}$)", re.IGNORECASE)
_EXTENSION = re.compile(r"(.*[^/]/[^/]+)\.\w{1,4}")
_FORMATTED_NUMBER = re.compile(r"(?<![\d,.])(\d{1,3}(?:,\d{3}){1,8}|\d{1,24}(?=\.\d))(\.\d+)?")
_DROPPED_PREFIX = re.compile(r"\b(?:www\.|v(?=\d+\.\d))(\S{1,200})", re.IGNORECASE)


class TooManyMatches(Exception):
    """Each word of a value is in so many texts that the search was given up."""


class _Page(NamedTuple):
    """A stretch of a folded text, with that text's number, and whether it is the first and the last stretch."""

    text: str
    number: int
    starts: bool
    ends: bool


class TextIndex(Generic[T]):
    """Finds the first of many labelled texts that holds a value, in time that is linear over all searches.

    Indexing a page costs as much as hundreds of searches through it, so it waits until that many have been made.
    After that, searches are known to be frequent, and new pages are indexed sooner.
    """

    def __init__(self) -> None:
        self._labels: list[T] = []
        self._pages: list[_Page] = []
        self._indexed = self._scanned = 0
        self._index: defaultdict[str, list[_Page]] = defaultdict(list)
        self._found: dict[str, T] = {}

    def add(self, content: str, label: T) -> None:
        folded, number = text.fold(content), len(self._labels)
        self._labels.append(label)
        for at in range(0, len(folded), _PAGE):
            end = at + _PAGE + _OVERLAP
            self._pages.append(_Page(folded[at:end], number, not at, end >= len(folded)))

    def first(self, value: str) -> T | None:
        """The label of the first text that holds a folded value."""
        if value in self._found:
            return self._found[value]
        patience = _SCANS_BEFORE_INDEXING_MORE if self._indexed else _SCANS_BEFORE_INDEXING
        if self._scanned > patience * max(len(self._pages) - self._indexed, _PAGES_SEARCHED):
            self._index_new_pages()
        indexed = self._indexed_pages_for(value) if self._indexed else []
        recent = self._pages[self._indexed :] if len(indexed) <= _PAGES_SEARCHED else []
        self._scanned += len(recent)
        for content, number, starts, ends in (page for page in indexed[:_PAGES_SEARCHED] + recent if value in page[0]):
            # What lies past a page's cut edge is unknown, so a value that touches one is left to the next page.
            if text.holds(content, value, 0 if starts else 2, len(content) - (0 if ends else 2)):
                return self._found.setdefault(value, self._labels[number])
        if len(indexed) > _PAGES_SEARCHED:
            raise TooManyMatches
        return None

    def _index_new_pages(self) -> None:
        for page in self._pages[self._indexed :]:
            for term in text.terms(page.text, whole=False):
                self._index[term].append(page)
        self._indexed, self._scanned = len(self._pages), 0

    def _indexed_pages_for(self, value: str) -> list[_Page]:
        lists = (self._index.get(term, []) for term in text.terms(value, whole=False))
        return min(lists, key=len, default=self._pages)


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
    made_up: set[str] = field(default_factory=set)
    """Values that the agent used before any result held them, so that a result which does is only an echo."""
    erased_at: float = inf
    """The position of its first message, edit or result that was erased, and so may have held any value."""
    launchers: tuple[str, ...] = ()
    """The latest causes of its work that lie outside it, such as the action that delegated to it."""


class _Place(NamedTuple):
    """A point in a thread, with the outside causes that its work had by then."""

    thread: _ThreadTexts
    position: int
    launchers: tuple[str, ...]


class Sources(ThreadVisitor[_ThreadTexts, list[Source]]):
    """Finds sources in the order of the log. It holds the text of every message and result that it has taken."""

    def __init__(self, calls: Calls, look_up: LookUp, only: Container[str | None] | None = None) -> None:
        super().__init__(calls, only)
        self._look_up = look_up
        self._places: dict[str, _Place] = {}
        self._last_cited: list[str] | None = None

    def new_thread(self) -> _ThreadTexts:
        return _ThreadTexts()

    def message(self, thread: _ThreadTexts, event: ev.Message) -> None:
        self._note_erased(thread, event)
        label = _Written(self.position, Origin.MESSAGE, event.id, event.user_id)
        thread.written.add(_with_bare_names(_with_plain_numbers(event.text)), label)
        self._places[event.id] = _Place(thread, self.position, ())
        self.found.setdefault(event.id, None)

    def result(self, thread: _ThreadTexts, event: ev.AgentActionResult, name: str) -> None:
        if thread is not self._passed_over:
            self._note_erased(thread, event)
            label = _Returned(self.position, Link(name, event.action_id, event.id))
            thread.returned.add(_with_bare_names(text.result_text(event)), label)

    def action(self, thread: _ThreadTexts | None, event: ev.AgentAction, call: Call) -> list[Source]:
        values = text.values(call.args)
        found: list[Source] = []
        if thread is not None:
            for edit, written in call.edits:
                self._note_erased(thread, edit)
                thread.written.add(written, _Written(self.position, Origin.REVIEW, edit.id, edit.user_id))
            self._note_launchers(thread, call.cited)
            place = self._places[event.id] = _Place(thread, self.position, thread.launchers)
            for path, value in islice(values, text.MAX_VALUES):
                found += self._trace(place, path, value)
        return found + [Source(path, text.opening(value), Origin.NOT_TRACED) for path, value in values]

    def source_at(self, id: str, path: str, value: str) -> tuple[Source, Sequence[str]]:
        """A value's source in the thread of a message or action, up to then, and that thread's launchers."""
        if (place := self._places.get(id)) is None:
            return Source(path, value, Origin.NOT_TRACED), ()
        return self._source_in_thread(place, path, value), place.launchers

    def _note_erased(self, thread: _ThreadTexts, event: ev.Event) -> None:
        if event.erased:
            thread.erased_at = min(thread.erased_at, self.position)

    def _note_launchers(self, thread: _ThreadTexts, cited: list[str] | None) -> None:
        if cited and cited is not self._last_cited:
            self._last_cited = cited
            outside = [id for id in cited if id not in self._places or self._places[id].thread is not thread]
            if outside:
                thread.launchers = tuple(dict.fromkeys([*outside, *thread.launchers]))[: MAX_LAUNCHERS + 1]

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
        if exact.event_id:
            return exact
        pieces = (self._source(place, path, piece) for piece in _rewordings(value))
        return next((source for source in pieces if source.event_id), exact)

    def _source(self, place: _Place, path: str, value: str) -> Source:
        """A value's source. What delegated the work came before it, so only a person's own words here outrank that."""
        own = self._source_in_thread(place, path, value)
        if own.origin in (Origin.MESSAGE, Origin.REVIEW):
            return own
        launchers = list(place.launchers)
        for number, launcher in enumerate(launchers):  # the list grows by each launcher's own
            if number == MAX_LAUNCHERS:
                return own if own.event_id else own._replace(origin=Origin.NOT_TRACED)
            found, further = self._look_up(launcher, path, value)
            launchers += [each for each in further if each not in launchers]
            if found.event_id:
                return found._replace(tool_only=found.tool_only and (own.tool_only or not own.event_id))
            if found.origin is Origin.NOT_TRACED and own.origin is Origin.NOWHERE:
                own = found
        return own

    def _source_in_thread(self, place: _Place, path: str, value: str) -> Source:
        if not (folded := text.fold(value)):
            return Source(path, value, Origin.NOT_TRACED)
        thread, written, returned = place.thread, None, None
        try:
            written = thread.written.first(folded)
            returned = None if folded in thread.made_up else thread.returned.first(folded)
        except TooManyMatches:
            if written is None:
                return Source(path, value, Origin.NOT_TRACED)
        written = written if written and written.position <= place.position else None
        returned = returned if returned and returned.position <= place.position else None
        if written and not (returned and returned.position < written.position):
            return Source(path, value, written.origin, written.id, (), written.user, written.id)
        if written is None and thread.erased_at <= place.position:
            return Source(path, value, Origin.NOT_TRACED)
        if returned is None:
            if place.position == self.position:
                thread.made_up.add(folded)
            return Source(path, value, Origin.NOWHERE)
        link = returned.link
        source = Source(path, value, Origin.RESULT, link.result_id, (link,), tool_only=written is None)
        behind = max(self.found.get(link.action_id) or (), key=_chain_preference, default=None)
        if behind is None:
            return source
        if len(behind.chain) == MAX_CHAIN:
            return source._replace(chain=(link, *behind.chain[:-1]))
        return source._replace(chain=(link, *behind.chain), user_id=behind.user_id, message_id=behind.message_id)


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
    found = _FORMATTED_NUMBER.findall(message)
    return "\n".join([message, *(whole.replace(",", "") + part.rstrip("0").rstrip(".") for whole, part in found)])


def _with_bare_names(content: str) -> str:
    """A text, followed by its hosts without `www.` and its versions without `v`, which otherwise stand as one word."""
    return "\n".join([content, *_DROPPED_PREFIX.findall(content)])


def _chain_preference(source: Source) -> tuple[bool, bool, int]:
    """The sort key for the value that a chain follows: one that goes back to a person, or somewhere; the longest."""
    return source.user_id is not None, source.event_id is not None, len(source.value)
