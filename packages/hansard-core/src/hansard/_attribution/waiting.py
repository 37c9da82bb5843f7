"""Which messages are waiting for the agent when a turn starts. docs/rules.md gives the definition."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from hansard._attribution.verdict import CorrectionNote
from hansard._model.ids import UNKNOWN

LAPSE_S = 15.0
MAX_IDLE_S = 600.0
"""How long the newest message outlasts the others, and how long a silent turn that never ended counts as work."""

# Without these bounds a long backlog would cost its length again in every turn.
MAX_LISTED_MESSAGES = 16
MAX_LISTED_PEOPLE = 250
_RECENT_SPEAKERS = 8


@dataclass(slots=True, eq=False)
class MessageFact:
    """A person's message or edit, without its text, or the place where one may have been lost."""

    user: str
    id: str
    sid: str
    writer: str
    at: float = 0.0
    index: int = 0
    """Its position among the session's events, from 1."""
    altered: bool = False
    corrections: tuple[CorrectionNote, ...] = ()
    declared: bool = False
    """Whether a hint has cited it, after which it waits no more."""
    queue: MessageQueue | None = None


@dataclass(slots=True, eq=False)
class TurnTiming:
    """When a turn ran, and what was waiting when it began."""

    first: int
    """The index of its first event."""
    last: int | None = None
    """The index of its end, once it has ended."""
    context: list[str] | None = None
    active: float = 0.0
    """When its latest event came."""
    speakers: tuple[MessageFact, ...] = ()
    waiting: tuple[MessageFact, ...] = ()
    continues: bool = False
    """Whether nothing was waiting, so that it carries on from the turn before."""
    backlog: int | None = None
    """The number of the backlog that counted this turn as serving one of its messages."""


@dataclass(slots=True, eq=False)
class MessageQueue:
    """Messages in order of arrival. Removal only unlinks a message, and the lists catch up when they are next read."""

    size: int = 0
    _head: int = 0
    _messages: list[MessageFact] = field(default_factory=list)
    _by_person: dict[str, list[MessageFact]] = field(default_factory=dict)

    def add(self, message: MessageFact) -> None:
        message.queue = self
        self.size += 1
        self._messages.append(message)
        self._by_person[message.user] = own = self._by_person.pop(message.user, [])
        own.append(message)

    def remove(self, message: MessageFact) -> None:
        message.queue = None
        self.size -= 1
        if not self.size:
            self._head = 0
            self._messages.clear()
            self._by_person.clear()

    def oldest(self) -> MessageFact:
        while self._messages[self._head].queue is not self:
            self._head += 1
        return self._messages[self._head]

    def newest(self) -> MessageFact:
        while self._messages[-1].queue is not self:
            self._messages.pop()
        return self._messages[-1]

    def listing(self) -> list[MessageFact]:
        """Every message, or each person's newest if there are many. UNKNOWN stands in for people past the limit."""
        if len(self._messages) - self._head <= MAX_LISTED_MESSAGES:
            return [message for message in self._messages[self._head :] if message.queue is self]
        found: list[MessageFact] = []
        gone = []
        for person, own in reversed(self._by_person.items()):
            while own and own[-1].queue is not self:
                own.pop()
            if not own:
                gone.append(person)
            elif len(found) < MAX_LISTED_PEOPLE:
                found.append(own[-1])
            else:
                found.append(MessageFact(UNKNOWN, own[-1].id, own[-1].sid, own[-1].writer, own[-1].at, own[-1].index))
                break
        for person in gone:
            del self._by_person[person]
        return found[::-1]


@dataclass(slots=True, eq=False)
class ThreadTiming:
    """One thread's backlog of messages, and what the agent has been doing about it."""

    name: str | None
    backlog: MessageQueue = field(default_factory=MessageQueue)
    speakers: tuple[MessageFact, ...] = ()
    """The latest message of each recent speaker, newest first."""
    loss: MessageFact | None = None
    """The latest loss that has been put in the backlog."""
    _taken: MessageQueue = field(default_factory=MessageQueue)
    _served: int = 0
    _backlogs: int = 0
    _idle_since: float = -inf
    _open: OrderedDict[TurnTiming, None] = field(default_factory=OrderedDict)
    _last_start: int = -1
    _last_candidates: tuple[MessageFact, ...] | None = None
    """What waited for the latest turn and those that overlapped it. None if any of them had a context."""

    def add_message(self, message: MessageFact) -> None:
        self.enqueue(message)
        user = message.user
        self.speakers = (message, *[other for other in self.speakers if other.user != user][: _RECENT_SPEAKERS - 1])

    def enqueue(self, message: MessageFact) -> None:
        if self._served:
            self._settle()
        self.backlog.add(message)

    def begin(self, turn: TurnTiming, now: float, window: float) -> None:
        """Start a turn, noting on it what was waiting if it has no context."""
        if self._served:
            self._settle()
        idle_since = self._idle(now)
        if self.backlog.size and now - idle_since >= LAPSE_S:
            self._lapse(now, idle_since)
        if turn.context is None:
            self._infer(turn, now, idle_since, window)
        if turn.context is not None:
            self._last_candidates = None
        elif not self._open:
            self._last_candidates = turn.waiting
        elif self._last_candidates is not None:
            self._last_candidates = _joined(turn.waiting, self._last_candidates)[: MAX_LISTED_PEOPLE + 1]
        turn.speakers, turn.active = self.speakers, now
        self._open[turn] = None
        self._last_start = turn.first

    def touch(self, turn: TurnTiming, now: float) -> None:
        turn.active = now
        if turn.last is None:
            self._open[turn] = None
            self._open.move_to_end(turn)

    def end(self, turn: TurnTiming, now: float) -> None:
        self._open.pop(turn, None)
        self._idle_since = turn.active = now

    def return_turn(self, turn: TurnTiming) -> None:
        """Give a turn back to the backlog, since it has named its causes after all and so took nothing else."""
        if turn.backlog == self._backlogs and self._served:
            self._served -= 1
        turn.backlog = None

    def _infer(self, turn: TurnTiming, now: float, idle_since: float, window: float) -> None:
        taken = self._taken
        while taken.size and now - (message := taken.oldest()).at > window:
            taken.remove(message)
        waiting = taken.listing() if taken.size else []
        if self.backlog.size:
            waiting += self.backlog.listing()
            self._served += 1
            turn.backlog = self._backlogs
        elif self._last_candidates and now - idle_since <= LAPSE_S:
            carried = [message for message in self._last_candidates if not message.declared]
            waiting = list(_joined(carried, waiting))
            turn.continues = bool(carried)
        turn.waiting = tuple(waiting)

    def _settle(self) -> None:
        """Count the backlog as taken once it has had a turn for each of its messages."""
        if self._served >= self.backlog.size:
            while self.backlog.size:
                message = self.backlog.oldest()
                self.backlog.remove(message)
                self._taken.add(message)
            self._served = 0
            self._backlogs += 1

    def _idle(self, now: float) -> float:
        if self._open:
            active = next(reversed(self._open)).active
            if now - active < MAX_IDLE_S:
                return now
            self._open.clear()
            self._idle_since = max(self._idle_since, active)
        return self._idle_since

    def _lapse(self, now: float, idle_since: float) -> None:
        backlog = self.backlog
        newest = backlog.newest()
        spare = now - newest.at >= LAPSE_S and now - max(newest.at, idle_since) < MAX_IDLE_S
        while backlog.size and now - (message := backlog.oldest()).at >= LAPSE_S:
            if spare and message.index > self._last_start and newest.at - message.at <= LAPSE_S:
                return
            backlog.remove(message)
            self._served = max(self._served - 1, 0)


def _joined(first: Sequence[MessageFact], second: Sequence[MessageFact]) -> tuple[MessageFact, ...]:
    """`first`, and the messages in `second` from other people."""
    people = {message.user for message in first}
    return (*first, *[message for message in second if message.user not in people])
