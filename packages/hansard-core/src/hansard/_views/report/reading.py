"""Reads and verifies the sessions of a report."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from os.path import abspath
from pathlib import Path
from typing import NamedTuple

from hansard._integrity.findings import Finding, Verification
from hansard._integrity.keys import unkeyed_corrections
from hansard._integrity.references import Kinds, citable
from hansard._integrity.verify import check_session
from hansard._model.events import AgentActionResult, Event, Review
from hansard._queries.census import Census
from hansard._queries.scan import Unreadable, scan
from hansard._queries.view import SiblingCache, View
from hansard._views.report.records import Records


class Chapter(NamedTuple):
    """One session's part of a report."""

    name: str
    data: str
    """JSON for the page's script."""
    census: Census
    uncertain: int
    abroad: set[str]
    """What it cites in other sessions, as `sid/id`."""
    verification: Verification


def read_chapters(
    root: Path, key: bytes | None, executor: Executor | None, progress: Callable[[int], object] | None
) -> tuple[list[Chapter], Verification]:
    """The sessions that can be read, in the order in which they began, and the integrity result for them all."""
    chapters, unreadable = [], []
    for outcome in scan(root, _ChapterReader(key), executor=executor, progress=progress):
        if isinstance(outcome, Unreadable):
            reason = outcome.reason.replace(f"{outcome.folder.absolute()}/", "").replace(f"{outcome.folder}/", "")
            unreadable.append(Finding("unreadable", outcome.folder, 0, f"the session cannot be read: {reason}"))
        else:
            chapters.append(outcome.value)
    # These come first, so that no number of other problems can push them off the list.
    verification = Verification(root, sessions=len(unreadable)).noting(unreadable)
    for chapter in chapters:
        verification = verification.plus(chapter.verification)
    return sorted(chapters, key=lambda chapter: chapter.census.first), verification


class _ChapterReader:
    """The work to do on each session. It pickles, for a scan on other processes."""

    def __init__(self, key: bytes | None) -> None:
        self._key = key
        self._citable: dict[Path, Kinds | None] = {}

    def __call__(self, view: View) -> Chapter:
        records = Records(unkeyed_corrections(view.folder, self._key) if self._key else ())

        def events() -> Iterator[Event]:
            for event, verdict in view.walk():
                records.add(event, verdict)
                yield event

        census = Census(events())
        name = Path(abspath(view.folder)).name
        abroad = {id for id in records.cited if "/" in id}
        verification = check_session(view.folder, self._key, self._sibling)
        return Chapter(name, records.to_json(name), census, records.uncertain, abroad, verification)

    def _sibling(self, folder: Path) -> Kinds | None:
        if folder not in self._citable:
            self._citable[folder] = citable(folder)
        return self._citable[folder]


def excerpts(chapters: list[Chapter]) -> Iterator[str]:
    """JSON for the events that `chapters` cite in sessions outside the report, so that their words can be read."""
    wanted: dict[str, set[str]] = {}
    for chapter in chapters:
        for reference in chapter.abroad:
            sid, _, id = reference.partition("/")
            wanted.setdefault(sid, set()).add(id)
    siblings = SiblingCache()
    for sid in sorted(wanted.keys() - {chapter.name for chapter in chapters}):
        if view := siblings.open(chapters[-1].verification.path, sid, raw=False):
            yield _excerpt(view, wanted[sid]).to_json(sid, excerpt=True)


def _excerpt(view: View, ids: Iterable[str]) -> Records:
    records, wanted, pending = Records(), set(), list(ids)
    while pending:  # the actions that delegated the cited ones belong to the story too
        if (id := pending.pop()) not in wanted:
            wanted.add(id)
            if verdict := view.verdicts.get(id):
                pending += [verdict.retry_of] if verdict.retry_of else verdict.cited or ()
    for event, verdict in view.walk():
        if event.id in wanted or (isinstance(event, AgentActionResult | Review) and event.action_id in wanted):
            records.add(event, verdict)
    return records
