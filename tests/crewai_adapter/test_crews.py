import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from crewai import Crew, Process, Task
from crewai.tasks.conditional_task import ConditionalTask

import hansard
from hansard_crewai import HansardCrewHooks
from tests.crewai_adapter.support import DURING, RAN, Model, agent, calls, crew, endings, events, job, task, who


async def read(pending):
    return [chunk async for chunk in await pending]


KICKOFFS = {
    "kickoff": lambda inputs: crew().kickoff(inputs),
    "kickoff_async": lambda inputs: asyncio.run(crew().kickoff_async(inputs)),
    "akickoff": lambda inputs: asyncio.run(crew().akickoff(inputs)),
    "for_each": lambda inputs: crew().kickoff_for_each([inputs]),
    "for_each_async": lambda inputs: asyncio.run(crew().kickoff_for_each_async([inputs])),
    "akickoff_for_each": lambda inputs: asyncio.run(crew().akickoff_for_each([inputs])),
    "stream": lambda inputs: list(crew(stream=True).kickoff(inputs)),
    "stream_async": lambda inputs: asyncio.run(read(crew(stream=True).akickoff(inputs))),
    "stream_for_each": lambda inputs: asyncio.run(read(crew(stream=True).akickoff_for_each([inputs]))),
    "async_task": lambda inputs: crew(task("{job}", async_execution=True)).kickoff(inputs),
    "timed_agent": lambda inputs: crew(task("{job}", agent(max_execution_time=60))).kickoff(inputs),
}


@pytest.mark.parametrize("kickoff", KICKOFFS.values(), ids=KICKOFFS)
def test_every_kind_of_kickoff(sess, hooks, kickoff):
    with hooks.speaker("priya"):
        kickoff({"job": "do:a"})
    kickoff({"job": hooks.said("sam", "do:b")})
    kickoff({"job": "do:c"})
    assert who(sess) == [("a", "priya"), ("b", "sam"), ("c", "?")]
    assert [call.verdict.method for call in calls(sess)] == ["explicit", "explicit", "turn_context"]
    assert endings(sess) == ["ok"] * 3
    assert [output.text for output in events(sess, "agent.output")] == ["done"] * 3


def test_sixteen_crews_at_once_give_sixteen_right_names(sess, hooks):
    all_inside = threading.Barrier(16, timeout=120)

    def serve(n):
        DURING[f"j{n}"] = lambda: all_inside.wait() and None
        with hooks.speaker(f"user{n}"):
            crews[n].kickoff(inputs={"job": f"do:j{n}"})

    crews = [crew() for _ in range(16)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(serve, range(16)))
    found = {call.action.args["job"]: (call.verdict.sole_person, call.result.status) for call in calls(sess)}
    assert found == {f"j{n}": (f"user{n}", "ok") for n in range(16)}


def test_for_each_gives_each_copy_its_own_person(sess, hooks):
    asyncio.run(crew().akickoff_for_each([{"job": hooks.said(name, f"do:{name}")} for name in ("a", "b", "c")]))
    assert sorted(who(sess)) == [("a", "a"), ("b", "b"), ("c", "c")]


def two_people(hooks):
    return {"fix": hooks.said("priya", "do:a"), "target": hooks.said("sam", "do:b")}


def test_tasks_with_no_context_have_one_person_each(sess, hooks):
    crew(task("{fix}", context=[]), task("{target}", context=[])).kickoff(two_people(hooks))
    assert who(sess) == [("a", "priya"), ("b", "sam")]
    assert [call.verdict.method for call in calls(sess)] == ["explicit", "explicit"]


def test_by_default_a_task_also_has_the_people_before_it(sess, hooks):
    crew("{fix}", "{target}", "do:c").kickoff(two_people(hooks))
    assert who(sess) == [("a", "priya"), ("b", "priya sam"), ("c", "priya sam")]
    assert job(sess, "b").verdict.relation == "some_of"


def test_a_named_context_brings_only_its_own_people_even_from_an_earlier_run(sess, hooks):
    first, second = task("{fix}", context=[]), task("{target}", context=[])
    crew(first, second).kickoff(two_people(hooks))
    crew(task("{job}", context=[second])).kickoff({"job": hooks.said("lee", "do:c")})
    assert who(sess)[-1] == ("c", "lee sam")


def test_a_task_gathers_the_people_of_async_tasks(sess, hooks):
    tasks = [task(text, async_execution=True) for text in ("{fix}", "{target}")]
    crew(*tasks, "do:c").kickoff(two_people(hooks))
    assert sorted(who(sess)) == [("a", "priya"), ("b", "sam"), ("c", "priya sam")]


def test_a_condition_reads_the_task_before_it(sess, hooks):
    second = ConditionalTask(description="{target}", expected_output="x", agent=agent(), condition=bool, context=[])
    crew("{fix}", second).kickoff(two_people(hooks))
    assert who(sess) == [("a", "priya"), ("b", "priya sam")]


def test_a_skipped_task_passes_on_nobody_from_the_last_run(sess, hooks):
    check = ConditionalTask(
        description="check", expected_output="x", agent=agent(), condition=lambda output: RAN == ["priyas"]
    )
    shared = crew("{job}", check, "do:last")
    for name in ("priya", "sam"):
        shared.kickoff({"job": hooks.said(name, f"do:{name}s")})
    assert endings(sess) == ["ok"] * 5
    assert who(sess) == [("priyas", "priya"), ("last", "priya"), ("sams", "sam"), ("last", "sam")]


def test_a_request_that_reads_like_an_agents_goal_casts_no_doubt_on_the_agent(sess, hooks):
    crew().kickoff({"job": hooks.said("priya", "Keep it up")})
    crew(task("{job}", agent(goal="Keep it up"))).kickoff({"job": hooks.said("sam", "do:a")})
    assert who(sess) == [("a", "sam")]


def test_one_doubt_leaves_one_placeholder(sess, hooks):
    doer = agent(role="{aim} expert", goal="Master {aim}")
    crew(task("{aim}", doer)).kickoff({"aim": hooks.said("priya", "disks")})
    doer.kickoff(hooks.said("sam", "do:a"))
    assert who(sess) == [("a", "priya sam ?")]
    assert [message.user_id for message in events(sess, "message")] == ["priya", "sam", hansard.UNKNOWN]


def test_inputs_count_wherever_they_are_put(sess, hooks):
    in_goal = task("{fix}", agent(goal="{target}"), context=[])
    in_output = Task(description="do:c", expected_output="{fix}", agent=agent(), context=[])
    crew(in_goal, in_output).kickoff({"fix": hooks.said("priya", "tidy"), "target": hooks.said("sam", "x")})
    crew("do:d {all}").kickoff({"all": [hooks.said("priya", "this"), {"and": hooks.said("lee", "that")}]})
    assert who(sess) == [("c", "priya"), ("d", "lee priya")]
    assert len(events(sess, "turn.start")[0].context_message_ids) == 2


def test_whoever_only_started_a_run_is_not_its_author(sess, hooks):
    with hooks.speaker("lee"):
        crew("do:a", "{job}").kickoff({"job": hooks.said("priya", "do:b"), "unused": "hello"})
    assert who(sess) == [("a", "?"), ("b", "priya")]


def test_an_untagged_input_beside_a_tagged_one_is_the_speakers(sess, hooks):
    with hooks.speaker("lee"):
        crew("{job} {limit}").kickoff({"job": hooks.said("priya", "do:a"), "limit": 5})
    assert who(sess) == [("a", "lee priya")]


def test_a_crew_with_placeholders_serves_one_person_after_another(sess, hooks):
    shared = crew("do:look", task("{job}", agent(goal="Help with {topic}")))
    for name in ("priya", "sam"):
        with hooks.speaker(name):
            shared.kickoff({"job": f"do:{name}", "topic": "ops"})
    assert who(sess) == [("look", "priya"), ("priya", "priya"), ("look", "sam"), ("sam", "sam")]


def test_a_fresh_crew_without_placeholders_is_the_speakers(sess, hooks):
    with hooks.speaker("priya"):
        crew("do:a", "do:b").kickoff()
    assert who(sess) == [("a", "priya"), ("b", "priya")]
    assert [message.text for message in events(sess, "message")] == ["do:a", "do:b"]


def test_a_crew_without_placeholders_stays_partly_its_first_speakers(sess, hooks):
    fixed = crew("do:a")
    for block in (hooks.speaker("priya"), hooks.speaker("priya"), hooks.speaker("sam"), hooks.scheduled()):
        with block:
            fixed.kickoff()
    assert [people for _, people in who(sess)] == ["priya", "priya", "priya sam", "priya ?"]


def test_a_scheduled_run_is_nobodys_unless_it_carries_someones_words(sess, hooks):
    nightly = crew("do:a")
    with hooks.scheduled():
        nightly.kickoff()
        nightly.kickoff()
        crew().kickoff({"job": "do:b"})
        crew().kickoff({"job": hooks.said("priya", "do:c")})
    assert [call.verdict.method for call in calls(sess)] == ["recorded_empty_context"] * 3 + ["explicit"]


def test_a_manager_delegates(sess, hooks):
    for name in ("priya", "sam"):
        tasks = [Task(description="{job}", expected_output="A report")]
        managed = Crew(agents=[agent(role="helper")], tasks=tasks, process=Process.hierarchical, manager_llm=Model())
        with hooks.speaker(name):
            managed.kickoff({"job": f"pass:{name}"})
    assert who(sess) == [("priya", "priya"), ("sam", "sam")]
    launch, done = calls(sess)[:2]
    assert done.action.caused_by == [launch.action.id]
    assert "delegated" in done.verdict.markers
    assert (launch.result.status, launch.result.output) == ("ok", "done")


def test_a_coworker_brings_the_people_in_its_own_text(sess, hooks):
    team = crew(task("{job}", agent(allow_delegation=True)), agents=[agent(role="helper", goal="{aim}")])
    team.kickoff({"job": hooks.said("priya", "do:a pass:b"), "aim": hooks.said("sam", "go fast")})
    assert who(sess) == [("a", "priya"), ("b", "priya sam")]


def test_a_crew_that_a_tool_starts_is_delegated_work(sess, hooks):
    DURING["a"] = lambda: crew().kickoff({"job": "do:b"}).raw
    with hooks.speaker("priya"):
        crew().kickoff({"job": "do:a do:c"})
    assert who(sess) == [("a", "priya"), ("b", "priya"), ("c", "priya")]
    assert job(sess, "b").action.caused_by == [job(sess, "a").action.id]
    assert len(events(sess, "message")) == 1


def test_a_task_run_by_itself(sess, hooks):
    with hooks.speaker("priya"):
        task("do:a").execute_sync()
        task("do:b").execute_sync(context="something from elsewhere")
        agent().execute_task(task("do:c"))
    assert who(sess) == [("a", "priya"), ("b", "priya ?"), ("c", "?")]
    assert endings(sess) == ["ok"] * 3


def test_inputs_that_need_no_placeholder(sess, hooks):
    history = hooks.said("sam", json.dumps([{"role": "user", "content": "hello"}]))
    triggered = crew()
    triggered.kickoff({"job": hooks.said("priya", "do:a"), "crewai_trigger_payload": hooks.said("lee", "an email")})
    crew().kickoff({"job": hooks.said("priya", "do:b"), "crew_chat_messages": history})
    assert who(sess) == [("a", "lee priya"), ("b", "priya sam ?")]


def test_a_guardrails_retry_is_another_call_in_the_same_turn(sess, hooks):
    verdicts = iter([(False, "try do:a again"), (True, "fine")])
    with hooks.speaker("priya"):
        crew(task("{job}", guardrail=lambda output: next(verdicts))).kickoff({"job": "do:a"})
    assert len(calls(sess)) > 1
    assert set(who(sess)) == {("a", "priya")}
    assert endings(sess) == ["ok"]


def test_a_failed_run_ends_in_error_and_leaves_nothing_behind(sess, hooks):
    with pytest.raises(RuntimeError, match="the model is down"):
        crew().kickoff({"job": hooks.said("priya", "crash!")})
    crew().kickoff({"job": "do:a"})
    assert who(sess) == [("a", "?")]
    assert endings(sess) == ["error", "ok"]


def test_a_cancelled_run_ends_as_cancelled(sess, hooks):
    async def main():
        loop, release = asyncio.get_running_loop(), threading.Event()
        running = asyncio.create_task(crew().akickoff({"job": hooks.said("priya", "do:a")}))
        DURING["a"] = lambda: loop.call_soon_threadsafe(running.cancel) and release.wait(60) and None
        await asyncio.wait([running])
        release.set()

    asyncio.run(main())
    assert endings(sess) == ["cancelled"]
    assert [result.status for result in events(sess, "agent.action_result")] == ["cancelled", "ok"]


def test_a_run_that_was_interrupted_lends_its_name_to_no_other(sess, hooks):
    def interrupt(output):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        crew(task("{job}", callback=interrupt)).kickoff({"job": hooks.said("priya", "do:a")})
    crew().kickoff({"job": "do:b"})
    assert who(sess) == [("a", "priya"), ("b", "?")]
    assert endings(sess) == ["cancelled", "ok"]


def test_a_secret_is_known_by_the_name_of_its_input(sess, hooks):
    with hooks.speaker("priya"):
        crew().kickoff({"job": "do:a", "password": "correct horse", "db": {"api_key": "k3Qz8wLm2xTb99"}})
    log = sess.path.read_text()
    assert "horse" not in log
    assert "k3Qz8wLm2xTb99" not in log


@pytest.mark.parametrize(("redact", "kept"), [(hansard.Redactor(keys=["badge"]), False), (False, True)])
def test_the_sessions_own_redactor_says_which_names_are_secret(tmp_path, redact, kept):
    with hansard.session(tmp_path, agent="bot", redact=redact) as sess, HansardCrewHooks(sess) as hooks:
        with hooks.speaker("priya"):
            crew().kickoff({"job": "do:a", "badge": "blue heron"})
        assert ("heron" in sess.path.read_text()) == kept
        assert who(sess) == [("a", "priya")]


def test_a_crew_whose_callback_gives_all_its_inputs_serves_one_person_after_another(sess, hooks):
    shared = crew(before_kickoff_callbacks=[lambda inputs: {"job": "do:a"}])
    for name in ("priya", "sam"):
        with hooks.speaker(name):
            shared.kickoff()
    assert who(sess) == [("a", "priya"), ("a", "sam")]
