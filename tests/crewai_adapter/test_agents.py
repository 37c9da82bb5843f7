import asyncio
from contextlib import nullcontext

import pytest

from tests.crewai_adapter.support import DURING, agent, crew, endings, events, job, who


@pytest.fixture(params=["alone", "in a with block"])
def hooks(hooks, request):
    """CrewAI's events reach the adapter from the start of a kickoff only inside a block."""
    with nullcontext() if request.param == "alone" else hooks:
        yield hooks


@pytest.mark.parametrize("run", [lambda doer, text: doer.kickoff(text), lambda d, t: asyncio.run(d.kickoff_async(t))])
def test_a_kickoff_of_an_agent(sess, hooks, run):
    doer = agent()
    with hooks.speaker("priya"):
        run(doer, "do:a")
        run(doer, hooks.said("sam", "do:b"))
    run(doer, hooks.said("lee", "do:c"))
    run(doer, "do:d")
    assert who(sess) == [("a", "priya"), ("b", "sam"), ("c", "lee"), ("d", "?")]
    assert [message.text for message in events(sess, "message")] == ["do:a", "do:b", "do:c", "do:d"]
    assert [output.text for output in events(sess, "agent.output")] == ["done"] * 4
    assert endings(sess) == ["ok"] * 4


def test_one_agent_for_several_people_with_the_same_words(sess, hooks):
    async def main():
        await asyncio.gather(*(doer.kickoff_async(hooks.said(name, "do:a")) for name in ("priya", "sam", "lee")))

    doer = agent()
    asyncio.run(main())
    assert sorted(who(sess)) == [("a", "lee"), ("a", "priya"), ("a", "sam")]


def user(content):
    return {"role": "user", "content": content}


def test_only_unanswered_messages_count(sess, hooks):
    history = [user(hooks.said("lee", "hello")), {"role": "assistant", "content": "hi"}]
    agent().kickoff([*history, user(hooks.said("priya", "tidy up")), user(hooks.said("sam", "do:a"))])
    with hooks.speaker("sam"):
        agent().kickoff([*history, user("do:b")])
        agent().kickoff([user("from whom?"), user("do:c")])
    assert who(sess) == [("a", "priya sam"), ("b", "sam"), ("c", "sam ?")]


def test_a_kickoff_that_fails(sess, hooks):
    with pytest.raises(RuntimeError, match="the model is down"):
        agent().kickoff(hooks.said("priya", "crash!"))
    agent().kickoff("do:a")
    assert (who(sess), endings(sess)) == ([("a", "?")], ["error", "ok"])


def test_an_agent_that_a_tool_starts(sess, hooks):
    DURING["a"] = lambda: agent().kickoff("do:b").raw
    crew().kickoff({"job": hooks.said("priya", "do:a")})
    assert job(sess, "b").action.caused_by == [job(sess, "a").action.id]
    assert len(events(sess, "message")) == 1
