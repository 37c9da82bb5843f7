"""Random lives of one thread, with crashes, pauses, restarts and two workers, held against what really happened."""

from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langgraph.checkpoint.memory import InMemorySaver

from examples.scripted_model import ScriptedModel, ask
from hansard_langgraph import HansardCallbackHandler
from tests.langgraph_adapter.rig import APPROVE, Host, decide, drop, plain, said, script, work

STEP = st.fixed_dictionaries(
    {
        "user": st.sampled_from(["priya", "sam", "lee"]),
        "form": st.sampled_from([said, plain, lambda user, text: text]),
        "text": st.sampled_from(["yes", "do it"]),
        "outcome": st.sampled_from(["ok", "crash", "crash later", "approved", "never resumed"]),
        "workers": st.tuples(st.integers(0, 1), st.integers(0, 1)),
        "forgets": st.booleans(),
    }
)


def replies(outcome, job):
    if outcome == "crash":
        return [ConnectionError()]
    tool = "drop" if outcome in ("approved", "never resumed") else "work"
    return [ask(tool, "call_0", job=job), ConnectionError() if outcome == "crash later" else "done"]


@settings(max_examples=30)
@given(st.lists(STEP, min_size=2, max_size=6), st.booleans())
def test_the_candidates_are_exactly_the_unanswered_people(steps, summarises):
    model, middleware = script(), [HumanInTheLoopMiddleware({"drop": True})]
    if summarises:
        summariser = ScriptedModel(respond=lambda seen: "a summary")
        middleware.append(SummarizationMiddleware(summariser, trigger=("messages", 4), keep=("messages", 1)))
    bot = create_agent(model, [work, drop], middleware=middleware, checkpointer=InMemorySaver())
    with TemporaryDirectory() as root:
        hosts, waiting, expected = [Host(root), Host(root)], set(), {}
        for index, step in enumerate(steps):
            first, second = (hosts[worker] for worker in step["workers"])
            if step["forgets"]:
                first.handler = HansardCallbackHandler(first.sess)
            model.replies = replies(step["outcome"], str(index))
            waiting.add(step["user"])
            if step["outcome"] != "crash":
                expected[str(index)] = set(waiting)
            try:
                first.send(bot, step["form"](step["user"], step["text"]), user=step["user"])
            except ConnectionError:
                continue
            if step["outcome"] == "approved":
                second.resume(bot, decide(APPROVE), "reviewer")
            if step["outcome"] != "never resumed":
                waiting.clear()
        log = hosts[0].log
        for host in hosts:
            host.sess.close()
    assert log.messages == [(step["user"], step["text"]) for step in steps]
    assert {job: log.people(job) for job in expected} == expected
    approved = [log.action(str(index)).id for index, step in enumerate(steps) if step["outcome"] == "approved"]
    assert [review.action_id for review in log.of("review")] == approved
    assert not log.of("gap")
