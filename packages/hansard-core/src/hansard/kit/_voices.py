"""Keeps one `Voice` for each recent message, so that an ordinary run never looks in the log."""

from weakref import WeakValueDictionary

from hansard._model.ids import split_reference
from hansard._recorder.refs import CauseRef
from hansard.kit._causes import Voice
from hansard.kit._history import StoredMessage
from hansard.kit._recent import Recent


class VoiceCache:
    """The cache finds a kit's recent voices by key or by text, and any that is still in use by its id in the log."""

    def __init__(self, limit: int) -> None:
        self._by_author: Recent[tuple[str | None, str, str], Voice] = Recent(limit)
        self._newest: Recent[tuple[str | None, str | int | None], Voice] = Recent(limit)
        self._by_id: WeakValueDictionary[str, Voice] = WeakValueDictionary()

    def add(self, thread: str | None, user: str, voice: Voice) -> Voice:
        """Remember `voice` as the thread's newest with its key and with its text."""
        if voice.key is not None:
            self._by_author.put((thread, voice.key, user), voice)
            self._newest.put((thread, voice.key), voice)
        return self._newest.put((thread, voice._words), voice)

    def note_recorded(self, voice: Voice) -> None:
        """Remember the id that `voice` has in the log."""
        if voice.ref:
            self._by_id[voice.ref.id] = voice

    def find(self, thread: str | None, key: str | None, user: str | None, words: int | None) -> Voice | None:
        """Return the newest remembered voice that matches whatever is given."""
        theirs = self._by_author.get((thread, key, user)) if key is not None and user is not None else None
        known = theirs or self._newest.get((thread, key or words))
        # A message that could not be recorded is theirs all the same, though it counts as UNKNOWN's.
        if known and words in (None, known._words) and (theirs or user in (None, known.user_id)):
            return known
        return None

    def for_message(self, thread: str | None, sid: str, message: StoredMessage) -> Voice:
        """Return the one voice that stands for a message in the log, with the author that the log now gives."""
        home, id = split_reference(message.id)
        voice = self._by_id.get(id)
        if voice is None:
            voice = Voice(message.user_id, CauseRef(home or sid, id), message.key, _words=message.words)
            self.note_recorded(voice)
            if voice.key is not None and (thread, voice.key, voice.user_id) not in self._by_author:
                self._by_author.put((thread, voice.key, voice.user_id), voice)
        voice.user_id = message.user_id
        voice.from_history |= message.from_history
        return voice

    def remember_match(self, thread: str | None, key: str | None, words: int | None, voice: Voice) -> Voice:
        """Remember that the log's newest message with this key, or else this text, is `voice`."""
        voice.key, voice._words = key or voice.key, words or voice._words  # the log holds them redacted
        return self._newest.put((thread, key or words), voice)
