"""Works out what the agent said in a run, and whether that answered the run's messages."""

from collections.abc import Callable, Sequence

from langchain_core.messages import BaseMessage

from hansard_langgraph import _messages as messages
from hansard_langgraph import _provider as provider
from hansard_langgraph._messages import payload

_OLD_IDS = 4
"""How many of the last messages mark where a run began. Middleware may remove some of them."""


class Replies:
    """Follows a run's own models and nodes, leaving out its subagents', to judge the output that it ends with."""

    def __init__(self) -> None:
        self.has_state = False
        """Whether it is too late to learn which messages are old: they are known, or a model has replied."""
        self.ids: set[str | None] = set()
        """The ids of the messages that the run's models wrote."""
        self._old: set[str | None] | None = None
        self._from_models: list[BaseMessage] = []
        self._failing: set[str] = set()
        """The nodes whose last model call failed, or was cut short."""
        self._updates: list[object] = []
        """What the graph's own nodes returned."""
        self._since_trying: list[tuple[object, object]] = []
        """The inputs and outputs of the nodes that have ended since a model last started or a node failed."""

    def see_state(self, stored: Sequence[object]) -> None:
        """Note the messages that were in the state before the run did anything."""
        if stored:
            self.has_state = True
            self._old = {message.id for message in messages.newest_first(stored[-_OLD_IDS:])}

    def model_started(self, node: str) -> None:
        """Count the node as failing until its model replies."""
        self._failing.add(node)
        self._since_trying = []

    def model_replied(self, node: str, reply: BaseMessage) -> None:
        """Note a model's reply."""
        self.has_state = True
        self._from_models.append(reply)
        self.ids.add(reply.id)
        if messages.tool_calls(reply) or messages.is_finished(reply):
            self._failing.discard(node)

    def node_ended(self, state: object, output: object) -> None:
        """Note what one of the graph's own nodes wrote."""
        self._updates.append(output)
        self._since_trying.append((state, output))

    def node_failed(self) -> None:
        """Note that the run went on after whatever it last wrote, and did not get through."""
        self._since_trying = []

    def state_at_answer(self) -> dict[str, list[object]] | None:
        """Return the graph's messages if the last thing that it did was to answer, as when a host leaves a stream."""
        for given, output in reversed(self._since_trying):
            if written := [each for update in messages.updates_in(output) for each in payload(update).messages]:
                last = next(messages.newest_first(written))
                answered = self._is_from_model(last) and messages.is_finished(last)
                return {"messages": [*payload(given).messages, *written]} if answered else None
        return None

    def texts(self, output: object, before: Sequence[object], *, ended: bool, is_graph: bool) -> list[str]:
        """Return what the agent said, as it stands in the output, which middleware may have rewritten.

        `before` holds the run's input and first state, whose fields are not the agent's words.
        """
        if is_graph and not self._updates:  # the output is what an earlier run left
            return []
        found = payload(output)
        if not found.messages:
            return self._changes(found.rest, before, is_graph=is_graph) if ended else []
        new = self._new(found.messages)
        said = [each for each in new if messages.is_reply(each) or (ended and each is new[0] and each.type == "tool")]
        return [text for message in reversed(said) if (text := _text(message))]

    def answers(self, output: object, ran_tools: Callable[[], bool]) -> bool:
        """Return whether a run that came to its end left a finished reply.

        A reply that code wrote counts only if it follows finished work, since an outage can be dressed as a reply.
        """
        found = payload(output).messages
        if not found:
            return not self._failing
        if self._from_models and found[-1] is self._from_models[-1]:
            return messages.is_finished(self._from_models[-1])
        last = next((each for each in self._new(found) if messages.is_ai(each) or each.type == "tool"), None)
        if last is None:
            return False
        if last.type == "tool":  # as with `return_direct`
            return getattr(last, "status", None) != "error" and not self._failing
        if not messages.is_finished(last):
            return False
        if self._is_from_model(last):
            return True
        if self._failing or not self._from_models:
            return not self._failing and (ran_tools() or messages.shows_its_model(last))
        # A request that the history does not hold was structured output. One that it holds awaits the model's answer.
        latest = self._from_models[-1]
        return messages.is_finished(latest) or not any(_same_request(latest, each) for each in self._new(found))

    def _is_from_model(self, message: BaseMessage) -> bool:
        text = _text(message)
        return any(_text(reply) == text and messages.is_finished(reply) for reply in reversed(self._from_models))

    def _new(self, found: Sequence[object]) -> list[BaseMessage]:
        """Return the messages that the run added, newest first."""
        new: list[BaseMessage] = []
        for message in messages.newest_first(found):
            is_old = message.id in (self._old or ()) and message.id not in self.ids
            if (is_old if message.id else messages.is_human(message)) or (new and self._old is None):
                break
            new.append(message)
        if not new and self._from_models:  # a reply with an id that was used before replaces the old one in its place
            latest = self._from_models[-1]
            return [each for each in messages.newest_first(found) if each.id and each.id == latest.id][:1]
        return new

    def _changes(self, value: object, before: Sequence[object], *, is_graph: bool) -> list[str]:
        if isinstance(value, dict):
            old = [fields for each in before if isinstance(fields := payload(each).rest, dict)]
            fresh = [key for key, item in value.items() if not any(item is fields.get(key) for fields in old)]
            updates = [payload(each).rest for output in self._updates for each in messages.updates_in(output)]
            written = {key for update in updates if isinstance(update, dict) for key in update}
            value = {key: value[key] for key in fresh if not is_graph or key in written} or None
        return [text] if value is not None and (text := messages.describe(value)) else []


def _same_request(request: BaseMessage, stored: BaseMessage) -> bool:
    asked = messages.tool_calls(request)
    return stored.id == request.id or messages.tool_calls(stored) == asked != [] or provider.waits_for_host(stored)


def _text(message: BaseMessage) -> str:
    return message.content if isinstance(message.content, str) else str(message.text)
