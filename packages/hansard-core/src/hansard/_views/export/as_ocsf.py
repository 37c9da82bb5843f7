"""This module writes each action, and each gap in the log, as an OCSF API Activity event on a line of its own."""

from collections.abc import Iterator, Mapping
from typing import Any

from hansard._attribution.verdict import Attribution, Marker
from hansard._model.events import Event, Gap, WriterStart
from hansard._queries.view import View
from hansard._views.export.text import Action, Line, attribution_json, with_actions
from hansard._views.formatting import to_json
from hansard._views.transcript import names_in

HEADER = ""
_CLASS = {
    "category_uid": 6,
    "category_name": "Application Activity",
    "class_uid": 6003,
    "class_name": "API Activity",
    "activity_id": 99,  # "Other": a tool's name does not say whether it creates, reads, updates or deletes
    "type_uid": 600399,
}
_METADATA = {"version": "1.4.0", "product": {"name": "Hansard", "vendor_name": "Hansard"}}
_STATUSES: dict[str | None, tuple[int, str]] = {None: (0, "Unknown"), "ok": (1, "Success"), "error": (2, "Failure")}
_OTHER_STATUS = 99
_ORDINARY = {"severity_id": 1, "severity": "Informational"}
_NEEDS_A_LOOK = {"severity_id": 3, "severity": "Medium"}
_SERIOUS_MARKERS = {Marker.ALTERED, Marker.RAN_UNAPPROVED, Marker.UNAPPROVED_ARGS}


def lines(view: View) -> Iterator[Line]:
    agents: dict[str, str] = {}
    names = view.names
    for event, verdict, action in with_actions(view):
        if action and verdict:
            yield event, to_json(_action(action, verdict, agents.get(event.w), names)) + "\n"
        elif isinstance(event, Gap):
            yield event, to_json(_gap(event, agents.get(event.w))) + "\n"
        elif isinstance(event, WriterStart) and isinstance(agent := event.meta.get("agent"), str):
            agents[event.w] = agent


def _action(action: Action, verdict: Attribution, agent: str | None, names: Mapping[str, str]) -> dict[str, Any]:
    event = action.event
    record = _activity(event, agent, "Tool Call", event.name)
    record["api"]["request"] = {"uid": event.id, "data": action.args}
    record["metadata"]["correlation_uid"] = f"{event.sid}/{event.turn_id}"
    if (person := verdict.sole_person) is not None:
        record["actor"]["user"] = {"uid": person, "name": names.get(person) or person}
    record |= _NEEDS_A_LOOK if _SERIOUS_MARKERS.intersection(verdict.markers) else _ORDINARY
    record["status_id"], record["status"] = _STATUSES.get(action.status, (_OTHER_STATUS, action.status))
    record["message"] = f"{event.name}: {verdict.statement()}{' (a guess)' * verdict.guessed}"
    record["unmapped"] = {
        "thread": action.thread,
        "kind": event.kind,
        "requested_args": None if action.args == event.args else event.args,
        "altered": verdict.altered,
        "attribution": attribution_json(verdict),
        "names": names_in(event, verdict, names),
        "run_id": event.run_id,
        "trace_id": event.trace_id,
        "span_id": event.span_id,
        "meta": event.meta,
    }
    return record


def _gap(gap: Gap, agent: str | None) -> dict[str, Any]:
    details = {"lost": gap.lost, "since": gap.since, "reason": gap.reason, "altered": gap.altered}
    record = _activity(gap, agent, "Events Lost", "hansard.gap") | _NEEDS_A_LOOK
    return record | {"status_id": 2, "status": "Failure", "message": "events were not recorded", "unmapped": details}


def _activity(event: Event, agent: str | None, activity: str, operation: str) -> dict[str, Any]:
    application = agent or event.sid
    return _CLASS | {
        "activity_name": activity,
        "type_name": f"API Activity: {activity}",
        "time": round(event.at * 1000),
        "metadata": _METADATA | {"uid": f"{event.sid}/{event.id}", "original_time": event.ts},
        "actor": {"app_name": application, "session": {"uid": event.sid}},
        "src_endpoint": {"svc_name": application, "uid": event.w},
        "api": {"operation": operation},
    }
