"""Ties each interrupt to the calls that it holds up, and each answer to the calls that it decides.

The tie is kept in the `meta` of a call's `paused` result, so that any process can take up the run.
"""

from collections.abc import Iterable, Mapping
from math import inf
from typing import Any
from uuid import UUID

from langgraph.types import Interrupt

from hansard.kit import Call, Cause, Run
from hansard_langgraph._answers import Answer
from hansard_langgraph._place import Place

QUESTION = "interrupt:"
"""Starts the key of an action that stands for an interrupt which holds up no tool call."""
_BREAKPOINT = "breakpoint"
_UUID_EPOCH = -12_219_292_800
"""The start of the Gregorian calendar, from which a UUID counts tenths of a microsecond."""
_UPDATE_SECONDS = 1.0
"""How long `update_state` may take to make its checkpoint after it has been reported."""


class Pause:
    """The interrupts of one run."""

    def __init__(self) -> None:
        self.checkpoint: str | None = None
        self._raised: dict[str, tuple[Interrupt, Place, Call | None]] = {}

    def notice(self, interrupts: Iterable[Interrupt], place: Place, call: Call | None = None) -> None:
        """An interrupt is seen at each level that it passes through, and the first is where it came from."""
        for interrupt in interrupts:
            self._raised.setdefault(interrupt.id, (interrupt, place, call))

    def record(self, run: Run, step: int) -> None:
        """Give each open call a `paused` result that says what it waits for. `step` is the last node's."""
        holds: dict[Call, dict[str, Any]] = {}
        held: dict[Call, dict[str, Any]]
        for interrupt, place, call in self._raised.values():
            held = {call: {"inside": True}} if call else _held_by(interrupt.value, place, _waiting(run, holds))
            if not held:
                key, causes = QUESTION + interrupt.id, place.causes()
                held = {_question(run, place.node, {"value": interrupt.value}, key, causes): {}}
            holds.update({call: {"interrupt": interrupt.id, **hold} for call, hold in held.items()})
        if not self._raised:
            calls = _waiting(run, holds) or [_question(run, _BREAKPOINT, {}, QUESTION + _BREAKPOINT, None)]
            holds = {call: {"interrupt": _BREAKPOINT} for call in calls}
        for call in run.open_calls:
            meta = {**holds.get(call, {}), "checkpoint": self.checkpoint, "step": step + (not self._raised)}
            if (call in holds or call.status != "not_run") and (call.status, call.meta) != ("paused", meta):
                call.finish("paused", meta=meta)

    def repeats(self, call: Call) -> bool:
        """Whether the interrupt that held up `call` was raised again."""
        return (call.meta or {}).get("interrupt") in self._raised


def _waiting(run: Run, taken: Mapping[Call, object]) -> list[Call]:
    """The calls that have not started, and that no run has given up on."""
    calls = [call for call in run.open_calls if not call.running and call not in taken and not is_question(call)]
    return [call for call in calls if call.status != "not_run"]


def _held_by(value: object, place: Place, waiting: list[Call]) -> dict[Call, dict[str, Any]]:
    here = [call for call in waiting if place.owns(call)]
    request = value if isinstance(value, dict) else {}
    if request.get("type") == "tool_approval":
        key = place.key(request.get("tool_call_id"))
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


def at_breakpoint(call: Call) -> bool:
    return (call.meta or {}).get("interrupt") == _BREAKPOINT


def is_vetted(call: Call) -> bool:
    """Whether the review middleware holds it up. That fails the run on a decision that it does not allow."""
    return "position" in (call.meta or {})


def is_question(call: Call) -> bool:
    return (call.key or "").startswith(QUESTION)


def overtaken(run: Run, checkpoint: str | None) -> list[Call]:
    """The calls of earlier pauses that nobody resumed. No answer may be taken to be about them."""
    places = {call: (hold.get("checkpoint"), hold.get("step")) for call, hold in _holds(run).items()}
    latest = next(reversed(places.values()), None) if run.left_off and run.left_off.status == "paused" else None
    current = next((place for place in places.values() if place[0] == checkpoint), latest)
    return [call for call, place in places.items() if place != current]


def has_moved(run: Run, checkpoint: str | None, step: int, chosen: bool) -> bool:
    """Whether a resumed run starts somewhere other than where it left off. The host may have `chosen` where."""
    stale = overtaken(run, checkpoint)
    holds = [hold for call, hold in _holds(run).items() if call not in stale]
    if checkpoints := {hold.get("checkpoint") for hold in holds} - {None}:
        return checkpoint not in checkpoints
    if steps := {hold["step"] for hold in holds if "step" in hold}:
        return step not in steps
    if chosen or run.left_off is None:
        return chosen
    # A run that fails reports no checkpoint, but one that was made after its end cannot be its own.
    status, at = run.left_off
    if status is None and run.open_calls:  # it was killed at a call, whose arguments are compared when it starts
        return False
    return _made_at(checkpoint) > at + (_UPDATE_SECONDS if status == "paused" else 0)


def _holds(run: Run) -> dict[Call, Mapping[str, Any]]:
    return {call: call.meta for call in run.open_calls if call.status == "paused" and call.meta}


def _made_at(checkpoint: str | None) -> float:
    """The time in a checkpoint's id, which is a version 6 UUID. Any other id might have been made at any time."""
    try:
        id = UUID(checkpoint)
    except (TypeError, ValueError):
        return inf
    return ((id.int >> 80 << 12) | (id.int >> 64 & 0xFFF)) / 1e7 + _UUID_EPOCH if id.version == 6 else inf


def decided(run: Run, given: Mapping[str | None, list[Answer]], resumer: object) -> dict[Call, Answer]:
    """The answer for each paused call that has one. To carry on past a breakpoint is to approve."""
    found = {}
    for call in run.open_calls:
        hold = call.meta or {}
        if (interrupt := hold.get("interrupt")) is None:
            continue
        options = given.get(interrupt) or given.get(None) or []
        if at_breakpoint(call):
            options = options or [Answer(resumer, "approved")]
        if (position := hold.get("position", 0)) < len(options):
            found[call] = options[position]
    return found
