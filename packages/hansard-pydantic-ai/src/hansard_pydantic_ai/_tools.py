"""Reads what Pydantic AI shows of a tool: its arguments, the toolsets around it, and a provider's results."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.messages import NativeToolCallPart, NativeToolReturnPart, ToolCallPart
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, ToolsetTool, WrapperToolset

from hansard.kit import blocks

_ANY: TypeAdapter[Any] = TypeAdapter(Any)


def as_received(validated: dict[str, Any], given: Mapping[str, Any], tool: ToolDefinition) -> dict[str, Any]:
    """Return validated arguments in the form that the model gave them, so that only a real change shows as one."""
    properties = tool.parameters_json_schema.get("properties", {})
    plain = {name: value if given.get(name) is value else _plain(value) for name, value in validated.items()}
    plain = _parameters(plain, tool)
    defaults = {
        name: each["default"] for name, each in properties.items() if isinstance(each, dict) and "default" in each
    }
    return {
        name: given[name] if name in given and given[name] == value else value
        for name, value in plain.items()
        if name in given or name not in defaults or defaults[name] != value
    }


def from_schema(
    ctx: RunContext[Any], part: ToolCallPart, tool: ToolsetTool[Any], args: dict[str, Any]
) -> dict[str, Any] | None:
    """Return `args` by parameter if the tool's schema makes just those of the call's, so that no hook changed them."""
    try:
        if tool.args_validator.validate_python(deepcopy(part.args_as_dict()), context=ctx.validation_context) != args:
            return None
        return _parameters(_ANY.dump_python(args, by_alias=True), tool.tool_def)
    except Exception:  # the validators are the host's code, and may raise anything
        return None


def _parameters(args: dict[str, Any], tool: ToolDefinition) -> dict[str, Any]:
    """A lone model's fields are the tool's parameters."""
    if len(args) == 1 and not args.keys() & tool.parameters_json_schema.get("properties", {}).keys():
        [only] = args.values()
        return only if isinstance(only, dict) else args
    return args


def _plain(value: object) -> Any:
    try:
        return _ANY.dump_python(value, mode="json", exclude_unset=True, by_alias=True)
    except ValueError:  # it has no JSON form, so the recorder describes it
        return value


def wrappers_around(tool: ToolsetTool[Any], within: AbstractToolset[Any]) -> list[WrapperToolset[Any]]:
    """Return the wrappers that a call passes through on its way from the toolset `within` to its tool."""
    return _path(within, tool.toolset, found=False) or []


def _path(toolset: AbstractToolset[Any], owner: object, *, found: bool) -> list[WrapperToolset[Any]] | None:
    found = found or toolset is owner
    if isinstance(toolset, WrapperToolset):
        inner = _path(toolset.wrapped, owner, found=found)
        return None if inner is None else [toolset, *inner]
    members = toolset.toolsets if isinstance(toolset, CombinedToolset) else ()
    paths = [path for member in members if (path := _path(member, owner, found=found)) is not None]
    return [wrapper for path in paths for wrapper in path] if paths or found else None


def may_answer(wrapper: WrapperToolset[Any]) -> bool:
    """Return whether a wrapper runs the host's own code, which may answer in the tool's place."""
    return not type(wrapper).call_tool.__module__.startswith("pydantic_ai.")


def provider_request(part: NativeToolCallPart) -> tuple[str, Mapping[str, Any]]:
    """Return the name and arguments of a call that the provider runs. An MCP server's tool has its own name."""
    args = part.args_as_dict()
    if part.tool_name.startswith("mcp_server") and args.get("action") == "call_tool":
        return args.get("tool_name") or part.tool_name, args.get("tool_args") or {}
    return part.tool_name, args


def provider_status(part: NativeToolReturnPart) -> str:
    """Return how a provider's call ended. Most providers say so only inside the content."""
    if part.outcome != "success":
        return "error" if part.outcome == "failed" else "unknown"
    fields = part.content if isinstance(part.content, dict) else {}
    outcome = fields.get("outcome")
    if isinstance(outcome, str) and outcome != "OUTCOME_OK":  # Google's word for a status
        return "error"
    return blocks.status_of({**fields, "output": fields or True}) or "unknown"
