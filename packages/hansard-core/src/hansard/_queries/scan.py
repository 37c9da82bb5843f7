"""Does the same work on every session under a root, here or on any executor."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from hansard._model.errors import HansardError
from hansard._queries.view import SiblingCache, View
from hansard._store.layout import PathLike, folder_bytes, sessions

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

T = TypeVar("T")

# A task is large enough to hide its dispatch, and few are in flight, so memory does not grow with the root.
_TASK_SESSIONS = 128
_TASK_BYTES = 4 * 2**20
TASKS_IN_FLIGHT = 32


class Unreadable(NamedTuple):
    """A session that a scan had to skip."""

    folder: Path
    reason: str

    @property
    def is_problem(self) -> bool:
        """Always, unlike `Damage`, beside which it is reported."""
        return True

    def to_json_dict(self) -> dict[str, str]:
        return {"session_dir": str(self.folder), "reason": self.reason}

    def __str__(self) -> str:
        return f"{self.folder}: {self.reason}"


class Scanned(NamedTuple, Generic[T]):
    """What the work returned for one session."""

    folder: Path
    value: T


def scan(
    path: PathLike,
    work: Callable[[View], T],
    *,
    executor: "Executor | None" = None,
    progress: Callable[[int], object] | None = None,
    in_flight: int = TASKS_IN_FLIGHT,
) -> Iterator[Scanned[T] | Unreadable]:
    """Call `work` on each session at `path`, and yield the outcomes in the order of the folders' names.

    `work` sees an absolute path wherever it runs. For a process or cluster executor, it and its results must pickle.
    At most `in_flight` tasks are submitted ahead of the consumer. `progress` is told how many sessions are done.
    """
    folders = sessions(path)
    outcomes = _each(folders, work) if executor is None else _spread(folders, work, executor, in_flight)
    for done, outcome in enumerate(outcomes, 1):
        if progress:
            progress(done)
        yield outcome


def _each(folders: Iterable[Path], work: Callable[[View], T]) -> Iterator[Scanned[T] | Unreadable]:
    siblings = SiblingCache()
    for folder in folders:
        try:
            value = work(View(folder.absolute(), siblings=siblings))
        except (HansardError, OSError) as error:
            yield Unreadable(folder, str(error))
        else:
            yield Scanned(folder, value)


def _task(folders: list[Path], work: Callable[[View], T]) -> list[Scanned[T] | Unreadable]:
    return list(_each(folders, work))


def _spread(
    folders: Iterator[Path], work: Callable[[View], T], executor: "Executor", in_flight: int
) -> Iterator[Scanned[T] | Unreadable]:
    # A worker may have another working directory, so it gets absolute paths, and outcomes get theirs back.
    tasks = (
        (batch, executor.submit(_task, [folder.absolute() for folder in batch], work)) for batch in _batches(folders)
    )
    pending: deque[tuple[list[Path], Future[list[Scanned[T] | Unreadable]]]] = deque(islice(tasks, in_flight))
    try:
        while pending:
            batch, future = pending.popleft()
            for folder, outcome in zip(batch, future.result(), strict=True):
                yield outcome._replace(folder=folder)
            pending.extend(islice(tasks, 1))
    finally:
        for _, future in pending:
            future.cancel()


def _batches(folders: Iterator[Path]) -> Iterator[list[Path]]:
    batch: list[Path] = []
    size = 0
    for folder in folders:
        batch.append(folder)
        size += folder_bytes(folder)
        if len(batch) == _TASK_SESSIONS or size >= _TASK_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
