"""The lead among several candidates: each term that only one of them accounts for is a vote for that one."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from math import fsum
from typing import NamedTuple

from hansard._attribution.tracing.content import FULL_WORD, Content, size, spellings
from hansard._attribution.tracing.memory import Memory, Returned, Words
from hansard._attribution.tracing.records import Lead, listed
from hansard._attribution.tracing.terms import fold, terms
from hansard._attribution.wording import quoted

MARGIN = 2
FLOOR = 0.1
MAX_ASKED_TERMS = 2000


class Asks:
    """The messages that made some people candidates."""

    def __init__(self, messages: list[Words]) -> None:
        self.messages = messages
        self.people = [*{words.user: None for words in messages}]

    @cached_property
    def terms(self) -> list[tuple[Words, set[str]]]:
        """Each message with its terms. Nothing if there are too many to weigh again for every event."""
        said = [(words, terms(fold(words.text))) for words in self.messages]
        return said if sum(len(found) + 1 for _, found in said) <= MAX_ASKED_TERMS else []


class _Vote(NamedTuple):
    user: str
    weight: float
    term: str
    place: Words | Returned


def among(asks: Asks, thread: Memory, content: Content) -> Lead | None:
    """The candidate who has twice the votes of the next, and accounts for no less of the values than any other."""
    thread.read()
    found, values = content.weigh()
    votes = [*_echoes(asks, thread, found)]
    accounted: dict[str, list[float]] = {user: [] for user in asks.people}
    for term, holders in _holders(asks.people, thread, values).items():
        for user, (spelling, place) in holders.items():
            accounted[user].append(values[term])
            if len(holders) == 1 and place.position > thread.forgotten:
                votes.append(_Vote(user, values[term], spelling, place))
    # `fsum` is exact, so the order in which a set gives its terms cannot tip a close vote.
    totals = sorted((fsum([vote.weight for vote in votes if vote.user == user]), user) for user in asks.people)
    (second, _), (most, user) = totals[-2:]
    if most < FLOOR or most < MARGIN * second:
        return None
    if content.args is not None and fsum(accounted[user]) < max(map(fsum, accounted.values())):
        return None
    return Lead(user, _evidence([vote for vote in votes if vote.user == user]))


def _echoes(asks: Asks, thread: Memory, found: set[str]) -> Iterator[_Vote]:
    """Votes for the words of one candidate's waiting message.

    A word counts for more if it is long, if few people in the thread have used it, and if much of its message recurs.
    """
    spread = thread.spread
    best: dict[tuple[str, str], _Vote] = {}
    for words, said in asks.terms:
        if common := said & found:
            weights = {term: size(term) / spread[term] for term in common}
            share = fsum(weights.values()) / fsum([size(term) / spread[term] for term in said])
            for term, weight in weights.items():
                vote = _Vote(words.user, share * weight / FULL_WORD, term, words)
                if best.setdefault((term, words.user), vote).weight < vote.weight:
                    best[term, words.user] = vote
    voters = Counter([term for term, _ in best])
    return (vote for vote in best.values() if voters[vote.term] == 1)


def _holders(
    people: list[str], thread: Memory, values: dict[str, float]
) -> dict[str, dict[str, tuple[str, Words | Returned]]]:
    """For each value, the candidates who wrote it or had it returned to them, with its spelling there and the place."""
    holders: dict[str, dict[str, tuple[str, Words | Returned]]] = {term: {} for term in values}
    wanted = set(values)
    for result in thread.results if wanted else ():
        for user in result.people:
            if user in people:
                for term in result.terms & wanted:
                    holders[term][user] = (term, result)
    for term, held in holders.items():
        for spelling in spellings(term):
            for user in people if spelling in thread.spread else ():
                words = thread.people[user].get(spelling)
                if words and (user not in held or (spelling == term and words.position > thread.forgotten)):
                    held[user] = (spelling, words)
    return holders


def _evidence(votes: list[_Vote]) -> str:
    votes.sort(key=lambda vote: (-vote.weight, -len(vote.term), vote.term))
    user, _, _, place = votes[0]
    what = listed([*{vote.term: None for vote in votes if vote.place is place}])
    if isinstance(place, Words):
        return f"{quoted(user)} wrote {what} in {place.id}."
    return f"{place.name} ({place.action_id}), a call that points to {quoted(user)}, returned {what}."
