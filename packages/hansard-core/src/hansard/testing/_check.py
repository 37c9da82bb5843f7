"""Plays a scenario, and holds the log against it."""

import errno
import inspect
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from typing import Any, cast
from unittest import SkipTest, mock

from hansard._model.events import AgentAction, AgentActionResult, Gap, Message, TurnEnd, TurnStart
from hansard._model.ids import UNKNOWN
from hansard._queries import checking
from hansard._queries.view import View, load
from hansard._session import session
from hansard._store.layout import PathLike
from hansard._store.segment import Segment
from hansard.kit._kit import forget_threads
from hansard.testing._script import Driver, Execution, Expect, Scenario


def check(scenario: Scenario, driver: Callable[..., Driver], root: PathLike) -> None:
    """Play `scenario` into a new session under `root`, and raise AssertionError with every way that the log is wrong.

    It raises `unittest.SkipTest`, which pytest honours, if the driver lacks a feature that the scenario needs.
    """
    if scenario.guards and "guards" not in inspect.signature(driver).parameters:
        raise SkipTest("the driver lacks guards")
    with ExitStack() as sessions:
        recording = sessions.enter_context(session(root, agent="conformance"))
        with closing(driver(recording, guards=scenario.guards) if scenario.guards else driver(recording)) as player:
            if lacking := scenario.lacks(player.features):
                raise SkipTest(f"the driver lacks {', '.join(lacking)}")
            for exchange in scenario.exchanges:
                if exchange.after == "restart":
                    earlier = recording
                    recording = sessions.enter_context(session(root, agent="conformance", session_id=earlier.sid))
                    cast(Any, player).restart(recording)
                    earlier.close()
                elif exchange.after == "eviction":
                    forget_threads(recording)
                with _full_disk() if exchange.disk_full else nullcontext():
                    player.play(exchange)
    if problems := problems_in(load(recording.dir), scenario, player):
        raise AssertionError("\n".join([f"{scenario.name} (hansard replay {recording.dir})", *problems]))


def problems_in(view: View, scenario: Scenario, player: Driver) -> list[str]:
    """Return every way that a log is wrong about a scenario that `player` has played."""
    executions = getattr(player, "executions", None)
    problems = [] if scenario.refused is None else list(_wrongly_run(scenario, executions or ()))
    if any(exchange.disk_full for exchange in scenario.exchanges):
        return problems
    problems += [*_wrong_messages(scenario, view), *_loose_ends(view), *_wrong_refusals(scenario, view)]
    problems += [f"job {expect.job}: {problem}" for expect in scenario.expected for problem in _wrong_job(expect, view)]
    if executions is not None:
        problems += _wrong_executions(executions, view)
    return problems


def _full_disk() -> AbstractContextManager[object]:
    return mock.patch.object(Segment, "_write", side_effect=OSError(errno.ENOSPC, "No space left on device"))


def _wrongly_run(scenario: Scenario, executions: Iterable[Execution]) -> Iterator[str]:
    jobs = [job.name for exchange in scenario.exchanges for job in exchange.jobs]
    wanted = [job for job in jobs if job not in dict(scenario.refused or ())]
    if (ran := [args["job"] for args, _ in executions]) != wanted:
        yield f"expected the tool to run for {wanted}, and it ran for {ran}"


def _wrong_refusals(scenario: Scenario, view: View) -> Iterator[str]:
    if not scenario.guards:
        return
    denied = [(action, result) for action, result in _work(view) if result and result.status == "denied"]
    live = {action.id: guard for action, result in denied if (guard := (result.meta or {}).get("guard"))}
    found = tuple((action.args.get("job"), live[action.id]) for action, _ in denied if action.id in live)
    if scenario.refused not in (None, found):
        yield f"expected the refusals {scenario.refused}, found {found}"
    later = checking.check(view.folder, scenario.guards)
    if live != (checked := {each.action_id: each.guard for each in later if isinstance(each, checking.Refusal)}):
        yield f"the guards refused {live}, and `hansard check` refuses {checked}"
    if unguarded := [action.id for action, result in _work(view) if result and (result.meta or {}).get("unguarded")]:
        yield f"no guard saw {unguarded}"


def _work(view: View) -> list[tuple[AgentAction, AgentActionResult | None]]:
    """Return each call of the `work` tool, with its last result."""
    results = {event.action_id: event for event in view.events if isinstance(event, AgentActionResult)}
    actions = (event for event in view.events if isinstance(event, AgentAction) and event.name.endswith("work"))
    return [(action, results.get(action.id)) for action in actions]


def _wrong_executions(executions: Iterable[Execution], view: View) -> Iterator[str]:
    ran = Counter((json.dumps(dict(args), sort_keys=True), status) for args, status in executions)
    logged: Counter[tuple[str, str]] = Counter()
    for action, result in _work(view):
        if result and result.status in ("ok", "error"):
            args = json.dumps(action.args if result.args is None else result.args, sort_keys=True)
            logged[args, result.status] += 1
            logged[args, "error"] += (result.meta or {}).get("attempts", 1) - 1
    yield from (f"the tool ran with {args} and ended {status}, and the log lacks it" for args, status in ran - logged)
    yield from (f"the log has a run with {args} ending {status}, which never happened" for args, status in logged - ran)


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
    calls = [(action, result) for action, result in _work(view) if action.args.get("job") == expect.job]
    if len(calls) != 1:
        yield f"expected one action, found {len(calls)}"
        return
    [(action, result)] = calls
    verdict = view.verdicts[action.id]
    found = Expect(
        expect.job,
        frozenset(verdict.people),
        verdict.method,
        result.status if result else "no result",
        expect.marker if expect.marker in verdict.markers else None,
        tuple((review.user_id, review.decision) for review in verdict.reviews),
    )
    for field, wanted, actual in zip(Expect._fields, expect, found, strict=True):
        if wanted != actual:
            yield f"expected {field} {wanted!r}, found {actual!r}"
    if len(verdict.people) > 1 and verdict.relation != "some_of":
        yield f"expected 'one or more of', found {verdict.statement()!r}"
