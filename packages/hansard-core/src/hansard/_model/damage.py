"""What a reader reports about the parts of a log that it could not read or trust."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NEEDS_KEY = "chained with a key that was not given, so edits cannot be seen"


@dataclass(frozen=True)
class Damage:
    """A line or a file that could not be read, or that fails the hash chain. `line` is 0 for the whole file."""

    path: Path
    line: int
    reason: str
    kind: str = "unreadable"
    """A stable name for programs. `verify` reports the same damage as a problem of this kind."""
    event_id: str | None = None
    """The event on this line, or else the next one in the segment. None if no event follows."""
    writer: str | None = None
    """The writer of the segment, if any of its events could be read."""

    @property
    def torn(self) -> bool:
        """Whether the file ends in part of a line, as it does when its writer is stopped in the middle of one."""
        return self.kind == "torn"

    @property
    def needs_key(self) -> bool:
        """Whether it says only that a session could not be checked, since its key was not given."""
        return self.kind == "needs_key"

    @property
    def is_problem(self) -> bool:
        """Whether something is known to be wrong. Any writer that is stopped may leave a torn last line."""
        return not (self.torn or self.needs_key)

    def to_json_dict(self) -> dict[str, Any]:
        place = {"file": str(self.path), "line": self.line}
        return place | {"reason": self.reason, "torn": self.torn, "kind": self.kind, "event_id": self.event_id}

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.reason}" if self.line else f"{self.path}: {self.reason}"


OnDamage = Callable[[Damage], object]


def missing_key(folder: Path, needs_key: bool) -> list[Damage]:
    """The report of a session if it was read without its key. It stands where silence would vouch for the log."""
    return [Damage(folder, 0, NEEDS_KEY, "needs_key")] if needs_key else []


def ignore(damage: Damage) -> None:
    """Drops a report, for a pass over a log whose damage another pass reports."""
