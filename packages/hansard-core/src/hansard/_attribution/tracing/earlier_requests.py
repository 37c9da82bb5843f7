"""Follows each thread's conversation, to tell whether an action also answers someone's earlier request."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from hansard._attribution.tracing.exchange import MAX_REQUESTS, Exchange, Grounds, Lacking
from hansard._attribution.tracing.records import EarlierRequest
from hansard._attribution.tracing.text import LONGEST_TEXT, shown
from hansard._attribution.tracing.weighing import find_requests
from hansard._attribution.tracing.words import PersonText, RecentResults, ResultTimes, ThreadWords
from hansard._model import events as ev
from hansard._model.ids import RECORDER, UNKNOWN, prompt_checksum

SOLE_NEW_VOICE = "sole_new_voice"
KEPT_CHARS = 2_000_000
"""How much of a thread's messages is kept. Each counts as `_MESSAGE_OVERHEAD` more than its length."""
RECENT_EXCHANGES = 8
UNSERVED_EXCHANGES = 64
_MESSAGE_OVERHEAD = 100
_LONGEST_REPLY = 4000
_KEPT_RECORDS = 4096
_CITED_MESSAGES = 128
_QUOTED_CHARS = 120


@dataclass(eq=False, slots=True)
class _Conversation:
    """The words and the latest exchanges of one thread."""

    words: ThreadWords = field(default_factory=ThreadWords)
    exchanges: list[Exchange] = field(default_factory=list)
    unserved: deque[Exchange] = field(default_factory=lambda: deque(maxlen=UNSERVED_EXCHANGES))
    """The latest exchanges that had a reply before any call succeeded."""
    in_order: deque[PersonText] = field(default_factory=deque)
    chars: int = 0
    altered: list[PersonText] = field(default_factory=list)
    """The latest few messages whose lines fail the chain."""
    last_turn: "_Turn | None" = None
    erased: dict[str, PersonText] = field(default_factory=dict)
    """For each person, their latest message whose words or work were erased."""
    lacking_reply: deque[PersonText] = field(default_factory=lambda: deque(maxlen=RECENT_EXCHANGES))
    """The latest messages whose replies the log lacks: copies from a framework's history, and placeholders."""
    lacking_results: dict[str, PersonText] = field(default_factory=dict)
    """Each person's latest copy, for which calls may have been made."""
    lacking_words: dict[str, PersonText] = field(default_factory=dict)
    """For each person, the latest message that stands for others which the log lacks. Any may be a standing order."""
    prompts: Counter[str] = field(default_factory=Counter)
    """The checksums of its scheduled turns' prompts. Those are not logged, so a copy of one looks like UNKNOWN's."""
    framework_position: str | None = None
    """Where its last run left the framework's thread. A placeholder for that run lacks no reply."""
    corrections: int = 0
    """How many corrections its messages have."""

    def note_copied(self, message: PersonText, event: ev.Message) -> None:
        """Take a message from a framework's history, unless it is one of the `prompts`."""
        if message.user == UNKNOWN and self.prompts and self.prompts[checksum := prompt_checksum(event.text)]:
            self.prompts[checksum] -= 1
            return
        self.lacking_reply.append(message)
        self.unserved.append(Exchange((message,)))  # nothing shows that its work was done
        self.lacking_results[message.user] = message
        if event.meta and event.meta.get("older_omitted"):
            self.lacking_words[message.user] = message

    def note_placeholder(self, message: PersonText) -> None:
        self.lacking_reply.append(message)
        self.lacking_words[message.user] = message

    def lacking(self) -> Lacking | None:
        """What the log lacks of the things that an action would be weighed against, if it had them."""
        if not self.lacking_reply:
            return None
        since = self.exchanges[0].messages[-1].position if len(self.exchanges) > RECENT_EXCHANGES else 0
        replies = [each for each in reversed(self.lacking_reply) if each.position > since]
        results = [each for each in self.lacking_results.values() if each.position > self.words.forgotten]
        return Lacking([*replies, *self.lacking_words.values()], results)

    def note_erased(self, messages: Iterable[PersonText]) -> None:
        for message in messages:
            self.erased.pop(message.user, None)
            self.erased[message.user] = message


@dataclass(eq=False, slots=True)
class _Turn:
    """A turn's start, and the exchange that its latest action or output belonged to."""

    conversation: _Conversation
    start: ev.TurnStart
    cited: list[str] | None = None
    exchange: Exchange | None = None
    previous: tuple[str, Exchange | None] | None = None
    """The id and the exchange of the thread's turn before it."""


class EarlierRequests:
    """Takes a session's corrected events in order, and decides each action from the events before it alone.

    No text is cut into terms until an adapter has inferred a cause on a thread where several people spoke.
    """

    def __init__(self) -> None:
        self._position = 0
        self._altered: set[str] = set()
        self._erased_messages: set[str] = set()
        self._conversations: dict[str | None, _Conversation] = {}
        self._turns: dict[str, _Turn] = {}
        self._ended: deque[str] = deque()
        self._running: dict[str, tuple[_Conversation, Exchange, ev.AgentAction]] = {}
        self._results = RecentResults()
        self.session_results: ResultTimes | None = None
        """The results of every thread, if it is given only one thread's events."""

    def add(self, event: ev.Event) -> EarlierRequest | None:
        """Take the next event. If it is an action that also answers earlier messages, say which."""
        self._position += 1
        if event.altered:
            self._altered.add(event.id)
        if type(event) is ev.AgentAction:
            return self._action(event)
        if type(event) is ev.AgentActionResult:
            self._result(event)
        elif type(event) is ev.AgentOutput:
            self._output(event)
        elif type(event) is ev.Message:
            self._message(event)
        elif type(event) is ev.TurnStart:
            self._turn_start(event)
        elif type(event) is ev.TurnEnd:
            if turn := self._turns.get(event.turn_id):
                turn.conversation.framework_position = event.position
            self._ended.append(event.turn_id)  # work may outlive its turn, so the turn is kept for a while
            if len(self._ended) > _KEPT_RECORDS:
                self._turns.pop(self._ended.popleft(), None)
        return None

    def rests_on(self, action: ev.AgentAction) -> tuple[list[str], str | None]:
        """What could have decided the action just taken otherwise, had it been tampered with.

        That is the ids of altered events which may have been a request or a question, and the turn before if it left
        something open, since a line may be missing from it.
        """
        turn = self._turns.get(action.turn_id)
        if turn is None or not was_inferred(action, turn.start):
            return [], None
        turn_id, before = turn.previous or (None, None)
        is_open = before is None or not before.calls or bool(before.question)
        asked = before.messages if before and is_open else ()
        altered = [each.id for each in turn.conversation.altered if not each.tools_run or each in asked]
        if before and before.reply_id in self._altered:
            altered.append(before.reply_id)
        if grounds := turn.exchange and turn.exchange.grounds:
            altered += self._altered.intersection([grounds.reply_id, grounds.result_id])
        return sorted(altered), turn_id if is_open else None

    def corrections_before(self, action: ev.AgentAction) -> int | None:
        """How many corrections the messages had that the action just taken was weighed against. None if it was not."""
        turn = self._turns.get(action.turn_id)
        return turn.conversation.corrections if turn and was_inferred(action, turn.start) else None

    def lacks_words(self, action: ev.AgentAction) -> bool:
        """Whether anything that the action just taken could be weighed against was erased."""
        turn = self._turns.get(action.turn_id)
        return turn is not None and bool(turn.conversation.erased)

    def quote(self, thread: str | None, message_id: str) -> str:
        """The start of a message, in quotes."""
        message = self._conversation(thread).words.messages.get(message_id)
        return shown(message.text if message else "...", _QUOTED_CHARS)

    def _turn_start(self, event: ev.TurnStart) -> None:
        conversation = self._conversation(event.thread)
        last = conversation.last_turn
        turn = _Turn(conversation, event, previous=(last.start.turn_id, last.exchange) if last else None)
        self._turns[event.turn_id] = conversation.last_turn = turn
        if event.prompts and event.context_message_ids == []:
            conversation.prompts.update(event.prompts)
        self._adopt(conversation, event.context_message_ids or [])

    def _adopt(self, conversation: _Conversation, cited: list[str]) -> None:
        """Give a thread the messages that it cites and that were recorded before their thread was known."""
        unthreaded = self._conversation(None).words.messages
        for id in cited:
            if id not in conversation.words.messages and (heard := unthreaded.get(id)):
                self._keep(conversation, PersonText(id, heard.user, heard.text, self._position))

    def _message(self, event: ev.Message) -> None:
        message = PersonText(event.id, event.user_id, event.text[:LONGEST_TEXT], self._position)
        conversation = self._conversation(event.thread)
        conversation.corrections += len(event.corrections)
        if event.erased:
            self._erased_messages.add(event.id)
        if event.history:
            conversation.note_copied(message, event)
        elif event.position not in (None, conversation.framework_position):
            conversation.note_placeholder(message)
        self._keep(conversation, message)

    def _keep(self, conversation: _Conversation, message: PersonText) -> None:
        conversation.words.add(message)
        conversation.in_order.append(message)
        if message.id in self._erased_messages:
            conversation.note_erased([message])
        if message.id in self._altered:
            conversation.altered = [*conversation.altered[-MAX_REQUESTS:], message]
        conversation.chars += len(message.text) + _MESSAGE_OVERHEAD
        while conversation.chars > KEPT_CHARS:
            conversation.words.remove(oldest := conversation.in_order.popleft())
            conversation.chars -= len(oldest.text) + _MESSAGE_OVERHEAD
            while conversation.unserved and conversation.unserved[0].messages[-1].position <= oldest.position:
                conversation.unserved.popleft()

    def _output(self, event: ev.AgentOutput) -> None:
        turn = self._turns.get(event.turn_id)
        if turn and event.basis != "delegation" and event.text and (exchange := self._exchange(turn, event)):
            half, reply = _LONGEST_REPLY // 2, event.text
            if exchange.reply_id is None and not exchange.calls:
                turn.conversation.unserved.append(exchange)
            exchange.reply_id = event.id
            if event.erased:
                turn.conversation.note_erased(exchange.requests)
            exchange.reply = reply if len(reply) <= _LONGEST_REPLY else f"{reply[:half]}\n{reply[-half:]}"
            if (recent := turn.conversation.exchanges)[-1] is not exchange:  # turns may overlap
                recent[:] = [*(each for each in recent[-RECENT_EXCHANGES:] if each is not exchange), exchange]

    def _action(self, event: ev.AgentAction) -> EarlierRequest | None:
        if self.session_results:
            self._results.forget_until(self.session_results.last_forgotten(event.at))
        turn = self._turns.get(event.turn_id)
        if turn is None or (exchange := self._exchange(turn, event)) is None:
            return None
        conversation = turn.conversation
        exchange.tries += 1
        self._running[event.id] = (conversation, exchange, event)
        if len(self._running) > _KEPT_RECORDS:
            del self._running[next(iter(self._running))]
        if event.erased:  # it may have drawn on anyone, and its values may be drawn on
            conversation.note_erased(message for each in conversation.exchanges for message in each.messages)
        if len(conversation.words.people) < 2 or not was_inferred(event, turn.start):
            return None
        erased = islice(reversed(conversation.erased.values()), MAX_REQUESTS + 1)
        unserved, lacking = reversed(conversation.unserved), conversation.lacking()
        found = find_requests(event, exchange, conversation.exchanges, conversation.words, unserved, erased, lacking)
        if found:
            exchange.grounds = _joined(exchange.grounds, found)
        if (grounds := exchange.grounds) is None:
            return None
        quote = shown(grounds.messages[0].text, _QUOTED_CHARS)
        ids = tuple(each.id for each in grounds.messages)
        return EarlierRequest(ids, grounds.reply_id, grounds.result_id, quote, grounds.unweighed)

    def _result(self, event: ev.AgentActionResult) -> None:
        if event.status == "paused" or (running := self._running.pop(event.action_id, None)) is None:
            self._results.count(None, event, self._position)
            return
        conversation, exchange, action = running
        if event.status == "ok":
            exchange.note_success(action)
        requests = exchange.requests
        if event.erased:
            conversation.note_erased(requests)
        people = tuple({each.user: None for each in requests})
        self._results.add(conversation.words, event, action.name, people, self._position).requests = requests

    def _exchange(self, turn: _Turn, event: ev.AgentAction | ev.AgentOutput) -> Exchange | None:
        """The exchange that an action or output belongs to. None if it cites nothing that is known in its thread."""
        hints = (event.caused_by, event.context_message_ids, turn.start.context_message_ids)
        if not (cited := next((hint for hint in hints if hint is not None), None)):
            return None
        if cited is turn.cited or cited == turn.cited:
            return turn.exchange
        conversation = turn.conversation
        messages = tuple(filter(None, map(conversation.words.messages.get, cited[-_CITED_MESSAGES:])))
        if not messages:  # delegated work belongs to the exchange of the action that launched it
            launcher = self._running.get(cited[0])
            return launcher[1] if launcher and launcher[0] is conversation else None
        exchange = next((each for each in conversation.exchanges if each.messages == messages), None)
        if exchange is None:
            exchange = Exchange(messages, grounds=turn.exchange.grounds if turn.exchange else None)
            conversation.exchanges = [*conversation.exchanges[-RECENT_EXCHANGES:], exchange]
        turn.cited, turn.exchange = cited, exchange
        return exchange

    def _conversation(self, thread: str | None) -> _Conversation:
        if thread not in self._conversations:
            self._conversations[thread] = _Conversation()
        return self._conversations[thread]


def was_inferred(action: ev.AgentAction, start: ev.TurnStart) -> bool:
    """Whether an action cites only those who had newly spoken, although its model may have seen others too."""
    if action.caused_by is None:  # several had spoken
        if start.history is not True:
            return False
    elif action.basis != SOLE_NEW_VOICE or not action.caused_by or start.history is False:
        return False
    changes = [each for each in action.corrections if each["applied"] and each["field"] in ev.HINTS]
    return not changes or changes[-1]["by_user"] == RECORDER


def _joined(known: Grounds | None, found: Grounds) -> Grounds:
    """The grounds that a turn already had, with the message of anyone whom a later action adds."""
    if known is None:
        return found
    people = {each.user for each in known.messages}
    added = [each for each in found.messages if each.user not in people]
    return known._replace(messages=(*known.messages, *added)[:MAX_REQUESTS])
