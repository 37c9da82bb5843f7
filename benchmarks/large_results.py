"""Measures what one large result costs to record, and how long it keeps another thread waiting.

`python -m benchmarks.large_results` prints this table alone, without the reference.
"""

import base64
import html
import json
import random
import sysconfig
import tempfile
import threading
import time
from pathlib import Path

import hansard
from benchmarks.measure import holds, print_table
from benchmarks.traffic import Generator

HEADER = ("A result of", "MB", "CPU a MB", "Under 30 ms", "Longest wait of another thread", "Stored whole")
SIZE = 5_000_000


def results():
    """Yield each kind of result with its size in bytes. The source code is the standard library's."""
    words = Generator(seed=1)
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = "".join(file.read_text("utf-8") for file in files)[:SIZE]
    page = "".join(
        f'<li class="item-{n % 9}"><a href="/docs/{words.name()}">{words.prose(5)}</a><code>{line}</code></li>\n'
        for n, line in enumerate(html.escape(source).splitlines()[:40_000])
    )[:SIZE]
    tests = "".join(
        f"tests/test_{words.prose(1)}.py::test_{words.prose(3).replace(' ', '_')}[{n}] PASSED    [ {n % 100}%]\n"
        for n in range(80_000)
    )[:SIZE]
    rows = [{"id": words.name(), "count": n, "ok": True, "note": words.prose(6)} for n in range(SIZE // 110)]
    image = random.Random(0).randbytes(3_500_000)
    yield from (("source code", source, len(source)), ("HTML", page, len(page)), ("test output", tests, len(tests)))
    yield "JSON rows", rows, len(json.dumps(rows))
    yield "JSON rows as text", json.dumps(rows), len(json.dumps(rows))
    yield "image bytes", image, len(image)
    yield "an image in base64", base64.b64encode(image).decode(), len(image) * 4 // 3


def record(session, result):
    began = time.thread_time()
    session.turn([]).action(name="read").result(status="ok", output=result)
    return time.thread_time() - began


def longest_wait(session, result):
    """Record in a thread, as an async adapter does, and return the most that a 1 ms sleep overran meanwhile."""
    worker, longest = threading.Thread(target=record, args=(session, result)), 0.0
    worker.start()
    while worker.is_alive():
        began = time.perf_counter()
        time.sleep(0.001)
        longest = max(longest, time.perf_counter() - began - 0.001)
    return longest


def rows(_bench=None):
    for kind, result, size in results():
        with tempfile.TemporaryDirectory() as root, hansard.session(root, agent="bench") as session:
            cost = min(record(session, result) for _ in range(3)) * 1e9 / size
            wait = longest_wait(session, result) * 1000
            whole = holds(b"[CUT: too long" not in session.path.read_bytes())
        yield kind, f"{size / 1e6:.1f}", f"{cost:.0f} ms", holds(cost < 30), f"{wait:.0f} ms", whole


if __name__ == "__main__":
    print_table(HEADER, rows())
