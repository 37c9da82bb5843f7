"""Turns what was recorded about a step (cited ids, edits) into people."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from hansard._attribution.facts import Conclusion, Step
from hansard._attribution.verdict import Marker, Method, Relation, leaves_doubt
from hansard._attribution.waiting import MAX_LISTED_MESSAGES, MAX_LISTED_PEOPLE, MessageFact
from hansard._model.ids import UNKNOWN

T = TypeVar("T")

MAX_LISTED_CHANGES = 16


def people_of(causes: Iterable[MessageFact]) -> tuple[str, ...]:
    return tuple({message.user: None for message in causes})


def nobody_known(step: Step, id: str) -> MessageFact:
    """UNKNOWN as a candidate, on account of the event `id`."""
    return MessageFact(UNKNOWN, id, step.session.sid, step.writer)


def resolve(
    step: Step, ids: list[str], method: Method, scale: tuple[float, float, float], several: Relation
) -> Conclusion:
    """The people behind `ids`. `scale` is the confidence if all, some or none of them resolve."""
    causes: dict[MessageFact, None] = {}
    people: dict[str, None] = {}
    inherited: dict[str, Conclusion] = {}
    missing = 0
    for id in ids:
        cause = step.session.find(id)
        if isinstance(cause, MessageFact):
            causes[cause] = people[cause.user] = None
        elif cause and (found := cause.current):
            inherited[id] = found
        else:  # an action with no conclusion yet is one that cites this one, in a circle
            missing += 1
    confidence = scale[0] if not missing else scale[1] if causes or inherited else scale[2]
    relation = several if len(people) + missing > 1 else Relation.JOINT if people or missing else None
    own = with_changes_to(causes, Conclusion(method, confidence, tuple(causes), tuple(people), relation, missing))
    return _inherit(step, own, inherited, several) if inherited else own


def with_changes_to(messages: Iterable[MessageFact], conclusion: Conclusion) -> Conclusion:
    """A conclusion that also lists the alterations and corrections of these messages."""
    if not (changed := [message for message in messages if message.altered or message.corrections]):
        return conclusion
    altered = [f"{message.sid}/{message.id}" for message in changed if message.altered]
    corrections = [note for message in changed for note in message.corrections]
    return replace(
        conclusion,
        altered_at=first_few(conclusion.altered_at, altered),
        corrections=first_few(conclusion.corrections, corrections),
    )


def with_editors(conclusion: Conclusion, step: Step, editors: Sequence[MessageFact]) -> Conclusion:
    """A conclusion in which whoever changed the action's arguments is one of its causes."""
    unfound = [nobody_known(step, step.id)] if _is_blank(conclusion) else []
    causes = (*conclusion.causes, *unfound, *editors)
    people = people_of(causes)
    alone = len(people) == 1 and not conclusion.missing
    doubtful = leaves_doubt(conclusion.people, conclusion.relation, conclusion.missing, conclusion.guessed)
    relation = Relation.SOME_OF if doubtful and not alone else Relation.JOINT
    return replace(conclusion, causes=causes, people=people, relation=relation)


def first_few(*groups: Iterable[T]) -> tuple[T, ...]:
    """The first distinct items of some groups. Without a bound, a chain of delegations would grow with each link."""
    return tuple({item: None for group in groups for item in group})[:MAX_LISTED_CHANGES]


def _inherit(step: Step, own: Conclusion, inherited: dict[str, Conclusion], several: Relation) -> Conclusion:
    parts = [*inherited.values(), own]
    causes = list({message: None for part in parts for message in part.causes})
    # In a context, an action that no person caused is one more alternative to the people.
    nameless = [
        id for id, part in inherited.items() if _is_blank(part) or (several is Relation.SOME_OF and not part.relation)
    ]
    if causes:
        causes += [nobody_known(step, id) for id in nameless]
    if len(causes) > MAX_LISTED_MESSAGES:  # or a chain of delegations would grow with each link
        causes = list({message.user: message for message in causes}.values())
    if len(causes) > MAX_LISTED_PEOPLE + 1:
        causes = [nobody_known(step, step.id), *causes[-MAX_LISTED_PEOPLE:]]
    people = people_of(causes)
    missing = own.missing + max(part.missing for part in inherited.values())
    relations = [part.relation for part in parts if part.relation] + [None] * len(nameless)
    if len(people) + missing <= 1:
        relation = Relation.JOINT if people or missing else None
    elif len(relations) == 1:
        relation = relations[0]
    else:
        relation = several if set(relations) == {Relation.JOINT} else Relation.SOME_OF
    markers = {Marker.DELEGATED, *(marker for part in parts for marker in part.markers)}
    if any(part.method is Method.CONTESTED for part in parts):
        markers.add(Marker.INHERITED_CONTESTED)
    return Conclusion(
        *(own.method, min(part.confidence for part in parts), tuple(causes), people, relation, missing),
        guessed=any(part.guessed for part in parts),
        markers=tuple(markers),
        altered_at=first_few(*(part.altered_at for part in parts)),
        corrections=first_few(*(part.corrections for part in parts)),
        earlier_request=next((part.earlier_request for part in parts if part.earlier_request), None),
    )


def _is_blank(conclusion: Conclusion) -> bool:
    """Whether nobody was found, which is not to say that nobody caused it."""
    return conclusion.guessed and not conclusion.people and not conclusion.missing
