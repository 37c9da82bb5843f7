"""Shares out the work of a turn among its candidates, by what each of them has said and been told.

A task is the calls that the agent makes in a row for one person, with the reply that ends them. Each candidate has a
score for it, which is the logarithm of their odds. Its shares follow from the scores of all of the turn's tasks.
"""

from collections import deque
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import exp, fsum, log, sqrt
from typing import NamedTuple

from hansard._attribution.tracing.text import IDENTIFIER, NUMBER, WORD, size, spellings, stem_of, stems_in, weight_of
from hansard._attribution.tracing.words import PersonText, ThreadWords

LEAD_SHARE = 0.7
KEPT_TASKS = 16
KEPT_MESSAGES = 5
LONGEST_REPLY = 4000
_WAITING, _EARLIER, _TOLD = 14, 10, 5
"""The scores for having the very wording of a waiting message, of earlier ones, and of the last reply."""
_CALLS = 0.5
"""How much the wording of calls counts beside that of a reply."""
_LACKS_IDENTIFIER, _LACKS_OTHER = 8, 5
"""What it costs to account for none of the values. A model can think of a date or a word itself, but not of an id."""
_FRESH = 4
"""The score for having all of the values in a waiting message."""
_OLD_DAY = 0.5
"""How far a day's number in an earlier message accounts for a date."""
_SHORTENED, _SHORTENED_LETTERS = 0.2, 4
"""How far a word accounts for a value that is its first few letters, as "production" does for `prod`."""
_AGAIN, _AGAIN_IN_TURN = 0.1, 0.04
"""The odds that the agent answers a message again in a later turn, and that it answers a person twice in one."""
_RELATED, _UNRELATED = 0.1, 1.01
"""The `_agreement` past which a call joins the task in hand, if they share an id or a number, and if they do not."""
_KEPT_STEMS = 256
_PASSES = 3
_LONG_WORD = 6
_SLIGHT_SHARE = 0.1

Scores = dict[str, float]
Shares = dict[str, float]


class _Wording(NamedTuple):
    """The stems of some texts, and their weight as the length of a vector."""

    stems: frozenset[str]
    length: float


class CallTerms(NamedTuple):
    """An action as it is weighed: its id, all its terms, and the weights of its values."""

    id: str
    terms: set[str]
    values: dict[str, float]


@dataclass(eq=False)
class Task:
    """Some calls in a row, and the reply that ended them."""

    shares: Shares = field(default_factory=dict)
    """How likely it is to be each candidate's. It is updated in place, since the results of its calls refer to it."""
    reply: str | None = None
    messages: Container[PersonText] = ()
    """Each candidate's latest waiting message."""
    scores: Scores = field(default_factory=dict)
    first_call_id: str | None = None
    stems: frozenset[str] = frozenset()
    """The stems of its calls' names and arguments. Identifiers would drown the rest, and count only as `values`."""
    values: dict[str, tuple[float, Scores]] = field(default_factory=dict)
    """The weight of each value that its calls brought in, and the candidates' scores for it."""

    @property
    def owner(self) -> str | None:
        """The candidate who has enough of it to be its lead."""
        return next((user for user, share in self.shares.items() if share > LEAD_SHARE), None)


class SharedTurn:
    """The tasks of a turn with several candidates. `history` holds the latest tasks of its thread, and gets these."""

    def __init__(
        self,
        thread: ThreadWords,
        history: deque[Task],
        waiting: dict[str, list[PersonText]],
        earlier: dict[str, list[PersonText]],
    ) -> None:
        self._thread, self._history = thread, history
        self._waiting = {user: _wording_of(messages) for user, messages in waiting.items()}
        self._earlier = {user: _wording_of(messages) for user, messages in earlier.items()}
        self._told = _last_replies(history, waiting)
        self._tasks: deque[Task] = deque(maxlen=KEPT_TASKS)
        self._latest = [messages[-1] for messages in waiting.values() if messages]
        self._prior = dict.fromkeys(waiting, 0.0)
        for message in self._latest:  # where timing chose the candidates, a message may have had its answer
            answers = [task for task in history if task.reply and message in task.messages]
            answered = min(1, fsum([task.shares.get(message.user, 0) for task in answers]))
            self._prior[message.user] = log(1 - answered + _AGAIN * answered)

    def add_call(self, call: CallTerms) -> Task:
        """Add a call to the task in hand, or begin a task with it if it points elsewhere."""
        task = self._open_task()
        carried, values = self._score_values(call.values, task)
        alone = Task()
        self._extend(alone, call, values)
        common = carried | (task.values.keys() & values.keys()) if task else set()
        needed = _RELATED if any(call.values[term] > WORD for term in common) else _UNRELATED
        if task and _agreement(task, alone.scores) > needed:
            self._extend(task, call, {term: value for term, value in values.items() if term not in carried})
        else:
            task = self._begin(alone)
        self._share_out()
        return task

    def add_reply(self, reply: str) -> None:
        """End the task in hand with a reply, or add one that is only a reply."""
        task, stems = self._open_task(), stems_in(reply := reply[:LONGEST_REPLY])
        scores = self._score_wording(stems, (_WAITING, self._waiting), (_EARLIER, self._earlier))
        if task is None or _agreement(task, scores) <= _RELATED:
            task = self._begin(Task(scores=dict(self._prior)))
        task.reply = reply
        for user, score in scores.items():
            task.scores[user] += score
        self._share_out()

    def answered(self) -> set[str | None]:
        """The owners of the tasks that have ended."""
        return {task.owner for task in self._tasks if task.reply is not None}

    def _open_task(self) -> Task | None:
        return self._tasks[-1] if self._tasks and self._tasks[-1].reply is None else None

    def _begin(self, task: Task) -> Task:
        task.messages = self._latest
        self._tasks.append(task)
        self._history.append(task)
        return task

    def _extend(self, task: Task, call: CallTerms, values: dict[str, tuple[float, Scores]]) -> None:
        """Score a task anew, with one more call. A value counts once, however many of its calls pass it."""
        task.first_call_id = task.first_call_id or call.id
        if len(task.stems) < _KEPT_STEMS and len(task.values) < _KEPT_STEMS:
            words = [term for term in call.terms if call.values.get(term) != IDENTIFIER]
            task.stems = task.stems.union(map(stem_of, words))
            task.values = values | task.values
        total = max(fsum([weight for weight, _ in task.values.values()]), NUMBER)
        for user, wording in self._score_wording(task.stems, (_WAITING, self._waiting)).items():
            held = fsum([weight * scores[user] for weight, scores in task.values.values()]) / total
            task.scores[user] = self._prior[user] + _CALLS * wording + held

    def _score_values(
        self, weights: dict[str, float], task: Task | None
    ) -> tuple[set[str], dict[str, tuple[float, Scores]]]:
        """The values that `task` has had returned and no waiting message holds, and each value's weight and scores."""
        returned: dict[str, dict[int, Shares]] = {term: {} for term in weights}
        for result in self._thread.results if weights else ():
            for term in weights.keys() & result.terms:
                shares = result.shares or dict.fromkeys(result.people, 1.0)
                returned[term][id(shares)] = shares  # the results of one task count once
        carried, values = set(), {}
        for term, weight in weights.items():
            fresh, scores = self._fresh(term), dict.fromkeys(self._waiting, 0.0)
            if task and returned[term].pop(id(task.shares), None) and not fresh:
                carried.add(term)
            else:
                least = exp(-_LACKS_IDENTIFIER if weight == IDENTIFIER else -_LACKS_OTHER)
                for user, held in self._held(term, returned[term].values()).items():
                    scores[user] = _FRESH if user in fresh else log(held + least)
            values[term] = weight, scores
        return carried, values

    def _fresh(self, term: str) -> set[str]:
        """The candidates who have a value in a waiting message."""
        stems = [*map(stem_of, spellings(term))]
        return {user for user, wording in self._waiting.items() if not wording.stems.isdisjoint(stems)}

    def _held(self, term: str, returned_to: Iterable[Shares]) -> Shares:
        """How likely it is that each candidate wrote a value, or had it returned to them."""
        held = {user: min(1, fsum([shares.get(user, 0) for shares in returned_to])) for user in self._waiting}
        for user in self._wrote_in_full(term):
            held[user] = max(held[user], _SHORTENED)
        writers, long_ago = self._thread.writers(), []
        for spelling in spellings(term):
            for user in writers.get(spelling, {}).keys() & held.keys():
                if writers[spelling][user].position > self._thread.forgotten:
                    held[user] = max(held[user], 1 if spelling == term else _OLD_DAY)
                else:  # a result that is forgotten may have given it to anyone, so it only cancels another's claim
                    long_ago.append(user)
        return held | dict.fromkeys(long_ago, max(held.values()))

    def _wrote_in_full(self, term: str) -> set[str]:
        """The candidates who lately wrote a longer word that a short value may stand for."""
        if len(term) > _SHORTENED_LETTERS or not term.isalpha():
            return set()
        return {
            user
            for said in (self._waiting, self._earlier)
            for user, wording in said.items()
            if any(stem.startswith(term) and stem != term for stem in wording.stems)
        }

    def _score_wording(self, stems: frozenset[str], *places: tuple[float, dict[str, _Wording]]) -> Scores:
        """How closely some stems follow each candidate's words in `places`, and the last reply that they had.

        A stem that all of them wrote counts for nobody.
        """
        own, scores = _wording(stems), dict.fromkeys(self._waiting, 0.0)
        for weight, said in places:
            shared = stems.intersection(*(wording.stems for wording in said.values()))
            telling = _Wording(stems - shared, own.length)
            for user, wording in said.items():
                scores[user] += weight * _likeness(telling, wording)
        for reply, shares in self._told:
            likeness = _likeness(own, reply)
            for user, share in shares.items():
                scores[user] += _TOLD * likeness * share
        return scores

    def _share_out(self) -> None:
        """Set each task's shares, given that a person who has one reply seldom gets another in the same turn.

        Each task's claim on a person lowers their odds in the others. This is belief propagation for a matching.
        """
        odds = [_odds(task.scores) for task in self._tasks]
        claims = [dict.fromkeys(self._waiting, 0.0) for _ in odds]
        claimed = dict.fromkeys(self._waiting, 0.0)
        for _ in range(_PASSES if len(odds) > 1 else 1):
            for task, own, claim in zip(self._tasks, odds, claims, strict=True):
                free = {user: each / (1 + max(claimed[user] - claim[user], 0)) for user, each in own.items()}
                total = sum(free.values())
                is_last_for_them = task.reply is not None or task is self._tasks[-1]
                for user, each in free.items():
                    task.shares[user] = each / total
                    new = is_last_for_them * own[user] / (total - each + _AGAIN_IN_TURN * total)
                    claimed[user] += new - claim[user]
                    claim[user] = new


def _odds(scores: Scores) -> dict[str, float]:
    best = max(scores.values())
    return {user: exp(score - best) for user, score in scores.items()}


def _agreement(task: Task, scores: Scores) -> float:
    """How many times likelier than chance it is that some scores point to the same person as a task does."""
    odds = _odds(scores)
    return len(odds) * sum(odds[user] * share for user, share in task.shares.items()) / sum(odds.values())


def _last_replies(history: Sequence[Task], people: Iterable[str]) -> list[tuple[_Wording, Shares]]:
    """The latest replies, each with how likely it is to be the last that each of some people had."""
    left, replies = dict.fromkeys(people, 1.0), []
    for task in reversed(history):
        shares = {user: min(share, left[user]) for user, share in task.shares.items() if user in left}
        if task.reply and max(shares.values(), default=0) > _SLIGHT_SHARE:
            replies.append((_wording(stems_in(task.reply)), shares))
            left.update({user: left[user] - share for user, share in shares.items()})
    return replies


def _wording_of(messages: Iterable[PersonText]) -> _Wording:
    return _wording(frozenset[str]().union(*(stems_in(message.text) for message in messages)))


@lru_cache(maxsize=256)
def _wording(stems: frozenset[str]) -> _Wording:
    return _Wording(stems, sqrt(fsum(map(_squared_weight, stems))))


def _likeness(one: _Wording, other: _Wording) -> float:
    """The cosine of two wordings: 0 if they share no stem, and 1 if they are the same."""
    common = one.stems & other.stems
    return fsum(map(_squared_weight, common)) / (one.length * other.length) if common else 0.0


@lru_cache(maxsize=4096)
def _squared_weight(stem: str) -> float:
    weight = weight_of(stem)
    return (weight if weight >= NUMBER else min(size(stem) / _LONG_WORD, 1)) ** 2
