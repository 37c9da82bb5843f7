"""The vocabulary of a verdict. Each member equals its name as a string."""

from enum import StrEnum, auto
from typing import NamedTuple


class Method(StrEnum):
    """The rule that matched."""

    EXPLICIT = auto()
    RECORDED_NO_CAUSE = auto()
    TURN_CONTEXT = auto()
    RECORDED_EMPTY_CONTEXT = auto()
    CASCADE = auto()
    TEMPORAL = auto()
    CONTESTED = auto()
    UNATTRIBUTED = auto()


class Relation(StrEnum):
    """What a verdict says of its people: all of them, at least one, or exactly one."""

    JOINT = auto()
    SOME_OF = auto()
    ONE_OF = auto()


class Marker(StrEnum):
    CROSS_SEGMENT = auto()
    ARRIVED_MID_TURN = auto()
    POSSIBLE_CONFLICT = auto()
    AFTER_FAILED_ACTION = auto()
    INHERITED_CONTESTED = auto()
    UNRESOLVED_REFERENCE = auto()
    VIA_CORRECTION = auto()
    DELEGATED = auto()
    SHARED_HISTORY = auto()
    # Signs of a damaged log.
    EVENTS_LOST = auto()
    CLOCK_STEPPED = auto()
    MISSING_TURN = auto()
    DUPLICATE_ID = auto()


class Candidate(NamedTuple):
    """A person who may have caused an event, and their message: `sid/id` if it is in another session.

    For someone who edited the action, `message_id` is their review.
    """

    user_id: str
    message_id: str


class ReviewNote(NamedTuple):
    """A person's decision on an action."""

    user_id: str
    decision: str
    review_id: str
