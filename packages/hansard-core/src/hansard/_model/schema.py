"""Turns parsed JSON into events whose fields have the types that their classes declare."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from hansard._model.errors import CorruptLogError, SchemaVersionError
from hansard._model.events import (
    CLASSES,
    CONTENT_FIELDS,
    ERASED,
    FORMAT,
    READABLE_FORMATS,
    AgentAction,
    Correction,
    Event,
    UnknownEvent,
)
from hansard._model.ids import UNKNOWN

_TYPES: dict[str, tuple[type, ...]] = {
    "str": (str,),
    "bool": (bool,),
    "int": (int,),
    "float": (float, int),
    "list[str]": (list,),
    "dict[str, Any]": (dict,),
    "None": (type(None),),
}
_WORDS = {
    "str": "text",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "list[str]": "a list of strings",
    "dict[str, Any]": "a JSON object",
    "None": "null",
}
_ENVELOPE_TYPES = {"v": int, "sid": str, "w": str, "seq": int, "id": str, "ts": str, "type": str}
LAST_MOMENT = datetime(9999, 1, 1, tzinfo=UTC).timestamp()

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_WITHOUT_A_ZONE = datetime(1970, 1, 1)
_LARGEST_NUMBER = 1e300
_parse_time = datetime.fromisoformat
_ONLY_TEXT = frozenset([str]).issuperset

_UsualType = tuple[str, type | None]
"""A field's name, and the one type of value that fits it without a closer look, if any does."""


def _declared(cls: type[Event]) -> dict[str, tuple[type, ...]]:
    return {
        name: tuple(kind for part in annotation.split(" | ") for kind in _TYPES[part])
        for name, annotation in {**cls.FIELDS, "mono": "float"}.items()
        if annotation != "Any"
    }


def _fields_to_check(cls: type[Event]) -> tuple[type[Event], list[_UsualType], list[_UsualType]]:
    """A class, its required fields, and its others."""
    fields = [(name, None if kinds[0] is list else kinds[0]) for name, kinds in _CHECKS[cls].items()]
    optional = [field for field in fields if hasattr(cls, field[0])]
    return cls, [field for field in fields if field not in optional], optional


_CHECKS = {cls: _declared(cls) for cls in (*CLASSES.values(), UnknownEvent)}
_KNOWN = {name: _fields_to_check(cls) for name, cls in CLASSES.items()}
_UNKNOWN = _fields_to_check(UnknownEvent)

OBJECT_FIELDS = tuple({name for checks in _CHECKS.values() for name, kinds in checks.items() if dict in kinds})
"""The fields that some type of event declares to be a JSON object."""


def event_from_json(record: Any, faults: list[str] | None = None) -> Event:
    """The event that a parsed line holds. The event takes `record` over.

    A bad envelope raises. A bad field does not, since the rest of the event is still evidence: it is replaced by the
    nearest value of the right type, and a sentence that says so is added to `faults`.
    """
    try:
        name = record["type"]
        if not (
            type(record["sid"]) is type(record["w"]) is type(record["id"]) is type(name) is str
            and type(record["seq"]) is int
            and record["v"] in READABLE_FORMATS
        ):
            raise ValueError
        moment = _parse_time(record["ts"])
        at = (moment - (_EPOCH if moment.tzinfo else _EPOCH_WITHOUT_A_ZONE)).total_seconds()
        if not 0.0 <= at < LAST_MOMENT:
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise _refusal(record) from None
    cls, required, optional = _KNOWN.get(name, _UNKNOWN)
    if "erased" in record:
        _fill_erased(cls, record)
    for name, usual in required:
        if type(record.get(name)) is not usual and not fits(cls, name, record.get(name)):
            _repair(cls, record, name, faults)
    for name, usual in optional:
        if name in record and type(value := record[name]) is not usual and not fits(cls, name, value):
            _repair(cls, record, name, faults)
    event = cls()
    event.__dict__ = record
    event.at = at
    event.corrections = event.log_damage = ()
    event.altered = False
    return event


def events_after(last: Event, records: list[Any]) -> list[Event]:
    """What `event_from_json` gives for the first of some parsed lines, for as long as each simply follows the last.

    This is the quick way through an untouched log. It stops at a line that is from another writer or out of sequence,
    or that is erased, needs repair or holds a correction or an unknown type.
    """
    sid, writer, seq, events = last.sid, last.w, last.seq, list[Event]()
    with suppress(KeyError, TypeError, ValueError):
        for record in records:
            seq += 1
            if record["seq"] != seq or record["w"] != writer or record["sid"] != sid or "erased" in record:
                return events
            cls, required, optional = _KNOWN[record["type"]]
            at = (_parse_time(record["ts"]) - _EPOCH).total_seconds()
            if record["v"] not in READABLE_FORMATS or cls is Correction or not 0.0 <= at < LAST_MOMENT:
                return events
            if type(record["seq"]) is not int or type(record["id"]) is not str:
                return events
            for name, usual in required:
                if type(record[name]) is not usual:
                    return events
            for name, usual in optional:
                if name in record and type(value := record[name]) is not usual:
                    if usual is None and type(value) is list:
                        "".join(value)  # it raises unless every item is text
                    elif not fits(cls, name, value):
                        return events
            event = cls()
            event.__dict__ = record
            event.at, event.altered = at, False
            event.corrections = event.log_damage = ()
            events.append(event)
    return events


def event_as_recorded(record: dict[str, Any], content: dict[str, Any]) -> Event:
    """What `event_from_json` gives for a line of this process. The recorder has checked all of it but its `content`."""
    event = CLASSES[record["type"]]()
    event.__dict__ = record
    for name, value in content.items():
        record[name] = value if fits(type(event), name, value) else _nearest(type(event), name, value)
    event.at, event.altered = (_parse_time(record["ts"]) - _EPOCH).total_seconds(), False
    event.corrections = event.log_damage = ()
    return event


def _repair(cls: type[Event], record: dict[str, Any], name: str, faults: list[str] | None) -> None:
    if faults is not None:
        faults.append(f"{name} should be {describe(cls, name)}" if name in record else f"{name} is missing")
    record[name] = _nearest(cls, name, record.get(name))


def _fill_erased(cls: type[Event], record: dict[str, Any]) -> None:
    """Give an erased line marks that say so, in place of the content that it has lost."""
    for name in ("text", "reason", "output"):
        if name in cls.FIELDS:
            record.setdefault(name, ERASED)
    if cls is AgentAction or record.get("decision") == "edited":
        record.setdefault("args", {ERASED: True})
    if cls is Correction and isinstance(field := record.get("field"), str) and field in CONTENT_FIELDS:
        record.setdefault("value", {ERASED: True} if field in OBJECT_FIELDS else ERASED)


def fits(cls: type[Event], name: str, value: object) -> bool:
    """Whether `value` has the type that `cls` declares for a field."""
    kinds = _CHECKS[cls].get(name)
    if kinds is None:
        return True
    if type(value) is list:
        return list in kinds and _ONLY_TEXT(map(type, value))
    if float in kinds and isinstance(value, int | float) and not abs(value) < _LARGEST_NUMBER:
        return False
    return type(value) in kinds


def describe(cls: type[Event], name: str) -> str:
    """A field's type, in words."""
    return " or ".join(_WORDS[part] for part in cls.FIELDS.get(name, "float").split(" | "))


def _nearest(cls: type[Event], name: str, value: object) -> object:
    kind = _CHECKS[cls][name][0]
    if value is None:
        return UNKNOWN if name == "user_id" else kind()
    if kind is bool:  # either answer would be a guess
        return None
    if kind is str:
        return _text(value)
    if kind is list:
        return [_text(item) for item in (value if isinstance(value, list) else [value])]
    return {"value": value} if kind is dict else kind()


def _text(value: object) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except RecursionError:
        raise CorruptLogError("nested too deeply") from None


def _refusal(record: Any) -> Exception:
    if not isinstance(record, dict):
        return CorruptLogError("not a JSON object")
    version = record.get("v")
    if type(version) is int and version not in READABLE_FORMATS:
        advice = "; upgrade hansard-core to read it" if version > FORMAT else ""
        known = " and ".join(map(str, READABLE_FORMATS))
        return SchemaVersionError(f"log format version {version}, and this release reads versions {known}{advice}")
    wrong = [name for name, kind in _ENVELOPE_TYPES.items() if type(record.get(name)) is not kind]
    return CorruptLogError(f"bad envelope: missing or malformed {', '.join(wrong or ['ts'])}")
