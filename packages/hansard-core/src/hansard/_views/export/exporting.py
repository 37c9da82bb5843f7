"""This module runs an export: it picks the format, reads the sessions, and writes the file whole or not at all."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from hansard._model.damage import NEEDS_KEY, Damage
from hansard._model.errors import ExportError, HansardError, MissingExtraError, UsageError
from hansard._model.people import People, PeopleSource, find_people
from hansard._plugins import exporters
from hansard._queries.scan import Progress, Unreadable, damage_as_given, scan
from hansard._queries.view import View, load
from hansard._store.chain import Key
from hansard._store.layout import PathLike, is_session
from hansard._views.export import as_csv, as_jsonl, as_ocsf
from hansard._views.export.text import Line, batched, write_text
from hansard._views.outfile import replacing

if TYPE_CHECKING:  # a Python that was built without SQLite can still do all else
    from hansard._views.export.cursor import Cursor
    from hansard.hookspecs import Exporter

T = TypeVar("T")

_TEXT_FORMATS = {"jsonl": as_jsonl, "csv": as_csv, "ocsf": as_ocsf}
"""Each of these modules has a `HEADER`, and a function `lines(view)` that may run in a worker."""
BUILT_IN = (*_TEXT_FORMATS, "sqlite")


class Exported(NamedTuple):
    """How many sessions were read and sent, and what could not be read or trusted."""

    sessions: int
    problems: list[Unreadable | Damage]


@dataclass
class _SessionScan:
    """A _SessionScan goes through the sessions of one export, and keeps count of them and of their problems."""

    path: PathLike
    key: Key
    people: People
    progress: Progress
    cursor: Cursor | None
    count: int = 0
    problems: list[Unreadable | Damage] = field(default_factory=list)
    needs_key: bool = False

    def pieces(self, of: Callable[[View], Iterable[T]], executor: Executor | None) -> Iterator[T]:
        """Yield what `of` gives for each session in turn, leaving out those that the cursor has seen as they are."""
        work = partial(_read, of, self.cursor, held=executor is not None)
        for outcome in scan(
            self.path, work, key=self.key, people=self.people, executor=executor, progress=self.progress
        ):
            if isinstance(outcome, Unreadable):
                self.problems.append(outcome)
            elif outcome.value is not None:
                pieces, damage, needs_key = outcome.value
                self.needs_key |= needs_key
                self.count += 1
                self.problems += [damage_as_given(each, self.path) for each in damage]
                yield from pieces


def export(
    path: PathLike,
    format: str,
    output: PathLike | None = None,
    *,
    options: Mapping[str, str] | None = None,
    key: Key = None,
    people: PeopleSource = None,
    cursor: PathLike | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Exported:
    """Write the corrected events of a session or a root, with their verdicts, to `output` or standard output.

    `format` is `jsonl`, `csv`, `ocsf`, `sqlite` or a plugin's, and `options` are for the plugin. `cursor` is a file
    that remembers what was sent, so that only what is new or changed goes out. `executor` and `progress` are as for
    `scan`; with a plugin's format or a cursor, the work stays in this process. What fails the chain is exported too,
    marked as altered, and is among the problems.
    """
    format, options, known = format.strip().lower(), options or {}, find_people(people)
    plugin = None if format in BUILT_IN else _plugin(format)
    if options and not plugin:
        raise UsageError(f"--format {format} takes no --option")
    if is_session(path):
        next(load(path, key=key).stream(), None)  # a lone session in a newer format is refused, not exported as nothing
    with ExitStack() as stack:  # the output takes its place first, and then the cursor advances
        settings = sorted(options.items()), known.names
        sent = None if cursor is None else stack.enter_context(_checked_cursor(cursor, format, output, settings))
        file = None if output is None else stack.enter_context(replacing(output))
        sessions = _SessionScan(path, key, known, progress, sent)
        if plugin:
            _run_plugin(plugin, format, sessions.pieces(lambda view: [view], None), file, options, sent)
        elif format == "sqlite":
            from hansard._views.export import as_sqlite

            as_sqlite.write(sessions.pieces(as_sqlite.pieces, executor), file)
        else:
            module = _TEXT_FORMATS[format]
            header = module.HEADER.removeprefix("\ufeff") if file is None and sys.stdout.isatty() else module.HEADER
            text = sessions.pieces(partial(_text, module.lines, sent), None if sent else executor)
            write_text(chain([header], text), file)
    if sessions.needs_key:
        logging.getLogger("hansard").warning("Part of the log is %s.", NEEDS_KEY)
    return Exported(sessions.count, sessions.problems)


def _checked_cursor(
    cursor: PathLike, format: str, output: PathLike | None, settings: object
) -> AbstractContextManager[Cursor]:
    from hansard._views.export.cursor import open_cursor

    if format == "sqlite":
        raise UsageError("--format sqlite writes a whole database, so it takes no --cursor")
    if output is not None and Path(cursor).expanduser().resolve() == Path(output).expanduser().resolve():
        raise UsageError("--cursor and -o name the same file")
    return open_cursor(cursor, format, settings)


def _read(
    pieces_of: Callable[[View], Iterable[T]], cursor: Cursor | None, view: View, *, held: bool
) -> tuple[Iterable[T], list[Damage], bool] | None:
    if cursor and not cursor.needs_reading(view):
        return None
    damage = view.damage  # this makes the first pass, so that a session that cannot be read fails here
    return list(pieces_of(view)) if held else pieces_of(view), damage, view.needs_key


def _text(lines: Callable[[View], Iterator[Line]], cursor: Cursor | None, view: View) -> Iterator[str]:
    wanted = (
        text
        for event, text in lines(view)
        if not cursor or cursor.is_new(ascii((view.sid, event.w, event.seq, event.id)), text)
    )
    return map("".join, batched(wanted))


def _plugin(format: str) -> Exporter:
    try:
        offered = exporters()
    except MissingExtraError as error:
        offered, advice = {}, f"; {error}"
    else:
        advice = ""
    if format in offered:
        return offered[format]
    if format == "otlp":
        raise MissingExtraError("--format otlp needs a plugin: pip install hansard-otel")
    raise UsageError(f"no format {format!r}: choose from {', '.join([*BUILT_IN, *offered])}{advice}")


def _run_plugin(
    plugin: Exporter,
    format: str,
    views: Iterable[View],
    file: Path | None,
    options: Mapping[str, str],
    cursor: Cursor | None,
) -> None:
    from hansard.hookspecs import ExportRequest

    request = ExportRequest(views, file, options)
    try:
        plugin(request._replace(is_new=cursor.is_new) if cursor else request)
    except (HansardError, OSError):
        raise
    except Exception as error:
        raise ExportError(f"the {format} exporter failed with {type(error).__name__}: {error}") from error
