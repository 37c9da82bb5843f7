"""Runs guards over stored logs, and finds the calls that they would have refused."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from hansard._attribution.attributor import Attributor
from hansard._attribution.verdict import Attribution
from hansard._model import events as ev
from hansard._model.damage import Damage, missing_key
from hansard._model.people import People, PeopleSource, find_people
from hansard._queries.guarding import Guard, Request, RequestFacts, checked_guards, covering, decide, finished
from hansard._queries.scan import Unreadable, damage_as_given, scan
from hansard._queries.view import View
from hansard._store.chain import Key
from hansard._store.layout import PathLike

_DID_NOT_RUN = ("paused", "not_run", "denied")


@dataclass(frozen=True)
class Refusal:
    """A refusal is a logged call that a guard would not let run. `status` is how it really ended."""

    sid: str
    action_id: str
    ts: str
    thread: str | None
    name: str
    guard: str
    reason: str
    statement: str
    """Who was behind it at the time."""
    status: str | None

    def to_json_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def check(
    path: PathLike, guards: Iterable[Guard], *, key: Key = None, people: PeopleSource = None
) -> Iterator[Refusal | Unreadable | Damage]:
    """Yield each call at `path` that `guards` would have refused, and whatever could not be read or trusted.

    A call is judged on the log as it stood when the call ended, with all corrections. One that a reviewer denied, or
    that never came to run, is left out.
    """
    people = find_people(people)
    outcomes = scan(path, partial(_check_session, checked_guards(guards), people, path), key=key, people=people)
    return (found for each in outcomes for found in ([each] if isinstance(each, Unreadable) else each.value))


def _check_session(guards: tuple[Guard, ...], people: People, path: PathLike, view: View) -> list[Refusal | Damage]:
    damage = [damage_as_given(each, Path(path)) for each in [*view.damage, *missing_key(view.folder, view.needs_key)]]
    so_far, facts = Attributor(view.stream, find_cited=view._facts_of, people=people), RequestFacts()
    refusals: dict[str, Refusal] = {}

    def judge(id: str, result: ev.AgentActionResult | None) -> None:
        action, final = facts.events.get(id), view.verdict(id)
        if not (isinstance(action, ev.AgentAction) and final) or action.kind == "unseen_calls" or id in refusals:
            return
        if not (own := covering(guards, action.name)) or not (verdict := so_far.verdict(id)):
            return
        # Only the whole log shows every alteration.
        verdict = replace(verdict, traces=view._attributor.tracer, altered_at=final.altered_at)
        request = _request(facts, verdict, result, people)
        if request and (refused := finished(decide(own, request, block=True))):
            place = view.sid, id, action.ts, request.thread, action.name
            outcome = verdict.statement(), view._facts.steps[id].status
            refusals[id] = Refusal(*place, refused.guard, refused.reason, *outcome)

    without_result: dict[str, ev.AgentActionResult | None] = {}
    for event in view.stream():
        if isinstance(event, ev.AgentActionResult):
            without_result.pop(event.action_id, None)
            if event.action_id not in facts.events:  # another writer's clock put it first
                without_result[event.action_id] = event
            elif event.status not in _DID_NOT_RUN or "guard" in (event.meta or {}):
                judge(event.action_id, event)
        elif isinstance(event, ev.AgentAction):
            without_result.setdefault(event.id, None)
        so_far.add(event)
        facts.add(event)
    for id, result in without_result.items():
        judge(id, result)
    return [*damage, *sorted(refusals.values(), key=lambda refusal: refusal.ts)]


def _request(
    facts: RequestFacts, verdict: Attribution, result: ev.AgentActionResult | None, people: People
) -> Request | None:
    """Return a call's request, with the arguments that its `result` shows were about to run."""
    if (logged := facts.request(verdict)) is None:
        return None
    meta = (result.meta if result else None) or {}
    guarded = None if meta.get("unguarded") else meta.get("guarded_args")
    args = guarded if isinstance(guarded, dict) else result.args if result else None
    approvers = logged.approvers if args is None or meta.get("coerced") is True else logged.approvers_of(args)
    args = logged.args if args is None else args
    return Request(logged.action.name, args, logged.verdict, logged.thread, approvers, logged.edits, people, logged)
