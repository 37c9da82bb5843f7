"""Works out the arguments that a function tool receives, which the SDK shows to no hook."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agents import FunctionTool
from pydantic import TypeAdapter, ValidationError

Schema = Mapping[str, Any]

_TYPES: dict[str, type] = {"boolean": bool, "integer": int, "number": float}
_ADAPTERS = {name: TypeAdapter[Any](kind) for name, kind in _TYPES.items()}
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", dict: "object", list: "array"}


def received_by(tool: FunctionTool | None, args: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return `args` without those that the SDK drops, and with numbers and booleans coerced as it does.

    Only `function_tool` does either, and it names its schema after the tool. Any other tool gets the model's own JSON.
    """
    if tool is None or tool.params_json_schema.get("title") != f"{tool.name}_args":
        return args
    schema = tool.params_json_schema
    return _coerced(args, schema, schema.get("$defs", {}))  # type: ignore[no-any-return]


def _coerced(value: Any, schema: Schema, definitions: Mapping[str, Schema]) -> Any:
    choices = [definitions.get(each.get("$ref", "").split("/")[-1], each) for each in schema.get("anyOf", [schema])]
    fitting = [each for each in choices if each.get("type") == _JSON_TYPES.get(type(value), "null")]
    if len(fitting) == 1 and isinstance(value, list) and isinstance(fitting[0].get("items"), dict):
        return [_coerced(each, fitting[0]["items"], definitions) for each in value]
    if len(fitting) == 1 and isinstance(value, dict) and "properties" in fitting[0]:
        known, keeps_others = fitting[0]["properties"], fitting[0].get("additionalProperties")
        kept = (name for name in value if name in known or keeps_others)
        return {name: _coerced(value[name], known.get(name, {}), definitions) for name in kept}
    for choice in () if fitting else choices:
        with suppress(ValidationError, KeyError, TypeError):
            return _ADAPTERS[choice["type"]].validate_python(value)
    return value
