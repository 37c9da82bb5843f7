"""This module writes one JSON object for each event."""

from collections.abc import Iterator, Mapping

from hansard._attribution.verdict import Attribution
from hansard._model.events import CHAIN_FIELDS, Event
from hansard._queries.view import View
from hansard._views.export.text import Line, attribution_json
from hansard._views.formatting import to_json
from hansard._views.transcript import event_json, names_in

HEADER = ""


def lines(view: View) -> Iterator[Line]:
    names = view.names
    return ((event, _line(event, verdict, names)) for event, verdict in view.walk())


def _line(event: Event, verdict: Attribution | None, names: Mapping[str, str]) -> str:
    record = event_json(event, None)
    if verdict:
        record["attribution"] = attribution_json(verdict)
    if known := names_in(event, verdict, names):
        record["names"] = known
    # Without these, no reader can take the export for a segment.
    record["writer"] = record.pop("w")
    del record["v"]
    for name in CHAIN_FIELDS:
        record.pop(name, None)
    return to_json(record) + "\n"
