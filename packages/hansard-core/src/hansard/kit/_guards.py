"""Puts a kit's calls to its guards, and tells a running tool who is behind it."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from hashlib import sha256
from typing import Any, Protocol
from weakref import WeakKeyDictionary, WeakSet

from hansard._model import payload
from hansard._model.errors import HansardError, NoCurrentCallError, Refused
from hansard._model.people import People, find_people
from hansard._plugins import serialize
from hansard._queries.guarding import (
    Guard,
    LoggedRequest,
    Request,
    canonical,
    checked_guards,
    covering,
    decide,
    name_of,
)
from hansard._queries.live import LiveRequests
from hansard._recorder.session import Session
from hansard._store.chain import find_keys
from hansard._store.layout import StoredSession
from hansard.kit._recent import Recent
from hansard.kit._values import as_logged, under_asyncio

MAX_DIGESTS = 10_000
MAX_TOOLS = 1024

_logger = logging.getLogger("hansard")
_live: WeakKeyDictionary[Session, LiveRequests] = WeakKeyDictionary()


@dataclass(slots=True)
class LoggedCall:
    """A logged call holds where an action is, the arguments about to run, and who spoke in words that the log lacks."""

    session: Session
    thread: str | None
    action_id: str
    name: str
    args: Mapping[str, Any]
    unlogged: tuple[str, ...]
    before_schema: Mapping[str, Any] | None
    """What a reviewer saw, if the tool's schema has coerced that into `args`."""


class RunningCall(Protocol):
    """What `current` needs of a call."""

    _began: float | None

    def request(self) -> Request: ...


class Guards:
    """The guards of one kit. `find_current` is its adapter's way to find the call that some code is running in."""

    def __init__(self, guards: Iterable[Guard] | None) -> None:
        self.all = checked_guards(guards)
        self._covering = lru_cache(MAX_TOOLS)(partial(covering, self.all))
        self.find_current: Callable[[], RunningCall | None] | None = None
        self._digests: Recent[str, bytes] = Recent(MAX_DIGESTS)
        """A digest of the whole arguments of each guarded action and edit. The log's may be redacted or cut."""
        _of_every_kit.add(self)

    @cached_property
    def _people(self) -> People:
        return find_people(None)

    def cover(self, tool: str) -> bool:
        """Return whether any of them has a say on a tool."""
        return bool(self.all and self._covering(tool))

    def prepare(self, session: Session) -> None:
        """Read a session's log now, so that no call waits for it."""
        if self.all:
            people = self._people  # a bad file raises here
            with suppress(HansardError, OSError):  # the first call meets the same error, and is refused
                _live_requests(session, people).catch_up(session._event_writer.writer.last_segment)

    def note_args(self, tool: str, event_id: str, args: Mapping[str, Any]) -> None:
        """Remember the arguments that were requested or edited in, which are what a reviewer would approve."""
        if self.cover(tool):
            self._digests.put(event_id, _digest(args))

    def request(self, call: LoggedCall) -> Request:
        """Return a call's request, with its real arguments."""
        writer = call.session._event_writer
        logged = _live_requests(call.session, self._people).request(
            call.thread and writer.label(call.thread), call.action_id, call.unlogged, writer.writer.last_segment
        )
        approvers = logged.approvers and self._approvers(call, logged)
        args = dict(call.args)
        return Request(call.name, args, logged.verdict, call.thread, approvers, logged.edits, self._people, logged)

    def _approvers(self, call: LoggedCall, logged: LoggedRequest) -> tuple[str, ...]:
        """Return who approved the arguments that are about to run, including any part of them that the log lacks."""
        shown = call.args if call.before_schema is None else call.before_schema
        redacted = as_logged(call.session, "args", dict(shown))
        if _with_secrets(shown) != redacted or "[CUT: " in canonical(redacted):
            edits = [id for _, decision, id in logged.verdict.reviews if decision == "edited"]
            if self._digests.get(edits[-1] if edits else call.action_id) != _digest(shown):
                return ()
        return logged.approvers_of(redacted)

    async def refusal(self, tool: str, call: LoggedCall | None, *, block: bool) -> Refused | None:
        """Return why a tool must not run, if it must not. `call` is None if it could not be recorded."""
        if not (guards := self._covering(tool)):
            return None
        if call is None:
            return Refused(tool, name_of(guards[0]), "Hansard could not record it")
        try:
            on_loop = not block and under_asyncio()  # where reading the log would hold up other runs
            request = await asyncio.to_thread(self.request, call) if on_loop else self.request(call)
        except Exception as error:
            _logger.exception("Hansard could not read who asked for %s, so it is refused", tool)
            return Refused(
                tool, name_of(guards[0]), f"Hansard could not read who asked for it ({type(error).__name__})"
            )
        return await decide(guards, request, block=block)


_of_every_kit: WeakSet[Guards] = WeakSet()
_current: ContextVar[RunningCall | None] = ContextVar("_current", default=None)


def current() -> Request:
    """Return the request of the tool call that this code is running in. Raise NoCurrentCallError if there is none."""
    finders = filter(None, [guards.find_current for guards in list(_of_every_kit)])
    running = [call for call in (_current.get(), *(find() for find in finders)) if call and call._began is not None]
    if not running:
        raise NoCurrentCallError(
            "no tool call that Hansard records is running here: call hansard.current() inside a tool, "
            "and start the tool's own threads with contextvars.copy_context().run"
        )
    return max(running, key=lambda call: call._began or 0).request()  # one framework's tool may run another's agent


@contextmanager
def as_current(call: RunningCall) -> Iterator[None]:
    """Return a block in which `current` gives this call."""
    token = _current.set(call)
    try:
        yield
    finally:
        _current.reset(token)


def _live_requests(session: Session, people: People) -> LiveRequests:
    if (live := _live.get(session)) is None:
        own = session._event_writer.keys
        keys = find_keys([*own, *(find_keys(None) or ())]) if own else None
        live = _live.setdefault(session, LiveRequests(StoredSession(session.sid, (session.dir,)), keys, people))
    return live


def _with_secrets(args: Mapping[str, Any]) -> object:
    return json.loads(payload.encode({"args": dict(args)}, None, serialize))["args"]


def _digest(args: Mapping[str, Any]) -> bytes:
    """Return a digest of some arguments with their secrets."""
    try:
        text = canonical(args)
    except Exception:  # they are not plain JSON values
        text = canonical(_with_secrets(args))
    return sha256(text.encode()).digest()
