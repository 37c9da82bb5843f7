"""Turns what was recorded about an event (cited ids, edits) into people."""

from collections.abc import Iterable, Sequence

from hansard._attribution.facts import Finding, Said, Step
from hansard._attribution.terms import Marker, Method, Relation
from hansard._attribution.waiting import MAX_LISTED_MESSAGES, MAX_LISTED_PEOPLE
from hansard._model.ids import UNKNOWN


def people_of(causes: Iterable[Said]) -> tuple[str, ...]:
    return tuple({said.user: None for said in causes})


def resolve(
    step: Step, ids: list[str], method: Method, scale: tuple[float, float, float], several: Relation
) -> Finding:
    """The people behind `ids`. `scale` is the confidence if all, some or none of them resolve."""
    turn = step.turn
    if ids is turn.judged and turn.finding:
        return turn.finding
    causes: dict[Said, None] = {}
    inherited: dict[str, Finding] = {}
    missing = 0
    for id in ids:
        cause = step.ledger.find(id)
        if isinstance(cause, Said):
            causes[cause] = None
        elif found := cause.finding if isinstance(cause, Step) else cause:
            inherited[id] = found
        else:  # an action without a finding yet is one that cites this one, in a circle
            missing += 1
    confidence = scale[0] if not missing else scale[1] if causes or inherited else scale[2]
    people = people_of(causes)
    relation = several if len(people) + missing > 1 else Relation.JOINT if people or missing else None
    finding = Finding(method, confidence, tuple(causes), people, relation, missing)
    turn.judged, turn.finding = ids, _inherit(step, finding, inherited, several) if inherited else finding
    return turn.finding


def with_editors(finding: Finding, step: Step, editors: Sequence[Said]) -> Finding:
    """Whoever changed an action's arguments is one of its causes."""
    unfound = [nobody_known(step, step.id)] if _is_blank(finding) else []
    causes = (*finding.causes, *unfound, *editors)
    people = people_of(causes)
    alone = len(people) == 1 and not finding.missing
    relation = Relation.SOME_OF if is_uncertain(finding) and not alone else Relation.JOINT
    return finding._replace(causes=causes, people=people, relation=relation)


def is_uncertain(finding: Finding) -> bool:
    """Whether the log leaves any doubt about who it was."""
    return (
        finding.guessed
        or finding.missing > 0
        or finding.relation in (Relation.SOME_OF, Relation.ONE_OF)
        or UNKNOWN in finding.people
    )


def _inherit(step: Step, own: Finding, inherited: dict[str, Finding], several: Relation) -> Finding:
    parts = [*inherited.values(), own]
    causes = list({said: None for part in parts for said in part.causes})
    # In a context, an action that no person caused is one more alternative to the people.
    nameless = [
        id for id, part in inherited.items() if _is_blank(part) or (several is Relation.SOME_OF and not part.relation)
    ]
    if causes:
        causes += [nobody_known(step, id) for id in nameless]
    if len(causes) > MAX_LISTED_MESSAGES:  # or a chain of delegations would grow with each link
        causes = list({said.user: said for said in causes}.values())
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
    confidence, guessed = min(part.confidence for part in parts), any(part.guessed for part in parts)
    return Finding(own.method, confidence, tuple(causes), people, relation, missing, guessed, tuple(markers))


def _is_blank(finding: Finding) -> bool:
    """Nobody was found, which is not to say that nobody caused it."""
    return finding.guessed and not finding.people and not finding.missing


def nobody_known(step: Step, id: str) -> Said:
    """UNKNOWN as a candidate, on account of the event `id`."""
    return Said(UNKNOWN, id, step.ledger.sid, step.w, 0.0, 0)
