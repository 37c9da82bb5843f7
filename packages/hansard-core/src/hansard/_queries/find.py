"""Searches the actions of every session under a root."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum, auto
from fnmatch import fnmatchcase
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from hansard._attribution.tracing.text import normalised, plain, result_text
from hansard._attribution.verdict import Attribution, Relation, ReviewNote
from hansard._model import events as ev
from hansard._model.damage import Damage
from hansard._model.errors import UsageError
from hansard._model.ids import UNKNOWN, split_reference
from hansard._model.times import parse_moment
from hansard._queries.prefilter import Prefilter, search_word
from hansard._queries.scan import Progress, Scanned, Unreadable, damage_as_given, scan
from hansard._queries.view import ActionRecord, View
from hansard._store.chain import Key
from hansard._store.layout import PathLike

NO_RESULT = "none"

When = str | date | timedelta | None


class Role(StrEnum):
    """How the person who was searched for is connected with an action."""

    CAUSE = auto()
    """It is on record that they caused it, alone or with others."""
    CANDIDATE = auto()
    """They are one of several who may have, or the verdict is a guess or is altered."""
    REVIEWER = auto()
    LEAD = auto()
    CORRECTED = auto()
    """They had another role as the log was first written, and a correction took it away."""


@dataclass(frozen=True)
class Hit:
    """An action that passed every filter."""

    folder: Path
    session: str
    id: str
    at: float
    """Seconds since the epoch."""
    name: str
    args: dict[str, Any]
    """The arguments that really ran."""
    status: str | None
    """The last result's, or None if there is no result."""
    statement: str
    people: tuple[str, ...]
    relation: str | None
    method: str
    confidence: float
    guessed: bool
    uncertain: bool
    markers: tuple[str, ...]
    cautions: tuple[str, ...]
    """What a reader should be warned of, in words."""
    reviews: tuple[ReviewNote, ...]
    roles: tuple[Role, ...]
    """Empty unless a person was searched for."""
    corrected: bool
    """Whether it passes a filter only by a value that a correction has since replaced."""

    @property
    def ref(self) -> str:
        """What `why` takes, with the path that was searched."""
        return f"{self.session}/{self.id}"

    def to_json_dict(self) -> dict[str, Any]:
        fields = dict(vars(self))
        ts = datetime.fromtimestamp(fields.pop("at"), UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
        lists = {name: [*map(str, fields[name])] for name in ("people", "markers", "cautions", "roles")}
        fields["reviews"] = [review._asdict() for review in self.reviews]
        return {"ref": self.ref, "session_dir": str(fields.pop("folder")), "ts": ts} | fields | lists


def find(
    path: PathLike,
    *,
    tool: str | None = None,
    user: str | int | None = None,
    since: When = None,
    until: When = None,
    text: str | None = None,
    status: str | None = None,
    uncertain: bool = False,
    key: Key = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Iterator[Hit | Unreadable | Damage]:
    """Yield the actions at `path` that pass every filter, by session folder and then in the order of the log.

    `tool` is a glob for the name. `user` is a cause, a candidate, a reviewer or the lead. `since` and `until` are
    inclusive: each is a date, a datetime (UTC if it has no zone), an age, or text that spells one. `text` is looked
    for in the name, the arguments, the results and the causing messages. `status` is the last result's, or `"none"`.
    All but `user` ignore case. A value counts both as it was written and as it was corrected. A filter that cannot be
    used raises `UsageError` at once.

    What could not be read, or fails the chain, comes in its place among the hits, as `Unreadable` or `Damage`, since
    it may hide one.
    """
    if user == "":
        raise UsageError("the user to look for is empty")
    words = _given("tool", tool), None if user is None else str(user), _given("text", text), _given("status", status)
    query = _Query(*words, *_span(since, until), uncertain)
    return _flattened(scan(path, partial(_search, query), key=key, executor=executor, progress=progress), path)


@dataclass(frozen=True)
class _Query:
    """The filters, checked and normalised."""

    tool: str | None
    user: str | None
    text: str | None
    status: str | None
    since: datetime | None
    until: datetime | None
    uncertain: bool

    def prefilter(self) -> Prefilter:
        tool = re.sub(r"(?s)\[.*\]", "*", self.tool or "")
        here = [search_word(tool), search_word("" if self.status == NO_RESULT else self.status)]
        user = None if self.user == UNKNOWN else self.user  # a gap makes UNKNOWN a candidate
        return Prefilter(here, [search_word(self.text), search_word(user)], self.since, self.until)

    def is_in(self, text: str) -> bool:
        """Whether `text` holds the text that is looked for, whatever the case and the line breaks."""
        if self.text is None:
            return False
        text = normalised(text)
        if " " not in self.text or self.text.partition(" ")[0] not in text:
            return self.text in text
        return self.text in " ".join(text.split())

    def names(self, name: str) -> bool:
        return self.tool is None or fnmatchcase(name := _squeezed(name), self.tool) or name == self.tool


class _Matcher:
    """Tests the actions of one view. Verdicts are reached only if an action needs one, and leads likewise."""

    def __init__(self, query: _Query, view: View, *, any_name: bool = False) -> None:
        self.actions: list[ev.AgentAction] = []
        """The actions that the time and the name do not rule out."""
        self._query, self._view = query, view
        self._with_text: set[str] = set()
        self._cited_with_text: dict[str, set[str]] = {}
        self._user_wrote = False
        first = query.since.timestamp() if query.since else -inf
        last = query.until.timestamp() if query.until else inf
        passed_over = set()
        for event in view.stream():
            if type(event) is ev.AgentAction:
                if first <= event.at <= last and (any_name or event.corrections or query.names(event.name)):
                    self.actions.append(event)
                else:
                    passed_over.add(event.id)
            elif type(event) is ev.AgentActionResult:
                if query.text and event.action_id not in passed_over and query.is_in(result_text(event)):
                    self._with_text.add(event.action_id)
            elif type(event) is ev.Message or type(event) is ev.Review:
                self._user_wrote |= event.user_id == query.user
                if type(event) is ev.Message and query.is_in(event.text):
                    self._with_text.add(event.id)

    def record(self, action: ev.AgentAction) -> ActionRecord:
        return self._view._record(action, [])

    def failed_filters(self, action: ActionRecord) -> Iterator[str]:
        """The names of the filters that an action does not pass, the cheapest first."""
        query = self._query
        if not query.names(action.name):
            yield "tool"
        if query.status and query.status != (NO_RESULT if action.status is None else _squeezed(action.status)):
            yield "status"
        if query.uncertain and not action.verdict.uncertain:
            yield "uncertain"
        if query.text and not self._mentions(action):
            yield "text"
        if query.user is not None and not self.roles(action.verdict):
            yield "user"

    def roles(self, verdict: Attribution) -> tuple[Role, ...]:
        user, roles = self._query.user, []
        if user in verdict.people:
            on_record = verdict.relation is Relation.JOINT and not verdict.guessed and not verdict.altered
            roles.append(Role.CAUSE if on_record else Role.CANDIDATE)
        if any(review.user_id == user for review in verdict.reviews):
            roles.append(Role.REVIEWER)
        # A lead is someone who wrote in this session, and never the only person named.
        if self._user_wrote and verdict.people != (user,) and (lead := verdict.lead) and lead.user_id == user:
            roles.append(Role.LEAD)
        return tuple(roles)

    def _mentions(self, action: ActionRecord) -> bool:
        is_in, requested = self._query.is_in, action.event.args
        if action.id in self._with_text or is_in(action.name) or is_in(plain(requested)):
            return True
        if action.args is not requested and is_in(plain(action.args)):
            return True
        return any(self._says(candidate.message_id) for candidate in action.verdict.candidates)

    def _says(self, message_id: str) -> bool:
        sid, id = split_reference(message_id)
        if message_id in self._with_text or sid is None:
            return message_id in self._with_text
        if sid not in self._cited_with_text:
            sibling = self._view.sibling(sid)
            messages = (event for event in (sibling.stream() if sibling else ()) if type(event) is ev.Message)
            self._cited_with_text[sid] = {message.id for message in messages if self._query.is_in(message.text)}
        return id in self._cited_with_text[sid]


def _search(query: _Query, view: View) -> list[Hit | Damage]:
    """A session's hits, and then its damage. One that cannot hold a hit is checked, and need not be parsed."""
    if not query.prefilter().may_match(view._log):
        return list(view._log.problems())
    matcher = _Matcher(query, view)
    records = list(map(matcher.record, matcher.actions))
    written = None
    if view._state.corrections or any(record.verdict.corrections for record in records):
        written = _Matcher(query, view._as_written(), any_name=True)
    originals = {action.id: written.record(action) for action in written.actions} if written else {}
    hits: list[Hit | Damage] = []
    for record in records:
        failed, roles = matcher.failed_filters(record), matcher.roles
        if written and record.id in originals:
            now = set(failed)
            if "uncertain" not in now and now.isdisjoint(written.failed_filters(originals[record.id]) if now else ()):
                lost = set(written.roles(originals[record.id].verdict)) - set(roles(record.verdict))
                hits.append(_hit(view, record, roles(record.verdict) + (Role.CORRECTED,) * bool(lost), bool(now)))
        elif next(failed, None) is None:
            hits.append(_hit(view, record, roles(record.verdict), corrected=False))
    return hits + view.damage


def _hit(view: View, action: ActionRecord, roles: tuple[Role, ...], corrected: bool) -> Hit:
    verdict = action.verdict
    return Hit(
        folder=view.folder,
        session=view.sid,
        id=action.id,
        at=action.event.at,
        name=action.name,
        args=action.args,
        status=action.status,
        statement=verdict.statement(),
        people=verdict.people,
        relation=verdict.relation and verdict.relation.value,
        method=verdict.method.value,
        confidence=verdict.confidence,
        guessed=verdict.guessed,
        uncertain=verdict.uncertain,
        markers=tuple(verdict.markers),
        cautions=tuple(verdict.cautions),
        reviews=tuple(verdict.reviews),
        roles=roles,
        corrected=corrected,
    )


def _flattened(
    outcomes: Iterable[Scanned[list[Hit | Damage]] | Unreadable], path: PathLike
) -> Iterator[Hit | Unreadable | Damage]:
    for outcome in outcomes:
        if isinstance(outcome, Unreadable):
            yield outcome
            continue
        for found in outcome.value:  # a worker knows the session by its absolute path
            if isinstance(found, Damage):
                yield damage_as_given(found, path)
            else:
                yield found if found.folder == outcome.folder else replace(found, folder=outcome.folder)


def _span(since: When, until: When) -> tuple[datetime | None, datetime | None]:
    now = datetime.now(UTC)
    first = None if since is None else parse_moment(since, now=now)
    last = None if until is None else parse_moment(until, end=True, now=now)
    if last and not last.microsecond:  # times are shown to the second, and one that was shown must find its action
        last = last.replace(microsecond=999_999)
    if first and last and first > last:
        raise UsageError(f"since ({first:%Y-%m-%d %H:%M:%S} UTC) is after until ({last:%Y-%m-%d %H:%M:%S} UTC)")
    return first, last


def _squeezed(text: str) -> str:
    return " ".join(normalised(text).split())


def _given(what: str, value: str | None) -> str | None:
    if value is not None and not (value := _squeezed(value)):
        raise UsageError(f"the {what} to look for is empty")
    return value
