"""Reads the sessions of a report."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

from hansard._model.events import AgentActionResult, Event, Review
from hansard._queries.counts import SessionCounts
from hansard._queries.scan import Unreadable, scan
from hansard._queries.view import View, load
from hansard._store.layout import folder_name
from hansard._views.report.records import Records


class Chapter(NamedTuple):
    """One session's part of a report."""

    folder: Path
    name: str
    data: str
    """JSON for the page's script."""
    census: SessionCounts
    uncertain: int
    abroad: set[str]
    """What it cites in other sessions, as `sid/id`."""


def read_chapters(
    root: Path, key: bytes | None, executor: Executor | None, progress: Callable[[int], object] | None
) -> tuple[list[Chapter], list[Unreadable]]:
    """The sessions that can be read, in the order in which they began, and those that cannot."""
    outcomes = list(scan(root, _chapter, key=key, executor=executor, progress=progress))
    chapters = [outcome.value for outcome in outcomes if not isinstance(outcome, Unreadable)]
    chapters.sort(key=lambda chapter: chapter.census.first)
    return chapters, [outcome for outcome in outcomes if isinstance(outcome, Unreadable)]


def _chapter(view: View) -> Chapter:
    records = Records(view.actions)

    def events() -> Iterator[Event]:
        for event, verdict in view.walk():
            records.add(event, verdict)
            yield event

    census, name = SessionCounts(events()), folder_name(view.folder)
    abroad = {id for id in records.cited if "/" in id}
    return Chapter(view.folder, name, records.to_json(name), census, records.uncertain, abroad)


def excerpts(chapters: list[Chapter], key: bytes | None) -> Iterator[str]:
    """JSON for the events that `chapters` cite in sessions outside the report, so that their words can be read."""
    wanted: dict[str, set[str]] = {}
    for chapter in chapters:
        for reference in chapter.abroad:
            sid, _, id = reference.partition("/")
            wanted.setdefault(sid, set()).add(id)
    for sid in sorted(wanted.keys() - {chapter.name for chapter in chapters}):
        if view := load(chapters[-1].folder, key=key).sibling(sid):
            yield _excerpt(view, wanted[sid]).to_json(sid, excerpt=True)


def _excerpt(view: View, ids: Iterable[str]) -> Records:
    records, wanted, pending = Records(view.actions), set(), list(ids)
    while pending:  # the actions that delegated the cited ones belong to the story too
        if (id := pending.pop()) not in wanted:
            wanted.add(id)
            if verdict := view.verdicts.get(id):
                pending += [verdict.retry_of] if verdict.retry_of else verdict.cited or ()
    for event, verdict in view.walk():
        if event.id in wanted or (isinstance(event, AgentActionResult | Review) and event.action_id in wanted):
            records.add(event, verdict)
    return records
