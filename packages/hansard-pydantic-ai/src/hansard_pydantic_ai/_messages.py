"""Reads Pydantic AI's messages: people's words, finished replies, and where a history stands."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from uuid import UUID

from pydantic_ai.messages import (
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextContent,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)

USER_TAG = "hansard_user_id"
_MESSAGE_ID = "hansard_message_id"
_OUTPUT_ACCEPTED = "Final result processed."
"""What Pydantic AI returns to the output tool whose value ended a run. A history has no other sign of that."""


def said(user_id: str | int | UUID, text: str, *, id: str | None = None) -> TextContent:
    """Return an item for a prompt that names its author. `id` is the message's id in your own system."""
    tags = {USER_TAG: str(user_id) if isinstance(user_id, UUID) else user_id}
    return TextContent(text, metadata=tags if id is None else tags | {_MESSAGE_ID: id})


@dataclass(frozen=True)
class Words:
    """Words are one tagged item of a prompt, or all of its untagged items together."""

    text: str
    tag: object
    key: str
    """The host's id for them, or else one made from the prompt's timestamp, which a stored history keeps."""
    source: TextContent | UserPromptPart
    maybe_from_tool: bool = False
    """Whether they are untagged and follow a tool's result, which is where the `content` of a `ToolReturn` goes."""


def tag_in(metadata: object) -> object:
    """Return the user that a message's, a call's or a run's metadata names, or None."""
    return metadata.get(USER_TAG) if isinstance(metadata, Mapping) else None


def words_in(message: ModelMessage) -> Iterator[Words]:
    """Yield whatever the model is shown as a user's in this message."""
    after_tool = False
    for part in message.parts:
        after_tool = after_tool or isinstance(part, ToolReturnPart)
        if isinstance(part, UserPromptPart):
            yield from _words_of(part, after_tool)


def _words_of(part: UserPromptPart, after_tool: bool) -> Iterator[Words]:
    items = [part.content] if isinstance(part.content, str) else part.content
    key = f"{part.timestamp.timestamp():.6f}"
    untagged: list[UserContent] = []
    tagged = False
    for index, item in enumerate(items):
        if isinstance(item, TextContent) and (tag := tag_in(item.metadata)) is not None:
            tagged = True
            yield Words(item.content, tag, str(item.metadata.get(_MESSAGE_ID) or f"{key}/{index}"), item)
        elif not isinstance(item, CachePoint):
            untagged.append(item)
    has_text = any(isinstance(item, str | TextContent) for item in untagged)
    if has_text or (untagged and not tagged):  # a file beside tagged words belongs to their authors
        yield Words("\n".join(map(_text_of, untagged)), None, key, part, after_tool)


def _text_of(item: UserContent) -> str:
    if isinstance(item, str | TextContent):
        return item if isinstance(item, str) else item.content
    return f"[{getattr(item, 'url', item.kind)}]"


def roles_and_texts(messages: Iterable[ModelMessage]) -> Iterator[tuple[str, str]]:
    """Yield the messages as `Run.check_opening` takes them."""
    for message in messages:
        if isinstance(message, ModelResponse):
            yield "assistant", message.text or ""
        else:
            yield from (("user", words.text) for words in words_in(message) if not words.maybe_from_tool)


def answered_until(messages: Sequence[ModelMessage]) -> int:
    """Return how many messages come before the end of the last finished reply."""
    following: ModelMessage | None = None
    for index in reversed(range(len(messages))):
        message = messages[index]
        if isinstance(message, ModelResponse) and _is_reply(message, following):
            return index + 1
        following = message
    return 0


def is_finished(response: ModelResponse) -> bool:
    """Return whether a model, and no hook, made a response, and was neither cut off nor paused."""
    made_by_a_hook = response.run_id is not None and response.model_name is None
    return not made_by_a_hook and response.state == "complete" and response.finish_reason in (None, "stop", "tool_call")


def _is_reply(response: ModelResponse, following: ModelMessage | None) -> bool:
    returned = following.parts if isinstance(following, ModelRequest) else ()
    if not is_finished(response):
        return False
    if response.tool_calls:
        texts = (part.content for part in returned if isinstance(part, ToolReturnPart))
        return any(isinstance(text, str) and text == _OUTPUT_ACCEPTED for text in texts)
    rejected = any(part.part_kind.startswith("retry") for part in returned)
    return not rejected and bool((response.text or "").strip() or response.files)


def ends_answered(messages: Sequence[ModelMessage]) -> bool:
    """Return whether a finished reply ends the messages, apart from the results of its own calls."""
    end = answered_until(messages)
    return end > 0 and all(
        isinstance(message, ModelRequest) and all(words.maybe_from_tool for words in words_in(message))
        for message in messages[end:]
    )


def made_by_runs(messages: Sequence[ModelMessage]) -> Sequence[ModelMessage]:
    """Return the messages up to the last one that a run made. The host wrote any that follow."""
    return next((messages[: index + 1] for index in reversed(range(len(messages))) if messages[index].run_id), ())


def position_of(messages: Sequence[ModelMessage]) -> str | None:
    """Return the id of the last run that added to a history."""
    return next((message.run_id for message in reversed(messages) if message.run_id), None)
