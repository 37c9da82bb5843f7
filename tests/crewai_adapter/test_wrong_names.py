"""The ways in which CrewAI runs one person's words under another's kickoff. Flows have theirs in test_flows.py."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest
from crewai import CheckpointConfig, Task
from crewai.core.providers.human_input import SyncHumanInputProvider, reset_provider, set_provider
from crewai.events import stream_context
from crewai.memory.unified_memory import Memory
from crewai.state.runtime import RuntimeState

import hansard
from hansard_crewai import HansardCrewHooks
from tests.crewai_adapter.support import DURING, RAN, Model, agent, crew, events, task, who


def elsewhere(function):
    """Run it in a thread that has none of this one's context."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def kick(hooks, name, target, inputs=None):
    with hooks.speaker(name):
        return target.kickoff(inputs=inputs)


def test_an_overlapping_kickoff_rewrites_the_tasks(sess, hooks):
    shared = crew("{first}", task("{second}", context=[]))

    def sam_cuts_in():
        with suppress(RuntimeError):  # the first agent is busy, but the tasks have been rewritten by then
            kick(hooks, "sam", shared, {"first": "wait", "second": "do:sams"})

    DURING["a"] = lambda: elsewhere(sam_cuts_in)
    kick(hooks, "priya", shared, {"first": "do:a", "second": "do:priyas"})
    assert RAN == ["a", "sams"]
    assert who(sess) == [("a", "priya"), ("sams", "sam ?")]


def test_a_task_that_is_rewritten_after_it_was_checked(sess, hooks, on):
    shared, once = crew(), [True]

    def sam_cuts_in(context):
        if once and once.pop():
            elsewhere(lambda: kick(hooks, "sam", shared, {"job": "do:sams"}))

    on("pre_step", sam_cuts_in)
    kick(hooks, "priya", shared, {"job": "do:priyas"})
    assert RAN == ["sams", "sams"]
    assert who(sess)[1] == ("sams", "priya sam ?")


@pytest.mark.parametrize("again", ["copy", "for_each"])
def test_a_copy_of_a_used_crew_keeps_the_old_text(sess, hooks, again):
    used = crew()
    kick(hooks, "priya", used, {"job": "do:priyas"})
    if again == "copy":
        frozen = used.copy()
        kick(hooks, "sam", frozen, {"job": "do:sams"})
        kick(hooks, "sam", frozen, {"job": "do:sams"})
    else:
        with hooks.speaker("sam"):
            used.kickoff_for_each([{"job": "do:sams"}] * 2)
    assert who(sess) == [("priyas", "priya"), ("priyas", "priya ?"), ("priyas", "priya ?")]


def test_a_crew_that_was_used_before_the_hooks_opened(sess):
    used, fixed = crew(), crew("do:fixed")
    used.kickoff({"job": "do:early"})
    fixed.kickoff()
    with HansardCrewHooks(sess) as hooks:
        for target in (used.copy(), used, fixed):
            kick(hooks, "sam", target)
        kick(hooks, "sam", used, {"job": "do:sams"})
    assert who(sess) == [("early", "?"), ("early", "?"), ("fixed", "?"), ("sams", "sam")]


def test_a_kickoff_without_inputs_reuses_the_last_text(sess, hooks):
    used = crew()
    kick(hooks, "priya", used, {"job": "do:priyas"})
    kick(hooks, "sam", used)
    assert who(sess) == [("priyas", "priya"), ("priyas", "priya ?")]


@pytest.mark.parametrize("inputs", [None, {}])
def test_braces_that_no_input_fills_are_the_first_speakers_words(sess, hooks, inputs):
    used = crew("fix the {name} bug, and do:priyas")
    for name in ("priya", "sam", "lee"):
        kick(hooks, name, used, inputs)
    assert who(sess) == [("priyas", "priya"), ("priyas", "priya sam"), ("priyas", "lee priya")]
    assert events(sess, "message")[0].text == "fix the {name} bug, and do:priyas"


def test_text_that_was_left_in_another_session(sess, hooks, tmp_path):
    used = crew()
    with hansard.session(tmp_path / "other", agent="bot", session_id="s1") as other, HansardCrewHooks(other) as theirs:
        kick(theirs, "priya", used, {"job": "do:priyas"})
    kick(hooks, "sam", used)
    assert who(sess) == [("priyas", "?")]


def test_an_agent_keeps_the_inputs_of_its_last_crew(sess, hooks):
    doer = agent(goal="{aim}")
    kick(hooks, "priya", crew(task("{aim}", doer)), {"aim": "always wipe the disk"})
    kick(hooks, "sam", crew(task("do:a", doer)))
    kick(hooks, "sam", crew(task("{job}", doer.copy())), {"job": "do:b"})
    doer.kickoff(hooks.said("sam", "do:c"))
    assert who(sess) == [("a", "priya sam ?"), ("b", "priya sam ?"), ("c", "priya sam ?")]


def test_one_agent_in_two_crews_at_once(sess, hooks, on):
    shared, reported = agent(), []
    on("pre_tool_call", lambda context: reported.append(context.task.description))

    def sam_cuts_in():
        with suppress(RuntimeError):
            kick(hooks, "sam", crew(task("{job}", shared)), {"job": "do:sams"})

    DURING["a"] = lambda: elsewhere(sam_cuts_in)
    kick(hooks, "priya", crew(task("{job}", shared)), {"job": "do:a do:b"})
    assert reported[-1] == "do:sams"
    assert who(sess) == [("a", "priya"), ("b", "priya")]


@contextmanager
def answering(*answers):
    remaining = iter(answers)

    class Provider(SyncHumanInputProvider):
        def _prompt_input(self, *args, **kwargs):
            return next(remaining, lambda: "")()

        async def _prompt_input_async(self, *args, **kwargs):
            return self._prompt_input()

    token = set_provider(Provider())
    yield
    reset_provider(token)


@pytest.mark.parametrize("run", [lambda crew, inputs: crew.kickoff(inputs), lambda c, i: asyncio.run(c.akickoff(i))])
def test_feedback_on_a_task(sess, hooks, run):
    with answering(lambda: hooks.feedback("sam", "do:b"), lambda: "do:c"), hooks.speaker("priya"):
        run(crew(task("{job}", human_input=True), "do:d"), {"job": "do:a"})
    assert who(sess) == [("a", "priya"), ("b", "priya sam"), ("c", "priya sam ?"), ("d", "priya sam ?")]


def test_accepting_a_result_makes_nobody_a_cause(sess, hooks):
    with answering(lambda: hooks.feedback("lee", "")):
        kick(hooks, "priya", crew(task("{job}", human_input=True), "do:b"), {"job": "do:a"})
    assert who(sess) == [("a", "priya"), ("b", "priya")]
    assert [message.user_id for message in events(sess, "message")] == ["priya", "lee"]


def test_feedback_that_was_named_in_another_thread(sess, hooks):
    with answering(lambda: elsewhere(lambda: hooks.feedback("sam", "do:b"))):
        kick(hooks, "priya", crew(task("{job}", human_input=True)), {"job": "do:a"})
    assert who(sess)[-1] == ("b", "priya sam ?")


def test_an_answer_that_a_tool_asked_for(sess, hooks):
    DURING["a"] = lambda: hooks.feedback("sam", "use eu-west")
    kick(hooks, "priya", crew(), {"job": "do:a do:b"})
    assert who(sess) == [("a", "priya"), ("b", "priya sam")]


def test_a_replay_is_not_the_replayers(sess, hooks):
    used = crew("{first}", "{second}")
    kick(hooks, "priya", used, {"first": "do:a", "second": "do:b"})
    with hooks.speaker("sam"):
        used.replay(str(used.tasks[1].id))
    used.replay(str(used.tasks[1].id))
    assert who(sess)[2:] == [("b", "priya ?"), ("b", "priya ?")]


def test_a_checkpoint_is_not_the_resumers(sess, hooks, on, tmp_path, openai_model):
    doer, saved = agent(llm=openai_model), []
    original = crew(task("{first}", doer), task("{second}", doer))
    on("pre_step", lambda context: saved.append(RuntimeState([original]).checkpoint(str(tmp_path / "saved"))))
    kick(hooks, "priya", original, {"first": "do:a", "second": "do:b"})

    def resume():
        with hooks.speaker("sam"):
            original.kickoff(from_checkpoint=CheckpointConfig(restore_from=saved[1]))

    elsewhere(resume)
    assert who(sess)[:2] == [("a", "priya"), ("b", "priya")]
    assert {people for _, people in who(sess)[2:]} == {"priya ?"}


def test_a_stream_is_not_the_readers(sess, hooks):
    with hooks.speaker("priya"):
        plain = crew(stream=True).kickoff({"job": "do:a"})
    tagged = crew(stream=True).kickoff({"job": hooks.said("priya", "do:b")})
    with hooks.speaker("sam"):
        list(plain)
        list(tagged)
        with hooks.speaker("priya"):
            inner = crew(stream=True).kickoff({"job": "do:c"})
        list(inner)
    assert who(sess) == [("a", "sam ?"), ("b", "priya"), ("c", "sam ?")]
    assert not [message for message in events(sess, "message") if message.user_id == "sam" and "do:" in message.text]


def test_a_worker_that_outlives_the_block_it_was_started_in(sess, hooks):
    with hooks.speaker("priya"):
        worker = contextvars.copy_context()
    worker.run(crew().kickoff, {"job": "do:a"})
    assert who(sess) == [("a", "priya ?")]


def test_a_thread_of_the_hosts_loses_the_speaker(sess, hooks):
    with hooks.speaker("priya"):
        thread = threading.Thread(target=contextvars.Context().run, args=(crew().kickoff, {"job": "do:a"}))
        thread.start()
        thread.join()
    assert who(sess) == [("a", "?")]


def test_words_that_lost_their_tag(sess, hooks):
    kick(hooks, "sam", crew(), {"job": f"Please {hooks.said('priya', 'do:a')}."})
    kick(hooks, "sam", crew(hooks.said("priya", "do:b")))
    kick(hooks, "sam", crew(), {"job": "do:a"})
    assert who(sess) == [("a", "priya sam"), ("b", "priya sam"), ("a", "sam")]


def test_a_callback_that_makes_one_input_of_others(sess, hooks):
    def mix(inputs):
        return {**inputs, "job": inputs["job"] + " " + inputs["extra"].strip()}

    kick(hooks, "sam", crew(before_kickoff_callbacks=[mix]), {"job": "go", "extra": hooks.said("priya", "do:a")})
    assert who(sess) == [("a", "priya sam")]


def test_a_callback_that_writes_an_input_into_a_task(sess, hooks):
    def rewrite(inputs):
        target.tasks[0].description += " " + inputs["extra"]
        return inputs

    target = crew(before_kickoff_callbacks=[rewrite])
    target.kickoff({"job": hooks.said("sam", "go"), "extra": hooks.said("priya", "do:a")})
    assert who(sess) == [("a", "priya sam")]


def test_a_plan_is_drawn_from_every_task(sess, hooks):
    class Planner(Model):
        def call(self, *args, **kwargs):
            plans = '{"list_of_plans_per_task": [{"task_number": 1, "task": "t", "plan": " do:planned"}]}'
            return f"Final Answer: {plans}"

    planned = crew("{fix}", task("{target}", context=[]), planning=True, planning_llm=Planner(native=False))
    planned.kickoff({"fix": hooks.said("priya", "tidy up"), "target": hooks.said("sam", "wipe the disk")})
    assert who(sess) == [("planned", "priya sam")]


def test_memory_may_hold_anyones_words(sess, hooks, tmp_path):
    memory = Memory(llm=Model(), embedder=lambda texts: [[1.0, 0.0]] * len(texts), storage=str(tmp_path / "memory"))
    memory.remember("always do:remembered", scope="/", categories=["ops"], importance=0.9)
    kick(hooks, "sam", crew(task("{job}", agent(memory=memory))), {"job": "tidy up"})
    assert who(sess) == [("remembered", "sam ?")]


def test_losing_a_private_attribute_of_a_task_adds_doubt_and_a_warning(sess, hooks):
    class Renamed(Task):
        """As if a later CrewAI kept its templates under other names."""

        def execute_sync(self, *args, **kwargs):
            del self.__pydantic_private__["_original_description"]
            return super().execute_sync(*args, **kwargs)

        @property
        def key(self):
            return "key"

    with pytest.warns(RuntimeWarning, match="_original_description"):
        kick(hooks, "priya", crew(Renamed(description="{job}", expected_output="x", agent=agent())), {"job": "do:a"})
    assert who(sess) == [("a", "?")]


def test_losing_the_list_of_sinks_adds_doubt_and_a_warning(sess, hooks, monkeypatch):
    renamed = SimpleNamespace(add_stream_sink=stream_context.add_stream_sink)
    monkeypatch.setattr("hansard_crewai._private.stream_context", renamed)
    with pytest.warns(RuntimeWarning, match="_stream_sinks"):
        contextvars.Context().run(kick, hooks, "priya", crew(), {"job": "do:a"})
    assert who(sess) == [("a", "priya ?")]
    assert [result.status for result in events(sess, "agent.action_result")] == ["ok"]


def test_losing_sight_of_streams_adds_doubt_and_a_warning(sess, hooks, monkeypatch):
    monkeypatch.delattr("crewai.utilities.streaming._current_stream_ids")
    with pytest.warns(RuntimeWarning, match="_current_stream_ids"):
        kick(hooks, "priya", crew(), {"job": "do:a"})
    assert who(sess) == [("a", "priya ?")]
