"""hansard verify"""

import argparse
import json
from functools import partial

from hansard._cli.keyfile import key_of
from hansard._cli.output import add_output_options, add_path, complain, print_json, style_of
from hansard._cli.scanning import add_scan_options, scanning
from hansard._integrity.findings import Verification
from hansard._queries.verifying import verify
from hansard._views.terminal import Style, safe

_COLOURS = {"intact": "green", "unproven": "yellow", "failed": "red"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument(
        "--seal", action="append", metavar="FILE", help="also compare with this seal; it may be repeated"
    )
    parser.add_argument("--signers", metavar="FILE", help="each seal must be signed by one of these allowed signers")
    add_scan_options(parser)
    add_output_options(parser)


def run(options: argparse.Namespace) -> int:
    show = _print_json_entry if options.json else partial(_print_findings, style=style_of(options))
    shown = 0

    def on_session(result: Verification) -> None:
        nonlocal shown
        if options.json:  # a root's sessions are printed as they come, so that none need be held
            print(",\n    " if shown else '{\n  "sessions": [\n    ', end="")
        show(result)
        shown += 1

    with scanning(options) as where:
        result = verify(
            options.path,
            key=key_of(options),
            seal=options.seal,
            signers=options.signers,
            on_session=on_session,
            **where,
        )
    if not options.json:
        if not shown:
            show(result)
        print(f"{safe(options.path)}: {style_of(options).paint(result.summary, _COLOURS[result.status])}")
    elif shown:
        print("\n  ]," + json.dumps(_as_json(result), indent=2)[1:])
    else:
        print_json(_as_json(result))
    if result.ok and result.sessions_needing_a_key and options.seal is None:
        complain("the log is chained with a key, so edits were not looked for: give --key-file or --seal")
        return 2
    return int(not result.ok)


def _print_findings(result: Verification, style: Style) -> None:
    for label, colour, listed, total in (
        ("problem", "red", result.problems, result.problem_count),
        ("caveat", "yellow", result.caveats, result.caveat_count),
    ):
        for finding in listed:
            print(f"{style.paint(label, colour)}: {safe(str(finding))}")
        if total > len(listed):
            print(f"{style.paint(label, colour)}: {safe(str(result.path))}: {total - len(listed):,} more, not listed")


def _print_json_entry(result: Verification) -> None:
    print(json.dumps(_as_json(result)), end="")


def _as_json(result: Verification) -> dict[str, object]:
    findings = [
        {"level": level, "kind": each.kind, "file": str(each.path), "line": each.line or None, "text": each.text}
        for level, listed in (("problem", result.problems), ("caveat", result.caveats))
        for each in listed
    ]
    return {
        "hansard_verify_version": 1,
        "session_dir": str(result.path),
        "sid": result.sid,
        "ok": result.ok,
        "status": result.status,
        "summary": result.summary,
        "chain": result.chain,
        "session_count": result.sessions,
        "segment_count": result.segments,
        "footers_ok": result.closed_segments,
        "event_count": result.events,
        "resolved_references": result.resolved_references,
        "unresolved_references": result.unresolved_references,
        "sealed_lines": result.sealed_lines,
        "signed_by": result.signed_by,
        "corrections_since_seal": result.corrections_since_seal,
        "pruned_sessions": result.pruned_sessions,
        "problem_count": result.problem_count,
        "caveat_count": result.caveat_count,
        "problems": list(map(str, result.problems)),
        "caveats": list(map(str, result.caveats)),
        "findings": findings,
    }
