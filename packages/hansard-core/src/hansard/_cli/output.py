"""What every command that prints has in common."""

import argparse
import json
import os
import shutil
import sys

from hansard._cli.keyfile import add_key_option
from hansard._views.formatting import json_safe
from hansard._views.terminal import Style, safe


def add_path(parser: argparse.ArgumentParser) -> None:
    """Add the path of a log, the key that it is checked with, and the people who are in it."""
    parser.add_argument("path", metavar="PATH", help="a session folder, or a root that holds many")
    add_key_option(parser)
    parser.add_argument("--people", metavar="FILE", help="names and ids of people, as TOML (default: HANSARD_PEOPLE)")


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--no-color", action="store_true", help="use no colour, even on a terminal")
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")


def style_of(options: argparse.Namespace) -> Style:
    terminal = sys.stdout.isatty()
    wanted = terminal and os.environ.get("TERM") != "dumb"
    color = not (options.no_color or os.environ.get("NO_COLOR")) and bool(wanted or os.environ.get("FORCE_COLOR"))
    plain = options.ascii or not (sys.stdout.encoding or "utf").lower().startswith("utf")
    if not terminal:
        return Style(color, plain)
    return Style(color, plain, max(shutil.get_terminal_size().columns, 40))


def print_json(value: object) -> None:
    try:
        print(json.dumps(value, indent=2, default=str, allow_nan=False))
    except (ValueError, RecursionError):
        print(json.dumps(json_safe(value), indent=2, default=str))


def complain(problem: object) -> None:
    """One line on standard error."""
    print(f"hansard: {safe(str(problem))}", file=sys.stderr)
