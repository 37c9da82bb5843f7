"""hansard seal"""

import argparse

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, complain
from hansard._cli.scanning import add_scan_options, scanning
from hansard._model.errors import UsageError
from hansard._queries.sealing import seal
from hansard._views.seal_file import write_seal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The manifest is always JSON. Check it later with: hansard verify PATH --seal FILE"
    add_path(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="the file to write (default: standard output)")
    parser.add_argument("--sign", metavar="KEY", help="also write FILE.sig, signed with this SSH key")
    parser.add_argument("--previous", metavar="SEAL", help="the seal before this one, which the log must still match")
    parser.add_argument("--force", action="store_true", help="seal a session even if it is damaged or altered")
    add_scan_options(parser)
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    if options.sign is not None and options.output is None:
        raise UsageError("--sign writes the signature beside the seal: name the seal's file with -o")
    with scanning(options) as where:
        made = seal(options.path, key=key_of(options), previous=options.previous, force=options.force, **where)
    for skipped in made.skipped:
        complain(f"not sealed: {skipped}")
    if made.sessions and options.output is not None:
        write_seal(made, options.output, sign=options.sign)
    elif made.sessions:
        print(made.to_json(), end="")
    return int(bool(made.skipped))
