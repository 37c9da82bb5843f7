"""The manifest that is kept away from a log, and the comparison of a log with it."""

import json
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hansard._integrity.findings import Finding, Verification
from hansard._integrity.fingerprints import Fingerprint, SessionPrint, fingerprint, print_from_json
from hansard._model.errors import UsageError
from hansard._model.phrases import counted
from hansard._store.layout import PathLike

SEAL_VERSION = 1
MAX_SEAL_BYTES = 2**30


class Seal(NamedTuple):
    """What each session held when it was sealed, by the name of its folder. It holds none of the log's text."""

    created: str
    sessions: dict[str, SessionPrint]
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
                return Seal(created, {name: print_from_json(held) for name, held in sessions.items()})
        raise ValueError("it needs hansard_seal_version, created and at least one session")
    except OSError as error:
        raise UsageError(f"cannot read the seal {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not a seal that hansard seal printed: {error}") from None


def compare(result: Verification, sealed: SessionPrint, now: SessionPrint) -> Verification:
    """`result`, with a problem for each sealed segment that no longer begins with the lines that it had."""
    problems = []
    matching = 0
    for name, then in sealed.segments.items():
        path = result.path / name
        if fault := _difference(path, then, now.segments.get(name)):
            problems.append(Finding("seal", path, 0, fault))
        else:
            matching += then.lines
    return result._replace(sealed_lines=matching).noting(problems)


def _difference(path: Path, then: Fingerprint, now: Fingerprint | None) -> str | None:
    if now is None:
        return f"deleted or emptied since the seal, which lists {counted(then.lines, 'line')} in it"
    if now.lines < then.lines:
        return f"cut short or replaced since the seal: {now.lines:,} of its {then.lines:,} lines are left"
    if then != (now if now.lines == then.lines else fingerprint(path, then.lines)):
        return f"changed or replaced since the seal: its first {then.lines:,} lines are not the ones sealed"
    return None
