"""Works out who is behind a run, from its input, its thread's state and what its models are shown."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from hansard import UNKNOWN
from hansard.kit import Cause, Conversation, Voice
from hansard_langgraph import _messages as messages
from hansard_langgraph import _private as private
from hansard_langgraph import _provider as provider
from hansard_langgraph._messages import USER_ID, Payload, is_human, key_of, text_of
from hansard_langgraph._senders import Sender

_RECORDED = "hansard_recorded"
_PROMPT_START = 8
"""A prompt that holds history shows it within this many messages."""


class NewMessages:
    """Collects one run's `causes`. Wherever it is unsure, it adds a candidate.

    Where `prompts` is not None, the input's untagged text is the host's or a model's and no person's, and `prompts`
    are the causes that stand in for it.
    """

    def __init__(self, conversation: Conversation, sender: Sender, prompts: Sequence[Cause] | None) -> None:
        self.causes: dict[Cause, None] = {}
        self.resent = False
        """Whether the input brought earlier messages besides the new ones."""
        self.behind = False
        """Whether the thread may have run on another replica, whose log then has the state's messages."""
        self.has_blocks = False
        """Whether a message that is not plain text has been met, which may be an answer to the provider."""
        self._conversation, self._kit = conversation, conversation.kit
        self._sender, self._speaker, self._prompts = sender, sender.speaker, prompts
        self._authenticated = sender.speaker if sender.authenticated and not sender.relay and prompts is None else None
        """The authenticated person whose input this is, whatever its tags say."""
        self._seen: dict[str | None, str] = {}
        self.texts: set[str] = set()
        self._answered: str | None = None
        self._in_state = 0
        self._input_ids: set[object] = set()
        self._input: Sequence[object] = ()
        self._appended = False
        """Whether the input was added to messages that the graph already had."""
        self._doubted = False

    def add(self, causes: Iterable[Cause]) -> None:
        for cause in causes:
            self.causes[cause] = None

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
        self._input, self._appended = given.messages, len(state) > len(given.messages)
        fresh: list[BaseMessage] = []
        worked_on: list[BaseMessage] = []
        people, resent = fresh, len(given.messages) > len(tail)
        for message in tail:
            self.has_blocks = self.has_blocks or not isinstance(message.content, str)
            if is_human(message):
                people.append(message)
            elif messages.is_ai(message):
                people, resent = worked_on, True
            elif message.type == "tool":
                people = worked_on
        self.resent = resent or given.is_history
        if resent:
            self._input_ids = {
                each.get("id") if type(each) is dict else getattr(each, "id", None) for each in given.messages
            }
            self.hear_history(given.messages, skip=len(tail))
            for message in reversed(worked_on):
                self._hear_resent(message, ids.get(id(message)), even_if_answered=not (is_graph and fresh))
        if fresh:
            # A graph that already has a message's id replaces it where it stands, instead of appending it.
            replaced = bool(state) and id(fresh[0]) not in ids and messages.has_lasting_id(fresh[0])
            self._hear_fresh(fresh, ids, resent=resent, replaced=replaced, named=not given.is_history)
        if given.rest is not None and (given.is_history or not (fresh or worked_on)):
            self.hear_words(given.rest)
        # Whoever sends a model's message, a tool's result or other people's words steers the run with them.
        unnamed = self._authenticated and given.messages and not self.has_spoken(self._authenticated)
        if unnamed and not (tail and all(map(provider.only_answers_provider, tail))):
            self.add(
                [self._conversation.hear(self._authenticated, "[sent the run's input]", meta={"placeholder": True})]
            )

    def hear_words(self, value: object) -> None:
        """Record an input that is no message, such as a string or a form's fields."""
        text = messages.describe(value)
        self.texts.add(text)
        if self._prompts is not None:
            self.add(self._prompts)
        else:
            self.add([self._conversation.hear(self._speaker or self._kit.resolve_user("langgraph", value), text)])

    def see_checkpoint(self, state: Sequence[object], step: int, last: Mapping[str, Any] | None) -> tuple[bool, bool]:
        """Add whoever had a say in a thread that stands at `step`, and that the `last` run left where it says.

        Only a thread that is just as that run left it can be taken on trust. Whatever else happened is read from the
        messages, or is doubted. Return whether it may have run elsewhere, and whether a model has answered it since.
        """
        logged = last.get("step") if last else None
        before = len(self.causes)
        newest = next(self.earlier(state), None)
        if last and logged == step:  # a resume that failed elsewhere may have added a message, and taken no step
            self.see_state(state, strangers="interrupts" in last and last.get("message") != (newest and newest.id))
            return False, False
        gap = step - logged if isinstance(logged, int) else None
        self.behind = (gap is None or gap > 0) and not self._conversation.has_unended_run()
        hidden = self.see_state(state, strangers=True, last=last or {})
        same_reply = last is not None and last.get("message") == messages.last_reply_id(state)
        only_added = last is not None and last.get("message") is not None and gap == len(self.causes) - before
        if self.behind and not only_added:
            answered = newest is not None and messages.is_finished(newest) and messages.shows_its_model(newest)
            return True, answered and not same_reply
        if gap is not None and gap > len(self.causes) - before and (gap < private.STEPS_IN_A_RUN or same_reply):
            self.doubt("the thread's state was changed since its last run")
        elif not state:
            self.doubt("the thread's last run is not the last one in this log")
        elif last is None and (left := self._conversation.unanswered):
            if len({voice.user_id for voice in (*left, *self.causes) if isinstance(voice, Voice)}) == 1:
                self.doubt("the last run never ended, so the thread's state may have been changed since")
        elif hidden and not self._conversation.unanswered:
            self.doubt("a message that was never answered may have been summarised or removed")
        return False, False

    def earlier(self, state: Sequence[object]) -> Iterator[BaseMessage]:
        """Yield the state's messages from before the run's input, newest first."""
        return messages.newest_first(state, skip=self._in_state)

    def see_state(
        self,
        state: Sequence[object],
        *,
        strangers: bool,
        replayed: bool = False,
        last: Mapping[str, Any] | None = None,
    ) -> bool:
        """Add the earlier messages that a graph's state shows unanswered. Return whether there may have been more.

        Unless there may be `strangers`, an untagged message that is not on record is one that a node wrote.
        A `replayed` run acts on messages that may have been answered. If the thread is not where its `last` run left
        it, only a model's reply in the state, or that run's last message, shows that something was answered.
        """
        found: list[BaseMessage] = []
        summarised = orphaned = False
        for message in self.earlier(state):
            proven = last is None or messages.shows_its_model(message)
            if messages.is_finished(message) and proven and (found or not replayed):
                break
            if last and message.id and message.id == last.get("message") and not is_human(message):
                break
            summarised = summarised or messages.is_summary(message)
            if message.type != "system":  # work with no message before it was asked for in one that is gone
                orphaned = not is_human(message)
            if not is_human(message) or self._seen.get(message.id) == text_of(message):
                continue
            if strangers or self.author(message):
                voice = self._known(message, exact=True)
            elif not (message.id and (voice := self._conversation.recognise(key=message.id, recall=False))):
                continue
            if voice and voice.answered and voice.key and voice.key == message.id and not replayed and last is None:
                self._answered = message.id
                break
            found.append(message)
        for message in reversed(found):
            self._hear_stored(message)
        return summarised or orphaned

    def has_history(self, prompt: Sequence[object], own: Container[str | None]) -> bool:
        """Return whether a prompt holds a reply that is not among the run's `own`, or someone else's message."""
        for message in messages.newest_first(prompt[:_PROMPT_START]):
            if message.id not in own and messages.is_ai(message):
                return True
            if marks := message.additional_kwargs:
                by_another = USER_ID in marks and self.texts and text_of(message) not in self.texts
                if by_another or messages.is_summary(message):
                    return True
        return False

    def see_prompt(self, prompt: Sequence[object]) -> None:
        """Add whoever reaches a model without having been in the input or the state. Untagged text is a prompt."""
        for message in messages.tail(prompt):
            self.has_blocks = self.has_blocks or not isinstance(message.content, str)
            if not is_human(message):
                continue
            text, before = text_of(message), self._seen.get(message.id)
            if before == text:
                continue
            if self._answered and message.id == self._answered:
                return
            if private.was_merged(message) or (before and before in text):
                if messages.without(text, self.texts).strip():
                    self.doubt("a message was merged with words that were never recorded")
            elif (author := self.author(message)) and not self.has_spoken(author):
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
        for later in range(len(fresh) - 1, -1, -1):
            message, author = fresh[later], authors[later]
            self._note(message, ids.get(id(message)))
            if author is None and self._prompts is not None:
                if self._sender.scheduled:
                    self._conversation.note_prompt(text_of(message))
                self.add(self._prompts)
                continue
            # Someone's message before the last may be one that a failed run left in the host's history.
            in_log = replaced or (later > 0 and (resent or self.author(message) is not None))
            in_log = in_log or message.additional_kwargs.get(_RECORDED) is True
            voice = self._sent_before(message, author, later=later, recall=in_log)
            heard.append(voice or self._record(message, author, ids.get(id(message))))
        # A graph that replaced an answered message still holds its reply. Otherwise the model sees none.
        redelivered = bool(heard) and heard[-1].answered
        self.add(heard if redelivered or not replaced else [voice for voice in heard if not voice.answered])

    def _authors(self, fresh: list[BaseMessage], *, named: bool) -> list[str | None]:
        """Return each author. The config's speaker wrote the newest untagged message, unless a later one is theirs."""
        if self._authenticated and named:
            return [self._authenticated_author(message, is_last=message is fresh[0]) for message in fresh]
        speaker = self._speaker if named and self._prompts is None else None
        authors = []
        for message in fresh:
            if speaker and message.additional_kwargs.get(USER_ID) is None and not private.was_merged(message):
                author: str | None = speaker
            else:
                author = self.author(message, given=True)
            speaker = None if author == speaker else speaker
            authors.append(author)
        return authors

    def _authenticated_author(self, message: BaseMessage, *, is_last: bool) -> str | None:
        """Return who wrote a message that an authenticated person sends. Any but the last may be an earlier run's."""
        if private.was_merged(message):
            return UNKNOWN
        if is_last:
            return self._authenticated
        if (
            (messages.has_lasting_id(message) or not self._appended)
            and (voice := self._logged(message))
            and not voice.answered
        ):
            return voice.user_id
        own = self._sender.served or self._kit.user(message.additional_kwargs.get(USER_ID)) == self._authenticated
        return self._authenticated if own else UNKNOWN

    def _logged(self, message: BaseMessage) -> Voice | None:
        """Find a message in the log by its id and words, or by its tag and words if it has no lasting id."""
        recognise, key, text = self._conversation.recognise, key_of(message), text_of(message)
        voice = recognise(key=key, text=text) if key else None
        if voice or messages.has_lasting_id(message):
            return voice
        tag = message.additional_kwargs.get(USER_ID)
        return recognise(user=None if tag is None else self._kit.user(tag), text=text)

    def _sent_before(self, message: BaseMessage, author: str | None, *, later: int, recall: bool) -> Voice | None:
        """Find a fresh message in the log. It has `later` fresh ones after it."""
        recognise, text, is_last = self._conversation.recognise, text_of(message), not later
        user = author or (UNKNOWN if is_last else None)
        if (key := key_of(message)) and (voice := recognise(user=user, key=key, text=text, recall=recall)):
            return voice
        if is_last or self._appended or messages.has_lasting_id(message):
            return None
        voice = recognise(user=author, text=text, recall=recall)
        if voice is None or voice.answered:
            return None
        # The words are said again if the input holds them more often than the log does.
        copies = messages.copies_in(self._input[: len(self._input) - later], message)
        if copies > 1 and copies > self._conversation.times_said(voice.user_id, text):
            return None
        return self._by_words(voice, author)

    def _hear_resent(self, message: BaseMessage, state_id: str | None, *, even_if_answered: bool) -> None:
        """Add a message in the input that the agent has worked on, but not replied to."""
        self._note(message, state_id)
        voice, author = self._known(message, exact=True), self.author(message)
        if voice is None:
            self.add([self._record(message, author, state_id)])
        elif voice.key is None or voice.key != message.id:  # the same words may have been said and answered before
            self.add([self._by_words(voice, author)])
        elif even_if_answered or not voice.answered:
            self.add([voice])

    def hear_history(self, history: Sequence[object], *, skip: int) -> None:
        """Record the messages before the input's last reply, back to one that is known to have been answered."""
        unseen: list[BaseMessage] = []
        overlooked: set[int] = set()
        replied = 0
        for message in messages.newest_first(history, skip):
            if messages.is_finished(message):
                replied = len(unseen)
            elif is_human(message):
                voice = self._known(message, exact=False) or self._under_new_id(message)
                if voice is None:
                    unseen.append(message)
                    continue
                overlooked.update(range(replied, len(unseen)))  # said while the agent was busy with `voice`
                if not voice.answered:
                    self._conversation.catch_up()
                if voice.answered:
                    break
                by_id = voice.key is not None and voice.key == message.id
                self.add([voice if by_id else self._by_words(voice, self.author(message))])
        for index, message in reversed(list(enumerate(unseen))):
            if index in overlooked:
                self.add([self._record(message, self.author(message))])
            else:
                self._record(message, self.author(message), answered=True)

    def _under_new_id(self, message: BaseMessage) -> Voice | None:
        """Find an old message by its words, for a host that makes up new ids each time that it sends the history."""
        voice = self._conversation.recognise(user=self.author(message), text=text_of(message))
        return voice if voice and (voice.key is None or voice.key not in self._input_ids) else None

    def _hear_stored(self, message: BaseMessage) -> None:
        """Add a message that this run's input did not bring. It may have been merged or rewritten since."""
        author, key = self.author(message), key_of(message)
        if voice := self._known(message, exact=True):
            self.add([voice if key and voice.key == key else self._by_words(voice, author)])
        elif key and (voice := self._conversation.recognise(key=key)) and author in (None, UNKNOWN, voice.user_id):
            # What a resumed run's own message was merged with is among that run's causes.
            may_be_merged = messages.has_parts(message) and not any(each.ref == voice.ref for each in self.causes)
            self.add([voice])
            if author != voice.user_id or may_be_merged:
                self.doubt("a message was changed after it was recorded")
        elif author or self.behind:
            self.add([self._record(message, UNKNOWN if messages.has_parts(message) else author, restated=self.behind)])
        else:
            self.doubt("an earlier untagged message, which is not in this log")
        self._note(message, None)

    def _known(self, message: BaseMessage, *, exact: bool) -> Voice | None:
        """Find a message in the log. Unless `exact`, an id is enough even if the text has changed."""
        recognise, author, text = self._conversation.recognise, self.author(message), text_of(message)
        key, lasting = key_of(message), messages.has_lasting_id(message)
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

    def _record(
        self,
        message: BaseMessage,
        author: str | None,
        state_id: str | None = None,
        *,
        answered: bool = False,
        restated: bool = False,
    ) -> Voice:
        meta = {}
        if (tag := message.additional_kwargs.get(USER_ID)) not in (None, UNKNOWN) and (
            author == UNKNOWN or (self._sender.authenticated and self._kit.user(tag) != author)
        ):
            meta["unusable_tag"] = tag
        key = key_of(message) if messages.has_lasting_id(message) else state_id or key_of(message)
        return self._conversation.hear(
            author, text_of(message), key=key, meta=meta or None, again=True, answered=answered, restated=restated
        )

    def author(self, message: BaseMessage, *, given: bool = False) -> str | None:
        """Return who wrote a message: None if nothing says, and UNKNOWN if its tag cannot be trusted.

        Where callers are authenticated, the state still holds whatever tags they sent. So only the log names an
        author, except of a new message that a relay has `given`.
        """
        if private.was_merged(message):
            return UNKNOWN
        if self._sender.authenticated and not (given and self._sender.relay):
            if message.additional_kwargs.get(USER_ID) is None:
                return None
            return voice.user_id if (voice := self._logged(message)) else UNKNOWN
        if (tag := message.additional_kwargs.get(USER_ID)) is not None:
            return self._kit.user(tag)
        user = self._kit.resolve_user("langgraph", message)
        return None if user == UNKNOWN else user

    def _note(self, message: BaseMessage, state_id: str | None) -> None:
        text = text_of(message)
        self.texts.add(text)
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
