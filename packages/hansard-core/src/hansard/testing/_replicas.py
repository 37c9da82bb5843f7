"""Plays a scenario with its runs placed at random among replicas."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random
from typing import Any, cast
from unittest import SkipTest

from hansard._model.ids import UNKNOWN, new_session_id
from hansard._queries.view import View, load
from hansard._session import session
from hansard._store.layout import PathLike
from hansard.kit._kit import forget_threads
from hansard.testing._check import problems_in
from hansard.testing._script import Driver, Scenario


def check_replicas(
    scenario: Scenario, driver: Callable[..., Driver], root: PathLike, *, seed: int = 0, replicas: int = 3
) -> None:
    """Do as `check` does, with each run on one of several replicas, which have folders of their own under `root`.

    The logs must be right when read together, and none may be wrong alone. The driver needs the feature `replicas`.
    """
    sid, random = new_session_id(), Random(seed)
    gathered = Path(root) / sid
    with ExitStack() as stack:
        opened = (session(gathered / f"replica-{n}", agent="conformance", session_id=sid) for n in range(replicas))
        sessions = list(map(stack.enter_context, opened))
        with closing(driver(sessions[0])) as player:
            if lacking := scenario.lacks(player.features) or {"replicas"} - set(player.features):
                raise SkipTest(f"the driver lacks {', '.join(lacking)}")
            cast(Any, player).spread(lambda: random.choice(sessions))
            for exchange in scenario.exchanges:
                for each in sessions if exchange.after else ():
                    forget_threads(each)
                player.play(exchange)
    problems = problems_in(load(gathered), scenario, player)
    for each in sessions:
        problems += [f"in {each.dir.parent.name} alone, {wrong}" for wrong in _wrong_alone(load(each.dir), scenario)]
    if problems:
        raise AssertionError("\n".join([f"{scenario.name} (hansard replay {gathered})", *problems]))


def _wrong_alone(view: View, scenario: Scenario) -> Iterator[str]:
    """A log alone may list more people, or UNKNOWN. It must not leave someone out, nor give another outcome."""
    expected = {expect.job: expect for expect in scenario.expected}
    for action in view.actions.values():
        if action.name.endswith("work") and (expect := expected.get(action.event.args.get("job", ""))):
            people = set(action.verdict.people)
            # Whose earlier request it was can be told only from words that another replica recorded.
            if UNKNOWN not in people and not expect.people <= people and expect.marker != "earlier_request":
                yield f"job {expect.job} is {action.verdict.statement()}"
            if action.status not in (expect.status, "paused", None):
                yield f"job {expect.job} has the status {action.status}"
