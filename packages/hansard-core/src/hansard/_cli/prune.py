"""hansard prune"""

import argparse
from collections.abc import Iterator

from hansard._cli.keyfile import add_key_option, key_of
from hansard._cli.output import add_output_options, add_people_option, print_json
from hansard._cli.scanning import add_scan_options, scanning
from hansard._model.phrases import counted
from hansard._queries.pruning import Aged, Pruning, prune
from hansard._views.terminal import safe


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="ROOT", help="the folder that holds the sessions")
    parser.add_argument("--older-than", required=True, metavar="AGE", help="of the last event: 90m, 24h, 30d, 2w or 7y")
    parser.add_argument("--yes", action="store_true", help="delete; without it the sessions are only listed")
    parser.add_argument("--unended", action="store_true", help="also copies that sync made before their writers ended")
    add_key_option(parser)
    add_people_option(parser)
    add_scan_options(parser)
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    with scanning(options) as where:
        result = prune(
            options.path, options.older_than, delete=options.yes, unended=options.unended, key=key_of(options), **where
        )
    if options.json:
        print_json(_as_json(result, options))
    else:
        for line in _lines(result, options):
            print(safe(line))
    return int(not result.ok)


def _lines(result: Pruning, options: argparse.Namespace) -> Iterator[str]:
    for session in result.to_delete:
        verb = "deleted" if session.deleted else "not deleted" if options.yes else "would delete"
        yield _line(verb, session)
    yield from (_line("kept", session) for session in result.kept if session.obstacle)
    yield from (f"{'left alone':13}{session}" for session in result.unreadable)
    kept = len(result.kept) + len(result.unreadable)
    if options.yes:
        deleted = sum(session.deleted for session in result.to_delete)
        kept += len(result.to_delete) - deleted
        yield f"Deleted {counted(deleted, 'session')} older than {options.older_than}, and kept {kept:,}."
    else:
        due = counted(len(result.to_delete), "session")
        yield f"Dry run: --yes would delete {due} older than {options.older_than}, and keep {kept:,}."
    if result.not_sessions:
        more = f" and {len(result.not_sessions) - 5:,} more" if result.not_sessions[5:] else ""
        yield f"Left alone, as links or not sessions: {', '.join(result.not_sessions[:5])}{more}"


def _line(verb: str, session: Aged) -> str:
    obstacle = f": {session.obstacle}" if session.obstacle else ""
    return f"{verb:13}{session.folder} (last event {session.last_event:%Y-%m-%d %H:%M} UTC){obstacle}"


def _as_json(result: Pruning, options: argparse.Namespace) -> dict[str, object]:
    def entry(session: Aged, eligible: bool) -> dict[str, object]:
        return {
            "sid": session.sid,
            "path": str(session.folder),
            "last_ts": f"{session.last_event:%Y-%m-%dT%H:%M:%S.%fZ}",
            "age_seconds": (result.now - session.last_event).total_seconds(),
            "eligible": eligible,
            "deleted": session.deleted,
            "reason": session.obstacle,
        }

    return {
        "hansard_prune_version": 1,
        "target_dir": options.path,
        "older_than": options.older_than,
        "threshold_seconds": result.older_than.total_seconds(),
        "now": result.now.isoformat(),
        "dry_run": not options.yes,
        "to_delete": [entry(session, True) for session in result.to_delete],
        "kept": [entry(session, False) for session in result.kept],
        "not_sessions": result.not_sessions,
        "unreadable": [{"name": session.folder.name, "reason": session.reason} for session in result.unreadable],
        "ok": result.ok,
    }
