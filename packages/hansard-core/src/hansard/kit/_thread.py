"""What a thread's runs and calls share: its session, and the voices that wait for an answer."""

from collections.abc import Iterable, Sequence
from typing import Any

from hansard._model.ids import UNKNOWN, new_id
from hansard._recorder.refs import CauseRef
from hansard._recorder.session import Session
from hansard._store.segment import Fields
from hansard.kit._causes import MAX_CAUSES, Hints, Launcher, Voice, authors_of, capped, hints_for
from hansard.kit._history import REOPENED, Version, histories_of
from hansard.kit._index import bucket_of
from hansard.kit._state import KitState
from hansard.kit._values import as_logged, usable_key

MAX_UNLOGGED = 200


class ThreadState:
    """The state is the part of a `Conversation` that needs no run."""

    def __init__(self, kit: KitState, thread: str | None) -> None:
        self.kit, self.thread = kit, thread
        self.state: Any = None
        self._unlogged: dict[str, None] = {}
        """The authors of messages that the model sees and this log lacks."""
        self._heard: dict[str, int] = {}
        """Each speaker, with how many segments had gone by their first message, or -1 if one was not written."""
        self._just_noted = False
        """Whether the adapter has named those authors since the last run began."""
        self._prompts: list[str] = []
        """The checksums of the host's own prompts that were noted since the last run began."""
        self._session = session = kit._session_of(thread)
        self._writer, self._histories = session._event_writer.writer, histories_of(session)
        self._position: str | None = None
        """Where this conversation's last run to end left the thread."""
        self._bucket = bucket_of(thread and session._event_writer.label(thread))
        self._unanswered: dict[Voice, None] = {}
        """The history's unanswered voices when it was last read, and those of this conversation's runs since."""
        self._version: Version | None = Version()
        """The version of the history that `_unanswered` accounts for."""

    @property
    def session(self) -> Session:
        """The session that holds the thread."""
        self._in_use()
        return self._session

    def _has_reply(self, text: str, *, within: int) -> bool:
        """Return whether the agent said `text` in one of the last `within` logged runs that had a reply."""
        with self.kit.fence, self._histories.read(self.thread, whole=True) as history:
            words = hash(as_logged(self.session, "text", text))
            return any(words in replies for replies in history.replies[-within:])
        return False

    def _note_heard(self, user: str, *, written: bool) -> None:
        user = user if user in self._heard or len(self._heard) < MAX_UNLOGGED else UNKNOWN
        self._heard[user] = self._heard.get(user, self._writer.segments_gone) if written else -1

    def _missing_speakers(self) -> tuple[str, ...]:
        """Return who said something in the thread that the log may lack: elsewhere, or in lines that were lost."""
        gone = self._writer.segments_gone
        return (*self._unlogged, *[user for user, before in list(self._heard.items()) if before < gone])

    def _in_use(self) -> None:
        """Have a failure in the fence's current block reported in this thread's session."""
        if self._writer is not self.kit.fence.writer:
            self.kit.fence.use(self._writer)

    def _hints(self, causes: Sequence[Voice | Launcher]) -> Hints:
        return hints_for(causes, self._record_placeholder)

    def _ids_of(self, causes: Iterable[Voice | Launcher]) -> list[str]:
        """Return the ids of those of `causes` that are in the log."""
        return [self._session._event_writer.cite(cause.ref) for cause in causes if cause.ref]

    def _position_label(self, position: object) -> str | None:
        key = usable_key(position)
        return key and self._session._event_writer.label(key)

    def _leave_at(self, position: object, causes: Iterable[Voice | Launcher], calls: Iterable[Launcher]) -> Fields:
        """Note where a run leaves the thread, and return the fields that tell a reader what was waiting there."""
        self._position = self._position_label(position)
        if self._position is None:
            return {}
        cite, authors = (
            self._session._event_writer.cite,
            authors_of(causes, self._record_placeholder),
        )
        waiting = {"unanswered": {cite(ref): user for ref, user in authors.items()}, "open_calls": self._ids_of(calls)}
        return {"position": self._position, **{name: ids for name, ids in waiting.items() if ids}}

    def _record_placeholder(self, voice: Voice) -> CauseRef:
        session = self.session
        with self.kit.fence:
            text, meta = f"[{voice.why_unknown}]", {"placeholder": True}
            ids: Fields | None = None
            if voice._stands_for:
                position, stale = voice._stands_for
                ids = {"restated": True, "position": position, "replaces": self._ids_of(stale)}
                ids |= {"abandons": True} if voice._abandons else {}
            voice.ref = session.message(user_id=UNKNOWN, text=text, thread=self.thread, meta=meta, _ids=ids)
            self.kit._voices.note_recorded(voice)
        return voice.ref or CauseRef(session.sid, new_id("m"))  # an id that never resolves still reads as "anyone's"

    def _record_unanswered(self, voices: list[Voice]) -> None:
        """Write that `voices` are unanswered. If that fails, the kit tries again once the log can be written."""
        self.kit._unrecorded.put(self, self._record_late)
        self.session.turn(self._hints(voices).context, thread=self.thread).end(REOPENED)
        self.kit._unrecorded.pop(self)

    def _record_late(self) -> None:
        """Write what stayed unanswered while the log could not be written, for the next process to find."""
        self.session._event_writer.writer.flush()
        self.kit._unrecorded.pop(self)
        if voices := [voice for voice in self._unanswered if not voice.answered]:
            self._record_unanswered(voices)

    def _await_answer(self, causes: Iterable[Voice | Launcher]) -> None:
        for cause in causes:
            if isinstance(cause, Voice) and not cause.answered:
                self._unanswered[cause] = None
        if len(self._unanswered) > MAX_CAUSES:
            self._unanswered = dict.fromkeys(capped(self._unanswered))
        # The count tells the thread's other conversations to read the log. This one knows what it did.
        self._histories.count_change(self._bucket)
        if self._version:
            self._version.changes += 1

    def _set_answered(self, causes: Iterable[Voice | Launcher], answered: bool) -> None:
        voices = [cause for cause in causes if isinstance(cause, Voice)]
        for voice in voices:
            voice.answered = answered
            if answered:
                self._unanswered.pop(voice, None)
        self._await_answer(voices)
