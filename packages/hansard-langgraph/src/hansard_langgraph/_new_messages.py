"""Works out who is behind a run, from its input, its thread's state and what its models are shown."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from hansard import UNKNOWN
from hansard.kit import Cause, Conversation, Voice
from hansard_langgraph import _messages as messages
from hansard_langgraph import _private as private
from hansard_langgraph._messages import USER_ID, Payload, is_human, text_of

_MAX_KEY_CHARS = 1024
_RECORDED = "hansard_recorded"


class NewMessages:
    """Collects one run's `causes`. Wherever it is unsure, it adds a candidate.

    `speaker` is whom the run's config names. Where `prompts` is not None, the input's untagged text is the host's or a
    model's and no person's, and `prompts` are the causes that stand in for it.
    """

    def __init__(self, conversation: Conversation, speaker: str | None, prompts: Sequence[Cause] | None) -> None:
        self.causes: dict[Cause, None] = {}
        self._conversation, self._kit = conversation, conversation.kit
        self._speaker, self._prompts = speaker, prompts
        self._seen: dict[str | None, str] = {}
        self._texts: set[str] = set()
        self._answered: str | None = None
        self._in_state = 0
        self._doubted = False

    def add(self, causes: Iterable[Cause]) -> None:
        self.causes.update(dict.fromkeys(causes))

    def doubt(self, why: str) -> None:
        """Add UNKNOWN, once, because someone unidentified may have had a say."""
        if not self._doubted:
            self._doubted = True
            self.add([Voice.unknown(why)])

    def has_spoken(self, author: str) -> bool:
        return any(isinstance(cause, Voice) and cause.user_id == author for cause in self.causes)

    def hear_input(self, given: Payload, state: Sequence[object] = (), *, is_graph: bool = True) -> None:
        """Record what is new in a run's input. `state` is the graph's messages with that input applied."""
        tail = list(messages.tail(given.messages))
        ids = self._ids_in_state(tail, state)
        fresh: list[BaseMessage] = []
        worked_on: list[BaseMessage] = []
        people, resent = fresh, len(given.messages) > len(tail)
        for message in tail:
            if is_human(message):
                people.append(message)
            elif messages.is_ai(message):
                people, resent = worked_on, True
            elif message.type == "tool":
                people = worked_on
        if resent:
            self._hear_history(given.messages, skip=len(tail))
            for message in reversed(worked_on):
                self._hear_resent(message, ids.get(id(message)), even_if_answered=not (is_graph and fresh))
        if fresh:
            # A graph that already has a message's id replaces it where it stands, instead of appending it.
            replaced = bool(state) and id(fresh[0]) not in ids and messages.has_lasting_id(fresh[0])
            self._hear_fresh(fresh, ids, resent=resent, replaced=replaced, named=not given.is_history)
        if given.rest is not None and (given.is_history or not (fresh or worked_on)):
            self.hear_words(given.rest)

    def hear_words(self, value: object) -> None:
        """Record an input that is no message, such as a string or a form's fields."""
        text = messages.describe(value)
        self._texts.add(text)
        if self._prompts is not None:
            self.add(self._prompts)
        else:
            self.add([self._conversation.hear(self._speaker or self._kit.resolve_user("langgraph", value), text)])

    def see_state(self, state: Sequence[object], *, strangers: bool, replayed: bool = False) -> bool:
        """Add the earlier messages that a graph's state shows unanswered. Returns whether there may have been more.

        Unless there may be `strangers`, an untagged message that is not on record is one that a node wrote.
        A `replayed` run acts on messages that may have been answered.
        """
        if len(state) == self._in_state:
            return False
        found: list[BaseMessage] = []
        summarised = orphaned = False
        for message in messages.newest_first(state, skip=self._in_state):
            if messages.is_reply(message) and (found or not replayed):
                break
            summarised = summarised or messages.is_summary(message)
            if message.type != "system":  # work with no message before it was asked for in one that is gone
                orphaned = not is_human(message)
            if not is_human(message) or self._seen.get(message.id) == text_of(message):
                continue
            if strangers or self._author(message):
                voice = self._known(message, exact=True)
            elif not (message.id and (voice := self._conversation.recognise(key=message.id, recall=False))):
                continue
            if voice and voice.answered and voice.key and voice.key == message.id and not replayed:
                self._answered = message.id
                break
            found.append(message)
        for message in reversed(found):
            self._hear_stored(message)
        return summarised or orphaned

    def see_prompt(self, prompt: Sequence[object]) -> None:
        """Add whoever reaches a model without having been in the input or the state. Untagged text is a prompt."""
        for message in messages.tail(prompt):
            if not is_human(message):
                continue
            text, before = text_of(message), self._seen.get(message.id)
            if before == text:
                continue
            if self._answered and message.id == self._answered:
                return
            if private.was_merged(message) or (before and before in text):
                self._check_parts(text)
            elif (author := self._author(message)) and not self.has_spoken(author):
                voice = self._known(message, exact=True)
                if not (voice and voice.answered):
                    self._hear_stored(message)
                elif message.id is None or voice.key != message.id:  # the same words, said again
                    self.add([self._record(message, author)])
            self._seen[message.id] = text

    def _hear_fresh(
        self, fresh: list[BaseMessage], ids: dict[int, str | None], *, resent: bool, replaced: bool, named: bool
    ) -> None:
        """Record `fresh`, the people's messages at the end of the input, which come newest first."""
        authors = self._authors(fresh, named=named)
        heard: list[Voice] = []
        for message, author in reversed(list(zip(fresh, authors, strict=True))):
            self._note(message, ids.get(id(message)))
            if author is None and self._prompts is not None:
                self.add(self._prompts)
                continue
            is_last = message is fresh[0]
            # Someone's message before the last may be one that a failed run left in the host's history.
            in_log = replaced or (not is_last and (resent or self._author(message) is not None))
            in_log = in_log or message.additional_kwargs.get(_RECORDED) is True
            voice = self._sent_before(message, author, is_last=is_last, recall=in_log)
            heard.append(voice or self._record(message, author, ids.get(id(message))))
        redelivered = bool(heard) and heard[-1].answered
        self.add(heard if redelivered else [voice for voice in heard if not voice.answered])

    def _authors(self, fresh: list[BaseMessage], *, named: bool) -> list[str | None]:
        """Return each author. The config's speaker wrote the newest untagged message, unless a later one is theirs."""
        speaker = self._speaker if named and self._prompts is None else None
        authors = []
        for message in fresh:
            if speaker and message.additional_kwargs.get(USER_ID) is None and not private.was_merged(message):
                author: str | None = speaker
            else:
                author = self._author(message)
            speaker = None if author == speaker else speaker
            authors.append(author)
        return authors

    def _sent_before(self, message: BaseMessage, author: str | None, *, is_last: bool, recall: bool) -> Voice | None:
        recognise, text = self._conversation.recognise, text_of(message)
        user = author or (UNKNOWN if is_last else None)
        if (key := _key(message)) and (voice := recognise(user=user, key=key, text=text, recall=recall)):
            return voice
        if is_last or messages.has_lasting_id(message):
            return None
        voice = recognise(user=author, text=text, recall=recall)
        return self._by_words(voice, author) if voice and not voice.answered else None

    def _hear_resent(self, message: BaseMessage, state_id: str | None, *, even_if_answered: bool) -> None:
        """Add a message in the input that the agent has worked on, but not replied to."""
        self._note(message, state_id)
        voice, author = self._known(message, exact=True), self._author(message)
        if voice is None:
            self.add([self._record(message, author, state_id)])
        elif voice.key is None or voice.key != message.id:  # the same words may have been said and answered before
            self.add([self._by_words(voice, author)])
        elif even_if_answered or not voice.answered:
            self.add([voice])

    def _hear_history(self, history: Sequence[object], *, skip: int) -> None:
        """Record the messages before the input's last reply, back to one that is known to have been answered."""
        unseen: list[BaseMessage] = []
        overlooked: set[int] = set()
        replied = 0
        for message in messages.newest_first(history, skip):
            if messages.is_reply(message):
                replied = len(unseen)
            elif is_human(message):
                voice = self._known(message, exact=False)
                if voice is None:
                    unseen.append(message)
                    continue
                overlooked.update(range(replied, len(unseen)))  # said while the agent was busy with `voice`
                if not voice.answered:
                    self._conversation.catch_up()
                if voice.answered:
                    break
                self.add([voice])
        for index, message in reversed(list(enumerate(unseen))):
            if index in overlooked:
                self.add([self._record(message, self._author(message))])
            else:
                self._record(message, self._author(message), history=True).answered = True

    def _hear_stored(self, message: BaseMessage) -> None:
        """Add a message that this run's input did not bring. It may have been merged or rewritten since."""
        author, key = self._author(message), _key(message)
        if voice := self._known(message, exact=True):
            self.add([voice if key and voice.key == key else self._by_words(voice, author)])
        elif key and (voice := self._conversation.recognise(key=key)) and author in (None, UNKNOWN, voice.user_id):
            # What a resumed run's own message was merged with is among that run's causes.
            may_be_merged = messages.has_parts(message) and not any(each.ref == voice.ref for each in self.causes)
            self.add([voice])
            if author != voice.user_id or may_be_merged:
                self.doubt("a message was changed after it was recorded")
        elif author:
            self.add([self._record(message, UNKNOWN if messages.has_parts(message) else author)])
        else:
            self.doubt("an earlier untagged message, which is not in this log")
        self._note(message, None)

    def _known(self, message: BaseMessage, *, exact: bool) -> Voice | None:
        """Find a message in the log. Unless `exact`, an id is enough even if the text has changed."""
        recognise, author, text = self._conversation.recognise, self._author(message), text_of(message)
        key, lasting = _key(message), messages.has_lasting_id(message)
        voice = recognise(user=author, key=key, text=text if exact else None, recall=lasting) if key else None
        if voice or lasting:
            return voice
        if exact and key and (voice := recognise(user=author, key=key, text=text)):
            return voice
        return recognise(user=author, text=text)

    def _by_words(self, voice: Voice, author: str | None) -> Voice:
        if author is None and voice.user_id not in (UNKNOWN, self._speaker):
            self.doubt("an untagged message repeats someone's words")
        return voice

    def _record(self, message: BaseMessage, author: str | None, state_id: str | None = None, **meta: Any) -> Voice:
        if author == UNKNOWN and (tag := message.additional_kwargs.get(USER_ID)) not in (None, UNKNOWN):
            meta["unusable_tag"] = tag
        key = _key(message) if messages.has_lasting_id(message) else state_id or _key(message)
        return self._conversation.hear(author, text_of(message), key=key, meta=meta or None, again=True)

    def _author(self, message: BaseMessage) -> str | None:
        """Return who wrote a message: None if nothing says, and UNKNOWN if its tag cannot be trusted."""
        if private.was_merged(message):
            return UNKNOWN
        if (tag := message.additional_kwargs.get(USER_ID)) is not None:
            return self._kit.user(tag)
        user = self._kit.resolve_user("langgraph", message)
        return None if user == UNKNOWN else user

    def _check_parts(self, text: str) -> None:
        for part in sorted(self._texts, key=len, reverse=True):
            text = text.replace(part, "")
        if text.strip():
            self.doubt("a message was merged with words that were never recorded")

    def _note(self, message: BaseMessage, state_id: str | None) -> None:
        text = text_of(message)
        self._texts.add(text)
        if key := state_id or message.id:
            self._seen[key] = text

    def _ids_in_state(self, tail: list[BaseMessage], state: Sequence[object]) -> dict[int, str | None]:
        """Return the ids that the graph gave to the input's last messages, by object identity."""
        ids = {}
        for given, stored in zip(tail, messages.newest_first(state), strict=False):
            if given is not stored and (given.type != stored.type or text_of(given) != text_of(stored)):
                break
            ids[id(given)] = stored.id
        self._in_state = len(ids)
        return ids


def _key(message: BaseMessage) -> str | None:
    return message.id if message.id and message.id.strip() and len(message.id) <= _MAX_KEY_CHARS else None
