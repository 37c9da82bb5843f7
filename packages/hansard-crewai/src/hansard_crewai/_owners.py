"""Which hooks a run belongs to."""

import warnings

from hansard_crewai import _scopes
from hansard_crewai._observer import Observer, tagged_in
from hansard_crewai._origin import Block

open_observers: list[Observer] = []
_UNCLAIMED = (
    "A CrewAI run was not recorded, because several HansardCrewHooks are open and none claims it: "
    "start it under hooks.speaker(), or tag an input with hooks.said()"
)


def owner_of(given: object, *targets: object, earlier: Observer | None = None) -> Observer | None:
    """Whose a run is: by its tagged words, the scope around it, what it is a run of, or there being no other."""
    scope = _scopes.current()
    around = scope.observer if scope else None
    if taggers := [said.observer for said in tagged_in(given)]:
        return around if around in taggers else taggers[0]
    if scope and (not isinstance(scope, Block) or scope.vouches):
        return around
    observers = list(open_observers)
    for observer in reversed(observers):
        if observer.target is not None and any(observer.target is target for target in targets):
            return observer
    for nearby in (earlier, around):
        if nearby and not nearby.closed:
            return nearby
    if len(observers) > 1:
        warnings.warn(_UNCLAIMED, RuntimeWarning, stacklevel=1)
    return observers[0] if len(observers) == 1 else None
