"""This module reads the sessions of a report, and the parts of others that they cite."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from hansard._model.damage import Damage
from hansard._model.events import AgentActionResult, Event, Review
from hansard._model.ids import split_reference
from hansard._model.people import People
from hansard._queries.counts import SessionCounts
from hansard._queries.scan import Progress, Unreadable, scan
from hansard._queries.view import View, load
from hansard._store.chain import Keys
from hansard._views.report.records import Records


@dataclass(frozen=True)
class SessionData:
    """A SessionData holds one session's part of a report."""

    sid: str
    json: str
    """What the page's script reads."""
    counts: SessionCounts
    uncertain: int
    damage: list[Damage]
    cited: set[str]
    """What its verdicts and sources refer to. An event of another session is `sid/id`."""


def read_sessions(
    root: Path, key: Keys, people: People, executor: Executor | None, progress: Progress
) -> tuple[list[SessionData], list[Unreadable]]:
    """Return the sessions that can be read, in the order in which they began, and those that cannot."""
    outcomes = list(scan(root, _read_session, key=key, people=people, executor=executor, progress=progress))
    sessions = [outcome.value for outcome in outcomes if not isinstance(outcome, Unreadable)]
    sessions.sort(key=lambda session: session.counts.first)
    return sessions, [outcome for outcome in outcomes if isinstance(outcome, Unreadable)]


def _read_session(view: View) -> SessionData:
    records = Records(view)

    def events() -> Iterator[Event]:
        for event, verdict in view.walk():
            records.add(event, verdict)
            yield event

    counts = SessionCounts(view, events())
    problems = [damage for damage in view.damage if damage.is_problem]
    return SessionData(view.sid, records.to_json(), counts, records.uncertain, problems, records.cited)


def excerpts(sessions: list[SessionData], root: Path, key: Keys, people: People) -> Iterator[str]:
    """Yield JSON for the events that `sessions` cite outside the report, so that their words can be read."""
    wanted: dict[str, set[str]] = {}
    citing: dict[str, str] = {}
    inside = {session.sid for session in sessions}
    for session in sessions:
        for sid, id in map(split_reference, session.cited):
            if sid and sid not in inside:
                wanted.setdefault(sid, set()).add(id)
                citing[sid] = session.sid
    views = {sid: load(root, key=key, people=people, session_id=sid) for sid in set(citing.values())}
    for sid in sorted(wanted):
        if view := views[citing[sid]].sibling(sid):
            yield _excerpt(view, wanted[sid]).to_json(excerpt=True)


def _excerpt(view: View, ids: Iterable[str]) -> Records:
    records, wanted, pending = Records(view), set(), list(ids)
    while pending:  # the actions that delegated the cited ones are wanted too
        if (id := pending.pop()) not in wanted:
            wanted.add(id)
            if verdict := view.verdict(id):
                pending += [verdict.retry_of] if verdict.retry_of else verdict.cited or ()
    for event, verdict in view.walk():
        if event.id in wanted or (isinstance(event, AgentActionResult | Review) and event.action_id in wanted):
            records.add(event, verdict)
    return records
