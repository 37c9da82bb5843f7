"""Finds one event from as much of its id as someone typed."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path

from hansard._model.errors import HansardError, UsageError
from hansard._model.events import Event
from hansard._queries.view import View
from hansard._store.corrections import corrected
from hansard._store.layout import PathLike, is_session, segments, sessions
from hansard._store.log import Log, ignore
from hansard._store.reader import SegmentReader

_LISTED_MATCHES = 5
_LONGEST_SHOWN = 200
# Our ids are random from the first digit. Longer ones tend to open with a timestamp, so more of them is needed.
_OWN_ID_CHARS, _SHORT_CHARS, _SHORT_FOREIGN_CHARS = 20, 10, 16

_Match = tuple[Path, Event]


def locate(path: PathLike, prefix: str) -> tuple[View, Event]:
    """The session and the corrected event that `prefix` names: an id, `sid/id`, or the start of just one id.

    `path` is a session or a root. Raises `UsageError` if no event fits, or if several do, listing them.
    """
    prefix = prefix.strip()
    if not prefix:
        raise UsageError("the event id is empty: copy one from hansard replay or hansard find")
    skipped: list[str] = []
    matches = _best(_search(sessions(path), prefix, skipped), prefix)
    sid, _, local = prefix.partition("/")
    if not matches and local:
        found = _search(sessions(path), local, skipped)
        matches = _best((match for match in found if sid in (match[0].name, match[1].sid)), local)
        matches = [match for match in matches if match[0].name == sid] or matches  # a copy has the same sid
    if not matches:
        unread = f" ({skipped[0]})" if skipped else ""
        raise UsageError(f"no event in {path} has an id that starts with {prefix}{unread}")
    if len(matches) > 1:
        raise _ambiguous(prefix, matches, qualified=not is_session(path))
    folder, written = matches[0]
    return View(folder), next(corrected([written], Log(folder).corrections()))


def short_length(ids: Iterable[str]) -> int:
    """How much of each id to show, so that `locate` can tell them apart."""
    ordered = sorted(ids)
    length = _SHORT_CHARS if max(map(len, ordered), default=0) <= _OWN_ID_CHARS else _SHORT_FOREIGN_CHARS
    for first, second in pairwise(ordered):
        while first[:length] == second[:length] and first != second and length < _LONGEST_SHOWN:
            length += 1
    return length


def _search(folders: Iterable[Path], prefix: str, skipped: list[str]) -> Iterator[_Match]:
    # Beyond these characters, writers differ in what they escape.
    needle = b'"' + re.split(r"[^\w.:-]", prefix, maxsplit=1, flags=re.ASCII)[0].encode()
    for folder in folders:
        try:
            for segment in segments(folder):
                reader = SegmentReader(segment, ignore)
                yield from ((folder, event) for event in reader.search(needle) if event.id.startswith(prefix))
        except (HansardError, OSError) as error:
            skipped.append(f"{folder} could not be read: {error}")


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
        f"{folder.name + '/' if qualified else ''}{event.id} ({event.type})"
        for folder, event in islice(matches, _LISTED_MATCHES)
    ]
    more = ", and more" if len(matches) > _LISTED_MATCHES else ""
    return UsageError(f"{prefix} fits several events: {', '.join(names)}{more}")
