"""What the kit needs to know about the values that a framework hands it."""

import asyncio
import json
import re
from collections.abc import Mapping
from typing import Any

from hansard._recorder.arguments import usable_id
from hansard._recorder.session import Session

_LARGE_CHARS = 64_000
_CHARS_PER_ITEM = 50
"""An item of a list or dictionary takes about as long to record as this much text."""
_QUESTION_MARK = re.compile("[?\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}]")
_ONE_WORD = re.compile(r"\W*+\w*+\W*+")


def may_answer(reply: str, text: str) -> bool:
    """Return whether `text` may be a yes to the agent's `reply`: that asked a question, or `text` is a single word."""
    return bool(_QUESTION_MARK.search(reply) or _ONE_WORD.fullmatch(text))


def usable_key(key: object) -> str | None:
    """Return a message's or call's id as text. A blank one is no id."""
    return usable_id(name) if key is not None and (name := str(key)).strip() else None


def as_logged(session: Session, field: str, value: object) -> Any:
    """Return what a reader of the log would find in a field that was given `value`."""
    return json.loads(session._event_writer.encode({field: value}))[field]


def snapshot(args: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a call's arguments as they are now, since middleware or the tool may change them in place."""
    try:
        return {name: _copied(value) for name, value in args.items()}
    except RecursionError:
        return args


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {name: _copied(item) for name, item in value.items()}
    return [_copied(item) for item in value] if type(value) is list else value


def is_coercion(given: object, received: object) -> bool:
    """Return whether a schema only changed types and added defaults. To drop or rewrite a value is more than that."""
    if isinstance(given, Mapping):
        members = received if isinstance(received, Mapping) else getattr(received, "__dict__", {})
        kept = {str(name): value for name, value in members.items()}
        return all(str(name) in kept and is_coercion(value, kept[str(name)]) for name, value in given.items())
    if isinstance(given, list) and isinstance(received, list | tuple):
        return len(given) == len(received) and all(map(is_coercion, given, received))
    if received is None or given is None:
        return received is given
    return type(received) is not type(given) or (received == given) is True


def is_large(value: object) -> bool:
    """Return whether recording `value` may hold up an event loop. The answer takes a bounded time."""
    size, pending = 0, [value]
    while pending and size < _LARGE_CHARS:
        item = pending.pop()
        if isinstance(item, str | bytes | bytearray):
            size += len(item)
        elif isinstance(item, dict | list | tuple | set | frozenset):
            size += _CHARS_PER_ITEM * len(item)
            if size < _LARGE_CHARS:
                pending += item.values() if isinstance(item, dict) else item
        elif isinstance(members := getattr(item, "__dict__", None), dict):
            pending.append(members)
        elif not isinstance(item, int | float | None):  # an array, say, whose size only recording it would show
            return True
    return size >= _LARGE_CHARS


def under_asyncio() -> bool:
    """Return whether the caller runs on an asyncio event loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:  # as under trio
        return False
    return True
