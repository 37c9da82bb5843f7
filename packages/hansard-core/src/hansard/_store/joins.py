"""Joins what one replica restated to what another recorded, on reading. The log itself never changes."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from hansard._model import events as ev
from hansard._model.events import Event
from hansard._model.ids import UNKNOWN, basis_for

RESTATED = b'"restated"'
"""The bytes by which a log that may need joining is told without parsing it."""

E = TypeVar("E", bound=Event)
_NOT_RUN = (None, "paused", "not_run")


@dataclass(frozen=True, slots=True)
class _Said:
    """This holds what a message is compared by. `users` has its author before and after each correction."""

    id: str
    writer: str
    at: float
    users: frozenset[str]


@dataclass(frozen=True, slots=True)
class _Requested:
    """This holds what an action is compared by. `args` is a hash."""

    id: str
    turn_id: str
    key: str | None
    name: str
    args: int
    hint: tuple[str, ...] | None


class Joins:
    """The joins of one session. It is made from one pass over the corrected events, and `apply` changes any other.

    A restated event that fits no original, or several that differ, is left as it is, and so is an altered one.
    """

    def __init__(self, events: Iterable[Event]) -> None:
        self.originals: dict[str, list[str]] = {}
        """What each joined event stands for: one event, or for a placeholder any number."""
        self._users: dict[str, str | None] = {}
        self._said: dict[tuple[str | None, str | None, int], list[_Said]] = {}
        self._turns: dict[str, tuple[str | None, list[str] | None]] = {}
        self._ends: dict[tuple[str | None, str], list[ev.TurnEnd]] = {}
        self._requested: dict[str, _Requested] = {}
        self._by_key: dict[tuple[str | None, str | None], list[str]] = {}
        self._statuses: dict[str, str] = {}
        self._results: list[tuple[str, str, str]] = []
        """The id, action and status of each result."""
        self._restated: dict[str, ev.Message | ev.AgentAction] = {}
        self._left_by: dict[str, tuple[ev.TurnEnd, list[str]]] = {}
        """For each joined placeholder, the end that it refers to and the out-of-date causes that it replaces."""
        self._taken: set[tuple[str, str]] = set()
        """Each original, with the writer or turn that has restated it."""
        self._erased: set[str] = set()
        self._recorded: dict[str, list[str]] = {}
        """What each restated event stood for when an erasure took the content by which they were compared."""
        self._abandoned: set[str] = set()
        """The last results of calls that still waited when a run elsewhere moved the thread on."""
        writers = set()
        for event in events:
            writers.add(event.w)
            self._gather(event)
        for restated in self._restated.values() if len(writers) > 1 else ():
            if self._join_as_recorded(restated):
                continue
            if isinstance(restated, ev.AgentAction):
                self._join_action(restated)
            elif restated.position is None:
                self._join_message(restated)
            else:
                self._join_placeholder(restated, restated.position)
        self._drop_outdated_results()
        self._find_abandoned()

    def __bool__(self) -> bool:
        return bool(self.originals)

    def with_copies(self, ids: set[str]) -> set[str]:
        """The ids of some messages and actions, with those of the events that they restate or that restate them."""
        copies = {id: originals[0] for id, originals in self.originals.items() if id not in self._left_by}
        wanted = {copies.get(id, id) for id in ids}
        return wanted | {id for id, original in copies.items() if original in wanted}

    def decisions(self) -> dict[str, list[str]]:
        """The originals of each restated message and action, for the record of an erasure to keep."""
        return {id: self.originals.get(id, []) for id, event in self._restated.items() if not _is_placeholder(event)}

    def retarget(self, corrections: Iterable[ev.Correction]) -> list[ev.Correction]:
        """The corrections, with those that were aimed at a joined message or action aimed at its original."""
        return [self._changed(each) for each in corrections]

    def apply(self, events: Iterable[Event]) -> Iterator[Event]:
        """The same events, with a `Restatement` in place of each joined one and every reference following it."""
        return (_restatement(e, self.originals[e.id]) if e.id in self.originals else self._changed(e) for e in events)

    def _gather(self, event: Event) -> None:
        if isinstance(event, ev.Message):
            self._users[event.id] = event.user_id
            earlier = (change["from"] for change in event.corrections if change["field"] == "user_id")
            if not event.restated:
                self._note_said(event, frozenset([event.user_id, *earlier]))
        elif isinstance(event, ev.TurnStart):
            self._turns[event.turn_id] = event.thread, event.context_message_ids
        elif isinstance(event, ev.TurnEnd) and event.position is not None and event.turn_id in self._turns:
            self._ends.setdefault((self._turns[event.turn_id][0], event.position), []).append(event)
        elif isinstance(event, ev.AgentAction):
            hint, args = event.caused_by or event.context_message_ids, hash(json.dumps(event.args, sort_keys=True))
            hints = None if hint is None else tuple(hint)
            self._requested[event.id] = _Requested(event.id, event.turn_id, event.external_id, event.name, args, hints)
            self._users[event.id] = None
            if not event.restated and event.external_id is not None:
                self._by_key.setdefault((self._thread_of(event), event.external_id), []).append(event.id)
        elif isinstance(event, ev.AgentActionResult):
            self._statuses[event.action_id] = event.status
            if not event.altered:
                self._results.append((event.id, event.action_id, event.status))
        elif isinstance(event, ev.Erasure) and not event.altered:
            self._recorded |= _recorded_joins(event)
        if event.erased:
            self._erased.add(event.id)
        if isinstance(event, ev.Message | ev.AgentAction) and event.restated and not event.altered:
            self._restated[event.id] = event

    def _note_said(self, message: ev.Message, users: frozenset[str]) -> None:
        said = _Said(message.id, message.w, message.at, users)
        self._said.setdefault((message.thread, message.external_id, hash(message.text)), []).append(said)

    def _join_as_recorded(self, restated: ev.Message | ev.AgentAction) -> bool:
        """Join an event as it was joined before an erasure. False if its content can still be compared."""
        ids = self._recorded.get(restated.id, [])
        if _is_placeholder(restated) or self._erased.isdisjoint([restated.id, *ids]):
            return False
        is_action = isinstance(restated, ev.AgentAction)
        if ids and ids[0] in self._users and (ids[0] in self._requested) == is_action:
            self._taken.add((ids[0], restated.turn_id if isinstance(restated, ev.AgentAction) else restated.w))
            self.originals[restated.id] = ids
        return True

    def _join_message(self, message: ev.Message) -> None:
        """An id and the words identify a message. Without an id, it takes the words and a known author."""
        alike = self._said.get((message.thread, message.external_id, hash(message.text)), [])
        if message.user_id != UNKNOWN:
            alike = [said for said in alike if message.user_id in said.users]
        elif message.external_id is None or len({self._users[said.id] for said in alike}) > 1:
            alike = []
        alike = [said for said in alike if said.writer != message.w and (said.id, message.w) not in self._taken]
        if alike:
            original = min(alike, key=lambda said: _distance(said.at, message.at))
            self._taken.add((original.id, message.w))
            self.originals[message.id] = [original.id]
        else:  # a later restatement may be joined to this one
            self._note_said(message, frozenset([message.user_id]))

    def _join_placeholder(self, placeholder: ev.Message, position: str) -> None:
        """A placeholder stands for whoever was unanswered when a run left the thread at its position."""
        ends = self._ends.get((placeholder.thread, position), [])
        ends = [end for end in ends if placeholder.id not in (self._turns[end.turn_id][1] or ())]
        if not ends:
            return
        end = min(ends, key=lambda end: _distance(end.at, placeholder.at))
        if end.altered or (end.corrections and end.status != "ok") or placeholder.id in end.unanswered:
            return
        unanswered = {} if end.corrections else end.unanswered
        for id, user in unanswered.items():  # those of other sessions are known only from here
            self._users.setdefault(id, user if isinstance(user, str) else None)
        self.originals[placeholder.id] = self._followed(list(unanswered))
        self._left_by[placeholder.id] = end, placeholder.replaces

    def _join_action(self, action: ev.AgentAction) -> None:
        own, context = self._requested[action.id], self._turns.get(action.turn_id, (None, None))[1] or []
        ends = [self._left_by[id][0] for id in context if id in self._left_by]
        ids = self._followed(max(ends, key=lambda end: end.at).open_calls) if ends else []
        if not ends or any(self._is_unjoined_placeholder(id) for id in context):
            ids = self._left_without_an_end(action, context)
        calls = [self._requested[id] for id in ids if id in self._requested and id != action.id]
        calls = [call for call in calls if (call.key, call.name) == (own.key, own.name)]
        if own.key is None or len(calls) > 1:
            calls = [call for call in calls if call.args == own.args]
        if len({tuple(self._followed(self._cited(call))) for call in calls}) > 1:
            return
        if original := next((call for call in calls if (call.id, action.turn_id) not in self._taken), None):
            self._taken.add((original.id, action.turn_id))
            self.originals[action.id] = [original.id]

    def _left_without_an_end(self, action: ev.AgentAction, context: list[str]) -> list[str]:
        """The waiting call of a run that was killed. The messages behind it must show that its id was not reused."""
        messages = [
            id for id in context if isinstance(each := self._restated.get(id), ev.Message) and not each.position
        ]
        if not all(id in self.originals for id in messages):
            return []
        shared = set(self._followed([*messages, *(self._requested[action.id].hint or ())]))
        ids = self._by_key.get((self._thread_of(action), action.external_id), [])
        if len(ids) != 1 or self._statuses.get(ids[0]) not in _NOT_RUN:
            return []
        if self._requested[ids[0]].args != self._requested[action.id].args:  # someone changed it in between
            return []
        return ids if shared & set(self._followed(self._cited(self._requested[ids[0]]))) else []

    def _is_unjoined_placeholder(self, id: str) -> bool:
        return id in self._restated and _is_placeholder(self._restated[id]) and id not in self.originals

    def _thread_of(self, action: ev.AgentAction) -> str | None:
        return self._turns.get(action.turn_id, (None, None))[0]

    def _cited(self, call: _Requested) -> list[str]:
        return list(call.hint or self._turns.get(call.turn_id, (None, None))[1] or ())

    def _followed(self, ids: list[str]) -> list[str]:
        """The ids with each joined one replaced by what it stands for."""
        joined = [self._left_by[id] for id in ids if id in self._left_by]
        replaced = {id for _, replaces in joined for id in replaces}
        found = list({each: None for id in ids if id not in replaced for each in self.originals.get(id, [id])})
        # A run that carries on a finished one has no known cause, which is not to say that it has none.
        return ids if not found and any(end.status == "ok" for end, _ in joined) else found

    def _changed(self, event: E) -> E:
        fields: dict[str, Any] = {}
        if isinstance(event, ev.AgentAction | ev.AgentOutput):
            fields = self._hints(event)
        elif isinstance(event, ev.TurnStart) and self._cites_joined(event.context_message_ids):
            fields = {"context_message_ids": self._followed(event.context_message_ids or [])}
        elif isinstance(event, ev.Review | ev.AgentActionResult) and self._is_joined_action(event.action_id):
            fields = self._about_original(event)
        elif isinstance(event, ev.Correction) and event.target_id in self.originals:
            fields = {} if event.target_id in self._left_by else {"target_id": self.originals[event.target_id][0]}
        if event.id in self._abandoned:
            fields["status"] = "not_run"
        return _copy(event, type(event), {**vars(event), **fields}) if fields else event

    def _is_joined_action(self, id: str) -> bool:
        return id in self.originals and id in self._requested

    def _cites_joined(self, ids: list[str] | None) -> bool:
        return ids is not None and not self.originals.keys().isdisjoint(ids)

    def _hints(self, step: ev.AgentAction | ev.AgentOutput) -> dict[str, Any]:
        """The hints that the kit would have written for a step, had it known the originals."""
        if step.caused_by is not None:
            return {"caused_by": self._followed(step.caused_by)} if self._cites_joined(step.caused_by) else {}
        own = step.context_message_ids
        cited = self._turns.get(step.turn_id, (None, None))[1] if own is None else own
        if cited is None or not self._cites_joined(cited):
            return {}
        ids = self._without_launchers_own(self._followed(cited))
        if step.id in self._restated:  # it was not among the calls that waited, so the placeholder's doubt stays
            return {"context_message_ids": [*ids, *(id for id in cited if id in self._left_by)]}
        if basis := basis_for([self._users.get(id, UNKNOWN) for id in ids]):
            return {"caused_by": ids, "basis": basis, "context_message_ids": None}
        return {} if own is None else {"context_message_ids": ids}

    def _without_launchers_own(self, ids: list[str]) -> list[str]:
        """The ids, or only the call among them, if the rest are one person's messages that caused that call."""
        calls = [self._requested[id] for id in ids if id in self._requested]
        others = [id for id in ids if id not in self._requested]
        if len(calls) != 1 or not basis_for([self._users.get(id, UNKNOWN) for id in others]):
            return ids
        return [calls[0].id] if set(others) <= set(self._followed(self._cited(calls[0]))) else ids

    def _drop_outdated_results(self) -> None:
        """A writer that is behind, or whose clock is ahead, may say that a call waits when it has ended elsewhere."""
        ended: dict[str, str] = {}
        joined = {originals[0] for id, originals in self.originals.items() if id in self._requested}
        for id, action_id, status in self._results:
            if (original := self.originals.get(action_id, [action_id])[:1]) and original[0] in joined:
                if status not in _NOT_RUN:
                    ended[original[0]] = id
                elif original[0] in ended:
                    self.originals[id] = [ended[original[0]]]

    def _find_abandoned(self) -> None:
        """A writer that gives up a pause cannot name its calls, so it marks its placeholder."""
        ends = [end for id, (end, _) in self._left_by.items() if vars(self._restated[id]).get("abandons") is True]
        calls = {id for end in ends for id in self._followed(end.open_calls)}
        results = self._results if calls else ()
        last = {(self.originals.get(call) or [call])[0]: (id, status) for id, call, status in results}
        self._abandoned = {id for call, (id, status) in last.items() if call in calls and status == "paused"}

    def _about_original(self, event: ev.Review | ev.AgentActionResult) -> dict[str, Any]:
        original, restated = self._requested[self.originals[event.action_id][0]], self._restated[event.action_id]
        fields: dict[str, Any] = {"action_id": original.id}
        if isinstance(event, ev.AgentActionResult) and isinstance(restated, ev.AgentAction):
            fields["turn_id"] = original.turn_id
            ran = event.status not in (*_NOT_RUN, "denied")
            if ran and event.args is None and self._requested[restated.id].args != original.args:
                fields["args"] = restated.args
        return fields


def _recorded_joins(erasure: ev.Erasure) -> dict[str, list[str]]:
    found = {id: each.get("original_ids") for id, each in erasure.decisions.items() if isinstance(each, dict)}
    return {id: list(map(str, ids[:1])) for id, ids in found.items() if isinstance(ids, list)}


def _is_placeholder(restated: ev.Message | ev.AgentAction) -> bool:
    return isinstance(restated, ev.Message) and restated.position is not None


def _distance(original: float, restated: float) -> tuple[bool, float]:
    """The latest original before a restatement is the nearest. One after it may only have a clock that runs ahead."""
    return original > restated, abs(restated - original)


def _restatement(event: Event, original_ids: list[str]) -> ev.Restatement:
    envelope = {name: value for name, value in vars(event).items() if name in ev.ENVELOPE}
    return _copy(event, ev.Restatement, {**envelope, "type": ev.Restatement.type, "original_ids": original_ids})


def _copy(event: Event, cls: type[E], fields: dict[str, Any]) -> E:
    copy = cls()
    copy.__dict__ = fields
    copy.at, copy.altered, copy.log_damage, copy.corrections = (
        event.at,
        event.altered,
        event.log_damage,
        event.corrections,
    )
    return copy
