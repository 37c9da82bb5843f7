"""Why a verdict is uncertain, and what would have made it certain."""

from hansard._attribution.verdict import Attribution, Relation
from hansard._model.ids import UNKNOWN

_DOUBTS = {
    "altered": "rest on a part of the log that was altered",
    "guessed": "had no recorded cause",
    "several": "had messages from several people in context",
    "earlier": "followed one person's message and another's earlier request",
    "unknown": "involved someone who was not identified",
    "missing": "cited a message that is not in the log",
}
REMEDIES = {
    "altered": "hansard verify lists the lines that fail. Compare them with a backup, or another copy of the log.",
    "guessed": (
        "Record which messages the agent is acting on: pass context=[...] to sess.turn(), or caused_by=[...] to "
        "turn.action() and turn.output(). The framework adapters do it for you."
    ),
    "several": "Give each person's request a turn of its own, or pass caused_by=[...] if your code knows who asked.",
    "earlier": "Ask for approval with a review, which names who asked and who agreed, or give each person a thread.",
    "unknown": (
        "Give every message its sender: user_id= when recording directly, hansard_user_id in LangGraph, "
        "hooks.speaker() in CrewAI, hooks.prompt() in the Claude SDK."
    ),
    "missing": (
        "Cite the references that sess.message() returns, and keep sessions that cite one another under one root. "
        "hansard verify shows whether lines were lost."
    ),
}


def doubts(verdict: Attribution) -> list[str]:
    """Why a verdict is uncertain, as keys of `REMEDIES`. A certain one has none."""
    choice = verdict.relation is not Relation.JOINT and len({*verdict.people} - {UNKNOWN}) > 1
    several, unknown = choice and not verdict.guessed, UNKNOWN in verdict.people
    earlier = verdict.earlier_request is not None
    present = (verdict.altered, verdict.guessed, several and not earlier, earlier, unknown, verdict.missing)
    return [doubt for doubt, holds in zip(_DOUBTS, present, strict=True) if holds]


def advice(doubt: str, count: int, total: int) -> str:
    """A sentence on how many verdicts leave this doubt, followed by its remedy."""
    return f"{count:,} of {total:,} {_DOUBTS[doubt]}. {REMEDIES[doubt]}"
