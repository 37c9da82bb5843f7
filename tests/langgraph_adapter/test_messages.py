"""Who counts as a new voice, however the history reaches the model."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents.middleware import PIIMiddleware, SummarizationMiddleware, before_model
from langchain_core.messages import (
    AIMessage,
    ChatMessage,
    HumanMessage,
    RemoveMessage,
    merge_message_runs,
    messages_from_dict,
    messages_to_dict,
)
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from langgraph.graph import add_messages
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel

import hansard
from examples.scripted_model import ask
from hansard import UNKNOWN
from hansard.hookspecs import hookimpl
from hansard.kit import _kit, _state
from hansard.kit._index import ThreadIndex
from hansard_langgraph import HansardCallbackHandler
from tests.langgraph_adapter.rig import Host, agent, job, line, obedient, plain, said, script, talk, work

TAG = {"hansard_user_id": "priya"}
REPLY = {"role": "assistant", "content": "done"}


def fail(host, graph, *messages, **options):
    with pytest.raises(ConnectionError):
        host.send(graph, *messages, **options)


@pytest.mark.parametrize(
    ("messages", "speaker"),
    [
        ([said("priya", "hi")], None),
        (said("priya", "hi"), None),
        ([plain("priya", "hi")], None),
        ([{"type": "human", "content": "hi", "additional_kwargs": TAG}], None),
        ([said("priya", "hi").to_json()], None),
        ([said("priya", [{"type": "text", "text": "hi"}])], None),
        ([ChatMessage("hi", role="user", additional_kwargs=TAG)], None),
        ([("system", "be brief"), ("user", "hi")], "priya"),
        (("user", "hi"), "priya"),
        (["hi"], "priya"),
        ("hi", "priya"),
        ([said("priya", "hi")], "sam"),
    ],
)
def test_forms_of_a_message(host, messages, speaker):
    agent(*job("a")).invoke({"messages": messages}, host.config(speaker))
    assert (host.log.messages, host.log.people("a")) == ([("priya", "hi")], {"priya"})


def test_an_attachment_is_mentioned_and_not_copied(host):
    host.send(agent("ok"), said("priya", ["look", {"type": "image", "base64": "AAAA", "mime_type": "image/png"}]))
    assert host.log.messages == [("priya", "look\n[image]")]


def test_pydantic_state_under_another_key(host):
    class State(BaseModel):
        chat: Annotated[list, add_messages]

    graph = line(lambda state: {"chat": [obedient().invoke(state.chat)]}, state=State)
    graph.invoke(State(chat=[said("priya", "a")]), host.config())
    assert host.log.people("a") == {"priya"}


@pytest.mark.parametrize("tag", ["", True, ["priya", "sam"], {"id": 1}, 1.5])
def test_a_tag_that_is_no_id(host, tag):
    host.send(agent(), said(tag, "a"), user="sam")
    assert host.log.people("a") == {UNKNOWN}


def test_the_config_names_one_untagged_message_and_no_other(host):
    host.send(agent(), "first", "a", user="sam")
    host.send(agent(), "first", said("sam", "b"), user="sam", thread=2)
    assert host.log.people("a") == host.log.people("b") == {UNKNOWN, "sam"}


def test_a_plugin_names_an_untagged_message(host):
    class Names:
        @hookimpl
        def hansard_resolve_user(self, framework, message):
            return message.name if framework == "langgraph" else None

    hansard.plugin_manager().register(plugin := Names())
    try:
        host.send(agent(), {"role": "user", "content": "a", "name": "priya"})
    finally:
        hansard.plugin_manager().unregister(plugin)
    assert host.log.people("a") == {"priya"}


def test_the_handler_writes_nothing_to_a_message(host):
    message = said(101, "a")
    before = message.model_dump()
    host.send(agent(), message)
    assert (message.model_dump(), host.log.people("a")) == (before, {"101"})


@pytest.mark.parametrize("form", [said, plain, lambda user, text: plain(user, text, id=f"id-{user}-{text}")])
@pytest.mark.parametrize("window", [100, 3])
def test_resent_history_is_recorded_once(host, later, form, window):
    bot, turns = agent(checkpointer=None), [("priya", "a"), ("sam", "b"), ("jordan", "c"), ("priya", "d")]
    for count in range(1, 5):
        history = [message for turn in turns[:count] for message in (form(*turn), REPLY)][:-1]
        host.send(bot, *history[-window:], thread=None)
        later()
    assert host.log.messages == turns
    assert [host.log.verdict(name).sole_person for _, name in turns] == [user for user, _ in turns]


def test_resending_what_the_graph_returned(host, later):
    bot = agent(checkpointer=None)
    history = host.send(bot, "a", user="priya")["messages"]
    later()
    host.send(bot, *history, "b", user="sam")
    assert (host.log.messages, host.log.people("b")) == ([("priya", "a"), ("sam", "b")], {"sam"})


def test_history_from_before_the_session_is_recorded_and_is_no_cause(host, later):
    bot = agent(*job("a"), *job("b"), checkpointer=None)
    history = [plain("priya", "yes"), REPLY, plain("priya", "yes"), REPLY]
    host.send(bot, *history, plain("sam", "work on a"))
    later()
    host.send(bot, *history, plain("lee", "work on b"))
    assert [user for user, _ in host.log.messages] == ["priya", "priya", "sam", "lee"]
    assert (host.log.people("a"), host.log.people("b")) == ({"sam"}, {"lee"})
    assert "shared_history" in host.log.verdict("a").markers


def test_a_yes_to_a_reply_from_before_the_session(host):
    bot = agent(*job("job_4711"), checkpointer=None)
    host.send(bot, plain("ana", "tidy up"), ("assistant", "Shall I do job_4711?"), plain("bo", "yes"))
    assert host.log.people("job_4711") == {"ana", "bo"}


def test_someone_who_spoke_while_the_agent_was_busy(host, later):
    bot = agent(checkpointer=None)
    host.send(bot, plain("priya", "a"))
    later()
    host.send(bot, plain("priya", "a"), plain("sam", "drop prod"), REPLY, plain("lee", "b"))
    assert host.log.people("b") == {"sam", "lee"}


def test_an_apology_from_the_host_answers_nobody(host, later):
    bot = agent(ConnectionError(), *job("a"), checkpointer=None)
    fail(host, bot, plain("priya"))
    later()
    host.send(bot, plain("priya"), ("assistant", "Sorry, something broke."), plain("sam"))
    assert host.log.people("a") == {"priya", "sam"}


def test_a_failed_run_elsewhere_is_no_cause(host):
    bot = agent(ConnectionError(), *job("a"), checkpointer=None)
    fail(host, bot, said("priya"))
    host.send(bot, said("sam"))
    assert host.log.people("a") == {"sam"}


def test_a_redelivered_message_is_recorded_once(host, later):
    bot = agent(*job("a"), "hello", *job("b"))
    host.send(bot, said("priya", id="Ev01"))
    host.send(bot, said("sam", "hi"))
    later()
    host.send(bot, said("priya", id="Ev01"))
    assert [(m.user_id, m.external_id) for m in host.log.of("message")][::2] == [("priya", "Ev01")]
    assert host.log.people("b") == {"priya"}


@pytest.mark.parametrize("second", [("sam", "do it"), ("priya", "do something else")])
def test_an_id_used_again_for_another_message(host, later, second):
    bot = agent("ok", *job("a"))
    host.send(bot, said("priya", id="1"))
    later()
    host.send(bot, said(*second, id="1"))
    assert (host.log.messages, host.log.people("a")) == ([("priya", "do it"), second], {second[0]})


@pytest.mark.parametrize("tagged", [True, False])
def test_a_run_that_died_leaves_its_person_a_candidate(host, later, tagged):
    bot = agent(ConnectionError(), *job("a"), *job("b"))
    fail(host, bot, plain("priya") if tagged else "do it", user="priya")
    later()
    host.send(bot, "do it", user="sam")
    host.send(bot, "do it", user="lee")
    assert [user for user, _ in host.log.messages] == ["priya", "sam", "lee"]
    assert (host.log.people("a"), host.log.people("b")) == ({"priya", "sam"}, {"lee"})


@pytest.mark.parametrize(
    ("first", "expected"), [(said("priya"), "priya"), ("do it", UNKNOWN), (said("priyasam", "a\nb"), UNKNOWN)]
)
def test_a_run_that_died_in_another_session(host, first, expected):
    bot = agent(ConnectionError(), *job("a"))
    fail(host, bot, first)
    host.restart("s2")
    host.send(bot, said("lee"))
    assert host.log.people("a") == {expected, "lee", UNKNOWN}


def test_an_evicted_thread(host, monkeypatch):
    monkeypatch.setattr(_kit, "MAX_CONVERSATIONS", 2)
    monkeypatch.setattr(_state, "MAX_VOICES", 2)
    host.handler, bot = HansardCallbackHandler(host.sess), agent(ConnectionError(), *["ok"] * 4, *job("a"))
    fail(host, bot, "do it", user="priya")
    for thread in range(4):
        host.send(bot, said("lee"), thread=thread)
    host.send(bot, said("sam"))
    assert (host.log.people("a"), len(host.log.messages)) == ({"priya", "sam"}, 6)


def test_workers_that_take_turns(host):
    other = Host(host.root)
    bot = agent(ConnectionError(), *job("a"), *job("b"), ConnectionError(), *job("c"))
    fail(host, bot, "1", user="priya")
    other.send(bot, "2", user="sam")
    host.send(bot, "3", user="lee")
    fail(other, bot, "4", user="jordan")
    host.send(bot, "5", user="ana")
    other.sess.close()
    assert [host.log.people(name) for name in "abc"] == [{"priya", "sam"}, {"lee"}, {"jordan", "ana"}]
    assert len(host.log.messages) == 5


def test_a_run_that_died_after_its_model_had_replied(host, later):
    def send(state):
        if len(state["messages"]) == 2:
            raise ConnectionError

    graph = line(talk(script("a draft", ask("work", job="a"))), send)
    fail(host, graph, said("priya"))
    later()
    host.send(graph, said("sam", "try again"))
    assert host.log.people("a") == {"priya", "sam"}


def test_a_run_that_ended_on_a_tool_s_result_was_answered(host, later):
    @tool("work", return_direct=True)
    def direct(job: str):
        """Do a job."""
        return f"did {job}"

    bot = agent(tools=[direct])
    host.send(bot, "a", user="priya")
    later()
    host.send(bot, "work on b", user="sam")
    assert (host.log.people("work on b"), host.log.outputs) == ({"sam"}, ["did a", "did work on b"])


def summarising(*replies):
    summarise = SummarizationMiddleware(script(*["a summary"] * 9), trigger=("messages", 3), keep=("messages", 1))
    return agent(*replies, middleware=[summarise])


def test_a_summary_is_nobody_s_message(host, later):
    bot = summarising("hello", *job("a"))
    host.send(bot, said("priya"))
    later()
    assert host.send(bot, said("sam"))["messages"][0].additional_kwargs["lc_source"] == "summarization"
    assert ([user for user, _ in host.log.messages], host.log.outputs) == (["priya", "sam"], ["hello", "done"])
    assert host.log.verdict("a").sole_person == "sam"
    assert "shared_history" in host.log.verdict("a").markers


@pytest.mark.parametrize(("sid", "expected"), [(None, "priya"), ("s1", "priya"), ("s2", UNKNOWN)])
def test_an_unanswered_message_that_was_summarised(host, sid, expected):
    bot = summarising(ask("work", job="first"), ConnectionError(), *job("a"))
    fail(host, bot, said("priya"))
    if sid:
        host.restart(sid)
    host.send(bot, said("sam"))
    assert host.log.people("a") == {expected, "sam"}


@pytest.mark.parametrize(("sid", "expected"), [(None, "priya"), ("s1", "priya"), ("s2", UNKNOWN)])
def test_an_unanswered_message_that_was_trimmed_away(host, sid, expected):
    @before_model
    def trim(state, runtime):
        return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-2]]}

    bot = agent(ask("work", job="first"), ConnectionError(), *job("a"), middleware=[trim])
    fail(host, bot, said("priya"))
    if sid:
        host.restart(sid)
    host.send(bot, said("sam"))
    assert host.log.people("a") == {expected, "sam"}


@pytest.mark.parametrize("users", [("priya", "sam"), (101, 202)])
def test_messages_merged_in_the_graph(host, users):
    graph = line(talk(merge_message_runs() | script(ask("work", job="a"))))
    host.send(graph, said(users[0], "one"), said(users[1], "two"))
    assert (host.log.people("a"), len(host.log.messages)) == (set(map(str, users)), 2)


@pytest.mark.parametrize("separator", ["\n", " "])
@pytest.mark.parametrize("form", [said, plain])
@pytest.mark.parametrize("users", [("priya", "sam"), (101, 202), ("priya", None)])
def test_messages_merged_by_the_host(host, users, form, separator):
    merged = merge_message_runs([form(user) if user else "more" for user in users], chunk_separator=separator)
    host.send(agent(*job("a")), *merged, user="sam")
    assert host.log.people("a") == {UNKNOWN}


def test_a_message_that_was_only_stored_and_loaded_is_no_merge(host):
    host.send(agent(*job("a")), *messages_from_dict(messages_to_dict([said("priya", "one\ntwo")])))
    assert host.log.people("a") == {"priya"}


@pytest.mark.parametrize("sid", [None, "s1", "s2"])
def test_messages_merged_by_the_reducer(host, sid):
    class State(TypedDict):
        messages: Annotated[list, lambda old, new: merge_message_runs([*old, *new])]

    graph = line(talk(script(ConnectionError(), ask("work", job="a"))), state=State)
    fail(host, graph, said(101, "one"))
    if sid:
        host.restart(sid)
    host.send(graph, said(202, "two"))
    assert host.log.people("a") in ({"101", "202"}, {"101", "202", UNKNOWN}, {"202", UNKNOWN})


def test_a_merge_with_words_from_outside(host):
    model = script(ask("work", job="a"))
    host.send(line(lambda state: model.invoke(merge_message_runs([*state["messages"], "more"])) and {}), said("priya"))
    assert host.log.people("a") == {"priya", UNKNOWN}


@pytest.mark.parametrize(
    "reducer", [operator.add, add_messages(format="langchain-openai")], ids=["unconverted", "tags lost"]
)
def test_other_reducers(host, later, reducer):
    class State(TypedDict):
        messages: Annotated[list, reducer]

    graph = line(talk(script("hello", ConnectionError(), ask("work", job="a"))), state=State)
    host.send(graph, plain("lee", "hi"))
    fail(host, graph, plain("priya", "one"))
    later()
    host.send(graph, plain("sam", "two"))
    assert host.log.people("a") - {UNKNOWN} == {"priya", "sam"}
    assert ([user for user, _ in host.log.messages], host.log.outputs) == (["lee", "priya", "sam"], ["hello"])


def test_text_that_middleware_rewrote_keeps_its_author(host):
    host.send(agent(*job("a"), middleware=[PIIMiddleware("email")]), said("priya", "mail ana@example.com"))
    assert (host.log.people("a"), len(host.log.messages)) == ({"priya"}, 1)


def test_a_template_s_text_is_nobody_s(host):
    chain = ChatPromptTemplate.from_template("Conversation: {messages}") | script(ask("work", job="a"))
    host.send(line(lambda state: {"messages": [chain.invoke(state)]}), said("priya"), user="sam")
    assert (host.log.people("a"), len(host.log.messages)) == ({"priya"}, 1)


def test_a_node_that_speaks_in_a_person_s_role(host):
    findings = {"messages": [("user", "findings")]}
    graph = line(talk(obedient()), ToolNode([work]), talk(obedient()), lambda state: findings)
    host.send(graph, "a", user="priya")
    host.send(graph, "b", user="sam")
    host.restart()
    host.send(graph, "c", user="lee")
    assert (host.log.people("b"), host.log.people("c")) == ({"sam"}, {"lee"})
    assert host.log.messages == [("priya", "a"), ("sam", "b"), ("lee", "c")]


def test_someone_who_cuts_in(host):
    @before_model
    def inbox(state, runtime):
        if len(state["messages"]) == 3:
            return {"messages": [HumanMessage("think again"), said("sam", "and b")]}
        return None

    host.send(agent(ask("work", job="a"), *job("b"), middleware=[inbox]), said("priya"))
    assert (host.log.people("a"), host.log.people("b")) == ({"priya"}, {"priya", "sam"})
    assert host.log.messages == [("priya", "do it"), ("sam", "and b")]


def test_the_same_words_in_a_cut_in_as_in_an_answered_message(host):
    @before_model
    def inbox(state, runtime):
        return {"messages": [said("sam", "yes")]} if len(state["messages"]) == 3 else None

    bot = agent("ok", *job("a"), middleware=[inbox])
    host.send(bot, said("sam", "yes"))
    host.send(bot, said("priya"))
    assert host.log.people("a") == {"priya", "sam"}


def test_concurrent_runs_on_one_thread(host):
    bot = agent()
    first = bot.stream({"messages": [said("priya", "a")]}, host.config(), durability="exit")
    next(first)
    host.send(bot, said("sam", "b"))
    list(first)
    assert (host.log.people("a"), host.log.people("b")) == ({"priya"}, {"sam"})


def test_ordinary_runs_never_read_the_log(host, monkeypatch):
    monkeypatch.setattr(ThreadIndex, "read", lambda *args: pytest.fail("the log was read"))
    bot, stateless, history = agent(), agent(checkpointer=None), []
    built = line(talk(obedient()), ToolNode([work]), talk(obedient()))
    for turn in range(3):
        host.send(bot, said("priya", "a", id=f"Ev{turn}"))
        host.send(bot, "a", plain("sam"), user="priya", thread=turn)
        history += [said("lee", str(turn))]
        host.send(stateless, *history, thread=None)
        history += [AIMessage("done")]
        host.send(built, said("priya"), thread="built")
    assert host.log.endings == ["ok"] * 12


def test_a_streamed_chain_records_its_input_and_not_what_it_retrieved(host):
    prompt = ChatPromptTemplate([("human", "{context} {question}")])
    chain = {"question": RunnablePassthrough(), "context": lambda question: "a document"} | prompt | script("hello")
    list(chain.stream("why?", host.config("priya")))
    assert host.log.messages == [("priya", "why?")]


def test_a_message_that_the_host_recorded_on_arrival_is_not_recorded_again(sess):
    early = sess.message(user_id="priya", text="hello", thread="t", external_id="ev1")
    tags = {"hansard_user_id": "priya", "hansard_recorded": True}
    config = {"callbacks": [HansardCallbackHandler(sess)], "configurable": {"thread_id": "t"}}
    agent("hi").invoke({"messages": [HumanMessage("hello", id="ev1", additional_kwargs=tags)]}, config)
    [verdict] = hansard.load(sess.dir).verdicts.values()
    assert verdict.candidates == [("priya", early.id)]


@pytest.mark.parametrize("checkpointed", [True, False])
def test_unanswered_words_that_are_said_again_before_another_message(host, later, checkpointed):
    cut_off = AIMessage("I will", response_metadata={"finish_reason": "length"})
    bot = agent(cut_off, "done", **({} if checkpointed else {"checkpointer": None}))
    host.send(bot, plain("priya", "yes"))
    later()
    history = [] if checkpointed else [plain("priya", "yes"), AIMessage("I will")]
    host.send(bot, *history, plain("priya", "yes"), plain("priya", "yes"), plain("sam", "go"))
    assert host.log.messages == [("priya", "yes")] * 3 + [("sam", "go")]


def test_a_failed_run_s_repeat_of_answered_words_is_recorded_once(host, later):
    bot, yes = agent("done", ConnectionError(), "done", checkpointer=None), plain("priya", "yes")
    host.send(bot, yes)
    with pytest.raises(ConnectionError):
        host.send(bot, yes, AIMessage("done"), yes)
    later()
    host.send(bot, yes, AIMessage("done"), yes, plain("sam", "go"))
    assert host.log.messages == [("priya", "yes")] * 2 + [("sam", "go")]
