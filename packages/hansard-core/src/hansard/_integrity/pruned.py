"""The record of what was pruned: a chained log of its own, in a hidden folder of the root."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hansard._integrity.digests import SessionDigest, digest_from_json
from hansard._integrity.findings import Findings, Verification
from hansard._integrity.segments import SegmentCheck
from hansard._model import platform
from hansard._model.damage import ignore
from hansard._model.errors import HansardError, UsageError
from hansard._model.ids import new_id
from hansard._model.phrases import brief
from hansard._model.version import __version__
from hansard._store import chain
from hansard._store.chain_check import ChainCheck
from hansard._store.layout import segments
from hansard._store.log import Log
from hansard._store.reader import SegmentReader
from hansard._store.storage import FileState, plain_name

FOLDER = ".pruned"
_TYPE = "prune"


class Removal(NamedTuple):
    """One session in the record."""

    record: Path
    name: str
    held: SessionDigest
    ts: str
    by: str
    older_than: str


class PruneRecord:
    """A new segment of the record. What `add` was given is on the disk when it returns."""

    def __init__(self, root: Path, older_than: str, keys: chain.Keys) -> None:
        from hansard._store.writer import Writer

        if (root / FOLDER).is_symlink():
            raise UsageError(f"{root / FOLDER} is a symbolic link: remove it, so that prune can keep its record there")
        meta: dict[str, object] = {"agent": "hansard prune", "hansard_version": __version__, "pid": os.getpid()}
        self._terms = {"by": f"{platform.user_name()}@{platform.host_name()}", "older_than": older_than}
        key = keys[0] if keys else None
        self._writer = Writer(
            root / FOLDER, FOLDER, meta=lambda: meta, encode=_encode, key=key, fsync=True, clock=time.monotonic
        )

    def add(self, sessions: Mapping[str, SessionDigest]) -> None:
        listed = {name: held.to_json_dict() for name, held in sessions.items()}
        self._writer.append(new_id("e"), _TYPE, {}, {**self._terms, "sessions": listed})

    def close(self) -> None:
        self._writer.close("complete")


def removals(root: Path) -> Iterator[Removal]:
    """What a root's record claims. `PruneLog` decides whether to believe it."""
    for path in segments(root / FOLDER) if (root / FOLDER).is_dir() else ():
        with suppress(HansardError, ValueError):  # an entry that cannot be read excuses nothing
            for event in SegmentReader(path, ignore).events():
                match vars(event):
                    case {"type": "prune", "by": str(by), "older_than": str(age), "sessions": dict(listed)}:
                        for name, held in listed.items():
                            yield Removal(path, name, digest_from_json(held), event.ts, by, age)


class PruneLog:
    """Tells a sealed session that was pruned from one that was deleted."""

    def __init__(self, root: Path, keys: chain.Keys) -> None:
        self._root, self._keys = root, keys
        self._records: dict[Path, Verification] = {}
        self._by_sid: dict[str, list[Removal]] = {}
        for removal in removals(root):
            self._by_sid.setdefault(removal.held.sid, []).append(removal)

    def explain(self, name: str, sealed: SessionDigest) -> Verification:
        """The result for a session that the seal lists and the root no longer holds."""
        folder, findings = self._root / name, Findings()
        text = "deleted since the seal, with no record of pruning"
        for removal in self._by_sid.get(sealed.sid, ()):
            record = self._verify(removal.record)
            if not record.ok:
                text = f"deleted since the seal, and the record of its pruning fails: {record.problems[0]}"
            elif _covers(removal.held, sealed):
                findings.caveat("pruned", folder, 0, _describe(removal, record))
                break
            elif removal.name == name:
                text = f"deleted since the seal, and what was pruned on {brief(removal.ts)} is not what was sealed"
        else:
            findings.problem("seal", folder, 0, text)
        return findings.added_to(Verification(folder, sealed.sid, sealed_lines=0))

    def took_a_part(self, log: Log) -> bool:
        """Whether a session was pruned and has been continued since, so that it may cite events that are gone."""
        return any(
            lacks_all(log, removal.held) and self._verify(removal.record).ok
            for removal in self._by_sid.get(log.session.sid, ())
        )

    def _verify(self, path: Path) -> Verification:
        if path not in self._records:
            findings = Findings()
            check = SegmentCheck(path, path.stat().st_size, ChainCheck(self._keys), None, findings)
            for _ in check.checked_blocks():
                pass
            if check.unchained:
                findings.problem("chain", path, 1, "it has no chain")
            self._records[path] = findings.added_to(Verification(path, chain=check.chain.kind))
        return self._records[path]


def prune_log(root: Path, keys: chain.Keys) -> PruneLog:
    """Return a root's record of pruning. It is read again only if it has changed, since each session may ask."""
    paths = segments(root / FOLDER) if (root / FOLDER).is_dir() else ()
    return _prune_log(root, keys, tuple((path, FileState.of(path)) for path in paths))


@lru_cache(maxsize=1)
def _prune_log(root: Path, keys: chain.Keys, files: tuple[tuple[Path, FileState], ...]) -> PruneLog:
    return PruneLog(root, keys)


def lacks_all(log: Log, held: SessionDigest) -> bool:
    """Whether a session now has none of the segments that it once held."""
    return bool(held.segments) and held.segments.keys().isdisjoint(plain_name(path.name) for path in log.files)


def _covers(pruned: SessionDigest, sealed: SessionDigest) -> bool:
    """A session that was cut or backdated, so that an honest prune would take it, is not covered."""
    return pruned.last_at >= sealed.last_at and all(
        (later := pruned.segments.get(name)) and (later == then or later.lines > then.lines)
        for name, then in sealed.segments.items()
    )


def _describe(removal: Removal, record: Verification) -> str:
    last = datetime.fromtimestamp(removal.held.last_at, UTC)
    if record.chain == chain.KEYED:
        trust = "the record is chained with the key"
    else:
        trust = "no key vouches for the record, so anyone who can write to the root could have made it"
    return (
        f"pruned on {brief(removal.ts)} by {brief(removal.by)}, as older than {brief(removal.older_than)} "
        f"(last event {last:%Y-%m-%dT%H:%M:%SZ}); {trust}"
    )


def _encode(fields: dict[str, object]) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode()
