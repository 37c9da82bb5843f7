"""This module writes a report."""

from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path

from hansard._integrity.findings import Finding, Verification
from hansard._model.damage import ignore
from hansard._model.errors import UsageError
from hansard._model.people import PeopleSource, find_people
from hansard._queries.scan import Progress
from hansard._queries.verifying import verify
from hansard._store.chain import Key, find_keys
from hansard._store.layout import PathLike, find_sessions
from hansard._store.reader import SegmentReader
from hansard._views.outfile import replacing
from hansard._views.report.page import page
from hansard._views.report.reading import excerpts, read_sessions

# A browser holds the whole report in memory, and limits both the length of a string and the height of a page.
MAX_EVENTS = 200_000
MAX_LOG_BYTES = 128 * 2**20
MAX_PAGE_CHARACTERS = 480 * 2**20


def write_report(
    path: PathLike,
    output: PathLike,
    *,
    key: Key = None,
    people: PeopleSource = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Verification:
    """Write one self-contained HTML file about a session or a root, and return the integrity result that it shows.

    A session that cannot be read is named in the report, and counts as a problem. Raises `UsageError` for more than
    200,000 events or 128 MiB of log. The other arguments are as for `scan`.
    """
    root, secret, known = Path(path).expanduser(), find_keys(key), find_people(people)
    _check_size(root)
    with replacing(output) as temporary:
        sessions, unreadable = read_sessions(root, secret, known, executor, progress)
        verification = verify(root, key=secret, executor=executor)
        if verification.ok:  # reading may have met more, such as an edit in a cited session outside the report
            damage = [Finding(each.kind, each.path, each.line, each.reason) for one in sessions for each in one.damage]
            verification = verification.noting(
                [*damage, *(Finding("unreadable", at, 0, why) for at, why in unreadable)]
            )
        html = page(sessions, excerpts(sessions, root, secret, known), unreadable, verification)
        if len(html) > MAX_PAGE_CHARACTERS:
            raise _too_large(root, f"{MAX_PAGE_CHARACTERS >> 20} MiB of HTML")
        temporary.write_bytes(html.encode())
    return verification


def _check_size(root: Path) -> None:
    size = lines = 0
    for session in find_sessions(root):
        size += session.expected_bytes()
        if size > MAX_LOG_BYTES:
            raise _too_large(root, f"{MAX_LOG_BYTES >> 20} MiB of log")
        with suppress(OSError):  # the scan reports it
            lines += sum(len(block) for file in session.segments() for block in SegmentReader(file, ignore).lines())
        if lines > MAX_EVENTS:
            raise _too_large(root, f"{MAX_EVENTS:,} events")


def _too_large(root: Path, limit: str) -> UsageError:
    return UsageError(
        f"{root} is too large for one report, which holds at most {limit}: "
        "report on fewer sessions, or use hansard find, why or export"
    )
