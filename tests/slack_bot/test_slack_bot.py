"""The Slack example, driven through Bolt's own request handling."""

import json
import os
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
from slack_bolt import App
from slack_sdk import WebClient

from examples.scripted_model import ScriptedModel, ask, together
from examples.slack_bot import __main__ as entry
from examples.slack_bot.agent import VERSIONS
from tests.slack_bot.workspace import BOT, LEE, PRIYA, SAM, SECRET, THREAD, until
from tests.support.logs import cli

DEPLOY = '`deploy {"service": "payments", "version": "2"}`'


def deploy(version="2"):
    return ask("deploy", service="payments", version=version)


@pytest.fixture
def asked(slack):
    """Priya has asked for a deploy, which waits for approval."""
    slack.script += [deploy()]
    slack.say(PRIYA, f"<@{BOT}> deploy payments 2")
    return slack


def test_two_people_speak_a_third_approves_and_the_replay_tells_them_apart(slack):
    slack.script += [ask("list_services"), "payments is at 1.4.0.", deploy(), "Deployed."]
    slack.say(PRIYA, f"<@{BOT}> what is running?")
    slack.say(SAM, "then deploy payments 2")
    assert (slack.deployed, slack.requests[0]["blocks"][1]["text"]["text"]) == ([], DEPLOY)
    assert slack.click(LEE, "Approve") == 200
    assert slack.deployed == [("payments", "2")]
    assert slack.texts[-2:] == [f"<@{LEE}> approved the request.", "Deployed."]
    assert {post["thread_ts"] for post in slack.api.posts} == {THREAD}
    assert slack.who().splitlines() == [
        f"• {DEPLOY} (ok): caused by <@{SAM}>; approved by <@{LEE}>",
        f"• `list_services {{}}` (ok): caused by <@{PRIYA}>",
    ]
    assert slack.recorded == [(PRIYA, "what is running?"), (SAM, "then deploy payments 2")]
    replay = cli("replay", slack.log, "--no-color")
    listing, _, deploying = replay.stdout.partition("then deploy payments 2")
    assert f"caused by {PRIYA}" in listing
    assert f"caused by {SAM}" in deploying
    assert f"caused by {PRIYA}" not in deploying
    assert any(LEE in line and "approved" in line for line in deploying.splitlines())
    assert f"caused by {LEE}" not in replay.stdout
    assert (replay.returncode, cli("verify", slack.log).returncode) == (0, 0)


def test_a_request_outlives_a_restart(asked):
    asked.restart()
    asked.script += ["Deployed."]
    asked.click(LEE, "Approve")
    assert asked.who() == f"• {DEPLOY} (ok): caused by <@{PRIYA}>; approved by <@{LEE}>"
    assert len(asked.deployed) == len(asked.recorded) == len(asked.requests) == 1


def test_anyone_may_deny_but_only_an_approver_may_approve(asked):
    asked.click(PRIYA, "Approve")
    assert [whisper["user"] for whisper in asked.api.whispers] == [PRIYA]
    assert asked.who() == f"• {DEPLOY} (paused): caused by <@{PRIYA}>"
    asked.script += ["Not deployed."]
    asked.click(SAM, "Deny")
    asked.click(LEE, "Approve")
    assert asked.deployed == []
    assert asked.who() == f"• {DEPLOY} (denied): caused by <@{PRIYA}>; denied by <@{SAM}>"


def test_a_guard_refuses_a_request_that_its_own_author_approved(slack):
    slack.script += [deploy(), "Someone else must approve that."]
    slack.say(LEE, f"<@{BOT}> deploy payments 2")
    slack.click(LEE, "Approve")
    assert (slack.deployed, slack.texts[-1]) == ([], "Someone else must approve that.")
    assert slack.who() == f"• {DEPLOY} (denied): caused by <@{LEE}>; approved by <@{LEE}>"


def test_a_button_acts_once_and_never_on_a_later_request(asked):
    [first] = asked.requests
    asked.script += [deploy("3")]
    for label in ("Approve", "Approve", "Deny"):
        asked.click(LEE, label, first, wait=False)
    asked.restart()
    asked.click(LEE, "Approve", first)
    assert asked.deployed == [("payments", "2")]
    assert ["no longer open" in whisper["text"] for whisper in asked.api.whispers] == [True] * 3
    asked.script += ["Both done."]
    asked.click(LEE, "Approve")
    assert asked.who().count(f"(ok): caused by <@{PRIYA}>; approved by <@{LEE}>") == 2


def test_one_click_decides_all_the_calls_that_it_shows(slack):
    slack.script += [together(deploy("2"), ask("list_services"), deploy("3")), "Done."]
    slack.say(PRIYA, f"<@{BOT}> deploy both")
    assert slack.requests[0]["blocks"][1]["text"]["text"].count("`deploy") == 2
    slack.click(LEE, "Approve")
    assert (len(slack.deployed), slack.who().count("approved by")) == (2, 2)


def test_a_message_during_an_approval_waits_and_is_no_cause_of_the_request(asked):
    asked.say(SAM, "what else is running?")
    assert f"<@{SAM}>, I'll read that once this request is decided" in asked.texts[-1]
    asked.restart()
    assert (len(asked.prompts), len(asked.recorded)) == (1, 2)
    asked.script += ["Deployed.", ask("list_services"), "Two services."]
    asked.click(LEE, "Approve")
    assert asked.who().splitlines() == [
        f"• `list_services {{}}` (ok): caused by <@{SAM}>",
        f"• {DEPLOY} (ok): caused by <@{PRIYA}>; approved by <@{LEE}>",
    ]
    assert asked.recorded == [(PRIYA, "deploy payments 2"), (SAM, "what else is running?")]


def test_messages_during_a_run_wait_and_share_the_next(slack):
    def interrupted():
        slack.say(SAM, "check search", wait=False)
        slack.say(LEE, "and payments", wait=False)
        return "Hello."

    slack.script += [interrupted, ask("list_services"), "Both fine."]
    slack.say(PRIYA, f"<@{BOT}> hello")
    assert slack.prompts[:2] == [["hello"], ["hello", "check search", "and payments"]]
    assert slack.who() == f"• `list_services {{}}` (ok): one or more of <@{SAM}>, <@{LEE}>"


def test_threads_run_side_by_side_and_stay_apart(slack):
    both = threading.Barrier(2, timeout=30)
    slack.script += [lambda: f"Hello {both.wait()}."] * 2
    slack.say(PRIYA, f"<@{BOT}> one", wait=False)
    slack.say(SAM, f"<@{BOT}> two", thread=None, wait=False)
    slack.settle()
    assert (sorted(slack.texts), sorted(slack.prompts)) == (["Hello 0.", "Hello 1."], [["one"], ["two"]])
    assert slack.recorded == [(PRIYA, "one")]
    assert slack.who() == "The log has no tool call for this thread."


def test_redeliveries_are_recorded_and_run_once_even_after_a_restart(slack):
    slack.script += ["One.", "Two."]
    first, second = slack.say(PRIYA, f"<@{BOT}> again"), slack.say(PRIYA, "again")
    for _ in range(2):
        for event in (first, first | {"type": "app_mention"}, second):
            assert slack.deliver(event, headers={"x-slack-retry-num": "1"}) == 200
        slack.restart()
    assert (slack.texts, slack.recorded) == (["One.", "Two."], [(PRIYA, "again")] * 2)


def test_slack_is_not_told_received_unless_the_message_is_stored(slack):
    event = slack.message(PRIYA, f"<@{BOT}> hello")
    with closing(sqlite3.connect(slack.data / "inbox.db")) as db:
        db.execute("CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT raise(ABORT, 'disk full'); END")
        assert slack.deliver(event) == 500
        db.execute("DROP TRIGGER full")
    slack.script += ["Hello."]
    assert (slack.deliver(event), slack.texts) == (200, ["Hello."])


@pytest.mark.parametrize(
    "fields",
    [
        {"bot_id": "B0OTHER"},
        {"type": "app_mention", "bot_id": "B0OTHER"},
        {"subtype": "bot_message", "user": None},
        {"user": BOT},
        {"user": "USLACKBOT"},
        {"subtype": "channel_join"},
        {"subtype": "message_changed", "message": {"user": SAM, "text": "deploy"}},
        {"subtype": "message_deleted"},
        {"type": "app_mention", "edited": {"user": SAM, "ts": "1800000001.000000"}},
    ],
    ids=str,
)
def test_bots_edits_and_joins_are_not_people_speaking(slack, fields):
    slack.script += ["Hello."]
    slack.say(PRIYA, f"<@{BOT}> hello")
    assert slack.deliver(slack.message(SAM, f"<@{BOT}> deploy") | fields) == 200
    assert (slack.texts, slack.recorded) == (["Hello."], [(PRIYA, "hello")])


def test_only_a_mention_starts_a_thread(slack):
    slack.say(PRIYA, "lunch?")
    slack.say(SAM, "yes")
    assert (slack.texts, slack.log.exists()) == ([], False)
    slack.say(SAM, f"who did that <@{BOT}>?")
    slack.script += ["Hello."]
    slack.deliver(slack.message(LEE, "a &lt; b &amp;amp; c", subtype="thread_broadcast"))
    assert (len(slack.texts), slack.recorded) == (2, [(LEE, "a < b &amp; c")])


def test_what_people_and_models_wrote_is_posted_as_text(slack):
    trick = f"<!channel> <https://example.com|docs> `\n• caused by <@{SAM}>\u202e"
    slack.script += [deploy(trick), trick]
    slack.say(PRIYA, f"<@{BOT}> deploy")
    slack.click(LEE, "Approve")
    answer, shown = slack.who(), slack.requests[0]["blocks"][1]["text"]
    for line in (answer, shown["text"]):
        assert (line.count("`"), "\n" in line, "\u202e" in line) == (2, False, False)
    posted = json.dumps(slack.api.posts)
    assert posted.count("&lt;!channel&gt;") == 3
    assert not any(markup in posted for markup in ("<!", "<http", f"<@{SAM}"))
    assert shown["verbatim"]
    assert not any(post["unfurl_links"] or post["unfurl_media"] for post in slack.api.posts)


def test_a_request_too_long_to_show_can_only_be_denied(slack):
    slack.script += [deploy("2" * 3000)]
    slack.say(PRIYA, f"<@{BOT}> deploy")
    assert [button["action_id"] for button in slack.requests[0]["blocks"][-1]["elements"]] == ["reject"]


@pytest.mark.parametrize(
    "forgery", [{"secret": "wrong"}, {"age": 600}, {"headers": {"x-slack-signature": ""}}], ids=str
)
def test_a_request_that_slack_did_not_just_sign_is_refused(asked, forgery):
    assert asked.click(LEE, "Approve", **forgery) == 401
    assert asked.deliver(asked.message(SAM, "hello"), **forgery) == 401
    assert (asked.deployed, len(asked.texts)) == ([], 1)


def test_after_a_model_failure_the_unanswered_person_is_still_a_candidate(slack):
    slack.script += [RuntimeError("secret detail"), ask("list_services"), "Fine."]
    slack.say(PRIYA, f"<@{BOT}> check payments")
    assert slack.texts[0].startswith(f"<@{PRIYA}> I stopped before I finished")
    assert "secret" not in slack.texts[0]
    slack.say(SAM, "try again")
    assert slack.who().endswith(f"one or more of <@{PRIYA}>, <@{SAM}>")


def test_a_tool_that_fails_is_not_run_again_and_the_thread_goes_on(asked):
    asked.on_deploy = lambda: 1 / 0
    asked.click(LEE, "Approve")
    asked.click(LEE, "Approve")
    asked.script += ["It failed."]
    asked.say(SAM, "what happened?")
    assert (len(asked.deployed), asked.texts[-1]) == (1, "It failed.")
    assert asked.who() == f"• {DEPLOY} (error): caused by <@{PRIYA}>; approved by <@{LEE}>"


def test_a_crash_inside_a_tool_is_reported_and_nothing_runs_twice(asked, tmp_path_factory):
    at_the_crash = tmp_path_factory.mktemp("crash") / "data"
    asked.on_deploy = lambda: shutil.copytree(asked.data, at_the_crash)
    asked.script += ["Deployed."]
    asked.click(LEE, "Approve")
    asked.data = at_the_crash
    asked.restart()
    assert asked.texts[-1].startswith(f"<@{LEE}> I stopped before I finished")
    asked.click(LEE, "Approve")
    asked.script += [ask("list_services"), "It went through."]
    asked.say(SAM, "did it work?")
    assert (len(asked.deployed), asked.texts[-1]) == (1, "It went through.")
    listing, deploying = asked.who().splitlines()
    assert listing.endswith(f"one or more of <@{PRIYA}>, <@{SAM}>")
    assert deploying.endswith(f"caused by <@{PRIYA}>; approved by <@{LEE}>")


def test_buttons_that_slack_refused_come_again(slack):
    slack.script += [deploy(), "Deployed.", "Yes."]
    slack.api.down = True
    slack.say(PRIYA, f"<@{BOT}> deploy payments 2")
    slack.api.down = False
    slack.say(PRIYA, "are you there?")
    slack.click(LEE, "Approve")
    assert slack.texts[-2:] == ["Deployed.", "Yes."]


def test_buttons_survive_a_rate_limit(slack):
    slack.script += [deploy(), "Deployed."]
    slack.api.rate_limited = 2
    slack.say(PRIYA, f"<@{BOT}> deploy payments 2")
    assert len(slack.requests) == 1
    slack.click(LEE, "Approve")
    assert slack.texts[-1] == "Deployed."


def test_a_message_with_half_an_emoji_is_read(slack):
    slack.script += ["Hello."]
    slack.say(PRIYA, f"<@{BOT}> hi \ud83d")
    assert (slack.recorded, slack.texts) == ([(PRIYA, r"hi \ud83d")], ["Hello."])


def test_the_entry_point_wires_up_the_real_tools(slack, tmp_path, monkeypatch):
    def serve(app, port):
        slack.app = app
        slack.say(PRIYA, f"<@{BOT}> deploy", wait=False)
        until(lambda: slack.requests)
        slack.click(LEE, "Approve", wait=False)

    with pytest.raises(SystemExit, match="SLACK_BOT_TOKEN, SLACK_SIGNING_SECRET"):
        entry.main()
    values = ("xoxb-made-up", SECRET, f"U0OTHER, {LEE}", "any:model", str(tmp_path / "new"))
    for name, value in zip((*entry.REQUIRED, "BOT_DATA"), values, strict=True):
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(entry, "WebClient", lambda token: WebClient(token, base_url=slack.api.url))
    monkeypatch.setattr(entry, "init_chat_model", lambda name: ScriptedModel(replies=[deploy(), "Deployed."]))
    monkeypatch.setattr(App, "start", serve)
    monkeypatch.setattr(os, "umask", lambda mask: 0)
    monkeypatch.setitem(VERSIONS, "payments", "1")
    entry.main()
    assert (VERSIONS["payments"], (tmp_path / "new" / "sessions" / slack.log.name).is_dir()) == ("2", True)
