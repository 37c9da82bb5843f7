"""Lets an object that holds a lock or a file start afresh in a forked child."""

import os
from typing import Protocol
from weakref import WeakSet


class Forkable(Protocol):
    def after_fork(self) -> None: ...


_watched: WeakSet[Forkable] = WeakSet()


def watch_forks(holder: Forkable) -> None:
    """Call `holder.after_fork()` in each forked child, for as long as `holder` lives."""
    _watched.add(holder)


def _in_child() -> None:
    for holder in list(_watched):
        holder.after_fork()


os.register_at_fork(after_in_child=_in_child)
