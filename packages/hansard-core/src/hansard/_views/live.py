"""What `hansard replay --follow` prints."""

from collections import ChainMap
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from hansard._attribution.verdict import Attribution
from hansard._model.events import ParticipantJoin
from hansard._model.people import People, PeopleSource, find_people
from hansard._queries.find.filters import AnyOf
from hansard._queries.follow import Arrival, Follower, News, Revision
from hansard._queries.lookup import short_length
from hansard._queries.replay import TRACED_BYTES, EventFilter, Selection
from hansard._queries.scan import Unreadable
from hansard._store.chain import Key
from hansard._store.layout import PathLike
from hansard._views.event_formatter import EventFormatter
from hansard._views.formatting import to_json, word
from hansard._views.layout import Layout
from hansard._views.terminal import PLAIN, Style
from hansard._views.transcript import EVENTS_A_PIECE, event_json

_SPEAKER_COLUMNS = 10


def live_transcript(
    path: PathLike,
    *,
    user: AnyOf = None,
    thread: AnyOf = None,
    raw: bool = False,
    key: Key = None,
    people: PeopleSource = None,
    style: Style = PLAIN,
    json: bool = False,
) -> Iterator[str]:
    """A transcript that never ends: what is there, then whatever comes. The arguments are those of `transcript`.

    A verdict that changes is given again. With `json`, each line is one JSON object.
    """
    known = find_people(people)
    follower = Follower(path, raw=raw, key=key, people=known)
    printer = _LivePrinter(follower, Selection.of(user, thread, known), known, style, json)
    while True:
        told = map(printer.text, follower.poll())
        while pieces := list(islice(told, EVENTS_A_PIECE)):
            yield "".join(pieces)
        follower.wait()


class _LiveSession:
    """What is needed to print one session's further events."""

    def __init__(self, sid: str, some_id: str, selection: Selection, people: People, style: Style) -> None:
        self.sid = sid
        self.wanted = EventFilter(selection)
        self.joined: dict[str, str] = {}
        id_chars = short_length([some_id])
        layout = Layout(style, margin=id_chars, speakers=_SPEAKER_COLUMNS)
        self.formatter = EventFormatter(layout, id_chars, names=ChainMap(people.names, self.joined))
        self.printed: dict[str, int] = {}
        """A hash of how each verdict read when it was last printed."""


class _LivePrinter:
    """Turns a follower's news into text."""

    def __init__(self, follower: Follower, selection: Selection, people: People, style: Style, json: bool) -> None:
        self._follower, self._selection, self._people, self._json = follower, selection, people, json
        self._layout = Layout(style)
        self._sessions: dict[Path, _LiveSession] = {}
        self._latest: _LiveSession | None = None

    def text(self, news: News) -> str:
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
            self._sessions[folder] = _LiveSession(
                event.sid, event.id, self._selection, self._people, self._layout.style
            )
        session = self._sessions[folder]
        if isinstance(event, ParticipantJoin) and event.display_name and not event.altered:
            session.joined[event.user_id] = event.display_name
        if not session.wanted.admits(event, verdict):
            session.formatter.pass_over(event)
            return ""
        session.formatter.sources = self._follower.expected_bytes(session.sid) <= TRACED_BYTES
        if verdict:
            session.printed[verdict.event_id] = _wording(verdict)
        if self._json:
            return to_json(event_json(event, verdict) | {"hansard": "event"}) + "\n"
        return self._in(session, lambda: session.formatter.format(event, verdict))

    def _revision(self, news: Revision) -> str:
        session, verdict = self._sessions.get(news.folder), news.verdict
        if session is None:  # its folder has moved
            session = self._sessions[news.folder] = _LiveSession(
                news.folder.name, verdict.event_id, self._selection, self._people, self._layout.style
            )
        if not session.wanted.admits_revised(verdict):
            return ""
        if self._json:
            record = {"hansard": "revision", "sid": session.sid, "id": verdict.event_id, "was": news.was}
            return to_json(record | {"attribution": verdict.to_json_dict()}) + "\n"
        if session.printed.get(verdict.event_id) == _wording(verdict):  # a review is printed where it comes
            return ""
        session.printed[verdict.event_id] = _wording(verdict)
        return self._in(session, lambda: session.formatter.revise(verdict, news.was))

    def _in(self, session: _LiveSession, write: Callable[[], str]) -> str:
        if session is not self._latest:
            session.formatter.announce(f"session {word(session.sid)}")
        if text := write():
            self._latest = session
        return text


def _wording(verdict: Attribution) -> int:
    return hash((verdict.statement(), verdict.how, *verdict.cautions))
