"""hansard export"""

import argparse
import sys
from pathlib import PurePath

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_path, complain
from hansard._cli.scanning import add_scan_options, scanning
from hansard._model.errors import UsageError
from hansard._model.phrases import counted
from hansard._views.export import export

_BY_SUFFIX = {"": "jsonl", ".jsonl": "jsonl", ".csv": "csv", ".db": "sqlite", ".sqlite": "sqlite", ".sqlite3": "sqlite"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument("--format", help="jsonl, csv, ocsf, sqlite or a plugin's (default: by FILE's ending, or jsonl)")
    parser.add_argument("-o", "--output", metavar="FILE", help="the file to write (default: standard output)")
    parser.add_argument("--option", action="append", default=[], metavar="NAME=VALUE", help="for a plugin's format")
    parser.add_argument(
        "--cursor", metavar="FILE", help="send only what is new or changed since the last export with FILE"
    )
    add_scan_options(parser)


def run(options: argparse.Namespace) -> int:
    if not all("=" in pair for pair in options.option):
        raise UsageError("--option takes NAME=VALUE")
    pairs = dict(pair.split("=", 1) for pair in options.option)
    format = options.format or _BY_SUFFIX.get(PurePath(options.output or "").suffix.lower())
    if format is None:
        raise UsageError(f"the ending of {options.output} names no format: add --format jsonl, csv, ocsf or sqlite")
    with scanning(options) as spread:
        exported = export(
            options.path,
            format,
            options.output,
            options=pairs,
            key=key_of(options),
            people=options.people,
            cursor=options.cursor,
            **spread,
        )
    for problem in exported.problems:
        complain(problem)
    if sys.stderr.isatty():
        print(f"Exported {counted(exported.sessions, 'session')}.", file=sys.stderr)
    return int(any(problem.is_problem for problem in exported.problems))
