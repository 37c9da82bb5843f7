"""Picks the command, and turns errors into one line and an exit status."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from hansard._cli.output import complain
from hansard._model.errors import CorruptLogError, HansardError, UsageError
from hansard._model.namesake import warn_of_namesake
from hansard._model.version import __version__

COMMANDS = {
    "replay": "print a transcript, with who caused each action",
    "inspect": "summarise who took part and how the verdicts were reached",
    "find": "search actions by tool, person, time, text or status",
    "why": "trace one event back to people's own words",
    "check": "list the calls that some guards would have refused",
    "verify": "check that the log is as it was written",
    "seal": "print a manifest to keep elsewhere",
    "correct": "append a correction to a session",
    "erase": "list or erase a person's words, an event or a secret",
    "hold": "keep a session from prune and erase, or release it",
    "report": "write one self-contained HTML file",
    "export": "write events and verdicts in another format",
    "prune": "list or delete old sessions",
    "sync": "copy new lines between roots, object stores and collected output",
    "plugins": "list the installed plugins and their health",
}

# Status 0 from these vouches for the whole job, so a reader that leaves early, such as `head`, must not produce it.
_MUST_FINISH = ("check", "verify", "seal", "prune", "erase", "sync")
_CUT_SHORT = 141  # what a shell reports for SIGPIPE


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are reported like any other wrong usage."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if all is well, 1 if problems were found, and 2 for wrong usage."""
    warn_of_namesake()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(200_000)  # reading makes many objects and little garbage
    atexit.register(gc.freeze)  # or Python would collect them all, just before the system does
    arguments, status = list(sys.argv[1:] if argv is None else argv), None
    try:
        status = _run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would complain
        if status is None:
            return _CUT_SHORT if arguments[0] in _MUST_FINISH else 0
    except KeyboardInterrupt:
        return 130
    except (HansardError, OSError) as error:
        complain(str(error))
        return 1 if isinstance(error, OSError | CorruptLogError) and not isinstance(error, UsageError) else 2
    return status


def _run(argv: list[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        _overview().parse_args(argv)
    # Only the chosen command is imported, since start-up is most of the time that a small session takes.
    command = import_module(f"hansard._cli.{argv[0]}")
    parser = _Parser(prog=f"hansard {argv[0]}", description=COMMANDS[argv[0]])
    command.configure(parser)
    status: int = command.run(parser.parse_args(argv[1:]))
    return status


def _overview() -> _Parser:
    parser = _Parser(prog="hansard", description="Who told the agent to do that?", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"hansard {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    return parser
