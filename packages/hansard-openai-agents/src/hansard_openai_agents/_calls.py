"""Follows one run's calls, from the model's request through any review to their outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from agents import RunContextWrapper, ToolApprovalItem

from hansard.kit import Call, Cause, Run, blocks
from hansard_openai_agents._items import (
    APPROVAL_REQUEST,
    APPROVAL_RESPONSE,
    TAG,
    Item,
    answers_call,
    as_items,
    call_id_of,
)

Context = RunContextWrapper[Any]

_UNNAMED = "?"
_HIDE_FAILURES = ("computer_call", "custom_tool_call")
"""The SDK gives these the same kind of output whether or not the tool raised."""


@dataclass
class Awaited:
    """An awaited call has no outcome yet. `context` is that of the agent run which asked, or None if it was paused."""

    id: str | None
    kind: str
    context: Context | None


class Calls:
    """Calls holds what a run's models have requested, and the approvals for which the run was paused.

    `reviewers` gives who decided on each call id, and None gives who decided on the others.
    """

    def __init__(self, run: Run, reviewers: Mapping[str | None, object]) -> None:
        self.run, self._reviewers = run, reviewers
        self.awaited: dict[Call, Awaited] = {}
        self._reviewed: set[Call] = set()
        self.launchers: list[Call] = []
        """The paused calls whose subagents this run resumes."""
        self.subagent_ended = False
        self._undecided: dict[Call, ToolApprovalItem] = {}

    def take_over(self, last_response: Sequence[Item], outputs: Sequence[Item], asked: list[ToolApprovalItem]) -> None:
        """Take over the calls that wait in a saved state: those `asked` about, and the launchers of their agents."""
        for approval, item in zip(asked, as_items(each.raw_item for each in asked), strict=True):
            self._undecided[self._waiting(item)] = approval
        done = {blocks.result_id(item) for item in outputs} | {each.call_id for each in asked}
        for item in last_response:
            if item.get("type") == "function_call" and item["call_id"] not in done:
                self.launchers.append(self._waiting(item))
        for call in self.run.open_calls if asked else ():
            if call not in self.awaited:  # only the log shows a subagent's own launchers
                self.launchers.append(call)
                self.awaited[call] = Awaited(call.key, "function_call", None)

    def finish_launchers(self) -> None:
        """Record that the launchers which no hook saw end are over, now that the run's own model is called again."""
        while self.launchers:
            if self.awaited.pop(call := self.launchers.pop(), None):
                call.finish("unknown")

    def see_response(self, context: Context, response: Sequence[Item], causes: Sequence[Cause] | None) -> list[Call]:
        """Record the calls in a model's response, and return those that are for the host to run."""
        requested: list[Call] = []
        for item in response:
            if call_id_of(item) is not None:
                requested.append(call := self.run.call(*_request(item), key=call_id_of(item), causes=causes))
                self.awaited[call] = Awaited(call_id_of(item), item["type"], context)
            elif blocks.is_call(item):
                approved = self._find(context, item.get("approval_request_id"))
                call = approved or self.run.call(*_request(item), key=item.get("id"), causes=causes)
                self._finish_at_provider(call, item)
            elif blocks.is_result(item) and (hosted := self._find(context, blocks.result_id(item))):
                self._finish_at_provider(hosted, item)
        return requested

    def see_outputs(self, context: Context, items: Sequence[Item]) -> None:
        """Settle the calls that no hook has, from the outputs and decisions that the model is given."""
        seen: set[str] = set()
        for item in filter(answers_call, reversed(items) if self.awaited else ()):
            id = item.get("approval_request_id") or blocks.result_id(item)
            call = None if id in seen else self._find(context, id)  # an older call may have had the same id
            seen.add(id)
            if call and item["type"] == APPROVAL_RESPONSE:
                self._review(call, item.get("approve") is True, item.get(TAG), item.get("reason"))
            elif call:
                self._finish_from_output(call, item)

    def adopt(self, items: Sequence[Item]) -> None:
        """Await the calls that a host answers in a run's input, and not through a saved state."""
        answered = {item.get("approval_request_id") or blocks.result_id(item) for item in items if answers_call(item)}
        requests = {call_id_of(item): item for item in items}
        for item in takewhile(answers_call, reversed(items)):
            if id := item.get("approval_request_id"):  # a history at the provider does not say what was asked
                self._waiting(requests.get(id) or {"type": APPROVAL_REQUEST, "id": id, "name": _UNNAMED, "input": {}})
        for call in self.run.open_calls:
            if call.key in answered:
                self.awaited.setdefault(call, Awaited(call.key, "answered_by_host", None))

    def see_decisions(self, context: Context, agent_name: str | None) -> None:
        """Record the decisions on one agent's paused calls, or on every agent's, now that they take effect."""
        for call, item in list(self._undecided.items()):
            if agent_name not in (None, item.agent.name):
                continue
            name, id, namespace = item.tool_name or "", item.call_id or "", item.tool_namespace
            approved = context.get_approval_status(name, id, tool_namespace=namespace, existing_pending=item)
            if approved is not None:
                words = context.get_rejection_message(name, id, tool_namespace=namespace, existing_pending=item)
                self._review(call, approved, None, None if approved else words)

    def see_handoff(self, context: Context) -> None:
        """Record that the handoff which an agent run asked for has been made."""
        for call, each in list(self.awaited.items()):
            if each.kind == "handoff" and (each.context is context or each.context is None):
                del self.awaited[call]
                return call.finish("ok")
        return None

    def about_to_run(self, item: Item, causes: Sequence[Cause] | None) -> Call:
        """Return the call that a function tool is about to run for. If no hook saw its request, record that now."""
        id, name = item["call_id"], item["name"]
        calls = [call for call, each in self.awaited.items() if (each.id, call.name) == (id, name)]
        if len(calls) > 1:  # the ids of different agents may be the same
            calls = [call for call in calls if not call.differs(blocks.arguments_of(item))] or calls
        if not calls:
            return self.run.call(*_request(item), key=id, causes=causes)
        call = next((call for call in calls if causes and list(call.causes) == causes), calls[0])
        del self.awaited[call]
        return call

    def _waiting(self, item: Item) -> Call:
        (name, args), id = _request(item), call_id_of(item)
        call = self.run.open_call(id, name=name, args=args)
        if call is None or call in self.awaited or name not in (call.name, _UNNAMED):
            call = self.run.restate_call(name, args, key=id)
        self.awaited[call] = Awaited(id, item["type"], None)
        return call

    def _find(self, context: Context, id: str | None) -> Call | None:
        own = (call for call, each in self.awaited.items() if each.context is context or each.context is None)
        return next((call for call in own if id is not None and self.awaited[call].id == id), None)

    def _review(self, call: Call, approved: bool, tag: object, words: str | None) -> None:
        if call in self._reviewed:
            return
        self._reviewed.add(call)
        self._undecided.pop(call, None)
        # A callback that decides within the run is not the person who started it.
        id = self.awaited[call].id if call in self.awaited else call.key
        user = self._reviewers.get(id, self._reviewers.get(None)) if self.run.inherited(call) else None
        user = tag if user is None else user
        call.review(user, "approved" if approved else "denied")
        if not approved:
            self.awaited.pop(call, None)
            call.finish("denied")
        if words:
            self.run.add(self.run.conversation.hear(user, words))  # type: ignore[attr-defined]

    def _finish_at_provider(self, call: Call, item: Item) -> None:
        self.awaited.pop(call, None)
        server = item.get("server_label")
        args = blocks.arguments_of(item) if blocks.is_call(item) else None
        _finish(call, blocks.status_of(item), item, args=args, ran_at="provider", meta=server and {"server": server})

    def _finish_from_output(self, call: Call, item: Item) -> None:
        kind = self.awaited.pop(call).kind
        if kind == "answered_by_host" or call in self.launchers:
            _finish(call, None, item, reported=True)
        elif call.running:
            _finish(call, None if kind in _HIDE_FAILURES else blocks.status_of(item), item)
        else:  # a guardrail, a standing rejection, or the SDK itself
            call.finish("not_run", output=blocks.output_of(item), answered_by="middleware")


def _request(item: Item) -> tuple[str, Mapping[str, Any]]:
    return blocks.name_of(item), blocks.arguments_of(item)


def _finish(call: Call, status: str | None, item: Item, **result: Any) -> None:
    output = blocks.output_of(item)
    error = (item.get("error") or output or item.get("status")) if status == "error" else None
    call.finish_in_background(status or "unknown", output=output, error=error, **result)
