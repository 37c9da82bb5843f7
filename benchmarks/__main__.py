"""Prints the tables in docs/performance.md. Run it with `nox -s bench`."""

import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.measure import Bench, print_table

TABLES = {
    "core": "against_reference",
    "adapters": "against_tracers",
    "queries": "queries",
    "scaling": "scaling",
    "sync": "syncing",
    "large": "large_results",
    "guards": "guards",
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", choices=TABLES, action="append", help="print this table alone")
parser.add_argument("--reference", required=True, type=os.path.abspath, help="a Python with the reference installed")
parser.add_argument("--released", type=os.path.abspath, help="a Python with our own 0.1.0 installed")
parser.add_argument("--traffic", type=os.path.abspath, help="gzipped JSON conversations to use as traffic")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
if "queries" in (options.only or TABLES) and not options.released:
    parser.error("the queries table needs --released")

with tempfile.TemporaryDirectory(prefix="hansard-bench-") as scratch:
    bench = Bench(Path(scratch), options.reference, options.released, options.traffic, options.rounds)
    for name in options.only or TABLES:
        # A child's peak memory starts at its parent's, so the tables that load frameworks come last and load late.
        table = import_module(f"benchmarks.{TABLES[name]}")
        print_table(table.HEADER, table.rows(bench))
