"""hansard replay"""

import argparse
import sys

from hansard._cli.output import add_output_options, add_path, style_of
from hansard._views.transcript import transcript, transcript_json


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument("--user", metavar="U", help="only what U said, reviewed or may have caused")
    parser.add_argument("--raw", action="store_true", help="show events as they were written, without corrections")
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    problems: list[str] = []
    if options.json:
        pieces = transcript_json(options.path, user=options.user, raw=options.raw, on_problem=problems.append)
    else:
        style = style_of(options)
        pieces = transcript(options.path, user=options.user, raw=options.raw, style=style, on_problem=problems.append)
    sys.stdout.writelines(pieces)
    return int(bool(problems))
