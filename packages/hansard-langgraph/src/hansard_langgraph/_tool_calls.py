"""Follows one run's tool calls from request to result, and records each review when it takes effect."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.errors import ParentCommand
from langgraph.types import Command

from hansard import UNKNOWN
from hansard.kit import Call, Cause, Run, Voice
from hansard_langgraph import _messages as messages
from hansard_langgraph._branch import Branch
from hansard_langgraph._interrupts import Interrupts, ResumeDecision, at_breakpoint, held_by_middleware, is_question

_BY_PROVIDER = {"ran_at": "provider"}


class ToolCalls:
    """Holds the tool calls of one run, and matches each tool that starts to the request for it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.first_causes = len(run.causes)
        """How many causes the run began with."""
        self.doubts: dict[Call, Voice] = {}
        """For a launching call, why its subagent may also be working for someone else."""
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
        self._at_provider: dict[str, Call] = {}
        self._ran_with: dict[Call, Mapping[str, Any]] = {}

    @property
    def waiting(self) -> list[Call]:
        """The calls that were requested in this run and have not started."""
        return [call for calls in self._waiting.values() for call in calls]

    def causes_in(self, branch: Branch) -> tuple[Cause, ...] | None:
        """Return what causes a call in `branch`: its launcher and whoever joined since, or None for the run's own."""
        if (launcher := branch.launcher) is None:
            return None
        run = launcher.run
        joined: Sequence[Cause] = run.causes[self.first_causes :] if run is self.run else ()
        if run.inherited(launcher):
            people = {cause.user_id if isinstance(cause, Voice) else cause for cause in run.causes}
            joined = run.causes if len(people) > 1 else ()
        return (launcher, *joined, *([self.doubts[launcher]] if launcher in self.doubts else []))

    def resume(
        self,
        decided: dict[Call, ResumeDecision],
        given: list[ResumeDecision],
        pending: list[dict[str, Any]],
        *,
        moved: bool,
    ) -> None:
        """Take the answers `given`, of which `decided` are tied to calls, and the `pending` calls in the state."""
        self._inherits, self._decisions, self._moved = True, decided, moved
        self._pending = {asked["id"]: asked["args"] for asked in pending}
        if not decided:  # they answer a pause that the log does not show
            some_were_free = len(pending) > len(given)  # and nothing says which
            self._unplaced = [each for each in given if not (some_were_free and each.decision == "approved")]

    def request(self, reply: BaseMessage, branch: Branch) -> None:
        """Record every call in a model's reply."""
        self._inherits = False
        for asked in messages.tool_calls(reply):
            key = branch.key(asked["id"])
            call = self.run.call(asked["name"] or "?", asked["args"], key=key, causes=self.causes_in(branch))
            self._waiting.setdefault(key, []).append(call)
            self._tried.pop(key, None)
        for asked in getattr(reply, "invalid_tool_calls", ()):
            call = self.run.call(asked["name"] or "?", {"unparsed": asked["args"]}, causes=self.causes_in(branch))
            call.finish("not_run", error=asked.get("error") or "the arguments could not be parsed")
        if isinstance(reply.content, list):
            self._by_provider(reply, branch)

    def start(self, name: str, args: Mapping[str, Any], call_id: str | None, branch: Branch) -> Call:
        """Return the call that is about to run, whether it was requested in this run, before a pause, or by code."""
        key = branch.key(call_id or f"code:{name}")
        call = self._take(key, args)
        if call is None:
            call = self._unrequested(name, args, key, branch, by_code=call_id is None)
        elif self.run.inherited(call):
            self._review_on_start(call, name, args)
        if call.name != name:
            call = self._swap(call, name, args)
        self._tried[key], self._ran_with[call] = call, args
        return call

    def finish(self, call: Call, output: object = None, error: BaseException | None = None) -> None:
        args = self._ran_with.pop(call, None)
        self._review(call)
        if isinstance(error, ParentCommand):  # a handoff
            output, error = error.args[0], None
        if error is not None:
            call.finish("error" if isinstance(error, Exception) else "cancelled", error=error, args=args)
            return
        if isinstance(output, Command):
            last = next(messages.newest_first(messages.payload(output).messages), None)
            output = last if isinstance(last, ToolMessage) else {"goto": output.goto, "update": output.update}
        if isinstance(output, ToolMessage) and output.status == "error":
            call.finish("error", error=output.content, args=args)
        else:
            call.finish(output=output.content if isinstance(output, ToolMessage) else output, args=args)

    def interrupted(self, call: Call) -> None:
        """Record the answer to an earlier question of a tool that has paused again."""
        self._review(call)

    def see_results(self, output: object, branch: Branch) -> None:
        """Settle the calls that got a result in a node's output without their tool having started."""
        if not (self._waiting or self._inherits):
            return
        for update in output if isinstance(output, list) and output and isinstance(output[0], Command) else [output]:
            for index, message in enumerate(messages.newest_first(messages.payload(update).messages)):
                if message.type == "tool":
                    self._settle(cast(ToolMessage, message), branch)
                elif messages.tool_calls(message) or (index and messages.is_reply(message)):
                    break  # older results may be to older calls with the same ids

    def conclude(self, pause: Interrupts | None, *, failed: bool) -> None:
        """Record the answers that took effect although their call never started.

        A node keeps the answer that it was given even if it then `failed`, and ignores any later one.
        """
        for call, answer in list(self._decisions.items()):
            if failed and held_by_middleware(call):
                continue
            if is_question(call) and not self._moved:
                self._review(call)
                call.finish("denied" if answer.decision == "denied" else "ok")
            elif not (self._moved or at_breakpoint(call) or (pause and pause.repeats(call))):
                self._review(call)
                if answer.decision == "denied":
                    call.finish("denied")

    def _take(self, key: str, args: Mapping[str, Any] | None = None) -> Call | None:
        if requested := self._waiting.get(key):
            same = [call for call in requested if args is not None and len(requested) > 1 and not call.differs(args)]
            call = (same or requested)[-1]
            requested.remove(call)
            if not requested:
                del self._waiting[key]
            return call
        earlier = self.run.open_call(key)
        return earlier if earlier and self.run.inherited(earlier) and not earlier.running else None

    def _unrequested(self, name: str, args: Mapping[str, Any], key: str, branch: Branch, *, by_code: bool) -> Call:
        """Record a retry, a call made by code, or one whose request this log does not hold."""
        attempt = None if by_code else self._tried.get(key) or self.run.settled_call(key)
        causes: Sequence[Cause] | None = self.causes_in(branch)
        foreign = self._inherits and not attempt and not by_code
        if foreign and not any(isinstance(cause, Voice) and cause.user_id == UNKNOWN for cause in self.run.causes):
            causes = (*(causes or self.run.causes), Voice.unknown("the request for this call is not in the log"))
        call = self.run.call(name, args, key=key, causes=causes)
        if attempt and attempt.edit:
            call.review(attempt.edit[0], "edited", args)
        elif attempt and self.run.inherited(attempt) and attempt.differs(args):
            call.review(None, "edited", args)
        elif foreign:
            edits = [answer for answer in self._unplaced if answer.args is not None and not call.differs(answer.args)]
            if fitting := edits or [answer for answer in self._unplaced if answer.decision == "approved"]:
                self._decisions[call] = fitting[0]
                self._unplaced.remove(fitting[0])
                self._review(call, args)
        return call

    def _review_on_start(self, call: Call, name: str, args: Mapping[str, Any]) -> None:
        answer = self._decisions.get(call)
        inside = (call.meta or {}).get("inside")  # the tool itself asks, so it has yet to read the answer
        changed = call.name != name or call.unreviewed(args)
        if answer and not inside and (answer.decision == "edited" or (changed and answer.words)):
            self._decisions[call] = replace(answer, decision="edited")
        elif changed:
            call.review(None, "edited", args)
        if not inside:
            self._review(call, args)

    def _review(self, call: Call, args: Mapping[str, Any] | None = None) -> None:
        answer = self._decisions.pop(call, None)
        if answer is None:
            return
        edited = answer.args if args is None else args
        if answer.decision != "edited":
            call.review(answer.user, answer.decision)
        else:
            call.review(answer.user, "edited" if edited is not None else "responded", edited)

    def _swap(self, requested: Call, name: str, args: Mapping[str, Any]) -> Call:
        """Record a tool that runs in place of the one requested as an action of its own, so that a search finds it."""
        requested.finish("not_run", output=f"{name} ran in its place")
        self.run.forget(requested)
        call = self.run.call(name, args, key=requested.key, causes=requested.causes)
        if requested.edit:
            call.review(requested.edit[0], "edited", args)
        return call

    def _settle(self, result: ToolMessage, branch: Branch) -> None:
        key = branch.key(result.tool_call_id)
        if key in self._tried:
            return
        by_reviewer = result.additional_kwargs.get("lc_source") == "hitl_interrupt_decision"
        call = self._take(key)
        if call is None and by_reviewer and self._inherits:
            args = self._pending.get(result.tool_call_id, {})
            call = self.run.call(result.name or "?", args, key=key, causes=self.causes_in(branch))
        if call is None:
            return
        if key not in self._waiting:
            self._tried[key] = call
        if by_reviewer and call not in self._decisions:
            user = self._unplaced[0].user if self._unplaced else None
            self._decisions[call] = ResumeDecision(user, "denied" if result.status == "error" else "responded")
        answer = self._decisions.get(call)
        self._review(call)
        if answer and answer.decision == "denied":
            call.finish("denied", output=result.content)
        elif result.status == "error":
            call.finish("not_run", error=result.content)
        else:  # unless a person gave it, the result is from a tool that ran where callbacks do not reach
            call.finish("not_run" if answer and answer.decision == "responded" else "ok", output=result.content)
        self.run.forget(call)

    def _by_provider(self, reply: BaseMessage, branch: Branch) -> None:
        blocks: list[Any] = reply.content_blocks
        for block in blocks:
            if block["type"] == "server_tool_call":
                args = block.get("args") or {}
                ran = self.run.call(block.get("name") or "?", args, causes=self.causes_in(branch))
                self.run.forget(ran)  # it has run, whether or not a result comes
                self._at_provider[block.get("id")] = ran
            elif block["type"] == "server_tool_result" and (call := self._at_provider.pop(block["tool_call_id"], None)):
                status = "error" if block.get("status") == "error" else "ok"
                call.finish(status, output=block.get("output"), meta=_BY_PROVIDER)
