"""Does the same work on every session under a root, here or on any executor."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from hansard._model.damage import Damage
from hansard._model.errors import HansardError
from hansard._model.ids import new_id
from hansard._model.people import People, PeopleSource, find_people
from hansard._queries.view import CitedSessions, View
from hansard._store.chain import Key, Keys, find_keys
from hansard._store.layout import PathLike, StoredSession, find_sessions

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

T = TypeVar("T")

Progress = Callable[[int], object] | None
"""A function that is told how many sessions are done."""

# A task is large enough to hide its dispatch, and few are in flight, so memory does not grow with the root.
_TASK_SESSIONS = 128
_TASK_BYTES = 4 * 2**20
TASKS_IN_FLIGHT = 32

_worker = threading.local()
"""In a worker, the latest scan and its cited sessions, so that its tasks read each of those once."""


class Unreadable(NamedTuple):
    """A session that a scan had to skip."""

    folder: Path
    reason: str

    @property
    def is_problem(self) -> bool:
        """Whether something is wrong, which is always so. `Damage`, beside which it is reported, may say no."""
        return True

    def to_json_dict(self) -> dict[str, str]:
        return {"session_dir": str(self.folder), "reason": self.reason}

    def __str__(self) -> str:
        return f"{self.folder}: {self.reason}"


class Scanned(NamedTuple, Generic[T]):
    """What the work returned for one session."""

    folder: Path
    value: T


@dataclass(frozen=True)
class _Job(Generic[T]):
    """What every task of one scan shares."""

    id: str
    root: Path
    keys: Keys
    people: People
    raw: bool
    work: Callable[[View], T]


def scan(
    path: PathLike,
    work: Callable[[View], T],
    *,
    key: Key = None,
    people: PeopleSource = None,
    raw: bool = False,
    executor: Executor | None = None,
    progress: Progress = None,
    in_flight: int = TASKS_IN_FLIGHT,
) -> Iterator[Scanned[T] | Unreadable]:
    """Call `work` on each session at `path`, and yield the outcomes in the order of the folders' paths.

    `work` sees an absolute path wherever it runs. For a process or cluster executor, it and its results must pickle.
    At most `in_flight` tasks are submitted ahead of the consumer. `key`, `people` and `raw` are as for `load`.
    """
    sessions = find_sessions(path)
    job = _Job(new_id("scan"), Path(path).expanduser().absolute(), find_keys(key), find_people(people), raw, work)
    absolute = [session.absolute() for session in sessions]  # a worker may have another working directory
    if executor is None:
        outcomes = _each(absolute, job, CitedSessions(job.root, job.keys, job.people, absolute))
    else:
        outcomes = _spread(absolute, job, executor, in_flight)
    for done, (session, outcome) in enumerate(zip(sessions, outcomes, strict=True), 1):
        if progress:
            progress(done)
        yield outcome._replace(folder=session.folder)


def as_given(found: Path, given: PathLike) -> Path:
    """A path that a scan made absolute, spelled from the path that the caller gave."""
    root = Path(given).expanduser()
    return root / found.relative_to(root.absolute()) if found.is_relative_to(root.absolute()) else found


def damage_as_given(damage: Damage, given: PathLike) -> Damage:
    return replace(damage, path=as_given(damage.path, given))


def _each(sessions: Iterable[StoredSession], job: _Job[T], cited: CitedSessions) -> Iterator[Scanned[T] | Unreadable]:
    for session in sessions:
        cited.trim()
        try:
            value = job.work(View(session, cited, raw=job.raw))
        except (HansardError, OSError) as error:
            yield Unreadable(session.folder, str(error))
        else:
            yield Scanned(session.folder, value)


def _task(sessions: list[StoredSession], job: _Job[T]) -> list[Scanned[T] | Unreadable]:
    if getattr(_worker, "job_id", None) != job.id:
        _worker.job_id, _worker.cited = job.id, CitedSessions(job.root, job.keys, job.people)
    return list(_each(sessions, job, _worker.cited))


def _spread(
    sessions: list[StoredSession], job: _Job[T], executor: Executor, in_flight: int
) -> Iterator[Scanned[T] | Unreadable]:
    tasks = (executor.submit(_task, batch, job) for batch in _batches(sessions))
    pending: deque[Future[list[Scanned[T] | Unreadable]]] = deque(islice(tasks, in_flight))
    try:
        while pending:
            yield from pending.popleft().result()
            pending.extend(islice(tasks, 1))
    finally:
        for future in pending:
            future.cancel()


def _batches(sessions: list[StoredSession]) -> Iterator[list[StoredSession]]:
    batch: list[StoredSession] = []
    size = 0
    for session in sessions:
        batch.append(session)
        size += session.expected_bytes()
        if len(batch) == _TASK_SESSIONS or size >= _TASK_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
