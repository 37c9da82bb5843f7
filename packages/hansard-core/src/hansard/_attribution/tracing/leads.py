"""Finds the lead of each action and output: the person whom its content points to."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import filterfalse, islice
from math import fsum
from typing import Any, NamedTuple

from hansard._attribution.conclude import conclude
from hansard._attribution.facts import Conclusion
from hansard._attribution.tracing import text
from hansard._attribution.tracing.records import Lead
from hansard._attribution.tracing.tasks import (
    KEPT_MESSAGES,
    KEPT_TASKS,
    LONGEST_REPLY,
    CallTerms,
    SharedTurn,
    Shares,
    Task,
)
from hansard._attribution.tracing.text import IDENTIFIER, NUMBER, WORD, size, spellings, terms_in, weight_of
from hansard._attribution.tracing.visitor import Call, Calls, ThreadVisitor
from hansard._attribution.tracing.words import PersonText, RecentResults, ThreadWords, ToolText
from hansard._model import events as ev
from hansard._model.ids import UNKNOWN
from hansard._model.phrases import quoted, series

MARGIN = 3
FLOOR = 0.1
MAX_PEOPLE = 32
MAX_MESSAGES, MAX_CHARS = 64, 20_000
"""Past these limits, waiting messages are not weighed word by word, since any number of events may cite them."""
PLAIN_LETTERS = 12
_OPEN_TURNS = 8
_SHORT_VALUE = 40
_SHORT_CODE = 4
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
    thread: _LeadThread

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


@dataclass(eq=False)
class _LeadThread(ThreadWords):
    """A thread's words, with what is known of its latest turns."""

    candidates: dict[int, tuple[object, _Candidates | None]] = field(default_factory=dict)
    turns: dict[tuple[str, ...], SharedTurn] = field(default_factory=dict)
    tasks: deque[Task] = field(default_factory=lambda: deque(maxlen=KEPT_TASKS))
    said: dict[str, list[PersonText]] = field(default_factory=dict)
    """Each person's latest messages."""

    def add(self, message: PersonText) -> None:
        super().add(message)
        if len(message.text) <= MAX_CHARS:
            self.said[message.user] = [*self.said.get(message.user, ())[1 - KEPT_MESSAGES :], message]

    def shared_turn(self, turn_id: str, candidates: _Candidates) -> SharedTurn:
        """The tasks of a turn, for as long as its candidates are the same."""
        if (key := (turn_id, *candidates.people)) not in self.turns:
            if len(self.turns) == _OPEN_TURNS:
                del self.turns[next(iter(self.turns))]
            new = [message for message, _, _ in candidates.weighed]
            waiting = {user: [each for each in new if each.user == user] for user in candidates.people}
            earlier = {user: [each for each in self.said.get(user, ()) if new and each not in new] for user in waiting}
            self.turns[key] = SharedTurn(self, self.tasks, waiting, earlier)
        return self.turns[key]

    def candidates_of(self, verdict: Conclusion, sid: str) -> _Candidates | None:
        """The candidates' messages. None if one of them is not in the thread, since it may have said anything."""
        # The events of one turn share a tuple of people, so a long context is gone through once.
        key = id(people := verdict.people)
        if key not in self.candidates:
            if len(self.candidates) == _OPEN_TURNS:
                del self.candidates[next(iter(self.candidates))]
            messages = [(each.user, self.messages.get(each.id) if each.sid == sid else None) for each in verdict.causes]
            known = [message for user, message in messages if message and message.user == user]
            # The entry holds the tuple, so that no other object can take its id.
            self.candidates[key] = people, _Candidates(known, self) if len(known) == len(messages) else None
        return self.candidates[key][1]


class Leads(ThreadVisitor[_LeadThread, Lead]):
    """Finds leads in the order of the log. It holds every message, and the latest results."""

    def __init__(self, calls: Calls, only: Container[str | None] | None = None) -> None:
        super().__init__(calls, only)
        self._steps = calls.facts.steps
        self._results = RecentResults()
        self._shares: dict[str, Shares] = {}
        """For each action with several candidates, the shares of its task."""

    def new_thread(self) -> _LeadThread:
        return _LeadThread()

    def message(self, thread: _LeadThread, event: ev.Message) -> None:
        if event.erased:  # it is left out, as a message that may have said anything
            thread.people.add(event.user_id)
        else:
            thread.add(PersonText(event.id, event.user_id, event.text, self.position))

    def result(self, thread: _LeadThread, event: ev.AgentActionResult, name: str) -> None:
        if thread is self._passed_over:  # it still takes its share of the session's limit
            self._results.count(None, event, self.position)
            return
        people, lead = conclude(self._steps[event.action_id]).people, self.found[event.action_id]
        if lead:
            people = (lead.user_id,) if lead.user_id in people else (*people, lead.user_id)
        self._results.add(thread, event, name, people, self.position).shares = self._shares.get(event.action_id)
        if len(people) > MAX_PEOPLE or event.erased:
            thread.forget_results(self.position)

    def action(self, thread: _LeadThread | None, event: ev.AgentAction, call: Call) -> Lead | None:
        if thread is None:
            return None
        for edit, written in call.edits:
            thread.add(PersonText(edit.id, edit.user_id, written, self.position))
        return self._lead(thread, event, call.args) if len(thread.people) > 1 else None

    def output(self, thread: _LeadThread, event: ev.AgentOutput) -> Lead | None:
        return self._lead(thread, event, {}) if len(thread.people) > 1 else None

    def _lead(self, thread: _LeadThread, event: ev.AgentAction | ev.AgentOutput, args: dict[str, Any]) -> Lead | None:
        verdict = conclude(self._steps[event.id])
        if verdict.missing or not 0 < len(people := verdict.people) <= MAX_PEOPLE:
            return None
        if verdict.earlier_request:  # the verdict words this lead itself
            return Lead(people[0], "")
        if event.erased:
            return None
        if len(people) > 1:
            candidates = thread.candidates_of(verdict, event.sid)
            if candidates is None:
                return None
            if isinstance(event, ev.AgentAction):
                lead = self._lead_of_action(candidates, event, args)
            else:
                lead = _lead_of_output(candidates, event)
        elif isinstance(event, ev.AgentOutput):
            thread.tasks.append(Task({people[0]: 1.0}, event.text[:LONGEST_REPLY]))
            return None  # a reply repeats what others said all the time
        else:
            lead = _lead_from_earlier_message(people[0], thread, args)
            if lead and not thread.candidates_of(verdict, event.sid):
                return None
        return lead if lead and lead.user_id != UNKNOWN else None

    def _lead_of_action(self, candidates: _Candidates, event: ev.AgentAction, args: dict[str, Any]) -> Lead | None:
        """The owner of the action's task, with the plainest reason that there is."""
        found, values = _weigh(args)
        found.update(text.words_of_name(event.name))
        turn = candidates.thread.shared_turn(event.turn_id, candidates)
        task = turn.add_call(CallTerms(event.id, found, values))
        self._shares[event.id] = task.shares
        if (user := task.owner) is None:
            return None
        votes = [vote for vote in _votes(candidates, found, values) if vote.user == user]
        if fsum(vote.weight for vote in votes) >= FLOOR:
            return Lead(user, _evidence(votes))
        if task.first_call_id != event.id:
            return Lead(user, f"It carries on from {task.first_call_id}, in work that points to {quoted(user)}.")
        answered = turn.answered()
        if others := [quoted(each) for each in candidates.people if each != user and each in answered]:
            return Lead(user, f"It fits {quoted(user)} best, and this turn has already answered {series(others)}.")
        return Lead(user, f"It is closest to what {quoted(user)} has said and been told.")


def _lead_of_output(candidates: _Candidates, event: ev.AgentOutput) -> Lead | None:
    """The candidate whose votes reach `FLOOR`, and `MARGIN` times those of the next."""
    candidates.thread.shared_turn(event.turn_id, candidates).add_reply(event.text)
    found = terms_in(event.text)
    votes = _votes(candidates, found, dict.fromkeys(filter(text.is_identifier, filterfalse(str.isalpha, found)), WORD))
    # `fsum` is exact, so the order in which a set gives its terms cannot tip a close vote.
    totals = sorted((fsum([vote.weight for vote in votes if vote.user == user]), user) for user in candidates.people)
    (second, _), (most, user) = totals[-2:]
    if most < FLOOR or most < MARGIN * second:
        return None
    return Lead(user, _evidence([vote for vote in votes if vote.user == user]))


def _votes(candidates: _Candidates, found: set[str], values: dict[str, float]) -> list[_Vote]:
    """The votes of an event's terms."""
    thread = candidates.thread
    votes = _votes_for_repeated_words(candidates, found)
    for term, holders in _holders(candidates.people, thread, values).items():
        for user, (spelling, place) in holders.items():
            if len(holders) == 1 and place.position > thread.forgotten:
                votes.append(_Vote(user, values[term], spelling, place))
    return votes


def _weigh(args: dict[str, Any]) -> tuple[set[str], dict[str, float]]:
    """All the terms in some arguments, and the weights of those that are values."""
    written = text.texts(args)
    found = terms_in("\n".join(written))
    short = [each for each in written if len(each) <= _SHORT_VALUE and each.count(" ") < 2]
    words = terms_in("\n".join(filter(text.is_distinctive, short)))
    values = dict.fromkeys([term for term in words if size(term) > 2], WORD)
    for term in filterfalse(str.isalpha, found):
        if len(term) > 2 and (weight := weight_of(term)) > WORD:
            values[term] = weight
    for code in filter(str.isupper, filter(str.isalpha, short)):
        if (term := text.fold(code)) in values:
            values[term] = IDENTIFIER if len(code) > _SHORT_CODE else NUMBER
    return found, values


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
