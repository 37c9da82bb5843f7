"""hansard report"""

import argparse
import sys

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_path
from hansard._cli.scanning import add_scan_options, scanning
from hansard._views.report import write_report
from hansard._views.terminal import safe


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE.html", help="the file to write")
    add_scan_options(parser)


def run(options: argparse.Namespace) -> int:
    with scanning(options) as spread:
        verification = write_report(options.path, options.output, key=key_of(options), people=options.people, **spread)
    # On standard error, since the report itself may be going to standard output.
    print(safe(f"Wrote {options.output}. {verification.summary}"), file=sys.stderr)
    return 0 if verification.ok else 1
