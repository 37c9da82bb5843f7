"""The executors behind `--jobs` and `--dask`. Losing one is an OSError, which a command reports in one line."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor
from contextlib import contextmanager

from hansard._cli.output import complain
from hansard._model.errors import MissingExtraError, UsageError

_INCOMPLETE = "so the results are incomplete"


@contextmanager
def processes(jobs: int) -> Iterator[Executor]:
    with ProcessPoolExecutor(jobs, initializer=_follow_parent) as pool:
        try:
            yield pool
        except BrokenExecutor:
            raise OSError(f"a worker process died, {_INCOMPLETE}. If memory ran out, try --jobs 1") from None
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait for the tasks in hand
            raise


def _follow_parent() -> None:
    """A worker leaves Ctrl-C to the command, and does not outlive it."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ModuleNotFoundError:
        raise MissingExtraError("--dask needs Dask: pip install 'hansard-core[dask]'") from None
    for name in ("distributed", "distributed.client"):  # several of its parts log a lost scheduler as a traceback
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise UsageError(f"--dask: no scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():  # type: ignore[no-untyped-call]
            complain(f"--dask: the cluster at {address} has no workers yet; waiting for one")
        try:
            yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
        except KilledWorker:
            raise OSError(f"--dask: workers kept dying on one task, {_INCOMPLETE}") from None
        except Exception as error:
            if isinstance(error, CancelledError) or client.status != "running":
                raise OSError(f"--dask: the cluster at {address} dropped the work, {_INCOMPLETE}") from None
            raise
