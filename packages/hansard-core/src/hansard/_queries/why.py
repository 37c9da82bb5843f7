"""The chain behind one event, from people's own words to the result."""

from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from heapq import merge
from itertools import takewhile
from sys import intern
from typing import NamedTuple

from hansard._attribution.advice import REMEDIES, doubts
from hansard._attribution.verdict import Attribution, Marker
from hansard._model import events as ev
from hansard._model.damage import Damage
from hansard._model.events import Event
from hansard._model.ids import split_reference
from hansard._model.people import PeopleSource
from hansard._queries.lines import events_at, places_of
from hansard._queries.lookup import locate_unchecked
from hansard._queries.view import View
from hansard._store.chain import Key
from hansard._store.corrections import corrected
from hansard._store.layout import PathLike
from hansard._store.log import Log

_HELD_BYTES = 16 * 2**20


class ChainEntry(NamedTuple):
    """One event in an explanation, with its verdict if it is an action or an output."""

    sid: str
    thread: str | None
    event: Event
    verdict: Attribution | None
    role: str
    """`subject`, `cause`, `delegation`, `attempt`, `question`, `source`, `interruption`, `effect`, `review`,
    `result` or `correction`."""


class Explanation(NamedTuple):
    """Why an event happened. For a result, a review or a correction, `event` is the one that it is about."""

    sid: str
    event: Event
    verdict: Attribution | None
    chain: list[ChainEntry]
    """In order of time, across sessions."""
    missing: list[str]
    """The ids that were cited along the chain and are not in the log."""
    remedies: list[str]
    """What would have made the verdict certain."""
    damage: list[Damage]
    needs_key: bool
    """Whether part of the chain is in a keyed session whose key was not given."""
    names: dict[str, str]
    """What the people in the chain are called, where that is known."""

    @property
    def has_problems(self) -> bool:
        return any(damage.is_problem for damage in self.damage)


def explain(path: PathLike, event_id: str, *, key: Key = None, people: PeopleSource = None) -> Explanation:
    """Trace the event that `event_id` names, as `locate` finds it, through delegations, retries and reviews.

    For a message or a turn, the chain runs forward to what it may have caused. `key` and `people` are as for `load`.
    """
    view, written = locate_unchecked(path, event_id, key, people)
    view._hold_events(_HELD_BYTES)
    outline = _Outline(view)
    event = _subject(outline, written)
    verdict = view.verdict(event.id) if isinstance(event, ev.AgentAction | ev.AgentOutput) else None
    search = _Search(view, event.id)
    if verdict:
        view._attributor.tracer.trace_up_to(event.id)
        search.look_back(verdict)
        if Marker.POSSIBLE_CONFLICT in verdict.markers:
            search.add_interruptions(event)
    else:
        search.look_forward(event)
    parts = [
        list(search.entries(each, outline.concerning(ids) if each is view else each.stream()))
        for each, ids in search.roles.items()
    ]
    chain = list(merge(*parts, key=lambda entry: entry.event.at))
    remedies = [REMEDIES[doubt] for doubt in doubts(verdict)] if verdict else []
    damage = [damage for each in search.roles for damage in each.damage]
    needs_key = any(each.needs_key for each in search.roles)
    users = {user for entry in chain if isinstance(user := vars(entry.event).get("user_id"), str)}
    names = {user: name for each in reversed(search.roles) for user in sorted(users) if (name := each.names.get(user))}
    return Explanation(view.sid, event, verdict, chain, [*search.missing], remedies, damage, needs_key, names)


class _Outline:
    """An _Outline reads a session once, and then finds a few of its events again without parsing the others."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._hashes = array("q")
        """For each event, the hashes of its id and of the id that it is about. They take a tenth of the ids' memory."""
        self._seqs, self._writers = list[int](), list[str]()
        for event in view.stream():
            self._hashes.extend((hash(event.id), hash(_about(event))))
            self._seqs.append(event.seq)
            self._writers.append(intern(event.w))

    def concerning(self, ids: Iterable[str]) -> Iterable[Event]:
        """At least the events with these ids, those about them, and all corrections, in the order of the log."""
        state, log = self._view._state, self._view._log
        if state.held is None and not (state.damage or state.joins):
            wanted = {*map(hash, ids), *(hash(correction.id) for correction in state.corrections)}
            numbers = {at // 2: None for at, each in enumerate(self._hashes) if each in wanted}
            with suppress(LookupError, OSError, ValueError):
                places = places_of(self._view, [(self._writers[at], self._seqs[at]) for at in numbers])
                found = events_at(log, places)
                if Log(log.session, log.keys).files == log.files:  # or else the lines must be checked again
                    return corrected(found, state.corrections)
        return self._view.stream()


def _subject(outline: _Outline, event: Event) -> Event:
    id: str | None = event.id
    for _ in range(3):  # a correction of a result leads to the result, and that to its action
        if id is not None:
            event = next((other for other in outline.concerning([id]) if other.id == id), event)
            id = _about(event)
    return event


def _about(event: Event) -> str | None:
    if isinstance(event, ev.AgentActionResult | ev.Review):
        return event.action_id
    if isinstance(event, ev.Restatement):
        return next(iter(event.original_ids), None)
    if isinstance(event, ev.TurnEnd):
        return event.turn_id
    return event.target_id if isinstance(event, ev.Correction) else None


class _Search:
    """Which events of which sessions belong in the chain, and as what."""

    def __init__(self, view: View, id: str) -> None:
        self.roles = {view: {id: "subject"}}
        self.missing: dict[str, None] = {}
        self._view = view
        self._views: dict[str, View | None] = {view.sid: view}

    def look_back(self, verdict: Attribution) -> None:
        pending = [(self._view, verdict)]
        for view, step in pending:
            for id in [step.retry_of] if step.retry_of else step.cited or ():
                home, local = self._resolve(view, id)
                if home is None:
                    self.missing[id] = None
                elif (cause := home.verdict(local)) is None:
                    self._add(home, local, "cause")
                elif self._add(home, local, "attempt" if step.retry_of else "delegation"):
                    pending.append((home, cause))
            for _, id in step.candidates:
                home, local = self._resolve(view, id)
                if home and home.verdict(local) is None:
                    self._add(home, local, "cause")
        traced = [
            (id, "source")
            for each in verdict.sources
            for id in (*(link.action_id for link in each.chain), each.message_id)
        ]
        question = verdict.earlier_request and verdict.earlier_request.reply_id
        for reference, role in ((question, "question"), *traced):
            home, local = self._resolve(self._view, reference) if reference else (None, "")
            if home:
                self._add(home, local, role)

    def add_interruptions(self, subject: Event) -> None:
        start = None
        for event in takewhile(lambda other: other.id != subject.id, self._view.stream()):
            if isinstance(event, ev.TurnStart) and event.turn_id == vars(subject)["turn_id"]:
                start = event
            elif start and isinstance(event, ev.Message) and event.thread == start.thread:
                self._add(self._view, event.id, "interruption")

    def look_forward(self, subject: Event) -> None:
        attributor = self._view._attributor
        turn = attributor.facts.turns.get(subject.id)
        for step in attributor.facts.steps.values():
            if step.turn is turn or any(id == subject.id for _, id in attributor.verdict_on(step).candidates):
                self._add(self._view, step.id, "effect")

    def entries(self, view: View, events: Iterable[Event]) -> Iterator[ChainEntry]:
        """The chosen events of one session, with their results, reviews and corrections, from among `events`."""
        roles = self.roles[view]
        unseen = dict.fromkeys(roles)
        threads: dict[str | None, str | None] = {}
        for event in events:
            role, about = roles.get(event.id), _about(event)
            if isinstance(event, ev.AgentActionResult | ev.Review | ev.Correction) and about in roles:
                role = roles[event.id] = event.type.removeprefix("agent.action_")
            if role is None:
                continue
            unseen.pop(event.id, None)
            if isinstance(event, ev.AgentAction | ev.AgentOutput):
                turn = view._facts.turns[event.turn_id]
                thread, verdict = turn.thread.name if turn.thread else None, view.verdict(event.id)
            else:
                thread, verdict = (
                    event.thread if isinstance(event, ev.Message | ev.TurnStart) else threads.get(about),
                    None,
                )
            threads[event.id] = thread
            yield ChainEntry(view.sid, thread, event, verdict, role)
        self.missing |= {id if view is self._view else f"{view.sid}/{id}": None for id in unseen}

    def _add(self, view: View, id: str, role: str) -> bool:
        roles = self.roles.setdefault(view, {})
        new = id not in roles
        roles.setdefault(id, role)
        return new

    def _resolve(self, view: View, id: str) -> tuple[View | None, str]:
        sid, local = split_reference(id)
        if sid is None or view.verdict(id):
            return view, id
        if sid not in self._views:
            self._views[sid] = view.sibling(sid)
        return self._views[sid], local
