"""Follows one run's tool calls from the model's request, through any review, to the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai import DeferredToolResults, ToolApproved, ToolDenied
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    NativeToolCallPart,
    NativeToolReturnPart,
    RetryPromptPart,
    ToolCallPart,
    ToolReturnPart,
)

from hansard import UNKNOWN
from hansard.kit import Call, Cause, Run, Subagents, Voice, snapshot
from hansard_pydantic_ai._messages import tag_in, words_in
from hansard_pydantic_ai._speakers import UNTAGGED, Speakers
from hansard_pydantic_ai._tools import provider_request, provider_status

_NOT_AS_REQUESTED = "the history holds a call that the log does not show the model requesting"


@dataclass(eq=False)
class Requested:
    """A requested call joins the model's `part` to its action."""

    part: ToolCallPart
    call: Call
    attempts: int = 0
    reviewed: bool = False


class Calls:
    """Calls records for one agent's run. A subagent's has `causes` of its own, within the `run` that launched it."""

    def __init__(self, run: Run, speakers: Speakers, causes: list[Cause] | None = None) -> None:
        self.run, self.speakers, self.causes = run, speakers, causes
        self._requested: list[Requested] = []
        """The calls whose results the model has not been given."""
        self._at_provider: list[tuple[NativeToolCallPart, Call]] = []
        self._decisions = DeferredToolResults()

    def add_causes(self, voices: Sequence[Voice]) -> None:
        """Make more people candidates for what is requested from now on."""
        if self.causes is not None:
            self.causes += voices
        elif voices:
            self.run.add(*voices)

    def record(self, name: str, args: Mapping[str, Any], key: str | None) -> Call:
        """Record a request."""
        return self.run.call(name, snapshot(args), key=key, causes=self.causes)

    def request(self, part: ToolCallPart) -> Requested:
        """Record the request for a tool that runs in this process."""
        self._requested.append(Requested(part, self.record(part.tool_name, part.args_as_dict(), part.tool_call_id)))
        return self._requested[-1]

    def read_provider_calls(self, response: ModelResponse) -> None:
        """Record the calls that the provider made for a response, and the results that it reports."""
        for part in response.parts:
            if isinstance(part, NativeToolCallPart):
                self._at_provider.append((part, self.record(*provider_request(part), part.tool_call_id)))
            elif isinstance(part, NativeToolReturnPart):
                same_id = [each for each in self._at_provider if each[0].tool_call_id == part.tool_call_id]
                if found := next((each for each in same_id if each[0].tool_name == part.tool_name), None):
                    self._at_provider = [each for each in self._at_provider if each is not found]
                call = found[1] if found else self.record(part.tool_name, {}, part.tool_call_id)
                status, server = provider_status(part), part.tool_name.partition(":")[2]
                error, meta = part.content if status == "error" else None, {"server": server} if server else None
                call.finish_in_background(status, output=part.content, error=error, ran_at="provider", meta=meta)

    def read_unrecorded(self, messages: Sequence[ModelMessage], launcher: Call, subagents: Subagents) -> None:
        """Record the calls in the messages of an agent that lacks the capability, and that it may have made others."""
        own = [message for message in messages if message.run_id == messages[-1].run_id]
        # Nothing shows whether the tool started it, or a worker that serves others too.
        is_own_job = subagents.claim([words.text for message in messages for words in words_in(message)])
        causes: list[Cause] = [launcher] if is_own_job else [launcher, Voice.unknown(UNTAGGED)]
        waiting: dict[str, list[Call]] = {}
        for part in (part for message in own for part in message.parts):
            if isinstance(part, ToolCallPart):
                call = self.run.call(part.tool_name, part.args_as_dict(), key=part.tool_call_id, causes=causes)
                waiting.setdefault(part.tool_call_id, []).append(call)
            elif isinstance(part, ToolReturnPart | RetryPromptPart) and waiting.get(part.tool_call_id):
                waiting[part.tool_call_id].pop(0).finish_in_background("unknown", output=part.content, reported=True)
        for call in (call for calls in waiting.values() for call in calls):
            call.finish("unknown", reported=True)
        self.run.unseen_calls(f"an agent that {launcher.name} ran", causes=causes)

    def resume(self, waiting: Sequence[ToolCallPart], decisions: DeferredToolResults | None) -> None:
        """Take over the calls that an earlier run left waiting."""
        self._decisions = decisions or self._decisions
        for part in waiting:
            name, args, key = part.tool_name, part.args_as_dict(), part.tool_call_id
            call = self.run.open_call(key, name=name, args=args)
            if call is None or call.name != name or any(call is each.call for each in self._requested):
                doubt = [] if self.run.restating else [Voice.unknown(_NOT_AS_REQUESTED)]
                causes = [*(self.causes or self.run.causes), *doubt] if doubt else self.causes
                call = self.run.restate_call(name, snapshot(args), key=key, causes=causes)
            elif call.differs(args):
                call.revise([*call.causes, Voice.unknown(_NOT_AS_REQUESTED)], _NOT_AS_REQUESTED)
            self._requested.append(Requested(part, call))

    def find(self, part: ToolCallPart) -> Requested:
        """Return the request that is about to run. Ids may be blank or repeated, so the part itself is tried first."""
        alike = self._alike(part.tool_call_id, part.tool_name)
        may_run = [each for each in alike if each.call.status in (None, "paused", "not_run") and not each.call.running]
        failed = [each for each in alike if each.call.status == "error" and not each.call.running]
        same = [each for each in [*may_run, *failed] if each.part is part]
        same = same or [each for each in may_run if each.part.args == part.args]
        if not same and not any(each.part is part for each in alike):
            same = may_run or failed  # a reviewer's edit makes a new part
        return same[0] if same else self.request(part)

    def has(self, part: ToolCallPart) -> bool:
        """Return whether a request with this id and name is on record."""
        return bool(self._alike(part.tool_call_id, part.tool_name))

    def note_approval(self, part: ToolCallPart, metadata: object) -> None:
        """Record, once, that a call has been approved."""
        requested = self.find(part)
        decision = self._decisions.approvals.get(part.tool_call_id)
        if isinstance(decision, ToolApproved):
            edit = decision.override_args
        else:  # True, or a handler decided during the run
            edit = part.args_as_dict() if decision is None else None
        if not requested.reviewed:
            requested.reviewed, call = True, requested.call
            edit = edit if edit is not None and call.differs(edit) else None
            call.review(self._reviewer(part.tool_call_id, metadata), "approved" if edit is None else "edited", edit)

    def read_results(self, message: ModelMessage) -> None:
        """Give a result to each call that the model is being answered about, and whose tool was not seen to end."""
        for part in message.parts:
            if part.part_kind not in ("tool-return", "retry-prompt"):
                continue
            for requested in self._alike(part.tool_call_id, part.tool_name)[:1]:
                self._requested.remove(requested)
                if requested.call.status in (None, "paused", "not_run") and not requested.call.running:
                    outcome = part.outcome if isinstance(part, ToolReturnPart) else "retried"
                    self._finish_unseen(requested, outcome, part.content, getattr(part, "answered_by", None))

    def close(self) -> None:
        """Record what is known of calls that the run's end cut short."""
        for _, call in self._at_provider:
            call.finish("unknown", ran_at="provider")

    def _alike(self, id: str, name: str | None) -> list[Requested]:
        return [each for each in self._requested if (each.part.tool_call_id, each.part.tool_name) == (id, name)]

    def _finish_unseen(self, requested: Requested, outcome: str, content: Any, answered_by: str | None) -> None:
        call, id = requested.call, requested.part.tool_call_id
        reviewer = self._reviewer(id, None, answered_by)
        if outcome == "denied":
            if id in self._decisions.approvals or answered_by:
                call.review(reviewer, "denied")
            self._hear(reviewer, None if content == ToolDenied().message else content)
            call.finish("denied", error=content)
        elif id in self._decisions.calls or (call.status == "paused" and not requested.reviewed):
            if reviewer != UNKNOWN:
                call.review(reviewer, "responded")
                self._hear(reviewer, content)
            ok = outcome == "success"
            call.finish_in_background(
                "ok" if ok else "error", output=content if ok else None, error=None if ok else content, reported=True
            )
        elif outcome == "success" and not (isinstance(content, str) and content.startswith("Tool not executed")):
            call.finish_in_background(output=content, answered_by="middleware")
        else:
            call.finish("not_run", error=content)
        self.run.forget(call)

    def _hear(self, reviewer: str, words: object) -> None:
        if words:
            self.add_causes([self.speakers.conversation.hear(reviewer, str(words))])

    def _reviewer(self, id: str, metadata: object, answered_by: str | None = None) -> str:
        """Return who decided on a call. The run's caller counts only for a decision that they brought with them."""
        decisions, speakers = self._decisions, self.speakers
        caller = speakers.caller if id in decisions.approvals or id in decisions.calls else None
        if caller and speakers.authenticated:
            return caller
        named = (
            tag_in(metadata or decisions.metadata.get(id)),
            answered_by or getattr(decisions, "answered_by", {}).get(id),
            caller,
        )
        return self.run.kit.user(next((user for user in named if user is not None), None))
