"""What the tests of `sync` share."""

import gzip
import os
import threading
import time
from datetime import timedelta

import hansard

SECRET = "her address is 14 Elm Row"


class Place:
    """A destination of either kind."""

    def __init__(self, folder, scheme):
        self.folder, self.url = folder, f"{scheme}{folder}"

    def pulled(self, **options):
        fresh = self.folder.with_name(f"pulled-{os.urandom(4).hex()}")
        hansard.sync(self.url, fresh, **options)
        return fresh


def erase(root, **options):
    assert hansard.erase(root, text=SECRET, by="dpo", reason="on request", apply=True, **options).events


def prune(root):
    time.sleep(0.01)
    assert hansard.prune(root, timedelta(microseconds=1), delete=True).to_delete


def record(root, sid="s1", texts=("restart payments", "and billing"), **options):
    with hansard.session(root, agent="ops-bot", session_id=sid, **options) as sess:
        for text in texts:
            ask = sess.message(user_id="priya", text=text)
            with sess.turn([ask]) as turn:
                turn.action(name="restart", args={"request": text}).result(status="ok")
    return sess


def segments(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("w_*.jsonl")}


def everything(folder):
    """Every byte under a folder, unpacked."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return b"".join(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files)


def follow(source, dest, steps):
    """Follow, taking one of `steps` after each round. Returns each round's result."""
    stop, rounds, steps = threading.Event(), [], iter(steps)

    def on_round(result):
        rounds.append(result)
        next(steps, stop.set)()

    hansard.sync(source, dest, follow=True, interval_s=1e-6, stop=stop, on_round=on_round)
    return rounds
