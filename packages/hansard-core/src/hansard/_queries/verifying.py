"""Verifies a session or a root, and compares it with a seal."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path

from hansard._integrity.findings import Finding, Verification
from hansard._integrity.pruned import PruneLog, removals
from hansard._integrity.seals import Seal, compare, read_seal
from hansard._integrity.session import check_session
from hansard._model.errors import HansardError, UsageError
from hansard._queries.scan import Progress, Unreadable, as_given, scan
from hansard._queries.view import View, load
from hansard._store.chain import Key, Keys, find_keys
from hansard._store.layout import PathLike, StoredSession, folder_name, has_log, is_session, root_of
from hansard._store.log import Log

_Checked = tuple[Verification, StoredSession | None]


def verify(
    path: PathLike,
    *,
    key: Key = None,
    seal: Seal | PathLike | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
    on_session: Callable[[Verification], object] | None = None,
) -> Verification:
    """Check a session, or every session under a root, and return the result for all of it.

    With `key`, or else the environment's, every segment must be chained with it. With `seal`, or the name of a file
    that holds one, all that it lists must still be there. For a root, `on_session` gets each session's own result, in
    the order of the folders' paths, and then those of sealed sessions that are gone.
    """
    folder, secret = Path(path).expanduser(), find_keys(key)
    sealed = None if seal is None else _SealCheck(seal if isinstance(seal, Seal) else read_seal(seal), secret)
    checked: Iterable[_Checked] = ()
    if sealed and not has_log(folder) and (gone := sealed.gone(folder)) is not None:
        return gone
    if not (sealed and folder.is_dir()) or has_log(folder):  # with a seal, a root that was emptied is a finding
        if is_session(folder):
            result, session = _check(load(folder, key=secret))
            return sealed.one(result, session) if sealed else result
        checked = _scan(folder, secret, executor, progress)
    total = Verification(folder, pruned_sessions=sum(1 for _ in removals(folder)))
    for result in sealed.many(folder, checked) if sealed else (result for result, _ in checked):
        result = _spelled_from(folder, result)
        if on_session:
            on_session(result)
        total = total.plus(result)
    return total


def _check(view: View) -> tuple[Verification, StoredSession]:
    return check_session(view._log, partial(_causes_in, view)), view._log.session


def _causes_in(citing: View, sid: str, ids: list[str]) -> set[str] | None:
    """Those of `ids` that session `sid` has. It is read on if it lacks one, since it may have grown during a scan."""

    def present() -> set[str] | None:
        cited = citing.sibling(sid)
        return {id for id in ids if id in cited._facts.messages or id in cited._facts.steps} if cited else None

    if (found := present()) is not None and not found.issuperset(ids):
        citing._cited.refresh([sid])
        return present()
    return found


def _scan(root: Path, key: Keys, executor: Executor | None, progress: Progress) -> Iterator[_Checked]:
    for outcome in scan(root, _check, key=key, executor=executor, progress=progress):
        if isinstance(outcome, Unreadable):
            problem = Finding("unreadable", outcome.folder, 0, outcome.reason)
            yield Verification(outcome.folder, sessions=1).noting([problem]), None
        else:
            yield outcome.value


def _spelled_from(given: Path, result: Verification) -> Verification:
    """A result whose paths are spelled from the path that the caller gave."""
    if given.is_absolute():
        return result
    problems, caveats = (
        tuple(each._replace(path=as_given(each.path, given)) for each in found)
        for found in (result.problems, result.caveats)
    )
    return replace(result, path=as_given(result.path, given), problems=problems, caveats=caveats)


class _SealCheck:
    """Pairs sessions with a seal's entries by their ids, so that a folder may be renamed or moved."""

    def __init__(self, seal: Seal, key: Keys) -> None:
        self._entries, self._key = seal.sessions, key
        self._names: dict[str, list[str]] = {}
        for name, digest in seal.sessions.items():
            self._names.setdefault(digest.sid, []).append(name)

    def one(self, result: Verification, session: StoredSession) -> Verification:
        """The result for a session that is verified by itself, which the seal must list."""
        names = self._names_of(session) or list(self._entries)
        if len({self._entries[name].sid for name in names}) > 1:
            raise UsageError(f"the seal does not list {result.path}: verify the root that it was made from")
        return self._compared(result, session, names)

    def gone(self, folder: Path) -> Verification | None:
        """The result for a folder with no log in it, if it is a session that the seal lists."""
        if (name := folder_name(folder)) not in self._entries:
            return None
        return _spelled_from(folder, PruneLog(root_of(folder), self._key).explain(name, self._entries[name]))

    def many(self, root: Path, checked: Iterable[_Checked]) -> Iterator[Verification]:
        """The results for a root's sessions, and then for those in the seal that are gone."""
        missing = dict(self._entries)
        for result, session in checked:
            names = self._names_of(session) if session else [folder_name(result.path)]
            for name in names:
                missing.pop(name, None)
            yield self._compared(result, session, names) if session else result
        if missing:
            pruned = PruneLog(root, self._key)
            yield from (pruned.explain(name, digest) for name, digest in missing.items())

    def _names_of(self, session: StoredSession) -> list[str]:
        name = folder_name(session.folder)
        return self._names.get(session.sid) or [name] * (name in self._entries)

    def _compared(self, result: Verification, session: StoredSession, names: list[str]) -> Verification:
        try:
            log = Log(session, self._key)
            for name in names:
                result = compare(result, self._entries[name], log)
        except (HansardError, OSError) as error:
            return result.noting([Finding("seal", result.path, 0, f"cannot be compared with the seal: {error}")])
        return result
