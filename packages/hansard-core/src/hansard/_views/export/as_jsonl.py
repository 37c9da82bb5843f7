"""One JSON object for each event."""

from collections.abc import Iterator
from itertools import starmap

from hansard._attribution.verdict import Attribution
from hansard._model.events import CHAIN_FIELDS, Event
from hansard._queries.view import View
from hansard._views.export.text import batched, write_text
from hansard._views.spelling import to_json
from hansard._views.transcript import event_json

write = write_text


def pieces(view: View) -> Iterator[str]:
    return map("".join, batched(starmap(_line, view.walk())))


def _line(event: Event, verdict: Attribution | None) -> str:
    record = event_json(event, verdict)
    # Without these, no reader can take the export for a segment.
    record["writer"] = record.pop("w")
    del record["v"]
    for name in CHAIN_FIELDS:
        record.pop(name, None)
    return to_json(record) + "\n"
