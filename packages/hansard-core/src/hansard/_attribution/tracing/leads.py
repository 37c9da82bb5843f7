"""Finds the lead of each action and output: the person whom its content points to."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import filterfalse, islice
from math import fsum
from typing import Any, NamedTuple

from hansard._attribution.tracing import text
from hansard._attribution.tracing.calls import Call, Calls
from hansard._attribution.tracing.records import Lead
from hansard._attribution.tracing.text import IDENTIFIER, WORD, size, spellings, terms_in, weight_of
from hansard._attribution.tracing.threads import PersonText, RecentResults, ThreadVisitor, ThreadWords, ToolText
from hansard._attribution.verdict import Attribution
from hansard._model import events as ev
from hansard._model.ids import UNKNOWN
from hansard._model.phrases import quoted, series

MARGIN = 3
FLOOR = 0.1
MAX_PEOPLE = 32
MAX_MESSAGES, MAX_CHARS = 64, 20_000
"""Past these limits, waiting messages are not weighed word by word, since any number of events may cite them."""
PLAIN_LETTERS = 12
_OPEN_TURNS = 64
_SHORT_VALUE = 40
_SHOWN_VALUES = 3
_NUMBERED_WORD = re.compile(r"[a-z]{1,6}-?\d|\d\d?[a-z]{1,2}")


class _Vote(NamedTuple):
    """A term that only one candidate accounts for, and where they had it."""

    user: str
    weight: float
    term: str
    place: PersonText | ToolText


@dataclass
class _Candidates:
    """The messages that made some people candidates."""

    messages: list[PersonText]
    thread: ThreadWords

    @cached_property
    def people(self) -> list[str]:
        return [*{message.user: None for message in self.messages}]

    @cached_property
    def weighed(self) -> list[tuple[PersonText, dict[str, float], float]]:
        """Each message, the weight of each of its terms, and their sum. Long words that few have used weigh most."""
        if len(self.messages) > MAX_MESSAGES or sum(len(message.text) for message in self.messages) > MAX_CHARS:
            return []
        writers, weighed = self.thread.writers(), []
        for message in self.messages:
            weights = {term: weight / len(writers[term]) for term, weight in _by_length(message.text).items()}
            weighed.append((message, weights, fsum(weights.values())))
        return weighed


class Leads(ThreadVisitor[ThreadWords, Lead]):
    """Finds leads in the order of the log. It holds every message, and the latest results."""

    def __init__(self, calls: Calls, verdict_on: Callable[[str], Attribution | None]) -> None:
        super().__init__(calls)
        self._verdict_on = verdict_on
        self._results = RecentResults()
        self._candidates: dict[tuple[int, ThreadWords], tuple[object, _Candidates | None]] = {}

    def new_thread(self) -> ThreadWords:
        return ThreadWords()

    def message(self, thread: ThreadWords, event: ev.Message) -> None:
        thread.add(PersonText(event.id, event.user_id, event.text, self.position))

    def result(self, thread: ThreadWords, event: ev.AgentActionResult, name: str) -> None:
        verdict, lead = self._verdict_on(event.action_id), self.found[event.action_id]
        people = verdict.people if verdict else ()
        if lead:
            people = (lead.user_id,) if lead.user_id in people else (*people, lead.user_id)
        self._results.add(thread, event, name, people, self.position)
        if len(people) > MAX_PEOPLE:
            thread.forget_results(self.position)

    def action(self, thread: ThreadWords | None, event: ev.AgentAction, call: Call) -> Lead | None:
        if thread is None:
            return None
        for edit, written in call.edits:
            thread.add(PersonText(edit.id, edit.user_id, written, self.position))
        return self._lead(thread, event.id, call.args, event.name) if len(thread.people) > 1 else None

    def output(self, thread: ThreadWords, event: ev.AgentOutput) -> Lead | None:
        return self._lead(thread, event.id, None, event.text) if len(thread.people) > 1 else None

    def _lead(self, thread: ThreadWords, id: str, args: dict[str, Any] | None, name_or_text: str) -> Lead | None:
        verdict = self._verdict_on(id)
        if verdict is None or verdict.missing or not 0 < len(people := verdict.people) <= MAX_PEOPLE:
            return None
        if len(people) > 1:
            candidates = self._candidates_of(thread, verdict)
            lead = _lead_among_candidates(candidates, args, name_or_text) if candidates else None
        elif args is None:
            return None  # a reply repeats what others said all the time
        else:
            lead = _lead_from_earlier_message(people[0], thread, args)
            if lead and not self._candidates_of(thread, verdict):
                return None
        return lead if lead and lead.user_id != UNKNOWN else None

    def _candidates_of(self, thread: ThreadWords, verdict: Attribution) -> _Candidates | None:
        """The candidates' messages. None if one of them is not in the thread, since it may have said anything."""
        # The events of one turn share a tuple of people, so a long context is gone through once.
        key = (id(people := verdict.people), thread)
        if key not in self._candidates:
            if len(self._candidates) == _OPEN_TURNS:
                del self._candidates[next(iter(self._candidates))]
            messages = [thread.messages.get(candidate.message_id) for candidate in verdict.candidates]
            known = [message for message in messages if message]
            # The entry holds the tuple, so that no other object can take its id.
            self._candidates[key] = people, _Candidates(known, thread) if len(known) == len(messages) else None
        return self._candidates[key][1]


def _lead_among_candidates(candidates: _Candidates, args: dict[str, Any] | None, name_or_text: str) -> Lead | None:
    """The candidate with `MARGIN` times the votes of the next, unless another accounts for more of the values."""
    thread, people = candidates.thread, candidates.people
    found, values = _weigh(args, name_or_text)
    votes = _votes_for_repeated_words(candidates, found)
    accounted: dict[str, list[float]] = {user: [] for user in people}
    for term, holders in _holders(people, thread, values).items():
        for user, (spelling, place) in holders.items():
            accounted[user].append(values[term])
            if len(holders) == 1 and place.position > thread.forgotten:
                votes.append(_Vote(user, values[term], spelling, place))
    # `fsum` is exact, so the order in which a set gives its terms cannot tip a close vote.
    totals = sorted((fsum([vote.weight for vote in votes if vote.user == user]), user) for user in people)
    (second, _), (most, user) = totals[-2:]
    if most < FLOOR or most < MARGIN * second:
        return None
    if args is not None and fsum(accounted[user]) < max(map(fsum, accounted.values())):
        return None
    return Lead(user, _evidence([vote for vote in votes if vote.user == user]))


def _weigh(args: dict[str, Any] | None, name_or_text: str) -> tuple[set[str], dict[str, float]]:
    """All of an event's terms, and the weights of those that are values. An output's count as plain words do."""
    if args is None:
        found = terms_in(name_or_text)
        return found, dict.fromkeys(filter(text.is_identifier, filterfalse(str.isalpha, found)), WORD)
    written = text.texts(args)
    found = terms_in("\n".join(written))
    short = [each for each in written if len(each) <= _SHORT_VALUE and each.count(" ") < 2]
    words = terms_in("\n".join(filter(text.is_distinctive, short)))
    values = dict.fromkeys([term for term in words if size(term) > 2], WORD)
    for term in filterfalse(str.isalpha, found):
        if len(term) > 2 and (weight := weight_of(term)) > WORD:
            values[term] = weight
    return found | terms_in(name_or_text), values


@lru_cache(maxsize=2 * MAX_MESSAGES)  # a message may wait through many turns
def _by_length(message: str) -> dict[str, float]:
    return {term: size(term) / text.FULL_WORD for term in terms_in(message)}


def _votes_for_repeated_words(candidates: _Candidates, found: set[str]) -> list[_Vote]:
    """Votes for the words that only one candidate has in a waiting message.

    Any two texts share a few words, so these count by the square of how much of their message recurs.
    """
    votes: dict[str, _Vote] = {}
    owners: dict[str, str] = {}
    shared = set()
    for message, weights, total in candidates.weighed:
        if common := weights.keys() & found:
            share = (fsum(map(weights.__getitem__, common)) / total) ** 2
            for term in common:
                weight = share * weights[term]
                if owners.setdefault(term, message.user) != message.user:
                    shared.add(term)
                elif term not in votes or votes[term].weight < weight:
                    votes[term] = _Vote(message.user, weight, term, message)
    return [vote for term, vote in votes.items() if term not in shared]


def _holders(
    people: list[str], thread: ThreadWords, values: dict[str, float]
) -> dict[str, dict[str, tuple[str, PersonText | ToolText]]]:
    """For each value, the candidates who wrote it or had it returned to them, with its spelling there and the place."""
    holders: dict[str, dict[str, tuple[str, PersonText | ToolText]]] = {term: {} for term in values}
    wanted, writers = set(values), thread.writers()
    for result in thread.results if wanted else ():
        if not wanted.isdisjoint(result.terms):
            common = result.terms & wanted
            for user in result.people:
                for term in common if user in people else ():
                    holders[term][user] = (term, result)
    for term, held in holders.items():
        for spelling in spellings(term):
            for user in people if spelling in writers else ():
                message = writers[spelling].get(user)
                if message and (user not in held or (spelling == term and message.position > thread.forgotten)):
                    held[user] = (spelling, message)
    return holders


def _evidence(votes: list[_Vote]) -> str:
    votes.sort(key=lambda vote: (-vote.weight, -len(vote.term), vote.term))
    user, place = votes[0].user, votes[0].place
    what = _listed([*{vote.term: None for vote in votes if vote.place is place}])
    if isinstance(place, PersonText):
        return f"{quoted(user)} wrote {what} in {place.id}."
    return f"{place.name} ({place.action_id}), a call that points to {quoted(user)}, returned {what}."


def _lead_from_earlier_message(named: str, thread: ThreadWords, args: dict[str, Any]) -> Lead | None:
    """The one other person who wrote an identifier in the arguments, or several plain values in one message."""
    if named not in thread.people or not args:
        return None
    writers = thread.writers()
    alone = {term for term in terms_in("\n".join(text.texts(args))) if len(writers.get(term, ())) == 1}
    foreign = {term for term in alone if named not in writers[term]}
    if not foreign or IDENTIFIER in map(weight_of, alone - foreign) or not _is_specific(foreign):
        return None
    supplied: dict[PersonText, dict[str, set[str]]] = {}
    wholes = [whole for _, whole in islice(text.values(args), text.MAX_VALUES)]
    for value in {piece: None for whole in wholes for piece in (text.opening(whole), *text.parts(whole)[0])}:
        found = text.terms(folded := text.fold(value))
        if theirs := found & foreign:
            [message] = writers[max(theirs, key=lambda term: (len(term), term))].values()
            is_in_it = len(message.text) <= MAX_CHARS and text.holds(text.fold(message.text), folded)
            if is_in_it and not _had_without(message, named, found, thread):
                supplied.setdefault(message, {})[value] = theirs
    specific = [message for message, written in supplied.items() if _is_specific(set().union(*written.values()))]
    if len({message.user for message in specific}) != 1:
        return None
    message = max(specific, key=lambda message: message.position)
    what = _listed([*supplied[message]])
    return Lead(message.user, f"{quoted(message.user)} wrote {what} in {message.id}, and {quoted(named)} did not.")


def _is_specific(terms: set[str]) -> bool:
    """Whether some terms would hardly recur by chance. One word may, even `utf-8`, and so may many short ones."""
    if any(weight_of(term) == IDENTIFIER and not _NUMBERED_WORD.fullmatch(term) for term in terms):
        return True
    long = [term for term in terms if (len(term) > 4 and "-" not in term) or text.is_unspaced(term)]
    return sum(map(size, long)) >= PLAIN_LETTERS


def _had_without(message: PersonText, named: str, found: set[str], thread: ThreadWords) -> bool:
    """Whether the agent may have had a value's terms for the named person without that message."""
    writers = thread.writers()
    if message.position < thread.forgotten:
        return True
    if all(any(named in writers.get(each, ()) for each in spellings(term)) for term in found):
        return True
    holding = [result for result in thread.results if found <= result.terms]
    # A look-up for them takes nothing from a message that brought the value up and has not yet been acted on.
    return any(named in result.people for result in holding) and any(
        result.position < message.position or result.people == (message.user,) for result in holding
    )


def _listed(values: list[str]) -> str:
    """The first few of some values, without those that are part of another."""
    first = values[: 4 * _SHOWN_VALUES]
    whole = [value for value in first if not any(value != other and value in other for other in first)]
    return series([text.shown(value) for value in whole[:_SHOWN_VALUES]])
