"""What every command that prints has in common."""

import argparse
import json
import os
import shutil
import sys
from typing import Any

from hansard._cli.keyfile import add_key_option
from hansard._views.terminal import Style, safe


class Once(argparse.Action):
    """This action stores an option's value and refuses a second, where argparse would silently drop the first."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{option_string} can be given only once")
        setattr(namespace, self.dest, values)


def add_path(parser: argparse.ArgumentParser) -> None:
    """Add the path of a log, the key that it is checked with, and the people who are in it."""
    parser.add_argument("path", metavar="PATH", help="a session folder, or a root that holds many")
    add_key_option(parser)
    add_people_option(parser)


def add_people_option(parser: argparse.ArgumentParser) -> None:
    text = "names and ids of people, as TOML (default: HANSARD_PEOPLE)"
    parser.add_argument("--people", action=Once, metavar="FILE", help=text)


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
        from hansard._views.formatting import json_safe

        print(json.dumps(json_safe(value), indent=2, default=str))


def complain(problem: object) -> None:
    """One line on standard error."""
    print(f"hansard: {safe(str(problem))}", file=sys.stderr)
