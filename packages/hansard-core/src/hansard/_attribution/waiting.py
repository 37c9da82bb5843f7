"""Which messages are waiting for the agent when a turn starts. docs/rules.md gives the definition."""

from collections import OrderedDict
from collections.abc import Sequence
from math import inf

from hansard._attribution.facts import Said, TurnFacts
from hansard._model.ids import UNKNOWN

LAPSE_S = 15.0
PATIENCE_S = 600.0
"""How long the newest message outlasts the others, and how long a silent turn that never ended counts as work."""

# Without these bounds a long backlog would cost its length again in every turn.
MAX_LISTED_MESSAGES = 16
MAX_LISTED_PEOPLE = 250
_RECENT_SPEAKERS = 8


class Pool:
    """Messages in order of arrival. Removal only unlinks a message, and the lists catch up when they are next read."""

    __slots__ = ("_by_person", "_head", "_messages", "size")

    def __init__(self) -> None:
        self.size = 0
        self._head = 0
        self._messages: list[Said] = []
        self._by_person: dict[str, list[Said]] = {}

    def add(self, said: Said) -> None:
        said.pool = self
        self.size += 1
        self._messages.append(said)
        self._by_person[said.user] = own = self._by_person.pop(said.user, [])
        own.append(said)

    def remove(self, said: Said) -> None:
        said.pool = None
        self.size -= 1
        if not self.size:
            self._head = 0
            self._messages.clear()
            self._by_person.clear()

    def oldest(self) -> Said:
        while self._messages[self._head].pool is not self:
            self._head += 1
        return self._messages[self._head]

    def newest(self) -> Said:
        while self._messages[-1].pool is not self:
            self._messages.pop()
        return self._messages[-1]

    def listing(self) -> list[Said]:
        """Every message, or each person's newest if there are many. UNKNOWN stands in for people past the limit."""
        if len(self._messages) - self._head <= MAX_LISTED_MESSAGES:
            return [said for said in self._messages[self._head :] if said.pool is self]
        found: list[Said] = []
        gone = []
        for person, own in reversed(self._by_person.items()):
            while own and own[-1].pool is not self:
                own.pop()
            if not own:
                gone.append(person)
            elif len(found) < MAX_LISTED_PEOPLE:
                found.append(own[-1])
            else:
                found.append(Said(UNKNOWN, own[-1].id, own[-1].sid, own[-1].w, own[-1].at, own[-1].index))
                break
        for person in gone:
            del self._by_person[person]
        return found[::-1]


class Thread:
    """One conversation's backlog, and what the agent has been doing about it."""

    __slots__ = (
        "_backlogs",
        "_idle_since",
        "_last_start",
        "_open",
        "_served",
        "_spell",
        "_taken",
        "backlog",
        "loss",
        "speakers",
    )

    def __init__(self) -> None:
        self.backlog = Pool()
        self.speakers: tuple[Said, ...] = ()
        """The latest message of each recent speaker, newest first."""
        self.loss: Said | None = None
        self._taken = Pool()
        self._served = 0
        self._backlogs = 0
        self._idle_since = -inf
        self._open: OrderedDict[TurnFacts, None] = OrderedDict()
        self._last_start = -1
        self._spell: tuple[Said, ...] | None = None
        """What waited for the latest turn and those that overlapped it. None if any of them had a context."""

    def hear(self, said: Said) -> None:
        self.enqueue(said)
        user = said.user
        self.speakers = (said, *[other for other in self.speakers if other.user != user][: _RECENT_SPEAKERS - 1])

    def enqueue(self, said: Said) -> None:
        if self._served:
            self._settle()
        self.backlog.add(said)

    def begin(self, turn: TurnFacts, now: float, window: float) -> None:
        """Start a turn, noting on it what was waiting if it has no context."""
        if self._served:
            self._settle()
        idle_since = self._idle(now)
        if self.backlog.size and now - idle_since >= LAPSE_S:
            self._lapse(now, idle_since)
        if turn.context is None:
            self._infer(turn, now, idle_since, window)
        if turn.context is not None:
            self._spell = None
        elif not self._open:
            self._spell = turn.waiting
        elif self._spell is not None:
            self._spell = _joined(turn.waiting, self._spell)[: MAX_LISTED_PEOPLE + 1]
        turn.thread, turn.speakers, turn.active = self, self.speakers, now
        self._open[turn] = None
        self._last_start = turn.first

    def touch(self, turn: TurnFacts, now: float) -> None:
        turn.active = now
        if turn.last is None:
            self._open[turn] = None
            self._open.move_to_end(turn)

    def end(self, turn: TurnFacts, now: float) -> None:
        self._open.pop(turn, None)
        self._idle_since = turn.active = now

    def uncount(self, turn: TurnFacts) -> None:
        """A turn without context has named its causes after all, so it took nothing else from the backlog."""
        if turn.backlog == self._backlogs and self._served:
            self._served -= 1
        turn.backlog = None

    def _infer(self, turn: TurnFacts, now: float, idle_since: float, window: float) -> None:
        taken = self._taken
        while taken.size and now - (said := taken.oldest()).at > window:
            taken.remove(said)
        waiting = taken.listing() if taken.size else []
        if self.backlog.size:
            waiting += self.backlog.listing()
            self._served += 1
            turn.backlog = self._backlogs
        elif self._spell and now - idle_since <= LAPSE_S:
            carried = [said for said in self._spell if not said.declared]
            waiting = list(_joined(carried, waiting))
            turn.continues = bool(carried)
        turn.waiting = tuple(waiting)

    def _settle(self) -> None:
        """Once a backlog has had a turn for each of its messages, all of them have been taken."""
        if self._served >= self.backlog.size:
            while self.backlog.size:
                said = self.backlog.oldest()
                self.backlog.remove(said)
                self._taken.add(said)
            self._served = 0
            self._backlogs += 1

    def _idle(self, now: float) -> float:
        if self._open:
            active = next(reversed(self._open)).active
            if now - active < PATIENCE_S:
                return now
            self._open.clear()
            self._idle_since = max(self._idle_since, active)
        return self._idle_since

    def _lapse(self, now: float, idle_since: float) -> None:
        backlog = self.backlog
        newest = backlog.newest()
        spare = now - newest.at >= LAPSE_S and now - max(newest.at, idle_since) < PATIENCE_S
        while backlog.size and now - (said := backlog.oldest()).at >= LAPSE_S:
            if spare and said.index > self._last_start and newest.at - said.at <= LAPSE_S:
                return
            backlog.remove(said)
            self._served = max(self._served - 1, 0)


def _joined(first: Sequence[Said], second: Sequence[Said]) -> tuple[Said, ...]:
    """`first`, and the messages in `second` from other people."""
    people = {said.user for said in first}
    return (*first, *[said for said in second if said.user not in people])
