"""hansard find"""

import argparse
import sys
from collections.abc import Iterable, Iterator

from hansard._cli.keyfile import key_of
from hansard._cli.output import Once, add_output_options, add_path, print_json, style_of
from hansard._cli.problems import Problems
from hansard._cli.scanning import add_scan_options, scanning
from hansard._model.people import People, find_people
from hansard._queries.find.hits import Hit, count_hits
from hansard._queries.find.search import Found, find
from hansard._views.hits import counts_text, hits_json, hits_json_lines, hits_text

_REPEATABLE = {
    "tool": ("GLOB", "the tool's name, such as 'deploy*'"),
    "user": ("U", "U is a cause, a candidate, a reviewer or the lead"),
    "thread": ("T", "its turn is in the thread T"),
    "arg": ("NAME=GLOB", "an argument that ran, such as env=prod or 'options.zone=eu-*'"),
    "meta": ("NAME=VALUE", "metadata of the action, its turn, its session, a result or a causing message"),
    "text": ("S", "S is in the name, the arguments, a result or a causing message"),
    "status": ("S", "the last result's: ok, error, denied, cancelled, paused, not_run; or none"),
    "marker": ("M", "a marker of its verdict, such as self_approved"),
}
_FILTERS = (*_REPEATABLE, "since", "until", "uncertain", "from_tool", "follow", "cache")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "An action must pass every filter. A filter that is repeated means any of its values."
    add_path(parser)
    add = parser.add_argument
    for name, (value, purpose) in _REPEATABLE.items():
        add(f"--{name}", action="append", metavar=value, help=purpose)
    for name, purpose in (("since", "a date, a date and time, or an age such as 2d"), ("until", "the same")):
        add(f"--{name}", action=Once, metavar="T", help=purpose)
    add("--uncertain", action="store_true", help="only verdicts that are guessed or leave a doubt about who")
    add("--from-tool", action="store_true", help="an argument came from a tool's result, and no person wrote it")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--count-by", action="append", metavar="NAMES", help="count by such as user,tool; do not list")
    how.add_argument("--follow", action="store_true", help="print each action that comes to match, until interrupted")
    add("--no-cache", dest="cache", action="store_false", help="neither use nor write the cache")
    add_output_options(parser)
    add_scan_options(parser)


def run(options: argparse.Namespace) -> int:
    problems, people = Problems(), find_people(options.people)
    filters = {name: getattr(options, name) for name in _FILTERS}

    def reported(found: Iterable[Found]) -> Iterator[Found]:
        for each in found:
            if not isinstance(each, Hit):
                problems.report(each)
            yield each

    with scanning(options) as spread:
        sources = options.json and not options.count_by
        found = reported(find(options.path, key=key_of(options), people=people, sources=sources, **filters, **spread))
        if options.count_by:
            _print_counts(found, people, options)
        else:
            _print_hits(found, options)
    return problems.status


def _print_hits(found: Iterable[Found], options: argparse.Namespace) -> None:
    if options.json:
        pieces = hits_json_lines(found) if options.follow else hits_json(found)
    else:
        pieces = hits_text(found, style_of(options), options.user or ())
    for piece in pieces:
        sys.stdout.write(piece)
        if options.follow:
            sys.stdout.flush()


def _print_counts(found: Iterable[Found], people: People, options: argparse.Namespace) -> None:
    by, names = ",".join(options.count_by).replace(",", " ").split(), dict[str, str]()

    def noting_names() -> Iterator[Found]:
        for each in found:
            names.update(each.names if isinstance(each, Hit) else {})
            yield each

    counts = count_hits(noting_names(), by, people=people)
    if options.json:
        rows = [
            dict(zip(by, each.values, strict=True), certain=each.certain, uncertain=each.uncertain) for each in counts
        ]
        print_json({"hansard_find_version": 1, "counts": rows})
    else:
        sys.stdout.write(counts_text(counts, by, names | people.names, style_of(options)))
