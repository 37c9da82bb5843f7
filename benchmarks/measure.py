"""Runs commands in turn, and measures each one's CPU time and peak memory."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.support.offline import environment

ROOT = Path(__file__).parents[1]


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    last_line: str


class Bench(NamedTuple):
    """A run's settings. `reference` and `released` are the Pythons that have the reference and our own 0.1.0."""

    scratch: Path
    reference: str
    released: str | None
    traffic: str | None
    rounds: int

    def run(self, *command):
        """The cost of a command and the children that it waits for, in an environment built from nothing."""
        env = environment(str(self.scratch), os.get_exec_path()) | {"PYTHONPATH": str(ROOT)}
        with tempfile.TemporaryFile(dir=self.scratch) as output:
            process = subprocess.Popen(list(map(str, command)), stdout=output, env=env, cwd=self.scratch)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, command)
            output.seek(max(output.seek(0, os.SEEK_END) - 4096, 0))
            last_line = output.read().decode(errors="replace").strip().rpartition("\n")[2]
        unit = 2**20 if sys.platform == "darwin" else 2**10
        return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit, last_line)

    def interleaved(self, *commands, rounds=None):
        """The median cost of each command. They take turns, so that a busy moment slows them all."""
        costs = zip(*([self.run(*command) for command in commands] for _ in range(rounds or self.rounds)), strict=True)
        return [Cost(median(c.seconds for c in runs), max(c.mebibytes for c in runs), "") for runs in costs]

    def recorder(self, python, root, events, *options):
        traffic = ("--traffic", self.traffic) if self.traffic else ()
        return (python, "-m", "benchmarks.record", root, "--events", events, *traffic, *options)

    def log(self, events, *options):
        """A root of sessions that we recorded, made on first need."""
        root = self.scratch / "-".join(map(str, ("log", events, *options)))
        if not root.exists():
            self.run(*self.recorder(sys.executable, root, events, *options))
        return root


def hansard(python, *arguments):
    return (Path(python).with_name("hansard"), *arguments)


def print_table(header, rows):
    """As Markdown, a row at a time."""
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def holds(met):
    return "yes" if met else "**no**"
