"""hansard replay"""

import argparse
import sys

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, style_of
from hansard._views.live import live_transcript
from hansard._views.transcript import transcript, transcript_json


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument("--user", metavar="U", help="only what U said, reviewed or may have caused")
    parser.add_argument("--raw", action="store_true", help="show events as they were written, without corrections")
    parser.add_argument("--follow", action="store_true", help="keep printing events as they are recorded")
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    if options.follow:
        return _follow(options)
    problems: list[str] = []
    if options.json:
        pieces = transcript_json(
            options.path, user=options.user, raw=options.raw, key=key_of(options), on_problem=problems.append
        )
    else:
        style = style_of(options)
        pieces = transcript(
            options.path,
            user=options.user,
            raw=options.raw,
            key=key_of(options),
            style=style,
            on_problem=problems.append,
        )
    sys.stdout.writelines(pieces)
    return int(bool(problems))


def _follow(options: argparse.Namespace) -> int:
    style = style_of(options)
    for piece in live_transcript(
        options.path, user=options.user, raw=options.raw, key=key_of(options), style=style, json=options.json
    ):
        print(piece, end="", flush=True)
    return 0
