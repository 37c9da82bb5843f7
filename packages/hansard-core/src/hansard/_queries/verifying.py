"""Verifies a session or a root, and compares it with a seal."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hansard._integrity.digests import SessionDigest
from hansard._integrity.findings import Finding, Findings, Verification
from hansard._integrity.pruned import PruneLog, lacks_all, prune_log, removals
from hansard._integrity.seal_files import SealFile, check_links, check_signatures, read_seal
from hansard._integrity.seals import Seal, compare
from hansard._integrity.session import check_session
from hansard._model.errors import HansardError, UsageError
from hansard._queries.scan import Progress, Unreadable, as_given, scan
from hansard._queries.view import View, load
from hansard._store.chain import Key, Keys, find_keys
from hansard._store.layout import PathLike, StoredSession, folder_name, has_log, is_session, root_of
from hansard._store.log import Log

if TYPE_CHECKING:
    from concurrent.futures import Executor

_Checked = tuple[Verification, StoredSession | None]


def verify(
    path: PathLike,
    *,
    key: Key = None,
    seal: Seal | PathLike | Sequence[Seal | PathLike] | None = None,
    signers: PathLike | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
    on_session: Callable[[Verification], object] | None = None,
) -> Verification:
    """Check a session, or every session under a root, and return the result for all of it.

    With `key`, or else the environment's, every segment must be chained with it. With `seal`, the name of a file
    that holds one, or a list of those, all that they list must still be there. With `signers`, a file of allowed
    signers, each must be signed. For a root, `on_session` gets each session's own result, in the order of the folders'
    paths, then those of sealed sessions that are gone, and then what was found in the seals themselves.
    """
    folder, keys = Path(path).expanduser(), find_keys(key)
    given = [] if seal is None else [seal] if isinstance(seal, Seal | str | os.PathLike) else list(seal)
    if signers is not None and not given:
        raise UsageError("--signers checks the signature of a seal: give that seal with --seal")
    files, findings = sorted(map(read_seal, given), key=lambda file: file.seal.created), Findings()
    signed_by = check_signatures(files, signers, findings) if files else ()
    check_links(files, folder, findings)
    of_seals = findings.added_to(Verification(folder))
    sealed = _SealCheck(files, keys, signed=bool(signed_by)) if files else None
    result = _verify(folder, keys, sealed, executor, progress, on_session)
    if on_session and result.sid is None and not of_seals.intact:
        on_session(of_seals)
    return replace(result.plus(of_seals), signed_by=signed_by)


def _verify(
    folder: Path,
    keys: Keys,
    sealed: _SealCheck | None,
    executor: Executor | None,
    progress: Progress,
    on_session: Callable[[Verification], object] | None,
) -> Verification:
    checked: Iterable[_Checked] = ()
    if sealed and not has_log(folder) and (gone := sealed.gone(folder)) is not None:
        return gone
    if not (sealed and folder.is_dir()) or has_log(folder):  # with a seal, a root that was emptied is a finding
        if is_session(folder):
            result, session = _check(load(folder, key=keys), root_of(folder))
            return sealed.one(result, session) if sealed else result
        checked = _scan(folder, keys, executor, progress)
    total = Verification(folder, pruned_sessions=sum(1 for _ in removals(folder)))
    for result in sealed.many(folder, checked) if sealed else (result for result, _ in checked):
        result = _spelled_from(folder, result)
        if on_session:
            on_session(result)
        total = total.plus(result)
    return total


def _check(view: View, root: Path) -> tuple[Verification, StoredSession]:
    return check_session(view._log, partial(_causes_in, view), root), view._log.session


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
    for outcome in scan(root, partial(_check, root=root.absolute()), key=key, executor=executor, progress=progress):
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
    """Pairs sessions with the entries of seals by their ids, so that a folder may be renamed or moved."""

    def __init__(self, files: list[SealFile], keys: Keys, *, signed: bool) -> None:
        self._keys, self._signed = keys, signed
        self._by_sid: dict[str, list[SessionDigest]] = {}
        """Each session's entries, the oldest first."""
        self._sid_of: dict[str, str] = {}
        for name, digest in (entry for file in files for entry in file.seal.sessions.items()):
            self._by_sid.setdefault(digest.sid, []).append(digest)
            self._sid_of[name] = digest.sid

    def one(self, result: Verification, session: StoredSession) -> Verification:
        """The result for a session that is verified by itself, which a seal must list."""
        sid = self._sealed_id(session)
        if sid is None and len(self._by_sid) > 1:
            raise UsageError(f"the seal does not list {result.path}: verify the root that it was made from")
        return self._compared(result, session, sid or next(iter(self._by_sid)), root_of(session.folder))

    def gone(self, folder: Path) -> Verification | None:
        """The result for a folder with no log in it, if it is a session that a seal lists."""
        if (sid := self._sid_of.get(name := folder_name(folder))) is None:
            return None
        return _spelled_from(folder, PruneLog(root_of(folder), self._keys).explain(name, self._by_sid[sid][-1]))

    def many(self, root: Path, checked: Iterable[_Checked]) -> Iterator[Verification]:
        """The results for a root's sessions, and then for those in a seal that are gone."""
        missing = dict(self._by_sid)
        for result, session in checked:
            sid = self._sealed_id(session) if session else self._sid_of.get(folder_name(result.path))
            missing.pop(sid or "", None)
            yield self._compared(result, session, sid, root) if session and sid else result
        if missing:
            pruned, names = PruneLog(root, self._keys), {sid: name for name, sid in self._sid_of.items()}
            yield from (pruned.explain(names.get(sid, sid), digests[-1]) for sid, digests in missing.items())

    def _sealed_id(self, session: StoredSession) -> str | None:
        return session.sid if session.sid in self._by_sid else self._sid_of.get(folder_name(session.folder))

    def _compared(self, result: Verification, session: StoredSession, sid: str, root: Path) -> Verification:
        try:
            log = Log(session, self._keys)
            for digest in self._by_sid[sid]:
                # A thread may be resumed after its session was pruned.
                if lacks_all(log, digest) and (pruned := prune_log(root, self._keys).explain("", digest)).ok:
                    caveats = [each._replace(path=result.path) for each in pruned.caveats]
                    result = replace(result, sealed_lines=0).noting(caveats=caveats)
                else:
                    result = compare(result, digest, log, signed=self._signed)
        except (HansardError, OSError) as error:
            return result.noting([Finding("seal", result.path, 0, f"cannot be compared with the seal: {error}")])
        return result
