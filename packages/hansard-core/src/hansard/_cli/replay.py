"""hansard replay"""

import argparse
import sys
from typing import Any

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, style_of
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
    elif options.json:
        sys.stdout.writelines(transcript_json(options.path, on_problem=problems.append, **which))
    else:
        sys.stdout.writelines(transcript(options.path, style=style_of(options), on_problem=problems.append, **which))
    return int(bool(problems))
