"""Reads the calls that a model's provider reports inside a message, and records them.

The provider's own blocks are read, and not only LangChain's standard ones, which lose tool names, errors and whole
kinds of call.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from hansard.kit import Call, Cause, Recent, Run, blocks
from hansard.kit.blocks import Block
from hansard_langgraph import _private as private

_REQUEST, _RESPONSE = "mcp_approval_request", "mcp_approval_response"
_APPROVAL_KEY = "approval:"
_HOSTS_OWN = ("function", "custom", "namespace", "object")
"""The types of the tools that the host defines. The last is a bare JSON schema's."""


def blocks_of(message: BaseMessage) -> list[Block]:
    """Return a message's blocks as the provider sent them, in any of LangChain's output versions."""
    found: list[Block] = []
    if isinstance(message.content, str) and "tool_outputs" not in message.additional_kwargs:
        return found
    for block in (*message.additional_kwargs.get("tool_outputs", ()), *_listed(message.content)):
        if isinstance(block, dict) and block.get("type") == "non_standard":
            block = block.get("value")
        if not isinstance(block, dict) or not isinstance(block.get("type"), str):
            continue
        if block["type"] == "image" and str(block.get("id")).startswith("ig_"):
            block = {**block, "type": "image_generation_call"}
        found.append({**extras, **block} if isinstance(extras := block.get("extras"), dict) else block)
    return found


def waits_for_host(message: BaseMessage) -> bool:
    """Return whether a model's message asks the host for an approval, or to run one of the provider's tools."""
    found = blocks_of(message)
    answered = {blocks.result_id(block) for block in found if blocks.is_result(block)}
    return any(
        block["type"] == _REQUEST or (blocks.host_runs(block) and block["call_id"] not in answered) for block in found
    )


def has_approval(message: BaseMessage) -> bool:
    """Return whether a message answers a provider's request for approval."""
    return any(block["type"] == _RESPONSE for block in blocks_of(message))


def only_answers_provider(message: BaseMessage) -> bool:
    """Return whether a message in a person's role holds no words, but only decisions or results for the provider."""
    if isinstance(message.content, str):
        return False
    answers = [each for each in blocks_of(message) if blocks.is_result(each) or each["type"] == _RESPONSE]
    return 0 < len(answers) == len(message.content) and not any(each.get("reason") for each in answers)


def has_calls(message: BaseMessage) -> bool:
    """Return whether a model's message reports a call at its provider."""
    return any(map(blocks.is_call, blocks_of(message)))


def provider_tools(invocation_params: Mapping[str, Any] | None) -> list[str]:
    """Return the kinds of tool that a model is offered and that the host did not define."""
    kinds = private.kinds_of_tool(invocation_params)
    servers = ["mcp"] if (invocation_params or {}).get("mcp_servers") else []  # as Anthropic takes them
    return [kind for kind in (*kinds, *servers) if kind not in _HOSTS_OWN]


class ProviderCalls:
    """Records one run's provider calls. `awaited` holds the thread's calls whose outcome a later message may bring."""

    def __init__(self, run: Run, awaited: Recent[str, list[Call]]) -> None:
        self._run, self._awaited = run, awaited
        self._undecided: set[Call] = set()
        self._decided: dict[str, Call] = {}

    @property
    def waits_for_approval(self) -> bool:
        """Whether the provider asked for an approval in this run, and nobody has given or refused it."""
        return bool(self._undecided)

    def see_reply(self, reply: BaseMessage, causes: Sequence[Cause] | None) -> None:
        """Record each call, result and request for approval in a model's reply."""
        for block in blocks_of(reply):
            if block["type"] == _REQUEST:
                self._undecided.add(call := self._ask(block, causes))
                self._awaited.put(_APPROVAL_KEY + str(block.get("id")), [call])
            elif blocks.is_result(block):
                self._see_result(block, by_host=False)
            elif blocks.is_call(block) and private.is_from_cache(reply) and not blocks.host_runs(block):
                call = self._run.call(blocks.name_of(block), blocks.arguments_of(block), causes=causes)
                call.finish("not_run", output=blocks.output_of(block), answered_by="cache")
            elif blocks.is_call(block):
                self._see_call(block, causes)

    def see_prompt(
        self,
        newest_first: Iterator[BaseMessage],
        causes: Sequence[Cause] | None,
        reviewer: Callable[[Call, BaseMessage], object],
    ) -> None:
        """Record the approvals and results that the host sends, which come after the model's last message."""
        sent: list[BaseMessage] = []
        requests: dict[object, Block] = {}
        for message in newest_first:
            if message.type in ("ai", "AIMessageChunk"):
                requests = {block.get("id"): block for block in blocks_of(message) if block["type"] == _REQUEST}
                break
            sent.append(message)
        for message in reversed(sent):
            if (call_id := message.__dict__.get("tool_call_id", "")) in self._awaited:
                status = getattr(message, "status", None)
                self._see_result({"call_id": call_id, "status": status, "output": message.content}, by_host=True)
            for block in blocks_of(message):
                if blocks.is_result(block):
                    self._see_result(block, by_host=True)
                elif block["type"] == _RESPONSE and (id := str(block.get("approval_request_id"))) not in self._decided:
                    call = self._decided[id] = self._asked(id) or self._ask(requests.get(id, {"id": id}), causes)
                    self._undecided.discard(call)
                    call.review(reviewer(call, message), "approved" if block.get("approve") is True else "denied")
                    if block.get("approve") is not True:
                        call.finish("denied")

    def _ask(self, request: Block, causes: Sequence[Cause] | None) -> Call:
        key = _APPROVAL_KEY + str(request.get("id"))
        return self._run.call(request.get("name") or "?", blocks.arguments_of(request), key=key, causes=causes)

    def _asked(self, id: str) -> Call | None:
        remembered = self._awaited.pop(_APPROVAL_KEY + id)
        return self._run.open_call(_APPROVAL_KEY + id) or (remembered[0] if remembered else None)

    def _see_call(self, block: Block, causes: Sequence[Cause] | None) -> None:
        name, args = blocks.name_of(block), blocks.arguments_of(block)
        approved = self._decided.get(str(block.get("approval_request_id")))
        if approved is None or approved.name != name or approved.status not in (None, "paused"):
            call = self._run.call(name, args, causes=causes)
        else:
            call = approved
        self._run.forget(call)  # the end of the run must not say that it did not run
        separate = blocks.host_runs(block) or block["type"].endswith(
            ("_tool_use", "server_tool_call", "tool_search_call")
        )
        if not separate and (status := blocks.status_of(block)):
            _finish(call, status, block, args=args, by_host=False)
        else:
            id = str(block.get("call_id") or block.get("id"))
            same_run = [each for each in self._awaited.get(id) or () if each.run is self._run]
            self._awaited.put(id, [*same_run, call])

    def _see_result(self, block: Block, *, by_host: bool) -> None:
        id = blocks.result_id(block)
        if block.get("type") == "tool_search_output" and id not in self._awaited:  # it has an id of its own
            searches = [calls for calls in self._awaited.values() if calls and calls[0].name == "tool_search"]
            calls = searches[-1] if searches else None
        else:
            calls = self._awaited.get(id)
        if calls:
            _finish(
                calls.pop(0),
                blocks.status_of(block) or ("unknown" if block.get("status") else "ok"),
                block,
                by_host=by_host,
            )


def _finish(call: Call, status: str, block: Block, *, by_host: bool, args: Block | None = None) -> None:
    output, server = blocks.output_of(block), block.get("server_label")
    call.finish(
        status,
        output=output,
        error=(block.get("error") or output or block.get("status")) if status == "error" else None,
        args=args,
        meta={"server": server} if server else None,
        reported=by_host,
        ran_at=None if by_host else "provider",
    )


def _listed(content: object) -> Sequence[Any]:
    return content if isinstance(content, list) else ()
