"""Records week-old jobs: each is a message in one of a few launching sessions, and a worker session that cites it."""

import sys
import time
from contextlib import ExitStack
from unittest import mock

import hansard
from benchmarks.traffic import PEOPLE


def main(root, jobs, launchers):
    with mock.patch("time.time", return_value=time.time() - 7 * 86400), ExitStack() as stack:
        sessions = [stack.enter_context(hansard.session(root, agent="launcher")) for _ in range(launchers)]
        for number in range(jobs):
            launcher = sessions[number % launchers]
            ask = launcher.message(user_id=PEOPLE[number % len(PEOPLE)], text=f"run job {number}")
            with launcher.turn([ask]) as turn, turn.action(name="launch", args={"job": number}) as launch:
                work(root, launch)


def work(root, launch):
    with hansard.session(root, agent="worker") as session, session.turn([launch]) as turn:
        turn.action(name="build", caused_by=[launch]).result(output="built")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
