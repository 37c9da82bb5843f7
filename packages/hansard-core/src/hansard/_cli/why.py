"""hansard why"""

import argparse
import sys

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, print_json, style_of
from hansard._queries.why import explain
from hansard._views.why import explanation_json, explanation_text


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument("event_id", metavar="EVENT_ID", help="an id, SID/ID, or enough of its start to be unique")
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    found = explain(options.path, options.event_id, key=key_of(options), people=options.people)
    if options.json:
        print_json(explanation_json(found))
    else:
        sys.stdout.write(explanation_text(found, style_of(options)))
    return int(found.has_problems)
