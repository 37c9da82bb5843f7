"""hansard erase"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hansard._cli.keyfile import key_of
from hansard._cli.output import Once, add_output_options, add_path, print_json
from hansard._model.errors import UsageError
from hansard._model.phrases import counted
from hansard._queries.erasing import Erasing, erase
from hansard._views.terminal import safe

_MAX_TEXT_BYTES = 2**20


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    what = partial(parser.add_mutually_exclusive_group(required=True).add_argument, action=Once)
    what("--user", metavar="U", help="this person's words, and the content of the work that lists them")
    what("--event", metavar="ID", help="the content of one event")
    what("--text-from", metavar="FILE", help="the content of every event that holds the text in FILE")
    parser.add_argument("--by", required=True, metavar="U", help="who is erasing")
    parser.add_argument("--reason", required=True, metavar="R", help="why, for the record")
    parser.add_argument("--yes", action="store_true", help="erase; without it the events are only listed")
    parser.add_argument("--force", action="store_true", help="erase from a session even if it is damaged or altered")
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    result = erase(
        options.path,
        user=options.user,
        event=options.event,
        text=None if options.text_from is None else _read_text(options.text_from),
        by=options.by,
        reason=options.reason,
        apply=options.yes,
        key=key_of(options),
        people=options.people,
        force=options.force,
    )
    if options.json:
        print_json(_as_json(result))
    else:
        for line in _lines(result):
            print(safe(line))
    return int(not result.ok)


def _read_text(file: str) -> str:
    """Return the text in a file. Errors leave out its name, which may be the secret itself, typed by mistake."""
    try:
        with open(Path(file).expanduser(), "rb") as opened:
            data = opened.read(_MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise UsageError(f"--text-from cannot be read: {error.strerror}") from None
    text = data.decode("utf-8-sig", errors="replace")
    if len(data) > _MAX_TEXT_BYTES or "\0" in text or "\ufffd" in text:
        raise UsageError(f"--text-from must hold UTF-8 text, of at most {_MAX_TEXT_BYTES >> 20} MiB")
    return text


def _lines(result: Erasing) -> Iterator[str]:
    verb = "erased" if result.applied else "would erase"
    yield from (f"{verb:13}{each.sid}/{each.id} ({each.type})" for each in result.events)
    yield from (f"{verb:13}the incomplete last line of {path}" for path in result.fragments)
    yield from (f"{'repeated in':13}{each.sid}/{each.id} ({each.type})" for each in result.repeats)
    yield from (f"{'not searched':13}{session}" for session in result.unreadable)
    yield from (f"{'refused':13}{obstacle}" for obstacle in result.obstacles)
    sessions = counted(len({each.sid for each in result.events}), "session")
    scope = f"the content of {counted(len(result.events), 'event')} in {sessions}"
    if result.obstacles:
        yield f"Dry run: --yes would refuse to erase {scope}, and change nothing."
    elif result.events or result.fragments:
        yield f"Erased {scope}." if result.applied else f"Dry run: --yes would erase {scope}."
    else:
        yield "Found no content to erase."
    if result.repeats:
        yield f"Still repeated in {counted(len(result.repeats), 'event')}. Read one with: hansard why PATH ID"


def _as_json(result: Erasing) -> dict[str, object]:
    return {
        "hansard_erase_version": 1,
        "dry_run": not result.applied,
        "events": [each._asdict() for each in result.events],
        "fragments": result.fragments,
        "repeats": [each._asdict() for each in result.repeats],
        "obstacles": result.obstacles,
        "unreadable": [session.to_json_dict() for session in result.unreadable],
        "ok": result.ok,
    }
