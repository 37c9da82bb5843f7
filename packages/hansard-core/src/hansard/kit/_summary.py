"""A file beside a session's many segments that says which of them a thread needs, so that the rest are not opened.

It holds no content, and may be deleted at any time. Its first line is a JSON object, which gives for a digest of a
thread's name the time before which nothing is waiting. Each other line is an ended segment with no gap or correction:
its name, the time of its end, and the buckets of its threads. Those are in the order of time.
"""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from zlib import crc32

from hansard._store.layout import SUMMARY

_NAME = re.compile(r"\n(\S+)")


@dataclass
class Summary:
    """A summary holds what the file does. `lines` has a line break before each line, and a space after each word."""

    needed_since: dict[str, float] = field(default_factory=dict)
    lines: str = ""
    names: Set[str] = frozenset()

    @classmethod
    def read(cls, folder: Path, present: Set[str]) -> "Summary":
        """Return a folder's summary. It is empty if the file is missing or damaged, or names a file that is gone."""
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            text = (folder / SUMMARY).read_text("ascii")
            first, lines = text[: text.index("\n")], text[text.index("\n") :]
            head, names = json.loads(first), set(_NAME.findall(lines))
            if head["crc"] == crc32(lines.encode()) and names <= present:
                return cls({thread: float(at) for thread, at in head["needed_since"].items()}, lines, names)
        return cls()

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
        new = (f"{name} {ended:.6f} {''.join(f'{bucket} ' for bucket in buckets)}" for name, ended, buckets in more)
        ordered = sorted([*self.lines.split("\n")[1:], *new], key=lambda line: float(line.split(maxsplit=2)[1]))
        lines = "".join(f"\n{line}" for line in ordered)
        head = json.dumps({"crc": crc32(lines.encode()), "needed_since": self.needed_since})
        with suppress(OSError):
            descriptor, unfinished = tempfile.mkstemp(prefix=SUMMARY, dir=folder)
            try:
                with open(descriptor, "w", encoding="ascii") as file:
                    file.write(head + lines)
                os.replace(unfinished, folder / SUMMARY)
            finally:
                Path(unfinished).unlink(missing_ok=True)


def digest_of(thread: str | None) -> str:
    return sha256(ascii(thread).encode()).hexdigest()[:24]
