"""Where a command that scans a root does its work, and how it shows progress."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TypedDict

from hansard._model.errors import UsageError
from hansard._store.layout import find_sessions, has_log

if TYPE_CHECKING:
    from concurrent.futures import Executor

    class ScanOptions(TypedDict):
        executor: Executor | None
        progress: Callable[[int], object] | None


_WORTH_SPREADING_BYTES = 16 * 2**20
_SESSION_OVERHEAD_BYTES = 16 * 2**10
_PROGRESS_EVERY_S = 0.5


def add_scan_options(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=int, metavar="N", help="processes to use (default: every core, if that pays)")
    where.add_argument("--dask", metavar="ADDRESS", help="use the Dask cluster whose scheduler is at ADDRESS")


@contextmanager
def scanning(options: argparse.Namespace) -> Iterator["ScanOptions"]:
    """The keyword arguments for a library function that scans `options.path`."""
    if options.jobs is not None and options.jobs < 1:
        raise UsageError("--jobs must be 1 or more")
    with ExitStack() as stack:
        executor = _cluster(options.dask, stack) if options.dask else _processes(options, stack)
        yield {"executor": executor, "progress": _progress(stack) if sys.stderr.isatty() else None}


def _processes(options: argparse.Namespace, stack: ExitStack) -> "Executor | None":
    jobs = options.jobs or (_cores() if _pays(options.path) else 1)
    if jobs == 1:
        return None
    from hansard._cli.workers import processes

    return stack.enter_context(processes(jobs))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _pays(path: str) -> bool:
    work = 0
    for number, session in enumerate(find_sessions(path) if has_log(path) else ()):
        work += session.expected_bytes() + _SESSION_OVERHEAD_BYTES
        if number and work >= _WORTH_SPREADING_BYTES:
            return True
    return False


def _cluster(address: str, stack: ExitStack) -> "Executor":
    from hansard._cli.workers import cluster

    return stack.enter_context(cluster(address))


def _progress(stack: ExitStack) -> Callable[[int], None]:
    due = time.monotonic() + 2 * _PROGRESS_EVERY_S

    def show(done: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_EVERY_S
            print(f"\x1b[K{done:,} sessions read", end="\r", file=sys.stderr, flush=True)

    stack.callback(print, "\x1b[K", end="", file=sys.stderr, flush=True)
    return show
