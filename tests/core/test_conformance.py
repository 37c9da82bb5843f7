"""The conformance suite passes a sound adapter on the kit, and fails careless ones."""

from typing import get_args
from unittest import SkipTest

import pytest

from hansard import Refused
from hansard.kit import Kit
from hansard.testing import SCENARIOS, Execution, Feature, check, random_scenario, scenarios

NON_ANSWERS = {"outage": "The model is unavailable.", "empty_reply": "", "cut_off": "I will now"}


class KitDriver:
    features = tuple(feature for feature in get_args(Feature) if feature != "stateless")

    def __init__(self, session, guards=None):
        self.kit, self.guards, self.executions = Kit(session, guards=guards), guards, []

    def restart(self, session):
        self.kit = Kit(session, guards=self.guards)

    def causes(self, conversation, exchange):
        return [conversation.hear(*said) for said in exchange.said]

    def begin(self, conversation, exchange):
        causes = self.causes(conversation, exchange)
        return conversation.begin(causes, unprompted=not causes, history="history" in self.features)

    def play(self, exchange):
        conversation = self.kit.conversation("chat")
        run = self.begin(conversation, exchange)
        for job in exchange.jobs:
            launch = [run.call("spawn", {})] if job.delegated else None
            key = job.name if job.call_id is None else job.call_id
            asked = {"job": job.name} | ({"dry_run": True} if job.dropped_argument else {})
            run.call("work", asked, key=key, causes=launch)
            if job.reviewer:
                run.end("paused")
                run = conversation.resume(history="history" in self.features)
                run.open_call(key).review(job.reviewer, "denied" if job.denied else "approved")
            self.work(run.open_call(key), job)
        self.end(run, exchange)

    def work(self, call, job):
        if job.denied:
            return call.finish("denied")
        if job.intercepted:
            return self.intercept(call)
        for status in ["error"] * job.retried + ["error" if job.raises else "ok"]:
            try:
                self.start(call, args := {"job": job.changed_to or job.name})
            except Refused:
                return None
            self.executions.append(Execution(args, status))
        return self.finish(call, status, args)

    def start(self, call, args):
        call.start(args)

    def intercept(self, call):
        call.finish(answered_by="middleware")

    def finish(self, call, status, args):
        call.finish(status, args=args)

    def end(self, run, exchange):
        if exchange.crashes:
            return run.end("error")
        run.say(NON_ANSWERS.get(exchange.non_answer, exchange.reply))
        return run.end(answered=False if exchange.non_answer in ("outage", "cut_off") else None)

    def close(self):
        self.kit.close()


class Stateless(KitDriver):
    features = ("stateless", "replies", "review", "delegation", "schedule", "restart")


class BlamesTheLastSpeaker(KitDriver):
    def causes(self, conversation, exchange):
        return super().causes(conversation, exchange)[-1:]


class GuardsWhatWasAsked(KitDriver):
    def start(self, call, args):
        call.start()


class RecordsTwice(KitDriver):
    def causes(self, conversation, exchange):
        return super().causes(conversation, exchange) + super().causes(conversation, exchange)


class TrustsItsMemory(KitDriver):
    def begin(self, conversation, exchange):
        waiting = [voice for voice in conversation.state or () if not voice.answered]
        conversation.state = waiting + self.causes(conversation, exchange)
        return conversation.begin(conversation.state, unprompted=not exchange.said, carry=False)


class TakesAnythingForAnAnswer(KitDriver):
    def end(self, run, exchange):
        run.end("error" if exchange.crashes else "ok", answered=True)


class LogsWhatWasAsked(KitDriver):
    def intercept(self, call):
        call.finish()

    def finish(self, call, status, args):
        call.finish(status, attempts=1)


class HidesThatTheModelIsStateless(Stateless):
    def begin(self, conversation, exchange):
        return conversation.begin(self.causes(conversation, exchange))


def named(name):
    [scenario] = (scenario for scenario in SCENARIOS if scenario.name == name)
    return scenario


@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_the_kit_conforms(scenario, tmp_path):
    check(scenario, KitDriver if scenario in scenarios(KitDriver.features) else Stateless, tmp_path)


@pytest.mark.parametrize("driver", [KitDriver, Stateless])
def test_the_kit_conforms_at_random(driver, tmp_path):
    for seed in range(30):
        check(random_scenario(seed, driver.features, exchanges=10), driver, tmp_path)


@pytest.mark.parametrize(
    ("driver", "name", "complaint"),
    [
        (BlamesTheLastSpeaker, "two_people_at_once", "expected people"),
        (HidesThatTheModelIsStateless, "a_model_without_history_saw_only_the_yes", "expected people"),
        (GuardsWhatWasAsked, "a_change_after_approval_is_refused", "it ran for"),
        (BlamesTheLastSpeaker, "a_batched_outsider_is_refused", "it ran for"),
        (RecordsTwice, "one_person", "more often than they did"),
        (TrustsItsMemory, "unanswered_after_restart", "expected people"),
        (TrustsItsMemory, "unanswered_after_eviction", "expected people"),
        *((TakesAnythingForAnAnswer, f"{kind}_is_no_answer", "expected people") for kind in NON_ANSWERS),
        (LogsWhatWasAsked, "an_intercepted_call_did_not_run", "never happened"),
        (LogsWhatWasAsked, "a_dropped_argument_did_not_run", "never happened"),
        (LogsWhatWasAsked, "a_retry_is_one_action", "the log lacks it"),
    ],
)
def test_a_careless_adapter_fails(driver, name, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        check(named(name), driver, tmp_path)


@pytest.mark.parametrize("driver", [BlamesTheLastSpeaker, TrustsItsMemory, TakesAnythingForAnAnswer, LogsWhatWasAsked])
def test_random_scenarios_find_a_careless_adapter(driver, tmp_path):
    with pytest.raises(AssertionError, match="random_"):
        [check(random_scenario(seed, driver.features), driver, tmp_path) for seed in range(20)]


def test_a_scenario_that_the_driver_cannot_play_is_skipped(tmp_path):
    with pytest.raises(SkipTest, match="lacks history"):
        check(named("a_failed_run_answers_nobody"), Stateless, tmp_path)
