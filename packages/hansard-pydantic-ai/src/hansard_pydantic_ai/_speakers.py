"""Turns the words in a run's history and prompt into the kit's voices."""

from collections.abc import Callable, Sequence
from functools import partial

from pydantic_ai.messages import ModelMessage, ModelRequest, UserPromptPart

from hansard import UNKNOWN
from hansard.kit import Conversation, Voice
from hansard_pydantic_ai._messages import Words, answered_until, made_by_runs, position_of, words_in

UNTAGGED = "the model was given words that name no author"


class Speakers:
    """Speakers finds who wrote what one run's model is given.

    `caller` is whom the run as a whole names, if anyone. If they are `authenticated`, no tag names anybody else.
    """

    def __init__(self, conversation: Conversation, caller: str | None, *, authenticated: bool) -> None:
        self.conversation, self.caller, self.authenticated = conversation, caller, authenticated
        self.unlogged: dict[str, None] = {}
        """The authors of answered words that the log lacked. It still lacks the replies."""
        self._seen: set[tuple[str, str, str]] = set()
        """The tag, key and text of all words so far. Each is also here with no key, and with no text."""

    def in_history(self, history: Sequence[ModelMessage], *, prompted: bool) -> list[Voice]:
        """Record what the log lacks of a history, and return its unanswered voices.

        Unless the run is `prompted`, the last words that the host put in the history are its prompt.
        """
        stored = len(made_by_runs(history))
        behind = self.conversation.is_behind(position_of(history))
        answered, logged = answered_until(history), 0 if behind else answered_until(history[:stored])
        old, waiting, added, old_added = (list[Words]() for _ in range(4))
        for index, message in enumerate(history):
            found = self._note(message)
            if index >= answered:
                (waiting if index < stored else added).extend(found)
            elif index >= logged:
                (old if index < stored else old_added).extend(found)
        self._remember(old, by_text=False)
        voices = [voice for words in waiting if (voice := self._waiting(words, behind))]
        # A host that writes replies into the history may also write one for a run that failed.
        unanswered = self.conversation.unanswered_with(words.text for words in [*old_added, *added])
        voices += [voice for words in old_added for voice in unanswered[words.text]]
        self._remember(old_added, by_text=True)
        for words in added:
            is_prompt = not prompted and words is added[-1]
            voices += self._added(words, unanswered[words.text], is_prompt)
        self.conversation.reopen(*voices)
        return voices

    def in_prompt(self, part: UserPromptPart, *, anyone: bool, forwarded: bool) -> list[Voice]:
        """Record the run's prompt. Its untagged words count only if `anyone` may have written them.

        A prompt that may be `forwarded` can repeat words that are on record already.
        """
        prompt = ModelRequest([part])
        found = [words for words in words_in(prompt) if not (forwarded and self._is_copy(words))]
        self._note(prompt)
        heard = (words for words in found if anyone or words.tag is not None)
        return [self._hear(words, self._author(words, in_prompt=True)) for words in heard]

    def cut_in(self, messages: Sequence[ModelMessage], is_enqueued: Callable[[ModelMessage], bool]) -> list[Voice]:
        """Return the voices that have joined `messages`. What was not enqueued may be a hook's copy or summary."""
        voices: list[Voice] = []
        answered = answered_until(messages)
        for index, message in enumerate(messages):
            new = [words for words in words_in(message) if (str(words.tag), words.key, words.text) not in self._seen]
            enqueued = bool(new) and is_enqueued(message)
            for words in new:
                if words.tag is None:
                    voices += [Voice.unknown(UNTAGGED)] if enqueued and not words.maybe_from_tool else []
                elif enqueued or (index >= answered and not self._is_copy(words)):
                    voices.append(self._hear(words, self._author(words)))
                elif not self._is_copy(words):
                    self._remember([words], by_text=True)
            if new:
                self._note(message)
        return voices

    def skip(self, messages: Sequence[ModelMessage], parent: "Speakers") -> None:
        """Take note of what causes nothing in a subagent: `messages`, and the words that its parent accounts for."""
        self._seen |= parent._seen
        for message in messages:
            self._note(message)

    def _note(self, message: ModelMessage) -> list[Words]:
        found = list(words_in(message))
        for words in found:
            tag = str(words.tag)
            self._seen |= {(tag, words.key, words.text), (tag, words.key, ""), (tag, "", words.text)}
        return found

    def _is_copy(self, words: Words) -> bool:
        return not self._seen.isdisjoint({(str(words.tag), words.key, ""), (str(words.tag), "", words.text)})

    def _author(self, words: Words, *, in_prompt: bool = False) -> str:
        kit = self.conversation.kit
        if in_prompt and self.caller and (self.authenticated or words.tag is None):
            return self.caller
        user = kit.resolve_user("pydantic-ai", words.source) if words.tag is None else kit.user(words.tag)
        return UNKNOWN if self.authenticated and user != self.caller else user

    def _hear(self, words: Words, user: str, *, restated: bool = False) -> Voice:
        voice = self.conversation.hear(user, words.text, key=words.key, restated=restated)
        self.conversation.reopen(voice)
        return voice

    def _recognise(self, words: Words, *, by_text: bool = False) -> Voice | None:
        """Find words in the log. A hook may have changed a stored text, and a host's own messages get new keys."""
        user = None if words.tag is None or self.authenticated else self._author(words)
        recognise = partial(self.conversation.recognise, user=user)
        if known := recognise(key=words.key, text=words.text):
            return known
        return recognise(text=words.text) if by_text else recognise(key=words.key)

    def _remember(self, answered: list[Words], *, by_text: bool) -> None:
        """Record answered words that are new to the log. A run that failed may have recorded the last ones already."""
        latest: dict[str, None] = {}
        for words in (words for words in answered if not words.maybe_from_tool):
            if known := self._recognise(words, by_text=by_text):
                latest = latest | {known.user_id: None} if known.from_history else {}
            else:
                author = self._author(words)
                self.conversation.hear(author, words.text, key=words.key, answered=True)
                self.unlogged[author] = None
        self.unlogged = latest | self.unlogged
        if self.unlogged:
            self.conversation.note_unlogged(*self.unlogged)

    def _waiting(self, words: Words, behind: bool) -> Voice | None:
        """Return the voice for words that an earlier run left unanswered."""
        if known := self._recognise(words):
            return known
        if (author := self._author(words)) != UNKNOWN:
            self.conversation.note_unlogged(author)
            return self._hear(words, author, restated=True)
        # That run's own causes stand for them, in this log or by a placeholder.
        if behind and not words.maybe_from_tool:
            self.conversation.note_unlogged(None)
        return None

    def _added(self, words: Words, same_text: list[Voice], is_prompt: bool) -> list[Voice]:
        """Return the voices for words that the host put at the end of the history, perhaps not for the first time."""
        author = self._author(words, in_prompt=is_prompt)
        resent = [voice for voice in same_text if voice.user_id == author or (words.tag is None and not is_prompt)]
        if known := resent[0] if resent else self.conversation.recognise(user=author, key=words.key, text=words.text):
            same_text[:] = [voice for voice in same_text if voice is not known]
            return [known]
        return [self._hear(words, author)]
