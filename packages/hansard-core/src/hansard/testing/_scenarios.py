"""The scenarios."""

from collections.abc import Collection

from hansard._model.ids import UNKNOWN
from hansard.testing._script import Exchange, Expect, Feature, Job, Said, Scenario

_PRIYA = Said("priya", "restart payments")
_SAM = Said("sam", "rotate the logs")
_UNTAGGED = Said(None, "clear the cache")


def _run(*parts: Said | Job, crashes: bool = False) -> Exchange:
    said = tuple(part for part in parts if isinstance(part, Said))
    return Exchange(said, tuple(part for part in parts if isinstance(part, Job)), crashes)


def _by(job: str, person: str) -> Expect:
    return Expect(job, frozenset([person]), "explicit")


def _among(job: str, *people: str) -> Expect:
    return Expect(job, frozenset(people), "turn_context")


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
        (_run(_PRIYA, crashes=True), _run(_SAM, Job("a")), _run(Said("jordan", "and the queue"), Job("b"))),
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
)


def scenarios(features: Collection[Feature]) -> list[Scenario]:
    """The scenarios that a driver with these features can play."""
    return [scenario for scenario in SCENARIOS if scenario.needs is None or scenario.needs in features]
