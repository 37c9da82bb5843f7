"""`find` on a million events, first beside release 0.1.0, and repeated beside DuckDB's scan of the same files."""

import argparse
import random
import shutil
import sys
import time
from statistics import median

import hansard
from benchmarks.format3 import copy_as_format_3
from benchmarks.measure import hansard as command
from benchmarks.traffic import enough, exchanges

HEADER = ("Search", "Hits", "First", "0.1.0", "First / 0.1.0", "Repeated", "DuckDB", "Repeated / DuckDB")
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
        if search[0] == "--user":
            first = first_against_released(bench, root, search)
        else:
            first = f"{first_seconds(bench, root, search):.1f} s of CPU", "", ""
        found, repeated = elapsed(bench, *command(sys.executable, "find", root, *search))
        cells = *first, f"{repeated:.2f} s", f"{duckdb:.2f} s", f"{repeated / duckdb:.2f}"
        yield f"`find {search[0]}`", found.last_line.split()[0], *cells


def first_seconds(bench, root, search):
    """The CPU time of a search that begins with no cache, and fills it."""
    shutil.rmtree(bench.scratch / ".cache", ignore_errors=True)
    return bench.run(*command(sys.executable, "find", root, *search)).seconds


def first_against_released(bench, root, search):
    """The cells for the first search, ours and that of 0.1.0, which reads the same events in format 3."""
    old = bench.scratch / "queries-format3"
    for folder in root.iterdir():
        copy_as_format_3(folder, old / folder.name)
    released = command(bench.released, "find", old, *search)
    rounds = [(bench.run(*released).seconds, first_seconds(bench, root, search)) for _ in range(bench.rounds)]
    theirs, ours = map(median, zip(*rounds, strict=True))
    return f"{ours:.1f} s of CPU", f"{theirs:.1f} s of CPU", f"{ours / theirs:.2f}"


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
