"""What every kind of store offers to `sync`: copies of segments, as numbered lines."""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple, Protocol, Self

from hansard._model.events import RECORDS
from hansard._store import chain
from hansard._store.chain_check import WasErased

BATCH_BYTES = 8 * 2**20
"""About how much of a segment is held in memory, and so how much goes into one object."""

SEGMENT_NAME = re.compile(r"w_[A-Za-z0-9_-]{1,100}\.jsonl")
RECORD_TYPES = frozenset(kind.type for kind in RECORDS)
by_seq = attrgetter("seq")

Report = Callable[[str], None]
"""A report takes one sentence about a problem."""

Stamp = tuple[int, int]
"""A stamp is the size and time of the file that a copy was made from. Copies with equal stamps are not compared."""

Receipt = dict[str, list[int]]
"""A receipt says what a destination held of a session, in terms that only the destination reads."""


class ChangedError(OSError):
    """Another process changed a copy after it was listed, so its session must be listed again."""


class Line(NamedTuple):
    """One line of a segment, ended with a line feed. `data` is empty if the line is only known to exist."""

    seq: int
    id: str
    type: str
    data: bytes

    def erased(self) -> "Line":
        return self._replace(data=chain.erased_line(self.data))

    def hash(self) -> bytes | None:
        parts = chain.split_line(self.data)
        return parts[1] if parts else None


class Copy(Hashable, Protocol):
    """One segment as a store held it at one moment. Two are equal if nothing changed between them."""

    @property
    def name(self) -> str:
        """The segment's uncompressed file name."""

    @property
    def where(self) -> str:
        """The words that tell a user which copy this is."""

    @property
    def stamp(self) -> Stamp | None: ...

    @property
    def version(self) -> str:
        """A text that is the same in a later run only if the copy is."""

    def record_types(self) -> frozenset[str]:
        """Which of `erasure` and `hold` it may record."""

    def lines(self, after: int, report: Report, like: "Copy | None" = None) -> Iterator[Line]:
        """Its lines past number `after`, in order. What a local copy `like` it has too is not downloaded."""

    def continues(self, earlier: Self, seq: int) -> bool:
        """Whether all that it has gained since `earlier` comes after line `seq`."""


class Destination(Protocol):
    """A destination is a store that `sync` writes to. It raises OSError for whatever goes wrong."""

    is_remote: bool
    """Whether each question to it costs a request."""

    def prepare(self) -> list[Copy]:
        """Get ready for a round, and return the copies of the record of pruning."""

    def layout(self) -> str:
        """A text that differs once it has found a new place in which a session's copies or records may be."""

    def expect(self, sessions: int) -> None:
        """Take note that this round will ask about so many sessions, most of which it has."""

    def copies(self, sid: str, *, search: bool = False) -> list[Copy]:
        """The copies of a session's segments. With `search` it looks through all that it has, once in a round."""

    def receipt(self, copies: Iterable[Copy]) -> Receipt: ...

    def still_has(self, sid: str, receipt: Receipt) -> bool:
        """Whether it has what a receipt lists. It may add to the receipt, so that the next answer is stricter."""

    def finish(self) -> None:
        """End a run."""

    def add(self, sid: str, name: str, stored: Copy | None, lines: list[Line], stamp: Stamp | None) -> Copy:
        """Store lines that the copy `stored` lacks, and return the copy as it then is."""

    def erase(self, sid: str, was_erased: WasErased, *, apply: bool) -> int:
        """Count the erased events whose content is in any of a session's files, and with `apply` take it out."""


def parse_lines(raw: Iterable[bytes], report: Report) -> Iterator[Line]:
    """The lines that hold events, with their line ends made alike. The others are reported."""
    for data in raw:
        try:
            record = json.loads(data)
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict) and type(seq := record.get("seq")) is int and 0 < seq < 2**53:
            yield Line(seq, str(record.get("id")), str(record.get("type")), data.rstrip(b"\r\n") + b"\n")
        elif data.strip():
            report("a line holds no event")


def batches(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """The lines in lists of about `BATCH_BYTES`."""
    batch: list[Line] = []
    size = 0
    for line in lines:
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line.data)
    if batch:
        yield batch


def declares_key(first: Line | None) -> bool:
    """Whether a segment that begins with this line must be taken to have a key."""
    return first is None or first.seq != 1 or json.loads(first.data).get("chain") == chain.KEYED


def unreported(problem: str) -> None:
    """This report is for a pass whose problems another pass reports."""


def refuse(problem: object) -> None:
    """This report is for a pass that must not go on without a line."""
    raise OSError(str(problem))
