"""Lists the old sessions under a root, and deletes them if asked to."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hansard._integrity.fingerprints import SessionPrint
from hansard._integrity.pruned import FOLDER, PruneRecord
from hansard._integrity.retention import Listing, Survey, remove, survey
from hansard._model.errors import UsageError
from hansard._model.times import parse_age
from hansard._queries.scan import Scanned, Unreadable, scan
from hansard._queries.view import View
from hansard._store.chain import find_key
from hansard._store.layout import PathLike, has_log, is_session

if TYPE_CHECKING:
    from concurrent.futures import Executor

_SESSIONS_PER_SYNC = 100


class Aged(NamedTuple):
    """A session and its age. `obstacle` says why it stays although it is old enough."""

    folder: Path
    sid: str
    last_event: datetime
    obstacle: str | None = None
    deleted: bool = False


class Pruning(NamedTuple):
    """What `prune` found and did."""

    now: datetime
    older_than: timedelta
    to_delete: list[Aged]
    kept: list[Aged]
    unreadable: list[Unreadable]
    """Sessions that were left alone because they are damaged or need a key."""
    not_sessions: list[str]

    @property
    def ok(self) -> bool:
        """Every session could be judged, and no deletion failed."""
        return not self.unreadable and not any(session.obstacle for session in self.to_delete)


_Due = tuple[Aged, SessionPrint, Listing]


def prune(
    root: PathLike,
    older_than: str | timedelta,
    *,
    delete: bool = False,
    key: str | bytes | None = None,
    executor: "Executor | None" = None,
    progress: Callable[[int], object] | None = None,
) -> Pruning:
    """Find the sessions under `root` whose last event is older than `older_than`, and with `delete` remove them.

    A session stays if a writer has it open, if it holds any other file, or if it is damaged. A keyed one needs `key`,
    or else `HANSARD_KEY`. Each is entered in `root/.pruned` before it is deleted. No symbolic link is followed.
    """
    age = parse_age(older_than) if isinstance(older_than, str) else older_than
    if age <= timedelta(0):
        raise UsageError("the age must be more than 0, which would take every session: give one such as 30d")
    folder, secret, now = Path(root).expanduser(), find_key(key), datetime.now(UTC)
    work = partial(_survey, cutoff=now.timestamp() - age.total_seconds(), key=secret)
    outcomes = scan(folder, work, executor=executor, progress=progress) if _has_sessions(folder) else ()
    result = Pruning(now, age, [], [], [], [])
    due = _sort_out(folder, outcomes, result)
    if delete and due:
        with closing(PruneRecord(folder, str(older_than), secret)) as record:
            for start in range(0, len(due), _SESSIONS_PER_SYNC):
                batch = due[start : start + _SESSIONS_PER_SYNC]
                record.add({session.folder.name: held for session, held, _ in batch})
                result.to_delete.extend(_delete(session, listing) for session, _, listing in batch)
    else:
        result.to_delete.extend(session for session, _, _ in due)
    return result


def _has_sessions(root: Path) -> bool:
    if root.is_dir() and not has_log(root):
        return False
    if is_session(root):
        raise UsageError(f"{root} is one session: give the folder that holds the sessions")
    return True


def _survey(view: View, cutoff: float, key: bytes | None) -> Survey | None:
    return survey(view.folder, cutoff, key)


def _sort_out(root: Path, outcomes: Iterable[Scanned[Survey | None] | Unreadable], result: Pruning) -> list[_Due]:
    """Enter in `result` all that stays, and return the rest."""
    due = []
    others = set(os.listdir(root)) - {FOLDER}
    for outcome in outcomes:
        if outcome.folder == root or outcome.folder.is_symlink():
            continue
        others.discard(outcome.folder.name)
        if isinstance(outcome, Unreadable):
            result.unreadable.append(outcome)
        elif found := outcome.value:
            session = Aged(outcome.folder, found.sid, datetime.fromtimestamp(found.last_at, UTC), found.obstacle)
            if found.held and found.listing:
                due.append((session, found.held, found.listing))
            else:
                result.kept.append(session)
    result.not_sessions.extend(sorted(others))
    return due


def _delete(session: Aged, listing: Listing) -> Aged:
    try:
        remove(session.folder, listing)
    except OSError as error:
        return session._replace(obstacle=error.strerror or str(error))
    return session._replace(deleted=True)
