"""The circumstances of an event that a reviewer should know, whichever rule matched."""

from bisect import bisect_left

from hansard._attribution.facts import Finding, Said, Step
from hansard._attribution.terms import Marker
from hansard._model.ids import UNKNOWN

_ORDER = {marker: position for position, marker in enumerate(Marker)}


def markers_of(step: Step, finding: Finding) -> list[Marker]:
    found = unusual_markers(step, finding)
    if any(said.w != step.w for said in finding.causes):
        found.add(Marker.CROSS_SEGMENT)
    if earlier_speaker(step, finding):
        found.add(Marker.SHARED_HISTORY)
    return in_order(found)


def in_order(markers: set[Marker]) -> list[Marker]:
    return sorted(markers, key=_ORDER.__getitem__)


def unusual_markers(step: Step, finding: Finding) -> set[Marker]:
    """All but those that come of having several writers or several speakers. Most events have none."""
    found = {*step.markers, *finding.markers}
    for said in finding.causes:
        if said.corrected:
            found.add(Marker.VIA_CORRECTION)
    if step.speakers and step.speakers[0].index > step.turn.first:
        found.add(Marker.ARRIVED_MID_TURN)
        if interrupters(step, finding):
            found.add(Marker.POSSIBLE_CONFLICT)
    if finding.missing:
        found.add(Marker.UNRESOLVED_REFERENCE)
    if step.turn.thread is None:
        found.add(Marker.MISSING_TURN)
    return found


def interrupters(step: Step, finding: Finding) -> list[Said]:
    """The messages that came during the turn, before this event, from someone whose instruction was not in flight."""
    start = step.turn.first
    in_flight = {said.user for said in finding.causes if said.index < start or said.sid != step.ledger.sid}
    if not in_flight:
        return []
    return [said for said in step.speakers if said.index > start and said.user not in in_flight]


def earlier_speaker(step: Step, finding: Finding) -> str | None:
    """The latest person outside the verdict to speak in the thread before the turn."""
    if finding.people:
        for said in step.turn.speakers:
            if said.user not in finding.people:
                return said.user
    return None


def lost_near(step: Step, finding: Finding) -> bool:
    """Whether events were lost during the turn, or among what was waiting for it."""
    losses, turn = step.ledger.timeline.losses, step.turn
    start = min([turn.first, *(said.index for said in finding.causes if said.user == UNKNOWN and said.index)])
    position = bisect_left(losses, start)
    return position < len(losses) and (turn.last is None or losses[position] <= turn.last)
