"""Makes the seal of a session or a root."""

from concurrent.futures import Executor
from functools import partial

from hansard._integrity.digests import SessionDigest, by_folder_name, session_digest
from hansard._integrity.keys import why_broken
from hansard._integrity.seal_files import read_seal
from hansard._integrity.seals import Seal
from hansard._model.errors import CorruptLogError
from hansard._model.times import timestamp
from hansard._queries.scan import Progress, Unreadable, scan
from hansard._queries.verifying import verify
from hansard._queries.view import View
from hansard._store.chain import Key
from hansard._store.layout import PathLike


def seal(
    path: PathLike,
    *,
    key: Key = None,
    previous: Seal | PathLike | None = None,
    force: bool = False,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Seal:
    """What a session, or every session under a root, holds now. Keep `to_json()` where the log's writers cannot reach.

    A session that is damaged or fails the chain is listed in `skipped`, since a seal would vouch for it, unless `force`
    is given. It needs no key and no chain, and changes nothing. A live session is sealed as far as it has got.

    The new seal names `previous`. If the log no longer matches that one, CorruptLogError is raised, unless `force`.
    """
    before = None if previous is None else read_seal(previous)
    if before and not force:
        problems = verify(path, key=key, seal=before.seal, executor=executor).problems
        if changed := [problem for problem in problems if problem.kind == "seal"]:
            raise CorruptLogError(f"the log does not match the previous seal, so --force is needed: {changed[0]}")
    created = timestamp()
    outcomes = list(scan(path, partial(_digest, force=force), key=key, executor=executor, progress=progress))
    sessions = by_folder_name(outcome for outcome in outcomes if not isinstance(outcome, Unreadable))
    skipped = tuple(str(outcome) for outcome in outcomes if isinstance(outcome, Unreadable))
    return Seal(created, sessions, skipped, before.link if before else None)


def _digest(view: View, force: bool) -> SessionDigest:
    if not force and (broken := why_broken(view._log, "seal it as it is")):
        raise CorruptLogError(f"it {broken}")
    return session_digest(view._log.session)
