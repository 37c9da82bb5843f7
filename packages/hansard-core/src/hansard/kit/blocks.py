"""These functions read the blocks in which OpenAI and Anthropic report calls of their own tools.

A block is known by the shape of its type, so a kind that a provider adds later is still a call.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Block = Mapping[str, Any]

_HOSTS_OWN = ("function_call", "custom_tool_call", "tool_call", "invalid_tool_call")
"""The calls of tools that the host defined."""
_RESULT_ENDINGS = ("_tool_result", "_call_output", "tool_search_output")
_ARGUMENTS = ("args", "arguments", "input", "action", "operation")
_OUTPUTS = ("output", "outputs", "result", "results", "content", "tools", "base64")
_NO_ARGUMENT = {"type", "id", "call_id", "name", "status", "error", "index", "extras", "server_label", *_OUTPUTS}


def is_call(block: Block) -> bool:
    """Return whether a block is a call of one of the provider's tools."""
    kind = block["type"]
    return (kind.endswith(("_call", "_tool_use")) and kind not in _HOSTS_OWN) or kind == "mcp_list_tools"


def is_result(block: Block) -> bool:
    """Return whether a block is the result of a call in another block."""
    return bool(block["type"].endswith(_RESULT_ENDINGS))


def host_runs(block: Block) -> bool:
    """Return whether the host must run and answer a call, as with OpenAI's `computer_call`, which has a `call_id`."""
    return is_call(block) and bool(block.get("call_id")) and block.get("execution") != "server"


def result_id(block: Block) -> str:
    """Return the id of the call that a result answers."""
    return str(block.get("tool_use_id") or block.get("tool_call_id") or block.get("call_id"))


def name_of(block: Block) -> str:
    """Return the name of the tool that a block calls."""
    return str(block.get("tool_name") or block.get("name") or block["type"].removesuffix("_call"))


def arguments_of(block: Block) -> Mapping[str, Any]:
    """Return a call's arguments. Any that are no JSON object are under `input`."""
    given = next(filter(None, map(block.get, (*_ARGUMENTS, "partial_json"))), None)
    if isinstance(given, str):
        with suppress(ValueError):
            given = json.loads(given)
    if isinstance(given, dict):
        return {name: value for name, value in given.items() if name != "sources" or "action" not in block}
    if given is not None:
        return {"input": given}
    if any(name in block for name in _ARGUMENTS):
        return {}
    return {name: value for name, value in block.items() if name not in _NO_ARGUMENT}


def output_of(block: Block) -> object:
    """Return what a call gave back, or None."""
    action = block.get("action")
    return next(filter(None, map(block.get, _OUTPUTS)), action.get("sources") if isinstance(action, dict) else None)


def status_of(block: Block) -> str | None:
    """Return how a call ended, or None if the block does not say that it has."""
    output, status = output_of(block), block.get("status")
    inner = output if isinstance(output, dict) else {}
    wraps_error = inner.get("error_code") or inner.get("return_code") or str(inner.get("type")).endswith("_error")
    flagged = block.get("error") or block.get("is_error") or status in ("failed", "error")
    if flagged or wraps_error or _command_failed(output):
        return "error"
    return "ok" if status in ("completed", "success") or (status is None and output is not None) else None


def _command_failed(output: object) -> bool:
    """OpenAI's shell reports `completed` however its commands ended."""
    outcomes = [each.get("outcome") for each in output if isinstance(each, dict)] if isinstance(output, list) else []
    return any(each.get("exit_code") or each.get("type") == "timeout" for each in outcomes if isinstance(each, dict))
