"""Traces each value of an action's arguments to where it first appeared in the thread."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hansard._attribution.tracing.archive import Archive, Commonplace
from hansard._attribution.tracing.calls import Call
from hansard._attribution.tracing.reading import Reading
from hansard._attribution.tracing.records import Link, Origin, Source
from hansard._attribution.tracing.terms import fold, result_text
from hansard._attribution.tracing.values import opening, parts, values
from hansard._model import events as ev

MAX_CHAIN = 8


class _Written(NamedTuple):
    position: int
    origin: Origin
    id: str
    user: str


class _Returned(NamedTuple):
    position: int
    link: Link


class _Thread:
    __slots__ = ("made_up", "returned", "written")

    def __init__(self) -> None:
        self.written: Archive[_Written] = Archive()
        self.returned: Archive[_Returned] = Archive()
        self.made_up: set[str] = set()
        """Values that the agent used before any result held them, so that a result which does is only an echo."""


class Sources(Reading[_Thread, list[Source]]):
    """It holds the text of every message and result that it has taken."""

    def new_thread(self) -> _Thread:
        return _Thread()

    def message(self, thread: _Thread, event: ev.Message) -> None:
        thread.written.add(
            _with_plain_numbers(event.text), _Written(self.position, Origin.MESSAGE, event.id, event.user_id)
        )

    def result(self, thread: _Thread, event: ev.AgentActionResult, name: str) -> None:
        thread.returned.add(result_text(event), _Returned(self.position, Link(name, event.action_id, event.id)))

    def action(self, thread: _Thread, event: ev.AgentAction, call: Call) -> list[Source]:
        for edit, text in call.edits:
            thread.written.add(text, _Written(self.position, Origin.REVIEW, edit.id, edit.user_id))
        return [source for path, value in values(call.args) for source in self._trace(thread, path, value)]

    def _trace(self, thread: _Thread, path: str, value: str) -> Iterator[Source]:
        whole = self._source(thread, path, opening(value))
        if whole and whole.origin is not Origin.NOWHERE and whole.value == value:
            yield whole
            return
        inside = [source for part in parts(value) if (source := self._source(thread, path, part))]
        if whole and (whole.origin is not Origin.NOWHERE or not inside):
            yield whole
        yield from inside

    def _source(self, thread: _Thread, path: str, value: str) -> Source | None:
        if not (folded := fold(value)):
            return None
        written = returned = None
        try:
            written = thread.written.first(folded)
            returned = None if folded in thread.made_up else thread.returned.first(folded)
        except Commonplace:
            if written is None:
                return None
        if written and not (returned and returned.position < written.position):
            return Source(path, value, written.origin, written.id, (), written.user, written.id)
        if returned is None:
            thread.made_up.add(folded)
            return Source(path, value, Origin.NOWHERE)
        link = returned.link
        source = Source(path, value, Origin.RESULT, link.result_id, (link,), tool_only=written is None)
        behind = max(self.found.get(link.action_id) or (), key=_telling, default=None)
        if behind is None:
            return source
        if len(behind.chain) == MAX_CHAIN:
            return source._replace(chain=(link, *behind.chain[:-1]))
        return source._replace(chain=(link, *behind.chain), user_id=behind.user_id, message_id=behind.message_id)


def _with_plain_numbers(text: str) -> str:
    """A person writes 1,500.00 where a model passes 1500."""
    found = re.findall(r"(?<![\d,.])(\d{1,3}(?:,\d{3}){1,8}|\d{1,24}(?=\.\d))(\.\d+)?", text)
    return "\n".join([text, *(whole.replace(",", "") + part.rstrip("0").rstrip(".") for whole, part in found)])


def _telling(source: Source) -> tuple[bool, bool, int]:
    """Which of a call's values a chain follows: one that goes back to a person, or at least somewhere; the longest."""
    return source.user_id is not None, source.origin is not Origin.NOWHERE, len(source.value)
