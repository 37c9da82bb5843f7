"""Follows one run's tool calls from request to result, and records each review when it takes effect."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, cast

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.errors import ParentCommand
from langgraph.types import Command

from hansard.kit import Call, Cause, Recent, Run, Voice, snapshot
from hansard_langgraph import _messages as messages
from hansard_langgraph._branch import Branch, has_id
from hansard_langgraph._interrupts import Interrupts, ResumeDecision, at_breakpoint, held_by_middleware, is_question
from hansard_langgraph._private import ToolRun
from hansard_langgraph._provider import ProviderCalls

_BY_CODE = "code:"
"""This starts the key of a call that no model asked for."""
_NOT_YET_RUN = (CoroutineType, GeneratorType, AsyncGeneratorType)
"""A function that returns one of these has left its work to a caller, and LangChain does not take it up."""


class ToolCalls:
    """Holds the tool calls of one run, and matches each tool that starts to the request for it."""

    def __init__(self, run: Run, awaited: Recent[str, list[Call]]) -> None:
        self.run = run
        self.provider = ProviderCalls(run, awaited)
        self.doubts: dict[Call, Voice] = {}
        """For a launching call, why its subagent may also be working for someone else."""
        self._first_causes = len(run.causes)
        self._decisions: dict[Call, ResumeDecision] = {}
        """The decisions that have not yet taken effect."""
        self._moved = False
        """Whether it was resumed from somewhere other than its pause, so that the paused calls may be gone."""
        self._inherits = False
        """Whether the run is resumed, and has yet to make a request of its own."""
        self._waiting: dict[str, list[Call]] = {}
        self._tried: dict[str, Call] = {}
        self._pending: dict[str, Mapping[str, Any]] = {}
        self._unplaced: list[ResumeDecision] = []
        self._unseen: set[tuple[str, tuple[Cause, ...]]] = set()
        self._asked_in: object = None
        """The graph node whose model made the latest request."""

    @property
    def waiting(self) -> list[Call]:
        """The calls that were requested in this run and have not started."""
        return [call for calls in self._waiting.values() for call in calls]

    @property
    def expects_results(self) -> bool:
        """Whether a request may still be waiting for its tool."""
        return bool(self._waiting) or self._inherits

    def ran_tools(self) -> bool:
        """Return whether a tool has succeeded in this run."""
        return any(call.status == "ok" for call in self._tried.values())

    def causes_in(self, branch: Branch) -> tuple[Cause, ...] | None:
        """Return what causes a call in `branch`: its launcher and whoever joined since, or None for the run's own."""
        doubts = [doubt] if (doubt := branch.find_doubt()) else []
        if (launcher := branch.launcher) is None:
            return (*self.run.causes, *doubts) if doubts else None
        run = launcher.run
        joined: Sequence[Cause] = run.causes[self._first_causes :] if run is self.run else ()
        if run.inherited(launcher):
            people = {cause.user_id if isinstance(cause, Voice) else cause for cause in run.causes}
            joined = run.causes if len(people) > 1 else ()
        return (launcher, *joined, *doubts, *([self.doubts[launcher]] if launcher in self.doubts else []))

    def resume(
        self,
        decided: dict[Call, ResumeDecision],
        given: list[ResumeDecision],
        pending: list[dict[str, Any]],
        *,
        moved: bool,
    ) -> None:
        """Take the decisions `given`, of which `decided` are tied to calls, and the `pending` calls in the state."""
        self._inherits, self._decisions, self._moved = True, decided, moved
        self._pending = {asked["id"]: snapshot(asked["args"]) for asked in pending}
        if not decided:  # they answer a pause that the log does not show
            some_were_free = len(pending) > len(given)  # and nothing says which
            self._unplaced = [each for each in given if not (some_were_free and each.decision == "approved")]

    def add_decisions(self, decided: dict[Call, ResumeDecision]) -> None:
        """Take decisions that have been tied to restated calls."""
        self._decisions.update(decided)
        if decided:
            self._unplaced = []

    def drop_decisions(self, interrupts: Container[str]) -> None:
        """Forget the decisions on interrupts that have had their answer, since LangGraph ignores another."""
        for call in [call for call in self._decisions if (call.meta or {}).get("interrupt", "") in interrupts]:
            del self._decisions[call]

    def take_decider(self, call: Call) -> object:
        """Return who resumed the run with a decision on `call`, which the caller now records, or None."""
        decision = self._decisions.pop(call, None)
        return decision and decision.user

    def request(self, reply: BaseMessage, branch: Branch, causes: Sequence[Cause] | None = None) -> None:
        """Record every call in a model's reply."""
        self._inherits, self._asked_in = False, branch.node_name
        causes = causes or self.causes_in(branch)
        self.provider.see_reply(reply, causes)
        for asked in messages.tool_calls(reply):
            key = branch.key(asked["id"])
            call = self.run.call(asked["name"], snapshot(asked["args"]), key=key, causes=causes)
            self._waiting.setdefault(key, []).append(call)
            self._tried.pop(key, None)
        for asked in reply.__dict__.get("invalid_tool_calls", ()):
            call = self.run.call(asked["name"], {"unparsed": asked["args"]}, causes=causes)
            call.finish("not_run", error=asked.get("error") or "the arguments could not be parsed")

    def start(self, name: str, args: Mapping[str, Any], call_id: str | None, branch: Branch) -> Call:
        """Return the call that is about to run, whether it was requested in this run, before a pause, or by code."""
        if call_id is None:  # a hand-written node may pass only the arguments
            options = [each for each in self.run.open_calls if each.name == name and branch.owns(each)]
            options = [each for each in options if not (each.running or is_question(each) or each.status == "not_run")]
        else:
            options = self._requests(branch.key(call_id))
        call = self._take(options, name, args) or self._failed_attempt(name, args, call_id, branch)
        call = call or self._take(self._passed_on(name, args, call_id, branch), name, args)
        if call is None:
            key = branch.key(_BY_CODE + name if call_id is None else call_id)
            call = self._unrequested(name, args, key, branch, by_code=call_id is None)
        elif self.run.inherited(call):
            self._review_on_start(call, name, args)
        if call.name != name:
            call = self._swap(call, name, args)
        self._tried[str(call.key) if call_id is None else branch.key(call_id)] = call
        return call

    def tool_ended(self, call: Call) -> None:
        """Record the decision on a question that a tool asked from inside, now that it has ended or paused again."""
        self._review(call)

    def see_results(self, output: object, branch: Branch, given: object) -> None:
        """Settle the calls that got a result in the output of a node, which was `given` an input, with no tool run."""
        for update in messages.updates_in(output):
            for index, message in enumerate(messages.newest_first(messages.payload(update).messages)):
                if message.type == "tool":
                    self._settle(cast(ToolMessage, message), branch, given)
                elif messages.tool_calls(message) or (index and messages.is_reply(message)):
                    break  # older results may be to older calls with the same ids

    def see_unobserved(self, work: list[BaseMessage], branch: Branch, *, doubt: str | None) -> None:
        """Record the calls in `work`, the messages that a node returned from a model that no callback showed."""
        causes = (*(self.causes_in(branch) or self.run.causes), Voice.unknown(doubt)) if doubt else None
        for message in work:
            if messages.is_ai(message):
                self.request(message, branch, causes)
                self._asked_in = None
            elif message.type == "tool":
                self._settle(cast(ToolMessage, message), branch, None)

    def note_unseen(self, places: Iterable[str], branch: Branch) -> None:
        """Record that tools may have been called out of sight in each of these places, once for the same causes."""
        for where in places:
            if (noted := (where, (causes := self.causes_in(branch)) or self.run.causes)) not in self._unseen:
                self._unseen.add(noted)
                self.run.unseen_calls(where, causes=causes)

    def conclude(self, pause: Interrupts | None, *, failed: bool) -> None:
        """Record the decisions that took effect although their call never started.

        A node keeps the decision that it was given even if it then `failed`, and ignores any later one.
        """
        for call, given in list(self._decisions.items()):
            if failed and held_by_middleware(call):
                continue
            if is_question(call) and not self._moved:
                self._review(call)
                call.finish("denied" if given.decision == "denied" else "ok")
            elif not (self._moved or at_breakpoint(call) or (pause and pause.repeats(call))):
                self._review(call)
                if given.decision == "denied":
                    call.finish("denied")

    def _requests(self, key: str) -> list[Call]:
        """Return the requests with this key that have not started: this run's, or else those that it took over."""
        if requested := self._waiting.get(key):
            return requested
        if not (found := self.run.open_call(key, name="")):
            return []
        earlier = [call for call in self.run.open_calls if call.key == found.key and self.run.inherited(call)]
        return [call for call in earlier if not call.running]

    def _take(
        self, options: list[Call], name: str | None, args: Mapping[str, Any] | None, *, refused: bool = False
    ) -> Call | None:
        """Choose the request that fits best, since ids can be blank or repeated, and stop counting it as waiting."""

        def fit(call: Call) -> tuple[bool, ...]:
            given = self._decisions.get(call)
            was_refused = given is not None and given.decision in ("denied", "responded")
            as_edited = given is not None and given.args == args
            same_args = args is not None and (as_edited or not call.unreviewed(args))
            return call.status != "not_run", was_refused == refused, call.name == name, same_args

        if not options:
            return None
        call = options[0] if len(options) == 1 else max(reversed(options), key=fit)
        for key, requested in self._waiting.items():
            if call in requested:
                requested.remove(call)
                if not requested:
                    del self._waiting[key]
                break
        return call

    def _failed_attempt(self, name: str, args: Mapping[str, Any], call_id: str | None, branch: Branch) -> Call | None:
        """Return the request that is tried again after it failed in this run, which stays one action."""
        if call_id is None:
            tried = [call for key, call in self._tried.items() if branch.owns(call) and not key.startswith(_BY_CODE)]
        else:
            tried = [call] if (call := self._tried.get(branch.key(call_id))) else []
        failed = [call for call in tried if call.status in ("error", "cancelled") and not call.running]
        return next((call for call in failed if call.name == name and not call.unreviewed(args)), None)

    def _passed_on(self, name: str, args: Mapping[str, Any], call_id: str | None, branch: Branch) -> list[Call]:
        """Return the requests that may have reached a tool under another id, or from another subgraph.

        Only those with the causes that a new action would have are taken, so that no call changes hands.
        """
        if call_id is not None and branch.key(call_id) in self._tried:
            return []
        causes = self.causes_in(branch) or self.run.causes
        idle = [call for call in self.run.open_calls if not (call.running or is_question(call))]
        alike = [call for call in idle if call.name == name and call.status != "not_run" and call.causes == causes]
        return [call for call in alike if not call.unreviewed(args) or (call_id and has_id(call, call_id))]

    def _unrequested(self, name: str, args: Mapping[str, Any], key: str, branch: Branch, *, by_code: bool) -> Call:
        """Record a call that is run again, one made by code, or one whose request this log does not hold."""
        attempt = None if by_code else self._tried.get(key) or self.run.settled_call(key)
        causes: Sequence[Cause] | None = self.causes_in(branch)
        foreign = self._inherits and not attempt and not by_code
        if foreign and not self.run.restating:
            causes = (*(causes or self.run.causes), Voice.unknown("the request for this call is not in the log"))
        record = self.run.restate_call if foreign and self.run.restating else self.run.call
        call = record(name, args, key=key, causes=causes)
        if attempt and attempt.edit:
            call.review(attempt.edit[0], "edited", attempt.edit[1])
        elif attempt and self.run.inherited(attempt) and attempt.differs(args):
            call.review(None, "edited", args)
        elif foreign:
            edits = [given for given in self._unplaced if given.args is not None and not call.differs(given.args)]
            if fitting := edits or [given for given in self._unplaced if given.decision == "approved"]:
                self._decisions[call] = fitting[0]
                self._unplaced.remove(fitting[0])
                self._review(call, args)
        return call

    def _review_on_start(self, call: Call, name: str, args: Mapping[str, Any]) -> None:
        """Record the decision on a call that starts, and any other change to it, in the order that they happened."""
        inside = (call.meta or {}).get("inside")  # the tool itself asks, so it has yet to read the decision
        given = None if inside else self._decisions.get(call)
        changed = call.name != name or call.unreviewed(args)
        if given and given.args is not None and held_by_middleware(call):  # the edit is whole, and may not be what runs
            self._review(call)
            return
        if given and (given.decision == "edited" or (changed and given.words)):
            self._decisions[call], changed = replace(given, decision="edited"), False
        elif changed and args in self._pending.values():  # the state held the change before the decision came
            call.review(None, "edited", args)
            changed = False
        if not inside:
            self._review(call, args)
        if changed:
            call.review(None, "edited", args)

    def _review(self, call: Call, args: Mapping[str, Any] | None = None) -> None:
        given = self._decisions.pop(call, None)
        if given is None:
            return
        edited = given.args if args is None else args
        if given.decision != "edited":
            call.review(given.user, given.decision)
        else:
            call.review(given.user, "edited" if edited is not None else "responded", edited)

    def _swap(self, requested: Call, name: str, args: Mapping[str, Any]) -> Call:
        """Record a tool that runs in place of the one requested as an action of its own, so that a search finds it."""
        requested.finish("not_run", output=f"{name} ran in its place")
        self.run.forget(requested)
        call = self.run.call(name, args, key=requested.key, causes=requested.causes)
        if requested.edit:
            call.review(requested.edit[0], "edited", requested.edit[1])
        return call

    def _settle(self, result: ToolMessage, branch: Branch, node_input: object) -> None:
        """Record a result for which no tool was seen to run."""
        key = branch.key(result.tool_call_id)
        if key in self._tried:
            return
        by_reviewer = result.additional_kwargs.get("lc_source") == "hitl_interrupt_decision"
        if branch.kind == "middleware" and self._inherits and result.status == "error":  # older langchain marks none
            by_reviewer = by_reviewer or any(given.decision == "denied" for given in self._unplaced)
        asked = messages.pending_calls(node_input, ())
        args = asked[0].get("args") if len(asked) == 1 else None
        options = self._requests(key)[::-1]  # results with the same id come in the order of their requests
        call = self._take(options if branch.kind == "remote" else options[::-1], result.name, args, refused=True)
        if call is None and by_reviewer and self._inherits:
            args = self._pending.get(result.tool_call_id, {})
            record = self.run.restate_call if self.run.restating else self.run.call
            call = record(result.name or "?", args, key=key, causes=self.causes_in(branch))
        if call is None:
            return
        self.run.forget(call)
        if not self._requests(key):
            self._tried[key] = call
        if by_reviewer and call not in self._decisions:
            user = self._unplaced[0].user if self._unplaced else None
            self._decisions[call] = ResumeDecision(user, "denied" if result.status == "error" else "responded")
        given = self._decisions.get(call)
        self._review(call)
        if given and given.decision in ("denied", "responded"):
            call.finish("denied" if given.decision == "denied" else "not_run", output=result.content)
        else:
            _finish_unobserved(call, result, branch, by_model_node=branch.node_name == self._asked_in == "model")


def outcome(output: object, error: BaseException | None, seen: ToolRun) -> tuple[str, dict[str, Any]]:
    """Return the status and the result of a tool that ran. A failure counts however it is wrapped."""
    result: dict[str, Any] = {"args": seen.args, "reported": seen.args is None}
    if isinstance(seen.returned, _NOT_YET_RUN):
        return "unknown", {**result, "output": f"[a {type(seen.returned).__name__} that had not run]"}
    if isinstance(seen.returned, Exception):
        output = seen.returned
    if type(output) is ToolMessage and output.status == "success" and not seen.failed:  # by far the most common
        return "ok", {**result, "output": output.content}
    if isinstance(error, ParentCommand):  # a handoff
        output, error = error.args[0], None
    if isinstance(output, Exception):
        error = output
    if error is not None:
        return "error" if isinstance(error, Exception) else "cancelled", {**result, "error": error}
    parts = output if isinstance(output, list) and output and isinstance(output[0], Command | ToolMessage) else [output]
    parts = [_result_in(part) if isinstance(part, Command) else part for part in parts]
    failed = seen.failed or any(isinstance(part, ToolMessage) and part.status == "error" for part in parts)
    shown = [part.content if isinstance(part, ToolMessage) else part for part in parts]
    result["error" if failed else "output"] = shown[0] if len(shown) == 1 else shown
    return "error" if failed else "ok", result


def _result_in(command: Command[Any]) -> object:
    written = messages.newest_first(messages.payload(command).messages)
    last = next((message for message in written if message.type == "tool"), None)
    return last or {"goto": command.goto, "update": command.update}


def _finish_unobserved(call: Call, result: ToolMessage, branch: Branch, *, by_model_node: bool) -> None:
    """LangGraph's own nodes report every tool that they run, so there a result without a run is middleware's."""
    failed = result.status == "error"
    output, error = (None, result.content) if failed else (result.content, None)
    marked = branch.kind == "code" and "lc_source" in result.additional_kwargs
    if branch.kind in ("tools", "middleware") or marked or (by_model_node and failed):
        call.finish("not_run", output=output, error=error, answered_by="middleware")
    else:
        remote = branch.kind == "remote"
        status = "error" if failed else "ok"
        call.finish(status, output=output, error=error, reported=True, ran_at="remote" if remote else None)
