"""What every command that prints has in common."""

import argparse
import gc
import json
import os
import sys

from hansard._store.layout import has_log, is_session
from hansard._views.spelling import tamed
from hansard._views.terminal import Style, safe


def add_path(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a session folder, or a root that holds many")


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
    import shutil  # it loads three compression modules

    return Style(color, plain, max(shutil.get_terminal_size().columns, 40))


def print_json(value: object) -> None:
    try:
        print(json.dumps(value, indent=2, default=str, allow_nan=False))
    except (ValueError, RecursionError):
        print(json.dumps(tamed(value), indent=2, default=str))


def put_off_collecting(path: str) -> None:
    """One session's ledger is needed to the end. Those of a root become garbage in turn, and must be collected."""
    if has_log(path) and is_session(path):
        gc.set_threshold(1_000_000)


def complain(problem: object) -> None:
    """One line on standard error."""
    print(f"hansard: {safe(str(problem))}", file=sys.stderr)
