"""This module records the tools that a model's provider ran, such as `builtin_tools`.

CrewAI passes on only the text of such a reply, so the calls are read from the provider's own reply object.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hansard_crewai import _private
from hansard_crewai._recording import Recording
from hansard_crewai._saved import IdentityMap
from hansard_crewai._tool_calls import as_arguments, calling_turn, record_request, record_unseen_calls

_RUN_BY_CREWAI = ("function_call", "tool_use")
_LEFT_TO_THE_CLIENT = (
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
    "custom_tool_call",
    "mcp_approval_request",
)
"""OpenAI's requests that something else must act on. CrewAI ignores them."""
_RESULT_FIELDS = ("output", "outputs", "results", "result")
_NOT_ARGUMENTS = ("id", "call_id", "type", "status", "error", "name", "server_label", *_RESULT_FIELDS)

_recorded: IdentityMap[bool] = IdentityMap()
"""The replies whose calls are in the log. CrewAI announces some replies twice."""


@dataclass(frozen=True)
class ProviderCall:
    """Holds one call of a provider's reply. `status` is `unknown` if the reply does not say how it ended."""

    name: str
    args: dict[str, Any]
    status: str
    output: object = None
    error: object = None
    server: str | None = None


def record_provider_calls(recording: Recording, model: object) -> None:
    """Record the calls in the reply that `model` is handling. If it is out of reach and may hold some, say so."""
    replies = _private.provider_replies(model)
    calls = [call for reply in replies if not _recorded.get(reply) for call in _calls_in(reply)]
    for reply in replies:
        _recorded.put(reply, True)
    if not replies and (tools := _provider_tools(model)):
        record_unseen_calls(recording, f"provider: {', '.join(tools)}")
    if not calls:
        return
    turn, caller = calling_turn(recording, calls)
    for found in calls:
        record_request(turn, caller, found.name, found.args).finish(
            found.status,
            output=found.output,
            error=found.error,
            ran_at=None if found.status == "not_run" else "provider",
            meta={"mcp_server": found.server} if found.server else None,
        )
    if turn.subject is calls:
        turn.close("ok")


def _provider_tools(model: object) -> list[str]:
    """Return the names of the tools that `model` is set up to have its provider run."""
    names = [*(getattr(model, "builtin_tools", None) or ())]
    extra = getattr(model, "additional_params", None) or {}
    names += [name for name in ("tools", "mcp_servers", "web_search_options") if extra.get(name) is not None]
    return [*names, "tool_search"] if getattr(model, "tool_search", None) else names


def _calls_in(reply: Any) -> Iterator[ProviderCall]:
    """Yield the calls in a reply of OpenAI's Responses API or of Anthropic's Messages API."""
    parts = getattr(reply, "output", None) or getattr(reply, "content", None) or ()
    items = [
        part.model_dump(exclude_none=True, warnings=False)
        for part in parts
        if part.type not in (*_RUN_BY_CREWAI, "message", "text")
    ]
    for position, item in enumerate(items):
        if item["type"].endswith("_tool_use"):
            yield _anthropic_call(item, _take_result(items, position, "tool_use_id", item.get("id")))
        elif item["type"].endswith(("_call", "_approval_request")):
            yield _openai_call(item, _take_result(items, position, "call_id", item.get("call_id")))


def _take_result(items: list[dict[str, Any]], position: int, field: str, id: object) -> dict[str, Any] | None:
    """Return the first unclaimed result after `position` with this id, so that blank and repeated ids pair in order."""
    for item in items[position + 1 :]:
        if item["type"].endswith(("_result", "_output")) and item.get(field) == id and not item.get("claimed"):
            item["claimed"] = True
            return item
    return None


def _openai_call(item: dict[str, Any], result: dict[str, Any] | None) -> ProviderCall:
    name, server = item.get("name") or item["type"].removesuffix("_call"), item.get("server_label")
    args = {field: value for field, value in item.items() if field not in _NOT_ARGUMENTS}
    if "arguments" in args:
        args = as_arguments(args["arguments"])
    if result is None and item["type"] in _LEFT_TO_THE_CLIENT:
        return ProviderCall(name, args, "not_run", server=server)
    ending = result or item
    output = next((ending[field] for field in _RESULT_FIELDS if field in ending), None)
    if ending.get("error") or ending.get("status") == "failed":
        return ProviderCall(name, args, "error", output, ending.get("error") or "failed", server)
    finished = ending.get("status") == "completed" or ("status" not in ending and output is not None)
    return ProviderCall(name, args, "ok" if finished else "unknown", output, server=server)


def _anthropic_call(item: dict[str, Any], result: dict[str, Any] | None) -> ProviderCall:
    name, args, server = item["name"], as_arguments(item.get("input", {})), item.get("server_name")
    if result is None:
        return ProviderCall(name, args, "unknown", server=server)
    content = result.get("content")
    details = content if isinstance(content, dict) else {}
    if result.get("is_error") or details.get("error_code") or details.get("return_code"):
        return ProviderCall(name, args, "error", error=content, server=server)
    return ProviderCall(name, args, "ok", content, server=server)
