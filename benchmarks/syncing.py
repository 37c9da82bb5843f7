"""What `sync` costs for one new session, with few and with many already stored. Only CPU time is counted."""

import shutil
import threading
import time
from statistics import median

import hansard

HEADER = ("`sync`", "To", "100 stored", "10,000 stored", "Share of copying all 10,000")
SIZES = (100, 10_000)
_ROUNDS = 5


def rows(bench):
    # fsspec's `local://` keeps objects as a bucket does, with no network to wait for.
    for kind, scheme in (("a root", ""), ("a store", "local://")):
        few, many = (costs(bench, size, scheme) for size in SIZES)
        for work, seconds in many.items():
            share = f"{seconds / many['Every session']:.2%}"
            yield work, kind, f"{few[work] * 1000:,.0f} ms", f"{seconds * 1000:,.0f} ms", share


def costs(bench, size, scheme):
    work = bench.scratch / "sync"
    shutil.rmtree(work, ignore_errors=True)
    root, dest = bench.log(10, "--sessions", size), f"{scheme}{work / 'dest'}"
    found = {"Every session": timed(root, dest)}
    found["A sidecar's round, on a new disk"], _ = followed(work / "new", dest)
    found["A sidecar's round, with all on its disk"], found["Its last round, which compares all"] = followed(root, dest)
    record(work / "other")
    found["A new run, on a new disk"] = timed(work / "other", dest)
    record(root)
    found["A new run, with all on its disk"] = timed(root, dest)
    for folder in root.glob("s_*"):  # other tables use this root
        shutil.rmtree(folder)
    return found


def record(root):
    with hansard.session(root, agent="bench") as sess:
        sess.message(user_id="priya", text="restart payments")


def timed(root, dest):
    began = time.process_time()
    result = hansard.sync(root, dest)
    assert result.ok, result.problems
    assert result.lines
    return time.process_time() - began


def followed(root, dest):
    stop, began, ended = threading.Event(), [], []

    def on_round(result):
        ended.append(time.process_time())
        assert result.ok, result.problems
        if len(ended) > _ROUNDS:
            stop.set()
        else:
            record(root)
            began.append(time.process_time())

    record(root)
    hansard.sync(root, dest, follow=True, interval_s=0.001, stop=stop, on_round=on_round)
    return median(end - start for start, end in zip(began, ended[1:], strict=False)), ended[-1] - ended[-2]
