"""What people, models and tools wrote. Nothing here is called unless content was asked for."""

import json
from collections.abc import Iterable, Mapping

from hansard import AgentOutput, Message
from hansard_otel._draft import Draft

MAX_BYTES = 2**17


def add(draft: Draft, values: Mapping[str, object]) -> None:
    """Set each attribute whose value is not None: text as it is, and anything else as JSON."""
    for name, value in values.items():
        if value is not None:
            draft.attributes[name] = fitted(draft, name, value)


def fitted(draft: Draft, name: str, value: object, room: int = MAX_BYTES) -> str:
    """`value` as text of at most `room` bytes. If it had to be cut, `hansard.truncated` lists `name`."""
    data = _encoded(value)
    if len(data) > room:
        _mark(draft, name)
    return data[:room].decode(errors="ignore")


def add_messages(draft: Draft, name: str, messages: Iterable[Message | AgentOutput]) -> None:
    """Set an attribute in the conventions' message schema. It stays valid JSON when it is cut."""
    room, listed = MAX_BYTES, []
    for message in messages:
        if room <= 0:
            _mark(draft, name)
            break
        who = {"role": "user", "name": message.user_id} if isinstance(message, Message) else {"role": "assistant"}
        listed.append({**who, "parts": [{"type": "text", "content": fitted(draft, name, message.text, room)}]})
        room -= len(_encoded(listed[-1]))
    if listed:
        draft.attributes[name] = json.dumps(listed, ensure_ascii=False)


def _encoded(value: object) -> bytes:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace")


def _mark(draft: Draft, name: str) -> None:
    names = draft.attributes.setdefault("hansard.truncated", [])
    if isinstance(names, list) and name not in names:
        names.append(name)
