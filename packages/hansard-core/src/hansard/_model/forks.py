"""`watch_forks` lets an object that holds a lock or a file start afresh in a forked child."""

from typing import Protocol
from weakref import WeakSet

from hansard._model import platform


class Forkable(Protocol):
    def after_fork(self) -> None: ...


_watched: WeakSet[Forkable] = WeakSet()


def watch_forks(holder: Forkable) -> None:
    """Call `holder.after_fork()` in each forked child, for as long as `holder` lives."""
    _watched.add(holder)


def _in_child() -> None:
    for holder in list(_watched):
        holder.after_fork()


platform.on_fork(_in_child)
