"""Turns parsed JSON into events whose fields have the types that their classes declare."""

import json
from datetime import UTC, datetime
from typing import Any

from hansard._model.errors import CorruptLogError, SchemaVersionError
from hansard._model.events import CLASSES, FORMAT, Event, UnknownEvent
from hansard._model.ids import UNKNOWN

_TYPES: dict[str, tuple[type, ...]] = {
    "str": (str,),
    "int": (int,),
    "float": (float, int),
    "list[str]": (list,),
    "dict[str, Any]": (dict,),
    "None": (type(None),),
}
_ENVELOPE_TYPES = {"v": int, "sid": str, "w": str, "seq": int, "id": str, "ts": str, "type": str}
_LAST_MOMENT = datetime(9999, 1, 1, tzinfo=UTC).timestamp()

_Checks = dict[str, tuple[type, ...]]


def _checks(cls: type[Event]) -> _Checks:
    declared = {**cls.FIELDS, "mono": "float"}
    return {
        name: tuple(kind for part in annotation.split(" | ") for kind in _TYPES[part])
        for name, annotation in declared.items()
        if annotation != "Any"
    }


_CHECKS = {cls: _checks(cls) for cls in (*CLASSES.values(), UnknownEvent)}


def event_from_json(record: Any, faults: list[str] | None = None) -> Event:
    """The event that a parsed line holds. The event takes `record` over.

    A bad envelope raises. A bad field does not, since the rest of the event is still evidence: it is replaced by the
    nearest value of the right type, and a sentence that says so is added to `faults`.
    """
    try:
        if not (
            type(record["sid"]) is type(record["w"]) is type(record["id"]) is type(record["type"]) is str
            and type(record["seq"]) is int
            and record["v"] == FORMAT
        ):
            raise ValueError
        moment = datetime.fromisoformat(record["ts"])
        at = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        if not 0 <= at < _LAST_MOMENT:
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise _refusal(record) from None
    cls = CLASSES.get(record["type"], UnknownEvent)
    event = cls()
    event.__dict__ = record
    event.at = at
    event.corrections = ()
    for name in _misfits(cls, record):
        if faults is not None:
            faults.append(
                f"{name} should be {cls.FIELDS.get(name, 'float')}" if name in record else f"{name} is missing"
            )
        record[name] = _nearest(cls, name, record.get(name))
    return event


def fits(cls: type[Event], name: str, value: object) -> bool:
    """Whether `value` has the type that `cls` declares for a field."""
    kinds = _CHECKS[cls].get(name)
    if kinds is None:
        return True
    return type(value) in kinds and (not isinstance(value, list) or all(type(item) is str for item in value))


def _misfits(cls: type[Event], record: dict[str, Any]) -> tuple[str, ...]:
    names: tuple[str, ...] = ()
    for name, kinds in _CHECKS[cls].items():
        if name in record:
            kind = type(record[name])
            if kind not in kinds or (kind is list and not fits(cls, name, record[name])):
                names += (name,)
        elif not hasattr(cls, name):
            names += (name,)
    return names


def _nearest(cls: type[Event], name: str, value: object) -> object:
    kind = _CHECKS[cls][name][0]
    if value is None:
        return UNKNOWN if name == "user_id" else kind()
    if kind is str:
        return _text(value)
    if kind is list:
        return [_text(item) for item in (value if isinstance(value, list) else [value])]
    return {"value": value} if kind is dict else kind()


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _refusal(record: Any) -> Exception:
    if not isinstance(record, dict):
        return CorruptLogError("not a JSON object")
    version = record.get("v")
    if type(version) is int and version != FORMAT:
        advice = "; upgrade hansard-core to read it" if version > FORMAT else ""
        return SchemaVersionError(f"log format version {version}, and this release reads version {FORMAT}{advice}")
    wrong = [name for name, kind in _ENVELOPE_TYPES.items() if type(record.get(name)) is not kind]
    return CorruptLogError(f"bad envelope: missing or malformed {', '.join(wrong or ['ts'])}")
