"""The conformance suite passes a sound adapter on the kit, and fails careless ones."""

import pytest

from hansard.kit import Kit
from hansard.testing import SCENARIOS, check


class KitDriver:
    features = ("history", "delegation", "review", "schedule")

    def __init__(self, session):
        self.kit = Kit(session)
        self.conversation = self.kit.conversation("chat")

    def causes(self, exchange):
        return self.conversation.unanswered + [self.conversation.hear(*said) for said in exchange.said]

    def play(self, exchange):
        run = self.conversation.begin(self.causes(exchange), unprompted=not exchange.said)
        for job in exchange.jobs:
            launch = [run.call("spawn", {})] if job.delegated else None
            call = run.call("work", {"job": job.name}, key=job.name, causes=launch)
            if job.reviewer:
                run.end("paused")
                run = self.conversation.resume()
                call = run.open_call(job.name)
                call.review(job.reviewer, "denied" if job.denied else "approved")
            call.finish("denied" if job.denied else "error" if job.raises else "ok")
        if not exchange.crashes:
            run.say("done")
        run.end("error" if exchange.crashes else "ok")

    def close(self):
        self.kit.close()


class BlamesTheLastSpeaker(KitDriver):
    def causes(self, exchange):
        return super().causes(exchange)[-1:]


class RecordsTwice(KitDriver):
    def causes(self, exchange):
        return super().causes(exchange) + super().causes(exchange)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_the_kit_conforms(scenario, tmp_path):
    check(scenario, KitDriver, tmp_path)


@pytest.mark.parametrize(
    ("driver", "name", "complaint"),
    [
        (BlamesTheLastSpeaker, "two_people_at_once", "expected people"),
        (RecordsTwice, "one_person", "more often than they did"),
    ],
)
def test_a_careless_adapter_fails(driver, name, complaint, tmp_path):
    [scenario] = (scenario for scenario in SCENARIOS if scenario.name == name)
    with pytest.raises(AssertionError, match=complaint):
        check(scenario, driver, tmp_path)
