"""Finds and reads messages in whatever a runnable was given or returned. Nothing here changes them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, TypeGuard

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langgraph.types import Command, Overwrite
from pydantic import BaseModel

from hansard_langgraph import _private as private
from hansard_langgraph import _provider as provider

USER_ID = "hansard_user_id"

_HUMAN = ("human", "user", "HumanMessageChunk")
_AI = ("ai", "assistant", "AIMessageChunk")
_ROLES = (*_HUMAN, *_AI, "system", "developer", "tool")
_STOP_REASON_KEYS = ("normalized_finish_reason", "finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_FINISHED = re.compile("(?:stop|stop_sequence|end_turn|completed?|eos|eos_token|refusal|tool_calls?|tool_use)+", re.I)
"""A reply ended of its own accord for these reasons and no others. Joining a stream's chunks can repeat a reason."""
_MEDIA = ("image", "audio", "video", "refusal")
"""Blocks of these kinds make a reply although it has no text."""
_MAX_ID_CHARS = 1024


@dataclass(slots=True)
class Payload:
    """A payload is an input, a state or an output: its `messages` as the host wrote them, and the `rest`."""

    messages: Sequence[object] = ()
    rest: object = None
    is_history: bool = False
    """The messages are under a key such as `chat_history`, so whatever is new is in `rest`."""


def payload(value: object) -> Payload:
    """Split a value of any shape into its messages and everything else."""
    if isinstance(value, Command):
        value = value.update
    if type(value) is not dict:
        if value is None or isinstance(value, str):
            return Payload(rest=value)
        if isinstance(value, PromptValue):
            return Payload(value.to_messages())
        if found := _as_messages(value):
            return Payload(found)
        if not (isinstance(value, BaseModel | Mapping) or is_dataclass(value)):
            return Payload(rest=value)
        value = dict(value) if isinstance(value, BaseModel | Mapping) else getattr(value, "__dict__", {})
    elif len(value) == 1 and type(value.get("messages")) is list:  # by far the most common
        return Payload(value["messages"])
    elif _is_message(value):
        return Payload([value])
    return _in_fields(value)


def as_sent(given: Payload) -> Payload:
    """Return `given` with a copy of each message that has no id, because a graph writes an id into the original."""
    if None not in [getattr(message, "id", "") for message in given.messages]:
        return given
    copies = [each.model_copy() if _is_object(each) and each.id is None else each for each in given.messages]
    return replace(given, messages=copies)


def updates_in(output: object) -> Sequence[object]:
    """Return a node's output as a list of updates, since a node may return several commands."""
    return output if isinstance(output, list) and any(isinstance(each, Command) for each in output) else [output]


def _in_fields(fields: dict[Any, Any]) -> Payload:
    lists, rest = {}, {}
    for key, value in fields.items():
        if isinstance(value, Overwrite):
            value = value.value
        found = _as_messages(value)
        if not found and key == "messages" and isinstance(value, str | list):
            found = value if isinstance(value, list) else [value]
        if found:
            lists[key] = found
        elif not (value is None or (isinstance(value, list) and not value)):
            rest[key] = value
    if len(lists) == 1:
        [(key, messages)] = lists.items()
        return Payload(messages, rest or None, _is_history(key))
    ordered = sorted(lists, key=lambda key: (not _is_history(key), key == "messages"))
    return Payload([message for key in ordered for message in lists[key]], rest or None)


def _is_history(key: object) -> bool:
    return "history" in str(key)


def _as_messages(value: object) -> Sequence[object]:
    if isinstance(value, list | tuple) and value and (_is_message(value[-1]) or _is_message(value[0])):
        return [value] if _is_message(value) else value
    return [value] if _is_message(value) else ()


def _is_message(value: object) -> bool:
    if isinstance(value, dict):
        return ("content" in value and (value.get("role") or value.get("type")) in _ROLES) or value.get("lc") == 1
    if isinstance(value, tuple | list):
        return len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES
    return _is_object(value)


def _is_object(value: object) -> TypeGuard[BaseMessage]:
    return BaseMessage in type(value).__mro__  # `isinstance` goes through pydantic's metaclass, which is far slower


def newest_first(messages: Sequence[Any], skip: int = 0) -> Iterator[BaseMessage]:
    """Yield the messages as objects, from the last but `skip`. Each is converted only when it is reached."""
    for index in range(len(messages) - 1 - skip, -1, -1):
        message = messages[index]
        yield message if BaseMessage in type(message).__mro__ else _converted(message)


def _converted(message: Any) -> BaseMessage:
    try:
        return convert_to_messages([message])[0]
    except (ValueError, TypeError, KeyError, NotImplementedError):
        return BaseMessage("", type="unreadable")


def roles_and_texts(messages: Sequence[Any]) -> Iterator[tuple[str, str]]:
    """Yield the messages as `Run.check_opening` takes them. Each is converted only when it is reached."""
    for each in messages:
        message = each if _is_object(each) else _converted(each)
        if is_ai(message):
            yield "assistant", str(message.text)
        elif is_human(message):
            yield "user", text_of(message)


def tail(messages: Sequence[object]) -> Iterator[BaseMessage]:
    """Yield the messages with no finished reply after them, newest first."""
    for message in newest_first(messages):
        if message.type not in ("human", "tool") and is_finished(message):
            return
        yield message


def work_since(given: Sequence[object], returned: Sequence[object]) -> tuple[list[BaseMessage], bool, bool]:
    """Return the messages that a node added after the last one that it was `given` or that a person wrote.

    Also return whether they follow what it was given, and whether an unanswered message from elsewhere precedes them.
    """
    ids = {message.id for message in newest_first(given)} - {None}
    words = {text_of(message) for message in tail(given)}

    def was_given(message: BaseMessage) -> bool:
        return message.id in ids or (is_human(message) and text_of(message) in words)

    work: list[BaseMessage] = []
    follows = True
    for message in newest_first(returned):
        if was_given(message) or is_human(message):
            follows = was_given(message)
            break
        work.append(message)
    earlier = tail(returned[: len(returned) - len(work)])
    return work[::-1], follows, any(is_human(message) and not was_given(message) for message in earlier)


def copies_in(messages: Sequence[object], message: BaseMessage) -> int:
    """Return how many of the messages have the same words and tag as `message`."""
    wanted = text_of(message), message.additional_kwargs.get(USER_ID)
    return sum(
        is_human(each) and (text_of(each), each.additional_kwargs.get(USER_ID)) == wanted
        for each in newest_first(messages)
    )


def last_reply_id(messages: Sequence[object]) -> str | None:
    """Return the id of the newest message that a model or a tool wrote."""
    return next((each.id for each in newest_first(messages) if is_ai(each) or each.type == "tool"), None)


def is_human(message: BaseMessage) -> bool:
    """Return whether a message may hold a person's words. One with a tag does, whatever else marks it."""
    role = kind if (kind := message.type) != "chat" else getattr(message, "role", "")
    if kind == "tool" or role in _AI:
        return False
    if USER_ID not in message.additional_kwargs and (
        role not in _HUMAN or (is_summary(message) and not private.was_merged(message))
    ):
        return False
    return isinstance(message.content, str) or not provider.only_answers_provider(message)


def is_ai(message: BaseMessage) -> bool:
    return (kind := message.type) in _AI or (kind == "chat" and getattr(message, "role", "") in _AI)


def is_summary(message: BaseMessage) -> bool:
    return message.additional_kwargs.get("lc_source") == "summarization"


def is_reply(message: BaseMessage) -> bool:
    """Whether a message is the agent's, and asks for no tool."""
    fields = message.__dict__
    return not (fields.get("tool_calls") or fields.get("invalid_tool_calls")) and is_ai(message)


def is_finished(message: BaseMessage) -> bool:
    """Return whether a message is a whole reply: it says something, was not cut off, and waits for nothing."""
    if not is_reply(message):
        return False
    if metadata := message.response_metadata:
        stopped = (reason := _stop_reason(message)) and not _FINISHED.fullmatch(str(reason))
        if stopped or metadata.get("finish_state") not in (None, "complete"):
            return False
    blocks = provider.blocks_of(message)
    words = message.content if isinstance(message.content, str) else str(message.text)
    media = "audio" in message.additional_kwargs or (blocks and any(each["type"].startswith(_MEDIA) for each in blocks))
    return bool(words.strip() or media) and not (blocks and provider.waits_for_host(message))


def is_same_reply(one: BaseMessage, other: BaseMessage) -> bool:
    return (one.id, one.content, tool_calls(one)) == (other.id, other.content, tool_calls(other))


def shows_its_model(message: BaseMessage) -> bool:
    """Return whether a message bears a sign that a model wrote it, and not code that stood in for one."""
    return bool(_stop_reason(message) or getattr(message, "usage_metadata", None)) or private.has_model_id(message)


def _stop_reason(message: BaseMessage) -> object:
    metadata = message.response_metadata
    return next(filter(None, map(metadata.get, _STOP_REASON_KEYS)), None) if metadata else None


def tool_calls(message: BaseMessage) -> list[dict[str, Any]]:
    return message.__dict__.get("tool_calls") or []


def pending_calls(node_input: object, state: Sequence[object]) -> list[dict[str, Any]]:
    """The tool calls that a node is given, by themselves or as the last request in the state."""
    if isinstance(node_input, dict) and "tool_call" in node_input:  # as LangGraph 1.1 sends it
        return [node_input["tool_call"]]
    if isinstance(node_input, list) and not state:
        return [each for each in node_input if isinstance(each, dict) and each.get("type") == "tool_call"]
    return next(filter(None, map(tool_calls, tail(state))), [])


def unanswered_calls(node_input: object) -> list[dict[str, Any]]:
    """The tool calls that a node is given, without those that its state has a result for or has moved on from."""
    state = payload(node_input).messages
    if not state or (isinstance(node_input, dict) and "tool_call" in node_input):
        return pending_calls(node_input, state)
    results: list[object] = []
    for message in newest_first(state):
        if message.type == "tool":
            results.append(getattr(message, "tool_call_id", None))
        elif is_ai(message):
            return [asked for asked in tool_calls(message) if asked["id"] not in results]
    return []


def key_of(message: BaseMessage) -> str | None:
    """Return a message's id, unless it is blank or too long to be one."""
    return message.id if message.id and message.id.strip() and len(message.id) <= _MAX_ID_CHARS else None


def has_lasting_id(message: BaseMessage) -> bool:
    """Whether the id will be the same when the host sends the message again. LangChain's own are made afresh."""
    return bool(key_of(message)) and not str(message.id).startswith("lc_")


def has_parts(message: BaseMessage) -> bool:
    """Whether a message's text has line breaks, as a merge would leave."""
    return "\n" in text_of(message)


def text_of(message: BaseMessage) -> str:
    """Return a message's words, with a mention of each attachment."""
    content = message.content
    if isinstance(content, str):
        return content
    blocks = ({"text": block} if isinstance(block, str) else block for block in content)
    return "\n".join(str(block.get("text", block.get("reason") or f"[{block.get('type')}]")) for block in blocks)


def without(text: str, parts: Iterable[str]) -> str:
    """Return what is left of `text` once each of `parts` is taken out, the longest first."""
    for part in sorted(parts, key=len, reverse=True):
        text = text.replace(part, "")
    return text


def describe(value: object) -> str:
    """Return any value as a message's text: a lone string as it is, and anything else as JSON."""
    if isinstance(value, dict) and len(value) == 1 and isinstance(only := next(iter(value.values())), str):
        return only
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    except (ValueError, RecursionError):
        return f"[a {type(value).__name__} that contains itself]"
