"""Tells which holds are in force on a session."""

from hansard._model.events import Hold
from hansard._model.phrases import brief, quoted
from hansard._store.log import Log


def holds_in_force(log: Log) -> list[Hold]:
    """The holds that no release names. A hold counts even if its line is altered, and a release does not."""
    records = {record.id: record for record, _ in log.records(Hold)}.values()
    released = {id for record in records if not record.altered for id in record.releases}
    return [record for record in records if not record.releases and record.id not in released]


def why_held(log: Log) -> str | None:
    """The words that tell someone why a session cannot be pruned or erased, or None if it is not held."""
    for hold in holds_in_force(log):
        return f"{quoted(hold.user_id)} put it on hold on {brief(hold.ts[:10])}: {brief(hold.reason)}"
    return None
