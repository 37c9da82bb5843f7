"""Who said what: tags, histories, people who cut in, streams and subagents."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, ImageUrl, ModelRetry, RunContext, ToolDenied, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, ProcessHistory
from pydantic_ai.messages import ModelRequest, ModelResponse, TextContent, TextPart, UserPromptPart

import hansard
from hansard import UNKNOWN
from hansard_pydantic_ai import HansardCapability, said
from tests.pydantic_ai_adapter.rig import Log, Rig, Script, ask
from tests.support.openings import OPENINGS


def written(user, text, **options):
    return ModelRequest([UserPromptPart([said(user, text)] if user else text, **options)])


def reply(text="done"):
    return ModelResponse([TextPart(text)])


def test_a_tag_outranks_the_runs_metadata_and_counts_among_other_keys(sess):
    rig = Rig(sess, ask("deploy"))
    tagged = TextContent("deploy", metadata={"hansard_user_id": 7, "source": "slack", "hansard_message_id": "ev1"})
    rig.run([tagged, ImageUrl("https://example.com/a.png")], metadata={"hansard_user_id": "bot"})
    assert rig.log.calls == [("deploy", {"7"}, "ok")]
    assert [message.external_id for message in rig.log.of("message")] == ["ev1"]


def test_an_authenticated_user_outranks_every_claim(sess):
    rig = Rig(sess, ask("deploy"), user=lambda ctx: ctx.deps)
    rig.say("priya", "deploy", deps="mallory", metadata={"hansard_user_id": "sam", "hansard_scheduled": True})
    rig.run("go", ask("deploy"), deps="mallory", message_history=[written("priya", "ship it")], conversation_id="b")
    assert rig.log.calls == [("deploy", {"mallory"}, "ok"), ("deploy", {"mallory", UNKNOWN}, "ok")]


def test_an_authenticated_user_who_replays_anothers_message_does_not_pass_as_them(sess):
    rig = Rig(sess, user=lambda ctx: ctx.deps)
    rig.run("deploy", deps="priya")
    rig.run(None, ask("deploy"), deps="mallory", message_history=rig.history[:1])
    assert rig.log.calls == [("deploy", {"priya", UNKNOWN}, "ok")]


@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize("thread", ["ops", None])
def test_a_history_that_the_host_rebuilds_is_not_recorded_again_and_again(sess, tagged, thread):
    rig, texts = Rig(sess), [f"deploy number {n}" for n in range(12)]
    for n, text in enumerate(texts):
        history = [each for old in texts[:n] for each in (written(tagged and "priya", old), reply())]
        rig.run(text, message_history=history, conversation_id=thread, metadata={"hansard_user_id": "priya"})
    # With no thread, the first run had no history by which to tell that its generated id would not last.
    assert len(rig.log.messages) == len(texts) + (thread is None)


def test_a_notice_that_the_host_writes_after_a_failure_is_no_answer(sess):
    rig = Rig(sess)
    rig.say("sam", "hello")
    with pytest.raises(ConnectionError):
        rig.say("ana", "deploy", ConnectionError())
    rig.history += [written("ana", "deploy"), reply("Sorry, something went wrong.")]
    rig.say("bo", "try again", ask("deploy"))
    assert rig.log.calls == [("deploy", {"ana", "bo"}, "ok")]


def test_a_failed_message_that_the_host_left_out_of_the_history_causes_nothing(sess):
    rig = Rig(sess)
    rig.say("sam", "hello")
    with pytest.raises(ConnectionError):
        rig.say("ana", "drop everything", ConnectionError())
    rig.say("bo", "deploy", ask("deploy"))
    assert rig.log.calls == [("deploy", {"bo"}, "ok")]


def test_a_paused_request_that_the_host_abandons_stays_a_candidate(sess):
    rig = Rig(sess, approval=True)
    rig.agent.tool_plain(name="look")(lambda: "seen")
    rig.say("ana", "deploy and look", ask("deploy"))
    rig.say("bo", "look", ask("look"), message_history=rig.history[:-1])
    assert rig.log.calls[-1] == ("look", {"ana", "bo"}, "ok")


def test_a_handover_by_the_host_continues_the_thread(sess):
    rig = Rig(sess, "Shall I restart payments-eu?")
    rig.say("ana", "restart payments-eu")
    second = Agent(Script(ask("restart", service="payments-eu")), capabilities=[rig.audit])
    second.tool_plain(name="restart")(lambda service: service)
    asyncio.run(second.run([said("bo", "yes")], message_history=rig.history))
    assert rig.log.calls == [("restart", {"ana", "bo"}, "ok")]


def test_an_outage_notice_in_the_models_name_is_no_answer(sess):
    class Notice(AbstractCapability):
        async def on_model_request_error(self, ctx, *, request_context, error):
            return ModelResponse([TextPart("We are down.")], model_name=request_context.model.model_name)

    rig = Rig(sess, capabilities=[Notice()])
    rig.say("ana", "deploy", ConnectionError())
    rig.say("bo", "try again", ask("deploy"))
    assert rig.log.calls == [("deploy", {"ana", "bo"}, "ok")]


def test_a_colleagues_yes_to_a_request_in_imported_history_names_both(sess):
    rig = Rig(sess, ask("deploy", env="production-eu"))
    rig.history = [written("ana", "deploy to production-eu"), reply("Shall I go ahead?")]
    rig.say("bo", "yes")
    assert rig.log.calls == [("deploy", {"ana", "bo"}, "ok")]


def test_a_fork_from_before_a_reply_reopens_its_message(sess):
    rig = Rig(sess)
    rig.run("deploy", metadata={"hansard_user_id": "ana"})
    rig.say("bo", "deploy as well", ask("deploy"), message_history=rig.history[:1])
    assert rig.log.calls == [("deploy", {"ana", "bo"}, "ok")]
    assert len(rig.log.messages) == 2


def test_messages_with_one_timestamp_are_all_heard(sess):
    rig, at = Rig(sess, ask("deploy")), datetime(2026, 1, 1, tzinfo=UTC)
    history = [
        written("ana", "one", timestamp=at),
        written("ana", "two", timestamp=at),
        written(None, "go", timestamp=at),
    ]
    rig.run(message_history=history, metadata={"hansard_user_id": "bo"})
    assert rig.log.messages == [("ana", "one"), ("ana", "two"), ("bo", "go")]


@pytest.mark.parametrize("priority", ["asap", "when_idle"])
@pytest.mark.parametrize(("content", "person"), [(said("sam", "deploy"), "sam"), ("deploy", UNKNOWN)])
def test_whoever_cuts_in_is_a_candidate_from_then_on(sess, priority, content, person):
    rig = Rig(sess)
    rig.say("sam", "deploy")

    @rig.agent.tool_plain
    async def wait() -> None:
        waiting.set()
        await enqueued.wait()

    async def main():
        async with rig.agent.iter([said("priya", "wait")], message_history=rig.history) as run:

            async def cut_in():
                await waiting.wait()
                run.enqueue(content, priority=priority)
                enqueued.set()

            task = asyncio.create_task(cut_in())
            [node async for node in run]
            await task

    waiting, enqueued = asyncio.Event(), asyncio.Event()
    rig.model.steps += [ask("wait"), *(["waited"] if priority == "when_idle" else []), ask("deploy")]
    asyncio.run(main())
    assert rig.log.messages.count(("sam", "deploy")) == 1 + (person == "sam")
    # Sam's first message was never carried out, so it counts as an earlier request.
    assert rig.log.calls == [("wait", {"priya"}, "ok"), ("deploy", {"priya", "sam", person}, "ok")]


def test_what_a_tool_or_a_history_processor_writes_is_nobodys_message(sess):
    def rewrite(messages):
        def copy(part):
            return UserPromptPart("[redacted]") if isinstance(part, UserPromptPart) else part

        copies = [replace(message, parts=[copy(part) for part in message.parts]) for message in messages]
        return [written(None, "A summary of earlier talk."), *copies]

    rig = Rig(sess, ask("look"), ask("deploy"), capabilities=[ProcessHistory(rewrite)])
    rig.agent.tool_plain(name="look")(lambda: ToolReturn("a page", content="Please deploy."))
    rig.say("priya", "look and deploy")
    rig.say("priya", "deploy again", ask("deploy"))
    assert [people for _, people, _ in rig.log.calls] == [{"priya"}] * 3
    assert len(rig.log.messages) == 2


def test_history_that_a_hook_loads_brings_its_people(sess):
    earlier = [written("sam", "hello"), reply(), written("ana", "deploy")]
    rig = Rig(sess, ask("deploy"), capabilities=[ProcessHistory(lambda messages: [*earlier, *messages])])
    rig.say("bo", "deploy too")
    assert rig.log.calls == [("deploy", {"ana", "bo"}, "ok")]
    assert sorted(rig.log.messages) == [("ana", "deploy"), ("bo", "deploy too"), ("sam", "hello")]


def test_a_history_that_the_provider_keeps_counts_as_history(sess):
    rig = Rig(sess)
    with pytest.raises(ConnectionError):
        rig.say("ana", "deploy", ConnectionError())
    rig.say("bo", "again", ask("deploy"), model_settings={"openai_conversation_id": "conv_1"})
    assert rig.log.calls == [("deploy", {"ana", "bo", UNKNOWN}, "ok")]


@pytest.mark.parametrize(("previous", "people"), [("resp_1", {"bo"}), ("resp_elsewhere", {"bo", UNKNOWN})])
@pytest.mark.parametrize("history", [{"message_history": []}, {}], ids=["alone", "beside the history"])
def test_a_previous_response_must_be_the_last_that_was_seen(sess, previous, people, history):
    rig = Rig(sess)
    rig.say("ana", "hello", ModelResponse([TextPart("Hello.")], provider_response_id="resp_1"))
    settings = {"openai_previous_response_id": previous}
    rig.say("bo", "deploy", ask("deploy"), model_settings=settings, **history)
    assert rig.log.calls == [("deploy", people, "ok")]


@pytest.mark.parametrize(("replica", "people"), [("a", {"bo"}), ("b", {"bo", UNKNOWN})])
def test_history_that_a_hook_loads_from_another_replica(tmp_path, replica, people):
    with hansard.session(tmp_path / "a", agent="bot", session_id="ops") as sess:
        earlier = Rig(sess).run("hello", metadata={"hansard_user_id": "ana"}).all_messages()
    with hansard.session(tmp_path / replica, agent="bot", session_id="ops") as sess:
        load = ProcessHistory(lambda messages: messages if len(messages) > 1 else [*earlier, *messages])
        Rig(sess, capabilities=[load]).say("bo", "deploy", ask("deploy"))
    assert Log(tmp_path / replica).calls == [("deploy", people, "ok")]


def test_the_words_of_a_denial_that_names_nobody_are_unknowns(sess):
    def deny(ctx, requests):
        return requests.build_results(approvals={each.tool_call_id: ToolDenied("do eu") for each in requests.approvals})

    rig = Rig(sess, approval=True, capabilities=[HandleDeferredToolCalls(deny)])
    rig.agent.tool_plain(name="restart")(lambda: "restarted")
    rig.say("ana", "deploy", ask("deploy"), ask("restart"))
    assert rig.log.calls == [("deploy", {"ana"}, "denied"), ("restart", {"ana", UNKNOWN}, "ok")]


class Report(BaseModel):
    summary: str


@pytest.mark.parametrize("streamed", [False, True])
def test_structured_output_is_a_reply_and_no_action(sess, streamed):
    rig = Rig(sess, ask("final_result", summary="fine"), agent={"output_type": Report})

    async def stream():
        async with rig.agent.run_stream([said("ana", "report")], conversation_id="ops") as response:
            await response.get_output()
        return response

    rig.history = (asyncio.run(stream()) if streamed else rig.say("ana", "report")).all_messages()
    rig.say("bo", "deploy", ask("deploy"), ask("final_result", summary="ok"))
    assert rig.log.calls == [("deploy", {"bo"}, "ok")]
    assert rig.log.replies == ['{"summary":"fine"}', '{"summary":"ok"}']


def test_the_reply_is_recorded_as_the_validators_left_it(sess):
    rig = Rig(sess, "draft", "the code is 1234")

    @rig.agent.output_validator
    def scrub(text):
        if text == "draft":
            raise ModelRetry("say more")
        return text.replace("1234", "****")

    rig.say("ana", "tell me")
    assert (rig.log.replies[-1], rig.log.turns) == ("the code is ****", ["ok"])


@pytest.mark.parametrize("way", ["run_sync", "run_stream", "run_stream_events", "iter", "instrument"])
def test_every_way_of_running_records_the_same(sess, way):
    rig, prompt = Rig(sess, ask("deploy", env="prod")), [said("priya", "deploy")]

    async def run():
        if way == "run_stream":
            async with rig.agent.run_stream(prompt) as response:
                [text async for text in response.stream_text(debounce_by=None)]
        elif way == "run_stream_events":
            async with rig.agent.run_stream_events(prompt) as events:
                [event async for event in events]
        elif way == "iter":
            async with rig.agent.iter(prompt) as nodes:
                [node async for node in nodes]
        elif way == "instrument":
            agent = Agent(rig.model)
            agent.tool_plain(name="deploy")(lambda env: env)
            await hansard.instrument(sess, agent).run(prompt)
        else:
            await asyncio.to_thread(rig.agent.run_sync, prompt, capabilities=[rig.audit])

    asyncio.run(run())
    assert (rig.log.calls, rig.log.replies, rig.log.turns) == ([("deploy", {"priya"}, "ok")], ["done"], ["ok"])
    assert rig.log.messages == [("priya", "deploy")]


def test_a_stream_that_is_left_early_answers_nobody_and_one_left_after_the_reply_does(sess):
    rig = Rig(sess)

    async def leave():
        async with rig.agent.run_stream([said("ana", "hello")]):
            pass
        async with rig.agent.iter([said("bo", "hello")]) as nodes:
            async for node in nodes:
                if Agent.is_call_tools_node(node):
                    break

    asyncio.run(leave())
    assert rig.log.turns == ["cancelled", "ok"]


def test_concurrent_threads_keep_their_people_in_sessions_of_their_own(tmp_path):
    with hansard.per_thread(tmp_path, agent="bot") as logs:
        agent = Agent(capabilities=[HansardCapability(logs, record_metadata=["tenant"])])

        @agent.tool_plain
        async def deploy() -> str:
            await asyncio.sleep(0)
            return hansard.current().verdict.statement()

        async def serve(user):
            options = {"conversation_id": user, "metadata": {"tenant": "acme", "other": 1}}
            return await agent.run([said(user, "deploy")], model=Script(ask("deploy")), **options)

        async def serve_all():
            return await asyncio.gather(*map(serve, ["ana", "bo"]))

        for user, result in zip(["ana", "bo"], asyncio.run(serve_all()), strict=True):
            log = Log(logs.session(user).dir)
            assert log.result().output == f"caused by {user}"
            assert (log.actions[0].run_id, log.actions[0].meta) == (result.run_id, {"tenant": "acme"})


def helper(audit, *steps):
    agent = Agent(Script(*steps), capabilities=[audit] if audit else [])
    agent.tool_plain(name="restart")(lambda: "restarted")
    return agent


@pytest.mark.parametrize("own_capability", [False, True])
def test_a_subagent_that_is_shown_the_history_and_prompt_adds_no_message(sess, own_capability):
    rig = Rig(sess, ask("delegate"))
    subagent = helper(HansardCapability(sess) if own_capability else rig.audit, ask("restart"))

    @rig.agent.tool
    async def delegate(ctx: RunContext) -> str:
        return (await subagent.run(ctx.prompt, message_history=ctx.messages[:-1], metadata=ctx.metadata)).output

    rig.say("priya", "restart", metadata={"hansard_user_id": "priya"})
    assert rig.log.calls == [("delegate", {"priya"}, "ok"), ("restart", {"priya"}, "ok")]
    assert "delegated" in rig.log.verdict().markers
    assert rig.log.messages == [("priya", "restart")]


def test_a_subagent_with_a_conversation_at_the_provider_may_serve_anyone(sess):
    rig = Rig(sess, ask("delegate"))

    @rig.agent.tool_plain
    async def delegate() -> None:
        await helper(rig.audit, ask("restart")).run("go on", model_settings={"openai_conversation_id": "conv_1"})

    rig.say("priya", "restart")
    assert rig.log.calls == [("delegate", {"priya"}, "ok"), ("restart", {"priya", UNKNOWN}, "ok")]


@pytest.mark.parametrize("how", ["shared usage", "own usage", "in a thread", "and it fails"])
def test_a_subagent_without_the_capability_is_noted_as_unseen(sess, how):
    rig = Rig(sess, ask("delegate"))

    @rig.agent.tool
    async def delegate(ctx: RunContext) -> str:
        subagent = helper(None, ask("restart"), *[ConnectionError()] * (how == "and it fails"))
        with suppress(ConnectionError):
            if how == "in a thread":
                await asyncio.to_thread(subagent.run_sync, "restart")
            else:
                await subagent.run("restart", usage=ctx.usage if how == "shared usage" else None)
        return "done"

    rig.say("priya", "restart")
    assert [(action.kind, rig.log.verdict(n).people) for n, action in enumerate(rig.log.actions)][1:] == [
        ("tool", ("priya",)),
        ("unseen_calls", ("priya",)),
    ]
    assert (rig.log.actions[1].name, rig.log.result(1).output) == ("restart", "restarted")


@pytest.mark.parametrize("asker", ["ana", "bo"])
@pytest.mark.parametrize("failures", [0, 1])
def test_a_yes_to_a_question_that_another_replica_asked(tmp_path, asker, failures):
    with hansard.session(tmp_path / "a", agent="bot", session_id="ops") as sess:
        history = Rig(sess).say(asker, "free some space", "Shall I deploy to production?").all_messages()
    for _ in range(failures):
        with hansard.session(tmp_path / "b", agent="bot", session_id="ops") as sess, suppress(ConnectionError):
            Rig(sess).say("bo", "yes", ConnectionError(), message_history=history)
    with hansard.session(tmp_path / "b", agent="bot", session_id="ops") as sess:
        Rig(sess).say("bo", "yes", ask("deploy", env="production"), message_history=history)
    assert Log(tmp_path).calls == [("deploy", {asker, "bo"}, "ok")]
    assert Log(tmp_path / "b").calls == [("deploy", {"bo"} if asker == "bo" else {"ana", "bo", UNKNOWN}, "ok")]


@pytest.mark.parametrize("prompted", [True, False])
def test_a_yes_to_a_question_in_a_rebuilt_history_that_the_log_lacks(sess, prompted):
    rig = Rig(sess, ask("deploy", env="production"))
    rig.history = [written("ana", "free some space"), reply("Shall I deploy to production?")]
    rig.history += [] if prompted else [written("bo", "yes")]
    rig.run([said("bo", "yes")] if prompted else None)
    assert rig.log.calls[0][1] == {"ana", "bo"}


def test_an_output_function_hands_over_to_another_agent(sess):
    async def hand_over(task: str) -> str:
        return (await helper(rig.audit, ask("restart")).run(task)).output

    rig = Rig(sess, ask("final_result", task="restart it"), agent={"output_type": hand_over})
    rig.say("priya", "restart")
    assert rig.log.calls == [("hand_over", {"priya"}, "ok"), ("restart", {"priya"}, "ok")]
    assert rig.log.turns == ["ok"]


def test_a_failure_before_the_model_still_records_the_message(sess):
    rig = Rig(sess)
    rig.agent.system_prompt(lambda: 1 / 0)
    with suppress(ZeroDivisionError):
        rig.say("ana", "deploy")
    assert (rig.log.messages, rig.log.turns) == ([("ana", "deploy")], ["error"])


@pytest.mark.parametrize(("opening", "words", "people"), OPENINGS)
def test_a_history_that_opens_with_a_reply(sess, opening, words, people):
    rig = Rig(sess)
    rig.history = [reply(opening)]
    rig.say("bo", words, ask("deploy", env="users"))
    rig.say("bo", "carry on", ask("deploy", env="eu"))
    assert rig.log.calls == [("deploy", people, "ok"), ("deploy", {"bo"}, "ok")]
