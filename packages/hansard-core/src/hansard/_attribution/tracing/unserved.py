"""The tests for an earlier request that go by a conversation's shape, where no value ties a request to an action.

Each looks for someone whose request has not led to this call yet, while the speaker's words do not ask for it. Each
takes the new `exchange`, and the `recent` ones before it, oldest first.
"""

from collections.abc import Iterable, Sequence

from hansard._attribution.tracing.exchange import Exchange, Grounds, one_each, signature
from hansard._attribution.tracing.text import clauses, long_stems, main_word, size, stem_of, stems_in, words_of_name
from hansard._attribution.tracing.words import PersonText
from hansard._model.events import AgentAction

_BARE_WORDS = 3
"""A message of so few words may be a yes. With one more, "fix the failing test" is a request of its own."""


def set_off(
    action: AgentAction, exchange: Exchange, recent: Sequence[Exchange], unserved: Iterable[Exchange]
) -> Grounds | None:
    """Those whose request a message may have confirmed or set off, given that it says nothing of the action."""
    waiting, own = _waiting(recent), _last_of_speaker(exchange, recent)
    confirmed = [each for each in waiting if _others(each, exchange) and _may_confirm(exchange, each, action)]
    was_asked = own and own.question and (own in waiting or not own.calls)
    orders = [] if was_asked else [each for each in unserved if not each.grounds and each.may_be_order]
    repeated = [each for each in orders if _repeats_condition(exchange, each) and _others(each, exchange)]
    found, answers_own = repeated + confirmed, own in waiting and not waiting[-1].calls
    if not (found or answers_own or exchange.is_inquiry) and len(exchange.words) < _BARE_WORDS:
        found = [each for each in orders if _may_be_conditional(each)]
    messages = one_each(message for each in found for message in _others(each, exchange))
    return Grounds(messages, confirmed[0].reply_id if confirmed and not repeated else None) if messages else None


def supplied_detail(exchange: Exchange, recent: Sequence[Exchange], tool: str, values: set[str]) -> Grounds | None:
    """Those whom the agent asked for a detail, if the speaker gave the stems `values` and did not name the tool."""
    if not values or _mentions(exchange.messages[-1:], tool):
        return None
    waiting, own = _waiting(recent), _last_of_speaker(exchange, recent)
    if own and own.calls and not (own.question and own in waiting) and values.isdisjoint(stems_in(own.reply)):
        own = None  # their own business is finished
    is_long = len(exchange.words - values) > _BARE_WORDS
    if is_long and (exchange.is_inquiry or (own and own.question)):
        return None  # they ask, or answer, something of their own
    if own and (_mentions(own.messages[-1:], tool) or stem_of(main_word(tool)) in stems_in(own.question)):
        return None
    for earlier in reversed(recent):
        is_open = bool(earlier.question) or (earlier in waiting and earlier.may_be_order and not exchange.calls)
        others = _others(earlier, exchange) if is_open and not earlier.has_run(tool) else []
        if others and (_mentions(others, tool) or _may_be_detail(exchange, earlier, own, tool, values)):
            return Grounds(one_each(others), earlier.reply_id)
        if earlier.calls:
            break
    return None


def _waiting(recent: Sequence[Exchange]) -> list[Exchange]:
    """The exchange with the agent's last reply and, where someone only asked a question back, those before it."""
    waiting: list[Exchange] = []
    for each in reversed(recent):
        if each.reply_id:
            waiting.insert(0, each)
            if each.calls or not each.is_inquiry:
                break
    return waiting


def _may_confirm(exchange: Exchange, earlier: Exchange, action: AgentAction) -> bool:
    """Whether a message may be a yes to an earlier reply. "Please confirm" asks with no question mark."""
    words, reply = exchange.words, stems_in(earlier.reply)
    if len(reply) < 2:  # one word is a report, such as "Done", unless it is given back
        return not earlier.calls and bool(words) and words <= reply
    lengths = [len(long_stems(clause)) for clause in clauses(exchange.messages[-1].text)] or [0]
    if earlier.calls:  # the work may be finished, so the message must be barer
        is_new_work = earlier.grounds is None and signature(action) not in earlier.calls
        return is_new_work and max(lengths) < _BARE_WORDS and not exchange.is_inquiry
    if len(words) <= _BARE_WORDS or (earlier.may_be_order and lengths[0] <= _BARE_WORDS):
        return True
    # "I can confirm that this is right" takes up the reply, where a new request would have a subject of its own.
    return earlier.is_acknowledged and any(size(word) > 4 for word in (words & reply) - earlier.words)


def _repeats_condition(exchange: Exchange, order: Exchange) -> bool:
    """Whether a message recurs in an order, as "the build is green" does in "when the build is green, tidy up"."""
    words, written = exchange.words or stems_in(exchange.messages[-1].text), order.messages[-1].text
    if not (common := words & stems_in(written)):
        return False
    if common == words and len(stems_in(written) - words) > _BARE_WORDS:
        return True
    return 2 * len(common) >= len(words) and len(long_stems(written)) > _BARE_WORDS and order.is_acknowledged


def _may_be_conditional(order: Exchange) -> bool:
    """Whether a message has a clause for a condition and one for an order, and drew no more than "Will do"."""
    return order.is_acknowledged and sum(len(stems_in(each)) > 1 for each in clauses(order.messages[-1].text)) > 1


def _may_be_detail(exchange: Exchange, earlier: Exchange, own: Exchange | None, tool: str, values: set[str]) -> bool:
    """Whether a message may only answer an earlier exchange, although neither of them names the tool."""
    words = exchange.words
    if exchange.calls or (own and own.question) or not words.isdisjoint(map(stem_of, words_of_name(tool))):
        return False
    if earlier.calls:  # its question may be no more than "Anything else?"
        return words <= values
    if not earlier.question:  # an agent that tried was not short of a detail
        return sum(map(str.isalpha, words)) < _BARE_WORDS and not earlier.tries
    return not own or len(words - values) < _BARE_WORDS


def _mentions(messages: Iterable[PersonText], tool: str) -> bool:
    main = stem_of(main_word(tool))
    return any(main in stems_in(message.text) for message in messages)


def _others(earlier: Exchange, exchange: Exchange) -> list[PersonText]:
    """The messages behind an earlier exchange, without those of anyone who speaks in the new one."""
    speakers = {message.user for message in exchange.messages}
    return [message for message in (*earlier.requests, earlier.messages[-1]) if message.user not in speakers]


def _last_of_speaker(exchange: Exchange, recent: Sequence[Exchange]) -> Exchange | None:
    user = exchange.messages[-1].user
    return next((each for each in reversed(recent) if each.messages[-1].user == user), None)
