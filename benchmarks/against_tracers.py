"""The time that each adapter adds to an agent, beside what its peers add."""

import io
import json
import os
import subprocess
import sys
import tarfile
from statistics import median

from benchmarks.measure import ROOT, holds

RELEASED = "a5c6582"  # the commit of 0.1.0
HEADER = ("Time added to", "Bare", "Peers add", "Hansard adds", "Share of the first", "Target", "Holds")
WORK = (
    ("a one-tool LangGraph `invoke`", "graph invoke", 0.25),
    ("a one-tool LangGraph `ainvoke`", "graph ainvoke", 0.25),
    ("a CrewAI kickoff", "crew", 1.0),
    ("a one-tool Pydantic AI run", "pydantic_agent", 1.0),
    ("a one-tool OpenAI Agents SDK run", "openai_agents", 1.0),
    ("a Claude SDK tool call", "claude", 1.2),
)


def rows(bench):
    for work, module, target in WORK:
        seconds = json.loads(bench.run(sys.executable, "-m", *f"benchmarks.frameworks.{module}".split()).last_line)
        bare = seconds.pop("bare")
        added = {name: (total - bare) * 1000 for name, total in seconds.items()}
        ours = added.pop("Hansard")
        share = ours / next(iter(added.values()))  # the target is set against the peer that is listed first
        peers = ", ".join(f"{name} {cost:.2f} ms" for name, cost in added.items())
        yield (
            work,
            f"{bare * 1000:.1f} ms",
            peers,
            f"{ours:.2f} ms",
            f"{share:.0%}",
            f"{target:.0%}",
            holds(share <= target),
        )
    yield _stall(bench)


def _stall(bench):
    """The peer here is our own 0.1.0. Its source goes first on the path, so that both use the same LangGraph."""
    released = bench.scratch / "released"
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", f"{RELEASED}:packages"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as packages:
        packages.extractall(released, filter="data")
    path = os.pathsep.join(map(str, (ROOT, released / "hansard-core/src", released / "hansard-langgraph/src")))
    now = sys.executable, "-m", "benchmarks.frameworks.stall"
    commands = now, ("env", f"PYTHONPATH={path}", *now)
    rounds = [[json.loads(bench.run(*command).last_line) for command in commands] for _ in range(bench.rounds)]
    bare, ours, before = (
        median(each[side][name] for each in rounds) * 1000
        for side, name in [(0, "bare"), (0, "Hansard"), (1, "Hansard")]
    )
    share = ours / before
    work, peer = "a 1 ms ticker, beside a 5 MB result", f"0.1.0 {before:.0f} ms"
    return work, f"{bare:.1f} ms", peer, f"{ours:.0f} ms", f"{share:.0%}", "20%", holds(share <= 0.2)
