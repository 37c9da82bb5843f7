"""Verifies a session or a root, and compares it with a seal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hansard._integrity.findings import Finding, Verification
from hansard._integrity.fingerprints import SessionPrint, session_print
from hansard._integrity.pruned import Absences, removals
from hansard._integrity.references import Siblings
from hansard._integrity.seals import Seal, compare, read_seal
from hansard._integrity.verify import check_session
from hansard._model.errors import HansardError, UsageError
from hansard._store.chain import find_key
from hansard._store.layout import PathLike, folder_name, has_log, is_session, root_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from hansard._queries.view import View

_Checked = tuple[Verification, SessionPrint | None]


def verify(
    path: PathLike,
    *,
    key: str | bytes | None = None,
    seal: Seal | PathLike | None = None,
    executor: Executor | None = None,
    progress: Callable[[int], object] | None = None,
    on_session: Callable[[Verification], object] | None = None,
) -> Verification:
    """Check a session, or every session under a root, and return the result for all of it.

    With `key`, or else `HANSARD_KEY`, every segment must be chained with it. With `seal`, or the name of a file that
    holds one, all that it lists must still be there. For a root, `on_session` gets each session's own result, in the
    order of the folders' names, and then those of sealed sessions that are gone.
    """
    folder, secret = Path(path).expanduser(), find_key(key)
    sealed = None if seal is None else _Sealed(seal if isinstance(seal, Seal) else read_seal(seal), secret)
    work = _Work(secret, with_print=sealed is not None)
    checked: Iterator[_Checked] = iter(())
    if sealed and not has_log(folder) and (gone := sealed.gone(folder)) is not None:
        return gone
    if not (sealed and folder.is_dir()) or has_log(folder):  # with a seal, a root that was emptied is a finding
        if is_session(folder):
            return sealed.one(*work.check(folder)) if sealed else work.check(folder)[0]
        checked = _scan(folder, work, executor, progress)
    total = Verification(folder, pruned_sessions=sum(1 for _ in removals(folder)))
    for result in sealed.many(folder, checked) if sealed else (result for result, _ in checked):
        if on_session:
            on_session(result)
        total = total.plus(result)
    return total


class _Work:
    """The check of one session, wherever it runs."""

    def __init__(self, key: bytes | None, with_print: bool) -> None:
        self._key, self._with_print = key, with_print
        self._siblings = Siblings()

    def __call__(self, view: View) -> _Checked:
        return self.check(view.folder)

    def check(self, folder: Path) -> _Checked:
        result = check_session(folder, self._key, self._siblings)
        try:
            return result, session_print(folder) if self._with_print else None
        except (HansardError, OSError) as error:
            return result.noting([Finding("seal", folder, 0, f"cannot be compared with the seal: {error}")]), None


def _scan(
    root: Path, work: _Work, executor: Executor | None, progress: Callable[[int], object] | None
) -> Iterator[_Checked]:
    from hansard._queries.scan import Unreadable, scan  # it loads attribution, which one session's check can skip

    for outcome in scan(root, work, executor=executor, progress=progress):
        if isinstance(outcome, Unreadable):
            problem = Finding("unreadable", outcome.folder, 0, outcome.reason)
            yield Verification(outcome.folder, sessions=1).noting([problem]), None
        else:
            yield _moved(outcome.value[0], outcome.folder), outcome.value[1]


def _moved(result: Verification, folder: Path) -> Verification:
    """A worker's result, with its paths spelled as the caller spelled them."""
    if result.path == folder:
        return result
    problems, caveats = (
        tuple(each._replace(path=folder / each.path.relative_to(result.path)) for each in found)
        for found in (result.problems, result.caveats)
    )
    return result._replace(path=folder, problems=problems, caveats=caveats)


class _Sealed:
    """Pairs folders with a seal's entries: by name, or by session id for a folder that was renamed."""

    def __init__(self, seal: Seal, key: bytes | None) -> None:
        self._entries, self._key = seal.sessions, key
        self._names = {held.sid: name for name, held in seal.sessions.items()}

    def one(self, result: Verification, now: SessionPrint | None) -> Verification:
        if now is None:
            return result
        name = folder_name(result.path)
        if name not in self._entries:
            name = self._names.get(now.sid) or self._only_name(result.path)
        return compare(result, self._entries[name], now)

    def gone(self, folder: Path) -> Verification | None:
        """The result for a folder with no log in it, if it is a session that the seal lists."""
        name = folder_name(folder)
        if name not in self._entries:
            return None
        root = root_of(folder)
        return _moved(Absences(root, self._key).explain(name, self._entries[name]), folder)

    def many(self, root: Path, checked: Iterator[_Checked]) -> Iterator[Verification]:
        missing = dict(self._entries)
        for result, now in checked:
            name = folder_name(result.path)
            renamed = self._names.get(now.sid) if now else None
            if name not in self._entries and renamed and not (root / renamed).exists():
                name = renamed
            missing.pop(name, None)
            yield compare(result, self._entries[name], now) if now and name in self._entries else result
        if missing:
            absences = Absences(root, self._key)
            yield from (absences.explain(name, held) for name, held in missing.items())

    def _only_name(self, folder: Path) -> str:
        if len(self._entries) > 1:
            raise UsageError(f"the seal does not list {folder}: verify the root that it was made from")
        return next(iter(self._entries))
