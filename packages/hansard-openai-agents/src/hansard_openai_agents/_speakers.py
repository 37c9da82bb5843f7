"""Finds who wrote what a run's model is given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hansard import UNKNOWN
from hansard.kit import Conversation, Voice
from hansard_openai_agents._items import TAG, Item, answered_until, from_user, has_tag, text_of, user_texts

UNNAMED = "the model was given words that name no author"


@dataclass(frozen=True)
class Caller:
    """A caller is whom a run as a whole names, if anyone. If they are `authenticated`, no tag names anybody else.

    Where the run is the host's own or a tool's, it is not `personal`, and its untagged prompt is nobody's message.
    """

    user_id: object = None
    authenticated: bool = False
    personal: bool = True

    def author_of(self, item: Item, conversation: Conversation, *, last: bool) -> str:
        """Return who wrote an item. The caller wrote the `last` message of the input, unless a tag says otherwise."""
        kit = conversation.kit
        if last and self.user_id is not None and (self.authenticated or not has_tag(item)):
            return kit.user(self.user_id)
        user = kit.user(item[TAG]) if has_tag(item) else kit.resolve_user("openai-agents", item)
        return UNKNOWN if self.authenticated and user != kit.user(self.user_id) else user


class Speakers:
    """Speakers records the messages of one run. `new` holds those of its input that no earlier run was given."""

    def __init__(self, conversation: Conversation, caller: Caller) -> None:
        self._conversation, self._caller = conversation, caller
        self.new: list[Item] = []
        self._seen: list[str] = []

    def in_input(self, items: Sequence[Item], *, has_history: bool) -> list[Voice]:
        """Record what the log lacks of a run's input, and return its new voices. Only one with history can repeat."""
        conversation, answered = self._conversation, answered_until(items)
        for item in filter(from_user, filter(has_tag, items[:answered])):
            self._remember(item)
        waiting = [item for item in items[answered:] if from_user(item)]
        since_model = _after_the_model(items)
        last = next(filter(from_user, reversed(since_model)), None)
        resent = [text_of(item) for item in waiting if item is not last and has_history]
        logged = conversation.unanswered_with(resent) if resent else {}
        voices = []
        for item in waiting:
            text, user = text_of(item), self._caller.author_of(item, conversation, last=item is last)
            same = [each for each in logged.get(text, ()) if not has_tag(item) or each.user_id == user]
            is_new = any(item is each for each in since_model)
            if same and item is not last:  # the kit carries it forward
                logged[text].remove(same[0])
                continue
            if has_tag(item) or (is_new and self._caller.personal):
                voices.append(conversation.hear(user, text))
            self.new += [item] if is_new else []
        return voices

    def unaccounted_for(self, prompt: Sequence[Item], covered: Sequence[Item] = ()) -> bool:
        """Return whether the first prompt has unanswered words that are not `new`, `covered` or waiting in the log."""
        texts = _beyond(user_texts(prompt[answered_until(prompt) :]), user_texts([*self.new, *covered]))
        logged = self._conversation.unanswered_with(texts) if texts else {}
        return any(len(voices) < texts[text] for text, voices in logged.items())

    def skip(self, items: Sequence[Item]) -> None:
        """Take note of messages that have been accounted for."""
        self._seen += user_texts(items)

    def cut_in(self, prompt: Sequence[Item]) -> list[Voice]:
        """Return the voices that have joined the prompt since the run began."""
        added, voices = _beyond(user_texts(prompt), self._seen), []
        for item in filter(from_user, reversed(prompt)) if added else ():
            if added.get(text := text_of(item)):
                added[text] -= 1
                self._seen.append(text)
                user = self._caller.author_of(item, self._conversation, last=False)
                voices.append(self._conversation.hear(user, text) if has_tag(item) else Voice.unknown(UNNAMED))
        return voices[::-1]

    def _remember(self, answered: Item) -> None:
        user, text = self._caller.author_of(answered, self._conversation, last=False), text_of(answered)
        if not self._conversation.recognise(user=None if self._caller.authenticated else user, text=text):
            self._conversation.hear(user, text, answered=True)


def _after_the_model(items: Sequence[Item]) -> Sequence[Item]:
    """Return the messages that end an input, with no reply, call or output among them."""
    start = len(items)
    while start and items[start - 1].get("role") not in (None, "assistant"):
        start -= 1
    return items[start:]


def _beyond(texts: list[str], known: list[str]) -> dict[str, int]:
    """Return how many more times each text occurs than it does in `known`."""
    return {} if texts == known else Counter(texts) - Counter(known)
