"""Reads what a person passed as `Command(resume=...)`."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from hansard_langgraph._messages import USER_ID, describe

Decision = Literal["approved", "denied", "responded", "edited"]

_DECISIONS: dict[str, Decision] = {
    **dict.fromkeys(("approve", "approved", "accept", "continue", "confirm", "yes", "y", "ok", "true"), "approved"),
    **dict.fromkeys(("reject", "rejected", "deny", "denied", "cancel", "no", "n", "false"), "denied"),
    **dict.fromkeys(("respond", "response"), "responded"),
    "edit": "edited",
}
_DECISION_KEYS = ("type", "decision", "action", "approved", "approve")
_is_interrupt_id = re.compile("[0-9a-f]{32}").fullmatch


class Answer(NamedTuple):
    """One person's decision on one thing."""

    user: object
    decision: Decision
    words: str | None = None
    """Whatever they gave besides a plain yes or no, which may steer what happens next."""
    args: Mapping[str, Any] | None = None
    """The arguments that they asked for in an edit."""


def answers(resume: object, user: object) -> dict[str | None, list[Answer]]:
    """The answers for each interrupt's id. They are under None if the host named no interrupt."""
    if resume is None:
        return {}
    if isinstance(resume, dict) and all(isinstance(key, str) and _is_interrupt_id(key) for key in resume):
        return {key: _each(value, user) for key, value in resume.items()}
    return {None: _each(resume, user)}


def _each(value: object, user: object) -> list[Answer]:
    if isinstance(value, dict) and isinstance(decisions := value.get("decisions"), list):
        return [_answer(decision, user or value.get(USER_ID)) for decision in decisions]
    return [_answer(value, user)]


def _answer(value: object, user: object) -> Answer:
    if not isinstance(value, dict):
        decision = _decision(value)
        plain = decision in ("approved", "denied")
        return Answer(user, decision) if decision and plain else Answer(user, "responded", describe(value))
    rest = {key: item for key, item in value.items() if item not in (None, "")}
    tag = rest.pop(USER_ID, None)
    key = next((key for key in _DECISION_KEYS if _decision(rest.get(key))), None)
    decision = _decision(rest.pop(key, None)) or "responded"
    args = None
    if decision == "edited":
        action = rest.pop("edited_action", None)
        args = (action if isinstance(action, dict) else rest).get("args")
    return Answer(user or tag, decision, describe(rest) if rest else None, args if isinstance(args, dict) else None)


def _decision(value: object) -> Decision | None:
    return _DECISIONS.get(str(value).strip().lower()) if isinstance(value, str | bool) else None
