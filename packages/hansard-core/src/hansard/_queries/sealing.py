"""Makes the seal of a session or a root."""

from concurrent.futures import Executor
from functools import partial

from hansard._integrity.digests import SessionDigest, by_folder_name, session_digest
from hansard._integrity.seals import Seal
from hansard._model.errors import CorruptLogError
from hansard._model.times import timestamp
from hansard._queries.scan import Progress, Unreadable, scan
from hansard._queries.view import View
from hansard._store.chain import Key
from hansard._store.layout import PathLike


def seal(
    path: PathLike, *, key: Key = None, force: bool = False, executor: Executor | None = None, progress: Progress = None
) -> Seal:
    """What a session, or every session under a root, holds now. Keep `to_json()` where the log's writers cannot reach.

    A session that is damaged or fails the chain is listed in `skipped`, since a seal would vouch for it, unless `force`
    is given. It needs no key and no chain, and changes nothing. A live session is sealed as far as it has got.
    """
    created = timestamp()
    outcomes = list(scan(path, partial(_digest, force=force), key=key, executor=executor, progress=progress))
    sessions = by_folder_name(outcome for outcome in outcomes if not isinstance(outcome, Unreadable))
    return Seal(created, sessions, tuple(str(outcome) for outcome in outcomes if isinstance(outcome, Unreadable)))


def _digest(view: View, force: bool) -> SessionDigest:
    if not force and (broken := view._log.problems()):
        raise CorruptLogError(f"it is broken, so --force is needed to seal it as it is: {broken[0]}")
    return session_digest(view._log.session)
