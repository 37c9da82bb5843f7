"""Reads resume decisions, and ties each interrupt and each decision to the calls that it concerns.

The tie is kept in the `meta` of a call's `paused` result, so that any process can take up the run.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from langgraph.types import Interrupt

from hansard.kit import Call, Cause, Run, snapshot
from hansard_langgraph._branch import Branch
from hansard_langgraph._messages import USER_ID, describe

QUESTION = "interrupt:"
"""This starts the key of an action that stands for an interrupt which holds up no tool call."""
_BREAKPOINT = "breakpoint"

Decision = Literal["approved", "denied", "responded", "edited"]

_DECISIONS: dict[str, Decision] = {
    **dict.fromkeys(("approve", "approved", "accept", "continue", "confirm", "yes", "y", "ok", "true"), "approved"),
    **dict.fromkeys(("reject", "rejected", "deny", "denied", "cancel", "no", "n", "false"), "denied"),
    **dict.fromkeys(("respond", "response"), "responded"),
    "edit": "edited",
}
_DECISION_KEYS = ("type", "decision", "action", "approved", "approve")
_is_interrupt_id = re.compile("[0-9a-f]{32}").fullmatch


@dataclass(frozen=True)
class ResumeDecision:
    """A resume decision is what one person answered to one interrupt, or to one call in it."""

    user: object
    decision: Decision
    words: str | None = None
    """Whatever they gave besides a plain yes or no, which may steer what happens next."""
    args: Mapping[str, Any] | None = None
    """The arguments that they asked for in an edit."""


def read_decisions(resume: object, user: object) -> dict[str | None, list[ResumeDecision]]:
    """Return the decisions in a `Command.resume` by interrupt id, or under None if the host named no interrupt."""
    if resume is None:
        return {}
    if isinstance(resume, dict) and all(isinstance(key, str) and _is_interrupt_id(key) for key in resume):
        return {key: _read_each(value, user) for key, value in resume.items()}
    return {None: _read_each(resume, user)}


def _read_each(value: object, user: object) -> list[ResumeDecision]:
    if isinstance(value, dict) and isinstance(decisions := value.get("decisions"), list):
        return [_read_one(decision, user or value.get(USER_ID)) for decision in decisions]
    return [_read_one(value, user)]


def _read_one(value: object, user: object) -> ResumeDecision:
    if not isinstance(value, dict):
        decision = _decision(value)
        plain = decision in ("approved", "denied")
        return (
            ResumeDecision(user, decision) if decision and plain else ResumeDecision(user, "responded", describe(value))
        )
    rest = {key: item for key, item in value.items() if item not in (None, "")}
    tag = rest.pop(USER_ID, None)
    key = next((key for key in _DECISION_KEYS if _decision(rest.get(key))), None)
    decision = _decision(rest.pop(key, None)) or "responded"
    args = None
    if decision == "edited":
        action = rest.pop("edited_action", None)
        args = (action if isinstance(action, dict) else rest).get("args")
    return ResumeDecision(
        user or tag, decision, describe(rest) if rest else None, snapshot(args) if isinstance(args, dict) else None
    )


def _decision(value: object) -> Decision | None:
    return _DECISIONS.get(str(value).strip().lower()) if isinstance(value, str | bool) else None


class Interrupts:
    """Collects the interrupts that one run raised, and records what each of them holds up."""

    def __init__(self) -> None:
        self.checkpoint: str | None = None
        self._raised: dict[str, tuple[Interrupt, Branch, Call | None]] = {}

    def notice(self, interrupts: Iterable[Interrupt], branch: Branch, call: Call | None = None) -> None:
        """Note where interrupts came from. Each is reported at every level that it passes, starting at its source."""
        for interrupt in interrupts:
            self._raised.setdefault(interrupt.id, (interrupt, branch, call))

    def record(self, run: Run, step: int, causes_in: Callable[[Branch], Iterable[Cause] | None]) -> None:
        """Give each open call a `paused` result that says what it waits for. `step` is the last node's."""
        holds: dict[Call, dict[str, Any]] = {}
        held: dict[Call, dict[str, Any]]
        for interrupt, branch, call in self._raised.values():
            held = {call: {"inside": True}} if call else _held_by(interrupt.value, branch, _waiting(run, holds))
            if not held:
                key, causes = QUESTION + interrupt.id, causes_in(branch)
                held = {_question(run, branch.node_name, {"value": interrupt.value}, key, causes): {}}
            holds.update({call: {"interrupt": interrupt.id, **hold} for call, hold in held.items()})
        if not self._raised:
            calls = _waiting(run, holds) or [_question(run, _BREAKPOINT, {}, QUESTION + _BREAKPOINT, None)]
            holds = {call: {"interrupt": _BREAKPOINT} for call in calls}
        for call in run.open_calls:
            meta = {**holds.get(call, {}), "checkpoint": self.checkpoint, "step": step + (not self._raised)}
            if (call in holds or call.status != "not_run") and (call.status, call.meta) != ("paused", meta):
                call.finish("paused", meta=meta)

    @property
    def ids(self) -> list[str]:
        return list(self._raised)

    def repeats(self, call: Call) -> bool:
        """Whether the interrupt that held up `call` was raised again."""
        return (call.meta or {}).get("interrupt") in self._raised


def _waiting(run: Run, taken: Mapping[Call, object]) -> list[Call]:
    """The calls that have not started, and that no run has given up on."""
    calls = [call for call in run.open_calls if not call.running and call not in taken and not is_question(call)]
    return [call for call in calls if call.status != "not_run"]


def _held_by(value: object, branch: Branch, waiting: list[Call]) -> dict[Call, dict[str, Any]]:
    here = [call for call in waiting if branch.owns(call)]
    request = value if isinstance(value, dict) else {}
    if request.get("type") == "tool_approval":
        key = branch.key(request.get("tool_call_id"))
        return {call: {"position": 0} for call in here if call.key == key}
    if not isinstance(request.get("action_requests"), list):
        return {call: {} for call in here}
    held: dict[Call, dict[str, Any]] = {}
    for position, action in enumerate(request["action_requests"]):
        named = [call for call in here if call not in held and call.name == action.get("name")]
        if same := [call for call in named if not call.unreviewed(action.get("args", {}))] or named:
            held[same[0]] = {"position": position}
    return held


def _question(run: Run, name: str, args: dict[str, Any], key: str, causes: Iterable[Cause] | None) -> Call:
    return run.open_call(key) or run.call(name, args, key=key, kind="interrupt", causes=causes)


def restate_holds(
    run: Run, interrupt: Interrupt, branch: Branch, given: list[Call], causes: Iterable[Cause] | None
) -> list[Call]:
    """Tie an interrupt that a node raised on another replica to those of its calls that it held up, and return them."""
    held = _held_by(interrupt.value, branch, given)
    if not held:
        args, key = {"value": interrupt.value}, QUESTION + interrupt.id
        held = {run.restate_call(branch.node_name, args, key=key, kind="interrupt", causes=causes): {}}
    for call, hold in held.items():
        inside = {"inside": True} if branch.kind == "tools" and not hold and not is_question(call) else {}
        call.meta = {"interrupt": interrupt.id, **hold, **inside}
    return list(held)


def restate_breakpoint(run: Run, given: list[Call]) -> list[Call]:
    """Do as `restate_holds` does, for a breakpoint."""
    key = QUESTION + _BREAKPOINT
    held = given or [run.open_call(key) or run.restate_call(_BREAKPOINT, {}, key=key, kind="interrupt")]
    for call in held:
        call.meta = {"interrupt": _BREAKPOINT}
    return held


def at_breakpoint(call: Call) -> bool:
    return (call.meta or {}).get("interrupt") == _BREAKPOINT


def held_by_middleware(call: Call) -> bool:
    """Whether the review middleware holds it up. That fails the run on a decision that it does not allow."""
    return "position" in (call.meta or {})


def is_question(call: Call) -> bool:
    return (call.key or "").startswith(QUESTION)


def overtaken(run: Run, checkpoint: str | None, step: int) -> list[Call]:
    """The calls of pauses other than the one that is resumed. No answer may be taken to be about them.

    LangGraph 1.1 reports no `checkpoint`, so there a pause is known by its `step`.
    """
    places = {call: (hold.get("checkpoint"), hold.get("step")) for call, hold in _holds(run).items()}
    latest = next(reversed(places.values()), None) if run.left_off and run.left_off.status == "paused" else None
    current = next(
        (place for place in places.values() if place[0] == checkpoint and (checkpoint or place[1] == step)), latest
    )
    return [call for call, place in places.items() if place != current]


def has_moved(run: Run, checkpoint: str | None, step: int, chosen: bool) -> bool:
    """Whether a resumed run starts somewhere other than where it left off. The host may have `chosen` where."""
    stale = overtaken(run, checkpoint, step)
    holds = [hold for call, hold in _holds(run).items() if call not in stale]
    if checkpoints := {hold.get("checkpoint") for hold in holds} - {None}:
        return checkpoint not in checkpoints
    if steps := {hold["step"] for hold in holds if "step" in hold}:
        return step not in steps
    if chosen or run.left_off is None:
        return chosen
    # A run that fails reports no checkpoint, but an update takes a step. A killed one does not even leave its step.
    return (run.left_off.meta or {}).get("step") != step - 1


def _holds(run: Run) -> dict[Call, Mapping[str, Any]]:
    return {call: call.meta for call in run.open_calls if call.meta and _is_hold(call.status, call.meta)}


def _is_hold(status: str | None, meta: Mapping[str, Any]) -> bool:
    """A pause that a new message abandoned can still be resumed from its checkpoint."""
    return status == "paused" or "checkpoint" in meta


def decided(
    calls: Iterable[Call], given: Mapping[str | None, list[ResumeDecision]], resumer: object
) -> dict[Call, ResumeDecision]:
    """The answer for each paused call that has one. To carry on past a breakpoint is to approve."""
    found = {}
    for call in calls:
        hold = call.meta or {}
        if (interrupt := hold.get("interrupt")) is None:
            continue
        options = given.get(interrupt) or given.get(None) or []
        if at_breakpoint(call):
            options = options or [ResumeDecision(resumer, "approved")]
        if (position := hold.get("position", 0)) < len(options):
            found[call] = options[position]
    return found
