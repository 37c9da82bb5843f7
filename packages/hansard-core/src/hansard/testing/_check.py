"""Plays a scenario, and holds the log against it."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing

from hansard._model.events import AgentAction, AgentActionResult, Gap, Message, TurnEnd, TurnStart
from hansard._model.ids import UNKNOWN
from hansard._queries.view import View, load
from hansard._recorder.session import Session
from hansard._session import session
from hansard._store.layout import PathLike
from hansard.testing._script import Driver, Expect, Scenario


def check(scenario: Scenario, driver: Callable[[Session], Driver], root: PathLike) -> None:
    """Play `scenario` into a new session under `root`. Raises AssertionError with every way that the log is wrong."""
    with session(root, agent="conformance") as recording, closing(driver(recording)) as player:
        for exchange in scenario.exchanges:
            player.play(exchange)
    view = load(recording.dir)
    problems = [*_wrong_messages(scenario, view), *_loose_ends(view)]
    problems += [f"job {expect.job}: {problem}" for expect in scenario.expected for problem in _wrong_job(expect, view)]
    if problems:
        raise AssertionError("\n".join([f"{scenario.name} (hansard replay {recording.dir})", *problems]))


def _wrong_messages(scenario: Scenario, view: View) -> Iterator[str]:
    said = [said for exchange in scenario.exchanges for said in exchange.said]
    expected = Counter((str(user), text) for user, text in said if user is not None)
    messages = (event for event in view.events if isinstance(event, Message) and event.user_id != UNKNOWN)
    recorded = Counter((message.user_id, message.text) for message in messages)
    yield from (f"{user} said {text!r}, and it is not in the log" for user, text in expected - recorded)
    yield from (f"the log has {user} saying {text!r} more often than they did" for user, text in recorded - expected)


def _loose_ends(view: View) -> Iterator[str]:
    ended = {event.turn_id for event in view.events if isinstance(event, TurnEnd)}
    for event in view.events:
        if isinstance(event, Gap):
            yield f"events were lost: {event.reason}"
        elif isinstance(event, TurnStart) and event.turn_id not in ended:
            yield f"turn {event.turn_id} never ended"
    for verdict in view.verdicts.values():
        if verdict.guessed or verdict.missing:
            yield f"{verdict.event_id} is not on record: {verdict.evidence}"


def _wrong_job(expect: Expect, view: View) -> Iterator[str]:
    actions = [event for event in view.events if isinstance(event, AgentAction) and event.name.endswith("work")]
    ids = [action.id for action in actions if action.args.get("job") == expect.job]
    if len(ids) != 1:
        yield f"expected one action, found {len(ids)}"
        return
    verdict = view.verdicts[ids[0]]
    statuses = {event.action_id: event.status for event in view.events if isinstance(event, AgentActionResult)}
    found = Expect(
        expect.job,
        frozenset(verdict.people),
        verdict.method,
        statuses.get(ids[0], "no result"),
        expect.marker if expect.marker in verdict.markers else None,
        tuple((review.user_id, review.decision) for review in verdict.reviews),
    )
    for field, wanted, actual in zip(Expect._fields, expect, found, strict=True):
        if wanted != actual:
            yield f"expected {field} {wanted!r}, found {actual!r}"
    if len(verdict.people) > 1 and verdict.relation != "some_of":
        yield f"expected 'one or more of', found {verdict.statement()!r}"
