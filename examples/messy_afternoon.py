"""The same messy afternoon, recorded twice: once with hints, once without.

    python examples/messy_afternoon.py [ROOT]

Each person writes from a process of their own, and so into a segment of their own. The agent is a script: what differs
between the two sessions is only whether it says which messages it is acting on.
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context

import hansard

PEOPLE = ("priya", "sam", "jordan")
META = {"host": "example"}
own_session = None


def connect(root, sid, person):
    global own_session
    own_session = hansard.session(root, agent="chat-gateway", session_id=sid, meta=META)
    own_session.join(person)


def speak(person, text):
    return own_session.message(user_id=person, text=text).id


def disconnect():
    own_session.close()


def afternoon(agent, say, hint):
    draft = say("priya", "write up the release notes in notes.md")
    with agent.turn(hint(draft)) as turn:
        turn.action(name="write_file", args={"path": "notes.md"}, caused_by=hint(draft)).result(output="saved")
        turn.output(text="The notes are in notes.md.", caused_by=hint(draft))
    time.sleep(2.5)

    rename = say("sam", "rename it to RELEASE.md")
    with agent.turn(hint(rename)) as turn:
        deploy = say("jordan", "deploy to staging when you can")
        move = {"from": "notes.md", "to": "RELEASE.md"}
        turn.action(name="move_file", args=move, caused_by=hint(rename)).result(output="moved")
    with agent.turn(hint(deploy)) as turn:
        turn.action(name="deploy", args={"to": "staging"}, caused_by=hint(deploy)).result(status="error", error="502")
        turn.action(name="deploy", args={"to": "staging"}, caused_by=hint(deploy)).result(output="live")
    time.sleep(2.5)

    both = say("priya", "the cache looks stale"), say("sam", "search is slow again")
    with agent.turn(hint(*both)) as turn:
        turn.action(name="restart", args={"service": "redis"}).result(output="restarted")


def record(root, sid, hint):
    with ExitStack() as stack:
        agent = stack.enter_context(hansard.session(root, agent="ops-bot", session_id=sid, meta=META))
        processes = {
            person: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"), connect, (root, sid, person)))
            for person in PEOPLE
        }
        for process in processes.values():
            process.submit(time.time).result()  # everyone has joined before anyone speaks
            stack.callback(process.submit, disconnect)
        afternoon(agent, lambda person, text: processes[person].submit(speak, person, text).result(), hint)
    verdicts = hansard.load(agent.dir).verdicts.values()
    print(f"{agent.dir}: {sum(verdict.uncertain for verdict in verdicts)} of {len(verdicts)} verdicts are uncertain")


if __name__ == "__main__":
    root = sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="hansard-")
    record(root, "hinted", lambda *messages: messages)
    record(root, "unhinted", lambda *messages: None)
