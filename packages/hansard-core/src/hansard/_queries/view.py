"""The checked, corrected and attributed view of one session, and the cache of the sessions that it cites."""

from __future__ import annotations

from collections import ChainMap, OrderedDict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hansard._model.damage import Damage
from hansard._model.errors import HansardError
from hansard._model.events import AgentAction, AgentActionResult, AgentOutput, Correction, Event, Review, in_batches
from hansard._model.ids import is_session_id, split_reference
from hansard._model.people import People, PeopleSource, find_people
from hansard._model.phrases import counted
from hansard._store.chain import Key, Keys, find_keys
from hansard._store.corrections import corrected
from hansard._store.joins import Joins
from hansard._store.layout import PathLike, SessionFinder, StoredSession, find_session, is_session, root_of, session_in
from hansard._store.log import Log, LogReader, with_damage

if TYPE_CHECKING:
    from hansard._attribution.attributor import Attributor
    from hansard._attribution.facts import FindCited, SessionFacts
    from hansard._attribution.verdict import Attribution

MAX_CITED_EVENTS = 2_000_000
MAX_SEARCHED_FOLDERS = 20_000
_HELD_BYTES = 2**20
_REFRESHED_BYTES = 16 * 2**20
_WITH_A_VERDICT = (AgentAction.type, AgentOutput.type)


@dataclass(frozen=True)
class ActionRecord:
    """An action with all that the log says about it."""

    event: AgentAction
    thread: str | None
    results: list[AgentActionResult]
    reviews: list[Review]
    status: str | None
    """The last result's, or None if there is no result."""
    args: dict[str, Any]
    """The arguments that ran: a result's, or else the last edit's, or else those in `event`."""
    verdict: Attribution

    @property
    def id(self) -> str:
        return self.event.id

    @property
    def name(self) -> str:
        return self.event.name


class View:
    """A session as it stood when it was loaded, or last refreshed. Nothing is read until it is asked for.

    `stream`, `walk` and `stream_actions` hold little text in memory, so they suit a log of any size.
    """

    def __init__(self, session: StoredSession, cited: CitedSessions, *, raw: bool = False) -> None:
        self.folder, self.folders, self.sid, self.raw = session.folder, session.folders, session.sid, raw
        self._cited = cited
        self._state = _ViewState(Log(session, cited.keys), raw, self._facts_of, self._cited.people)

    @property
    def events(self) -> list[Event]:
        """Every event, in memory."""
        state = self._state
        if state.held is None:
            state.held = list(state.stream())
        return state.held

    @property
    def verdicts(self) -> dict[str, Attribution]:
        """The verdict on each action and output, by id, in the order of the log."""
        if self._state.verdicts is None:
            self._state.verdicts = {verdict.event_id: verdict for verdict in self._attributor.verdicts()}
        return self._state.verdicts

    @cached_property
    def actions(self) -> dict[str, ActionRecord]:
        """The record of each action, by id, in the order of the log."""
        return {action.id: action for action in self.stream_actions()}

    @property
    def damage(self) -> list[Damage]:
        """What could not be read or fails the chain, here or in a cited session that a verdict rests on."""
        return [*self._state.read().damage, *self._cited_damage()]

    @property
    def has_problems(self) -> bool:
        """Whether there is any damage besides a torn last line."""
        return any(damage.is_problem for damage in self.damage)

    @property
    def needs_key(self) -> bool:
        """Whether it is chained with a key that was not given, so that an edit would not be seen."""
        return self._state.read().reader.needs_key

    @property
    def names(self) -> Mapping[str, str]:
        """What people are called, by user id: in the people file, or else when they joined this or a cited session."""
        cited = (sibling._facts.display_names for sid in self._cited_sids() if (sibling := self.sibling(sid)))
        return self._with_listed_names(self._facts.display_names, *cited)

    def verdict(self, id: str) -> Attribution | None:
        """The verdict on one action or output, without reaching the others. None for any other id."""
        return self._attributor.verdict(id)

    def stream(self) -> Iterator[Event]:
        """One pass over the events. The first whole pass also gathers all that `verdicts` and `damage` need."""
        return self._state.stream()

    def walk(self) -> Iterator[tuple[Event, Attribution | None]]:
        """Each event with its verdict, if it has one. Leads and sources are traced along the way."""
        return self._with_verdicts(self._state.read().stream(), 0)

    def stream_actions(self) -> Iterator[ActionRecord]:
        """The record of each action, in the order of the log, given as soon as its last result has been read."""
        steps = self._facts.steps
        waiting: deque[AgentAction] = deque()
        results: dict[str, list[AgentActionResult]] = {}
        for event in chain.from_iterable(self._attributor.tracer.follow(self.stream())):
            if type(event) is AgentAction:
                waiting.append(event)
            elif type(event) is AgentActionResult and event.action_id in steps:
                results.setdefault(event.action_id, []).append(event)
            while waiting and len(results.get(waiting[0].id, ())) >= steps[waiting[0].id].results:
                yield self._record(waiting[0], results.pop(waiting.popleft().id, []))
        yield from (self._record(action, []) for action in waiting)

    def sibling(self, sid: str) -> View | None:
        """The session `sid` under the same root, if it is there and can be read."""
        return self._cited.view(sid, self)

    def refresh(self, session: StoredSession | None = None) -> Iterator[tuple[Event, Attribution | None]] | None:
        """Take in what has been written since, and give it as `walk` would. `session` is its folders, if they changed.

        None means that what was read before no longer holds as it was, and the session will be read again.
        """
        session = session or self._log.session
        self.folder, self.folders, log = session.folder, session.folders, Log(session, self._cited.keys)
        if log.files == self._log.files and log.unread == self._log.unread:
            return iter(())
        vars(self).pop("actions", None)
        if (news := self._state.continue_with(log)) is None:
            self._state = _ViewState(log, self.raw, self._facts_of, self._cited.people)
            return None
        return self._with_verdicts(news, self._facts.timeline.index - len(news))

    @property
    def _log(self) -> Log:
        return self._state.log

    @property
    def _attributor(self) -> Attributor:
        return self._state.read().attributor

    @property
    def _facts(self) -> SessionFacts:
        return self._attributor.facts

    def _with_listed_names(self, *joined: dict[str, str]) -> Mapping[str, str]:
        return ChainMap(self._cited.people.names, *joined)

    def _as_written(self) -> View:
        """The same session with no correction applied."""
        return View(self._log.session, self._cited, raw=True)

    def _cited_sids(self) -> list[str]:
        """The ids of the other sessions that its hints cite."""
        return sorted({sid for sid, _ in map(split_reference, self._facts.cited_early) if sid and sid != self.sid})

    def _release_events(self) -> None:
        """Free the events that are held, which would otherwise wait for the garbage collector."""
        if self._state.held:
            self._state.held.clear()  # a tracer may have stopped part of the way through them
        self._state.held = None

    def _forget(self) -> None:
        """Free all that has been read. It refers to itself, and the garbage collector takes far longer over it."""
        state, self._state = self._state, _ViewState(self._log, self.raw, self._facts_of, self._cited.people)
        for part in (state.attributor.tracer, state.attributor.facts, state):
            vars(part).clear()

    def _hold_events(self, most_bytes: int) -> None:
        """Have the first pass keep the events if the log is no larger, so that several passes parse them once."""
        self._state.most_held_bytes = most_bytes

    def _expect_leads(self, of: Sequence[str] | None = None) -> None:
        """Have the first pass find all leads, or those in the threads `of` some people, unless it keeps the events."""
        if self._log.expected_bytes > self._state.most_held_bytes:
            self._state.lead_threads = None if of is None else self._log.threads_of(of)

    def _reconsider(self) -> None:
        """Drop the verdicts, because a session that they rest on has changed."""
        self._facts.reconsider()
        self._state.verdicts = None
        vars(self).pop("actions", None)

    def _record(self, action: AgentAction, results: list[AgentActionResult]) -> ActionRecord:
        step = self._facts.steps[action.id]
        thread, args = step.turn.thread, action.args if (changed := step.changed_args) is None else changed
        reviews, verdict = [review for review, _ in step.reviews], self._attributor.verdict_on(step)
        return ActionRecord(action, thread.name if thread else None, results, reviews, step.status, args, verdict)

    def _with_verdicts(self, events: Iterable[Event], start: int) -> Iterator[tuple[Event, Attribution | None]]:
        verdict = self._attributor.verdict
        for batch in self._attributor.tracer.follow(events, start):
            yield from [(event, verdict(event.id) if event.type in _WITH_A_VERDICT else None) for event in batch]

    def _facts_of(self, sid: str) -> SessionFacts | None:
        return sibling._facts if (sibling := self.sibling(sid)) else None

    def _cited_damage(self) -> list[Damage]:
        if not any(map(self.sibling, self._cited_sids())):
            return []
        places: dict[str, list[str]] = {}
        for verdict in self.verdicts.values():
            for sid in {sid for sid, _ in map(split_reference, verdict.altered_at) if sid}:
                places.setdefault(sid, []).append(verdict.event_id)
        reason = "an altered part of session {} lies behind {}"
        return [
            Damage(self.folder, 0, reason.format(sid, counted(len(ids), "verdict")), "cited", ids[0])
            for sid, ids in sorted(places.items())
        ]


class _ViewState:
    """What a view has read. It goes on through lines that are appended, and is replaced after any other change."""

    def __init__(self, log: Log, raw: bool, find_cited: FindCited, people: People) -> None:
        self.log = log
        self.held: list[Event] | None = None
        """The events, if the log is small or someone asked for them all."""
        self.most_held_bytes = _HELD_BYTES
        self.lead_threads: set[str | None] | None = set()
        """The threads whose leads the first pass finds. None stands for all."""
        self.verdicts: dict[str, Attribution] | None = None
        self._raw, self._find_cited, self._people = raw, find_cited, people
        self._complete = False
        self.damage: list[Damage] = []
        self.reader = LogReader(self.damage.append)
        self.attributor: Attributor
        """It is there once the first pass is complete."""

    @cached_property
    def corrections(self) -> list[Correction]:
        return [] if self._raw else self.log.corrections()

    @cached_property
    def joins(self) -> Joins | None:
        if self._raw or not self.log.may_need_joining:
            return None
        return Joins(corrected(self.log.events(), self.corrections))

    def read(self) -> _ViewState:
        """This state, once its first pass is complete."""
        while not self._complete:
            deque(self._first_pass(), maxlen=0)
        return self

    def stream(self) -> Iterator[Event]:
        if self.held is not None:
            return iter(self.held)
        return self._later_pass() if self._complete else self._first_pass()

    def continue_with(self, log: Log) -> list[Event] | None:
        """The new events in `log`, once they are taken in. None if they change how earlier lines are read."""
        grown = {path for path, state in log.files.items() if self.log.files.get(path) != state}
        if not (self._complete and log.extends(self.log)) or any(
            each.path in grown for each in self.damage if each.is_problem
        ):
            return None
        if log.expected_bytes - self.log.expected_bytes > _REFRESHED_BYTES:
            return None
        self.damage[:] = [each for each in self.damage if each.path not in grown]  # a torn line has been finished
        known = len(self.damage)
        news = list(corrected(with_damage(self.reader.read(log), self.damage), self.corrections))
        late = len(log.files) > 1 and any(event.at <= self.attributor.facts.timeline.highest for event in news)
        correcting = not self._raw and any(type(event) is Correction for event in news)
        restating = not self._raw and any(vars(event).get("restated") for event in news)
        joining = restating or self.joins is not None or (len(self.log.files) == 1 and log.may_need_joining)
        if late or correcting or joining or any(each.is_problem for each in self.damage[known:]):
            return None
        self.log, self.verdicts = log, None
        self.held = [*self.held, *news] if self.held is not None and log.expected_bytes <= _HELD_BYTES else None
        self.attributor.add_all(news)
        return news

    def _later_pass(self) -> Iterator[Event]:
        events = self.log.events(known_sound=self._complete and not self.damage)
        return corrected(with_damage(events, self.damage) if self.damage else events, self.corrections, self.joins)

    def _first_pass(self) -> Iterator[Event]:
        """A pass that feeds an attributor. One that is abandoned leaves nothing behind."""
        from hansard._attribution.attributor import Attributor  # verify has a view, and mostly needs no verdict

        damage: list[Damage] = []
        reader = LogReader(damage.append)
        events = corrected(reader.read(self.log), self.corrections, self.joins)
        held: list[Event] | None = [] if self.log.expected_bytes <= self.most_held_bytes else None

        def replay() -> Iterable[Event]:
            return self.stream() if self._complete else held or self._later_pass()

        attributor = Attributor(replay, find_cited=self._find_cited, people=self._people)
        if self.lead_threads is None or self.lead_threads:
            attributor.tracer.begin_leads(self.lead_threads)
        for batch in in_batches(events):
            if held is not None:
                held += batch
            for event in batch:
                event.log_damage = damage
            attributor.add_all(batch)
            attributor.tracer.keep_up(batch)
            yield from batch
        for each in damage:
            attributor.add_damage(each)
        if not self._complete:
            self.damage, self.reader, self.attributor, self.held = damage, reader, attributor, held
            self._complete = True


class CitedSessions:
    """The one cache of the sessions that others cite, with the key and the people of the query that it lives for.

    `root` is the path that the query was given. A session that is not under it is looked for beside the citing one.
    """

    def __init__(self, root: Path, keys: Keys, people: People, sessions: Iterable[StoredSession] | None = None) -> None:
        self.keys, self.people = keys, people
        self.generation = 0
        """A number that goes up when `refresh` finds that verdicts drawn from these sessions may no longer hold."""
        self._root = root
        self._under_root = None if sessions is None else {session.sid: session for session in sessions}
        self._views: OrderedDict[tuple[str, bool], View] = OrderedDict()
        self._absent: dict[tuple[str, bool], Path] = {}
        """The sessions that were not found, each with the folder of the one that cited it."""
        self._logs: dict[str, Log | None] = {}
        self._events = 0

    def view(self, sid: str, citing: View) -> View | None:
        """The session `sid`, read as `citing` is, or None if it is absent or unreadable."""
        name = (sid, citing.raw)
        if name in self._views:
            self._views.move_to_end(name)
        elif name not in self._absent and is_session_id(sid):
            self._open(name, citing.folder)
        return self._views.get(name)

    def current_log(self, sid: str, citing: View) -> Log | None:
        """The files of the session `sid`, without reading them. They are measured once for the whole query."""
        if sid not in self._logs:
            session = self._find(sid, citing.folder)
            self._logs[sid] = Log(session, self.keys) if session else None
        return self._logs[sid]

    def know(self, sessions: Iterable[StoredSession]) -> None:
        """Take a new listing of the sessions under the root."""
        self._under_root = {session.sid: session for session in sessions}

    def refresh(self, sids: Iterable[str] | None = None, *, raw: bool = False) -> None:
        """Take in what has been written to these sessions, or to all that have been asked for."""
        names = [*self._views, *self._absent] if sids is None else [(sid, raw) for sid in sids]
        if sum(map(self._has_changed, names)):
            self.generation += 1
            for view in self._views.values():
                view._reconsider()

    def trim(self) -> None:
        """Forget the least used sessions past the limit. Call it only between verdicts, which may cite in a circle."""
        while self._events > MAX_CITED_EVENTS and len(self._views) > 1:
            self._events -= self._views.popitem(last=False)[1]._facts.timeline.index

    def _open(self, name: tuple[str, bool], citing: Path) -> bool:
        with suppress(HansardError, OSError):  # whatever cites it then reads as citing a missing message
            if session := self._find(name[0], citing):
                view = View(session, self, raw=name[1])
                self._events += view._facts.timeline.index
                view._release_events()
                self._views[name] = view
                return True
        self._absent[name] = citing
        return False

    def _find(self, sid: str, citing: Path) -> StoredSession | None:
        if self._under_root is None:
            self.know(SessionFinder(self._root).sessions())
        under_root = self._under_root or {}
        return under_root.get(sid) or session_in(root_of(citing) / sid) or self._around_root.get(sid)

    @cached_property
    def _around_root(self) -> dict[str, StoredSession]:
        """Where the query is of one session: the sessions at any depth in the folder that holds it."""
        around = SessionFinder(root_of(self._root), most_folders=MAX_SEARCHED_FOLDERS)
        return {session.sid: session for session in (around.sessions() if is_session(self._root) else ())}

    def _has_changed(self, name: tuple[str, bool]) -> bool:
        if name in self._absent:
            return self._open(name, self._absent.pop(name))
        if (view := self._views.get(name)) is None:
            return False
        revision = view._attributor.revision
        try:
            started_again = view.refresh((self._under_root or {}).get(name[0])) is None
            return view._attributor.revision != revision or started_again
        except (HansardError, OSError):
            self._absent[name] = self._views.pop(name).folder
            return True


def load(
    folder: PathLike, *, raw: bool = False, key: Key = None, people: PeopleSource = None, session_id: str | None = None
) -> View:
    """The view of a session that the commands use. It checks the chain, and follows references into other sessions.

    `folder` is the session's, or a root under which `session_id` picks it out from all of its folders. `key` and
    `people` default to the environment's. With `raw`, corrections are not applied.
    """
    cited = CitedSessions(Path(folder).expanduser(), find_keys(key), find_people(people))
    return View(find_session(folder, session_id), cited, raw=raw)
