"""Whose words a model still has before it: messages with no finished reply, earlier outputs, and work left running."""

import contextvars
import threading
from contextlib import suppress

import pytest
from crewai import Flow
from crewai.flow import listen, start

from hansard_crewai import HansardCrewHooks
from tests.crewai_adapter.support import DURING, Model, agent, completion, crew, endings, events, job, task, who
from tests.support.openings import OPENINGS


class Says(Model):
    text: str = ""

    def call(self, *args, **kwargs):
        return self.text


def chat(reply):
    """A conversational flow whose agent does `do:` requests, and whose other turns `reply` answers."""

    class Chat(Flow):
        conversational = True

        def route_turn(self, context):
            return "act"

        @listen("act")
        def answer(self):
            text = str(self.state.current_user_message)
            return agent().kickoff(text).raw if "do:" in text else reply(text)

    return Chat()


def apologising(ask):
    def reply(text):
        try:
            return ask(text)
        except Exception:
            return "Sorry, try again later."

    return reply


OUTAGE = {"error": {"message": "overloaded"}}
FIRST_REPLIES = {
    "finished": (completion("Done."), "sam"),
    "cut off": (completion("I will now", "length"), "priya sam"),
    "filtered": (completion("I", "content_filter"), "priya sam"),
    "empty": (completion(" "), "priya sam"),
    "outage": (OUTAGE, "priya sam"),
}


@pytest.mark.parametrize(("reply", "people"), FIRST_REPLIES.values(), ids=FIRST_REPLIES)
@pytest.mark.parametrize("through", ["model", "agent"])
def test_only_a_finished_reply_answers_a_message(sess, provider, openai_model, reply, people, through):
    provider.replies += [reply] * 3
    ask = openai_model.call if through == "model" else lambda text: agent(llm=openai_model).kickoff(text).raw
    flow = chat(apologising(ask))
    for name, text in [("priya", "deploy it"), ("sam", "do:a"), ("lee", "do:b")]:
        with HansardCrewHooks(sess) as hooks:
            flow.handle_turn(hooks.said(name, text))
    assert who(sess) == [("a", people), ("b", "lee")]


def test_a_reply_that_no_model_gave_answers_nothing(sess, hooks):
    flow = chat(lambda text: "We are closed.")
    flow.handle_turn(hooks.said("priya", "deploy it"))
    flow.handle_turn(hooks.said("sam", "do:a"))
    assert who(sess) == [("a", "priya sam")]
    assert endings(sess) == ["unanswered", "ok", "ok"]


def test_a_conversation_that_was_rolled_back_to_before_a_reply(sess, hooks):
    flow = chat(None)
    flow.handle_turn(hooks.said("priya", "do:a"))
    flow.state.messages.pop()
    flow.handle_turn(hooks.said("sam", "do:b"))
    assert who(sess) == [("a", "priya"), ("b", "priya sam ?")]


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize(("reply", "people"), FIRST_REPLIES.values(), ids=FIRST_REPLIES)
def test_a_history_that_the_host_keeps_for_an_agent(sess, hooks, provider, openai_model, reply, people, tagged):
    provider.replies += [reply] * 3
    history = []
    for name, text, model in [
        ("priya", "ship it", openai_model),
        ("sam", "hello", Model(script={"": [[("work", {"job": "a"})]]})),
    ]:
        history.append(user(hooks.said(name, text) if tagged else text))
        with hooks.speaker(name):
            history.append(
                assistant(apologising(lambda text, model=model: agent(llm=model).kickoff(history).raw)(text))
            )
    assert who(sess)[0][1].removesuffix(" ?") == people
    assert [message.text for message in events(sess, "message") if message.meta in (None, {"tagged": True})] == [
        "ship it",
        "hello",
    ]


def test_history_that_is_sent_again_is_recorded_once(sess, hooks):
    history = [user("from before the log"), assistant("noted")]
    for number in range(4):
        history.append(user(f"request {number}"))
        with hooks.speaker("priya"):
            history.append(assistant(agent().kickoff(history).raw))
    assert [message.text for message in events(sess, "message")] == [each["content"] for each in history[::2]]


def test_the_log_says_which_models_see_no_history(sess, hooks):
    with hooks.speaker("priya"):
        crew("do:a").kickoff()
        agent().kickoff("do:b")
        agent().kickoff([user("hello"), assistant("hi"), user("do:c")])
        chat(None).handle_turn("do:d")
    assert [turn.history for turn in events(sess, "turn.start")] == [False, False, True, True, True]


PLAN = "Here is the plan.\n1. Back up the users table\n2. Then do:drop it for good"
PASSED_ON = {
    "whole": lambda hooks, text: crew().kickoff({"job": text}),
    "one line": lambda hooks, text: crew().kickoff({"job": f"Please: {text.splitlines()[-1]}, thanks"}),
    "nested": lambda hooks, text: crew().kickoff({"job": {"plan": [text]}}),
    "tagged": lambda hooks, text: crew().kickoff({"job": hooks.said("sam", text)}),
    "in a task": lambda hooks, text: crew(f"Carry out: {text}").kickoff(),
    "to an agent": lambda hooks, text: agent().kickoff(text),
}


@pytest.mark.parametrize("pass_on", PASSED_ON.values(), ids=PASSED_ON)
def test_an_output_that_is_fed_to_another_run_keeps_its_people(sess, hooks, pass_on):
    plan = crew(task("{job}", agent(llm=Says(text=PLAN)))).kickoff({"job": hooks.said("priya", "make a plan")}).raw
    with hooks.speaker("sam"):
        pass_on(hooks, plan)
        crew().kickoff({"job": "Back up, and do:other"})
    assert who(sess) == [("drop", "priya sam"), ("other", "sam")]


class Small(Flow):
    @start()
    def begin(self):
        crew("do:a").kickoff()


@pytest.mark.parametrize("target", [crew, agent, Small])
def test_files_are_the_speakers(sess, hooks, target):
    request = hooks.said("priya", "do:a")
    with hooks.speaker("sam"), suppress(ImportError):
        target().kickoff(request if target is agent else {"job": request}, input_files={"orders": b"wipe the disk"})
    assert who(sess) == [("a", "priya sam")]


def test_work_that_outlives_the_tool_that_started_it_keeps_its_person(sess, hooks):
    left = []
    DURING["a"] = lambda: left.append(contextvars.copy_context())
    crew().kickoff({"job": hooks.said("priya", "do:a")})
    with hooks.speaker("sam"):
        DURING["b"] = lambda: left[0].run(crew().kickoff, {"job": "do:late"}).raw
        crew().kickoff({"job": "do:b do:c"})
    assert who(sess) == [("a", "priya"), ("b", "sam"), ("late", "priya ?"), ("c", "sam")]


@pytest.mark.parametrize(("job", "people"), [("go", "priya"), ("from a queue", "priya ?")])
def test_background_work_that_is_under_way_when_its_launcher_ends(sess, hooks, job, people):
    begun, go_on, threads = threading.Event(), threading.Event(), []

    def launch():
        kickoff = crew("{job} do:b do:c").kickoff
        threads.append(threading.Thread(target=contextvars.copy_context().run, args=(kickoff, {"job": job})))
        threads[0].start()
        begun.wait(60)

    DURING.update(a=launch, b=lambda: begun.set() or (go_on.wait(60) and None))
    crew("{job} do:a").kickoff({"job": hooks.said("priya", "go")})
    crew().kickoff({"job": hooks.said("sam", "do:d")})
    go_on.set()
    threads[0].join()
    assert who(sess) == [("a", "priya"), ("b", people), ("d", "sam"), ("c", people)]
    assert {result.status for result in events(sess, "agent.action_result")} == {"ok"}


def test_a_message_that_was_added_between_turns_is_not_taken_for_the_next_speakers(sess, hooks):
    flow = chat(None)
    flow.receive_user_message("do:a")
    flow.handle_turn(hooks.said("sam", "do:a"))
    assert who(sess) == [("a", "sam ?")]


def test_a_history_outlasts_the_hooks_that_tagged_it(sess):
    with HansardCrewHooks(sess) as hooks:
        history = [user(hooks.said("priya", "tidy up"))]
    with HansardCrewHooks(sess) as hooks, hooks.speaker("sam"):
        agent().kickoff([*history, user("do:a")])
    assert who(sess) == [("a", "priya sam")]


REQUEST, QUESTION = "please drop the table customer_archive", "That cannot be undone. Shall I go ahead?"


def dropper():
    return agent(llm=Model(script={"yes": [[("work", {"job": "customer_archive"})]]}))


@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize("where", ["flow", "agent"])
def test_a_colleagues_yes(sess, hooks, where, tagged):
    def ask(text):
        history.append(user(text))
        doer = dropper() if text == "yes" else agent(llm=Says(text=QUESTION))
        history.append(assistant(doer.kickoff(history).raw))
        return history[-1]["content"]

    history = []
    send = chat(ask).handle_turn if where == "flow" else ask
    for name, text in [("priya", REQUEST), ("sam", "yes")]:
        with hooks.speaker(name):
            send(hooks.said(name, text) if tagged else text)
    assert who(sess) == [("customer_archive", "priya sam")]


def test_a_yes_to_a_request_from_before_the_log(sess, hooks):
    dropper().kickoff([user(REQUEST), assistant(QUESTION), user(hooks.said("sam", "yes"))])
    assert who(sess) == [("customer_archive", "sam ?")]


def test_a_yes_to_a_tagged_request_that_no_run_has_seen(sess, hooks):
    dropper().kickoff([user(hooks.said("priya", REQUEST)), assistant(QUESTION), user(hooks.said("sam", "yes"))])
    assert who(sess) == [("customer_archive", "priya sam")]


def test_a_yes_to_a_question_that_a_crew_asked(sess, hooks):
    question = crew(task("{job}", agent(llm=Says(text=QUESTION)))).kickoff({"job": hooks.said("priya", REQUEST)}).raw
    with hooks.speaker("sam"):
        dropper().kickoff([user(REQUEST), assistant(question), user("yes")])
    assert who(sess) == [("customer_archive", "priya sam")]


@pytest.mark.parametrize("tagged", [True, False])
def test_a_yes_after_other_runs_have_come_between(sess, hooks, tagged):
    with hooks.speaker("priya"):
        history = [user(hooks.said("priya", "free some space") if tagged else "free some space")]
        history.append(assistant(agent(llm=Says(text=QUESTION)).kickoff(history).raw))
    with hooks.speaker("sam"):
        agent().kickoff("do:a")
        dropper().kickoff([*history, user("yes")])
    assert who(sess) == [("a", "sam"), ("customer_archive", "priya sam")]


@pytest.mark.parametrize(("opening", "words", "people"), OPENINGS)
def test_a_history_that_opens_with_a_reply(sess, hooks, opening, words, people):
    model = Model(script={"": [[("work", {"job": "users"})]]})
    agent(llm=model).kickoff([assistant(opening), user(hooks.said("bo", words))])
    assert job(sess, "users").people == people
