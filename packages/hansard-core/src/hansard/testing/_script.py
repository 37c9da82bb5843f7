"""The framework-neutral language that scenarios are written in."""

from collections.abc import Collection
from typing import Literal, NamedTuple, Protocol

Feature = Literal["history", "delegation", "review", "schedule"]
"""What a scenario needs that a framework may not have.

- `history`: the model sees the earlier exchanges, so an unanswered message carries forward.
- `delegation`: a tool can start a subagent.
- `review`: a named person can approve or deny a call.
- `schedule`: the host can say that a run is its own, and nobody's.
"""


class Said(NamedTuple):
    """A message. `user` is None if the host does not say who sent it."""

    user: str | int | None
    text: str


class Job(NamedTuple):
    """The model calls a tool whose name ends in `work`, with the one argument `job=name`."""

    name: str
    raises: bool = False
    """The tool raises an exception. The model sees that, and carries on."""
    delegated: bool = False
    """The model starts a subagent, by any other tool, and the subagent makes the call."""
    reviewer: str | None = None
    """The call waits for this person, who approves it unless `denied`."""
    denied: bool = False


class Exchange(NamedTuple):
    """One run: messages reach the model together, it does the jobs in order, and then it replies "done"."""

    said: tuple[Said, ...]
    """Empty for a run on the host's own schedule."""
    jobs: tuple[Job, ...] = ()
    crashes: bool = False
    """The model fails instead of replying. The driver swallows the framework's exception."""


class Driver(Protocol):
    """Plays one conversation on a real framework. It is made with a session, once for each scenario."""

    features: Collection[Feature]

    def play(self, exchange: Exchange) -> None:
        """Run the exchange to its end."""

    def close(self) -> None:
        """Detach from the framework."""


class Expect(NamedTuple):
    """The verdict and result that the one action for a job must have."""

    job: str
    people: frozenset[str]
    method: str
    status: str = "ok"
    marker: str | None = None
    reviews: tuple[tuple[str, str], ...] = ()


class Scenario(NamedTuple):
    name: str
    exchanges: tuple[Exchange, ...]
    expected: tuple[Expect, ...]
    needs: Feature | None = None

    def __str__(self) -> str:
        return self.name
