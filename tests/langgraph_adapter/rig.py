"""Real agents on scripted models, and short ways to ask a log what it holds."""

import inspect

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

import hansard
from examples.scripted_model import ScriptedModel, ask
from hansard_langgraph import HansardCallbackHandler

APPROVE = {"type": "approve"}
OLD_LANGCHAIN = "interrupt_mode" not in inspect.signature(HumanInTheLoopMiddleware).parameters
"""Whether this is the langchain that goes with LangGraph 1.1."""


@tool
def work(job: str):
    """Do a job."""
    return f"did {job}"


@tool
def drop(job: str):
    """Drop a database."""
    return f"dropped {job}"


def said(user, text="do it", **fields):
    return HumanMessage(text, additional_kwargs={"hansard_user_id": user}, **fields)


def plain(user, text="do it", **fields):
    return {"role": "user", "content": text, "hansard_user_id": user, **fields}


def decide(*decisions):
    return Command(resume={"decisions": list(decisions)})


def edit(name, job):
    return {"type": "edit", "edited_action": {"name": name, "args": {"job": job}}}


def obedient():
    """A model that works on the last thing said, and then replies. Any number of runs can share it."""
    return ScriptedModel(respond=lambda seen: "done" if seen[-1].type == "tool" else ask("work", job=seen[-1].text))


def script(*replies):
    return ScriptedModel(replies=list(replies))


def job(name):
    """The two replies of a run that does one job."""
    return ask("work", job=name), "done"


def agent(*replies, tools=(work, drop), **options):
    options.setdefault("checkpointer", InMemorySaver())
    return create_agent(script(*replies) if replies else obedient(), list(tools), **options)


def reviewing(rules, mode="batched"):
    """The review middleware."""
    if mode == "batched":
        return HumanInTheLoopMiddleware(rules)
    if OLD_LANGCHAIN:
        pytest.skip("this langchain reviews calls only in batches")
    return HumanInTheLoopMiddleware(rules, interrupt_mode=mode)


def gated(*replies, mode="batched", **options):
    """An agent whose `drop` needs a review."""
    return agent(*replies, middleware=[reviewing({"drop": True}, mode)], **options)


def line(*nodes, state=MessagesState, **options):
    """A hand-built graph that runs its nodes in order."""
    names = [f"n{index}" for index in range(len(nodes))]
    graph = StateGraph(state).add_sequence(list(zip(names, nodes, strict=True))).add_edge(START, names[0])
    options.setdefault("checkpointer", InMemorySaver())
    return graph.compile(**options)


def talk(model):
    return lambda state: {"messages": [model.invoke(state["messages"])]}


class Host:
    """A process that records into a session. `restart` stands for the next one."""

    def __init__(self, root, sid="s1"):
        self.root, self.sess = root, None
        self.restart(sid)

    def restart(self, sid=None):
        if self.sess:
            self.sess.close()
        self.sess = hansard.session(self.root, agent="bot", session_id=sid or self.sess.sid)
        self.handler = HansardCallbackHandler(self.sess)

    def config(self, user=None, thread="ops", **metadata):
        configurable = {} if thread is None else {"thread_id": thread}
        metadata |= {"hansard_user_id": user} if user else {}
        return {"callbacks": [self.handler], "metadata": metadata, "configurable": configurable}

    def send(self, graph, *messages, **options):
        return graph.invoke({"messages": list(messages)}, self.config(**options))

    def resume(self, graph, command, user=None):
        return graph.invoke(command, self.config(user))

    @property
    def log(self):
        return Log(self.sess.dir)


class Log:
    def __init__(self, folder):
        view = hansard.load(folder)
        self.events, self.verdicts = view.events, view.verdicts
        self.actions = self.of("agent.action")
        self.messages = [(m.user_id, m.text) for m in self.of("message") if not (m.meta or {}).get("placeholder")]
        self.outputs = [output.text for output in self.of("agent.output")]
        self.endings = [end.status for end in self.of("turn.end")]

    def of(self, type):
        return [event for event in self.events if event.type == type]

    def action(self, job):
        [found] = [action for action in self.actions if action.args.get("job") == job]
        return found

    def verdict(self, job):
        return self.verdicts[self.action(job).id]

    def people(self, job):
        return set(self.verdict(job).people)

    def reviews(self, job):
        return [(review.user_id, review.decision) for review in self.verdict(job).reviews]

    def results(self, action):
        action = self.action(action) if isinstance(action, str) else action
        return [result for result in self.of("agent.action_result") if result.action_id == action.id]

    def statuses(self, action):
        return [result.status for result in self.results(action)]
