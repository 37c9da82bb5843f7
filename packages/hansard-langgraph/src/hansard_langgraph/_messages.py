"""Finds and reads messages in whatever a runnable was given or returned. Nothing here changes them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, TypeGuard

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langgraph.types import Command, Overwrite
from pydantic import BaseModel

USER_ID = "hansard_user_id"

_HUMAN = ("human", "user", "HumanMessageChunk")
_AI = ("ai", "assistant", "AIMessageChunk")
_ROLES = (*_HUMAN, *_AI, "system", "developer", "tool")


@dataclass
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


def newest_first(messages: Sequence[object], skip: int = 0) -> Iterator[BaseMessage]:
    """Yield the messages as objects, from the last but `skip`. Each is converted only when it is reached."""
    for index in range(len(messages) - 1 - skip, -1, -1):
        message = messages[index]
        if not _is_object(message):
            try:
                [message] = convert_to_messages([message])  # type: ignore[list-item]
            except (ValueError, TypeError, KeyError, NotImplementedError):
                message = BaseMessage("", type="unreadable")
        yield message


def tail(messages: Sequence[object]) -> Iterator[BaseMessage]:
    """Yield the messages with no final reply after them, newest first."""
    for message in newest_first(messages):
        if is_reply(message):
            return
        yield message


def _role(message: BaseMessage) -> str:
    return getattr(message, "role", "") if message.type == "chat" else message.type


def is_human(message: BaseMessage) -> bool:
    """Whether a message has a person's role, and is not marked as the framework's own, as a summary is."""
    return _role(message) in _HUMAN and "lc_source" not in message.additional_kwargs


def is_ai(message: BaseMessage) -> bool:
    return _role(message) in _AI


def is_summary(message: BaseMessage) -> bool:
    return message.additional_kwargs.get("lc_source") == "summarization"


def is_reply(message: BaseMessage) -> bool:
    """Whether a message is the agent's, and asks for no tool."""
    fields = message.__dict__
    return is_ai(message) and not fields.get("tool_calls") and not fields.get("invalid_tool_calls")


def tool_calls(message: BaseMessage) -> list[dict[str, Any]]:
    return message.__dict__.get("tool_calls") or []


def pending_calls(node_input: object, state: Sequence[object]) -> list[dict[str, Any]]:
    """The tool calls that a node is given, by themselves or as the last request in the state."""
    if isinstance(node_input, list) and not state:
        return [each for each in node_input if isinstance(each, dict) and each.get("type") == "tool_call"]
    return next(filter(None, map(tool_calls, tail(state))), [])


def has_lasting_id(message: BaseMessage) -> bool:
    """Whether the id will be the same when the host sends the message again. LangChain's own are made afresh."""
    return bool(message.id) and not str(message.id).startswith("lc_")


def has_parts(message: BaseMessage) -> bool:
    """Whether a message's text has line breaks, as a merge would leave."""
    return "\n" in text_of(message)


def text_of(message: BaseMessage) -> str:
    """Return a message's words, with a mention of each attachment."""
    content = message.content
    if isinstance(content, str):
        return content
    blocks = ({"text": block} if isinstance(block, str) else block for block in content)
    return "\n".join(str(block["text"]) if "text" in block else f"[{block.get('type')}]" for block in blocks)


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
