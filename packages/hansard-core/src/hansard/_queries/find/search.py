"""Searches the actions of every session under a root, once or as they are written."""

import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from math import inf
from pathlib import Path
from typing import Any, TypeVar

from hansard._attribution.verdict import Marker, Relation
from hansard._model.damage import Damage, missing_key
from hansard._model.errors import HansardError
from hansard._model.people import PeopleSource, find_people
from hansard._queries.find.cache import CacheEntry, load_entry, save_entry
from hansard._queries.find.filters import AnyOf, Filters, When
from hansard._queries.find.hits import Hit, Role, VerdictSummary, summary_from
from hansard._queries.find.index import Actions, ActionsFromCache, ActionsFromLog, NotCachedError
from hansard._queries.fingerprint import cited_at_any_remove
from hansard._queries.scan import Progress, Scanned, Unreadable, damage_as_given, scan
from hansard._queries.view import CitedSessions, View
from hansard._store.cache import cache_folder, sweep
from hansard._store.chain import Key, find_keys
from hansard._store.layout import PathLike, SessionFinder

T = TypeVar("T")
Found = Hit | Unreadable | Damage
_Test = Callable[[Sequence[int]], Iterable[object]]
"""A filter, which says of the action at each position whether it passes."""

_POLL_S = 0.2
_BUSY_SHARE = 0.25
"""The most of one core that following a search spends."""


@dataclass(frozen=True)
class _Search:
    """A search, as each session gets it."""

    filters: Filters
    with_sources: bool
    cache: Path | None
    given: Path
    """The path that is searched, as the caller spelled it."""
    root: Path
    """The same path as the sessions' views spell it."""


def find(
    path: PathLike,
    *,
    tool: AnyOf = None,
    user: AnyOf = None,
    thread: AnyOf = None,
    since: When = None,
    until: When = None,
    text: AnyOf = None,
    status: AnyOf = None,
    marker: AnyOf = None,
    arg: AnyOf | Mapping[str, object] = None,
    meta: AnyOf | Mapping[str, object] = None,
    uncertain: bool = False,
    from_tool: bool = False,
    sources: bool = False,
    follow: bool = False,
    cache: bool = True,
    key: Key = None,
    people: PeopleSource = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Iterator[Found]:
    """Yield the actions at `path` that pass every filter, by session folder and then in the order of the log.

    The filters are those of the command, and a list means any of its members. A value counts both as it was written
    and as it was corrected. A filter that cannot be used raises `UsageError` at once. With `sources`, each hit says
    where its arguments came from. With `follow`, it yields only what comes to match from now on, and never ends.

    What could not be read, or fails the chain, comes in its place among the hits, as `Unreadable` or `Damage`, since
    it may hide one. So does a keyed session whose key was not given, as a `Damage` that `needs_key`.
    """
    words = {"tool": tool, "user": user, "thread": thread, "text": text, "status": status, "marker": marker}
    others = {"arg": arg, "meta": meta, "since": since, "until": until, "uncertain": uncertain, "from_tool": from_tool}
    known = find_people(people)
    filters, given = Filters.of(words | others, known), Path(path).expanduser()
    root = given if follow else given.absolute()
    search = _Search(filters, sources or from_tool, cache_folder() if cache else None, given, root)
    if search.cache:
        sweep(search.cache)
    if follow:
        watch = _Watch(SessionFinder(path), search, partial(CitedSessions, Path(path), find_keys(key), known))
        return watch.forever(problems=[found for found in watch.news() if not isinstance(found, Hit)])
    work = partial(_search_session, search)
    return _flattened(scan(path, work, key=key, people=known, executor=executor, progress=progress), path)


def _search_session(search: _Search, view: View) -> list[Hit | Damage]:
    """A session's hits, and then its damage. One that cannot hold a hit, and passes the chain, is not parsed."""
    entry = load_entry(search.cache, view) if search.cache else CacheEntry()
    prefilter = search.filters.prefilter()
    if repr(prefilter) in entry.misses:
        return []
    if entry.indexes:
        with suppress(NotCachedError):
            hits = _hits(search, view, [ActionsFromCache(view, index) for index in entry.indexes], entry.needs_key)
            return [*hits, *missing_key(view.folder, entry.needs_key)]
    if not prefilter.may_match(view._log) and view._log.passes_the_chain():
        if search.cache and not (search.filters.texts or entry.indexes):  # a text to look for is content
            save_entry(search.cache, view, replace(entry, misses=[*entry.misses[-63:], repr(prefilter)]))
        return []
    readings = _read(search, view, entry)
    needs_key, damage = view.needs_key, view.damage
    hits = _hits(search, view, [*readings], needs_key)
    if search.cache and not damage and (cites := cited_at_any_remove(view)) is not None:
        with suppress(LookupError):  # copies of a segment that differ
            for reading in readings:
                reading.locate_values()
            indexes = [reading.index for reading in readings]
            save_entry(search.cache, view, CacheEntry(cites, entry.misses, indexes, needs_key))
    view._forget()
    return [*hits, *damage, *missing_key(view.folder, needs_key)]


def _read(search: _Search, view: View, entry: CacheEntry) -> list[ActionsFromLog]:
    """The session's actions as they are corrected and then, if any correction bears on them, as they were written."""
    earlier = iter(entry.indexes)
    read = partial(ActionsFromLog, filters=search.filters, with_sources=search.with_sources)
    corrected = read(view, earlier=next(earlier, None))
    if view._state.corrections or Marker.VIA_CORRECTION in corrected.index.marked:
        return [corrected, read(view._as_written(), earlier=next(earlier, None))]
    return [corrected]


def _hits(search: _Search, view: View, readings: list[Actions], needs_key: bool) -> list[Hit]:
    current, *written = (_Matcher(search.filters, reading) for reading in readings)
    positions, corrected = _passing(current, written)
    if not positions:
        return []
    actions, hits = readings[0], []
    index, names, folder = actions.index, actions.names(), search.given / view.folder.relative_to(search.root)
    sources = map(tuple, actions.sources(positions)) if search.with_sources else [None] * len(positions)
    for position, args, found in zip(positions, actions.args(positions), sources, strict=True):
        verdict, roles = current.verdict(position), current.roles(position)
        lost = any(set(matcher.roles(position)) - set(roles) for matcher in written)
        named = (*verdict.people, *(review.user_id for review in verdict.reviews))
        hit = Hit(
            **vars(verdict),
            folder=folder,
            session=view.sid,
            thread=index.threads[position],
            id=index.ids[position],
            at=current.times[position],
            name=index.names[position],
            args=args,
            status=index.statuses[position],
            roles=(*roles, Role.CORRECTED) if lost else roles,
            corrected=position in corrected,
            names={user: names[user] for user in named if user in names},
            needs_key=needs_key,
            sources=found,
        )
        hits.append(hit)
    return hits


def _passing(current: "_Matcher", written: list["_Matcher"]) -> tuple[list[int], set[int]]:
    """The positions of the actions that pass each filter, and of those that passed one only as they were written."""
    positions, corrected = list(range(len(current.index.ids))), set[int]()
    for name, test in current.tests.items():
        passed = list(compress(positions, test(positions))) if positions else []
        for matcher in written if name != "uncertain" else ():  # doubt counts only as it is now
            if failed := sorted(set(positions).difference(passed)):
                corrected.update(once := list(compress(failed, matcher.tests[name](failed))))
                passed = sorted(passed + once)
        positions = passed
    return positions, corrected


class _Matcher:
    """Tests the actions of one reading of a session against the filters."""

    def __init__(self, filters: Filters, actions: Actions) -> None:
        self._filters, self._actions, self.index = filters, actions, actions.index
        self.times = array("d", bytes.fromhex(self.index.times))
        self._verdicts: dict[int, VerdictSummary] = {}

    @property
    def tests(self) -> dict[str, _Test]:
        """The filters that were given, the cheapest first."""
        filters, actions, index = self._filters, self._actions, self.index
        since = filters.since.timestamp() if filters.since else -inf
        until = filters.until.timestamp() if filters.until else inf
        tests: dict[str, _Test] = {
            "tools": partial(_each, index.names, filters.fits_name),
            "markers": partial(self._listed_under, index.marked, filters.markers),
            "threads": lambda positions: [index.threads[at] in filters.threads for at in positions],
            "statuses": partial(_each, index.statuses, filters.fits_status),
            "since": lambda positions: [since <= self.times[at] for at in positions],
            "until": lambda positions: [self.times[at] <= until for at in positions],
            "uncertain": lambda positions: [self.verdict(at).uncertain for at in positions],
            "users": self._have_a_role,
            "args": lambda positions: map(filters.fits_args, actions.args(positions)),
            "texts": partial(map, actions.mentions),
            "meta": partial(map, actions.has_meta),
            "from_tool": lambda positions: [any(one.tool_only for one in each) for each in actions.sources(positions)],
        }
        return {name: test for name, test in tests.items() if getattr(filters, name)}

    def verdict(self, position: int) -> VerdictSummary:
        if (number := self.index.verdict_numbers[position]) not in self._verdicts:
            self._verdicts[number] = summary_from(self.index.verdicts[number])
        return self._verdicts[number]

    def roles(self, position: int) -> tuple[Role, ...]:
        if not self._filters.users:
            return ()
        roles = _roles_in(self.verdict(position), self._filters.users)
        return (*roles, Role.LEAD) if self.index.ids[position] in self._led else roles

    @cached_property
    def _led(self) -> set[str]:
        """The actions whose lead is one of the people looked for. A lead is someone who wrote in the thread."""
        users = self._filters.users
        self._actions.trace_leads([thread for user in users for thread in self.index.threads_of.get(user, ())])
        return {id for id, user in self.index.leads.items() if user in users}

    def _have_a_role(self, positions: Sequence[int]) -> list[bool]:
        named, ids, led = (
            self._listed_under(self.index.naming, self._filters.users, positions),
            self.index.ids,
            self._led,
        )
        return [is_named or ids[at] in led for at, is_named in zip(positions, named, strict=True)]

    def _listed_under(self, lists: dict[str, list[int]], keys: Sequence[str], positions: Sequence[int]) -> list[bool]:
        """Whether the number of each action's verdict is listed under one of the keys."""
        wanted, numbers = {number for key in keys for number in lists.get(key, ())}, self.index.verdict_numbers
        return [numbers[at] in wanted for at in positions]


def _each(values: list[T], fits: Callable[[T], bool], positions: Sequence[int]) -> list[bool]:
    """Whether the value at each position fits. Each distinct one is tested once."""
    fitting = set(filter(fits, set(values)))
    return [values[at] in fitting for at in positions]


def _roles_in(verdict: VerdictSummary, users: tuple[str, ...]) -> tuple[Role, ...]:
    roles = []
    if any(user in verdict.people for user in users):
        on_record = verdict.relation == Relation.JOINT and not verdict.guessed and not verdict.altered
        roles.append(Role.CAUSE if on_record else Role.CANDIDATE)
    if any(review.user_id in users for review in verdict.reviews):
        roles.append(Role.REVIEWER)
    return tuple(roles)


def _flattened(outcomes: Iterable[Scanned[list[Hit | Damage]] | Unreadable], path: PathLike) -> Iterator[Found]:
    for outcome in outcomes:
        if isinstance(outcome, Unreadable):
            yield outcome
            continue
        for found in outcome.value:  # a worker knows the session by its absolute path
            yield damage_as_given(found, path) if isinstance(found, Damage) else found


class _Watch:
    """Searches each session again when its files change, and gives what it has not given before."""

    def __init__(self, finder: SessionFinder, search: _Search, new_cited: "partial[CitedSessions]") -> None:
        self._finder, self._search, self._new_cited = finder, search, new_cited
        self._files: dict[str, Any] = {}
        self._given: set[object] = set()

    def forever(self, problems: list[Unreadable | Damage]) -> Iterator[Found]:
        yield from problems
        while True:
            began = time.process_time()
            news = self.news()
            spent = time.process_time() - began
            yield from news
            time.sleep(max(_POLL_S, spent / _BUSY_SHARE))

    def news(self) -> list[Found]:
        sessions, found = self._finder.sessions(), list[Found]()
        cited = self._new_cited(sessions)
        for session in sessions:
            try:
                view = View(session, cited)
                if self._files.get(session.sid) != (files := (view._log.files, view._log.unread)):
                    self._files[session.sid] = files
                    found += _search_session(self._search, view)
            except FileNotFoundError:  # removed while it was being listed
                self._files.pop(session.sid, None)
            except (HansardError, OSError) as error:
                found.append(Unreadable(session.folder, str(error)))
        keyed = {
            each.ref if isinstance(each, Hit) else each: each
            for each in found
            if not (isinstance(each, Damage) and each.torn)
        }
        new = [each for name, each in keyed.items() if name not in self._given]
        self._given.update(keyed)
        return new
