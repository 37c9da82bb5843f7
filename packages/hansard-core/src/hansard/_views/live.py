"""What `hansard replay --follow` prints."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from hansard._model.events import Correction, Event
from hansard._queries.follow import Arrival, Follower, News, Revision
from hansard._queries.lookup import short_length
from hansard._queries.playback import Concern
from hansard._queries.scan import Unreadable
from hansard._queries.view import unkeyed
from hansard._store.chain import Key
from hansard._store.layout import PathLike
from hansard._views.layout import Layout
from hansard._views.narrator import Narrator
from hansard._views.spelling import to_json, word
from hansard._views.terminal import PLAIN, Style
from hansard._views.transcript import EVENTS_A_PIECE, event_json

_SPEAKER_COLUMNS = 10


def live_transcript(
    path: PathLike,
    *,
    user: str | None = None,
    raw: bool = False,
    key: Key = None,
    style: Style = PLAIN,
    json: bool = False,
) -> Iterator[str]:
    """A transcript that never ends: what is there, then whatever comes. The arguments are those of `transcript`.

    A verdict that changes is given again. With `json`, each line is one JSON object.
    """
    follower, teller = Follower(path, raw=raw), _Teller(user, key, style, json)
    while True:
        told = map(teller.tell, follower.poll())
        while pieces := list(islice(told, EVENTS_A_PIECE)):
            yield "".join(pieces)
        follower.wait()


class _Session:
    def __init__(self, folder: Path, first: Event, user: str | None, key: Key, style: Style) -> None:
        self.sid = first.sid
        self.concern = None if user is None else Concern(user)
        self.unkeyed: set[str] = set()
        id_chars = short_length([first.id])
        layout = Layout(style, margin=id_chars, speakers=_SPEAKER_COLUMNS)
        self.narrator = Narrator(layout, id_chars, unkeyed=self.unkeyed)
        self._folder, self._key = folder, key
        self._checked: set[str] = set()

    def check(self, event: Event) -> None:
        """Look for corrections made without the key, if the event brings one that may not have been looked at."""
        ids = {event.id} if isinstance(event, Correction) else {change["correction_id"] for change in event.corrections}
        if not ids <= self._checked:
            self.unkeyed |= unkeyed(self._folder, self._key)
            self._checked |= ids


class _Teller:
    def __init__(self, user: str | None, key: Key, style: Style, json: bool) -> None:
        self._user, self._key, self._json = user, key, json
        self._layout = Layout(style)
        self._sessions: dict[Path, _Session] = {}
        self._latest: _Session | None = None

    def tell(self, news: News) -> str:
        if isinstance(news, Arrival):
            return self._arrival(news)
        if isinstance(news, Revision):
            return self._revision(news)
        if isinstance(news, Unreadable):
            record = {"hansard": "unreadable"} | news.to_json_dict()
            return to_json(record) + "\n" if self._json else self._layout.heading(f"! cannot read {news}", "red")
        return to_json({"hansard": "damage"} | news.to_json_dict()) + "\n" if self._json else self._layout.damage(news)

    def _arrival(self, news: Arrival) -> str:
        folder, event, verdict = news
        if folder not in self._sessions:
            self._sessions[folder] = _Session(folder, event, self._user, self._key, self._layout.style)
        session = self._sessions[folder]
        if session.concern and not session.concern.admits(event, verdict):
            session.narrator.pass_over(event)
            return ""
        session.check(event)
        if self._json:
            return to_json(event_json(event, verdict, session.unkeyed) | {"hansard": "event"}) + "\n"
        return self._in(session, lambda: session.narrator.tell(event, verdict))

    def _revision(self, news: Revision) -> str:
        session, verdict = self._sessions[news.folder], news.verdict
        if session.concern and not session.concern.admits_revised(verdict):
            return ""
        if self._json:
            record = {"hansard": "revision", "sid": session.sid, "id": verdict.event_id, "was": news.was}
            return to_json(record | {"attribution": verdict.to_json_dict()}) + "\n"
        return self._in(session, lambda: session.narrator.revise(verdict, news.was))

    def _in(self, session: _Session, tell: Callable[[], str]) -> str:
        if session is not self._latest:
            session.narrator.announce(f"session {word(session.sid)}")
        if text := tell():
            self._latest = session
        return text
