"""Lists the old sessions under a root, and deletes them if asked to."""

import os
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hansard._integrity.digests import by_folder_name
from hansard._integrity.pruned import FOLDER, PruneRecord
from hansard._integrity.retention import PruneCheck, check_for_pruning, remove
from hansard._model.errors import HansardError, UsageError
from hansard._model.times import parse_age
from hansard._queries.scan import Progress, Scanned, Unreadable, scan
from hansard._queries.view import View
from hansard._store.chain import Key, find_keys
from hansard._store.layout import PLACES, PathLike, StoredSession, has_log, is_session
from hansard._store.log import cited_session_ids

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


@dataclass(frozen=True)
class _Examined:
    """A session, the others that it cites, and its check or else why it could not be checked."""

    session: StoredSession
    cites: set[str]
    check: PruneCheck | str


_Due = tuple[Aged, StoredSession, PruneCheck]


def prune(
    root: PathLike,
    older_than: str | timedelta,
    *,
    delete: bool = False,
    unended: bool = False,
    key: Key = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Pruning:
    """Find the sessions under `root` whose last event is older than `older_than`, and with `delete` remove them.

    A session stays if it is on hold, open or damaged, if it holds any other file, or if one that stays cites it. A
    keyed one needs its key. Each is entered in `root/.pruned` before it is deleted. No symbolic link is followed.
    A copy that `sync` made before its writer ended counts as open, unless `unended` says that such writers are gone.
    """
    age = parse_age(older_than) if isinstance(older_than, str) else older_than
    if age <= timedelta(0):
        raise UsageError("the age must be more than 0, which would take every session: give one such as 30d")
    folder, secret, now = Path(root).expanduser(), find_keys(key), datetime.now(UTC)
    work = partial(_examine, cutoff=now.timestamp() - age.total_seconds(), unended=unended)
    outcomes = scan(folder, work, key=secret, executor=executor, progress=progress) if _has_sessions(folder) else ()
    result = Pruning(now, age, [], [], [], [])
    due = _sort_out(folder, outcomes, result)
    if delete and due:
        with closing(PruneRecord(folder, str(older_than), secret)) as record:
            for start in range(0, len(due), _SESSIONS_PER_SYNC):
                batch = due[start : start + _SESSIONS_PER_SYNC]
                record.add(by_folder_name((aged.folder, check.digest) for aged, _, check in batch if check.digest))
                result.to_delete.extend(_delete(*each) for each in batch)
    else:
        result.to_delete.extend(aged for aged, _, _ in due)
    return result


def _has_sessions(root: Path) -> bool:
    if root.is_dir() and not has_log(root):
        return False
    if is_session(root):
        raise UsageError(f"{root} is one session: give the folder that holds the sessions")
    return True


def _examine(view: View, cutoff: float, *, unended: bool) -> _Examined:
    log = view._log
    cites = {sid for data in log.blocks() for sid in cited_session_ids(data)}
    try:
        return _Examined(log.session, cites, check_for_pruning(log.session, cutoff, log.keys, unended=unended))
    except (HansardError, OSError) as error:
        return _Examined(log.session, cites, str(error))


def _sort_out(root: Path, outcomes: Iterable[Scanned[_Examined] | Unreadable], result: Pruning) -> list[_Due]:
    """Enter in `result` all that stays, and return the rest."""
    due: dict[str, _Due] = {}
    cites: dict[str, set[str]] = {}
    others, top = set(os.listdir(root)) - {FOLDER, PLACES}, root.absolute()
    for outcome in outcomes:
        if isinstance(outcome, Unreadable):
            others.difference_update(outcome.folder.relative_to(root).parts[:1])
            result.unreadable.append(outcome)
            continue
        session, check = outcome.value.session, outcome.value.check
        cites[session.sid] = outcome.value.cites
        if not all(_is_plainly_under(top, folder) for folder in session.folders):
            continue
        others -= {folder.relative_to(top).parts[0] for folder in session.folders}
        if isinstance(check, str):
            result.unreadable.append(Unreadable(outcome.folder, check))
            continue
        aged = Aged(outcome.folder, session.sid, datetime.fromtimestamp(check.last_at, UTC), check.obstacle)
        if check.digest:
            due[session.sid] = aged, session, check
        else:
            result.kept.append(aged)
    result.not_sessions.extend(sorted(others))
    staying = [sid for sid in cites if sid not in due]
    for sid in staying:  # it grows, since a cited session may cite another
        for cited in sorted(each for each in cites[sid] if each in due):
            result.kept.append(due.pop(cited)[0]._replace(obstacle=f"session {sid}, which stays, cites it"))
            staying.append(cited)
    return list(due.values())


def _is_plainly_under(root: Path, folder: Path) -> bool:
    """Whether a folder is below `root`, and is reached through no symbolic link."""
    return folder != root and not any(path.is_symlink() for path in (folder, *folder.parents) if root in path.parents)


def _delete(aged: Aged, session: StoredSession, check: PruneCheck) -> Aged:
    try:
        for folder, listing in zip(session.folders, check.listings, strict=True):
            remove(folder, listing)
    except OSError as error:
        return aged._replace(obstacle=error.strerror or str(error))
    return aged._replace(deleted=True)
