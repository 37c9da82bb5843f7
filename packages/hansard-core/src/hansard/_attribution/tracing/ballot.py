"""The lead among several candidates: each term that only one of them accounts for is a vote for that one."""

from functools import cached_property, lru_cache
from math import fsum

from hansard._attribution.tracing.content import FULL_WORD, Content, size, spellings
from hansard._attribution.tracing.memory import Memory, Returned, Words
from hansard._attribution.tracing.records import Lead, listed
from hansard._attribution.tracing.terms import fold, terms
from hansard._attribution.wording import quoted

MARGIN = 3
FLOOR = 0.1
MAX_MESSAGES, MAX_CHARS = 64, 20_000
"""Past these, waiting messages are not weighed word by word, since any number of events may cite them."""


class Asks:
    """The messages that made some people candidates."""

    def __init__(self, messages: list[Words], thread: Memory) -> None:
        self._messages, self._thread = messages, thread
        self.people = [*{words.user: None for words in messages}]

    @cached_property
    def weighed(self) -> list[tuple[Words, dict[str, float], float]]:
        """Each message, the weight of each of its terms, and their sum. Long words that few have used weigh most."""
        if len(self._messages) > MAX_MESSAGES or sum(len(words.text) for words in self._messages) > MAX_CHARS:
            return []
        spread, weighed = self._thread.spread, []
        for words in self._messages:
            weights = {term: weight / spread[term] for term, weight in _by_length(words.text).items()}
            weighed.append((words, weights, fsum(weights.values())))
        return weighed


@lru_cache(maxsize=2 * MAX_MESSAGES)  # a message may wait through many turns
def _by_length(text: str) -> dict[str, float]:
    return {term: size(term) / FULL_WORD for term in terms(fold(text))}


_Vote = tuple[str, float, str, Words | Returned]
"""For whom, its weight, the term, and where they had it."""


def among(asks: Asks, thread: Memory, content: Content) -> Lead | None:
    """The candidate with `MARGIN` times the votes of the next, unless another accounts for more of the values."""
    thread.read()
    found, values = content.weigh()
    votes = _echoes(asks, found)
    accounted: dict[str, list[float]] = {user: [] for user in asks.people}
    for term, holders in _holders(asks.people, thread, values).items():
        for user, (spelling, place) in holders.items():
            accounted[user].append(values[term])
            if len(holders) == 1 and place.position > thread.forgotten:
                votes.append((user, values[term], spelling, place))
    # `fsum` is exact, so the order in which a set gives its terms cannot tip a close vote.
    totals = sorted((fsum([vote[1] for vote in votes if vote[0] == user]), user) for user in asks.people)
    (second, _), (most, user) = totals[-2:]
    if most < FLOOR or most < MARGIN * second:
        return None
    if content.args is not None and fsum(accounted[user]) < max(map(fsum, accounted.values())):
        return None
    return Lead(user, _evidence([vote for vote in votes if vote[0] == user]))


def _echoes(asks: Asks, found: set[str]) -> list[_Vote]:
    """Votes for the words that only one candidate has in a waiting message.

    Any two texts share a few words, so these count by the square of how much of their message recurs.
    """
    votes: dict[str, _Vote] = {}
    owners: dict[str, str] = {}
    shared = set()
    for words, weights, total in asks.weighed:
        if common := weights.keys() & found:
            share = (fsum(map(weights.__getitem__, common)) / total) ** 2
            for term in common:
                weight = share * weights[term]
                if owners.setdefault(term, words.user) != words.user:
                    shared.add(term)
                elif term not in votes or votes[term][1] < weight:
                    votes[term] = (words.user, weight, term, words)
    return [vote for term, vote in votes.items() if term not in shared]


def _holders(
    people: list[str], thread: Memory, values: dict[str, float]
) -> dict[str, dict[str, tuple[str, Words | Returned]]]:
    """For each value, the candidates who wrote it or had it returned to them, with its spelling there and the place."""
    holders: dict[str, dict[str, tuple[str, Words | Returned]]] = {term: {} for term in values}
    wanted = set(values)
    for result in thread.results if wanted else ():
        if not wanted.isdisjoint(result.terms):
            common = result.terms & wanted
            for user in result.people:
                for term in common if user in people else ():
                    holders[term][user] = (term, result)
    for term, held in holders.items():
        for spelling in spellings(term):
            for user in people if spelling in thread.spread else ():
                words = thread.people[user].get(spelling)
                if words and (user not in held or (spelling == term and words.position > thread.forgotten)):
                    held[user] = (spelling, words)
    return holders


def _evidence(votes: list[_Vote]) -> str:
    votes.sort(key=lambda vote: (-vote[1], -len(vote[2]), vote[2]))
    user, _, _, place = votes[0]
    what = listed([*{term: None for _, _, term, where in votes if where is place}])
    if isinstance(place, Words):
        return f"{quoted(user)} wrote {what} in {place.id}."
    return f"{place.name} ({place.action_id}), a call that points to {quoted(user)}, returned {what}."
