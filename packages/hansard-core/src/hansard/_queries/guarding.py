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
from functools import lru_cache
from math import inf
from typing import Any, TypeVar, cast

from hansard._attribution.tracing.earlier_requests import SOLE_NEW_VOICE, was_inferred
from hansard._attribution.tracing.text import texts
from hansard._attribution.tracing.weighing import is_spelled_out
from hansard._attribution.verdict import Attribution, Candidate, Marker, Method, Relation
from hansard._model import events as ev
from hansard._model.errors import Refused
from hansard._model.ids import RECORDER, UNKNOWN
from hansard._model.people import NOBODY_LISTED, People
from hansard._store.threads import MAX_UNTHREADED, Thread, cited_by, id_of, remember

MAX_MESSAGES = 200
"""How many of a thread's latest messages a request draws its `words` from."""

T = TypeVar("T")
_logger = logging.getLogger("hansard")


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
    words: tuple[str, ...] = field(default=(), repr=False)
    """The candidates' messages in the thread, as the log holds them."""
    edits: Mapping[str, frozenset[str]] = field(default_factory=dict, repr=False)
    """The strings and numbers that reviewers put into each argument."""
    people: People = field(default=NOBODY_LISTED, repr=False)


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
            reason = guard(request)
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
    return json.dumps(args, sort_keys=True)


class RequestFacts:
    """The facts hold what a request needs besides its verdict. Give them corrected events in order."""

    def __init__(self) -> None:
        self.events: dict[str, ev.TurnStart | ev.AgentAction | ev.Review] = {}
        self._messages: dict[Thread, OrderedDict[str, ev.Message]] = {None: OrderedDict()}
        self._unlogged: dict[Thread, dict[str, None]] = {}
        """The people in each thread whose messages, or the replies to them, the log lacks."""
        self._last_gap = -inf

    def add(self, event: ev.Event) -> None:
        if isinstance(event, ev.Message):
            self._keep(event.thread, event)
        elif isinstance(event, ev.Gap):
            self._last_gap = max(self._last_gap, event.at)
        elif isinstance(event, ev.TurnStart | ev.AgentAction | ev.Review):
            self.events[id_of(event)] = event
            if isinstance(event, ev.TurnStart) and event.unlogged:
                self._unlogged.setdefault(event.thread, {}).update(dict.fromkeys(event.unlogged))
            if (unthreaded := self._messages[None]) and (thread := self._thread_of(event)) is not None:
                for id in filter(unthreaded.__contains__, cited_by(event)):
                    self._keep(thread, unthreaded[id])

    def request(self, verdict: Attribution, args: Mapping[str, Any] | None, people: People) -> Request | None:
        """Return the request for a verdict's action. `args` is as the log would hold it, or None for the last edit's.

        Return None if the action or one of its reviews is not among `events`.
        """
        action, reviews = self.events.get(verdict.event_id), [self.events.get(id) for *_, id in verdict.reviews]
        if not isinstance(action, ev.AgentAction) or None in reviews:
            return None
        if self._last_gap >= action.at and Marker.EVENTS_LOST not in verdict.markers:  # it may have been an edit
            verdict = _changed(verdict, markers=[*verdict.markers, Marker.EVENTS_LOST])
        reviewed, approvers, edits = _reviewed(action, cast(list[ev.Review], reviews))
        args = reviewed if args is None else args
        approvers = approvers if approvers and canonical(args) == canonical(reviewed) else ()
        thread, cited = self._thread_of(action), {id for _, id in verdict.candidates}
        ids = {id for person in verdict.people for id in people.ids_of(person)}
        words = [
            each.text
            for each in self._messages.get(thread, {}).values()
            if each.user_id in ids and not each.altered and (each.at <= action.at or each.id in cited)
        ]
        return Request(action.name, args, verdict, thread, approvers, tuple(words), edits, people)

    def with_unlogged(self, verdict: Attribution, unlogged: Iterable[str]) -> Attribution:
        """Return a verdict that also lists whoever may have made an earlier request in words that the log lacks."""
        if (action := self.events.get(verdict.event_id)) is None:
            return verdict
        spoke = {**self._unlogged.get(self._thread_of(action), {}), **dict.fromkeys(unlogged)}
        others = [user for user in spoke if user not in verdict.people]
        if not others or not self._may_answer_earlier(action):
            return verdict
        return _changed(
            verdict,
            method=Method.TURN_CONTEXT,
            confidence=min(verdict.confidence, 0.9),
            relation=Relation.SOME_OF,
            people=(*others, *verdict.people),
            candidates=[*(Candidate(user, action.id) for user in others), *verdict.candidates],
        )

    def _may_answer_earlier(self, action: ev.Event | None) -> bool:
        """Whether a reading with more of the thread's words could find an earlier request behind an action."""
        if not isinstance(action, ev.AgentAction):
            return action is None
        turn = self.events.get(action.turn_id)
        if action.caused_by is None and isinstance(turn, ev.TurnStart) and was_inferred(action, turn):
            cited = cited_by(action) or cited_by(turn)
        elif action.basis == SOLE_NEW_VOICE:
            cited = cited_by(action)
        else:
            launchers = [self.events[id] for id in cited_by(action) if id in self.events]
            return any(self._may_answer_earlier(each) for each in launchers if each.at <= action.at and each != action)
        if isinstance(turn, ev.TurnStart) and turn.history is False:
            return False
        messages = self._messages.get(self._thread_of(action), OrderedDict())
        said = [messages[id].text for id in cited if id in messages]
        # An earlier request behind one action is also behind the later ones that have the same cause.
        alike = (each for each in self.events.values() if isinstance(each, ev.AgentAction) and each.at <= action.at)
        cause = action.caused_by or action.turn_id
        return not all(is_spelled_out(each, said) for each in alike if (each.caused_by or each.turn_id) == cause)

    def _keep(self, thread: Thread, message: ev.Message) -> None:
        limit = MAX_UNTHREADED if thread is None else MAX_MESSAGES
        remember(self._messages.setdefault(thread, OrderedDict()), message.id, message, limit)
        if message.meta and message.meta.get("history"):
            self._unlogged.setdefault(thread, {})[message.user_id] = None

    def _thread_of(self, event: ev.Event) -> Thread:
        turn = self.events.get(event.turn_id) if isinstance(event, ev.AgentAction) else event
        return turn.thread if isinstance(turn, ev.TurnStart) else None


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
