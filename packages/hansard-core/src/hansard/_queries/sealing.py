"""Makes the seal of a session or a root."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from hansard._integrity.fingerprints import SessionPrint, session_print
from hansard._integrity.seals import Seal
from hansard._model.times import timestamp
from hansard._queries.scan import Unreadable, scan
from hansard._queries.view import View
from hansard._store.layout import PathLike, folder_name

if TYPE_CHECKING:
    from concurrent.futures import Executor


def seal(path: PathLike, *, executor: Executor | None = None, progress: Callable[[int], object] | None = None) -> Seal:
    """What a session, or every session under a root, holds now. Keep `to_json()` where the log's writers cannot reach.

    It needs no key and no chain, changes nothing, and does not verify. A live session is sealed as far as it has got.
    """
    created = timestamp()
    sessions, skipped = {}, []
    for outcome in scan(path, _print, executor=executor, progress=progress):
        if isinstance(outcome, Unreadable):
            skipped.append(str(outcome))
        else:
            sessions[folder_name(outcome.folder)] = outcome.value
    return Seal(created, sessions, tuple(skipped))


def _print(view: View) -> SessionPrint:
    return session_print(view.folder)
