"""Takes up a run that was paused on another replica, from what the checkpoint shows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langgraph.types import Interrupt

from hansard.kit import Call, Cause, Conversation, Run
from hansard_langgraph import _interrupts as interrupts
from hansard_langgraph import _messages as messages
from hansard_langgraph import _private as private
from hansard_langgraph._branch import Branch
from hansard_langgraph._private import Stop


def ran_elsewhere(conversation: Conversation, step: int, state: Sequence[object], stop: Stop) -> bool:
    """Return whether a thread that is resumed at `step` has run since this log's last run, and was not only updated."""
    last = conversation.last_meta() or {}
    if not isinstance(logged := last.get("step"), int):
        return not conversation.unfinished()
    if logged == step:  # a subagent can go from one interrupt to the next within one step
        return bool(stop.interrupts and last.get("interrupts")) and set(last["interrupts"]) != stop.interrupts.keys()
    if step < logged or conversation.has_unended_run():
        return False
    left, newest = last.get("message"), next(messages.newest_first(state), None)
    one_update = step == logged + 1 and (newest is None or left == messages.last_reply_id(state))
    return (
        left is None or not (one_update or (newest is not None and newest.id == left)) or not conversation.unfinished()
    )


class Restater:
    """A restater records the calls that a resumed run's nodes are given, each with the interrupt that held it up."""

    def __init__(self, run: Run, stop: Stop) -> None:
        self._run, self._stop = run, stop
        self._restated: Counter[str] = Counter()
        self._moved_on: set[str] = set()
        """The branches whose model has made a request in this run, after which nothing in them is from before it."""

    def note_request(self, branch: Branch) -> None:
        self._moved_on.add(branch.key(None))

    def node_started(self, state: object, branch: Branch, causes: Iterable[Cause] | None) -> list[Call]:
        """Restate what waits in a node's input. Return the calls that the run's decisions are about."""
        if branch.key(None) in self._moved_on:
            return []
        given = self._restate_calls(state, branch, causes)
        interrupt = self._stop.interrupts.pop(Interrupt.from_ns(None, private.task_path(branch.metadata)).id, None)
        if interrupt:
            return interrupts.restate_holds(self._run, interrupt, branch, given, causes)
        if (
            self._stop.at_breakpoint
            and branch.launcher is None
            and branch.metadata.get("langgraph_step") == self._stop.step
        ):
            return interrupts.restate_breakpoint(self._run, given)
        return []

    def _restate_calls(self, state: object, branch: Branch, causes: Iterable[Cause] | None) -> list[Call]:
        """Return the calls in a node's input that have no result, restating those that an earlier node did not have."""
        asked: Sequence[Mapping[str, Any]] = messages.unanswered_calls(state)
        keys: Counter[str] = Counter()
        for each in asked:
            keys[key := branch.key(each["id"])] += 1
            known = [call for call in self._run.open_calls if call.key == key and call.name == each["name"]]
            alone = len(asked) == 1 and not any(not call.running for call in known)
            if keys[key] > self._restated[key] or (alone and branch.kind == "tools" and known):
                self._restated[key] += 1
                self._run.restate_call(each["name"], each["args"], key=key, causes=causes)
        return [call for call in self._run.open_calls if call.key in keys and not call.running]
