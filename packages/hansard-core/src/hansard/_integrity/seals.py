"""The manifest that is kept away from a log, and the comparison of a log with it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hansard._integrity.digests import SegmentDigest, SessionDigest, segment_digest
from hansard._integrity.findings import Finding, Verification
from hansard._model.phrases import counted
from hansard._store.layout import SUFFIX
from hansard._store.log import Log
from hansard._store.storage import plain_name

SEAL_VERSION = 1


class PreviousSeal(NamedTuple):
    """How a seal names the one before it: by its time, and the SHA-256 of its file."""

    created: str
    sha256: str


class Seal(NamedTuple):
    """What each session held when it was sealed, by the name of its folder. It holds none of the log's text."""

    created: str
    sessions: dict[str, SessionDigest]
    skipped: tuple[str, ...] = ()
    """A line for each session that could not be read, and so is not covered."""
    previous: PreviousSeal | None = None

    def to_json(self) -> str:
        """The manifest, with each session on a line of its own."""
        link = {"previous": self.previous._asdict()} if self.previous else {}
        head = json.dumps(
            {"hansard_seal_version": SEAL_VERSION, "created": self.created, **link, "skipped": self.skipped}
        )
        lines = (f"  {json.dumps(name)}: {json.dumps(held.to_json_dict())}" for name, held in self.sessions.items())
        return head[:-1] + ', "sessions": {\n' + ",\n".join(lines) + "\n}}\n"


def compare(result: Verification, sealed: SessionDigest, log: Log, *, signed: bool) -> Verification:
    """`result`, with a problem for each sealed segment that no longer begins with the lines that it had.

    A segment that a `signed` seal covers whole needs no key, since the signature vouches for its lines.
    """
    copies: dict[str, list[Path]] = {}
    for path in log.files:
        copies.setdefault(plain_name(path.name), []).append(path)
    problems = []
    matching = 0
    for name, then in sealed.segments.items():
        found = {path: segment_digest(path, then.lines) for path in copies.get(name, ())}
        path = max(found, key=lambda path: found[path].lines, default=result.path / name)
        if fault := _difference(then, found.get(path)):
            problems.append(Finding("seal", path, 0, fault))
        else:
            matching += then.lines
            if signed:
                result = result.vouching_for(path, then.lines)
            if signed and result.sessions_needing_a_key and segment_digest(path) == then:
                result = result.without_caveat("no_key", path)
    sealed_lines = {name.removesuffix(SUFFIX): then.lines for name, then in sealed.segments.items()}
    corrections = sum(correction.seq > sealed_lines.get(correction.w, 0) for correction in log.corrections())
    return replace(result, sealed_lines=matching, corrections_since_seal=corrections).noting(problems)


def _difference(then: SegmentDigest, now: SegmentDigest | None) -> str | None:
    if now is None or not now.lines:
        return f"deleted or emptied since the seal, which lists {counted(then.lines, 'line')} in it"
    if now.lines < then.lines:
        return f"cut short or replaced since the seal: {now.lines:,} of its {then.lines:,} lines are left"
    if now != then:
        return f"changed or replaced since the seal: its first {then.lines:,} lines are not the ones sealed"
    return None
