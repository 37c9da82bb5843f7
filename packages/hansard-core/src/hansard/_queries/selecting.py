"""Chooses the events that an erasure is for, and recognises what they said in the events that stay."""

import json
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import unquote

from hansard._attribution.tracing import text
from hansard._model import events as ev
from hansard._model.events import CONTENT_FIELDS, Event
from hansard._queries.view import View

_QUOTED_WORDS = 5
_SHORTEST_QUOTE = 20


class Selector(Protocol):
    """A selector is asked about every session with `chosen`, and then about what stays with `is_repeated_in`."""

    def chosen(self, view: View) -> set[str]:
        """The ids of the events whose content is to go. Some may have none."""

    def is_in_fragment(self, line: bytes) -> bool:
        """Whether a line that a crash cut short may hold what is to go."""

    def is_repeated_in(self, event: Event) -> bool:
        """Whether an event holds something of what is to go."""


@dataclass
class OfUser:
    """Selects a person's words, and the content of the work whose verdict lists them."""

    user_ids: tuple[str, ...]
    _values: set[str] = field(default_factory=set)
    _quotes: set[int] = field(default_factory=set)
    _names: set[str] = field(default_factory=set)

    def chosen(self, view: View) -> set[str]:
        work = {id for id, verdict in view.verdicts.items() if any(user in verdict.people for user in self.user_ids)}
        ids, answered, results = set(work), set(work), list[tuple[str, str]]()
        theirs = set()
        for event in view.stream():
            if self._is_theirs(event):
                theirs.add(event.id)
                self._learn(event)
                if isinstance(event, ev.Review) and event.decision != "approved":  # what they said is in the result
                    answered.add(event.action_id)
            elif isinstance(event, ev.Review) and event.action_id in work:
                ids.add(event.id)
            elif isinstance(event, ev.AgentActionResult) and not _is_only_a_pause(event):
                results.append((event.id, event.action_id))
        ids.update(id for id, action_id in results if action_id in answered)
        corrections = view._log.corrections()
        corrected = {each.target_id for each in corrections}
        for event in view._log.events() if corrected else ():  # others may repeat what a correction replaced
            if event.id in corrected and (self._is_theirs(event) or event.id in theirs):
                self._learn(event)
        ids = _with_copies(view, ids | theirs)
        return ids | {each.id for each in corrections if each.target_id in ids}

    def is_in_fragment(self, line: bytes) -> bool:
        return any(b'"user_id":%b' % json.dumps(user).encode() in line for user in self.user_ids)

    def is_repeated_in(self, event: Event) -> bool:
        content = content_of(event)
        folded = text.fold("\n".join(_strings(content.values())))
        return (
            (bool(content) and self._is_theirs(event))  # it stays because a correction gave it to someone else
            or any(text.holds(folded, name) for name in self._names)
            or not self._values.isdisjoint(text.terms(folded))
            or not self._quotes.isdisjoint(_quotes_in(folded))
        )

    def _is_theirs(self, event: Event) -> bool:
        return vars(event).get("user_id") in self.user_ids and type(event) not in ev.RECORDS

    def _learn(self, event: Event) -> None:
        """Note the distinctive values of what the person wrote: their name, identifiers, and runs of words."""
        if isinstance(event, ev.ParticipantJoin) and (name := text.fold(event.display_name or "").strip("\0 ")):
            self._names.add(name)
        elif isinstance(event, ev.Message | ev.Review):
            folded = text.fold(event.text if isinstance(event, ev.Message) else "\n".join(text.texts(event.args or {})))
            self._values.update(filter(text.is_identifier, text.terms(folded)))
            self._quotes.update(_quotes_in(folded))


@dataclass(frozen=True)
class OfEvent:
    """Selects one event, with its copies from replicas and the corrections that give its content another value."""

    sid: str
    id: str

    def chosen(self, view: View) -> set[str]:
        if view.sid != self.sid:
            return set()
        ids = _with_copies(view, {self.id})
        return ids | {
            each.id for each in view._log.corrections() if each.target_id in ids and each.field in CONTENT_FIELDS
        }

    def is_in_fragment(self, line: bytes) -> bool:
        return False

    def is_repeated_in(self, event: Event) -> bool:
        return False


class WithText:
    """Selects the events whose content holds a string, whatever its line ends, spacing, Unicode form or escapes."""

    def __init__(self, wanted: str) -> None:
        self._wanted = _levelled(wanted)

    def chosen(self, view: View) -> set[str]:
        return {event.id for event in view._log.events() if self.is_in(content_of(event).values())}

    def is_in_fragment(self, line: bytes) -> bool:
        return self.is_in([line.decode(errors="replace")])

    def is_repeated_in(self, event: Event) -> bool:
        made_by_us = (*ev.ENVELOPE, *ev.CHAIN_FIELDS, "erased")
        return self.is_in(value for name, value in vars(event).items() if name not in made_by_us and value != ev.ERASED)

    def is_in(self, values: Iterable[object]) -> bool:
        for string in _strings(values):
            once = text.unescaped(string) if "\\" in string else string  # a tool may return JSON, even inside JSON
            if any(self._wanted in _levelled(each) for each in {string, once, text.unescaped(once), unquote(once)}):
                return True
        return False


def content_of(event: Event) -> dict[str, object]:
    """The fields that erasure takes from an event as it was written, without those that are empty."""
    stored = vars(event)
    if event.erased:
        return {}
    if event.v == 3:
        has_content = isinstance(event, ev.Correction) and event.field in CONTENT_FIELDS
        names = [name for name in stored if name in CONTENT_FIELDS or (name == "value" and has_content)]
    else:
        names = [*stored][[*stored].index("salt") :] if "salt" in stored else []
    return {name: stored[name] for name in names if name not in ev.CHAIN_FIELDS and stored[name] not in (None, "", {})}


def _with_copies(view: View, ids: set[str]) -> set[str]:
    """Some ids, with those of the events in which another replica recorded the same message or action."""
    return ids | view._state.joins.with_copies(ids) if view._state.joins else ids


def _is_only_a_pause(result: ev.AgentActionResult) -> bool:
    """Whether a result holds nothing but an adapter's notes, without which the run could not be taken up again."""
    return result.status == "paused" and result.output is None and result.error is None and result.args is None


def _strings(values: Iterable[object]) -> Iterator[str]:
    """Each string, name and number in some JSON values."""
    stack = list(values)
    while stack:
        value = stack.pop()
        if isinstance(value, dict):
            stack += [*value, *value.values()]
        elif isinstance(value, list):
            stack += value
        elif type(value) in (str, int, float):
            yield str(value)


def _levelled(string: str) -> str:
    return " ".join(unicodedata.normalize("NFC", string).split())


def _quotes_in(folded: str) -> Iterator[int]:
    """The hash of each run of words that is too long to recur by chance."""
    words = [word.strip(".,;:!?\"'()") for word in folded.split()]
    runs = (" ".join(words[at : at + _QUOTED_WORDS]) for at in range(len(words) - _QUOTED_WORDS + 1))
    return (hash(run) for run in runs if len(run) >= _SHORTEST_QUOTE)
