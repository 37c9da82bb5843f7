"""The test for an earlier request: it weighs an action against the words of its speaker and of everyone else."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import filterfalse, islice
from math import fsum

from hansard._attribution.tracing import text
from hansard._attribution.tracing.exchange import (
    MAX_REQUESTS,
    WEIGHED_MESSAGES,
    Exchange,
    Grounds,
    Lacking,
    is_greeting,
    one_each,
    signature,
    without_questions,
)
from hansard._attribution.tracing.text import FULL_WORD, IDENTIFIER, NUMBER, WORD, size, stem_of, stems_in
from hansard._attribution.tracing.unserved import set_off, supplied_detail
from hansard._attribution.tracing.words import LATEST_WRITERS, PersonText, ThreadWords, ToolText
from hansard._model.events import AgentAction
from hansard._model.ids import UNKNOWN

_WEIGHED_CHARS = 4000
_SHORT_VALUE = 8

_Rank = tuple[float, bool, float]
"""How well someone fits an action: by its specific terms, by being left with a question, then by all of its terms."""


def find_requests(
    action: AgentAction,
    exchange: Exchange,
    recent: Sequence[Exchange],
    thread: ThreadWords,
    unserved: Iterable[Exchange],
    erased: Iterable[PersonText],
    lacking: Lacking | None,
) -> Grounds | None:
    """The other people's earlier messages that an action answers. None if the new messages stand by themselves.

    `unserved` holds exchanges in which nothing ran, latest first. `erased` holds messages whose words or work cannot be
    weighed. Only new messages that spell the action out rule them out.
    """
    weighing = _Weighing(action, exchange, [each for each in recent if each is not exchange], thread)
    exchange.stands_alone = exchange.stands_alone or weighing.is_accounted_for(weighing.new)
    has_every_value = exchange.stands_alone and bool(weighing.values) and weighing.value_terms <= weighing.new
    if has_every_value and weighing.is_spelled_out():
        return None
    is_plain = has_every_value or weighing.is_plainly_speakers()
    found = None if is_plain else _weigh(weighing)
    if found is None and exchange.stands_alone:
        found = supplied_detail(exchange, weighing.recent, action.name, weighing.new_values())
    elif found is None and not is_plain and not weighing.specific & weighing.own:
        found = set_off(action, exchange, weighing.recent, unserved)
    if not is_plain and (confirmed := weighing.confirmed()):
        found = confirmed._replace(messages=one_each([*confirmed.messages, *(found.messages if found else ())]))
    unseen = [] if lacking is None or weighing.needs_no_proposal(is_plain=is_plain) else lacking.words
    if lacking and lacking.results and not is_plain and weighing.may_be_from_a_result():
        unseen = [*unseen, *lacking.results]
    others = [message for message in (*erased, *unseen) if message.user not in weighing.speakers]
    # A placeholder among the new messages is listed too, so that the record of an erasure keeps it.
    others += [message for message in unseen if message in exchange.messages]
    if found is None:
        return Grounds(one_each(others), unweighed=True) if others else None
    return found._replace(messages=one_each([*found.messages, *others]))


def _weigh(weighing: "_Weighing") -> Grounds | None:
    """The earlier messages that an action answers, by the words that are in the log."""
    weighing.find_holders()
    if not (found := weighing.suppliers()):
        if weighing.is_speakers_own():
            return None
        if not (found := weighing.proposals() or weighing.standing_orders()):
            return weighing.open_question()
    asked = weighing.last_proposal()
    found.sort(key=lambda each: (each[0], -each[1].messages[0].position), reverse=True)
    rank, best = found[0]
    also = [each.messages for other, each in found if other == rank or weighing.adds_to(best, each)]
    messages = one_each(message for each in (*also, asked.messages if asked else ()) for message in each)
    replies = (each.reply_id for each in reversed(weighing.recent) if messages[0] in each.requests and each.reply_id)
    reply_id = best.reply_id or (asked.reply_id if asked else next(replies, None))
    return Grounds(messages, reply_id, best.result_id)


def is_spelled_out(action: AgentAction, messages: Sequence[str]) -> bool:
    """Whether new messages spell an action out.

    `find_requests` then finds nothing, whatever was said before.
    """
    said = tuple(PersonText("", "", message, 0) for message in messages)
    return _Weighing(action, Exchange(said), [], ThreadWords()).is_spelled_out()


def may_follow(action: AgentAction, exchange: Exchange, reply: str, *, is_next: bool) -> bool:
    """Whether an action may answer the unknown request that drew a reply. `is_next` if nobody spoke in between.

    Any reply may have asked for a yes, so the next messages must account for the action themselves. A greeting counts
    only by what it proposes, or where a few words supply a value.
    """
    weighing = _Weighing(action, exchange, [], ThreadWords())
    if not is_next:
        return exchange.is_brief and weighing.is_left_to(reply)
    asked = Exchange((PersonText("", UNKNOWN, "", 0),), reply_id="reply", reply=reply)
    if exchange.is_brief and supplied_detail(exchange, [asked], action.name, weighing.new_values()):
        return True
    if is_greeting(reply):
        asked.reply = without_questions(reply)
    elif not (exchange.stands_alone or weighing.is_accounted_for(weighing.new)):
        return True
    return find_requests(action, exchange, [asked], ThreadWords(), (), (), None) is not None


class _Weighing:
    """One action, with who accounts for each of its terms.

    A piece of the action is its name, or one argument value. A specific term is an identifier, a number or a code.
    `new` holds the action's terms that are in the new messages, and `own` those that their speaker has ever had.
    """

    def __init__(self, action: AgentAction, exchange: Exchange, recent: list[Exchange], thread: ThreadWords) -> None:
        self.action, self.exchange, self.recent, self.thread = action, exchange, recent, thread
        self.speakers = {message.user for message in exchange.messages}
        self.name = frozenset(text.words_of_name(action.name))
        self.values, self.weights = _values(action)
        self.value_terms = set(self.weights)
        self.weights = dict.fromkeys(self.name, WORD) | self.weights
        self.specific = {term for term, weight in self.weights.items() if weight > WORD}
        self._stems = [(term, stem_of(term)) for term in self.weights]
        self.new = self._in(*(message.text for message in exchange.messages[-WEIGHED_MESSAGES:]))
        self.written: defaultdict[str, dict[str, PersonText]] = defaultdict(dict)
        self._held: defaultdict[str, set[str]] = defaultdict(set)
        self.own, self._own_specific = self.new, 0.0
        self.others: list[str] = []

    def find_holders(self) -> None:
        """Look up who has written each term, or had it returned to them."""
        writers = self.thread.writers()
        for term in self.weights:
            for spelling in text.spellings(term)[::-1]:
                if users := writers.get(spelling):
                    latest = islice(reversed(users), LATEST_WRITERS) if spelling == term else ()
                    for user in (users.keys() & self.speakers).union(latest):
                        self.written[user][term] = users[user]
        for user, written in self.written.items():
            self._held[user].update(written)
        for result in self.thread.results if self.value_terms else ():
            if common := self.value_terms & result.terms:
                for user in result.people[:MAX_REQUESTS]:
                    self._held[user] |= common
        self.others = sorted(self._held.keys() - self.speakers)
        self.own = self.new.union(*map(self._held_by, self.speakers))
        self._own_specific = self._weight(self.own & self.specific)

    def is_plainly_speakers(self) -> bool:
        """Whether `is_speakers_own` holds by so much that nobody could be a supplier. It reads no more than it must."""
        if not self.specific or 2 * self._weight(self.specific) < self._weight(self.value_terms):
            return False
        if self.exchange.is_brief:
            return False
        missing = self.specific - self.new
        for result in reversed(self.thread.results):
            if not missing:
                return True
            if not self.speakers.isdisjoint(result.people[:MAX_REQUESTS]):
                missing = missing - result.terms
        writers = self.thread.writers()
        return all(
            any(writers.get(spelling, {}).keys() & self.speakers for spelling in text.spellings(term))
            for term in missing
        )

    def is_spelled_out(self) -> bool:
        """Whether the new messages hold every value and the main word of the name, or all of a name with no values."""
        needed = self.value_terms | {text.main_word(self.action.name)} if self.values else self.name
        return bool(self.new) and needed <= self.new

    def is_left_to(self, reply: str) -> bool:
        """Whether a reply describes the action, and the new messages say nothing of it."""
        return not self.is_accounted_for(self.new) and self._covers(self._in(reply))

    def needs_no_proposal(self, *, is_plain: bool) -> bool:
        """Whether the speaker accounts for the action, whatever a missing reply may have proposed.

        They must supply a first action, in more than a bare answer. A later one need only use a value of theirs.
        """
        if self.exchange.tries > 1:
            return is_plain or not self.values or bool(self.own & self.value_terms)
        is_supplied = is_plain if self.values else self.is_spelled_out()
        return is_supplied and self.exchange.stands_alone and bool(self.name & self.new or not self.exchange.is_brief)

    def may_be_from_a_result(self) -> bool:
        """Whether a result that the log lacks could make someone a supplier of values that the speaker never had."""
        return not self.is_speakers_own() and self._is_telling(self.value_terms - self.own)

    def new_values(self) -> set[str]:
        """The stems of the values that the new messages hold, unless those are stray words of a long text."""
        new = self.value_terms & self.new
        return set(map(stem_of, new)) if self.is_accounted_for(new) else set()

    def is_speakers_own(self) -> bool:
        """Whether the speaker said more than a few words, and had every specific term of the action already."""
        return bool(self.specific) and self.specific <= self.own and not self.exchange.is_brief

    def is_accounted_for(self, found: set[str]) -> bool:
        """Whether the speaker's terms say anything of the action: a specific term, half a piece, or a long word."""
        short = [piece for piece in (self.name, *self.values) if len(piece) <= _SHORT_VALUE]
        return self._covers(found) or any(size(term) > 3 for piece in short for term in piece & found)

    def suppliers(self) -> list[tuple[_Rank, Grounds]]:
        """Those whose words, or calls made for them, account for more of the values than the speaker's do."""
        own, found = self._weight(self.own & self.value_terms), []
        for user in self.others:
            held = self._held_by(user) & self.value_terms
            theirs = self._weight(held)
            is_clear = theirs > 2 * own or self.exchange.is_brief or self._identifiers(held - self.own)
            if theirs > own and is_clear and (grounds := self._supplied_by(user)):
                found.append((self._rank(user, self._in(grounds.messages[0].text)), grounds))
        return found

    def proposals(self) -> list[tuple[_Rank, Grounds]]:
        """Those with whom the agent lately spoke of this action, unless it is closer to the speaker's concerns."""
        found = []
        for each in self.recent:
            if self.exchange.stands_alone and not self._is_open(each):
                continue
            if (
                (others := self._others_in(each))
                and (spoken := self._spoken_in(each))
                and self._is_proposed(each, spoken)
            ):
                found.append((self._rank(others[0].user, spoken), Grounds(others, each.reply_id)))
        return found

    def standing_orders(self) -> list[tuple[_Rank, Grounds]]:
        """Those with a message, however old, that describes the action and has not been carried out."""
        found = []
        for user in () if self.exchange.stands_alone else self.others:
            for message in self._messages_of(user):
                written = self._in(message.text)
                if self.action.name not in message.tools_run and self._covers(written) and self._is_closer(written):
                    found.append((self._rank(user, written), Grounds((message,))))
        return found

    def open_question(self) -> Grounds | None:
        """Those whom the agent left with a question, unless the action is plainly about something else."""
        messages = [message for each in self._asked for message in self._others_in(each)]
        if self.exchange.stands_alone or not messages:
            return None
        spoken = set[str]().union(*map(self._spoken_in, filter(self._others_in, self._asked)))
        theirs = spoken.union(*(self._held_by(message.user) for message in messages))
        is_brief, own = self.exchange.is_brief, self._own_specific
        done = self._asked[0].calls  # a question that follows finished work may be no more than "Anything else?"
        goes_on = signature(self.action) in done or bool(done and self.exchange.calls)
        is_routine = goes_on and not spoken and self.exchange.length > 2
        has_own_values = own > self._weight(theirs & self.specific) or (own > 0 and not is_brief)
        was_asked_too = self._covers(self._asked_of_speaker) and not self._covers(spoken)
        said = self.new | self._asked_of_speaker
        if self._last and self._last.may_be_order and not self._others_in(self._last):
            said |= self._in(self._last.reply)  # they may be answering "Please confirm" themselves
        said_more = not is_brief and _letters(said) > _letters(spoken) + FULL_WORD
        if is_routine or has_own_values or was_asked_too or said_more:
            return None
        return Grounds(one_each(messages), self._asked[-1].reply_id)

    def confirmed(self) -> Grounds | None:
        """Those to whom the agent's last reply went, if a few words follow and it spoke of an id or number in hand.

        Others, the speaker too, may once have had more of the values. That does not make the request theirs.
        """
        if self.exchange.stands_alone or not self.exchange.is_brief or (last := self._last) is None:
            return None
        others, spoken = self._others_in(last), self._spoken_in(last)
        return Grounds(others, last.reply_id) if others and spoken & self.specific and self._covers(spoken) else None

    def last_proposal(self) -> Grounds | None:
        """Those to whom the agent's last question went, if that exchange held every one of the action's values."""
        if self.exchange.stands_alone or not self._asked or not (others := self._others_in(last := self._asked[-1])):
            return None
        is_about_it = self.value_terms <= self._spoken_in(last) and self._covers(self._in(last.reply))
        return Grounds(others, last.reply_id) if is_about_it else None

    def adds_to(self, best: Grounds, other: Grounds) -> bool:
        """Whether another message supplied a value that neither the speaker nor the lead accounts for."""
        known = self.own | self._held_by(best.messages[0].user)
        written = self._in(other.messages[0].text) - known
        return other.result_id is None and any(piece <= written for piece in self.values)

    @cached_property
    def _asked_of_speaker(self) -> set[str]:
        """The action's terms in the speaker's last exchange, if the agent left them with a question."""
        last = [each for each in self.recent if each.messages[-1].user in self.speakers][-1:]
        return self._spoken_in(last[0]) if last and last[0].question else set()

    @cached_property
    def _last(self) -> Exchange | None:
        """The exchange with the agent's last reply."""
        return next((each for each in reversed(self.recent) if each.reply_id), None)

    def _is_open(self, earlier: Exchange) -> bool:
        """Whether an exchange ended in a question, or is the last and has had nothing done."""
        return bool(earlier.question) or (not earlier.calls and earlier is self._last)

    def _is_proposed(self, earlier: Exchange, spoken: set[str]) -> bool:
        """Whether an earlier exchange, which holds the terms `spoken`, is what the speaker is answering."""
        is_last = earlier is self._last
        if self.exchange.stands_alone:
            return self._says_more(earlier, spoken)
        is_brief = self.exchange.is_brief
        may_be_open = is_last or not earlier.calls
        if not (self._covers(spoken) or (is_brief and may_be_open and _letters(spoken) > 4 * FULL_WORD)):
            return False
        if not self._own_specific:
            return is_last or self._is_closer(spoken)
        if not is_brief:
            return self._is_closer(spoken)
        # A few words may be a yes to anyone, so then a tie is doubt.
        asked = self._others_in(earlier) if earlier.question else ()
        theirs = spoken.union(*(self._held_by(message.user) for message in asked))
        return self._weight(theirs & self.specific) >= self._own_specific

    def _says_more(self, earlier: Exchange, spoken: set[str]) -> bool:
        """Whether an open exchange supplies what the speaker's words leave out, as after "yes, drop it"."""
        is_last = earlier is self._last
        if earlier.has_run(self.action.name):
            spoken = self._in(earlier.question)
        if not self.values:
            return is_last and spoken > self.new
        own = self.value_terms & (self.new | (self.own & self.specific))
        theirs = self.value_terms & spoken
        if is_last and (self.exchange.is_brief or (earlier.question and not self._own_specific)):
            return self._weight(theirs) >= self._weight(own) and self.is_accounted_for(theirs - own)
        return self._weight(theirs) > self._weight(own) and self._covers(theirs)

    def _is_closer(self, found: set[str]) -> bool:
        """Whether some terms say more of the action than the speaker's do. Plain words of long ago do not count."""
        if (
            not self.exchange.is_brief
            and self._own_specific >= self._weight(found & self.specific)
            and self._own_specific
        ):
            return False
        return self._weight(found) > self._weight(self.new | self._asked_of_speaker | (self.own & self.specific))

    def _rank(self, user: str, found: set[str]) -> _Rank:
        """How well someone fits, given the terms in one place and the values that they have had anywhere."""
        held = found | (self._held_by(user) & self.value_terms)
        waiting = [*self._asked, *filter(None, [self._last])]
        is_waiting = any(message.user == user for each in waiting for message in each.requests)
        return self._weight(held & self.specific), is_waiting and self._covers(held), self._weight(held)

    @cached_property
    def _asked(self) -> list[Exchange]:
        """The exchanges that ended in a question since the agent last did anything, oldest first."""
        asked: list[Exchange] = []
        replied = [each for each in self.recent if each.reply_id]
        for each in reversed(replied):
            if each.question and (not each.calls or each is replied[-1] or (asked and self._others_in(asked[0]))):
                asked.insert(0, each)
            if each.calls:
                break
        return asked

    def _supplied_by(self, user: str) -> Grounds | None:
        """Where someone had a value that the speaker did not. A short, plain one may have recurred by chance."""
        for message in self._messages_of(user):
            written = self._in(message.text)
            theirs = (written - self.own) & self.value_terms
            is_spent = self.action.name in message.tools_run and not self._is_specific(theirs)
            if not is_spent and any(piece & theirs and self._holds(written, piece) for piece in self.values):
                return Grounds((message,))
        # A value that the speaker named in part is theirs, whoever's call first listed it.
        unnamed = [piece for piece in self.values if not any(size(term) > 3 for term in piece & self.new)]
        for result in self._results_for(user):
            whole = [piece for piece in unnamed if piece <= result.terms]
            theirs = (
                set[str]().union(*whole, *(self._identifiers(piece & result.terms) for piece in unnamed)) - self.own
            )
            if self._is_telling(theirs):
                return Grounds(tuple(each for each in result.requests if each.user == user)[-1:], None, result.id)
        return None

    def _is_telling(self, returned: set[str]) -> bool:
        """Whether terms that a call returned to someone else tie the action to them."""
        return bool(self._identifiers(returned)) or (self._is_specific(returned) and not self.exchange.stands_alone)

    def _held_by(self, user: str) -> set[str]:
        """The action's terms that someone has written, or had returned to them."""
        return self._held[user]

    def _results_for(self, user: str) -> Iterator[ToolText]:
        """The results that last returned any of the values to someone, latest first."""
        unseen = self.value_terms
        for result in reversed(self.thread.results):
            if user in result.people[:MAX_REQUESTS] and not unseen.isdisjoint(result.terms):
                unseen = unseen - result.terms
                yield result

    def _messages_of(self, user: str) -> list[PersonText]:
        """Someone's messages that hold the most of the action, best first."""
        held: dict[PersonText, list[str]] = {}
        for term, message in self.written.get(user, {}).items():
            held.setdefault(message, []).append(term)
        return sorted(held, key=lambda each: (-self._weight(held[each]), -each.position))[:WEIGHED_MESSAGES]

    def _others_in(self, exchange: Exchange) -> tuple[PersonText, ...]:
        """The messages behind an exchange that are not the speaker's."""
        return tuple(message for message in exchange.requests if message.user not in self.speakers)

    def _spoken_in(self, exchange: Exchange) -> set[str]:
        """The action's terms in an exchange. If the tool has run there, what merely reports that does not count."""
        if not exchange.has_run(self.action.name):
            return self._in(exchange.reply, *(message.text for message in exchange.messages[-WEIGHED_MESSAGES:]))
        if not exchange.question or signature(self.action) in exchange.calls:
            return self._in(exchange.question)
        return self._in(exchange.question) | (self._in(exchange.reply) - self.name)

    def _in(self, *texts: str) -> set[str]:
        """The action's terms that some texts hold, a plain word also with another ending."""
        return {term for stems in map(stems_in, texts) for term, stem in self._stems if stem in stems}

    def _covers(self, found: set[str]) -> bool:
        return bool(found) and any(self._holds(found, piece) for piece in (self.name, *self.values))

    def _holds(self, found: set[str], piece: frozenset[str]) -> bool:
        """Whether some terms include an identifier of a piece, or at least half of its letters."""
        common = piece & found
        return bool(common) and (bool(self._identifiers(common)) or 2 * _letters(common) >= _letters(piece))

    def _identifiers(self, terms: Iterable[str]) -> set[str]:
        return {term for term in terms if self.weights[term] == IDENTIFIER}

    def _is_specific(self, terms: set[str]) -> bool:
        return bool(terms & self.specific) or _letters(terms) >= FULL_WORD

    def _weight(self, terms: Iterable[str]) -> float:
        return fsum(map(self.weights.__getitem__, terms))


def _values(action: AgentAction) -> tuple[list[frozenset[str]], dict[str, float]]:
    """The terms of each argument value, and the weight of each term."""
    values = []
    weights: dict[str, float] = {}
    for value in text.texts(action.args)[: text.MAX_VALUES]:
        if len(value) > 1 and (weighed := _terms_of_value(value[:_WEIGHED_CHARS])):
            values.append(frozenset(weighed))
            for term, weight in weighed.items():
                if weight > weights.get(term, 0):
                    weights[term] = weight
    return values, weights


@lru_cache(maxsize=256)  # the calls of one job pass the same values
def _terms_of_value(value: str) -> dict[str, float]:
    """The weight of each term of one value. The plain words of a long text share the weight of a few."""
    terms = text.words_in(value)
    if len(value) > 4 and value.isalpha() and value.isupper():  # a code
        return dict.fromkeys(terms, NUMBER)
    weights = dict.fromkeys(terms, WORD * _SHORT_VALUE / max(2 * len(terms), _SHORT_VALUE))
    for term in filterfalse(str.isalpha, terms):
        if len(term) > 2 and (weight := text.weight_of(term)) > WORD:
            weights[term] = weight
    return weights


def _letters(terms: Iterable[str]) -> int:
    return sum(map(size, terms))
