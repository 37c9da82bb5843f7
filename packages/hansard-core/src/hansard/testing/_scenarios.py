"""The scenarios that are written out by hand."""

from collections.abc import Collection
from typing import Any, Literal, get_args

from hansard._model.ids import UNKNOWN
from hansard.testing._guarded import GUARDED
from hansard.testing._script import Exchange, Expect, Feature, Job, NonAnswer, Said, Scenario

_PRIYA = Said("priya", "restart payments")
_SAM = Said("sam", "rotate the logs")
_UNTAGGED = Said(None, "clear the cache")
_JORDAN = Said("jordan", "and the queue")
_DROP = Said("priya", "please drop the table customer_archive")
_QUESTION = "That cannot be undone. Shall I go ahead?"


def _run(*parts: Said | Job, **options: Any) -> Exchange:
    said = tuple(part for part in parts if isinstance(part, Said))
    return Exchange(said, tuple(part for part in parts if isinstance(part, Job)), **options)


def _by(job: str, person: str) -> Expect:
    return Expect(job, frozenset([person]), "explicit")


def _among(job: str, *people: str) -> Expect:
    return Expect(job, frozenset(people), "turn_context")


def _forgetting(how: Literal["restart", "eviction"]) -> list[Scenario]:
    failed = (_run(_PRIYA, crashes=True), _run(_SAM, Job("a"), after=how), _run(_JORDAN, Job("b"), after=how))
    answered = (_run(_PRIYA, Job("a")), _run(_SAM, Job("b"), after=how))
    both = (_among("a", "priya", "sam"), _by("b", "jordan"))
    return [
        Scenario(f"unanswered_after_{how}", failed, both, needs=("history", how)),
        Scenario(f"answered_after_{how}", answered, (_by("a", "priya"), _by("b", "sam")), needs=how),
    ]


def _non_answers(kind: NonAnswer) -> list[Scenario]:
    first, then, last = _run(_PRIYA, non_answer=kind), _run(_SAM, Job("a")), _run(_JORDAN, Job("b"))
    expected = (_among("a", "priya", "sam"), _by("b", "jordan"))
    restarted = (first, then._replace(after="restart"), last)
    return [
        Scenario(f"{kind}_is_no_answer", (first, then, last), expected, needs=("history", kind)),
        Scenario(f"{kind}_is_no_answer_after_restart", restarted, expected, needs=("history", kind, "restart")),
    ]


SCENARIOS = (
    Scenario("one_person", (_run(_PRIYA, Job("a"), Job("b")),), (_by("a", "priya"), _by("b", "priya"))),
    Scenario(
        "people_in_turn",
        (_run(_PRIYA, Job("a")), _run(Said("jordan", "hello")), _run(_SAM, Job("b"))),
        (_by("a", "priya"), _by("b", "sam")._replace(marker="shared_history")),
    ),
    Scenario("two_people_at_once", (_run(_PRIYA, _SAM, Job("a")),), (_among("a", "priya", "sam"),)),
    Scenario("one_person_twice", (_run(_PRIYA, Said("priya", "now, please"), Job("a")),), (_by("a", "priya"),)),
    Scenario(
        "same_words_again",
        (_run(_PRIYA, Job("a")), _run(Said("sam", _PRIYA.text), Job("b")), _run(_PRIYA, Job("c"))),
        (_by("a", "priya"), _by("b", "sam"), _by("c", "priya")),
    ),
    Scenario(
        "untagged_is_not_the_last_speaker",
        (_run(_PRIYA, Job("a")), _run(_UNTAGGED, Job("b"))),
        (_by("a", "priya"), _among("b", UNKNOWN)),
    ),
    Scenario("untagged_beside_tagged", (_run(_PRIYA, _UNTAGGED, Job("a")),), (_among("a", "priya", UNKNOWN),)),
    Scenario(
        "integer_user_ids",
        (_run(Said(101, "restart payments"), Said(202, "rotate the logs"), Job("a")),),
        (_among("a", "101", "202"),),
    ),
    Scenario(
        "a_tool_fails",
        (_run(_PRIYA, Job("a", raises=True), Job("b")),),
        (_by("a", "priya")._replace(status="error"), _by("b", "priya")),
    ),
    Scenario(
        "a_failed_run_answers_nobody",
        (_run(_PRIYA, crashes=True), _run(_SAM, Job("a")), _run(_JORDAN, Job("b"))),
        (_among("a", "priya", "sam"), _by("b", "jordan")),
        needs="history",
    ),
    Scenario(
        "a_subagent_inherits",
        (_run(_SAM), _run(_PRIYA, Job("a", delegated=True))),
        (_by("a", "priya")._replace(marker="delegated"),),
        needs="delegation",
    ),
    Scenario(
        "a_subagent_inherits_doubt",
        (_run(_PRIYA, _SAM, Job("a", delegated=True)),),
        (Expect("a", frozenset(["priya", "sam"]), "explicit", marker="delegated"),),
        needs="delegation",
    ),
    Scenario(
        "an_approver_is_no_cause",
        (_run(_PRIYA, Job("a", reviewer="lee"), Job("b")),),
        (_by("a", "priya")._replace(reviews=(("lee", "approved"),)), _by("b", "priya")),
        needs="review",
    ),
    Scenario(
        "a_denied_call_is_on_record",
        (_run(_PRIYA, Job("a", reviewer="lee", denied=True)),),
        (_by("a", "priya")._replace(status="denied", reviews=(("lee", "denied"),)),),
        needs="review",
    ),
    Scenario(
        "a_scheduled_run_is_nobodys",
        (_run(_PRIYA), _run(Job("a"))),
        (Expect("a", frozenset(), "recorded_empty_context"),),
        needs="schedule",
    ),
    *_forgetting("restart"),
    *_forgetting("eviction"),
    *(scenario for kind in get_args(NonAnswer) for scenario in _non_answers(kind)),
    Scenario(
        "a_colleague_says_yes",
        (_run(_DROP, reply=_QUESTION), _run(Said("sam", "yes"), Job("customer_archive"))),
        (_among("customer_archive", "priya", "sam")._replace(marker="earlier_request"),),
        needs=("history", "replies"),
    ),
    Scenario(
        "two_colleagues_say_yes_at_once",
        (_run(_DROP, reply=_QUESTION), _run(Said("sam", "yes"), Said("lee", "go ahead"), Job("customer_archive"))),
        (_among("customer_archive", "priya", "sam", "lee")._replace(marker="earlier_request"),),
        needs=("history", "replies"),
    ),
    Scenario(
        "the_requester_says_yes",
        (_run(_SAM), _run(_DROP, reply=_QUESTION), _run(Said("priya", "yes"), Job("customer_archive"))),
        (_by("customer_archive", "priya"),),
        needs=("history", "replies"),
    ),
    Scenario(
        "a_model_without_history_saw_only_the_yes",
        (_run(_DROP, reply=_QUESTION), _run(Said("sam", "yes"), Job("customer_archive"))),
        (_by("customer_archive", "sam"),),
        needs=("stateless", "replies"),
    ),
    *(
        Scenario(
            f"{kind}_call_ids",
            (_run(_PRIYA, Job("a", call_id=id), Job("b", raises=True, call_id=id)), _run(_SAM, Job("c", call_id=id))),
            (_by("a", "priya"), _by("b", "priya")._replace(status="error"), _by("c", "sam")),
            needs="call_ids",
        )
        for kind, id in [("blank", ""), ("repeated", "call_0")]
    ),
    Scenario("a_retry_is_one_action", (_run(_PRIYA, Job("a", retried=True)),), (_by("a", "priya"),), needs="retry"),
    Scenario(
        "an_intercepted_call_did_not_run",
        (_run(_PRIYA, Job("a", intercepted=True), Job("b")),),
        (_by("a", "priya")._replace(status="not_run"), _by("b", "priya")),
        needs="middleware",
    ),
    Scenario(
        "a_dropped_argument_did_not_run",
        (_run(_PRIYA, Job("a", dropped_argument=True)),),
        (_by("a", "priya"),),
        needs="dropped_argument",
    ),
    *GUARDED,
)


def scenarios(features: Collection[Feature]) -> list[Scenario]:
    """Return the scenarios that a driver with these features can play."""
    return [scenario for scenario in SCENARIOS if not scenario.lacks(features)]
