"""Follows sessions while they are being written: it refreshes their views, and compares what they say."""

import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import fields
from operator import attrgetter
from pathlib import Path
from sys import intern
from typing import NamedTuple

from hansard._attribution.verdict import Attribution
from hansard._model.damage import Damage, missing_key
from hansard._model.errors import HansardError
from hansard._model.events import AgentActionResult, Event, Review
from hansard._model.people import PeopleSource, find_people
from hansard._queries.scan import Unreadable
from hansard._queries.view import CitedSessions, View
from hansard._store.chain import Key, find_keys
from hansard._store.layout import PathLike, SessionFinder, StoredSession, change_stamp
from hansard._store.storage import FileState, plain_name

_LOADED_SESSIONS = 256
_IDLE_SHARE = 0.1
"""The most of one core to spend on looking for news, in a root so large that looking takes a while."""

_verdict_fields = attrgetter(*(field.name for field in fields(Attribution)), "lead")


class Arrival(NamedTuple):
    """A new event, with its verdict as it now stands."""

    folder: Path
    event: Event
    verdict: Attribution | None


class Revision(NamedTuple):
    """A verdict that has changed in any way since it was given, after a review, a correction or a late event."""

    folder: Path
    verdict: Attribution
    was: str
    """The statement that it replaces."""


News = Arrival | Revision | Damage | Unreadable


class Follower:
    """Watches a session or a root, which may still be empty, for new events, segments and sessions.

    The first `poll` gives all that is there, and each later one what is new. The options are as for `load`.
    """

    def __init__(self, path: PathLike, *, raw: bool = False, key: Key = None, people: PeopleSource = None) -> None:
        self._finder, self._raw = SessionFinder(path), raw
        self._cited = CitedSessions(self._finder.root, find_keys(key), find_people(people))
        self._followed: dict[str, _FollowedSession] = {}
        self._loaded: OrderedDict[_FollowedSession, None] = OrderedDict()
        self._looking_s = 0.0

    def poll(self) -> Iterator[News]:
        """What has happened since the last call. Read it to its end before calling again."""
        began, quiet = time.process_time(), True
        sessions = self._finder.sessions()
        self._cited.trim()
        self._cited.know(sessions)
        self._cited.refresh()
        known = self._followed
        self._followed = {each.sid: known.get(each.sid) or _FollowedSession(self._cited) for each in sessions}
        for session, followed in zip(sessions, self._followed.values(), strict=True):
            if followed.may_have_news(session):
                quiet = False
                yield from followed.poll(session, raw=self._raw)
                self._loaded[followed] = None
                self._loaded.move_to_end(followed)
                if len(self._loaded) > _LOADED_SESSIONS:
                    self._loaded.popitem(last=False)[0].view = None
        self._looking_s = time.process_time() - began if quiet else self._looking_s

    def wait(self, seconds: float = 0.2) -> None:
        """Sleep until it is time to poll again."""
        time.sleep(max(seconds, self._looking_s / _IDLE_SHARE))

    def expected_bytes(self, sid: str) -> int:
        """Roughly how large a session was at the last poll."""
        return self._followed[sid].expected_bytes if sid in self._followed else 0


class _FollowedSession:
    """What has been given of one session. That outlasts its view, so that a new view can be compared with it."""

    def __init__(self, cited: CitedSessions) -> None:
        self.view: View | None = None
        self.expected_bytes = 0
        self._cited = cited
        self._files: dict[Path, FileState] = {}
        self._stamps: list[int | None] = [None]
        self._torn: set[Path] = set()
        self._cites: list[str] = []
        self._compared_at = (-1, -1)
        """The attributor's revision and the cited sessions' generation, when the verdicts were last compared."""
        self._given: dict[str, int] = {}
        """The highest `seq` given of each writer."""
        self._verdicts: dict[str, tuple[str, int]] = {}
        """The statement of each verdict that was given, and a hash of all of it."""
        self._reported: set[Damage | Unreadable] = set()

    def may_have_news(self, session: StoredSession) -> bool:
        """Whether its files or the sessions that it cites may have changed. It costs a `stat` for each file."""
        try:
            stamps, self._stamps = self._stamps, [change_stamp(folder) for folder in session.folders]
            if None in stamps or stamps != self._stamps or any(FileState.of(p) != s for p, s in self._files.items()):
                return True
        except OSError:
            return True
        return bool(self._cites) and self._compared_at[1] != self._cited.generation

    def poll(self, session: StoredSession, *, raw: bool) -> Iterator[News]:
        problems: list[Damage | Unreadable] = []
        try:
            news = self.view.refresh(session) if self.view else None
            view = self.view = self.view or View(session, self._cited, raw=raw)
            problems += self._shortened(view._log.files)
            self._files, self.expected_bytes = view._log.files, view._log.expected_bytes
            yield from self._news(view, news)
            found = view.damage
            problems += [damage for damage in found if damage.is_problem]
            problems += missing_key(view.folder, view.needs_key)
            self._torn = {damage.path for damage in found if damage.torn}
        except FileNotFoundError:  # removed while it was being listed; the next poll settles it
            self.view, self._stamps = None, [None]
        except (HansardError, OSError) as error:
            self.view = None
            problems.append(Unreadable(session.folder, str(error)))
        yield from (problem for problem in problems if problem not in self._reported)
        self._reported.update(problems)

    def _news(self, view: View, news: Iterable[tuple[Event, Attribution | None]] | None) -> Iterator[News]:
        self._cites = view._cited_sids()
        self._cited.refresh(self._cites, raw=view.raw)
        if self._cites and news is not None and self._compared_at[1] != self._cited.generation:
            view._reconsider()
        now = (view._attributor.revision, self._cited.generation if self._cites else -1)
        whole = news is None or now != self._compared_at
        self._compared_at = now
        given, reviewed = dict(self._given), []
        for event, verdict in view.walk() if whole or news is None else news:
            if not whole or event.seq > given.get(event.w, 0) or (verdict and event.id not in self._verdicts):
                self._given[event.w] = max(event.seq, self._given.get(event.w, 0))
                if verdict:
                    self._note(verdict)
                yield Arrival(view.folder, event, verdict)
                reviewed += [event.action_id] if isinstance(event, Review | AgentActionResult) else []
            elif verdict:
                yield from self._revision(view, verdict)
        for verdict in filter(None, map(view.verdict, reviewed)):
            yield from self._revision(view, verdict) if verdict.reviews else ()

    def _revision(self, view: View, verdict: Attribution) -> Iterator[Revision]:
        was = self._verdicts[verdict.event_id]
        if was != self._note(verdict):
            yield Revision(view.folder, verdict, was[0])

    def _note(self, verdict: Attribution) -> tuple[str, int]:
        values = [tuple(value) if isinstance(value, list) else value for value in _verdict_fields(verdict)]
        noted = self._verdicts[verdict.event_id] = intern(verdict.statement()), hash(tuple(values))
        return noted

    def _shortened(self, files: dict[Path, FileState]) -> Iterator[Damage]:
        """The segments that have lost lines since the last poll."""
        names = {plain_name(path.name) for path in files}  # one that was moved or compressed has lost none
        for path, then in self._files.items():
            taken_back = path in self._torn  # a writer removes a line that it could not finish
            if plain_name(path.name) not in names or (files.get(path, then).size < then.size and not taken_back):
                yield Damage(path, 0, "it was cut short or removed while it was being followed")
