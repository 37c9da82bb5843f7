"""Verifies one session."""

from collections import Counter
from functools import cache
from pathlib import Path

from hansard._integrity.findings import Findings, Verification
from hansard._integrity.fingerprints import fingerprint
from hansard._integrity.references import Kinds, ReferenceCheck, Siblings, citable
from hansard._integrity.segments import SegmentCheck
from hansard._model.phrases import brief, counted
from hansard._store.layout import SUFFIX, claimed_writer, folder_name, other_files
from hansard._store.log import Log
from hansard._store.segment import has_live_writer


def check_session(folder: Path, key: bytes | None, siblings: Siblings) -> Verification:
    """Check a session's chains, sequences, envelopes, references and corrections.

    With `key`, every segment must be chained with it. Nothing in the log makes this raise.
    """
    log, findings = Log(folder), Findings()
    references = ReferenceCheck(log.corrections(), findings)
    segments = [SegmentCheck(path, log.sizes[path], key, findings) for path in _originals(log, findings)]
    for segment in segments:
        for block in segment.blocks():
            references.observe(segment.path, block)

    @cache
    def later() -> Kinds:
        # Segments are measured one by one, so a live writer can cite a line that came just too late to be read.
        return {} if Log(folder).sizes == log.sizes else citable(folder) or {}

    sid = _check_membership(folder, segments, findings)
    references.finish(folder, sid, siblings, later)
    _check_endings(segments, references.unfinished, findings)
    _check_hidden(folder, segments, findings, keyed=key is not None)
    if unchained := sum(segment.unchained for segment in segments):
        findings.caveat(
            "no_chain", folder, 0, f"no hash chain in {counted(unchained, 'segment')}, so edits would not show"
        )
    result = Verification(
        folder,
        sid,
        sessions=1,
        segments=len(segments),
        closed_segments=sum(segment.closed for segment in segments),
        events=sum(segment.events for segment in segments),
        resolved_references=references.resolved,
        unresolved_references=references.unresolved,
        chain=next((segment.chain for segment in segments if segment.chain), None),
    )
    return findings.added_to(result)


def _originals(log: Log, findings: Findings) -> list[Path]:
    """The segments, without any that only repeats another under a second name."""
    if len(log.sizes) == 1:
        return list(log.sizes)
    originals = []
    largest: dict[str, Path] = {}
    for path in sorted(log.sizes, key=lambda path: (-log.sizes[path], len(path.name))):
        writer = claimed_writer(path)
        other = path if writer is None else largest.setdefault(writer, path)
        if other != path and _repeats(path, other):
            findings.caveat("copy", path, 0, f"repeats {other.name}, so it is read once")
        else:
            originals.append(path)
    return sorted(originals)


def _check_membership(folder: Path, segments: list[SegmentCheck], findings: Findings) -> str | None:
    """Report segments from another session and writers with two segments. Returns the session's id."""
    firsts = {segment.path: segment.first for segment in segments if segment.first}
    sids = Counter(first.sid for first in sorted(firsts.values(), key=lambda first: first.at))
    name = folder_name(folder)
    sid = name if name in sids else max(sids, key=sids.__getitem__, default=None)
    writers: dict[str, Path] = {}
    for path, first in firsts.items():
        if first.sid != sid:
            findings.problem("foreign", path, 1, f"the segment is from another session, {brief(first.sid)}")
        elif (other := writers.setdefault(first.w, path)) != path:
            findings.problem("foreign", path, 1, f"{other.name} is a different segment from the same writer")
    return sid


def _check_endings(segments: list[SegmentCheck], unfinished: dict[str, Path], findings: Findings) -> None:
    actions = Counter(unfinished.values())
    for segment in segments:
        if segment.closed:
            continue
        try:
            live = has_live_writer(segment.path)
        except OSError:
            live = False
        if live:
            text = "its writer is still recording"
        elif segment.events:
            text = "no writer.end: its writer crashed or is still open, or the last lines were cut off"
        else:
            text = "no events: its writer stopped before the first line, or the file was emptied"
        if segment.torn and not live:
            text += "; the last line is incomplete"
        if actions[segment.path]:
            text += f"; {counted(actions[segment.path], 'action')} unfinished"
        findings.caveat("open" if live else "unclosed", segment.path, segment.torn, text)


def _check_hidden(folder: Path, segments: list[SegmentCheck], findings: Findings, *, keyed: bool) -> None:
    """Report files that hold events but are named so that no command reads them."""
    writers = {segment.first.w: segment.path for segment in segments if segment.first}
    for path in other_files(folder):
        writer = claimed_writer(path)
        if writer is None:
            continue
        if writer not in writers:
            text = f"holds events that are not read under this name: rename it to {brief(writer)}.jsonl"
            findings.problem("hidden", path, 0, text)
        elif path.suffix == SUFFIX and not _repeats(path, writers[writer]):
            report = findings.problem if keyed else findings.caveat
            report(
                "hidden", path, 0, f"is not read, and differs from {writers[writer].name}, the same writer's segment"
            )


def _repeats(path: Path, original: Path) -> bool:
    copy = fingerprint(path)
    return copy.lines > 0 and copy == fingerprint(original, copy.lines)
