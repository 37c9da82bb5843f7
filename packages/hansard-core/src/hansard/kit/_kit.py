"""An adapter's hold on its sessions."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from hansard._model.errors import HansardError, WriterError
from hansard._model.events import Event, Message
from hansard._queries.guarding import Guard, finished
from hansard._recorder.arguments import usable_id
from hansard._recorder.per_thread import ThreadSessions
from hansard._recorder.session import Session
from hansard.kit._call import Call
from hansard.kit._causes import Voice
from hansard.kit._conversation import Conversation
from hansard.kit._history import StoredMessage, histories_of
from hansard.kit._recent import Recent
from hansard.kit._state import MAX_CONVERSATIONS, MAX_VOICES, KitState
from hansard.kit._values import under_asyncio
from hansard.kit._voices import VoiceCache

_kits: WeakSet["Kit"] = WeakSet()


class Kit(KitState):
    """A kit records for one adapter instance, which puts each callback's body inside `with kit.fence:`.

    No method here or on what it hands out raises, except to stop a tool from starting. Memory is bounded: what is
    forgotten is found in the log again, or becomes UNKNOWN's.
    """

    def __init__(
        self,
        session: Session | ThreadSessions,
        *,
        strict: bool = False,
        guards: Iterable[Guard] | None = None,
        record_metadata: Iterable[str] = (),
    ) -> None:
        super().__init__(session, strict=strict, guards=guards, record_metadata=record_metadata)
        self._conversations: Recent[str | None, Conversation] = Recent(MAX_CONVERSATIONS)
        _kits.add(self)

    def conversation(self, thread: object = None) -> Conversation:
        """Return the conversation with a framework's thread id, of any type. None is the session's own."""
        name = _name_of(thread)
        with self.fence:
            if self._unrecorded:
                self._record_late()
            found = self._conversations.get(name) or self._conversations.put(name, Conversation(self, name))
            found._in_use()
            return found
        return Conversation(self, name)

    async def aconversation(self, thread: object = None) -> Conversation:
        """Do as `conversation` does, but read a new thread's log in another thread. Await this outside the fence."""
        name = _name_of(thread)
        if name in self._conversations or not under_asyncio():
            return self.conversation(thread)
        session = self._session_of(name)  # its histories are kept for as long as it is
        await asyncio.to_thread(_read_ahead, session, name)
        return self.conversation(thread)

    def start(self, call: Call | None, name: str, args: Mapping[str, Any] | None = None) -> None:
        """Do `call.start(args)`, where `call` is None if the adapter failed before it could record the tool `name`."""
        if call is not None:
            call.start(args)
        elif refused := finished(self._guards.refusal(name, None, block=True)):
            raise refused
        else:
            self._stop_unrecorded(name)

    async def astart(self, call: Call | None, name: str, args: Mapping[str, Any] | None = None) -> None:
        """Do as `start` does, but await async guards on this event loop."""
        if call is None:
            self.start(None, name)
        else:
            await call.astart(args)

    def find_current_with(self, find: Callable[[], Call | None]) -> None:
        """Have `hansard.current` ask `find` which call it is running in, if `Call.as_current` cannot wrap a tool."""
        self._guards.find_current = find

    def written_by_others(self) -> Iterator[Event]:
        """Yield the events that other writers have added to `session` since any kit last asked. Reading may raise."""
        return histories_of(self.session).written_by_others()

    def voice_of(self, message: Message) -> Voice:
        """Return the voice for a message from `written_by_others`."""
        stored = StoredMessage(message.id, message.user_id, message.external_id, hash(message.text))
        return self._voices.for_message(message.thread, self.session.sid, stored)

    def close(self) -> None:
        """Cancel the runs that are still open, and write any gap that is owed. The sessions stay open."""
        with self.fence:
            for end in self._open_runs.values():
                end("cancelled")
            self._record_late()
            for session in {self.session, *(each.session for each in self._conversations.values())}:
                session._event_writer.writer.flush()

    def _record_late(self) -> None:
        with suppress(WriterError):  # the failure has been reported, and this is tried again
            for record in self._unrecorded.values():
                record()


def forget_threads(session: Session | ThreadSessions) -> None:
    """Make the kits of `session` forget their threads and messages, as they do under heavy traffic."""
    for kit in list(_kits):
        if kit.sessions is session:
            with kit.fence:
                kit._voices, kit._conversations = VoiceCache(MAX_VOICES), Recent(MAX_CONVERSATIONS)


def _name_of(thread: object) -> str | None:
    return None if thread is None else usable_id(str(thread))


def _read_ahead(session: Session, thread: str | None) -> None:
    with suppress(OSError, HansardError), histories_of(session).read(thread):  # the first use reports the error
        pass
