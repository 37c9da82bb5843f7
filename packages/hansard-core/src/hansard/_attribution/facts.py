"""What attribution remembers of a log: who, when and in what order, but no text."""

from typing import TYPE_CHECKING, NamedTuple

from hansard._attribution.terms import Marker, Method, Relation

if TYPE_CHECKING:
    from hansard._attribution.ledger import Ledger
    from hansard._attribution.waiting import Pool, Thread


class Said:
    """A person's message or edit, or the place where one may have been lost."""

    __slots__ = ("at", "corrected", "declared", "id", "index", "pool", "sid", "user", "w")

    def __init__(self, user: str, id: str, sid: str, w: str, at: float, index: int, corrected: bool = False) -> None:
        self.user, self.id, self.sid, self.w = user, id, sid, w
        self.at, self.index, self.corrected = at, index, corrected
        self.declared = False
        self.pool: Pool | None = None


class Finding(NamedTuple):
    """What a rule concluded."""

    method: Method
    confidence: float
    causes: tuple[Said, ...] = ()
    people: tuple[str, ...] = ()
    relation: Relation | None = None
    missing: int = 0
    """How many cited ids did not resolve."""
    guessed: bool = False
    """Whether it rests on timing, here or in an action that it inherits from."""
    markers: tuple[Marker, ...] = ()


class TurnFacts:
    """A turn. `thread` is None for as long as its start has not been read."""

    __slots__ = (
        "active",
        "at",
        "backlog",
        "caused_by",
        "context",
        "continues",
        "corrected",
        "failure",
        "finding",
        "first",
        "judged",
        "last",
        "speakers",
        "thread",
        "tries",
        "waiting",
    )

    def __init__(self, index: int) -> None:
        self.first = index
        self.last: int | None = None
        self.at = self.active = 0.0
        self.thread: Thread | None = None
        self.context: list[str] | None = None
        self.corrected = False
        self.speakers: tuple[Said, ...] = ()
        self.waiting: tuple[Said, ...] = ()
        self.continues = False
        self.backlog: int | None = None
        self.tries: dict[str, tuple[str, object]] | None = None
        self.failure: Failure | None = None
        self.caused_by: list[str] | None = None
        """That of its latest action or output."""
        self.judged: list[str] | None = None
        self.finding: Finding | None = None
        """What was found for the hint `judged`, which the next action is likely to share."""


class Step:
    """An action or an output."""

    __slots__ = (
        "basis",
        "caused_by",
        "context",
        "finding",
        "id",
        "ledger",
        "markers",
        "retry",
        "speakers",
        "turn",
        "w",
    )

    def __init__(
        self,
        ledger: "Ledger",
        id: str,
        w: str,
        turn: TurnFacts,
        caused_by: list[str] | None,
        context: list[str] | None,
        basis: str | None,
    ) -> None:
        self.ledger, self.id, self.w, self.turn = ledger, id, w, turn
        self.caused_by, self.context, self.basis = caused_by, context, basis
        self.speakers: tuple[Said, ...] = ()
        self.markers: tuple[Marker, ...] = ()
        self.retry: Retry | None = None
        self.finding: Finding | None = None

    @property
    def cited(self) -> list[str] | None:
        """The hint that applies: its causes, or else its own context, or else its turn's."""
        if self.caused_by is not None:
            return self.caused_by
        return self.turn.context if self.context is None else self.context


class Failure:
    """An action that has just failed."""

    __slots__ = ("args", "name", "position", "step")

    def __init__(self, step: Step, name: str, args: object, position: int) -> None:
        self.step, self.name, self.args, self.position = step, name, args, position


class Retry:
    """How an event follows a failure of the same tool, or any failure if the event is an output."""

    __slots__ = ("attempt", "same_args", "waiting")

    def __init__(self, attempt: Step, same_args: bool, waiting: tuple[Said, ...]) -> None:
        self.attempt, self.same_args, self.waiting = attempt, same_args, waiting
