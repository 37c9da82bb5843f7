"""An adapter's hold on a session."""

from __future__ import annotations

from contextlib import suppress
from uuid import UUID
from weakref import WeakKeyDictionary, WeakSet

from hansard._model.errors import RecordingError, WriterError
from hansard._model.ids import UNKNOWN
from hansard._plugins import resolve_user
from hansard._recorder import arguments
from hansard._recorder.session import Session
from hansard.kit._call import Call
from hansard.kit._conversation import Conversation
from hansard.kit._fence import Fence
from hansard.kit._history import Histories
from hansard.kit._recent import Recent
from hansard.kit._run import Run
from hansard.kit._values import usable_id
from hansard.kit._voices import VoiceCache

MAX_CONVERSATIONS = 1000
MAX_VOICES = 4000
MAX_OPEN_RUNS = 4000

_histories: WeakKeyDictionary[Session, Histories] = WeakKeyDictionary()
_kits: WeakSet[Kit] = WeakSet()


class Kit:
    """A kit records for one adapter instance, which puts each callback's body inside `with kit.fence:`.

    No method here or on what it hands out raises, except `start` under `strict`. Memory is bounded: what is
    forgotten is found in the log again, or becomes UNKNOWN's.
    """

    def __init__(self, session: Session, *, strict: bool = False) -> None:
        if not isinstance(session, Session):
            raise TypeError(f"session must be what hansard.session() returned, not {type(session).__name__}")
        self.session, self.strict = session, strict
        self.fence = Fence(session._event_writer.writer)
        self._open_runs: Recent[Run, Run] = Recent(MAX_OPEN_RUNS)
        self._unrecorded: Recent[Conversation, Conversation] = Recent(MAX_CONVERSATIONS)
        """The conversations with unanswered messages that a failed write kept out of the log."""
        self._forget_threads()
        _kits.add(self)

    @property
    def failures(self) -> int:
        """How many times recording has failed."""
        return self.fence.failures

    def conversation(self, thread: object = None) -> Conversation:
        """Return the conversation with a framework's thread id, of any type. None is the session's own."""
        name = None if thread is None else usable_id(str(thread))
        with self.fence:
            if self._unrecorded:
                self._record_late()
            return self._conversations.get(name) or self._conversations.put(name, self._new_conversation(name))
        return self._new_conversation(name)

    def start(self, call: Call | None, name: str) -> None:
        """Start `call`, which is None if the adapter failed before it could record the tool `name`.

        Under `strict`, this raises RecordingError for a tool that must not run. Its text is for the model.
        """
        if call is not None:
            call.start()
        elif self.strict:
            raise RecordingError(f"{name} was not run, because Hansard could not record it (strict=True)")

    def user(self, tag: object) -> str:
        """Return the user id that a tag stands for: UNKNOWN unless it is a string, an integer or a UUID."""
        try:
            return arguments.user(str(tag) if isinstance(tag, UUID) else tag)
        except (TypeError, ValueError):
            return UNKNOWN

    def resolve_user(self, framework: str, message: object) -> str:
        """Return who the plugins say sent an untagged message, or UNKNOWN."""
        return self.user(resolve_user(framework, message))

    def close(self) -> None:
        """Cancel the runs that are still open, and write any gap that is owed. The session stays open."""
        with self.fence:
            for run in self._open_runs.values():
                run.end("cancelled")
            self._record_late()
            self.session._event_writer.writer.flush()

    def _record_late(self) -> None:
        with suppress(WriterError):  # the failure has been reported, and this is tried again
            for conversation in self._unrecorded.values():
                conversation._record_late()

    def _forget_threads(self) -> None:
        self._voices = VoiceCache(MAX_VOICES)
        self._conversations: Recent[str | None, Conversation] = Recent(MAX_CONVERSATIONS)

    def _new_conversation(self, thread: str | None) -> Conversation:
        """This is the one place that chooses a thread's session. Runs and calls write to their conversation's."""
        session = self.session
        histories = _histories.get(session) or _histories.setdefault(session, Histories(session))
        return Conversation(self, thread, session, histories)


def forget_threads(session: Session) -> None:
    """Make the kits of `session` forget their threads and messages, as they do under heavy traffic."""
    for kit in list(_kits):
        if kit.session is session:
            with kit.fence:
                kit._forget_threads()
