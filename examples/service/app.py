"""One replica. Conversations are in PostgreSQL, which all replicas share, and the log is on this one's own disk."""

import os
from contextlib import asynccontextmanager, closing, contextmanager
from typing import Annotated, Literal

import psycopg
from fastapi import Body, FastAPI, Header, HTTPException, Request
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import Command
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

import hansard
from examples.service.agent import build_agent
from hansard_langgraph import HansardCallbackHandler

# Only a proxy that authenticates people and sets this header may be able to reach the service.
User = Annotated[str, Header(alias="X-Forwarded-User", min_length=1)]


@asynccontextmanager
async def lifespan(app):
    with (
        ConnectionPool(os.environ["DATABASE_URL"], kwargs={"autocommit": True, "row_factory": dict_row}) as pool,
        hansard.per_thread(os.environ["LOG_ROOT"], agent="ops-bot") as logs,
        closing(HansardCallbackHandler(logs)) as handler,
    ):
        yield {"agent": build_agent(PostgresSaver(pool)), "handler": handler}


app = FastAPI(lifespan=lifespan)


@app.post("/threads/{thread}/messages")
def post_message(request: Request, thread: str, user: User, text: Annotated[str, Body(embed=True)]):
    message = HumanMessage(text, additional_kwargs={"hansard_user_id": user})
    with one_run_at_a_time(thread):
        if waiting_calls(request, thread):
            raise HTTPException(409, "a deploy in this thread is waiting for a decision")
        return run(request, thread, user, {"messages": [message]})


@app.post("/threads/{thread}/decisions")
def post_decision(
    request: Request, thread: str, user: User, decision: Annotated[Literal["approve", "reject"], Body(embed=True)]
):
    with one_run_at_a_time(thread):
        if not (calls := waiting_calls(request, thread)):
            raise HTTPException(409, "nothing in this thread is waiting for a decision")
        return run(request, thread, user, Command(resume={"decisions": [{"type": decision} for _ in calls]}))


def run(request, thread, user, agent_input):
    config = {
        "configurable": {"thread_id": thread},
        "callbacks": [request.state.handler],
        "metadata": {"hansard_user_id": user},
    }
    state = request.state.agent.invoke(agent_input, config)
    return {"reply": state["messages"][-1].text, "waiting": calls_in(state.get("__interrupt__", ()))}


def waiting_calls(request, thread):
    return calls_in(request.state.agent.get_state({"configurable": {"thread_id": thread}}).interrupts)


def calls_in(interrupts):
    requests = (call for each in interrupts for call in each.value["action_requests"])
    return [{"name": call["name"], "args": call["args"]} for call in requests]


@contextmanager
def one_run_at_a_time(thread):
    """Keep two replicas from both acting on one approval. PostgreSQL releases the lock if its holder dies."""
    with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
        if not connection.execute("SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))", [thread]).fetchone()[0]:
            raise HTTPException(409, "the agent is busy in this thread")
        yield
