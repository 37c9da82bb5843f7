"""The manifest that is kept away from a log, and the comparison of a log with it."""

import json
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hansard._integrity.digests import SegmentDigest, SessionDigest, digest_from_json, segment_digest
from hansard._integrity.findings import Finding, Verification
from hansard._model.errors import UsageError
from hansard._model.phrases import counted
from hansard._store.layout import SUFFIX, PathLike
from hansard._store.log import Log
from hansard._store.storage import plain_name

SEAL_VERSION = 1
MAX_SEAL_BYTES = 2**30


class Seal(NamedTuple):
    """What each session held when it was sealed, by the name of its folder. It holds none of the log's text."""

    created: str
    sessions: dict[str, SessionDigest]
    skipped: tuple[str, ...] = ()
    """A line for each session that could not be read, and so is not covered."""

    def to_json(self) -> str:
        """The manifest, with each session on a line of its own."""
        head = json.dumps({"hansard_seal_version": SEAL_VERSION, "created": self.created, "skipped": self.skipped})
        lines = (f"  {json.dumps(name)}: {json.dumps(held.to_json_dict())}" for name, held in self.sessions.items())
        return head[:-1] + ', "sessions": {\n' + ",\n".join(lines) + "\n}}\n"


def read_seal(file: PathLike) -> Seal:
    """The seal in a file. Raises UsageError if it is not one."""
    try:
        with open(Path(file).expanduser(), "rb") as opened:  # it may be a pipe, whose size is not known
            data = b"".join(islice(iter(partial(opened.read, 2**20), b""), (MAX_SEAL_BYTES >> 20) + 1))
        if len(data) > MAX_SEAL_BYTES:
            raise ValueError(f"it is larger than {MAX_SEAL_BYTES >> 30} GiB")
        match json.loads(data):
            case {"hansard_seal_version": int(version)} if version > SEAL_VERSION:
                raise ValueError(f"it has version {version}; upgrade hansard-core to read it")
            case {"hansard_seal_version": 1, "created": str(created), "sessions": dict(sessions)} if sessions:
                return Seal(created, {name: digest_from_json(held) for name, held in sessions.items()})
        raise ValueError("it needs hansard_seal_version, created and at least one session")
    except OSError as error:
        raise UsageError(f"cannot read the seal {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not a seal that hansard seal printed: {error}") from None


def compare(result: Verification, sealed: SessionDigest, log: Log) -> Verification:
    """`result`, with a problem for each sealed segment that no longer begins with the lines that it had."""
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
