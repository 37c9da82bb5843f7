"""Searches the actions of one session."""

import re
from datetime import UTC, date, datetime, timedelta
from fnmatch import fnmatchcase
from math import inf
from typing import Any, NamedTuple

from hansard._attribution.terms import Relation
from hansard._attribution.tracing.text import normalised, plain, result_text
from hansard._attribution.verdict import Attribution
from hansard._attribution.wording import cautions
from hansard._model import events as ev
from hansard._model.errors import UsageError
from hansard._model.ids import UNKNOWN
from hansard._model.times import parse_moment
from hansard._queries.hits import Hit, Role
from hansard._queries.outcomes import Outcomes
from hansard._queries.sieve import Sieve, needle
from hansard._queries.view import View, flaws
from hansard._store.reader import Damage

NO_RESULT = "none"

When = str | date | timedelta | None


class Query(NamedTuple):
    """The filters, checked and normalised."""

    tool: str | None
    user: str | None
    since: float
    until: float
    text: str | None
    status: str | None
    uncertain: bool
    sieve: Sieve

    @classmethod
    def of(
        cls,
        *,
        tool: str | None,
        user: str | int | None,
        since: When,
        until: When,
        text: str | None,
        status: str | None,
        uncertain: bool,
    ) -> "Query":
        tool, text, status = _given("tool", tool), _given("text", text), _given("status", status)
        user = None if user is None else str(user)
        if user == "":
            raise UsageError("the user to look for is empty")
        now = datetime.now(UTC)
        first = None if since is None else parse_moment(since, now=now)
        last = None if until is None else parse_moment(until, end=True, now=now)
        if last and not last.microsecond:  # times are shown to the second, and one that was shown must find its action
            last = last.replace(microsecond=999_999)
        if first and last and first > last:
            raise UsageError(f"since ({first:%Y-%m-%d %H:%M:%S} UTC) is after until ({last:%Y-%m-%d %H:%M:%S} UTC)")
        here = [needle(re.sub(r"(?s)\[.*\]", "*", tool or "")), needle("" if status == NO_RESULT else status)]
        anywhere = [needle(text), needle(None if user == UNKNOWN else user)]  # a gap makes UNKNOWN a candidate
        sieve = Sieve(here, anywhere, first, last)
        span = (first.timestamp() if first else -inf, last.timestamp() if last else inf)
        return cls(tool, user, *span, text, status, uncertain, sieve)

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


def _squeezed(text: str) -> str:
    return " ".join(normalised(text).split())


def _given(what: str, value: str | None) -> str | None:
    if value is not None and not (value := _squeezed(value)):
        raise UsageError(f"the {what} to look for is empty")
    return value


def search(query: Query, key: bytes | None, view: View) -> list[Hit | Damage]:
    """The session's hits, and then what could not be read of it."""
    if not query.sieve.may_match(view.folder):
        return []
    session = _Session(query, view)
    return [*filter(None, map(session.hit, session.actions)), *flaws(view, key)]


class _Session:
    """One pass over the events. Verdicts are reached only if an action needs one, and leads likewise."""

    def __init__(self, query: Query, view: View) -> None:
        self._query, self._view = query, view
        self.actions: list[ev.AgentAction] = []
        self._passed_over: set[str] = set()
        self._outcomes = Outcomes()
        self._with_text: set[str] = set()
        self._siblings_with_text: dict[str, set[str]] = {}
        self._spoke = False
        for event in view.stream():
            self._take(event)

    def _take(self, event: ev.Event) -> None:
        query = self._query
        if type(event) is ev.Message:
            self._spoke = self._spoke or event.user_id == query.user
            if query.is_in(event.text):
                self._with_text.add(event.id)
        elif type(event) is ev.AgentAction:
            if query.since <= event.at <= query.until and query.names(event.name):
                self.actions.append(event)
            else:
                self._passed_over.add(event.id)
        elif type(event) is ev.AgentActionResult:
            self._outcomes.take(event)
            if query.text and event.action_id not in self._passed_over and query.is_in(result_text(event)):
                self._with_text.add(event.action_id)
        elif type(event) is ev.Review and event.decision == "edited":
            self._spoke = self._spoke or event.user_id == query.user
            self._outcomes.take(event)

    def hit(self, action: ev.AgentAction) -> Hit | None:
        query, status = self._query, self._outcomes.statuses.get(action.id)
        if query.status and query.status != (NO_RESULT if status is None else _squeezed(status)):
            return None
        verdict = self._view.verdicts[action.id]
        args = action.args if (changed := self._outcomes.changed_args(action.id)) is None else changed
        if (query.uncertain and not verdict.uncertain) or (query.text and not self._mentions(action, args, verdict)):
            return None
        roles = () if query.user is None else self._roles(query.user, verdict)
        if query.user is not None and not roles:
            return None
        return Hit(
            folder=self._view.folder,
            session=action.sid,
            id=action.id,
            at=action.at,
            name=action.name,
            args=args,
            status=status,
            statement=verdict.statement(),
            people=verdict.people,
            relation=verdict.relation and verdict.relation.value,
            method=verdict.method.value,
            confidence=verdict.confidence,
            guessed=verdict.guessed,
            uncertain=verdict.uncertain,
            markers=tuple(verdict.markers),
            cautions=tuple(cautions(verdict)),
            reviews=tuple(verdict.reviews),
            roles=roles,
        )

    def _roles(self, user: str, verdict: Attribution) -> tuple[Role, ...]:
        roles = []
        if user in verdict.people:
            roles.append(Role.CAUSE if verdict.relation is Relation.JOINT and not verdict.guessed else Role.CANDIDATE)
        if any(review.user_id == user for review in verdict.reviews):
            roles.append(Role.REVIEWER)
        # A lead is someone who wrote in this session, and never the only person named.
        if self._spoke and verdict.people != (user,) and (lead := verdict.lead) and lead.user_id == user:
            roles.append(Role.LEAD)
        return tuple(roles)

    def _mentions(self, action: ev.AgentAction, args: dict[str, Any], verdict: Attribution) -> bool:
        is_in = self._query.is_in
        if action.id in self._with_text or is_in(action.name) or is_in(plain(action.args)):
            return True
        if args is not action.args and is_in(plain(args)):
            return True
        return any(self._says(candidate.message_id) for candidate in verdict.candidates)

    def _says(self, message_id: str) -> bool:
        sid, slash, local = message_id.partition("/")
        if message_id in self._with_text or not slash:
            return message_id in self._with_text
        if sid not in self._siblings_with_text:
            sibling = self._view.sibling(sid)
            messages = (event for event in (sibling.stream() if sibling else ()) if type(event) is ev.Message)
            self._siblings_with_text[sid] = {message.id for message in messages if self._query.is_in(message.text)}
        return local in self._siblings_with_text[sid]
