"""Puts a verdict into words. Nothing parses these sentences."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from hansard._attribution.facts import Finding, Step
from hansard._attribution.markers import earlier_speaker, in_order, interrupters, unusual_markers
from hansard._attribution.terms import Marker, Method, Relation
from hansard._model.ids import RECORDER, UNKNOWN

if TYPE_CHECKING:
    from hansard._attribution.verdict import Attribution

# Characters that count as printable and draw nothing, and Greek or Cyrillic ones that pose as Latin.
_DECEPTIVE = (
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0e\uffa0\U000e0100-\U000e01ef]|"
    "(?<=[ -~])\ufe0f|(?<=[A-Za-z])[\u0370-\u052f]|[\u0370-\u052f](?=[A-Za-z])"
)
_JOINER_IN_A_WORD = "(?<=[^ -\u05ff])[\u200c\u200d](?=[^ -\u05ff])"
HOW = {
    Method.EXPLICIT: "recorded cause",
    Method.RECORDED_NO_CAUSE: "recorded cause",
    Method.TURN_CONTEXT: "recorded context",
    Method.RECORDED_EMPTY_CONTEXT: "recorded context",
    Method.CASCADE: "guessed from the failed attempt",
    Method.TEMPORAL: "guessed from timing",
    Method.CONTESTED: "guessed from timing",
    Method.UNATTRIBUTED: "nothing recorded",
}
_DOUBTS = {
    "guessed": "had no recorded cause",
    "several": "had messages from several people in context",
    "unknown": "involved someone who was not identified",
    "missing": "cited a message that is not in the log",
}
REMEDIES = {
    "guessed": (
        "Record which messages the agent is acting on: pass context=[...] to sess.turn(), or caused_by=[...] to "
        "turn.action() and turn.output(). The framework adapters do it for you."
    ),
    "several": "Give each person's request a turn of its own, or pass caused_by=[...] if your code knows who asked.",
    "unknown": (
        "Give every message its sender: user_id= when recording directly, hansard_user_id in LangGraph, "
        "hooks.speaker() in CrewAI, hooks.prompt() in the Claude SDK."
    ),
    "missing": (
        "Cite the references that sess.message() returns, and keep sessions that cite one another under one root. "
        "hansard verify shows whether lines were lost."
    ),
}
_CAUTIONS = {
    Marker.UNRESOLVED_REFERENCE: "a cause that it cites is not in the log, and may be anyone's",
    Marker.VIA_CORRECTION: "this verdict rests on a corrected record",
    Marker.EVENTS_LOST: "events were lost near here, and one may have been a message",
    Marker.CLOCK_STEPPED: "a clock stepped back near here, so the order of messages is not known",
    Marker.MISSING_TURN: "the start of its turn is not in the log",
    Marker.DUPLICATE_ID: "two events have this id, so neither can be attributed",
}
_NOBODY = {
    Method.RECORDED_NO_CAUSE: "The agent recorded that no message caused this.",
    Method.RECORDED_EMPTY_CONTEXT: "The agent recorded that it was acting on no message.",
    Method.UNATTRIBUTED: "No cause was recorded, and no message was waiting when the turn began.",
}


@lru_cache(maxsize=1024)
def quoted(user_id: str) -> str:
    """A user id that cannot pass for two people, for another person, or for part of the sentence around it."""
    spelled = _visible(user_id.replace("\\", "\\\\").replace('"', '\\"'))
    plain = spelled == user_id and user_id[:1].isalnum() and not any(mark in user_id for mark in " ,·│")
    return user_id if plain or user_id == UNKNOWN else f'"{spelled}"'


def _visible(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    deceptive = {found.start() for found in re.finditer(_DECEPTIVE, text)}
    joiners = {found.start() for found in re.finditer(_JOINER_IN_A_WORD, text)}
    return "".join(
        char if (char.isprintable() or at in joiners) and at not in deceptive else ascii(char)[1:-1]
        for at, char in enumerate(text)
    )


def statement(finding: Finding, name: Callable[[str], str] = quoted) -> str:
    """Who it was, as one of three phrases that never stand in for one another."""
    names = [name(person) for person in finding.people]
    missing = "a message that is missing" if finding.missing == 1 else "messages that are missing"
    if not names:
        if finding.missing:
            return f"caused by {missing}"
        return "no cause found" if finding.guessed else "caused by no person"
    if finding.relation is Relation.ONE_OF:
        phrase = f"one of {series(names, 'or')}"
    elif finding.relation is Relation.SOME_OF:
        phrase = f"one or more of {', '.join(names)}"
    else:
        phrase = f"caused by {series(names)}"
    return f"{phrase}, and {missing}" if finding.missing else phrase


def gist(verdict: Attribution) -> object:
    """A key that verdicts share only if they name the same people in the same way, whichever messages they cite."""
    method, confidence, _, people, relation, missing, guessed, markers = verdict._finding
    return method, confidence, people, relation, missing, guessed, markers


def how(verdict: Attribution) -> str:
    """How the verdict is known, in a few words."""
    finding = verdict._finding
    if _corrector(verdict._step):
        return "from a correction"
    if Marker.DELEGATED in finding.markers and finding.method is not Method.CASCADE:
        return "delegated, from a guess" if finding.guessed else "delegated, on record"
    return HOW[finding.method]


def cautions(verdict: Attribution) -> list[str]:
    """What a reader of the verdict should be warned of. Markers that ordinary traffic sets are left out."""
    step, finding = verdict._step, verdict._finding
    if not (markers := unusual_markers(step, finding)):
        return []
    found = [_CAUTIONS[marker] for marker in in_order(markers) if marker in _CAUTIONS]
    if Marker.POSSIBLE_CONFLICT in markers:
        others = series([quoted(said.user) for said in reversed(interrupters(step, finding))])
        found.insert(0, f"possible conflict: {others} spoke while this turn was running")
    return found


def doubts(verdict: Attribution) -> list[str]:
    """Why a verdict is uncertain, as keys of `REMEDIES`. A certain one has none."""
    finding = verdict._finding
    choice = finding.relation is not Relation.JOINT and len({*finding.people} - {UNKNOWN}) > 1
    present = (finding.guessed, choice and not finding.guessed, UNKNOWN in finding.people, finding.missing)
    return [doubt for doubt, holds in zip(_DOUBTS, present, strict=True) if holds]


def advice(doubt: str, count: int, total: int) -> str:
    return f"{count:,} of {total:,} {_DOUBTS[doubt]}. {REMEDIES[doubt]}"


def series(items: Sequence[str], conjunction: str = "and") -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def evidence(step: Step, finding: Finding) -> str:
    """What was observed."""
    reviews = step.ledger.reviews.get(step.id, ())
    edits = [said for note, said in reviews if note.decision == "edited"]
    people = [*{quoted(said.user): None for said in finding.causes if said not in edits}]
    sentences = [_observation(step, finding, series(people) if people else "")]
    if finding.missing:
        sentences.append("A cause that was cited is not in the log, and may be anyone's.")
    if edits:
        sentences.append(f"The arguments were edited by {series([*{quoted(said.user): None for said in edits}])}.")
    if step.basis == "sole_new_voice" and (earlier := earlier_speaker(step, finding)):
        sentences.append(f"Others spoke earlier in the thread, most recently {quoted(earlier)}.")
    return " ".join(sentences)


def _observation(step: Step, finding: Finding, people: str) -> str:
    method = finding.method
    if Marker.DUPLICATE_ID in finding.markers:
        return "Two events in the log have this id, so neither can be attributed."
    if method is Method.UNATTRIBUTED and step.turn.thread is None:
        return "No cause was recorded, and the start of the turn is not in the log."
    if corrector := _corrector(step):
        return f"A correction by {quoted(corrector)} gave the causes, which go back to {people or 'no known person'}."
    if method in _NOBODY:
        return _NOBODY[method]
    if method is Method.CASCADE:
        return "This came straight after a failed action, with no message between, and keeps that action's causes."
    if method in (Method.TEMPORAL, Method.CONTESTED):
        if step.turn.continues:
            return f"Nothing new was waiting, and the turn came straight after one that followed {people}."
        only = "only " if method is Method.TEMPORAL else ""
        return f"No cause was recorded. When the turn began, {only}{people} had a message waiting."
    return _recorded(step, finding, people)


def _corrector(step: Step) -> str | None:
    """Who supplied the hint that applies, if the agent did not."""
    correctors = step.ledger.correctors
    if not correctors or step.cited is None:
        return None
    corrector = correctors.get(step.turn if step.caused_by is None and step.context is None else step)
    return None if corrector == RECORDER else corrector


def _recorded(step: Step, finding: Finding, people: str) -> str:
    if Marker.DELEGATED in finding.markers:
        return (
            f"The agent recorded an earlier action as a cause, and the causes go back to {people or 'no known person'}."
        )
    if not people:
        return "The agent recorded its causes."
    if finding.method is Method.TURN_CONTEXT:
        return f"The agent recorded that it was acting on messages from {people}."
    if step.basis == "sole_new_voice":
        return f"Only {people} had an unanswered message in front of the model."
    return f"The agent recorded that it did this for {people}."
