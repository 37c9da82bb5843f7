"""These functions check the recorder's arguments. Each error names the argument and the fix, but no caller data."""

from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256
from typing import Any

from hansard._model.errors import UsageError
from hansard._model.events import CLASSES, RECORDS, UNCORRECTABLE
from hansard._model.ids import UNKNOWN, split_reference
from hansard._recorder.refs import CauseRef, Ref

MAX_ID_CHARS = 1024
MAX_HINT_IDS = 10_000
_LONGEST_MS = 1e18
_CORRECTABLE = [kind for kind in CLASSES.values() if kind not in RECORDS]

Hint = Iterable[CauseRef | str] | None
"""A hint lists causes, as references or ids. None gives no hint; an empty list records that there was nothing."""


def text(name: str, value: object) -> str:
    if isinstance(value, str):
        return value
    raise _wrong_type(name, value, "a str", "convert it with str()")


def word(name: str, value: object) -> str:
    if found := text(name, value):
        return found
    raise UsageError(f"{name} is empty: pass some text")


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if text(name, value) in choices:
        return text(name, value)
    raise UsageError(f"{name} must be one of {', '.join(choices)}")


def identifier(name: str, value: object, fix: str = "convert it with str()") -> str:
    """Check an id that the host chose. An integer becomes its decimal string."""
    if isinstance(value, str):
        if len(value) > MAX_ID_CHARS:
            raise UsageError(f"{name} is longer than {MAX_ID_CHARS} characters: pass an id, not content")
        if not value.strip():
            raise UsageError(f"{name} is blank: pass an id")
        return str.__str__(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return identifier(name, str(int(value)))
    raise _wrong_type(name, value, "a str or an int", fix)


def usable_id(name: str) -> str:
    """Return `name`, or a distinct stand-in if it is too long or too blank for the recorder."""
    if name.strip() and len(name) <= MAX_ID_CHARS:
        return name
    return f"{name[:64]}#{sha256(ascii(name).encode()).hexdigest()[:16]}"


def user(value: object, name: str = "user_id") -> str:
    return identifier(name, value, f"pass the person's id, or hansard.UNKNOWN ({UNKNOWN!r}) if nobody knows it")


def mapping(name: str, value: object) -> dict[Any, Any]:
    if type(value) is dict:
        return value
    if isinstance(value, Mapping):
        return dict(value)
    raise _wrong_type(name, value, "a dict", f"wrap it, as in {name}={{'value': ...}}")


def duration(value: object) -> float:
    if not isinstance(value, int | float) or isinstance(value, bool):
        raise _wrong_type("duration_ms", value, "a number", "pass milliseconds")
    if not 0 <= value < _LONGEST_MS:
        raise UsageError("duration_ms must be a finite number of milliseconds, 0 or more")
    return value


def target(name: str, value: object, sid: str) -> Ref | str:
    """Check that `value` stands for an event of the session `sid`, and return its reference or its local id."""
    owner: str | None
    found: Ref | str
    if isinstance(value, Ref):
        owner, found = value.sid, value
    else:
        owner, found = split_reference(identifier(name, value, "pass what the recording call returned, or its .id"))
    if owner not in (None, sid):
        raise UsageError(f"{name} belongs to another session: open that session and record this there")
    return found


def field_of(event: Ref | str, value: object) -> str:
    """Check that a correction can change the field. `context` stands for `context_message_ids`."""
    field = "context_message_ids" if value == "context" else word("field", value)
    if field in UNCORRECTABLE:
        raise UsageError(f"field {field!r} says which event this is, and cannot be corrected: add a note instead")
    kinds = [event.EVENT] if isinstance(event, Ref) and event.EVENT else _CORRECTABLE
    choices = {name: None for kind in kinds for name in kind.FIELDS if name not in UNCORRECTABLE}
    return choice("field", field, choices)


def causes(name: str, value: object) -> list[CauseRef | str]:
    if type(value) is not list and (isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)):
        raise _wrong_type(name, value, "a list", f"write {name}=[message], [] for nothing, or None for no hint")
    fix = "pass what message() or action() returned, or its .id"
    found: list[CauseRef | str] = []
    for item in value:
        if isinstance(item, CauseRef):
            found.append(item)
        elif isinstance(item, str):
            found.append(identifier(f"an id in {name}", item))
        else:
            raise _wrong_type(f"each item of {name}", item, "a message, an action or an id", fix)
        if len(found) > MAX_HINT_IDS:
            raise UsageError(f"{name} has more than {MAX_HINT_IDS} items: cite each person's latest messages")
    return found


def _wrong_type(name: str, value: object, expected: str, fix: str) -> TypeError:
    return TypeError(f"{name} must be {expected}, not {'None' if value is None else type(value).__name__}: {fix}")
