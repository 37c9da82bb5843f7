"""hansard replay"""

import argparse
import gc
import sys
from functools import partial
from typing import Any

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, style_of
from hansard._store.layout import is_session
from hansard._views.transcript import transcript, transcript_json


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument("--user", action="append", metavar="U", help="only what U said, reviewed or may have caused")
    parser.add_argument("--thread", action="append", metavar="T", help="only the thread T")
    parser.add_argument("--raw", action="store_true", help="show events as they were written, without corrections")
    parser.add_argument("--follow", action="store_true", help="keep printing events as they are recorded")
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    which: dict[str, Any] = {name: getattr(options, name) for name in ("user", "thread", "raw", "people")}
    which["key"] = key_of(options)
    problems: list[str] = []
    if options.follow:
        from hansard._views.live import live_transcript

        for piece in live_transcript(options.path, style=style_of(options), json=options.json, **which):
            print(piece, end="", flush=True)
    else:
        as_chosen = transcript_json if options.json else partial(transcript, style=style_of(options))
        if is_session(options.path):  # one session leaves little garbage, and its facts take long to go through
            gc.disable()
        sys.stdout.writelines(as_chosen(options.path, on_problem=problems.append, **which))
    return int(bool(problems))
