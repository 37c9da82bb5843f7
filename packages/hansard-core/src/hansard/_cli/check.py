"""hansard check"""

import argparse
import os
import pkgutil
import sys

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, print_json
from hansard._cli.problems import Problems
from hansard._model.errors import UsageError
from hansard._model.phrases import counted, quoted
from hansard._queries.checking import Refusal, check
from hansard._queries.guarding import Guard, checked_guards
from hansard._views.terminal import safe


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument("guards", metavar="MODULE:NAME", help="a guard or a list of them, such as policy:GUARDS")
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    refusals, problems, reasons = [], Problems(), []
    for each in check(options.path, _imported(options.guards), key=key_of(options), people=options.people):
        if not isinstance(each, Refusal):
            problems.report(each)
            reasons.append(str(each))
            continue
        refusals.append(each)
        if not options.json:
            print(safe(f"{each.ts}  {each.sid}/{each.action_id}  {quoted(each.name)}  {each.status or 'no result'}"))
            print(safe(f"    {each.statement}"), safe(f"    {each.guard}: {each.reason}"), sep="\n")
    if options.json:
        print_json({"refusals": [each.to_json_dict() for each in refusals], "problems": reasons})
    else:
        print(f"{counted(len(refusals), 'call')} would have been refused")
    return 1 if refusals else problems.status


def _imported(name: str) -> tuple[Guard, ...]:
    if not all(name.partition(":")):
        raise UsageError(f"{name} is not MODULE:NAME: for GUARDS in policy.py, write policy:GUARDS")
    sys.path.insert(0, os.getcwd())  # as `python -m` does
    try:
        found = pkgutil.resolve_name(name)
        guards = checked_guards([found] if callable(found) else found)
    except Exception as error:  # the module is the user's, and may raise anything
        raise UsageError(f"cannot load guards from {name}: {type(error).__name__}: {error}") from error
    if not guards:
        raise UsageError(f"{name} holds no guards")
    return guards
