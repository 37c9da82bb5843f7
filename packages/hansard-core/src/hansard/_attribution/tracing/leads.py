"""Finds the lead of each action and output: the person whom its content points to."""

from __future__ import annotations

import re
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
from hansard._attribution.tracing.text import IDENTIFIER, NUMBER, WORD, size, spellings, terms_in, weight_of
from hansard._attribution.tracing.visitor import Call, Calls, ThreadVisitor
from hansard._attribution.tracing.words import PersonText, RecentResults, ThreadWords, ToolText
from hansard._model import events as ev
from hansard._model.ids import UNKNOWN
from hansard._model.phrases import quoted, series

MARGIN = 3
FLOOR = 0.1
TIE_MARGIN, TIE_FLOOR = 6, 0.005
"""The margin and the floor for votes among candidates who all account for an action's values."""
MAX_PEOPLE = 32
MAX_MESSAGES, MAX_CHARS = 64, 20_000
"""Past these limits, waiting messages are not weighed word by word, since any number of events may cite them."""
TIED_SHARE = 0.6
PLAIN_LETTERS = 12
_OPEN_TURNS = 8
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


@dataclass
class _Progress:
    """How far a turn with several candidates has got. An agent mostly finishes with one before it turns to the next."""

    last_call: tuple[str, str] | None = None
    """The id and the lead of the last action, until a reply follows it."""
    terms: set[str] = field(default_factory=set)
    """The values of the calls that have run since the last reply."""
    answered: set[str] = field(default_factory=set)
    """The people to whom a reply pointed, or whose calls it followed."""


@dataclass(eq=False)
class _LeadThread(ThreadWords):
    """A thread's words, with what is known of its latest turns."""

    progress: dict[str, _Progress] = field(default_factory=dict)
    candidates: dict[int, tuple[object, _Candidates | None]] = field(default_factory=dict)
    last_replies: dict[str, tuple[str, set[str]]] = field(default_factory=dict)
    """The turn and the terms of the last reply to each person, of those in turns with several candidates."""

    def progress_of(self, turn_id: str) -> _Progress:
        if turn_id not in self.progress:
            if len(self.progress) == _OPEN_TURNS:
                del self.progress[next(iter(self.progress))]
            self.progress[turn_id] = _Progress()
        return self.progress[turn_id]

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
        self._tied: set[str] = set()
        """The actions whose lead broke a tie. Their results earn that person no votes."""

    def new_thread(self) -> _LeadThread:
        return _LeadThread()

    def message(self, thread: _LeadThread, event: ev.Message) -> None:
        if event.erased:  # it is left out, as a message that may have said anything
            thread.people.add(event.user_id)
        else:
            thread.add(PersonText(event.id, event.user_id, event.text, self.position))

    def result(self, thread: _LeadThread, event: ev.AgentActionResult, name: str) -> None:
        if thread is self._passed_over:  # it still takes its share of the session's limit
            self._results.add(thread, event, name, (), self.position)
            return
        people, lead = conclude(self._steps[event.action_id]).people, self.found[event.action_id]
        if lead and event.action_id not in self._tied:
            people = (lead.user_id,) if lead.user_id in people else (*people, lead.user_id)
        self._results.add(thread, event, name, people, self.position)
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
                lead = self._lead_of_output(candidates, event)
        elif isinstance(event, ev.AgentOutput):
            return None  # a reply repeats what others said all the time
        else:
            lead = _lead_from_earlier_message(people[0], thread, args)
            if lead and not thread.candidates_of(verdict, event.sid):
                return None
        return lead if lead and lead.user_id != UNKNOWN else None

    def _lead_of_output(self, candidates: _Candidates, event: ev.AgentOutput) -> Lead | None:
        found = terms_in(event.text)
        values = dict.fromkeys(filter(text.is_identifier, filterfalse(str.isalpha, found)), WORD)
        votes, _ = _votes(candidates, found, values)
        lead = _winner(votes, candidates.people, MARGIN, FLOOR)
        progress = candidates.thread.progress_of(event.turn_id)
        if user := progress.last_call[1] if progress.last_call else lead and lead.user_id:
            progress.answered.add(user)
            candidates.thread.last_replies[user] = event.turn_id, found
        progress.last_call = None
        return lead

    def _lead_of_action(self, candidates: _Candidates, event: ev.AgentAction, args: dict[str, Any]) -> Lead | None:
        found, values = _weigh(args)
        votes, held = _votes(candidates, found | terms_in(event.name), values)
        progress, most = candidates.thread.progress_of(event.turn_id), max(held.values())
        continued = _continued_call(progress, candidates.thread, values)
        lead = _winner(votes, candidates.people, MARGIN, FLOOR)
        if lead:
            user = lead.user_id
            is_out_of_order = user in progress.answered or (continued is not None and continued[1] != user)
            is_strong = fsum(vote.weight for vote in votes if vote.user == user) >= IDENTIFIER
            lead = lead if held[user] == most and (is_strong or not is_out_of_order) else None
        if lead is None:
            tied = [user for user, weight in held.items() if weight >= min(most * TIED_SHARE, most - NUMBER)]
            if continued and continued[1] in tied:
                lead = Lead(continued[1], f"It carries on from {continued[0]}, which points to {quoted(continued[1])}.")
            else:
                lead = self._break_tie(candidates, event.turn_id, tied, values, votes)
            self._tied.add(event.id)
        progress.last_call = (event.id, lead.user_id) if lead else None
        return lead

    def _break_tie(
        self, candidates: _Candidates, turn_id: str, tied: list[str], values: dict[str, float], votes: list[_Vote]
    ) -> Lead | None:
        """Of those who account for the values, the one still unanswered, or else the one who spoke of them last."""
        waiting = [user for user in tied if user not in candidates.thread.progress_of(turn_id).answered] or tied
        if len(waiting) == 1:
            evidence = (
                f"It fits {series([quoted(user) for user in tied])}, and only {quoted(waiting[0])} is unanswered."
            )
            return Lead(waiting[0], evidence) if len(tied) > 1 else None
        lately, spelled = [], {term: spellings(term) for term in values}
        for user in waiting:
            asked = set[str]().union(*(terms for message, terms, _ in candidates.weighed if message.user == user))
            replied_in, told = candidates.thread.last_replies.get(user, (turn_id, set()))
            places = [asked] if replied_in == turn_id else [asked, told]
            held = [term for place in places for term, forms in spelled.items() if not place.isdisjoint(forms)]
            lately.append((fsum(values[term] for term in held), user, sorted(set(held))))
        (second, _, _), (most, user, held) = sorted(lately)[-2:]
        if most - second > WORD / 2:
            return Lead(user, f"The latest exchange with {quoted(user)} holds {_listed(held)}.")
        return _winner(votes, waiting, TIE_MARGIN, TIE_FLOOR)


def _votes(candidates: _Candidates, found: set[str], values: dict[str, float]) -> tuple[list[_Vote], dict[str, float]]:
    """The votes of an event's terms, and for each candidate the weight of the values that they account for."""
    thread = candidates.thread
    votes = _votes_for_repeated_words(candidates, found)
    held: dict[str, list[float]] = {user: [] for user in candidates.people}
    for term, holders in _holders(candidates.people, thread, values).items():
        for user, (spelling, place) in holders.items():
            held[user].append(values[term])
            if len(holders) == 1 and place.position > thread.forgotten:
                votes.append(_Vote(user, values[term], spelling, place))
    return votes, {user: fsum(weights) for user, weights in held.items()}


def _winner(votes: list[_Vote], people: list[str], margin: float, floor: float) -> Lead | None:
    """The one of `people` whose votes reach `floor`, and `margin` times those of the next."""
    # `fsum` is exact, so the order in which a set gives its terms cannot tip a close vote.
    totals = sorted((fsum([vote.weight for vote in votes if vote.user == user]), user) for user in people)
    (second, _), (most, user) = totals[-2:]
    if most < floor or most < margin * second:
        return None
    return Lead(user, _evidence([vote for vote in votes if vote.user == user]))


def _continued_call(progress: _Progress, thread: ThreadWords, values: dict[str, float]) -> tuple[str, str] | None:
    """The turn's last call, if an action takes an id or a number from it or those before it. Notes the new values."""
    if (last := progress.last_call) is None:
        progress.terms = set(values)
        return None
    progress.terms.update(*(result.terms for result in thread.results if result.action_id == last[0]))
    is_continued = any(values[term] > WORD for term in progress.terms.intersection(values))
    progress.terms.update(values)
    return last if is_continued else None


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
