"""Puts a verdict into words. Nothing parses these sentences."""

from collections.abc import Callable, Sequence

from hansard._attribution.facts import Finding, Step
from hansard._attribution.markers import earlier_speaker
from hansard._attribution.terms import Marker, Method, Relation

_NOBODY = {
    Method.RECORDED_NO_CAUSE: "The agent recorded that no message caused this.",
    Method.RECORDED_EMPTY_CONTEXT: "The agent recorded that it was acting on no message.",
    Method.UNATTRIBUTED: "No cause was recorded, and no message was waiting when the turn began.",
}


def quoted(user_id: str) -> str:
    """A user id that cannot pass for two people, or for part of the sentence around it."""
    if user_id and " " not in user_id and "," not in user_id and '"' not in user_id and user_id.isprintable():
        return user_id
    return '"' + user_id.replace("\\", "\\\\").replace('"', '\\"') + '"'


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


def _recorded(step: Step, finding: Finding, people: str) -> str:
    if Marker.DELEGATED in finding.markers:
        return f"This work was delegated by an earlier action, which goes back to {people or 'no known person'}."
    if not people:
        return "The agent recorded its causes."
    if finding.method is Method.TURN_CONTEXT:
        return f"The agent recorded that it was acting on messages from {people}."
    if step.basis == "sole_new_voice":
        return f"Only {people} had an unanswered message in front of the model."
    return f"The agent recorded that it did this for {people}."
