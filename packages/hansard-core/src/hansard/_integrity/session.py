"""Verifies one session."""

from collections import Counter, deque
from functools import cache
from pathlib import Path

from hansard._integrity.digests import segment_digest
from hansard._integrity.findings import UNVOUCHED, Findings, Verification
from hansard._integrity.pruned import prune_log
from hansard._integrity.references import Citable, ReferenceCheck
from hansard._integrity.segments import SegmentCheck
from hansard._model.damage import Damage, ignore
from hansard._model.events import Erasure, Event
from hansard._model.phrases import brief, counted, quoted
from hansard._store.layout import SUFFIX, claimed, lookalikes
from hansard._store.log import Log
from hansard._store.segment import has_live_writer
from hansard._store.storage import plain_name

_NAMED_IDS = 5


def check_session(log: Log, citable: Citable, root: Path) -> Verification:
    """Check a session's chains, sequences, envelopes, references and corrections.

    If the log was given keys, every segment must be chained with one of them. Nothing in the log makes this raise.
    `root` has the record of pruning.
    """
    session, findings = log.session, Findings()
    partly_pruned = cache(lambda: prune_log(root, log.keys).took_a_part(log))
    references = ReferenceCheck(log.corrections(), findings, partly_pruned)
    paths = _originals(log, findings)
    segments = [SegmentCheck(path, log.files[path].size, log.chain_check(), session.sid, findings) for path in paths]
    for segment in segments:
        for block in segment.checked_blocks():
            references.observe(segment.path, block)

    @cache
    def later() -> dict[str, type[Event]]:
        # Segments are measured one by one, so a live writer can cite a line that came just too late to be read.
        now = Log(session, log.keys)
        return {} if now.files == log.files else {event.id: type(event) for event in now.events()}

    references.finish(session.sid, citable, later)
    _note_erasures(log, references.erasures, findings)
    _check_endings(segments, references.unfinished, findings)
    _check_other_files(log, _by_writer(segments, findings), findings)
    if unchained := sum(segment.unchained for segment in segments):
        text = f"no hash chain in {counted(unchained, 'segment')}, so edits would not show"
        findings.caveat("no_chain", session.folder, 0, text)
    result = Verification(
        session.folder,
        session.sid,
        sessions=1,
        segments=len(segments),
        closed_segments=sum(segment.closed for segment in segments),
        events=sum(segment.event_count for segment in segments),
        resolved_references=references.resolved,
        unresolved_references=references.unresolved,
        chain=next(filter(None, (segment.chain.kind for segment in segments)), None),
        sessions_needing_a_key=int(any(segment.chain.needs_key for segment in segments)),
    )
    return findings.added_to(result)


def _originals(log: Log, findings: Findings) -> list[Path]:
    """The segments, without any that only repeats another under a second name."""
    if len(log.files) == 1:
        return list(log.files)
    by_writer: dict[object, list[Path]] = {}
    for path in log.files:
        by_writer.setdefault(claimed(path, "w") or path, []).append(path)
    originals = []
    for paths in by_writer.values():
        longest = min(paths, key=lambda path: (-segment_digest(path).lines, len(path.name))) if paths[1:] else paths[0]
        for path in paths:
            if path != longest and _repeats(path, longest) and not _has_stray_erasure(log, path):
                findings.caveat("copy", path, 0, f"repeats {longest.name}, so it is read once")
            else:
                originals.append(path)
    return sorted(originals)


def _by_writer(segments: list[SegmentCheck], findings: Findings) -> dict[str, Path]:
    """Each writer's segment. A second one from the same writer is reported."""
    writers: dict[str, Path] = {}
    for segment in segments:
        if segment.first and (other := writers.setdefault(segment.first.w, segment.path)) != segment.path:
            findings.problem("foreign", segment.path, 1, f"{other.name} is a different segment from the same writer")
    return writers


def _note_erasures(log: Log, records: list[tuple[Path, int, Erasure]], findings: Findings) -> None:
    """Say what each record of an erasure removed, and whether any of it is still there."""
    listed = {id for _, _, record in records for id in record.event_ids}
    events = (event for path in log.files if listed for event in log.reader(path, ignore).events())
    remaining = {event.id for event in events if event.id in listed and not event.erased}
    trust = "" if log.keys else UNVOUCHED
    for path, number, record in records:
        if record.altered or not (ids := record.event_ids):
            continue
        named = ", ".join(map(brief, ids[:_NAMED_IDS])) + (", ..." if ids[_NAMED_IDS:] else "")
        text = f"{quoted(record.user_id)} erased the content of {counted(len(ids), 'event')} ({named})"
        findings.caveat("erased", path, number, f"{text} on {brief(record.ts)}: {brief(record.reason)}{trust}")
        if left := len(remaining.intersection(ids)):
            text = f"content is still there in {counted(left, 'event')} that this erasure lists: run erase again"
            findings.caveat("unfinished_erasure", path, number, text)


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
        elif segment.event_count:
            text = "no writer.end: its writer crashed or is still open, or the last lines were cut off"
        else:
            text = "no events: its writer stopped before the first line, or the file was emptied"
        if segment.torn and not live:
            text += "; the last line is incomplete"
        if actions[segment.path]:
            text += f"; {counted(actions[segment.path], 'action')} unfinished"
        findings.caveat("open" if live else "unclosed", segment.path, segment.torn, text)


def _check_other_files(log: Log, writers: dict[str, Path], findings: Findings) -> None:
    """Report files that hold events but are named so that no command reads them."""
    for damage in log.unread:
        findings.problem(damage.kind, damage.path, damage.line, damage.reason)
    for folder in log.session.folders:
        for path, writer in lookalikes(folder).items():
            if writer in writers and plain_name(path.name).endswith(SUFFIX) and not _repeats(path, writers[writer]):
                report = findings.caveat if log.keys is None else findings.problem
                text = f"is not read, and differs from {writers[writer].name}, the same writer's segment"
                report("hidden", path, 0, text)


def _has_stray_erasure(log: Log, path: Path) -> bool:
    """Whether a segment has an erased line that no record lists, which comparing digests would not show."""
    damage: list[Damage] = []
    deque(log.reader(path, damage.append).events(), maxlen=0)
    return any(each.kind == "erasure" for each in damage)


def _repeats(path: Path, original: Path) -> bool:
    copy = segment_digest(path)
    return copy.lines > 0 and copy == segment_digest(original, copy.lines)
