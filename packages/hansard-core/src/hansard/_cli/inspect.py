"""hansard inspect"""

import argparse
import sys

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, print_json, style_of
from hansard._cli.scanning import add_scan_options, scanning
from hansard._queries.scan import Unreadable
from hansard._queries.summary import Summary, summarize
from hansard._views.formatting import to_json
from hansard._views.layout import Layout
from hansard._views.summary import session_line, summary_text

_VERSION = {"hansard_inspect_version": 1}


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    add_output_options(parser)
    add_scan_options(parser)


def run(options: argparse.Namespace) -> int:
    return int((_as_json if options.json else _as_text)(options).has_problems)


def _as_text(options: argparse.Namespace) -> Summary:
    layout = Layout(style_of(options))
    with scanning(options) as spread:
        summary = summarize(
            options.path,
            key=key_of(options),
            people=options.people,
            each=lambda found: sys.stdout.write(session_line(found, layout)),
            **spread,
        )
    sys.stdout.write("\n" * (summary.sid is None) + summary_text(summary, layout.style))
    return summary


def _as_json(options: argparse.Namespace) -> Summary:
    before = to_json(_VERSION | {"root": options.path})[:-1] + ', "sessions": [\n'
    unreadable = []

    def write(found: Summary | Unreadable) -> None:
        nonlocal before
        if isinstance(found, Unreadable):
            unreadable.append(found.to_json_dict())
        else:
            sys.stdout.write(before + to_json(found.to_json_dict()))
            before = ",\n"

    with scanning(options) as spread:
        summary = summarize(options.path, key=key_of(options), people=options.people, each=write, **spread)
    if summary.sid is None:
        opening = "" if summary.counts["sessions"] else before
        print(f'{opening}\n], "unreadable": {to_json(unreadable)}, "totals": {to_json(summary.to_json_dict())}}}')
    else:
        print_json(_VERSION | summary.to_json_dict())
    return summary
