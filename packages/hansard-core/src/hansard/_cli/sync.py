"""hansard sync"""

import argparse
import json
import signal
import sys
import threading
from dataclasses import asdict

from hansard._cli.keyfile import add_key_option, key_of
from hansard._cli.output import add_output_options, add_people_option, complain
from hansard._model.phrases import counted
from hansard._sync.rounds import Synced
from hansard._sync.syncing import sync


def configure(parser: argparse.ArgumentParser) -> None:
    text = "a root, a URL, a file or folder of collected lines, or - for standard input"
    parser.add_argument("source", metavar="SOURCE", help=text)
    parser.add_argument("dest", metavar="DEST", help="a root, or an fsspec URL such as s3://bucket/logs")
    parser.add_argument("--follow", action="store_true", help="keep copying until stopped, as a sidecar does")
    parser.add_argument("--interval", type=float, default=1.0, metavar="SECONDS", help="between rounds (default: 1)")
    parser.add_argument("--full", action="store_true", help="compare every session, whatever earlier runs noted")
    add_key_option(parser)
    add_people_option(parser)
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    stop = threading.Event()
    if options.follow:  # a handler that set the event itself could deadlock with the thread that waits on it
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    # Python cannot exit while a thread is reading `sys.stdin` itself.
    source = open(sys.stdin.fileno(), "rb", closefd=False) if options.source == "-" else options.source  # noqa: SIM115
    result = sync(
        source,
        options.dest,
        key=key_of(options),
        follow=options.follow,
        full=options.full,
        interval_s=options.interval,
        stop=stop,
        on_round=_Printer(as_json=options.json),
    )
    return int(not result.ok)


class _Printer:
    """A printer shows the first round and each that changes something, and says each problem once."""

    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._problems: set[str] | None = None

    def __call__(self, result: Synced) -> None:
        earlier, self._problems = self._problems, set(result.problems)
        if earlier == self._problems and not (result.lines or result.erased):
            return
        for problem in result.problems:
            if problem not in (earlier or ()):
                complain(problem)
        print(json.dumps({**asdict(result), "ok": result.ok}) if self._as_json else _summary(result), flush=True)


def _summary(result: Synced) -> str:
    words = [f"Copied {counted(result.lines, 'line')}."]
    words += [f"Erased {counted(result.erased, 'event')}."] if result.erased else []
    words += [f"Left out {counted(result.pruned, 'pruned segment')}."] if result.pruned else []
    return " ".join([*words, "Up to date." if result.ok else f"{counted(len(result.problems), 'problem')}."])
