"""Each command at a usual size and at ten times that."""

import json
import sys
from tempfile import TemporaryDirectory

from benchmarks.measure import hansard

HEADER = ("Work", "On", "Usual", "Ten times", "Time grows")
SERIAL = ("--jobs", 1)
LEADS = "import hansard, sys; list(hansard.scan(sys.argv[1], lambda v: [a.lead for a in v.verdicts.values()] and 0))"


def rows(bench):
    shapes = {
        "10,000 / 100,000 events": (bench.log(10_000), bench.log(100_000)),
        "1,000 / 10,000 sessions": (bench.log(10, "--sessions", 1_000), bench.log(10, "--sessions", 10_000)),
    }
    for shape, roots in shapes.items():
        small, large = (commands(bench, root) for root in roots)
        for work in small:
            yield row(bench, work, shape, small[work], large[work])
        yield from resuming(bench, shape, roots)
    yield from citing(bench)
    yield restarting(bench)
    for work, shape, sizes, options in (
        ("inspect", "20,000 / 200,000 unhinted", (20_000, 200_000), ("--unhinted",)),
        ("verify", "100,000 / 1,000,000 events", (100_000, 1_000_000), ()),
    ):
        yield row(bench, f"`{work}`", shape, *(hansard(sys.executable, work, bench.log(n, *options)) for n in sizes))


def citing(bench):
    """One worker session for each job, which cites the message that launched it."""
    for launchers in (1, 100):
        roots = [bench.scratch / f"jobs-{launchers}-{jobs}" for jobs in (300, 3_000)]
        for root, jobs in zip(roots, (300, 3_000), strict=True):
            bench.run(sys.executable, "-m", "benchmarks.jobs", root, jobs, launchers)
        shape = f"300 / 3,000 jobs that cite {launchers}"
        for command, *options in (
            ("inspect",),
            ("verify",),
            ("find", "--user", "sam"),
            ("prune", "--older-than", "1d"),
        ):
            pair = (hansard(sys.executable, command, root, *options, *SERIAL) for root in roots)
            yield row(bench, f"`{command}`", shape, *pair)


def commands(bench, root):
    find_last = "import hansard, sys; print([*hansard.load(max(hansard.sessions(sys.argv[1]))).verdicts][-1])"
    event = bench.run(sys.executable, "-c", find_last, root).last_line
    arguments = {
        "`inspect`": ("inspect", root, *SERIAL),
        "`verify`": ("verify", root, *SERIAL),
        "`find --user`": ("find", root, "--user", "sam", *SERIAL),
        "`find --text`": ("find", root, "--text", "OPS-1234", *SERIAL),
        "`why`": ("why", root, event),
        "`report`": ("report", root, "-o", "report.html"),
        "`export` CSV": ("export", root, "--format", "csv", "-o", "export.csv", *SERIAL),
        "`export` SQLite": ("export", root, "--format", "sqlite", "-o", "export.db", *SERIAL),
        "`seal`": ("seal", root),
        "`prune`": ("prune", root, "--older-than", "30d"),
    }
    found = {work: hansard(sys.executable, *words) for work, words in arguments.items()}
    return found | {"every lead": (sys.executable, "-c", LEADS, root)}


def resuming(bench, shape, roots):
    program = (sys.executable, "-m", "benchmarks.frameworks.resume")
    usual, tenfold = (json.loads(bench.run(*program, root, "s00000").last_line) for root in roots)
    for work in usual:
        cells = (f"{seconds[work] * 1000:.1f} ms" for seconds in (usual, tenfold))
        yield work, shape, *cells, f"{tenfold[work] / usual[work]:.1f}x"


def restarting(bench):
    program = (sys.executable, "-m", "benchmarks.frameworks.restarts")
    with TemporaryDirectory() as root:
        few, many = (json.loads(bench.run(*program, f"{root}/{n}", n).last_line) for n in (1, 3000))
    return "a resume", "1 / 3,000 restarts", f"{few * 1000:.1f} ms", f"{many * 1000:.1f} ms", f"{many / few:.1f}x"


def row(bench, work, shape, *pair):
    usual, tenfold = bench.interleaved(*pair, rounds=1)
    cells = (f"{cost.seconds:.2f} s, {cost.mebibytes:.0f} MiB" for cost in (usual, tenfold))
    return work, shape, *cells, f"{tenfold.seconds / usual.seconds:.1f}x"
