"""Finds one event from as much of its id as someone typed."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path

from hansard._model.damage import ignore
from hansard._model.errors import HansardError, UsageError
from hansard._model.events import Event
from hansard._model.ids import split_reference
from hansard._model.people import PeopleSource, find_people
from hansard._queries.view import CitedSessions, View
from hansard._store.chain import Key, find_keys
from hansard._store.corrections import corrected
from hansard._store.layout import PathLike, StoredSession, find_sessions, folder_name
from hansard._store.reader import SegmentReader

_LISTED_MATCHES = 5
_LONGEST_SHOWN = 200
# Our ids are random from the first digit. Longer ones tend to open with a timestamp, so more of them is needed.
_OWN_ID_CHARS, _SHORT_CHARS, _SHORT_FOREIGN_CHARS = 20, 10, 16

_Match = tuple[StoredSession, Event]


def locate(path: PathLike, prefix: str, *, key: Key = None, people: PeopleSource = None) -> tuple[View, Event]:
    """The session and the corrected event that `prefix` names: an id, `sid/id`, or the start of just one id.

    `path` is a session or a root. Raises `UsageError` if no event fits, or if several do, listing them.
    """
    view, written = locate_unchecked(path, prefix, key, people)
    if view._state.joins:
        return view, next((event for event in view.stream() if event.id == written.id), written)
    needle = _needle(written.id)
    checked = (event for path in view._log.files for event in view._log.reader(path, ignore).search(needle))
    return view, next(
        corrected([next((each for each in checked if each == written), written)], view._state.corrections)
    )


def locate_unchecked(path: PathLike, prefix: str, key: Key, people: PeopleSource) -> tuple[View, Event]:
    """`locate` for a caller that goes on to read the view: the event is as it was written, and is not checked."""
    sessions = find_sessions(path)
    session, written = _only_match(sessions, prefix, path)
    return View(session, CitedSessions(Path(path).expanduser(), find_keys(key), find_people(people), sessions)), written


def find_event(session: StoredSession, prefix: str) -> Event:
    """The event of one session that `prefix` names, as it was written. It raises as `locate` does."""
    return _only_match([session], prefix, session.folder)[1]


def short_length(ids: Iterable[str]) -> int:
    """How much of each id to show, so that `locate` can tell them apart."""
    ordered = sorted(ids)
    length = _SHORT_CHARS if max(map(len, ordered), default=0) <= _OWN_ID_CHARS else _SHORT_FOREIGN_CHARS
    for first, second in pairwise(ordered):
        while first[:length] == second[:length] and first != second and length < _LONGEST_SHOWN:
            length += 1
    return length


def _only_match(sessions: list[StoredSession], prefix: str, path: PathLike) -> _Match:
    prefix, skipped = prefix.strip(), list[str]()
    if not prefix:
        raise UsageError("the event id is empty: copy one from hansard replay or hansard find")
    sid, local = split_reference(prefix)
    named = [session for session in sessions if sid and sid in (session.sid, folder_name(session.folder))]
    matches = _best(_search(named, local, skipped), local) if local else []
    matches = matches or _best(_search(sessions, prefix, skipped), prefix)
    if not matches:
        unread = f" ({skipped[0]})" if skipped else ""
        raise UsageError(f"no event in {path} has an id that starts with {prefix}{unread}")
    if len(matches) > 1:
        raise _ambiguous(prefix, matches, qualified=len(sessions) > 1)
    return matches[0]


def _needle(prefix: str) -> bytes:
    """Bytes that the line of an event with such an id must hold. Beyond these, writers differ in what they escape."""
    return b'"' + re.split(r"[^\w.:-]", prefix, maxsplit=1, flags=re.ASCII)[0].encode()


def _search(sessions: Iterable[StoredSession], prefix: str, skipped: list[str]) -> Iterator[_Match]:
    needle = _needle(prefix)
    for session in sessions:
        try:
            for segment in session.segments():
                reader = SegmentReader(segment, ignore)
                yield from ((session, event) for event in reader.search(needle) if event.id.startswith(prefix))
        except (HansardError, OSError) as error:
            skipped.append(f"{session.folder} could not be read: {error}")


def _best(matches: Iterable[_Match], prefix: str) -> list[_Match]:
    """The first few distinct matches. A whole id outranks the longer ones that it starts."""
    exact: dict[_Match, None] = {}
    partial: dict[_Match, None] = {}
    for match in matches:
        found = exact if match[1].id == prefix else partial
        if len(found) <= _LISTED_MATCHES:
            found[match] = None
    return list(exact or partial)


def _ambiguous(prefix: str, matches: list[_Match], *, qualified: bool) -> UsageError:
    names = [
        f"{session.sid + '/' if qualified else ''}{event.id} ({event.type})"
        for session, event in islice(matches, _LISTED_MATCHES)
    ]
    more = ", and more" if len(matches) > _LISTED_MATCHES else ""
    return UsageError(f"{prefix} fits several events: {', '.join(names)}{more}")
