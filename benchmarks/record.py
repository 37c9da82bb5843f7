"""Records traffic with whichever `hansard` is importable, and prints the CPU seconds that each event took.

It keeps to the API that the reference shares.
"""

import argparse
import tempfile
import time

import hansard
from benchmarks.traffic import enough, exchanges


def record(session, script, hinted):
    for person, exchange in script:
        ask = session.message(user_id=person, text=exchange["text"])
        hint = [ask] if hinted else None
        with session.turn(context=hint) as turn:
            for step in exchange["steps"]:
                if "say" in step:
                    turn.output(text=step["say"], caused_by=hint)
                else:
                    action = turn.action(kind="tool", name=step["tool"], args=step["args"], caused_by=hint)
                    action.result(status="ok", output=step["result"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--events", type=int, required=True, help="in each session")
    parser.add_argument("--sessions", type=int, default=1)
    parser.add_argument("--unhinted", action="store_true")
    parser.add_argument("--traffic")
    options = parser.parse_args()
    stream, seconds = exchanges(options.traffic), 0.0
    with tempfile.TemporaryDirectory() as scratch, hansard.session(path=scratch, agent="warm-up") as session:
        record(session, enough(stream, 200), hinted=True)  # what loads on first use is no cost of an event
    for number in range(options.sessions):
        script = list(enough(stream, options.events))
        began = time.process_time()
        with hansard.session(path=options.root, agent="bench", session_id=f"s{number:05}") as session:
            record(session, script, not options.unhinted)
        seconds += time.process_time() - began
    print(seconds / (options.events * options.sessions))


if __name__ == "__main__":
    main()
