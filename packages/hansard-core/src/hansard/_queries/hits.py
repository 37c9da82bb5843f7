"""What a search finds."""

from datetime import UTC, datetime
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, NamedTuple

from hansard._attribution.terms import ReviewNote


class Role(StrEnum):
    """How the person who was searched for is connected with an action."""

    CAUSE = auto()
    """It is on record that they caused it, alone or with others."""
    CANDIDATE = auto()
    """They are one of several who may have, or the verdict is a guess."""
    REVIEWER = auto()
    LEAD = auto()


class Hit(NamedTuple):
    """An action that passed every filter."""

    folder: Path
    session: str
    id: str
    at: float
    """Seconds since the epoch."""
    name: str
    args: dict[str, Any]
    """The arguments that really ran."""
    status: str | None
    """The last result's, or None if there is no result."""
    statement: str
    people: tuple[str, ...]
    relation: str | None
    method: str
    confidence: float
    guessed: bool
    uncertain: bool
    markers: tuple[str, ...]
    cautions: tuple[str, ...]
    """The markers that a reader should be warned of, in words."""
    reviews: tuple[ReviewNote, ...]
    roles: tuple[Role, ...] = ()
    """Empty unless a person was searched for."""

    @property
    def ref(self) -> str:
        """What `why` takes, with the path that was searched."""
        return f"{self.session if self.folder.name in ('', '..') else self.folder.name}/{self.id}"

    def to_json_dict(self) -> dict[str, Any]:
        fields = self._asdict()
        ts = datetime.fromtimestamp(fields.pop("at"), UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
        lists = {name: [*map(str, fields[name])] for name in ("people", "markers", "cautions", "roles")}
        fields["reviews"] = [review._asdict() for review in self.reviews]
        return {"ref": self.ref, "session_dir": str(fields.pop("folder")), "ts": ts} | fields | lists
