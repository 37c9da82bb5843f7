"""The tests for an earlier request that go by a conversation's shape, where no value ties a request to an action.

Each looks for someone whose request has not led to this tool yet, while the speaker's words do not call for it. Each
takes the new `exchange`, and the `recent` ones before it, oldest first.
"""

from collections.abc import Iterable, Sequence

from hansard._attribution.tracing.exchange import BARE_WORDS, Exchange, Grounds, one_each
from hansard._attribution.tracing.text import size, stem_of, stems_in, words_of_name
from hansard._attribution.tracing.words import PersonText


def main_word(tool: str) -> str:
    """The word that says most of what a tool does: `deploy` in `deploy_service`, and `logs` in `get_logs`."""
    words = words_of_name(tool) or ("",)
    return next((word for word in words if size(word) > 3), words[0])


def set_off(exchange: Exchange, recent: Sequence[Exchange], unserved: Iterable[Exchange], tool: str) -> Grounds | None:
    """Those whose request a message may have set off, if it says nothing of the action."""
    last, own = _last_replied(recent), _last_of_speaker(exchange, recent)
    answered = _others(last, exchange) if last and _may_confirm(exchange, last, tool) else []
    reply_id = last.reply_id if last and answered else None
    named: list[PersonText] = []
    possible: list[PersonText] = []
    words, said = exchange.long_stems, stems_in(exchange.messages[-1].text)
    for order in () if own and own.question and (own is last or not own.calls) else unserved:
        if order.calls or order.grounds:
            continue
        if _repeats_condition(words or said, order):
            named += _others(order, exchange)
        elif len(words) < BARE_WORDS and not answered and order.is_acknowledged:
            possible += _others(order, exchange)
    messages = one_each([*named, *answered, *possible])
    return Grounds(messages, None if named else reply_id) if messages else None


def supplied_detail(exchange: Exchange, recent: Sequence[Exchange], tool: str, values: set[str]) -> Grounds | None:
    """Those whom the agent asked for a detail, if the speaker gave the stems `values` and did not call for the tool."""
    if not values or _mentions(exchange.messages[-1:], tool):
        return None
    last, own = _last_replied(recent), _last_of_speaker(exchange, recent)
    if own and own.calls and not (own.question and own is last) and values.isdisjoint(stems_in(own.reply)):
        own = None  # their own business is finished
    is_long = len(exchange.long_stems - values) > BARE_WORDS
    if is_long and (exchange.is_inquiry or (own and own.question)):
        return None  # they ask, or answer, something of their own
    if own and (_mentions(own.messages[-1:], tool) or stem_of(main_word(tool)) in stems_in(own.question)):
        return None
    for earlier in reversed(recent):
        is_open = bool(earlier.question) or (earlier is last and not earlier.calls and not exchange.calls)
        others = _others(earlier, exchange) if is_open and not earlier.has_run(tool) else []
        if others and (_mentions(others, tool) or _may_be_detail(exchange, earlier, own, tool, values)):
            return Grounds(one_each(others), earlier.reply_id)
        if earlier.calls:
            break
    return None


def _may_confirm(exchange: Exchange, last: Exchange, tool: str) -> bool:
    """Whether a message may be a yes to the last reply. "Please confirm" asks with no question mark."""
    words, reply = exchange.long_stems, stems_in(last.reply)
    if len(reply) < 2:  # one word is a report, such as "Done", unless it is given back
        return not last.calls and bool(words) and words <= reply
    if last.calls:  # the work may be finished, so the message must be barer
        return len(words) < BARE_WORDS and not last.has_run(tool) and last.grounds is None
    # "I can confirm that this is right" takes up the reply, where a new request would have a subject of its own.
    taken_up = (words & reply) - last.long_stems if last.is_acknowledged else ()
    return len(words) <= BARE_WORDS or any(size(word) > 4 for word in taken_up)


def _repeats_condition(words: frozenset[str], order: Exchange) -> bool:
    """Whether some words recur in an order, as "the build is green" does in "when the build is green, tidy up"."""
    written = stems_in(order.messages[-1].text)
    if not (common := words & written):
        return False
    is_whole = common == words and len(written - words) > BARE_WORDS and not order.is_inquiry
    return is_whole or (2 * len(common) >= len(words) and order.is_acknowledged)


def _may_be_detail(exchange: Exchange, earlier: Exchange, own: Exchange | None, tool: str, values: set[str]) -> bool:
    """Whether a message may only answer an earlier exchange, although neither of them names the tool."""
    words = exchange.long_stems
    if exchange.calls or (own and own.question) or not words.isdisjoint(map(stem_of, words_of_name(tool))):
        return False
    if earlier.calls:  # its question may be no more than "Anything else?"
        return words <= values
    return len(words - values) < BARE_WORDS or bool(earlier.question and not own)


def _mentions(messages: Iterable[PersonText], tool: str) -> bool:
    main = stem_of(main_word(tool))
    return any(main in stems_in(message.text) for message in messages)


def _others(earlier: Exchange, exchange: Exchange) -> list[PersonText]:
    """The messages behind an earlier exchange, without those of anyone who speaks in the new one."""
    speakers = {message.user for message in exchange.messages}
    return [message for message in (*earlier.requests, earlier.messages[-1]) if message.user not in speakers]


def _last_replied(recent: Sequence[Exchange]) -> Exchange | None:
    return next((each for each in reversed(recent) if each.reply_id), None)


def _last_of_speaker(exchange: Exchange, recent: Sequence[Exchange]) -> Exchange | None:
    user = exchange.messages[-1].user
    return next((each for each in reversed(recent) if each.messages[-1].user == user), None)
