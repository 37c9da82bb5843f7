"""Checks what ties a session's events together: ids, references and corrections."""

from collections.abc import Callable, Container, Iterable
from pathlib import Path

from hansard._integrity.findings import Findings
from hansard._integrity.segments import Numbered
from hansard._model import events
from hansard._model.events import Correction, Event
from hansard._model.ids import split_reference
from hansard._model.phrases import brief, counted
from hansard._store.corrections import apply_to, by_target, why_invalid

Citable = Callable[[str, list[str]], Container[str] | None]
"""Given a session's id and some events' ids, gives those that it has as causes. None if it is absent or unreadable."""

_CAUSES = (events.Message, events.AgentAction, events.AgentOutput)
TARGETS: dict[str, tuple[type[Event], ...]] = {
    "turn_id": (events.TurnStart,),
    "action_id": (events.AgentAction,),
    "caused_by": _CAUSES,
    "context_message_ids": _CAUSES,
}
_CLASSES: list[type[Event]] = [*events.CLASSES.values(), events.UnknownEvent]
_CITING = {
    cls: [
        (field, kinds, field in events.HINTS)
        for field, kinds in TARGETS.items()
        if field in cls.FIELDS and (cls, field) != (events.TurnStart, "turn_id")
    ]
    for cls in _CLASSES
}
_NOTED = {events.AgentAction, events.AgentActionResult, events.TurnStart, Correction, events.Gap, events.Erasure}


class ReferenceCheck:
    """Checks ids and what cites them. Give it each segment's events with `observe`, then call `finish`."""

    def __init__(
        self, corrections: Iterable[Correction], findings: Findings, partly_pruned: Callable[[], bool]
    ) -> None:
        self.resolved = self.unresolved = 0
        self.unfinished: dict[str, Path] = {}
        """The segment of each action that has no result."""
        self.erasures: list[tuple[Path, int, events.Erasure]] = []
        """Each record of an erasure, with its segment and line."""
        self._findings, self._partly_pruned = findings, partly_pruned
        self._kinds: dict[str, type[Event]] = {}
        self._finished_early: set[str] = set()
        # For each field and id not yet seen: where it was first cited, and how many times.
        self._awaited: dict[str, dict[str, tuple[Path, int, int]]] = {field: {} for field in TARGETS}
        self._aimed = by_target(corrections)
        self._invalid: dict[str, str | None] = {}
        self._corrections: list[tuple[Path, int, Correction]] = []

    def observe(self, path: Path, block: list[Numbered]) -> None:
        kinds, aimed = self._kinds, self._aimed
        for number, event in block:
            id, cls = event.id, type(event)
            if id in kinds:
                self._findings.problem("duplicate_id", path, number, f"another event has the id {brief(id)}")
            else:
                kinds[id] = cls
                if id in aimed:
                    event = self._correct(event)
            stored = event.__dict__
            for field, wanted, is_hint in _CITING[cls]:
                if cited := stored.get(field):
                    for target in cited if is_hint else (cited,):
                        if kinds.get(target) in wanted:
                            self.resolved += is_hint
                        else:
                            self._await(field, target, path, number)
            if cls in _NOTED:
                self._note(path, number, event)

    def finish(self, sid: str, citable: Citable, later: Callable[[], dict[str, type[Event]]]) -> None:
        """Report what never resolved. `later` gives the classes of the events that were appended during the check."""
        in_other_sessions: dict[str, list[tuple[str, str, str]]] = {}
        for field, awaited in self._awaited.items():
            for target in awaited:
                session, id = (None, target) if target in self._kinds else split_reference(target)
                if session is None or session == sid:
                    self._settle(field, target, self._kinds.get(id) or later().get(id))
                else:
                    in_other_sessions.setdefault(session, []).append((field, target, id))
        for session, citations in in_other_sessions.items():
            self._settle_cited(session, citations, citable(session, [id for _, _, id in citations]))
        for path, number, correction in self._corrections:
            if reason := self._invalid.get(correction.id, f"no event has the id {brief(correction.target_id)}"):
                self._findings.problem("correction", path, number, f"the correction does not apply: {reason}")

    def _correct(self, event: Event) -> Event:
        corrections = self._aimed[event.id]
        corrected = apply_to(event, corrections)
        for correction, step in zip(corrections, corrected.corrections, strict=True):
            self._invalid[correction.id] = None if step["applied"] else why_invalid(event, step["field"], step["to"])
        return corrected

    def _note(self, path: Path, number: int, event: Event) -> None:
        if type(event) is events.AgentAction:
            if event.id not in self._finished_early:
                self.unfinished[event.id] = path
        elif type(event) is events.AgentActionResult:
            if self.unfinished.pop(event.action_id, None) is None and event.action_id not in self._kinds:
                self._finished_early.add(event.action_id)
        elif type(event) is events.TurnStart:
            self._kinds.setdefault(event.turn_id, events.TurnStart)
        elif type(event) is Correction:
            self._corrections.append((path, number, event))
        elif type(event) is events.Erasure:
            self.erasures.append((path, number, event))
        elif type(event) is events.Gap:
            text = f"the writer could not record {counted(event.lost, 'event')}: {brief(event.reason)}"
            self._findings.caveat("gap", path, number, text)

    def _await(self, field: str, target: str, path: Path, number: int) -> None:
        path, number, times = self._awaited[field].get(target, (path, number, 0))
        self._awaited[field][target] = (path, number, times + 1)

    def _settle(self, field: str, target: str, kind: type[Event] | None) -> None:
        path, number, times = self._awaited[field][target]
        hints = times if field in events.HINTS else 0
        if kind in TARGETS[field]:
            self.resolved += hints
            return
        self.unresolved += hints
        fault = "is not in the log" if kind is None else f"is the wrong type of event ({kind.__name__})"
        others = f" (cited {times:,} times)" if times > 1 else ""
        text = f"{field} cites {brief(target)}, which {fault}{others}"
        if kind is None and split_reference(target)[0] is None and self._partly_pruned():
            self._findings.caveat("pruned", path, number, f"{text}: an earlier part of this session was pruned")
        else:
            self._findings.problem("reference", path, number, text)

    def _settle_cited(self, session: str, citations: list[tuple[str, str, str]], causes: Container[str] | None) -> None:
        if causes is not None:
            for field, target, id in citations:
                self._settle(field, target, events.Message if id in causes else None)
            return
        places = [self._awaited[field][target] for field, target, _ in citations]
        times = sum(place[2] for place in places)
        self.unresolved += times
        text = (
            f"{counted(times, 'reference')} into session {session} went unchecked: it is pruned, absent or unreadable"
        )
        self._findings.caveat("absent_sibling", *min(places)[:2], text)
