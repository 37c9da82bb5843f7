"""The framework-neutral language that scenarios are written in."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple, Protocol

from hansard._queries.guarding import Guard

Feature = Literal[
    "history",
    "delegation",
    "review",
    "schedule",
    "restart",
    "eviction",
    "replies",
    "stateless",
    "outage",
    "empty_reply",
    "cut_off",
    "call_ids",
    "retry",
    "middleware",
    "dropped_argument",
    "replicas",
    "guards",
]
"""What a scenario needs that a framework or its driver may not have. docs/kit.md describes each."""

NonAnswer = Literal["outage", "empty_reply", "cut_off"]


class Said(NamedTuple):
    """This is one message. `user` is None if the host does not say who sent it."""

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
    call_id: str | None = None
    """The id that the model gives the call, which may be blank or repeated. If it is None, the driver makes one up."""
    retried: bool = False
    """The tool raises the first time, and the framework runs it again without asking the model."""
    intercepted: bool = False
    """Middleware or a cache answers as if all went well, and the tool does not run."""
    dropped_argument: bool = False
    """The model also passes `dry_run=True`. The tool has no such parameter, and runs without it."""
    output: str = "done"
    """What the tool returns. It matters only with `guards`."""
    changed_to: str | None = None
    """After the approval, the host's code replaces `job` with this. Only scenarios with `guards` use it."""


class Exchange(NamedTuple):
    """An exchange is one run: messages reach the model together, it does the jobs in order, and it replies."""

    said: tuple[Said, ...]
    """Empty for a run on the host's own schedule."""
    jobs: tuple[Job, ...] = ()
    crashes: bool = False
    """The model fails instead of replying. The driver swallows the framework's exception."""
    reply: str = "done"
    non_answer: NonAnswer | None = None
    """What takes the reply's place: the framework's own notice of an outage, no words, or words cut off at a limit."""
    after: Literal["restart", "eviction"] | None = None
    """What `check` does to the adapter before it plays this exchange."""
    disk_full: bool = False
    """Whether `check` makes every write to the log fail during this exchange."""


class Execution(NamedTuple):
    """An execution is one run of the `work` tool, as the tool itself noted it. `status` is `ok` or `error`."""

    args: Mapping[str, object]
    status: str


class Driver(Protocol):
    """A driver plays one conversation on a real framework. It is made with a session, once for each scenario.

    Two members are optional. `executions` is a list to which the tool adds an `Execution` each time that it runs.
    With the feature `restart`, `restart(session)` replaces the adapter by a new one on `session`. With `replicas`,
    `spread(choose)` gives it a function to call before each run or resume, for the session whose adapter gets it.
    """

    features: Collection[Feature]

    def play(self, exchange: Exchange) -> None:
        """Run the exchange to its end."""

    def close(self) -> None:
        """Detach from the framework."""


class Expect(NamedTuple):
    """An expectation holds the verdict and result that the one action for a job must have."""

    job: str
    people: frozenset[str]
    method: str
    status: str = "ok"
    marker: str | None = None
    reviews: tuple[tuple[str, str], ...] = ()


class Scenario(NamedTuple):
    """A scenario holds the exchanges of one conversation, and what the log must then say."""

    name: str
    exchanges: tuple[Exchange, ...]
    expected: tuple[Expect, ...]
    needs: Feature | tuple[Feature, ...] | None = None
    guards: tuple[Guard, ...] = ()
    """The driver is made with `guards=` if there are any. `check` must then agree with every decision."""
    refused: tuple[tuple[str, str], ...] | None = None
    """Each job that must not run, with the guard that refuses it. Every other job must run. None leaves that open."""

    def lacks(self, features: Collection[Feature]) -> list[Feature]:
        """Return what it needs that is not among `features`."""
        needs = (self.needs,) if isinstance(self.needs, str) else self.needs or ()
        needs += ("guards",) if self.guards else ()
        return [feature for feature in needs if feature not in features]

    def __str__(self) -> str:
        return self.name
