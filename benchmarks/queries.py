"""`find` on a million events, first and repeated, beside DuckDB's scan of the same files."""

import argparse
import random
import shutil
import sys
import time

import hansard
from benchmarks.measure import hansard as command
from benchmarks.traffic import enough, exchanges

HEADER = ("Search", "Hits", "First", "Repeated", "DuckDB", "Repeated / DuckDB")
SEARCHES = (("--user", "user017"), ("--tool", "drop_*"), ("--marker", "self_approved"))
DUCKDB = """
import duckdb, sys
columns = {"sid": "VARCHAR", "id": "VARCHAR", "type": "VARCHAR", "user_id": "VARCHAR", "name": "VARCHAR",
           "args": "JSON", "caused_by": "VARCHAR[]"}
query = '''
    WITH events AS MATERIALIZED (FROM read_json($files, columns = $columns, format = 'newline_delimited'))
    SELECT a.id, a.name, a.args FROM events a JOIN events m ON m.sid = a.sid AND m.id = a.caused_by[1]
    WHERE a.type = 'agent.action' AND m.user_id = 'user017'
'''
print(len(duckdb.execute(query, {"files": sys.argv[1] + "/*/*.jsonl", "columns": columns}).fetchall()))
"""


def rows(bench):
    root = bench.scratch / "queries"
    bench.run(sys.executable, "-m", "benchmarks.queries", root)
    _, duckdb = elapsed(bench, sys.executable, "-c", DUCKDB, root)
    for search in SEARCHES:
        shutil.rmtree(bench.scratch / ".cache", ignore_errors=True)
        first, _ = elapsed(bench, *command(sys.executable, "find", root, *search), rounds=1)
        found, repeated = elapsed(bench, *command(sys.executable, "find", root, *search))
        cells = f"{first.seconds:.1f} s of CPU", f"{repeated:.2f} s", f"{duckdb:.2f} s", f"{repeated / duckdb:.2f}"
        yield f"`find {search[0]}`", found.last_line.split()[0], *cells


def elapsed(bench, *words, rounds=3):
    """The cost of a whole process, and the least time that a user waits for it."""
    waits = []
    for _ in range(rounds):
        began = time.perf_counter()
        cost = bench.run(*words)
        waits.append(time.perf_counter() - began)
    return cost, min(waits)


def record(root, sessions, events):
    """Eighty people, in threads that three of them share. One call in fifty is a rare tool, and is reviewed."""
    rng, stream, people = random.Random(1), exchanges(), [f"user{number:03}" for number in range(80)]
    for number in range(sessions):
        threads = {f"thread{each}": rng.sample(people, 3) for each in range(50)}
        with hansard.session(root, agent="bench", session_id=f"s{number:03}") as session:
            for _, exchange in enough(stream, events):
                thread = rng.choice(list(threads))
                record_exchange(session, rng, thread, threads[thread], exchange)


def record_exchange(session, rng, thread, members, exchange):
    ask = session.message(user_id=rng.choice(members), text=exchange["text"], thread=thread)
    with session.turn([ask], thread=thread) as turn:
        for step in exchange["steps"]:
            if "say" in step:
                turn.output(text=step["say"], caused_by=[ask])
                continue
            rare = rng.random() < 0.02
            action = turn.action(name="drop_table" if rare else step["tool"], args=step["args"], caused_by=[ask])
            if rare:
                session.review(action, user_id=rng.choice([ask.user_id, *members]), decision="approved")
            action.result(output=step["result"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Records the sessions that are searched.")
    parser.add_argument("root")
    parser.add_argument("--sessions", type=int, default=200)
    options = parser.parse_args()
    record(options.root, options.sessions, 5_000)
