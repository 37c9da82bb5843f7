"""hansard find"""

import argparse
import sys
from collections.abc import Iterator

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, complain, style_of
from hansard._cli.scanning import add_scan_options, scanning
from hansard._model.damage import Damage
from hansard._queries.find import Hit, find
from hansard._queries.scan import Unreadable
from hansard._views.hits import Found, hits_json, hits_text

_FILTERS = ("tool", "user", "since", "until", "text", "status", "uncertain")


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    add = parser.add_argument
    add("--tool", metavar="GLOB", help="the tool's name, such as 'deploy*'")
    add("--user", metavar="U", help="U is a cause, a candidate, a reviewer or the lead")
    add("--since", metavar="T", help="a date, a date and time (UTC unless it has a zone), or an age such as 2d")
    add("--until", metavar="T", help="the same; a date includes that whole day")
    add("--text", metavar="S", help="S is in the name, the arguments, a result or a causing message")
    add("--status", metavar="S", help="the last result's: ok, error, denied, cancelled, paused, not_run; or none")
    add("--uncertain", action="store_true", help="only verdicts that are guessed or leave a doubt about who")
    add_output_options(parser)
    add_scan_options(parser)


def run(options: argparse.Namespace) -> int:
    status = 0

    def reported(found: Found) -> Iterator[Hit | Unreadable | Damage]:
        nonlocal status
        for each in found:
            if not isinstance(each, Hit):
                complain(each)
                status |= each.is_problem
            yield each

    with scanning(options) as spread:
        found = reported(
            find(options.path, key=key_of(options), **{name: getattr(options, name) for name in _FILTERS}, **spread)
        )
        sys.stdout.writelines(hits_json(found) if options.json else hits_text(found, style_of(options), options.user))
    return status
