"""Measures what a guard adds to a LangGraph run with one tool call, in a short log and in a long one.

`python -m benchmarks.guards` prints this table alone, without the reference.
"""

import tempfile
import time
from contextlib import ExitStack
from itertools import count
from operator import sub
from random import Random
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
ROUNDS = 600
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


def shuffled_rounds(runs):
    """Return the times of each run of each case, one for each round.

    A round makes every run once, in a new order, so that none always follows the same other. Runs of one round meet
    the same load, so their difference is steadier than that of their medians.
    """
    timed = {case: [[] for _ in each] for case, each in runs.items()}
    order = [pair for case, each in runs.items() for pair in zip(each, timed[case], strict=True)]
    random = Random(0)
    for _ in range(ROUNDS):
        random.shuffle(order)
        for run, times in order:
            times.append(run())
    return timed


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
        first = {case: [run() for run in each][-1] for case, each in runs.items()}
        for run in [run for (_, threads), each in runs.items() for run in each * threads]:
            run()  # so that no round holds a thread's first call
        timed = shuffled_rounds(runs)
    for case, (bare, recorded, guarded) in timed.items():
        added = median(map(sub, guarded, recorded))
        share = added / median(bare)
        once = f"{opening[case]:.2f} s", f"{first[case]:.2f} s"
        figures = f"{added * 1000:.2f} ms", f"{share:.1%}", holds(share <= 0.1)
        yield f"{case[0]:,}", str(case[1]), *figures, *once


if __name__ == "__main__":
    print_table(HEADER, rows())
