"""What a kit's conversations, runs and calls share."""

from collections.abc import Callable, Iterable
from uuid import UUID

from hansard._model.errors import RecordingError
from hansard._model.ids import UNKNOWN
from hansard._plugins import resolve_user
from hansard._queries.guarding import Guard
from hansard._recorder import arguments
from hansard._recorder.per_thread import ThreadSessions
from hansard._recorder.session import Session
from hansard.kit._fence import Fence
from hansard.kit._guards import Guards
from hansard.kit._links import metadata_keys
from hansard.kit._recent import Recent
from hansard.kit._recent_texts import RecentTexts
from hansard.kit._voices import VoiceCache

MAX_CONVERSATIONS = 1000
MAX_VOICES = 4000
MAX_TEXTS = 4000
MAX_OPEN_RUNS = 4000


class KitState:
    """The state is the part of a `Kit` that needs no conversation: its sessions, its fence and its memory."""

    def __init__(
        self,
        session: Session | ThreadSessions,
        *,
        strict: bool = False,
        guards: Iterable[Guard] | None = None,
        record_metadata: Iterable[str] = (),
    ) -> None:
        if not isinstance(session, Session | ThreadSessions):
            wanted = "what hansard.session() returned, or hansard.per_thread()"
            raise TypeError(f"session must be {wanted}, not {type(session).__name__}")
        self.sessions, self.strict = session, strict
        self._metadata_keys = metadata_keys(record_metadata)
        self.session = self._session_of(None)
        self.fence = Fence(self.session._event_writer.writer)
        self._guards = Guards(guards)
        self._guards.prepare(self.session)
        self._voices = VoiceCache(MAX_VOICES)
        self._texts = RecentTexts(MAX_TEXTS)
        self._open_runs: Recent[object, Callable[[str], None]] = Recent(MAX_OPEN_RUNS)
        """Each run that has not ended, with the function that ends it."""
        self._unrecorded: Recent[object, Callable[[], None]] = Recent(MAX_CONVERSATIONS)
        """Each thread whose unanswered messages a failed write kept out of the log, with the function to try again."""

    @property
    def failures(self) -> int:
        """How many times recording has failed."""
        return self.fence.failures

    def is_guarded(self, tool: str) -> bool:
        """Return whether any guard covers the tool with this name."""
        return self._guards.cover(tool)

    def user(self, tag: object) -> str:
        """Return the user id that a tag stands for: UNKNOWN unless it is a string, an integer or a UUID."""
        try:
            return arguments.user(str(tag) if isinstance(tag, UUID) else tag)
        except (TypeError, ValueError):
            return UNKNOWN

    def resolve_user(self, framework: str, message: object) -> str:
        """Return who the plugins say sent an untagged message, or UNKNOWN."""
        return self.user(resolve_user(framework, message))

    def _session_of(self, thread: str | None) -> Session:
        return self.sessions if isinstance(self.sessions, Session) else self.sessions.session(thread)

    def _stop_unrecorded(self, name: str) -> None:
        if self.strict:
            raise RecordingError(f"{name} was not run, because Hansard could not record it (strict=True)")
