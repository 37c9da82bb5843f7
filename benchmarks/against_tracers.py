"""The time that each adapter adds to an agent, beside what its peers add."""

import json
import sys

from benchmarks.measure import holds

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
    """The peer here is the same handler, made to write its result on the event loop."""
    late = json.loads(bench.run(sys.executable, "-m", "benchmarks.frameworks.stall").last_line)
    bare, ours, on_the_loop = (late[name] * 1000 for name in ("bare", "Hansard", "on the loop"))
    share = ours / on_the_loop
    work, peer = "a 1 ms ticker, beside a 5 MB result", f"writing on the loop {on_the_loop:.0f} ms"
    return work, f"{bare:.1f} ms", peer, f"{ours:.0f} ms", f"{share:.0%}", "20%", holds(share <= 0.2)
