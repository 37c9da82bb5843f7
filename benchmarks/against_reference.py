"""The core beside the reference, which is PyPI's unrelated `hansard` 0.1.0.

The reference reads only format 3. Hansard reads that log too, and the same events in format 4.
"""

import sys
import tempfile
from statistics import median

from benchmarks.format3 import copy_as_format_3
from benchmarks.measure import hansard, holds

HEADER = ("Work", "Peer", "Hansard", "Ratio", "Target", "Holds")


def rows(bench):
    yield recording(bench)
    large = bench.log(100_000) / "s00000"
    for command, target in (("inspect", 2), ("replay", 2), ("verify", 1.5)):
        yield from reading(bench, f"`{command}`, 100,000 events", command, large, target, memory=True)
    yield from reading(bench, "`inspect`, 20,000 unhinted", "inspect", bench.log(20_000, "--unhinted") / "s00000", 10)
    for command in ("inspect", "replay", "verify"):
        yield from reading(bench, f"`{command}`, 50 events", command, bench.log(50) / "s00000", None, rounds=15)


def recording(bench):
    def once(python):
        with tempfile.TemporaryDirectory(dir=bench.scratch) as root:
            return float(bench.run(*bench.recorder(python, root, 20_000)).last_line) * 1e6

    rounds = [(once(bench.reference), once(sys.executable)) for _ in range(3 * bench.rounds)]  # they are short
    theirs, ours = map(median, zip(*rounds, strict=True))
    return (
        "record an event",
        f"{theirs:.0f} µs",
        f"{ours:.0f} µs",
        f"{theirs / ours:.2f}x",
        "3x",
        holds(theirs >= 3 * ours),
    )


def reading(bench, work, command, folder, target, *, memory=False, rounds=None):
    old = bench.scratch / f"{folder.parent.name}-format3" / folder.name
    if not old.exists():
        copy_as_format_3(folder, old)
    runs = ((bench.reference, old), (sys.executable, folder), (sys.executable, old))
    theirs, *ours = bench.interleaved(*(hansard(python, command, log) for python, log in runs), rounds=rounds)
    for format, cost in zip((4, 3), ours, strict=True):
        yield compared(f"{work}, format {format}", theirs, cost, target, memory=memory)


def compared(work, theirs, ours, target, *, memory):
    speed, share = theirs.seconds / ours.seconds, ours.mebibytes / theirs.mebibytes
    cells = [f"{cost.seconds:.3g} s" + (f", {cost.mebibytes:.0f} MiB" if memory else "") for cost in (theirs, ours)]
    if memory:
        return work, *cells, f"{speed:.1f}x, {share:.0%}", f"{target}x, 50%", holds(speed >= target and share <= 0.5)
    if target is None:
        return work, *cells, f"{speed:.1f}x", "none", ""
    return work, *cells, f"{speed:.1f}x", f"{target}x", holds(speed >= target)
