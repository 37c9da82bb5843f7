"""A file beside a session's many segments that says which of them a thread needs, so that the rest are not opened.

It holds no content, and may be deleted at any time. Its first line is a JSON object, which gives for a digest of a
thread's name the time before which nothing is waiting. The second has the names of the ended segments with no gap or
correction. Each of those then has a line, in order of time: its name, the time of its end, and its threads' buckets.
"""

import json
import os
import tempfile
from bisect import insort
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from zlib import crc32

from hansard._store.layout import SUMMARY


@dataclass
class Summary:
    """A summary holds what the file does. `lines` has a line break before each line, and a space after each word."""

    needed_since: dict[str, float] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    lines: str = ""

    @classmethod
    def read(cls, folder: Path, present: list[str]) -> tuple["Summary", set[str]]:
        """Return a folder's summary, and the files `present` that it lacks.

        It is empty if the file is missing or damaged, or names a file that is gone.
        """
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            first, body = (folder / SUMMARY).read_bytes().split(b"\n", 1)
            head, (listed, line_break, lines) = json.loads(first), body.decode("ascii").partition("\n")
            since = {thread: float(at) for thread, at in head["needed_since"].items()}
            summary = cls(since, listed.split(), line_break + lines)
            others = summary.lacking(present)
            if head["crc"] == crc32(body) and len(others) + len(summary.names) == len(present):
                return summary, others
        return cls(), set(present)

    def lacking(self, present: list[str]) -> set[str]:
        """Return those of a folder's files that the summary does not name."""
        others = set(present)
        others.difference_update(self.names)
        return others

    def since(self, thread: str | None) -> float:
        """Return the time before which nothing in a thread bears on its next run."""
        return self.needed_since.get(digest_of(thread), 0.0)

    def naming(self, bucket: int, since: float = 0.0) -> Iterator[str]:
        """Yield the segments that name `bucket` and did not end before `since`, newest first."""
        stop = len(self.lines)
        while (found := self.lines.rfind(f" {bucket} ", 0, stop)) >= 0:
            stop = self.lines.rfind("\n", 0, found)
            name, ended = self.lines[stop:found].split(maxsplit=2)[:2]
            if float(ended) < since:
                return
            yield name

    def write(self, folder: Path, more: Iterable[tuple[str, float, Iterable[int]]]) -> None:
        """Replace the file by one that also has `more` segments. If that fails, they are only read again."""
        names, lines = list(self.names), self.lines.split("\n")[1:]
        for name, ended, buckets in more:
            names.append(name)
            insort(lines, f"{name} {ended:.6f} {''.join(f'{bucket} ' for bucket in buckets)}", key=_time_of)
        body = "\n".join([" ".join(names), *lines])
        head = json.dumps({"crc": crc32(body.encode()), "needed_since": self.needed_since})
        with suppress(OSError):
            descriptor, unfinished = tempfile.mkstemp(prefix=SUMMARY, dir=folder)
            try:
                with open(descriptor, "w", encoding="ascii") as file:
                    file.write(f"{head}\n{body}")
                os.replace(unfinished, folder / SUMMARY)
            finally:
                Path(unfinished).unlink(missing_ok=True)


def _time_of(line: str) -> float:
    return float(line.split(maxsplit=2)[1])


def digest_of(thread: str | None) -> str:
    return sha256(ascii(thread).encode()).hexdigest()[:24]
