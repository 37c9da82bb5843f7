"""What a guard is given, and how guards decide. A live call and `check` both come through here."""

from __future__ import annotations

import asyncio
import inspect
import json
import logging
import re
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from math import inf
from typing import Any, TypeVar, cast

from hansard._attribution.tracing.earlier_requests import was_inferred
from hansard._attribution.tracing.text import texts
from hansard._attribution.tracing.weighing import is_spelled_out
from hansard._attribution.verdict import Attribution, Candidate, Marker, Method, Relation
from hansard._model import events as ev
from hansard._model.errors import Refused
from hansard._model.ids import RECORDER, UNKNOWN
from hansard._model.people import NOBODY_LISTED, People
from hansard._store.threads import MAX_UNTHREADED, RECENT_MESSAGES, Thread, cited_by, id_of, remember

T = TypeVar("T")
_logger = logging.getLogger("hansard")
_sorted_json = json.JSONEncoder(sort_keys=True).encode
_UNSEEN_TURN = ev.TurnStart()
"""This stands for a turn whose start is not in the log, and says nothing of what its model saw."""


@dataclass(frozen=True)
class Request:
    """A request is a tool call that is about to run, or is running, with who is behind it."""

    name: str
    args: Mapping[str, Any]
    """The arguments as they are about to run. `check` has only what the log holds."""
    verdict: Attribution
    """The verdict as the log now stands, with the reviews so far."""
    thread: str | None = None
    approvers: tuple[str, ...] = ()
    """The identified people who approved these very arguments, since the last edit or denial."""
    edits: Mapping[str, frozenset[str]] = field(default_factory=dict, repr=False)
    """The strings and numbers that reviewers put into each argument."""
    people: People = field(default=NOBODY_LISTED, repr=False)
    _logged: LoggedRequest | None = field(default=None, repr=False, compare=False)

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The candidates' messages in the thread, as the log holds them."""
        return self._logged.words(self.people) if self._logged else ()


@dataclass(slots=True)
class LoggedRequest:
    """A logged request is what the log holds of a request. `args` are the arguments after its reviews."""

    action: ev.AgentAction
    verdict: Attribution
    thread: Thread
    args: dict[str, Any]
    approvers: tuple[str, ...]
    edits: dict[str, frozenset[str]]
    messages: list[ev.Message]
    """The thread's messages, of which the first `heard` had come when it was made."""
    heard: int

    def approvers_of(self, args: Mapping[str, Any]) -> tuple[str, ...]:
        """Return who approved these very arguments, which are given as the log would hold them."""
        return self.approvers if self.approvers and canonical(args) == canonical(self.args) else ()

    def words(self, people: People) -> tuple[str, ...]:
        """Return the text of the candidates' messages among the thread's latest."""
        ids = {id for person in self.verdict.people for id in people.ids_of(person)}
        cited = {id for _, id in self.verdict.candidates}
        return tuple(
            each.text
            for each in self.messages[max(self.heard - RECENT_MESSAGES, 0) : self.heard]
            if each.user_id in ids and not each.altered and (each.at <= self.action.at or each.id in cited)
        )


Guard = Callable[[Request], str | Awaitable[str | None] | None]
"""A guard returns a reason for refusing, or None. It covers every tool, unless `for_tools` has confined it."""


def checked_guards(guards: Iterable[Guard] | None) -> tuple[Guard, ...]:
    """Return `guards` as a tuple. Raise TypeError unless it is a list of functions."""
    found = tuple(guards) if isinstance(guards, Iterable) else () if guards is None else None
    if found is None or not all(map(callable, found)):
        raise TypeError("guards must be a list of functions, each of which takes a hansard.Request")
    return found


def covering(guards: Sequence[Guard], tool: str) -> list[Guard]:
    """Return the guards that have a say on a tool."""
    return [each for each in guards if _matches(tool, getattr(each, "hansard_tools", ("*",)))]


@lru_cache(maxsize=1024)
def _matches(tool: str, globs: tuple[str, ...]) -> bool:
    """Frameworks respell a tool's name, and a glob that missed for that reason would leave the tool unguarded."""
    parts = tool.split("__")  # an MCP tool is mcp__SERVER__NAME, and either may hold the separator
    names = {tool, *("__".join(parts[start:]) for start in range(2, len(parts)) if parts[0] == "mcp")}
    return any(
        fnmatchcase(name, glob) or fnmatchcase(_respelled(name), _respelled(glob)) for name in names for glob in globs
    )


def _respelled(name: str) -> str:
    return re.sub(r"[\s.-]+|(?<=[a-z0-9])(?=[A-Z])", "_", name).casefold()


def name_of(guard: Guard) -> str:
    """Return the name by which a refusal and the log know a guard."""
    named = getattr(guard, "func", guard)  # a `functools.partial`
    return str(getattr(named, "__name__", type(named).__name__))


async def decide(guards: Sequence[Guard], request: Request, *, block: bool) -> Refused | None:
    """Return the first refusal by `guards`, which all cover the tool. Doubt about who asked is the first guard's.

    With `block` this never suspends, so that a caller with no event loop can pass it to `finished`.
    """
    if doubt := _doubt(request.verdict):
        return Refused(request.name, name_of(guards[0]), doubt)
    for guard in guards:
        try:
            if (reason := guard(request)) is None:
                continue
            if inspect.isawaitable(reason):
                reason = _wait_for(reason) if block else await reason
            if not (reason is None or (isinstance(reason, str) and reason.strip())):
                raise TypeError(f"a guard returns a reason or None, not {reason!r}")
        except Exception as error:
            _logger.exception("A guard failed, so %s is refused", request.name)
            reason = f"its guard failed with {type(error).__name__}"
        if reason:
            return Refused(request.name, name_of(guard), reason)
    return None


def finished(coroutine: Coroutine[Any, Any, T]) -> T:
    """Return the result of a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("the coroutine needs an event loop")


def _wait_for(awaitable: Awaitable[T]) -> T:
    """Run `awaitable` on a loop in another thread, since this thread may be inside a loop of its own."""

    async def wait() -> T:
        return await awaitable

    with ThreadPoolExecutor(1, "hansard") as pool:
        return pool.submit(copy_context().run, lambda: asyncio.run(wait())).result()


def _doubt(verdict: Attribution) -> str | None:
    if verdict.altered:
        return "the log of who asked for it has been altered"
    if Marker.EVENTS_LOST in verdict.markers:
        return "part of the log of who asked for it was lost"
    if verdict.missing:
        return "a message behind it is missing from the log"
    if UNKNOWN in verdict.people or (verdict.guessed and not verdict.people):
        return "someone who is not identified may have asked for it"
    return None


def canonical(args: object) -> str:
    """Return JSON values as text that is equal only where they are. Python's own `==` takes `true` for 1."""
    return _sorted_json(args)


class RequestFacts:
    """The facts hold what a request needs besides its verdict. Give them corrected events in order."""

    def __init__(self) -> None:
        self.events: dict[str, ev.Event] = {}
        """Messages, starts of turns, actions and reviews in order, with any reply that cites more than its turn."""
        self._messages: dict[Thread, list[ev.Message]] = {}
        """The latest messages of each thread. Requests share these lists, so nothing is ever taken out of one."""
        self._unthreaded: OrderedDict[str, ev.Message] = OrderedDict()
        self._unlogged: dict[Thread, dict[str, None]] = {}
        """The people in each thread whose messages, or the replies to them, the log lacks."""
        self._last_gap = -inf

    def add(self, event: ev.Event) -> None:
        if type(event) is ev.Message:
            self.events.setdefault(event.id, event)
            self._keep(event.thread, event)
            if event.thread is None:
                remember(self._unthreaded, event.id, event, MAX_UNTHREADED)
        elif type(event) is ev.AgentAction or type(event) is ev.TurnStart or type(event) is ev.Review:
            self.events[id_of(event)] = event
            if type(event) is ev.TurnStart and (unlogged := vars(event).get("unlogged")):
                self._unlogged.setdefault(event.thread, {}).update(dict.fromkeys(unlogged))
            if self._unthreaded and (thread := self._thread_of(event)) is not None:
                for message in filter(None, map(self._unthreaded.get, cited_by(event))):
                    if message.id not in [each.id for each in self._messages.get(thread, [])[-RECENT_MESSAGES:]]:
                        self._keep(thread, message)
        elif type(event) is ev.AgentOutput:
            if (cited := cited_by(event)) and cited != self._turn_of(event).context_message_ids:
                self.events.setdefault(event.id, event)
        elif type(event) is ev.Gap:
            self._last_gap = max(self._last_gap, event.at)

    def request(self, verdict: Attribution) -> LoggedRequest | None:
        """Return the request for a verdict's action, or None if it or one of its reviews is not among `events`."""
        action, reviews = self.events.get(verdict.event_id), [self.events.get(id) for *_, id in verdict.reviews]
        if not isinstance(action, ev.AgentAction) or None in reviews:
            return None
        if self._last_gap >= action.at and Marker.EVENTS_LOST not in verdict.markers:  # it may have been an edit
            verdict = _changed(verdict, markers=[*verdict.markers, Marker.EVENTS_LOST])
        thread = self._thread_of(action)
        messages = self._messages.get(thread, [])
        reviewed = _reviewed(action, cast("list[ev.Review]", reviews)) if reviews else (action.args, (), {})
        return LoggedRequest(action, verdict, thread, *reviewed, messages, len(messages))

    def with_unlogged(self, verdict: Attribution, unlogged: Sequence[str]) -> Attribution:
        """Return a verdict that also lists whoever may have made an earlier request in words that the log lacks."""
        if not (self._unlogged or unlogged) or (action := self.events.get(verdict.event_id)) is None:
            return verdict
        spoke = {**self._unlogged.get(self._thread_of(action), {}), **dict.fromkeys(unlogged)}
        others = [user for user in spoke if user not in verdict.people]
        if not others or not self.may_answer_earlier(action.id):
            return verdict
        return _changed(
            verdict,
            method=Method.TURN_CONTEXT,
            confidence=min(verdict.confidence, 0.9),
            relation=Relation.SOME_OF,
            people=(*others, *verdict.people),
            candidates=[*(Candidate(user, action.id) for user in others), *verdict.candidates],
        )

    def may_answer_earlier(self, action_id: str) -> bool:
        """Return whether a reading with more of the thread's words could find an earlier request behind an action."""
        pending, seen = [action_id], {action_id}
        while pending:
            if not isinstance(action := self.events.get(pending.pop()), ev.AgentAction):
                continue
            if was_inferred(action, self._turn_of(action)) and not self._stands_alone(action):
                return True
            causes = [id for id in self._causes_of(action) if id not in seen]
            seen.update(causes)
            pending += causes
        return False

    def _stands_alone(self, action: ev.AgentAction) -> bool:
        """Return whether new messages spell out an action, and each earlier one whose request it would inherit.

        A step inherits from those before it that share its turn or a cause, and so on back to their messages.
        """
        awaited = {action.id}
        for id, event in reversed(self.events.items()):
            if type(event) is ev.AgentAction or type(event) is ev.AgentOutput:
                turn = self._turn_of(event)
                links = [event.turn_id, *cited_by(event), *cited_by(turn)]
                if id not in awaited and awaited.isdisjoint(links):
                    continue
                if type(event) is ev.AgentAction and was_inferred(event, turn) and not self._is_spelled_out(event):
                    return False
                awaited.update(links)
            awaited.discard(id)
            if not awaited:
                return True
        return False  # some of it is forgotten, or in another thread

    def _is_spelled_out(self, action: ev.AgentAction) -> bool:
        causes = map(self.events.get, self._causes_of(action))
        return is_spelled_out(action, [each.text for each in causes if type(each) is ev.Message])

    def _causes_of(self, action: ev.AgentAction) -> list[str]:
        return action.caused_by if action.caused_by is not None else cited_by(action) or cited_by(self._turn_of(action))

    def _keep(self, thread: Thread, message: ev.Message) -> None:
        messages = self._messages.setdefault(thread, [])
        messages.append(message)
        if len(messages) > 2 * RECENT_MESSAGES:
            self._messages[thread] = messages[-RECENT_MESSAGES:]
        if ev.is_from_history(message):
            self._unlogged.setdefault(thread, {})[message.user_id] = None

    def _turn_of(self, step: ev.AgentAction | ev.AgentOutput) -> ev.TurnStart:
        turn = self.events.get(step.turn_id)
        return turn if type(turn) is ev.TurnStart else _UNSEEN_TURN

    def _thread_of(self, event: ev.Event) -> Thread:
        turn = self._turn_of(event) if type(event) is ev.AgentAction else event
        return turn.thread if type(turn) is ev.TurnStart else None


def _reviewed(
    action: ev.AgentAction, reviews: list[ev.Review]
) -> tuple[dict[str, Any], tuple[str, ...], dict[str, frozenset[str]]]:
    """Return an action's arguments after its reviews, who has approved those, and what was edited into each."""
    args, approvers, edits = action.args, list[str](), dict[str, frozenset[str]]()
    for review in reviews:
        if review.decision == "approved" and review.user_id not in (UNKNOWN, RECORDER):
            approvers.append(review.user_id)
        elif review.decision in ("edited", "denied"):
            approvers.clear()
        if review.decision == "edited" and review.args is not None:
            for name, value in review.args.items():
                added = set(texts({name: value})) - set(texts({name: args.get(name)}))
                edits[name] = edits.get(name, frozenset()) | added
            args = review.args
    return args, tuple(dict.fromkeys(approvers)), edits


def _changed(verdict: Attribution, **fields: Any) -> Attribution:
    return replace(verdict, traces=verdict._traces, **fields)
