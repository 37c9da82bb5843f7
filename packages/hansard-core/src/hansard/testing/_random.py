"""Makes scenarios at random, to find the cases that nobody listed."""

from collections.abc import Collection
from random import Random
from typing import Any, get_args

from hansard._model.ids import UNKNOWN
from hansard._queries.guarding import Request
from hansard.guards import for_tools, only
from hansard.testing._script import Exchange, Expect, Feature, Job, NonAnswer, Said, Scenario

_SPEAKERS = ("priya", "priya", "sam", "sam", "jordan", "jordan", None)
_TEXTS = ("yes", "do it", "restart payments", "rotate the logs")
"""There are few, so that people repeat themselves and each other."""
_JOB_VARIANTS: list[tuple[Feature, dict[str, Any]]] = [
    ("delegation", {"delegated": True}),
    ("review", {"reviewer": "lee"}),
    ("review", {"reviewer": "lee", "denied": True}),
    ("call_ids", {"call_id": ""}),
    ("call_ids", {"call_id": "call_0"}),
    ("retry", {"retried": True}),
    ("middleware", {"intercepted": True}),
    ("dropped_argument", {"dropped_argument": True}),
]


def random_scenario(seed: int, features: Collection[Feature], *, exchanges: int = 6, most_at_once: int = 2) -> Scenario:
    """Return the scenario for `seed`, made of what `features` allow, with up to `most_at_once` messages in a run.

    Each job is expected to have exactly the people whose words the model had been given and had not answered.
    """
    random = Random(seed)
    played: list[Exchange] = []
    expected: list[Expect] = []
    unanswered: set[str] = set()
    for number in range(exchanges):
        scheduled = "schedule" in features and not unanswered and random.random() < 0.1
        count = 0 if scheduled else random.choice([1, random.randint(1, most_at_once)])
        said = tuple(Said(random.choice(_SPEAKERS), random.choice(_TEXTS)) for _ in range(count))
        jobs = tuple(_job(random, f"j{number}x{index}", features) for index in range(random.randint(0, 2)))
        exchange = Exchange(said, jobs, **({} if scheduled else _ending(random, features)))
        if played:
            exchange = exchange._replace(after=_pick(random, [None, None], ["restart", "eviction"], features))
        played.append(exchange)
        unanswered |= {UNKNOWN if user is None else str(user) for user, _ in said}
        expected += [_expect(job, frozenset(unanswered)) for job in jobs]
        if not (exchange.crashes or exchange.non_answer):
            unanswered.clear()
    return Scenario(f"random_{seed}", tuple(played), tuple(expected))


def with_guards(scenario: Scenario) -> Scenario:
    """Return a scenario with guards that refuse some of its jobs, where `hansard check` must then refuse the same."""
    guards = only("*work", {"priya", "sam"}), _approved_if_second
    return scenario._replace(name=f"guarded_{scenario.name}", expected=(), guards=guards)


@for_tools("*work")
def _approved_if_second(request: Request) -> str | None:
    return "it needs an approval" if str(request.args["job"]).endswith("1") and not request.approvers else None


def _pick(random: Random, always: list[Any], optional: Collection[Feature], features: Collection[Feature]) -> Any:
    return random.choice([*always, *(feature for feature in optional if feature in features)])


def _ending(random: Random, features: Collection[Feature]) -> dict[str, Any]:
    if "history" not in features or random.random() < 0.6:
        return {}
    non_answer = _pick(random, [None], get_args(NonAnswer), features)
    return {"non_answer": non_answer, "crashes": non_answer is None}


def _job(random: Random, name: str, features: Collection[Feature]) -> Job:
    variants = [{"raises": True}, *(fields for feature, fields in _JOB_VARIANTS if feature in features)]
    fields: dict[str, Any] = random.choice(variants) if random.random() < 0.5 else {}
    return Job(name, **fields)


def _expect(job: Job, people: frozenset[str]) -> Expect:
    if job.delegated or (len(people) == 1 and UNKNOWN not in people):
        method = "explicit"
    else:
        method = "turn_context" if people else "recorded_empty_context"
    status = "denied" if job.denied else "not_run" if job.intercepted else "error" if job.raises else "ok"
    reviews = ((job.reviewer, "denied" if job.denied else "approved"),) if job.reviewer else ()
    return Expect(job.name, people, method, status, "delegated" if job.delegated else None, reviews)
