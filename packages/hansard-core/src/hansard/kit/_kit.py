"""An adapter's hold on a session."""

from __future__ import annotations

from hashlib import sha256
from uuid import UUID
from weakref import WeakKeyDictionary

from hansard._model.ids import UNKNOWN
from hansard._plugins import resolve_user
from hansard._recorder import arguments
from hansard._recorder.session import Session
from hansard.kit._causes import Voice
from hansard.kit._conversation import Conversation
from hansard.kit._fence import Fence
from hansard.kit._recall import Recall
from hansard.kit._recent import Recent
from hansard.kit._run import Run

MAX_CONVERSATIONS = 1000
MAX_VOICES = 4000
MAX_OPEN_RUNS = 4000

_recalls: WeakKeyDictionary[Session, Recall] = WeakKeyDictionary()


class Kit:
    """Make one for each adapter instance, and put each callback's body inside `with kit.fence:`.

    No method here or on what it hands out raises, except `Call.start` under `strict`. Memory is bounded: what is
    forgotten is found in the log again, or becomes UNKNOWN's.
    """

    def __init__(self, session: Session, *, strict: bool = False) -> None:
        if not isinstance(session, Session):
            raise TypeError(f"session must be what hansard.session() returned, not {type(session).__name__}")
        self.session, self.strict = session, strict
        self.fence = Fence(session._event_writer.writer)
        self._voices: Recent[tuple[str | None, str, str], Voice] = Recent(MAX_VOICES)
        self._latest: Recent[tuple[str | None, str | int], Voice] = Recent(MAX_VOICES)
        """A thread's newest message with a key, or with a text's hash."""
        self._open_runs: Recent[Run, Run] = Recent(MAX_OPEN_RUNS)
        self._recall = _recalls.get(session) or _recalls.setdefault(session, Recall(session._event_writer))
        self._recall.kits += 1
        self._conversations: Recent[str | None, Conversation] = Recent(MAX_CONVERSATIONS)

    @property
    def failures(self) -> int:
        """How many times recording has failed."""
        return self.fence.failures

    def conversation(self, thread: object = None) -> Conversation:
        """The conversation with a framework's thread id, of any type. None is the session's own."""
        name = None if thread is None else str(thread)
        if name is not None and not (name.strip() and len(name) <= arguments.MAX_ID_CHARS):  # the recorder would refuse
            name = f"{name[:64]}#{sha256(ascii(name).encode()).hexdigest()[:16]}"
        with self.fence:
            return self._conversations.get(name) or self._conversations.put(name, Conversation(self, name))
        return Conversation(self, name)

    def user(self, tag: object) -> str:
        """The user id that a tag stands for: UNKNOWN unless it is a string, an integer or a UUID."""
        try:
            return arguments.user(str(tag) if isinstance(tag, UUID) else tag)
        except (TypeError, ValueError):
            return UNKNOWN

    def resolve_user(self, framework: str, message: object) -> str:
        """Who the plugins say sent an untagged message, or UNKNOWN."""
        return self.user(resolve_user(framework, message))

    def close(self) -> None:
        """Cancel the runs that are still open, and write any gap that is owed. The session stays open."""
        with self.fence:
            for run in self._open_runs.values():
                run.end("cancelled")
            self.session._event_writer.writer.flush()

    def _others(self) -> object:
        """None if the log may differ from this kit's memory. Otherwise it stays equal while nobody else writes."""
        return None if self.failures or self._recall.kits > 1 else self._recall.others()
