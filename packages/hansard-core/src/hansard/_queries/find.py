"""Searches the actions of every session under a root."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from hansard._queries.hits import Hit
from hansard._queries.scan import Scanned, Unreadable, scan
from hansard._store.chain import find_key
from hansard._store.layout import PathLike
from hansard._store.reader import Damage

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from datetime import date, timedelta


def find(
    path: PathLike,
    *,
    tool: str | None = None,
    user: str | int | None = None,
    since: str | date | timedelta | None = None,
    until: str | date | timedelta | None = None,
    text: str | None = None,
    status: str | None = None,
    uncertain: bool = False,
    key: str | bytes | None = None,
    executor: Executor | None = None,
    progress: Callable[[int], object] | None = None,
) -> Iterator[Hit | Unreadable | Damage]:
    """Yield the actions at `path` that pass every filter, by session folder and then in the order of the log.

    `tool` is a glob for the name. `user` is a cause, a candidate, a reviewer or the lead. `since` and `until` are
    inclusive: each is a date, a datetime (UTC if it has no zone), an age, or text that spells one. `text` is looked
    for in the name, the arguments, the results and the causing messages. `status` is the last result's, or `"none"`.
    All but `user` ignore case. A filter that cannot be used raises `UsageError` at once.

    What could not be read comes in its place among the hits, as `Unreadable` or `Damage`, since it may hide one. So
    does what was added without `key`, or else `HANSARD_KEY`.
    """
    from hansard._queries.search import Query, search  # the text tools are no concern of `import hansard`

    query = Query.of(tool=tool, user=user, since=since, until=until, text=text, status=status, uncertain=uncertain)
    return _flattened(scan(path, partial(search, query, find_key(key)), executor=executor, progress=progress))


def _flattened(outcomes: Iterable[Scanned[list[Hit | Damage]] | Unreadable]) -> Iterator[Hit | Unreadable | Damage]:
    for outcome in outcomes:
        if isinstance(outcome, Unreadable):
            yield outcome
            continue
        folder = outcome.folder
        for found in outcome.value:  # a worker knows the session by its absolute path
            if isinstance(found, Damage):
                yield found._replace(path=folder / found.path.name)
            else:
                yield found if found.folder is folder else found._replace(folder=folder)
