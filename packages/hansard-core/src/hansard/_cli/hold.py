"""hansard hold"""

import argparse

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, print_json
from hansard._queries.holding import hold
from hansard._views.terminal import safe


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument("--by", required=True, metavar="U", help="who is placing or releasing the hold")
    parser.add_argument("--reason", required=True, metavar="R", help="why, for the record")
    parser.add_argument("--release", action="store_true", help="end every hold on the session")
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    done = hold(options.path, by=options.by, reason=options.reason, release=options.release, key=key_of(options))
    if options.json:
        print_json({"hansard_hold_version": 1, "released": options.release, "sessions": [s._asdict() for s in done]})
    else:
        for session in done:
            print(safe(f"{'Released' if options.release else 'Put on hold'}: {session.folder} (record {session.id})."))
    return 0
