"""This module adds what people, models and tools wrote to a span. It is called only if content was asked for."""

import json
from collections.abc import Iterable, Mapping

from hansard import AgentOutput, Message
from hansard_otel._span_data import SpanData

MAX_BYTES = 2**17


def add(span: SpanData, values: Mapping[str, object]) -> None:
    """Set each attribute whose value is not None: text as it is, and anything else as JSON."""
    for name, value in values.items():
        if value is not None:
            span.attributes[name] = fitted(span, name, value)


def fitted(span: SpanData, name: str, value: object, room: int = MAX_BYTES) -> str:
    """Return `value` as text of at most `room` bytes. If it was cut, `hansard.truncated` lists `name`."""
    data = _encoded(value)
    if len(data) > room:
        _mark(span, name)
    return data[:room].decode(errors="ignore")


def add_messages(span: SpanData, name: str, messages: Iterable[Message | AgentOutput]) -> None:
    """Set an attribute in the conventions' message schema. It stays valid JSON when it is cut."""
    room, listed = MAX_BYTES, []
    for message in messages:
        if room <= 0:
            _mark(span, name)
            break
        who = {"role": "user" if isinstance(message, Message) else "assistant"}
        if isinstance(message, Message) and not message.altered:
            who["name"] = message.user_id
        listed.append({**who, "parts": [{"type": "text", "content": fitted(span, name, message.text, room)}]})
        room -= len(_encoded(listed[-1]))
    if listed:
        span.attributes[name] = json.dumps(listed, ensure_ascii=False)


def _encoded(value: object) -> bytes:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace")


def _mark(span: SpanData, name: str) -> None:
    names = span.attributes.setdefault("hansard.truncated", [])
    if isinstance(names, list) and name not in names:
        names.append(name)
