"""Measures what a guard adds to a LangGraph run with one tool call, in a short log and in a long one.

`python -m benchmarks.guards` prints this table alone, without the reference.
"""

import tempfile
import time
from contextlib import ExitStack
from itertools import count
from statistics import median

from langchain.agents import create_agent

import hansard
from benchmarks.measure import holds, print_table
from examples.scripted_model import ScriptedModel, ask
from hansard.guards import only
from hansard.kit import Kit
from hansard_langgraph import HansardCallbackHandler

HEADER = (
    "Events in the log",
    "Threads",
    "A guard adds",
    "Of a bare run",
    "Within a tenth",
    "Making the handler",
    "A thread's first call",
)
PEOPLE = ("priya", "sam")
ROUNDS = 150
EVENTS_IN_A_RUN = 6


def restart(service: str) -> str:
    """Restart a service."""
    return f"{service} restarted"


def fill(session, events, threads):
    kit = Kit(session)
    for number in range(events // EVENTS_IN_A_RUN):
        conversation = kit.conversation(f"thread-{number % threads}")
        run = conversation.begin([conversation.hear(PEOPLE[number % 2], f"restart worker-{number}")])
        run.call("restart", {"service": f"worker-{number}"}).finish(output="restarted")
        run.say("Done.")
        run.end()


def runner(agent, handlers, threads):
    """Return a function that makes one run, and gives its CPU time."""
    numbers = count()

    def run():
        number = next(numbers)
        message = {"role": "user", "content": "restart payments", "hansard_user_id": PEOPLE[number % 2]}
        config = {"callbacks": handlers, "configurable": {"thread_id": f"thread-{number % threads}"}}
        began = time.process_time()
        agent.invoke({"messages": [message]}, config)
        return time.process_time() - began

    return run


def rows(_bench=None):
    model = ScriptedModel(
        respond=lambda seen: "Done." if seen[-1].type == "tool" else ask("restart", service="payments")
    )
    agent = create_agent(model, [restart])
    with tempfile.TemporaryDirectory() as root, ExitStack() as sessions:
        runs, opening = {}, {}
        for events, threads in [(100, 1), (100_000, 1), (100_000, 10)]:
            plain, guarded = (sessions.enter_context(hansard.session(root, agent="bench")) for _ in range(2))
            fill(guarded, events, threads)
            began = time.process_time()
            handler = HansardCallbackHandler(guarded, guards=[only("restart", set(PEOPLE))])
            opening[events, threads] = time.process_time() - began
            variants = [], [HansardCallbackHandler(plain)], [handler]
            runs[events, threads] = [runner(agent, handlers, threads) for handlers in variants]
        timed = [{case: [run() for run in each] for case, each in runs.items()} for _ in range(ROUNDS)]
    for case in runs:
        bare, recorded, guarded = map(median, zip(*(each[case] for each in timed), strict=True))
        added = guarded - recorded
        once = f"{opening[case]:.2f} s", f"{timed[0][case][-1]:.2f} s"
        figures = f"{added * 1000:.2f} ms", f"{added / bare:.0%}", holds(added <= bare / 10)
        yield f"{case[0]:,}", str(case[1]), *figures, *once


if __name__ == "__main__":
    print_table(HEADER, rows())
