"""hansard seal"""

import argparse

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, complain
from hansard._cli.scanning import add_scan_options, scanning
from hansard._queries.sealing import seal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The manifest is always JSON. Check it later with: hansard verify PATH --seal FILE"
    add_path(parser)
    parser.add_argument("--force", action="store_true", help="seal a session even if it is damaged or altered")
    add_scan_options(parser)
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    with scanning(options) as where:
        made = seal(options.path, key=key_of(options), force=options.force, **where)
    for skipped in made.skipped:
        complain(f"not sealed: {skipped}")
    if made.sessions:
        print(made.to_json(), end="")
    return int(bool(made.skipped))
