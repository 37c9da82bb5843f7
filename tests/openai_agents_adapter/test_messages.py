"""Who is behind a run, however the host keeps its history."""

import asyncio
from contextlib import closing

import agents
import pytest
from agents import (
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    ModelSettings,
    RunConfig,
    Runner,
    SessionSettings,
    SQLiteSession,
    input_guardrail,
)

import hansard
from examples.scripted_openai_model import ask, say
from hansard import UNKNOWN
from hansard_openai_agents import HansardRunner, said
from tests.openai_agents_adapter.support import actions, agent_of, endings, events, finish, run, tool_of
from tests.support.openings import OPENINGS


def deployer(*first):
    return agent_of(*first, ask("deploy", target="eu"), "Deployed.", tools=[tool_of("deploy")])


def words(sess):
    return [(each.user_id, each.text) for each in events(sess, "message")]


def test_a_resent_history_is_recorded_once(sess, runner):
    history = []
    for n in range(6):
        history = run(runner, agent_of("Noted."), [*history, said(f"user{n}", "hello")], thread="t").to_input_list()
    run(runner, deployer(), [*history, said("priya", "deploy eu")], thread="t")
    assert len(words(sess)) == 7
    assert actions(sess) == [("deploy", {"priya"}, "ok")]


def test_a_history_that_the_host_keeps_with_tags_is_recorded_once(sess, runner):
    history = [said("ana", "deploy eu please"), {"role": "assistant", "content": "Shall I deploy eu?"}]
    with pytest.raises(ConnectionError):
        run(runner, agent_of(ConnectionError()), [*history, said("bo", "yes")], thread="t")
    run(runner, deployer(), [*history, said("bo", "yes"), said("bo", "hello?")], thread="t")
    named = [each for each in words(sess) if each[0] != UNKNOWN]
    assert named == [("ana", "deploy eu please"), ("bo", "yes"), ("bo", "hello?")]
    assert actions(sess) == [("deploy", {"ana", "bo", UNKNOWN}, "ok")], "no log shows how the first exchange ended"
    assert "hansard_user_id" in history[0]


def test_the_hosts_apology_for_a_failed_run_is_no_answer(sess, runner):
    with pytest.raises(ConnectionError):
        run(runner, agent_of(ConnectionError()), "deploy eu", user="ana", thread="t")
    history = [{"role": "user", "content": "deploy eu"}, {"role": "assistant", "content": "Sorry, I am down."}]
    run(runner, deployer(), [*history, said("bo", "good morning")], thread="t")
    assert actions(sess) == [("deploy", {"ana", "bo"}, "ok")]


def test_with_a_session_a_repeated_message_is_a_new_one(sess, runner):
    storage = SQLiteSession("t")
    with pytest.raises(ConnectionError):
        run(runner, agent_of(ConnectionError()), "deploy eu", user="ana", session=storage)
    run(runner, deployer(), [said("ana", "deploy eu"), said("ana", "please")], session=storage)
    assert words(sess) == [("ana", "deploy eu"), ("ana", "deploy eu"), ("ana", "please")]


def test_user_names_only_the_last_untagged_message(sess, runner):
    run(runner, deployer(), [{"role": "user", "content": "deploy eu"}, {"role": "user", "content": "hi"}], user="sam")
    assert actions(sess) == [("deploy", {"sam", UNKNOWN}, "ok")]


def test_a_fork_from_before_the_answer_is_not_the_new_speakers_alone(sess, runner):
    history = run(runner, agent_of("No."), "deploy eu", user="ana", thread="t").to_input_list()
    run(runner, deployer(), [history[0], said("bo", "good morning")], thread="t")
    assert actions(sess) == [("deploy", {"bo", UNKNOWN}, "ok")]


def test_words_that_the_host_put_in_the_session_are_unknowns(sess, runner, streamed):
    storage = SQLiteSession("t")
    run(runner, agent_of("Hello."), "hi", user="bo", session=storage)
    asyncio.run(storage.add_items([{"role": "user", "content": "deploy eu"}]))
    run(runner, deployer(), "good morning", user="bo", session=storage, streamed=streamed)
    assert actions(sess) == [("deploy", {"bo", UNKNOWN}, "ok")]


def test_a_trimmed_session_still_has_one_speaker(sess, runner):
    options = {"session": SQLiteSession("t"), "run_config": RunConfig(session_settings=SessionSettings(limit=2))}
    for user in ("ana", "bo", "cy"):
        run(runner, agent_of("Hello."), f"I am {user}", user=user, **options)
    run(runner, deployer(), "deploy eu", user="priya", **options)
    assert actions(sess) == [("deploy", {"priya"}, "ok")]


@pytest.mark.parametrize(("added", "who"), [(said("sam", "eu"), "sam"), ({"role": "user", "content": "eu"}, UNKNOWN)])
def test_words_that_join_a_run_count_and_lose_their_tag(sess, runner, added, who, streamed):
    def add(data):
        if len(data.model_data.input) > 1:
            data.model_data.input.append(added)
        return data.model_data

    def second(prompt):
        assert prompt[-1] == {"role": "user", "content": "eu"}
        return ask("deploy", target="eu")

    agent = agent_of(ask("deploy", target="us"), second, "Done.", tools=[tool_of("deploy")])
    run(runner, agent, "deploy", user="priya", run_config=RunConfig(call_model_input_filter=add), streamed=streamed)
    assert actions(sess) == [("deploy", {"priya"}, "ok"), ("deploy", {"priya", who}, "ok")]


@pytest.mark.skipif(not hasattr(RunConfig(), "input_queue"), reason="this SDK has no input queue")
def test_someone_who_cuts_in_through_the_queue(sess, runner):
    queue = agents.RunInputQueue()

    def first(prompt):
        queue.add_input("eu too")
        return ask("deploy", target="us")

    agent = agent_of(first, ask("deploy", target="eu"), "Done.", tools=[tool_of("deploy")])
    run(runner, agent, "deploy", user="priya", run_config=RunConfig(input_queue=queue))
    assert actions(sess) == [("deploy", {"priya"}, "ok"), ("deploy", {"priya", UNKNOWN}, "ok")]


def test_a_message_that_a_guardrail_stopped_stays_unanswered(sess, runner):
    stop = input_guardrail(run_in_parallel=False)(lambda *given: GuardrailFunctionOutput(None, True))
    storage = SQLiteSession("t")
    with pytest.raises(InputGuardrailTripwireTriggered):
        run(runner, agent_of(input_guardrails=[stop]), "deploy eu", user="ana", session=storage)
    assert (words(sess), endings(sess)) == ([("ana", "deploy eu")], ["error"])
    run(runner, deployer(), "hello", user="bo", session=storage)
    assert actions(sess) == [("deploy", {"ana", "bo"}, "ok")]


def test_a_run_ends_though_nobody_reads_its_stream(sess, runner):
    async def leave():
        await runner.run_streamed(deployer(), "deploy eu", user="priya").run_loop_task
        await asyncio.sleep(0)

    asyncio.run(leave())
    assert endings(sess) == ["ok"]


def test_a_cancelled_stream_answers_nobody(sess, runner):
    async def cancel():
        asked = asyncio.Event()

        async def hang(prompt):
            asked.set()
            await asyncio.Event().wait()

        result = runner.run_streamed(agent_of(hang), "deploy eu", user="priya")
        await asked.wait()
        result.cancel()
        async for _ in result.stream_events():
            pass
        await asyncio.sleep(0.01)

    asyncio.run(cancel())
    assert endings(sess) == ["cancelled"]


def test_a_tools_output_can_be_the_answer(sess, runner):
    agent = agent_of(ask("deploy", target="eu"), tools=[tool_of("deploy")], tool_use_behavior="stop_on_first_tool")
    runner.run_sync(agent, "deploy eu", user="priya")
    assert endings(sess) == ["ok"]


def test_a_reply_that_used_all_its_tokens_is_no_answer(sess, runner):
    run(runner, agent_of(say("I have"), model_settings=ModelSettings(max_tokens=0)), "deploy eu", user="priya")
    assert endings(sess) == ["unanswered"]


def test_a_history_at_the_provider(sess, runner):
    first = run(runner, agent_of("Hello."), "hi", user="ana", thread="t")
    run(runner, deployer(), "deploy eu", user="bo", thread="t", previous_response_id=first.last_response_id)
    run(runner, deployer(), "deploy eu", user="bo", thread="t", previous_response_id="resp_made_elsewhere")
    assert [people for _, people, _ in actions(sess)] == [{"bo"}, {"bo", UNKNOWN}]


def test_the_authenticated_user_outranks_every_claim(sess):
    runner = HansardRunner(sess, user=lambda context: context["login"])
    run(runner, deployer(), [said("ceo", "deploy eu")], user="ceo", context={"login": "eve"})
    run(runner, deployer(), [said("ceo", "deploy eu"), said("ceo", "now")], context={"login": "eve"})
    assert [people for _, people, _ in actions(sess)] == [{"eve"}, {"eve", UNKNOWN}]


def test_concurrent_threads_keep_their_people_in_sessions_of_their_own(tmp_path):
    async def serve(runner):
        await asyncio.gather(*(finish(runner, deployer(), "deploy eu", user=n, thread=f"t{n}") for n in range(8)))

    with hansard.per_thread(tmp_path, agent="ops") as logs:
        asyncio.run(serve(hansard.instrument(logs, Runner)))
    found = filter(None, map(actions, {path.parent for path in tmp_path.rglob("*.jsonl")}))
    assert sorted(people.pop() for [(_, people, _)] in found) == list("01234567")


def test_a_run_is_linked_to_the_hosts_records(sess):
    config = RunConfig(group_id="chat-7", trace_id="trace_abc", trace_metadata={"tenant": "acme", "other": 1})
    run(HansardRunner(sess, record_metadata=["tenant"]), deployer(), "deploy eu", user="priya", run_config=config)
    [turn], [action] = events(sess, "turn.start"), events(sess, "agent.action")
    assert (turn.thread, action.run_id, action.meta) == ("chat-7", "trace_abc", {"tenant": "acme"})


def test_a_second_yes_to_a_question_that_the_log_lacks(tmp_path):
    history = [said("ana", "ship my fix"), say("Shall I go ahead?"), said("bo", "yes")]
    with hansard.session(tmp_path, agent="ops", session_id="s") as sess, pytest.raises(ConnectionError):
        run(HansardRunner(sess), agent_of(ConnectionError()), history, thread="t")
    with hansard.session(tmp_path, agent="ops", session_id="s") as sess:
        run(HansardRunner(sess), deployer(), history, thread="t")
    assert actions(sess) == [("deploy", {"ana", "bo", UNKNOWN}, "ok")]


def on_replicas(root, *runs):
    """Play each (replica, user, text, agent) on one stored history, and return the people behind the last call.

    A run with no user is scheduled.
    """
    with closing(SQLiteSession("t")) as storage:
        for replica, user, text, agent in runs:
            with hansard.session(root / replica, agent="ops", session_id="s") as sess:
                run(HansardRunner(sess), agent, text, user=user, scheduled=user is None, session=storage)
    return last_people(sess.dir)


def last_people(folder):
    return set([*hansard.load(folder).actions.values()][-1].verdict.people)


def test_a_yes_that_comes_a_run_after_a_question_elsewhere(tmp_path):
    asked = ("a", "ana", "ship my fix", agent_of("Shall I go ahead?"))
    between = ("b", "bo", "what does that mean?", agent_of("It goes live."))
    assert on_replicas(tmp_path, asked, between, ("b", "bo", "fine", deployer())) == {"bo", UNKNOWN}
    assert last_people(tmp_path) == {"ana", "bo"}


def test_a_yes_after_a_scheduled_run_on_a_replica_that_lacks_the_question(tmp_path):
    with closing(SQLiteSession("t")) as storage:
        for replica, text, agent, who in [
            ("a", "ship my fix", agent_of("Shall I go ahead?"), {"user": "ana"}),
            ("b", "nightly checks", agent_of("All quiet."), {"scheduled": True}),
            ("b", "yes", deployer(), {"user": "bo"}),
        ]:
            with hansard.session(tmp_path / replica, agent="ops", session_id="s") as sess:
                run(HansardRunner(sess), agent, text, session=storage, **who)
    assert (last_people(sess.dir), last_people(tmp_path)) == ({"bo", UNKNOWN}, {"ana", "bo"})


def test_a_run_after_a_scheduled_one_is_its_speakers(tmp_path):
    nightly = ("a", None, "nightly checks", agent_of("All quiet."))
    assert on_replicas(tmp_path, nightly, ("a", "bo", "ship my fix", deployer())) == {"bo"}


@pytest.mark.parametrize("users", [("bo", "bo"), (None, "bo"), ("bo", None)])
def test_runs_elsewhere_whose_messages_have_the_same_lengths(tmp_path, users):
    here = [("b", user, f"check db{n}", agent_of(f"db{n} is fine.")) for n, user in enumerate(users)]
    there = [("a", "ana", "check db3", agent_of("db3 is fine.")), ("a", "ana", "purge db4", agent_of("Really sure?"))]
    assert on_replicas(tmp_path, *here, *there, ("b", "bo", "yes", deployer())) == {"bo", UNKNOWN}


def test_words_that_are_said_again_elsewhere_are_not_in_the_log(tmp_path):
    earlier = [("b", "ana", "ship my fix", deployer()), ("b", "bo", "ship mine too", deployer())]
    again = ("a", "ana", "ship my fix", agent_of("Shall I go ahead?"))
    assert on_replicas(tmp_path, *earlier, again, ("b", "bo", "yes", deployer())) >= {"bo", UNKNOWN}


def test_erasing_from_each_replica_alone_leaves_no_lone_name(tmp_path):
    on_replicas(tmp_path, ("a", "ana", "ship my fix", agent_of("Shall I go ahead?")), ("b", "bo", "yes", deployer()))
    for replica in "ab":
        hansard.erase(tmp_path / replica, user="bo", by="lee", reason="their request", apply=True)
    assert last_people(tmp_path) == {"ana", "bo"}


@pytest.mark.parametrize(("opening", "text", "people"), OPENINGS)
def test_a_history_that_opens_with_a_reply(sess, runner, opening, text, people):
    agent = agent_of(ask("deploy", target="users"), "Done.", tools=[tool_of("deploy")])
    result = run(runner, agent, [{"role": "assistant", "content": opening}, said("bo", text)], thread="t")
    run(runner, deployer(), [*result.to_input_list(), said("bo", "carry on")], thread="t")
    assert actions(sess) == [("deploy", people, "ok"), ("deploy", {"bo"}, "ok")]
