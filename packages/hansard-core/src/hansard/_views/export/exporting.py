"""Runs an export: picks the format, reads the sessions, and writes the file whole or not at all."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from hansard._model.damage import Damage
from hansard._model.errors import ExportError, HansardError, MissingExtraError, UsageError
from hansard._plugins import exporters
from hansard._queries.scan import Scanned, Unreadable, scan
from hansard._queries.view import View, load
from hansard._store.chain import Key
from hansard._store.layout import PathLike, is_session
from hansard._views.outfile import replacing

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from hansard.hookspecs import Exporter

T = TypeVar("T")

BUILT_IN = {"jsonl": "as_jsonl", "csv": "as_csv", "sqlite": "as_sqlite"}
"""Each format's module. Its `pieces(view)` may run in a worker, and its `write(pieces, output)` runs here."""


class Exported(NamedTuple):
    """How many sessions went out, and what could not be read or trusted."""

    sessions: int
    problems: list[Unreadable | Damage]


class _Tally:
    """Hands on what each session gave, and keeps the tally."""

    def __init__(self) -> None:
        self.sessions = 0
        self.problems: list[Unreadable | Damage] = []

    def values(self, outcomes: Iterable[Scanned[tuple[T, list[Damage]]] | Unreadable]) -> Iterator[T]:
        for outcome in outcomes:
            if isinstance(outcome, Unreadable):
                self.problems.append(outcome)
            else:
                value, damage = outcome.value
                self.sessions += 1
                self.problems += damage
                yield value


def export(
    path: PathLike,
    format: str,
    output: PathLike | None = None,
    *,
    options: Mapping[str, str] | None = None,
    key: Key = None,
    executor: "Executor | None" = None,
    progress: Callable[[int], object] | None = None,
) -> Exported:
    """Write the corrected events of a session or a root, with their verdicts, to `output` or standard output.

    `format` is `jsonl`, `csv`, `sqlite` or a plugin's, and `options` are for the plugin. `executor` and `progress` are
    as for `scan`; a plugin's format always runs in this process. What fails the chain is exported too,
    marked as altered, and is among the problems.
    """
    format = format.strip().lower()
    plugin = None if format in BUILT_IN else _plugin(format)
    if options and not plugin:
        raise UsageError(f"--format {format} takes no --option")
    if is_session(path):
        next(load(path, key=key).stream(), None)  # a lone session in a newer format is refused, not exported as nothing
    tally = _Tally()
    with _destination(output) as file:
        if plugin:
            views = tally.values(scan(path, _opened, key=key, progress=progress))
            _run_plugin(plugin, format, views, file, options or {})
        else:
            module = import_module(f"hansard._views.export.{BUILT_IN[format]}")
            work = partial(_pieces, module.pieces, held=executor is not None)
            found = tally.values(scan(path, work, key=key, executor=executor, progress=progress))
            module.write((piece for pieces in found for piece in pieces), file)
    return Exported(tally.sessions, tally.problems)


def _destination(output: PathLike | None) -> AbstractContextManager[Path | None]:
    return nullcontext() if output is None else replacing(output)


def _pieces(pieces: Callable[[View], Iterator[Any]], view: View, *, held: bool) -> tuple[Iterable[Any], list[Damage]]:
    stream = pieces(view)  # which makes the first pass, so that a session that cannot be read fails here
    return list(stream) if held else stream, view.damage


def _opened(view: View) -> tuple[View, list[Damage]]:
    return view, view.damage


def _plugin(format: str) -> "Exporter":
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
    plugin: "Exporter", format: str, views: Iterable[View], file: Path | None, options: Mapping[str, str]
) -> None:
    from hansard.hookspecs import ExportRequest

    try:
        plugin(ExportRequest(views, file, options))
    except (HansardError, OSError):
        raise
    except Exception as error:
        raise ExportError(f"the {format} exporter failed with {type(error).__name__}: {error}") from error
