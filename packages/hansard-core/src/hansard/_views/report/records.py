"""This module turns events into the records that the page's script reads.

Every value from a log becomes a string here, and every key from a log becomes the first of a pair, so that the
browser neither rounds a number nor gives meaning to a key.
"""

import json
from collections.abc import Mapping
from typing import Any

from hansard._attribution.tracing.records import Source
from hansard._attribution.verdict import Attribution, CorrectionNote, Marker
from hansard._model import events as ev
from hansard._model.events import Event
from hansard._model.phrases import quoted
from hansard._queries.view import View
from hansard._views.formatting import duration, json_safe, result_notes, to_json
from hansard._views.transcript import names_in

Record = dict[str, Any]

_INDENTED_LENGTHS = range(60, 10_000)
_indented = json.JSONEncoder(indent=2, ensure_ascii=False).encode

# The fields that the page shows in a place of their own, and what it calls them. It lists the others as they are.
_PLACED: dict[type[Event], dict[str, str]] = {
    ev.Message: {"user_id": "who", "text": "text", "thread": "thread"},
    ev.ParticipantJoin: {"user_id": "who", "display_name": "called"},
    ev.ParticipantLeave: {"user_id": "who"},
    ev.TurnStart: {"thread": "thread"},
    ev.TurnEnd: {"status": "status"},
    ev.AgentAction: {"name": "name", "args": "args"},
    ev.AgentActionResult: {"action_id": "about", "status": "status", "args": "args"},
    ev.AgentOutput: {"text": "text"},
    ev.Review: {"action_id": "about", "user_id": "who", "decision": "decision", "args": "args"},
    ev.Note: {"text": "text"},
    ev.Correction: {"target_id": "about", "user_id": "who", "field": "field", "reason": "text"},
    ev.Gap: {"lost": "lost", "reason": "text"},
    ev.Erasure: {"user_id": "who", "reason": "text"},
    ev.Hold: {"user_id": "who", "reason": "text"},
    ev.WriterEnd: {"reason": "text"},
}
_OUTCOMES: dict[type[Event], tuple[str, ...]] = {
    ev.AgentActionResult: ("error", "output"),
    ev.Correction: ("value",),
}
_UNLISTED = {
    cls: {"v", "sid", "id", "type", "mono", *ev.CHAIN_FIELDS, *_PLACED.get(cls, ()), *_OUTCOMES.get(cls, ())}
    for cls in (*ev.CLASSES.values(), ev.UnknownEvent)
}
_FILTERED = {"who", "name", "status", "decision", "thread"}
"""The places that the page's filters match, before corrections as well as after."""


class Records:
    """Records gathers one session's events, as JSON."""

    def __init__(self, view: View) -> None:
        self._view, self._as_written = view, view._as_written()
        self._events: list[str] = []
        self._all_names, self._names = view.names, dict[str, str]()
        self._verdicts: dict[str, int] = {}
        """The position of each distinct verdict, by its JSON. The events of a turn mostly share one."""
        self._damage: dict[str | None, list[str]] = {}
        for damage in view.damage:
            if damage.is_problem and damage.line:
                self._damage.setdefault(damage.event_id, []).append(f"Line {damage.line:,}: {damage.reason}")
        self.uncertain = 0
        self.cited: set[str] = set()
        """The ids that verdicts and sources refer to."""

    def add(self, event: Event, verdict: Attribution | None) -> None:
        record = _plain(event)
        if event.altered:
            record["altered"] = True
        if event.id in self._damage:
            record["warnings"] = self._damage[event.id]
        if event.corrections:
            record["corrections"] = [_correction(correction) for correction in event.corrections]
            record["corrected"] = [str(note) for note in CorrectionNote.all_of(event)]
            record["was"] = _earlier_values(event)
        if isinstance(event, ev.AgentAction):
            action = self._view.actions[event.id]
            record["status"] = action.status or "no result"
            if action.args is not action.event.args:
                record["ran"] = _pairs(action.args)
        if verdict:
            record |= self._attribution(verdict)
        self._names |= names_in(event, verdict, self._all_names)
        self._events.append(to_json(record))

    def to_json(self, *, excerpt: bool = False) -> str:
        """Return the session as the page's script reads it. An `excerpt` holds only what other sessions cite."""
        names = [(quoted(id), name) for id, name in self._names.items() if name != id]
        head = to_json({"name": self._view.sid, "excerpt": excerpt, "names": names})[:-1]
        return f'{head}, "verdicts": [{",".join(self._verdicts)}], "events": [{",".join(self._events)}]}}'

    def _attribution(self, verdict: Attribution) -> Record:
        shared = _verdict(verdict)
        self.uncertain += verdict.uncertain
        self.cited.update(shared["via"], (candidate.message_id for candidate in verdict.candidates))
        record: Record = {"verdict": self._verdicts.setdefault(to_json(shared), len(self._verdicts))}
        if lead := verdict.lead:
            record["lead"] = {"who": quoted(lead.user_id), "evidence": lead.evidence}
        if sources := verdict.sources:
            record["sources"] = [self._source(source) for source in sources]
        before = self._as_written.verdict(verdict.event_id) if Marker.VIA_CORRECTION in verdict.markers else None
        if before and before.statement() != verdict.statement():
            record["uncorrected"] = _people(before)
        return record

    def _source(self, source: Source) -> Record:
        record = {
            "path": source.path,
            "value": source.value,
            "chain": [link.action_id for link in source.chain],
            "toolOnly": source.tool_only,
        }
        ids = {name: id for name, id in (("event", source.event_id), ("message", source.message_id)) if id is not None}
        self.cited.update(ids.values())
        return record | ids | ({"notTraced": True} if source.origin == "not_traced" else {})


def _correction(correction: Mapping[str, Any]) -> Record:
    return {
        "id": correction["correction_id"],
        "who": quoted(correction["by_user"]),
        "field": correction["field"],
        "from": to_json(correction["from"], readable=True),
        "to": to_json(correction["to"], readable=True),
        "reason": correction["reason"],
        "applied": correction["applied"],
        "altered": correction["altered"],
    }


def _earlier_values(event: Event) -> dict[str, list[str]]:
    """Return what each filtered place of an event held before it was corrected."""
    earlier: dict[str, list[str]] = {}
    for change in event.corrections:
        place, value = _PLACED.get(type(event), {}).get(change["field"]), change["from"]
        if change["applied"] and place in _FILTERED and isinstance(value, str):
            earlier.setdefault(place, []).append(quoted(value) if place == "who" else value)
    return earlier


def _plain(event: Event) -> Record:
    cls, stored = type(event), vars(event)
    record: Record = {"id": event.id, "type": event.type, "at": int(event.at * 1000)}
    for field, place in _PLACED.get(cls, {}).items():
        if (value := getattr(event, field)) is not None:
            record[place] = quoted(value) if place == "who" else _pairs(value) if place == "args" else _text(value)
    if "turn_id" in cls.FIELDS:
        record["turn"] = stored.get("turn_id", "")
    if outcome := {field: stored[field] for field in _OUTCOMES.get(cls, ()) if stored.get(field) is not None}:
        record["outcome"] = _pairs(outcome)
    if isinstance(event, ev.AgentActionResult) and event.duration_ms is not None:
        record["took"] = duration(event.duration_ms)
    if isinstance(event, ev.AgentActionResult) and (notes := result_notes(event.meta or {})):
        record["notes"] = [*notes.values()]
    if isinstance(event, ev.Hold) and event.releases:
        record["type"] = "release"
    if _is_routine(event):
        record["routine"] = True
    unlisted = _UNLISTED[cls]
    record["fields"] = [
        (name, _text(value)) for name, value in stored.items() if name not in unlisted and value is not None
    ]
    return record


def _people(verdict: Attribution) -> Record:
    return {
        # No quoted name holds a null, so the parts are words and names by turns.
        "statement": verdict.statement(lambda user: f"\0{quoted(user)}\0").split("\0"),
        "people": [quoted(user) for user in verdict.people],
    }


def _verdict(verdict: Attribution) -> Record:
    return _people(verdict) | {
        "via": _via(verdict),
        "evidence": verdict.evidence,
        "markers": verdict.markers,
        "causes": [(quoted(user), id) for user, id in verdict.candidates],
        "method": verdict.method,
        "how": verdict.how,
        "cautions": verdict.cautions,
        "uncertain": verdict.uncertain,
        "guessed": verdict.guessed,
    }


def _is_routine(event: Event) -> bool:
    if isinstance(event, ev.TurnEnd):
        return event.status == "ok"
    if isinstance(event, ev.WriterEnd):
        return event.reason == "complete"
    return isinstance(event, ev.TurnStart | ev.WriterStart)


def _via(verdict: Attribution) -> tuple[str, ...]:
    """Return what a verdict cites besides its candidates' messages: earlier actions, and ids that do not resolve."""
    if verdict.retry_of:
        return (verdict.retry_of,)
    if Marker.DELEGATED in verdict.markers or verdict.missing:
        messages = {candidate.message_id for candidate in verdict.candidates}
        return tuple(id for id in verdict.cited or () if id not in messages)
    return ()


def _pairs(values: Mapping[str, object]) -> list[tuple[str, str]]:
    return [(name, _text(value) or '""') for name, value in values.items()]


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    text = to_json(value, readable=True)
    if len(text) not in _INDENTED_LENGTHS:
        return text
    indented = _indented(json_safe(value))
    return indented if len(indented) < 3 * len(text) else text  # or deep nesting would be mostly spaces
